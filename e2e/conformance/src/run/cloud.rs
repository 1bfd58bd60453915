//! The cloud, through the config's commands.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    process::Stdio,
    rc::Rc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::Value;
use tokio::{
    sync::Mutex,
    time::{sleep, timeout},
};

use super::snapshot::text;
use crate::config::{Command, Config, Instances};

/// Scenarios that ask within this time share one listing.
const MIN_INTERVAL: Duration = Duration::from_millis(200);
const MAX_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Stop,
    Start,
    Remove,
}

impl Action {
    pub fn key(self) -> &'static str {
        match self {
            Self::Stop => "stop",
            Self::Start => "start",
            Self::Remove => "remove",
        }
    }

    pub fn command(self, commands: &Instances) -> Option<&Command> {
        match self {
            Self::Stop => commands.stop.as_ref(),
            Self::Start => commands.start.as_ref(),
            Self::Remove => commands.remove.as_ref(),
        }
    }
}

/// The state of each instance that is not gone, by id. Those from before the run are left out, so none is ever touched.
#[derive(Clone, Default)]
pub struct Listing(BTreeMap<String, String>);

impl Listing {
    pub fn ids(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    /// The instance whose id is the providerID, or its last part.
    pub fn find(&self, provider_id: &str) -> Option<&String> {
        self.ids().find(|id| {
            provider_id
                .strip_suffix(*id)
                .is_some_and(|rest| rest.is_empty() || rest.ends_with(['/', ':']))
        })
    }

    pub fn has(&self, id: &str) -> bool {
        self.0.contains_key(id)
    }

    /// Whether it is there, and not on its way out.
    pub fn lives(&self, id: &str) -> bool {
        self.0.get(id).is_some_and(|state| {
            !["terminating", "deleting", "shutting-down"].contains(&state.as_str())
        })
    }

    pub fn state(&self, id: &str) -> &str {
        self.0.get(id).map_or("gone", String::as_str)
    }
}

pub struct Cloud {
    config: Rc<Config>,
    before: BTreeSet<String>,
    latest: Mutex<(Instant, Listing)>,
    seen: RefCell<BTreeSet<String>>,
}

impl Cloud {
    /// `None` if the config has no commands.
    pub async fn open(config: &Rc<Config>) -> Result<Option<Self>> {
        let Some(commands) = &config.file.instances else {
            return Ok(None);
        };
        for action in [Action::Stop, Action::Start, Action::Remove] {
            action
                .command(commands)
                .map(|command| program(config, command, action.key()))
                .transpose()?;
        }
        let before = list(config).await?.0.into_keys().collect();
        let latest = Mutex::new((Instant::now(), Listing::default()));
        Ok(Some(Self {
            config: config.clone(),
            before,
            latest,
            seen: RefCell::default(),
        }))
    }

    /// A listing that began after this call.
    pub async fn list(&self) -> Result<Listing> {
        let asked = Instant::now();
        let mut latest = self.latest.lock().await;
        if latest.0 <= asked {
            sleep(MIN_INTERVAL.saturating_sub(latest.0.elapsed())).await;
            *latest = (Instant::now(), self.list_patiently().await?);
            self.seen.borrow_mut().extend(latest.1.ids().cloned());
        }
        Ok(latest.1.clone())
    }

    /// A real cloud fails now and then.
    async fn list_patiently(&self) -> Result<Listing> {
        let mut listing = list(&self.config).await;
        for seconds in [1, 2] {
            if listing.is_err() {
                sleep(Duration::from_secs(seconds)).await;
                listing = list(&self.config).await;
            }
        }
        Ok(Listing(
            listing?
                .0
                .into_iter()
                .filter(|(id, _)| !self.before.contains(id))
                .collect(),
        ))
    }

    /// Lists until `holds`, or until the time is up, and gives the last listing.
    pub async fn until(
        &self,
        within: Duration,
        holds: impl Fn(&Listing) -> bool,
    ) -> Result<Listing> {
        let started = Instant::now();
        loop {
            let listing = self.list().await?;
            if holds(&listing) || started.elapsed() >= within {
                return Ok(listing);
            }
            sleep((started.elapsed() / 10).min(MAX_INTERVAL)).await;
        }
    }

    /// Every instance that any listing of this run has shown.
    pub fn seen(&self) -> BTreeSet<String> {
        self.seen.borrow().clone()
    }

    pub async fn act(&self, action: Action, id: &str, provider_id: &str) -> Result<()> {
        let command = self
            .config
            .file
            .instances
            .as_ref()
            .and_then(|commands| action.command(commands));
        let command =
            command.with_context(|| format!("the config has no instances.{}", action.key()))?;
        ensure!(
            !id.starts_with('-'),
            "the instance id {id} would be taken for a flag"
        );
        execute(
            &self.config,
            command,
            action.key(),
            Config::instance_arguments(command, id, provider_id),
        )
        .await
        .map(drop)
    }
}

fn program(config: &Config, command: &Command, key: &str) -> Result<PathBuf> {
    config.program(command, &format!("/instances/{key}"))
}

async fn execute(
    config: &Config,
    command: &Command,
    key: &str,
    arguments: Vec<String>,
) -> Result<String> {
    let mut child = tokio::process::Command::new(program(config, command, key)?);
    // Its own process group keeps Ctrl-C from it.
    child
        .args(arguments)
        .current_dir(&config.folder)
        .stdin(Stdio::null())
        .process_group(0)
        .kill_on_drop(true);
    let (place, patience) = (
        config.place(&format!("/instances/{key}")),
        config.file.timeouts.start,
    );
    let output = timeout(patience, child.output())
        .await
        .map_err(|_| anyhow!("no answer in {patience:?}; raise timeouts.start"));
    let output = output
        .and_then(|output| Ok(output?))
        .with_context(|| format!("{place}: instances.{key}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "{place}: instances.{key} failed ({}): {}",
        output.status,
        complaint.trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

async fn list(config: &Config) -> Result<Listing> {
    let command = &config
        .file
        .instances
        .as_ref()
        .context("the config has no instances.list")?
        .list;
    let output = execute(config, command, "list", command.arguments.clone()).await?;
    let formats =
        "an `ID [STATE]` on each line, or a JSON array of ids or of objects with `id` and `state`";
    parse(&output).with_context(|| {
        format!(
            "{}: instances.list must print {formats}",
            config.place("/instances/list")
        )
    })
}

fn parse(output: &str) -> Option<Listing> {
    let output = output.trim_start_matches('\u{feff}').trim();
    let instances: Vec<(String, String)> = if output.starts_with(['[', '{']) || output == "null" {
        let instance = |item: &Value| {
            let id = if item.is_object() { &item["id"] } else { item };
            let state = item.get("state").unwrap_or(&item["status"]);
            Some((
                id.as_str()
                    .map(str::to_owned)
                    .or(id.as_number().map(ToString::to_string))?,
                text(state).to_owned(),
            ))
        };
        serde_json::from_str::<Option<Vec<Value>>>(output)
            .ok()?
            .iter()
            .flatten()
            .map(instance)
            .collect::<Option<_>>()?
    } else {
        let lines = output.lines().map(str::split_whitespace);
        lines
            .filter_map(|mut words| {
                Some((
                    words.next()?.to_owned(),
                    words.next().unwrap_or_default().to_owned(),
                ))
            })
            .collect()
    };
    let instances = instances
        .into_iter()
        .map(|(id, state)| (id, state.to_lowercase()));
    Some(Listing(
        instances
            .filter(|(id, state)| !id.is_empty() && state != "terminated" && state != "deleted")
            .collect(),
    ))
}
