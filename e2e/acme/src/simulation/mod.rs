//! A deterministic simulation: the real plans and adapter against the real cloud model, in virtual time.
//!
//! A seed makes a [`Schedule`] of faults and users' actions. `rules` judges every write as it happens, and `settle`
//! judges the end. The `README.md` in this folder says what is real here, and what stands in.

mod api_server;
mod cloud;
mod events;
mod ledger;
mod manager;
mod objects;
mod pool;
mod rules;
mod schedule;
mod settle;
mod store;
mod transport;
mod world;

use std::fmt::Write as _;
use std::io::{self, Write as _};
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use anyhow::{Context, Result, bail};
use clap::Parser;
use parking_lot::Mutex;
use tempfile::NamedTempFile;

pub use self::schedule::{Event, PoolEvent, PoolSetup, Schedule, Variant};
pub use self::world::{Outcome, Tally, Violation};

#[derive(Debug, clap::Args)]
pub struct Options {
    /// How many schedules to run
    #[arg(long, value_name = "N", default_value_t = 1000)]
    pub schedules: u64,
    /// The first schedule's seed. The others count up from it
    #[arg(long, value_name = "S", default_value_t = 0)]
    pub seed: u64,
    /// How many to run at once [default: one for each core]
    #[arg(long, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
}

/// `cargo dev simulate`
pub fn main(options: &Options) -> Result<()> {
    let started = Instant::now();
    let tally = Simulator::new()?.batch(options)?;
    let (schedules, seed, time) = (options.schedules, options.seed, started.elapsed());
    let mut text = format!("{schedules} schedules from seed {seed}: no violation, in {time:.1?}\n");
    text.extend(
        tally
            .iter()
            .map(|(what, count)| format!("{count:>12} {what}\n")),
    );
    match io::stdout().write_all(text.as_bytes()) {
        // The reader, such as `head`, has had enough.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}

pub struct Simulator {
    kit: manager::Kit,
    /// The manager reads its own token from here, as it does in real life.
    _token_file: NamedTempFile,
}

impl Simulator {
    pub fn new() -> Result<Self> {
        let token_file = NamedTempFile::new().context("cannot make a temporary file")?;
        std::fs::write(&token_file, world::ACCOUNT)?;
        let flags = cluster_api_provider_acme::Flags::try_parse_from([
            "acme-manager".into(),
            "--cloud-endpoint=unused".into(),
            format!("--cloud-token-file={}", token_file.path().display()),
            format!("--cloud-timeout={:?}", schedule::CLOUD_TIMEOUT),
            format!("--sync-period={:?}", schedule::SYNC_PERIOD),
        ])?
        .manager;
        let client = fakecloud_sdk::Client::new(cloud::ADDRESS)?;
        Ok(Self {
            kit: manager::Kit { flags, client },
            _token_file: token_file,
        })
    }

    /// Stops at a violation, which the error explains. Otherwise returns what the schedules went through.
    pub fn batch(&self, options: &Options) -> Result<Tally> {
        let (next, total, failed) = (
            AtomicU64::new(0),
            Mutex::new(Tally::new()),
            Mutex::new(None),
        );
        let work = || {
            // A seed that is taken is always run, so the lowest that fails is found whatever the threads do.
            while failed.lock().is_none()
                && let number = next.fetch_add(1, Ordering::Relaxed)
                && number < options.schedules
            {
                if number > 0 && number.is_multiple_of(1000) {
                    _ = writeln!(io::stderr(), "{number} of {}", options.schedules);
                }
                let outcome = self.run(&Schedule::new(options.seed.wrapping_add(number)), false);
                let mut total = total.lock();
                outcome
                    .tally
                    .into_iter()
                    .for_each(|(what, count)| *total.entry(what).or_default() += count);
                if outcome.violation.is_some() {
                    let mut failed = failed.lock();
                    *failed = Some(failed.unwrap_or(number).min(number));
                }
            }
        };
        let jobs = options
            .jobs
            .or(std::thread::available_parallelism().ok())
            .map_or(1, NonZeroUsize::get);
        std::thread::scope(|threads| (0..jobs).for_each(|_| drop(threads.spawn(work))));
        match failed.into_inner() {
            Some(number) => bail!(self.explain(Schedule::new(options.seed.wrapping_add(number)))),
            None => Ok(total.into_inner()),
        }
    }

    /// The same schedule always has the same outcome.
    pub fn run(&self, schedule: &Schedule, traced: bool) -> Outcome {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build();
        runtime
            .expect("a runtime with no I/O and no threads")
            .block_on(events::play(schedule, &self.kit, traced))
    }

    /// A schedule that breaks the same rule, and from which no one event or wait can be taken.
    pub fn shrink(&self, mut schedule: Schedule) -> Schedule {
        let broken = |schedule: &Schedule| {
            self.run(schedule, false)
                .violation
                .map(|violation| violation.rule)
        };
        let Some(rule) = broken(&schedule) else {
            return schedule;
        };
        while let Some(simpler) = schedule
            .simpler()
            .into_iter()
            .find(|simpler| broken(simpler) == Some(rule))
        {
            schedule = simpler;
        }
        schedule
    }

    fn explain(&self, schedule: Schedule) -> String {
        let (seed, length) = (schedule.seed, schedule.events.len());
        let schedule = self.shrink(schedule);
        let Outcome {
            violation: Some(Violation { rule, detail }),
            trace,
            ..
        } = self.run(&schedule, true)
        else {
            return format!(
                "seed {seed} failed, and then passed: something in the simulation is not deterministic"
            );
        };
        let mut text = format!("seed {seed} breaks the rule \"{rule}\": {detail}\n\n");
        _ = writeln!(
            text,
            "The schedule, shrunk from {length} events to {}:\n{schedule}",
            schedule.events.len()
        );
        _ = writeln!(
            text,
            "The last that happened:\n{}",
            trace[trace.len().saturating_sub(80)..].join("\n")
        );
        _ = writeln!(
            text,
            "\nThe same, for tests/acme/races.json:\n{}",
            serde_json::json!(schedule)
        );
        text + &format!("\nTo see this again: cargo dev simulate --schedules 1 --seed {seed}")
    }
}
