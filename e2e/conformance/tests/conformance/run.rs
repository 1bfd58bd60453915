//! `run` when things go wrong, and what it leaves behind.

use std::{fs, process::Command, time::Duration};

use serde_json::Value;

use crate::{
    harness::{Trial, edit_components, edited, poll, shared},
    support::{Output, call, rules_of, toy},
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
            "quiet: 1s",
            "quite: 1s",
            "timeouts.quite: unknown field `quite`",
        ),
        (
            "quiet: 1s",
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
        (
            "cloud: mock",
            "cloud: fake",
            "cloud: unknown variant `fake`, expected `mock` or `real`",
        ),
        (
            "machineChange: {size: large}",
            "manifests: [absent.yaml]",
            "",
        ),
    ] {
        let (mut trial, _folder) = edited(from, to, &[], &[]);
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
fn nothing_starts_until_the_config_says_which_cloud_it_is() {
    let ran = "list: [sh, -c, 'touch \"$0/ran\"', \"${CLOUD}\"] #";
    let (mut trial, folder) = edited("list: [sh,", ran, &[], &[]);
    let path = folder.path().join("toy.yaml");
    fs::write(
        &path,
        fs::read_to_string(&path)
            .unwrap()
            .replace("cloud: mock", ""),
    )
    .unwrap();
    let output = trial.run_alone(|_| ());
    assert_refused(&output, "Add `cloud: mock`");
    assert_refused(
        &output,
        "about 90 clusters and 70 machines at the real one, 64 machines at a time",
    );
    assert!(trial.instances().is_empty() && !output.err.contains("starting"));
}

#[test]
fn the_rules_of_lint_get_the_same_verdicts_in_a_run() {
    let components = toy("infrastructure-components.yaml");
    let only = Vec::from_iter(rules_of("lint")).join(",");
    let ran = Trial::new(&[], &["--only", &only]).run_alone(|_| ());
    let linted = call(&[
        "lint",
        "-o",
        "json",
        components.to_str().unwrap(),
        toy("metadata.yaml").to_str().unwrap(),
    ]);
    assert!(ran.with("pass").contains(&"variables-valid".to_owned()));
    assert_eq!(ran.json()["results"], linted.json()["results"]);
}

#[test]
fn the_environment_fills_only_what_the_config_asks_it_for() {
    // Cargo sets these for every test.
    let folder = tempfile::tempdir().unwrap();
    let text = "components: components.yaml
variables: {CARGO_PKG_NAME: own, CARGO_PKG_VERSION: '${CARGO_PKG_VERSION}'}
# ${CARGO_MANIFEST_DIR}
cluster: {apiVersion: a/v1, kind: A}
machine: {apiVersion: a/v1, kind: B, spec: {a: '${CARGO_PKG_NAME}', b: '${CARGO_PKG_LICENSE}'}}";
    let components = "{kind: A, data: ['${CARGO_PKG_NAME}', '${CARGO_PKG_VERSION}', '${CARGO_MANIFEST_DIR:=unset}']}";
    fs::write(folder.path().join("config.yaml"), text).unwrap();
    fs::write(folder.path().join("components.yaml"), components).unwrap();
    let config =
        capi_conformance::config::Config::load(&folder.path().join("config.yaml"), &[]).unwrap();
    assert_eq!(
        config.machine("n", "m", "c", None).infra["spec"],
        serde_json::json!({"a": "own", "b": env!("CARGO_PKG_LICENSE")})
    );
    assert_eq!(
        config.components().unwrap()[0].value["data"],
        serde_json::json!(["own", env!("CARGO_PKG_VERSION"), "unset"])
    );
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
#[ignore = "slow"]
fn a_typo_in_a_sample_stops_the_run_before_it_makes_anything() {
    let (mut trial, _folder) = edited("size: small", "sise: small", &[], &[]);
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
#[ignore = "slow"]
fn a_manager_that_never_gets_ready_ends_the_run_with_its_log() {
    let (mut trial, folder) = edited(
        "'TOY_ARGUMENTS=",
        &format!("'echo refused: {TOKEN}; exit 7; TOY_ARGUMENTS="),
        &[],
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
        "The harness added --kubeconfig, --health-addr, --leader-elect. List a flag under `manager.without`",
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
#[ignore = "slow"]
fn a_manager_that_exits_is_started_again_only_to_clean_up() {
    let mut trial = Trial::new(&[Mistake::CrashesOnce], &["--only", "machine-provisions"]);
    let output = trial.run_alone(|_| ());
    assert_refused(&output, "giving up, with the token [secret]");
    assert_eq!(
        (strings(&output.json()["remaining"]), trial.instances()),
        (vec![], vec![])
    );
}

#[test]
#[ignore = "slow"]
fn an_interrupt_deletes_what_the_run_made() {
    let mut trial = Trial::new(&[], &["--only", "machine-*"]);
    let output = trial.run_alone(|trial| {
        poll(Duration::from_secs(300), || {
            (trial.instances().len() >= 5).then_some(())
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
#[ignore = "slow"]
fn what_cannot_be_deleted_is_listed_and_other_instances_are_spared() {
    let (mut trial, _folder) = edited(
        "  remove: [rm,",
        "  # [",
        &[Mistake::KeepsFinalizer],
        &["--only", "machine-deletes"],
    );
    trial.command.env("DELETE", "5s");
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
#[ignore = "slow"]
fn a_provider_that_is_stuck_without_its_credentials_gets_them_back_and_its_failure_can_be_waived() {
    let waiver = "waive: {delete-everything-at-once: it holds no Secret yet}";
    let (mut trial, _folder) = edited(
        "machineChange: {size: large}",
        waiver,
        &[Mistake::NeedsSecretToDelete],
        &["--only", "delete-everything*", "--strict"],
    );
    trial.command.env("DELETE", "5s");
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
#[ignore = "slow"]
fn the_cap_on_machines_holds_and_a_rule_that_lacks_something_is_skipped() {
    let only = "machine-provisions,template-clones,machine-pause,template-dry-run,flag-namespace";
    let (mut trial, _folder) = edited(
        "machineChange: {size: large}",
        "",
        &[],
        &["--only", only, "--strict", "--var", "MAX_MACHINES=1"],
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
        (1, 2, 2),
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
#[ignore = "slow"]
fn a_rule_whose_preconditions_fail_is_no_success() {
    let mut trial = Trial::new(
        &[Mistake::ClusterNeverProvisions],
        &["--only", "machine-pause", "--var", "PROVISION=2s"],
    );
    let output = trial.start_shared().finish();
    assert_refused(&output, "the selected rules depend on cluster-provisions");
    assert_eq!(output.with("skip"), ["machine-pause"]);
}

#[test]
#[ignore = "slow"]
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
        let (mut trial, _folder) = edited("machineChange:", &lines, &[], &["--only", "pool-*"]);
        let output = trial.start_shared().finish();
        let said = format!("{}{}", output.err, output.out);
        assert!(
            output.code == 2 && said.contains(cause) && said.contains("toy.yaml:"),
            "{output:?}"
        );
    }
}

fn not_applicable(output: &Output) -> Vec<String> {
    let report = output.json();
    let rules = report["notApplicable"].as_array().unwrap().iter();
    rules
        .map(|rule| rule["id"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
#[ignore = "slow"]
fn with_no_sample_the_pool_rules_do_not_apply_and_strict_passes() {
    let mut trial = Trial::new(
        &[Mistake::PoolNeverReady],
        &["--only", "pool-*", "--strict"],
    );
    let output = trial.start_shared().finish();
    assert_eq!(
        (output.code, &output.json()["results"]),
        (0, &serde_json::json!([]))
    );
    assert!(not_applicable(&output).contains(&"pool-provisions".to_owned()));
    assert!(output.out.contains("give a sample as `machinePool`"));
}

#[test]
#[ignore = "slow"]
fn a_pool_with_no_machines_passes_within_a_cap_of_three() {
    let mut trial = Trial::with_pools(
        &[Mistake::PoolHasNoMachines],
        &["--only", "pool-*", "--strict"],
    );
    trial.command.env("MAX_MACHINES", "3");
    // The shared cluster has no garbage collector, which a foreground deletion needs.
    let output = trial.run_alone(|_| ());
    assert_eq!(output.code, 0, "{output:?}");
    assert_eq!(output.with("skip"), [""; 0]);
    assert_eq!(
        not_applicable(&output),
        ["pool-machines", "pool-machine-deletes"]
    );
    assert_eq!(trial.instances(), [""; 0]);
}
