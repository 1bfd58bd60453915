//! `cargo dev bench`: one driver against Acme, the API server's floor, and any other provider.

mod chart;
mod driver;
mod floor;
mod meter;
mod pools;
pub mod results;
mod run;
mod system;
mod table;
pub mod targets;
mod whole;

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use capi_testbed::{Profile, build_only};
pub use chart::chart;
use clap::value_parser;
pub use table::tables;
use tokio::time::{Instant, timeout_at};

use self::results::{Host, Results, Role, Scenario, Shape};
use self::system::System;

/// How many machines are timed one at a time.
const IDLE_MACHINES: u32 = 15;

#[derive(clap::Parser)]
#[group(id = "bench")]
pub struct Options {
    /// How many machines to create at once
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u32).range(1..=100_000))]
    machines: u32,
    /// How many clusters to spread them over
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=10_000))]
    clusters: u32,
    /// How often to run each system. They take turns
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u32).range(1..=100))]
    runs: u32,
    /// Also run Acme once with a cluster for every ten machines, and once with ten times the machines
    #[arg(long)]
    scale: bool,
    /// Instead of machines alone, run this many whole clusters under real Cluster API. It needs CAPI_PROGRAMS
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=1000), conflicts_with_all = ["machines", "clusters", "scale"])]
    whole_clusters: Option<u32>,
    /// Instead of machines, scale up, roll and empty Acme's pools: one of N members against one of a tenth of that, and N/10 pools of two against a tenth as many
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(10..=10_000), conflicts_with_all = ["machines", "clusters", "scale", "whole_clusters", "peers"])]
    pools: Option<u32>,
    /// The `maxSurge` of those pools [default: a tenth of a pool's members]
    #[arg(long, value_name = "N", requires = "pools", value_parser = value_parser!(u32).range(1..))]
    max_surge: Option<u32>,
    /// Another provider to measure, from its conformance config file. May be repeated
    #[arg(long = "peer", value_name = "NAME=FILE", value_parser = pair)]
    peers: Vec<(String, String)>,
    /// One more argument for the manager of a peer, or of `Acme`. May be repeated
    #[arg(long = "arg", value_name = "NAME=ARG", value_parser = pair)]
    args: Vec<(String, String)>,
    /// A variable for the peers' config files. May be repeated
    #[arg(long = "var", value_name = "KEY=VALUE", value_parser = pair)]
    variables: Vec<(String, String)>,
    /// Build nothing, and take acme-manager and fakecloud from this folder
    #[arg(long, value_name = "DIR")]
    programs: Option<PathBuf>,
    /// Give up after this long, and report the runs that have ended
    #[arg(long, value_name = "TIME", default_value = "30m", value_parser = crate::duration)]
    deadline: Duration,
    /// Where to write the results. The chart goes beside them, as .svg
    #[arg(long, value_name = "FILE", default_value = "target/bench.json")]
    output: PathBuf,
    /// Measure nothing: print the tables of these results, and draw their chart again
    #[arg(long, value_name = "FILE", exclusive = true)]
    from: Option<PathBuf>,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(name, _)| !name.is_empty());
    pair.map(|(name, value)| (name.into(), value.into()))
        .ok_or("give a name, then `=`, then its value")
}

pub async fn run(options: &Options) -> Result<()> {
    if let Some(path) = &options.from {
        return show(&Results::read(path)?, path);
    }
    let host = Host::this()?;
    ensure!(
        options.clusters <= options.machines,
        "give no more --clusters than --machines"
    );
    ensure!(
        options.output.extension().is_some_and(|it| it == "json"),
        "give --output a name that ends in .json"
    );
    if options.whole_clusters.is_some() {
        whole::real_core()?;
    }
    let peers = System::peers(options)?;
    let programs = match &options.programs {
        Some(folder) => std::path::absolute(folder)?,
        None => release_programs()?,
    };
    let systems: Vec<_> = System::ours(&programs, options)?
        .into_iter()
        .chain(peers)
        .collect();

    let mut results = Results {
        host,
        runs: Vec::new(),
        whole_runs: Vec::new(),
        pool_runs: Vec::new(),
    };
    let outcome = match (options.whole_clusters, options.pools) {
        (Some(clusters), _) => measure_whole(options, &systems, clusters, &mut results).await,
        (_, Some(members)) => measure_pools(options, &systems, members, &mut results).await,
        _ => measure(options, &systems, &mut results).await,
    };
    if results.runs.len() + results.whole_runs.len() + results.pool_runs.len() > 0 {
        show(&results, &options.output)?;
        eprintln!("Wrote {}.", options.output.display());
    }
    outcome
}

