//! What a run says that it is doing, and how it is stopped.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    io::Write,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::keep::LogFolder;
use crate::report::Scrubber;

const HEARTBEAT: Duration = Duration::from_secs(10);
const SHOWN: usize = 4;

/// By the order in which they began.
#[derive(Default)]
pub struct Waits {
    open: RefCell<BTreeMap<u64, String>>,
    begun: Cell<u64>,
}

/// Lists a wait for as long as it is kept.
pub struct Waiting<'a> {
    waits: &'a Waits,
    number: u64,
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.waits.open.borrow_mut().remove(&self.number);
    }
}

/// Progress, and the two steps of giving up.
pub struct Control {
    pub started: Instant,
    pub quiet: bool,
    pub scrubber: Scrubber,
    pub waits: Waits,
    pub logs: Option<LogFolder>,
    /// Scenarios stop, and clean up.
    pub cancel: CancellationToken,
    /// Even the clean-up stops.
    pub abandon: CancellationToken,
    pub error: RefCell<Option<anyhow::Error>>,
}

impl Control {
    pub fn say(&self, line: &str) {
        if !self.quiet {
            _ = writeln!(
                std::io::stderr(),
                "{:6.1}s  {}",
                self.started.elapsed().as_secs_f64(),
                self.scrubber.line(line)
            );
        }
    }

    /// The first error is the cause; later ones follow from it.
    pub fn fail(&self, error: anyhow::Error) {
        self.error.borrow_mut().get_or_insert(error);
    }

    pub async fn heed_signals(&self) -> Result<()> {
        let [interrupt, terminate, hangup] = [
            SignalKind::interrupt(),
            SignalKind::terminate(),
            SignalKind::hangup(),
        ]
        .map(signal);
        let (mut interrupt, mut terminate, mut hangup) = (interrupt?, terminate?, hangup?);
        tokio::select! { _ = interrupt.recv() => (), _ = terminate.recv() => (), _ = hangup.recv() => () }
        self.fail(anyhow!("interrupted"));
        self.cancel.cancel();
        _ = writeln!(
            std::io::stderr(),
            "Interrupted: deleting what the run made. Ctrl-C again leaves it behind."
        );
        // `cargo run` and `timeout` pass on a signal that this process has had already.
        tokio::time::sleep(Duration::from_millis(100)).await;
        signal(SignalKind::interrupt())?.recv().await;
        self.abandon.cancel();
        std::future::pending().await
    }

    pub fn waiting(&self, what: String, within: Duration) -> Waiting<'_> {
        let waits = &self.waits;
        let number = waits.begun.replace(waits.begun.get() + 1);
        let until = (self.started.elapsed() + within).as_secs();
        waits
            .open
            .borrow_mut()
            .insert(number, format!("waiting until {until}s for {what}"));
        Waiting { waits, number }
    }

    /// Names the oldest waits, for ever.
    pub async fn heartbeat(&self) {
        loop {
            tokio::time::sleep(HEARTBEAT).await;
            let open = self.waits.open.borrow();
            for line in open.values().take(SHOWN) {
                self.say(line);
            }
            if open.len() > SHOWN {
                self.say(&format!("and for {} more", open.len() - SHOWN));
            }
        }
    }
}
