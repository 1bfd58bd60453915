//! Cluster API's objects as JSON, valid for the stand-in and for real core. Internal to this workspace.
//!
//! Set anything else on the result: `machine["spec"]["failureDomain"] = "a".into()`.

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use serde_json::{Value, json};

use crate::objects::group;

pub const API_VERSION: &str = "cluster.x-k8s.io/v1beta2";
pub const IPAM_GROUP: &str = "ipam.cluster.x-k8s.io";
pub const CLUSTER_NAME_LABEL: &str = "cluster.x-k8s.io/cluster-name";
pub const CONTROL_PLANE_LABEL: &str = "cluster.x-k8s.io/control-plane";
pub const PRE_TERMINATE_HOOK_PREFIX: &str = "pre-terminate.delete.hook.machine.cluster.x-k8s.io";
pub const POOL_NAME_LABEL: &str = "cluster.x-k8s.io/pool-name";
pub const PAUSED_ANNOTATION: &str = "cluster.x-k8s.io/paused";
pub const DELETE_FOR_MOVE_ANNOTATION: &str = "clusterctl.cluster.x-k8s.io/delete-for-move";
pub const MOVE_LABEL: &str = "clusterctl.cluster.x-k8s.io/move";
/// `clusterctl move` sees only the CRDs that have it.
pub const CLUSTERCTL_LABEL: &str = "clusterctl.cluster.x-k8s.io";

/// A Cluster on the given InfraCluster.
///
/// With none, its infrastructure counts as provisioned at once. Real core refuses a Cluster that refers to nothing, so
/// it then names a KubeadmControlPlane that does not exist.
pub fn cluster(namespace: &str, name: &str, infrastructure: Option<&Value>) -> Value {
    let spec = match infrastructure {
        Some(infrastructure) => json!({"infrastructureRef": reference(infrastructure)}),
        None => {
            let group = "controlplane.cluster.x-k8s.io";
            json!({"controlPlaneRef": {"apiGroup": group, "kind": "KubeadmControlPlane", "name": name}})
        }
    };
    json!({"apiVersion": API_VERSION, "kind": "Cluster", "metadata": {"namespace": namespace, "name": name}, "spec": spec})
}

/// A worker Machine on the given InfraMachine.
///
/// With no `data_secret` it waits for bootstrap data, until `spec.bootstrap.dataSecretName` is patched in. Real core
/// refuses an empty `bootstrap`, so the Machine then names a KubeadmConfig that does not exist.
pub fn machine(
    namespace: &str,
    name: &str,
    cluster: &str,
    infrastructure: &Value,
    data_secret: Option<&str>,
) -> Value {
    let bootstrap = match data_secret {
        Some(secret) => json!({"dataSecretName": secret}),
        None => {
            json!({"configRef": {"apiGroup": "bootstrap.cluster.x-k8s.io", "kind": "KubeadmConfig", "name": name}})
        }
    };
    json!({
        "apiVersion": API_VERSION, "kind": "Machine",
        "metadata": {"namespace": namespace, "name": name, "labels": {CLUSTER_NAME_LABEL: cluster}},
        "spec": {
            "clusterName": cluster, "version": "v1.34.0", "bootstrap": bootstrap,
            "infrastructureRef": reference(infrastructure),
        },
    })
}

/// A MachinePool on the given InfraMachinePool. Its template is the spec of [`machine`].
pub fn machine_pool(
    namespace: &str,
    name: &str,
    cluster: &str,
    infrastructure: &Value,
    data_secret: Option<&str>,
    replicas: u32,
) -> Value {
    let mut pool = machine(namespace, name, cluster, infrastructure, data_secret);
    pool["kind"] = "MachinePool".into();
    pool["spec"] =
        json!({"clusterName": cluster, "replicas": replicas, "template": {"spec": pool["spec"]}});
    pool
}

/// The value of [`POOL_NAME_LABEL`] for a MachinePool: its name, or core's FNV-1a hash of one too long for a label.
pub fn pool_label(name: &str) -> String {
    if name.len() <= 63 {
        return name.to_owned();
    }
    let step = |hash: u32, byte: u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    let hash = name.bytes().fold(0x811c_9dc5, step);
    format!(
        "hash_{}_z",
        BASE64_URL_SAFE_NO_PAD.encode(hash.to_be_bytes())
    )
}

/// Marks a Machine or an InfraMachine as part of the control plane.
pub fn control_plane(mut object: Value) -> Value {
    object["metadata"]["labels"][CONTROL_PLANE_LABEL] = "".into();
    object
}

/// Bootstrap data in cloud-config format. It has no owner, so it is labelled to be moved.
pub fn bootstrap_secret(
    namespace: &str,
    name: &str,
    cluster: &str,
    data: impl AsRef<[u8]>,
) -> Value {
    let mut secret = secret(namespace, name, cluster, data.as_ref());
    secret["data"]["format"] = BASE64_STANDARD.encode("cloud-config").into();
    secret["metadata"]["labels"][MOVE_LABEL] = "".into();
    secret
}

/// `<cluster>-kubeconfig`, through which core finds the cluster's Nodes.
pub fn kubeconfig_secret(namespace: &str, cluster: &str, kubeconfig: impl AsRef<[u8]>) -> Value {
    secret(
        namespace,
        &format!("{cluster}-kubeconfig"),
        cluster,
        kubeconfig.as_ref(),
    )
}

fn secret(namespace: &str, name: &str, cluster: &str, value: &[u8]) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Secret", "type": "cluster.x-k8s.io/secret",
        "metadata": {"namespace": namespace, "name": name, "labels": {CLUSTER_NAME_LABEL: cluster}},
        "data": {"value": BASE64_STANDARD.encode(value)},
    })
}

fn reference(object: &Value) -> Value {
    json!({"apiGroup": group(object), "kind": object["kind"], "name": object["metadata"]["name"]})
}
