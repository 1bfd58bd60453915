//! Fetches the facts that the plan asks for. Nothing here changes an object, or the cloud.

use capi_provider_runtime::capi::{Cluster, Machine, Object};
use capi_provider_runtime::launch::Operation;
use capi_provider_runtime::reconcile::{Failure, Memory, Report};
use capi_provider_runtime::store::{Store, Stored};
use k8s_openapi::api::core::v1::Secret;

use super::observation::{self, Need, Observation, Relatives};
use crate::api::{InfraCluster, InfraMachine};
use crate::cloud::{Balancer, BootstrapData, Filter, Group, Instance, State};
use crate::credentials::{find_infra_cluster, left_behind_by};
use crate::session::{Accounts, Session};
use crate::{bootstrap, cluster};

type Result<T> = std::result::Result<T, Failure>;

/// Runs while a machine that we follow shows no instance.
const ABSENT: &str = "absent";
/// Runs while a deleted machine shows none. It is a timer of its own because creates may be sent
/// right up to the deletion, so a wait that began before it proves nothing.
const ABSENT_AFTER_DELETION: &str = "absent after deletion";
/// Runs from when we saw an operation fail.
pub const FAILED: &str = "failed";

/// What a machine's reconcile reads and writes.
pub struct Inputs {
    pub infra_machines: Store<InfraMachine>,
    pub infra_clusters: Store<InfraCluster>,
    pub machines: Store<Machine>,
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
    match need {
        Need::Relatives => seen.relatives.set(relatives(inputs, &seen.machine).await?),
        Need::Confirmation => confirm(inputs, seen).await?,
        Need::IsWanted => seen.is_wanted.set(is_wanted(inputs, seen).await?),
        Need::UnheldSecret => {
            let secrets = seen.credentials().secrets();
            seen.unheld_secret.set(
                inputs
                    .accounts
                    .first_unheld(seen.machine.ns(), &secrets)
                    .await?,
            );
        }
        Need::Account => seen.account.set(
            inputs
                .accounts
                .identify(&seen.credentials().current)
                .await?,
        ),
        Need::OfferedAccount => {
            let offered = seen.credentials().offered.ok_or(Failure::Stale)?;
            seen.offered_account
                .set(inputs.accounts.identify(&offered).await?);
        }
        Need::BootstrapData => seen.bootstrap_data.set(bootstrap_data(inputs, seen).await?),
        Need::Named => {
            let found = named(inputs, seen).await?;
            note_sighting(seen, found.as_ref(), memory);
            seen.named.set(found);
        }
        Need::Launched => {
            let found = launched(inputs, seen).await?;
            note_sighting(seen, found.as_ref(), memory);
            seen.launched.set(found);
        }
        Need::Operation => {
            let id = seen
                .record()
                .and_then(|record| record.operation)
                .unwrap_or_default();
            seen.operation
                .set(inputs.cloud(seen).await?.operation(&id).await?);
        }
        Need::NextAttemptIsDue => {
            let attempt = seen.record().map_or(0, |record| record.attempt);
            let lag = inputs.cloud(seen).await?.lag().await?;
            seen.next_attempt_is_due
                .set(lag.next_attempt_is_due(memory, FAILED, attempt));
        }
        Need::AbsenceIsFinal => seen
            .absence_is_final
            .set(absence_is_final(inputs, seen, memory).await?),
        Need::Balancer => seen.balancer.set(balancer(inputs, seen).await?),
        Need::HasSuccessor => seen.has_successor.set(has_successor(inputs, seen).await?),
        Need::Group => seen
            .group
            .set(group(inputs, seen).await?.map(|group| group.id)),
    }
    Ok(())
}

async fn relatives(inputs: &Inputs, machine: &Stored<InfraMachine>) -> Result<Relatives> {
    let namespace = machine.ns();
    let owner = inputs
        .machines
        .find(namespace, machine.owner_name("Machine"))
        .await?;
    let cluster_name = observation::cluster_name(machine, owner.as_deref());
    let cluster = inputs.clusters.find(namespace, cluster_name).await?;
    let infra_cluster = find_infra_cluster(
        &inputs.infra_clusters,
        namespace,
        cluster_name,
        cluster.as_deref(),
    )
    .await?;
    Ok(Relatives {
        owner,
        cluster,
        infra_cluster,
    })
}

