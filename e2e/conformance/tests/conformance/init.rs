//! `init`, and whether what it prints can be run.

use std::fs;

use capi_conformance::config::Config;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Output, Release, program};

fn init(release: &Release, template: Option<&str>) -> (Output, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("components.yaml"), release.text()).unwrap();
    if let Some(template) = template {
        fs::write(folder.path().join("cluster-template.yaml"), template).unwrap();
    }
    let output = program()
        .args(["init", "components.yaml"])
        .current_dir(&folder)
        .output();
    let output = Output::from(output.unwrap());
    fs::write(folder.path().join("conformance.yaml"), &output.out).unwrap();
    (output, folder)
}

fn load(output: &Output, folder: &TempDir) -> Config {
    let loaded = Config::load(&folder.path().join("conformance.yaml"), &[]);
    loaded.unwrap_or_else(|error| panic!("{error:#}\n{output:?}"))
}

#[test]
fn with_no_template_the_samples_have_what_the_schema_requires() {
    let mut release = Release::good();
    release.field("ToyMachine", "spec")["required"] = json!(["size", "disks"]);
    release.field("ToyMachine", "spec.size")["enum"] = json!(["tiny", "huge"]);
    *release.field("ToyMachine", "spec.disks") = json!({"type": "integer", "minimum": 20});
    release.get("Namespace")["metadata"]["annotations"] = json!({"a": "${TOY_NEEDS_THIS}"});
    let (output, folder) = init(&release, None);
    let config = load(&output, &folder);
    assert_eq!(
        config.machine("n", "m", "c", None).infra["spec"],
        json!({"size": "tiny", "disks": 20})
    );
    assert_eq!(config.cluster("n", "c").infra["kind"], "ToyCluster");
    assert_eq!(config.components().unwrap().len(), release.components.len());
}

#[test]
fn a_secret_that_the_deployment_mounts_from_the_components_is_marked() {
    let mut release = Release::good();
    let volume = |name: &str| json!({"name": name, "secret": {"secretName": name}});
    release.get("Deployment")["spec"]["template"]["spec"]["volumes"] =
        json!([volume("login"), volume("certificate")]);
    release
        .components
        .push(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}}));
    let (output, folder) = init(&release, None);
    load(&output, &folder);
    let marks = Vec::from_iter(
        output
            .out
            .lines()
            .filter(|line| line.contains("is not mounted")),
    );
    assert!(
        marks.len() == 1 && marks[0].contains("Secret \"login\""),
        "{marks:?}"
    );
}

#[test]
fn a_template_gives_the_samples_their_variables_and_the_secret_that_they_name() {
    let template = "
{apiVersion: v1, kind: Secret, metadata: {name: '${CLUSTER_NAME}-token'}, stringData: {token: '${TOY_TOKEN}'}}
---
{apiVersion: v1, kind: Secret, metadata: {name: unrelated}}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1
kind: ToyCluster
metadata: {name: '${CLUSTER_NAME}'}
spec:
  cloud: ${CLUSTER_NAME}-token
  controlPlaneEndpoint: {host: '${CLUSTER_NAME}.localhost', port: ${TOY_PORT}}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1
kind: ToyMachineTemplate
metadata: {name: workers}
spec: {template: {spec: {size: '${TOY_SIZE:=small}', cloud: 'costs $$5: #1'}}}
";
    let (output, folder) = init(&Release::good(), Some(template));
    let config = load(&output, &folder);
    assert_eq!(
        config.cluster("n", "c").infra["spec"],
        json!({"cloud": "c-token", "controlPlaneEndpoint": {"host": "c.localhost", "port": 1}})
    );
    assert_eq!(
        config.machine("n", "m", "c", None).infra["spec"],
        json!({"size": "small", "cloud": "costs $5: #1"})
    );
    assert!(config.file.cloud.is_none() && !output.out.contains("\n# FILL IN"));
    let objects = config.cluster_objects("n", "c");
    assert_eq!(
        (objects.len(), &objects[0]["metadata"]["name"]),
        (1, &json!("c-token"))
    );
}

