//! The InfraCluster contract, top to bottom. The first clause that matches decides.
//!
//! Read `machine/plan.rs` first: this plan works in the same way. It makes the cluster's network,
//! if it has one, and then a load balancer, unless the cluster has an endpoint from elsewhere.

use capi_provider_runtime::capi::{Cluster, Endpoint, Object};
use capi_provider_runtime::launch::{BalancerIs, Operation, Record};
use capi_provider_runtime::reconcile::{self, Reason};

use super::balancer::{is_at_endpoint, is_externally_managed, loss};
use super::observation::{Need, Observation};
use crate::api::{InfraCluster, NAMES};
use crate::cloud::{Adapter, Balancer, Change, Conventions, Id, Part, State};
use crate::{credentials, reasons};

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    AddFinalizer,
    /// Keeps a credentials Secret from being deleted, or left behind in a move.
    HoldSecret {
        name: String,
    },
    /// Stores a launch record with a new token, and the finalizer, in one write.
    BeginRecord {
        account: String,
        balancer: BalancerIs,
    },
    /// Stores the adoptable balancer's token and address, and the finalizer, in one write.
    Adopt {
        account: String,
    },
    RewriteRecord(Record),
    ChangeNetwork {
        record: Record,
        change: Change,
    },
    CreateBalancer(Record),
    SetEndpoint(Endpoint),
    Warn(Warning),
    DeleteBalancer(Id<Balancer>),
    RemovePart(Id<Part>),
    RemoveFinalizer,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Warning {
    EndpointsDiffer,
    BalancerNotFound,
}

pub type Decision = reconcile::Decision<Step>;

/// `Err` means one thing: fetch this fact, and plan again.
pub type Plan = Result<Decision, Need>;

pub fn plan(seen: &Observation) -> Plan {
    let cluster = &seen.cluster;

    // [watch-filter]
    if !seen.is_selected {
        return Ok(Decision::Ignore);
    }

    // [externally-managed]
    if is_externally_managed(cluster) {
        return hand_over(seen);
    }

    // [cluster-pause]
    if is_paused(seen)? {
        return Ok(Decision::Paused);
    }

    if cluster.is_deleting() {
        return delete(seen);
    }

    if let Some(error) = cluster.unreadable() {
        let message = format!("{error}. Correct it, or delete the cluster.");
        return Ok(Decision::report(Reason::UNREADABLE, message));
    }

    // [cluster-owner] A label is enough to be paused by, but only an owner asks for infrastructure.
    let (Some(owner), Some(_)) = (seen.owner(), cluster.owner_name("Cluster")) else {
        let message = "No Cluster owns this yet. One must name it in spec.infrastructureRef.";
        return Ok(Decision::report(reasons::WAITING_FOR_CLUSTER, message));
    };

    let record = match Record::of(&NAMES, &**cluster) {
        Ok(record) => record,
        Err(damaged) => return Ok(Decision::Report(damaged)),
    };
    if let Some(step) = tend_credentials(seen)? {
        return Ok(Decision::Act(step));
    }

    // [cluster-finalizer] Nothing is made, and nothing is waited for, until the finalizer is stored.
    match (cluster.is_kept_by(NAMES.finalizer), record) {
        (true, Some(record)) => provision(seen, owner, record),
        (true, None) => begin(seen, owner),
        (false, Some(_)) => Ok(Decision::Act(Step::AddFinalizer)),
        // If the launch record is next anyway, the finalizer goes in the same write.
        (false, None) => match begin(seen, owner)? {
            both @ Decision::Act(_) => Ok(both),
            _ => Ok(Decision::Act(Step::AddFinalizer)),
        },
    }
}

fn is_paused(seen: &Observation) -> Result<bool, Need> {
    let owner = seen.owner.need()?;
    Ok(seen.cluster.is_paused() || owner.as_ref().is_some_and(|owner| owner.spec.paused))
}

