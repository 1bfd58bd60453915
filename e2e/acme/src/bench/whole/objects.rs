//! One whole cluster, made in the same way for every system from the samples in its config.

use capi_conformance::config::{Config, Pair};
use capi_testbed::builders::API_VERSION;
use serde_json::{Value, json};

use super::super::driver::NAMESPACE;

const WORKERS: u32 = 3;
pub const MACHINES: u32 = 1 + WORKERS;
const VERSION: &str = "v1.34.0";
const BOOTSTRAP: &str = "bootstrap.cluster.x-k8s.io/v1beta2";
const CONTROL_PLANE: &str = "controlplane.cluster.x-k8s.io/v1beta2";

/// Each object comes after those that it names, so that no controller backs off over a missing one.
pub fn cluster(config: &Config, name: &str) -> Vec<Value> {
    let object = |api_version: &str, kind: &str, spec: Value| {
        let metadata = json!({"namespace": NAMESPACE, "name": name});
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
    };

    let sample = config.machine(NAMESPACE, name, name, None).infra;
    let machine_template = object(
        text(&sample["apiVersion"]),
        &format!("{}Template", text(&sample["kind"])),
        json!({"template": {"spec": sample["spec"]}}),
    );
    let kubeadm = json!({"format": "cloud-config"});
    let bootstrap_template = object(
        BOOTSTRAP,
        "KubeadmConfigTemplate",
        json!({"template": {"spec": kubeadm}}),
    );
    let control_plane = object(
        CONTROL_PLANE,
        "KubeadmControlPlane",
        json!({
            "replicas": 1,
            "version": VERSION,
            "machineTemplate": {"spec": {"infrastructureRef": reference(&machine_template)}},
            "kubeadmConfigSpec": kubeadm,
        }),
    );
    let workers = object(
        API_VERSION,
        "MachineDeployment",
        json!({
            "clusterName": name,
            "replicas": WORKERS,
            "selector": {"matchLabels": {}},
            "template": {"spec": {
                "clusterName": name,
                "version": VERSION,
                "bootstrap": {"configRef": reference(&bootstrap_template)},
                "infrastructureRef": reference(&machine_template),
            }},
        }),
    );
    let Pair { mut core, infra } = config.cluster(NAMESPACE, name);
    core["spec"]["controlPlaneRef"] = reference(&control_plane);

    vec![
        machine_template,
        bootstrap_template,
        infra,
        control_plane,
        core,
        workers,
    ]
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn reference(object: &Value) -> Value {
    let group = text(&object["apiVersion"]).split('/').next();
    json!({"apiGroup": group, "kind": object["kind"], "name": object["metadata"]["name"]})
}
