//! `run` when things go wrong, and what it leaves behind.

use std::{fs, process::Command, time::Duration};

use serde_json::Value;

use crate::{
    harness::{Trial, edit_components, edited, poll, shared},
    support::{Output, toy},
    toy::Mistake,
};

pub const TOKEN: &str = "hunter2-of-the-toy";

fn line_of(text: &str) -> usize {
    1 + fs::read_to_string(toy("conformance.yaml"))
        .unwrap()
        .lines()
        .position(|line| line.contains(text))
        .unwrap()
}

pub fn strings(list: &Value) -> Vec<&str> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|text| text.as_str().unwrap())
        .collect()
}

#[track_caller]
pub fn assert_refused(output: &Output, cause: &str) {
    assert!(
        output.code == 2 && output.err.contains(cause),
        "{cause}: {}",
        output.err
    );
    assert!(
        !output.err.contains(TOKEN) && !output.out.contains(TOKEN),
        "{output:?}"
    );
}

#[test]
fn a_mistake_in_the_config_is_named_with_its_line() {
    for (from, to, cause) in [
        (
            "maxMachines",
            "maxMachine",
            "maxMachine: unknown field `maxMachine`",
        ),
        (
            "quiet: 2s",
            "quite: 2s",
            "timeouts.quite: unknown field `quite`",
        ),
        (
            "quiet: 2s",
            "quiet: 2",
            "timeouts.quiet: expected a time with a unit",
        ),
        ("${MAX_MACHINES:=64}", "0", "maxMachines: invalid value"),
        (
            "${MAX_MACHINES:=64}",
            TOKEN,
            "maxMachines: invalid type: text",
        ),
        (
            "[rm, \"${CLOUD}/${INSTANCE_ID}\"]",
            "rm -f",
            "instances.remove: expected a list of words",
        ),
        (
            r#"[sh, -c, 'mkdir -p "$0"; ls "$0"', "${CLOUD}/.resources"]"#,
            "[[ls, networks], ls addresses]",
            "resources.list: expected a list of words",
        ),
        (
            "size: small",
            "size: ${SIZE_OF_TOY}",
            "no value for SIZE_OF_TOY",
        ),
        (
            "size: small",
            "size: ${INSTANCE_ID}",
            "no value for INSTANCE_ID",
        ),
        (
            "machineChange: {size: large}",
            "waive: {machine-paws: later}",
            "no rule is called \"machine-paws\"",
        ),
        (
            "machineChange: {size: large}",
            "machineChange: size: large",
            "",
        ),
        (
            "metadata: {name: credentials}",
            "metadata: credentials",
            "metadata, its labels and its annotations must be maps",
        ),
        (
            "command: [sh,",
            "command: [no-such-manager,",
            "no-such-manager is neither beside this program nor on PATH",
        ),
        (
            "{PROXY_PORT: CLOUD_PORT}",
            "{PROXY_PORT: OTHER}",
            "a proxy is `NEW_NAME: PORT_NAME`",
        ),
        ("components: infra", "components: ultra", ""),
    ] {
        let (mut trial, _folder) = edited(from, to, Mistake::None, &[]);
        let output = trial
            .command
            .stdout(std::process::Stdio::piped())
            .stderr(std::process::Stdio::piped())
            .output()
            .unwrap();
        assert_refused(
            &output.into(),
            &format!("toy.yaml:{}: {cause}", line_of(from)),
        );
    }
}

#[test]
fn a_variables_value_stays_one_value() {
    let folder = tempfile::tempdir().unwrap();
    let (path, tricky) = (folder.path().join("config.yaml"), "a #b: [\"c\"]\n$${d}");
    let text = "\u{feff}# ${NOT_SET}\r\nvariables: {SIZE: 1, BOTH: '${SIZE}-${ODD}'}\r\nobjects:\r\ncluster: {apiVersion: a/v1, kind: A}\r\n\
        machine: {apiVersion: a/v1, kind: B, spec: {odd: ${ODD}, both: ${BOTH}, size: ${SIZE}, zero: ${ZERO}, in: ${NAMESPACE}}}\r\n";
    fs::write(&path, text).unwrap();
    let given = [("ODD", tricky), ("ZERO", "010"), ("NAMESPACE", "not this")]
        .map(|(name, value)| (name.to_owned(), value.to_owned()));
    let spec = capi_conformance::config::Config::load(&path, &given)
        .unwrap()
        .machine("here", "m", "c", None)
        .infra["spec"]
        .take();
    assert_eq!(
        spec,
        serde_json::json!({"odd": tricky, "both": format!("1-{tricky}"), "size": 1, "zero": "010", "in": "here"})
    );
}

#[test]
fn a_typo_in_a_sample_stops_the_run_before_it_makes_anything() {
    let (mut trial, _folder) = edited("size: small", "sise: small", Mistake::None, &[]);
    let output = trial.start_shared().finish();
    assert_refused(
        &output,
        &format!(
            "toy.yaml:{}: the API server refuses the sample ToyMachine",
            line_of("kind: ToyMachine") - 2
        ),
    );
    assert!(
        output.err.contains("sise") && trial.instances().is_empty(),
        "{}",
        output.err
    );
}

#[test]
fn a_manager_that_never_gets_ready_ends_the_run_with_its_log() {
    let (mut trial, folder) = edited(
        "'TOY_ARGUMENTS=",
        &format!("'echo refused: {TOKEN}; exit 7; TOY_ARGUMENTS="),
        Mistake::None,
        &[],
    );
    let container = "- name: manager
        readinessProbe: {httpGet: {path: /readyz, port: 9440}}
        env: [{name: LOST, valueFrom: {secretKeyRef: {name: absent, key: a}}}]";
    edit_components(&folder, "- name: manager", container);
    let output = trial.run_alone(|_| ());
    assert_refused(&output, "refused: [secret]");
    assert_refused(&output, "Its command line: ");
    assert_refused(
        &output,
        "The harness added --kubeconfig, --health-addr. List a flag under `manager.without`",
    );
    assert_refused(
        &output,
        "A variable was dropped: LOST comes from the Secret absent",
    );
    assert!(
        output.err.contains("exit status: 7")
            && !output
                .with("pass")
                .contains(&"machine-provisions".to_owned())
    );
}

