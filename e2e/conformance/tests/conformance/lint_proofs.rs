//! Each lint rule, against files with the one mistake that it is meant to find.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{Release, rules_of};

const MACHINE: &str = "ToyMachine";
const CLUSTER: &str = "ToyCluster";
const TEMPLATE: &str = "ToyMachineTemplate";
const POOL: &str = "ToyMachinePool";
const V1BETA2: &str = "cluster.x-k8s.io/v1beta2";

fn of_type(name: &str) -> Value {
    json!({"type": name})
}

fn add_version(release: &mut Release, kind: &str, name: &str, served: bool) {
    let versions = release.get(kind)["spec"]["versions"]
        .as_array_mut()
        .unwrap();
    let mut version = versions[0].clone();
    (version["name"], version["served"], version["storage"]) =
        (name.into(), served.into(), false.into());
    versions.push(version);
}

/// Moves the provider out of the standard group, and gives core these verbs there.
pub fn own_group(release: &mut Release, verbs: Value) {
    for object in &mut release.components {
        *object = object
            .to_string()
            .replace("infrastructure.cluster.x-k8s.io", "toy.example.com")
            .parse()
            .unwrap();
    }
    release.components.push(json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole",
        "metadata": {"name": "core", "labels": {"cluster.x-k8s.io/aggregate-to-manager": "true", "cluster.x-k8s.io/provider": "toy"}},
        "rules": [{"apiGroups": ["toy.example.com"], "resources": ["*"], "verbs": verbs}],
    }));
}

/// Makes the provider a correct one for contract v1beta1.
pub fn v1beta1(release: &mut Release) {
    for kind in [MACHINE, TEMPLATE, CLUSTER, "ToyClusterTemplate", POOL] {
        *release.labels(kind) =
            json!({"cluster.x-k8s.io/v1beta1": "v1", "cluster.x-k8s.io/provider": "toy"});
    }
    for kind in [MACHINE, CLUSTER] {
        release.drop_field(kind, "status.initialization");
        *release.field(kind, "status.ready") = of_type("boolean");
    }
    *release.field(CLUSTER, "status.failureDomains") =
        json!({"type": "object", "additionalProperties": {"type": "object"}});
    release.metadata["releaseSeries"][0]["contract"] = "v1beta1".into();
}

type Mistake = fn(&mut Release);

