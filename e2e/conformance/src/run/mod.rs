//! Checks a provider's behaviour on a real API server.
//!
//! Scenarios run side by side on one thread, each in a namespace of its own. An interrupt never drops one: its waits
//! end early, so that it reaches its own clean-up.

mod books;
mod checks;
mod cloud;
mod commands;
mod controls;
mod history;
mod journal;
mod keep;
mod lab;
mod listing;
mod log;
mod manager;
mod nodes;
mod pool;
mod progress;
mod requests;
mod scenarios;
mod schedule;
mod setup;
mod sightings;
mod snapshot;
mod teardown;

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
    io::Write,
    path::Path,
    rc::Rc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow};
use capi_testbed::Objects;
use serde_json::Value;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::Semaphore,
};
use tokio_util::sync::CancellationToken;

use crate::{
    config::{Config, Key},
    lint,
    report::{Facts, Finding, Scrubber, Verdict},
    rules::{self, Rule, Selection, Stage},
};

/// Few, in case the cloud bills.
const DEFAULT_MAX_MACHINES: u32 = 8;
const REPAIRS: usize = 3;
/// For one request to the API server.
const CALL_TIMEOUT: Duration = Duration::from_secs(90);

/// Why a scenario ended early.
pub enum Stop {
    /// This rule failed, and the rest depend on it.
    Failed(&'static Rule),
    Skip(String),
    NotApplicable(String),
    Error(anyhow::Error),
    Cancelled,
}

impl From<anyhow::Error> for Stop {
    fn from(error: anyhow::Error) -> Self {
        Self::Error(error)
    }
}

pub type Step<T = ()> = Result<T, Stop>;

pub struct Run {
    config: Rc<Config>,
    selection: Selection,
    control: Rc<Control>,
    id: String,
    objects: Objects,
    infra_cluster: setup::InfraKind,
    infra_machine: setup::InfraKind,
    infra_pool: Option<setup::InfraKind>,
    /// The instances.
    cloud: Option<cloud::Inventory>,
    resources: Option<cloud::Inventory>,
    bootstrap_data: String,
    /// The part of the bootstrap data that nothing else holds.
    bootstrap_marker: String,
    secrets: Vec<setup::Secret>,
    /// A permit for each machine that may be alive.
    budget: Semaphore,
    cap: u32,
    /// Permits that will never come back.
    lost: Cell<u32>,
    /// Those that have not been torn down.
    open_labs: RefCell<Vec<Rc<lab::Lab>>>,
    /// Instances that a clean-up has already judged.
    accounted: RefCell<BTreeSet<String>>,
    /// Instances that have outlived their machine by a whole `timeouts.delete`, so that no one waits for them again.
    overdue: RefCell<BTreeSet<String>>,
    findings: RefCell<Vec<Finding>>,
    /// Those that have not been judged yet.
    sightings: RefCell<Vec<(&'static scenarios::Scenario, sightings::Sighting)>>,
    owners: RefCell<sightings::Owners>,
    /// Absent with `--kubeconfig`.
    own: Option<Rc<manager::Own>>,
}

/// The command line's part in a run.
pub struct Settings<'a> {
    pub kubeconfig: Option<&'a Path>,
    pub logs: Option<&'a Path>,
    pub quiet: bool,
}

/// Progress, and the two steps of giving up.
struct Control {
    started: Instant,
    quiet: bool,
    scrubber: Scrubber,
    waits: progress::Waits,
    logs: Option<keep::LogFolder>,
    /// Scenarios stop, and clean up.
    cancel: CancellationToken,
    /// Even the clean-up stops.
    abandon: CancellationToken,
    error: RefCell<Option<anyhow::Error>>,
}

impl Control {
    fn say(&self, line: &str) {
        if !self.quiet {
            _ = writeln!(
                std::io::stderr(),
                "{:6.1}s  {}",
                self.started.elapsed().as_secs_f64(),
                self.scrubber.line(line)
            );
        }
    }

    /// The first error is the cause; later ones follow from it.
    fn fail(&self, error: anyhow::Error) {
        self.error.borrow_mut().get_or_insert(error);
    }

    async fn heed_signals(&self) -> Result<()> {
        let [interrupt, terminate, hangup] = [
            SignalKind::interrupt(),
            SignalKind::terminate(),
            SignalKind::hangup(),
        ]
        .map(signal);
        let (mut interrupt, mut terminate, mut hangup) = (interrupt?, terminate?, hangup?);
        tokio::select! { _ = interrupt.recv() => (), _ = terminate.recv() => (), _ = hangup.recv() => () }
        self.fail(anyhow!("interrupted"));
        self.cancel.cancel();
        _ = writeln!(
            std::io::stderr(),
            "Interrupted: deleting what the run made. Ctrl-C again leaves it behind."
        );
        // `cargo run` and `timeout` pass on a signal that this process has had already.
        tokio::time::sleep(Duration::from_millis(100)).await;
        signal(SignalKind::interrupt())?.recv().await;
        self.abandon.cancel();
        std::future::pending().await
    }
}

impl Run {
    fn go_on(&self) -> Step {
        if self.control.cancel.is_cancelled() {
            Err(Stop::Cancelled)
        } else {
            Ok(())
        }
    }

