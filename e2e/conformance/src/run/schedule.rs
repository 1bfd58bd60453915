//! Runs the scenarios that the selected rules need, and closes the books.

use std::{collections::BTreeSet, panic::AssertUnwindSafe, rc::Rc};

use anyhow::{Context, anyhow};
use futures::{FutureExt, future::join_all};
use kube::api::{Patch, PatchParams};
use tokio::sync::SemaphorePermit;

use super::{
    Run, Step, Stop, describe,
    lab::{Lab, Scene},
    pool::NO_SAMPLE,
    scenarios::{self, NOT_OWN, Need, Scenario},
    snapshot::{name, text},
};
use crate::{
    report::{Facts, Finding, Verdict},
    rules::{
        Rule,
        contract::{CLUSTER_PROVISIONS, MACHINE_PROVISIONS},
        pools::POOL_PROVISIONS,
    },
};

impl Run {
    pub(super) async fn complete(self: Rc<Self>, facts: &mut Facts) {
        let finished = tokio::select! {
            () = self.perform_all() => true,
            () = self.heed_crashes() => false,
            () = self.bound_instances() => false,
            () = self.play_kubelets() => false,
            () = self.control.abandon.cancelled() => false,
        };
        let labs = self.open_labs.take();
        facts.remaining = labs.iter().flat_map(|lab| lab.remaining()).collect();
        facts
            .remaining
            .extend(self.close_books(finished && labs.is_empty()).await);
        for lab in &labs {
            self.keep_objects(lab);
            lab.scene.labs.take();
        }
        self.judge_manager();
        facts.findings.extend(self.findings.take());
        facts.notes.push(match &self.own {
            Some(own) => format!(
                "Ran on a local API server, with {}.",
                own.launched.bed.core()
            ),
            None => "Ran on an existing cluster, with its own Cluster API.".to_owned(),
        });
    }

    fn keep_objects(&self, lab: &Lab) {
        if let Some(folder) = &self.control.logs {
            folder
                .keep_objects(lab)
                .unwrap_or_else(|error| self.control.fail(error));
        }
    }

    async fn perform_all(self: &Rc<Self>) {
        match self.try_samples().await {
            Err(Stop::Error(error)) => return self.control.fail(error),
            _ if self.go_on().is_err() => return,
            _ => {}
        }
        let wanted = scenarios::all().filter(|scenario| scenario.is_wanted(&self.selection));
        let (alone, together): (Vec<_>, Vec<_>) =
            wanted.partition(|scenario| scenario.runs_alone());
        self.control.say(&format!(
            "scenarios: {}; machines at a time: {} at most",
            alone.len() + together.len(),
            self.cap
        ));
        join_all(together.iter().map(|scenario| self.perform(scenario))).await;
        let again = self.judge_sightings(together.len() == 1);
        if !again.is_empty() {
            self.control
                .say("no providerID named some instance, so some scenarios run again, each alone");
        }
        for scenario in again.into_iter().chain(alone) {
            self.perform(scenario).await;
            self.judge_sightings(true);
        }
        let unfinished = self.open_labs.borrow().clone();
        join_all(unfinished.iter().map(|lab| lab.resume_tear_down())).await;
    }

