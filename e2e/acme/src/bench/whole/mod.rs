//! Whole clusters under Cluster API's own managers: up to Available, and then deleted.

mod objects;

use std::time::Duration;

use anyhow::{Result, ensure};
use capi_conformance::launch::{Launched, create_namespace};
use capi_testbed::builders::API_VERSION;
use capi_testbed::{Core, Manager, Objects, Options};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::driver::NAMESPACE;
use super::meter::{cpu_seconds, crash, peak_mib, round};
use super::results::WholeRun;
use super::run::check_work;
use super::system::System;
use crate::rig::condition;

/// A run takes minutes, and each look takes the processor from the managers.
const GLANCE: Duration = Duration::from_secs(1);

pub fn real_core() -> Result<Core> {
    let core = Core::from_env();
    ensure!(
        matches!(core, Core::Real { .. }),
        "--whole-clusters needs Cluster API's own managers; set CAPI_PROGRAMS to their folder (see docs/testbed.md)"
    );
    Ok(core)
}

pub async fn run(system: &System, clusters: u32) -> Result<WholeRun> {
    let bed = Options {
        core: real_core()?,
        ..Options::default()
    };
    let launched = Launched::start(&system.config, bed).await?;
    let manager = system.start_manager(&launched).await?;
    let managers = launched.bed.core_managers().iter().chain([&manager]);
    tokio::select! {
        run = drive(system, clusters, &launched, &manager) => run,
        error = crash(launched.helpers.iter().chain(managers.map(|it| &**it))) => error,
    }
}

async fn drive(
    system: &System,
    clusters: u32,
    launched: &Launched,
    manager: &Manager,
) -> Result<WholeRun> {
    let kube = launched.bed.objects()?;
    create_namespace(&system.config, &kube, NAMESPACE).await?;

    let start = Instant::now();
    for index in 0..clusters {
        for object in objects::cluster(&system.config, &format!("c{index}")) {
            kube.create(&object).await?;
        }
    }
    let up = until_clusters(&kube, |all| all.iter().all(is_up)).await?;
    let available = start.elapsed();

    let start = Instant::now();
    for cluster in &up {
        kube.delete(cluster).await?;
    }
    until_clusters(&kube, <[Value]>::is_empty).await?;
    let deletion = start.elapsed();

    let Launched { bed, helpers, .. } = launched;
    let cpu = |pids: Vec<u32>| {
        let each = pids.into_iter().map(cpu_seconds);
        each.sum::<Result<f64>>().map(round)
    };
    let run = WholeRun {
        system: system.name.clone(),
        role: system.role,
        clusters,
        available_seconds: round(available.as_secs_f64()),
        delete_seconds: round(deletion.as_secs_f64()),
        manager_cpu_seconds: cpu(vec![manager.pid()])?,
        helpers_cpu_seconds: cpu(helpers.iter().map(|it| it.pid()).collect())?,
        cluster_api_cpu_seconds: cpu(bed.core_managers().iter().map(|it| it.pid()).collect())?,
        control_plane_cpu_seconds: cpu(vec![bed.api_server().pid(), bed.etcd().pid()])?,
        manager_peak_mib: peak_mib(manager)?,
        helpers_peak_mib: round(helpers.iter().map(peak_mib).sum::<Result<_>>()?),
    };
    if let Some(cloud) = system.cloud()? {
        check_work(&cloud, clusters * objects::MACHINES).await?;
    }
    Ok(run)
}

/// A Cluster can be Available for a moment before core has seen its workers, so they are counted too.
fn is_up(cluster: &Value) -> bool {
    let available = |part: &str| cluster["status"][part]["availableReplicas"].as_u64();
    let machines = available("controlPlane").unwrap_or(0) + available("workers").unwrap_or(0);
    condition(cluster, "Available")["status"] == "True" && machines == u64::from(objects::MACHINES)
}

/// The benchmark's deadline bounds the wait.
async fn until_clusters(kube: &Objects, holds: impl Fn(&[Value]) -> bool) -> Result<Vec<Value>> {
    loop {
        let clusters = kube.list(API_VERSION, "Cluster", NAMESPACE).await?;
        if holds(&clusters) {
            return Ok(clusters);
        }
        sleep(GLANCE).await;
    }
}
