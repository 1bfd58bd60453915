//! What the plans ask of a provider's kinds. Each spec is the provider's own, so these traits say
//! where the contract's fields are in it. Each status is this library's.

mod fields;

use std::fmt::Debug;

pub use capi_provider_runtime::account::SharedIdentity;
use capi_provider_runtime::capi::{AddressPool, Endpoint, Initialization};
use capi_provider_runtime::store::Kind;
use kube::core::object::{HasSpec, HasStatus};
use serde::Serialize;

pub use self::fields::{
    ClusterStatus, MachineStatus, NetworkPart, PoolStatus, Rollout, TemplateStatus,
};

/// One instance, for one Machine.
pub trait InfraMachine:
    Kind
    + HasSpec<Spec: Clone + Debug + Default + Serialize + Send + Sync>
    + HasStatus<Status = MachineStatus>
{
    /// `spec.providerID`.
    fn provider_id(&self) -> Option<&str>;

    /// The IPAM pools that it takes one address each from. They must never change.
    fn address_pools(&self) -> &[AddressPool] {
        &[]
    }
}

/// What the machines of one Cluster share.
pub trait InfraCluster:
    Kind + HasSpec<Spec: Send + Sync> + HasStatus<Status = ClusterStatus>
{
    /// `spec.controlPlaneEndpoint`. It may have only a port.
    fn control_plane_endpoint(&self) -> Option<&Endpoint>;

    /// The Secret that `spec.identityRef` names.
    fn secret(&self) -> Option<&str>;

    /// The [`SharedIdentity`] that `spec.identityRef` names, if it names no Secret.
    fn shared_identity(&self) -> Option<&str> {
        None
    }

    /// The IPAM pool that its endpoint comes from, in place of a load balancer. It must never change.
    fn endpoint_pool(&self) -> Option<&AddressPool> {
        None
    }

    /// False if the user has asked for no load balancer.
    fn allows_balancer(&self) -> bool {
        true
    }

    /// The endpoint, once it has a host.
    fn endpoint(&self) -> Option<&Endpoint> {
        self.control_plane_endpoint().filter(|it| it.has_host())
    }

    /// True once it has been ready, in this management cluster.
    fn was_provisioned(&self) -> bool {
        self.status()
            .is_some_and(|status| status.initialization == Initialization::DONE)
    }

    /// The network that the status shows.
    fn network(&self) -> &[NetworkPart] {
        let network = self.status().and_then(|status| status.network.as_deref());
        network.unwrap_or_default()
    }
}

/// What InfraMachines with the spec `Spec` are made from.
pub trait InfraMachineTemplate<Spec>: Kind + HasStatus<Status = TemplateStatus> {
    /// `spec.template.spec`.
    fn machine_spec(&self) -> &Spec;
}

/// One group of instances with the spec `Spec`, for one MachinePool.
pub trait InfraMachinePool<Spec>: Kind + HasStatus<Status = PoolStatus> {
    /// `spec.providerID`, which is the group's id.
    fn provider_id(&self) -> Option<&str>;

    /// `spec.providerIDList`.
    fn provider_id_list(&self) -> &[String];

    /// What each member is like.
    fn member_spec(&self) -> Spec;

    /// How many members are replaced at a time.
    fn rollout(&self) -> Rollout;
}