fn infra_name(cluster: &Cluster) -> Option<&str> {
    cluster.spec.infrastructure_ref.to::<InfraCluster>()
}

async fn confirm(inputs: &Inputs, seen: &mut Observation) -> Result<()> {
    inputs.infra_machines.confirm(&seen.machine).await?;
    let cluster = inputs
        .clusters
        .fetch(seen.machine.ns(), seen.cluster_name())
        .await?;
    if let Some(relatives) = seen.relatives.known_mut() {
        relatives.cluster = cluster;
    }
    seen.confirmed_by_api_server.set(());
    Ok(())
}

async fn is_wanted(inputs: &Inputs, seen: &Observation) -> Result<bool> {
    let Some(cached) = seen.owner() else {
        return Ok(false);
    };
    let live = inputs
        .machines
        .fetch(cached.ns(), Some(cached.name()))
        .await?;
    Ok(live.is_some_and(|live| !live.is_deleting() && live.metadata.uid == cached.metadata.uid))
}

/// It is read when it is needed and never cached, since it holds the cluster's keys.
async fn bootstrap_data(
    inputs: &Inputs,
    seen: &Observation,
) -> Result<std::result::Result<BootstrapData, Report>> {
    let name = seen.owner().and_then(|owner| owner.spec.bootstrap.secret());
    let secret = inputs.secrets.fetch(seen.machine.ns(), name).await?;
    Ok(bootstrap::read(name.unwrap_or_default(), secret.as_deref()))
}

async fn named(inputs: &Inputs, seen: &Observation) -> Result<Option<Instance>> {
    let Some(named) = seen.provider_id() else {
        return Ok(None);
    };
    let cloud = inputs.cloud(seen).await?;
    // A deletion cannot be undone, so it never goes by what we remember.
    let mut found = if seen.machine.is_deleting() {
        cloud.instance(&named.instance).await?
    } else {
        cloud.settled_instance(&named.instance).await?
    };
    // A member that has lost its tags is still ours, for as long as our group holds it.
    if let Some(instance) = &mut found
        && instance.mark.is_none()
    {
        instance.mark = group(inputs, seen).await?.and_then(|group| group.mark);
    }
    Ok(found)
}

async fn group(inputs: &Inputs, seen: &Observation) -> Result<Option<Group>> {
    let (Some(pool), Some(named)) = (seen.pool(), seen.provider_id()) else {
        return Ok(None);
    };
    let namespace = seen.machine.ns();
    let holds_it = |group: &Group| {
        group
            .mark
            .as_ref()
            .is_some_and(|mark| mark.names(namespace, pool))
            && group.members.iter().any(|it| it.id == named.instance)
    };
    let cloud = inputs.cloud(seen).await?;
    if let Some(known) = cloud.known_groups(holds_it).pop() {
        return Ok(Some(known));
    }
    let found = cloud.groups(Filter::Namespace(namespace)).await?;
    Ok(found.into_iter().find(holds_it))
}

async fn launched(inputs: &Inputs, seen: &Observation) -> Result<Option<Instance>> {
    let Some(record) = seen.record() else {
        return Ok(None);
    };
    let mut found = inputs
        .cloud(seen)
        .await?
        .instances(Filter::Token(&record.token))
        .await?;
    found.retain(|instance| record.made(&*seen.machine, instance.mark.as_ref()));
    // What a failed attempt has left behind is not the machine's instance.
    if record.attempt > 0 && !seen.machine.is_deleting() {
        found.retain(|instance| instance.state.is_live());
    }
    // A cloud that forgets old keys can show an ended instance beside a live one.
    found.sort_by_key(|instance| {
        (
            !instance.state.is_live(),
            instance.state == State::Terminated,
        )
    });
    Ok(found.into_iter().next())
}

/// An absence counts only from the last time that we saw the instance.
fn note_sighting(seen: &Observation, found: Option<&Instance>, memory: &mut Memory) {
    if found.is_some_and(|instance| instance.state.is_live() && seen.is_ours(instance)) {
        memory.reset(ABSENT);
        memory.reset(ABSENT_AFTER_DELETION);
    }
}

