//! The CRDs: derived from the types, plus the rules that hold for an object but not for its template.

use kube::CustomResourceExt;
use serde_json::{Value, json};

use super::{AcmeCluster, AcmeClusterTemplate, AcmeMachine, AcmeMachineTemplate, MUTABLE_MACHINE_FIELDS};

pub fn crds() -> Vec<Value> {
    let endpoint = rule(
        "!oldSelf.?controlPlaneEndpoint.?host.hasValue() || \
         (has(self.controlPlaneEndpoint) && self.controlPlaneEndpoint == oldSelf.controlPlaneEndpoint)",
        "controlPlaneEndpoint cannot change once it has a host: Cluster API would ignore the change",
    );
    let no_id =
        rule("!has(self.template.spec.providerID)", "a template cannot have a providerID: it names one instance");
    vec![
        crd::<AcmeCluster>(|_| vec![endpoint]),
        crd::<AcmeClusterTemplate>(|_| vec![]),
        crd::<AcmeMachine>(|fields| fields.iter().filter_map(|field| machine_rule(field)).collect()),
        crd::<AcmeMachineTemplate>(|_| vec![no_id]),
    ]
}

/// Every field is immutable unless it is listed, so that a new field is safe by default.
fn machine_rule(field: &str) -> Option<Value> {
    let kept = format!("has(oldSelf.{field}) ? has(self.{field}) && self.{field} == oldSelf.{field}");
    match field {
        "providerID" => Some(rule(&format!("{kept} : true"), "providerID cannot change once set")),
        _ if MUTABLE_MACHINE_FIELDS.contains(&field) => None,
        _ => {
            Some(rule(&format!("{kept} : !has(self.{field})"), &format!("{field} cannot change: replace the machine")))
        }
    }
}

fn rule(rule: &str, message: &str) -> Value {
    json!({"rule": rule, "message": message})
}

/// `rules` gets the names of the spec's fields.
fn crd<K: CustomResourceExt>(rules: impl FnOnce(Vec<String>) -> Vec<Value>) -> Value {
    let mut crd = json!(K::crd());
    // The contract label: Cluster API reads it to learn which fields to read, and at which version.
    crd["metadata"]["labels"] = json!({"cluster.x-k8s.io/v1beta2": K::api_resource().version});
    crd["spec"]["names"]["categories"] = json!(["cluster-api"]);

    let root = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    let spec = &mut root["properties"]["spec"];
    let rules = rules(spec["properties"].as_object().into_iter().flat_map(|fields| fields.keys().cloned()).collect());
    if !rules.is_empty() {
        spec["x-kubernetes-validations"] = json!(rules);
    }
    // Tools drop empty objects, and an empty spec is a good one.
    if spec.get("required").is_none() {
        spec["default"] = json!({});
    }
    crd
}
