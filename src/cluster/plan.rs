//! The InfraCluster contract, top to bottom. The first clause that matches wins.
//!
//! A name in brackets is the clause's row in `docs/contract.md`. Each `?` asks for a fact that is not yet known.

use kube::ResourceExt;

use super::observe::{Need, Observation};
use crate::capi::{self, Cluster, Endpoint};
use crate::cloud::{HAS_LOAD_BALANCERS, State};
use crate::controller::{Halt, Object, Outcome, Record, report};

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    AddFinalizer,
    /// For this account. It adds the finalizer too.
    WriteRecord(String),
    CreateBalancer(Record),
    SetEndpoint(Endpoint),
    DeleteBalancer(String),
    RemoveFinalizer,
}

pub type Plan = Result<Step, Halt<Need>>;

pub fn plan(seen: &Observation) -> Plan {
    let cluster = &*seen.cluster;
    // [watch-filter] [externally-managed]
    if !seen.selected
        || cluster
            .annotations()
            .contains_key(capi::MANAGED_BY_ANNOTATION)
    {
        return Err(Halt::Finish(Outcome::Ignored));
    }
    // [cluster-pause]
    let owner = seen.owner.as_ref()?.as_deref().map(|owner| &owner.object);
    if capi::is_paused(cluster, owner) {
        return Err(Halt::Finish(Outcome::Paused));
    }
    if cluster.is_deleting() {
        return delete(seen);
    }
    if let Some(error) = &cluster.unreadable {
        report!(Unreadable, "{error}. Correct it, or delete the cluster.");
    }
    // [cluster-owner]
    let Some(owner) = owner.filter(|_| capi::owner(cluster, "Cluster").is_some()) else {
        report!(
            WaitingForCluster,
            "No Cluster owns this yet. One must name it in spec.infrastructureRef."
        );
    };
    // [cluster-finalizer] It comes before all else. When the credentials work, it rides along with the record.
    let record = Record::of(cluster)?;
    let needs_record = HAS_LOAD_BALANCERS && record.is_none() && cluster.endpoint().is_none();
    if !cluster.has_our_finalizer()
        && (!needs_record || matches!(seen.account, Err(Halt::Finish(_))))
    {
        return Ok(Step::AddFinalizer);
    }
    match (record, cluster.endpoint()) {
        _ if needs_record => Ok(Step::WriteRecord(seen.account.clone()?)),
        (Some(record), None) => create(seen, owner, record),
        (Some(_), Some(_)) => follow(seen),
        // [own-endpoint] An endpoint without a launch record is the user's.
        (None, None) if owner.spec.control_plane_endpoint.host.is_none() => {
            report!(
                WaitingForEndpoint,
                "Set spec.controlPlaneEndpoint, here or on the Cluster."
            )
        }
        (None, _) => ready(seen, "The endpoint is the user's own."),
    }
}

/// [endpoint]
fn create(seen: &Observation, owner: &Cluster, record: Record) -> Plan {
    match seen.balancer.as_ref()? {
        Some(balancer) if balancer.endpoint.host.is_some() => {
            Ok(Step::SetEndpoint(balancer.endpoint.clone()))
        }
        Some(_) => report!(Provisioning, "The load balancer has no address yet."),
        // A delete that is under way ignores a new finalizer. Core marks the Cluster before it starts one.
        None if owner.is_deleting() => report!(WaitingForCluster, "The Cluster is being deleted."),
        None => seen.fresh.clone().map(|()| Step::CreateBalancer(record)),
    }
}

fn follow(seen: &Observation) -> Plan {
    let balancer = if super::is_lost(&seen.cluster) {
        &None
    } else {
        seen.balancer.as_ref()?
    };
    let is_at_endpoint = balancer.as_ref().map(|found| &found.endpoint) == seen.cluster.endpoint();
    match balancer.as_ref().map(|balancer| &balancer.state) {
        Some(State::Running) if is_at_endpoint => ready(seen, "The load balancer is running."),
        Some(State::Pending) => report!(Provisioning, "The load balancer is starting."),
        Some(State::Other(state)) => {
            report!(UnknownState, "The load balancer is {state}. See the cloud.")
        }
        Some(State::Stopped) => report!(Stopped, "The load balancer is stopped. Start it."),
        None if !super::is_lost(&seen.cluster) && !*seen.absence_is_final.as_ref()? => {
            report!(
                NotFound,
                "The cloud does not show the load balancer. Looking again."
            )
        }
        // [lost-balancer] Cluster API would ignore a new address, so a balancer at any other serves nobody.
        _ => report!(
            Gone,
            "The load balancer is gone, and its address cannot change. Replace the cluster."
        ),
    }
}

/// [failure-domains] They go out in the same status write as `provisioned`.
fn ready(seen: &Observation, message: &str) -> Plan {
    seen.zones.as_ref()?;
    report!(Ready, "{message}")
}

/// [cluster-delete]
fn delete(seen: &Observation) -> Plan {
    if !seen.cluster.has_our_finalizer() {
        return Err(Halt::Finish(Outcome::Ignored));
    }
    if *seen.has_machines.as_ref()? {
        report!(
            WaitingForMachines,
            "The cluster still has AcmeMachines. They must be deleted first."
        );
    }
    if Record::of(&*seen.cluster)?.is_none() {
        return Ok(Step::RemoveFinalizer);
    }
    match seen.balancer.as_ref()? {
        Some(found) if found.state.is_live() => seen
            .fresh
            .clone()
            .map(|()| Step::DeleteBalancer(found.id.clone())),
        Some(found) if found.state == State::Terminating => {
            report!(Deleting, "The load balancer is ending.")
        }
        None if !*seen.absence_is_final.as_ref()? => {
            report!(Deleting, "Waiting out any create still on its way.")
        }
        _ => Ok(Step::RemoveFinalizer),
    }
}
