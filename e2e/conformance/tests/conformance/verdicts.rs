//! Providers on which a verdict is easy to get wrong, either way.

use std::fs;

use crate::{
    harness::{Trial, edit_components, edited},
    support::Output,
    toy::Mistake,
};

const GATES: [&str; 4] = [
    "machine-waits-for-owner",
    "machine-waits-for-cluster",
    "machine-waits-for-infrastructure",
    "machine-waits-for-bootstrap",
];

/// `short` are the timeouts that have to run out.
fn on_shared(mistake: Mistake, only: &str, short: &[&str]) -> Output {
    let mut trial = Trial::new(mistake, &["--only", only]);
    trial.command.envs(short.iter().map(|name| (name, "20s")));
    trial.start_shared().finish()
}

#[track_caller]
pub fn assert_verdicts(output: &Output, failed: &[&str], passed: &[&str]) {
    let details = format!("{}{}", output.err, output.out);
    assert_eq!(output.with("fail"), failed, "{details}");
    assert_eq!(output.with("pass"), passed, "{details}");
    assert_eq!(output.code, i32::from(!failed.is_empty()), "{details}");
}

#[test]
fn an_instance_that_is_booted_early_fails_the_gates_though_its_provider_id_is_withheld() {
    assert_verdicts(
        &on_shared(Mistake::BootsEarly, "machine-waits-for-*", &[]),
        &GATES,
        &[],
    );
}

#[test]
fn an_early_instance_that_is_never_named_is_traced_to_its_gate() {
    let only = "machine-waits-for-owner,machine-waits-for-bootstrap";
    let output = on_shared(Mistake::BootsAnotherWithoutData, only, &[]);
    assert_verdicts(&output, &GATES[3..], &GATES[..1]);
}

#[test]
fn a_provider_id_that_is_derived_early_passes_the_gates() {
    assert_verdicts(
        &on_shared(Mistake::DerivesProviderIdEarly, "machine-waits-for-*", &[]),
        &[],
        &GATES,
    );
}

#[test]
fn a_balancer_that_is_made_early_fails_its_gate_and_no_other() {
    let output = on_shared(
        Mistake::MakesBalancerUnowned,
        "cluster-waits-for-owner,cluster-pause",
        &[],
    );
    assert_verdicts(&output, &["cluster-waits-for-owner"], &["cluster-pause"]);
}

#[test]
fn a_reconcile_that_is_still_queued_is_not_taken_for_polling() {
    assert_verdicts(
        &on_shared(Mistake::NeverPolls, "notices-removal", &["REACT"]),
        &["notices-removal"],
        &[],
    );
}

#[test]
fn a_backlog_does_not_hide_that_deletion_needs_the_infra_cluster() {
    let rules = ["delete-infra-cluster-first", "delete-everything-at-once"];
    let output = on_shared(
        Mistake::NeedsInfraClusterBehindBacklog,
        &rules.join(","),
        &["DELETE"],
    );
    assert_verdicts(&output, &rules, &[]);
}

#[test]
fn a_machine_that_is_still_in_the_cache_does_not_hide_that_deletion_needs_it() {
    let rule = "delete-without-machine";
    let output = on_shared(Mistake::NeedsMachineBehindLag, rule, &["DELETE"]);
    assert_verdicts(&output, &[rule], &[]);
}

#[test]
fn a_cache_that_lags_fails_nothing() {
    let rules = [
        "cluster-pause-holds-deletion",
        "machine-pause-holds-deletion",
    ];
    assert_verdicts(
        &on_shared(Mistake::SeesClustersLate, &rules.join(","), &[]),
        &[],
        &rules,
    );
}

#[test]
fn sleeping_through_an_unpause_fails_only_the_rule_on_resuming() {
    let kept = [
        "machine-paused-condition",
        "machine-pause-holds-deletion",
        "move-rebuilds-status",
    ];
    let only = format!("{},resumes-after-pause", kept.join(","));
    let output = on_shared(Mistake::SleepsThroughUnpause, &only, &["REACT"]);
    assert_verdicts(&output, &["resumes-after-pause"], &kept);
}

