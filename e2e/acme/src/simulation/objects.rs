//! The objects that users and Cluster API's core make, and ways to read them.

use std::fmt;

use capi_provider_runtime::capi::{CLUSTER_NAME_LABEL, CONTROL_PLANE_LABEL, POOL_NAME_LABEL};
use cluster_api_provider_acme::api::NAMES;
use k8s_openapi::ByteString;
use serde_json::{Value, json};

pub const NAMESPACE: &str = "ns";
pub const CLUSTER: &str = "c";
pub const CREDENTIALS: &str = "credentials";
pub const NEW_CREDENTIALS: &str = "new-credentials";
pub const BOOTSTRAP: &str = "bootstrap";
/// The name of the MachinePool, and of its AcmeMachinePool.
pub const POOL: &str = "p";
pub const CORE_FINALIZER: &str = "machine.cluster.x-k8s.io";

pub fn owner(kind: &str, name: &str) -> Value {
    json!({"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": kind, "name": name, "uid": ""})
}

pub fn metadata(name: &str, owner_kind: Option<&str>) -> Value {
    let mut metadata = json!({"name": name, "namespace": NAMESPACE});
    if let Some(kind) = owner_kind {
        (metadata["ownerReferences"], metadata["labels"]) = (
            json!([owner(kind, name)]),
            json!({CLUSTER_NAME_LABEL: CLUSTER}),
        );
    }
    metadata
}

pub fn reference(kind: &str, name: &str) -> Value {
    json!({"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": kind, "name": name})
}

pub fn cluster() -> Value {
    json!({"metadata": metadata(CLUSTER, None), "spec": {"infrastructureRef": reference("AcmeCluster", CLUSTER)}})
}

pub fn acme_cluster(secret: Option<&str>, network: bool) -> Value {
    let mut spec = secret.map_or(json!({}), |name| json!({"identityRef": {"name": name}}));
    if network {
        spec["network"] = json!({});
    }
    json!({"metadata": metadata(CLUSTER, Some("Cluster")), "spec": spec})
}

pub fn machine(name: &str, control_plane: bool, bootstrap_data: bool) -> Value {
    let bootstrap = json!({"dataSecretName": bootstrap_data.then_some(BOOTSTRAP)});
    let spec = json!({"clusterName": CLUSTER, "bootstrap": bootstrap, "infrastructureRef": reference("AcmeMachine", name)});
    let mut machine = json!({"metadata": metadata(name, None), "spec": spec});
    if control_plane {
        machine["metadata"]["labels"] = json!({CONTROL_PLANE_LABEL: ""});
    }
    machine
}

pub fn acme_machine(name: &str, disk_gib: usize) -> Value {
    json!({"metadata": metadata(name, Some("Machine")), "spec": {"diskGiB": disk_gib, "publicIP": true}})
}

pub fn secret(name: &str, key: &str, value: &str) -> Value {
    json!({"metadata": metadata(name, None), "data": {key: ByteString(value.into())}})
}

pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

pub fn is_deleting(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

/// True for a member's AcmeMachine, and for its Machine.
pub fn is_member(object: &Value) -> bool {
    object["metadata"]["labels"][POOL_NAME_LABEL].is_string()
}

/// The patch with which core says that a deleted Machine's Node has been drained.
pub fn drained() -> Value {
    let deleting = json!({"type": "Deleting", "reason": "WaitingForInfrastructureDeletion"});
    json!({"status": {"conditions": [deleting]}})
}

pub fn finalizers(object: &Value) -> &[Value] {
    object["metadata"]["finalizers"]
        .as_array()
        .map_or(&[], Vec::as_slice)
}

pub fn record(object: &Value) -> Option<&str> {
    object["metadata"]["annotations"][NAMES.launch_annotation].as_str()
}

/// One field of its launch record.
pub fn recorded(object: &Value, field: &str) -> Option<String> {
    let record: Value = serde_json::from_str(record(object)?).ok()?;
    record[field].as_str().map(Into::into)
}

/// The id at the end of its providerID.
pub fn instance_id(object: &Value) -> Option<&str> {
    object["spec"]["providerID"].as_str()?.rsplit('/').next()
}

/// True if its record or its status says that only deletion is left to do.
pub fn is_lost(object: &Value) -> bool {
    record(object).is_some_and(|it| it.contains(r#""failure":"#))
        || has_failed(object)
        || reason(object) == "Gone"
}

pub fn has_failed(object: &Value) -> bool {
    object["status"]["failureReason"].is_string()
}

pub fn is_provisioned(object: &Value) -> bool {
    object["status"]["initialization"]["provisioned"] == true
}

/// That of its `Ready` condition.
pub fn reason(object: &Value) -> &str {
    let mut conditions = object["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten();
    conditions
        .find(|it| it["type"] == "Ready")
        .and_then(|ready| ready["reason"].as_str())
        .unwrap_or_default()
}

/// Leaves out tokens and times, which no seed decides.
pub struct Summary<'a>(pub &'a Value);

impl fmt::Display for Summary<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let object = self.0;
        let facts = [
            is_deleting(object).then_some("deleting"),
            Some(if finalizers(object).is_empty() {
                "no finalizer"
            } else {
                "finalizer"
            }),
            record(object).map(|_| "record"),
            instance_id(object).or(object["spec"]["controlPlaneEndpoint"]["host"].as_str()),
            Some(reason(object)).filter(|reason| !reason.is_empty()),
            has_failed(object).then_some("failed"),
        ];
        f.write_str(&facts.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}
