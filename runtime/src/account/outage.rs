//! Keeps a cloud that hangs from costing each of its users a deadline in turn.
//!
//! Only so many reconciles run at once. If each waited out a deadline, the last of a thousand
//! machines would have no status for minutes. So once calls of one sort have hung, one at a time
//! is let through to find out whether the cloud is back, and the others fail at once.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// One call that hangs may be bad luck, and should not fail any other.
const HANGS_IN_A_ROW: u32 = 2;

/// By operation, since a cloud whose creates hang may still answer reads.
#[derive(Default)]
pub struct Outage(Mutex<BTreeMap<&'static str, Hanging>>);

struct Hanging {
    count: u32,
    /// When the call that was last let through will have had its answer, or its deadline.
    next_try: Instant,
}

impl Outage {
    /// False if the call should fail at once.
    pub fn admit(&self, operation: &'static str, deadline: Duration) -> bool {
        let mut operations = self.0.lock();
        let Some(hanging) = operations.get_mut(operation) else {
            return true;
        };
        if hanging.count < HANGS_IN_A_ROW {
            return true;
        }
        let now = Instant::now();
        if now < hanging.next_try {
            return false;
        }
        hanging.next_try = now + deadline;
        true
    }

    pub fn hung(&self, operation: &'static str) {
        let mut operations = self.0.lock();
        let hanging = operations.entry(operation).or_insert(Hanging {
            count: 0,
            next_try: Instant::now(),
        });
        hanging.count = hanging.count.saturating_add(1);
    }

    /// Any answer counts, even a refusal: it cost no deadline.
    pub fn answered(&self, operation: &'static str) {
        self.0.lock().remove(operation);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DEADLINE: Duration = Duration::from_secs(10);

    #[tokio::test(start_paused = true)]
    async fn after_two_hangs_one_call_at_a_time_goes_through_until_one_is_answered() {
        let outage = Outage::default();
        let admitted = |operation| (0..5).filter(|_| outage.admit(operation, DEADLINE)).count();
        outage.hung("launch");
        assert_eq!(admitted("launch"), 5);
        outage.hung("launch");
        assert_eq!((admitted("launch"), admitted("list")), (1, 5));
        tokio::time::advance(DEADLINE).await;
        assert_eq!(admitted("launch"), 1);
        outage.answered("launch");
        assert_eq!(admitted("launch"), 5);
    }
}