#[rustfmt::skip]
const PROOFS: &[(&str, Mistake)] = &[
    ("crd-installable", |r| r.get(MACHINE)["apiVersion"] = "apiextensions.k8s.io/v1beta1".into()),
    ("crd-installable", |r| r.get(MACHINE)["spec"]["versions"][0]["storage"] = false.into()),
    ("crd-installable", |r| r.get(POOL)["spec"]["versions"][0]["schema"] = Value::Null),
    ("crd-scope", |r| r.get(CLUSTER)["spec"]["scope"] = "Cluster".into()),
    ("crd-name", |r| r.get(MACHINE)["metadata"]["name"] = "toys.infrastructure.cluster.x-k8s.io".into()),
    ("crd-name", |r| r.get(MACHINE)["spec"]["names"]["plural"] = "toys".into()),
    ("crd-list-kind", |r| r.get(TEMPLATE)["spec"]["names"]["listKind"] = "ToyTemplates".into()),
    ("crd-object-meta", |r| *r.field(MACHINE, "metadata") = of_type("string")),
    ("crd-contract-label", |r| r.labels(MACHINE)[V1BETA2] = "".into()),
    ("crd-contract-label", |r| *r.labels(TEMPLATE) = json!({"cluster.x-k8s.io/v1alpha4": "v1", "cluster.x-k8s.io/provider": "toy"})),
    ("crd-contract-version", |r| r.labels(CLUSTER)[V1BETA2] = "v1beta2".into()),
    ("crd-contract-version", |r| { add_version(r, MACHINE, "v2", false); r.labels(MACHINE)[V1BETA2] = "v1_v2".into() }),
    ("crd-contract-order", |r| { add_version(r, MACHINE, "v2beta1", true); r.labels(MACHINE)[V1BETA2] = "v1_v2beta1".into() }),
    ("crd-stale-labels", |r| r.labels(MACHINE)["cluster.x-k8s.io/v1beta1"] = "v1alpha1".into()),
    ("crd-stale-labels", |r| r.labels(MACHINE)[V1BETA2] = "v1alpha1_v1".into()),
    ("crd-status-subresource", |r| r.get(MACHINE)["spec"]["versions"][0]["subresources"] = json!({})),
    ("crd-core-rbac", |r| own_group(r, json!(["get", "list", "watch"]))),
    ("crd-core-rbac", |r| { own_group(r, json!(["*"])); r.components.pop(); }),
    ("field-provider-id", |r| { r.drop_field(MACHINE, "spec.providerID"); *r.field(MACHINE, "spec.providerId") = of_type("string") }),
    ("field-provider-id", |r| *r.field(MACHINE, "spec.providerID") = of_type("integer")),
    ("field-provider-id-optional", |r| r.field(MACHINE, "spec")["required"] = json!(["providerID"])),
    ("field-machine-provisioned", |r| { r.drop_field(MACHINE, "status.initialization"); *r.field(MACHINE, "status.ready") = of_type("boolean") }),
    ("field-machine-provisioned", |r| { v1beta1(r); r.labels(MACHINE)[V1BETA2] = "v1".into() }),
    ("field-machine-provisioned", |r| { v1beta1(r); *r.field(MACHINE, "status.ready") = of_type("string") }),
    ("field-addresses", |r| r.field(MACHINE, "status.addresses")["items"] = of_type("string")),
    ("field-addresses", |r| r.field(MACHINE, "status.addresses")["items"]["properties"]["type"]["enum"] = json!(["InternalIP", "PublicIP"])),
    ("field-failure-domain", |r| *r.field(MACHINE, "status.failureDomain") = of_type("object")),
    ("field-spec-failure-domain", |r| *r.field(MACHINE, "spec.failureDomain") = of_type("string")),
    ("field-interruptible", |r| *r.field(MACHINE, "status.interruptible") = of_type("string")),
    ("field-conditions", |r| r.drop_field(CLUSTER, "status.conditions")),
    ("field-conditions-shape", |r| r.field(MACHINE, "status.conditions")["items"]["properties"]["status"] = of_type("boolean")),
    ("field-failure", |r| *r.field(MACHINE, "status.failureReason") = of_type("integer")),
    ("field-cluster-provisioned", |r| r.drop_field(CLUSTER, "status.initialization.provisioned")),
    ("field-endpoint", |r| *r.field(CLUSTER, "spec.controlPlaneEndpoint.port") = of_type("string")),
    ("field-failure-domains", |r| *r.field(CLUSTER, "status.failureDomains") = json!({"type": "object", "additionalProperties": {"type": "object"}})),
    ("field-failure-domains", |r| { v1beta1(r); *r.field(CLUSTER, "status.failureDomains") = of_type("array") }),
    ("field-pool-ready", |r| { r.drop_field(POOL, "status.ready"); *r.field(POOL, "status.initialization.provisioned") = of_type("boolean") }),
    ("field-pool-provider-ids", |r| *r.field(POOL, "spec.providerIDList") = of_type("string")),
    ("field-pool-replicas", |r| r.drop_field(POOL, "status.replicas")),
    ("template-for-machine", |r| r.remove(TEMPLATE)),
    ("template-for-cluster", |r| r.remove("ToyClusterTemplate")),
    ("template-shape", |r| r.drop_field(TEMPLATE, "spec.template")),
    ("template-metadata", |r| *r.field(TEMPLATE, "spec.template.metadata") = of_type("object")),
    ("template-version", |r| { add_version(r, TEMPLATE, "v2", true); r.labels(TEMPLATE)[V1BETA2] = "v2".into() }),
    ("template-fields", |r| r.drop_field(MACHINE, "spec.size")),
    ("template-fields", |r| { r.drop_field(TEMPLATE, "spec.template.spec.size"); r.field(MACHINE, "spec")["required"] = json!(["size"]) }),
    ("template-cel", |r| r.field(TEMPLATE, "spec.template.spec")["x-kubernetes-validations"] = json!([{"rule": "self == oldSelf"}])),
    ("template-cel", |r| r.field(TEMPLATE, "spec")["x-kubernetes-validations"] = json!([{"rule": "oldSelf.template==self.template"}])),
    ("template-capacity-field", |r| *r.field(TEMPLATE, "status.capacity") = of_type("array")),
    ("components-one-namespace", |r| { let other = r.get("Namespace").clone(); r.components.push(other) }),
    ("components-target-namespace", |r| r.get("ServiceAccount")["metadata"]["namespace"] = "default".into()),
    ("components-manager", |r| r.get("Deployment")["spec"]["template"]["spec"]["containers"][0]["name"] = "toy".into()),
    ("components-provider-label", |r| *r.labels("ClusterRole") = json!({})),
    ("metadata-format", |r| r.metadata["kind"] = Value::Null),
    ("metadata-format", |r| r.metadata["releaseSeries"] = json!([])),
    ("metadata-contract", |r| r.metadata["releaseSeries"][0]["contract"] = "v1beta1".into()),
    ("metadata-contract", |r| r.metadata["releaseSeries"][1]["major"] = 1.into()),
    ("cluster-template-namespace", |r| r.template.push(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "a"}}))),
];

#[test]
fn correct_files_pass_every_lint_rule() {
    let output = Release::good().lint(&["-o", "json", "--strict"]);
    assert_eq!(
        BTreeSet::from_iter(output.with("pass")),
        rules_of("lint"),
        "{}",
        output.out
    );
    assert_eq!(output.code, 0);
}

#[test]
fn each_mistake_fails_its_rule_and_no_other() {
    for (index, (rule, mistake)) in PROOFS.iter().enumerate() {
        let mut release = Release::good();
        mistake(&mut release);
        let output = release.lint(&["-o", "json", "--strict"]);
        assert_eq!(
            (output.with("fail"), output.code),
            (vec![rule.to_string()], 1),
            "mistake {index}"
        );
    }
}

#[test]
fn every_lint_rule_has_a_proof() {
    assert_eq!(
        BTreeSet::from_iter(PROOFS.iter().map(|(rule, _)| rule.to_string())),
        rules_of("lint")
    );
}
