//! What the rules remember.
//!
//! It trusts neither tags nor status. Each machine asks for a disk of its own size, which tells whose an instance is.

use std::collections::{BTreeMap, BTreeSet};

use fakecloud::model::Time;
use serde_json::Value;

use super::objects::is_member;
use super::schedule::{Rework, Variant};
use super::store::Kind;

pub const CLUSTER_LIFE: usize = 0;
/// Only in a schedule that has a pool.
pub const POOL_LIFE: usize = 1;
const FIRST_DISK_GIB: usize = 100;

pub fn disk_of_life(life: usize) -> usize {
    FIRST_DISK_GIB + life
}

pub fn life_of_disk(disk_gib: u64) -> usize {
    disk_gib as usize - FIRST_DISK_GIB
}

/// The reconcile that a call to the cloud comes from.
#[derive(Clone, Copy)]
pub struct Acting {
    pub life: usize,
    pub since: Time,
}

#[derive(Default)]
pub struct Ledger {
    /// The AcmeCluster's, any pool's, and then each AcmeMachine's. A move goes on with a life; a name that is used again does not.
    pub lives: Vec<Life>,
    pub lives_by_uid: BTreeMap<String, usize>,
    pub rework: Option<Rework>,
    pub pool: PoolLedger,
    /// The life that each resource at the cloud was made for.
    pub owners: BTreeMap<String, usize>,
    /// The id of every instance that there has been, and whether it has been given to another since.
    pub ids: BTreeMap<String, bool>,
    /// Two managers have run at once, so one may have acted on what the other had already overtaken.
    pub overlapped: bool,
    pub paused_since: Option<Time>,
    /// The last write to anything, or call to the cloud other than a period's list.
    pub last_activity: Time,
    pub cloud_restarts: u64,
    /// The last journal entry that was judged.
    pub audited: u64,
}

#[derive(Default)]
pub struct Life {
    pub name: String,
    /// `None` for the AcmeCluster, and for a pool.
    pub variant: Option<Variant>,
    /// A launch record that has been stored together with the finalizer.
    pub record: Option<String>,
    /// Every token that it has stored. A create may still be on its way when a user removes the object by force.
    pub tokens: BTreeSet<String>,
    /// An operation has failed, and its key has changed.
    pub has_retried: bool,
    /// It has a providerID, or an endpoint.
    pub is_named: bool,
    /// What was made for it since the cloud last started.
    pub made: Option<String>,
    /// Something was made for it, though the cloud may have forgotten that.
    pub has_made: bool,
    /// The id in its providerID has been given to another instance.
    pub has_lost_id: bool,
    /// That came from a frozen leader's create. The design gives it up to the orphan report.
    pub excused: bool,
    /// A user or a policy has put what was made out of the provider's reach.
    pub is_given_up: bool,
    pub is_draining: bool,
    pub deleted_at: Option<Time>,
    pub is_gone: bool,
    pub called_at: Option<Time>,
}

/// What the rules need to remember.
#[derive(Default)]
pub struct PoolLedger {
    /// The instances whose Nodes have joined, and have not been drained.
    pub working: BTreeSet<String>,
    /// When each instance's Node last joined.
    pub joined_at: BTreeMap<String, Time>,
    /// The last time that anyone but a manager changed the pool's wishes, or took a member's work away.
    /// A reconcile that began before it may rightly have counted otherwise.
    pub disturbed_at: Time,
    /// It has been rolled or scaled, so members that are well may have to go.
    pub may_shrink: bool,
    /// It has had so many members that the manager went by its caches.
    pub was_large: bool,
    /// The members whose AcmeMachine has gone.
    pub ended: BTreeSet<String>,
    /// How many members' objects each manager has made or deleted since the Cluster was paused.
    pub writes_in_pause: BTreeMap<String, u32>,
    pub is_deleted_in_foreground: bool,
    /// The cloud never gives user data back, so it is kept here by the stamp that it was sent with.
    pub user_data: BTreeMap<String, Vec<u8>>,
    /// What the bootstrap Secret holds, once it has been changed.
    pub rotated_data: Option<String>,
}

impl PoolLedger {
    /// The id has been given to another instance.
    pub fn forget(&mut self, id: &str) {
        self.working.remove(id);
        self.ended.remove(id);
        self.joined_at.remove(id);
    }
}

impl Life {
    pub fn new(name: &str, variant: Option<Variant>) -> Self {
        Self {
            name: name.into(),
            variant,
            ..Self::default()
        }
    }

    /// A new object takes the old one's place.
    pub fn start_again(&mut self) {
        self.record = None;
        self.deleted_at = None;
    }

    pub fn may_leave_something(&self) -> bool {
        self.excused || self.is_given_up
    }

    pub fn is_new(&self) -> bool {
        self.record.is_none() && !self.is_named
    }
}

impl Ledger {
    /// True if the object's UID gives its token. A move changes the UID, and a copy has another's token.
    pub fn has_own_token(&self, life: usize) -> bool {
        let uids = self.lives_by_uid.values().filter(|it| **it == life);
        uids.count() == 1 && !matches!(self.lives[life].variant, Some(Variant::CopyOf { .. }))
    }
}

pub fn life_of(kind: Kind, object: &Value) -> Option<usize> {
    match kind {
        Kind::AcmeCluster => Some(CLUSTER_LIFE),
        Kind::AcmeMachinePool => Some(POOL_LIFE),
        Kind::AcmeMachine if !is_member(object) => {
            object["spec"]["diskGiB"].as_u64().map(life_of_disk)
        }
        _ => None,
    }
}
