//! Fetches the facts that the plan asks for. Nothing here changes an object, or the cloud.

use capi_provider_runtime::capi::{Cluster, Machine, MachinePool, Object};
use capi_provider_runtime::reconcile::{Failure, Memory};
use capi_provider_runtime::store::{Store, Stored};
use k8s_openapi::api::core::v1::Secret;

use super::members::{Objects, objects_of};
use super::observation::{self, Need, Observation, Relatives};
use crate::api::{InfraCluster, InfraMachine, InfraMachinePool};
use crate::bootstrap;
use crate::cloud::{Filter, Group, State};
use crate::credentials::find_infra_cluster;
use crate::session::{Accounts, Session};

type Result<T> = std::result::Result<T, Failure>;

/// These three timers are as a machine's.
const ABSENT: &str = "absent";
const ABSENT_AFTER_DELETION: &str = "absent after deletion";
pub const FAILED: &str = "failed";

/// What a pool's reconcile reads and writes.
#[derive(Clone)]
pub struct Inputs {
    pub infra_pools: Store<InfraMachinePool>,
    pub pools: Store<MachinePool>,
    pub infra_machines: Store<InfraMachine>,
    pub machines: Store<Machine>,
    pub infra_clusters: Store<InfraCluster>,
    pub clusters: Store<Cluster>,
    pub secrets: Store<Secret>,
    pub accounts: Accounts,
}

impl Inputs {
    pub async fn cloud(&self, seen: &Observation) -> Result<Session> {
        Session::open(&self.accounts, &seen.credentials().current).await
    }
}

pub async fn observe(
    inputs: &Inputs,
    need: Need,
    seen: &mut Observation,
    memory: &mut Memory,
) -> Result<()> {
    let pool = seen.pool.clone();
    let accounts = &inputs.accounts;
    match need {
        Need::Relatives => seen.relatives.set(relatives(inputs, &pool).await?),
        Need::Confirmation => confirm(inputs, seen).await?,
        Need::UnheldSecret => {
            let secrets = seen.credentials().secrets();
            seen.unheld_secret
                .set(accounts.first_unheld(pool.ns(), &secrets).await?);
        }
        Need::Account => {
            let current = seen.credentials().current;
            seen.account.set(accounts.identify(&current).await?);
        }
        Need::OfferedAccount => {
            let offered = seen.credentials().offered.ok_or(Failure::Stale)?;
            seen.offered_account.set(accounts.identify(&offered).await?);
        }
        // Bootstrap Secrets are not watched. A pool reads its own in each reconcile, so at least once
        // a period, and that is how a new token reaches the cloud.
        Need::BootstrapData => {
            let name = seen
                .owner()
                .and_then(|owner| owner.spec.template.spec.bootstrap.secret());
            let secret = inputs.secrets.fetch(pool.ns(), name).await?;
            let data = bootstrap::read(name.unwrap_or_default(), secret.as_deref());
            seen.bootstrap_data.set(data);
        }
        Need::Group => {
            let found = group(inputs, seen).await?;
            if found.as_ref().is_some_and(|group| group.state.is_live()) {
                memory.reset(ABSENT);
                memory.reset(ABSENT_AFTER_DELETION);
            }
            seen.group.set(found);
        }
        Need::Objects => seen.objects.set(objects(inputs, seen).await?),
        Need::Operation => {
            let id = seen.record().and_then(|record| record.operation);
            let cloud = inputs.cloud(seen).await?;
            seen.operation
                .set(cloud.operation(&id.unwrap_or_default()).await?);
        }
        Need::NextAttemptIsDue => {
            let attempt = seen.record().map_or(0, |record| record.attempt);
            let lag = inputs.cloud(seen).await?.lag().await?;
            seen.next_attempt_is_due
                .set(lag.next_attempt_is_due(memory, FAILED, attempt));
        }
        Need::AbsenceIsFinal => {
            let mut lag = inputs.cloud(seen).await?.lag().await?;
            if pool.spec.provider_id.is_none() {
                lag = lag.with_operation();
            }
            let timer = if pool.is_deleting() {
                ABSENT_AFTER_DELETION
            } else {
                ABSENT
            };
            seen.absence_is_final
                .set(lag.absence_is_final(memory, timer));
        }
    }
    Ok(())
}

