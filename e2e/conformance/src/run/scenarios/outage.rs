//! A cloud that fails, behind the config's fault proxy. These run alone, so every call and new instance is theirs.

use std::{collections::BTreeSet, time::Duration};

use capi_testbed::proxy::{When, Write};
use parking_lot::Mutex;
use serde_json::Value;

use super::Need;
use crate::{
    config::Key,
    launch::CloudFaults,
    report::Verdict::Skip,
    rules::robust::*,
    run::{
        Step, Stop, cloud,
        lab::{Lab, both},
        listing::some_of,
        snapshot::Snapshot,
    },
};

const BYPASSED: &str = "no call went through the fault proxy; give the manager the proxy's port";
/// A provider that puts a new name in each path would otherwise never get an answer.
const MOST_LOST_REPLIES: usize = 8;
/// Calls are counted in windows of twice `timeouts.quiet`, and a provider has this many in which to slow down.
const WINDOWS: usize = 4;
/// One for each of the four objects that fail, and one for a periodic list.
const HARMLESS_CALLS_PER_SECOND: f64 = 5.0;

scenarios! {
    "lost-reply" 2 [Need::Proxy, Need::Key(Key::List)] lost_reply => LOST_REPLY_ONE_INSTANCE;
    "outage" 3 [Need::Proxy, Need::Key(Key::List)] outage => SURVIVES_CLOUD_ERRORS, RETRIES_SLOW_DOWN;
}

/// What tells one kind of call from another. Some clouds have one path, and name the action in the body.
fn kind_of(write: &Write) -> String {
    let body = String::from_utf8_lossy(&write.body);
    let action = body.split('&').find(|field| field.starts_with("Action="));
    format!(
        "{} {} {}",
        write.method,
        write.path,
        action.unwrap_or_default()
    )
}

/// The harness cannot know which call is the create, so the first call of each kind loses its reply.
async fn lost_reply(lab: &Lab) -> Step {
    let faults = &lab.own()?.launched.faults;
    let cluster = lab.provision(&lab.cluster("cluster")).await?;
    let earlier = lab.instances_so_far().await?;
    let kinds = Mutex::new(BTreeSet::new());
    let is_first = move |write: &Write| {
        let mut kinds = kinds.lock();
        kinds.len() < MOST_LOST_REPLIES && kinds.insert(kind_of(write))
    };
    lab.note("lose the reply to the first call of each kind that changes the cloud");
    let trap = faults.writes.lose_reply(When::every(is_first));
    let infra = lab.create(&lab.machine("machine", &cluster)).await?.infra;
    let rule = LOST_REPLY_ONE_INSTANCE;
    let provisioned = lab.require(
        rule,
        &infra,
        "provisioned",
        lab.timeouts.provision,
        |seen| seen.provisioned,
    );
    lab.nudging(&[&infra], provisioned).await?;
    if trap.caught().is_none() {
        lab.record(rule, Skip, &infra, BYPASSED);
        return Ok(());
    }
    lab.instance(&infra).await?;
    let made = &lab.instances_so_far().await? - &earlier;
    lab.check(
        rule,
        made.len() == 1,
        &infra,
        format!("its instances are {}", some_of(&made)),
    );
    Ok(())
}

/// Ends the outage however the scenario ends, since the clean-up needs the cloud.
struct Outage<'a>(&'a CloudFaults);

impl Drop for Outage<'_> {
    fn drop(&mut self) {
        self.0.heal();
    }
}

async fn outage(lab: &Lab) -> Step {
    let rule = SURVIVES_CLOUD_ERRORS;
    let faults = &lab.own()?.launched.faults;
    let ((cluster, settled), spare) =
        both(lab.running(), lab.provision(&lab.cluster("doomed"))).await?;
    let doomed = lab.provision(&lab.machine("doomed", &cluster)).await?;
    let kept = lab.instance(&settled.infra).await?;
    let provider_id = lab.provider_id(&settled.infra).await?;
    let doomed_instance = lab.instance(&doomed.infra).await?;
    let was_healthy = lab
        .wait(&settled.infra, lab.timeouts.quiet, Snapshot::is_healthy)
        .await?;
    let earlier = lab.instances_so_far().await?;

    let outage = Outage(faults);
    lab.note("the cloud answers every call with 429");
    faults.refuse_all(429);
    lab.delete(&doomed.core).await?;
    lab.delete(&spare.core).await?;
    let fresh = lab.create(&lab.machine("fresh", &cluster)).await?;
    let subjects = [&settled.infra, &doomed.infra, &fresh.infra, &spare.infra];
    provoke(lab, faults, &subjects).await?;
    lab.hold().await?;
    lab.note("the cloud answers every call with 500");
    faults.refuse_all(500);
    provoke(lab, faults, &subjects).await?;
    count_retries(lab, faults, &fresh.infra).await?;
    lab.note("the cloud is back");
    drop(outage);

    let recovery = async {
        lab.expect_all_gone(rule, &doomed.infra, doomed_instance.as_deref())
            .await?;
        lab.require_gone(rule, &spare.infra).await?;
        let within = lab.timeouts.provision;
        lab.require(
            rule,
            &fresh.infra,
            "provisioned after the outage",
            within,
            |seen| seen.provisioned,
        )
        .await?;
        let as_before = |seen: &Snapshot| {
            seen.provider_id() == provider_id && (seen.is_healthy() || !was_healthy)
        };
        lab.require(
            rule,
            &settled.infra,
            "as it was before the outage",
            within,
            as_before,
        )
        .await
    };
    lab.nudging(&subjects, recovery).await?;
    lab.check_instance_lives(rule, &settled.infra, kept.as_deref(), "the outage")
        .await?;
    lab.instance(&fresh.infra).await?;
    let made = &lab.instances_so_far().await? - &earlier;
    let seen = format!(
        "one machine was made during the outage, and the new instances are {}",
        some_of(&made)
    );
    lab.check(rule, made.len() == 1, &fresh.infra, seen);
    Ok(())
}

/// Makes the provider look at each object, and waits until the cloud has refused it.
async fn provoke(lab: &Lab, faults: &CloudFaults, subjects: &[&Value]) -> Step {
    let before = faults.refused();
    for subject in subjects {
        // A provider that takes an error for "not found" has let it go already.
        _ = lab.poke(subject).await;
    }
    let within = lab.timeouts.react;
    let called = cloud::poll(within, async || Ok(faults.refused()), |now| *now > before);
    if lab
        .awaiting("a call to the cloud".into(), within, called)
        .await??
        == 0
    {
        return Err(Stop::Skip(BYPASSED.into()));
    }
    Ok(())
}

async fn count_retries(lab: &Lab, faults: &CloudFaults, infra: &Value) -> Step {
    let window: Duration = lab.timeouts.quiet * 2;
    let mut counts = Vec::new();
    let mut slowed = false;
    while !slowed && counts.len() < WINDOWS {
        let before = faults.refused();
        lab.run.unless_cancelled(tokio::time::sleep(window)).await?;
        let count = faults.refused() - before;
        let peak = counts.iter().copied().max().unwrap_or_default();
        slowed =
            count * 3 <= peak || count as f64 <= HARMLESS_CALLS_PER_SECOND * window.as_secs_f64();
        counts.push(count);
    }
    let seen = format!("the calls to the failing cloud, in each {window:?}, were {counts:?}");
    lab.check(RETRIES_SLOW_DOWN, slowed, infra, seen);
    Ok(())
}
