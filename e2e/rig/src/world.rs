//! One namespace and one cloud, used as a person would.

use anyhow::{Context, Result, ensure};
use capi_testbed::{Objects, builders, wait_for};
use kube::api::DeleteParams;
use serde_json::{Value, json};

use super::{Cloud, PATIENCE};

pub const API_VERSION: &str = "infrastructure.cluster.x-k8s.io/v1alpha1";

pub struct World {
    pub ns: String,
    pub kube: Objects,
    pub cloud: Cloud,
}

/// A Cluster, a Machine or a MachinePool, and our object for it.
#[derive(Clone)]
pub struct Pair {
    pub core: Value,
    pub infra: Value,
}

/// A condition of the object, or null.
pub fn condition<'a>(object: &'a Value, kind: &str) -> &'a Value {
    let conditions = object["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten();
    conditions
        .into_iter()
        .find(|condition| condition["type"] == kind)
        .unwrap_or(&Value::Null)
}

/// The last part of the machine's providerID, or `""`.
pub fn instance_id(machine: &Value) -> &str {
    machine["spec"]["providerID"]
        .as_str()
        .and_then(|id| id.rsplit('/').next())
        .unwrap_or_default()
}

impl World {
    /// One of our objects, not yet created.
    pub fn object(&self, kind: &str, name: &str, spec: Value) -> Value {
        json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"namespace": self.ns, "name": name}, "spec": spec})
    }

    /// Not yet created.
    pub fn new_cluster(&self, name: &str, spec: Value) -> Pair {
        let infra = self.object("AcmeCluster", name, spec);
        Pair {
            core: builders::cluster(&self.ns, name, Some(&infra)),
            infra,
        }
    }

    /// A worker whose bootstrap Secret is `<cluster>-bootstrap`. Not yet created.
    pub fn new_machine(&self, name: &str, cluster: &str, spec: Value) -> Pair {
        let infra = self.object("AcmeMachine", name, spec);
        Pair {
            core: builders::machine(
                &self.ns,
                name,
                cluster,
                &infra,
                Some(&format!("{cluster}-bootstrap")),
            ),
            infra,
        }
    }

    /// A pool whose bootstrap Secret is `<cluster>-bootstrap`. Not yet created.
    pub fn new_pool(&self, name: &str, cluster: &str, replicas: u32, spec: Value) -> Pair {
        let infra = self.object("AcmeMachinePool", name, spec);
        let secret = format!("{cluster}-bootstrap");
        Pair {
            core: builders::machine_pool(&self.ns, name, cluster, &infra, Some(&secret), replicas),
            infra,
        }
    }

    /// The infrastructure object first, as Cluster API does it.
    pub async fn create(&self, pair: &Pair) -> Result<Pair> {
        let infra = self.kube.create(&pair.infra).await?;
        Ok(Pair {
            core: self.kube.create(&pair.core).await?,
            infra,
        })
    }

    /// Creates a cluster, and plain bootstrap data for its machines. It does not wait.
    pub async fn cluster(&self, name: &str, spec: Value) -> Result<Pair> {
        self.bootstrap_secret(&format!("{name}-bootstrap"), name, "#!/bin/sh\n")
            .await?;
        self.create(&self.new_cluster(name, spec)).await
    }

    /// Creates a worker. It does not wait.
    pub async fn machine(&self, name: &str, cluster: &str, spec: Value) -> Result<Pair> {
        self.create(&self.new_machine(name, cluster, spec)).await
    }

    pub async fn bootstrap_secret(&self, name: &str, cluster: &str, data: &str) -> Result<Value> {
        self.kube
            .apply(&builders::bootstrap_secret(&self.ns, name, cluster, data))
            .await
    }

    /// Creates or updates a credentials Secret.
    pub async fn credentials(&self, name: &str, token: &str) -> Result<Value> {
        let metadata = json!({"namespace": self.ns, "name": name});
        self.kube
            .apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"token": token}}))
            .await
    }

    /// The object as it is now.
    pub async fn get(&self, object: &Value) -> Result<Value> {
        self.kube
            .get(object)
            .await?
            .with_context(|| format!("{} is gone", object["metadata"]["name"]))
    }

    pub async fn wait(
        &self,
        object: &Value,
        what: &str,
        holds: impl Fn(&Value) -> bool,
    ) -> Result<Value> {
        self.kube.wait(object, what, PATIENCE, holds).await
    }

    /// Waits until the `Ready` condition has this reason.
    pub async fn reason(&self, object: &Value, reason: &str) -> Result<Value> {
        self.wait(object, reason, |now| {
            condition(now, "Ready")["reason"] == reason
        })
        .await
    }

    /// Waits until the infrastructure object is ready, and gives it.
    pub async fn ready(&self, pair: &Pair) -> Result<Value> {
        self.reason(&pair.infra, "Ready").await
    }

    pub async fn gone(&self, object: &Value) -> Result<()> {
        self.kube.wait_gone(object, PATIENCE).await
    }

    /// Deletes the core object, and waits until both are gone.
    pub async fn delete(&self, pair: &Pair) -> Result<()> {
        self.kube.delete(&pair.core).await?;
        self.gone(&pair.infra).await?;
        self.gone(&pair.core).await
    }

    /// Deletes it as Argo CD does: the garbage collector deletes all that it owns at once. It does not wait.
    pub async fn delete_in_foreground(&self, object: &Value) -> Result<()> {
        let text = |pointer| {
            object
                .pointer(pointer)
                .and_then(Value::as_str)
                .unwrap_or_default()
        };
        let api = self
            .kube
            .api(text("/apiVersion"), text("/kind"), &self.ns)
            .await?;
        api.delete(text("/metadata/name"), &DeleteParams::foreground())
            .await?;
        Ok(())
    }

    /// Waits until the cloud holds no instance, group, load balancer or network.
    pub async fn cloud_is_empty(&self) -> Result<()> {
        wait_for("an empty cloud", PATIENCE, || async {
            let (instances, balancers) = (
                self.cloud.instances().await?.len(),
                self.cloud.balancers().await?.len(),
            );
            ensure!(
                instances + balancers == 0,
                "{instances} instances and {balancers} load balancers"
            );
            ensure!(self.cloud.groups().await?.is_empty(), "a group");
            ensure!(self.cloud.networks().await?.is_empty(), "a network");
            Ok(())
        })
        .await
    }
}
