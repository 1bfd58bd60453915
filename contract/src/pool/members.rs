//! The objects that stand for a pool's members: an InfraMachine of ours, and core's Machine for it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use capi_provider_runtime::capi::{
    CLUSTER_NAME_LABEL, DELETE_MACHINE_ANNOTATION, Machine, MachinePool, Object, POOL_NAME_LABEL,
    WATCH_FILTER_LABEL,
};
use capi_provider_runtime::launch::Record;
use capi_provider_runtime::store::Stored;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::core::object::HasSpec;
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use super::step::Exit;
use crate::api::{InfraMachine, InfraMachinePool};
use crate::cloud::{Conventions, Instance, MachineSpec, Member, Pools};
use crate::membership::machine_name;

/// By the name of the InfraMachine.
pub type Objects<C> = BTreeMap<String, Pair<C>>;

/// One member's objects. At least one is there.
pub struct Pair<C: Conventions> {
    pub infra_machine: Option<Arc<Stored<C::Machine>>>,
    pub machine: Option<Arc<Stored<Machine>>>,
}

/// Picks the pool's objects out of some that may be.
///
/// An InfraMachine is known by its name and its providerID, which never change. Owner references
/// and labels can be lost, as in a restore from a backup.
pub fn objects_of<C: Conventions>(
    pool: &impl Object,
    infra_machines: Vec<Arc<Stored<C::Machine>>>,
    machines: Vec<Arc<Stored<Machine>>>,
) -> Objects<C> {
    let (mut objects, mut strangers) = (Objects::new(), BTreeSet::new());
    for infra_machine in infra_machines {
        let name = infra_machine.name().to_owned();
        let named = infra_machine.provider_id().and_then(C::parse_provider_id);
        if named.is_some_and(|it| name == machine_name(pool.name(), &it.instance)) {
            let (infra_machine, machine) = (Some(infra_machine), None);
            objects.insert(
                name,
                Pair {
                    infra_machine,
                    machine,
                },
            );
        } else {
            strangers.insert(name);
        }
    }
    let owner = pool.owner_name("MachinePool");
    for machine in machines {
        let Some(name) = machine.spec.infrastructure_ref.to::<C::Machine>() else {
            continue;
        };
        // A Machine that has lost its InfraMachine is known only by its owner. One that has an
        // InfraMachine may be another pool's, if the MachinePool has been pointed from one to the other.
        if let Some(pair) = objects.get_mut(name) {
            pair.machine = Some(machine);
        } else if owner.is_some()
            && machine.owner_name("MachinePool") == owner
            && !strangers.contains(name)
        {
            let (name, infra_machine, machine) = (name.to_owned(), None, Some(machine));
            objects.insert(
                name,
                Pair {
                    infra_machine,
                    machine,
                },
            );
        }
    }
    objects
}

impl<C: Conventions> Pair<C> {
    /// True once its deletion has begun. An InfraMachine's Machine goes first, if it has one.
    pub fn is_leaving(&self) -> bool {
        match (&self.machine, &self.infra_machine) {
            (Some(machine), _) => machine.is_deleting(),
            (None, ours) => ours.as_deref().is_some_and(Object::is_deleting),
        }
    }

    /// True if the instance is gone or going.
    ///
    /// That a group does not list a member proves nothing, since the read may lag. So we go by the
    /// machine's own plan, which knows when an absence is final.
    pub fn is_lost(&self) -> bool {
        let ours = self.infra_machine.as_deref();
        ours.is_some_and(|it| it.is_deleting() || has_failed(&**it))
    }

    pub fn is_available(&self) -> bool {
        self.machine
            .as_ref()
            .is_some_and(|it| it.status.is_available)
    }

    pub fn is_marked(&self) -> bool {
        let machine = self.machine.as_ref();
        machine.is_some_and(|it| it.annotation(DELETE_MACHINE_ANNOTATION).is_some())
    }

    /// Through its Machine, if it has one.
    pub fn exit(&self, name: &str) -> Option<Exit> {
        let machine = self.machine.as_ref().map(|it| it.metadata.clone());
        Some(match (machine, &self.infra_machine) {
            (Some(machine), Some(_)) => Exit::Machine(machine),
            (Some(machine), None) => Exit::LoneMachine {
                name: name.into(),
                machine,
            },
            (None, ours) => Exit::InfraMachine(ours.as_ref()?.meta().clone()),
        })
    }
}

