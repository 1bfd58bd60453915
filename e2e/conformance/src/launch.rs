//! Internal: starts the provider that a config describes, on a testbed. It needs none of the rules.
//!
//! ```ignore
//! let config = Config::load(path, &[])?;
//! let launched = Launched::start(&config, Options { audit: true, core: Core::CrdsOnly, ..Options::default() }).await?;
//! let manager = launched.provider.start(launched.manager_options().flag("--sync-period", "1h")).await?;
//! let objects = launched.bed.objects()?;
//! create_namespace(&config, &objects, "a").await?;
//! let Pair { core, infra } = config.cluster("a", "c"); // and config.machine("a", "m", "c", Some("data"))
//! let pids = launched.helpers.iter().map(Process::pid).chain([manager.pid()]);
//! manager.restart().await?;
//! ```

use anyhow::{Context, Result, ensure};
use capi_testbed::{
    ManagerOptions, Objects, Options, Process, Program, Provider, Testbed,
    proxy::{CloudProxy, Writes},
};
use serde_json::Value;

use crate::config::Config;

/// A testbed with the provider installed and its helpers running. The caller starts the manager.
pub struct Launched {
    pub helpers: Vec<Process>,
    pub faults: CloudFaults,
    pub provider: Provider,
    pub bed: Testbed,
    manager: ManagerOptions,
}

/// The fault proxies in front of the helpers, which act as one.
#[derive(Default)]
pub struct CloudFaults {
    pub writes: Writes,
    proxies: Vec<CloudProxy>,
}

impl CloudFaults {
    pub fn exist(&self) -> bool {
        !self.proxies.is_empty()
    }

    pub fn refuse_all(&self, status: u16) {
        self.proxies
            .iter()
            .for_each(|proxy| proxy.refuse_all(status));
    }

    pub fn heal(&self) {
        self.proxies.iter().for_each(CloudProxy::heal);
    }

    pub fn refused(&self) -> usize {
        self.proxies.iter().map(CloudProxy::refused).sum()
    }
}

impl Launched {
    pub async fn start(config: &Config, options: Options) -> Result<Self> {
        // What can be wrong in the config comes first: the testbed takes seconds to start.
        let manager = manager_options(config)?;
        let components = config.components()?;
        ensure!(
            !components.is_empty(),
            "{}: `components` must name the provider's components file",
            config.place("/components")
        );
        let programs = helper_programs(config)?;

        let bed = Testbed::start_as_usual_cluster(options).await?;
        let provider = bed.install(&components).await?;
        let mut helpers = Vec::new();
        let mut faults = CloudFaults::default();
        for (helper, program) in config.file.helpers.iter().zip(programs) {
            let process = bed.spawn("helper", program)?;
            for port in helper
                .ports
                .iter()
                .filter_map(|name| config.ports.get(name))
            {
                process
                    .wait_for_port(*port, config.file.timeouts.start)
                    .await?;
            }
            helpers.push(process);
            for (name, behind) in &helper.proxies {
                let proxy =
                    CloudProxy::start(config.ports[name], config.ports[behind], &faults.writes)?;
                faults.proxies.push(proxy);
            }
        }
        Ok(Self {
            helpers,
            faults,
            provider,
            bed,
            manager,
        })
    }

    /// The manager as the config describes it, for [`Provider::start`].
    pub fn manager_options(&self) -> ManagerOptions {
        self.manager.clone()
    }
}

/// Creates a namespace with the config's `objects`, and gives those.
pub async fn create_namespace(
    config: &Config,
    objects: &Objects,
    name: &str,
) -> Result<Vec<Value>> {
    objects.create_namespace(name).await?;
    let mut made = Vec::new();
    for object in config.namespace_objects(name) {
        made.push(objects.create(&object).await?);
    }
    Ok(made)
}

fn helper_programs(config: &Config) -> Result<Vec<Program>> {
    let helpers = config
        .file
        .helpers
        .iter()
        .enumerate()
        .map(|(index, helper)| {
            let program = Program::new(
                config.program(&helper.command, &format!("/helpers/{index}/command"))?,
            );
            let program = program
                .args(&helper.command.arguments)
                .current_dir(&config.folder);
            Ok(helper.env.iter().fold(program, |program, (name, value)| {
                program.env(name, &value.0)
            }))
        });
    helpers.collect()
}

fn manager_options(config: &Config) -> Result<ManagerOptions> {
    let missing = || {
        format!(
            "{}: `manager` is missing; give its command, or use --kubeconfig",
            config.place("")
        )
    };
    let manager = config.file.manager.as_ref().with_context(missing)?;
    let mut options = ManagerOptions::new(config.program(&manager.command, "/manager/command")?)
        .current_dir(&config.folder)
        .ready_timeout(config.file.timeouts.start);
    // A script or a subcommand stays in front. Flags replace the Deployment's of the same name, and may be repeated.
    let words = &manager.command.arguments;
    let (leading, flags) = words.split_at(
        words
            .iter()
            .position(|word| word.starts_with("--"))
            .unwrap_or(words.len()),
    );
    let names = flags
        .iter()
        .filter(|word| word.starts_with('-'))
        .filter_map(|flag| flag.split('=').next());
    options = names
        .chain(manager.without.iter().map(String::as_str))
        .fold(options, ManagerOptions::without);
    options = flags
        .iter()
        .fold(options.leading_args(leading), ManagerOptions::arg);
    Ok(manager.env.iter().fold(options, |options, (name, value)| {
        options.env(name, &value.0)
    }))
}
