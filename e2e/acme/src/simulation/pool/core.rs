//! What Cluster API's core does for a pool. Each thing takes it a while, so that a Node joins and drains over time.

use capi_provider_runtime::capi::POOL_NAME_LABEL;
use fakecloud_sdk::State;
use rand::RngExt;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::super::ledger::POOL_LIFE;
use super::super::objects::{self, CLUSTER, CORE_FINALIZER, POOL, instance_id, is_deleting};
use super::super::store::Kind;
use super::super::world::{Shared, World, ms};

/// It goes on after the pool is gone, since a manager that has lost its lease may yet create a member.
pub async fn play_core(world: Shared) {
    while world.lock().setup.pool.is_some() {
        let wait = world.lock().dice.random_range(20..700);
        sleep(ms(wait)).await;
        world.lock().tend_pool();
    }
}

fn condition<'a>(machine: &'a Value, wanted: &str) -> Option<&'a str> {
    let mut conditions = machine["status"]["conditions"].as_array()?.iter();
    conditions.find(|it| it["type"] == wanted)?["status"].as_str()
}

pub fn is_available(machine: &Value) -> bool {
    condition(machine, "Available") == Some("True")
}

pub fn is_condemned(machine: &Value) -> bool {
    condition(machine, "OwnerRemediated") == Some("False")
}

fn status(is_available: bool, is_condemned: bool) -> Value {
    let available = if is_available { "True" } else { "False" };
    let mut conditions = vec![json!({"type": "Available", "status": available})];
    if is_condemned {
        conditions.push(json!({"type": "OwnerRemediated", "status": "False"}));
    }
    json!({"status": {"nodeRef": {"name": "node"}, "conditions": conditions}})
}

impl World {
    fn tend_pool(&mut self) {
        let cluster = self.get(Kind::Cluster, CLUSTER);
        if cluster.is_some_and(|cluster| cluster["spec"]["paused"] == true) {
            return;
        }
        let store = self.current();
        let before = self.stores[store].version;
        let pool = self.get(Kind::MachinePool, POOL);
        if self.ledger.pool.is_deleted_in_foreground {
            self.collect_in_foreground();
        }
        for machine in self.members(Kind::Machine) {
            if is_deleting(&machine) {
                self.end_machine(objects::name(&machine));
            } else if pool.is_none() {
                // The garbage collector.
                self.delete(store, Kind::Machine, objects::name(&machine));
            } else {
                self.follow_node(&machine);
            }
        }
        match pool {
            Some(pool) if !is_deleting(&pool) => self.make_machines(),
            Some(_) if self.dice.random_bool(0.5) => {}
            _ if self.get(Kind::AcmeMachinePool, POOL).is_some() => {
                self.delete(store, Kind::AcmeMachinePool, POOL);
            }
            Some(_) => self.force_delete(store, Kind::MachinePool, POOL),
            None => self.collect_late_members(),
        }
        if self.stores[store].version != before {
            self.ledger.last_activity = self.now();
        }
    }

    /// An AcmeMachine has two owners. If the garbage collector finds only one of them deleted, it
    /// takes that one's reference away, and otherwise it deletes the object.
    fn collect_in_foreground(&mut self) {
        let store = self.current();
        for machine in self.members(Kind::Machine) {
            let name = objects::name(&machine);
            let only =
                |kind| json!({"metadata": {"ownerReferences": [objects::owner(kind, name)]}});
            match self.dice.random_range(0..4) {
                0 => self.edit(store, Kind::AcmeMachine, name, &only("Machine")),
                1 => self.delete(store, Kind::Machine, name),
                2 => self.delete(store, Kind::AcmeMachine, name),
                _ => {}
            }
        }
    }

    /// The garbage collector deletes an AcmeMachine whose one owner is a pool that is gone. No create
    /// can depend on another object, so two managers cannot avoid that. One alone must leave it no work.
    fn collect_late_members(&mut self) {
        for member in self.members(Kind::AcmeMachine) {
            let owners = member["metadata"]["ownerReferences"].as_array();
            let is_the_pools = |owners: &Vec<Value>| matches!(&owners[..], [owner] if owner["kind"] == "AcmeMachinePool");
            if self.ledger.overlapped && owners.is_some_and(is_the_pools) && !is_deleting(&member) {
                self.delete(self.current(), Kind::AcmeMachine, objects::name(&member));
            }
        }
    }

    /// As core does, it makes one even for an AcmeMachine that is being deleted.
    fn make_machines(&mut self) {
        for member in self.members(Kind::AcmeMachine) {
            let name = objects::name(&member);
            if self.get(Kind::Machine, name).is_some() {
                continue;
            }
            let mut machine = objects::machine(name, false, false);
            let metadata = &mut machine["metadata"];
            metadata["labels"] = json!({POOL_NAME_LABEL: POOL});
            metadata["finalizers"] = json!([CORE_FINALIZER]);
            metadata["ownerReferences"] = json!([objects::owner("MachinePool", POOL)]);
            self.create(Kind::Machine, machine);

            let owners = member["metadata"]["ownerReferences"].as_array();
            let mut owners = owners.cloned().unwrap_or_default();
            owners.push(objects::owner("Machine", name));
            let patch = json!({"metadata": {"ownerReferences": owners}});
            self.edit(self.current(), Kind::AcmeMachine, name, &patch);
        }
    }

    fn follow_node(&mut self, machine: &Value) {
        let name = objects::name(machine);
        let id = self.instance_of(name);
        let runs = id.as_ref().is_some_and(|id| {
            self.ledger.owners.get(id) == Some(&POOL_LIFE) && self.state(id) == State::Running
        });
        // One Node joins later than another.
        if runs == is_available(machine) || (runs && self.dice.random_bool(0.5)) {
            return;
        }
        match id {
            Some(id) if runs => {
                self.ledger.pool.joined_at.insert(id.clone(), self.now());
                self.ledger.pool.working.insert(id);
            }
            _ => self.disturb_pool(),
        }
        let status = status(runs, is_condemned(machine));
        self.edit(self.current(), Kind::Machine, name, &status);
    }

    /// Drains the Node, deletes the AcmeMachine, and lets the Machine go once that is gone.
    fn end_machine(&mut self, name: &str) {
        let store = self.current();
        match self.instance_of(name) {
            None => self.force_delete(store, Kind::Machine, name),
            Some(_) if self.dice.random_bool(0.6) => {}
            Some(id) => {
                if self.ledger.pool.working.remove(&id) {
                    self.count("members drained");
                }
                self.delete(store, Kind::AcmeMachine, name);
                self.edit(store, Kind::Machine, name, &objects::drained());
            }
        }
    }

    pub(super) fn condemn(&mut self, name: &str) {
        if let Some(machine) = self.get(Kind::Machine, name).filter(|it| !is_deleting(it)) {
            let status = status(is_available(&machine), true);
            self.edit(self.current(), Kind::Machine, name, &status);
        }
    }

    pub(super) fn instance_of(&self, name: &str) -> Option<String> {
        instance_id(&*self.get(Kind::AcmeMachine, name)?).map(Into::into)
    }
}
