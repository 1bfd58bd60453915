//! A providerID that is not stored, or not seen. These run alone, so every new instance is theirs.
//!
//! A provider with this fault makes an instance on each try, as fast as it can. So no write is left to fail again and
//! again: each try is held at the proxy until the instances have been counted.

use std::{collections::BTreeSet, time::Duration};

use capi_testbed::proxy::{Moment, Proxy, Trap, When, Write, Writes};
use serde_json::{Value, json};

use super::Need;
use crate::{
    config::{Key, Pair},
    lint::crd::Crd,
    rules::{Rule, robust::*},
    run::{
        Step, Stop,
        lab::{Lab, both},
        listing::{is_named, some_of},
        snapshot::name,
    },
};

scenarios! {
    "rejected-write" 2 [Need::Manager, Need::Key(Key::List)] rejected_write => REJECTED_WRITE;
    "stale-cache" 2 [Need::Manager, Need::Key(Key::List)] stale_cache => STALE_CACHE_ONE_INSTANCE;
    "crash" 2 [Need::Manager, Need::Key(Key::List)] crash => CRASH_ONE_INSTANCE;
    "crash-delete" 1 [Need::Manager, Need::Key(Key::List)] crash_then_delete => CRASH_THEN_DELETE;
}

fn stores_provider_id(write: &Write) -> bool {
    let body = String::from_utf8_lossy(&write.body);
    body.contains("\"providerID\"") || body.contains("/spec/providerID")
}

/// A provisioned cluster, and a manager whose writes of a providerID can be stopped.
struct Stage<'a> {
    lab: &'a Lab,
    cluster: Pair,
    writes: Writes,
    /// The instances that were seen before the machine was made.
    earlier: BTreeSet<String>,
    proxy: Proxy,
}

impl<'a> Stage<'a> {
    async fn set(lab: &'a Lab) -> Step<Self> {
        let own = lab.own()?;
        let writes = Writes::counting(stores_provider_id);
        let proxy = Proxy::api_server(&own.launched.bed, &writes)?;
        own.restart(|options| options.through(&proxy)).await?;
        let cluster = lab.provision(&lab.cluster("cluster")).await?;
        let earlier = lab.instances_so_far().await?;
        Ok(Self {
            lab,
            cluster,
            writes,
            earlier,
            proxy,
        })
    }

    fn hold_writes(&self) -> Trap {
        self.writes.hold(When::every(|_| true), Moment::Before)
    }

    async fn is_sprung(&self, trap: &Trap, infra: &Value) -> Step<bool> {
        let within = self.lab.timeouts.provision;
        let what = format!("a write of the providerID of {}", name(infra));
        Ok(self
            .lab
            .awaiting(what, within, trap.sprung(within))
            .await?
            .is_ok())
    }

    /// Makes a machine, and waits until the write of its providerID has run into the trap.
    async fn launch(&self, trap: &Trap) -> Step<Pair> {
        let machine = self
            .lab
            .create(&self.lab.machine("machine", &self.cluster))
            .await?;
        if !self.is_sprung(trap, &machine.infra).await? {
            return Err(Stop::Skip(
                "the provider made no write of a providerID that could be stopped".into(),
            ));
        }
        Ok(machine)
    }

    async fn made(&self) -> Step<BTreeSet<String>> {
        Ok(&self.lab.instances_so_far().await? - &self.earlier)
    }

    /// Fails the rule, and ends the scenario, at the first duplicate.
    async fn require_one_at_most(&self, rule: &'static Rule, infra: &Value, when: &str) -> Step {
        let made = self.made().await?;
        self.lab.check(
            rule,
            made.len() <= 1,
            infra,
            format!("{when}, its instances are {}", some_of(&made)),
        );
        if made.len() > 1 {
            // The clean-up need not wait for the provider to delete what it has lost sight of.
            let named = self.lab.now(infra)?;
            let lost = made.iter().filter(|id| !is_named(id, named.provider_id()));
            self.lab.run.overdue.borrow_mut().extend(lost.cloned());
            Err(Stop::Failed(rule))
        } else {
            Ok(())
        }
    }

    async fn require_recovery(&self, rule: &'static Rule, infra: &Value, when: &str) -> Step {
        let lab = self.lab;
        let what = format!("provisioned with a providerID {when}");
        let recovered = lab.require(rule, infra, &what, lab.timeouts.provision, |seen| {
            seen.provisioned && !seen.provider_id().is_empty()
        });
        lab.nudging(&[infra], recovered).await?;
        lab.instance(infra).await?;
        self.require_one_at_most(rule, infra, when).await
    }
}

/// The stopped writes show which instances are ours, though no object names them.
impl Drop for Stage<'_> {
    fn drop(&mut self) {
        let writes = self.writes.recorded();
        let bodies = String::from_iter(
            writes
                .iter()
                .map(|write| String::from_utf8_lossy(&write.body)),
        );
        let is_written = |id: &String| {
            ["/", ":", "\""]
                .iter()
                .any(|before| bodies.contains(&format!("{before}{id}\"")))
        };
        if let Some(cloud) = &self.lab.run.cloud {
            let named = cloud.seen().into_iter().filter(is_written);
            self.lab.unnamed_instances.borrow_mut().extend(named);
        }
    }
}

