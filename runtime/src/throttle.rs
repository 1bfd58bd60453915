//! A rate limit: our own, and whatever the other side asks for with Retry-After.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::jitter::Jitter;

/// A wrong header must not stop the manager for days.
const LONGEST_HOLD: Duration = Duration::from_secs(600);

/// So many calls a second, of which `burst` may go at once.
#[derive(Clone, Copy, Debug)]
pub struct Rate {
    pub per_second: f64,
    pub burst: u32,
}

/// The other side asked us to wait for longer than the caller will.
#[derive(Debug, PartialEq)]
pub struct HeldBack;

pub struct Throttle {
    rate: Option<Rate>,
    jitter: Jitter,
    state: Mutex<State>,
    /// Callers take turns, in the order that they came.
    line: tokio::sync::Mutex<()>,
}

struct State {
    /// How many calls could go at once, as of `counted_at`.
    allowance: f64,
    counted_at: Instant,
    held_until: Instant,
}

impl Throttle {
    pub fn new(rate: Option<Rate>, jitter: Jitter) -> Self {
        let now = Instant::now();
        let state = State {
            allowance: rate.map_or(0.0, |rate| rate.burst.into()),
            counted_at: now,
            held_until: now,
        };
        Self {
            rate,
            jitter,
            state: Mutex::new(state),
            line: tokio::sync::Mutex::new(()),
        }
    }

    /// Waits until one call may go. Fails if a hold would last for longer than `patience`.
    pub async fn admit(&self, patience: Duration) -> Result<(), HeldBack> {
        let _turn = self.line.lock().await;
        loop {
            self.wait_out_hold(patience).await?;
            match self.take_allowance() {
                None => return Ok(()),
                Some(wait) => sleep(wait).await,
            }
        }
    }

    /// As `admit`, for a call that does not count towards our own limit.
    pub async fn wait_out_hold(&self, patience: Duration) -> Result<(), HeldBack> {
        loop {
            let left = self.hold_left();
            if left.is_zero() {
                return Ok(());
            }
            if left > patience {
                return Err(HeldBack);
            }
            sleep(left).await;
        }
    }

    /// Holds back every call. It adds jitter, since other clients were told the same.
    pub fn hold_back(&self, wait: Duration) {
        let until = Instant::now() + self.jitter.scale(wait.min(LONGEST_HOLD), 1.0..1.2);
        let mut state = self.state.lock();
        state.held_until = state.held_until.max(until);
    }

    /// How much longer calls are held back.
    pub fn hold_left(&self) -> Duration {
        let held_until = self.state.lock().held_until;
        held_until.saturating_duration_since(Instant::now())
    }

    /// Counts one call, or says how long it must wait first.
    fn take_allowance(&self) -> Option<Duration> {
        let rate = self.rate?;
        let now = Instant::now();
        let mut state = self.state.lock();
        let earned = (now - state.counted_at).as_secs_f64() * rate.per_second;
        state.allowance = (state.allowance + earned).min(rate.burst.into());
        state.counted_at = now;
        if state.allowance >= 1.0 {
            state.allowance -= 1.0;
            return None;
        }
        let seconds = (1.0 - state.allowance) / rate.per_second;
        let seconds = seconds.clamp(0.001, LONGEST_HOLD.as_secs_f64());
        Some(Duration::from_secs_f64(seconds))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn throttle(per_second: f64, burst: u32) -> Throttle {
        Throttle::new(Some(Rate { per_second, burst }), Jitter::new(0))
    }

    async fn seconds_for(throttle: &Throttle, calls: u32) -> f64 {
        let started = Instant::now();
        let all = (0..calls).map(|_| throttle.admit(2 * SECOND));
        futures::future::try_join_all(all).await.unwrap();
        (started.elapsed().as_secs_f64() * 10.0).round() / 10.0
    }

    #[tokio::test(start_paused = true)]
    async fn a_burst_goes_at_once_and_the_rest_at_the_rate() {
        let throttle = throttle(5.0, 10);
        assert_eq!(seconds_for(&throttle, 10).await, 0.0);
        assert_eq!(seconds_for(&throttle, 20).await, 4.0);
    }

    #[tokio::test(start_paused = true)]
    async fn a_long_rest_earns_no_more_than_one_burst() {
        let throttle = throttle(0.5, 2);
        sleep(3600 * SECOND).await;
        assert_eq!(seconds_for(&throttle, 4).await, 4.0);
    }

    #[tokio::test(start_paused = true)]
    async fn a_short_hold_is_waited_out_and_a_long_one_fails_the_call() {
        let throttle = Throttle::new(None, Jitter::new(0));
        throttle.hold_back(SECOND);
        assert!((1.0..=1.2).contains(&seconds_for(&throttle, 100).await));

        throttle.hold_back(10 * SECOND);
        throttle.hold_back(Duration::ZERO);
        assert_eq!(throttle.admit(2 * SECOND).await, Err(HeldBack));
    }

    #[tokio::test(start_paused = true)]
    async fn no_header_holds_calls_back_for_ever() {
        let throttle = throttle(1.0, 1);
        throttle.hold_back(Duration::MAX);
        assert!(throttle.hold_left() <= LONGEST_HOLD.mul_f64(1.2));
    }
}
