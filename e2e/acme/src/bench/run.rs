//! One run of one system, on a control plane of its own.

use std::time::Duration;

use anyhow::{Result, ensure};
use capi_conformance::launch::{Launched, create_namespace};
use capi_testbed::{Core, Manager};
use fakecloud_sdk::{Client, Operation, State};
use tokio::time::sleep;

use super::driver::{Driver, NAMESPACE};
use super::floor::Floor;
use super::meter::{Meter, crash, peak_mib, round};
use super::results::{Phases, Role, Run, Scenario, Shape};
use super::system::System;

pub async fn run(system: &System, shape: Shape) -> Result<Run> {
    // Nothing else may use the API server, or the cores.
    let bed = capi_testbed::Options {
        core: Core::CrdsOnly,
        controller_manager: false,
        audit: true,
        ..Default::default()
    };
    let launched = Launched::start(&system.config, bed).await?;
    let manager = match system.role {
        Role::Floor => None,
        _ => Some(system.start_manager(&launched).await?),
    };
    tokio::select! {
        run = drive(system, shape, &launched, manager.as_ref()) => run,
        error = crash(launched.helpers.iter().chain(manager.as_deref())) => error,
    }
}

async fn drive(
    system: &System,
    shape: Shape,
    launched: &Launched,
    manager: Option<&Manager>,
) -> Result<Run> {
    let (kube, cloud) = (launched.bed.objects()?, system.cloud()?);
    let mut meter = Meter::new(launched, manager, cloud.as_ref())?;
    let floor = if manager.is_none() {
        Some(Floor::new(&launched.provider).await?)
    } else {
        None
    };
    create_namespace(&system.config, &kube, NAMESPACE).await?;
    let driver = Driver::new(&system.config, kube, floor, shape).await?;
    driver.create_clusters().await?;
    let mut phases = Phases {
        start: meter.end_phase().await?,
        ..Phases::default()
    };

    let (all, each) = driver.provision().await?;
    phases.provision = meter.end_phase().await?;

    let (mut manager_peak, mut helpers_peak, mut deletion) = (0.0, 0.0, Duration::ZERO);
    if let Some(manager) = manager.filter(|_| shape.scenario != Scenario::Idle) {
        if let Some(cloud) = &cloud {
            next_list(cloud).await?;
        }
        phases.rest = meter.end_phase().await?;
        manager_peak = peak_mib(manager)?;
        manager.restart().await?;
        meter.manager_restarted();
        phases.restart = meter.end_phase().await?;
    }
    if shape.scenario != Scenario::Idle {
        deletion = driver.delete().await?;
        phases.delete = meter.end_phase().await?;
    }
    if let Some(manager) = manager {
        manager_peak = peak_mib(manager)?.max(manager_peak);
        helpers_peak = launched.helpers.iter().map(peak_mib).sum::<Result<_>>()?;
    }
    // Only now, since listing the cloud costs it time and memory.
    if let Some(cloud) = cloud.as_ref().filter(|_| shape.scenario != Scenario::Idle) {
        check_work(cloud, shape.machines).await?;
    }

    let percentile = |percent: usize| {
        round(each[(each.len() * percent).div_ceil(100) - 1].as_secs_f64() * 1000.0)
    };
    Ok(Run {
        system: system.name.clone(),
        role: system.role,
        shape,
        provision_seconds: round(all.as_secs_f64()),
        p50_ms: percentile(50),
        p99_ms: percentile(99),
        delete_seconds: round(deletion.as_secs_f64()),
        peak_mib: round(manager_peak + helpers_peak),
        helpers_peak_mib: round(helpers_peak),
        phases,
    })
}

/// A rest that held none of Acme's periodic work would show nothing.
async fn next_list(cloud: &Client) -> Result<()> {
    let lists = async || {
        anyhow::Ok(
            cloud
                .journal_after(u64::MAX)
                .await?
                .counter(Operation::ListInstances)
                .calls,
        )
    };
    let before = lists().await?;
    while lists().await? == before {
        sleep(Duration::from_millis(500)).await;
    }
    Ok(())
}

/// Speed counts only if the work was done.
pub async fn check_work(cloud: &Client, machines: u32) -> Result<()> {
    let launched = cloud
        .journal_after(u64::MAX)
        .await?
        .counter(Operation::CreateInstance)
        .changes;
    let left = cloud
        .instances(&[])
        .await?
        .iter()
        .filter(|it| it.state != State::Terminated)
        .count();
    ensure!(
        (launched, left) == (machines.into(), 0),
        "{launched} instances were launched, and {left} are left"
    );
    Ok(())
}
