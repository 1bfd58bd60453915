//! Fetches the facts that the plan asks for. Nothing here changes an object, or the cloud.

use capi_provider_runtime::capi::{Machine, Object};
use capi_provider_runtime::launch::Record;
use capi_provider_runtime::reconcile::{Memory, Report};
use capi_provider_runtime::store::Stored;

use super::observation::{self, Need, Observation};
use crate::cloud::{Balancer, Cloud, Filter, Group, Id, Instance, State};
use crate::lifecycle::{self, open};
use crate::stores::left_behind_by;
use crate::{Stores, bootstrap, cluster};

type Result<T> = std::result::Result<T, Report>;

pub async fn observe<C: Cloud>(
    stores: &Stores<C>,
    need: Need,
    seen: &mut Observation<C>,
    memory: &mut Memory,
) -> Result<()> {
    let life = &mut seen.life;
    match need {
        Need::Life(need) => {
            let was_at_rest = life.is_at_rest();
            let (is_confirmation, is_deleting) = (
                need == lifecycle::Need::Confirmation,
                life.object.is_deleting(),
            );
            lifecycle::observe(stores, &stores.infra_machines, need, life, memory).await?;
            // These may have come from the periodic list.
            if was_at_rest && !life.is_at_rest() {
                seen.named.forget();
                seen.group.forget();
            }
            let may_mislead = match is_deleting {
                // [drain-first] The cache may not show yet that the Machine has been made, or deleted.
                true => {
                    !seen.is_draining() || seen.owner.as_ref().is_some_and(|it| it.awaits_drain())
                }
                // [register] It may show an earlier Machine of this name, and a worker that has
                // joined the balancer would never leave. Before a launch, `is_wanted` sees to that.
                false => seen.is_control_plane() && seen.provider_id().is_some(),
            };
            if is_confirmation && may_mislead {
                let namespace = seen.life.object.ns();
                seen.owner = stores
                    .machines
                    .fetch(namespace, seen.machine_name())
                    .await?;
            }
        }
        Need::IsWanted => seen.is_wanted.set(is_wanted(stores, seen).await?),
        // It is read when it is needed and never cached, since it holds the cluster's keys.
        Need::BootstrapData => {
            let name = seen
                .owner
                .as_ref()
                .and_then(|it| it.spec.bootstrap.secret());
            let secret = stores.secrets.fetch(life.object.ns(), name).await?;
            let data = bootstrap::read::<C>(name.unwrap_or_default(), secret.as_deref());
            seen.bootstrap_data.set(data);
        }
        Need::Named => seen.named.set(named(stores, seen).await?),
        Need::IsIdTaken => seen.is_id_taken.set(is_id_taken(stores, seen)),
        Need::Launched => {
            let (cloud, token) = (open(stores, life).await?, life.token());
            let found = cloud.instances(Filter::Token(&token), |it| life.made(it));
            seen.launched.set(found.await?);
        }
        Need::Balancer => seen.balancer.set(balancer(stores, seen).await?),
        Need::HasSuccessor => seen.has_successor.set(has_successor(stores, seen).await?),
        Need::Group => seen.group.set(group(stores, seen).await?),
    }
    Ok(())
}

async fn is_wanted<C: Cloud>(stores: &Stores<C>, seen: &Observation<C>) -> Result<bool> {
    let Some(cached) = &seen.owner else {
        return Ok(false);
    };
    let live = stores
        .machines
        .fetch(cached.ns(), Some(cached.name()))
        .await?;
    Ok(live.is_some_and(|live| !live.is_deleting() && live.metadata.uid == cached.metadata.uid))
}

async fn named<C: Cloud>(stores: &Stores<C>, seen: &Observation<C>) -> Result<Option<Instance>> {
    let Some(named) = seen.provider_id() else {
        return Ok(None);
    };
    let cloud = open(stores, &seen.life).await?;
    if seen.life.is_at_rest() {
        // One that had ended is read anew, since its id may be another instance's by now.
        let known = cloud.settled_instance(&named.instance).await?;
        if known.as_ref().is_none_or(|it| it.state.is_live()) {
            return Ok(known);
        }
    }
    cloud.instance(&named.instance).await
}

/// The cache will do: it shows our own writes, and a machine names its instance before that joins a balancer.
fn is_id_taken<C: Cloud>(stores: &Stores<C>, seen: &Observation<C>) -> bool {
    let id = |machine: &Stored<C::Machine>| Some(observation::provider_id::<C>(machine)?.instance);
    let (ours, token) = (id(&seen.life.object), seen.life.token());
    let is_anothers = |record: Record| record.token != token && record.failure.is_none();
    let peers = stores.infra_machines.cached_in(seen.life.object.ns());
    let mut namers = peers.iter().filter(|peer| id(peer) == ours);
    namers.any(|peer| Record::of(&C::NAMES, &**peer).is_ok_and(|it| it.is_some_and(is_anothers)))
}

