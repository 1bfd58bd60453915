//! Gathers the plain data that the plan asks for.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use secrecy::SecretSlice;
use tokio::time::Instant;

use crate::account::{self, Session};
use crate::api::{AcmeCluster, AcmeMachine};
use crate::capi::{self, Cluster, Machine};
use crate::cloud::{Balancer, Filter, Instance, ProviderId, State};
use crate::controller::*;

/// A fact, or why the plan does not have it. A failed read never becomes a fact: an error is never "gone".
pub type Fact<T> = Result<T, Halt<Need>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    Relatives,
    Fresh,
    IsWanted,
    Account,
    BootstrapData,
    Named,
    Launched,
    AbsenceIsFinal,
    Balancers,
}

#[derive(Debug)]
pub struct Observation {
    pub started: Instant,
    pub machine: Arc<Stored<AcmeMachine>>,
    /// False if it is outside `--watch-filter`.
    pub selected: bool,
    pub relatives: Fact<Relatives>,
    /// Known once the API server itself, not the cache, has shown the machine as we have it.
    pub fresh: Fact<()>,
    /// False if the API server itself shows the Machine deleted, or another of its name.
    pub is_wanted: Fact<bool>,
    /// The account that the credentials work for.
    pub account: Fact<String>,
    pub bootstrap_data: Fact<SecretSlice<u8>>,
    /// The instance that the providerID names. It may be anyone's.
    pub named: Fact<Option<Instance>>,
    /// The instance that the launch record's token made for this machine.
    pub launched: Fact<Option<Instance>>,
    /// True if we have waited so long that "not found" means gone.
    pub absence_is_final: Fact<bool>,
    /// The cluster's live load balancers.
    pub balancers: Fact<Vec<Balancer>>,
}

#[derive(Clone, Debug, Default)]
pub struct Relatives {
    pub owner: Option<Arc<Stored<Machine>>>,
    pub cluster: Option<Arc<Stored<Cluster>>>,
    pub infra_cluster: Option<Arc<Stored<AcmeCluster>>>,
}

impl Observation {
    pub fn new(selected: bool, machine: Arc<Stored<AcmeMachine>>) -> Self {
        Self {
            started: Instant::now(),
            machine,
            selected,
            relatives: Err(Halt::Observe(Need::Relatives)),
            fresh: Err(Halt::Observe(Need::Fresh)),
            is_wanted: Err(Halt::Observe(Need::IsWanted)),
            account: Err(Halt::Observe(Need::Account)),
            bootstrap_data: Err(Halt::Observe(Need::BootstrapData)),
            named: Err(Halt::Observe(Need::Named)),
            launched: Err(Halt::Observe(Need::Launched)),
            absence_is_final: Err(Halt::Observe(Need::AbsenceIsFinal)),
            balancers: Err(Halt::Observe(Need::Balancers)),
        }
    }

    pub fn record(&self) -> Option<Record> {
        Record::of(&*self.machine).ok().flatten()
    }

    /// The providerID, unless it points outside the account that the machine was launched in.
    pub fn provider_id(&self) -> Option<ProviderId<'_>> {
        let named = ProviderId::parse(self.machine.spec.provider_id.as_deref()?)?;
        self.record()
            .is_none_or(|record| record.account == named.account)
            .then_some(named)
    }

    /// For an instance that our token or our providerID led to: its mark must name this machine too.
    pub fn is_ours(&self, instance: &Instance) -> bool {
        instance
            .mark
            .as_ref()
            .is_some_and(|mark| mark.names(self.machine.ns(), self.machine.name()))
    }

    pub fn owner(&self) -> Option<&Machine> {
        self.relatives
            .as_ref()
            .ok()?
            .owner
            .as_deref()
            .map(|owner| &owner.object)
    }

    pub fn infra_cluster(&self) -> Option<&Stored<AcmeCluster>> {
        self.relatives.as_ref().ok()?.infra_cluster.as_deref()
    }

    /// The machine's own label comes first, so that a pause is seen even when the Machine is gone.
    pub fn cluster_name(&self) -> Option<&str> {
        capi::cluster_name(&*self.machine)
            .or(self.owner().map(|owner| owner.spec.cluster_name.as_str()))
    }

    pub fn is_control_plane(&self) -> bool {
        self.owner()
            .is_some_and(|owner| owner.labels().contains_key(capi::CONTROL_PLANE_LABEL))
    }

    pub fn was_provisioned(&self) -> bool {
        self.machine
            .status
            .as_ref()
            .is_some_and(|status| status.initialization == capi::Initialization::DONE)
    }

    /// A machine keeps to the Secret and the account in its launch record, whatever its cluster says later.
    pub async fn connect<'a>(&self, ctx: &'a Context) -> Result<Session<'a>, Report> {
        let record = self.record();
        let (secret, account) = match &record {
            Some(record) => (record.secret.as_deref(), Some(record.account.as_str())),
            None => (
                self.infra_cluster().and_then(|it| it.secret()),
                self.provider_id().map(|named| named.account),
            ),
        };
        account::connect(ctx, self.machine.ns(), secret, account).await
    }
}

