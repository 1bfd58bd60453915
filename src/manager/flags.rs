use std::io::IsTerminal;
use std::num::{NonZeroU16, NonZeroU32};
use std::{path::PathBuf, time::Duration};

use clap::{ArgAction, Parser, ValueEnum};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

const EXAMPLES: &str = "Examples:
  acme-manager --cloud-endpoint http://127.0.0.1:8080 --cloud-token-file token
  acme-manager --cloud-endpoint http://127.0.0.1:8080 --leader-elect --namespace team-a";

/// The Cluster API infrastructure provider for the Acme cloud.
#[derive(Clone, Debug, Parser)]
#[command(name = "acme-manager", version, after_help = EXAMPLES, args_override_self = true)]
pub struct Flags {
    /// The cloud's URL. Objects cannot change it, so they cannot have a token sent elsewhere.
    #[arg(long, value_name = "URL")]
    pub cloud_endpoint: String,
    /// The manager's own token, for clusters with no identityRef. A change needs no restart.
    #[arg(long, value_name = "FILE")]
    pub cloud_token_file: Option<PathBuf>,
    /// The deadline for a call to the cloud. A create must land within it, or never.
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = duration)]
    pub cloud_timeout: Duration,
    /// The most calls per second to one cloud account.
    #[arg(long, value_name = "N", default_value = "500")]
    pub cloud_qps: NonZeroU32,
    /// How often each cloud account is listed, and each object compared with the list.
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = duration)]
    pub sync_period: Duration,
    /// The most reconciles at once for one set of credentials.
    #[arg(long, value_name = "N", default_value = "32")]
    pub concurrency: NonZeroU16,

    /// The management cluster. Without it: $KUBECONFIG, ~/.kube/config, or the pod's service account.
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// Watch only this namespace.
    #[arg(long, value_name = "NAME")]
    namespace: Option<String>,
    /// Reconcile only objects whose label cluster.x-k8s.io/watch-filter has this value.
    #[arg(long, value_name = "VALUE")]
    watch_filter: Option<String>,

    /// Reconcile only while holding a Lease. Each --namespace and --watch-filter has its own.
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_value_t = false, default_missing_value = "true")]
    pub leader_elect: bool,
    /// The namespace of the Lease.
    #[arg(
        long,
        value_name = "NAME",
        env = "POD_NAMESPACE",
        default_value = "acme-system"
    )]
    pub leader_elect_namespace: String,
    /// How long others wait for a silent leader.
    #[arg(long = "leader-elect-lease-duration", value_name = "TIME", default_value = "15s", value_parser = duration)]
    pub lease_duration: Duration,
    /// How long a leader goes on without renewing before it exits.
    #[arg(long = "leader-elect-renew-deadline", value_name = "TIME", default_value = "10s", value_parser = duration)]
    pub renew_deadline: Duration,
    /// The time between attempts to take or renew the Lease.
    #[arg(long = "leader-elect-retry-period", value_name = "TIME", default_value = "2s", value_parser = duration)]
    pub retry_period: Duration,

    /// Serves /healthz and /readyz. `:PORT` is every address; `0` is off.
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:9440")]
    pub health_addr: String,
    /// Serves /metrics over HTTPS, to callers whom Kubernetes allows to get it. `:PORT` is every address; `0` is off.
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8443")]
    pub diagnostics_address: String,
    /// Serve /metrics over plain HTTP, to anyone.
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_value_t = false, default_missing_value = "true")]
    pub insecure_diagnostics: bool,

    /// The form of log lines.
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    logging_format: LogFormat,
    /// How much to log: 0 for warnings only, 4 or more for every failed call too.
    #[arg(short, long = "v", value_name = "LEVEL", default_value_t = 2)]
    verbosity: u8,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

impl Flags {
    /// An empty value means none, as it does for Cluster API's managers.
    pub fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref().filter(|value| !value.is_empty())
    }

    pub fn watch_filter(&self) -> Option<&str> {
        self.watch_filter
            .as_deref()
            .filter(|value| !value.is_empty())
    }

    pub fn check(&self) -> anyhow::Result<()> {
        anyhow::ensure!(
            self.retry_period < self.renew_deadline && self.renew_deadline < self.lease_duration,
            "two managers could lead at once: make --leader-elect-retry-period shorter than \
             --leader-elect-renew-deadline, and that shorter than --leader-elect-lease-duration"
        );
        Ok(())
    }

    pub fn start_logging(&self) {
        let level = match self.verbosity {
            0 => Level::WARN,
            1..=3 => Level::INFO,
            _ => Level::DEBUG,
        };
        // Only our own lines: libraries log the bodies of replies, and some of those are Secrets.
        let ours = Targets::new()
            .with_target(env!("CARGO_CRATE_NAME"), level)
            .with_target("acme_manager", level);
        let lines = tracing_subscriber::fmt::layer()
            .with_writer(std::io::stderr)
            .with_target(false);
        let lines = match self.logging_format {
            LogFormat::Text => lines.with_ansi(std::io::stderr().is_terminal()).boxed(),
            LogFormat::Json => lines
                .json()
                .flatten_event(true)
                .with_span_list(false)
                .boxed(),
        };
        tracing_subscriber::registry().with(lines).with(ours).init();
    }
}

fn duration(text: &str) -> Result<Duration, String> {
    let usable = Duration::from_millis(1)..=Duration::from_secs(24 * 3600);
    let parsed = humantime::parse_duration(text)
        .ok()
        .filter(|time| usable.contains(time));
    parsed.ok_or_else(|| "give a time between 1ms and 24h, such as 30s or 10m".into())
}
