//! A cluster and its members, which are its machines and its pools: each waits for the other.

use async_trait::async_trait;
use capi_provider_runtime::Names;
use capi_provider_runtime::capi::{Cluster, Object};
use capi_provider_runtime::launch::Record;
use capi_provider_runtime::reconcile::Report;
use capi_provider_runtime::store::{Kind, Store, Stored};
use kube::core::object::HasSpec;

use super::balancer::{is_externally_managed, makes_nothing};
use crate::api::InfraCluster;
use crate::cloud::Conventions;
use crate::reasons;

/// What a member says while it cannot launch into its cluster, at the cloud with this address. `None` once it can.
///
/// The InfraCluster says whose credentials to use and which network to launch into. The Cluster's
/// word on it is a latch, so it does not tell us if that network is lost, or not yet found after a move.
pub fn wait_for_infrastructure<C: Conventions>(
    cluster: &Cluster,
    infra_cluster: Option<&Stored<C::Cluster>>,
    address: &str,
) -> Option<Report> {
    let is_usable = match infra_cluster {
        Some(ours) => is_usable::<C>(ours, address),
        None => cluster.spec.infrastructure_ref.to::<C::Cluster>().is_none(),
    };
    if cluster.infrastructure_provisioned() && is_usable {
        return None;
    }
    let name = cluster.name();
    let message = format!("See the Cluster {name}: its infrastructure is not ready.");
    Some(reasons::WAITING_FOR_CLUSTER_INFRASTRUCTURE.because(message))
}

/// True if the cloud has answered for this cluster. When a namespace is deleted, the Cluster may go first.
pub fn has_been_ready<C: Conventions>(
    cluster: Option<&Stored<Cluster>>,
    infra_cluster: Option<&Stored<C::Cluster>>,
) -> bool {
    cluster.is_some_and(|it| it.infrastructure_provisioned())
        || infra_cluster.is_some_and(|it| it.was_provisioned())
}

fn is_usable<C: Conventions>(ours: &Stored<C::Cluster>, address: &str) -> bool {
    let record = Record::of(&C::NAMES, ours).unwrap_or(None);
    // [other-cloud] Its balancer or its network is at another cloud, so a machine here would be of no use.
    let is_elsewhere = record.as_ref().is_some_and(|record| {
        record.cloud.as_ref().is_some_and(|it| it != address) && !makes_nothing::<C>(ours, record)
    });
    if is_elsewhere && !is_externally_managed(ours) {
        return false;
    }
    if C::has_network(ours.spec()) || !ours.network().is_empty() {
        return !ours.network().is_empty() && record.is_none_or(|it| it.failure.is_none());
    }
    // One that was made again may yet take a network back.
    ours.was_provisioned() || is_externally_managed(ours)
}

/// A kind whose objects must be gone before their cluster's infrastructure goes.
#[async_trait]
pub trait Members: Send + Sync {
    async fn any_of(&self, namespace: &str, cluster: Option<&str>) -> Result<bool, Report>;

    /// The launch records of the cluster's objects, as the cache has them.
    fn records(&self, names: &Names, namespace: &str, cluster: Option<&str>) -> Vec<Record>;
}

#[async_trait]
impl<K: Kind> Members for Store<K> {
    /// The cache can say "yes". Only the API server can say "no", since the cache may lack a new one.
    async fn any_of(&self, namespace: &str, cluster: Option<&str>) -> Result<bool, Report> {
        Ok(self
            .cached_in(namespace)
            .iter()
            .any(|it| belongs(it, cluster))
            || self
                .fetch_in(namespace)
                .await?
                .iter()
                .any(|it| belongs(it, cluster)))
    }

    fn records(&self, names: &Names, namespace: &str, cluster: Option<&str>) -> Vec<Record> {
        let members = self.cached_in(namespace).into_iter();
        let members = members.filter(|it| belongs(it, cluster));
        members
            .filter_map(|it| Record::of(names, &*it).ok()?)
            .collect()
    }
}

fn belongs(member: &Stored<impl Kind>, cluster: Option<&str>) -> bool {
    cluster.is_some() && member.cluster_name() == cluster
}
