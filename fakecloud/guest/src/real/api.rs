//! An administrator's client for a real cluster, in plain JSON.

use std::net::IpAddr;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use futures::stream::BoxStream;
use futures::{StreamExt, future};
use http::header::CONTENT_TYPE;
use http::{Method, Request};
use ipnet::IpNet;
use kube::api::{ApiResource, DynamicObject};
use kube::config::Kubeconfig;
use kube::runtime::reflector::{Store, store::Writer};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Client, Config};
use serde_json::{Value, json};

use crate::cluster::kinds::Kind;
use crate::cluster::store::Key;

pub type Event = watcher::Event<DynamicObject>;

pub struct Api {
    pub port: u16,
    client: Client,
    pod_network: IpNet,
    pod_count: AtomicUsize,
}

impl Api {
    pub async fn new(kubeconfig: &str, port: u16, pod_network: IpNet) -> Result<Self> {
        let mut config =
            Config::from_custom_kubeconfig(Kubeconfig::from_yaml(kubeconfig)?, &Default::default())
                .await?;
        config.proxy_url = None;
        config.default_retry = false;
        Ok(Self {
            port,
            client: config.try_into()?,
            pod_network,
            pod_count: AtomicUsize::new(0),
        })
    }

    /// The network's addresses, in turn.
    pub fn next_pod_address(&self) -> Option<IpAddr> {
        let turn = self.pod_count.fetch_add(1, Ordering::Relaxed);
        let mut addresses = self.pod_network.hosts();
        addresses.nth(turn.checked_rem(addresses.size_hint().0)?)
    }

    pub async fn get(&self, kind: &Kind, namespace: &str, name: &str) -> Result<Option<Value>> {
        let path = format!("{}/{name}", collection(kind, namespace));
        self.call(Method::GET, &path, "json", None).await
    }

    /// Leaves an object that is there already as it is.
    pub async fn create(&self, kind: &Kind, object: &Value) -> Result<()> {
        let path = collection(kind, &Key::of(kind, object).namespace);
        self.call(Method::POST, &path, "json", Some(object))
            .await
            .map(drop)
    }

    /// Creates the object, or sets its fields.
    pub async fn apply(&self, kind: &Kind, object: &Value) -> Result<()> {
        let path = format!("{}?fieldManager=kubelet&force=true", path(kind, object));
        self.call(Method::PATCH, &path, "apply-patch+yaml", Some(object))
            .await
            .map(drop)
    }

    /// Does nothing if `object` has a resource version, and that is not the latest.
    pub async fn patch_status(&self, kind: &Kind, object: &Value, status: Value) -> Result<()> {
        let mut patch = json!({"status": status});
        let metadata = json!({"resourceVersion": object["metadata"]["resourceVersion"]});
        json_patch::merge(&mut patch, &json!({"metadata": metadata}));
        let path = format!("{}/status", path(kind, object));
        self.call(
            Method::PATCH,
            &path,
            "strategic-merge-patch+json",
            Some(&patch),
        )
        .await
        .map(drop)
    }

    /// With no grace period. It spares a newer object of the same name.
    pub async fn delete(&self, kind: &Kind, object: &Value) -> Result<()> {
        let options =
            json!({"gracePeriodSeconds": 0, "preconditions": {"uid": object["metadata"]["uid"]}});
        self.call(Method::DELETE, &path(kind, object), "json", Some(&options))
            .await
            .map(drop)
    }

    /// A cache of the selected objects, and the events that fill it. It outlasts a restart of the server.
    pub fn watch(
        &self,
        kind: &Kind,
        fields: &str,
    ) -> (Store<DynamicObject>, BoxStream<'static, Event>) {
        let resource = ApiResource {
            group: kind.group.to_string(),
            version: kind.version.to_string(),
            api_version: kind.api_version(),
            kind: kind.name.to_string(),
            plural: kind.plural.to_string(),
        };
        let objects = kube::Api::all_with(self.client.clone(), &resource);
        let cache = Writer::new(resource);
        let reader = cache.as_reader();
        let events = watcher(objects, watcher::Config::default().fields(fields))
            .default_backoff()
            .reflect(cache);
        (
            reader,
            events.filter_map(|event| future::ready(event.ok())).boxed(),
        )
    }

    /// `None` stands for "not found" and for a conflict: either way, somebody else came first.
    async fn call(
        &self,
        method: Method,
        path: &str,
        format: &str,
        body: Option<&Value>,
    ) -> Result<Option<Value>> {
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(CONTENT_TYPE, format!("application/{format}"));
        let request = request.body(body.map(Value::to_string).unwrap_or_default().into_bytes())?;
        match self.client.request(request).await {
            Ok(object) => Ok(Some(object)),
            Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => Ok(None),
            Err(kube::Error::Api(status)) => anyhow::bail!("{}", status.message),
            Err(error) => Err(error.into()),
        }
    }
}

fn collection(kind: &Kind, namespace: &str) -> String {
    match kind.namespaced {
        true => format!("/{}/namespaces/{namespace}/{}", kind.root(), kind.plural),
        false => format!("/{}/{}", kind.root(), kind.plural),
    }
}

fn path(kind: &Kind, object: &Value) -> String {
    let Key {
        namespace, name, ..
    } = Key::of(kind, object);
    format!("{}/{name}", collection(kind, &namespace))
}