/// Another system manages the cluster, so we leave it alone, with one exception. If it was ours
/// before, it has our finalizer, which that system would never remove. What we made is now theirs.
fn hand_over(seen: &Observation) -> Plan {
    if seen.cluster.is_deleting() && seen.cluster.is_kept_by(NAMES.finalizer) && !is_paused(seen)? {
        return Ok(Decision::Act(Step::RemoveFinalizer));
    }
    Ok(Decision::Ignore)
}

/// Whatever must be done about the cluster's credentials before they are used.
fn tend_credentials(seen: &Observation) -> Result<Option<Step>, Need> {
    // [secret-life]
    if let Some(name) = seen.unheld_secret.need()? {
        return Ok(Some(Step::HoldSecret { name: name.clone() }));
    }
    let Some(record) = seen.record() else {
        return Ok(None);
    };
    // [new-secret] A cluster that has nothing at the cloud is not tied to its account.
    let is_free = makes_nothing(seen, &record);
    let credentials = seen.credentials();
    if let Some(offered) = &credentials.offered
        && let Ok(account) = seen.offered_account.need()?
        && (*account == record.account || is_free)
    {
        return Ok(Some(Step::RewriteRecord(credentials::followed(
            &record, offered, account,
        ))));
    }
    // Nor does it mind if its Secret now holds another account's credentials.
    if is_free
        && !seen.cluster.is_deleting()
        && let Ok(account) = seen.account.need()?
        && *account != record.account
    {
        return Ok(Some(Step::RewriteRecord(credentials::followed(
            &record,
            &credentials.current,
            account,
        ))));
    }
    Ok(None)
}

fn makes_nothing(seen: &Observation, record: &Record) -> bool {
    record.balancer == BalancerIs::Absent && !Adapter::has_network(&seen.cluster.spec)
}

/// The cluster has no launch record yet. The record says whether the balancer is ours to make.
fn begin(seen: &Observation, owner: &Cluster) -> Plan {
    let cluster = &seen.cluster;
    let account = match seen.account.need()? {
        Ok(account) => account.clone(),
        Err(refused) => return Ok(Decision::Report(refused.clone())),
    };

    // [adopt] This object may be a new one, beside a Cluster that has been running for long.
    if may_adopt(seen) {
        if seen.adoptable.need()?.is_some() {
            return Ok(Decision::Act(Step::Adopt { account }));
        }
        // A list that lags may hide the balancer, so we wait. A cluster can be ready with no
        // record, if it has lost it or is older than records. That one need not wait, since it can
        // still adopt later, unless it would make a second network meanwhile.
        let can_adopt_later = cluster.was_provisioned() && !Adapter::has_network(&cluster.spec);
        if !can_adopt_later && !*seen.absence_is_final.need()? {
            let message = "Looking for a load balancer of ours at the Cluster's endpoint.";
            return Ok(Decision::report(Reason::PROVISIONING, message));
        }
    }

    // The cache may not show the Cluster's endpoint yet. If we took a new token now, we would make
    // a second network, and could never take the old one and its balancer back.
    seen.confirmed_by_api_server.need()?;

    // [own-endpoint] Core never overwrites an endpoint that the Cluster has, so nobody would ever
    // use a balancer that we made beside one.
    let has_endpoint = owner.endpoint().is_some() || cluster.endpoint().is_some();
    let balancer = match Adapter::HAS_LOAD_BALANCERS && cluster.allows_balancer() && !has_endpoint {
        true => BalancerIs::Ours,
        false => BalancerIs::Absent,
    };
    Ok(Decision::Act(Step::BeginRecord { account, balancer }))
}

/// Only the Cluster's present InfraCluster may take over what is at the Cluster's endpoint.
fn may_adopt(seen: &Observation) -> bool {
    let Some(owner) = seen.owner() else {
        return false;
    };
    Adapter::HAS_LOAD_BALANCERS
        && seen.cluster.allows_balancer()
        && owner.endpoint().is_some()
        && owner.spec.infrastructure_ref.to::<InfraCluster>() == Some(seen.cluster.name())
}

