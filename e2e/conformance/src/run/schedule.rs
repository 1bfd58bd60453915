//! Runs the scenarios that the selected rules need, and closes the books.

use std::{cell::RefCell, collections::BTreeSet, panic::AssertUnwindSafe, rc::Rc, time::Duration};

use anyhow::{Context, anyhow};
use futures::{FutureExt, future::join_all};
use kube::api::{Patch, PatchParams};
use tokio::sync::SemaphorePermit;

use super::{
    Run, Step, Stop,
    checks::NO_LIST,
    describe,
    lab::{Lab, Scene},
    scenarios::{self, Need, Scenario},
    snapshot::{name, text},
};
use crate::{
    report::{Facts, Finding, Verdict},
    rules::{
        Rule,
        contract::{CLUSTER_PROVISIONS, MACHINE_PROVISIONS},
        robust::{NO_LEAKED_INSTANCES, SECRETS_NOT_IN_LOG},
    },
};

const HEARTBEAT: Duration = Duration::from_secs(15);
const NOT_OWN: &str = "with --kubeconfig, the manager is out of the harness's reach";

type Active = RefCell<BTreeSet<&'static str>>;

impl Run {
    pub(super) async fn complete(self: Rc<Self>, facts: &mut Facts) {
        let active = Active::default();
        let finished = tokio::select! {
            () = self.perform_all(&active) => true,
            () = self.heartbeat(&active) => false,
            () = self.heed_crashes() => false,
            () = self.control.abandon.cancelled() => false,
        };
        let labs = self.open_labs.take();
        facts.remaining = labs.iter().flat_map(|lab| lab.remaining()).collect();
        facts
            .remaining
            .extend(self.settle_instances(finished && labs.is_empty()).await);
        labs.iter().for_each(|lab| drop(lab.scene.labs.take()));
        self.judge_log();
        facts.findings.extend(self.findings.take());
        facts.notes.push(match &self.own {
            Some(own) => format!(
                "Ran on a local API server, with {}.",
                own.launched.bed.core()
            ),
            None => "Ran on an existing cluster, with its own Cluster API.".to_owned(),
        });
    }

    async fn perform_all(self: &Rc<Self>, active: &Active) {
        match self.try_samples().await {
            Err(Stop::Error(error)) => return self.control.fail(error),
            _ if self.go_on().is_err() => return,
            _ => {}
        }
        let wanted = scenarios::all().filter(|scenario| {
            scenario
                .rules
                .iter()
                .any(|rule| self.selection.checks(rule))
        });
        let (alone, together): (Vec<_>, Vec<_>) =
            wanted.partition(|scenario| scenario.needs.contains(&Need::Manager));
        self.control.say(&format!(
            "scenarios: {}; machines at a time: {} at most",
            alone.len() + together.len(),
            self.cap
        ));
        join_all(
            together
                .into_iter()
                .map(|scenario| self.perform(scenario, active)),
        )
        .await;
        for scenario in alone {
            self.perform(scenario, active).await;
        }
    }

