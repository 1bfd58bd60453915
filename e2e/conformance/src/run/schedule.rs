//! Runs the scenarios that the selected rules need, and closes the books.

use std::{panic::AssertUnwindSafe, rc::Rc};

use anyhow::{Context, anyhow};
use futures::{FutureExt, future::join_all};
use kube::api::{Patch, PatchParams};
use tokio::sync::SemaphorePermit;

use super::{
    lab::{Lab, Scene},
    play::{Play, Schedule, is_failure},
    pool::NO_SAMPLE,
    scenario::{NOT_OWN, Need, Scenario},
    scenarios,
    snapshot::{name, text},
    step::{Step, Stop},
};
use crate::{
    report::{Facts, Verdict},
    rules::{
        Rule,
        contract::{CLUSTER_PROVISIONS, MACHINE_PROVISIONS},
        pools::POOL_PROVISIONS,
    },
};

impl Schedule {
    pub(super) async fn complete(&self, facts: &mut Facts) {
        let finished = tokio::select! {
            () = self.perform_all() => true,
            () = self.run.heed_crashes() => false,
            () = self.run.bound_instances() => false,
            () = self.run.play_kubelets(&self.open_labs) => false,
            () = self.run.measure_delay() => false,
            () = self.run.control.abandon.cancelled() => false,
        };
        let labs = self.open_labs.take();
        facts.remaining = labs.iter().flat_map(|lab| lab.remaining()).collect();
        facts
            .remaining
            .extend(self.run.close_books(finished && labs.is_empty()).await);
        for lab in &labs {
            self.keep_objects(lab);
            lab.scene.labs.take();
        }
        self.run.judge_manager();
        facts.findings.extend(self.run.findings.take());
        let slow = self.slow.take();
        if !slow.is_empty() {
            facts.notes.push(format!(
                "These scenarios timed out beside others, and not alone: {}. Raise `timeouts`, or lower `maxMachines`.",
                slow.join(", ")
            ));
        }
        facts.notes.push(match &self.run.own {
            Some(own) => format!(
                "Ran on a local API server, with {}.",
                own.launched.bed.core()
            ),
            None => "Ran on an existing cluster, with its own Cluster API.".to_owned(),
        });
    }

    fn keep_objects(&self, lab: &Lab) {
        if let Some(folder) = &self.run.control.logs {
            folder
                .keep_objects(&lab.namespace, &lab.journal)
                .unwrap_or_else(|error| self.run.control.fail(error));
        }
    }

    async fn perform_all(&self) {
        match self.try_samples().await {
            Err(Stop::Error(error)) => return self.run.control.fail(error),
            _ if self.run.go_on().is_err() => return,
            _ => {}
        }
        let wanted = scenarios::all().filter(|scenario| scenario.is_wanted(&self.run.selection));
        let (alone, together): (Vec<_>, Vec<_>) =
            wanted.partition(|scenario| scenario.runs_alone());
        self.run.control.say(&format!(
            "scenarios: {}; machines at a time: {} at most",
            alone.len() + together.len(),
            self.run.cap
        ));
        let is_single = together.len() == 1;
        join_all(together.iter().map(async |scenario| {
            let play = self.perform(scenario).await;
            if is_single || !self.is_in_doubt(&play) {
                return self.conclude(play);
            }
            self.run.control.say(&format!(
                "slow  {}: it is judged later, alone",
                scenario.name
            ));
            self.doubts.borrow_mut().push(play);
        }))
        .await;
        let mut again = self.judge_sightings(is_single);
        for play in self.doubts.take() {
            let was_alone = self.resolve(play).await;
            again.extend(self.judge_sightings(was_alone));
        }
        if !again.is_empty() {
            self.run
                .control
                .say("no providerID named some instance, so some scenarios run again, each alone");
        }
        for scenario in again.into_iter().chain(alone) {
            self.conclude(self.perform(scenario).await);
            self.judge_sightings(true);
        }
        let unfinished = self.open_labs.borrow().clone();
        join_all(unfinished.iter().map(|lab| lab.resume_tear_down())).await;
    }

