//! The manager's one source of chance, so that a simulation can seed it.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

/// Spreads out waits, so that callers who failed together do not come back together.
#[derive(Clone)]
pub struct Jitter(Arc<Mutex<SmallRng>>);

impl Jitter {
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(SmallRng::seed_from_u64(seed))))
    }

    /// The wait, times a factor from the range.
    pub fn scale(&self, wait: Duration, factors: Range<f64>) -> Duration {
        wait.mul_f64(self.0.lock().random_range(factors))
    }
}