    /// A dry run finds a typo in a sample before anything is made. A create would drop the field in silence.
    async fn try_samples(self: &Rc<Self>) -> Step {
        let scene = Rc::<Scene>::default();
        let tried = async {
            let lab = Lab::open(self, &scene, "samples").await?;
            let cluster = lab.cluster("cluster");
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
                        self.config.place(pointer),
                        text(&sample["kind"])
                    )
                };
                self.call(dry_run).await.with_context(refused)?;
            }
            Ok(())
        };
        let outcome = tried.await;
        for lab in scene.labs.take() {
            lab.tear_down().await;
        }
        outcome
    }

    async fn perform(self: &Rc<Self>, scenario: &'static Scenario) {
        let scene = Rc::new(Scene {
            has_pools: scenario.has_pools(),
            ..Scene::default()
        });
        let (permit, outcome) = match self.admit(scenario).await {
            Err(stop) => (None, Err(stop)),
            Ok(permit) => {
                let play = async {
                    let lab = Lab::open(self, &scene, scenario.name).await?;
                    if self.cloud.is_some() {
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
        if !labs.is_empty() && scenario.needs.contains(&Need::Manager) {
            self.restore_manager().await;
        }
        join_all(labs.iter().map(|lab| lab.tear_down())).await;
        for lab in &labs {
            lab.judge_history().await;
            lab.name_owners();
            self.keep_objects(lab);
        }
        let sightings = scene.sightings.take();
        let pending = Vec::from_iter(sightings.iter().map(|sighting| sighting.rule()));
        self.conclude(scenario, scene.findings.take(), &pending, outcome);
        self.sightings
            .borrow_mut()
            .extend(sightings.into_iter().map(|sighting| (scenario, sighting)));
        if let Some(permit) = permit {
            self.give_back(permit, labs.iter().map(|lab| lab.survivors()).sum());
        }
    }

    /// Machines that could not be removed count against the cap for the rest of the run.
    fn give_back(&self, mut permit: SemaphorePermit, survivors: usize) {
        let lost = survivors.min(permit.num_permits());
        permit
            .split(lost)
            .into_iter()
            .for_each(SemaphorePermit::forget);
        self.lost.set(self.lost.get() + lost as u32);
        // A scenario would wait for ever for more than there is.
        if lost > 0
            && scenarios::all().any(|scenario| scenario.machines > self.cap - self.lost.get())
        {
            self.budget.close();
        }
    }

    async fn admit(&self, scenario: &Scenario) -> Step<SemaphorePermit<'_>> {
        for need in scenario.needs {
            match (*need, &self.own) {
                (Need::Manager | Need::Proxy, None) => return Err(Stop::Skip(NOT_OWN.into())),
                (Need::Proxy, Some(own)) if !own.launched.faults.exist() => {
                    return Err(Stop::Skip("no helper in the config has `proxies`".into()));
                }
                (Need::Pool, _) if self.infra_pool.is_none() => {
                    return Err(Stop::NotApplicable(NO_SAMPLE.into()));
                }
                (Need::Key(key), _) => self.need(key)?,
                (Need::Manager | Need::Proxy | Need::Alone | Need::Pool, _) => {}
            }
        }
        if scenario.machines > self.cap {
            return Err(Stop::Skip(format!(
                "it needs {} machines at once, and maxMachines is {}",
                scenario.machines, self.cap
            )));
        }
        // Clusters cost money too, so a scenario with no machine counts as one.
        let permit = self
            .unless_cancelled(self.budget.acquire_many(scenario.machines.max(1)))
            .await?;
        let permit = permit.map_err(|_| {
            Stop::Skip("machines that could not be removed leave no room under maxMachines".into())
        })?;
        // Otherwise each scenario in turn would wait out the same timeout.
        let findings = self.findings.borrow();
        let verdicts = |rule: &'static Rule| {
            findings
                .iter()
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
        let Some(own) = &self.own else { return };
        if own.is_as_configured() {
            return own.watched.set(true);
        }
        let restarted = own.restore().await;
        own.watched.set(true);
        if let Err(error) = restarted {
            self.control.fail(error);
            self.control.abandon.cancel();
        }
    }

    /// Gives a verdict to each rule that the scenario did not reach, and says how it went. `pending` rules get theirs later.
    fn conclude(
        &self,
        scenario: &Scenario,
        mut found: Vec<Finding>,
        pending: &[&Rule],
        outcome: Step,
    ) {
        let missed =
            |rule: &&Rule| !pending.contains(rule) && found.iter().all(|found| found.rule != *rule);
        let missed = Vec::from_iter(scenario.rules.iter().copied().filter(missed));
        let unreached = outcome.err().map(|stop| match stop {
            Stop::Skip(reason) => (Verdict::Skip, reason),
            Stop::NotApplicable(reason) => (Verdict::NotApplicable, reason),
            Stop::Cancelled => (
                Verdict::Skip,
                "the run ended before this was checked".to_owned(),
            ),
            Stop::Failed(rule) => {
                let failure = found
                    .iter()
                    .find(|found| found.rule == rule && found.verdict == Verdict::Fail);
                let unchecked = missed.iter().any(|rule| self.selection.checks(rule));
                // Nothing in the report would explain why so little was checked.
                if let Some(failure) = failure.filter(|_| unchecked && !self.selection.checks(rule))
                {
                    self.control.fail(anyhow!(
                        "the selected rules depend on {}, which fails: {}",
                        rule.id,
                        failure.line()
                    ));
                }
                (
                    Verdict::Skip,
                    format!("it depends on {}, which failed", rule.id),
                )
            }
            Stop::Error(error) => {
                let reason = describe(&error);
                self.control
                    .fail(error.context(format!("in the scenario {}", scenario.name)));
                (Verdict::Skip, reason)
            }
        });
        let ids = BTreeSet::from_iter(
            found
                .iter()
                .filter(|f| f.verdict == Verdict::Fail && self.selection.checks(f.rule))
                .map(|f| f.rule.id),
        );
        self.control.say(&match &unreached {
            _ if !ids.is_empty() => format!(
                "FAIL  {}: {}",
                scenario.name,
                Vec::from_iter(ids).join(", ")
            ),
            Some((Verdict::Skip, reason)) => format!("skip  {}: {reason}", scenario.name),
            Some((_, reason)) => format!("n/a   {}: {reason}", scenario.name),
            None => format!("ok    {}", scenario.name),
        });
        if let Some((verdict, reason)) = unreached {
            found.extend(
                missed
                    .into_iter()
                    .map(|rule| Finding::new(rule, verdict, "", &reason)),
            );
        }
        // One pass is evidence enough.
        let mut all = self.findings.borrow_mut();
        for finding in found {
            if finding.verdict == Verdict::Fail
                || !all
                    .iter()
                    .any(|old| old.rule == finding.rule && old.verdict == finding.verdict)
            {
                all.push(finding);
            }
        }
    }
}
