//! Which credentials an object uses. This is the only place that decides it.
//!
//! A new object uses the Secret that its InfraCluster's `identityRef` names, or else the manager's
//! own credentials. Its launch record then stores the account, and it keeps to that account for
//! life: in any other, the cloud would say "not found" about an instance that is still running.
//!
//! It need not keep to the Secret. When `identityRef` moves to another, the object follows, once
//! the cloud has confirmed that the new one is for the same account.

use std::sync::Arc;

use capi_provider_runtime::account::Access;
use capi_provider_runtime::capi::{Cluster, Object};
use capi_provider_runtime::launch::Record;
use capi_provider_runtime::store::{self, Kind, Store, Stored};

use crate::api::InfraCluster;
use crate::cloud::{Adapter, Conventions};

#[derive(Clone, Debug)]
pub struct Choice {
    /// What the object uses now.
    pub current: Access,
    /// What `identityRef` names, if that is not what the launch record does.
    pub offered: Option<Access>,
}

/// `named_account` is the one in the object's providerID, which serves if its record is lost.
pub fn choose<K: Kind>(
    object: &Stored<K>,
    record: Option<&Record>,
    infra_cluster: Option<&Stored<InfraCluster>>,
    named_account: Option<String>,
) -> Choice {
    let namespace = object.ns().to_owned();
    let named_secret = infra_cluster
        .and_then(|cluster| cluster.secret())
        .map(str::to_owned);
    let Some(record) = record else {
        let current = Access {
            namespace,
            secret: named_secret,
            account: named_account,
            scope: infra_cluster.and_then(|cluster| Adapter::scope(&cluster.spec)),
        };
        return Choice {
            current,
            offered: None,
        };
    };

    let current = Access {
        namespace,
        secret: record.secret.clone(),
        account: Some(record.account.clone()),
        scope: record.scope.clone(),
    };
    // Following rewrites the record, so the object must still be there to write to.
    let is_offered =
        infra_cluster.is_some() && named_secret != record.secret && object.is_on_api_server();
    let offered = is_offered.then(|| Access {
        secret: named_secret,
        account: None,
        ..current.clone()
    });
    Choice { current, offered }
}

impl Choice {
    /// The Secrets that must be held for the object.
    pub fn secrets(&self) -> Vec<String> {
        let offered = self
            .offered
            .as_ref()
            .and_then(|offered| offered.secret.clone());
        self.current
            .secret
            .clone()
            .into_iter()
            .chain(offered)
            .collect()
    }

    /// A launch record for the current credentials, which have turned out to be for this account.
    pub fn new_record(&self, account: String) -> Record {
        Record::new(
            account,
            self.current.secret.clone(),
            self.current.scope.clone(),
        )
    }
}

/// The record of an object that goes over to these credentials, which are for this account.
pub fn followed(record: &Record, credentials: &Access, account: &str) -> Record {
    let mut followed = record.clone();
    followed.secret = credentials.secret.clone();
    followed.account = account.into();
    followed
}

/// The InfraCluster of the Cluster with this name. `cluster` is that Cluster, unless it is gone.
pub async fn find_infra_cluster(
    infra_clusters: &Store<InfraCluster>,
    namespace: &str,
    name: Option<&str>,
    cluster: Option<&Stored<Cluster>>,
) -> Result<Option<Arc<Stored<InfraCluster>>>, store::Error> {
    match (cluster, name) {
        (Some(cluster), _) => {
            let infra_name = cluster.spec.infrastructure_ref.to::<InfraCluster>();
            infra_clusters.find(namespace, infra_name).await
        }
        (None, Some(name)) => Ok(left_behind_by(name, infra_clusters.cached_in(namespace))),
        (None, None) => Ok(None),
    }
}

/// The InfraCluster of the Cluster with this name, as far as the caches know.
pub fn cached_infra_cluster(
    clusters: &Store<Cluster>,
    infra_clusters: &Store<InfraCluster>,
    namespace: &str,
    cluster: Option<&str>,
) -> Option<Arc<Stored<InfraCluster>>> {
    let name = cluster?;
    match clusters.cached(namespace, name) {
        Some(cluster) => infra_clusters.cached(
            namespace,
            cluster.spec.infrastructure_ref.to::<InfraCluster>()?,
        ),
        None => left_behind_by(name, infra_clusters.cached_in(namespace)),
    }
}

/// An InfraCluster waits for its machines, so it can outlast a Cluster that was removed by force.
pub fn left_behind_by(
    cluster: &str,
    all: Vec<Arc<Stored<InfraCluster>>>,
) -> Option<Arc<Stored<InfraCluster>>> {
    all.into_iter()
        .find(|it| it.owner_name("Cluster") == Some(cluster))
}