    /// Skips the rest of a scenario if the config lacks a command.
    fn need(&self, key: Key) -> Step {
        match self.config.commands(key) {
            Some(_) => Ok(()),
            None => Err(Stop::Skip(key.missing())),
        }
    }

    async fn unless_cancelled<T>(&self, wait: impl Future<Output = T>) -> Step<T> {
        self.control
            .cancel
            .run_until_cancelled(wait)
            .await
            .ok_or(Stop::Cancelled)
    }

    async fn call<T>(&self, request: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::time::timeout(CALL_TIMEOUT, request)
            .await
            .context("the API server does not answer")?
    }

    fn is_infra(&self, object: &Value) -> bool {
        self.has_instances(object) || self.infra_cluster.is(object)
    }

    /// Whether it is an InfraMachine or an InfraMachinePool.
    fn has_instances(&self, object: &Value) -> bool {
        self.infra_machine.is(object) || self.is_pool(object)
    }

    /// The kind of one of the provider's objects.
    fn kind_of(&self, infra: &Value) -> &setup::InfraKind {
        match &self.infra_pool {
            Some(pools) if pools.is(infra) => pools,
            _ if self.infra_machine.is(infra) => &self.infra_machine,
            _ => &self.infra_cluster,
        }
    }

    /// Ends the run when a process ends by itself, and starts that process again so that the clean-up can work.
    /// Returns only when that is hopeless.
    async fn heed_crashes(&self) {
        let Some(own) = &self.own else {
            return std::future::pending().await;
        };
        for _ in 0..REPAIRS + own.launched.helpers.len() {
            let trouble = own.trouble(self.go_on().is_ok()).await;
            self.control.fail(trouble.error);
            self.control.cancel.cancel();
            if own.repair(&trouble.part, &self.config).await.is_err() {
                break;
            }
        }
    }
}

fn random_id() -> String {
    const LETTERS: &[u8] = b"bcdfghjklmnpqrstvwxz";
    (0..5)
        .map(|_| char::from(LETTERS[rand::random_range(..LETTERS.len())]))
        .collect()
}

pub fn run(config: Config, selection: &Selection, settings: &Settings) -> Result<Facts> {
    let mut facts = match config.published()? {
        _ if config.file.components.is_none() => {
            let skip = |rule| {
                Finding::new(
                    rule,
                    Verdict::Skip,
                    "",
                    "the config names no components file",
                )
            };
            Facts {
                findings: rules::all()
                    .filter(|rule| rule.stage == Stage::Lint)
                    .map(skip)
                    .collect(),
                ..Facts::default()
            }
        }
        published => lint::lint(&published.into(), lint::Contracts::Both)
            .with_context(|| config.place("/components"))?,
    };
    if !rules::all().any(|rule| rule.stage == Stage::Run && selection.checks(rule)) {
        return Ok(facts);
    }
    let defines_pool = |found: &Finding| found.rule == rules::offline::FIELD_POOL_READY;
    if config.file.machine_pool.is_none() && facts.findings.iter().any(defines_pool) {
        let note = "The provider has pools, which were not run: give a sample as `machinePool`.";
        facts.notes.push(note.to_owned());
    }
    let logs = settings
        .logs
        .map(|path| keep::LogFolder::create(path, config.scrubber.clone()));
    let control = Rc::new(Control {
        started: Instant::now(),
        quiet: settings.quiet,
        scrubber: config.scrubber.clone(),
        waits: progress::Waits::default(),
        logs: logs.transpose()?,
        cancel: CancellationToken::new(),
        abandon: CancellationToken::new(),
        error: RefCell::default(),
    });
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()?;
    runtime.block_on(async {
        let config = Rc::new(config);
        let mut own = None;
        let work = async {
            let start = async {
                if settings.kubeconfig.is_none() {
                    control.say("starting the testbed and the provider");
                    let own = own.insert(Rc::new(manager::Own::start(&config).await?));
                    let _waiting =
                        control.waiting("the manager to start".into(), config.file.timeouts.start);
                    own.restore().await?;
                    facts.notes.extend(own.dropped_variables());
                }
                Run::start(
                    config,
                    selection.clone(),
                    own.clone(),
                    settings.kubeconfig,
                    control.clone(),
                )
                .await
            };
            if let Some(run) = control.cancel.run_until_cancelled(start).await {
                Rc::new(run?).complete(&mut facts).await;
            }
            Ok(())
        };
        let outcome = tokio::select! {
            biased;
            outcome = control.heed_signals() => outcome,
            outcome = work => outcome,
            () = control.heartbeat() => Ok(()),
        };
        outcome.unwrap_or_else(|error| control.fail(error));
        if let (Some(folder), Some(own)) = (&control.logs, &own) {
            folder
                .keep_logs(own)
                .unwrap_or_else(|error| control.fail(error));
        }
    });
    facts.error = control.error.take().map(|error| describe(&error));
    Ok(facts)
}

/// An error's chain, without the debug dump that kube adds to the API server's own words.
fn describe(error: &anyhow::Error) -> String {
    let mut parts: Vec<String> = Vec::new();
    for cause in error.chain() {
        if let Some(kube::Error::Api(status)) = cause.downcast_ref() {
            parts.push(status.message.clone());
            break;
        }
        let text = cause.to_string();
        if parts.last().is_none_or(|last| !last.ends_with(&text)) {
            parts.push(text);
        }
    }
    parts.join(": ")
}
