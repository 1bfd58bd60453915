//! Takes one step.

use capi_provider_runtime::reconcile::{Done, Report};
use kube::Resource;
use serde_json::json;

use super::plan::Step;
use crate::Stores;
use crate::api::InfraCluster;
use crate::cloud::{Cloud, NetworkChange, NewBalancer};
use crate::lifecycle::{self, Life, note_operation, open};

pub async fn act<C: Cloud>(
    stores: &Stores<C>,
    step: &Step<C::Change>,
    life: &Life<C::Cluster>,
) -> Result<Done<C::Cluster>, Report> {
    let (store, cluster) = (&stores.infra_clusters, &life.object);
    let cloud = || open(stores, life);
    match step {
        Step::Chore(chore) => lifecycle::act(stores, store, chore, life).await,
        Step::Adopt { record, endpoint } => {
            let mut patch = record.patch(store, cluster);
            if cluster.endpoint().is_none() {
                patch["spec"] = json!({"controlPlaneEndpoint": endpoint});
            }
            let written = store.patch(cluster.meta(), patch).await?;
            tracing::info!(%endpoint, "took the load balancer back");
            Ok(Done::Wrote(written))
        }
        Step::ChangeNetwork {
            record,
            change,
            unfinished,
        } => {
            let request = NetworkChange {
                mark: life.mark(record),
                key: record.key(&**cluster),
                change,
                unfinished: unfinished.as_ref(),
            };
            let created = cloud().await?.change_network(&request).await?;
            note_operation(store, life, record, created).await
        }
        Step::CreateBalancer {
            record,
            network,
            unfinished,
        } => {
            let chosen = cluster.control_plane_endpoint().and_then(|it| it.port);
            let owner = life.cluster.as_ref();
            let request = NewBalancer {
                mark: life.mark(record),
                key: record.key(&**cluster),
                port: chosen.and_then(|port| port.try_into().ok()),
                api_server_port: owner.and_then(|it| it.spec.cluster_network.api_server_port),
                network,
                unfinished: unfinished.as_ref(),
            };
            let created = cloud().await?.create_balancer(&request).await?;
            note_operation(store, life, record, created).await
        }
        Step::SetEndpoint(endpoint) => {
            let patch = json!({"spec": {"controlPlaneEndpoint": endpoint}});
            Ok(Done::Wrote(store.patch(cluster.meta(), patch).await?))
        }
        Step::DeleteBalancer(balancer) => {
            cloud().await?.delete_balancer(balancer).await?;
            tracing::info!(balancer = %balancer.id, "deleted the load balancer");
            Ok(Done::Called)
        }
        Step::RemovePart(part) => {
            cloud().await?.remove_part(part).await?;
            tracing::info!(part = %part.id, "removed the {}", part.kind);
            Ok(Done::Called)
        }
    }
}
