//! Faults of the harness, its config and what it starts: exit code 2, never the provider's failure.

use std::{fs, process::Command, time::Duration};

use crate::{
    harness::{Trial, edited, poll},
    run::{TOKEN, assert_refused, strings},
    support::Output,
    toy::Mistake,
};

const PATIENCE: Duration = Duration::from_secs(300);

fn signal(name: &str, pid: &str) -> bool {
    let output = Command::new("kill").args([name, pid]).output().unwrap();
    output.status.success()
}

/// The child of the run whose command line has this text.
fn child(trial: &Trial, text: &str) -> String {
    let found = Command::new("pgrep")
        .args(["-P", &trial.pid().to_string(), "-f", text])
        .output();
    String::from_utf8(found.unwrap().stdout)
        .unwrap()
        .trim()
        .to_owned()
}

fn wait_for_an_instance(trial: &Trial) {
    poll(PATIENCE, || trial.instances().pop()).unwrap();
}

#[track_caller]
fn assert_cleaned_up_and_blameless(trial: &Trial, output: &Output) {
    assert_eq!(output.with("fail"), [""; 0], "{}", output.out);
    assert_eq!(
        strings(&output.json()["remaining"]),
        [""; 0],
        "{}",
        output.err
    );
    assert_eq!(trial.instances(), [""; 0]);
}

#[test]
fn an_api_server_that_is_killed_is_no_failure_of_the_provider() {
    let mut trial = Trial::new(
        Mistake::HangsOnControlPlane,
        &["--only", "machine-control-plane"],
    );
    let output = trial.run_alone(|trial| {
        wait_for_an_instance(trial);
        assert!(signal("-KILL", &child(trial, "kube-apiserver --etcd")));
    });
    assert_refused(&output, "kube-apiserver ended");
    assert_cleaned_up_and_blameless(&trial, &output);
}

#[test]
fn a_side_helper_that_exits_ends_the_run_after_the_clean_up() {
    let helper = r#"helpers:
- command: [sh, -c, 'until [ -n "$$(ls "$0")" ]; do sleep 0.1; done; echo tired', "${CLOUD}"]"#;
    let only = ["--only", "machine-control-plane"];
    let (mut trial, _folder) = edited("helpers:", helper, Mistake::HangsOnControlPlane, &only);
    let output = trial.run_alone(|_| ());
    assert_refused(&output, "tired");
    assert_cleaned_up_and_blameless(&trial, &output);
}

#[test]
fn a_second_interrupt_ends_a_run_whose_list_hangs_and_leaves_no_child() {
    // It answers until there is an instance. Then it hangs, in a child of its own, even if the clean-up removes the instance.
    let list = r#"  list: [sh, -c, '[ -z "$$(ls "$0")" ] && [ ! -e "$0/.hung" ] || { sleep 900 & echo $! >> "$0/.hung"; wait; }', "${CLOUD}"] #"#;
    let (mut trial, _folder) = edited(
        "  list: [sh,",
        list,
        Mistake::None,
        &["--only", "machine-provisions"],
    );
    let hung = trial.cloud().join(".hung");
    trial.start_shared();
    poll(PATIENCE, || hung.exists().then_some(())).unwrap();
    let pid = trial.pid().to_string();
    // Far less than the two minutes of `timeouts.start`, after which the list would end by itself.
    let ended = poll(Duration::from_secs(60), || {
        signal("-INT", &pid);
        trial.ended().then_some(())
    });
    assert!(ended.is_some(), "{}", trial.progress());
    let output = trial.finish();
    assert_refused(&output, "interrupted");
    assert!(
        output.out.contains("instances: they could not be listed"),
        "{}",
        output.out
    );
    for pid in fs::read_to_string(hung).unwrap().lines() {
        let state = || {
            Command::new("ps")
                .args(["-o", "stat=", "-p", pid])
                .output()
                .unwrap()
                .stdout
        };
        let is_dead = || {
            state()
                .trim_ascii()
                .first()
                .is_none_or(|state| *state == b'Z')
        };
        assert!(poll(PATIENCE, || is_dead().then_some(())).is_some());
    }
}

#[test]
fn a_manager_that_asks_for_what_is_not_served_stops_the_run_and_its_logs_are_kept() {
    let logs = tempfile::tempdir().unwrap();
    let mut trial = Trial::new(
        Mistake::WatchesUnserved,
        &["--logs", logs.path().to_str().unwrap()],
    );
    let output = trial.run_alone(|_| ());
    assert_refused(
        &output,
        "asks for Gadget in gadgets.example.com/v1, which the testbed does not serve",
    );
    assert_eq!(output.with("fail"), [""; 0]);
    let log = fs::read_to_string(logs.path().join("manager.log")).unwrap();
    assert!(log.contains("no matches for kind"), "{log}");
}

#[test]
fn logs_and_objects_are_kept_without_secrets_and_a_failure_quotes_whole_errors_first() {
    let logs = tempfile::tempdir().unwrap();
    let arguments = [
        "--only",
        "machine-addresses",
        "--logs",
        logs.path().to_str().unwrap(),
    ];
    let output = Trial::new(Mistake::BadAddress, &arguments).run_alone(|_| ());
    let report = output.json();
    let timeline = strings(&report["results"][0]["evidence"][0]["timeline"]);
    let quoted = Vec::from_iter(timeline.iter().skip_while(|line| !line.contains("  log  ")));
    assert!(
        quoted[0].contains("E0101") && quoted[1].ends_with("refused the token [secret]"),
        "{quoted:#?}"
    );

    let kept = fs::read_dir(logs.path())
        .unwrap()
        .map(|entry| fs::read_to_string(entry.unwrap().path()).unwrap());
    let kept = String::from_iter(kept);
    assert!(
        kept.contains("refused the token [secret]") && kept.contains("\"PublicIP\""),
        "{kept}"
    );
    assert!(!kept.contains(TOKEN));
}

#[test]
fn more_instances_than_max_machines_stop_the_run() {
    let mut trial = Trial::new(
        Mistake::CreatesSpare,
        &["--only", "quiet-at-rest", "--var", "MAX_MACHINES=2"],
    );
    for name in ["from-before", "the-run"] {
        fs::write(trial.cloud().join(name), "running").unwrap();
    }
    trial.command.env("DELETE", "10s");
    let output = trial.start_shared().finish();
    assert_refused(&output, "new instances are alive, and maxMachines is 2");
}

#[test]
fn a_list_is_read_by_its_byte_order_mark_and_other_bytes_are_refused_with_the_fix() {
    let run = |printed: &str| {
        let list = format!("  list: [printf, '{printed}'] #");
        let (mut trial, _folder) = edited(
            "  list: [sh,",
            &list,
            Mistake::None,
            &["--only", "cluster-finalizer"],
        );
        trial.start_shared().finish()
    };
    assert_eq!(run(r"\377\376[\000]\000").code, 0);
    assert_refused(
        &run(r"[\000]\000"),
        "instances.list printed what is not text; make it print UTF-8",
    );
}
