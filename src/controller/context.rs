//! What the reconcilers share.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::core::object::HasStatus;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::RwLock;

use super::{
    ApiServer, Cache, Next, Object, Outcome, Reason, Reconciler, Report, Stored, api_server::Found,
};
use crate::account::Accounts;
use crate::api::{AcmeCluster, AcmeMachine, AcmeMachineTemplate};
use crate::capi::{self, Cluster, Conditions, Machine};
use crate::manager::{Flags, Metrics};

pub struct Context {
    pub flags: Flags,
    pub api: ApiServer,
    pub accounts: Accounts,
    pub metrics: Metrics,
    pub caches: Caches,
    /// Each reconcile holds a read lock, so that taking the write lock stops the manager cleanly.
    pub working: RwLock<()>,
}

/// They ignore `--watch-filter`: an object of another shard still owns its instance, and still needs its Secret.
#[derive(Default)]
pub struct Caches {
    pub machines: Cache<Stored<AcmeMachine>>,
    pub clusters: Cache<Stored<AcmeCluster>>,
    pub templates: Cache<Stored<AcmeMachineTemplate>>,
    pub core_machines: Cache<Stored<Machine>>,
    pub core_clusters: Cache<Stored<Cluster>>,
    /// Only those with our label.
    pub secrets: Cache<Secret>,
}

impl Context {
    pub fn new(flags: Flags, client: kube::Client, accounts: Accounts) -> Self {
        let (metrics, caches, working) = Default::default();
        Self {
            flags,
            api: ApiServer::new(client),
            accounts,
            metrics,
            caches,
            working,
        }
    }

    /// False if `--watch-filter` leaves the object to another manager.
    pub fn selects(&self, object: &impl Object) -> bool {
        let label = object
            .labels()
            .get(capi::WATCH_FILTER_LABEL)
            .map(String::as_str);
        self.flags
            .watch_filter()
            .is_none_or(|filter| label == Some(filter))
    }

    /// The Secret that the `identityRef` of the object's cluster names.
    pub fn cluster_secret(&self, object: &impl Object) -> Option<String> {
        let cluster = self
            .caches
            .core_clusters
            .get(object.ns(), capi::cluster_name(object)?)?;
        let name = cluster.spec.infrastructure_ref.to::<AcmeCluster>()?;
        self.caches
            .clusters
            .get(object.ns(), name)?
            .secret()
            .map(Into::into)
    }

    /// Watches are not in step with each other, so a miss for an object that another one names is checked.
    pub async fn find<K: Object>(
        &self,
        cache: &Cache<K>,
        ns: &str,
        name: Option<&str>,
    ) -> Found<K> {
        match name.and_then(|name| cache.get(ns, name)) {
            None => self.api.get(ns, name.unwrap_or_default()).await,
            found => Ok(found),
        }
    }

    pub async fn patch<K: Reconciler>(&self, object: &K, patch: Value) -> Result<Arc<K>, Report> {
        self.api.patch(K::cache(self), object, patch).await
    }

    /// Ends a reconcile: writes the status if it differs, and announces a change of the `Ready` condition's reason.
    pub async fn finish<K, S>(&self, object: &Stored<K>, status: S, outcome: Outcome) -> Next
    where
        Stored<K>: Reconciler,
        K: HasStatus<Status = S>,
        S: PartialEq + Serialize,
    {
        let report = match outcome {
            Outcome::Ignored => return Next::Rest,
            Outcome::Report(report) if report.reason == Reason::Stale => return Next::Retry,
            Outcome::Report(report) => Some(report),
            Outcome::Paused => None,
        };
        if object.status() != Some(&status) {
            if let Err(error) = self.patch(object, json!({"status": status})).await {
                tracing::info!("the status was not written: {}", error.message);
                return Next::Retry;
            }
            let old =
                Conditions::deserialize(&json!(object.status())["conditions"]).unwrap_or_default();
            let is_news = |new: &&Report| {
                old.get("Ready")
                    .is_none_or(|old| old.reason != new.reason.to_string())
            };
            if let Some(report) = report.as_ref().filter(is_news) {
                self.api.announce(object, report).await;
            }
        }
        report.map_or(Next::Rest, |report| report.reason.next())
    }
}
