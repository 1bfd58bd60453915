//! What every reconciler reads and writes.

use std::sync::Arc;

use capi_provider_runtime::account::Accounts;
use capi_provider_runtime::capi::{Cluster, IPAddress, IPAddressClaim, Machine, Object};
use capi_provider_runtime::launch::Record;
use capi_provider_runtime::manager::Manager;
use capi_provider_runtime::store::{self, Store, Stored};
use k8s_openapi::api::core::v1::Secret;

use crate::cloud::Cloud;
use crate::credentials;
use crate::session::Clouds;

/// The kinds that the manager watches in any case, and its way to the cloud.
pub struct Stores<C: Cloud> {
    pub infra_machines: Store<C::Machine>,
    pub infra_clusters: Store<C::Cluster>,
    pub templates: Store<C::MachineTemplate>,
    pub machines: Store<Machine>,
    pub clusters: Store<Cluster>,
    pub secrets: Store<Secret>,
    pub accounts: Accounts<Clouds<C>>,
    pub(crate) claims: Store<IPAddressClaim>,
    pub(crate) addresses: Store<IPAddress>,
}

/// An object's Cluster, and that one's InfraCluster. Either may be gone.
pub(crate) struct Home<C: Cloud> {
    pub name: Option<String>,
    pub cluster: Option<Arc<Stored<Cluster>>>,
    pub infra_cluster: Option<Arc<Stored<C::Cluster>>>,
}

impl<C: Cloud> Stores<C> {
    pub(crate) fn watch(manager: &mut Manager<Clouds<C>>) -> Self {
        Self {
            infra_machines: manager.watch(),
            infra_clusters: manager.watch(),
            templates: manager.watch(),
            machines: manager.watch(),
            clusters: manager.watch(),
            secrets: manager.secrets(),
            accounts: manager.accounts(),
            claims: manager.unwatched(),
            addresses: manager.unwatched(),
        }
    }

    /// The address of the cloud that the object's calls go to.
    pub(crate) async fn cloud_address(
        &self,
        object: &Stored<impl store::Kind>,
        infra_cluster: Option<&Stored<C::Cluster>>,
    ) -> Result<String, store::Error> {
        if let Some(address) = self.accounts.fixed_address() {
            return Ok(address.into());
        }
        let access = credentials::choose::<C>(object, infra_cluster, None).current;
        // With credentials that cannot be read, no call is made, and so nothing has moved.
        let recorded = || Record::of(&C::NAMES, object).ok()??.cloud;
        let address = self.accounts.address_in(&access).await?;
        Ok(address.or_else(recorded).unwrap_or_default())
    }

    /// The object's own label comes before its owner's word, so that a pause is seen even when the owner is gone.
    pub(crate) async fn home(
        &self,
        object: &impl Object,
        named_by_owner: Option<&str>,
    ) -> Result<Home<C>, store::Error> {
        let name = object.cluster_name().or(named_by_owner);
        let cluster = self.clusters.find(object.ns(), name).await?;
        let infra_cluster = match &cluster {
            Some(cluster) => {
                let infra_name = cluster.spec.infrastructure_ref.to::<C::Cluster>();
                self.infra_clusters.find(object.ns(), infra_name).await?
            }
            None => left_behind_by(name, self.infra_clusters.cached_in(object.ns())),
        };
        Ok(Home {
            name: name.map(Into::into),
            cluster,
            infra_cluster,
        })
    }

    /// The InfraCluster of the object's Cluster, as far as the caches know.
    pub fn cached_infra_cluster(&self, object: &impl Object) -> Option<Arc<Stored<C::Cluster>>> {
        let (namespace, name) = (object.ns(), object.cluster_name()?);
        match self.clusters.cached(namespace, name) {
            Some(cluster) => {
                let infra_name = cluster.spec.infrastructure_ref.to::<C::Cluster>()?;
                self.infra_clusters.cached(namespace, infra_name)
            }
            None => left_behind_by(Some(name), self.infra_clusters.cached_in(namespace)),
        }
    }
}

/// An InfraCluster waits for its machines, so it can outlast a Cluster that was removed by force.
pub(crate) fn left_behind_by<K: store::Kind>(
    cluster: Option<&str>,
    all: Vec<Arc<Stored<K>>>,
) -> Option<Arc<Stored<K>>> {
    let cluster = cluster?;
    let mut all = all.into_iter();
    all.find(|it| it.owner_name("Cluster") == Some(cluster))
}