/// The cluster has its record and its finalizer.
fn provision(seen: &Observation, owner: &Cluster, record: Record) -> Plan {
    // A loss that we have reported is final. `loss` reads it back from our own condition.
    if let Some(message) = loss(&seen.cluster) {
        return Ok(Decision::report(reasons::GONE, message));
    }
    if let Some(decision) = await_operation(seen, &record)? {
        return Ok(decision);
    }

    // [adopt] The balancer may be in an account that `identityRef` has only now been corrected to.
    if makes_nothing(seen, &record) && may_adopt(seen) && seen.adoptable.need()?.is_some() {
        return Ok(Decision::Act(Step::Adopt {
            account: record.account,
        }));
    }

    // A balancer that is lost settles the matter, so it is checked before anything more is made.
    let has_endpoint = seen.cluster.endpoint().is_some();
    if record.balancer == BalancerIs::Ours
        && has_endpoint
        && let Some(trouble) = check_balancer(seen)?
    {
        return Ok(trouble);
    }

    if let Some(decision) = build_network(seen, owner, &record)? {
        return Ok(decision);
    }

    match record.balancer {
        BalancerIs::Ours if !has_endpoint => create_balancer(seen, owner, record),
        BalancerIs::Absent if !has_endpoint && owner.endpoint().is_none() => {
            let message = "Set spec.controlPlaneEndpoint, here or on the Cluster.";
            Ok(Decision::report(reasons::WAITING_FOR_ENDPOINT, message))
        }
        BalancerIs::Ours | BalancerIs::Absent => ready(seen),
    }
}

/// [operation] The cluster makes one thing at a time, so its record holds at most one operation.
fn await_operation(seen: &Observation, record: &Record) -> Result<Option<Decision>, Need> {
    if record.operation.is_none() {
        return Ok(None);
    }
    Ok(Some(match seen.operation.need()? {
        Operation::Pending => Decision::report(Reason::PROVISIONING, "The cloud is at work."),
        Operation::Failed(_) if *seen.next_attempt_is_due.need()? => {
            Decision::Act(Step::RewriteRecord(record.clone().next_attempt()))
        }
        Operation::Failed(cause) => Decision::report(
            reasons::OPERATION_FAILED,
            format!("An operation at the cloud failed: {cause}. This is tried again."),
        ),
        // The key stays the same. So if reads show nothing yet, a repeat makes nothing new.
        Operation::Succeeded | Operation::Unknown => {
            let mut record = record.clone();
            record.operation = None;
            Decision::Act(Step::RewriteRecord(record))
        }
    }))
}

/// [network] `None` once the network is complete, or if the cluster has none.
fn build_network(
    seen: &Observation,
    owner: &Cluster,
    record: &Record,
) -> Result<Option<Decision>, Need> {
    let parts = seen.network.need()?;
    if let Some(part) = parts.iter().find(|part| part.state != State::Running) {
        let message = format!("The {} {} is not ready yet.", part.kind, part.id);
        return Ok(Some(Decision::report(Reason::PROVISIONING, message)));
    }
    // A cluster that adopted may have a network, though its own spec asks for none.
    if !Adapter::has_network(&seen.cluster.spec)
        && parts.is_empty()
        && seen.cluster.network().is_empty()
    {
        return Ok(None);
    }
    let change = match Adapter::next_change(&seen.cluster.spec, seen.zones.need()?, parts) {
        Ok(Some(change)) => change,
        Ok(None) => return Ok(None),
        Err(cause) => {
            let message = format!("{cause}. The field cannot change: replace the cluster.");
            return Ok(Some(Decision::report(Reason::INVALID_SPEC, message)));
        }
    };

    // [lost-network] Machines were launched into the old part, so a new one would not mend them.
    let is_present = |id: &str| parts.iter().any(|part| *part.id == *id);
    if let Some(lost) = seen
        .cluster
        .network()
        .iter()
        .find(|part| !is_present(&part.id))
    {
        return missing(seen, &format!("{} {}", lost.kind, lost.id)).map(Some);
    }
    let record = record.clone();
    create(seen, owner, Step::ChangeNetwork { record, change }).map(Some)
}

