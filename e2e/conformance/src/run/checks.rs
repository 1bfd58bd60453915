//! How a scenario records what it saw.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use anyhow::anyhow;
use serde_json::Value;

use super::{
    cloud::{self, Inventory},
    lab::Lab,
    listing::{Listing, bare},
    snapshot::{Snapshot, name, title},
    step::{Step, Stop},
};
use crate::{
    config::Key,
    report::{Finding, Verdict},
    rules::{
        Rule,
        contract::MACHINE_PROVIDER_ID,
        robust::{
            NOTICES_REMOVAL, OBSERVED_GENERATION, RECOVERS_AFTER_START, RESUMES_AFTER_PAUSE,
            RESUMES_WHEN_UNBLOCKED,
        },
    },
};

/// The rules that ask the provider to act with no new event.
const ON_WAKING: [&Rule; 5] = [
    RESUMES_WHEN_UNBLOCKED,
    RESUMES_AFTER_PAUSE,
    NOTICES_REMOVAL,
    RECOVERS_AFTER_START,
    OBSERVED_GENERATION,
];

impl Lab {
    pub fn wants(&self, rule: &Rule) -> bool {
        self.run.selection.checks(rule)
    }

    pub fn record(
        &self,
        rule: &'static Rule,
        verdict: Verdict,
        object: &Value,
        seen: impl Into<String>,
    ) {
        let finding = self.finding(rule, verdict, object, seen.into());
        self.scene.findings.borrow_mut().push(finding);
    }

    pub(super) fn finding(
        &self,
        rule: &'static Rule,
        verdict: Verdict,
        object: &Value,
        seen: String,
    ) -> Finding {
        let mut finding = Finding::new(rule, verdict, title(object), seen);
        if verdict == Verdict::Fail {
            finding.timeline = self.timeline(object);
            finding.timeline.extend(self.run.quote_log(name(object)));
        }
        finding
    }

    /// What is not watched, such as a template or a Secret, is shown by what happened to its cluster.
    fn timeline(&self, object: &Value) -> Vec<String> {
        self.journal.read(|history| {
            let is_watched = history.versions().any(|seen| title(seen) == title(object));
            match history
                .versions()
                .find(|seen| self.run.infra_cluster.is(seen))
            {
                Some(cluster) if !is_watched => [
                    vec![format!("beside {}:", title(cluster))],
                    history.timeline(cluster),
                ]
                .concat(),
                _ => history.timeline(object),
            }
        })
    }

    /// `seen` states a fact, so it serves for a pass and for a failure.
    pub fn check(&self, rule: &'static Rule, holds: bool, object: &Value, seen: impl Into<String>) {
        self.record(
            rule,
            if holds { Verdict::Pass } else { Verdict::Fail },
            object,
            seen,
        );
    }

    /// A failure of the manager, whose log stands in for a timeline.
    pub fn check_with_log(&self, rule: &'static Rule, trouble: &str) {
        let trouble = self.run.config.scrubber.lines(trouble);
        let mut lines = trouble.lines().map(str::to_owned);
        let finding = Finding::new(
            rule,
            Verdict::Fail,
            "the manager",
            lines.next().unwrap_or_default(),
        );
        self.scene.findings.borrow_mut().push(Finding {
            timeline: lines.chain(self.run.quote_log("")).collect(),
            ..finding
        });
    }

    /// The object should become `what` in time. The scenario goes on either way.
    pub async fn expect(
        &self,
        rule: &'static Rule,
        object: &Value,
        what: &str,
        within: Duration,
        holds: impl Fn(&Snapshot) -> bool,
    ) -> Step {
        if self.wants(rule) {
            self.becomes(rule, object, what, within, holds).await?;
        }
        Ok(())
    }

    /// The object should be provisioned once `open` has taken away what held it. One that did not wait shows nothing.
    pub async fn expect_to_resume<T>(
        &self,
        rule: &'static Rule,
        infra: &Value,
        within: Duration,
        open: impl Future<Output = Step<T>>,
    ) -> Step {
        let has_waited = !self.now(infra)?.provisioned;
        open.await?;
        if !has_waited {
            self.record(rule, Verdict::Skip, infra, "it did not wait");
            return Ok(());
        }
        self.note("it has what it waited for");
        self.expect(rule, infra, "provisioned", within, |seen| seen.provisioned)
            .await
    }

