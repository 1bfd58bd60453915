//! Schedules whose cluster has a machine pool: what befalls it, what core does for it, and what must hold.

mod core;
mod rules;

use capi_provider_runtime::capi::{DELETE_MACHINE_ANNOTATION, REPLICAS_MANAGED_BY_ANNOTATION};
use fakecloud::model::Call;
use fakecloud_sdk::{Group, State};
use serde_json::{Value, json};

pub use self::core::play_core;
use super::ledger::POOL_LIFE;
use super::objects::{self, BOOTSTRAP, CLUSTER, POOL, is_member};
use super::schedule::{LARGE_POOL, PoolEvent, PoolSetup};
use super::store::Kind;
use super::world::{ACCOUNT, World};

const FIRST_DISK_GIB: u64 = 20;

impl World {
    pub fn add_pool(&mut self, setup: PoolSetup) {
        self.count("pools");
        let spec = json!({
            "template": {"diskGiB": FIRST_DISK_GIB},
            "rollout": {"maxSurge": setup.surge, "maxUnavailable": setup.unavailable},
        });
        let metadata = objects::metadata(POOL, Some("MachinePool"));
        self.create(
            Kind::AcmeMachinePool,
            json!({"metadata": metadata, "spec": spec}),
        );

        let machine = json!({
            "clusterName": CLUSTER,
            "bootstrap": {"dataSecretName": BOOTSTRAP},
            "infrastructureRef": objects::reference("AcmeMachinePool", POOL),
        });
        let mut pool = json!({
            "metadata": objects::metadata(POOL, None),
            "spec": {"clusterName": CLUSTER, "replicas": setup.replicas, "template": {"spec": machine}},
        });
        pool["metadata"]["finalizers"] = json!(["core"]);
        self.create(Kind::MachinePool, pool);
    }

    pub fn befall_pool(&mut self, event: PoolEvent) {
        let Some(pool) = self.get(Kind::AcmeMachinePool, POOL) else {
            return;
        };
        let store = self.current();
        self.disturb_pool();
        match event {
            PoolEvent::Scale(replicas) => {
                self.count("pools scaled");
                self.ledger.pool.may_shrink = true;
                self.ledger.pool.was_large |= replicas >= LARGE_POOL;
                let patch = json!({"spec": {"replicas": replicas}});
                self.edit(store, Kind::MachinePool, POOL, &patch);
            }
            PoolEvent::Autoscale(size) => {
                self.ledger.pool.may_shrink = true;
                let patch =
                    json!({"metadata": {"annotations": {REPLICAS_MANAGED_BY_ANNOTATION: "cloud"}}});
                self.edit(store, Kind::MachinePool, POOL, &patch);
                if let Some(group) = self.group() {
                    self.operate(Call::ResizeGroup(group.id, size));
                }
            }
            PoolEvent::NewTemplate => {
                self.count("pools rolled");
                self.ledger.pool.may_shrink = true;
                let disk_gib = pool["spec"]["template"]["diskGiB"].as_u64().unwrap_or(0) + 1;
                let patch = json!({"spec": {"template": {"diskGiB": disk_gib, "image": null}}});
                self.edit(store, Kind::AcmeMachinePool, POOL, &patch);
            }
            PoolEvent::BadTemplate(is_bad) => {
                let patch = json!({"spec": {"template": {"image": is_bad.then_some("unknown")}}});
                self.edit(store, Kind::AcmeMachinePool, POOL, &patch);
            }
            PoolEvent::RotateBootstrapToken => {
                let data = format!("#cloud-config of {:?}", self.now());
                let secret = objects::secret(BOOTSTRAP, "value", &data);
                self.edit(store, Kind::Secret, BOOTSTRAP, &secret);
                self.ledger.pool.rotated_data = Some(data);
            }
            PoolEvent::DeleteMachine(number) => {
                if let Some(name) = self.pick_member(number) {
                    self.delete(store, Kind::Machine, &name);
                }
            }
            PoolEvent::MarkToGoFirst(number) => {
                let patch = json!({"metadata": {"annotations": {DELETE_MACHINE_ANNOTATION: ""}}});
                if let Some(name) = self.pick_member(number) {
                    self.edit(store, Kind::Machine, &name, &patch);
                }
            }
            PoolEvent::Condemn(number) => {
                if let Some(name) = self.pick_member(number) {
                    self.condemn(&name);
                }
            }
            PoolEvent::Delete => {
                self.count("pools deleted");
                self.delete(store, Kind::MachinePool, POOL);
            }
            PoolEvent::DeleteInForeground => {
                self.count("pools deleted in the foreground");
                self.ledger.pool.is_deleted_in_foreground = true;
                self.delete(store, Kind::MachinePool, POOL);
            }
            PoolEvent::DeleteAcmeMachine(number) => {
                if let Some(name) = self.pick_member(number) {
                    self.delete(store, Kind::AcmeMachine, &name);
                }
            }
            PoolEvent::Retag => {
                let tags = json!({"a": self.now().as_millis().to_string()});
                let patch = json!({"spec": {"template": {"tags": tags, "spot": false}}});
                self.edit(store, Kind::AcmeMachinePool, POOL, &patch);
            }
            PoolEvent::Quota(quota) => self.quota = quota,
            PoolEvent::TerminateMember(number) => {
                let members = self.group().map(|group| group.members).unwrap_or_default();
                if let Some(index) = number.checked_rem(members.len()) {
                    self.operate(Call::TerminateInstance(members[index].id.clone()));
                }
            }
            PoolEvent::DeleteGroup => {
                if let Some(group) = self.group() {
                    self.operate(Call::DeleteGroup(group.id));
                }
            }
        }
    }

    pub fn disturb_pool(&mut self) {
        self.ledger.pool.disturbed_at = self.now();
    }

    /// With the namespace, every object is deleted at once, and nothing is drained.
    pub fn abandon_pool(&mut self) {
        self.ledger.pool.working.clear();
        self.disturb_pool();
    }

    /// The truth about the pool's group, while that runs.
    fn group(&mut self) -> Option<Group> {
        self.setup.pool?;
        self.catch_up();
        let id = self.ledger.lives[POOL_LIFE].made.as_ref()?;
        let mut groups = self.cloud.groups(ACCOUNT);
        groups.find(|group| group.id == *id && group.state == State::Running)
    }

    pub fn members(&self, kind: Kind) -> Vec<std::sync::Arc<Value>> {
        let mut all = self.stores[self.current()].all(kind);
        all.retain(|object| is_member(object));
        all
    }

    fn pick_member(&self, number: usize) -> Option<String> {
        let machines = self.members(Kind::Machine);
        let index = number.checked_rem(machines.len())?;
        Some(objects::name(&machines[index]).into())
    }
}
