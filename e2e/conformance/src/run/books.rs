//! The bill: how many instances there are during a run, and what is left at its end.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use anyhow::anyhow;

use super::{
    Run,
    cloud::Inventory,
    listing::{Listing, some_of},
    scenarios::NOT_OWN,
};
use crate::{
    config::Key,
    report::{Finding, Verdict},
    rules::{
        Rule,
        contract::{MACHINE_PROVISIONS, MANAGER_READS_V1BETA2},
        robust::{NO_LEAKED_INSTANCES, NO_LEAKED_RESOURCES, SECRETS_NOT_IN_LOG},
    },
};

const COUNT_EVERY: Duration = Duration::from_secs(1);
/// For the last look at the cloud, once the user has given up on the clean-up.
const LAST_LOOK: Duration = Duration::from_secs(2);

impl Run {
    fn conclude_with(&self, rule: &'static Rule, verdict: Verdict, seen: impl Into<String>) {
        self.findings
            .borrow_mut()
            .push(Finding::new(rule, verdict, "", seen));
    }

    /// Stops the run once more instances are alive than `maxMachines` allows. Never ends.
    pub(super) async fn bound_instances(&self) {
        while let Some(cloud) = &self.cloud
            && self.go_on().is_ok()
        {
            let moment = Instant::now();
            tokio::time::sleep(COUNT_EVERY).await;
            // Whoever needs a listing reports that there is none.
            let listing = cloud.list_since(moment).await.unwrap_or_default();
            let alive = listing.ids().filter(|id| listing.lives(id)).count();
            if alive > self.cap as usize {
                self.control.fail(anyhow!(
                    "{alive} new instances are alive, and maxMachines is {}; the provider makes more than one for a \
                     machine, or instances.list shows other people's. If it needs more, raise maxMachines",
                    self.cap
                ));
                self.control.cancel.cancel();
            }
        }
        std::future::pending().await
    }

    /// Judges what is left at the cloud, and gives it. What no providerID ever named may be someone else's, and is only
    /// listed.
    pub(super) async fn close_books(&self, all_deleted: bool) -> Vec<String> {
        let judged = self.accounted.take();
        let none = BTreeSet::new();
        let (instances, resources) = futures::join!(
            self.settle(self.cloud.as_ref(), Key::List, &judged, all_deleted),
            self.settle(self.resources.as_ref(), Key::Resources, &none, all_deleted),
        );
        [instances, resources].concat()
    }

    async fn settle(
        &self,
        inventory: Option<&Inventory>,
        key: Key,
        judged: &BTreeSet<String>,
        all_deleted: bool,
    ) -> Vec<String> {
        let (rule, noun) = match key {
            Key::List => (NO_LEAKED_INSTANCES, "instance"),
            _ => (NO_LEAKED_RESOURCES, "resource"),
        };
        let Some(inventory) = inventory else {
            self.conclude_with(rule, Verdict::Skip, key.missing());
            return Vec::new();
        };
        let patience = if all_deleted && self.selection.checks(rule) {
            self.config.file.timeouts.delete
        } else {
            Duration::ZERO
        };
        let _waiting = self
            .control
            .waiting(format!("the last {noun}s to go"), patience);
        let waited = inventory.until(patience, |now| now.ids().all(|id| judged.contains(id)));
        let given_up = async {
            self.control.abandon.cancelled().await;
            tokio::time::sleep(LAST_LOOK).await;
        };
        let listed = tokio::select! {
            listed = waited => listed,
            () = given_up => Err(anyhow!("interrupted")),
        };
        let listing = match listed {
            Ok(listing) => listing,
            Err(error) => {
                self.control.fail(error);
                return vec![format!("any number of {noun}s: they could not be listed")];
            }
        };
        let strays = Vec::from_iter(listing.ids().filter(|id| !judged.contains(*id)));
        if !all_deleted {
            self.conclude_with(rule, Verdict::Skip, "not every object could be deleted");
        } else if !strays.is_empty() {
            let seen = format!(
                "every object is gone, and these {noun}s are not: {}",
                some_of(strays)
            );
            self.conclude_with(rule, Verdict::Fail, seen);
        } else if !self.has_provisioned() {
            self.conclude_with(rule, Verdict::Skip, "no machine was provisioned");
        } else if inventory.seen().is_empty() {
            self.conclude_with(
                rule,
                Verdict::Skip,
                format!("{key} never showed anything new"),
            );
        } else {
            self.conclude_with(rule, Verdict::Pass, format!("no {noun} of the run is left"));
        }
        describe(&listing, noun)
    }

    fn has_provisioned(&self) -> bool {
        let findings = self.findings.borrow();
        findings
            .iter()
            .any(|found| found.rule == MACHINE_PROVISIONS && found.verdict == Verdict::Pass)
    }

    /// Judges the manager's log, and its requests.
    pub(super) fn judge_manager(&self) {
        let Some(own) = &self.own else {
            for rule in [SECRETS_NOT_IN_LOG, MANAGER_READS_V1BETA2] {
                self.conclude_with(rule, Verdict::Skip, NOT_OWN);
            }
            return;
        };
        let conclude = |rule, fault: Option<String>, passed: String| match fault {
            Some(seen) => self.conclude_with(rule, Verdict::Fail, seen),
            None if self.has_provisioned() => self.conclude_with(rule, Verdict::Pass, passed),
            None => self.conclude_with(rule, Verdict::Skip, "no machine was provisioned"),
        };
        let log = own.log();
        conclude(
            SECRETS_NOT_IN_LOG,
            self.secret_in(&log)
                .map(|what| format!("the log holds {what}")),
            format!("its {} lines hold no secret", log.lines().count()),
        );
        let mut requests = own.requests.borrow_mut();
        requests.catch_up();
        let deprecated = Some(&requests.deprecated).filter(|resources| !resources.is_empty());
        conclude(
            MANAGER_READS_V1BETA2,
            deprecated.map(|resources| format!("it asked for v1beta1 of {}", some_of(resources))),
            format!(
                "none of its {} requests was for core's v1beta1",
                requests.count
            ),
        );
    }
}

fn describe(listing: &Listing, noun: &str) -> Vec<String> {
    let line = |id: &String| {
        format!("{noun} {id} {}", listing.state(id))
            .trim()
            .to_owned()
    };
    listing.ids().map(line).collect()
}
