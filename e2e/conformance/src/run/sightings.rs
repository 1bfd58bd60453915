//! Whether a machine that had to wait got an instance all the same.
//!
//! Scenarios share the cloud, and a listing does not say whose an instance is. So a scenario only notes what was there
//! while its machine waited. When all have ended, providerIDs have named the owners. If an instance is left that none
//! named, the scenario is run again alone, and whatever appears then is its own.

use super::{
    listing::{Listing, some_of},
    lives::Lives,
};
use crate::{
    report::{Finding, Verdict},
    rules::Rule,
};

pub struct Sighting {
    /// As it would be reported if it failed, with the gate as its text.
    pub failure: Finding,
    /// The instances that appeared during the scenario, up to the moment at which the gate was opened.
    pub instances: Listing,
}

impl Sighting {
    pub fn rule(&self) -> &'static Rule {
        self.failure.rule
    }

    /// `None` if it takes a run alone to tell.
    pub fn judge(self, lives: &Lives, alone: bool) -> Option<Finding> {
        let Self {
            mut failure,
            instances,
        } = self;
        let mut its = Vec::from_iter(
            instances
                .ids()
                .filter(|id| lives.owners(id).contains(&failure.subject)),
        );
        let unnamed = Vec::from_iter(instances.ids().filter(|id| lives.owners(id).is_empty()));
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
