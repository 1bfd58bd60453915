//! Checks a provider's behaviour on a real API server.
//!
//! Scenarios run side by side on one thread, each in a namespace of its own. An interrupt never drops one: its waits
//! end early, so that it reaches its own clean-up.

mod checks;
mod cloud;
mod history;
mod journal;
mod lab;
mod manager;
mod scenarios;
mod schedule;
mod setup;
mod snapshot;
mod teardown;

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
    io::Write,
    path::Path,
    rc::Rc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow};
use capi_testbed::Objects;
use serde_json::Value;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::Semaphore,
};
use tokio_util::sync::CancellationToken;

use crate::{
    config::Config,
    lint,
    report::{Facts, Finding, Scrubber, Verdict},
    rules::{self, Rule, Selection, Stage},
};

/// Few, in case the cloud bills.
const DEFAULT_MAX_MACHINES: u32 = 8;
/// For one request to the API server.
const CALL_TIMEOUT: Duration = Duration::from_secs(90);

/// Why a scenario ended early.
pub enum Stop {
    /// This rule failed, and the rest depend on it.
    Failed(&'static Rule),
    Skip(String),
    NotApplicable(String),
    Error(anyhow::Error),
    Cancelled,
}

impl From<anyhow::Error> for Stop {
    fn from(error: anyhow::Error) -> Self {
        Self::Error(error)
    }
}

pub type Step<T = ()> = Result<T, Stop>;

pub struct Run {
    config: Rc<Config>,
    selection: Selection,
    control: Rc<Control>,
    id: String,
    objects: Objects,
    infra_cluster: setup::InfraKind,
    infra_machine: setup::InfraKind,
    cloud: Option<cloud::Cloud>,
    bootstrap_data: String,
    secrets: Vec<setup::Secret>,
    /// A permit for each machine that may be alive.
    budget: Semaphore,
    cap: u32,
    /// Permits that will never come back.
    lost: Cell<u32>,
    /// Those that have not been torn down.
    open_labs: RefCell<Vec<Rc<lab::Lab>>>,
    /// Instances that a clean-up has already judged.
    accounted: RefCell<BTreeSet<String>>,
    findings: RefCell<Vec<Finding>>,
    /// Absent with `--kubeconfig`.
    own: Option<manager::Own>,
}

/// Progress, and the two steps of giving up.
struct Control {
    started: Instant,
    quiet: bool,
    scrubber: Scrubber,
    /// Scenarios stop, and clean up.
    cancel: CancellationToken,
    /// Even the clean-up stops.
    abandon: CancellationToken,
    error: RefCell<Option<anyhow::Error>>,
}

impl Control {
    fn say(&self, line: &str) {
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
    fn fail(&self, error: anyhow::Error) {
        self.error.borrow_mut().get_or_insert(error);
    }

    async fn heed_signals(&self) -> Result<()> {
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
        tokio::time::sleep(Duration::from_millis(500)).await;
        signal(SignalKind::interrupt())?.recv().await;
        self.abandon.cancel();
        std::future::pending().await
    }
}

impl Run {
    fn go_on(&self) -> Step {
        if self.control.cancel.is_cancelled() {
            Err(Stop::Cancelled)
        } else {
            Ok(())
        }
    }

    async fn unless_cancelled<T>(&self, wait: impl Future<Output = T>) -> Step<T> {
        self.control
            .cancel
            .run_until_cancelled(wait)
            .await
            .ok_or(Stop::Cancelled)
    }

    async fn call<T>(&self, request: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::time::timeout(CALL_TIMEOUT, request)
            .await
            .context("the API server does not answer")?
    }

    fn is_infra(&self, object: &Value) -> bool {
        self.infra_machine.is(object) || self.infra_cluster.is(object)
    }

    /// After a crash, the manager is started again so that it can delete what it made.
    async fn heed_crashes(&self) {
        let Some(own) = &self.own else {
            return std::future::pending().await;
        };
        for _ in 0..3 {
            let (error, was_manager) = own.crash().await;
            self.control.fail(error);
            self.control.cancel.cancel();
            if !was_manager || own.restart(|options| options).await.is_err() {
                break;
            }
        }
    }
}

fn random_id() -> String {
    const LETTERS: &[u8] = b"bcdfghjklmnpqrstvwxz";
    (0..5)
        .map(|_| char::from(LETTERS[rand::random_range(..LETTERS.len())]))
        .collect()
}

pub fn run(
    config: Config,
    selection: &Selection,
    kubeconfig: Option<&Path>,
    quiet: bool,
) -> Result<Facts> {
    let mut facts = match config.published()? {
        _ if config.file.components.is_none() => {
            let skip = |rule| {
                Finding::new(
                    rule,
                    Verdict::Skip,
                    "",
                    "the config names no components file",
                )
            };
            Facts {
                findings: rules::all()
                    .filter(|rule| rule.stage == Stage::Lint)
                    .map(skip)
                    .collect(),
                ..Facts::default()
            }
        }
        published => lint::lint(&published).with_context(|| config.place("/components"))?,
    };
    if !rules::all().any(|rule| rule.stage == Stage::Run && selection.checks(rule)) {
        return Ok(facts);
    }
    let (cancel, abandon, error) = Default::default();
    let control = Rc::new(Control {
        started: Instant::now(),
        quiet,
        scrubber: config.scrubber.clone(),
        cancel,
        abandon,
        error,
    });
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()?;
    runtime.block_on(async {
        let work = async {
            let start = Run::start(Rc::new(config), selection.clone(), kubeconfig, control.clone());
            if let Some(run) = control.cancel.run_until_cancelled(start).await {
                Rc::new(run?).complete(&mut facts).await;
            }
            Ok(())
        };
        let outcome = tokio::select! { biased; outcome = control.heed_signals() => outcome, outcome = work => outcome };
        outcome.unwrap_or_else(|error| control.fail(error));
    });
    facts.error = control.error.take().map(|error| describe(&error));
    Ok(facts)
}

/// An error's chain, without the debug dump that kube adds to the API server's own words.
fn describe(error: &anyhow::Error) -> String {
    let mut parts: Vec<String> = Vec::new();
    for cause in error.chain() {
        if let Some(kube::Error::Api(status)) = cause.downcast_ref() {
            parts.push(status.message.clone());
            break;
        }
        let text = cause.to_string();
        if parts.last().is_none_or(|last| !last.ends_with(&text)) {
            parts.push(text);
        }
    }
    parts.join(": ")
}
