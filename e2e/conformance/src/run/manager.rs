//! The testbed, manager and helpers that a run starts itself.

use std::{
    cell::{Cell, RefCell},
    fs,
    path::PathBuf,
    rc::Rc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use capi_testbed::{Manager, ManagerOptions, Options, Process};
use tokio::time::sleep;

use super::{
    log,
    requests::{Requests, Tail},
};
use crate::{config::Config, launch::Launched};

const POLL: Duration = Duration::from_millis(100);

pub struct Own {
    manager: RefCell<Option<Rc<Manager>>>,
    /// False while a scenario runs the manager in a way that may rightly end it.
    pub watched: Cell<bool>,
    /// Whether a scenario has changed its command.
    changed: Cell<bool>,
    logs: RefCell<Vec<PathBuf>>,
    latest_log: RefCell<Option<Tail>>,
    pub requests: RefCell<Requests>,
    /// Helpers that ended, and are left so.
    ended_helpers: RefCell<Vec<usize>>,
    patience: Duration,
    pub launched: Launched,
}

/// What went wrong under a run.
pub enum Part {
    Manager,
    /// By its place in the config.
    Helper(usize),
    /// etcd, the API server or one of real Cluster API's managers.
    Testbed,
    /// The manager needs what the testbed does not serve.
    Unserved,
}

pub struct Trouble {
    pub part: Part,
    pub error: anyhow::Error,
}

impl Own {
    /// Starts all but the manager.
    pub async fn start(config: &Config) -> Result<Self> {
        let options = Options {
            audit: true,
            ..Options::default()
        };
        let launched = Launched::start(config, options).await?;
        let (namespace, account) = launched.provider.service_account()?;
        let audit_log = launched
            .bed
            .audit_log()
            .context("the testbed keeps no audit log")?;
        Ok(Self {
            manager: RefCell::default(),
            watched: Cell::new(true),
            changed: Cell::new(false),
            logs: RefCell::default(),
            latest_log: RefCell::default(),
            requests: RefCell::new(Requests::follow(audit_log, namespace, account)?),
            ended_helpers: RefCell::default(),
            patience: config.file.timeouts.start,
            launched,
        })
    }

    pub fn kill(&self) {
        if let Some(manager) = self.manager.take() {
            manager.kill();
        }
    }

    pub fn is_as_configured(&self) -> bool {
        !self.changed.get() && self.manager.borrow().is_some()
    }

    /// Kills the manager, and starts it as the config says.
    pub async fn restore(&self) -> Result<()> {
        self.restart(|options| options).await?;
        self.changed.set(false);
        Ok(())
    }

    /// Kills the manager, and starts it with these changes to the config's command.
    pub async fn restart(
        &self,
        change: impl FnOnce(ManagerOptions) -> ManagerOptions,
    ) -> Result<()> {
        self.kill();
        self.changed.set(true);
        let provider = &self.launched.provider;
        let options = change(self.launched.manager_options());
        loop {
            self.requests.borrow_mut().begin_life();
            let manager = provider.spawn(options.clone()).await?;
            self.logs.borrow_mut().push(manager.log_path().to_owned());
            self.latest_log
                .replace(Some(Tail::open(manager.log_path())?));
            let started = tokio::select! {
                started = self.wait_started(&manager) => started,
                error = self.wait_unserved() => return Err(error),
            };
            match started {
                Ok(()) => {
                    self.manager.replace(Some(Rc::new(manager)));
                    return Ok(());
                }
                Err(_) if provider.learn_from(&manager) => {}
                Err(error) => {
                    let error = manager.refusal().map_or(error, |line| {
                        anyhow!("{} does not start: {line}", manager.name())
                    });
                    return Err(self
                        .unserved()
                        .unwrap_or_else(|| anyhow!("{error:#}\n{}", how_started(&manager))));
                }
            }
        }
    }

    /// A manager with no readiness probe shows that it is up by its first request.
    async fn wait_started(&self, manager: &Manager) -> Result<()> {
        let before = self.requests.borrow().count;
        manager.wait_ready().await?;
        let asked = || async {
            let mut requests = self.requests.borrow_mut();
            requests.catch_up();
            ensure!(requests.count > before, "none from its service account");
            Ok(())
        };
        manager
            .wait_until("its first request to the API server", self.patience, asked)
            .await
    }

    async fn wait_unserved(&self) -> anyhow::Error {
        loop {
            sleep(POLL).await;
            if let Some(error) = self.unserved() {
                return error;
            }
        }
    }

    /// Looks only at what has happened since the last call.
    fn unserved(&self) -> Option<anyhow::Error> {
        let mut requests = self.requests.borrow_mut();
        requests.catch_up();
        let logged = self.latest_log.borrow_mut().as_mut()?.lines();
        let what = requests.unserved().or_else(|| log::unserved(&logged))?;
        Some(anyhow!(
            "the manager asks for {what}, which the testbed does not serve; name its CRD under `manifests`, \
             turn off what needs it, or use --kubeconfig with a cluster that has it"
        ))
    }

    pub fn dropped_variables(&self) -> Vec<String> {
        self.manager
            .borrow()
            .as_deref()
            .map(dropped_variables)
            .unwrap_or_default()
    }

    /// How the manager ended, if it did so by itself.
    fn manager_exit(&self) -> Option<anyhow::Error> {
        let manager = self.manager.borrow().clone()?;
        Some(anyhow!("{}\n{}", exit(&manager)?, how_started(&manager)))
    }

    pub async fn manager_end(&self) -> anyhow::Error {
        loop {
            match self.manager_exit() {
                Some(error) => return error,
                None => sleep(POLL).await,
            }
        }
    }

    fn testbed_parts(&self) -> impl Iterator<Item = &Process> {
        let bed = &self.launched.bed;
        let core = bed.core_managers().iter().map(Manager::process);
        [bed.etcd(), bed.api_server()].into_iter().chain(core)
    }

    /// Waits until something ends by itself or, if `watch_requests`, the manager asks for what is not served.
    pub async fn trouble(&self, watch_requests: bool) -> Trouble {
        loop {
            if let Some(error) = self.testbed_parts().find_map(exit) {
                return Trouble {
                    part: Part::Testbed,
                    error,
                };
            }
            for (index, helper) in self.launched.helpers.iter().enumerate() {
                if let Some(error) =
                    exit(helper).filter(|_| !self.ended_helpers.borrow().contains(&index))
                {
                    return Trouble {
                        part: Part::Helper(index),
                        error,
                    };
                }
            }
            // While the manager starts, `restart` looks at this.
            let running = self.manager.borrow().is_some();
            if running
                && watch_requests
                && let Some(error) = self.unserved()
            {
                return Trouble {
                    part: Part::Unserved,
                    error,
                };
            }
            if let Some(error) = self.manager_exit().filter(|_| self.watched.get()) {
                return Trouble {
                    part: Part::Manager,
                    error,
                };
            }
            sleep(POLL).await;
        }
    }

    /// Brings back what the clean-up needs.
    pub async fn repair(&self, part: &Part, config: &Config) -> Result<()> {
        match *part {
            Part::Unserved => Ok(()),
            Part::Manager => self.restore().await,
            Part::Helper(index) => {
                // Once is enough: one that ends again is not one that serves.
                self.ended_helpers.borrow_mut().push(index);
                let serves = !config.file.helpers[index].ports.is_empty();
                if serves {
                    self.launched.helpers[index].restart()?;
                }
                Ok(())
            }
            Part::Testbed => {
                for process in self
                    .testbed_parts()
                    .filter(|process| process.exit_status().is_some())
                {
                    process.restart()?;
                }
                let client = self.launched.bed.client()?;
                let started = Instant::now();
                while client.apiserver_version().await.is_err() {
                    if started.elapsed() > self.patience {
                        bail!("the API server does not come back");
                    }
                    sleep(POLL).await;
                }
                // A new manager has no backoff to wait out.
                self.restore().await
            }
        }
    }

    /// All that every life of the manager wrote.
    pub fn log(&self) -> String {
        self.logs
            .borrow()
            .iter()
            .map(|path| String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned())
            .collect()
    }
}

fn exit(process: &Process) -> Option<anyhow::Error> {
    let (status, name) = (process.exit_status()?, process.name());
    Some(anyhow!(
        "{name} ended ({status}) during the run\nThe end of {name}'s log:\n{}",
        process.log_tail()
    ))
}

fn dropped_variables(manager: &Manager) -> Vec<String> {
    let describe = |why| format!("A variable was dropped: {why}. Set it under `manager.env`.");
    manager.dropped_variables().iter().map(describe).collect()
}

fn how_started(manager: &Manager) -> String {
    let mut lines = vec![format!(
        "Its command line: {}",
        manager.command_line().join(" ")
    )];
    if !manager.added_flags().is_empty() {
        lines.push(format!(
            "The harness added {}. List a flag under `manager.without` to take it away.",
            manager.added_flags().join(", ")
        ));
    }
    lines.push("Of your environment it gets only PATH. Give it more under `env`.".to_owned());
    lines.extend(dropped_variables(manager));
    lines.join("\n")
}
