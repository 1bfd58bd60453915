//! Pools of other shapes than the toy's own, and configs with none.

use crate::{
    harness::{Trial, edited},
    run::strings,
    support::Output,
    toy::Mistake,
    verdicts::assert_verdicts,
};

fn not_applicable(output: &Output) -> Vec<String> {
    let report = output.json();
    let rules = report["notApplicable"].as_array().unwrap().iter();
    rules
        .map(|rule| rule["id"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn with_no_sample_the_pool_rules_do_not_apply_and_strict_passes() {
    let output = Trial::new(Mistake::PoolNeverReady, &["--only", "pool-*"])
        .start_shared()
        .finish();
    assert_verdicts(&output, &[], &[]);
    assert_eq!(output.with("skip"), [""; 0]);
    assert!(not_applicable(&output).contains(&"pool-provisions".to_owned()));
    assert!(output.out.contains("give a sample as `machinePool`"));
}

#[test]
fn a_pool_with_no_machines_passes_within_a_cap_of_three() {
    let mut trial = Trial::with_pools(Mistake::PoolHasNoMachines, &["--only", "pool-*"]);
    trial.command.env("MAX_MACHINES", "3");
    let output = trial.start_shared().finish();
    assert_eq!(output.code, 0, "{output:?}");
    assert_eq!(output.with("skip"), [""; 0]);
    assert_eq!(
        not_applicable(&output),
        ["pool-machines", "pool-machine-deletes"]
    );
    assert_eq!(trial.instances(), [""; 0]);
}

#[test]
fn a_lost_member_may_come_back_under_its_id() {
    let rules = ["pool-drops-lost-member", "pool-replaces-lost-member"];
    let mut trial = Trial::with_pools(Mistake::PoolReusesIds, &["--only", &rules.join(",")]);
    assert_verdicts(&trial.start_shared().finish(), &[], &rules);
}

#[test]
fn a_list_that_is_not_the_cloud_fails_in_either_direction() {
    let rule = "pool-list-matches-cloud";
    let start = |mistake| {
        let mut trial = Trial::with_pools(mistake, &["--only", rule]);
        trial.command.env("REACT", "10s");
        trial.start_shared();
        trial
    };
    for (mut trial, seen) in [
        (
            start(Mistake::PoolHidesSpare),
            "-spare was booted beyond those in its list",
        ),
        (
            start(Mistake::PoolListsOtherIds),
            "these are no live instance: toy://",
        ),
    ] {
        let output = trial.finish();
        assert_verdicts(&output, &[rule], &[]);
        assert!(output.out.contains(seen), "{output:?}");
    }
}

#[test]
fn a_replacement_counts_only_if_the_cloud_has_it() {
    let rule = "pool-replaces-lost-member";
    let mut trial = Trial::with_pools(Mistake::PoolListsPhantom, &["--only", rule]);
    trial.command.env("REACT", "10s");
    let output = trial.start_shared().finish();
    assert_verdicts(&output, &[rule], &[]);
    assert!(
        output.out.contains("no live instance: toy://phantom"),
        "{output:?}"
    );
}

#[test]
fn a_deleted_machine_must_take_its_own_member_and_not_the_newest() {
    let rule = "pool-machine-deletes";
    let mut trial = Trial::with_pools(Mistake::MemberRemovesNewest, &["--only", rule]);
    trial.command.env("DELETE", "20s");
    let output = trial.start_shared().finish();
    assert_verdicts(&output, &[rule], &[]);
    assert!(output.out.contains("are still at the cloud"), "{output:?}");
}

#[test]
fn a_move_is_judged_on_the_members_own_objects_too() {
    let rule = "pool-move-spares-members";
    let mut trial = Trial::with_pools(Mistake::MemberDeletesOnMove, &["--only", rule]);
    assert_verdicts(&trial.start_shared().finish(), &[rule], &[]);
}

#[test]
fn a_group_that_outlives_its_pool_is_a_leak() {
    let rule = "no-leaked-resources";
    let mut trial = Trial::with_pools(Mistake::PoolLeavesGroup, &["--only", rule]);
    trial.command.env("DELETE", "20s");
    let output = trial.start_shared().finish();
    assert_verdicts(&output, &[rule], &[]);
    let remaining = output.json()["remaining"].clone();
    let is_group = |line: &&str| line.starts_with("resource ") && line.contains("-pool-");
    assert!(strings(&remaining).iter().all(is_group), "{remaining}");
}

#[test]
fn a_bad_sample_pool_is_refused_with_its_place() {
    let sample =
        "machinePool: {apiVersion: infrastructure.cluster.x-k8s.io/v1, kind: ToyMachinePool";
    for (lines, cause) in [
        (
            "machinePool: {spec: {}}".to_owned(),
            "needs an apiVersion and a kind",
        ),
        (
            "machinePoolSpec: {failureDomains: [a]}".to_owned(),
            "needs a sample in machinePool",
        ),
        (
            format!("{sample}}}\nmachinePoolSpec: {{replicas: 9}}"),
            "take out replicas",
        ),
        (format!("{sample}s}}"), "there is no CRD"),
        (
            format!("{sample}, spec: {{clod: a}}}}"),
            "refuses the sample ToyMachinePool",
        ),
    ] {
        let lines = format!("{lines}\nmachineChange:");
        let (mut trial, _folder) = edited(
            "machineChange:",
            &lines,
            Mistake::None,
            &["--only", "pool-*"],
        );
        let output = trial.start_shared().finish();
        let said = format!("{}{}", output.err, output.out);
        assert!(
            output.code == 2 && said.contains(cause) && said.contains("toy.yaml:"),
            "{output:?}"
        );
    }
}
