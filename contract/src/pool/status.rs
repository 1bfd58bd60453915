//! The status, derived from what was seen. What was not seen stays as it was.

use capi_provider_runtime::capi::Initialization;
use capi_provider_runtime::reconcile::Outcome;
use kube::Resource;
use kube::core::object::HasStatus;

use super::observation::Observation;
use super::step::Step;
use crate::api::{InfraMachinePool, PoolStatus};
use crate::cloud::Pools;
use crate::lifecycle::Search;

pub fn derive<C: Pools>(seen: &Observation<C>, outcome: &Outcome) -> PoolStatus {
    let pool = &seen.life.object;
    let mut status = pool.status().cloned().unwrap_or_default();
    outcome.set_conditions(&**pool, status.conditions.get_or_insert_default());

    // [replicas] Zero is written too: core keeps its old number if there is none.
    let listed = pool.provider_id_list().len();
    status.replicas = listed.try_into().ok();
    // [pool-machines]
    status.infrastructure_machine_kind = Some(C::Machine::kind(&()).into());

    // [capacity]
    if let Some(Ok(capacity)) = seen.capacity.known() {
        (status.capacity, status.node_info) = capacity.in_status();
    }

    let is_add = |step: &Step| matches!(step, Step::AddMembers(_));
    let is_limited = seen.history.refusal(is_add).is_some() && listed > 0;
    // [pool-ready] The contract names `provisioned`, but core reads `ready`, and stops copying the
    // list while that is false. So neither ever goes back, and trouble shows in the condition alone.
    if let Ok(Search::Ours(group)) = seen.search()
        && group.state.is_live()
        && group.is_settled()
        && (listed >= group.live_members().count() || is_limited)
    {
        status.initialization = Initialization::DONE;
    }
    status.ready = Some(status.initialization == Initialization::DONE);
    status
}
