//! The tests share an API server and a libvirt host. Each has a namespace, a cluster and a manager of its own.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use capi_testbed::manifest::{self, Variables};
use capi_testbed::{
    Manager, ManagerOptions, Objects, Options, Process, Program, Provider, Testbed, builders,
    free_port, wait_for,
};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::proxy::Proxy;

pub const PATIENCE: Duration = Duration::from_secs(180);
pub const API_VERSION: &str = "infrastructure.cluster.x-k8s.io/v1alpha2";
pub const USER_DATA: &str = "#cloud-config\nruncmd: [a secret]\n";
const HOST: &str = env!("CARGO_BIN_EXE_libvirt-host");

struct Shared {
    bed: Testbed,
    provider: Provider,
    port: u16,
    _host: Process,
    _webhook: Manager,
}

fn manager(namespace: &str) -> ManagerOptions {
    ManagerOptions::new(env!("CARGO_BIN_EXE_libvirt-manager"))
        .flag("--namespace", namespace)
        .flag("--webhook-host", "127.0.0.1")
        .flag("--cloud-timeout", "5s")
        .flag("--cloud-qps", 200)
        .flag("--concurrency", 4)
}

async fn share() -> Result<Shared> {
    let logs = Some(concat!(env!("CARGO_TARGET_TMPDIR"), "/logs/libvirt").into());
    let bed = Testbed::start(Options {
        logs,
        ..Options::default()
    })
    .await?;
    let components = manifest::read(
        "deploy/infrastructure-components.yaml",
        &Variables::strict(),
    )?;
    let provider = bed.install(&components).await?;
    let port = free_port()?;
    let host = Program::new(HOST).args([&port.to_string(), "serve"]);
    let _host = bed.spawn(
        "host",
        host.env("HOME", bed.folder())
            .env("KUBECONFIG", bed.kubeconfig()),
    )?;
    _host.wait_for_port(port, PATIENCE).await?;
    // The first manager is the one that the API server asks to convert.
    let _webhook = provider.start(manager("none")).await?;
    Ok(Shared {
        bed,
        provider,
        port,
        _host,
        _webhook,
    })
}

pub fn pool() -> Value {
    json!({"apiGroup": builders::IPAM_GROUP, "kind": "TestbedIPPool", "name": "testbed"})
}

pub struct World {
    shared: &'static Shared,
    pub namespace: &'static str,
    pub objects: Objects,
    pub manager: Arc<Manager>,
    /// The Secret `host` leads through it.
    pub proxy: Arc<Proxy>,
}

impl World {
    pub async fn new(namespace: &'static str) -> Result<Self> {
        static SHARED: OnceCell<Shared> = OnceCell::const_new();
        let shared = SHARED.get_or_try_init(share).await?;
        let objects = shared.bed.objects()?;
        objects.create_namespace(namespace).await?;
        let manager = Arc::new(shared.provider.start(manager(namespace)).await?);
        let pki = shared.folder().join("pki");
        let proxy = Proxy::start(&pki, shared.port, manager.clone()).await?;
        // As an editor on Windows would save them.
        let file = |name| {
            fs::read_to_string(pki.join(name))
                .map(|it| format!("\u{feff}{}", it.replace('\n', "\r\n")))
        };
        let keys = json!({
            "uri": format!("qemu+tls://127.0.0.1:{}/system\n", proxy.port),
            "ca.crt": file("cacert.pem")?, "tls.crt": file("clientcert.pem")?, "tls.key": file("clientkey.pem")?,
        });
        let world = Self {
            shared,
            namespace,
            objects,
            manager,
            proxy,
        };
        world.set_secret(keys).await?;
        world
            .objects
            .create(&builders::bootstrap_secret(
                namespace, "data", "c", USER_DATA,
            ))
            .await?;
        Ok(world)
    }

    pub fn folder(&self) -> PathBuf {
        self.shared.folder()
    }

    pub fn direct_uri(&self) -> String {
        format!("qemu+tls://127.0.0.1:{}/system", self.shared.port)
    }

    pub async fn set_secret(&self, keys: Value) -> Result<Value> {
        let mut secret = self.object("Secret", "host", Value::Null);
        secret["apiVersion"] = "v1".into();
        if self.objects.get(&secret).await?.is_none() {
            self.objects.create(&secret).await?;
        }
        self.objects
            .patch(&secret, json!({"stringData": keys}))
            .await
    }

    pub fn object(&self, kind: &str, name: &str, spec: Value) -> Value {
        let metadata = json!({"namespace": self.namespace, "name": name});
        json!({"apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": spec})
    }

