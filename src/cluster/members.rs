//! A cluster and its members, which are its machines and its pools: each waits for the other.

use async_trait::async_trait;
use capi_provider_runtime::capi::{Cluster, Object};
use capi_provider_runtime::reconcile::{Failure, Report};
use capi_provider_runtime::store::{Kind, Store, Stored};

use super::balancer::{is_externally_managed, loss};
use crate::api::InfraCluster;
use crate::cloud::{Adapter, Conventions};
use crate::reasons;

/// What a member says while it cannot launch into its cluster. `None` once it can.
///
/// The InfraCluster says whose credentials to use and which network to launch into. The Cluster's
/// word on it is a latch, so it does not tell us if that network is lost, or not yet found after a move.
pub fn wait_for_infrastructure(
    cluster: &Cluster,
    infra_cluster: Option<&Stored<InfraCluster>>,
) -> Option<Report> {
    let is_usable = match infra_cluster {
        Some(ours) if Adapter::has_network(&ours.spec) || !ours.network().is_empty() => {
            !ours.network().is_empty() && loss(ours).is_none()
        }
        // One that was made again may yet take a network back.
        Some(ours) => ours.was_provisioned() || is_externally_managed(ours),
        None => cluster
            .spec
            .infrastructure_ref
            .to::<InfraCluster>()
            .is_none(),
    };
    if cluster.infrastructure_provisioned() && is_usable {
        return None;
    }
    let name = cluster.name();
    let message = format!("See the Cluster {name}: its infrastructure is not ready.");
    Some(reasons::WAITING_FOR_CLUSTER_INFRASTRUCTURE.because(message))
}

/// A kind whose objects must be gone before their cluster's infrastructure goes.
#[async_trait]
pub trait Members: Send + Sync {
    async fn any_of(&self, namespace: &str, cluster: &str) -> Result<bool, Failure>;
}

#[async_trait]
impl<K: Kind> Members for Store<K> {
    /// The cache can say "yes". Only the API server can say "no", since the cache may lack a new one.
    async fn any_of(&self, namespace: &str, cluster: &str) -> Result<bool, Failure> {
        let belongs = |member: &Stored<K>| member.cluster_name() == Some(cluster);
        Ok(self.cached_in(namespace).iter().any(|it| belongs(it))
            || self.fetch_in(namespace).await?.iter().any(|it| belongs(it)))
    }
}
