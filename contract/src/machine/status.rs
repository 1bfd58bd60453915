//! The status, derived from what was seen. What was not seen stays as it was.

use capi_provider_runtime::capi::Initialization;
use capi_provider_runtime::launch::Failure;
use capi_provider_runtime::reconcile::{Outcome, Reason};
use kube::core::object::HasStatus;

use super::observation::Observation;
use super::plan::search;
use crate::api::MachineStatus;
use crate::cloud::{Cloud, Instance};
use crate::lifecycle::Search;

pub fn derive(seen: &Observation<impl Cloud>, outcome: &Outcome) -> MachineStatus {
    let machine = &seen.life.object;
    let mut status = machine.status().cloned().unwrap_or_default();
    let conditions = status.conditions.get_or_insert_default();
    status.ready = Some(outcome.set_conditions(&**machine, conditions));

    match search(seen) {
        Ok(Search::Ours(instance)) => describe(instance, &mut status),
        // The addresses would be a stranger's by now.
        Ok(Search::Foreign) if outcome.reason() == Some(crate::reasons::NOT_OURS) => {
            status.addresses = None
        }
        _ => {}
    }

    if outcome.reason() == Some(Reason::READY) {
        status.initialization = Initialization::DONE;
        (status.failure_reason, status.failure_message) = (None, None);
    }
    if let Some(failure) = seen.life.record().and_then(|it| it.failure.as_ref()) {
        // These are among the words that the older contracts fix for `failureReason`.
        let (reason, message) = match failure {
            Failure::Refused(message) => ("InvalidConfiguration", message),
            Failure::Gone(message) => ("UpdateError", message),
        };
        status.failure_reason = Some(reason.into());
        status.failure_message = Some(message.clone());
        // The cloud may give the addresses to another instance.
        status.addresses = None;
    }
    status
}

fn describe(instance: &Instance, status: &mut MachineStatus) {
    // In the cloud's own order they could differ on every read, and we would write for ever.
    let mut addresses = instance.addresses.clone();
    addresses.sort();
    status.addresses = (!addresses.is_empty()).then_some(addresses);
    status.failure_domain = (!instance.zone.is_empty()).then(|| instance.zone.clone());
    status.interruptible = instance.interruptible.then_some(true);
}
