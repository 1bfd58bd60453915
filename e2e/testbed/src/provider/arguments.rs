//! From the Deployment's container and the caller's changes to a command line.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use serde_json::Value;

use super::environment::expand;
use crate::{
    PATIENCE,
    objects::{items, text},
};

const HEALTH_FLAGS: [&str; 2] = ["--health-addr", "--health-probe-bind-address"];
const METRICS_FLAGS: [&str; 4] = [
    "--diagnostics-address",
    "--metrics-bind-address",
    "--metrics-bind-addr",
    "--metrics-addr",
];
const KUBEBUILDER_CERTIFICATE_FLAGS: [&str; 2] = ["--webhook-cert-path", "--metrics-cert-path"];
const ELECTION_FLAGS: [&str; 2] = ["--leader-elect", "--enable-leader-election"];

/// How to run a manager. It gets the Deployment's arguments and environment, changed so that many can run side by side:
///
/// - `--kubeconfig={kubeconfig}`, and `KUBECONFIG`, for the shipped service account;
/// - `--health-addr=127.0.0.1:{health_port}`, if there is a readiness probe (or `--health-probe-bind-address`, if shipped);
/// - `127.0.0.1:{metrics_port}` for a shipped `--diagnostics-address` or `--metrics-bind-address`;
/// - `--webhook-port={webhook_port}` and `--webhook-cert-dir={webhook_cert_dir}`, if there are webhooks, and the
///   Deployment lacks kubebuilder's `--webhook-cert-path`;
/// - `{webhook_cert_dir}` for a shipped `--webhook-cert-path` or `--metrics-cert-path`;
/// - no `--leader-elect`, or `--leader-elect=false` for a manager that does not start without it.
///
/// [`Provider::start`](crate::Provider::start) leaves out any of these that the manager says it does not have. A manager
/// that is given no port for its probe or its webhooks is reached at its container's.
///
/// The caller's changes come after those. Their values may use the same placeholders, and `{namespace}` for the Deployment's.
#[derive(Clone)]
pub struct ManagerOptions {
    pub(super) program: PathBuf,
    leading: Vec<String>,
    changes: Vec<Change>,
    pub(super) env: Vec<(String, String)>,
    pub(super) inherits_env: bool,
    pub(super) folder: Option<PathBuf>,
    pub(super) server: Option<String>,
    pub(super) ready_timeout: Duration,
}

pub(super) struct Arguments {
    /// With their placeholders still in them.
    pub all: Vec<String>,
    /// The names of the flags that neither the Deployment nor the caller asked for.
    pub added: Vec<String>,
}

/// What earlier starts have shown of a manager.
#[derive(Clone, Default)]
pub(super) struct Quirks {
    /// Flags that the testbed would add, and that it does not have.
    pub refused: Vec<String>,
    /// It ended at once, which one that elects a leader by default does outside a pod.
    pub may_elect: bool,
}

#[derive(Clone)]
enum Change {
    Add(String),
    Remove(String),
}

impl ManagerOptions {
    pub fn new(program: impl Into<PathBuf>) -> Self {
        let (leading, changes, env, folder, server) = Default::default();
        Self {
            program: program.into(),
            leading,
            changes,
            env,
            inherits_env: true,
            folder,
            server,
            ready_timeout: PATIENCE,
        }
    }

    /// Sets `name=value`, in place of any flag of that name. Write the dashes: `.flag("--namespace", "a")`.
    pub fn flag(self, name: &str, value: impl std::fmt::Display) -> Self {
        self.without(name).arg(format!("{name}={value}"))
    }

    /// Sets a flag that has no value, such as `--leader-elect`, in place of any of that name.
    pub fn switch(self, name: &str) -> Self {
        self.without(name).arg(name)
    }

    /// Removes a flag, with its value.
    pub fn without(mut self, name: &str) -> Self {
        self.changes.push(Change::Remove(name.to_owned()));
        self
    }

    /// Adds an argument at the end, and replaces nothing.
    pub fn arg(mut self, arg: impl Into<String>) -> Self {
        self.changes.push(Change::Add(arg.into()));
        self
    }