async fn relatives(inputs: &Inputs, pool: &Stored<InfraMachinePool>) -> Result<Relatives> {
    let namespace = pool.ns();
    let owner = inputs
        .pools
        .find(namespace, pool.owner_name("MachinePool"))
        .await?;
    let name = observation::cluster_name(pool, owner.as_deref());
    let cluster = inputs.clusters.find(namespace, name).await?;
    let infra_cluster =
        find_infra_cluster(&inputs.infra_clusters, namespace, name, cluster.as_deref()).await?;
    Ok(Relatives {
        owner,
        cluster,
        infra_cluster,
    })
}

async fn confirm(inputs: &Inputs, seen: &mut Observation) -> Result<()> {
    let pool = seen.pool.clone();
    inputs.infra_pools.confirm(&pool).await?;
    let owner = inputs
        .pools
        .fetch(pool.ns(), pool.owner_name("MachinePool"))
        .await?;
    let cluster = inputs
        .clusters
        .fetch(pool.ns(), seen.cluster_name())
        .await?;
    if let Some(relatives) = seen.relatives.known_mut() {
        relatives.owner = owner;
        relatives.cluster = cluster;
    }
    // From now on, these are read past the caches.
    seen.read_past_caches.set(());
    seen.bootstrap_data.forget();
    seen.group.forget();
    seen.objects.forget();
    Ok(())
}

async fn group(inputs: &Inputs, seen: &Observation) -> Result<Option<Group>> {
    let record = seen.record();
    let filter = match (&record, &seen.pool.spec.provider_id) {
        (Some(record), _) => Filter::Token(&record.token),
        (None, Some(_)) => Filter::Namespace(seen.pool.ns()),
        (None, None) => return Ok(None),
    };
    let cloud = inputs.cloud(seen).await?;

    // A pool at rest goes by the periodic list. If that fails, we know nothing, and ask.
    if seen.read_past_caches.known().is_none() && !seen.pool.is_deleting() {
        match the_one(seen, cloud.known_groups(|group| seen.is_ours(group))) {
            Some(known) if known.is_settled() => return Ok(Some(known)),
            None if seen.shows_that_group_is_gone() => return Ok(None),
            Some(_) | None => {}
        }
    }
    Ok(the_one(seen, cloud.groups(filter).await?))
}

fn the_one(seen: &Observation, mut groups: Vec<Group>) -> Option<Group> {
    groups.retain(|group| seen.is_ours(group));
    // Until the pool has named its group, one that has ended is what a failed operation left behind.
    if seen.pool.spec.provider_id.is_none()
        && !seen.pool.is_deleting()
        && seen.record().is_some_and(|record| record.attempt > 0)
    {
        groups.retain(|group| group.state.is_live());
    }
    // A cloud that forgets old keys can show an ended group beside a live one.
    groups.sort_by_key(|group| (!group.state.is_live(), group.state == State::Terminated));
    groups.into_iter().next()
}

async fn objects(inputs: &Inputs, seen: &Observation) -> Result<Objects> {
    let namespace = seen.pool.ns();
    if seen.read_past_caches.known().is_none() {
        let infra_machines = inputs.infra_machines.cached_in(namespace);
        return Ok(objects_of(
            &seen.pool,
            infra_machines,
            inputs.machines.cached_in(namespace),
        ));
    }
    // A Machine is made after its InfraMachine. Read in this order, one that has none has lost it.
    let machines = inputs.machines.fetch_in(namespace).await?;
    let infra_machines = inputs.infra_machines.fetch_in(namespace).await?;
    Ok(objects_of(&seen.pool, infra_machines, machines))
}
