//! Checks a provider's behaviour on a real API server.
//!
//! Scenarios run side by side on one thread, each in a namespace of its own. An interrupt never drops one: its waits
//! end early, so that it reaches its own clean-up.

mod books;
mod checks;
mod cloud;
mod commands;
mod control;
mod controls;
mod delay;
mod held_back;
mod history;
mod journal;
mod keep;
mod kinds;
mod kubelet;
mod lab;
mod listing;
mod lives;
mod log;
mod manager;
mod nodes;
mod play;
mod pool;
mod requests;
mod scenario;
mod scenarios;
mod schedule;
mod secrets;
mod setup;
mod sightings;
mod snapshot;
mod state;
mod step;
mod teardown;

use std::{cell::RefCell, path::Path, rc::Rc, time::Instant};

use anyhow::{Context, Result, bail};
use tokio_util::sync::CancellationToken;

use self::{
    control::{Control, Waits},
    lab::OpenLabs,
    play::Schedule,
    setup::max_machines,
    state::Run,
    step::describe,
};
use crate::{
    config::{Cloud, Config},
    lint,
    report::{Facts, Finding, Verdict},
    rules::{self, Selection, Stage},
};

/// The command line's part in a run.
pub struct Settings<'a> {
    pub kubeconfig: Option<&'a Path>,
    pub logs: Option<&'a Path>,
    pub quiet: bool,
}

pub fn run(mut config: Config, selection: &Selection, settings: &Settings) -> Result<Facts> {
    let mut facts = match config.published()? {
        None => {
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
        Some(published) => lint::lint(&published, lint::Contracts::Both)
            .with_context(|| config.place("/components"))?,
    };
    if !rules::all().any(|rule| rule.stage == Stage::Run && selection.checks(rule)) {
        return Ok(facts);
    }
    facts.notes.push(name_cloud(&config)?.to_owned());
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
        waits: Waits::default(),
        logs: logs.transpose()?,
        cancel: CancellationToken::new(),
        abandon: CancellationToken::new(),
        error: RefCell::default(),
    });
    config.kubeconfig = settings.kubeconfig.map(std::path::absolute).transpose()?;
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()?;
    runtime.block_on(async {
        let (mut own, open_labs) = (None, OpenLabs::default());
        let work = async {
            let start = async {
                if settings.kubeconfig.is_none() {
                    control.say("starting the testbed and the provider");
                    let own = own.insert(Rc::new(manager::Own::start(&config).await?));
                    let _waiting =
                        control.waiting("the manager to start".into(), config.file.timeouts.start);
                    own.restore().await?;
                    config.kubeconfig = Some(own.launched.bed.kubeconfig().to_owned());
                    facts.notes.extend(own.dropped_variables());
                }
                Run::start(
                    Rc::new(config),
                    selection.clone(),
                    own.clone(),
                    settings.kubeconfig,
                    control.clone(),
                    open_labs.clone(),
                )
                .await
            };
            if let Some(run) = control.cancel.run_until_cancelled(start).await {
                Schedule::new(run?, open_labs.clone())
                    .complete(&mut facts)
                    .await;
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

/// A manager calls the real cloud unless it is told otherwise, so nothing starts until the user has said which it is.
fn name_cloud(config: &Config) -> Result<&'static str> {
    match config.file.cloud {
        Some(Cloud::Mock) => Ok("The config says that the cloud is a mock."),
        Some(Cloud::Real) => Ok("The config says that the cloud is real."),
        None => bail!(
            "{}: nothing was started, since the config does not say which cloud the manager calls. Add `cloud: mock` \
             once it calls a mock. Add `cloud: real` to let a whole run make, and delete, about 90 clusters and 70 \
             machines{} at the real one, {} machines at a time",
            config.place(""),
            if config.file.machine_pool.is_some() {
                ", and 8 clusters with pools,"
            } else {
                ""
            },
            max_machines(config)
        ),
    }
}
