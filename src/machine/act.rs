//! Takes one step, and updates the observation with what came of it.

use capi_provider_runtime::capi::Object;
use capi_provider_runtime::launch::{Created, Mark, Operation, Record};
use capi_provider_runtime::reconcile::{Failure, Memory};
use serde_json::json;

use super::observation::Observation;
use super::observe::{FAILED, Inputs};
use super::plan::Step;
use crate::cloud::{Balancer, Id, Instance, Launch, State};
use crate::reasons;

type Result<T> = std::result::Result<T, Failure>;

pub async fn act(
    inputs: &Inputs,
    step: Step,
    seen: &mut Observation,
    memory: &mut Memory,
) -> Result<()> {
    let store = &inputs.infra_machines;
    match step {
        Step::AddFinalizer => seen.machine = store.add_finalizer(&seen.machine).await?,
        Step::RemoveFinalizer => seen.machine = store.remove_finalizer(&seen.machine).await?,
        Step::HoldSecret { name } => {
            inputs.accounts.hold(seen.machine.ns(), &name).await?;
            seen.unheld_secret.forget();
        }
        Step::BeginRecord { account } => {
            let record = seen.credentials().new_record(account);
            seen.machine = record.store(store, &seen.machine).await?;
            // The write would have failed for an old copy, and a new token has made nothing.
            seen.confirmed_by_api_server.set(());
            seen.launched.set(None);
        }
        Step::RewriteRecord(record) => {
            seen.machine = record.store(store, &seen.machine).await?;
            memory.reset(FAILED);
        }
        Step::Launch(record) => launch(inputs, seen, record).await?,
        Step::SetProviderId(id) => {
            seen.machine = store
                .patch(&seen.machine, json!({"spec": {"providerID": id}}))
                .await?;
        }
        Step::Register { balancer, instance } => {
            let balancer = seen_balancer(seen, &balancer)?;
            let joined = inputs
                .cloud(seen)
                .await?
                .register(balancer, &instance)
                .await?;
            seen.balancer.set(Some(joined));
        }
        Step::Deregister { balancer, instance } => {
            let balancer = seen_balancer(seen, &balancer)?;
            inputs
                .cloud(seen)
                .await?
                .deregister(balancer, &instance)
                .await?;
            // The machine has nothing more to do with it.
            seen.balancer.set(None);
        }
        Step::Update => {
            let instance = seen
                .named
                .known()
                .and_then(Option::as_ref)
                .ok_or(Failure::Stale)?;
            let mut updated = inputs
                .cloud(seen)
                .await?
                .update(instance, &seen.machine.spec)
                .await?;
            // A member that has lost its tags has its group's mark, which the reply lacks.
            updated.mark = instance.mark.clone();
            seen.named.set(Some(updated));
        }
        Step::Terminate(id) => {
            let state = inputs.cloud(seen).await?.terminate(&id).await?;
            note_ending(seen, &id, state);
        }
        Step::RemoveMember { group, instance } => {
            inputs
                .cloud(seen)
                .await?
                .remove_member(&group, &instance)
                .await?;
            note_ending(seen, &instance, State::Terminating);
        }
        Step::WarnOfUnmarked(id) => {
            let message = format!(
                "The instance {id} is left running, since it is not marked as this machine's. If \
                 its tags were removed, end it yourself."
            );
            if memory.is_first("warned of an unmarked instance") {
                store
                    .warn(&seen.machine, reasons::NOT_OURS.name(), &message)
                    .await;
            }
            seen.has_warned = true;
        }
        Step::CleanUp { token } => {
            let mark = Mark {
                namespace: seen.machine.ns().into(),
                name: seen.machine.name().into(),
                cluster: seen.cluster_name().unwrap_or_default().into(),
                token,
            };
            inputs.cloud(seen).await?.clean_up(&mark).await?;
            seen.has_cleaned_up = true;
        }
    }
    Ok(())
}

async fn launch(inputs: &Inputs, seen: &mut Observation, mut record: Record) -> Result<()> {
    // The plan launches only with both.
    let (Some(owner), Some(Ok(bootstrap_data))) = (seen.owner(), seen.bootstrap_data.known())
    else {
        return Err(Failure::Stale);
    };
    let request = Launch {
        mark: record.mark(&*seen.machine, seen.cluster_name().unwrap_or_default()),
        key: record.key(&*seen.machine),
        spec: &seen.machine.spec,
        zone: owner
            .spec
            .failure_domain
            .as_deref()
            .filter(|zone| !zone.is_empty()),
        kubernetes_version: owner.spec.version.as_deref(),
        is_control_plane: owner.is_control_plane(),
        bootstrap_data,
        cluster: seen.infra_cluster().map(|cluster| &cluster.spec),
        network: seen
            .infra_cluster()
            .map_or(&[], |cluster| cluster.network()),
    };
    let created = inputs.cloud(seen).await?.launch(&request).await?;
    match created {
        Created::Resource(instance) => {
            tracing::info!(instance = %instance.id, "launched");
            seen.launched.set(Some(instance.clone()));
            seen.named.set(Some(instance));
        }
        Created::Operation(id) => {
            tracing::info!(operation = id, "launching");
            if record.operation.as_ref() != Some(&id) {
                record.operation = Some(id);
                seen.machine = record.store(&inputs.infra_machines, &seen.machine).await?;
            }
            seen.operation.set(Operation::Pending);
        }
        Created::Accepted => seen.launched.forget(),
    }
    Ok(())
}

fn note_ending(seen: &mut Observation, id: &Id<Instance>, state: State) {
    tracing::info!(instance = %id, "terminated");
    for fact in [&mut seen.named, &mut seen.launched] {
        if let Some(Some(instance)) = fact.known_mut()
            && instance.id == *id
        {
            instance.state = state.clone();
        }
    }
}

fn seen_balancer<'a>(seen: &'a Observation, id: &Id<Balancer>) -> Result<&'a Balancer> {
    match seen.balancer.known() {
        Some(Some(balancer)) if balancer.id == *id => Ok(balancer),
        _ => Err(Failure::Stale),
    }
}
