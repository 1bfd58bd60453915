//! Everything outside the managers, and the one door through which their requests reach it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fakecloud::model::{Cloud, Config, Time};
use parking_lot::Mutex;
use rand::{RngExt, SeedableRng};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::ledger::Ledger;
use super::schedule::{Dice, Mishap, Request, SHORT_RETENTION, Schedule, Setup, Trap};
use super::store::Store;

/// Each account's token is its name.
pub const ACCOUNT: &str = "ours";
pub const OTHER_ACCOUNT: &str = "other";
/// A second token for our account.
pub const NEW_TOKEN: &str = "ours-too";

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
    /// It takes the same tokens, and has nothing of ours.
    pub other_cloud: Cloud,
    /// A manager that starts now is given the other cloud's address.
    pub is_astray: bool,
    pub ignores_keys: bool,
    /// One for each management cluster. The objects live in the last.
    pub stores: Vec<Store>,
    pub traps: Vec<Trap>,
    /// The most AcmeMachines that the pool's members may have.
    pub quota: Option<usize>,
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

pub fn start_cloud(setup: Setup, seed: u64, run: u64) -> Cloud {
    let mut config = Config {
        seed,
        run,
        boot_time: ms(setup.boot_ms),
        terminate_time: ms(setup.terminate_ms),
        read_lag: ms(setup.read_lag_ms),
        operation_time: setup.operation_ms.map(ms),
        reuse_ids: setup.reuse_ids,
        create_in_steps: setup.create_in_steps,
        dead_on_failure: setup.dead_on_failure,
        ..Config::default()
    };
    if setup.reuse_ids {
        config.retention = SHORT_RETENTION;
    }
    Cloud::new(config, ())
}

impl World {
    pub fn new(schedule: &Schedule, traced: bool) -> Self {
        Self {
            setup: schedule.setup,
            dice: Dice::seed_from_u64(!schedule.seed),
            cloud: start_cloud(schedule.setup, schedule.seed, 0),
            other_cloud: start_cloud(schedule.setup, schedule.seed, 0),
            is_astray: false,
            ignores_keys: false,
            stores: vec![Store::default()],
            traps: Vec::new(),
            quota: None,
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
    /// It calls the other cloud.
    pub is_astray: bool,
    dead: AtomicBool,
    pub died: Notify,
}

impl Process {
    pub fn new(world: Shared, store: usize, name: String) -> Arc<Self> {
        let is_astray = world.lock().is_astray;
        Arc::new(Self {
            is_astray,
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
