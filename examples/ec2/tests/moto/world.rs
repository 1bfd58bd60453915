//! The tests share an API server and moto. Each has a region, a namespace and a manager of its own.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use capi_testbed::manifest::{self, Variables};
use capi_testbed::{
    Manager, ManagerOptions, Objects, Options, Process, Program, Provider, Testbed, builders,
    free_port,
};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::proxy::{Fault, Proxy};

pub const POLICY: &str = "deploy/iam-policy.json";
pub const PATIENCE: Duration = Duration::from_secs(240);

struct Shared {
    bed: Testbed,
    provider: Provider,
    _moto: Process,
    port: u16,
    keys: Value,
}

fn python() -> Result<String> {
    std::env::var("MOTO_PYTHON").context("set MOTO_PYTHON to a Python that has moto")
}

async fn share() -> Result<Shared> {
    let bed = Testbed::start(Options::default()).await?;
    let port = free_port()?;
    let program = Program::new(python()?).env("AWS_EC2_METADATA_DISABLED", "true");
    let moto = bed.spawn(
        "moto",
        program.args(["tools/serve_moto.py", &port.to_string()]),
    )?;
    let variables = Variables::strict().set("EC2_CLOUD_ENDPOINT", "http://127.0.0.1:1");
    let components = manifest::read("deploy/infrastructure-components.yaml", &variables)?;
    let provider = bed.install(&components).await?;
    moto.wait_for_port(port, PATIENCE).await?;
    let anyone = json!({"AccessKeyId": "dummy", "SecretAccessKey": "dummy"});
    let keys = aws(port, &anyone, "us-east-1", &["enforce", POLICY]).await?;
    Ok(Shared {
        bed,
        provider,
        _moto: moto,
        port,
        keys,
    })
}

async fn aws(port: u16, admin: &Value, region: &str, args: &[&str]) -> Result<Value> {
    let output = tokio::process::Command::new(python()?)
        .args(["tests/moto/aws.py", &port.to_string(), region])
        .args(args)
        .env_clear()
        .env("ADMIN", admin.to_string())
        .env("AWS_EC2_METADATA_DISABLED", "true")
        .output()
        .await?;
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{said}");
    Ok(serde_json::from_slice(&output.stdout)?)
}

pub struct World {
    shared: &'static Shared,
    /// It names the namespace too.
    pub region: &'static str,
    pub objects: Objects,
    pub proxy: Arc<Proxy>,
    _manager: Manager,
}

impl World {
    pub async fn new(region: &'static str, fault: Fault) -> Result<Self> {
        static SHARED: OnceCell<Shared> = OnceCell::const_new();
        let shared = SHARED.get_or_try_init(share).await?;
        let objects = shared.bed.objects()?;
        objects.create_namespace(region).await?;
        // moto's first call in a region takes seconds.
        aws(shared.port, &shared.keys["admin"], region, &["everything"]).await?;
        let proxy = Proxy::start(shared.port, fault).await?;
        let options = ManagerOptions::new(env!("CARGO_BIN_EXE_ec2-manager"))
            .without("--leader-elect")
            .flag("--namespace", region)
            .flag("--cloud-endpoint", &proxy.url)
            .flag("--cloud-qps", 500)
            .flag(
                "--consistency-window",
                humantime::Duration::from(fault.longest_lag() + Duration::from_millis(200)),
            );
        let _manager = shared.provider.start(options).await?;
        Ok(Self {
            shared,
            region,
            objects,
            proxy,
            _manager,
        })
    }

    /// Runs a function of `aws.py`.
    pub async fn aws(&self, args: &[&str]) -> Result<Value> {
        let Shared { port, keys, .. } = self.shared;
        aws(*port, &keys["admin"], self.region, args).await
    }