#[test]
fn a_pause_that_only_filters_events_fails_though_no_other_event_comes_by_itself() {
    let rule = "machine-pause-annotation";
    let output = on_shared(Mistake::OnlyFiltersPausedEvents, rule, &[]);
    assert_verdicts(&output, &[rule], &[]);
}

#[test]
fn a_second_balancer_from_a_stale_cache_is_not_left_to_chance() {
    let rule = "endpoint-stable";
    let output = Trial::new(Mistake::FindsBalancerByEndpoint, &["--only", rule]).run_alone(|_| ());
    assert_verdicts(&output, &[rule], &[]);
    assert!(output.out.contains("/stale-"), "{output:?}");
}

#[test]
fn starting_a_stopped_instance_counts_as_noticing() {
    let rules = ["notices-stop", "recovers-after-start"];
    assert_verdicts(
        &on_shared(Mistake::RestartsStopped, &rules.join(","), &["REACT"]),
        &[],
        &rules,
    );
}

#[test]
fn the_zone_at_the_cloud_counts_over_the_one_that_is_reported() {
    let rule = "machine-failure-domain";
    assert_verdicts(
        &on_shared(Mistake::MisreportsDomain, rule, &[]),
        &[rule],
        &[],
    );
}

#[test]
fn what_a_removed_instance_leaves_behind_is_found() {
    let output = on_shared(
        Mistake::LeaksAddressOfLostInstance,
        "no-leaked-resources",
        &["DELETE"],
    );
    assert_verdicts(&output, &["no-leaked-resources"], &[]);
    let remaining = output.json()["remaining"].to_string();
    assert!(
        remaining.starts_with("[\"resource ip-conformance-removal-") && !remaining.contains(','),
        "{remaining}"
    );
}

#[test]
fn an_object_that_outlasts_its_clean_up_and_then_goes_does_not_skip_the_rules_on_leaks() {
    let rules = ["cluster-pause", "no-leaked-resources"];
    let output = on_shared(
        Mistake::DeletesOneClusterLate,
        &rules.join(","),
        &["DELETE"],
    );
    assert_verdicts(&output, &[], &rules);
    assert_eq!(output.json()["remaining"], serde_json::json!([]));
}

#[test]
fn destroying_an_instance_in_a_move_fails_without_strict() {
    let mut trial = Trial::lenient(Mistake::DeletesOnMove, &["--only", "move-*"]);
    let output = trial.start_shared().finish();
    assert_eq!(
        (output.code, output.with("fail")),
        (1, vec!["move-spares-instance".to_owned()])
    );
}

#[test]
fn a_schema_with_no_conditions_is_one_failure_and_drift_is_read_from_failure_reason() {
    let only = "*condition*,machine-explains-wait,notices-removal";
    let (mut trial, folder) = edited("", "", Mistake::SetsFailureReason, &["--only", only]);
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
fn as_kubebuilder(mistake: Mistake, only: &str, args: &str) -> Output {
    let port = capi_testbed::free_port().unwrap();
    let (mut trial, folder) = edited("", "", mistake, &["--only", only]);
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
fn a_kubebuilder_manager_starts_as_it_is_and_gets_the_node_that_it_waits_for() {
    let rules = ["machine-provisions", "restart-changes-nothing"];
    let args = "--leader-elect, --webhook-cert-path=/tmp/not-here";
    assert_verdicts(
        &as_kubebuilder(Mistake::WaitsForNode, &rules.join(","), args),
        &[],
        &rules,
    );
}

#[test]
fn an_older_kubebuilder_manager_that_reads_v1beta1_works_and_is_told_so() {
    let output = as_kubebuilder(
        Mistake::ReadsV1beta1,
        "machine-provisions,manager-reads-v1beta2",
        "",
    );
    assert_verdicts(&output, &["manager-reads-v1beta2"], &["machine-provisions"]);
    assert!(
        output
            .out
            .contains("v1beta1 of clusters.cluster.x-k8s.io, machines.cluster.x-k8s.io")
    );
}
