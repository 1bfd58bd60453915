//! Fetches the facts that the plan asks for. Nothing here changes an object, or the cloud.

use capi_provider_runtime::capi::Object;
use capi_provider_runtime::launch::Record;
use capi_provider_runtime::reconcile::{Memory, Report};
use kube::core::object::{HasSpec, HasStatus};

use super::ClusterReconciler;
use super::balancer::{is_at_endpoint, is_marked_at};
use super::observation::{Need, Observation};
use crate::Session;
use crate::api::InfraCluster;
use crate::cloud::{Balancer, Cloud, Filter, Instance, Part, State, Zone};
use crate::lifecycle::{self, Life, open};

type Result<T> = std::result::Result<T, Report>;

pub async fn observe<C: Cloud>(
    reconciler: &ClusterReconciler<C>,
    need: Need,
    seen: &mut Observation<C>,
    memory: &mut Memory,
) -> Result<()> {
    let (stores, life) = (&*reconciler.stores, &seen.life);
    let (namespace, name) = (life.object.ns(), life.cluster_name.as_deref());
    let cloud = || open(stores, life);
    match need {
        Need::Life(need) => {
            // It depends on the Cluster's endpoint, which is about to be read anew.
            if need == lifecycle::Need::Confirmation {
                seen.adoptable.forget();
            }
            lifecycle::observe(stores, &stores.infra_clusters, need, &mut seen.life, memory)
                .await?;
        }
        Need::HasMembers => {
            let mut has_members = false;
            for kind in &reconciler.members {
                has_members = has_members || kind.any_of(namespace, name).await?;
            }
            seen.has_members.set(has_members);
        }
        Need::ScopesOfMembers => {
            let kinds = reconciler.members.iter();
            let records = kinds.flat_map(|kind| kind.records(&C::NAMES, namespace, name));
            seen.scopes_of_members
                .set(records.map(|it| it.scope).collect());
        }
        Need::Zones => seen.zones.set(zones(&cloud().await?, life).await?),
        Need::Network => seen.network.set(network(&cloud().await?, life).await?),
        Need::NamedParts => {
            let ours = seen.network.known().map_or(&[][..], Vec::as_slice);
            let mut parts = Vec::new();
            for named in life.object.network() {
                if !ours.iter().any(|it| *it.id == named.id) {
                    parts.extend(cloud().await?.part(named).await?);
                }
            }
            seen.named_parts.set(parts);
        }
        Need::Balancers => {
            let found = balancers(&cloud().await?, life).await?;
            let shows = life.object.is_deleting() && !found.is_empty();
            seen.has_seen_balancer = memory.latch("the balancer", shows);
            seen.balancers.set(found);
        }
        Need::Adoptable => seen.adoptable.set(adoptable(&cloud().await?, life).await?),
    }
    Ok(())
}

/// A new cluster asks the cloud. After that the periodic list keeps them current, and until it has
/// listed them, the status remembers. If that list fails we ask again, and so show the failure.
async fn zones<C: Cloud>(cloud: &Session<C>, life: &Life<C::Cluster>) -> Result<Vec<Zone>> {
    match life.object.status() {
        _ if !life.object.was_provisioned() => cloud.zones().await,
        _ if cloud.is_listed::<Zone>() => Ok(cloud.known(|_| true)),
        Some(status) if cloud.is_listed::<Instance>() => {
            let domains = status.failure_domains.iter().flatten();
            Ok(domains.map(|domain| Zone(domain.name.clone())).collect())
        }
        _ => cloud.zones().await,
    }
}

async fn network<C: Cloud>(cloud: &Session<C>, life: &Life<C::Cluster>) -> Result<Vec<Part>> {
    let cluster = &life.object;
    let in_order = |mut parts: Vec<Part>| {
        parts.retain(|part| part.state != State::Terminated);
        parts.sort_by_key(Part::in_status);
        parts
    };

    // We go by what we remember only while it is just what the status shows, and all is well.
    let known = in_order(cloud.known(|it: &Part| life.made(it)));
    let is_settled = cluster.was_provisioned()
        && !cluster.is_deleting()
        && known.iter().all(|part| part.state == State::Running)
        && known
            .iter()
            .map(Part::in_status)
            .eq(cluster.network().iter().cloned())
        && !(known.is_empty() && C::has_network(cluster.spec()));
    if is_settled {
        return Ok(known);
    }
    let token = life.token();
    Ok(in_order(
        cloud
            .network(Filter::Token(&token), |it| life.made(it))
            .await?,
    ))
}

async fn balancers<C: Cloud>(cloud: &Session<C>, life: &Life<C::Cluster>) -> Result<Vec<Balancer>> {
    // A deletion, or a verdict of "gone", cannot be undone. So we go by what we remember only
    // when all is well.
    let known = cloud.known(|it: &Balancer| {
        life.made(it)
            && it.state == State::Running
            && is_at_endpoint(it, life.cluster.as_deref(), &**life.object)
    });
    if !known.is_empty() && !life.object.is_deleting() {
        return Ok(known);
    }
    let token = life.token();
    cloud
        .balancers(Filter::Token(&token), |it| life.made(it))
        .await
}

async fn adoptable<C: Cloud>(
    cloud: &Session<C>,
    life: &Life<C::Cluster>,
) -> Result<Option<Balancer>> {
    let Some(owner) = &life.cluster else {
        return Ok(None);
    };
    let endpoint = owner.endpoint().or(life.object.endpoint());
    let is_adoptable = |balancer: &Balancer| {
        is_marked_at(balancer, owner, endpoint)
            && balancer.mark.as_ref().is_some_and(Record::can_adopt)
    };
    // A cluster with a record is at rest, and asks only if the periodic list has shown a candidate.
    if life.record().is_some() && cloud.known(is_adoptable).is_empty() {
        return Ok(None);
    }
    let filter = Filter::Cluster {
        namespace: owner.ns(),
        cluster: owner.name(),
    };
    Ok(cloud.balancers(filter, is_adoptable).await?.pop())
}
