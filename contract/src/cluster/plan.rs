//! The InfraCluster contract, top to bottom. The first clause that matches decides.
//!
//! Read `machine/plan.rs` first: this plan works in the same way. It makes the cluster's network,
//! if it has one, and then a load balancer, unless the cluster has an endpoint from elsewhere.

use capi_provider_runtime::capi::{Cluster, Endpoint, Object};
use capi_provider_runtime::launch::{BalancerIs, Failure, Record};
use capi_provider_runtime::reconcile::{Decision, Reason};
use kube::core::object::HasSpec;

use super::balancer::is_externally_managed;
use super::observation::{ENDPOINTS_DIFFER, Need, Observation};
use crate::api::InfraCluster;
use crate::cloud::{Balancer, Cloud, Conventions, Part, State};
use crate::lifecycle::{self, Chore, Claiming, Ending, Making, Sought, Wait};
use crate::reasons;

#[derive(Clone, Debug, PartialEq)]
pub enum Step<Change> {
    Chore(Chore),
    /// Stores a record that has an old balancer's token, with its address and the finalizer, in one
    /// write. A record that has a balancer, on an object with no endpoint, means "still to be made".
    Adopt {
        record: Record,
        endpoint: Endpoint,
    },
    ChangeNetwork {
        record: Record,
        change: Change,
        unfinished: Option<Part>,
    },
    CreateBalancer {
        record: Record,
        network: Vec<Part>,
        unfinished: Option<Balancer>,
    },
    SetEndpoint(Endpoint),
    DeleteBalancer(Balancer),
    RemovePart(Part),
}

impl<Change> From<Chore> for Step<Change> {
    fn from(chore: Chore) -> Self {
        Self::Chore(chore)
    }
}

/// `Err` means one thing: fetch this fact, and plan again.
pub type Plan<C> = Result<Decision<Step<<C as Conventions>::Change>>, Need>;

/// A part of the plan. `None` means that it has nothing to say, and the plan goes on.
type Clause<C> = Result<Option<Decision<Step<<C as Conventions>::Change>>>, Need>;

const REPLACE: &str = "A new one could not take its place. Replace the cluster.";

pub fn plan<C: Cloud>(seen: &Observation<C>) -> Plan<C> {
    let life = &seen.life;
    let cluster = &life.object;

    // [externally-managed] We leave it alone, with one exception. If it was ours before, it has our
    // finalizer, which the other system would never remove. What we made is now theirs.
    if is_externally_managed(&**cluster) {
        if cluster.is_deleting() && life.has_finalizer() && !life.is_paused() {
            return Ok(Decision::act(Chore::RemoveFinalizer));
        }
        return Ok(Decision::Ignore);
    }

    // [cluster-pause]
    if life.is_paused() {
        return Ok(Decision::Paused);
    }

    if cluster.is_deleting() {
        // [addresses] However the deletion ends, the endpoint's address is released last.
        return Ok(match delete(seen)? {
            last @ Decision::Act(Step::Chore(Chore::RemoveFinalizer)) => {
                lifecycle::release_addresses(life)?.map_or(last, Decision::widen)
            }
            decision => decision,
        });
    }

    if let Some(error) = cluster.unreadable() {
        let message = format!("{error}. Correct it, or delete the cluster.");
        return Ok(Decision::report(Reason::UNREADABLE, message));
    }

    // [cluster-owner] A label is enough to be paused by, but only an owner asks for infrastructure.
    let (Some(owner), Some(_)) = (&life.cluster, cluster.owner_name("Cluster")) else {
        let message = "No Cluster owns this yet. One must name it in spec.infrastructureRef.";
        return Ok(Decision::report(reasons::WAITING_FOR_CLUSTER, message));
    };

    let record = match &life.stored_record {
        Ok(record) => record,
        Err(damaged) => return Ok(Decision::Report(damaged.clone())),
    };
    // It comes before the finalizer, which would keep this object until the machines are gone.
    if record.is_none()
        && let Some(refusal) = refuse_other_scope(seen)?
    {
        return Ok(refusal);
    }
    if let Some(chore) = lifecycle::tend_credentials(life, seen.makes_nothing())? {
        return Ok(Decision::act(chore));
    }

    // [cluster-finalizer] Nothing is made, and nothing is waited for, until the finalizer is stored.
    match (life.has_finalizer(), record) {
        (true, Some(record)) => provision(seen, owner, record),
        (true, None) => begin(seen, owner),
        (false, Some(_)) => Ok(Decision::act(Chore::AddFinalizer)),
        // If the launch record is next anyway, the finalizer goes in the same write.
        (false, None) => match begin(seen, owner)? {
            both @ Decision::Act(_) => Ok(both),
            _ => Ok(Decision::act(Chore::AddFinalizer)),
        },
    }
}