async fn group<C: Cloud>(stores: &Stores<C>, seen: &Observation<C>) -> Result<Option<Id<Group>>> {
    let Some(named) = seen.provider_id() else {
        return Ok(None);
    };
    let holds_it = |group: &Group| {
        group.mark.as_ref().is_some_and(|mark| seen.owns(mark))
            && group.members.iter().any(|it| it.id == named.instance)
    };
    // A group can be large, and each of its members would read it. So the periodic list serves,
    // unless the group is the only sign that an instance which we are about to change is ours.
    let instance = seen.named.known().and_then(Option::as_ref);
    let is_marked = instance
        .and_then(|it| it.mark.as_ref())
        .is_some_and(|it| seen.owns(it));
    let cloud = open(stores, &seen.life).await?;
    if (is_marked || seen.life.is_at_rest())
        && let Some(known) = cloud.known_group(holds_it)
    {
        return Ok(Some(known));
    }
    let namespace = Filter::Namespace(seen.life.object.ns());
    let filter = seen.pool_token().map_or(namespace, Filter::Token);
    Ok(cloud.groups(filter, holds_it).await?.pop().map(|it| it.id))
}

async fn balancer<C: Cloud>(stores: &Stores<C>, seen: &Observation<C>) -> Result<Option<Balancer>> {
    let life = &seen.life;
    let (namespace, is_deleting) = (life.object.ns(), life.object.is_deleting());
    let Some(name) = life.cluster_name.as_deref() else {
        return Ok(None);
    };
    let (mut cluster, mut infra_cluster) = (life.cluster.clone(), seen.infra_cluster.clone());
    if is_deleting {
        // This is the last chance to leave. An earlier manager may have put the instance in a
        // balancer that our caches do not know of yet, so we go by the API server itself.
        cluster = stores.clusters.fetch(namespace, Some(name)).await?;
        infra_cluster = match &cluster {
            Some(cluster) => {
                let infra_name = cluster.spec.infrastructure_ref.to::<C::Cluster>();
                stores.infra_clusters.fetch(namespace, infra_name).await?
            }
            None => left_behind_by(Some(name), stores.infra_clusters.fetch_in(namespace).await?),
        };
    }
    let own_id = seen.provider_id().map(|named| named.instance);
    let is_the_clusters = |balancer: &Balancer| match (&cluster, &infra_cluster) {
        // Both were removed by force. The only sign that is left is that the instance is in it.
        (None, None) => {
            let mark = balancer.mark.as_ref();
            balancer.state.is_live()
                && mark.is_some_and(|mark| mark.names_cluster(namespace, name))
                && own_id
                    .as_ref()
                    .is_some_and(|id| balancer.targets.contains(id))
        }
        _ => cluster::serves::<C>(balancer, cluster.as_deref(), infra_cluster.as_deref()),
    };

    let cloud = open(stores, life).await?;
    if seen.was_provisioned() && !is_deleting {
        let known = cloud.known(is_the_clusters).pop();
        if known.is_some() || cloud.is_listed::<Balancer>() {
            return Ok(known);
        }
    }
    let filter = Filter::Cluster {
        namespace,
        cluster: name,
    };
    let mut found = cloud.balancers(filter, is_the_clusters).await?;
    // A list that lags may lack a new balancer, and a machine that is going will not look again.
    if is_deleting && found.is_empty() {
        found = cloud.recent(is_the_clusters).await?;
    }
    Ok(found.pop())
}

/// Two control-plane Machines may be deleted at once. If each went by its cache, each could take
/// the other for its successor, and both would leave. So before this one leaves, it asks the API
/// server and the cloud themselves. Its own deletion is stored by then, so the other will see it.
async fn has_successor<C: Cloud>(stores: &Stores<C>, seen: &Observation<C>) -> Result<bool> {
    let (Some(Some(balancer)), Some(own)) = (seen.balancer.known(), seen.provider_id()) else {
        return Ok(false);
    };
    let is_about_to_leave = balancer.targets.contains(&own.instance);
    let cloud = open(stores, &seen.life).await?;
    for peer in stores.infra_machines.cached_in(seen.life.object.ns()) {
        let Some(id) = observation::provider_id::<C>(&peer).map(|named| named.instance) else {
            continue;
        };
        if id == own.instance || !balancer.targets.contains(&id) || peer.is_deleting() {
            continue;
        }
        let owner_name = peer.owner_name("Machine");
        let cached_owner = stores.machines.find(peer.ns(), owner_name).await?;
        let mut can_take_over =
            stays(cached_owner.as_deref()) && runs(cloud.settled_instance(&id).await?);
        if can_take_over && is_about_to_leave {
            let live_owner = stores.machines.fetch(peer.ns(), owner_name).await?;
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
