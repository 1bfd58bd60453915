//! A provider's manager, as a process.

use std::{
    collections::BTreeMap,
    ops::Deref,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, ensure};
use serde_json::Value;
use tokio::sync::OwnedSemaphorePermit;

use super::{ManagerOptions, Pod, Provider};
use crate::{
    Process, Program,
    control_plane::ControlPlane,
    free_port,
    objects::{items, text},
};

/// A running manager. It is also a [`Process`]: it has a log, and takes signals. Dropping it kills it.
pub struct Manager {
    process: Process,
    kubeconfig: PathBuf,
    health_port: u16,
    metrics_port: u16,
    probe: Value,
    ready_timeout: Duration,
    /// The port that the API server calls, if this manager is the one that serves it.
    webhooks: Option<(u16, OwnedSemaphorePermit)>,
    _plane: Arc<ControlPlane>,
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
        let (health_port, metrics_port) = (free_port()?, free_port()?);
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

        let mut env = shipped_env(pod, &format!("{}-{health_port}", pod.name));
        env.insert("KUBECONFIG".into(), "{kubeconfig}".into());
        // Go never sends loopback through a proxy. Other languages do, unless they are told not to.
        let exempt = std::env::var("NO_PROXY")
            .or_else(|_| std::env::var("no_proxy"))
            .unwrap_or_default();
        env.insert(
            "NO_PROXY".into(),
            format!("127.0.0.1,{exempt}").trim_end_matches(',').into(),
        );
        env.extend(options.env.iter().cloned());
        let args = options.arguments(&pod.container, &env, provider.has_webhooks());
        // When the testbed itself runs in a pod, the manager must not find that pod's cluster.
        let mut program = Program::new(&options.program)
            .env_remove("KUBERNETES_SERVICE_HOST")
            .args(args.iter().map(fill));
        program = env.iter().fold(program, |program, (name, value)| {
            program.env(name, fill(value))
        });
        program = options.folder.iter().fold(program, Program::current_dir);
        Ok(Self {
            process: program.spawn(plane.new_path(&format!("{}.log", pod.name)))?,
            kubeconfig,
            health_port,
            metrics_port,
            probe: pod.container["readinessProbe"].clone(),
            ready_timeout: options.ready_timeout,
            webhooks,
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
        for port in [tcp_probe, self.webhooks.as_ref().map(|(port, _)| *port)]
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

/// Literal values, and the fields of a pod that make sense here. Values from Secrets are left to the caller.
fn shipped_env(pod: &Pod, pod_name: &str) -> BTreeMap<String, String> {
    let entry = |variable: &Value| {
        let value = match text(variable, "/valueFrom/fieldRef/fieldPath") {
            "metadata.namespace" => &pod.namespace,
            "metadata.name" => pod_name,
            "status.podIP" => "127.0.0.1",
            _ if variable["valueFrom"].is_object() => return None,
            _ => text(variable, "/value"),
        };
        Some((text(variable, "/name").to_owned(), value.to_owned()))
    };
    items(&pod.container, "/env")
        .iter()
        .filter_map(entry)
        .collect()
}
