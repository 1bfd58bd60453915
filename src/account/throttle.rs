//! One account's rate limit: our own, and whatever the cloud asks for with Retry-After.

use std::{num::NonZeroU32, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::cloud::{Error, ErrorKind};

/// A second's worth of calls may go at once.
const BURST: Duration = Duration::from_secs(1);
/// A longer wait fails the call, so that the user gets to see why nothing moves.
const PATIENCE: Duration = Duration::from_secs(2);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(600);

pub struct Throttle {
    interval: Duration,
    next_call: Mutex<Option<Instant>>,
    /// Makes callers take turns.
    line: tokio::sync::Mutex<()>,
}

impl Throttle {
    pub fn new(calls_per_second: NonZeroU32) -> Self {
        Self {
            interval: Duration::from_secs(1) / calls_per_second.get(),
            next_call: None.into(),
            line: ().into(),
        }
    }

    pub async fn admit(&self) -> Result<(), Error> {
        let _turn = self.line.lock().await;
        while let Err(wait) = self.try_admit() {
            if wait > PATIENCE {
                return Err(Error::new(
                    ErrorKind::Throttled,
                    "the cloud asked us to wait",
                ));
            }
            sleep(wait).await;
        }
        Ok(())
    }

    fn try_admit(&self) -> Result<(), Duration> {
        let (now, mut next_call) = (Instant::now(), self.next_call.lock());
        if let Some(next) = next_call.filter(|next| *next > now) {
            return Err(next - now);
        }
        *next_call = Some(next_call.max(now.checked_sub(BURST)).unwrap_or(now) + self.interval);
        Ok(())
    }

    /// With jitter, since other clients of the account were told the same.
    pub fn hold_back(&self, wait: Duration) {
        let until = Instant::now()
            + wait
                .min(LONGEST_RETRY_AFTER)
                .mul_f64(rand::random_range(1.0..1.2));
        let mut next_call = self.next_call.lock();
        *next_call = next_call.max(Some(until));
    }

    pub fn is_busy(&self) -> bool {
        *self.next_call.lock() > Some(Instant::now())
    }
}
