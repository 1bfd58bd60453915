//! Everything outside the managers, and the one door through which their requests reach it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fakecloud::model::{Cloud, Time};
use parking_lot::Mutex;
use rand::{RngExt, SeedableRng};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::api_server::Store;
use super::ledger::Ledger;
use super::schedule::{Dice, Mishap, Request, Schedule, Setup, Trap};

/// How often each notable thing happened. It shows that the schedules reach what they are meant to.
pub type Tally = BTreeMap<&'static str, u64>;

#[derive(Debug, Default, PartialEq)]
pub struct Outcome {
    /// The first.
    pub violation: Option<Violation>,
    pub tally: Tally,
    pub trace: Vec<String>,
}

#[derive(Debug, PartialEq)]
pub struct Violation {
    pub rule: &'static str,
    pub detail: String,
}

pub struct World {
    pub setup: Setup,
    pub dice: Dice,
    pub cloud: Cloud,
    pub ignores_keys: bool,
    /// One for each management cluster. The objects live in the last.
    pub stores: Vec<Store>,
    pub traps: Vec<Trap>,
    /// Ends every watch that is open.
    pub cut_watches: Arc<Notify>,
    /// The Secret that the cluster's `identityRef` names, if it has one.
    pub secret: Option<&'static str>,
    /// The cloud no longer takes the first Secret's token.
    pub is_revoked: bool,
    pub ledger: Ledger,
    pub outcome: Outcome,
    traced: bool,
    started: Instant,
}

pub type Shared = Arc<Mutex<World>>;

pub fn ms(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

impl World {
    pub fn new(schedule: &Schedule, traced: bool) -> Self {
        Self {
            setup: schedule.setup,
            dice: Dice::seed_from_u64(!schedule.seed),
            cloud: super::cloud::start(schedule.setup, schedule.seed, 0),
            ignores_keys: false,
            stores: vec![Store::default()],
            traps: Vec::new(),
            cut_watches: Arc::default(),
            secret: schedule.setup.secret.then_some(super::objects::CREDENTIALS),
            is_revoked: false,
            ledger: Ledger::default(),
            outcome: Outcome::default(),
            traced,
            started: Instant::now(),
        }
    }

    pub fn now(&self) -> Time {
        self.started.elapsed()
    }

    pub fn time_of(&self, instant: Instant) -> Time {
        instant - self.started
    }

    pub fn count(&mut self, what: &'static str) {
        *self.outcome.tally.entry(what).or_default() += 1;
    }

    pub fn trace(&mut self, line: fmt::Arguments<'_>) {
        if self.traced && self.outcome.violation.is_none() {
            self.outcome
                .trace
                .push(format!("{:>9.3} s  {line}", self.now().as_secs_f64()));
        }
    }

    pub fn require(&mut self, holds: bool, rule: &'static str, detail: fmt::Arguments<'_>) {
        if !holds {
            self.outcome.violation.get_or_insert_with(|| Violation {
                rule,
                detail: detail.to_string(),
            });
        }
    }

    fn spring(&mut self, request: Request) -> Option<Mishap> {
        let sprung = self
            .traps
            .iter()
            .position(|trap| trap.on == request && trap.skip == 0);
        let mishap = sprung.map(|index| self.traps.remove(index).mishap);
        self.traps
            .iter_mut()
            .filter(|trap| trap.on == request)
            .for_each(|trap| trap.skip = trap.skip.saturating_sub(1));
        if let Some(mishap) = mishap {
            self.count("requests rejected, lost, stalled or crashed at");
            self.trace(format_args!("{mishap:?} hits the next {request:?}"));
        }
        mishap
    }
}

/// One life of one manager.
pub struct Process {
    pub world: Shared,
    pub store: usize,
    pub name: String,
    dead: AtomicBool,
    pub died: Notify,
}

impl Process {
    pub fn new(world: Shared, store: usize, name: String) -> Arc<Self> {
        Arc::new(Self {
            world,
            store,
            name,
            dead: false.into(),
            died: Notify::new(),
        })
    }

    /// From now on none of its requests has any effect, though its tasks may take a moment to go.
    pub fn kill(&self) {
        self.dead.store(true, Ordering::Relaxed);
        self.died.notify_one();
    }

    /// Carries a request to the world, and its reply back. `None` if either is lost.
    pub async fn send<T>(
        &self,
        request: Request,
        effect: impl FnOnce(&mut World) -> T,
    ) -> Option<T> {
        let (latency, mishap) = {
            let mut world = self.world.lock();
            (world.dice.random_range(1..25), world.spring(request))
        };
        sleep(ms(if let Some(Mishap::StallBefore { ms }) = mishap {
            ms
        } else {
            latency
        }))
        .await;
        if mishap == Some(Mishap::CrashBefore) || self.dead.load(Ordering::Relaxed) {
            return self.crash().await;
        }
        let reply = (mishap != Some(Mishap::Reject)).then(|| effect(&mut self.world.lock()));
        match mishap {
            Some(Mishap::CrashAfter) => return self.crash().await,
            Some(Mishap::LoseReply) => return None,
            Some(Mishap::StallAfter { ms: stall }) => sleep(ms(stall)).await,
            _ => {}
        }
        reply
    }

    async fn crash<T>(&self) -> T {
        self.kill();
        std::future::pending().await
    }
}
