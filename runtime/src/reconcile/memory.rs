use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::Instant;

/// What is kept about one object from reconcile to reconcile, until it comes to rest.
///
/// It is mostly timers. A restart loses them, which costs time and never safety: a wait that
/// starts again only gets longer.
#[derive(Debug, Default)]
pub struct Memory {
    /// Tells the object from an earlier one of its name.
    pub(super) uid: Option<String>,
    pub(super) reconcile_began: Option<Instant>,
    /// See [`Reconciler::pace`](super::Reconciler::pace).
    pub(crate) pace: Duration,
    timers: BTreeMap<String, Timer>,
    latches: BTreeSet<&'static str>,
}

#[derive(Debug)]
struct Timer {
    started: Instant,
    /// When the latest reconcile began that asked about it.
    asked: Option<Instant>,
}

impl Memory {
    /// Starts the timer unless it runs already, and says whether it had run for `wait` when this
    /// reconcile began. If so, every read of this reconcile was made after the wait.
    ///
    /// A timer runs only for as long as each reconcile asks about it. One that does not has found
    /// what was missing, or has made something new, and the next wait starts from nothing.
    pub fn has_waited(&mut self, timer: &str, wait: Duration) -> bool {
        let timer = self.timers.entry(timer.into()).or_insert(Timer {
            started: Instant::now(),
            asked: None,
        });
        timer.asked = self.reconcile_began;
        self.reconcile_began
            .and_then(|began| began.checked_duration_since(timer.started))
            .is_some_and(|waited| waited >= wait)
    }

    /// True if `is_true` has been, now or in an earlier call with this name.
    pub fn latch(&mut self, name: &'static str, is_true: bool) -> bool {
        if is_true {
            self.latches.insert(name);
        }
        self.latches.contains(name)
    }

    pub(super) fn stop_unasked_timers(&mut self) {
        self.timers
            .retain(|_, timer| timer.asked == self.reconcile_began);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WAIT: Duration = Duration::from_secs(10);

    #[tokio::test(start_paused = true)]
    async fn a_wait_counts_only_while_each_reconcile_misses_the_same_thing() {
        let mut memory = Memory::default();
        for (missed, is_final) in [
            ("a", false),
            ("a", true),
            ("b", false),
            ("a", false),
            ("a", true),
        ] {
            memory.reconcile_began = Some(Instant::now());
            assert_eq!(memory.has_waited(missed, WAIT), is_final);
            memory.stop_unasked_timers();
            tokio::time::advance(WAIT).await;
        }
    }
}
