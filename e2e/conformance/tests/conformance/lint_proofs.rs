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
        "metadata": {"name": "control-plane", "labels": {"kubeadm.controlplane.cluster.x-k8s.io/aggregate-to-manager": "true", "cluster.x-k8s.io/provider": "toy"}},
        "rules": [{"apiGroups": ["toy.example.com"], "resources": ["toymachines", "toymachinetemplates"], "verbs": ["*"]}],
    }));
    release.components.push(json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole",
        "metadata": {"name": "core", "labels": {"cluster.x-k8s.io/aggregate-to-manager": "true", "cluster.x-k8s.io/provider": "toy"}},
        "rules": [{"apiGroups": ["toy.example.com"], "resources": ["*"], "verbs": verbs}],
    }));
}

/// Makes the provider a correct one for contract v1beta1.
pub fn v1beta1(release: &mut Release) {
    for kind in [
        MACHINE,
        TEMPLATE,
        CLUSTER,
        "ToyClusterTemplate",
        POOL,
        "ToyMachinePoolTemplate",
    ] {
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

pub fn add_rule(release: &mut Release, kind: &str, path: &str, rule: &str) {
    release.field(kind, path)["x-kubernetes-validations"] = json!([{"rule": rule}]);
}

fn container(release: &mut Release) -> &mut Value {
    &mut release.get("Deployment")["spec"]["template"]["spec"]["containers"][0]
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
    ("field-pool-ready", |r| { r.drop_field(POOL, "status.ready") }),
    ("field-pool-provider-ids", |r| *r.field(POOL, "spec.providerIDList") = of_type("string")),
    ("field-pool-replicas", |r| r.drop_field(POOL, "status.replicas")),
    ("template-for-machine", |r| r.remove(TEMPLATE)),
    ("template-for-pool", |r| r.remove("ToyMachinePoolTemplate")),
    ("template-for-cluster", |r| r.remove("ToyClusterTemplate")),
    ("template-shape", |r| { r.template.pop(); r.drop_field(TEMPLATE, "spec.template") }),
    ("template-metadata", |r| *r.field(TEMPLATE, "spec.template.metadata") = of_type("object")),
    ("template-version", |r| { add_version(r, TEMPLATE, "v2", true); r.labels(TEMPLATE)[V1BETA2] = "v2".into() }),
    ("template-fields", |r| r.drop_field(MACHINE, "spec.size")),
    ("template-fields", |r| { r.template.pop(); r.drop_field(TEMPLATE, "spec.template.spec.size"); r.field(MACHINE, "spec")["required"] = json!(["size"]) }),
    ("template-cel", |r| r.field(TEMPLATE, "spec.template.spec")["x-kubernetes-validations"] = json!([{"rule": "self == oldSelf"}])),
    ("template-cel", |r| r.field(TEMPLATE, "spec")["x-kubernetes-validations"] = json!([{"rule": "oldSelf.template==self.template"}])),
    ("template-capacity-field", |r| *r.field(TEMPLATE, "status.capacity") = of_type("array")),
    ("components-one-namespace", |r| { let other = r.get("Namespace").clone(); r.components.push(other) }),
    ("components-target-namespace", |r| r.get("ServiceAccount")["metadata"]["namespace"] = "default".into()),
    ("components-manager", |r| r.get("Deployment")["spec"]["template"]["spec"]["containers"][0]["name"] = "toy".into()),
    ("components-provider-label", |r| *r.labels("ClusterRole") = json!({})),
    ("metadata-format", |r| r.metadata["kind"] = "Other".into()),
    ("metadata-format", |r| r.metadata["releaseSeries"] = json!([])),
    ("metadata-matches-crds", |r| r.metadata["releaseSeries"][0]["contract"] = "v1beta1".into()),
    ("metadata-contract", |r| r.metadata["releaseSeries"][1]["major"] = 1.into()),
    ("cluster-template-namespace", |r| r.template.push(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "a"}}))),
    ("crd-control-plane-rbac", |r| { own_group(r, json!(["*"])); r.components.retain(|role| role["metadata"]["name"] != "control-plane") }),
    ("field-writable", |r| add_rule(r, MACHINE, "spec", "self == oldSelf")),
    ("field-writable", |r| add_rule(r, MACHINE, "spec", "self.size == oldSelf.size && has(self.providerID) == has(oldSelf.providerID)")),
    ("field-writable", |r| add_rule(r, POOL, "spec.providerIDList", "self == oldSelf")),
    ("field-writable", |r| add_rule(r, CLUSTER, "status", "oldSelf == self")),
    ("field-endpoint-writable", |r| add_rule(r, CLUSTER, "spec", "self == oldSelf")),
    ("field-pool-provisioned", |r| r.drop_field(POOL, "status.initialization")),
    ("template-cel", |r| add_rule(r, TEMPLATE, "spec.template.spec.size", "self == oldSelf")),
    ("template-cel", |r| add_rule(r, TEMPLATE, "spec.template.spec", "!has(oldSelf.cloud) || self.cloud.startsWith(oldSelf.cloud)")),
    ("components-has-namespace", |r| r.components.retain(|object| object["kind"] != "Namespace")),
    ("components-readable", |r| container(r)["env"] = json!([{"name": "A", "value": 1}])),
    ("components-readable", |r| r.get(MACHINE)["metadata"]["annotations"] = json!({"cert-manager.io/inject-ca-from": "a"})),
    ("components-readable", |r| r.get("ServiceAccount")["kind"] = Value::Null),
    ("components-images", |r| container(r)["image"] = "controller:latest".into()),
    ("components-images", |r| container(r)["image"] = "team/toy:v1".into()),
    ("components-images", |r| container(r)["image"] = "docker.io/toy:v1".into()),
    ("components-images", |r| container(r)["image"] = "example.com/Toy:v1".into()),
    ("variables-valid", |r| r.field(MACHINE, "spec")["description"] = "such as ${a.b}".into()),
    ("cluster-template-valid", |r| r.field(TEMPLATE, "spec.template.spec")["required"] = json!(["cloud"])),
    ("cluster-template-valid", |r| r.template[1]["apiVersion"] = "infrastructure.cluster.x-k8s.io/v2".into()),
    ("cluster-template-valid", |r| r.template[1]["spec"]["template"]["spec"]["size"] = 7.into()),
    ("cluster-template-fields", |r| r.template[1]["spec"]["template"]["spec"]["sise"] = "small".into()),
    ("cluster-class-name", |r| r.class[0]["metadata"]["name"] = "other".into()),
    ("cluster-class-namespace", |r| r.class.push(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "a"}}))),
    ("cluster-class-variables", |r| r.class[0]["metadata"]["name"] = "${CLASS}".into()),
];

