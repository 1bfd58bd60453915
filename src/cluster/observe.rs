//! Fetches the facts that the plan asks for. Nothing here changes an object, or the cloud.

use capi_provider_runtime::capi::{Cluster, Object};
use capi_provider_runtime::launch::Record;
use capi_provider_runtime::reconcile::{Failure, Memory, Report};
use capi_provider_runtime::store::{Store, Stored};

use super::balancer::{is_at_endpoint, is_marked_at_endpoint};
use super::members::Members;
use super::observation::{Need, Observation};
use crate::api::InfraCluster;
use crate::cloud::{Adapter, Balancer, Conventions, Filter, Part, State, Zone};
use crate::session::{Accounts, Session};

type Result<T> = std::result::Result<T, Failure>;

/// Runs while something that we look for does not show.
pub const ABSENT: &str = "absent";
/// Runs from when a deletion first finds nothing. No create is sent after that, so it never restarts.
const ABSENT_AFTER_DELETION: &str = "absent after deletion";
/// Runs from when we saw an operation fail.
pub const FAILED: &str = "failed";

/// What a cluster's reconcile reads and writes.
pub struct Inputs {
    pub infra_clusters: Store<InfraCluster>,
    pub clusters: Store<Cluster>,
    pub members: Vec<Box<dyn Members>>,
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
    let cluster = seen.cluster.clone();
    match need {
        Need::Owner => seen.owner.set(
            inputs
                .clusters
                .find(cluster.ns(), cluster.cluster_name())
                .await?,
        ),
        Need::Confirmation => {
            inputs.infra_clusters.confirm(&cluster).await?;
            seen.owner.set(
                inputs
                    .clusters
                    .fetch(cluster.ns(), cluster.cluster_name())
                    .await?,
            );
            seen.confirmed_by_api_server.set(());
        }
        Need::HasMembers => seen.has_members.set(has_members(inputs, &cluster).await?),
        Need::UnheldSecret => {
            let secrets = seen.credentials().secrets();
            seen.unheld_secret
                .set(inputs.accounts.first_unheld(cluster.ns(), &secrets).await?);
        }
        Need::Account => seen.account.set(account(inputs, seen).await?),
        Need::OfferedAccount => {
            let offered = seen.credentials().offered.ok_or(Failure::Stale)?;
            seen.offered_account
                .set(inputs.accounts.identify(&offered).await?);
        }
        Need::Zones => seen.zones.set(zones(inputs, seen).await?),
        Need::Network => seen.network.set(network(inputs, seen).await?),
        Need::Balancer => seen.balancer.set(balancer(inputs, seen).await?),
        Need::Adoptable => seen.adoptable.set(adoptable(inputs, seen).await?),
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
        Need::AbsenceIsFinal => {
            let mut lag = inputs.cloud(seen).await?.lag().await?;
            if seen.record().is_some() && !cluster.was_provisioned() {
                lag = lag.with_operation();
            }
            let timer = if cluster.is_deleting() {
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

/// While the periodic list of the recorded account works, there is no need to ask. A session that
/// does not open is a reason to ask: the Secret may now be for another account.
async fn account(
    inputs: &Inputs,
    seen: &Observation,
) -> Result<std::result::Result<String, Report>> {
    let mut access = seen.credentials().current;
    if let Some(recorded) = access.account.take()
        && let Ok(cloud) = inputs.cloud(seen).await
        && cloud.is_listed()
    {
        return Ok(Ok(recorded));
    }
    inputs.accounts.identify(&access).await
}

async fn has_members(inputs: &Inputs, cluster: &Stored<InfraCluster>) -> Result<bool> {
    let Some(name) = cluster.cluster_name() else {
        return Ok(false);
    };
    for kind in &inputs.members {
        if kind.any_of(cluster.ns(), name).await? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// A new cluster asks the cloud. After that the periodic list keeps them current, and until it has
/// listed them, the status remembers. If that list fails we ask again, and so show the failure.
async fn zones(inputs: &Inputs, seen: &Observation) -> Result<Vec<Zone>> {
    let cloud = inputs.cloud(seen).await?;
    if !seen.cluster.was_provisioned() {
        return Ok(cloud.zones().await?);
    }
    if let Some(known) = cloud.known_zones() {
        return Ok(known);
    }
    match &seen.cluster.status {
        Some(status) if cloud.is_listed() => {
            let domains = status.failure_domains.as_deref().unwrap_or_default();
            Ok(domains
                .iter()
                .map(|domain| Zone(domain.name.clone()))
                .collect())
        }
        _ => Ok(cloud.zones().await?),
    }
}

async fn network(inputs: &Inputs, seen: &Observation) -> Result<Vec<Part>> {
    let cluster = &seen.cluster;
    let Some(record) = seen.record() else {
        return Ok(Vec::new());
    };
    let ours = |mut parts: Vec<Part>| {
        parts.retain(|part| {
            part.state != State::Terminated && record.made(&**cluster, part.mark.as_ref())
        });
        parts.sort_by_key(Part::in_status);
        parts
    };
    let cloud = inputs.cloud(seen).await?;

    // We go by what we remember only while it is just what the status shows, and all is well.
    let known = ours(cloud.known_network(&record.token));
    let is_settled = cluster.was_provisioned()
        && !cluster.is_deleting()
        && known.iter().all(|part| part.state == State::Running)
        && known
            .iter()
            .map(Part::in_status)
            .eq(cluster.network().iter().cloned())
        && !(known.is_empty() && Adapter::has_network(&cluster.spec));
    if is_settled {
        return Ok(known);
    }
    Ok(ours(cloud.network(&record.token).await?))
}

async fn balancer(inputs: &Inputs, seen: &Observation) -> Result<Option<Balancer>> {
    let cluster = &seen.cluster;
    let Some(record) = seen.record() else {
        return Ok(None);
    };
    let is_ours = |balancer: &Balancer| record.made(&**cluster, balancer.mark.as_ref());
    let is_well = |balancer: &Balancer| {
        balancer.state == State::Running && is_at_endpoint(balancer, seen.owner(), cluster)
    };
    let cloud = inputs.cloud(seen).await?;

    // A deletion, or a verdict of "gone", cannot be undone. So we go by what we remember only
    // when all is well.
    let known = cloud.known_balancers(|balancer| is_ours(balancer) && is_well(balancer));
    if let Some(known) = known.unwrap_or_default().pop()
        && !cluster.is_deleting()
    {
        return Ok(Some(known));
    }
    let mut found = cloud.balancers(Filter::Token(&record.token)).await?;
    found.retain(is_ours);
    // What a failed operation has left behind is not the balancer.
    if record.attempt > 0 && cluster.endpoint().is_none() && !cluster.is_deleting() {
        found.retain(|balancer| balancer.state.is_live());
    }
    // A cloud that forgets old keys can show an ended balancer beside a live one.
    found.sort_by_key(|balancer| {
        (
            !balancer.state.is_live(),
            balancer.state == State::Terminated,
        )
    });
    Ok(found.into_iter().next())
}

async fn adoptable(inputs: &Inputs, seen: &Observation) -> Result<Option<Balancer>> {
    let Some(owner) = seen.owner() else {
        return Ok(None);
    };
    let is_adoptable = |balancer: &Balancer| {
        is_marked_at_endpoint(balancer, owner)
            && balancer.mark.as_ref().is_some_and(Record::can_adopt)
    };
    let cloud = inputs.cloud(seen).await?;

    // A cluster with a record is at rest, and asks only if the periodic list has shown a candidate.
    if seen.record().is_some()
        && cloud
            .known_balancers(is_adoptable)
            .is_none_or(|known| known.is_empty())
    {
        return Ok(None);
    }
    let filter = Filter::Cluster {
        namespace: owner.ns(),
        cluster: owner.name(),
    };
    Ok(cloud
        .balancers(filter)
        .await?
        .into_iter()
        .find(is_adoptable))
}