/// [one-scope] An InfraCluster cannot change its region, but it can be made again with another.
fn refuse_other_scope<C: Cloud>(seen: &Observation<C>) -> Clause<C> {
    let named = |scope: &Option<String>| {
        scope
            .as_deref()
            .or(C::DEFAULT_SCOPE)
            .unwrap_or("the default")
            .to_owned()
    };
    let ours = named(&C::scope(seen.life.object.spec()));
    let mut theirs = seen.scopes_of_members.need()?.iter().map(named);
    Ok(theirs.find(|theirs| *theirs != ours).map(|theirs| {
        let message = format!(
            "This asks for the region or project {ours}, and the cluster's machines are in \
             {theirs}. Delete this object, and make it again with {theirs}."
        );
        Decision::report(Reason::INVALID_SPEC, message)
    }))
}

/// The cluster has no launch record yet. The record says whether the balancer is ours to make.
fn begin<C: Cloud>(seen: &Observation<C>, owner: &Cluster) -> Plan<C> {
    let life = &seen.life;
    let cluster = &life.object;
    let mut record = match life.account.need()? {
        Ok(account) => life.new_record(account),
        Err(refused) => return Ok(Decision::Report(refused.clone())),
    };

    // [adopt] This object may be a new one, beside a Cluster that has been running for long.
    if let Some(step) = adopt_balancer(seen, &record)? {
        return Ok(Decision::Act(step));
    }
    // A list that lags may hide the balancer, so we wait. A cluster can be ready with no record, if
    // it has lost it or is older than records. That one need not wait, since it can still adopt
    // later, unless it has a network, which ties it to its token.
    let can_adopt_later = cluster.was_provisioned() && !C::has_network(cluster.spec());
    if seen.may_adopt()
        && owner.endpoint().is_some()
        && !can_adopt_later
        && !life.is_over(Wait::Absence("old load balancer".into()))?
    {
        let message = "Looking for a load balancer of ours at the Cluster's endpoint.";
        return Ok(Decision::report(Reason::PROVISIONING, message));
    }

    // The cache may not show the Cluster's endpoint yet. If we took a new token now, we would make
    // a second network, and could never take the old one and its balancer back.
    life.read_past_caches.need()?;
    if let Some(recovered) = recover_from_network(seen, &record)? {
        record = recovered;
    }

    // [own-endpoint] Core never overwrites an endpoint that the Cluster has, so nobody would ever
    // use a balancer that we made beside one.
    let has_endpoint = owner.endpoint().is_some() || cluster.endpoint().is_some();
    if !seen.may_have_balancer() || has_endpoint {
        record.balancer = BalancerIs::Absent;
    }
    Ok(Decision::act(Chore::StoreRecord(record)))
}

