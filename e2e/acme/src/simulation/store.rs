//! What one management cluster holds, and every change that it has seen.

use std::collections::BTreeMap;
use std::sync::Arc;

use fakecloud::model::Time;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::Notify;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Kind {
    AcmeMachine,
    AcmeCluster,
    Machine,
    Cluster,
    Secret,
    /// It is watched, but there are none.
    AcmeMachineTemplate,
    AcmeMachinePool,
    MachinePool,
}

impl Kind {
    /// Those that have objects in every schedule.
    pub const USED: [Self; 5] = [
        Self::AcmeMachine,
        Self::AcmeCluster,
        Self::Machine,
        Self::Cluster,
        Self::Secret,
    ];
    const COUNT: usize = Self::MachinePool as usize + 1;

    pub fn from_plural(plural: &str) -> Option<Self> {
        Some(match plural {
            "acmemachines" => Self::AcmeMachine,
            "acmeclusters" => Self::AcmeCluster,
            "machines" => Self::Machine,
            "clusters" => Self::Cluster,
            "secrets" => Self::Secret,
            "acmemachinetemplates" => Self::AcmeMachineTemplate,
            "acmemachinepools" => Self::AcmeMachinePool,
            "machinepools" => Self::MachinePool,
            _ => return None,
        })
    }
}

/// One management cluster, with one namespace.
#[derive(Default)]
pub struct Store {
    pub objects: BTreeMap<(Kind, String), Arc<Value>>,
    pub watches: [Watch; Kind::COUNT],
    pub version: u64,
}

/// Every change to one kind.
#[derive(Default)]
pub struct Watch {
    pub changes: Vec<Change>,
    pub grew: Arc<Notify>,
    /// No change is seen before this, even by a new manager's first list.
    pub held_until: Time,
}

#[derive(Clone)]
pub struct Change {
    pub version: u64,
    pub seen_at: Time,
    pub object: Arc<Value>,
    pub removed: bool,
}

impl Store {
    pub fn get(&self, kind: Kind, name: &str) -> Option<Arc<Value>> {
        self.objects.get(&(kind, name.to_owned())).cloned()
    }

    pub fn all(&self, kind: Kind) -> Vec<Arc<Value>> {
        self.objects
            .iter()
            .filter(|((its, _), _)| *its == kind)
            .map(|(_, object)| object.clone())
            .collect()
    }
}
