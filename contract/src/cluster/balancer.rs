//! Which load balancer is a cluster's own.
//!
//! Names do not settle it: another management cluster may use the same account, and have a Cluster
//! of the same name in a namespace of the same name. A token does, and so does an address.

use capi_provider_runtime::capi::{Cluster, Endpoint, MANAGED_BY_ANNOTATION, Object};
use capi_provider_runtime::launch::{BalancerIs, Record};
use capi_provider_runtime::store::Stored;
use kube::core::object::HasSpec;

use crate::api::InfraCluster;
use crate::cloud::{Balancer, Conventions};

/// True if this is the balancer that the cluster's control-plane machines belong in.
pub fn serves<C: Conventions>(
    balancer: &Balancer,
    cluster: Option<&Stored<Cluster>>,
    infra_cluster: Option<&Stored<C::Cluster>>,
) -> bool {
    if let Some(infra_cluster) = infra_cluster
        && let Some(record) = record_with_balancer::<C>(infra_cluster)
    {
        return balancer.state.is_live()
            && record.made(infra_cluster, balancer.mark.as_ref())
            && is_at_endpoint(balancer, cluster, &**infra_cluster);
    }
    cluster.is_some_and(|cluster| is_marked_at(balancer, cluster, cluster.endpoint()))
}

/// True for a live balancer that we made for a Cluster of this name, at this endpoint.
pub fn is_marked_at(
    balancer: &Balancer,
    cluster: &Stored<Cluster>,
    endpoint: Option<&Endpoint>,
) -> bool {
    let mark = balancer.mark.as_ref();
    balancer.state.is_live()
        && mark.is_some_and(|mark| mark.names_cluster(cluster.ns(), cluster.name()))
        && endpoint == Some(&balancer.endpoint)
}

/// Neither endpoint ever changes, so a balancer at any other address serves nobody.
pub fn is_at_endpoint(
    balancer: &Balancer,
    cluster: Option<&Stored<Cluster>>,
    infra_cluster: &impl InfraCluster,
) -> bool {
    let address = Some(&balancer.endpoint);
    infra_cluster.endpoint() == address || cluster.and_then(|it| it.endpoint()) == address
}

/// True if we have made the cluster a balancer, and have not found it gone. Once another system
/// manages the cluster, we no longer look, so we would never find that out.
pub fn has_balancer<C: Conventions>(infra_cluster: &Stored<C::Cluster>) -> bool {
    record_with_balancer::<C>(infra_cluster).is_some_and(|it| it.failure.is_none())
        && !is_externally_managed(infra_cluster)
}

/// True if the cluster's infrastructure is another system's to make and to remove.
pub fn is_externally_managed(infra_cluster: &impl Object) -> bool {
    infra_cluster.annotation(MANAGED_BY_ANNOTATION).is_some()
}

/// True if a cluster with this record has neither a balancer nor a network of ours.
pub fn makes_nothing<C: Conventions>(infra_cluster: &Stored<C::Cluster>, record: &Record) -> bool {
    record.balancer == BalancerIs::Absent
        && !C::has_network(infra_cluster.spec())
        && infra_cluster.network().is_empty()
}

fn record_with_balancer<C: Conventions>(infra_cluster: &Stored<C::Cluster>) -> Option<Record> {
    let record = Record::of(&C::NAMES, infra_cluster).ok()?;
    record.filter(|record| record.balancer == BalancerIs::Ours)
}