    /// The first object of this kind in the shipped template, for the cluster `c`.
    pub fn shipped(&self, kind: &str) -> Result<Value> {
        let key = |name: &str| self.shared.keys["manager"][name].as_str().unwrap();
        let variables = Variables::lenient().set_all([
            ("CLUSTER_NAME", "c"),
            ("AWS_REGION", self.region),
            ("AWS_ACCESS_KEY_ID", key("AccessKeyId")),
            ("AWS_SECRET_ACCESS_KEY", key("SecretAccessKey")),
            ("AWS_SESSION_TOKEN", key("SessionToken")),
            ("EC2_AMI", "ami-12c6146b"),
        ]);
        let template = manifest::read("deploy/cluster-template.yaml", &variables)?;
        let found = template.into_iter().find(|it| it.kind() == kind);
        let mut object = found.context("the template has no such kind")?.value;
        object["metadata"]["namespace"] = self.region.into();
        object["metadata"]["labels"][builders::CLUSTER_NAME_LABEL] = "c".into();
        Ok(object)
    }

    /// Makes a cluster with a control-plane machine and a worker, and waits until all are ready.
    pub async fn cluster(&self, infra: &Value, network: Value) -> Result<Cluster> {
        let (objects, namespace) = (&self.objects, self.region);
        let mut core = builders::cluster(namespace, "c", Some(infra));
        core["spec"]["clusterNetwork"] = network;
        let data = builders::bootstrap_secret(namespace, "data", "c", "#cloud-config");
        for object in [&self.shipped("Secret")?, &data, infra, &core] {
            objects.create(object).await?;
        }
        tokio::spawn(nudge(self.shared.bed.objects()?, infra.clone()));
        let infra = self.ready(infra).await?;

        let template = self.shipped("Ec2MachineTemplate")?;
        let mut instances = Vec::new();
        for name in ["control-plane", "worker"] {
            let machine = json!({
                "apiVersion": template["apiVersion"], "kind": "Ec2Machine",
                "metadata": {"namespace": namespace, "name": name},
                "spec": template["spec"]["template"]["spec"],
            });
            let mut owner = builders::machine(namespace, name, "c", &machine, Some("data"));
            if name == "control-plane" {
                let last = infra["status"]["failureDomains"]
                    .as_array()
                    .and_then(|it| it.last());
                owner["spec"]["failureDomain"] = last.context("no zones")?["name"].clone();
                owner = builders::control_plane(owner);
            }
            objects.create(&machine).await?;
            objects.create(&owner).await?;
            let id = self.ready(&machine).await?["spec"]["providerID"].to_string();
            instances.extend(id.trim_matches('"').rsplit('/').next().map(String::from));
        }
        objects.create(&template).await?;
        self.ready(&template).await?;
        Ok(Cluster {
            core,
            infra,
            instances,
        })
    }

    async fn ready(&self, object: &Value) -> Result<Value> {
        let is_ready = |it: &Value| it["type"] == "Ready" && it["status"] == "True";
        let holds = |now: &Value| {
            let conditions = now["status"]["conditions"].as_array();
            conditions.is_some_and(|all| all.iter().any(is_ready))
        };
        self.objects.wait(object, "ready", PATIENCE, holds).await
    }

    pub async fn paths(&self, cluster: &Cluster) -> Result<Value> {
        let endpoint = &cluster.infra["spec"]["controlPlaneEndpoint"];
        let (host, port) = (
            endpoint["host"].as_str().unwrap(),
            endpoint["port"].to_string(),
        );
        let [control_plane, worker] = [0, 1].map(|index| &*cluster.instances[index]);
        self.aws(&["paths", host, &port, control_plane, worker])
            .await
    }

    /// Deletes the cluster, and gives all that the region has then.
    pub async fn delete(&self, cluster: &Cluster) -> Result<Value> {
        self.objects.delete(&cluster.core).await?;
        self.objects.wait_gone(&cluster.infra, PATIENCE).await?;
        self.aws(&["everything"]).await
    }
}

/// After each lost reply the manager backs off for longer, up to 30 s. A change to the object ends that wait.
async fn nudge(objects: Objects, object: Value) {
    for count in 0_u32.. {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let patch = json!({"metadata": {"annotations": {"nudge": count.to_string()}}});
        _ = objects.patch(&object, patch).await;
    }
}

pub struct Cluster {
    core: Value,
    pub infra: Value,
    /// The control plane's, and then the worker's.
    pub instances: Vec<String>,
}