async fn rejected_write(lab: &Lab) -> Step {
    let stage = Stage::set(lab).await?;
    lab.note("reject the first write of a providerID");
    let first = stage.writes.reject(When::Nth(1), 500);
    let later = stage.hold_writes();
    let infra = stage.launch(&first).await?.infra;
    if !lab
        .nudging(&[&infra], stage.is_sprung(&later, &infra))
        .await?
    {
        lab.check(
            REJECTED_WRITE,
            false,
            &infra,
            "the provider never tried the write again",
        );
        return Ok(());
    }
    let counted = stage
        .require_one_at_most(REJECTED_WRITE, &infra, "at the second try")
        .await;
    if counted.is_err() {
        later.release();
        return counted;
    }
    // This closes its connection, in case the provider tries twice within one reconcile.
    lab.note("break off the second write");
    drop(later);
    stage
        .require_recovery(REJECTED_WRITE, &infra, "after two failed writes")
        .await
}

/// A manager's cache is always a little behind its own writes. Left to chance, a reconcile falls into that moment once in
/// a few hundred machines, and some other rule then fails now and then. The same goes for clusters, so one takes part: a
/// second balancer shows in the rules on its endpoint and on leaks.
async fn stale_cache(lab: &Lab) -> Step {
    let stage = Stage::set(lab).await?;
    let cluster = name(&stage.cluster.core);
    let machine = lab
        .run
        .config
        .machine(&lab.namespace, &lab.named("machine"), cluster, None);
    let Pair { core, infra } = lab.create_owned(&machine).await?;
    let mut stale = lab.cluster("stale");
    stale.core["spec"]["paused"] = true.into();
    let stale = lab.create_owned(&stale).await?;
    lab.hold().await?;

    lab.note(
        "hold back the events of the provider's kinds, and give the Machine its bootstrap data",
    );
    for kind in [&lab.run.infra_machine, &lab.run.infra_cluster] {
        let plural = Crd(&kind.crd).text("/spec/names/plural");
        stage.proxy.delay_events(plural, Duration::MAX);
    }
    lab.set_paused(&stale, false).await?;
    // Each new providerID makes core write to the Machine, which would bring yet another.
    let second_write = stage
        .writes
        .hold(When::every(|write| write.number > 1), Moment::Before);
    let secret = Lab::data_secret(cluster);
    lab.provide_data(&secret, cluster).await?;
    lab.patch(
        &core,
        json!({"spec": {"bootstrap": {"dataSecretName": secret, "configRef": null}}}),
    )
    .await?;
    // A provider that waits to see its own writes rightly gets no further.
    let within = lab.timeouts.quiet * 2;
    both(
        lab.wait(&infra, within, |seen| !seen.provider_id().is_empty()),
        lab.wait(&stale.infra, within, |seen| seen.provisioned),
    )
    .await?;
    lab.poke(&core).await?;
    // Of a Cluster's changes, many providers wake only for the end of a pause.
    lab.set_paused(&stale, true).await?;
    lab.set_paused(&stale, false).await?;
    lab.hold().await?;
    lab.note("let the events through");
    stage.proxy.heal();
    if second_write.caught().is_some() {
        lab.hold().await?;
    }
    second_write.release();
    stage
        .require_recovery(
            STALE_CACHE_ONE_INSTANCE,
            &infra,
            "after its cache was behind",
        )
        .await
}

/// Kills the manager just before the providerID is stored.
async fn crash_in_launch(stage: &Stage<'_>) -> Step<Pair> {
    let trap = stage.hold_writes();
    let machine = stage.launch(&trap).await?;
    stage
        .lab
        .note("kill the manager, whose write of the providerID is lost");
    stage.lab.own()?.kill();
    Ok(machine)
}

async fn crash(lab: &Lab) -> Step {
    let stage = Stage::set(lab).await?;
    let machine = crash_in_launch(&stage).await?;
    lab.own()?.restore().await?;
    stage
        .require_recovery(CRASH_ONE_INSTANCE, &machine.infra, "after the crash")
        .await
}

async fn crash_then_delete(lab: &Lab) -> Step {
    let stage = Stage::set(lab).await?;
    let infra = crash_in_launch(&stage).await?.infra;
    let own = lab.own()?;
    // Its Machine stays, and the InfraMachine is marked while the manager is down. If a webhook must see that, a
    // manager serves the webhook and is not let store anything.
    if lab.delete(&infra).await.is_err() {
        let proxy = Proxy::api_server(&own.launched.bed, &stage.writes)?;
        let _trap = stage.hold_writes();
        own.restart(|options| options.through(&proxy)).await?;
        lab.delete(&infra).await?;
        own.kill();
    }
    lab.hold().await?;
    stage.made().await?;
    own.restore().await?;
    lab.require_gone(CRASH_THEN_DELETE, &infra).await?;

    let is_ours = |id: &&String| !stage.earlier.contains(*id);
    let what = format!("the instance of {} to go", name(&infra));
    let now = lab
        .instances_until(what, lab.timeouts.delete, |now| {
            !now.ids().any(|id| is_ours(&id))
        })
        .await?;
    let left = Vec::from_iter(now.ids().filter(is_ours));
    let holds = left.is_empty();
    lab.check(
        CRASH_THEN_DELETE,
        holds,
        &infra,
        format!("it is gone; instances left: {}", some_of(left)),
    );
    Ok(())
}
