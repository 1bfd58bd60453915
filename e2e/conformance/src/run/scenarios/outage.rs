//! A cloud that fails, behind the config's fault proxy. This runs alone, so every call and new instance is its own.

use std::time::Duration;

use serde_json::Value;

use crate::{
    config::Key,
    launch::CloudFaults,
    rules::robust::*,
    run::{
        cloud,
        journal::History,
        lab::{Lab, both},
        listing::some_of,
        scenario::Need,
        snapshot::{Snapshot, title},
        step::{Step, Stop},
    },
};

pub(super) const BYPASSED: &str =
    "no call went through the fault proxy; give the manager the proxy's port";
/// Calls are counted in windows of twice `timeouts.quiet`, and a provider has this many in which to slow down.
const WINDOWS: usize = 5;
/// In a row, since a manager that the host holds up makes few calls too.
const CALM_WINDOWS: usize = 2;
/// One for each of the four objects that fail, and one for a periodic list.
const HARMLESS_CALLS_PER_SECOND: f64 = 5.0;

scenarios! {
    "outage" 3 [Need::Proxy, Need::Key(Key::List)] outage => SURVIVES_CLOUD_ERRORS, RETRIES_SLOW_DOWN;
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
    let doomed_instance = lab.instance(&doomed.infra).await?;
    let as_before = lab.as_before(&settled.infra).await?;
    let earlier = lab.instances_so_far().await?;

    let outage = Outage(faults);
    lab.note("the cloud answers every call with 429");
    faults.refuse_all(429);
    lab.delete(&doomed.core).await?;
    lab.delete(&spare.core).await?;
    for infra in [&doomed.infra, &spare.infra] {
        let is_marked =
            |history: &History| history.now(infra).is_none_or(|seen| seen.is_deleting());
        if !lab.until_idle(lab.timeouts.delete, is_marked).await? {
            return Err(Stop::Skip(format!("core did not delete {}", title(infra))));
        }
    }
    // The refused calls could all be a periodic list. This one is behind the deletions in the provider's queue.
    let fresh = lab.create(&lab.machine("fresh", &cluster)).await?;
    let is_served = |seen: &Snapshot| seen.touched_since(&fresh.infra);
    if !lab
        .wait(&fresh.infra, lab.timeouts.react, is_served)
        .await?
    {
        return Err(Stop::Skip(
            "nothing showed that the provider reconciled a machine during the outage".into(),
        ));
    }
    let subjects = [&settled.infra, &doomed.infra, &fresh.infra, &spare.infra];
    provoke(lab, faults, &subjects).await?;
    lab.hold().await?;
    lab.note("the cloud answers every call with 500");
    faults.refuse_all(500);
    provoke(lab, faults, &subjects).await?;
    count_retries(lab, faults, &fresh.infra).await?;
    if !lab.instances_since(&earlier).await?.is_empty() {
        return Err(Stop::Skip(
            "an instance was made during the outage, so some calls bypass the fault proxy".into(),
        ));
    }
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
    let made = lab.instances_since(&earlier).await?;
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
        == before
    {
        return Err(Stop::Skip(BYPASSED.into()));
    }
    Ok(())
}

async fn count_retries(lab: &Lab, faults: &CloudFaults, infra: &Value) -> Step {
    let window: Duration = lab.timeouts.quiet * 2;
    let mut counts = Vec::new();
    let mut calm = 0;
    while calm < CALM_WINDOWS && counts.len() < WINDOWS {
        let before = faults.refused();
        lab.run.unless_cancelled(tokio::time::sleep(window)).await?;
        let count = faults.refused() - before;
        let peak = counts.iter().copied().max().unwrap_or_default();
        let is_calm =
            count * 3 <= peak || count as f64 <= HARMLESS_CALLS_PER_SECOND * window.as_secs_f64();
        calm = if is_calm { calm + 1 } else { 0 };
        counts.push(count);
    }
    let seen = format!("the calls to the failing cloud, in each {window:?}, were {counts:?}");
    lab.check(RETRIES_SLOW_DOWN, calm == CALM_WINDOWS, infra, seen);
    Ok(())
}