/// [endpoint] The record says that the balancer is ours, and we have not stored its address yet.
fn create_balancer(seen: &Observation, owner: &Cluster, mut record: Record) -> Plan {
    match seen.balancer.need()? {
        Some(balancer) if balancer.endpoint.has_host() => {
            Ok(Decision::Act(Step::SetEndpoint(balancer.endpoint.clone())))
        }
        Some(_) => Ok(Decision::report(
            Reason::PROVISIONING,
            "The load balancer has no address yet.",
        )),
        None if owner.endpoint().is_none() => create(seen, owner, Step::CreateBalancer(record)),
        // [own-endpoint] The Cluster got an endpoint after we stored the record, so we make nothing.
        // But an earlier create may be on its way, and a record that says "absent" would leak it.
        None if *seen.absence_is_final.need()? => {
            record.balancer = BalancerIs::Absent;
            Ok(Decision::Act(Step::RewriteRecord(record)))
        }
        None => {
            let message =
                "The Cluster has an endpoint. Waiting out any create that is still on its way.";
            Ok(Decision::report(Reason::PROVISIONING, message))
        }
    }
}

/// [no-leak] The guard before any create. The machine's `launch` tells of the two races it closes.
fn create(seen: &Observation, owner: &Cluster, step: Step) -> Plan {
    seen.confirmed_by_api_server.need()?;
    if owner.is_deleting() {
        return Ok(Decision::report(
            reasons::WAITING_FOR_CLUSTER,
            "The Cluster is being deleted.",
        ));
    }
    Ok(Decision::Act(step))
}

/// `None` if the balancer runs, at its address.
fn check_balancer(seen: &Observation) -> Result<Option<Decision>, Need> {
    let Some(balancer) = seen.balancer.need()? else {
        return missing(seen, "load balancer").map(Some);
    };
    Ok(match &balancer.state {
        State::Running if is_at_endpoint(balancer, seen.owner(), &seen.cluster) => None,
        State::Pending => Some(Decision::report(
            Reason::PROVISIONING,
            "The load balancer is starting.",
        )),
        State::Stopped => Some(Decision::report(
            reasons::STOPPED,
            "The load balancer is stopped. Start it.",
        )),
        State::Other(state) => Some(Decision::report(
            reasons::UNKNOWN_STATE,
            format!("The load balancer is {state}. See the cloud."),
        )),
        // [lost-balancer] Cluster API would ignore a new address, so a new balancer is of no use.
        State::Running | State::Terminating | State::Terminated => Some(gone("load balancer")),
    })
}

/// Something that the cluster once had does not show.
fn missing(seen: &Observation, what: &str) -> Plan {
    if *seen.absence_is_final.need()? {
        return Ok(gone(what));
    }
    let message = format!("The cloud does not show the {what}. Looking again.");
    Ok(Decision::report(reasons::NOT_FOUND, message))
}

fn gone(what: &str) -> Decision {
    let message =
        format!("The {what} is gone, and a new one could not take its place. Replace the cluster.");
    Decision::report(reasons::GONE, message)
}

fn ready(seen: &Observation) -> Plan {
    // [failure-domains] They must go out in the same write of the status as `provisioned`.
    seen.zones.need()?;

    // The cluster still works with its old Secret, but new machines would get the one that does not.
    if seen.credentials().offered.is_some()
        && let Err(refused) = seen.offered_account.need()?
    {
        return Ok(Decision::Report(refused.clone()));
    }

    // [own-endpoint] The user may have pointed a name of their own at our balancer, so it stays.
    if seen.endpoints_differ().is_some() && !seen.shows_that_endpoints_differ() && !seen.has_warned
    {
        return Ok(Decision::Act(Step::Warn(Warning::EndpointsDiffer)));
    }
    Ok(Decision::report(
        Reason::READY,
        "The cluster's infrastructure is in place.",
    ))
}

