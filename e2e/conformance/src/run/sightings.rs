//! Whether a machine that had to wait got an instance all the same.
//!
//! Scenarios share the cloud, and a listing does not say whose an instance is. So a scenario only notes what was there
//! while its machine waited. When all have ended, providerIDs have named the owners. If an instance is left that none
//! named, the scenario is run again alone, and whatever appears then is its own.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{
    Run, Step,
    lab::Lab,
    listing::{Listing, is_named, some_of},
    scenarios::Scenario,
    snapshot::title,
};
use crate::{
    config::Key,
    report::{Finding, Verdict},
    rules::Rule,
};

/// The titles of the InfraMachines and pools that had each providerID.
pub type Owners = BTreeMap<String, BTreeSet<String>>;

pub struct Sighting {
    /// As it would be reported if it failed, with the gate as its text.
    failure: Finding,
    /// The instances that appeared during the scenario, up to the moment at which the gate was opened.
    instances: Listing,
}

impl Lab {
    /// The provider should not have gone past a gate. A providerID alone does no harm: some are derived from the name.
    pub async fn check_held_back(&self, rule: &'static Rule, object: &Value, gate: &str) -> Step {
        if self.versions(object).iter().any(|seen| seen.provisioned) {
            self.check(rule, false, object, format!("it went ahead {gate}"));
        } else if !self.run.has_instances(object) {
            self.check(rule, true, object, format!("it waited {gate}"));
        } else {
            self.check_no_instance(rule, object, gate).await?;
        }
        Ok(())
    }

    /// None of the instances that there are now should be this machine's.
    pub async fn check_no_instance(&self, rule: &'static Rule, infra: &Value, when: &str) -> Step {
        self.sight(rule, infra, when, |all| all).await
    }

    /// None of the live instances should be this pool's, but for those that it lists.
    pub async fn check_no_unlisted(&self, rule: &'static Rule, infra: &Value) -> Step {
        let listed = self.now(infra)?.listed();
        let unlisted = |all: Listing| {
            let live = all.clone();
            all.only(|id| live.lives(id) && !listed.iter().any(|member| is_named(id, member)))
        };
        self.sight(rule, infra, "beyond those in its list", unlisted)
            .await
    }

    async fn sight(
        &self,
        rule: &'static Rule,
        infra: &Value,
        when: &str,
        suspects: impl Fn(Listing) -> Listing,
    ) -> Step {
        if self.run.cloud.is_none() {
            self.record(rule, Verdict::Skip, infra, Key::List.missing());
        } else if self.wants(rule) {
            let instances =
                suspects(self.instances().await?).since(&self.scene.instances_before.borrow());
            let failure = self.finding(rule, Verdict::Fail, infra, when.to_owned());
            self.scene
                .sightings
                .borrow_mut()
                .push(Sighting { failure, instances });
        }
        Ok(())
    }

    pub(super) fn name_owners(&self) {
        let mut owners = self.run.owners.borrow_mut();
        self.journal.read(|history| {
            for seen in history.versions() {
                for provider_id in self.run.claims(seen) {
                    owners.entry(provider_id).or_default().insert(title(seen));
                }
            }
        });
    }
}

impl Sighting {
    pub fn rule(&self) -> &'static Rule {
        self.failure.rule
    }

    /// `None` if it takes a run alone to tell.
    fn judge(self, owners: &Owners, alone: bool) -> Option<Finding> {
        let Self {
            mut failure,
            instances,
        } = self;
        let owners_of = |id: &str| {
            let naming = owners
                .iter()
                .filter(|(provider_id, _)| is_named(id, provider_id));
            Vec::from_iter(naming.flat_map(|(_, titles)| titles))
        };
        let mut its = Vec::from_iter(
            instances
                .ids()
                .filter(|id| owners_of(id).contains(&&failure.subject)),
        );
        let unnamed = Vec::from_iter(instances.ids().filter(|id| owners_of(id).is_empty()));
        if its.is_empty() && !unnamed.is_empty() && !alone {
            return None;
        }
        if its.is_empty() {
            its = unnamed;
        }
        let gate = &failure.seen;
        if its.is_empty() {
            let seen = format!("it got no instance {gate}");
            return Some(Finding::new(
                failure.rule,
                Verdict::Pass,
                failure.subject,
                seen,
            ));
        }
        failure.seen = format!("the instance {} was booted {gate}", some_of(its));
        Some(failure)
    }
}

impl Run {
    /// Judges all that has been sighted, and gives the scenarios that must run again alone.
    pub(super) fn judge_sightings(&self, alone: bool) -> Vec<&'static Scenario> {
        let mut again = Vec::new();
        for (scenario, sighting) in self.sightings.take() {
            match sighting.judge(&self.owners.borrow(), alone) {
                None => again.push(scenario),
                Some(finding) => {
                    if finding.verdict == Verdict::Fail {
                        self.control
                            .say(&format!("FAIL  {}: {}", scenario.name, finding.rule.id));
                    }
                    self.findings.borrow_mut().push(finding);
                }
            }
        }
        again
    }
}