    /// Plays a scenario again if its first play is still in doubt. Gives whether it did.
    async fn resolve(&self, mut first: Play) -> bool {
        if !self.is_in_doubt(&first) {
            self.conclude(first);
            return false;
        }
        let mut second = self.perform(first.scenario).await;
        // What the first left stuck may leave no room for it.
        if first.began && !second.began && matches!(second.outcome, Err(Stop::Skip(_))) {
            self.conclude(first);
            return false;
        }
        if first.began && second.outcome.is_ok() && !second.late.iter().any(is_failure) {
            self.slow.borrow_mut().push(first.scenario.name);
        }
        first.sure.retain(is_failure);
        second.sure.append(&mut first.sure);
        self.conclude(second);
        true
    }

    /// A dry run finds a typo in a sample before anything is made. A create would drop the field in silence.
    async fn try_samples(&self) -> Step {
        let scene = Rc::new(Scene {
            open_labs: self.open_labs.clone(),
            ..Scene::default()
        });
        let tried = async {
            let lab = Lab::open(&self.run, &scene, "samples").await?;
            let cluster = lab.cluster("cluster");
            lab.provide_for(name(&cluster.core)).await?;
            let machine = lab.machine("machine", &cluster);
            let pool = lab.pool("pool", &cluster, 1);
            let mut samples = vec![
                ("/cluster", cluster.infra),
                ("/clusterSpec", cluster.core),
                ("/machine", machine.infra),
                ("/machineSpec", machine.core),
            ];
            if let Ok(pool) = pool {
                samples.extend([
                    ("/machinePool", pool.infra),
                    ("/machinePoolSpec", pool.core),
                ]);
            }
            for (pointer, sample) in samples {
                let dry_run = async {
                    let api = self
                        .run
                        .objects
                        .api(
                            text(&sample["apiVersion"]),
                            text(&sample["kind"]),
                            &lab.namespace,
                        )
                        .await?;
                    Ok(api
                        .patch(
                            name(&sample),
                            &PatchParams::apply("capi-conformance").dry_run(),
                            &Patch::Apply(&sample),
                        )
                        .await?)
                };
                let refused = || {
                    format!(
                        "{}: the API server refuses the sample {}",
                        self.run.config.place(pointer),
                        text(&sample["kind"])
                    )
                };
                self.run.call(dry_run).await.with_context(refused)?;
            }
            Ok(())
        };
        let outcome = tried.await;
        for lab in scene.labs.take() {
            lab.tear_down().await;
        }
        outcome
    }

    async fn perform(&self, scenario: &'static Scenario) -> Play {
        let scene = Rc::new(Scene {
            open_labs: self.open_labs.clone(),
            has_pools: scenario.has_pools(),
            ..Scene::default()
        });
        let (permit, outcome) = match self.admit(scenario).await {
            Err(stop) => (None, Err(stop)),
            Ok(permit) => {
                let play = async {
                    let lab = Lab::open(&self.run, &scene, scenario.name).await?;
                    if self.run.cloud.is_some() {
                        scene.instances_before.replace(lab.instances().await?);
                    }
                    (scenario.play)(&lab).await
                };
                let outcome = AssertUnwindSafe(play).catch_unwind().await;
                (
                    Some(permit),
                    outcome.unwrap_or_else(|_| Err(Stop::Error(anyhow!("the harness panicked")))),
                )
            }
        };
        let labs = scene.labs.take();
        let lapses = scene.lapses.take();
        if !labs.is_empty() && scenario.needs.contains(&Need::Manager) {
            self.restore_manager().await;
        }
        join_all(labs.iter().map(|lab| lab.tear_down())).await;
        let late = match scene.found_in_time.get() {
            Some(count) => scene.findings.borrow_mut().split_off(count),
            None => Vec::new(),
        };
        for lab in &labs {
            lab.judge_history().await;
            lab.name_owners();
            self.keep_objects(lab);
        }
        let began = permit.is_some();
        if let Some(permit) = permit {
            self.give_back(permit, labs.iter().map(|lab| lab.survivors()).sum());
        }
        Play {
            scenario,
            began,
            sure: scene.findings.take(),
            late,
            lapses,
            sightings: scene.sightings.take(),
            outcome,
        }
    }