/// [adopt] Takes over the balancer that we once made at the cluster's endpoint, and with its token, its network.
fn adopt_balancer<C: Cloud>(
    seen: &Observation<C>,
    new: &Record,
) -> Result<Option<Step<C::Change>>, Need> {
    if seen.may_adopt()
        && let Some(balancer) = seen.adoptable.need()?
        && let Some(mark) = &balancer.mark
    {
        return Ok(Some(Step::Adopt {
            record: new.clone().adopting(&*seen.life.object, mark),
            endpoint: balancer.endpoint.clone(),
        }));
    }
    Ok(None)
}

/// [lost-record] The status names the network's parts, and their marks have the token.
fn recover_from_network<C: Cloud>(
    seen: &Observation<C>,
    new: &Record,
) -> Result<Option<Record>, Need> {
    let life = &seen.life;
    let cluster_name = life.cluster_name.as_deref().unwrap_or_default();
    let mut marks = seen
        .named_parts
        .need()?
        .iter()
        .filter_map(|it| it.mark.as_ref());
    let mark =
        marks.find(|it| it.names_cluster(life.object.ns(), cluster_name) && Record::can_adopt(it));
    Ok(mark.map(|mark| new.clone().adopting(&*life.object, mark)))
}

/// The cluster has its record and its finalizer.
fn provision<C: Cloud>(seen: &Observation<C>, owner: &Cluster, record: &Record) -> Plan<C> {
    if let Some(failure) = lifecycle::failure(&seen.life) {
        return Ok(Decision::Report(failure));
    }

    // [adopt] The balancer may be in an account that `identityRef` has only now been corrected to.
    if seen.makes_nothing()
        && let Some(step) = adopt_balancer(seen, &seen.life.new_record(&record.account))?
    {
        return Ok(Decision::Act(step));
    }

    // A balancer that is lost settles the matter, so it is checked before anything more is made.
    let has_endpoint = seen.life.object.endpoint().is_some();
    if record.balancer == BalancerIs::Ours
        && has_endpoint
        && let Some(trouble) = check_balancer(seen)?
    {
        return Ok(trouble);
    }

    if let Some(decision) = build_network(seen, owner, record)? {
        return Ok(decision);
    }

    match record.balancer {
        BalancerIs::Ours if !has_endpoint => create_balancer(seen, owner, record),
        BalancerIs::Absent if !has_endpoint && owner.endpoint().is_none() => {
            claim_endpoint(seen, owner)
        }
        BalancerIs::Ours | BalancerIs::Absent => ready(seen),
    }
}

/// [addresses] With no balancer, the endpoint is an address that the control plane holds by itself, as with kube-vip.
fn claim_endpoint<C: Cloud>(seen: &Observation<C>, owner: &Cluster) -> Plan<C> {
    let address = match lifecycle::claim_addresses(&seen.life)? {
        Claiming::Done(addresses) => addresses.first().copied(),
        Claiming::Meanwhile(meanwhile) => return Ok(meanwhile.widen()),
    };
    let Some(address) = address else {
        let message = "Set spec.controlPlaneEndpoint, here or on the Cluster.";
        return Ok(Decision::report(reasons::WAITING_FOR_ENDPOINT, message));
    };
    let chosen = seen
        .life
        .object
        .control_plane_endpoint()
        .and_then(|it| it.port);
    let api_server_port = owner.spec.cluster_network.api_server_port.unwrap_or(6443);
    Ok(Decision::Act(Step::SetEndpoint(Endpoint {
        host: Some(address.ip.to_string()),
        port: chosen.or(Some(api_server_port.into())),
    })))
}

