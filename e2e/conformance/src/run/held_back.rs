//! A scenario's look at what a waiting machine may have been given, and at what its objects claim.

use serde_json::Value;

use super::{
    lab::Lab,
    listing::{Listing, is_named},
    lives::Claim,
    sightings::Sighting,
    snapshot::title,
    step::Step,
};
use crate::{config::Key, report::Verdict, rules::Rule};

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

    /// What its machines and pools now say is theirs. A pool speaks for its members.
    pub(super) fn claims(&self) -> Vec<Claim> {
        self.journal.read(|history| {
            let claimants = history.present().filter(|seen| !self.run.is_member(seen));
            let claims = claimants.flat_map(|seen| {
                self.run.claims(seen).into_iter().map(|provider_id| Claim {
                    owner: title(seen),
                    provider_id,
                    holds: !seen.is_deleting(),
                    is_pool: self.run.is_pool(seen),
                })
            });
            claims.collect()
        })
    }

    pub(super) fn name_owners(&self) {
        let Some(cloud) = &self.run.cloud else { return };
        self.journal.read(|history| {
            for seen in history.versions() {
                for provider_id in self.run.claims(seen) {
                    cloud.lives.borrow_mut().adopt(&title(seen), &provider_id);
                }
            }
        });
    }
}