async fn absence_is_final(
    inputs: &Inputs,
    seen: &Observation,
    memory: &mut Memory,
) -> Result<bool> {
    let mut lag = inputs.cloud(seen).await?.lag().await?;
    let create_has_ended = seen.provider_id().is_some()
        || matches!(
            seen.operation.known(),
            Some(Operation::Succeeded | Operation::Failed(_))
        );
    if !create_has_ended {
        lag = lag.with_operation();
    }
    let timer = if seen.machine.is_deleting() {
        ABSENT_AFTER_DELETION
    } else {
        ABSENT
    };
    Ok(lag.absence_is_final(memory, timer))
}

async fn balancer(inputs: &Inputs, seen: &Observation) -> Result<Option<Balancer>> {
    let namespace = seen.machine.ns();
    let Some(name) = seen.cluster_name() else {
        return Ok(None);
    };
    let is_deleting = seen.machine.is_deleting();
    let mut relatives = seen.relatives.known().cloned().unwrap_or_default();
    if is_deleting {
        // This is the last chance to leave. An earlier manager may have put the instance in a
        // balancer that our caches do not know of yet, so we go by the API server itself.
        relatives.cluster = inputs.clusters.fetch(namespace, Some(name)).await?;
        relatives.infra_cluster = match &relatives.cluster {
            Some(cluster) => {
                inputs
                    .infra_clusters
                    .fetch(namespace, infra_name(cluster))
                    .await?
            }
            None => left_behind_by(name, inputs.infra_clusters.fetch_in(namespace).await?),
        };
    }
    let own_id = seen.provider_id().map(|named| named.instance);
    let is_the_clusters = |balancer: &Balancer| match (&relatives.cluster, &relatives.infra_cluster)
    {
        // Both were removed by force. The only sign that is left is that the instance is in it.
        (None, None) => {
            balancer.state.is_live()
                && balancer
                    .mark
                    .as_ref()
                    .is_some_and(|mark| mark.names_cluster(namespace, name))
                && own_id
                    .as_ref()
                    .is_some_and(|id| balancer.targets.contains(id))
        }
        (cluster, infra_cluster) => {
            cluster::serves(balancer, cluster.as_deref(), infra_cluster.as_deref())
        }
    };

    let cloud = inputs.cloud(seen).await?;
    if seen.was_provisioned()
        && !is_deleting
        && let Some(known) = cloud.known_balancers(is_the_clusters)
    {
        return Ok(known.into_iter().next());
    }
    let mut found = cloud
        .balancers(Filter::Cluster {
            namespace,
            cluster: name,
        })
        .await?;
    // A list that lags may lack a new balancer, and a machine that is going will not look again.
    if is_deleting {
        found.extend(cloud.recent_balancers());
    }
    Ok(found.into_iter().find(is_the_clusters))
}

/// Two control-plane Machines may be deleted at once. If each went by its cache, each could take
/// the other for its successor, and both would leave. So before this one leaves, it asks the API
/// server and the cloud themselves. Its own deletion is stored by then, so the other will see it.
async fn has_successor(inputs: &Inputs, seen: &Observation) -> Result<bool> {
    let (Some(Some(balancer)), Some(own)) = (seen.balancer.known(), seen.provider_id()) else {
        return Ok(false);
    };
    let is_about_to_leave = balancer.targets.contains(&own.instance);
    let cloud = inputs.cloud(seen).await?;
    for peer in inputs.infra_machines.cached_in(seen.machine.ns()) {
        let Some(id) = observation::provider_id(&peer).map(|named| named.instance) else {
            continue;
        };
        if id == own.instance || !balancer.targets.contains(&id) || peer.is_deleting() {
            continue;
        }
        let owner_name = peer.owner_name("Machine");
        let cached_owner = inputs.machines.find(peer.ns(), owner_name).await?;
        let mut can_take_over =
            stays(cached_owner.as_deref()) && runs(cloud.settled_instance(&id).await?);
        if can_take_over && is_about_to_leave {
            let live_owner = inputs.machines.fetch(peer.ns(), owner_name).await?;
            can_take_over = stays(live_owner.as_deref()) && runs(cloud.instance(&id).await?);
        }
        if can_take_over {
            return Ok(true);
        }
    }
    Ok(false)
}

fn stays(machine: Option<&Stored<Machine>>) -> bool {
    machine.is_some_and(|machine| machine.is_control_plane() && !machine.is_deleting())
}

fn runs(instance: Option<Instance>) -> bool {
    instance.is_some_and(|instance| instance.state == State::Running)
}
