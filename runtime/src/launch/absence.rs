use std::time::Duration;

use crate::reconcile::Memory;

/// How long a resource can take to show in reads. Until then, "not found" does not mean gone.
///
/// Suppose that a create times out, and the machine is deleted at once:
///
/// 1. We look for the instance, and the cloud says "not found".
/// 2. The create, which was still on its way, lands.
/// 3. We look again, but reads lag writes, and the cloud says "not found" again.
///
/// Had we removed the finalizer after 1 or 3, the instance would run for ever. So we wait out the
/// create and the lag, from when we first missed the resource, and believe only a read after that.
#[derive(Clone, Copy, Debug)]
pub struct Lag {
    pub(crate) call: Duration,
    pub(crate) operation: Duration,
    pub(crate) reads: Duration,
}

impl Lag {
    /// True if "not found" is final in this reconcile, for a resource that is known to have existed.
    pub fn absence_is_final(self, memory: &mut Memory, timer: &'static str) -> bool {
        memory.has_waited(timer, self.call.saturating_add(self.reads))
    }

    /// For a resource whose create may have begun an operation that we never heard of.
    pub fn with_operation(self) -> Self {
        Self {
            call: self.call.saturating_add(self.operation),
            ..self
        }
    }

    /// True once it is time to follow a failed attempt with another.
    ///
    /// Reads must have had time to show whatever the failed one left, and each failure doubles the
    /// wait, up to five minutes.
    pub fn next_attempt_is_due(
        self,
        memory: &mut Memory,
        timer: &'static str,
        attempt: u32,
    ) -> bool {
        let backoff = Duration::from_secs(2_u64.saturating_pow(attempt).min(300));
        memory.has_waited(timer, backoff.max(self.reads))
    }
}
