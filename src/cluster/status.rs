//! The status, derived from what was seen. What was not seen stays as it was.

use std::collections::BTreeSet;

use super::observe::Observation;
use crate::api::AcmeClusterStatus;
use crate::capi::{FailureDomain, Initialization};
use crate::controller::{Outcome, Reason};

pub fn derive(seen: &Observation, outcome: &Outcome) -> AcmeClusterStatus {
    let mut status = seen.cluster.status.clone().unwrap_or_default();
    status.ready =
        Some(outcome.set_conditions(&*seen.cluster, status.conditions.get_or_insert_default()));
    if let Ok(zones) = &seen.zones {
        let domain = |name: &String| FailureDomain {
            name: name.clone(),
            control_plane: Some(true),
        };
        // The contract allows no empty list.
        status.failure_domains = (!zones.is_empty())
            .then(|| BTreeSet::from_iter(zones).into_iter().map(domain).collect());
    }
    if matches!(outcome, Outcome::Report(report) if report.reason == Reason::Ready) {
        status.initialization = Initialization::DONE;
    }
    status
}