    /// Creates the cluster `c`, and gives its LibvirtCluster.
    pub async fn cluster(&self, identity: Value) -> Result<Value> {
        let infra = self.object(
            "LibvirtCluster",
            "c",
            json!({"identityRef": identity, "endpointPool": pool()}),
        );
        self.objects.create(&infra).await?;
        self.objects
            .create(&builders::cluster(self.namespace, "c", Some(&infra)))
            .await?;
        Ok(infra)
    }

    /// With the cluster ready.
    pub async fn ready(namespace: &'static str) -> Result<Self> {
        let world = Self::new(namespace).await?;
        world
            .wait(&world.cluster(json!({"name": "host"})).await?, "Ready")
            .await?;
        Ok(world)
    }

    /// Creates a machine with these fields, and gives its LibvirtMachine.
    pub async fn machine(&self, name: &str, fields: Value) -> Result<Value> {
        let mut spec =
            json!({"image": "idle.img", "cpus": 1, "memoryMiB": 32, "addressPools": [pool()]});
        for (field, value) in fields.as_object().into_iter().flatten() {
            spec[field] = value.clone();
        }
        let infra = self.object("LibvirtMachine", name, spec);
        self.objects.create(&infra).await?;
        self.objects.create(&self.owner(&infra)).await?;
        Ok(infra)
    }

    pub fn owner(&self, infra: &Value) -> Value {
        let name = infra["metadata"]["name"].as_str().unwrap();
        builders::machine(self.namespace, name, "c", infra, Some("data"))
    }

    /// Waits until its `Ready` condition has this reason, for its present spec.
    pub async fn wait(&self, object: &Value, reason: &str) -> Result<Value> {
        let holds = |now: &Value| {
            ready(now)["reason"] == reason
                && ready(now)["observedGeneration"] == now["metadata"]["generation"]
        };
        self.objects.wait(object, reason, PATIENCE, holds).await
    }

    pub async fn delete(&self, infra: &Value) -> Result<()> {
        self.objects.delete(&self.owner(infra)).await?;
        self.objects.wait_gone(infra, PATIENCE).await
    }

    /// Runs a command of `libvirt-host`.
    pub async fn host(&self, words: &[&str]) -> Result<String> {
        let mut command = tokio::process::Command::new(HOST);
        command
            .arg(self.shared.port.to_string())
            .args(words)
            .env("HOME", self.shared.bed.folder());
        let output = command.output().await?;
        ensure!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(String::from_utf8(output.stdout)?.trim_start().into())
    }

    /// The names of the host's domains that begin so.
    pub async fn domains(&self, prefix: &str) -> Result<Vec<String>> {
        let all = self.host(&["virsh", "list", "--all", "--name"]).await?;
        Ok(all
            .lines()
            .filter(|it| it.starts_with(prefix))
            .map(Into::into)
            .collect())
    }

    /// The files of the pool that this world's manager has asked for.
    pub fn volumes(&self) -> Result<Vec<String>> {
        let names = fs::read_dir(self.folder().join("pool"))?.flatten();
        let names = names.map(|it| it.file_name().to_string_lossy().into_owned());
        Ok(names
            .filter(|it| it.starts_with("capi-machine-") && self.proxy.has_seen(it))
            .collect())
    }

    pub async fn claims(&self) -> Result<Vec<String>> {
        let all = self
            .objects
            .list(
                "ipam.cluster.x-k8s.io/v1beta2",
                "IPAddressClaim",
                self.namespace,
            )
            .await?;
        Ok(all
            .iter()
            .map(|it| it["metadata"]["name"].as_str().unwrap().into())
            .collect())
    }

    /// Waits until the proxy has killed the manager.
    pub async fn killed(&self) -> Result<()> {
        let is_dead = || async { self.manager.exit_status().map(drop).context("it runs") };
        wait_for("the proxy to kill the manager", PATIENCE, is_dead).await
    }
}

impl Shared {
    fn folder(&self) -> PathBuf {
        self.bed.folder().join(format!("libvirt-{}", self.port))
    }
}

pub fn ready(object: &Value) -> &Value {
    let mut conditions = object["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten();
    conditions
        .find(|it| it["type"] == "Ready")
        .unwrap_or(&Value::Null)
}

pub fn uuid(machine: &Value) -> &str {
    let id = machine["spec"]["providerID"].as_str().unwrap();
    id.strip_prefix("libvirt://").unwrap()
}
