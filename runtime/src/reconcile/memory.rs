use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

/// What is kept about one object from reconcile to reconcile, until it comes to rest.
///
/// It is a set of timers. A restart loses them, which costs time and never safety: a wait that
/// starts again only gets longer.
#[derive(Debug, Default)]
pub struct Memory {
    /// Tells the object from an earlier one of its name.
    pub(super) uid: Option<String>,
    pub(super) reconcile_began: Option<Instant>,
    timers: BTreeMap<&'static str, Instant>,
}

impl Memory {
    /// Starts the timer unless it runs already, and says whether it had run for `wait` when this
    /// reconcile began. If so, every read of this reconcile was made after the wait.
    pub fn has_waited(&mut self, timer: &'static str, wait: Duration) -> bool {
        let started = *self.timers.entry(timer).or_insert_with(Instant::now);
        self.reconcile_began
            .and_then(|began| began.checked_duration_since(started))
            .is_some_and(|waited| waited >= wait)
    }

    /// True only the first time that it is asked with this name.
    pub fn is_first(&mut self, name: &'static str) -> bool {
        self.timers.insert(name, Instant::now()).is_none()
    }

    /// Stops the timer, so that its next wait starts from nothing.
    pub fn reset(&mut self, timer: &'static str) {
        self.timers.remove(timer);
    }
}
