//! What Cluster API defines: its names, the field types that its contract fixes, and views of its objects.

mod conditions;
mod fields;
mod views;

pub use conditions::Conditions;
pub use fields::*;
use kube::{Resource, ResourceExt};
pub use views::*;

pub const GROUP: &str = "cluster.x-k8s.io";
pub const CLUSTER_NAME_LABEL: &str = "cluster.x-k8s.io/cluster-name";
pub const CONTROL_PLANE_LABEL: &str = "cluster.x-k8s.io/control-plane";
pub const WATCH_FILTER_LABEL: &str = "cluster.x-k8s.io/watch-filter";
/// Has `clusterctl move` take an object that no Cluster owns.
pub const MOVE_LABEL: &str = "clusterctl.cluster.x-k8s.io/move";
pub const PAUSED_ANNOTATION: &str = "cluster.x-k8s.io/paused";
pub const DELETE_FOR_MOVE_ANNOTATION: &str = "clusterctl.cluster.x-k8s.io/delete-for-move";
/// The contract calls it a label; Cluster API's code reads an annotation.
pub const MANAGED_BY_ANNOTATION: &str = "cluster.x-k8s.io/managed-by";

/// The name of the object's owner of this core kind. Version and UID are ignored: upgrades and restores change them.
pub fn owner<'a>(object: &'a impl Resource, kind: &str) -> Option<&'a str> {
    let is_core = |api_version: &str| api_version.split('/').next() == Some(GROUP);
    let owner = object
        .owner_references()
        .iter()
        .find(|owner| owner.kind == kind && is_core(&owner.api_version));
    owner.map(|owner| owner.name.as_str())
}

/// The Cluster that the object belongs to. A namespace can hold several.
pub fn cluster_name(object: &impl Resource) -> Option<&str> {
    owner(object, "Cluster").or_else(|| object.labels().get(CLUSTER_NAME_LABEL).map(String::as_str))
}

/// `clusterctl move` deletes what it has copied. Its annotation protects the instance even if we miss the pause.
pub fn is_paused(object: &impl Resource, cluster: Option<&Cluster>) -> bool {
    cluster.is_some_and(|cluster| cluster.spec.paused)
        || [PAUSED_ANNOTATION, DELETE_FOR_MOVE_ANNOTATION]
            .iter()
            .any(|key| object.annotations().contains_key(*key))
}
