//! Which load balancer is a cluster's own.
//!
//! Names do not settle it: another management cluster may use the same account, and have a Cluster
//! of the same name in a namespace of the same name. A token does, and so does an address.

use capi_provider_runtime::capi::{Cluster, MANAGED_BY_ANNOTATION, Object};
use capi_provider_runtime::launch::{BalancerIs, Record};
use capi_provider_runtime::store::Stored;

use super::observation::record;
use crate::api::InfraCluster;
use crate::cloud::Balancer;
use crate::reasons;

/// True if this is the balancer that the cluster's control-plane machines belong in.
pub fn serves(
    balancer: &Balancer,
    cluster: Option<&Stored<Cluster>>,
    infra_cluster: Option<&Stored<InfraCluster>>,
) -> bool {
    if let Some(infra_cluster) = infra_cluster
        && let Some(record) = record_with_balancer(infra_cluster)
    {
        return balancer.state.is_live()
            && record.made(infra_cluster, balancer.mark.as_ref())
            && is_at_endpoint(balancer, cluster, infra_cluster);
    }
    cluster.is_some_and(|cluster| is_marked_at_endpoint(balancer, cluster))
}

/// True for a live balancer that we made for a Cluster of this name, at this Cluster's endpoint.
pub fn is_marked_at_endpoint(balancer: &Balancer, cluster: &Stored<Cluster>) -> bool {
    let mark = balancer.mark.as_ref();
    balancer.state.is_live()
        && mark.is_some_and(|mark| mark.names_cluster(cluster.ns(), cluster.name()))
        && cluster.endpoint() == Some(&balancer.endpoint)
}

/// Neither endpoint ever changes, so a balancer at any other address serves nobody.
pub fn is_at_endpoint(
    balancer: &Balancer,
    cluster: Option<&Stored<Cluster>>,
    infra_cluster: &InfraCluster,
) -> bool {
    let address = Some(&balancer.endpoint);
    infra_cluster.endpoint() == address || cluster.and_then(|it| it.endpoint()) == address
}

/// True if we have made the cluster a balancer, and have not found it gone. Once another system
/// manages the cluster, we no longer look, so we would never find that out.
pub fn has_balancer(infra_cluster: &Stored<InfraCluster>) -> bool {
    record_with_balancer(infra_cluster).is_some()
        && loss(infra_cluster).is_none()
        && !is_externally_managed(infra_cluster)
}

/// True if the cluster's infrastructure is another system's to make and to remove.
pub fn is_externally_managed(infra_cluster: &Stored<InfraCluster>) -> bool {
    infra_cluster.annotation(MANAGED_BY_ANNOTATION).is_some()
}

/// What the cluster has lost for good, in the words of its condition.
pub fn loss(infra_cluster: &InfraCluster) -> Option<&str> {
    let ready = infra_cluster
        .status
        .as_ref()?
        .conditions
        .as_ref()?
        .get("Ready")?;
    (ready.reason == reasons::GONE.name()).then_some(&ready.message)
}

fn record_with_balancer(infra_cluster: &Stored<InfraCluster>) -> Option<Record> {
    record(infra_cluster).filter(|record| record.balancer == BalancerIs::Ours)
}
