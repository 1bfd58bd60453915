//! The status, derived from what was seen. What was not seen stays as it was.

use super::observe::Observation;
use crate::api::AcmeMachineStatus;
use crate::capi::Initialization;
use crate::controller::{Outcome, Reason};

pub fn derive(seen: &Observation, outcome: &Outcome) -> AcmeMachineStatus {
    let mut status = seen.machine.status.clone().unwrap_or_default();
    status.ready =
        Some(outcome.set_conditions(&*seen.machine, status.conditions.get_or_insert_default()));

    if let Ok(Some(instance)) = &seen.named
        && seen.is_ours(instance)
    {
        // In the cloud's own order they could differ on every read, and we would write for ever.
        let mut addresses = instance.addresses.clone();
        addresses.sort();
        status.addresses = Some(addresses).filter(|addresses| !addresses.is_empty());
        status.failure_domain = Some(instance.zone.clone()).filter(|zone| !zone.is_empty());
        status.interruptible = instance.interruptible.then_some(true);
    }

    let Outcome::Report(report) = outcome else {
        return status;
    };
    let failure = match report.reason {
        Reason::Ready => {
            return AcmeMachineStatus {
                initialization: Initialization::DONE,
                ..status
            };
        }
        Reason::InvalidSpec if seen.machine.spec.provider_id.is_none() => "InvalidConfiguration",
        Reason::Gone => "UpdateError",
        _ => return status,
    };
    // The cloud may give the addresses to another instance.
    status.addresses = None;
    if status.failure_reason.is_none() {
        (status.failure_reason, status.failure_message) =
            (Some(failure.into()), Some(report.message.clone()));
    }
    status
}
