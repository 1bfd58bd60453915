//! Takes one step, and updates the observation with what came of it.

use capi_provider_runtime::capi::Object;
use capi_provider_runtime::launch::{Created, Operation};
use capi_provider_runtime::reconcile::{Failure, Memory, Reason};
use serde_json::json;

use super::members::{self, Pair};
use super::observation::Observation;
use super::observe::{FAILED, Inputs};
use super::plan::Step;
use crate::api::InfraMachineSpec;
use crate::cloud::{Group, GroupTemplate, Launch, Member};
use crate::reasons;

type Result<T> = std::result::Result<T, Failure>;

pub async fn act(
    inputs: &Inputs,
    step: Step,
    seen: &mut Observation,
    memory: &mut Memory,
) -> Result<()> {
    let store = &inputs.infra_pools;
    match step {
        Step::AddFinalizer => seen.pool = store.add_finalizer(&seen.pool).await?,
        Step::RemoveFinalizer => seen.pool = store.remove_finalizer(&seen.pool).await?,
        Step::HoldSecret { name } => {
            inputs.accounts.hold(seen.pool.ns(), &name).await?;
            seen.unheld_secret.forget();
        }
        Step::BeginRecord { account } => {
            let record = seen.credentials().new_record(account);
            seen.pool = record.store(store, &seen.pool).await?;
            // A new token has made nothing.
            seen.group.set(None);
        }
        Step::RewriteRecord(record) => {
            seen.pool = record.store(store, &seen.pool).await?;
            memory.reset(FAILED);
        }
        Step::CreateGroup { stamp, size } => create_group(inputs, seen, &stamp, size).await?,
        Step::SetProviderId(id) => {
            let patch = json!({"spec": {"providerID": id}});
            seen.pool = store.patch(&seen.pool, patch).await?;
        }
        Step::SetTemplate { stamp } => set_template(inputs, seen, &stamp).await?,
        Step::Resize(size) => {
            let cloud = inputs.cloud(seen).await?;
            let resized = cloud.resize_group(seen_group(seen)?, size).await?;
            tracing::info!(group = %resized.id, size, "resized the group");
            seen.group.set(Some(resized));
        }
        Step::SetReplicas(replicas) => {
            let relatives = seen.relatives.known_mut().ok_or(Failure::Stale)?;
            let owner = relatives.owner.as_mut().ok_or(Failure::Stale)?;
            *owner = inputs
                .pools
                .patch(owner, json!({"spec": {"replicas": replicas}}))
                .await?;
        }
        Step::AddMembers(new) => add_members(inputs, seen, &new).await?,
        Step::Mend(names) => mend(inputs, seen, &names).await?,
        Step::SetProviderIdList(list) => {
            let patch = json!({"spec": {"providerIDList": list}});
            seen.pool = store.patch(&seen.pool, patch).await?;
        }
        Step::Retire(names) => retire(inputs, seen, &names).await?,
        Step::DeleteGroup => {
            let group = seen_group(seen)?;
            inputs.cloud(seen).await?.delete_group(group).await?;
            tracing::info!(group = %group.id, "deleted the group");
            seen.group.forget();
        }
        Step::WarnOfMissing(id) => {
            let message = format!(
                "The cloud shows no group that is marked as this pool's. If {id} is still there, \
                 it has lost its tags: delete it by hand."
            );
            store
                .warn(&seen.pool, reasons::NOT_OURS.name(), &message)
                .await;
            seen.has_warned = true;
        }
    }
    Ok(())
}

async fn create_group(
    inputs: &Inputs,
    seen: &mut Observation,
    stamp: &str,
    size: u32,
) -> Result<()> {
    let spec = seen.pool.spec.template.clone().unwrap_or_default();
    let template = template(seen, &spec, stamp)?;
    match inputs
        .cloud(seen)
        .await?
        .create_group(&template, size)
        .await?
    {
        Created::Resource(group) => {
            tracing::info!(group = %group.id, "created the group");
            seen.group.set(Some(group));
        }
        Created::Operation(id) => {
            let mut record = seen.record().ok_or(Failure::Stale)?;
            if record.operation.as_ref() != Some(&id) {
                record.operation = Some(id);
                seen.pool = record.store(&inputs.infra_pools, &seen.pool).await?;
            }
            seen.operation.set(Operation::Pending);
        }
        Created::Accepted => seen.group.forget(),
    }
    Ok(())
}