#[test]
fn a_manager_that_exits_is_started_again_only_to_clean_up() {
    let mut trial = Trial::new(Mistake::CrashesOnce, &["--only", "machine-provisions"]);
    let output = trial.run_alone(|_| ());
    assert_refused(&output, "giving up, with the token [secret]");
    assert_eq!(
        (strings(&output.json()["remaining"]), trial.instances()),
        (vec![], vec![])
    );
}

#[test]
fn an_interrupt_deletes_what_the_run_made() {
    let mut trial = Trial::new(Mistake::None, &[]);
    let output = trial.run_alone(|trial| {
        poll(Duration::from_secs(300), || {
            (trial.instances().len() >= 10).then_some(())
        })
        .unwrap();
        assert!(
            Command::new("kill")
                .args(["-INT", &trial.pid().to_string()])
                .status()
                .unwrap()
                .success()
        );
    });
    assert_refused(&output, "interrupted");
    assert_eq!(
        (
            strings(&output.json()["remaining"]),
            trial.instances(),
            output.with("fail")
        ),
        (vec![], vec![], vec![])
    );
}

#[test]
fn what_cannot_be_deleted_is_listed_and_other_instances_are_spared() {
    let (mut trial, _folder) = edited(
        "  remove: [rm,",
        "  # [",
        Mistake::KeepsFinalizer,
        &["--only", "machine-deletes"],
    );
    trial.command.env("DELETE", "10s");
    fs::write(trial.cloud().join("someone-elses"), "running").unwrap();
    let report = trial.start_shared().finish().json();
    let remaining = strings(&report["remaining"]);
    let starts = [
        "ToyCluster conformance-",
        "ToyMachine conformance-",
        "Namespace conformance-",
        "instance conformance-",
        "resource ip-conformance-",
        "resource cluster-",
    ];
    assert!(
        remaining.len() == starts.len()
            && starts
                .iter()
                .all(|start| remaining.iter().any(|line| line.starts_with(start))),
        "{report:#}"
    );
    assert_eq!(trial.instances().len(), 2);
    let timeline = strings(&report["results"][0]["evidence"][0]["timeline"]).join("\n");
    assert!(
        [
            "providerID toy://",
            "Ready True (Running)",
            "[delete Machine",
            "deleting"
        ]
        .iter()
        .all(|step| timeline.contains(step)),
        "{timeline}"
    );
}

#[test]
fn a_provider_that_is_stuck_without_its_credentials_gets_them_back_and_its_failure_can_be_waived() {
    let waiver = "waive: {delete-everything-at-once: it holds no Secret yet}";
    let (mut trial, _folder) = edited(
        "machineChange: {size: large}",
        waiver,
        Mistake::NeedsSecretToDelete,
        &["--only", "delete-everything*"],
    );
    trial.command.env("DELETE", "10s");
    let output = trial.start_shared().finish();
    assert_eq!(
        (
            output.code,
            output.with("fail").len(),
            &output.json()["results"][0]["waiver"]
        ),
        (0, 1, &"it holds no Secret yet".into())
    );
    assert_eq!(
        (strings(&output.json()["remaining"]), trial.instances()),
        (vec![], vec![])
    );
}

#[test]
fn the_cap_on_machines_holds_and_a_rule_that_lacks_something_is_skipped() {
    let only = "machine-provisions,template-clones,machine-pause,template-dry-run,flag-namespace";
    let (mut trial, _folder) = edited(
        "machineChange: {size: large}",
        "",
        Mistake::None,
        &["--only", only, "--var", "MAX_MACHINES=1"],
    );
    let (mut most, mut namespaces) = (0, std::collections::BTreeSet::new());
    trial.start_shared();
    poll(Duration::from_secs(600), || {
        let instances = trial.instances();
        most = most.max(instances.len());
        namespaces.extend(
            instances
                .iter()
                .map(|id| id.split('.').next().unwrap().to_owned()),
        );
        trial.ended().then_some(())
    });
    let output = trial.finish();
    assert_eq!(
        (most, output.code, output.with("pass").len()),
        (1, 1, 2),
        "{output:?}"
    );
    assert_eq!(output.json()["skippedMust"][0]["id"], "flag-namespace");
    for reason in [
        "needs 2 machines at once, and maxMachines is 1",
        "the config has no machineChange",
        "with --kubeconfig",
    ] {
        assert!(
            output.with("skip").len() == 3 && output.out.contains(reason),
            "{reason}: {}",
            output.out
        );
    }
    for name in namespaces {
        let namespace = serde_json::json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        let now = shared()
            .runtime
            .block_on(shared().objects.get(&namespace))
            .unwrap();
        assert!(
            now.is_none_or(|now| now["status"]["phase"] == "Terminating"),
            "{name} was not deleted"
        );
    }
}

#[test]
fn a_rule_whose_preconditions_fail_is_no_success() {
    let mut trial = Trial::new(
        Mistake::ClusterNeverProvisions,
        &["--only", "machine-pause", "--var", "PROVISION=2s"],
    );
    let output = trial.start_shared().finish();
    assert_refused(&output, "the selected rules depend on cluster-provisions");
    assert_eq!(output.with("skip"), ["machine-pause"]);
}
