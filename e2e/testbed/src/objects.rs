//! Objects of any kind, as JSON.

use std::{collections::HashMap, path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use kube::{
    Api, Client,
    api::{ApiResource, DeleteParams, DynamicObject, Patch, PatchParams, PostParams},
    config::{Kubeconfig, KubeconfigError},
    core::GroupVersion,
    discovery::{self, Scope},
};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::wait_for;

const FIELD_MANAGER: &str = "capi-testbed";

/// The string at a JSON pointer, or `""`.
pub(crate) fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object
        .pointer(pointer)
        .and_then(Value::as_str)
        .unwrap_or_default()
}

/// The list at a JSON pointer, or an empty one.
pub(crate) fn items<'a>(object: &'a Value, pointer: &str) -> &'a [Value] {
    object
        .pointer(pointer)
        .and_then(Value::as_array)
        .map_or(&[], Vec::as_slice)
}

/// The group of an `apiVersion`.
pub(crate) fn group(object: &Value) -> &str {
    text(object, "/apiVersion")
        .split_once('/')
        .map_or("", |(group, _)| group)
}

fn name(object: &Value) -> &str {
    text(object, "/metadata/name")
}

fn title(object: &Value) -> String {
    match text(object, "/metadata/namespace") {
        "" => format!("{} {}", text(object, "/kind"), name(object)),
        namespace => format!("{} {namespace}/{}", text(object, "/kind"), name(object)),
    }
}

type Kinds = HashMap<(String, String), (ApiResource, Scope)>;

/// A client for objects of any kind, as JSON, on any cluster. Like a `kube::Client`, it belongs to the runtime that made it.
///
/// Methods find an object by its `apiVersion`, `kind`, `metadata.namespace` and `metadata.name`, so any copy of it will
/// do, however old. The API server's errors can be downcast to `kube::Error`.
#[derive(Clone)]
pub struct Objects {
    client: Client,
    kinds: Arc<Mutex<Kinds>>,
}

impl Objects {
    pub fn new(client: Client) -> Self {
        Self {
            client,
            kinds: Arc::default(),
        }
    }

    /// A client for the current context of a kubeconfig file.
    pub async fn from_kubeconfig(path: &Path) -> Result<Self> {
        let kubeconfig = Kubeconfig::read_from(path).map_err(|error| match error {
            KubeconfigError::ReadConfig(cause, _) => cause.into(),
            // The parser's error would quote the file's credentials.
            _ => anyhow!("it is not a kubeconfig file"),
        })?;
        let config = kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await?;
        Ok(Self::new(config.try_into()?))
    }

    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// The API of a kind. The namespace is ignored for a kind that has none, and `""` is all of them.
    pub async fn api(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
    ) -> Result<Api<DynamicObject>> {
        Ok(match self.discover(api_version, kind).await? {
            (resource, Scope::Namespaced) if !namespace.is_empty() => {
                Api::namespaced_with(self.client(), namespace, &resource)
            }
            (resource, _) => Api::all_with(self.client(), &resource),
        })
    }

    pub(crate) async fn discover(
        &self,
        api_version: &str,
        kind: &str,
    ) -> Result<(ApiResource, Scope)> {
        ensure!(
            !api_version.is_empty() && !kind.is_empty(),
            "the object needs an apiVersion and a kind"
        );
        let key = (api_version.to_owned(), kind.to_owned());
        if let Some(known) = self.kinds.lock().get(&key) {
            return Ok(known.clone());
        }
        let found = discovery::pinned_kind(
            &self.client,
            &api_version.parse::<GroupVersion>()?.with_kind(kind),
        )
        .await;
        let (resource, can) =
            found.with_context(|| format!("cannot find the kind {kind} in {api_version}"))?;
        Ok(self
            .kinds
            .lock()
            .entry(key)
            .or_insert((resource, can.scope))
            .clone())
    }

    async fn api_of(&self, object: &Value) -> Result<Api<DynamicObject>> {
        let namespace = object["metadata"]["namespace"]
            .as_str()
            .unwrap_or(self.client.default_namespace());
        self.api(
            text(object, "/apiVersion"),
            text(object, "/kind"),
            namespace,
        )
        .await
    }

    /// Gives the object as stored.
    pub async fn create(&self, object: &Value) -> Result<Value> {
        let params = PostParams {
            field_manager: Some(FIELD_MANAGER.into()),
            ..PostParams::default()
        };
        let typed: DynamicObject = serde::Deserialize::deserialize(object)?;
        stored(
            "create",
            object,
            self.api_of(object).await?.create(&params, &typed).await,
        )
    }