    /// A dry run finds a typo in a sample before anything is made. A create would drop the field in silence.
    async fn try_samples(self: &Rc<Self>) -> Step {
        let scene = Rc::<Scene>::default();
        let tried = async {
            let lab = Lab::open(self, &scene, "samples").await?;
            let cluster = lab.cluster("cluster");
            let machine = lab.machine("machine", &cluster);
            let samples = [
                ("/cluster", cluster.infra),
                ("/clusterSpec", cluster.core),
                ("/machine", machine.infra),
                ("/machineSpec", machine.core),
            ];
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

    async fn perform(self: &Rc<Self>, scenario: &'static Scenario, active: &Active) {
        let scene = Rc::<Scene>::default();
        let (permit, outcome) = match self.admit(scenario).await {
            Err(stop) => (None, Err(stop)),
            Ok(permit) => {
                active.borrow_mut().insert(scenario.name);
                let play = async {
                    (scenario.play)(&*Lab::open(self, &scene, scenario.name).await?).await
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
        }
        self.conclude(scenario, scene.findings.take(), outcome);
        active.borrow_mut().remove(scenario.name);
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
        let commands = self.config.file.instances.as_ref();
        for need in scenario.needs {
            match *need {
                Need::Manager if self.own.is_none() => return Err(Stop::Skip(NOT_OWN.into())),
                Need::List if commands.is_none() => return Err(Stop::Skip(NO_LIST.into())),
                Need::Command(action)
                    if commands
                        .and_then(|commands| action.command(commands))
                        .is_none() =>
                {
                    return Err(Stop::Skip(format!(
                        "the config has no instances.{}",
                        action.key()
                    )));
                }
                _ => {}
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
        [CLUSTER_PROVISIONS]
            .into_iter()
            .chain((scenario.machines > 0).then_some(MACHINE_PROVISIONS))
            .find(hopeless)
            .map_or(Ok(permit), |rule| Err(Stop::Failed(rule)))
    }

    async fn restore_manager(&self) {
        let Some(own) = &self.own else { return };
        let restarted = own.restart(|options| options).await;
        own.watched.set(true);
        if let Err(error) = restarted {
            self.control.fail(error);
            self.control.abandon.cancel();
        }
    }

    /// Gives a verdict to each rule that the scenario did not reach, and says how it went.
    fn conclude(&self, scenario: &Scenario, mut found: Vec<Finding>, outcome: Step) {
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
                let unchecked = scenario.rules.iter().any(|rule| {
                    self.selection.checks(rule) && found.iter().all(|found| found.rule != *rule)
                });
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
            let missed = Vec::from_iter(
                scenario
                    .rules
                    .iter()
                    .filter(|rule| found.iter().all(|found| found.rule != **rule)),
            );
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

    async fn heartbeat(&self, active: &Active) {
        loop {
            tokio::time::sleep(HEARTBEAT).await;
            let names = Vec::from_iter(active.borrow().iter().copied());
            self.control.say(&match names.len() {
                1..=6 => format!("running: {}", names.join(", ")),
                count => format!("running: {count} scenarios"),
            });
        }
    }

    /// Gives the instances that remain. One that no providerID ever named may be someone else's, and is only listed.
    async fn settle_instances(&self, all_deleted: bool) -> Vec<String> {
        let record = |verdict, seen: String| {
            self.findings
                .borrow_mut()
                .push(Finding::new(NO_LEAKED_INSTANCES, verdict, "", seen))
        };
        let Some(cloud) = &self.cloud else {
            record(Verdict::Skip, NO_LIST.into());
            return Vec::new();
        };
        let judged = self.accounted.take();
        let patience = if all_deleted {
            self.config.file.timeouts.delete
        } else {
            Duration::ZERO
        };
        let waited = cloud.until(patience, |now| now.ids().all(|id| judged.contains(id)));
        let listing = match self.control.abandon.run_until_cancelled(waited).await {
            Some(listing) => listing,
            None => cloud.list().await,
        };
        let listing = match listing {
            Ok(listing) => listing,
            Err(error) => {
                self.control.fail(error);
                return vec!["any number of instances: they could not be listed".to_owned()];
            }
        };
        match Vec::from_iter(
            listing
                .ids()
                .filter(|id| !judged.contains(*id))
                .map(String::as_str),
        )
        .as_slice()
        {
            _ if !all_deleted => record(Verdict::Skip, "not every object could be deleted".into()),
            _ if cloud.seen().is_empty() => {
                record(Verdict::Skip, "no instance was ever listed".into())
            }
            [] => record(Verdict::Pass, "no instance of the run is left".into()),
            strays => record(
                Verdict::Fail,
                format!(
                    "no providerID ever named these instances: {}",
                    strays.join(", ")
                ),
            ),
        }
        listing
            .ids()
            .map(|id| {
                format!("instance {id} {}", listing.state(id))
                    .trim()
                    .to_owned()
            })
            .collect()
    }

    fn judge_log(&self) {
        let provisioned = self
            .findings
            .borrow()
            .iter()
            .any(|found| found.rule == MACHINE_PROVISIONS && found.verdict == Verdict::Pass);
        let (verdict, seen) = match self.own.as_ref().map(|own| own.log()) {
            None => (Verdict::Skip, NOT_OWN.to_owned()),
            Some(log) => match self.secret_in(&log) {
                Some(what) => (Verdict::Fail, format!("the log holds {what}")),
                None if provisioned => (
                    Verdict::Pass,
                    format!("its {} lines hold no secret", log.lines().count()),
                ),
                None => (Verdict::Skip, "no machine was provisioned".to_owned()),
            },
        };
        self.findings
            .borrow_mut()
            .push(Finding::new(SECRETS_NOT_IN_LOG, verdict, "", seen));
    }
}