async fn set_template(inputs: &Inputs, seen: &mut Observation, stamp: &str) -> Result<()> {
    let spec = seen.pool.spec.template.clone().unwrap_or_default();
    let template = template(seen, &spec, stamp)?;
    let cloud = inputs.cloud(seen).await?;
    let refusals = [
        Reason::INVALID_SPEC,
        Reason::UNKNOWN_FAILURE_DOMAIN,
        Reason::CLOUD_REFUSED,
    ];
    match cloud.set_template(seen_group(seen)?, &template).await {
        Ok(changed) => seen.group.set(Some(changed)),
        // A mistake may stay for days, and members must be looked after meanwhile.
        Err(mut report) if refusals.contains(&report.reason) => {
            report.message += " Until then, new members get old bootstrap data, and may not join.";
            seen.refusal = Some(report);
        }
        Err(report) => return Err(report.into()),
    }
    Ok(())
}

fn template<'a>(
    seen: &'a Observation,
    spec: &'a InfraMachineSpec,
    stamp: &'a str,
) -> Result<GroupTemplate<'a>> {
    // The plan has a stamp only with all three.
    let (Some(owner), Some(record), Some(Ok(bootstrap_data))) =
        (seen.owner(), seen.record(), seen.bootstrap_data.known())
    else {
        return Err(Failure::Stale);
    };
    Ok(GroupTemplate {
        stamp,
        zones: owner.failure_domains(),
        member: Launch {
            mark: record.mark(&*seen.pool, seen.cluster_name().unwrap_or_default()),
            key: record.key(&*seen.pool),
            spec,
            zone: None,
            kubernetes_version: owner.spec.template.spec.version.as_deref(),
            is_control_plane: false,
            bootstrap_data,
            cluster: seen.infra_cluster().map(|cluster| &cluster.spec),
            network: seen.network(),
        },
    })
}

async fn add_members(inputs: &Inputs, seen: &mut Observation, new: &[Member]) -> Result<()> {
    let (Some(owner), Some(record)) = (seen.owner(), seen.record()) else {
        return Err(Failure::Stale);
    };
    for member in new {
        let object = members::new_infra_machine(&seen.pool, owner, &record, member);
        inputs
            .infra_machines
            .create(seen.pool.ns(), &object)
            .await?;
    }
    seen.objects.forget();
    Ok(())
}

async fn mend(inputs: &Inputs, seen: &mut Observation, names: &[String]) -> Result<()> {
    let owner = seen.owner().ok_or(Failure::Stale)?;
    for name in names {
        if let Some(infra_machine) = &seen_pair(seen, name)?.infra_machine
            && let Some(patch) = members::mending(&seen.pool, owner, infra_machine)
        {
            inputs.infra_machines.patch(infra_machine, patch).await?;
        }
    }
    seen.objects.forget();
    Ok(())
}

/// The plan retires a member with no Machine only if its instance is lost, or the pool is being deleted.
/// If core makes a Machine just now, a later reconcile deletes it.
async fn retire(inputs: &Inputs, seen: &mut Observation, names: &[String]) -> Result<()> {
    for name in names {
        let pair = seen_pair(seen, name)?;
        if let Some(machine) = &pair.machine {
            inputs.machines.delete(machine).await?;
        } else if let Some(infra_machine) = &pair.infra_machine {
            inputs.infra_machines.delete(infra_machine).await?;
        }
        tracing::info!(member = name, "retired");
    }
    seen.objects.forget();
    Ok(())
}

fn seen_group(seen: &Observation) -> Result<&Group> {
    seen.group
        .known()
        .and_then(Option::as_ref)
        .ok_or(Failure::Stale)
}

fn seen_pair<'a>(seen: &'a Observation, name: &str) -> Result<&'a Pair> {
    seen.objects
        .known()
        .and_then(|objects| objects.get(name))
        .ok_or(Failure::Stale)
}