#[test]
fn a_pool_is_offered_if_the_components_have_one() {
    let mut release = Release::good();
    release.field("ToyMachinePool", "spec")["required"] = json!(["cloud", "providerIDList"]);
    let (output, folder) = init(&release, None);
    assert!(
        load(&output, &folder)
            .pool("n", "p", "c", "data", 1)
            .is_none()
    );
    let offer = output
        .out
        .lines()
        .skip_while(|line| *line != "# machinePool:");
    let taken =
        String::from_iter(offer.map_while(|line| Some(format!("{}\n", line.strip_prefix("# ")?))));
    fs::write(
        folder.path().join("conformance.yaml"),
        format!("{}{taken}", output.out),
    )
    .unwrap();
    let pool = load(&output, &folder)
        .pool("n", "p", "c", "data", 1)
        .unwrap();
    assert_eq!(pool.infra["kind"], "ToyMachinePool");
    assert_eq!(pool.infra["spec"], json!({"cloud": "example"}));

    release.remove("ToyMachinePool");
    assert!(!init(&release, None).0.out.contains("machinePool"));
}

#[test]
fn components_with_no_infra_machine_are_refused() {
    let mut release = Release::good();
    release.remove("ToyMachine");
    let (output, _folder) = init(&release, None);
    assert!(
        output.code == 2 && output.err.contains("holds no CRD of an InfraMachine"),
        "{output:?}"
    );
}

#[test]
fn a_guess_fits_its_schema_or_is_marked() {
    let mut release = Release::good();
    let quantity = r"^(\+|-)?[0-9]+(\.[0-9]*)?([KMGTPE]i|[numkMGTPE])?$";
    let fields = json!({
        "memory": {"x-kubernetes-int-or-string": true, "pattern": quantity},
        "subnet": {"type": "string", "format": "cidr"},
        "secretRef": {"type": "object", "required": ["namespace"]},
        "image": {"type": "string", "pattern": "^ami-[0-9a-f]+$"},
        "disk": {"type": "object", "x-kubernetes-validations": [{"rule": "has(self.a)", "message": "set a"}]},
    });
    let required = Vec::from_iter(fields.as_object().unwrap().keys());
    *release.field("ToyMachine", "spec") =
        json!({"type": "object", "required": required, "properties": fields});
    release.components.push(json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"},
        "stringData": {"a": "${TOY_PASSWORD}"}, "data": {"b": "${TOY_ENCODED}"},
    }));
    let (output, folder) = init(&release, None);
    let config = load(&output, &folder);
    assert_eq!(
        config.machine("n", "m", "c", None).infra["spec"],
        json!({"memory": "1Gi", "subnet": "192.0.2.0/24", "secretRef": {"namespace": "n"}, "image": "example", "disk": {}})
    );
    let secret = config.components().unwrap().pop().unwrap().value;
    assert_eq!(
        [&secret["stringData"]["a"], &secret["data"]["b"]],
        ["dummy-toy-password", "ZXhhbXBsZQ=="]
    );
    let marks = Vec::from_iter(
        output
            .out
            .lines()
            .filter_map(|line| line.strip_prefix("# FILL IN ")),
    );
    assert_eq!(
        marks,
        [
            "cluster.spec: no template has one, and its schema requires nothing. Add what the provider needs.",
            "machine.spec.disk: check the rule \"set a\".",
            "machine.spec.image: it must match \"^ami-[0-9a-f]+$\".",
        ]
    );
}

#[test]
fn an_object_is_for_a_namespace_or_the_run_if_clusters_share_it() {
    let mut release = Release::good();
    release.components.push(json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "i"},
        "spec": {"group": "infrastructure.cluster.x-k8s.io", "scope": "Cluster", "names": {"kind": "ToyIdentity"}},
    }));
    let template = "
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: '${NAMESPACE}'}}
---
{apiVersion: v1, kind: Secret, metadata: {name: '${CLUSTER_NAME}-token', namespace: '${TOY_NAMESPACE}'}}
---
{apiVersion: a/v1, kind: ToyIdentity, metadata: {name: '${CLUSTER_NAME}-identity'}, spec: {secret: '${CLUSTER_NAME}-token'}}
---
{apiVersion: a/v1, kind: ToyCluster, spec: {cloud: '${CLUSTER_NAME}-identity', mistakes: settings}}
";
    let (output, folder) = init(&release, Some(template));
    let config = load(&output, &folder);
    assert_eq!(
        config.cluster("n", "c").infra["spec"]["cloud"],
        "conformance-identity"
    );
    assert_eq!(
        config.namespace_objects("n")[0]["metadata"],
        json!({"name": "settings", "namespace": "n"})
    );
    assert_eq!(
        Value::from_iter(
            config
                .file
                .objects
                .run
                .iter()
                .map(|object| object["metadata"].clone())
        ),
        json!([{"name": "conformance-identity"}, {"name": "conformance-token", "namespace": "toy-system"}])
    );
}
