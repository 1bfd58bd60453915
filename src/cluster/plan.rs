//! The InfraCluster contract, top to bottom. The first clause that matches wins.
//!
//! A name in brackets is the clause's row in `docs/contract.md`. Each `?` asks for a fact that is not yet known.

use super::observe::{Need, Observation};
use crate::api::LAUNCH_ANNOTATION;
use crate::capi::{self, Cluster, Endpoint};
use crate::cloud::{HAS_LOAD_BALANCERS, State};
use crate::controller::{Object, Outcome, Reason, Record};

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Finish(Outcome),
    AddFinalizer,
    /// Adds the finalizer too.
    WriteRecord {
        account: String,
    },
    CreateBalancer(Record),
    SetEndpoint(Endpoint),
    DeleteBalancer(String),
    RemoveFinalizer,
}

type Plan<'a> = Result<Step, &'a Need>;

pub fn plan(seen: &Observation) -> Plan<'_> {
    let cluster = &*seen.cluster;
    // [watch-filter] [externally-managed]
    if !seen.selected || capi::is_externally_managed(cluster) {
        return Ok(Step::Finish(Outcome::Ignored));
    }
    // [cluster-pause]
    let owner = seen.owner.as_ref()?.as_deref().map(|owner| &owner.object);
    if capi::is_paused(cluster, owner) {
        return Ok(Step::Finish(Outcome::Paused));
    }
    let record = match Record::of(cluster) {
        Ok(record) => record,
        Err(damaged) => return Ok(Step::Finish(Outcome::Report(damaged))),
    };
    if cluster.is_deleting() {
        return delete(seen, record.is_some());
    }
    if let Some(error) = &cluster.unreadable {
        return report(Reason::Unreadable, format!("{error}. Correct it, or delete the cluster."));
    }
    // [cluster-owner]
    let Some(owner) = owner.filter(|_| capi::owner(cluster, "Cluster").is_some()) else {
        return report(
            Reason::WaitingForCluster,
            "No Cluster owns this yet. One must name it in spec.infrastructureRef.",
        );
    };
    // [cluster-finalizer] When nothing is awaited, it rides along with the record.
    if record.is_none() && cluster.endpoint().is_none() && HAS_LOAD_BALANCERS {
        return Ok(match seen.account.as_ref()? {
            Ok(account) => Step::WriteRecord { account: account.clone() },
            Err(_) if !cluster.has_our_finalizer() => Step::AddFinalizer,
            Err(problem) => Step::Finish(Outcome::Report(problem.clone())),
        });
    }
    if !cluster.has_our_finalizer() {
        return Ok(Step::AddFinalizer);
    }
    match record {
        None => users_endpoint(seen, owner),
        Some(record) if cluster.endpoint().is_none() => create(seen, record),
        Some(_) => follow(seen),
    }
}

/// [own-endpoint] An endpoint without a launch record is the user's.
fn users_endpoint<'a>(seen: &'a Observation, owner: &Cluster) -> Plan<'a> {
    if seen.cluster.endpoint().is_none() && owner.spec.control_plane_endpoint.host.is_none() {
        return report(Reason::WaitingForEndpoint, "Set spec.controlPlaneEndpoint, here or on the Cluster.");
    }
    ready(seen, "The endpoint is the user's own.")
}

/// [endpoint]
fn create(seen: &Observation, record: Record) -> Plan<'_> {
    if let Some(balancer) = seen.balancer.as_ref()? {
        return match balancer.endpoint.host {
            Some(_) => Ok(Step::SetEndpoint(balancer.endpoint.clone())),
            None => report(Reason::Provisioning, "The load balancer has no address yet."),
        };
    }
    seen.fresh.as_ref()?;
    Ok(Step::CreateBalancer(record))
}

fn follow(seen: &Observation) -> Plan<'_> {
    // [lost-balancer] Cluster API would ignore a new address, so a new balancer would serve nobody.
    let lost = || {
        let fix = format!(
            "Replace the cluster; or serve the endpoint yourself, and remove the annotation {LAUNCH_ANNOTATION}"
        );
        report(Reason::Gone, format!("The load balancer no longer exists. {fix}."))
    };
    if super::is_lost(&seen.cluster) {
        return lost();
    }
    match seen.balancer.as_ref()?.as_ref().map(|balancer| &balancer.state) {
        Some(State::Running) => ready(seen, "The load balancer is running."),
        Some(State::Pending) => report(Reason::Provisioning, "The load balancer is starting."),
        Some(State::Terminating | State::Terminated) => lost(),
        Some(state) => report(Reason::UnknownState, format!("The load balancer is {state:?}. See the cloud.")),
        None if *seen.absence_is_final.as_ref()? => lost(),
        None => report(Reason::NotFound, "The cloud does not show the load balancer. Looking again."),
    }
}

/// [failure-domains] They go out in the same status write as `provisioned`.
fn ready<'a>(seen: &'a Observation, message: &str) -> Plan<'a> {
    seen.zones.as_ref()?;
    report(Reason::Ready, message)
}

/// [cluster-delete]
fn delete(seen: &Observation, has_record: bool) -> Plan<'_> {
    if !seen.cluster.has_our_finalizer() {
        return Ok(Step::Finish(Outcome::Ignored));
    }
    if *seen.has_machines.as_ref()? {
        return report(Reason::WaitingForMachines, "The cluster still has AcmeMachines. They must be deleted first.");
    }
    if !has_record {
        return Ok(Step::RemoveFinalizer);
    }
    match seen.balancer.as_ref()? {
        Some(balancer) if balancer.state.is_live() => {
            seen.fresh.as_ref().map(|()| Step::DeleteBalancer(balancer.id.clone()))
        }
        Some(balancer) if balancer.state == State::Terminating => {
            report(Reason::Deleting, "The load balancer is ending.")
        }
        None if !*seen.absence_is_final.as_ref()? => report(
            Reason::Deleting,
            "The cloud shows no load balancer. Waiting out any create that is still on its way.",
        ),
        _ => Ok(Step::RemoveFinalizer),
    }
}

fn report<'a>(reason: Reason, message: impl Into<String>) -> Plan<'a> {
    Ok(Step::Finish(Outcome::Report(reason.because(message))))
}
