//! The flags that every provider's manager has. Where Cluster API's own have one, it is theirs.

use std::num::{NonZeroU16, NonZeroU32};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{ArgAction, ValueEnum};

use super::gates::Gates;
use crate::Names;

/// A provider flattens these into its own command line.
#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
#[command(about = None, long_about = None)]
pub struct Flags {
    /// The manager's own credentials, for clusters with no identityRef. A change needs no restart.
    #[arg(long, value_name = "FILE")]
    pub(super) cloud_token_file: Option<PathBuf>,
    /// The deadline for a call to the cloud. A create must land within it, or never.
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = duration)]
    pub(super) cloud_timeout: Duration,
    /// The most calls per second to one cloud account. Each page of a list is a call. Without it: the adapter's limit.
    #[arg(long, value_name = "N")]
    pub(super) cloud_qps: Option<NonZeroU32>,
    /// How often each cloud account is listed, and each object compared with the list.
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = duration)]
    pub(super) sync_period: Duration,
    /// The most reconciles of one kind at once, for one set of credentials. Without it: the adapter's limit.
    #[arg(long, value_name = "N")]
    pub(super) concurrency: Option<NonZeroU16>,

    /// The management cluster. Without it: $KUBECONFIG, ~/.kube/config, or the pod's service account.
    #[arg(long, value_name = "FILE")]
    pub(super) kubeconfig: Option<PathBuf>,
    /// The most requests per second to the API server, watches and the Lease aside. 0 or less is no limit.
    #[arg(
        long,
        value_name = "N",
        default_value_t = 0.0,
        allow_negative_numbers = true
    )]
    pub(super) kube_api_qps: f64,
    /// How many requests may go at once before --kube-api-qps holds them back.
    #[arg(long, value_name = "N", default_value = "200")]
    pub(super) kube_api_burst: NonZeroU32,
    /// Watch only this namespace.
    #[arg(long, value_name = "NAME")]
    namespace: Option<String>,
    /// Reconcile only objects whose label cluster.x-k8s.io/watch-filter has this value.
    #[arg(long, value_name = "VALUE")]
    watch_filter: Option<String>,
    /// Cluster API's feature gates, such as MachinePool=false,ReconcilerRateLimiting=true.
    #[arg(long, value_name = "GATE=BOOL,...")]
    feature_gates: Vec<String>,

    /// Reconcile only while holding a Lease. Each --namespace and --watch-filter has its own.
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1)]
    #[arg(
        require_equals = true,
        default_value_t = false,
        default_missing_value = "true"
    )]
    pub(super) leader_elect: bool,
    /// The manager's own namespace, which has its Lease and the Secrets of shared identities. Without it: the one that the provider is installed in by default.
    #[arg(long, value_name = "NAME", env = "POD_NAMESPACE")]
    leader_elect_namespace: Option<String>,
    /// How long others wait for a silent leader.
    #[arg(long = "leader-elect-lease-duration", value_name = "TIME")]
    #[arg(default_value = "15s", value_parser = duration)]
    pub(super) lease_duration: Duration,
    /// How long a leader goes on without renewing before it exits.
    #[arg(long = "leader-elect-renew-deadline", value_name = "TIME")]
    #[arg(default_value = "10s", value_parser = duration)]
    pub(super) renew_deadline: Duration,
    /// The time between attempts to take or renew the Lease.
    #[arg(long = "leader-elect-retry-period", value_name = "TIME")]
    #[arg(default_value = "2s", value_parser = duration)]
    pub(super) retry_period: Duration,

    /// Serves /healthz and /readyz. `:PORT` is every address, IPv4 and IPv6; `0` is off.
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:9440")]
    pub(super) health_addr: String,
    /// Serves /metrics over HTTPS, to callers whom Kubernetes allows to get it. `:PORT` is every address; `0` is off.
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8443")]
    pub(super) diagnostics_address: String,
    /// Serve /metrics over plain HTTP, to anyone.
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1)]
    #[arg(
        require_equals = true,
        default_value_t = false,
        default_missing_value = "true"
    )]
    pub(super) insecure_diagnostics: bool,
    /// Where the conversion webhook listens, in a provider with several API versions. Empty is every address.
    #[arg(long, value_name = "HOST", default_value = "127.0.0.1")]
    pub(super) webhook_host: String,
    /// That webhook's port.
    #[arg(long, value_name = "PORT", default_value_t = 9443)]
    pub(super) webhook_port: u16,
    /// The folder with that webhook's tls.crt and tls.key. A change needs no restart.
    #[arg(
        long,
        value_name = "FOLDER",
        default_value = "/tmp/k8s-webhook-server/serving-certs"
    )]
    pub(super) webhook_cert_dir: PathBuf,
    /// The oldest TLS that /metrics and the webhook are served over. Nothing older than 1.2 ever is.
    #[arg(long, value_name = "VERSION", default_value = "VersionTLS12")]
    pub(super) tls_min_version: TlsVersion,

    /// The form of log lines.
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub(super) logging_format: LogFormat,
    /// How much to log: 0 for warnings only, 4 or more for every failed call too.
    #[arg(short, long = "v", value_name = "LEVEL", default_value_t = 2)]
    pub(super) verbosity: u8,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum TlsVersion {
    #[value(name = "VersionTLS10")]
    Tls10,
    #[value(name = "VersionTLS11")]
    Tls11,
    #[value(name = "VersionTLS12")]
    Tls12,
    #[value(name = "VersionTLS13")]
    Tls13,
}

