//! From the Deployment's container and the caller's changes to a command line.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use serde_json::Value;

use crate::{
    objects::{items, text},
    wait::PATIENCE,
};

const HEALTH_FLAGS: [&str; 2] = ["--health-addr", "--health-probe-bind-address"];
const METRICS_FLAGS: [&str; 4] = [
    "--diagnostics-address",
    "--metrics-bind-address",
    "--metrics-bind-addr",
    "--metrics-addr",
];
const ELECTION_FLAGS: [&str; 2] = ["--leader-elect", "--enable-leader-election"];

/// How to run a manager. It gets the Deployment's arguments and environment, changed so that many can run side by side:
///
/// - `--kubeconfig={kubeconfig}`, and `KUBECONFIG`, for the shipped service account;
/// - `--health-addr=127.0.0.1:{health_port}`, if there is a readiness probe (or `--health-probe-bind-address`, if shipped);
/// - `127.0.0.1:{metrics_port}` for a shipped `--diagnostics-address` or `--metrics-bind-address`;
/// - `--webhook-port={webhook_port}` and `--webhook-cert-dir={webhook_cert_dir}`, if there are webhooks;
/// - no `--leader-elect`.
///
/// The caller's changes come after those. Their values may use the same placeholders, and `{namespace}` for the Deployment's.
#[derive(Clone)]
pub struct ManagerOptions {
    pub(super) program: PathBuf,
    leading: Vec<String>,
    changes: Vec<Change>,
    pub(super) env: Vec<(String, String)>,
    pub(super) folder: Option<PathBuf>,
    pub(super) server: Option<String>,
    pub(super) ready_timeout: Duration,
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

    /// The arguments, with their placeholders still in them.
    pub(super) fn arguments(
        &self,
        container: &Value,
        env: &BTreeMap<String, String>,
        webhooks: bool,
    ) -> Vec<String> {
        let shipped = items(container, "/command")
            .iter()
            .skip(1)
            .chain(items(container, "/args"));
        let expand = |arg: &Value| {
            env.iter().fold(text(arg, "").to_owned(), |arg, (k, v)| {
                arg.replace(&format!("$({k})"), v)
            })
        };
        let mut args: Vec<String> = shipped.map(expand).collect();
        let is_shipped = |name: &&str| args.iter().any(|arg| names(arg, name));

        let mut usual = Self::new("").flag("--kubeconfig", "{kubeconfig}");
        let probed = container["readinessProbe"]
            .is_object()
            .then_some(HEALTH_FLAGS[0]);
        if let Some(name) = HEALTH_FLAGS.into_iter().find(is_shipped).or(probed) {
            usual = usual.flag(name, "127.0.0.1:{health_port}");
        }
        if let Some(name) = METRICS_FLAGS.into_iter().find(is_shipped) {
            usual = usual.flag(name, "127.0.0.1:{metrics_port}");
        }
        if webhooks {
            usual = usual
                .flag("--webhook-port", "{webhook_port}")
                .flag("--webhook-cert-dir", "{webhook_cert_dir}");
        }
        usual = ELECTION_FLAGS.into_iter().fold(usual, Self::without);

        for change in usual.changes.iter().chain(&self.changes) {
            match change {
                Change::Add(arg) => args.push(arg.clone()),
                Change::Remove(name) => remove(&mut args, name),
            }
        }
        [self.leading.clone(), args].concat()
    }
}

/// Go's flags take one dash or two.
fn names(arg: &str, flag: &str) -> bool {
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
