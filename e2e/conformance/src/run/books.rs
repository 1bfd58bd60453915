//! The bill: how many instances there are during a run, and what is left at its end.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use anyhow::anyhow;

use super::{
    cloud::Inventory,
    listing::{Listing, some_of},
    log,
    scenario::NOT_OWN,
    state::Run,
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

    fn conclude_failure(&self, rule: &'static Rule, seen: String, timeline: Vec<String>) {
        let finding = Finding::new(rule, Verdict::Fail, "", seen);
        self.findings.borrow_mut().push(Finding {
            timeline,
            ..finding
        });
    }

    /// The manager's last entries that hold the text.
    pub(super) fn quote_log(&self, text: &str) -> Vec<String> {
        // Before it is cut into lines, which a secret may span.
        let log = self
            .own
            .as_ref()
            .map(|own| self.config.scrubber.redact(&own.log()));
        log::quote(&log.unwrap_or_default(), text)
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
                some_of(strays.iter().copied())
            );
            let lives = inventory.lives.borrow();
            self.conclude_failure(
                rule,
                seen,
                strays.iter().map(|id| lives.describe(id)).collect(),
            );
        } else if !self.has_provisioned() {
            self.conclude_with(rule, Verdict::Skip, "no machine was provisioned");
        } else if inventory.lives.borrow().keys().is_empty() {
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
        let clear = |rule, doubt: Option<String>, seen: String| match doubt {
            Some(why) => self.conclude_with(rule, Verdict::Skip, why),
            None if self.has_provisioned() => self.conclude_with(rule, Verdict::Pass, seen),
            None => self.conclude_with(rule, Verdict::Skip, "no machine was provisioned"),
        };
        let log = own.log();
        if let Some(what) = self.secret_in(&log) {
            // A secret that spans lines is in none of them.
            let line = log.lines().find(|line| self.secret_in(line) == Some(what));
            let quoted = line.map_or_else(
                || self.quote_log("[secret]"),
                |line| vec![format!("    log  {line}")],
            );
            self.conclude_failure(SECRETS_NOT_IN_LOG, format!("the log holds {what}"), quoted);
        } else {
            let silent = log
                .is_empty()
                .then(|| "the manager wrote nothing to standard output or error".to_owned());
            let seen = format!("its {} lines hold no secret", log.lines().count());
            clear(
                SECRETS_NOT_IN_LOG,
                silent.or_else(|| self.doubt_about(&log)),
                seen,
            );
        }
        let mut requests = own.requests.borrow_mut();
        requests.catch_up();
        if requests.deprecated.is_empty() {
            let seen = format!(
                "none of its {} requests was for core's v1beta1",
                requests.count
            );
            clear(MANAGER_READS_V1BETA2, None, seen);
        } else {
            let seen = format!(
                "it asked for v1beta1 of {}",
                some_of(requests.deprecated.keys())
            );
            self.conclude_failure(
                MANAGER_READS_V1BETA2,
                seen,
                requests.deprecated.values().cloned().collect(),
            );
        }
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
