//! The objects that stand for a pool's members: an InfraMachine of ours, and core's Machine for it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use capi_provider_runtime::capi::{
    CLUSTER_NAME_LABEL, Machine, MachinePool, Object, POOL_NAME_LABEL, WATCH_FILTER_LABEL,
};
use capi_provider_runtime::launch::Record;
use capi_provider_runtime::store::Stored;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use crate::api::{InfraMachine, InfraMachinePool, NAMES};
use crate::cloud::{Adapter, Conventions, Instance, Member};
use crate::membership::machine_name;

/// By the name of the InfraMachine.
pub type Objects = BTreeMap<String, Pair>;

/// One member's objects. At least one is there.
#[derive(Clone, Debug, Default)]
pub struct Pair {
    pub infra_machine: Option<Arc<Stored<InfraMachine>>>,
    pub machine: Option<Arc<Stored<Machine>>>,
}

/// Picks the pool's objects out of those of its namespace.
///
/// An InfraMachine is known by its name and its providerID, which never change. Owner references
/// and labels can be lost, as in a restore from a backup.
pub fn objects_of(
    pool: &InfraMachinePool,
    infra_machines: Vec<Arc<Stored<InfraMachine>>>,
    machines: Vec<Arc<Stored<Machine>>>,
) -> Objects {
    let mut objects = Objects::new();
    let all_names: BTreeSet<_> = infra_machines.iter().map(|it| it.name()).collect();
    for infra_machine in &infra_machines {
        let provider_id = infra_machine.spec.provider_id.as_deref();
        if let Some(named) = provider_id.and_then(Adapter::parse_provider_id)
            && infra_machine.name() == machine_name(pool.name(), &named.instance)
        {
            let pair = objects.entry(infra_machine.name().into()).or_default();
            pair.infra_machine = Some(infra_machine.clone());
        }
    }
    let owner = pool.owner_name("MachinePool");
    for machine in machines {
        let Some(name) = machine.spec.infrastructure_ref.to::<InfraMachine>() else {
            continue;
        };
        let is_owners = owner.is_some() && machine.owner_name("MachinePool") == owner;
        // A Machine that has lost its InfraMachine is known only by its owner. One that has an
        // InfraMachine may be another pool's, if the MachinePool has been pointed from one to the other.
        if objects.contains_key(name) || (is_owners && !all_names.contains(name)) {
            let pair = objects.entry(name.into()).or_default();
            pair.machine = Some(machine);
        }
    }
    objects
}

impl Pair {
    /// True once its deletion has begun. An InfraMachine's Machine goes first, if it has one.
    pub fn is_leaving(&self) -> bool {
        match &self.machine {
            Some(machine) => machine.is_deleting(),
            None => self
                .infra_machine
                .as_ref()
                .is_some_and(|it| it.is_deleting()),
        }
    }

    /// True if the instance is gone or going, and only objects are left.
    ///
    /// That a group does not list a member proves nothing, since the read may lag. So we go by the
    /// machine's own plan, which knows when an absence is final.
    pub fn is_lost(&self) -> bool {
        self.infra_machine
            .as_ref()
            .is_none_or(|it| it.is_deleting() || has_failed(it))
    }
}

pub fn has_failed(infra_machine: &InfraMachine) -> bool {
    let status = infra_machine.status.as_ref();
    status.is_some_and(|status| status.failure_reason.is_some())
}

pub fn provider_id(record: &Record, member: &Member) -> String {
    let instance = Instance {
        id: member.id.clone(),
        zone: member.zone.clone(),
        ..Instance::default()
    };
    Adapter::provider_id(&record.account, record.scope.as_deref(), &instance)
}

/// A member's InfraMachine, whole, so that it takes one write. Its launch record never launches
/// anything: it keeps the machine to the pool's account, even if the pool is removed by force.
pub fn new_infra_machine(
    pool: &InfraMachinePool,
    owner: &MachinePool,
    record: &Record,
    member: &Member,
) -> Value {
    let own_record = Record::new(
        record.account.clone(),
        record.secret.clone(),
        record.scope.clone(),
    );
    let mut spec = pool.spec.template.clone().unwrap_or_default();
    spec.provider_id = Some(provider_id(record, member));
    let mut machine = InfraMachine::new(&machine_name(pool.name(), &member.id), spec);
    machine.metadata.labels = Some(labels(pool, owner));
    machine.metadata.owner_references = Some(vec![pool_reference(pool)]);
    machine.metadata.finalizers = Some(vec![NAMES.finalizer.into()]);
    machine.annotations_mut().insert(
        NAMES.launch_annotation.into(),
        json!(own_record).to_string(),
    );
    json!(machine)
}

/// The patch that gives an InfraMachine its labels and its owner back, if it lacks any.
pub fn mending(
    pool: &InfraMachinePool,
    owner: &MachinePool,
    infra_machine: &InfraMachine,
) -> Option<Value> {
    let labels = labels(pool, owner);
    let reference = pool_reference(pool);
    let has_labels = labels
        .iter()
        .all(|(key, value)| infra_machine.label(key) == Some(value));
    let mut owners = infra_machine.owner_references().to_vec();
    if has_labels && owners.iter().any(|it| it.uid == reference.uid) {
        return None;
    }
    owners.retain(|it| it.kind != reference.kind);
    owners.push(reference);
    Some(json!({"metadata": {"labels": labels, "ownerReferences": owners}}))
}

/// Core finds the InfraMachines by the first two. The third keeps them with this manager.
fn labels(pool: &InfraMachinePool, owner: &MachinePool) -> BTreeMap<String, String> {
    let mut labels = BTreeMap::from([
        (CLUSTER_NAME_LABEL.into(), owner.spec.cluster_name.clone()),
        (POOL_NAME_LABEL.into(), owner.name_label()),
    ]);
    if let Some(filter) = pool.label(WATCH_FILTER_LABEL) {
        labels.insert(WATCH_FILTER_LABEL.into(), filter.into());
    }
    labels
}

/// It is not the controller: core makes the Machine that, and fails if there is one already.
fn pool_reference(pool: &InfraMachinePool) -> OwnerReference {
    OwnerReference {
        api_version: InfraMachinePool::api_version(&()).into(),
        kind: InfraMachinePool::kind(&()).into(),
        name: pool.name().into(),
        uid: pool.uid().unwrap_or_default(),
        ..OwnerReference::default()
    }
}
