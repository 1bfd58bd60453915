//! A step and a kind of a provider's own: each instance is entered in an inventory while it exists.
//! To try it, copy this file to a generated provider's `src/`, and follow "Adding a step" in the guide.

use std::convert::Infallible;
use std::sync::Arc;

use async_trait::async_trait;
use capi_provider_contract::cloud::Instance;
use capi_provider_contract::{Clouds, OwnSteps, Stores};
use capi_provider_runtime::Names;
use capi_provider_runtime::account::{Access, Usage, User};
use capi_provider_runtime::capi::{Conditions, Object};
use capi_provider_runtime::crd::Crd;
use capi_provider_runtime::manager::Manager;
use capi_provider_runtime::reconcile::{
    Class, Decision, Done, History, Memory, Outcome, Reason, Reconciler, Report,
};
use capi_provider_runtime::store::{Store, Stored};
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, CustomResource};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::api::{InfraMachine, NAMES};
use crate::cloud::Adapter;

const INVENTORY_FAILED: Reason = Reason::new("InventoryFailed", Class::Failed);
const NO_MACHINE: Reason = Reason::new("NoMachine", Class::Waiting);

/// The instance of the machine that has the same name.
#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[kube(group = "example.com", version = "v1alpha1", kind = "InventoryEntry")]
#[kube(namespaced, status = "EntryStatus", derive = "Default")]
pub struct EntrySpec {
    /// Its id at the cloud.
    pub instance: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct EntryStatus {
    /// `Ready` says whether the machine exists.
    pub conditions: Option<Conditions>,
}

pub fn crd(names: &Names) -> Crd {
    Crd::of::<InventoryEntry>(names)
}

pub struct Steps;

#[async_trait]
impl OwnSteps<Adapter> for Steps {
    async fn once_running(
        &self,
        machine: &InfraMachine,
        instance: &Instance,
        kube: &Client,
    ) -> Result<(), Report> {
        let instance = instance.id.to_string();
        let entry = Patch::Apply(InventoryEntry::new(machine.name(), EntrySpec { instance }));
        let entries = Api::<InventoryEntry>::namespaced(kube.clone(), machine.ns());
        let params = PatchParams::apply(NAMES.manager);
        let applied = entries.patch(machine.name(), &params, &entry).await;
        applied.map(drop).map_err(failed)
    }

    async fn release(&self, machine: &InfraMachine, kube: &Client) -> Result<(), Report> {
        let entries = Api::<InventoryEntry>::namespaced(kube.clone(), machine.ns());
        match entries.delete(machine.name(), &Default::default()).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
            deleted => deleted.map(drop).map_err(failed),
        }
    }
}

fn failed(error: kube::Error) -> Report {
    INVENTORY_FAILED.because(format!("The inventory was not changed: {error}"))
}

pub fn register(manager: &mut Manager<Clouds<Adapter>>, stores: &Arc<Stores<Adapter>>) {
    let (entries, machines) = (manager.watch(), stores.infra_machines.clone());
    let woken: Store<InventoryEntry> = Store::clone(&entries);
    manager.on_change(&machines, move |change| {
        woken.wake(change.object().ns(), change.object().name());
    });
    manager.reconcile(Entries { entries, machines });
}

struct Entries {
    entries: Store<InventoryEntry>,
    machines: Store<InfraMachine>,
}

struct Observation {
    entry: Arc<Stored<InventoryEntry>>,
    has_machine: bool,
}

impl Reconciler for Entries {
    type Kind = InventoryEntry;
    type Observation = Observation;
    // It fetches nothing more, and changes nothing but its status.
    type Need = Infallible;
    type Step = Infallible;

    fn store(&self) -> &Store<InventoryEntry> {
        &self.entries
    }

    async fn begin(
        &self,
        entry: Arc<Stored<InventoryEntry>>,
        _: History<Infallible>,
    ) -> Result<Observation, Report> {
        let machine = self.machines.find(entry.ns(), Some(entry.name())).await?;
        let has_machine = machine.is_some();
        Ok(Observation { entry, has_machine })
    }

    fn plan(seen: &Observation) -> Result<Decision<Infallible>, Infallible> {
        Ok(match seen.has_machine {
            true => Decision::report(Reason::READY, "The machine exists."),
            false => Decision::report(NO_MACHINE, "No machine has this name. Delete the entry."),
        })
    }

    async fn observe(
        &self,
        need: Infallible,
        _: &mut Observation,
        _: &mut Memory,
    ) -> Result<(), Report> {
        match need {}
    }

    async fn act(&self, step: &Infallible, _: &Observation) -> Result<Done<Self::Kind>, Report> {
        match *step {}
    }

    fn status(seen: &Observation, outcome: &Outcome) -> EntryStatus {
        let mut status = seen.entry.status.clone().unwrap_or_default();
        outcome.set_conditions(&*seen.entry, status.conditions.get_or_insert_default());
        status
    }
}

impl User for Entries {
    /// It has nothing at the cloud.
    fn usage(&self, _: &Stored<InventoryEntry>) -> Usage {
        Usage {
            access: Access::default(),
            secrets: Vec::new(),
            claim: None,
        }
    }
}
