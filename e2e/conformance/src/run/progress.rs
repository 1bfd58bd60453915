//! What a run is waiting for.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    time::Duration,
};

use super::Control;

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

impl Control {
    pub(super) fn waiting(&self, what: String, within: Duration) -> Waiting<'_> {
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
    pub(super) async fn heartbeat(&self) {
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