    /// Machines that could not be removed count against the cap for the rest of the run.
    fn give_back(&self, mut permit: SemaphorePermit, survivors: usize) {
        let lost = survivors.min(permit.num_permits());
        permit
            .split(lost)
            .into_iter()
            .for_each(SemaphorePermit::forget);
        self.run.lost.set(self.run.lost.get() + lost as u32);
        // A scenario would wait for ever for more than there is.
        if lost > 0
            && scenarios::all()
                .any(|scenario| scenario.machines > self.run.cap - self.run.lost.get())
        {
            self.run.budget.close();
        }
    }

    async fn admit(&self, scenario: &Scenario) -> Step<SemaphorePermit<'_>> {
        self.run.go_on()?;
        for need in scenario.needs {
            match (*need, &self.run.own) {
                (Need::Manager | Need::Proxy, None) => return Err(Stop::Skip(NOT_OWN.into())),
                (Need::Proxy, Some(own)) if !own.launched.faults.exist() => {
                    return Err(Stop::Skip("no helper in the config has `proxies`".into()));
                }
                (Need::Pool, _) if self.run.infra_pool.is_none() => {
                    return Err(Stop::NotApplicable(NO_SAMPLE.into()));
                }
                (Need::Addresses, _) if !scenarios::names_pool(&self.run.config.file.machine) => {
                    let why = "the sample machine names no IPAM pool";
                    return Err(Stop::NotApplicable(why.into()));
                }
                (Need::Key(key), _) => self.run.need(key)?,
                (Need::Manager | Need::Proxy | Need::Alone | Need::Pool | Need::Addresses, _) => {}
            }
        }
        if scenario.machines > self.run.cap {
            return Err(Stop::Skip(format!(
                "it needs {} machines at once, and maxMachines is {}",
                scenario.machines, self.run.cap
            )));
        }
        // Clusters cost money too, so a scenario with no machine counts as one.
        let permit = self
            .run
            .unless_cancelled(self.run.budget.acquire_many(scenario.machines.max(1)))
            .await?;
        let permit = permit.map_err(|_| {
            Stop::Skip("machines that could not be removed leave no room under maxMachines".into())
        })?;
        // Otherwise each scenario in turn would wait out the same timeout.
        let (findings, doubts) = (self.run.findings.borrow(), self.doubts.borrow());
        let verdicts = |rule: &'static Rule| {
            let doubted = doubts
                .iter()
                .flat_map(|play| play.sure.iter().chain(&play.late));
            findings
                .iter()
                .chain(doubted)
                .filter(move |found| found.rule == rule)
                .map(|found| found.verdict)
        };
        let hopeless = |rule: &&'static Rule| {
            verdicts(rule).any(|v| v == Verdict::Fail) && verdicts(rule).all(|v| v != Verdict::Pass)
        };
        let provisions = if scenario.has_pools() {
            POOL_PROVISIONS
        } else {
            MACHINE_PROVISIONS
        };
        [CLUSTER_PROVISIONS]
            .into_iter()
            .chain((scenario.machines > 0).then_some(provisions))
            .find(hopeless)
            .map_or(Ok(permit), |rule| Err(Stop::Failed(rule)))
    }

    async fn restore_manager(&self) {
        let Some(own) = &self.run.own else { return };
        if own.is_as_configured() {
            return own.watched.set(true);
        }
        let restarted = own.restore().await;
        own.watched.set(true);
        if let Err(error) = restarted {
            self.run.control.fail(error);
            self.run.control.abandon.cancel();
        }
    }
}
