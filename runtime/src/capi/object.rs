use kube::{Resource, ResourceExt};

use super::{CLUSTER_NAME_LABEL, DELETE_FOR_MOVE_ANNOTATION, GROUP, PAUSED_ANNOTATION};

/// Reads any object's metadata as Cluster API means it.
pub trait Object: Resource + Sized {
    /// Its namespace.
    fn ns(&self) -> &str {
        self.meta().namespace.as_deref().unwrap_or_default()
    }

    /// Its name.
    fn name(&self) -> &str {
        self.meta().name.as_deref().unwrap_or_default()
    }

    /// The value of one label.
    fn label(&self, key: &str) -> Option<&str> {
        self.labels().get(key).map(String::as_str)
    }

    /// The value of one annotation.
    fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations().get(key).map(String::as_str)
    }

    /// True once it has been deleted, while finalizers keep it.
    fn is_deleting(&self) -> bool {
        self.meta().deletion_timestamp.is_some()
    }

    /// True if it has this finalizer.
    fn is_kept_by(&self, finalizer: &str) -> bool {
        self.finalizers().iter().any(|its| its == finalizer)
    }

    /// The name of its owner of this core kind, such as `Machine`.
    ///
    /// The owner's version and UID are ignored, since upgrades and restores change them.
    fn owner_name(&self, kind: &str) -> Option<&str> {
        self.owner_references()
            .iter()
            .find(|owner| owner.kind == kind && owner.api_version.split('/').next() == Some(GROUP))
            .map(|owner| owner.name.as_str())
    }

    /// The name of the Cluster that it belongs to, by owner reference or by label.
    fn cluster_name(&self) -> Option<&str> {
        self.owner_name("Cluster")
            .or(self.label(CLUSTER_NAME_LABEL))
    }

    /// True if it is annotated as paused, or as moved.
    ///
    /// `clusterctl move` pauses the Cluster, copies its objects, and deletes the originals. Its
    /// annotation on each original protects the cloud's resources even if we miss the pause.
    fn is_paused(&self) -> bool {
        self.annotation(PAUSED_ANNOTATION).is_some()
            || self.annotation(DELETE_FOR_MOVE_ANNOTATION).is_some()
    }
}

impl<K: Resource> Object for K {}
