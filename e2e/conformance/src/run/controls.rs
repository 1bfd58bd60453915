//! Shows that the provider has had its chance, before the harness concludes that it did not act.
//!
//! No fixed wait can show that: a provider with one worker may be any distance behind. But its watches deliver in order
//! and its queues are served in order. So once it has dealt with a control, which is an object that was made or deleted
//! later, it has seen and dealt with what came before.

use std::{
    rc::Rc,
    time::{Duration, Instant},
};

use serde_json::Value;

use super::{
    journal::History,
    lab::Lab,
    snapshot::{name, uid},
    state::random_id,
    step::Step,
};
use crate::{
    config::Pair,
    rules::{
        Rule,
        contract::{CLUSTER_DELETES, MACHINE_DELETES},
        pools::POOL_DELETES,
    },
};

/// A provider may rightly make a late write or two; one that writes in every round never rests.
const SETTLING_ROUNDS: usize = 3;
/// How many times over a busy provider may take a timeout.
const MOST_TIMEOUTS: u32 = 3;

impl Lab {
    /// Provisions a control. Gives how long the same may take when it is not waiting for a resync.
    pub async fn control(&self, pair: &Pair) -> Step<Duration> {
        let started = Instant::now();
        let control = self.provision(pair).await?;
        self.note("a control, made later, is provisioned");
        let allowance = self.allowance(started).min(self.timeouts.provision);
        if self.run.infra_machine.is(&control.infra) {
            // The cloud's list may lag too.
            self.instance(&control.infra).await?;
            self.offer_again(&control, MACHINE_DELETES).await?;
        } else if self.run.is_pool(&control.infra) {
            self.visible_members(&control.infra).await?;
            self.offer_again(&control, POOL_DELETES).await?;
        }
        self.hold().await?;
        Ok(allowance)
    }

    /// The provider may have looked at a waiting machine or pool while its cache of Clusters was behind, and then left it
    /// alone for the wrong reason. That cache has caught up now. So it is made to look again, and the control's deletion,
    /// which takes the same queue, shows that it has. Its owner is poked too: a provider may filter out the events of an
    /// object that is paused, and go ahead when one comes from elsewhere.
    async fn offer_again(&self, control: &Pair, deletes: &'static Rule) -> Step {
        let waiting = self.journal.read(|history| {
            let of_kind = |like: &Value| {
                let present = history.present();
                Vec::from_iter(present.filter(|seen| seen["kind"] == like["kind"]).cloned())
            };
            let mut waiting = of_kind(&control.infra);
            waiting.retain(|seen| !seen.provisioned);
            let mut owners = of_kind(&control.core);
            owners.retain(|owner| waiting.iter().any(|seen| name(seen) == name(owner)));
            [waiting, owners].concat()
        });
        if waiting.is_empty() {
            return Ok(());
        }
        for object in waiting {
            self.poke(&object).await?;
        }
        self.delete(&control.core).await?;
        self.require_gone(deletes, &control.infra).await
    }

    /// How long something may take, given that a control has just done the same.
    pub fn allowance(&self, control_began: Instant) -> Duration {
        control_began.elapsed() * 3 + self.timeouts.react
    }

    /// Takes a cluster with a machine through its whole life, which passes through every watch and queue.
    pub async fn catch_up(&self) -> Step {
        let role = format!("control-{}", random_id());
        let cluster = self.provision(&self.cluster(&role)).await?;
        let machine = self.provision(&self.machine(&role, &cluster)).await?;
        self.delete(&cluster.core).await?;
        self.require_gone(MACHINE_DELETES, &machine.infra).await?;
        self.require_gone(CLUSTER_DELETES, &cluster.infra).await?;
        // Or a clean-up that puts back what was removed would put these back too.
        let is_gone =
            |made: &Value| name(made) == name(&cluster.infra) && made["kind"] != "Cluster";
        self.made.borrow_mut().retain(|made| !is_gone(made));
        self.hold().await
    }

    /// Waits until no reconcile of the machine is left in a queue. Only a provider that polls will look at it again.
    pub async fn settle(&self, cluster: &Pair, machine: &Pair) -> Step {
        let uids = [&cluster.core, &cluster.infra, &machine.core, &machine.infra].map(uid);
        let writes = || {
            self.journal.read(|history| {
                history
                    .versions()
                    .filter(|seen| uids.contains(&uid(seen)))
                    .count()
            })
        };
        self.hold().await?;
        for _ in 0..SETTLING_ROUNDS {
            let before = writes();
            self.catch_up().await?;
            if writes() == before {
                break;
            }
        }
        Ok(())
    }

    /// Waits until the provider has seen a Cluster's pause: its cache of Clusters may be behind that of its own objects.
    pub async fn let_pause_arrive(&self, infra: &Value) -> Step {
        if !self
            .wait(infra, self.timeouts.quiet, |seen| seen.is("Paused"))
            .await?
        {
            self.provision(&self.cluster(&format!("later-{}", random_id())))
                .await?;
        }
        Ok(())
    }

    /// As [`Self::until`], but the time is not up while the provider is still working through other objects: this one
    /// may be in its queue.
    pub async fn until_idle(
        &self,
        within: Duration,
        holds: impl Fn(&History) -> bool,
    ) -> Step<bool> {
        let started = Instant::now();
        let mut held = self.until(within, &holds).await?;
        while !held && !self.is_time_up(started, within) {
            held = self.until(self.timeouts.quiet, &holds).await?;
        }
        if !held {
            self.ran_out(started, within);
        }
        Ok(held)
    }

    /// Whether `within` has passed, and the provider is idle or has had all the grace that it gets.
    pub(super) fn is_time_up(&self, started: Instant, within: Duration) -> bool {
        let calm = self.timeouts.quiet * 2;
        let is_busy = |lab: &Rc<Lab>| {
            lab.journal
                .read(|history| history.last_step)
                .is_some_and(|at| at.elapsed() < calm)
        };
        if self.scene.open_labs.borrow().iter().any(is_busy) {
            started.elapsed() >= within * MOST_TIMEOUTS
        } else {
            started.elapsed() >= within
        }
    }

    /// Pokes the objects now and then during `wait`, so that a provider which sleeps through an event fails only the
    /// rule that is about waking.
    pub async fn nudging<T>(
        &self,
        objects: &[&Value],
        wait: impl Future<Output = Step<T>>,
    ) -> Step<T> {
        self.nudging_after(self.timeouts.quiet * 2, objects, wait)
            .await
    }

    pub async fn nudging_after<T>(
        &self,
        pause: Duration,
        objects: &[&Value],
        wait: impl Future<Output = Step<T>>,
    ) -> Step<T> {
        let started = Instant::now();
        let nudges = async {
            loop {
                tokio::time::sleep((started.elapsed() / 4).max(pause)).await;
                for object in objects {
                    // It may be gone already.
                    _ = self.poke(object).await;
                }
            }
        };
        tokio::select! {
            outcome = wait => outcome,
            never = nudges => never,
        }
    }

    pub async fn hold(&self) -> Step {
        self.run
            .unless_cancelled(tokio::time::sleep(self.timeouts.quiet))
            .await
    }
}
