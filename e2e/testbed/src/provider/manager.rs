//! A provider's manager, as a process.

use std::{
    ops::Deref,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, ensure};
use serde_json::Value;
use tokio::sync::OwnedSemaphorePermit;

use super::{ManagerOptions, Provider, arguments::names, environment::Environment};
use crate::{
    PATIENCE, Process, Program, Task, background,
    control_plane::ControlPlane,
    free_port, is_free,
    listener::{Listener, forward},
    objects::text,
    wait_for,
};

/// controller-runtime's default.
const WEBHOOK_PORT: u16 = 9443;
/// How Go's `flag` and `pflag`, clap, argparse and click refuse a flag.
const REFUSALS: [&str; 5] = [
    "flag provided but not defined",
    "unknown flag",
    "unexpected argument",
    "unrecognized arguments",
    "no such option",
];

/// A running manager. It is also a [`Process`]: it has a log, and takes signals. Dropping it kills it.
pub struct Manager {
    process: Process,
    kubeconfig: PathBuf,
    health_port: u16,
    metrics_port: u16,
    probe: Value,
    ready_timeout: Duration,
    command_line: Vec<String>,
    added_flags: Vec<String>,
    dropped_variables: Vec<String>,
    webhooks: Option<Serving>,
    _plane: Arc<ControlPlane>,
}

/// Held by the one manager that the API server calls.
struct Serving {
    /// Where the manager listens.
    port: u16,
    /// Brings the API server's calls to a manager whose port is fixed.
    _forwarder: Option<Task>,
    _turn: OwnedSemaphorePermit,
}

impl Deref for Manager {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl Manager {
    pub(super) async fn spawn(provider: &Provider, options: ManagerOptions) -> Result<Self> {
        let (pod, plane) = (provider.pod()?, &provider.plane);
        let kubeconfig = provider
            .kubeconfig_to(&options.server.clone().unwrap_or(plane.access.url()))
            .await?;
        let mut health_port = free_port()?;
        let metrics_port = free_port()?;
        let webhooks = provider.webhooks.as_ref();
        let webhooks = webhooks
            .and_then(|hooks| Some((hooks.port, hooks.turn.clone().try_acquire_owned().ok()?)));
        let placeholders = [
            ("{kubeconfig}", kubeconfig.display().to_string()),
            ("{health_port}", health_port.to_string()),
            ("{metrics_port}", metrics_port.to_string()),
            (
                "{webhook_port}",
                webhooks
                    .as_ref()
                    .map_or_else(free_port, |(port, _)| Ok(*port))?
                    .to_string(),
            ),
            (
                "{webhook_cert_dir}",
                plane.certificate_folder.display().to_string(),
            ),
            ("{namespace}", pod.namespace.clone()),
        ];
        let fill = |text: &String| {
            placeholders
                .iter()
                .fold(text.clone(), |text, (name, value)| {
                    text.replace(name, value)
                })
        };

        let shipped = Environment::of(pod, &format!("{}-{health_port}", pod.name));
        let mut env = shipped.values;
        // With no flag for it, controller-runtime looks for its certificate in the temporary folder.
        if provider.has_webhooks() {
            env.insert("TMPDIR".into(), plane.scratch.path().display().to_string());
        }
        env.insert("KUBECONFIG".into(), "{kubeconfig}".into());
        // Go never sends loopback through a proxy. Other languages do, unless they are told not to.
        let exempt = std::env::var("NO_PROXY")
            .or_else(|_| std::env::var("no_proxy"))
            .ok()
            .filter(|_| options.inherits_env)
            .unwrap_or_default();
        env.insert(
            "NO_PROXY".into(),
            format!("127.0.0.1,{exempt}").trim_end_matches(',').into(),
        );
        env.extend(options.env.iter().cloned());
        let quirks = provider.quirks.lock().clone();
        let arguments = options.arguments(&pod.container, &env, provider.has_webhooks(), &quirks);
        let args = arguments.all;
        let is_given = |placeholder| {
            args.iter()
                .chain(env.values())
                .any(|word| word.contains(placeholder))
        };

        let probe = &pod.container["readinessProbe"];
        let probed = probe.get("httpGet").unwrap_or(&probe["tcpSocket"]);
        if let Some(fixed) = pod
            .port(&probed["port"])
            .filter(|_| !is_given("{health_port}"))
        {
            health_port = unused(fixed, "its readiness probe")?;
        }
        let mut serving = None;
        if let Some((called, turn)) = webhooks {
            let mut port = called;
            let mut forwarder = None;
            if !is_given("{webhook_port}") {
                port = unused(
                    pod.port(&"webhook".into()).unwrap_or(WEBHOOK_PORT),
                    "its webhooks",
                )?;
                let listener = bind_again(called).await?;
                forwarder = Some(background(
                    listener.serve(move |client| forward(client, port)),
                ));
            }
            serving = Some(Serving {
                port,
                _forwarder: forwarder,
                _turn: turn,
            });
        }
        let mut dropped_variables = Vec::new();
        for dropped in shipped.dropped {
            let what = match dropped.variable {
                Some(name) if env.contains_key(&name) => continue,
                Some(name) => name,
                None => "an envFrom".to_owned(),
            };
            dropped_variables.push(format!("{what} comes from {}", dropped.source));
        }
        let mut command_line = vec![options.program.display().to_string()];
        command_line.extend(args.iter().map(fill));
        // When the testbed itself runs in a pod, the manager must not find that pod's cluster.
        let mut program = Program::new(&options.program)
            .env_remove("KUBERNETES_SERVICE_HOST")
            .args(args.iter().map(fill));
        program = env.iter().fold(program, |program, (name, value)| {
            program.env(name, fill(value))
        });
        if !options.inherits_env {
            program = program.env_clear();
        }
        program = options.folder.iter().fold(program, Program::current_dir);
        Ok(Self {
            process: program.spawn(plane.logs.another(&pod.name))?,
            kubeconfig,
            health_port,
            metrics_port,
            probe: probe.clone(),
            ready_timeout: options.ready_timeout,
            command_line,
            added_flags: arguments.added,
            dropped_variables,
            webhooks: serving,
            _plane: plane.clone(),
        })
    }

