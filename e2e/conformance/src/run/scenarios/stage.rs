//! A manager whose writes for one machine can be stopped. Scenarios on it run alone, so every new instance is theirs.
//!
//! A provider may record its instance anywhere: in the providerID, in an annotation, or on a kind of its own in between.
//! So the faults strike each write that the manager makes for the machine, in turn.
//!
//! A provider that fails here makes an instance on each try, as fast as it can. So no write is left to fail again and
//! again: each try is held at the proxy until the instances have been counted.

use std::collections::BTreeSet;

use capi_testbed::proxy::{Moment, Proxy, Trap, When, Write, Writes};
use serde_json::Value;

use crate::{
    config::Pair,
    rules::Rule,
    run::{
        lab::Lab,
        listing::{bare, is_named, some_of},
        scenario::BYPASSES_PROXY,
        snapshot::{Snapshot, name},
        step::{Step, Stop},
    },
};

/// A provider that writes something new each time would otherwise never be left in peace.
pub const MOST_FAULTS: usize = 24;

pub fn stores_provider_id(write: &Write) -> bool {
    let body = String::from_utf8_lossy(&write.body);
    body.contains("\"providerID\"") || body.contains("/spec/providerID")
}

fn is_launched(seen: &Snapshot) -> bool {
    seen.provisioned && !seen.provider_id().is_empty()
}

pub struct Stage<'a> {
    pub lab: &'a Lab,
    rule: &'static Rule,
    pub cluster: Pair,
    pub writes: Writes,
    /// The instances that were seen before the machine was made.
    pub earlier: BTreeSet<String>,
    pub proxy: Proxy,
}

impl<'a> Stage<'a> {
    pub async fn set(lab: &'a Lab, rule: &'static Rule) -> Step<Self> {
        let own = lab.own()?;
        let (namespace, machine) = (lab.namespace.clone(), lab.named("machine"));
        let clusters = ["cluster", "stale", "witness"].map(|role| lab.named(role));
        let writes = Writes::counting(move |write| {
            let route = write.api.clone().unwrap_or_default();
            let is_near = route.namespace == namespace && !clusters.contains(&route.name);
            let names_it = route.name.contains(&machine)
                || String::from_utf8_lossy(&write.body).contains(&machine);
            !write.is_routine() && (is_near || names_it)
        });
        let proxy = Proxy::api_server(&own.launched.bed, &writes)?;
        own.restart(|options| options.through(&proxy)).await?;
        let cluster = lab.provision(&lab.cluster("cluster")).await?;
        let earlier = lab.instances_so_far().await?;
        Ok(Self {
            lab,
            rule,
            cluster,
            writes,
            earlier,
            proxy,
        })
    }

    /// Lets so many writes through, and holds the rest.
    pub fn hold_after(&self, spared: usize) -> Trap {
        let last = self.writes.count() + spared;
        self.writes.hold(
            When::every(move |write| write.number > last),
            Moment::Before,
        )
    }

    pub async fn launch(&self) -> Step<Pair> {
        self.lab
            .create_owned(&self.lab.machine("machine", &self.cluster))
            .await
    }

    /// `None` once the machine is provisioned. If neither comes, the provider has not got over the last fault.
    pub async fn next_write(&self, trap: &Trap, infra: &Value) -> Step<Option<Write>> {
        let (lab, within) = (self.lab, self.lab.timeouts.provision);
        let _waiting = lab
            .run
            .control
            .waiting(format!("a write for {}", name(infra)), within);
        let launched = lab.until_idle(within, |history| {
            history.now(infra).is_some_and(|seen| is_launched(seen))
        });
        let nudged = [infra];
        let is_launched = tokio::select! {
            Ok(write) = trap.sprung(within) => return Ok(Some(write)),
            launched = lab.nudging(&nudged, launched) => launched?,
        };
        if !is_launched {
            let seen = format!("it was neither provisioned nor written to again within {within:?}");
            lab.check(self.rule, false, infra, seen);
            return Err(Stop::Failed(self.rule));
        }
        Ok(None)
    }

    async fn made(&self) -> Step<BTreeSet<String>> {
        self.lab.instances_since(&self.earlier).await
    }

    /// Fails the rule, and ends the scenario, at the first duplicate. Gives whether there is an instance.
    pub async fn require_one_at_most(&self, infra: &Value, when: &str) -> Step<bool> {
        let made = self.made().await?;
        if made.len() > 1 {
            let seen = format!("{when}, its instances are {}", some_of(&made));
            self.lab.check(self.rule, false, infra, seen);
            // The clean-up need not wait for the provider to delete what it has lost sight of.
            let named = self.lab.now(infra)?;
            let lost = made.iter().filter(|id| !is_named(id, named.provider_id()));
            self.lab.run.overdue.borrow_mut().extend(lost.cloned());
            return Err(Stop::Failed(self.rule));
        }
        Ok(!made.is_empty())
    }

    /// `has_hit` is whether any fault struck once there was an instance.
    pub async fn require_recovery(&self, infra: &Value, has_hit: bool, when: &str) -> Step {
        let lab = self.lab;
        if !has_hit {
            return Err(self.miss());
        }
        let what = format!("provisioned with a providerID {when}");
        let recovered = lab.require(self.rule, infra, &what, lab.timeouts.provision, is_launched);
        lab.nudging(&[infra], recovered).await?;
        lab.instance(infra).await?;
        self.require_one_at_most(infra, when).await.map(drop)
    }

    pub fn miss(&self) -> Stop {
        Stop::Skip(match self.writes.count() {
            0 => BYPASSES_PROXY.into(),
            _ => "instances.list showed no instance at any write that was stopped; if it lags, raise timeouts.quiet".into(),
        })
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
            let mut marks = ["/", ":", "\""].iter();
            marks.any(|before| bodies.contains(&format!("{before}{}\"", bare(id))))
        };
        if let Some(cloud) = &self.lab.run.cloud {
            let new = &cloud.lives.borrow().keys() - &self.earlier;
            self.lab
                .unnamed_instances
                .borrow_mut()
                .extend(new.into_iter().filter(is_written));
        }
    }
}
