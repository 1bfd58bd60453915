//! What is measured. Acme comes in as any peer does, from a conformance config.

use std::path::Path;

use anyhow::{Result, ensure};
use capi_conformance::config::Config;
use capi_conformance::launch::Launched;
use capi_testbed::{Manager, ManagerOptions};
use fakecloud_sdk::Client;

use super::Options;
use super::results::Role;

const ACME: &str = "Acme";
const FLOOR: &str = "Floor";
const TOKEN: &str = "a-token-for-the-benchmark";

pub struct System {
    pub name: String,
    pub role: Role,
    pub config: Config,
    /// Added to the manager's.
    args: Vec<String>,
}

impl System {
    fn new(name: &str, role: Role, config: Config, options: &Options) -> Result<Self> {
        // A wrong path must not show only after the other systems have had their minutes.
        config.components()?;
        config
            .file
            .manager
            .iter()
            .try_for_each(|it| config.program(&it.command, "/manager/command").map(drop))?;
        let args = options
            .args
            .iter()
            .filter(|(system, _)| system == name)
            .map(|(_, arg)| arg.clone())
            .collect();
        Ok(Self {
            name: name.into(),
            role,
            config,
            args,
        })
    }

    /// The floor has Acme's kinds and service account, and no manager.
    pub fn ours(programs: &Path, options: &Options) -> Result<[Self; 2]> {
        let variables = [
            ("PROGRAMS".into(), programs.display().to_string()),
            ("CLOUD_TOKEN".into(), TOKEN.into()),
        ];
        let config = || {
            Config::load(
                &crate::root().join("e2e/acme/src/bench/acme.yaml"),
                &variables,
            )
        };
        Ok([
            Self::new(FLOOR, Role::Floor, config()?, options)?,
            Self::new(ACME, Role::Acme, config()?, options)?,
        ])
    }

    pub fn peers(options: &Options) -> Result<Vec<Self>> {
        let mut names = vec![ACME];
        for (name, _) in &options.peers {
            ensure!(
                name != FLOOR && !names.contains(&&**name),
                "the name {name} is taken; give this --peer another"
            );
            names.push(name);
        }
        for (name, _) in &options.args {
            ensure!(
                names.contains(&&**name),
                "--arg is for {name}, but the managers are: {}",
                names.join(", ")
            );
        }
        let load = |(name, file): &(String, String)| {
            Self::new(
                name,
                Role::Peer,
                Config::load(file.as_ref(), &options.variables)?,
                options,
            )
        };
        options.peers.iter().map(load).collect()
    }

    pub async fn start_manager(&self, launched: &Launched) -> Result<Manager> {
        let shipped = launched.manager_options();
        let options = self.args.iter().fold(shipped, ManagerOptions::arg);
        launched.provider.start(options).await
    }

    /// An operator's view of the cloud. Only Acme's is known to us.
    pub fn cloud(&self) -> Result<Option<Client>> {
        let Some(port) = self
            .config
            .ports
            .get("CLOUD_PORT")
            .filter(|_| self.role == Role::Acme)
        else {
            return Ok(None);
        };
        Ok(Some(
            Client::new(&format!("http://127.0.0.1:{port}"))?
                .with_token(TOKEN.into())
                .as_operator(),
        ))
    }
}
