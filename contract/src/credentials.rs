//! Which credentials an object uses. This is the only place that decides it.
//!
//! A new object uses the Secret or the shared identity that its InfraCluster's `identityRef` names,
//! or else the manager's own credentials. Its launch record then stores the account, and it keeps to that account for
//! life: in any other, the cloud would say "not found" about an instance that is still running.
//!
//! It need not keep to the Secret. When `identityRef` moves to another, the object follows, once
//! the cloud has confirmed that the new one is for the same account.

use capi_provider_runtime::account::{Access, Claim, Source, Usage};
use capi_provider_runtime::capi::Object;
use capi_provider_runtime::launch::{BalancerIs, Record};
use capi_provider_runtime::store::{Kind, Stored};
use kube::core::object::HasSpec;

use crate::api::InfraCluster;
use crate::cloud::Conventions;

#[derive(Clone, Debug)]
pub struct Choice {
    /// What the object uses now.
    pub current: Access,
    /// What `identityRef` names, if that is not what the launch record does.
    pub offered: Option<Access>,
    /// For an object with no record: the account in which `current` has made the cluster's balancer.
    pub clusters_account: Option<String>,
}

/// `named_account` is the one in the object's providerID, which serves if its record is lost.
pub fn choose<C: Conventions>(
    object: &Stored<impl Kind>,
    infra_cluster: Option<&Stored<C::Cluster>>,
    named_account: Option<String>,
) -> Choice {
    let namespace = object.ns().to_owned();
    let named = match infra_cluster.map(|it| (it.secret(), it.shared_identity())) {
        Some((Some(name), _)) => Source::Secret(name.into()),
        Some((None, Some(name))) => Source::Shared(name.into()),
        Some((None, None)) | None => Source::Manager,
    };
    let Ok(Some(record)) = Record::of(&C::NAMES, object) else {
        // [lost-record] The cluster's record says which Secret has worked, and for which account.
        let clusters = infra_cluster.and_then(|it| Record::of(&C::NAMES, it).ok()?);
        let source = match &clusters {
            Some(record) if named_account.as_ref() == Some(&record.account) => record.source(),
            _ => named,
        };
        let clusters =
            clusters.filter(|it| it.balancer == BalancerIs::Ours && it.source() == source);
        let current = Access {
            namespace,
            source,
            account: named_account,
            scope: infra_cluster.and_then(|cluster| C::scope(cluster.spec())),
        };
        return Choice {
            current,
            offered: None,
            clusters_account: clusters.map(|record| record.account),
        };
    };

    let current = Access {
        namespace,
        source: record.source(),
        account: Some(record.account.clone()),
        scope: record.scope.clone(),
    };
    // Following rewrites the record, so the object must still be there to write to.
    let is_offered =
        infra_cluster.is_some() && named != current.source && object.is_on_api_server();
    let offered = is_offered.then(|| Access {
        source: named,
        account: None,
        ..current.clone()
    });
    Choice {
        current,
        offered,
        clusters_account: None,
    }
}

impl Choice {
    /// The Secrets that must be held for the object.
    pub fn secrets(&self) -> Vec<String> {
        let both = std::iter::once(&self.current).chain(&self.offered);
        both.filter_map(|it| Some(it.source.secret()?.into()))
            .collect()
    }
}

/// What the object needs of the cloud. `named_id` is that of a resource which its spec names.
pub fn usage<C: Conventions>(
    object: &Stored<impl Kind>,
    infra_cluster: Option<&Stored<C::Cluster>>,
    named_account: Option<String>,
    named_id: Option<&str>,
) -> Usage {
    let record = Record::of(&C::NAMES, object).unwrap_or(None);
    let credentials = choose::<C>(object, infra_cluster, named_account);
    Usage {
        claim: Claim::new(object, record.as_ref(), named_id),
        secrets: credentials.secrets(),
        access: credentials.current,
    }
}
