//! Fetches the facts that the plan asks for. Nothing here changes an object, or the cloud.

use std::sync::Arc;

use capi_provider_runtime::capi::{KubeadmConfig, MachinePool, Object, POOL_NAME_LABEL};
use capi_provider_runtime::reconcile::{Memory, Report};
use capi_provider_runtime::store::{Kind, Store, Stored};
use futures::future::try_join_all;

use super::Inputs;
use super::members::{Objects, Pair, objects_of};
use super::observation::{Need, Observation};
use super::step::BATCH;
use crate::api::InfraMachinePool;
use crate::cloud::{BootstrapData, Filter, Id, Pools};
use crate::lifecycle::{self, open};
use crate::{Stores, bootstrap, membership};

pub async fn observe<C: Pools>(
    inputs: &Inputs<C>,
    need: Need,
    seen: &mut Observation<C>,
    memory: &mut Memory,
) -> Result<(), Report> {
    let (stores, life) = (&*inputs.stores, &mut seen.life);
    let pool = life.object.clone();
    match need {
        Need::Life(need) => {
            if need == lifecycle::Need::Confirmation {
                seen.owner = inputs
                    .pools
                    .fetch(pool.ns(), pool.owner_name("MachinePool"))
                    .await?;
                // The first depends on the MachinePool, and the others may have come from caches.
                seen.bootstrap_data.forget();
                seen.named.forget();
                seen.objects.forget();
            }
            lifecycle::observe(stores, &inputs.infra_pools, need, life, memory).await?;
        }
        Need::BootstrapData => seen.bootstrap_data.set(bootstrap_data(inputs, seen).await),
        Need::Named => {
            let cloud = open(stores, life).await?;
            seen.named.set(match pool.provider_id().map(Id::new) {
                Some(id) if life.is_at_rest() => cloud.settled_group(&id).await?,
                Some(id) => cloud.group(&id).await?,
                None => None,
            });
        }
        Need::Made => {
            let (cloud, token) = (open(stores, life).await?, life.token());
            let found = cloud.groups(Filter::Token(&token), |it| life.made(it));
            seen.made.set(found.await?);
        }
        Need::Objects => seen.objects.set(objects(inputs, seen).await?),
        Need::Recount => {
            let pairs = seen.objects.known().into_iter().flat_map(|it| it.values());
            let staying = pairs.filter(|it| !it.is_leaving());
            try_join_all(staying.map(|it| confirm(stores, it))).await?;
            seen.recount.set(());
        }
        Need::Capacity => {
            let (cloud, spec) = (open(stores, life).await?, pool.member_spec());
            seen.capacity.set(cloud.capacity_of_member(&spec).await);
        }
    }
    Ok(())
}

/// Neither is watched. A pool reads its own in each reconcile, so at least once a period, and that
/// is how a new token reaches the cloud. In this order, the Secret is never older than the config shows.
async fn bootstrap_data<C: Pools>(
    inputs: &Inputs<C>,
    seen: &Observation<C>,
) -> Result<(BootstrapData, Option<KubeadmConfig>), Report> {
    let namespace = seen.life.object.ns();
    let named = seen
        .owner
        .as_ref()
        .map(|it| &it.spec.template.spec.bootstrap);
    let name = named.and_then(|it| it.secret());
    // A config's Secret has its name. The two differ while core turns to another config.
    let config = named.and_then(|it| it.config_ref.to::<KubeadmConfig>());
    let config = inputs
        .configs
        .fetch(namespace, config.filter(|_| config == name))
        .await?;
    let secret = inputs.stores.secrets.fetch(namespace, name).await?;
    let data = bootstrap::read::<C>(name.unwrap_or_default(), secret.as_deref())?;
    Ok((data, config.map(|it| KubeadmConfig::clone(&it))))
}

async fn confirm<C: Pools>(stores: &Stores<C>, pair: &Pair<C>) -> Result<(), Report> {
    if let Some(machine) = &pair.machine {
        stores.machines.confirm(machine).await?;
    }
    if let Some(ours) = &pair.infra_machine {
        stores.infra_machines.confirm(ours).await?;
    }
    Ok(())
}

/// From the caches, since the API server's work for a list grows with the namespace, whatever the
/// selector. Only a deleted pool is listed, when few members are left: it must be sure that it has
/// none before its group goes.
async fn objects<C: Pools>(
    inputs: &Inputs<C>,
    seen: &Observation<C>,
) -> Result<Objects<C>, Report> {
    let (stores, pool) = (&inputs.stores, &*seen.life.object);
    let prefix = format!("{}-", membership::stem(pool.name()));
    let mut machines = stores.machines.cached_starting_with(pool.ns(), &prefix);
    let mut ours = stores
        .infra_machines
        .cached_starting_with(pool.ns(), &prefix);
    let cached = objects_of::<C>(pool, ours.clone(), machines.clone());
    let is_careful = seen.life.read_past_caches.known().is_some();
    let is_due = is_careful && pool.is_deleting() && cached.len() <= BATCH;
    let Some(owner) = pool.owner_name("MachinePool").filter(|_| is_due) else {
        return Ok(cached);
    };
    // A Machine is made after its InfraMachine. Read in this order, one that has none has lost it.
    let label = MachinePool::name_label(owner);
    refresh(&stores.machines, pool.ns(), &label, &mut machines).await?;
    refresh(&stores.infra_machines, pool.ns(), &label, &mut ours).await?;
    Ok(objects_of::<C>(pool, ours, machines))
}

/// Reads those anew that have the pool's label. Any that has lost it stays as the cache has it.
async fn refresh<K: Kind>(
    store: &Store<K>,
    namespace: &str,
    label: &str,
    objects: &mut Vec<Arc<Stored<K>>>,
) -> Result<(), Report> {
    let selector = format!("{POOL_NAME_LABEL}={label}");
    objects.retain(|it| it.label(POOL_NAME_LABEL) != Some(label));
    objects.extend(store.fetch_selected(namespace, Some(&selector)).await?);
    Ok(())
}
