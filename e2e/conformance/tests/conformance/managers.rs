//! Providers of other builds than the toy's own, each on a testbed of its own.

use std::fs;

use crate::{
    harness::{edit_components, edited},
    support::Output,
    toy::Mistake,
};

#[track_caller]
fn assert_verdicts(output: &Output, failed: &[&str], passed: &[&str]) {
    let details = format!("{}{}", output.err, output.out);
    assert_eq!(output.with("fail"), failed, "{details}");
    assert_eq!(output.with("pass"), passed, "{details}");
    assert_eq!(output.code, 0, "{details}");
}

#[test]
#[ignore = "slow"]
fn a_schema_with_no_conditions_is_one_failure_and_drift_is_read_from_failure_reason() {
    let only = "*condition*,machine-explains-wait,notices-removal";
    let (mut trial, folder) = edited("", "", &[Mistake::SetsFailureReason], &["--only", only]);
    let path = folder.path().join("infrastructure-components.yaml");
    fs::write(
        &path,
        fs::read_to_string(&path)
            .unwrap()
            .replace("  conditions:", "  others:"),
    )
    .unwrap();
    let output = trial.run_alone(|_| ());
    assert_verdicts(&output, &["field-conditions"], &["notices-removal"]);
    assert_eq!(output.with("skip"), [""; 0]);
}

/// Gives the toy a webhook on a fixed port, which it learns from a Secret.
fn as_kubebuilder(mistakes: &[Mistake], only: &str, args: &str) -> Output {
    let port = capi_testbed::free_port().unwrap();
    let (mut trial, folder) = edited("", "", mistakes, &["--only", only]);
    let container = format!(
        "- name: manager
        args: [{args}]
        ports: [{{name: webhook-server, containerPort: {port}}}]
        env: [{{name: TOY_WEBHOOK_PORT, valueFrom: {{secretKeyRef: {{name: settings, key: port}}}}}}]"
    );
    edit_components(&folder, "- name: manager", &container);
    let more = format!(
        "{{apiVersion: v1, kind: Secret, metadata: {{name: settings, namespace: toy-system}}, stringData: {{port: '{port}'}}}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {{name: toy}}
webhooks:
- name: toy.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {{service: {{name: toy, namespace: toy-system, path: /validate}}}}
  rules: [{{apiGroups: [infrastructure.cluster.x-k8s.io], apiVersions: [v1], operations: [CREATE], resources: ['*']}}]
---
apiVersion: apps/v1"
    );
    edit_components(&folder, "apiVersion: apps/v1", &more);
    trial.run_alone(|_| ())
}

#[test]
#[ignore = "slow"]
fn a_kubebuilder_manager_starts_as_it_is_and_gets_the_node_that_it_waits_for() {
    let rules = ["machine-provisions", "restart-changes-nothing"];
    let args = "--leader-elect, --webhook-cert-path=/tmp/not-here";
    assert_verdicts(
        &as_kubebuilder(&[Mistake::WaitsForNode], &rules.join(","), args),
        &[],
        &rules,
    );
}

#[test]
#[ignore = "slow"]
fn an_older_kubebuilder_manager_that_elects_a_leader_by_default_works() {
    let rule = "machine-provisions";
    assert_verdicts(
        &as_kubebuilder(&[Mistake::ReadsV1beta1, Mistake::ElectsByDefault], rule, ""),
        &[],
        &[rule],
    );
}

#[test]
#[ignore = "slow"]
fn each_process_gets_what_the_config_gives_and_nothing_of_the_shell() {
    let given = r#"env: {GIVEN: to-all}
manifests: [gadgets.yaml]
files: {SETTINGS: "[cloud]\nregion = here\npassword = opensesame\n"}
objects:
  cluster:
  - {apiVersion: v1, kind: Secret, metadata: {name: "${CLUSTER_NAME}-own"}}
  run:
  - {apiVersion: v1, kind: Secret, metadata: {name: for-all, namespace: toy-system}}
  - {apiVersion: gadgets.example.com/v1, kind: Gadget, metadata: {name: one}}
  namespace:
"#;
    let only = [
        "--only",
        "machine-provisions,secrets-not-in-log,components-provider-label",
    ];
    let (mut trial, folder) = edited("objects:\n", given, &[Mistake::NeedsMoreSecrets], &only);
    let path = folder.path().join("toy.yaml");
    let config = fs::read_to_string(&path)
        .unwrap()
        .replace("\n- {apiVersion: v1, kind: Secret", "\n  - {apiVersion: v1, kind: Secret")
        .replace("'TOY_ARGUMENTS=", "'env > manager.env; echo signing in with opensesame; TOY_ARGUMENTS=")
        .replace("helpers:", r#"helpers:
- command: [sh, -c, 'env > helper.env; cat "$0" "$KUBECONFIG" > helper.kubeconfig; exec sleep 900', "{kubeconfig}"]"#)
        .replace("list: [sh, -c, 'cd", "list: [sh, -c, 'env > list.env; cd");
    fs::write(path, config).unwrap();
    let gadgets = "apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.gadgets.example.com}
spec:
  group: gadgets.example.com
  names: {kind: Gadget, plural: gadgets}
  scope: Cluster
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]";
    fs::write(folder.path().join("gadgets.yaml"), gadgets).unwrap();
    trial
        .command
        .env("AWS_PROFILE", "production")
        .env("NO_PROXY", "production");

    let output = trial.run_alone(|_| ());
    assert_verdicts(
        &output,
        &["secrets-not-in-log"],
        &["components-provider-label", "machine-provisions"],
    );
    for shown in [
        "the log holds `password` in the file SETTINGS",
        "signing in with [secret]",
    ] {
        assert!(output.out.contains(shown), "{output:?}");
    }
    let read = |name: &str| fs::read_to_string(folder.path().join(name)).unwrap();
    for env in ["manager.env", "helper.env", "list.env"].map(read) {
        let home = env.lines().find(|line| line.starts_with("HOME=")).unwrap();
        assert!(
            home.contains("capi-testbed-")
                && env.contains("GIVEN=to-all")
                && env.contains("KUBECONFIG="),
            "{env}"
        );
        assert!(
            !env.contains("production") && !env.contains("CARGO"),
            "{env}"
        );
    }
    assert_eq!(
        read("helper.kubeconfig").matches("current-context").count(),
        2
    );
}
