//! What the plan can ask for.

use capi_provider_runtime::launch::Record;
use kube::api::ObjectMeta;

use crate::cloud::{Balancer, BootstrapData, Group, Id, Instance, Mark, StaticAddress};
use crate::lifecycle::Chore;

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Chore(Chore),
    /// Asks the adapter for its choice, and stores that in the record.
    Choose(Order),
    Launch(Order),
    SetProviderId(String),
    Register {
        balancer: Balancer,
        instance: Id<Instance>,
    },
    Deregister {
        balancer: Balancer,
        instance: Id<Instance>,
    },
    /// Applies the spec's mutable fields to the instance.
    Update(Instance),
    /// Deletes a member's Machine, so that core drains its Node.
    DeleteMachine(ObjectMeta),
    Terminate(Instance),
    RemoveMember {
        group: Id<Group>,
        instance: Instance,
    },
    /// Removes whatever else was made with this mark.
    CleanUp(Mark),
    /// These three call the provider's `OwnSteps`.
    BeforeLaunch,
    OnceRunning(Instance),
    Release,
}

/// What a launch needs, beside the specs of the machine and its cluster.
#[derive(Clone, Debug, PartialEq)]
pub struct Order {
    pub record: Record,
    pub zone: Option<String>,
    pub kubernetes_version: Option<String>,
    pub is_control_plane: bool,
    pub bootstrap_data: BootstrapData,
    pub addresses: Vec<StaticAddress>,
    pub unfinished: Option<Instance>,
}

impl From<Chore> for Step {
    fn from(chore: Chore) -> Self {
        Self::Chore(chore)
    }
}