pub fn infra_machines<C: Conventions>(objects: &Objects<C>) -> impl Iterator<Item = &C::Machine> {
    let ours = objects
        .values()
        .filter_map(|it| it.infra_machine.as_deref());
    ours.map(|it| &**it)
}

pub fn has_failed(infra_machine: &impl InfraMachine) -> bool {
    let status = infra_machine.status();
    status.is_some_and(|status| status.failure_reason.is_some())
}

pub fn provider_id<C: Conventions>(record: &Record, member: &Member) -> String {
    let instance = Instance {
        id: member.id.clone(),
        zone: member.zone.clone(),
        ..Instance::default()
    };
    C::provider_id(&record.account, record.scope.as_deref(), &instance)
}

/// What the InfraMachines of one pool have in common.
pub struct Mould<C: Pools> {
    spec: MachineSpec<C>,
    /// Core finds the InfraMachines by the cluster's and the pool's. A third keeps them with this manager.
    labels: BTreeMap<String, String>,
    /// It is not the controller: core makes the Machine that, and fails if there is one already.
    owner: OwnerReference,
}

impl<C: Pools> Mould<C> {
    pub fn of(pool: &C::Pool, owner: &MachinePool) -> Self {
        let mut labels = BTreeMap::from([
            (CLUSTER_NAME_LABEL.into(), owner.spec.cluster_name.clone()),
            (
                POOL_NAME_LABEL.into(),
                MachinePool::name_label(owner.name()),
            ),
        ]);
        if let Some(filter) = pool.label(WATCH_FILTER_LABEL) {
            labels.insert(WATCH_FILTER_LABEL.into(), filter.into());
        }
        let owner = OwnerReference {
            api_version: C::Pool::api_version(&()).into(),
            kind: C::Pool::kind(&()).into(),
            name: pool.name().into(),
            uid: pool.uid().unwrap_or_default(),
            ..OwnerReference::default()
        };
        Self {
            spec: pool.member_spec(),
            labels,
            owner,
        }
    }

    /// A member's InfraMachine, whole, so that it takes one write. Its launch record never launches
    /// anything: it keeps the machine to the pool's account, even if the pool is removed by force.
    pub fn new_object(&self, pools_record: &Record, member: &Member) -> Value {
        let Record {
            token,
            account,
            scope,
            cloud,
            ..
        } = pools_record.clone();
        let mut record = Record::new(token.clone(), account, pools_record.source(), scope);
        (record.cloud, record.pool_token) = (cloud, Some(token));
        let mut spec = json!(self.spec);
        spec["providerID"] = provider_id::<C>(&record, member).into();
        json!({
            "apiVersion": C::Machine::api_version(&()),
            "kind": C::Machine::kind(&()),
            "metadata": {
                "name": machine_name(&self.owner.name, &member.id),
                "labels": self.labels,
                "ownerReferences": [self.owner],
                "finalizers": [C::NAMES.finalizer],
                "annotations": {C::NAMES.launch_annotation: json!(record).to_string()},
            },
            "spec": spec,
        })
    }

    /// The patch that gives an InfraMachine its labels and its owner back, if it lacks any.
    pub fn mending(&self, ours: &C::Machine) -> Option<Value> {
        let has_labels = self
            .labels
            .iter()
            .all(|(key, value)| ours.label(key) == Some(value));
        if has_labels
            && ours
                .owner_references()
                .iter()
                .any(|it| it.uid == self.owner.uid)
        {
            return None;
        }
        let mut owners = ours.owner_references().to_vec();
        owners.retain(|it| it.kind != self.owner.kind);
        owners.push(self.owner.clone());
        Some(json!({"metadata": {"labels": self.labels, "ownerReferences": owners}}))
    }

    /// [pool-update] The patch that gives it the pool's mutable fields. Its own plan then updates the instance.
    pub fn update(&self, ours: &C::Machine) -> Option<Value> {
        if C::settings(ours.spec()) == C::settings(&self.spec) {
            return None;
        }
        let mut patch = merge_patch(&json!(ours.spec()), json!(self.spec));
        let fields = patch.as_object_mut()?;
        fields.retain(|name, _| C::MUTABLE_FIELDS.contains(&name.as_str()));
        (!fields.is_empty()).then_some(json!({"spec": patch}))
    }
}

/// `new`, with a null for each key that only `old` has.
fn merge_patch(old: &Value, mut new: Value) -> Value {
    if let (Value::Object(old), Value::Object(new)) = (old, &mut new) {
        for (key, old) in old {
            let field = new.entry(key).or_insert(Value::Null);
            *field = merge_patch(old, field.take());
        }
    }
    new
}
