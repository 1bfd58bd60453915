//! What Cluster API defines: its names, the field types that its contract fixes, and read-only
//! views of its objects.

mod conditions;
mod fields;
mod ipam;
mod object;
mod views;

pub use conditions::Conditions;
pub use fields::{
    Address, AddressKind, Endpoint, FailureDomain, Initialization, NodeInfo, Template,
    TemplateMetadata,
};
pub use ipam::{AddressPool, IPAddress, IPAddressClaim, StaticAddress};
pub use object::Object;
pub use views::{
    Bootstrap, Cluster, ClusterInitialization, ClusterNetwork, ClusterSpec, ClusterStatus,
    KubeadmConfig, Machine, MachinePool, MachinePoolSpec, MachineSpec, MachineStatus,
    MachineTemplate, Reference,
};

/// The API group of Cluster API's own kinds.
pub const GROUP: &str = "cluster.x-k8s.io";
/// The version of the contract that this library follows, and of the core kinds that it reads.
pub const CONTRACT: &str = "v1beta2";
/// Names the Cluster that an object belongs to.
pub const CLUSTER_NAME_LABEL: &str = "cluster.x-k8s.io/cluster-name";
/// Is on each Machine of a control plane.
pub const CONTROL_PLANE_LABEL: &str = "cluster.x-k8s.io/control-plane";
/// Names the MachinePool that an InfraMachine is a member of. See [`MachinePool::name_label`].
pub const POOL_NAME_LABEL: &str = "cluster.x-k8s.io/pool-name";
/// What `--watch-filter` selects by.
pub const WATCH_FILTER_LABEL: &str = "cluster.x-k8s.io/watch-filter";
/// Has `clusterctl move` take an object that no Cluster owns.
pub const MOVE_LABEL: &str = "clusterctl.cluster.x-k8s.io/move";
/// Pauses one object.
pub const PAUSED_ANNOTATION: &str = "cluster.x-k8s.io/paused";
/// Is on an object that `clusterctl move` has copied, and is about to delete.
pub const DELETE_FOR_MOVE_ANNOTATION: &str = "clusterctl.cluster.x-k8s.io/delete-for-move";
/// Has a Machine go before the others when its pool shrinks.
pub const DELETE_MACHINE_ANNOTATION: &str = "cluster.x-k8s.io/delete-machine";
/// Says that an autoscaler at the cloud sets a MachinePool's size.
pub const REPLICAS_MANAGED_BY_ANNOTATION: &str = "cluster.x-k8s.io/replicas-managed-by";
/// Gives an InfraCluster to another system. The contract calls it a label, but Cluster API's
/// code reads an annotation.
pub const MANAGED_BY_ANNOTATION: &str = "cluster.x-k8s.io/managed-by";