    /// Adds arguments before all flags: a script for an interpreter, or a subcommand.
    pub fn leading_args(mut self, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.leading.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets a variable, over the Deployment's.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Keeps this process's own environment from it, as a pod would.
    pub fn env_clear(mut self) -> Self {
        self.inherits_env = false;
        self
    }

    pub fn current_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.folder = Some(folder.into());
        self
    }

    /// Reaches the API server through a fault proxy, still as the shipped service account.
    #[doc(hidden)]
    pub fn through(mut self, proxy: &crate::proxy::Proxy) -> Self {
        self.server = Some(proxy.url().to_owned());
        self
    }

    /// How long to wait for readiness. Two minutes by default.
    pub fn ready_timeout(mut self, timeout: Duration) -> Self {
        self.ready_timeout = timeout;
        self
    }

    pub(super) fn arguments(
        &self,
        container: &Value,
        env: &BTreeMap<String, String>,
        webhooks: bool,
        quirks: &Quirks,
    ) -> Arguments {
        let shipped = items(container, "/command")
            .iter()
            .skip(1)
            .chain(items(container, "/args"));
        let shipped: Vec<String> = shipped.map(|arg| expand(text(arg, ""), env)).collect();
        let is_shipped = |name: &&str| shipped.iter().any(|arg| names(arg, name));
        let may_have = |name: &&str| quirks.refused.iter().all(|flag| flag != name);

        let mut usual = vec![("--kubeconfig", "{kubeconfig}")];
        let probed = container["readinessProbe"].is_object();
        let guess = HEALTH_FLAGS.into_iter().find(may_have).filter(|_| probed);
        if let Some(name) = HEALTH_FLAGS.into_iter().find(is_shipped).or(guess) {
            usual.push((name, "127.0.0.1:{health_port}"));
        }
        if let Some(name) = METRICS_FLAGS.into_iter().find(is_shipped) {
            usual.push((name, "127.0.0.1:{metrics_port}"));
        }
        for name in KUBEBUILDER_CERTIFICATE_FLAGS.into_iter().filter(is_shipped) {
            usual.push((name, "{webhook_cert_dir}"));
        }
        // Some of kubebuilder's managers have kept a `--webhook-port` that does nothing, so it cannot be tried on them.
        let from_kubebuilder = is_shipped(&"--webhook-cert-path");
        for (name, value) in [
            ("--webhook-port", "{webhook_port}"),
            ("--webhook-cert-dir", "{webhook_cert_dir}"),
        ] {
            if webhooks && (!from_kubebuilder || is_shipped(&name)) {
                usual.push((name, value));
            }
        }
        if quirks.may_elect {
            let name = ELECTION_FLAGS.into_iter().find(is_shipped);
            usual.push((name.unwrap_or(ELECTION_FLAGS[0]), "false"));
        }
        usual.retain(|(name, _)| may_have(name));

        let mut args = shipped.clone();
        for name in ELECTION_FLAGS {
            remove(&mut args, name);
        }
        let mut added = Vec::new();
        for (name, value) in usual {
            remove(&mut args, name);
            args.push(format!("{name}={value}"));
            if !is_shipped(&name) {
                added.push(name.to_owned());
            }
        }
        for change in &self.changes {
            match change {
                Change::Add(arg) => args.push(arg.clone()),
                Change::Remove(name) => {
                    remove(&mut args, name);
                    remove(&mut added, name);
                }
            }
        }
        Arguments {
            all: [self.leading.clone(), args].concat(),
            added,
        }
    }
}

/// Go's flags take one dash or two.
pub(super) fn names(arg: &str, flag: &str) -> bool {
    arg.starts_with('-')
        && arg.trim_start_matches('-').split('=').next() == Some(flag.trim_start_matches('-'))
}

fn remove(args: &mut Vec<String>, flag: &str) {
    let mut value_may_follow = false;
    args.retain(|arg| {
        let goes = names(arg, flag) || (value_may_follow && !arg.starts_with('-'));
        value_may_follow = names(arg, flag) && !arg.contains('=');
        !goes
    });
}