pub async fn observe(
    need: Need,
    seen: &mut Observation,
    ctx: &Context,
    memory: &mut Memory,
) -> Result<(), Report> {
    match need {
        Need::Relatives => relatives(seen, ctx).await?,
        Need::Fresh => {
            ctx.api.confirm(&ctx.caches.machines, &seen.machine).await?;
            // A pause that the cache has not seen yet must hold too.
            if let (Some(name), Ok(relatives)) =
                (seen.cluster_name().map(str::to_owned), &mut seen.relatives)
            {
                relatives.cluster = ctx.api.get(seen.machine.ns(), &name).await?;
            }
            seen.fresh = Ok(());
        }
        Need::IsWanted => {
            let name = capi::owner(&*seen.machine, "Machine").unwrap_or_default();
            let owner = ctx
                .api
                .get::<Stored<Machine>>(seen.machine.ns(), name)
                .await?;
            let known = seen.owner().map(|known| known.uid());
            seen.is_wanted =
                Ok(owner.is_some_and(|owner| !owner.is_deleting() && Some(owner.uid()) == known));
        }
        // The plan hears of these two failures, since it adds the finalizer all the same.
        Need::Account => {
            seen.account = account::id_of(seen.connect(ctx).await)
                .await
                .map_err(Halt::from)
        }
        Need::BootstrapData => {
            seen.bootstrap_data = bootstrap_data(seen, ctx).await.map_err(Halt::from)
        }
        Need::Named => seen.named = Ok(named(seen, ctx).await?),
        Need::Launched => seen.launched = Ok(launched(seen, ctx).await?),
        Need::AbsenceIsFinal => {
            seen.absence_is_final = Ok(seen
                .connect(ctx)
                .await?
                .absence_is_final(memory, seen.started)
                .await?);
        }
        Need::Balancers => seen.balancers = Ok(balancers(seen, ctx).await?),
    }
    let mut found = [&seen.named, &seen.launched]
        .into_iter()
        .flatten()
        .flatten();
    if found.any(|instance| instance.state.is_live() && seen.is_ours(instance)) {
        memory.absent_since = None;
    }
    Ok(())
}

async fn relatives(seen: &mut Observation, ctx: &Context) -> Result<(), Report> {
    let (machine, caches) = (&*seen.machine, &ctx.caches);
    let owner = ctx
        .find(
            &caches.core_machines,
            machine.ns(),
            capi::owner(machine, "Machine"),
        )
        .await?;
    let name = capi::cluster_name(machine)
        .or(owner.as_ref().map(|owner| owner.spec.cluster_name.as_str()));
    let cluster = ctx.find(&caches.core_clusters, machine.ns(), name).await?;
    let name = cluster
        .as_ref()
        .and_then(|cluster| cluster.spec.infrastructure_ref.to::<AcmeCluster>());
    let infra_cluster = ctx.find(&caches.clusters, machine.ns(), name).await?;
    seen.relatives = Ok(Relatives {
        owner,
        cluster,
        infra_cluster,
    });
    Ok(())
}

/// Read when it is needed and never cached: it holds the cluster's keys.
async fn bootstrap_data(seen: &Observation, ctx: &Context) -> Result<SecretSlice<u8>, Report> {
    let name = seen
        .owner()
        .and_then(|owner| owner.spec.bootstrap.data_secret_name.as_deref())
        .unwrap_or_default();
    let secret = ctx.api.get::<Secret>(seen.machine.ns(), name).await?;
    match secret
        .as_ref()
        .map(|secret| secret.data.as_ref()?.get("value"))
    {
        Some(Some(value)) => Ok(value.0.clone().into()),
        Some(None) => report!(
            BootstrapDataUnavailable,
            "The Secret {name} has no key `value`. Add it."
        ),
        None => report!(
            BootstrapDataUnavailable,
            "The Secret {name} does not exist. Check the bootstrap provider."
        ),
    }
}

async fn named(seen: &Observation, ctx: &Context) -> Result<Option<Instance>, Report> {
    let Some(ProviderId { id, .. }) = seen.provider_id() else {
        return Ok(None);
    };
    let session = seen.connect(ctx).await?;
    // A deletion cannot be undone, so it never goes by what we remember.
    match session
        .settled_instance(id)
        .filter(|_| !seen.machine.is_deleting())
    {
        None => Ok(session.instance(id).await?),
        known => Ok(known),
    }
}

async fn launched(seen: &Observation, ctx: &Context) -> Result<Option<Instance>, Report> {
    let Some(record) = seen.record() else {
        return Ok(None);
    };
    let found = seen
        .connect(ctx)
        .await?
        .instances(Filter::Token(&record.token))
        .await?;
    let ours = found
        .into_iter()
        .filter(|instance| record.launched(&*seen.machine, instance.mark.as_ref()));
    // A cloud that forgets old keys can show an ended instance beside a live one.
    Ok(ours.min_by_key(|instance| instance.state == State::Terminated))
}

/// Found by their marks, so that a machine needs no AcmeCluster.
async fn balancers(seen: &Observation, ctx: &Context) -> Result<Vec<Balancer>, Report> {
    let (namespace, Some(cluster)) = (seen.machine.ns(), seen.cluster_name()) else {
        return Ok(Vec::new());
    };
    let is_deleting = seen.machine.is_deleting();
    let is_the_clusters = |balancer: &Balancer| {
        balancer.state.is_live()
            && balancer.mark.as_ref().is_some_and(|mark| mark.namespace == namespace && mark.cluster == cluster)
            // Another management cluster may use the same names. Leaving its balancer does no harm; joining would.
            && (is_deleting || seen.infra_cluster().is_none_or(|it| it.endpoint() == Some(&balancer.endpoint)))
    };
    let session = seen.connect(ctx).await?;
    if let Some(known) = session
        .known_balancers(is_the_clusters)
        .filter(|_| seen.was_provisioned() && !is_deleting)
    {
        return Ok(known);
    }
    Ok(session
        .balancers(Filter::Cluster { namespace, cluster })
        .await?
        .into_iter()
        .filter(is_the_clusters)
        .collect())
}
