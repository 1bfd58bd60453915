//! Acme's pools under the stand-in: they scale up from zero, roll, and scale to zero.

use std::collections::HashSet;
use std::pin::pin;

use anyhow::{Context, Result, ensure};
use capi_conformance::config::Pair;
use capi_conformance::launch::{Launched, create_namespace};
use capi_testbed::{Manager, Objects, Options, builders};
use fakecloud_sdk::State;
use futures::TryStreamExt;
use futures::future::try_join_all;
use kube::runtime::{WatchStreamExt, watcher};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::driver::NAMESPACE;
use super::meter::{Meter, crash, peak_mib, round};
use super::results::{PoolRun, PoolShape, Timed};
use super::system::System;
use crate::rig::{API_VERSION, condition};

const CLUSTER: &str = "c";
const SECRET: &str = "c-bootstrap";

/// Two pairs, each of a small shape and one of ten times its size: one pool that grows, and pools that grow in number.
pub fn shapes(size: u32, max_surge: Option<u32>) -> [PoolShape; 4] {
    let tenth = size / 10;
    [(1, tenth), (1, size), (tenth.div_ceil(10), 2), (tenth, 2)].map(|(pools, members)| PoolShape {
        pools,
        members,
        max_surge: max_surge.unwrap_or(members.div_ceil(10)),
    })
}

pub async fn run(system: &System, shape: PoolShape) -> Result<PoolRun> {
    let bed = Options {
        audit: true,
        ..Options::default()
    };
    let launched = Launched::start(&system.config, bed).await?;
    let manager = system.start_manager(&launched).await?;
    tokio::select! {
        run = drive(system, shape, &launched, &manager) => run,
        error = crash(launched.helpers.iter().chain([&*manager])) => error,
    }
}

async fn drive(
    system: &System,
    shape: PoolShape,
    launched: &Launched,
    manager: &Manager,
) -> Result<PoolRun> {
    let kube = launched.bed.objects()?;
    let cloud = system.cloud()?.context("only Acme's pools are measured")?;
    let mut meter = Meter::new(launched, Some(manager), Some(&cloud))?;
    let pools = create_empty(system, &kube, shape).await?;
    let mut members = settled(&kube, pools.len(), 0, &HashSet::new()).await?;
    meter.end_phase().await?;

    type Side = fn(&Pair) -> &Value;
    let mut change = async |side: Side, spec: Value, replicas: u32| {
        let start = Instant::now();
        let patch = |pool| kube.patch(side(pool), json!({"spec": spec}));
        try_join_all(pools.iter().map(patch)).await?;
        members = settled(&kube, pools.len(), replicas, &members).await?;
        let seconds = round(start.elapsed().as_secs_f64());
        let phase = meter.end_phase().await?;

        // Speed counts only if the work was done.
        let instances = cloud.instances(&[]).await?;
        let running = instances
            .iter()
            .filter(|it| it.state != State::Terminated)
            .count();
        let objects = kube
            .list(API_VERSION, "AcmeMachine", NAMESPACE)
            .await?
            .len();
        ensure!(
            [running, objects] == [members.len(); 2],
            "the pools list {} members, but there are {running} instances and {objects} AcmeMachines",
            members.len()
        );
        Ok(Timed { seconds, phase })
    };
    let (size, large) = (shape.members, json!({"instanceType": "large"}));
    Ok(PoolRun {
        shape,
        scale_up: change(|it| &it.core, json!({"replicas": size}), size).await?,
        roll: change(|it| &it.infra, json!({"template": large}), size).await?,
        scale_to_zero: change(|it| &it.core, json!({"replicas": 0}), 0).await?,
        manager_peak_mib: peak_mib(manager)?,
    })
}

async fn create_empty(system: &System, kube: &Objects, shape: PoolShape) -> Result<Vec<Pair>> {
    let config = &system.config;
    create_namespace(config, kube, NAMESPACE).await?;
    let secret = builders::bootstrap_secret(NAMESPACE, SECRET, CLUSTER, "#cloud-config\n");
    kube.create(&secret).await?;
    let cluster = config.cluster(NAMESPACE, CLUSTER);
    let mut pools = Vec::new();
    for index in 0..shape.pools {
        let pool = config.pool(NAMESPACE, &format!("p{index}"), CLUSTER, SECRET, 0);
        let mut pool = pool.context("the config has no machinePool")?;
        pool.infra["spec"]["rollout"]["maxSurge"] = shape.max_surge.into();
        pools.push(pool);
    }
    for pair in [&cluster].into_iter().chain(&pools) {
        kube.create(&pair.infra).await?;
        kube.create(&pair.core).await?;
    }
    Ok(pools)
}

/// Waits until every pool is ready with so many members, none of them an `old` one, and gives their providerIDs.
/// It watches, since each look at a large pool would cost the API server what the pool's own writes do.
async fn settled(
    kube: &Objects,
    pools: usize,
    replicas: u32,
    old: &HashSet<String>,
) -> Result<HashSet<String>> {
    let api = kube.api(API_VERSION, "AcmeMachinePool", NAMESPACE).await?;
    let mut changes = pin!(watcher(api, watcher::Config::default()).applied_objects());
    let (mut done, mut members) = (HashSet::new(), HashSet::new());
    while done.len() < pools {
        let pool = changes.try_next().await?.context("the watch has ended")?;
        let listed = pool.data["spec"]["providerIDList"].as_array();
        let listed: Vec<_> = listed
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .collect();
        if condition(&pool.data, "Ready")["status"] == "True"
            && listed.len() == replicas as usize
            && !listed.iter().any(|id| old.contains(*id))
        {
            members.extend(listed.into_iter().map(String::from));
            done.insert(pool.metadata.name);
        }
    }
    Ok(members)
}
