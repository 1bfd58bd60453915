//! Gathers the plain data that the plan asks for.

use std::sync::Arc;

use tokio::time::Instant;

use crate::account::{self, Session};
use crate::api::{AcmeCluster, AcmeMachine};
use crate::capi::{self, Cluster};
use crate::cloud::{Balancer, Filter, State};
use crate::controller::*;

pub type Fact<T> = Result<T, Halt<Need>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    Owner,
    HasMachines,
    Fresh,
    Account,
    Zones,
    Balancer,
    AbsenceIsFinal,
}

#[derive(Debug)]
pub struct Observation {
    pub started: Instant,
    pub cluster: Arc<Stored<AcmeCluster>>,
    /// False if it is outside `--watch-filter`.
    pub selected: bool,
    /// The Cluster that it belongs to, by owner reference or by label.
    pub owner: Fact<Option<Arc<Stored<Cluster>>>>,
    pub has_machines: Fact<bool>,
    /// Known once the API server itself, not the cache, has shown the cluster as we have it.
    pub fresh: Fact<()>,
    /// The account that the credentials work for.
    pub account: Fact<String>,
    pub zones: Fact<Vec<String>>,
    /// The load balancer that the launch record's token made for this cluster.
    pub balancer: Fact<Option<Balancer>>,
    /// True if we have waited so long that "not found" means gone.
    pub absence_is_final: Fact<bool>,
}

impl Observation {
    pub fn new(selected: bool, cluster: Arc<Stored<AcmeCluster>>) -> Self {
        Self {
            started: Instant::now(),
            cluster,
            selected,
            owner: Err(Halt::Observe(Need::Owner)),
            has_machines: Err(Halt::Observe(Need::HasMachines)),
            fresh: Err(Halt::Observe(Need::Fresh)),
            account: Err(Halt::Observe(Need::Account)),
            zones: Err(Halt::Observe(Need::Zones)),
            balancer: Err(Halt::Observe(Need::Balancer)),
            absence_is_final: Err(Halt::Observe(Need::AbsenceIsFinal)),
        }
    }

    /// The load balancer keeps to the Secret and the account in its launch record.
    pub async fn connect<'a>(&self, ctx: &'a Context) -> Result<Session<'a>, Report> {
        let record = Record::of(&*self.cluster)?;
        let secret = record
            .as_ref()
            .map_or(self.cluster.secret(), |record| record.secret.as_deref());
        account::connect(
            ctx,
            self.cluster.ns(),
            secret,
            record.as_ref().map(|record| &*record.account),
        )
        .await
    }
}

pub async fn observe(
    need: Need,
    seen: &mut Observation,
    ctx: &Context,
    memory: &mut Memory,
) -> Result<(), Report> {
    let cluster = seen.cluster.clone();
    let (namespace, name) = (cluster.ns(), capi::cluster_name(&*cluster));
    match need {
        Need::Owner => {
            seen.owner = Ok(ctx.find(&ctx.caches.core_clusters, namespace, name).await?)
        }
        Need::HasMachines => {
            let belongs =
                |it: &Stored<AcmeMachine>| it.ns() == namespace && capi::cluster_name(it) == name;
            let any = ctx.caches.machines.any(belongs)
                || ctx.api.list(namespace).await?.iter().any(belongs);
            seen.has_machines = Ok(any && name.is_some());
        }
        Need::Fresh => {
            ctx.api.confirm(&ctx.caches.clusters, &cluster).await?;
            // A pause that the cache has not seen yet must hold too.
            if let Some(name) = name {
                seen.owner = Ok(ctx.api.get(namespace, name).await?);
            }
            seen.fresh = Ok(());
        }
        Need::Account => {
            seen.account = account::id_of(seen.connect(ctx).await)
                .await
                .map_err(Halt::from)
        }
        Need::Zones => seen.zones = Ok(zones(seen, ctx).await?),
        Need::Balancer => {
            let balancer = balancer(seen, ctx).await?;
            memory.absent_since.take_if(|_| balancer.is_some());
            seen.balancer = Ok(balancer);
        }
        Need::AbsenceIsFinal => {
            seen.absence_is_final = Ok(seen
                .connect(ctx)
                .await?
                .absence_is_final(memory, seen.started)
                .await?);
        }
    }
    Ok(())
}

/// The cloud is asked once. After that, the status remembers.
async fn zones(seen: &Observation, ctx: &Context) -> Result<Vec<String>, Report> {
    let session = seen.connect(ctx).await?;
    match seen
        .cluster
        .status
        .as_ref()
        .filter(|status| status.initialization.is_some())
    {
        Some(status) => Ok(status
            .failure_domains
            .iter()
            .flatten()
            .map(|domain| domain.name.clone())
            .collect()),
        None => Ok(session.zones().await?),
    }
}

async fn balancer(seen: &Observation, ctx: &Context) -> Result<Option<Balancer>, Report> {
    let Some(record) = Record::of(&*seen.cluster)? else {
        return Ok(None);
    };
    let is_ours = |balancer: &Balancer| record.launched(&*seen.cluster, balancer.mark.as_ref());
    let session = seen.connect(ctx).await?;
    // A deletion, or a verdict of "lost", cannot be undone. So we go by what we remember only when all is well.
    let is_well =
        |it: &Balancer| it.state == State::Running && Some(&it.endpoint) == seen.cluster.endpoint();
    let known = session
        .known_balancers(|known| is_ours(known) && is_well(known))
        .and_then(|mut known| known.pop());
    if known.is_some() && !seen.cluster.is_deleting() {
        return Ok(known);
    }
    let found = session.balancers(Filter::Token(&record.token)).await?;
    Ok(found
        .into_iter()
        .filter(is_ours)
        .min_by_key(|balancer| balancer.state == State::Terminated))
}