/// [cluster-delete] Things go in the reverse of the order that they were made in.
fn delete(seen: &Observation) -> Plan {
    if !seen.cluster.is_kept_by(NAMES.finalizer) {
        return Ok(Decision::Ignore);
    }
    if let Some(step) = tend_credentials(seen)? {
        return Ok(Decision::Act(step));
    }
    if *seen.has_members.need()? {
        let message = "The cluster still has machines or pools. They must be deleted first.";
        return Ok(Decision::report(reasons::WAITING_FOR_MACHINES, message));
    }

    let record = match Record::of(&NAMES, &*seen.cluster) {
        Ok(Some(record)) => record,
        Ok(None) => return delete_unrecorded(seen),
        Err(damaged) => return Ok(Decision::Report(damaged)),
    };
    if makes_nothing(seen, &record) {
        return Ok(Decision::Act(Step::RemoveFinalizer));
    }
    if record.operation.is_some() && *seen.operation.need()? == Operation::Pending {
        let message = "The cloud is still making something. It is removed once it is there.";
        return Ok(Decision::report(reasons::DELETING, message));
    }
    if record.balancer == BalancerIs::Ours
        && let Some(decision) = delete_balancer(seen)?
    {
        return Ok(decision);
    }
    Ok(delete_network(seen)?.unwrap_or(Decision::Act(Step::RemoveFinalizer)))
}

/// It has made nothing, but it may have been deleted before it could take its balancer back.
/// Credentials that have never worked must not keep it for ever.
fn delete_unrecorded(seen: &Observation) -> Plan {
    if !may_adopt(seen) || !seen.cluster.is_on_api_server() {
        return Ok(Decision::Act(Step::RemoveFinalizer));
    }
    let will_pass = [Reason::CLOUD_UNAVAILABLE, Reason::THROTTLED];
    Ok(match seen.account.need()? {
        Ok(account) if seen.adoptable.need()?.is_some() => Decision::Act(Step::Adopt {
            account: account.clone(),
        }),
        Err(failed) if will_pass.contains(&failed.reason) => Decision::Report(failed.clone()),
        Ok(_) | Err(_) => Decision::Act(Step::RemoveFinalizer),
    })
}

/// `None` once we are sure that the balancer is gone.
fn delete_balancer(seen: &Observation) -> Result<Option<Decision>, Need> {
    Ok(match seen.balancer.need()? {
        Some(balancer) if balancer.state.is_live() => {
            // A pause for a move may not have reached the cache yet.
            seen.confirmed_by_api_server.need()?;
            Some(Decision::Act(Step::DeleteBalancer(balancer.id.clone())))
        }
        Some(balancer) if balancer.state == State::Terminating => Some(Decision::report(
            reasons::DELETING,
            "The load balancer is ending.",
        )),
        None if !*seen.absence_is_final.need()? => Some(waiting_out_creates()),
        // It had an address, and we find no trace of it. It may only have lost its tags.
        None if seen.cluster.endpoint().is_some() && !seen.has_warned => {
            Some(Decision::Act(Step::Warn(Warning::BalancerNotFound)))
        }
        Some(_) | None => None,
    })
}

/// `None` once we are sure that no part is left. A cluster that adopted may have parts, though
/// its own spec asks for none.
fn delete_network(seen: &Observation) -> Result<Option<Decision>, Need> {
    let parts = seen.network.need()?;
    if let Some(part) = parts.iter().find(|part| !part.state.is_live()) {
        let message = format!("The {} {} is ending.", part.kind, part.id);
        return Ok(Some(Decision::report(reasons::DELETING, message)));
    }
    if let Some(part) = Adapter::next_removal(parts) {
        seen.confirmed_by_api_server.need()?;
        return Ok(Some(Decision::Act(Step::RemovePart(part.id.clone()))));
    }
    // Unlike the one balancer, we cannot tell that we have seen every part that was asked for.
    if Adapter::has_network(&seen.cluster.spec) && !*seen.absence_is_final.need()? {
        return Ok(Some(waiting_out_creates()));
    }
    Ok(None)
}

fn waiting_out_creates() -> Decision {
    Decision::report(
        reasons::DELETING,
        "Waiting out any create that is still on its way.",
    )
}