impl Flags {
    /// An empty value means none, as it does for Cluster API's managers.
    pub(super) fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref().filter(|value| !value.is_empty())
    }

    pub(super) fn own_namespace(&self, names: &Names) -> &str {
        let given = self.leader_elect_namespace.as_deref();
        given.unwrap_or(names.namespace)
    }

    pub(super) fn watch_filter(&self) -> Option<&str> {
        self.watch_filter
            .as_deref()
            .filter(|value| !value.is_empty())
    }

    pub(super) fn gates(&self) -> Result<Gates> {
        Gates::parse(&self.feature_gates)
    }

    /// A value that can match no object would leave the manager healthy, and idle for ever.
    pub(super) fn check(&self) -> Result<()> {
        ensure!(
            self.retry_period < self.renew_deadline && self.renew_deadline < self.lease_duration,
            "two managers could lead at once: make --leader-elect-retry-period shorter than \
             --leader-elect-renew-deadline, and that shorter than --leader-elect-lease-duration"
        );
        if let Some(name) = self.namespace() {
            ensure!(
                is_namespace(name),
                "--namespace={name:?} cannot name a namespace; give one name, and run a manager \
                 for each, or leave the flag out to watch them all"
            );
        }
        if let Some(name) = &self.leader_elect_namespace {
            ensure!(
                is_namespace(name) || !self.leader_elect,
                "--leader-elect-namespace={name:?} cannot name a namespace; give the manager's own"
            );
        }
        if let Some(value) = self.watch_filter() {
            ensure!(
                is_word(value, |c| c.is_ascii_alphanumeric() || "-_.".contains(c)),
                "--watch-filter={value:?} cannot be a label's value; give one value, such as team-a"
            );
        }
        ensure!(
            self.kube_api_qps.is_finite(),
            "--kube-api-qps is not a number of requests; give one such as 100"
        );
        Ok(())
    }
}

fn is_namespace(name: &str) -> bool {
    is_word(name, |c| {
        c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-'
    })
}

/// The shape that Kubernetes gives to namespaces and to labels' values.
fn is_word(text: &str, is_allowed: impl Fn(char) -> bool) -> bool {
    text.len() <= 63
        && text.chars().all(is_allowed)
        && text.starts_with(char::is_alphanumeric)
        && text.ends_with(char::is_alphanumeric)
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let usable = Duration::from_millis(1)..=Duration::from_secs(24 * 3600);
    humantime::parse_duration(text)
        .ok()
        .filter(|time| usable.contains(time))
        .ok_or("give a time between 1ms and 24h, such as 30s or 10m")
}
