use std::{collections::HashSet, os::unix::process::ExitStatusExt, path::Path, process::Command};

use anyhow::{Context, ensure};
use capi_testbed::{Process, Program, Scratch, Signal, free_port, wait_for};

use crate::fixtures::TIMEOUT;

fn ps(pid: u32, column: &str) -> String {
    let output = Command::new("ps")
        .args(["-o", &format!("{column}="), "-p", &pid.to_string()])
        .output()
        .unwrap();
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

pub fn is_running(pid: u32) -> bool {
    ps(pid, "stat")
        .chars()
        .next()
        .is_some_and(|state| state != 'Z')
}

fn shell(scratch: &Scratch, script: &str) -> Process {
    Program::new("/bin/sh")
        .args(["-c", script])
        .spawn(scratch.path().join("log"))
        .unwrap()
}

/// The rest of the first whole line that has `prefix`.
pub async fn logged(process: &Process, prefix: &str) -> String {
    let find = || async {
        Ok(process
            .log()
            .split_once(prefix)
            .and_then(|(_, rest)| rest.split_once('\n'))
            .context("no")?
            .0
            .into())
    };
    wait_for(prefix, TIMEOUT, find)
        .await
        .with_context(|| process.log_tail())
        .unwrap()
}

#[tokio::test]
async fn a_process_can_be_frozen_ended_and_restarted() {
    let scratch = Scratch::new().unwrap();
    let process = shell(
        &scratch,
        "trap 'exit 7' TERM; echo up; while :; do sleep 1; done",
    );
    logged(&process, "up").await;
    assert_ne!(
        ps(process.pid(), "pgid"),
        ps(std::process::id(), "pgid"),
        "Ctrl-C would reach it"
    );
    process.signal(Signal::Stop).unwrap();
    let frozen = || async {
        ps(process.pid(), "stat")
            .starts_with('T')
            .then_some(())
            .context("awake")
    };
    wait_for("the freeze", TIMEOUT, frozen).await.unwrap();
    process.signal(Signal::Cont).unwrap();
    process.signal(Signal::Term).unwrap();
    assert_eq!(process.wait_exit(TIMEOUT).await.unwrap().code(), Some(7));

    process.restart().unwrap();
    wait_for("a second life", TIMEOUT, || async {
        process
            .log()
            .matches("up\n")
            .nth(1)
            .map(drop)
            .context("one")
    })
    .await
    .unwrap();
    process.signal(Signal::Kill).unwrap();
    assert_eq!(process.wait_exit(TIMEOUT).await.unwrap().signal(), Some(9));
}

#[tokio::test]
async fn a_wait_on_a_process_that_exits_ends_with_its_log() {
    let scratch = Scratch::new().unwrap();
    let process = shell(&scratch, "echo no such flag >&2; exit 2");
    let error = process
        .wait_for_port(free_port().unwrap(), TIMEOUT)
        .await
        .unwrap_err()
        .to_string();
    assert!(
        error.contains("exit status: 2") && error.ends_with("no such flag"),
        "{error}"
    );
}

/// Its owner is this same test, run again as a child.
#[tokio::test]
async fn children_grandchildren_and_folders_go_when_their_owner_is_killed() {
    if std::env::var_os("BE_THE_OWNER").is_some() {
        let scratch = Scratch::new().unwrap();
        let process = shell(&scratch, "sleep 600 & echo grandchild $!; wait");
        let grandchild = logged(&process, "grandchild ").await;
        process.signal(Signal::Stop).unwrap();
        println!(
            "owns {} {grandchild} {}",
            process.pid(),
            scratch.path().display()
        );
        return std::future::pending().await;
    }
    let scratch = Scratch::new().unwrap();
    let owner = Program::new(std::env::current_exe().unwrap())
        .args(["--nocapture", "when_their_owner_is_killed"]);
    let owner = owner
        .env("BE_THE_OWNER", "1")
        .env_remove("TESTBED_KEEP")
        .spawn(scratch.path().join("log"))
        .unwrap();
    let owned = logged(&owner, "owns ").await;
    let [child, grandchild, folder] = owned.splitn(3, ' ').collect::<Vec<_>>()[..] else {
        panic!("{owned}")
    };
    let left = || {
        [
            is_running(child.parse().unwrap()),
            is_running(grandchild.parse().unwrap()),
            Path::new(folder).exists(),
        ]
    };
    assert_eq!(left(), [true; 3]);
    owner.kill();
    let gone = || async {
        ensure!(left() == [false; 3], "{:?}", left());
        Ok(())
    };
    wait_for("all to go", TIMEOUT, gone).await.unwrap();
}

#[test]
fn no_port_is_given_twice() {
    let threads = [(); 4].map(|()| std::thread::spawn(|| [(); 40].map(|()| free_port().unwrap())));
    let ports: HashSet<u16> = threads
        .into_iter()
        .flat_map(|thread| thread.join().unwrap())
        .collect();
    assert_eq!(ports.len(), 160);
}
