//! Takes one step.

use std::time::Duration;

use capi_provider_runtime::reconcile::{Done, Reason, Report};
use kube::Resource;
use kube::core::object::HasSpec;
use serde_json::json;

use super::observation::Observation;
use super::step::{Order, Step};
use super::{MachineReconciler, Own};
use crate::Stores;
use crate::api::InfraCluster;
use crate::cloud::{Cloud, Created, Launch};
use crate::lifecycle::{self, open};

type Result<T> = std::result::Result<T, Report>;

/// kube's client sets no deadline, and a step that hung would keep its turn for ever.
const OWN_STEP_DEADLINE: Duration = Duration::from_secs(60);

/// The choice goes in an annotation, which each cache holds.
const MOST_CHOICE_BYTES: usize = 256;

pub async fn act<C: Cloud>(
    reconciler: &MachineReconciler<C>,
    step: &Step,
    seen: &Observation<C>,
) -> Result<Done<C::Machine>> {
    let (stores, life) = (&*reconciler.stores, &seen.life);
    let (store, machine) = (&stores.infra_machines, &life.object);
    let cloud = || open(stores, life);
    match step {
        Step::Chore(chore) => return lifecycle::act(stores, store, chore, life).await,
        Step::Choose(order) => return refusable(choose(stores, order, seen).await),
        Step::Launch(order) => return refusable(launch(stores, order, seen).await),
        Step::SetProviderId(id) => {
            let patch = json!({"spec": {"providerID": id}});
            return Ok(Done::Wrote(store.patch(machine.meta(), patch).await?));
        }
        Step::Register { balancer, instance } => {
            cloud().await?.register(balancer, instance).await?
        }
        Step::Deregister { balancer, instance } => {
            cloud().await?.deregister(balancer, instance).await?
        }
        Step::Update(instance) => {
            let answer = cloud().await?.update(instance, machine.spec()).await?;
            if let (Created::Operation(id), Some(mut record)) = (answer, life.record().cloned()) {
                record.updating = Some(id);
                return Ok(Done::Wrote(record.store(store, machine).await?));
            }
        }
        Step::DeleteMachine(owner) => stores.machines.delete(owner).await?,
        Step::Terminate(instance) => {
            cloud().await?.terminate(instance).await?;
            tracing::info!(instance = %instance.id, "terminated");
        }
        Step::RemoveMember { group, instance } => {
            cloud().await?.remove_member(group, instance).await?;
            tracing::info!(instance = %instance.id, "terminated");
        }
        Step::CleanUp(mark) => cloud().await?.clean_up(mark).await?,
        Step::BeforeLaunch | Step::OnceRunning(_) | Step::Release => {
            if let Some(own) = &reconciler.own {
                own_step(own, step, machine).await?;
            }
        }
    }
    Ok(Done::Called)
}

fn request<'a, C: Cloud>(order: &'a Order, seen: &'a Observation<C>) -> Launch<'a, C> {
    let (life, infra_cluster) = (&seen.life, seen.infra_cluster.as_deref());
    Launch {
        mark: life.mark(&order.record),
        key: order.record.key(&*life.object),
        spec: life.object.spec(),
        zone: order.zone.as_deref(),
        kubernetes_version: order.kubernetes_version.as_deref(),
        is_control_plane: order.is_control_plane,
        bootstrap_data: &order.bootstrap_data,
        cluster: infra_cluster.map(|cluster| cluster.spec()),
        network: infra_cluster.map_or(&[], |cluster| cluster.network()),
        endpoint: life.cluster.as_ref().and_then(|it| it.endpoint()),
        addresses: &order.addresses,
        choice: order.record.choice.as_deref().unwrap_or_default(),
        unfinished: order.unfinished.as_ref(),
    }
}

async fn choose<C: Cloud>(
    stores: &Stores<C>,
    order: &Order,
    seen: &Observation<C>,
) -> Result<Done<C::Machine>> {
    let cloud = open(stores, &seen.life).await?;
    let choice = cloud.choose(&request(order, seen)).await?;
    if choice.len() > MOST_CHOICE_BYTES {
        let message =
            format!("The provider has a bug: its choice has over {MOST_CHOICE_BYTES} bytes.");
        return Err(Reason::INTERNAL_ERROR.because(message));
    }
    let mut record = order.record.clone();
    record.choice = Some(choice);
    Ok(Done::Wrote(
        record
            .store(&stores.infra_machines, &seen.life.object)
            .await?,
    ))
}

async fn launch<C: Cloud>(
    stores: &Stores<C>,
    order: &Order,
    seen: &Observation<C>,
) -> Result<Done<C::Machine>> {
    let life = &seen.life;
    let created = open(stores, life)
        .await?
        .launch(&request(order, seen))
        .await?;
    lifecycle::note_operation(&stores.infra_machines, life, &order.record, created).await
}

/// These two failures are for the plan to act on.
fn refusable<K>(result: Result<Done<K>>) -> Result<Done<K>> {
    result.or_else(|failure| match failure.reason {
        Reason::INVALID_SPEC | Reason::CHOICE_TAKEN => Ok(Done::Refused(failure)),
        _ => Err(failure),
    })
}

async fn own_step<C: Cloud>(own: &Own<C>, step: &Step, machine: &C::Machine) -> Result<()> {
    let call = match step {
        Step::BeforeLaunch => own.steps.before_launch(machine, &own.kube),
        Step::OnceRunning(instance) => own.steps.once_running(machine, instance, &own.kube),
        _ => own.steps.release(machine, &own.kube),
    };
    let hung =
        |_| Reason::INTERNAL_ERROR.because("A step of the provider's own did not end in time.");
    tokio::time::timeout(OWN_STEP_DEADLINE, call)
        .await
        .map_err(hung)?
}
