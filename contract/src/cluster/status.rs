//! The status, derived from what was seen. What was not seen stays as it was.

use std::collections::BTreeSet;

use capi_provider_runtime::capi::{FailureDomain, Initialization};
use capi_provider_runtime::reconcile::{Outcome, Reason};
use kube::Resource;
use kube::core::object::HasStatus;

use super::observation::{ENDPOINTS_AGREE, ENDPOINTS_DIFFER, Observation};
use crate::api::ClusterStatus;
use crate::cloud::{Cloud, Part, Zone};

pub fn derive(seen: &Observation<impl Cloud>, outcome: &Outcome) -> ClusterStatus {
    let cluster = &seen.life.object;
    let mut status = cluster.status().cloned().unwrap_or_default();
    let conditions = status.conditions.get_or_insert_default();
    status.ready = Some(outcome.set_conditions(&**cluster, conditions));
    // The rest is for machines to use, so it changes only when everything is in place: a new zone,
    // for one, is not offered before it has its subnet.
    if outcome.reason() != Some(Reason::READY) {
        return status;
    }

    // A healthy `Ready` has no message, so this has a condition of its own.
    match seen.endpoints_differ() {
        Some(message) => {
            let generation = cluster.meta().generation;
            conditions.set(
                ENDPOINTS_AGREE,
                "False",
                ENDPOINTS_DIFFER.name(),
                &message,
                generation,
            );
        }
        None => conditions.remove(ENDPOINTS_AGREE),
    }
    status.initialization = Initialization::DONE;
    // The contract allows no empty list.
    if let Some(zones) = seen.zones.known() {
        status.failure_domains = (!zones.is_empty()).then(|| failure_domains(zones));
    }
    if let Some(parts) = seen.network.known() {
        status.network = (!parts.is_empty()).then(|| parts.iter().map(Part::in_status).collect());
    }
    status
}

/// Sorted, since in the cloud's own order they could differ on every read.
fn failure_domains(zones: &[Zone]) -> Vec<FailureDomain> {
    let sorted: BTreeSet<&Zone> = zones.iter().collect();
    let domain = |Zone(name): &Zone| FailureDomain {
        name: name.clone(),
        control_plane: Some(true),
    };
    sorted.into_iter().map(domain).collect()
}
