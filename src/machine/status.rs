//! The status, derived from what was seen. What was not seen stays as it was.

use capi_provider_runtime::capi::Initialization;
use capi_provider_runtime::reconcile::{Outcome, Reason, Report};

use super::observation::Observation;
use crate::api::InfraMachineStatus;
use crate::cloud::Instance;
use crate::reasons;

pub fn derive(seen: &Observation, outcome: &Outcome) -> InfraMachineStatus {
    let mut status = seen.machine.status.clone().unwrap_or_default();
    let conditions = status.conditions.get_or_insert_default();
    status.ready = Some(outcome.set_conditions(&*seen.machine, conditions));

    if let Some(Some(instance)) = seen.named.known()
        && seen.is_ours(instance)
    {
        describe(instance, &mut status);
    }

    if let Outcome::Report(report) = outcome {
        let has_launched = seen.machine.spec.provider_id.is_some();
        if report.reason == Reason::READY {
            status.initialization = Initialization::DONE;
        } else if report.reason == Reason::INVALID_SPEC && !has_launched {
            fail_for_good("InvalidConfiguration", report, &mut status);
        } else if report.reason == reasons::GONE {
            fail_for_good("UpdateError", report, &mut status);
        }
    }
    status
}

fn describe(instance: &Instance, status: &mut InfraMachineStatus) {
    // In the cloud's own order they could differ on every read, and we would write for ever.
    let mut addresses = instance.addresses.clone();
    addresses.sort();
    status.addresses = (!addresses.is_empty()).then_some(addresses);
    status.failure_domain = (!instance.zone.is_empty()).then(|| instance.zone.clone());
    status.interruptible = instance.interruptible.then_some(true);
}

/// `reason` is one of the words that the older contracts fix for `failureReason`.
fn fail_for_good(reason: &str, report: &Report, status: &mut InfraMachineStatus) {
    // The cloud may give the addresses to another instance.
    status.addresses = None;
    if status.failure_reason.is_none() {
        status.failure_reason = Some(reason.into());
        status.failure_message = Some(report.message.clone());
    }
}