    /// As [`Self::expect`], for a condition. If the schema has none, `field-conditions` is the one rule to fail.
    pub async fn expect_condition(
        &self,
        rule: &'static Rule,
        object: &Value,
        what: &str,
        holds: impl Fn(&Snapshot) -> bool,
    ) -> Step {
        if !self.run.kind_of(object).has_conditions() {
            self.record(
                rule,
                Verdict::NotApplicable,
                object,
                "the schema has no conditions: see field-conditions",
            );
            return Ok(());
        }
        self.expect(rule, object, what, self.timeouts.react, holds)
            .await
    }

    /// As [`Self::expect`], but the scenario cannot go on without it.
    pub async fn require(
        &self,
        rule: &'static Rule,
        object: &Value,
        what: &str,
        within: Duration,
        holds: impl Fn(&Snapshot) -> bool,
    ) -> Step {
        if self.becomes(rule, object, what, within, holds).await? {
            Ok(())
        } else {
            Err(Stop::Failed(rule))
        }
    }

    /// Checks the rule, whether it is wanted or not, and gives whether it held.
    pub async fn becomes(
        &self,
        rule: &'static Rule,
        object: &Value,
        what: &str,
        within: Duration,
        holds: impl Fn(&Snapshot) -> bool,
    ) -> Step<bool> {
        let _waiting = self
            .run
            .control
            .waiting(format!("{} to be {what}", title(object)), within);
        let wait = self.until_idle(within, |history| {
            history.now(object).is_some_and(|seen| holds(seen))
        });
        if ON_WAKING.contains(&rule)
            && let Ok(asleep) = self.now(object)
        {
            self.kubelet.leave_until_awake(asleep);
        }
        let judged = self.timed(rule, object, what, wait);
        // A provider whose cache of Clusters lags, and which does not watch them, oversleeps now and then. That is for
        // the rules on waking to find every time, and not for any other to find by chance.
        if ON_WAKING.contains(&rule)
            || !self.run.is_infra(object)
            || within < self.timeouts.provision
        {
            return judged.await;
        }
        self.nudging_after(self.timeouts.react.min(within / 3), &[object], judged)
            .await
    }

    pub async fn require_gone(&self, rule: &'static Rule, object: &Value) -> Step {
        let gone = self
            .timed(
                rule,
                object,
                "gone",
                self.wait_gone(object, self.timeouts.delete),
            )
            .await?;
        if gone {
            Ok(())
        } else {
            Err(Stop::Failed(rule))
        }
    }

    pub async fn timed(
        &self,
        rule: &'static Rule,
        object: &Value,
        what: &str,
        wait: impl Future<Output = Step<bool>>,
    ) -> Step<bool> {
        let started = Instant::now();
        let held = wait.await?;
        let not = if held { "" } else { "not " };
        self.check(
            rule,
            held,
            object,
            format!("{not}{what} after {:.1} s", started.elapsed().as_secs_f64()),
        );
        Ok(held)
    }

    pub async fn provider_id(&self, infra: &Value) -> Step<String> {
        let has_id = |seen: &Snapshot| !seen.provider_id().is_empty();
        self.require(
            MACHINE_PROVIDER_ID,
            infra,
            "given a providerID",
            self.timeouts.react,
            has_id,
        )
        .await?;
        Ok(self.now(infra)?.provider_id().to_owned())
    }

    fn cloud(&self) -> Step<&Inventory> {
        self.run
            .cloud
            .as_ref()
            .ok_or_else(|| Stop::Skip(Key::List.missing()))
    }

    pub async fn instances(&self) -> Step<Listing> {
        Ok(self.run.unless_cancelled(self.cloud()?.list()).await??)
    }

    /// Every instance that the run has seen up to now, also those that are gone again.
    pub async fn instances_so_far(&self) -> Step<BTreeSet<String>> {
        self.instances().await?;
        Ok(self.cloud()?.lives.borrow().keys())
    }

