//! What the reconcilers share.

use std::collections::HashMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::core::object::HasStatus;
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::json;
use tokio::sync::{RwLock, Semaphore};

use super::{ApiServer, Cache, Next, Object, Outcome, Queue, Reason, Report, Stored};
use crate::account::Accounts;
use crate::api::{AcmeCluster, AcmeMachine, AcmeMachineTemplate};
use crate::capi::{self, Cluster, Conditions, Machine};
use crate::manager::{Flags, Metrics};

pub struct Context {
    pub flags: Flags,
    pub api: ApiServer,
    pub accounts: Accounts,
    pub metrics: Arc<Metrics>,
    pub caches: Caches,
    pub queues: Queues,
    lanes: Mutex<HashMap<String, Arc<Semaphore>>>,
    /// Each reconcile holds a read lock, so that taking the write lock stops the manager cleanly.
    working: RwLock<()>,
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

#[derive(Default)]
pub struct Queues {
    pub machines: Arc<Queue>,
    pub clusters: Arc<Queue>,
    pub templates: Arc<Queue>,
    pub secrets: Arc<Queue>,
}

impl Context {
    pub fn new(flags: Flags, client: kube::Client, accounts: Accounts, metrics: Arc<Metrics>) -> Self {
        let (caches, queues, lanes, working) = Default::default();
        Self { flags, api: ApiServer::new(client), accounts, metrics, caches, queues, lanes, working }
    }

    /// False if `--watch-filter` leaves the object to another manager.
    pub fn selects(&self, object: &impl Object) -> bool {
        self.flags
            .watch_filter()
            .is_none_or(|filter| object.labels().get(capi::WATCH_FILTER_LABEL).is_some_and(|label| label == filter))
    }

    /// The Cluster's infrastructure, if that is one of ours.
    pub fn infra_cluster(&self, cluster: &Cluster) -> Option<Arc<Stored<AcmeCluster>>> {
        self.caches.clusters.get(cluster.ns(), cluster.spec.infrastructure_ref.to::<AcmeCluster>()?)
    }

    /// The Secret that the `identityRef` of the object's cluster names.
    pub fn cluster_secret(&self, object: &impl Object) -> Option<String> {
        let cluster = self.caches.core_clusters.get(object.ns(), capi::cluster_name(object)?)?;
        self.infra_cluster(&cluster)?.secret().map(Into::into)
    }

    /// Watches are not in step with each other, so a miss for an object that another one names is checked.
    pub async fn find<K: Object>(
        &self,
        cache: &Cache<K>,
        ns: &str,
        name: Option<&str>,
    ) -> Result<Option<Arc<K>>, Report> {
        let Some(name) = name.filter(|name| !name.is_empty()) else { return Ok(None) };
        match cache.get(ns, name) {
            None => self.api.get(ns, name).await,
            found => Ok(found),
        }
    }

    /// Ends a reconcile: writes the status if it differs, and announces a change of the `Ready` condition's reason.
    pub async fn finish<K>(
        &self,
        cache: &Cache<Stored<K>>,
        object: &Stored<K>,
        conditions: Option<&Conditions>,
        status: K::Status,
        outcome: &Outcome,
    ) -> Next
    where
        Stored<K>: Object,
        K: HasStatus<Status: PartialEq + Serialize>,
    {
        match outcome.reason() {
            Some(Reason::Stale) => return Next::Retry,
            _ if *outcome == Outcome::Ignored => return Next::Rest,
            _ => (),
        }
        if object.status() != Some(&status)
            && let Err(error) = self.api.patch(cache, object, json!({"status": status})).await
        {
            if error.reason != Reason::Stale {
                tracing::warn!("the status was not written: {}", error.message);
            }
            return Next::Retry;
        }
        let Outcome::Report(report @ Report { reason, message }) = outcome else { return Next::Rest };
        if conditions.and_then(|old| old.get("Ready")).is_none_or(|old| old.reason != reason.to_string()) {
            match reason.is_warning() {
                true => tracing::warn!(%reason, "{message}"),
                false => tracing::info!(%reason, "{message}"),
            }
            if reason.is_warning() || *reason == Reason::Ready {
                self.api.publish(object, report).await;
            }
        }
        reason.next()
    }

    /// Waits for room to reconcile with this Secret's credentials, or with the manager's own.
    pub async fn turn(&self, namespace: &str, secret: Option<String>) -> impl Send {
        let key = secret.map(|secret| format!("{namespace}/{secret}")).unwrap_or_default();
        let room = || Arc::new(Semaphore::new(self.flags.concurrency.get().into()));
        let lane = self.lanes.lock().entry(key).or_insert_with(room).clone();
        (lane.acquire_owned().await, self.working.read().await)
    }

    pub fn forget_idle_lanes(&self) {
        self.lanes.lock().retain(|_, lane| Arc::strong_count(lane) > 1);
    }

    /// Waits for the reconciles under way. No other starts while the result is held.
    pub async fn stop(&self) -> impl Send {
        self.working.write().await
    }
}
