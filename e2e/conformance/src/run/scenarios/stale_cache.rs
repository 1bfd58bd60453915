//! Writes that are stored, and that the manager's cache does not show yet.
//!
//! A cache is always a little behind its manager's own writes. Left to chance, a reconcile falls into that moment once in
//! a few hundred objects, and some other rule then fails now and then. So the harness holds the events back, wakes the
//! object, and lets them through only when the manager has dealt with a *witness*: a cluster that was changed later.

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use capi_testbed::proxy::{Moment, Trap, When, Write};
use serde_json::json;

use super::stage::{MOST_FAULTS, Stage, stores_provider_id};
use crate::{
    config::{Key, Pair},
    lint::crd::Crd,
    report::Verdict,
    rules::robust::*,
    run::{
        kinds::InfraKind,
        lab::{Lab, both},
        listing::some_of,
        scenario::Need,
        snapshot::Snapshot,
        step::Step,
    },
};

/// How often a manager whose cache is behind is woken, for as long as it still gets on.
const MOST_WAKES: usize = 3;

scenarios! {
    "stale-cache" 2 [Need::Manager, Need::Key(Key::List)] stale_cache => STALE_CACHE_ONE_INSTANCE;
}

fn is_core(resource: &str) -> bool {
    ["machines", "clusters"].contains(&resource)
}

fn plural(kind: &InfraKind) -> &str {
    Crd(&kind.crd).text("/spec/names/plural")
}

async fn stale_cache(lab: &Lab) -> Step {
    let paused = async |role| {
        let mut cluster = lab.cluster(role);
        cluster.core["spec"]["paused"] = true.into();
        lab.create_owned(&cluster).await
    };
    // The stage's own cluster is their control, so the manager has seen both before any event is held back.
    let (stale, witness) = (paused("stale").await?, paused("witness").await?);
    let stage = Stage::set(lab, STALE_CACHE_ONE_INSTANCE).await?;
    // One after the other: a write that is held for the machine would keep a lone worker from the cluster.
    blind_to_cluster(&stage, &stale, &witness).await?;

    let when = "after its cache was behind";
    let mut trap = stage.hold_after(0);
    let machine = stage.launch().await?;
    let mut has_hit = false;
    for _ in 0..MOST_FAULTS {
        let Some(write) = stage.next_write(&trap, &machine.infra).await? else {
            break;
        };
        trap = blind_to(&stage, &write, trap, &machine, &witness).await?;
        has_hit |= stage.require_one_at_most(&machine.infra, when).await?;
    }
    trap.release();
    stage.require_recovery(&machine.infra, has_hit, when).await
}

/// A cluster is provisioned, and woken again, before the manager sees its own writes to it. A second balancer then
/// shows in the rules on its endpoint and on leaks.
async fn blind_to_cluster(stage: &Stage<'_>, stale: &Pair, witness: &Pair) -> Step {
    let lab = stage.lab;
    let wakes = async |cluster: &Pair| {
        let asleep = lab.now(&cluster.infra)?;
        lab.set_paused(cluster, false).await?;
        let woke = lab.wait(&cluster.infra, lab.timeouts.react, |seen| {
            seen["spec"] != asleep["spec"]
                || seen["status"] != asleep["status"]
                || seen["metadata"]["finalizers"] != asleep["metadata"]["finalizers"]
        });
        Step::Ok(!asleep.provisioned && woke.await?)
    };
    let kind = plural(&lab.run.infra_cluster);
    lab.note(format!("hold back the events of {kind}"));
    stage.proxy.delay_events(kind, Duration::MAX);
    let mut has_struck = wakes(stale).await?;
    // A provider that waits to see its own writes rightly gets no further.
    let is_provisioned = |seen: &Snapshot| seen.provisioned;
    lab.wait(&stale.infra, lab.timeouts.quiet * 2, is_provisioned)
        .await?;
    // Of a Cluster's changes, many providers wake only for the end of a pause.
    lab.set_paused(stale, true).await?;
    lab.set_paused(stale, false).await?;
    has_struck &= wakes(witness).await?;
    lab.hold().await?;
    lab.note("let the events through");
    stage.proxy.delay_events(kind, Duration::ZERO);
    if !has_struck {
        let why = "the end of a pause did not wake it, so it was not reconciled from a cache that was behind";
        lab.record(ENDPOINT_STABLE, Verdict::Skip, &stale.infra, why);
    }
    both(lab.provisioned(stale), lab.provisioned(witness))
        .await
        .map(drop)
}

