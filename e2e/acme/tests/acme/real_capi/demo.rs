//! `cargo dev demo` with `CAPI_PROGRAMS`, as its user sees it from outside its private network.

use capi_testbed::{Profile, Program, Scratch, build_binaries};

use super::*;

#[tokio::test]
#[ignore = "needs CAPI_PROGRAMS"]
async fn the_demo_stays_up_with_commands_that_work_as_pasted_and_only_loopback_open() -> Result<()>
{
    let (scratch, program) = (
        Scratch::new()?,
        build_binaries(acme_e2e::root(), Profile::Dev)?.path("acme-demo")?,
    );
    let demo = Program::new(program)
        .args(["--stay", "--kubernetes=real"])
        .env("CAPI_PROGRAMS", programs());
    let demo = demo.spawn(scratch.path().join("log"))?;
    let commands = demo.wait_until("the commands to paste", ROLLOUT, || async {
        let log = demo.log();
        let (_, commands) = log.split_once("another terminal:").context("not yet")?;
        ensure!(commands.contains("  tail "), "not all");
        Ok(commands.to_owned())
    });
    let script = format!(
        "shopt -s expand_aliases; set -eo pipefail\n{}",
        commands.await?
    );
    let said = run(Command::new("bash")
        .arg(scratch.write("pasted", script)?)
        .env("HOME", scratch.path()))
    .await?;
    for words in [
        " Ready ",
        "Cluster/demo",
        "cluster.cluster.x-k8s.io/second created",
        "demo-md-0 scaled",
    ] {
        assert!(said.contains(words), "{said}");
    }

    let sockets =
        run(Command::new("ss").args(["--listening", "--tcp", "--numeric", "--processes"])).await?;
    let own: Vec<_> = sockets
        .lines()
        .filter(|line| line.contains(&format!("pid={},", demo.pid())))
        .collect();
    assert!(
        own.len() >= 3 && own.iter().all(|line| line.contains(" 127.0.0.1:")),
        "{sockets}"
    );
    Ok(())
}