    /// Kills it if it still runs, starts it with the same arguments, and waits until it is ready.
    /// `manager.process().restart()` does not wait.
    pub async fn restart(&self) -> Result<()> {
        self.process.restart()?;
        self.wait_ready().await
    }

    /// Waits for the shipped readiness probe, and for the webhook server. Errors end with the log's tail.
    pub async fn wait_ready(&self) -> Result<()> {
        let what = format!("{} to be ready", self.name());
        self.process
            .wait_until(&what, self.ready_timeout, || self.probe())
            .await
    }

    /// Runs the readiness probe once, on the health port.
    pub async fn probe(&self) -> Result<()> {
        if let Some(get) = self.probe.get("httpGet") {
            let scheme = if get["scheme"] == "HTTPS" {
                "https"
            } else {
                "http"
            };
            let path = text(get, "/path").trim_start_matches('/');
            // Like a kubelet, it does not check the certificate.
            let client = reqwest::Client::builder()
                .no_proxy()
                .tls_danger_accept_invalid_certs(true)
                .build()?;
            let request = client.get(format!("{scheme}://127.0.0.1:{}/{path}", self.health_port));
            let status = request
                .timeout(Duration::from_secs(10))
                .send()
                .await?
                .status();
            ensure!(status.is_success(), "/{path} answers {status}");
        }
        let tcp_probe = self.probe.get("tcpSocket").map(|_| self.health_port);
        for port in [tcp_probe, self.webhooks.as_ref().map(|hooks| hooks.port)]
            .into_iter()
            .flatten()
        {
            let listens = tokio::net::TcpStream::connect(("127.0.0.1", port))
                .await
                .is_ok();
            ensure!(listens, "nothing listens on port {port}");
        }
        Ok(())
    }

    /// The program and its arguments.
    #[doc(hidden)]
    pub fn command_line(&self) -> &[String] {
        &self.command_line
    }

    /// The names of the flags that neither the Deployment nor the caller asked for.
    #[doc(hidden)]
    pub fn added_flags(&self) -> &[String] {
        &self.added_flags
    }

    /// A sentence for each variable of the Deployment that has no value here.
    #[doc(hidden)]
    pub fn dropped_variables(&self) -> &[String] {
        &self.dropped_variables
    }

    /// The line in which it refused a flag, if it has ended so. A long usage text may follow it in the log.
    #[doc(hidden)]
    pub fn refusal(&self) -> Option<String> {
        self.exit_status()?;
        let is_refusal = |line: &&str| {
            REFUSALS
                .iter()
                .any(|words| line.to_lowercase().contains(words))
        };
        self.log().lines().find(is_refusal).map(str::to_owned)
    }

    /// The added flag over which the manager ended, if it did.
    pub(super) fn refused_flag(&self) -> Option<String> {
        let refusal = self.refusal()?;
        let words = Vec::from_iter(refusal.split([' ', '\'', '"']));
        let is_named = |flag: &&String| words.iter().any(|word| names(word, flag));
        self.added_flags.iter().find(is_named).cloned()
    }

    pub fn process(&self) -> &Process {
        &self.process
    }

    /// The kubeconfig file that it was given.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    pub fn health_port(&self) -> u16 {
        self.health_port
    }

    pub fn metrics_port(&self) -> u16 {
        self.metrics_port
    }
}

/// Whatever has the port now would be taken for the manager.
fn unused(port: u16, purpose: &str) -> Result<u16> {
    ensure!(
        is_free(port),
        "the manager serves {purpose} on the fixed port {port}, which is in use; stop what has it, or run in a \
         network namespace of its own"
    );
    Ok(port)
}

/// The last manager's forwarder lets go of the port on another thread, a moment after it is dropped.
async fn bind_again(port: u16) -> Result<Listener> {
    wait_for("the webhooks' port", PATIENCE, || async {
        Listener::bind(port)
    })
    .await
}