/// With `--contract v1beta2`.
#[rustfmt::skip]
const MIGRATION_PROOFS: &[(&str, Mistake)] = &[
    ("v1beta2-core-api", |r| r.template[0]["apiVersion"] = "cluster.x-k8s.io/v1beta1".into()),
    ("v1beta2-core-api", |r| r.class.push(json!({"apiVersion": "bootstrap.cluster.x-k8s.io/v1beta1", "kind": "KubeadmConfigTemplate"}))),
    ("v1beta2-conditions", |r| r.field(MACHINE, "status.conditions")["items"]["properties"]["severity"] = of_type("string")),
];
const MIGRATION: &[&str] = &["-o", "json", "--strict", "--contract", "v1beta2"];

#[test]
fn a_v1beta1_provider_is_warned_once_and_can_list_what_will_break() {
    let mut release = Release::good();
    assert!(!release.lint(&[]).out.contains("April 2027"));
    v1beta1(&mut release);
    *release.field(MACHINE, "spec.failureDomain") = of_type("string");
    let plain = release.lint(&["--strict"]);
    assert_eq!(
        (plain.code, plain.out.matches("April 2027").count()),
        (0, 1)
    );
    let output = release.lint(MIGRATION);
    let broken = [
        "crd-contract-label",
        "field-machine-provisioned",
        "field-spec-failure-domain",
        "field-cluster-provisioned",
        "field-failure-domains",
        "metadata-contract",
        "v1beta2-failure-fields",
    ];
    assert_eq!(
        (output.code, output.with("fail")),
        (1, broken.map(String::from).into())
    );
}

#[test]
fn correct_files_pass_every_lint_rule() {
    let output = Release::good().lint(MIGRATION);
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
    for (index, (rule, mistake)) in PROOFS.iter().chain(MIGRATION_PROOFS).enumerate() {
        let mut release = Release::good();
        mistake(&mut release);
        let output = release.lint(if index < PROOFS.len() {
            &MIGRATION[..3]
        } else {
            MIGRATION
        });
        assert_eq!(
            (output.with("fail"), output.code),
            (vec![rule.to_string()], 1),
            "mistake {index}"
        );
    }
}

#[test]
fn every_lint_rule_has_a_proof() {
    let proved = PROOFS.iter().chain(MIGRATION_PROOFS).map(|(rule, _)| *rule);
    // That one fails only together with others, in the test of a v1beta1 provider.
    let proved = proved.chain(["v1beta2-failure-fields"]);
    assert_eq!(
        BTreeSet::from_iter(proved.map(str::to_owned)),
        rules_of("lint")
    );
}
