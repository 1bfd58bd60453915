//! A crash just after each write of a pool that scales, rolls and is deleted.
//!
//! Members are reconciled side by side, so the writes come in no one order. A point is therefore the
//! nth write of one sort.

use std::sync::atomic::{AtomicUsize, Ordering};

use capi_testbed::proxy::Write;
use futures::{StreamExt, TryStreamExt};

use super::{change, instance_ids, scale, settled};
use crate::scene::*;

/// Each sort of write, and how many every life has.
const SORTS: [(&str, usize); 10] = [
    ("PATCH acmemachinepools metadata", 3),
    ("PATCH acmemachinepools spec", 6),
    ("POST acmemachines", 3),
    ("DELETE machines", 3),
    ("PATCH acmemachines metadata", 3),
    ("POST groups", 1),
    ("PUT size", 5),
    ("PUT template", 1),
    ("DELETE members", 3),
    ("DELETE groups", 1),
];

/// `None` for a status, an Event, and what is done for the cluster.
fn sort_of(write: &Write) -> Option<&'static str> {
    let body = String::from_utf8_lossy(&write.body);
    let part = if body.contains("\"spec\"") {
        "spec"
    } else {
        "metadata"
    };
    let words: Vec<_> = write.path.split('/').collect();
    let resource = words.iter().rev().find(|word| {
        SORTS
            .iter()
            .any(|(sort, _)| sort.split(' ').nth(1) == Some(word))
    })?;
    let name = match write.method.as_str() {
        "PATCH" if write.path.ends_with("/status") => return None,
        "PATCH" => format!("PATCH {resource} {part}"),
        method => format!("{method} {resource}"),
    };
    SORTS
        .iter()
        .map(|(sort, _)| *sort)
        .find(|sort| *sort == name)
}

#[derive(Clone, Copy, Debug)]
struct Crash {
    sort: &'static str,
    /// It counts from 1.
    number: usize,
    /// Whether the pool is deleted while the manager is down.
    delete: bool,
}

async fn life(crash: Option<Crash>) -> Result<Vec<Write>> {
    // Lists lag, so that a restarted manager cannot see what it has just done.
    let world = &world(&[]).await?;
    fault(
        world,
        Fault::new(Effect::Lag { ms: 300 }).on(Operation::ListGroups),
    )
    .await?;
    let writes = Writes::counting(|write| sort_of(write).is_some());
    let api = Proxy::api_server(&rig().await.bed, &writes)?;
    let cloud = Proxy::http(&world.cloud.url, &writes)?;
    let options = options(world)
        .await?
        .through(&api)
        .flag("--cloud-endpoint", cloud.url());
    let manager = start(options.flag("--sync-period", "2s")).await?;
    let trap = crash.map(|crash| {
        let seen = AtomicUsize::new(1);
        let is_it = move |write: &Write| {
            sort_of(write) == Some(crash.sort)
                && seen.fetch_add(1, Ordering::Relaxed) == crash.number
        };
        writes.hold(When::next(is_it), Moment::After)
    });

    world.cluster("c", json!({})).await?;
    let pool = world
        .create(&world.new_pool("p", "c", 1, json!({})))
        .await?;
    let mut story = Box::pin(async {
        let one = settled(world, &pool, 1, |_| true).await?;
        let two = scale(world, &pool, 2).await?;
        ensure!(two.is_superset(&one), "a member was replaced");
        let old = scale(world, &pool, 1).await?;
        ensure!(two.is_superset(&old), "both members were retired");
        change(world, &pool.infra, json!({"template": {"diskGiB": 30}})).await?;
        settled(world, &pool, 1, |id| !old.contains(id)).await?;
        world.kube.delete(&pool.core).await
    });

    let mut is_told = false;
    if let (Some(trap), Some(crash)) = (trap, crash) {
        tokio::select! {
            told = &mut story => is_told = told.map(|()| true)?,
            sprung = trap.sprung(5 * PATIENCE) => drop(sprung?),
        }
        trap.sprung(PATIENCE).await?;
        manager.kill();
        drop(trap);
        if crash.delete {
            world.kube.delete(&pool.core).await?;
            is_told = true;
        }
        manager.restart().await?;
    }
    if !is_told {
        story.await?;
    }

    world.gone(&pool.infra).await?;
    let is_empty = world.cloud.groups().await?.is_empty() && instance_ids(world).await?.is_empty();
    ensure!(is_empty, "something leaked");
    ensure!(
        world.cloud.changes(Operation::CreateGroup).await? <= 1,
        "the group doubled"
    );
    let launched = world.cloud.api.instances(&[]).await?.len();
    ensure!(
        launched <= 3,
        "{launched} members were launched, and 3 would do"
    );
    Ok(writes.recorded())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_invariants_hold_for_a_pool_wherever_the_manager_is_killed() -> Result<()> {
    let writes = life(None).await?;
    let mut crashes = Vec::new();
    for (sort, least) in SORTS {
        // Reads lag, so a write may be repeated.
        let count = writes.iter().filter(|it| sort_of(it) == Some(sort)).count();
        assert!(count >= least, "{count} of {sort} in {writes:#?}");
        for number in 1..=least {
            crashes.extend([false, true].map(|delete| Crash {
                sort,
                number,
                delete,
            }));
        }
    }
    let run = |crash: Crash| async move {
        let lived = life(Some(crash)).await;
        lived
            .map(drop)
            .map_err(|error| error.context(format!("{crash:?}")))
    };
    futures::stream::iter(crashes)
        .map(run)
        .buffer_unordered(8)
        .try_collect()
        .await
}
