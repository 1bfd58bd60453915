//! Changes at the cloud, behind the provider's back.

use std::{cell::Cell, collections::BTreeSet, time::Duration};

use crate::{
    config::{Key, Pair},
    report::Verdict,
    rules::robust::*,
    run::{
        lab::Lab,
        listing::Listing,
        scenario::Need,
        snapshot::Snapshot,
        step::{Step, Stop},
    },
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
        // So would one that the harness's own kubeconfig Secret brings. Only a machine that cannot do without gets it.
        let patience = lab.timeouts.react.min(lab.timeouts.provision / 2);
        lab.kubelet.patience.set(patience);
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
        lab.kubelet.leave_alone(&machine.infra);
        if lab.kubelet.is_needed.get() {
            lab.note("wait until the provider has had its time to notice the workload cluster");
            lab.run
                .unless_cancelled(tokio::time::sleep(lab.timeouts.react))
                .await?;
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
        lab.act_on(key, &self.instance, &self.provider_id).await
    }

    /// No listing showed the command's effect. Either the provider undoes it before the list can, or it has none. So it
    /// is tried again under a pause.
    async fn confirm(
        &self,
        lab: &Lab,
        key: Key,
        within: Duration,
        shows: impl Fn(&Listing) -> bool,
    ) -> Step {
        lab.set_paused(&self.cluster, true).await?;
        lab.let_pause_arrive(&self.machine.infra).await?;
        self.act(lab, key).await?;
        let now = lab
            .instances_until(format!("{key} to show"), within, &shows)
            .await?;
        lab.set_paused(&self.cluster, false).await?;
        lab.poke(&self.machine.infra).await?;
        if shows(&now) {
            Ok(())
        } else {
            Err(no_effect(key))
        }
    }

    fn is_as_before(&self, seen: &Snapshot) -> bool {
        seen.is_healthy() && seen.provider_id() == self.provider_id
    }
}

fn no_effect(key: Key) -> Stop {
    Stop::Skip(format!(
        "instances.list never shows that {key} has had an effect"
    ))
}

async fn stop(lab: &Lab) -> Step {
    let target = Target::provision(lab).await?;
    let infra = &target.machine.infra;
    let running = lab.instances().await?.state(&target.instance).to_owned();
    if running.is_empty() {
        return Err(Stop::Skip(
            "instances.list prints no states, so it cannot show a stop".into(),
        ));
    }
    let runs = |now: &Listing| now.state(&target.instance) == running;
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
            was_down.get() && (reported() || runs(now))
        })
        .await?;
    let was_reported = reported();
    if !was_down.get() {
        target
            .confirm(lab, Key::Stop, lab.timeouts.react, |now| !runs(now))
            .await?;
    }
    if was_reported {
        lab.check(NOTICES_STOP, true, infra, "it was reported unready");
    } else if runs(&now) {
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
        if !runs(
            &lab.instances_until(what, lab.timeouts.provision, runs)
                .await?,
        ) {
            return started.and(Err(no_effect(Key::Start)));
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

async fn removal(lab: &Lab) -> Step {
    let target = Target::provision(lab).await?;
    let infra = &target.machine.infra;
    target.act(lab, Key::Remove).await?;
    let is_gone = |now: &Listing| !now.has(&target.instance);
    let what = format!("{} to go", target.instance);
    if is_gone(
        &lab.instances_until(what, lab.timeouts.delete, is_gone)
            .await?,
    ) {
        let noticed = |seen: &Snapshot| !target.is_as_before(seen);
        lab.expect(
            NOTICES_REMOVAL,
            infra,
            "reported unready",
            lab.timeouts.react,
            noticed,
        )
        .await?;
    } else {
        target
            .confirm(lab, Key::Remove, lab.timeouts.delete, is_gone)
            .await?;
        let why = "the provider replaced it before instances.list could show that it was gone";
        lab.record(NOTICES_REMOVAL, Verdict::Skip, infra, why);
    }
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