    /// Does nothing if it exists.
    pub async fn create_namespace(&self, name: &str) -> Result<Value> {
        self.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}))
            .await
    }

    /// A forced server-side apply.
    pub async fn apply(&self, object: &Value) -> Result<Value> {
        let params = PatchParams::apply(FIELD_MANAGER).force();
        stored(
            "apply",
            object,
            self.api_of(object)
                .await?
                .patch(name(object), &params, &Patch::Apply(object))
                .await,
        )
    }

    /// A JSON merge patch.
    pub async fn patch(&self, object: &Value, patch: Value) -> Result<Value> {
        let api = self.api_of(object).await?;
        stored(
            "patch",
            object,
            api.patch(name(object), &patch_params(), &Patch::Merge(patch))
                .await,
        )
    }

    /// Merges `status` into the object's status.
    pub async fn patch_status(&self, object: &Value, status: Value) -> Result<Value> {
        let (api, patch) = (
            self.api_of(object).await?,
            Patch::Merge(json!({"status": status})),
        );
        stored(
            "patch the status of",
            object,
            api.patch_status(name(object), &patch_params(), &patch)
                .await,
        )
    }

    /// The object as it is now, or `None` if it is gone.
    pub async fn get(&self, object: &Value) -> Result<Option<Value>> {
        let found = self.api_of(object).await?.get_opt(name(object)).await;
        found
            .transpose()
            .map(|found| stored("read", object, found))
            .transpose()
    }

    /// All of a kind in a namespace, or in all of them for `""`.
    pub async fn list(&self, api_version: &str, kind: &str, namespace: &str) -> Result<Vec<Value>> {
        let list = self
            .api(api_version, kind, namespace)
            .await?
            .list(&Default::default())
            .await?;
        let with_type = |item| {
            let mut item = serde_json::to_value(item)?;
            (item["apiVersion"], item["kind"]) = (api_version.into(), kind.into());
            Ok(item)
        };
        list.into_iter().map(with_type).collect()
    }

    /// Asks for deletion, and does not wait. An object that is gone already is fine.
    pub async fn delete(&self, object: &Value) -> Result<()> {
        // An empty name would address the whole collection.
        ensure!(
            !name(object).is_empty(),
            "cannot delete an object that has no name"
        );
        match self
            .api_of(object)
            .await?
            .delete(name(object), &DeleteParams::default())
            .await
        {
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
            other => other
                .map(drop)
                .with_context(|| format!("cannot delete {}", title(object))),
        }
    }

    /// Waits until the object exists and `holds`, and gives it. A timeout shows its last status, never its spec or data.
    pub async fn wait(
        &self,
        object: &Value,
        what: &str,
        timeout: Duration,
        holds: impl Fn(&Value) -> bool,
    ) -> Result<Value> {
        wait_for(&format!("{}: {what}", title(object)), timeout, || async {
            let now = self.get(object).await?.context("it does not exist")?;
            ensure!(holds(&now), summary(&now));
            Ok(now)
        })
        .await
    }

    pub async fn wait_gone(&self, object: &Value, timeout: Duration) -> Result<()> {
        wait_for(
            &format!("{} to be gone", title(object)),
            timeout,
            || async {
                match self.get(object).await? {
                    Some(now) => bail!(summary(&now)),
                    None => Ok(()),
                }
            },
        )
        .await
    }
}

fn patch_params() -> PatchParams {
    PatchParams {
        field_manager: Some(FIELD_MANAGER.into()),
        ..PatchParams::default()
    }
}

fn stored(verb: &str, object: &Value, mut answer: kube::Result<DynamicObject>) -> Result<Value> {
    // The API server quotes a value that it cannot decode.
    if let Err(kube::Error::Api(status)) = &mut answer
        && object["kind"] == "Secret"
        && matches!(status.code, 400 | 500)
    {
        status.message =
            "the Secret was not taken; check that data holds base64, and stringData quoted text"
                .into();
        status.details = None;
    }
    Ok(serde_json::to_value(answer.with_context(|| {
        format!("cannot {verb} {}", title(object))
    })?)?)
}

fn summary(object: &Value) -> String {
    let metadata = &object["metadata"];
    let (deleting, finalizers) = (
        metadata["deletionTimestamp"].is_string(),
        &metadata["finalizers"],
    );
    format!(
        "deleting {deleting}, finalizers {finalizers}, status {}",
        object["status"]
    )
}
