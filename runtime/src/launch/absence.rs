use std::time::Duration;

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
    /// After this, "not found" is final for a resource that is known to have existed.
    pub fn of_absence(self) -> Duration {
        self.call.saturating_add(self.reads)
    }

    /// The same for one whose create may have begun an operation that we never heard of.
    pub fn of_create(self) -> Duration {
        self.of_absence().saturating_add(self.operation)
    }

    /// After this, a failed attempt may be followed by another.
    ///
    /// Reads must have had time to show whatever the failed one left, and each failure doubles the
    /// wait, up to five minutes.
    pub fn of_next_attempt(self, attempt: u32) -> Duration {
        Duration::from_secs(2_u64.saturating_pow(attempt).min(300)).max(self.reads)
    }
}
