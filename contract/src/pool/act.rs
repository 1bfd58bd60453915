//! Takes one step.

use capi_provider_runtime::capi::Object;
use capi_provider_runtime::reconcile::{Done, Report};
use capi_provider_runtime::store;
use futures::future::join_all;
use kube::Resource;
use kube::core::object::HasSpec;
use serde_json::{Value, json};

use super::Inputs;
use super::observation::Observation;
use super::step::{Exit, Order, Step};
use crate::api::InfraMachinePool;
use crate::cloud::{Group, GroupTemplate, Instance, Launch, MachineSpec, Pools};
use crate::lifecycle::{self, open};

/// A failure may last for days, as a mistake in the template or a ResourceQuota does. So most steps
/// that fail end as refused, and the plan goes on to whatever it can do without them.
pub async fn act<C: Pools>(
    inputs: &Inputs<C>,
    step: &Step,
    seen: &Observation<C>,
) -> Result<Done<C::Pool>, Report> {
    let result = take(inputs, step, seen).await;
    match step {
        Step::Chore(_)
        | Step::CreateGroup { .. }
        | Step::SetProviderId(_)
        | Step::DeleteGroup(_) => result,
        _ => Ok(result.unwrap_or_else(Done::Refused)),
    }
}

async fn take<C: Pools>(
    inputs: &Inputs<C>,
    step: &Step,
    seen: &Observation<C>,
) -> Result<Done<C::Pool>, Report> {
    let (stores, life) = (&*inputs.stores, &seen.life);
    let (store, pool) = (&inputs.infra_pools, &life.object);
    let cloud = || open(stores, life);
    let set_spec = |spec: Value| store.patch(pool.meta(), json!({"spec": spec}));
    match step {
        Step::Chore(chore) => return lifecycle::act(stores, store, chore, life).await,
        Step::CreateGroup {
            order,
            size,
            unfinished,
        } => {
            let spec = pool.member_spec();
            let template = template(seen, &spec, order, unfinished.as_ref());
            let created = cloud().await?.create_group(&template, *size).await?;
            return lifecycle::note_operation(store, life, &order.record, created).await;
        }
        Step::SetProviderId(id) => {
            return Ok(Done::Wrote(set_spec(json!({"providerID": id})).await?));
        }
        Step::SetProviderIdList(list) => {
            return Ok(Done::Wrote(
                set_spec(json!({"providerIDList": list})).await?,
            ));
        }
        Step::PruneTemplates(group) => cloud().await?.prune_templates(group).await?,
        Step::SetTemplate { group, order } => {
            let spec = pool.member_spec();
            let template = template(seen, &spec, order, None);
            cloud().await?.set_template(group, &template).await?;
        }
        Step::Resize { group, size } => {
            cloud().await?.resize_group(group, *size).await?;
            tracing::info!(group = %group.id, size, "resized the group");
        }
        Step::SetReplicas { owner, replicas } => {
            let patch = json!({"spec": {"replicas": replicas}});
            inputs.pools.patch(owner, patch).await?;
        }
        Step::AddMembers(objects) => {
            each(objects, |it| stores.infra_machines.create(pool.ns(), it)).await?;
        }
        Step::Mend(patches) => {
            each(patches, |(it, patch)| {
                stores.infra_machines.patch(it, patch.clone())
            })
            .await?;
        }
        Step::Retire(exits) => each(exits, |exit| retire(inputs, exit, seen)).await?,
        Step::DeleteGroup(group) => {
            cloud().await?.delete_group(group).await?;
            tracing::info!(group = %group.id, "deleted the group");
        }
    }
    Ok(Done::Called)
}

/// Tries all at once, so that one which fails stops no other. It gives the first failure.
async fn each<'a, T, R, E, F: Future<Output = Result<R, E>>>(
    batch: &'a [T],
    request: impl Fn(&'a T) -> F,
) -> Result<(), E> {
    let mut results = join_all(batch.iter().map(request)).await.into_iter();
    results.try_for_each(|it| it.map(drop))
}

async fn retire<C: Pools>(
    inputs: &Inputs<C>,
    exit: &Exit,
    seen: &Observation<C>,
) -> Result<(), Report> {
    let (stores, namespace) = (&*inputs.stores, seen.life.object.ns());
    if let Exit::LoneMachine { name, .. } | Exit::Instance { name, .. } = exit
        && stores
            .infra_machines
            .fetch(namespace, Some(name))
            .await?
            .is_some()
    {
        return Err(store::Error::Conflict.into());
    }
    let name = match exit {
        Exit::Machine(machine) | Exit::LoneMachine { machine, .. } => {
            stores.machines.delete(machine).await?;
            machine.name.as_deref()
        }
        Exit::InfraMachine(ours) => {
            stores.infra_machines.delete(ours).await?;
            ours.name.as_deref()
        }
        Exit::Instance { group, member, .. } => {
            let instance = Instance {
                id: member.id.clone(),
                ..Instance::default()
            };
            open(stores, &seen.life)
                .await?
                .remove_member(group, &instance)
                .await?;
            Some(&*member.id)
        }
    };
    tracing::info!(member = name, "retired");
    Ok(())
}

fn template<'a, C: Pools>(
    seen: &'a Observation<C>,
    spec: &'a MachineSpec<C>,
    order: &'a Order,
    unfinished: Option<&'a Group>,
) -> GroupTemplate<'a, C> {
    GroupTemplate {
        stamp: &order.stamp,
        zones: &order.zones,
        member: Launch {
            mark: seen.life.mark(&order.record),
            key: order.record.key(&*seen.life.object),
            spec,
            zone: None,
            kubernetes_version: order.kubernetes_version.as_deref(),
            is_control_plane: false,
            bootstrap_data: &order.bootstrap_data,
            cluster: seen.infra_cluster.as_ref().map(|cluster| cluster.spec()),
            network: seen.network(),
            endpoint: seen.life.cluster.as_ref().and_then(|it| it.endpoint()),
            addresses: &[],
            choice: "",
            unfinished: None,
        },
        unfinished,
    }
}
