//! What the plan may know about one cluster. It is plain data.

use std::sync::Arc;

use capi_provider_runtime::capi::{Cluster, Object};
use capi_provider_runtime::launch::BalancerIs;
use capi_provider_runtime::reconcile::{self, Class, History, Reason};
use capi_provider_runtime::store::Stored;
use kube::core::object::{HasSpec, HasStatus};

use super::balancer::{is_at_endpoint, makes_nothing};
use super::plan::Step;
use crate::api::InfraCluster;
use crate::cloud::{Balancer, Cloud, Part, Zone};
use crate::lifecycle::{self, Chore, Claim, Life};
use crate::stores::Home;

type Fact<T> = reconcile::Fact<T, Need>;

/// The condition that is there, and False, while the Cluster's endpoint is not our balancer's.
pub const ENDPOINTS_AGREE: &str = "EndpointsAgree";
/// Its reason, and that of the Warning.
pub const ENDPOINTS_DIFFER: Reason = Reason::new("EndpointsDiffer", Class::Broken);

/// One for each fact of an `Observation`.
#[derive(Clone, Debug, PartialEq)]
pub enum Need {
    Life(lifecycle::Need),
    HasMembers,
    ScopesOfMembers,
    Zones,
    Network,
    NamedParts,
    Balancers,
    Adoptable,
}

impl From<lifecycle::Need> for Need {
    fn from(need: lifecycle::Need) -> Self {
        Self::Life(need)
    }
}

pub struct Observation<C: Cloud> {
    /// Its `cluster` is the Cluster that this belongs to, by owner reference or by label.
    pub life: Life<C::Cluster>,
    pub history: History<Step<C::Change>>,

    /// True while any machine or pool of the cluster is left.
    pub has_members: Fact<bool>,
    /// The scopes in their launch records.
    pub scopes_of_members: Fact<Vec<Option<String>>>,

    pub zones: Fact<Vec<Zone>>,
    /// The parts that the cluster's token has made, unless they have ended.
    pub network: Fact<Vec<Part>>,
    /// The other parts that the status names, and that the cloud has. They may be anyone's.
    pub named_parts: Fact<Vec<Part>>,
    /// The load balancers that the cluster's token has made.
    pub balancers: Fact<Vec<Balancer>>,
    /// Known with them: true if any has shown since the cluster was deleted. Some clouds stop
    /// listing a balancer as soon as we delete it.
    pub has_seen_balancer: bool,
    /// A balancer that we made for this Cluster earlier, and that its endpoint still leads to.
    pub adoptable: Fact<Option<Balancer>>,
}

impl<C: Cloud> Observation<C> {
    pub fn new(
        cluster: Arc<Stored<C::Cluster>>,
        owner: Option<Arc<Stored<Cluster>>>,
        address: &str,
        history: History<Step<C::Change>>,
    ) -> Self {
        let home = Home::<C> {
            name: cluster.cluster_name().map(Into::into),
            cluster: owner,
            infra_cluster: Some(cluster.clone()),
        };
        let mut life = Life::new(cluster.clone(), &home, None, address, &history);
        let claim = |pool| Claim::of(&*cluster, "endpoint", pool);
        life.claims.extend(cluster.endpoint_pool().map(claim));
        Self {
            life,
            history,
            has_members: Fact::unknown(Need::HasMembers),
            scopes_of_members: Fact::unknown(Need::ScopesOfMembers),
            zones: Fact::unknown(Need::Zones),
            network: Fact::unknown(Need::Network),
            named_parts: Fact::unknown(Need::NamedParts),
            balancers: Fact::unknown(Need::Balancers),
            has_seen_balancer: false,
            adoptable: Fact::unknown(Need::Adoptable),
        }
    }

    /// True if its record says that it has nothing at the cloud.
    pub fn makes_nothing(&self) -> bool {
        let record = self.life.record();
        record.is_some_and(|record| makes_nothing::<C>(&self.life.object, record))
    }

    /// A cluster that adopted may have a network, though its own spec asks for none.
    pub fn has_network(&self) -> Result<bool, Need> {
        let cluster = &self.life.object;
        Ok(C::has_network(cluster.spec())
            || !cluster.network().is_empty()
            || !self.network.need()?.is_empty())
    }

    pub fn may_have_balancer(&self) -> bool {
        C::HAS_LOAD_BALANCERS && self.life.object.allows_balancer() && self.life.claims.is_empty()
    }

    /// Only the Cluster's present InfraCluster may take over what is at the cluster's endpoint.
    pub fn may_adopt(&self) -> bool {
        let cluster = &self.life.object;
        self.life.cluster.as_ref().is_some_and(|owner| {
            self.may_have_balancer()
                && owner.endpoint().or(cluster.endpoint()).is_some()
                && owner.spec.infrastructure_ref.to::<C::Cluster>() == Some(cluster.name())
        })
    }

    /// A cloud may give an ended balancer's address to a live one.
    pub fn balancer_at_endpoint(&self) -> Result<Option<&Balancer>, Need> {
        let (owner, cluster) = (self.life.cluster.as_deref(), &**self.life.object);
        let all = self.balancers.need()?.iter();
        let there = all.filter(|it| is_at_endpoint(it, owner, cluster));
        Ok(there.max_by_key(|it| it.state.is_live()))
    }

    /// What to tell the user, if we have a balancer and the Cluster's endpoint is another.
    pub fn endpoints_differ(&self) -> Option<String> {
        let ours = self.life.object.endpoint()?;
        let theirs = self.life.cluster.as_ref()?.endpoint()?;
        (self.life.record()?.balancer == BalancerIs::Ours && ours != theirs).then(|| {
            format!(
                "The Cluster's endpoint is {theirs}, and our load balancer is at {ours}. Machines \
                 join the balancer, so make sure that the Cluster's endpoint leads to it."
            )
        })
    }

    /// True if an earlier reconcile has told the user that the endpoints differ.
    pub fn shows_that_endpoints_differ(&self) -> bool {
        let conditions = self
            .life
            .object
            .status()
            .and_then(|it| it.conditions.as_ref());
        conditions.is_some_and(|conditions| conditions.get(ENDPOINTS_AGREE).is_some())
    }

    pub fn has_warned(&self) -> bool {
        self.history
            .has_taken(|it| matches!(it, Step::Chore(Chore::Warn(_))))
    }
}
