//! Every request that a reconcile makes to the API server.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use kube::api::{Patch, PatchParams};
use kube::{Api, Client};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::{Cache, Object, Reason, Report, report};
use crate::api::MANAGER;

/// kube sets no read timeout.
const TIMEOUT: Duration = Duration::from_secs(15);
/// Each request in flight takes a connection.
const IN_FLIGHT: usize = 32;

pub type Found<K> = Result<Option<Arc<K>>, Report>;

pub struct ApiServer {
    client: Client,
    slots: Semaphore,
}

impl ApiServer {
    pub fn new(client: Client) -> Self {
        Self {
            client,
            slots: Semaphore::new(IN_FLIGHT),
        }
    }

    /// Reads past the cache.
    pub async fn get<K: Object>(&self, namespace: &str, name: &str) -> Found<K> {
        // The name may be anyone's text, and it goes into a URL. What cannot be a name does not exist.
        let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '.';
        if !name.starts_with(char::is_alphanumeric) || !name.chars().all(is_plain) {
            return Ok(None);
        }
        Ok(self
            .send(self.api(namespace).get_opt(name))
            .await?
            .map(Arc::new))
    }

    pub async fn list<K: Object>(&self, namespace: &str) -> Result<Vec<K>, Report> {
        Ok(self
            .send(self.api(namespace).list(&Default::default()))
            .await?
            .items)
    }

    /// Fails as stale unless the object is stored just as we have it.
    pub async fn confirm<K: Object>(&self, cache: &Cache<K>, object: &K) -> Result<(), Report> {
        let live = self.get::<K>(object.ns(), object.name()).await?;
        live.iter().for_each(|live| cache.note(live));
        let version = live.and_then(|live| live.meta().resource_version.clone());
        if version == object.meta().resource_version {
            Ok(())
        } else {
            report!(Stale, "the object has changed")
        }
    }

    /// A merge patch of only our own fields. It fails as stale if the object has changed since we read it.
    pub async fn patch<K: Object>(
        &self,
        cache: &Cache<K>,
        object: &K,
        mut patch: Value,
    ) -> Result<Arc<K>, Report> {
        let is_status = patch.get("status").is_some();
        // Only the cache still has it, as deleting. Any patch but of its status removes our finalizer.
        if object.meta().resource_version.is_none() {
            if !is_status {
                cache.forget(object);
            }
            return Ok(Arc::new(object.clone()));
        }
        patch["metadata"]["resourceVersion"] = json!(object.meta().resource_version);
        let params = PatchParams {
            field_manager: Some(MANAGER.into()),
            ..Default::default()
        };
        let (api, patch) = (self.api::<K>(object.ns()), Patch::Merge(patch));
        let written = match is_status {
            true => {
                self.send(api.patch_status(object.name(), &params, &patch))
                    .await?
            }
            false => self.send(api.patch(object.name(), &params, &patch)).await?,
        };
        cache.note(&written);
        Ok(Arc::new(written))
    }

    /// Logs a change, and makes an Event of it unless it is a plain wait. With no repeats to fold, kube's
    /// `Recorder` would only add a cache.
    pub async fn announce<K: Object>(&self, object: &K, Report { reason, message }: &Report) {
        match reason.is_warning() {
            true => tracing::warn!(%reason, "{message}"),
            false => tracing::info!(%reason, "{message}"),
        }
        if !reason.is_warning() && *reason != Reason::Ready {
            return;
        }
        let event = Event {
            metadata: ObjectMeta {
                name: Some(uuid::Uuid::new_v4().to_string()),
                ..Default::default()
            },
            regarding: Some(object.object_ref(&())),
            type_: Some(
                if reason.is_warning() {
                    "Warning"
                } else {
                    "Normal"
                }
                .into(),
            ),
            reason: Some(reason.to_string()),
            note: Some(message.clone()),
            action: Some("Reconcile".into()),
            event_time: Some(MicroTime(jiff::Timestamp::now())),
            reporting_controller: Some(MANAGER.into()),
            reporting_instance: Some(MANAGER.into()),
            ..Default::default()
        };
        // An Event is a courtesy: losing one must not fail the reconcile.
        if let Err(error) = self
            .send(self.api(object.ns()).create(&Default::default(), &event))
            .await
        {
            tracing::debug!("an Event was lost: {}", error.message);
        }
    }

    fn api<K: Object>(&self, namespace: &str) -> Api<K> {
        Api::namespaced(self.client.clone(), namespace)
    }

    async fn send<T>(&self, request: impl Future<Output = kube::Result<T>>) -> Result<T, Report> {
        let _slot = self.slots.acquire().await;
        let cause = match tokio::time::timeout(TIMEOUT, request).await {
            Ok(Ok(reply)) => return Ok(reply),
            Ok(Err(kube::Error::Api(no))) if no.is_conflict() || no.is_not_found() => {
                report!(Stale, "{}", no.message)
            }
            Ok(Err(kube::Error::Api(status))) => status.message,
            Ok(Err(error)) => error.to_string(),
            Err(_) => "no answer in time".into(),
        };
        report!(
            ApiServerError,
            "A request to the API server failed: {cause}"
        )
    }
}