/// [network] `None` once the network is complete, or if the cluster has none.
fn build_network<C: Cloud>(seen: &Observation<C>, owner: &Cluster, record: &Record) -> Clause<C> {
    let (life, cluster) = (&seen.life, &seen.life.object);
    let parts = seen.network.need()?;
    if !seen.has_network()? {
        return Ok(None);
    }
    if !parts.is_empty()
        && let Some(note) = lifecycle::note_sighting(life, |record, _| record, None)?
    {
        return Ok(Some(note.widen()));
    }

    // [lost-network] Machines were launched into the old part, so a new one would not mend them.
    let is_present = |id: &str| parts.iter().any(|part| *part.id == *id);
    if let Some(lost) = cluster.network().iter().find(|it| !is_present(&it.id)) {
        if let Some(part) = unmarked_part(seen)? {
            let report = lifecycle::at_other_cloud(life, "network");
            return Ok(Some(Decision::Report(
                report.unwrap_or(lifecycle::unmarked(part)),
            )));
        }
        let what = format!("{} {}", lost.kind, lost.id);
        return Ok(Some(lifecycle::missing(life, &what, REPLACE)?.widen()));
    }

    // The parts are made one at a time, so any that does not run is the one in the making.
    let (running, others): (Vec<_>, Vec<_>) = parts
        .iter()
        .cloned()
        .partition(|it| it.state == State::Running);
    let change = match C::next_change(cluster.spec(), seen.zones.need()?, &running) {
        Ok(Some(change)) => change,
        Ok(None) => return Ok(None),
        Err(cause) => {
            let message = format!("{cause}. The field cannot change: replace the cluster.");
            return Ok(Some(Decision::report(Reason::INVALID_SPEC, message)));
        }
    };
    let found = Ok::<_, Need>(&others);
    Ok(Some(
        match lifecycle::making(life, record, "network", found, true)? {
            Making::Create(unfinished) => {
                let (record, unfinished) = (record.clone(), unfinished.cloned());
                create(
                    seen,
                    owner,
                    Step::ChangeNetwork {
                        record,
                        change,
                        unfinished,
                    },
                )?
            }
            Making::Discard(wreck) => Decision::Act(Step::RemovePart(wreck.clone())),
            Making::Made(part) => {
                let message = format!("The {} {} is not ready yet.", part.kind, part.id);
                Decision::report(Reason::PROVISIONING, message)
            }
            Making::Meanwhile(decision) => decision.widen(),
        },
    ))
}

/// A live part that the status names, and that has lost its mark.
fn unmarked_part<C: Cloud>(seen: &Observation<C>) -> Result<Option<&Part>, Need> {
    let is_unmarked = |part: &&Part| part.mark.as_ref().is_none_or(|it| it.token.is_empty());
    let mut parts = seen.named_parts.need()?.iter();
    Ok(parts.find(|part| part.state.is_live() && is_unmarked(part)))
}

/// [endpoint] The record says that the balancer is ours, and we have not stored its address yet.
fn create_balancer<C: Cloud>(seen: &Observation<C>, owner: &Cluster, record: &Record) -> Plan<C> {
    let life = &seen.life;
    let is_sent = seen
        .history
        .has_taken(|it| matches!(it, Step::CreateBalancer { .. }));
    let wait = |message| Ok(Decision::report(Reason::PROVISIONING, message));
    let unfinished =
        match lifecycle::making(life, record, Balancer::KIND, seen.balancers.need(), is_sent)? {
            Making::Create(unfinished) => unfinished.cloned(),
            Making::Discard(wreck) => {
                return Ok(Decision::Act(Step::DeleteBalancer(wreck.clone())));
            }
            Making::Meanwhile(decision) => return Ok(decision.widen()),
            Making::Made(made) if made.endpoint.has_host() => {
                return Ok(Decision::Act(Step::SetEndpoint(made.endpoint.clone())));
            }
            Making::Made(made) if !made.state.is_live() => return lost_balancer(seen),
            Making::Made(_) => return wait("The load balancer has no address yet."),
        };

    // [own-endpoint] The Cluster got an endpoint after we stored the record, so we make nothing.
    // But an earlier create may be on its way, and a record that says "absent" would leak it.
    let mut record = record.clone();
    if owner.endpoint().is_some() && unfinished.is_none() {
        if !life.is_over(Wait::Create(Balancer::KIND.into()))? {
            return wait(
                "The Cluster has an endpoint. Waiting out any create that is still on its way.",
            );
        }
        record.balancer = BalancerIs::Absent;
        return Ok(Decision::act(Chore::StoreRecord(record)));
    }
    let network = seen.network.need()?.clone();
    create(
        seen,
        owner,
        Step::CreateBalancer {
            record,
            network,
            unfinished,
        },
    )
}

