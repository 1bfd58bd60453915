//! Faults of the harness, its config and what it starts: exit code 2, never the provider's failure.

use std::{fs, process::Command, time::Duration};

use crate::{
    harness::{Trial, edited, poll},
    run::{assert_refused, strings},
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
#[ignore = "slow"]
fn an_api_server_that_is_killed_is_no_failure_of_the_provider() {
    let mut trial = Trial::new(
        &[Mistake::HangsOnControlPlane],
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
#[ignore = "slow"]
fn a_side_helper_that_exits_ends_the_run_after_the_clean_up() {
    let helper = r#"helpers:
- command: [sh, -c, 'until [ -n "$$(ls "$0")" ]; do sleep 0.1; done; echo tired', "${CLOUD}"]"#;
    let only = ["--only", "machine-control-plane"];
    let (mut trial, _folder) = edited("helpers:", helper, &[Mistake::HangsOnControlPlane], &only);
    let output = trial.run_alone(|_| ());
    assert_refused(&output, "tired");
    assert_cleaned_up_and_blameless(&trial, &output);
}

#[test]
#[ignore = "slow"]
fn a_second_interrupt_ends_a_run_whose_list_hangs_and_leaves_no_child() {
    // It answers until there is an instance. Then it hangs, in a child of its own, even if the clean-up removes the instance.
    let list = r#"  list: [sh, -c, '[ -z "$$(ls "$0")" ] && [ ! -e "$0/.hung" ] || { sleep 900 & echo $! >> "$0/.hung"; wait; }', "${CLOUD}"] #"#;
    let (mut trial, _folder) = edited("  list: [sh,", list, &[], &["--only", "machine-provisions"]);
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
#[ignore = "slow"]
fn a_manager_that_asks_for_what_is_not_served_stops_the_run_and_its_logs_are_kept() {
    let logs = tempfile::tempdir().unwrap();
    let mut trial = Trial::new(
        &[Mistake::WatchesUnserved],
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
#[ignore = "slow"]
fn more_instances_than_max_machines_stop_the_run() {
    let mut trial = Trial::new(
        &[Mistake::CreatesSpare],
        &["--only", "quiet-at-rest", "--var", "MAX_MACHINES=2"],
    );
    for name in ["from-before", "the-run"] {
        fs::write(trial.cloud().join(name), "running").unwrap();
    }
    trial.command.env("DELETE", "5s");
    let output = trial.start_shared().finish();
    assert_refused(&output, "new instances are alive, and maxMachines is 2");
}

#[test]
#[ignore = "slow"]
fn a_list_is_read_by_its_byte_order_mark_and_other_bytes_are_refused_with_the_fix() {
    let run = |printed: &str| {
        let list = format!("  list: [printf, '{printed}'] #");
        let (mut trial, _folder) =
            edited("  list: [sh,", &list, &[], &["--only", "cluster-finalizer"]);
        trial.start_shared().finish()
    };
    assert_eq!(run(r"\377\376[\000]\000").code, 0);
    assert_refused(
        &run(r"[\000]\000"),
        "instances.list printed what is not text; make it print UTF-8",
    );
}

#[test]
#[ignore = "slow"]
fn a_timeout_while_the_harness_is_starved_is_no_failure_of_the_provider() {
    let arguments = ["--only", "cluster-provisions", "--var", "PROVISION=3s"];
    let mut trial = Trial::new(&[Mistake::ClusterNeverProvisions], &arguments);
    trial.start_shared();
    poll(PATIENCE, || {
        trial.progress().contains("scenarios:").then_some(())
    })
    .unwrap();
    let pid = trial.pid().to_string();
    // These sleeps are the fault: it gets a tenth of each second.
    while !trial.ended() {
        signal("-STOP", &pid);
        std::thread::sleep(Duration::from_millis(900));
        signal("-CONT", &pid);
        std::thread::sleep(Duration::from_millis(100));
    }
    let output = trial.finish();
    assert_refused(&output, "the host was overloaded");
    assert_cleaned_up_and_blameless(&trial, &output);
}
