//! Reads objects so that one bad object cannot stop a whole list, nor its own deletion.
//!
//! Whatever a type leaves out is skipped as raw text, and never built into a tree. The parser
//! refuses trees that are more than 128 deep, and anyone's Cluster may hold a deeper one.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::ops::Deref;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::Resource;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// A kind of Kubernetes object.
pub trait Kind:
    Resource<DynamicType = ()> + Clone + Debug + Default + DeserializeOwned + Send + Sync + 'static
{
}

impl<K> Kind for K where
    K: Resource<DynamicType = ()>
        + Clone
        + Debug
        + Default
        + DeserializeOwned
        + Send
        + Sync
        + 'static
{
}

/// An object with every field that could be read. It can be used as the object itself.
///
/// kube's `DeserializeGuard` would lose the whole spec, and with it the providerID.
#[derive(Clone, Debug, Default)]
pub struct Stored<K> {
    object: K,
    unreadable: Option<String>,
}

type Fields<'a> = BTreeMap<String, &'a RawValue>;

impl<K: Kind> Stored<K> {
    /// Reads an object from JSON. It fails only if the metadata cannot be read.
    pub fn parse(json: &str) -> serde_json::Result<Self> {
        let empty: &RawValue = serde_json::from_str("{}")?;
        let mut sections: Fields = serde_json::from_str(json)?;
        let metadata = sections.insert("metadata".into(), empty).unwrap_or(empty);
        let metadata: Metadata = serde_json::from_str(metadata.get())?;
        sections.entry("spec".into()).or_insert(empty);

        let mut stored = match assemble(&sections) {
            Ok(object) => Self {
                object,
                unreadable: None,
            },
            Err(_) => Self::salvage(&sections),
        };
        *stored.object.meta_mut() = metadata.kept;
        Ok(stored)
    }

    /// What is wrong with the spec, if anything is.
    pub fn unreadable(&self) -> Option<&str> {
        self.unreadable.as_deref()
    }

    /// False if the API server no longer has the object, and only our cache does: see
    /// [`Store`](super::Store). Nothing can be written to it.
    pub fn is_on_api_server(&self) -> bool {
        self.object.meta().resource_version.is_some()
    }

    /// Adds the fields of the spec and the status one by one, and keeps those that can be read.
    fn salvage(sections: &Fields) -> Self {
        let mut stored = Self::default();
        let mut kept = BTreeMap::from([("metadata", Fields::new())]);
        for section in ["spec", "status"] {
            let Some(raw) = sections.get(section) else {
                continue;
            };
            let fields: Fields = serde_json::from_str(raw.get()).unwrap_or_default();
            kept.insert(section, Fields::new());
            for (name, value) in fields {
                let mut attempt = kept.clone();
                attempt
                    .entry(section)
                    .or_default()
                    .insert(name.clone(), value);
                match assemble(&attempt) {
                    Ok(object) => {
                        stored.object = object;
                        kept = attempt;
                    }
                    Err(cause) if section == "spec" => {
                        stored.unreadable = Some(format!("spec.{name} cannot be read: {cause}"));
                    }
                    // The next reconcile writes the status anew.
                    Err(_) => {}
                }
            }
        }
        stored
    }
}

fn assemble<K: Kind>(sections: &impl Serialize) -> serde_json::Result<K> {
    serde_json::from_str(&serde_json::to_string(sections)?)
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

impl<K: Kind> Resource for Stored<K> {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::capi::{Cluster, Object};

    #[test]
    fn a_field_that_cannot_be_read_is_named_and_the_others_are_kept() {
        let json = r#"{"metadata": {"name": "c"},
            "spec": {"controlPlaneEndpoint": 7, "paused": true},
            "status": {"initialization": {"infrastructureProvisioned": true}}}"#;
        let cluster = Stored::<Cluster>::parse(json).unwrap();
        assert!(
            cluster
                .unreadable()
                .unwrap()
                .starts_with("spec.controlPlaneEndpoint cannot")
        );
        assert!(cluster.spec.paused && cluster.infrastructure_provisioned());
        assert_eq!(cluster.name(), "c");
    }

    #[test]
    fn no_depth_of_nesting_stops_an_object_from_being_read() {
        let deep = r#"{"a":"#.repeat(10_000) + "0" + &"}".repeat(10_000);
        let json = format!(
            r#"{{"metadata": {{"managedFields": [{deep}]}}, "other": {deep},
            "spec": {{"topology": {deep}, "paused": true}}, "status": {deep}}}"#
        );
        let cluster = Stored::<Cluster>::parse(&json).unwrap();
        assert!(cluster.spec.paused && cluster.unreadable().is_none());
    }
}
