//! The status, derived from what was seen. What was not seen stays as it was.

use capi_provider_runtime::capi::Initialization;
use capi_provider_runtime::reconcile::Outcome;
use kube::Resource;

use super::observation::Observation;
use crate::api::{InfraMachine, InfraMachinePoolStatus};

pub fn derive(seen: &Observation, outcome: &Outcome) -> InfraMachinePoolStatus {
    let pool = &seen.pool;
    let mut status = pool.status.clone().unwrap_or_default();
    outcome.set_conditions(&**pool, status.conditions.get_or_insert_default());

    // [replicas] Zero is written too: core keeps its old number if there is none.
    let listed = pool.spec.provider_id_list.as_ref().map_or(0, Vec::len);
    status.replicas = listed.try_into().ok();
    // [pool-machines]
    status.infrastructure_machine_kind = Some(InfraMachine::kind(&()).into());

    // [pool-ready] The contract names `provisioned`, but core reads `ready`, and stops copying the
    // list while that is false. So neither ever goes back, and trouble shows in the condition alone.
    if let Some(Some(group)) = seen.group.known()
        && group.state.is_live()
        && group.is_settled()
        && listed >= group.live_members().count()
    {
        status.initialization = Initialization::DONE;
    }
    status.ready = Some(status.initialization == Initialization::DONE);
    status
}
