//! The benchmark, small and on debug builds. It checks counts, never a time.
#![cfg(target_os = "linux")]

use std::fs;
use std::path::Path;

use acme_e2e::bench::results::{Results, Role, Scenario};
use acme_e2e::bench::{self, Options};
use acme_e2e::root;
use capi_testbed::{Profile, Scratch, build_binaries};
use clap::Parser;

use crate::scene::*;

async fn bench(arguments: &[&str]) -> Result<()> {
    bench::run(&Options::try_parse_from(["bench"].iter().chain(arguments))?).await
}

async fn bench_debug_builds(arguments: &[&str], output: &Path) -> Result<Results> {
    let programs = build_binaries(root(), Profile::Dev)?.path("acme-manager")?;
    let paths = [
        format!("--programs={}", programs.with_file_name("").display()),
        format!("--output={}", output.display()),
    ];
    bench(&[arguments, &[&paths[0], &paths[1]]].concat()).await?;
    Results::read(output)
}

#[tokio::test]
#[ignore = "slow"]
async fn a_machine_costs_three_writes_and_a_settled_fleet_none() -> Result<()> {
    let scratch = Scratch::new()?;
    let output = scratch.path().join("results.json");
    let small = [
        "--machines=10",
        "--clusters=2",
        "--runs=1",
        "--arg=Acme=--sync-period=2s",
    ];
    let results = bench_debug_builds(&small, &output).await?;
    let [floor, acme] =
        [Role::Floor, Role::Acme].map(|role| &results.first(Scenario::Fleet, role).unwrap().phases);
    let patches = json!({"acmemachines": 20, "acmemachines/status": 10});
    assert_eq!(json!(floor.provision.requests["patch"]), patches);
    assert_eq!(json!(acme.provision.requests["patch"]), patches);
    assert_eq!(
        (
            acme.provision.writes(),
            acme.provision.events(),
            acme.provision.conflicts
        ),
        (30, 10, 0)
    );
    assert_eq!(acme.provision.cloud_calls[&Operation::CreateInstance], 10);
    // A manager that starts must learn how far reads lag, before it can take in a list.
    assert_eq!(acme.restart.cloud_calls[&Operation::GetAccount], 1);
    for (quiet, calls) in [(&acme.rest, 0), (&acme.restart, 1)] {
        assert_eq!(
            (
                quiet.writes(),
                quiet.events(),
                quiet.cloud_calls_but_lists()
            ),
            (0, 0, calls)
        );
        assert!(quiet.cloud_calls[&Operation::ListInstances] > 0);
    }
    assert_eq!((floor.delete.writes(), acme.delete.writes()), (10, 10));
    assert_eq!(acme.delete.cloud_calls[&Operation::TerminateInstance], 10);
    assert!(fs::read_to_string(output.with_extension("svg"))?.contains(">Acme<"));
    Ok(())
}

/// The run itself fails unless the cloud and the AcmeMachines agree with the pools after each step.
#[tokio::test]
#[ignore = "slow"]
async fn pools_scale_up_roll_and_end_with_one_removal_for_each_member() -> Result<()> {
    let scratch = Scratch::new()?;
    let output = scratch.path().join("results.json");
    let results = bench_debug_builds(&["--pools=10", "--runs=1"], &output).await?;
    let large = &results.pool_runs[1];
    for step in [&large.roll, &large.scale_to_zero] {
        assert_eq!(step.phase.cloud_calls[&Operation::RemoveMember], 10);
    }
    assert!(bench::tables(&results).contains("| 1 × 10 members, surge 1 |"));
    Ok(())
}

/// The run itself fails unless the cloud launched four instances for each cluster, and has none left.
#[tokio::test]
#[ignore = "needs CAPI_PROGRAMS"]
async fn whole_clusters_come_up_and_go_under_real_capi() -> Result<()> {
    let scratch = Scratch::new()?;
    let output = scratch.path().join("results.json");
    let results = bench_debug_builds(&["--whole-clusters=2", "--runs=1"], &output).await?;
    let [run] = &results.whole_runs[..] else {
        panic!("expected one run, and no floor");
    };
    assert_eq!((run.role, run.clusters), (Role::Acme, 2));
    assert!(bench::tables(&results).contains("| 2 whole clusters "));
    Ok(())
}

#[test]
fn acme_is_compared_with_the_floor_of_its_own_round_less_the_drivers_writing() -> Result<()> {
    let mut results = Results::read(&root().join("docs/performance.json"))?;
    results.host.cores = 2;
    let like = |role, seconds, driver| {
        let mut run = results.first(Scenario::Fleet, role).unwrap().clone();
        run.provision_seconds = seconds;
        run.phases.provision.cpu_seconds.driver = driver;
        run
    };
    // The host slows down and speeds up again. The medians alone would give 22 / 21.
    let rounds = [(11.0, 12.0), (41.0, 60.0), (21.0, 22.0)];
    let runs =
        rounds.map(|(floor, acme)| [like(Role::Floor, floor, 3.0), like(Role::Acme, acme, 1.0)]);
    results.runs = runs.concat();

    let target = &bench::targets::targets(&results)[0];
    let ratio = target.measured.unwrap();
    assert_eq!((ratio.low, ratio.median, ratio.high), (1.1, 1.2, 1.5));
    assert_eq!(target.is_met(), Some(false));
    Ok(())
}

#[tokio::test]
async fn wrong_flags_are_refused_before_anything_is_built() {
    for (arguments, expected) in [
        (
            &["--machines=2", "--clusters=3"][..],
            "no more --clusters than --machines",
        ),
        (&["--peer=Acme=a.yaml"], "the name Acme is taken"),
        (
            &["--arg=CAPD=--v=1"],
            "--arg is for CAPD, but the managers are: Acme",
        ),
        (&["--peer=CAPD=absent.yaml"], "absent.yaml"),
        (&["--output=results.svg"], "ends in .json"),
        (
            &["--from=Cargo.toml"],
            "is not what `cargo dev bench --output` writes",
        ),
    ] {
        let error = format!("{:#}", bench(arguments).await.unwrap_err());
        assert!(error.contains(expected), "{error}");
    }
}
