//! What the plan can ask for.

use capi_provider_runtime::launch::Record;
use kube::api::ObjectMeta;
use serde_json::Value;

use crate::cloud::{BootstrapData, Group, Id, Member};
use crate::lifecycle::Chore;

/// The most members that one step is about. A pause is seen between two steps.
pub const BATCH: usize = 20;

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Chore(Chore),
    CreateGroup {
        order: Order,
        size: u32,
        unfinished: Option<Group>,
    },
    SetProviderId(String),
    PruneTemplates(Group),
    SetTemplate {
        group: Group,
        order: Order,
    },
    Resize {
        group: Group,
        size: u32,
    },
    /// Writes the size that an autoscaler has chosen to the MachinePool.
    SetReplicas {
        owner: ObjectMeta,
        replicas: u32,
    },
    /// Creates these InfraMachines.
    AddMembers(Vec<Value>),
    /// Patches each InfraMachine, to give it the pool's mutable fields, its labels or its owner.
    Mend(Vec<(ObjectMeta, Value)>),
    SetProviderIdList(Vec<String>),
    Retire(Vec<Exit>),
    DeleteGroup(Group),
}

/// What a group's template needs, beside the specs of the pool and its cluster.
#[derive(Clone, Debug, PartialEq)]
pub struct Order {
    pub record: Record,
    pub stamp: String,
    pub zones: Vec<String>,
    pub kubernetes_version: Option<String>,
    pub bootstrap_data: BootstrapData,
}

/// How one member goes.
#[derive(Clone, Debug, PartialEq)]
pub enum Exit {
    /// The usual way: its Machine is deleted.
    Machine(ObjectMeta),
    /// It has no Machine. If core makes one just now, a later reconcile deletes that.
    InfraMachine(ObjectMeta),
    /// Only its Machine is left, unless the InfraMachine of this name is there after all.
    LoneMachine { name: String, machine: ObjectMeta },
    /// It never got an object, unless the InfraMachine of this name is there after all.
    Instance {
        name: String,
        group: Id<Group>,
        member: Member,
    },
}

impl Step {
    /// True if it may have left members for another of its kind.
    pub fn is_full(&self) -> bool {
        match self {
            Self::AddMembers(objects) => objects.len() == BATCH,
            Self::Mend(patches) => patches.len() == BATCH,
            Self::Retire(exits) => exits.len() == BATCH,
            _ => false,
        }
    }
}

impl From<Chore> for Step {
    fn from(chore: Chore) -> Self {
        Self::Chore(chore)
    }
}