/// Pauses the witness and lets it go on, and waits each time until the manager says so. A manager that is stuck in a
/// `held` write has answered too. One that sets no `Paused` condition gets only the quiet time.
async fn echo(lab: &Lab, witness: &Pair, held: [&Trap; 2]) -> Step {
    let answers = lab
        .versions(&witness.infra)
        .iter()
        .any(|seen| seen.is("Paused"));
    let within = lab.timeouts.react;
    for paused in [true, false].into_iter().filter(|_| answers) {
        lab.patch(&witness.core, json!({"spec": {"paused": paused}}))
            .await?;
        tokio::select! {
            answered = lab.wait(&witness.infra, within, |seen| seen.is("Paused") == paused) => drop(answered?),
            _ = held[0].sprung(within) => {}
            _ = held[1].sprung(within) => {}
        }
    }
    lab.hold().await
}

/// Lets a held write go on while the manager sees no change to the kinds that it writes, and wakes it meanwhile.
async fn blind_to(
    stage: &Stage<'_>,
    write: &Write,
    trap: Trap,
    machine: &Pair,
    witness: &Pair,
) -> Step<Trap> {
    let lab = stage.lab;
    let route = write.api.clone().unwrap_or_default();
    // A kind in between may wake only for its own events, so it gets one that is older than the write.
    if route.resource != plural(&lab.run.infra_machine)
        && !is_core(&route.resource)
        && !route.name.is_empty()
    {
        lab.poke_at(write.path.trim_end_matches("/status")).await;
        lab.run
            .unless_cancelled(tokio::time::sleep(lab.timeouts.quiet / 4))
            .await?;
    }
    let written = stage
        .writes
        .recorded()
        .into_iter()
        .filter_map(|write| write.api);
    let kinds = BTreeSet::from_iter(
        written
            .map(|route| route.resource)
            .filter(|resource| !is_core(resource)),
    );
    let delay = |delay| {
        kinds
            .iter()
            .for_each(|kind| stage.proxy.delay_events(kind, delay))
    };
    lab.note(format!(
        "hold back the events of {}, from {} {}",
        some_of(&kinds),
        write.method,
        write.path
    ));
    delay(Duration::MAX);
    // Each new providerID makes core write to the Machine, which would bring yet another.
    let has_id = AtomicBool::new(stores_provider_id(write));
    let is_second =
        move |write: &Write| stores_provider_id(write) && has_id.swap(true, Ordering::Relaxed);
    let second_id = stage.writes.hold(When::every(is_second), Moment::Before);
    // Its events would get through, so a write to a further kind waits for a turn of its own.
    let blinded = kinds.clone();
    let is_further = move |write: &Write| {
        let route = write.api.as_ref();
        route.is_some_and(|route| !is_core(&route.resource) && !blinded.contains(&route.resource))
    };
    let further = stage.writes.hold(When::every(is_further), Moment::Before);
    trap.release();

    let stored = || {
        let writes = stage.writes.recorded().into_iter();
        writes
            .filter(|other| {
                other.number != write.number && other.status.is_some_and(|status| status < 300)
            })
            .count()
    };
    for _ in 0..MOST_WAKES {
        let before = stored();
        both(lab.poke(&machine.core), lab.poke(&stage.cluster.core)).await?;
        echo(lab, witness, [&second_id, &further]).await?;
        if stored() == before {
            break;
        }
    }
    lab.note("let the events through");
    let next = stage.hold_after(0);
    delay(Duration::ZERO);
    second_id.release();
    let (next, spare) = match further.caught() {
        Some(_) => (further, next),
        None => (next, further),
    };
    spare.release();
    Ok(next)
}
