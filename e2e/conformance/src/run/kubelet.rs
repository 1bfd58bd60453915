//! Which of a lab's machines may be given a Node, and when.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    sync::Arc,
    time::Duration,
};

use serde_json::Value;

use super::snapshot::{Snapshot, uid};
use crate::config::Timeouts;

pub struct Kubelet {
    /// How long a machine must be unready before the lab gets Nodes.
    pub patience: Cell<Duration>,
    pub is_needed: Cell<bool>,
    /// The machines that must wake with no help, by UID.
    unaided: RefCell<BTreeMap<String, Unaided>>,
}

enum Unaided {
    ForGood,
    /// Until the provider has gone on from this version.
    Since(Arc<Snapshot>),
}

impl Kubelet {
    pub fn new(timeouts: &Timeouts) -> Self {
        Self {
            patience: Cell::new(timeouts.quiet * 2),
            is_needed: Cell::default(),
            unaided: RefCell::default(),
        }
    }

    pub fn leave_alone(&self, infra: &Value) {
        self.unaided
            .borrow_mut()
            .insert(uid(infra).to_owned(), Unaided::ForGood);
    }

    pub fn leave_until_awake(&self, asleep: Arc<Snapshot>) {
        let mut unaided = self.unaided.borrow_mut();
        unaided
            .entry(uid(&asleep).to_owned())
            .or_insert(Unaided::Since(asleep));
    }

    pub fn may_aid(&self, machine: &Snapshot) -> bool {
        match self.unaided.borrow().get(uid(machine)) {
            None => true,
            Some(Unaided::ForGood) => false,
            Some(Unaided::Since(asleep)) => {
                machine.launched() || machine["status"] != asleep["status"]
            }
        }
    }
}
