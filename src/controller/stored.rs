//! Reads objects so that one bad object cannot stop a whole list, nor its own deletion.

use std::{borrow::Cow, ops::Deref};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::Resource;
use kube::core::object::{HasSpec, HasStatus};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};

/// An object with every field that could be read. kube's `DeserializeGuard` would lose the providerID too.
#[derive(Clone, Debug, Default)]
pub struct Stored<K> {
    pub object: K,
    /// What is wrong with the spec, if anything is.
    pub unreadable: Option<String>,
}

impl<'de, K> Deserialize<'de> for Stored<K>
where
    K: Resource + HasSpec + HasStatus + Default,
    K::Spec: Default + Serialize + DeserializeOwned,
    K::Status: Default + Serialize + DeserializeOwned,
{
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Raw {
            metadata,
            spec,
            status,
        } = Raw::deserialize(deserializer)?;
        let mut object = K::default();
        let ((spec, unreadable), status) =
            (salvage(&spec), status.map(|status| salvage(&status).0));
        (*object.meta_mut(), *object.spec_mut(), *object.status_mut()) =
            (metadata.kept, spec, status);
        Ok(Self { object, unreadable })
    }
}

fn salvage<T: Default + Serialize + DeserializeOwned>(value: &Value) -> (T, Option<String>) {
    if let Ok(whole) = T::deserialize(value) {
        return (whole, None);
    }
    let (mut kept, mut error) = (T::default(), None);
    for (key, field) in value.as_object().into_iter().flatten() {
        let mut attempt = json!(kept);
        attempt[key] = field.clone();
        match T::deserialize(attempt) {
            Ok(more) => kept = more,
            Err(cause) => error = Some(format!("spec.{key} cannot be read: {cause}")),
        }
    }
    (kept, error)
}

#[derive(Deserialize)]
struct Raw {
    metadata: Metadata,
    #[serde(default)]
    spec: Value,
    status: Option<Value>,
}

/// Leaves out `managedFields`, which would be most of each object's cost in time and memory.
#[derive(Deserialize)]
struct Metadata {
    #[serde(default, rename = "managedFields")]
    _skipped: IgnoredAny,
    #[serde(flatten)]
    kept: ObjectMeta,
}

impl<K> Deref for Stored<K> {
    type Target = K;

    fn deref(&self) -> &K {
        &self.object
    }
}

impl<K: Resource<DynamicType = ()>> Resource for Stored<K> {
    type DynamicType = ();
    type Scope = K::Scope;

    fn kind((): &()) -> Cow<'_, str> {
        K::kind(&())
    }
    fn group((): &()) -> Cow<'_, str> {
        K::group(&())
    }
    fn version((): &()) -> Cow<'_, str> {
        K::version(&())
    }
    fn plural((): &()) -> Cow<'_, str> {
        K::plural(&())
    }
    fn meta(&self) -> &ObjectMeta {
        self.object.meta()
    }
    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.object.meta_mut()
    }
}
