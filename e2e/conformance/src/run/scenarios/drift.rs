//! Changes at the cloud, behind the provider's back.

use std::{cell::Cell, collections::BTreeSet};

use super::Need;
use crate::{
    config::{Key, Pair},
    rules::robust::*,
    run::{Step, Stop, cloud, lab::Lab, listing::Listing, snapshot::Snapshot},
};

scenarios! {
    "stop" 2 [Need::Key(Key::List), Need::Key(Key::Stop)] stop => NOTICES_STOP, RECOVERS_AFTER_START;
    "removal" 2 [Need::Key(Key::List), Need::Key(Key::Remove)] removal => NOTICES_REMOVAL, NO_REPLACEMENT, DELETE_AFTER_REMOVAL;
}

struct Target {
    cluster: Pair,
    machine: Pair,
    provider_id: String,
    instance: String,
}

impl Target {
    /// A healthy machine at rest: a reconcile that was still in a queue would notice a change by luck.
    async fn provision(lab: &Lab) -> Step<Self> {
        let (cluster, machine) = lab.running().await?;
        let instance = lab.instance(&machine.infra).await?.unwrap_or_default();
        let provider_id = lab.provider_id(&machine.infra).await?;
        if !lab
            .wait(&machine.infra, lab.timeouts.react, Snapshot::is_healthy)
            .await?
        {
            return Err(Stop::Skip(
                "the InfraMachine never reported that it was ready".into(),
            ));
        }
        lab.settle(&cluster, &machine).await?;
        Ok(Self {
            cluster,
            machine,
            provider_id,
            instance,
        })
    }

    async fn act(&self, lab: &Lab, key: Key) -> Step {
        lab.note(format!("{key} {}", self.instance));
        cloud::on_instance(&lab.run.config, key, &self.instance, &self.provider_id).await?;
        Ok(())
    }

    fn is_as_before(&self, seen: &Snapshot) -> bool {
        seen.is_healthy() && seen.provider_id() == self.provider_id
    }
}

async fn stop(lab: &Lab) -> Step {
    let target = Target::provision(lab).await?;
    let infra = &target.machine.infra;
    let running = lab.instances().await?.state(&target.instance).to_owned();
    // Never, if the list shows no states.
    let runs = |now: &Listing| !running.is_empty() && now.state(&target.instance) == running;
    let since = lab.versions(infra).len();
    let reported = || {
        lab.versions(infra)[since..]
            .iter()
            .any(|seen| !seen.is_healthy())
    };
    target.act(lab, Key::Stop).await?;

    let was_down = Cell::new(false);
    let what = format!(
        "{} to be reported unready, or started again",
        target.instance
    );
    let now = lab
        .instances_until(what, lab.timeouts.react, |now| {
            was_down.set(was_down.get() || !runs(now));
            reported() || (was_down.get() && runs(now))
        })
        .await?;
    if reported() {
        lab.check(NOTICES_STOP, true, infra, "it was reported unready");
    } else if runs(&now) {
        if !was_down.get() {
            confirm_stop_works(lab, &target, runs).await?;
        }
        lab.check(NOTICES_STOP, true, infra, "the provider started it again");
    } else {
        let seen = format!(
            "neither reported unready nor started again after {:?}",
            lab.timeouts.react
        );
        lab.check(NOTICES_STOP, false, infra, seen);
        return Err(Stop::Failed(NOTICES_STOP));
    }

    // A cloud refuses to start an instance that is still stopping, or that runs.
    let what = format!("{} to stop", target.instance);
    lab.instances_until(what, lab.timeouts.delete, |now| {
        now.state(&target.instance) != "stopping"
    })
    .await?;
    lab.hold().await?;
    if !runs(&lab.instances().await?) {
        lab.run.need(Key::Start)?;
        let started = target.act(lab, Key::Start).await;
        let what = format!("{} to run", target.instance);
        // The provider may have got there first.
        if started.is_err() && !runs(&lab.instances_until(what, lab.timeouts.react, runs).await?) {
            return started;
        }
    }
    let what = "ready again on the same instance";
    lab.expect(
        RECOVERS_AFTER_START,
        infra,
        what,
        lab.timeouts.provision,
        |seen| target.is_as_before(seen),
    )
    .await
}

/// No listing showed the instance down. Either the provider is quicker than the list, or the command does nothing.
async fn confirm_stop_works(lab: &Lab, target: &Target, runs: impl Fn(&Listing) -> bool) -> Step {
    lab.set_paused(&target.cluster, true).await?;
    lab.let_pause_arrive(&target.machine.infra).await?;
    target.act(lab, Key::Stop).await?;
    let what = format!("{} to stop", target.instance);
    let now = lab
        .instances_until(what, lab.timeouts.react, |now| !runs(now))
        .await?;
    lab.set_paused(&target.cluster, false).await?;
    lab.poke(&target.machine.infra).await?;
    if runs(&now) {
        return Err(Stop::Skip(
            "instances.list never shows that instances.stop has had an effect".into(),
        ));
    }
    Ok(())
}

async fn removal(lab: &Lab) -> Step {
    let target = Target::provision(lab).await?;
    let infra = &target.machine.infra;
    target.act(lab, Key::Remove).await?;
    let noticed = |seen: &Snapshot| !target.is_as_before(seen);
    lab.expect(
        NOTICES_REMOVAL,
        infra,
        "reported unready",
        lab.timeouts.react,
        noticed,
    )
    .await?;
    let what = format!("{} to go", target.instance);
    lab.instances_until(what, lab.timeouts.delete, |now| !now.has(&target.instance))
        .await?;
    lab.poke(infra).await?;
    lab.control(&lab.machine("control", &target.cluster))
        .await?;

    let versions = lab.versions(infra);
    let ids = BTreeSet::from_iter(versions.iter().map(|seen| seen.provider_id()));
    match ids
        .into_iter()
        .find(|id| !id.is_empty() && *id != target.provider_id)
    {
        Some(id) => lab.check(
            NO_REPLACEMENT,
            false,
            infra,
            format!("its providerID is now {id}"),
        ),
        None => {
            lab.check_no_instance(NO_REPLACEMENT, infra, "after its first was removed")
                .await?
        }
    }
    lab.delete(&target.machine.core).await?;
    lab.require_gone(DELETE_AFTER_REMOVAL, infra).await
}
