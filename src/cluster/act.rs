//! Takes one step, and updates the observation with what came of it.

use capi_provider_runtime::capi::Object;
use capi_provider_runtime::launch::{Created, Mark, Operation, Record};
use capi_provider_runtime::reconcile::{Failure, Memory};
use serde_json::json;

use super::observation::{ENDPOINTS_DIFFER, Observation};
use super::observe::{ABSENT, FAILED, Inputs};
use super::plan::{Step, Warning};
use crate::cloud::{Change, NetworkChange, NewBalancer};
use crate::reasons;

type Result<T> = std::result::Result<T, Failure>;

/// We have warned that the balancer is missing, or have deleted it ourselves. Some clouds stop
/// listing a balancer as soon as it is deleted, and that is no cause for a warning.
const BALANCER_ACCOUNTED_FOR: &str = "balancer accounted for";

pub async fn act(
    inputs: &Inputs,
    step: Step,
    seen: &mut Observation,
    memory: &mut Memory,
) -> Result<()> {
    let store = &inputs.infra_clusters;
    // After any step, a wait that began before it proves nothing.
    memory.reset(ABSENT);
    // Nor does an earlier read. A step can take long, and another manager may have gone on to a new
    // attempt meanwhile: a create with the old key would then make a second balancer.
    seen.confirmed_by_api_server.forget();
    match step {
        Step::AddFinalizer => seen.cluster = store.add_finalizer(&seen.cluster).await?,
        Step::RemoveFinalizer => seen.cluster = store.remove_finalizer(&seen.cluster).await?,
        Step::HoldSecret { name } => {
            inputs.accounts.hold(seen.cluster.ns(), &name).await?;
            seen.unheld_secret.forget();
        }
        Step::BeginRecord { account, balancer } => {
            let mut record = seen.credentials().new_record(account);
            record.balancer = balancer;
            seen.cluster = record.store(store, &seen.cluster).await?;
            // A new token has made nothing.
            seen.network.set(Vec::new());
            seen.balancer.set(None);
            seen.absence_is_final.forget();
        }
        Step::Adopt { account } => adopt(inputs, seen, account).await?,
        Step::RewriteRecord(record) => {
            seen.cluster = record.store(store, &seen.cluster).await?;
            seen.account.set(Ok(record.account));
            memory.reset(FAILED);
        }
        Step::ChangeNetwork { record, change } => {
            change_network(inputs, seen, record, &change).await?
        }
        Step::CreateBalancer(record) => create_balancer(inputs, seen, record).await?,
        Step::SetEndpoint(endpoint) => {
            let patch = json!({"spec": {"controlPlaneEndpoint": endpoint}});
            seen.cluster = store.patch(&seen.cluster, patch).await?;
        }
        Step::Warn(warning) => {
            if warning != Warning::BalancerNotFound || memory.is_first(BALANCER_ACCOUNTED_FOR) {
                warn(inputs, seen, warning).await;
            }
            seen.has_warned = true;
        }
        Step::DeleteBalancer(id) => {
            let balancer = seen
                .balancer
                .known()
                .and_then(Option::as_ref)
                .ok_or(Failure::Stale)?;
            inputs.cloud(seen).await?.delete_balancer(balancer).await?;
            tracing::info!(balancer = %id, "deleted the load balancer");
            memory.is_first(BALANCER_ACCOUNTED_FOR);
            seen.balancer.forget();
        }
        Step::RemovePart(id) => {
            let parts = seen.network.known().ok_or(Failure::Stale)?;
            let part = parts
                .iter()
                .find(|part| part.id == id)
                .ok_or(Failure::Stale)?;
            inputs.cloud(seen).await?.remove_part(part).await?;
            tracing::info!(part = %id, "removed the {}", part.kind);
            seen.network.forget();
        }
    }
    Ok(())
}

/// The address goes in the same write. A record that has a balancer, on an object with no endpoint,
/// means "still to be made".
async fn adopt(inputs: &Inputs, seen: &mut Observation, account: String) -> Result<()> {
    let balancer = seen
        .adoptable
        .known()
        .cloned()
        .flatten()
        .ok_or(Failure::Stale)?;
    let mark = balancer.mark.as_ref().ok_or(Failure::Stale)?;
    let record = seen
        .credentials()
        .new_record(account)
        .adopting(&*seen.cluster, mark);
    let mut patch = record.patch(&inputs.infra_clusters, &seen.cluster);
    if seen.cluster.endpoint().is_none() {
        patch["spec"] = json!({"controlPlaneEndpoint": balancer.endpoint});
    }
    seen.cluster = inputs.infra_clusters.patch(&seen.cluster, patch).await?;
    tracing::info!(balancer = %balancer.id, "took the load balancer back");
    seen.balancer.set(Some(balancer));
    seen.network.forget();
    Ok(())
}

async fn change_network(
    inputs: &Inputs,
    seen: &mut Observation,
    record: Record,
    change: &Change,
) -> Result<()> {
    let request = NetworkChange {
        mark: mark(seen, &record),
        key: record.key(&*seen.cluster),
        change,
    };
    let created = inputs.cloud(seen).await?.change_network(&request).await?;
    tracing::info!(?change, "changed the network");
    seen.network.forget();
    if let Created::Operation(id) = created {
        store_operation(inputs, seen, record, id).await?;
    }
    Ok(())
}

async fn create_balancer(inputs: &Inputs, seen: &mut Observation, record: Record) -> Result<()> {
    let chosen = seen
        .cluster
        .spec
        .control_plane_endpoint
        .as_ref()
        .and_then(|it| it.port);
    let request = NewBalancer {
        mark: mark(seen, &record),
        key: record.key(&*seen.cluster),
        port: chosen.and_then(|port| port.try_into().ok()),
        api_server_port: seen
            .owner()
            .and_then(|it| it.spec.cluster_network.api_server_port),
        network: seen.network.known().map_or(&[], Vec::as_slice),
    };
    let created = inputs.cloud(seen).await?.create_balancer(&request).await?;
    match created {
        Created::Resource(balancer) => {
            tracing::info!(balancer = %balancer.id, "created the load balancer");
            seen.balancer.set(Some(balancer));
        }
        Created::Operation(id) => store_operation(inputs, seen, record, id).await?,
        Created::Accepted => seen.balancer.forget(),
    }
    Ok(())
}

async fn store_operation(
    inputs: &Inputs,
    seen: &mut Observation,
    mut record: Record,
    id: String,
) -> Result<()> {
    record.operation = Some(id);
    seen.cluster = record.store(&inputs.infra_clusters, &seen.cluster).await?;
    seen.operation.set(Operation::Pending);
    Ok(())
}

async fn warn(inputs: &Inputs, seen: &Observation, warning: Warning) {
    let store = &inputs.infra_clusters;
    match warning {
        Warning::EndpointsDiffer => {
            let message = seen.endpoints_differ().unwrap_or_default();
            store.warn(&seen.cluster, ENDPOINTS_DIFFER, &message).await;
        }
        Warning::BalancerNotFound => {
            let endpoint = seen.cluster.endpoint().cloned().unwrap_or_default();
            let message = format!(
                "No load balancer is marked as this cluster's. If the one at {endpoint} is still \
                 there, with its tags removed, delete it yourself."
            );
            store
                .warn(&seen.cluster, reasons::NOT_FOUND.name(), &message)
                .await;
        }
    }
}

fn mark(seen: &Observation, record: &Record) -> Mark {
    record.mark(
        &*seen.cluster,
        seen.cluster.cluster_name().unwrap_or_default(),
    )
}
