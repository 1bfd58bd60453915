//! What the plan may know about one cluster. It is plain data.

use std::sync::Arc;

use capi_provider_runtime::capi::Cluster;
use capi_provider_runtime::launch::{BalancerIs, Operation, Record};
use capi_provider_runtime::reconcile::{self, Report};
use capi_provider_runtime::store::Stored;

use crate::api::{InfraCluster, NAMES};
use crate::cloud::{Balancer, Part, Zone};
use crate::credentials::{self, Choice};

pub type Fact<T> = reconcile::Fact<T, Need>;

/// The condition that is there, and False, while the Cluster's endpoint is not our balancer's.
pub const ENDPOINTS_AGREE: &str = "EndpointsAgree";
/// Its reason, and that of the Warning.
pub const ENDPOINTS_DIFFER: &str = "EndpointsDiffer";

/// One for each fact of an `Observation`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    Owner,
    Confirmation,
    HasMembers,
    UnheldSecret,
    Account,
    OfferedAccount,
    Zones,
    Network,
    Balancer,
    Adoptable,
    Operation,
    NextAttemptIsDue,
    AbsenceIsFinal,
}

#[derive(Debug)]
pub struct Observation {
    pub cluster: Arc<Stored<InfraCluster>>,
    /// False if `--watch-filter` leaves it to another manager.
    pub is_selected: bool,

    /// The Cluster that it belongs to, by owner reference or by label.
    pub owner: Fact<Option<Arc<Stored<Cluster>>>>,
    /// Known once the API server itself has shown the cluster as we have it. Fetching it also reads
    /// the owner anew, so a pause, a deletion or an endpoint that the cache has not seen counts too.
    pub confirmed_by_api_server: Fact<()>,
    /// True while any machine or pool of the cluster is left.
    pub has_members: Fact<bool>,

    /// A Secret that the cluster depends on, and that could still be deleted or left behind.
    pub unheld_secret: Fact<Option<String>>,
    /// The account that the cluster's credentials are for.
    pub account: Fact<Result<String, Report>>,
    /// The account that the credentials in a changed `identityRef` are for.
    pub offered_account: Fact<Result<String, Report>>,

    pub zones: Fact<Vec<Zone>>,
    /// The parts that the launch record's token made, unless they have ended.
    pub network: Fact<Vec<Part>>,
    /// The load balancer that the launch record's token made.
    pub balancer: Fact<Option<Balancer>>,
    /// A balancer that we made for this Cluster earlier, and that its endpoint still leads to.
    pub adoptable: Fact<Option<Balancer>>,
    /// How the operation in the launch record is going.
    pub operation: Fact<Operation>,
    pub next_attempt_is_due: Fact<bool>,
    /// True if we have waited so long that "not found" means gone.
    pub absence_is_final: Fact<bool>,

    /// A warning leaves nothing to observe, so its step says here that it has been taken.
    pub has_warned: bool,
}

impl Observation {
    pub fn new(cluster: Arc<Stored<InfraCluster>>, is_selected: bool) -> Self {
        Self {
            cluster,
            is_selected,
            owner: Fact::unknown(Need::Owner),
            confirmed_by_api_server: Fact::unknown(Need::Confirmation),
            has_members: Fact::unknown(Need::HasMembers),
            unheld_secret: Fact::unknown(Need::UnheldSecret),
            account: Fact::unknown(Need::Account),
            offered_account: Fact::unknown(Need::OfferedAccount),
            zones: Fact::unknown(Need::Zones),
            network: Fact::unknown(Need::Network),
            balancer: Fact::unknown(Need::Balancer),
            adoptable: Fact::unknown(Need::Adoptable),
            operation: Fact::unknown(Need::Operation),
            next_attempt_is_due: Fact::unknown(Need::NextAttemptIsDue),
            absence_is_final: Fact::unknown(Need::AbsenceIsFinal),
            has_warned: false,
        }
    }

    pub fn record(&self) -> Option<Record> {
        record(&self.cluster)
    }

    pub fn credentials(&self) -> Choice {
        credentials(&self.cluster)
    }

    pub fn owner(&self) -> Option<&Stored<Cluster>> {
        self.owner.known()?.as_deref()
    }

    /// What to tell the user, if we have a balancer and the Cluster's endpoint is another.
    pub fn endpoints_differ(&self) -> Option<String> {
        let ours = self.cluster.endpoint()?;
        let theirs = self.owner()?.endpoint()?;
        (self.record()?.balancer == BalancerIs::Ours && ours != theirs).then(|| {
            format!(
                "The Cluster's endpoint is {theirs}, and our load balancer is at {ours}. Machines \
                 join the balancer, so make sure that the Cluster's endpoint leads to it."
            )
        })
    }

    /// True if an earlier reconcile has told the user that the endpoints differ.
    pub fn shows_that_endpoints_differ(&self) -> bool {
        let conditions = self
            .cluster
            .status
            .as_ref()
            .and_then(|it| it.conditions.as_ref());
        conditions.is_some_and(|conditions| conditions.get(ENDPOINTS_AGREE).is_some())
    }
}

/// The launch record, unless it is missing or damaged.
pub fn record(cluster: &Stored<InfraCluster>) -> Option<Record> {
    Record::of(&NAMES, cluster).unwrap_or(None)
}

pub fn credentials(cluster: &Stored<InfraCluster>) -> Choice {
    credentials::choose(cluster, record(cluster).as_ref(), Some(cluster), None)
}