/// [no-leak] The guard before any create. The machine's `launch` tells of the two races it closes.
fn create<C: Cloud>(seen: &Observation<C>, owner: &Cluster, step: Step<C::Change>) -> Plan<C> {
    seen.life.read_past_caches.need()?;
    if owner.is_deleting() {
        let message = "The Cluster is being deleted.";
        return Ok(Decision::report(reasons::WAITING_FOR_CLUSTER, message));
    }
    Ok(Decision::Act(step))
}

/// `None` if the balancer runs, at its address.
fn check_balancer<C: Cloud>(seen: &Observation<C>) -> Clause<C> {
    let life = &seen.life;
    let Some(balancer) = seen.balancer_at_endpoint()? else {
        return Ok(Some(
            lifecycle::missing(life, Balancer::KIND, REPLACE)?.widen(),
        ));
    };
    if let Some(note) = lifecycle::note_sighting(life, |record, _| record, None)? {
        return Ok(Some(note.widen()));
    }
    Ok(Some(match &balancer.state {
        State::Running => return Ok(None),
        State::Pending | State::Unfinished => {
            Decision::report(Reason::PROVISIONING, "The load balancer is starting.")
        }
        State::Stopped => {
            Decision::report(reasons::STOPPED, "The load balancer is stopped. Start it.")
        }
        State::Other(state) => Decision::report(
            reasons::UNKNOWN_STATE,
            format!("The load balancer is {state}. See the cloud."),
        ),
        State::Terminating | State::Terminated => lost_balancer(seen)?,
    }))
}

/// [lost-balancer] Cluster API would ignore a new address, so a new balancer is of no use.
fn lost_balancer<C: Cloud>(seen: &Observation<C>) -> Plan<C> {
    let message = format!("The load balancer is gone. {REPLACE}");
    Ok(lifecycle::fail(&seen.life, Failure::Gone(message))?.widen())
}

fn ready<C: Cloud>(seen: &Observation<C>) -> Plan<C> {
    // [failure-domains] They must go out in the same write of the status as `provisioned`.
    seen.zones.need()?;

    // The cluster still works with its old Secret, but new machines would get the one that does not.
    if let Some(Err(refused)) = seen.life.offered_account.need()? {
        return Ok(Decision::Report(refused.clone()));
    }

    // [own-endpoint] The user may have pointed a name of their own at our balancer, so it stays.
    if let Some(message) = seen.endpoints_differ()
        && !seen.shows_that_endpoints_differ()
        && !seen.has_warned()
    {
        return Ok(Decision::act(Chore::Warn(
            ENDPOINTS_DIFFER.because(message),
        )));
    }
    Ok(Decision::report(
        Reason::READY,
        "The cluster's infrastructure is in place.",
    ))
}

