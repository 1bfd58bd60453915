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

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use capi_testbed::{
    ManagerOptions, Objects, Options, Process, Program, Provider, Testbed,
    proxy::{CloudProxy, Writes},
};

use crate::config::{Config, Helper};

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
        let manifests = config.manifests()?;
        let programs = helper_programs(config)?;

        let bed = Testbed::start_as_usual_cluster(options).await?;
        bed.install(&manifests).await?;
        let provider = bed.install(&components).await?;
        let mut helpers = Vec::new();
        let mut faults = CloudFaults::default();
        for (helper, program) in config.file.helpers.iter().zip(programs) {
            let process = bed.spawn(
                "helper",
                helper_program(config, helper, program, bed.kubeconfig()),
            )?;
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

/// Creates the `objects` of the whole run. The manager must be up, since its webhooks may be asked about them.
pub async fn create_run_objects(config: &Config, objects: &Objects) -> Result<()> {
    for (index, object) in config.file.objects.run.iter().enumerate() {
        let applied = objects.apply(object).await;
        applied.with_context(|| config.place(&format!("/objects/run/{index}")))?;
    }
    Ok(())
}

/// For those who use one namespace: creates it, and the `objects` that it and the run need.
pub async fn create_namespace(config: &Config, objects: &Objects, name: &str) -> Result<()> {
    create_run_objects(config, objects).await?;
    objects.create_namespace(name).await?;
    for object in config.namespace_objects(name) {
        objects.create(&object).await?;
    }
    Ok(())
}

fn helper_programs(config: &Config) -> Result<Vec<PathBuf>> {
    let helpers = config.file.helpers.iter().enumerate();
    helpers
        .map(|(index, helper)| {
            config.program(&helper.command, &format!("/helpers/{index}/command"))
        })
        .collect()
}

/// It gets the administrator's kubeconfig, so that it can play another controller.
fn helper_program(config: &Config, helper: &Helper, path: PathBuf, kubeconfig: &Path) -> Program {
    let fill = |text: &String| text.replace("{kubeconfig}", &kubeconfig.to_string_lossy());
    let program = Program::new(path)
        .args(helper.command.arguments.iter().map(fill))
        .current_dir(&config.folder)
        .env_clear();
    let mut env = config.environment(Some(kubeconfig));
    env.extend(
        helper
            .env
            .iter()
            .map(|(name, value)| (name.clone(), fill(&value.0))),
    );
    env.iter()
        .fold(program, |program, (name, value)| program.env(name, value))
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
    let mut env = config.environment(None);
    env.extend(
        manager
            .env
            .iter()
            .map(|(name, value)| (name.clone(), value.0.clone())),
    );
    Ok(env
        .into_iter()
        .fold(options.env_clear(), |options, (name, value)| {
            options.env(name, value)
        }))
}