/// Builds for release. A debug driver would raise the floor, so it hands over to its own release build.
fn release_programs() -> Result<PathBuf> {
    let programs = ["acme-dev", "acme-manager", "fakecloud"];
    let driver = build_only(crate::root(), Profile::Release, &programs)?.path("acme-dev")?;
    if std::env::current_exe()?.canonicalize()? != driver.canonicalize()? && cfg!(debug_assertions)
    {
        let error = std::process::Command::new(&driver)
            .args(std::env::args_os().skip(1))
            .exec();
        return Err(error).with_context(|| format!("cannot run {}", driver.display()));
    }
    Ok(driver.with_file_name(""))
}

async fn measure(options: &Options, systems: &[System], results: &mut Results) -> Result<()> {
    let deadline = Instant::now() + options.deadline;
    let plan = plan(options, systems);
    for (index, &(system, shape)) in plan.iter().enumerate() {
        let what = format!(
            "run {} of {}: {}, {shape}",
            index + 1,
            plan.len(),
            system.name
        );
        let run = within(deadline, what, run::run(system, shape)).await?;
        results.runs.push(run);
        results.write(&options.output)?;
    }
    Ok(())
}

/// There is no floor here: no cluster comes up without a provider.
async fn measure_whole(
    options: &Options,
    systems: &[System],
    clusters: u32,
    results: &mut Results,
) -> Result<()> {
    let deadline = Instant::now() + options.deadline;
    for round in 1..=options.runs {
        for system in systems.iter().filter(|it| it.role != Role::Floor) {
            let what = format!("round {round}: {}, {clusters} whole clusters", system.name);
            let run = within(deadline, what, whole::run(system, clusters)).await?;
            results.whole_runs.push(run);
            results.write(&options.output)?;
        }
    }
    Ok(())
}

async fn measure_pools(
    options: &Options,
    systems: &[System],
    members: u32,
    results: &mut Results,
) -> Result<()> {
    let deadline = Instant::now() + options.deadline;
    let acme = systems.iter().find(|it| it.role == Role::Acme);
    let acme = acme.context("Acme is not among the systems")?;
    for round in 1..=options.runs {
        for shape in pools::shapes(members, options.max_surge) {
            let what = format!("round {round}: {shape}");
            let run = within(deadline, what, pools::run(acme, shape)).await?;
            results.pool_runs.push(run);
            results.write(&options.output)?;
        }
    }
    Ok(())
}

async fn within<T>(
    deadline: Instant,
    what: String,
    run: impl Future<Output = Result<T>>,
) -> Result<T> {
    eprintln!("Starting {what}");
    let late = |_| anyhow!("the time ran out; raise --deadline, or make the runs smaller or fewer");
    let outcome = timeout_at(deadline, run).await.map_err(late);
    outcome.flatten().context(what)
}

/// Systems take turns, so that a slow spell of the machine hits them alike.
fn plan<'a>(options: &Options, systems: &'a [System]) -> Vec<(&'a System, Shape)> {
    let Options {
        machines, clusters, ..
    } = *options;
    let scaled = systems
        .iter()
        .filter(|system| options.scale && system.role == Role::Acme);
    let spread = Shape {
        scenario: Scenario::Spread,
        machines,
        clusters: machines.div_ceil(10),
    };
    let large = Shape {
        scenario: Scenario::Large,
        machines: machines * 10,
        clusters,
    };
    let idle = Shape {
        scenario: Scenario::Idle,
        machines: IDLE_MACHINES.min(machines),
        clusters: 1,
    };

    let mut plan = Vec::new();
    for _ in 0..options.runs {
        plan.extend(systems.iter().map(|system| {
            (
                system,
                Shape {
                    scenario: Scenario::Fleet,
                    machines,
                    clusters,
                },
            )
        }));
    }
    plan.extend(systems.iter().map(|system| (system, idle)));
    plan.extend(scaled.flat_map(|system| [(system, spread), (system, large)]));
    plan
}

fn show(results: &Results, path: &Path) -> Result<()> {
    print!("{}", tables(results));
    // The chart is of machines alone.
    if results.runs.is_empty() {
        return Ok(());
    }
    let path = path.with_extension("svg");
    std::fs::write(&path, chart(results))
        .with_context(|| format!("cannot write {}", path.display()))
}