    /// Those that have appeared since. One that a list which lags has shown, hidden and shown again counts once.
    pub async fn instances_since(&self, earlier: &BTreeSet<String>) -> Step<BTreeSet<String>> {
        let new = &self.instances_so_far().await? - earlier;
        let by_id = BTreeMap::from_iter(new.iter().map(|key| (bare(key), key)));
        Ok(by_id.into_values().cloned().collect())
    }

    /// Stops, starts or removes an instance behind the provider's back.
    pub async fn act_on(&self, key: Key, id: &str, provider_id: &str) -> Step {
        self.note(format!("{key} {id}"));
        if key == Key::Remove {
            self.cloud()?.lives.borrow_mut().note_removal(id);
        }
        cloud::on_instance(&self.run.config, key, id, provider_id).await?;
        Ok(())
    }

    /// Lists until `holds`, or until the time is up, and gives the last listing.
    pub async fn instances_until(
        &self,
        what: String,
        within: Duration,
        holds: impl Fn(&Listing) -> bool,
    ) -> Step<Listing> {
        Ok(self
            .awaiting(what, within, self.cloud()?.until(within, holds))
            .await??)
    }

    /// What else is at the cloud. Empty if the config cannot show it.
    pub async fn resources(&self) -> Step<Listing> {
        match &self.run.resources {
            Some(resources) => Ok(self.run.unless_cancelled(resources.list()).await??),
            None => Ok(Listing::default()),
        }
    }

    /// The id of a provisioned machine's instance, if instances can be seen.
    pub async fn instance(&self, infra: &Value) -> Step<Option<String>> {
        if self.run.cloud.is_none() {
            return Ok(None);
        }
        let first = self.provider_id(infra).await?;
        // If it changes, that is for `provider-id-stable` to report.
        let latest = || {
            self.now(infra)
                .map_or(first.clone(), |seen| seen.provider_id().to_owned())
        };
        let what = format!("instances.list to show {first}");
        let listed = self
            .instances_until(what, self.timeouts.react, |now| {
                now.find(&latest()).is_some()
            })
            .await?;
        let provider_id = latest();
        match listed.find(&provider_id).or(listed.find(&first)) {
            Some(id) => Ok(Some(id.clone())),
            None => Err(Stop::Error(anyhow!(
                "{}: instances.list shows no new instance for the providerID {provider_id}; its ids must be providerIDs, or their last part",
                self.run.config.place("/instances/list")
            ))),
        }
    }

    /// The machine should go, and its instance with it.
    pub async fn expect_all_gone(
        &self,
        rule: &'static Rule,
        infra: &Value,
        instance: Option<&str>,
    ) -> Step {
        self.require_gone(rule, infra).await?;
        self.expect_instance_gone(rule, infra, instance).await
    }

    pub async fn expect_instance_gone(
        &self,
        rule: &'static Rule,
        infra: &Value,
        instance: Option<&str>,
    ) -> Step {
        match instance {
            None => self.record(rule, Verdict::Skip, infra, Key::List.missing()),
            Some(id) if self.wants(rule) => {
                let listed =
                    self.instances_until(format!("{id} to go"), self.timeouts.delete, |now| {
                        !now.has(id)
                    });
                let gone = !listed.await?.has(id);
                if !gone {
                    self.run.overdue.borrow_mut().insert(id.to_owned());
                }
                self.check(
                    rule,
                    gone,
                    infra,
                    format!(
                        "it is gone, and its instance {id} is {}",
                        if gone { "too" } else { "not" }
                    ),
                );
            }
            Some(_) => {}
        }
        Ok(())
    }

    /// The instance should have outlived `event`. Gives whether it did, as far as can be seen.
    pub async fn check_instance_lives(
        &self,
        rule: &'static Rule,
        infra: &Value,
        instance: Option<&str>,
        event: &str,
    ) -> Step<bool> {
        let Some(id) = instance else {
            self.record(rule, Verdict::Skip, infra, Key::List.missing());
            return Ok(true);
        };
        let lives = self.instances().await?.lives(id);
        self.check(
            rule,
            lives,
            infra,
            format!(
                "its instance {id} {} {event}",
                if lives { "outlived" } else { "went with" }
            ),
        );
        Ok(lives)
    }
}
