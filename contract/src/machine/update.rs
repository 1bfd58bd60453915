//! [update] The clauses of the machine's plan that change an instance in place.

use capi_provider_runtime::launch::Operation;
use kube::core::object::HasSpec;

use super::observation::{Need, Observation};
use super::plan::Decision;
use super::step::Step;
use crate::cloud::{Cloud, Instance};
use crate::lifecycle::{Chore, Wait, carefully};
use crate::reasons;

/// A change that failed is sent again after about half a minute.
const BEFORE_ANOTHER_TRY: Wait = Wait::NextAttempt(5);

/// `None` if the instance is as the spec asks.
pub fn update<C: Cloud>(
    seen: &Observation<C>,
    instance: &Instance,
) -> Result<Option<Decision>, Need> {
    if let Some(decision) = await_update(seen, instance)? {
        return Ok(Some(decision));
    }
    let step = || carefully(&seen.life, Step::Update(instance.clone()));
    differs(seen, instance).then(step).transpose()
}

/// While the record names the operation of a change, no other is sent. `None` if it names none.
pub fn await_update<C: Cloud>(
    seen: &Observation<C>,
    instance: &Instance,
) -> Result<Option<Decision>, Need> {
    let life = &seen.life;
    let Some(record) = life.record().filter(|it| it.updating.is_some()) else {
        return Ok(None);
    };
    let is_over = match life.operation.need()? {
        Some(Operation::Pending) => false,
        Some(Operation::Failed(cause)) if !life.is_over(BEFORE_ANOTHER_TRY)? => {
            let message = format!("The cloud failed to change the instance: {cause}.");
            return Ok(Some(Decision::report(reasons::OPERATION_FAILED, message)));
        }
        Some(Operation::Failed(_)) => true,
        // Reads lag, so for a while the old settings are no reason to send the change again.
        _ => {
            life.read_past_caches.need()?;
            !differs(seen, instance) || life.is_over(Wait::Absence("change".into()))?
        }
    };
    if !is_over {
        let message = format!("The instance {} is being changed.", instance.id);
        return Ok(Some(Decision::report(reasons::UPDATING, message)));
    }
    let mut record = record.clone();
    record.updating = None;
    Ok(Some(Decision::act(Chore::StoreRecord(record))))
}

fn differs<C: Cloud>(seen: &Observation<C>, instance: &Instance) -> bool {
    instance.settings != C::settings(seen.life.object.spec())
}
