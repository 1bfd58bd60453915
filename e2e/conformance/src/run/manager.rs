//! The manager and helpers that a run starts itself.

use std::{
    cell::{Cell, RefCell},
    fs,
    path::PathBuf,
    rc::Rc,
    time::Duration,
};

use anyhow::{Result, anyhow};
use capi_testbed::{Manager, ManagerOptions, Options, Process};

use crate::{config::Config, launch::Launched};

const LOG_LINES: usize = 3;
const POLL: Duration = Duration::from_millis(100);

pub struct Own {
    manager: RefCell<Option<Rc<Manager>>>,
    /// False while a scenario runs the manager in a way that may rightly end it.
    pub watched: Cell<bool>,
    logs: RefCell<Vec<PathBuf>>,
    pub launched: Launched,
}

impl Own {
    pub async fn start(config: &Config) -> Result<Self> {
        let launched = Launched::start(config, Options::default()).await?;
        let own = Self {
            manager: RefCell::default(),
            watched: Cell::new(true),
            logs: RefCell::default(),
            launched,
        };
        own.restart(|options| options).await?;
        Ok(own)
    }

    pub fn kill(&self) {
        self.manager.take().inspect(|manager| manager.kill());
    }

    /// Kills the manager, and starts it with these changes to the config's command.
    pub async fn restart(
        &self,
        change: impl FnOnce(ManagerOptions) -> ManagerOptions,
    ) -> Result<()> {
        self.kill();
        let manager = self
            .launched
            .provider
            .spawn(change(self.launched.manager_options()))
            .await?;
        self.logs.borrow_mut().push(manager.log_path().to_owned());
        manager.wait_ready().await?;
        self.manager.replace(Some(Rc::new(manager)));
        Ok(())
    }

    /// How the manager ended, if it did so by itself.
    fn manager_exit(&self) -> Option<anyhow::Error> {
        self.manager
            .borrow()
            .as_ref()
            .and_then(|manager| exit(manager))
    }

    pub async fn manager_end(&self) -> anyhow::Error {
        loop {
            match self.manager_exit() {
                Some(error) => return error,
                None => tokio::time::sleep(POLL).await,
            }
        }
    }

    /// Waits until the manager or a helper ends by itself. Gives why, and whether it was the manager.
    pub async fn crash(&self) -> (anyhow::Error, bool) {
        loop {
            if let Some(error) = self.launched.helpers.iter().find_map(exit) {
                return (error, false);
            }
            if let Some(error) = self.manager_exit().filter(|_| self.watched.get()) {
                return (error, true);
            }
            tokio::time::sleep(POLL).await;
        }
    }

    /// The last lines that name an object. If none does, the manager may never have got to work, so the very last.
    pub fn log_about(&self, name: &str) -> Vec<String> {
        let log = self.log();
        let wanted = if log.contains(name) { name } else { "" };
        let lines = log
            .lines()
            .rev()
            .filter(|line| !line.is_empty() && line.contains(wanted))
            .take(LOG_LINES);
        Vec::from_iter(lines.map(|line| format!("    log  {line}")))
            .into_iter()
            .rev()
            .collect()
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