/// [cluster-delete] Things go in the reverse of the order that they were made in.
fn delete<C: Cloud>(seen: &Observation<C>) -> Plan<C> {
    let life = &seen.life;
    if !life.has_finalizer() {
        return Ok(Decision::Ignore);
    }
    if let Some(chore) = lifecycle::tend_credentials(life, seen.makes_nothing())? {
        return Ok(Decision::act(chore));
    }
    if *seen.has_members.need()? {
        let message = "The cluster still has machines or pools. They must be deleted first.";
        return Ok(Decision::report(reasons::WAITING_FOR_MACHINES, message));
    }

    let record = match &life.stored_record {
        Ok(Some(record)) => record,
        Ok(None) => return delete_unrecorded(seen),
        Err(damaged) => return Ok(Decision::Report(damaged.clone())),
    };
    if seen.makes_nothing() {
        return Ok(Decision::act(Chore::RemoveFinalizer));
    }
    let has_balancer = record.balancer == BalancerIs::Ours;
    if has_balancer && let Some(decision) = delete_balancer(seen)? {
        return Ok(decision);
    }
    if let Some(decision) = delete_network(seen)? {
        return Ok(decision);
    }

    // It had an address, and we have found no trace of it. It may only have lost its tags.
    if has_balancer
        && let Some(endpoint) = life.object.endpoint()
        && !seen.has_seen_balancer
        && !seen.has_warned()
    {
        return Ok(Decision::act(Chore::Warn(reasons::NOT_FOUND.because(
            format!(
                "No load balancer is marked as this cluster's. If the one at {endpoint} is still \
             there, with its tags removed, delete it yourself."
            ),
        ))));
    }
    Ok(Decision::act(Chore::RemoveFinalizer))
}

/// It may have lost its record, or have been deleted before it could take its balancer back.
fn delete_unrecorded<C: Cloud>(seen: &Observation<C>) -> Plan<C> {
    let life = &seen.life;
    let recover = |new: Record| {
        if let Some(Step::Adopt { record, .. }) = adopt_balancer(seen, &new)? {
            return Ok(Some(record));
        }
        if let Some(recovered) = recover_from_network(seen, &new)? {
            return Ok(Some(recovered));
        }
        let has_made = !seen.balancers.need()?.is_empty()
            || !seen.network.need()?.is_empty()
            || !seen.named_parts.need()?.is_empty();
        Ok::<_, Need>(has_made.then_some(new))
    };
    let has_answered = seen.may_adopt() || !life.object.network().is_empty();
    let is_worth_waiting = |reason| has_answered && lifecycle::OUTAGES.contains(&reason);
    let recovered = lifecycle::recover_for_deletion(life, is_worth_waiting, recover)?;
    Ok(recovered
        .unwrap_or(Decision::act(Chore::RemoveFinalizer))
        .widen())
}

/// `None` once we are sure that the balancer is gone.
fn delete_balancer<C: Cloud>(seen: &Observation<C>) -> Clause<C> {
    let sought = match (seen.life.object.endpoint(), seen.balancer_at_endpoint()?) {
        (_, Some(_)) => Sought::NamedAndFound,
        (Some(_), None) => Sought::NamedAndMissing,
        (None, None) => Sought::Unnamed,
    };
    Ok(
        match lifecycle::ending(&seen.life, Balancer::KIND, seen.balancers.need()?, sought)? {
            Ending::End(balancer) => Some(Decision::Act(Step::DeleteBalancer(balancer.clone()))),
            Ending::Wait(report) => Some(Decision::Report(report)),
            Ending::Over => None,
        },
    )
}

/// `None` once we are sure that no part is left.
fn delete_network<C: Cloud>(seen: &Observation<C>) -> Clause<C> {
    let parts = seen.network.need()?;
    if !seen.has_network()? {
        return Ok(None);
    }
    // [ownership] The others may depend on it, or it on them, so none goes until it is settled.
    if lifecycle::at_other_cloud(&seen.life, "network").is_none()
        && let Some(part) = unmarked_part(seen)?
    {
        return Ok(Some(Decision::Report(lifecycle::unmarked(part))));
    }
    // They go one at a time. Unlike the one balancer, we cannot tell that we have seen every part that was asked for.
    let next = parts
        .iter()
        .find(|it| !it.state.is_live())
        .or(C::next_removal(parts));
    let next = next.map_or(&[][..], std::slice::from_ref);
    Ok(
        match lifecycle::ending(&seen.life, "network", next, Sought::Unnamed)? {
            Ending::End(part) => Some(Decision::Act(Step::RemovePart(part.clone()))),
            Ending::Wait(report) => Some(Decision::Report(report)),
            Ending::Over => None,
        },
    )
}
