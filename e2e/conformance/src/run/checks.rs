//! How a scenario records what it saw.

use std::time::{Duration, Instant};

use anyhow::anyhow;
use serde_json::Value;

use super::{
    Step, Stop,
    cloud::Cloud,
    lab::Lab,
    snapshot::{Snapshot, name, title},
};
use crate::{
    report::{Finding, Verdict},
    rules::{Rule, contract::MACHINE_PROVIDER_ID},
};

pub const NO_LIST: &str = "the config has no instances.list, so instances cannot be seen";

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
        let mut finding = Finding::new(rule, verdict, title(object), seen);
        if verdict == Verdict::Fail {
            finding.timeline = self.journal.read(|history| history.timeline(object));
            finding.timeline.extend(
                self.run
                    .own
                    .iter()
                    .flat_map(|own| own.log_about(name(object))),
            );
        }
        self.scene.findings.borrow_mut().push(finding);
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
            timeline: lines.collect(),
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
            self.timed(rule, object, what, self.wait(object, within, holds))
                .await?;
        }
        Ok(())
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
        let held = self
            .timed(rule, object, what, self.wait(object, within, holds))
            .await?;
        if held {
            Ok(())
        } else {
            Err(Stop::Failed(rule))
        }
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

    async fn timed(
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

    /// The provider should not have gone past a gate. Gives whether it kept to that.
    pub fn check_held_back(&self, rule: &'static Rule, object: &Value, gate: &str) -> bool {
        let held = !self.versions(object).iter().any(|seen| seen.launched());
        self.check(
            rule,
            held,
            object,
            format!("it {} {gate}", if held { "waited" } else { "went ahead" }),
        );
        held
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

    pub fn cloud(&self) -> Step<&Cloud> {
        self.run
            .cloud
            .as_ref()
            .ok_or_else(|| Stop::Skip(NO_LIST.into()))
    }

    /// The id of a provisioned machine's instance, if instances can be seen.
    pub async fn instance(&self, infra: &Value) -> Step<Option<String>> {
        let Some(cloud) = &self.run.cloud else {
            return Ok(None);
        };
        let provider_id = self.provider_id(infra).await?;
        let listed = cloud.until(self.timeouts.react, |listing| {
            listing.find(&provider_id).is_some()
        });
        match self.run.unless_cancelled(listed).await??.find(&provider_id) {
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
            None => self.record(rule, Verdict::Skip, infra, NO_LIST),
            Some(id) if self.wants(rule) => {
                let listed = self
                    .cloud()?
                    .until(self.timeouts.delete, |listing| !listing.has(id));
                let gone = !self.run.unless_cancelled(listed).await??.has(id);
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
            self.record(rule, Verdict::Skip, infra, NO_LIST);
            return Ok(true);
        };
        let lives = self.cloud()?.list().await?.lives(id);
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
