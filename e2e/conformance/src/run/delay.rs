//! The harness's own delay, by which it tells a slow host from a slow provider.

use std::{
    cell::RefCell,
    time::{Duration, Instant},
};

const PERIOD: Duration = Duration::from_millis(500);
/// A timeout must leave room for so many trips to the API server.
const TRIPS_IN_A_STEP: u32 = 10;

/// How late the harness woke from a sleep and had the API server's answer to a request that needs no work.
struct Probe {
    began: Instant,
    delay: Duration,
}

/// A timeout that ran out.
#[derive(Clone, Copy)]
pub struct Lapse {
    began: Instant,
    ended: Instant,
    within: Duration,
}

impl Lapse {
    pub fn since(began: Instant, within: Duration) -> Self {
        Self {
            began,
            ended: Instant::now(),
            within,
        }
    }
}

#[derive(Default)]
pub struct Delays(RefCell<Vec<Probe>>);

impl Delays {
    /// Never ends. `trip` makes one request to the API server.
    pub(super) async fn measure(&self, trip: impl AsyncFn()) {
        loop {
            let began = Instant::now();
            tokio::time::sleep(PERIOD).await;
            trip().await;
            let delay = began.elapsed().saturating_sub(PERIOD);
            self.0.borrow_mut().push(Probe { began, delay });
        }
    }

    /// An error, if the host was too slow meanwhile for the lapse to say anything of the provider.
    pub(super) fn overload(&self, lapse: &Lapse) -> Option<anyhow::Error> {
        let probes = self.0.borrow();
        let overlaps = |probe: &&Probe| {
            probe.began < lapse.ended && probe.began + PERIOD + probe.delay > lapse.began
        };
        let delays = Vec::from_iter(probes.iter().filter(overlaps).map(|probe| probe.delay));
        let mean = delays
            .iter()
            .sum::<Duration>()
            .checked_div(delays.len() as u32)?;
        (mean >= PERIOD.min(lapse.within / TRIPS_IN_A_STEP)).then(|| {
            anyhow::anyhow!(
                "a timeout of {:.0?} ran out while the host was overloaded: the harness itself was {} ms late on average; \
                 run it on a quieter host, or raise `timeouts`",
                lapse.within,
                mean.as_millis()
            )
        })
    }
}
