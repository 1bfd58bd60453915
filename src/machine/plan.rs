//! The InfraMachine contract, top to bottom. The first clause that matches decides.
//!
//! Each `.need()?` gives a fact, or has it fetched and the plan run again. After each step the plan
//! runs again too, so it only ever says what comes *next*. A name in brackets is the clause's row
//! in the reference provider's `docs/contract.md`.

use capi_provider_runtime::capi::{Cluster, Object};
use capi_provider_runtime::launch::{Operation, Record};
use capi_provider_runtime::reconcile::{self, Reason};

use super::observation::{Need, Observation};
use crate::api::NAMES;
use crate::cloud::{Adapter, Balancer, Conventions, Group, Id, Instance, State};
use crate::{bootstrap, cluster, credentials, reasons};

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
    },
    RewriteRecord(Record),
    Launch(Record),
    SetProviderId(String),
    Register {
        balancer: Id<Balancer>,
        instance: Id<Instance>,
    },
    Deregister {
        balancer: Id<Balancer>,
        instance: Id<Instance>,
    },
    /// Applies the spec's mutable fields to the instance.
    Update,
    Terminate(Id<Instance>),
    RemoveMember {
        group: Id<Group>,
        instance: Id<Instance>,
    },
    /// Tells the user of an instance that we must leave running.
    WarnOfUnmarked(Id<Instance>),
    /// Removes whatever else was made with this token.
    CleanUp {
        token: String,
    },
    RemoveFinalizer,
}

pub type Decision = reconcile::Decision<Step>;

/// `Err` means one thing: fetch this fact, and plan again.
pub type Plan = Result<Decision, Need>;

pub fn plan(seen: &Observation) -> Plan {
    let machine = &seen.machine;

    // [watch-filter]
    if !seen.is_selected {
        return Ok(Decision::Ignore);
    }

    // [pause] It comes before deletion, because `clusterctl move` deletes what it has copied.
    let relatives = seen.relatives.need()?;
    if machine.is_paused() || relatives.cluster.as_ref().is_some_and(|it| it.spec.paused) {
        return Ok(Decision::Paused);
    }

    if machine.is_deleting() {
        return delete(seen);
    }

    if let Some(error) = machine.unreadable() {
        let message = format!("{error}. Correct it, or delete the machine.");
        return Ok(Decision::report(Reason::UNREADABLE, message));
    }

    // [owner] Cluster API creates this object before its Machine. A pool's member runs already,
    // and must be followed whether or not core has made a Machine for it.
    if relatives.owner.is_none() && seen.pool().is_none() {
        let message = "No Machine owns this yet. One must name it in spec.infrastructureRef.";
        return Ok(Decision::report(reasons::WAITING_FOR_MACHINE, message));
    }

    // [cluster]
    let Some(cluster) = &relatives.cluster else {
        let name = seen.cluster_name().unwrap_or_default();
        let message = format!("Create the Cluster {name}: it does not exist.");
        return Ok(Decision::report(reasons::WAITING_FOR_CLUSTER, message));
    };

    if let Some(step) = tend_credentials(seen)? {
        return Ok(Decision::Act(step));
    }

    // [failure] Once a terminal failure is recorded, only deletion is left to do. There are two:
    // a spec that was refused before the launch, and an instance that was lost after it.
    if let Some(status) = &machine.status
        && status.failure_reason.is_some()
    {
        let reason = match machine.spec.provider_id {
            Some(_) => reasons::GONE,
            None => Reason::INVALID_SPEC,
        };
        return Ok(Decision::report(
            reason,
            status.failure_message.clone().unwrap_or_default(),
        ));
    }

    // [finalizer] Nothing is made, and nothing is waited for, until the finalizer is stored.
    match (
        machine.is_kept_by(NAMES.finalizer),
        &machine.spec.provider_id,
    ) {
        (true, Some(_)) => follow(seen),
        (true, None) => launch(seen, cluster),
        (false, Some(_)) => Ok(Decision::Act(Step::AddFinalizer)),
        // If the launch record is next anyway, the finalizer goes in the same write.
        (false, None) => match launch(seen, cluster)? {
            both @ Decision::Act(Step::BeginRecord { .. }) => Ok(both),
            _ => Ok(Decision::Act(Step::AddFinalizer)),
        },
    }
}

/// Whatever must be done about the machine's credentials before they are used.
fn tend_credentials(seen: &Observation) -> Result<Option<Step>, Need> {
    // [secret-life]
    if let Some(name) = seen.unheld_secret.need()? {
        return Ok(Some(Step::HoldSecret { name: name.clone() }));
    }
    // [new-secret] If the new Secret does not work, or is another account's, the old one serves on.
    if let Some(record) = seen.record()
        && let Some(offered) = seen.credentials().offered
        && seen.offered_account.need()?.as_ref() == Ok(&record.account)
    {
        let followed = credentials::followed(&record, &offered, &record.account);
        return Ok(Some(Step::RewriteRecord(followed)));
    }
    Ok(None)
}

/// The machine has no providerID yet.
fn launch(seen: &Observation, cluster: &Cluster) -> Plan {
    // [member] A pool's group launches its members, and their InfraMachines are born with a providerID.
    // Only a member gets here with no Machine.
    let Some(owner) = seen.owner().filter(|_| seen.pool().is_none()) else {
        let message = "A pool owns this, but it names no member of the pool. Delete it.";
        return Ok(Decision::report(reasons::NOT_OURS, message));
    };

    let record = match Record::of(&NAMES, &*seen.machine) {
        Ok(record) => record,
        Err(damaged) => return Ok(Decision::Report(damaged)),
    };
    if let Some(record) = &record
        && let Some(decision) = after_earlier_create(seen, record)?
    {
        return Ok(decision);
    }

    // [cluster-infrastructure]
    if let Some(waiting) = cluster::wait_for_infrastructure(cluster, seen.infra_cluster()) {
        return Ok(Decision::Report(waiting));
    }

    // [bootstrap-data]
    let Some(secret) = owner.spec.bootstrap.secret() else {
        let name = owner.name();
        let message = format!("See the Machine {name}: it has no bootstrap.dataSecretName yet.");
        return Ok(Decision::report(
            reasons::WAITING_FOR_BOOTSTRAP_DATA,
            message,
        ));
    };
    let data = match seen.bootstrap_data.need()? {
        Ok(data) => data,
        Err(missing) => return Ok(Decision::Report(missing.clone())),
    };
    if let Err(refused) = bootstrap::check(secret, data) {
        return Ok(Decision::Report(refused));
    }

    // [launch-once] The record is stored before the create. Whoever repeats the create after a
    // crash, even in another management cluster, then sends the same key and gets the same instance.
    let Some(record) = record else {
        return Ok(match seen.account.need()? {
            Ok(account) => Decision::Act(Step::BeginRecord {
                account: account.clone(),
            }),
            Err(refused) => Decision::Report(refused.clone()),
        });
    };

    // The cache may be minutes old, and show a machine that has since launched and been deleted.
    // Nothing would ever end an instance that we made for it now. So we ask the API server itself.
    seen.confirmed_by_api_server.need()?;

    // [no-leak] Our finalizer may have come too late:
    //  1. Core marks the Machine as deleted, and asks the API server to delete this object.
    //  2. The API server reads this object, and sees no finalizer.
    //  3. We store the finalizer, and the write succeeds.
    //  4. The API server removes the object, as it decided to in 2.
    // Since 1 comes before 3, a read of the Machine after 3 tells us whether this can be happening.
    if !*seen.is_wanted.need()? {
        let message = "The Machine is being deleted, so nothing is launched.";
        return Ok(Decision::report(reasons::WAITING_FOR_MACHINE, message));
    }

    Ok(Decision::Act(Step::Launch(record)))
}

/// With a record stored, a create may have been sent already. `None` means that we know of none
/// that took effect. Reads lag, so one may have: the same key makes it safe to send it again.
fn after_earlier_create(seen: &Observation, record: &Record) -> Result<Option<Decision>, Need> {
    // [operation]
    let operation = match record.operation {
        Some(_) => Some(seen.operation.need()?),
        None => None,
    };
    if operation == Some(&Operation::Pending) {
        return Ok(Some(Decision::report(
            Reason::PROVISIONING,
            "The instance is being made.",
        )));
    }

    let launched = seen.launched.need()?.as_ref();
    // Only a new key can make another instance. So the key changes only when the cloud itself says
    // that the operation failed, and nothing live bears the token once reads have caught up.
    if let Some(Operation::Failed(cause)) = operation
        && !launched.is_some_and(|instance| instance.state.is_live())
    {
        if *seen.next_attempt_is_due.need()? {
            return Ok(Some(Decision::Act(Step::RewriteRecord(
                record.clone().next_attempt(),
            ))));
        }
        let message =
            format!("The cloud failed to make the instance: {cause}. This is tried again.");
        return Ok(Some(Decision::report(reasons::OPERATION_FAILED, message)));
    }

    // [provider-id]
    Ok(launched.map(|instance| {
        let id = Adapter::provider_id(&record.account, record.scope.as_deref(), instance);
        Decision::Act(Step::SetProviderId(id))
    }))
}

/// The machine has a providerID, so it never launches again.
fn follow(seen: &Observation) -> Plan {
    // [ownership] Anyone who may edit the machine can write a providerID.
    let Some(named) = seen.provider_id() else {
        let message = "spec.providerID is not in this machine's account. Replace the machine.";
        return Ok(Decision::report(reasons::NOT_OURS, message));
    };
    let id = &named.instance;
    let instance = match search(seen, seen.named.need()?) {
        Search::Ours(instance) => instance,
        Search::Foreign(_) => {
            let message =
                format!("The instance {id} is not marked as this machine's. Replace the machine.");
            return Ok(Decision::report(reasons::NOT_OURS, message));
        }
        // [lost-instance] Its bootstrap data is used up, so Cluster API must replace the Machine.
        Search::Missing if *seen.absence_is_final.need()? => {
            let message = format!("The instance {id} is gone. Replace the machine.");
            return Ok(Decision::report(reasons::GONE, message));
        }
        Search::Missing => {
            let message = format!("The cloud does not show the instance {id}. Looking again.");
            return Ok(Decision::report(reasons::NOT_FOUND, message));
        }
    };

    // [drain] A machine is often deleted because its instance has stopped.
    if instance.state == State::Stopped
        && seen.was_provisioned()
        && seen.is_control_plane()
        && seen.owner().is_some_and(Object::is_deleting)
        && let Some(balancer) = seen.balancer.need()?
        && let Some(leave @ Step::Deregister { .. }) = join_or_leave(seen, balancer, instance)?
    {
        return Ok(Decision::Act(leave));
    }

    let why = match &instance.state_reason {
        Some(reason) => format!(" ({reason})"),
        None => String::new(),
    };
    Ok(match &instance.state {
        State::Running => running(seen, instance)?,
        State::Pending => Decision::report(
            Reason::PROVISIONING,
            format!("The instance {id} is starting."),
        ),
        State::Stopped => Decision::report(
            reasons::STOPPED,
            format!("The instance {id} is stopped{why}. Start it, or replace the machine."),
        ),
        State::Other(state) => Decision::report(
            reasons::UNKNOWN_STATE,
            format!("The instance {id} is {state}{why}. See the cloud."),
        ),
        State::Terminating => Decision::report(
            reasons::DELETING,
            format!("The instance {id} is being ended at the cloud{why}."),
        ),
        State::Terminated => Decision::report(
            reasons::GONE,
            format!("The instance {id} was terminated{why}. Replace the machine."),
        ),
    })
}

fn running(seen: &Observation, instance: &Instance) -> Plan {
    if seen.is_control_plane() {
        match seen.balancer.need()? {
            Some(balancer) => {
                if let Some(step) = join_or_leave(seen, balancer, instance)? {
                    return Ok(Decision::Act(step));
                }
            }
            // A new balancer may be missing from a list that lags. The machine must not be taken
            // for ready, and then never join it.
            None if !seen.was_provisioned()
                && seen.infra_cluster().is_some_and(cluster::has_balancer) =>
            {
                let message =
                    "The cluster's load balancer does not show in this machine's account yet.";
                return Ok(Decision::report(Reason::PROVISIONING, message));
            }
            None => {}
        }
    }

    // [update]
    if instance.settings != Adapter::settings(&seen.machine.spec) {
        return Ok(Decision::Act(Step::Update));
    }

    // [ready]
    Ok(Decision::report(
        Reason::READY,
        format!("The instance {} is running.", instance.id),
    ))
}

/// [register] A control-plane instance belongs behind the cluster's endpoint.
///
/// [drain] Once its Machine is deleted, core drains the Node and removes its etcd member, and only
/// then deletes this object. Its API server stops working on the way, so it should leave early. But
/// core does all that through the endpoint, so it leaves only if another target can take over.
fn join_or_leave(
    seen: &Observation,
    balancer: &Balancer,
    instance: &Instance,
) -> Result<Option<Step>, Need> {
    let is_draining = seen.owner().is_some_and(Object::is_deleting);
    let belongs = !is_draining || !*seen.has_successor.need()?;
    let is_target = balancer.targets.contains(&instance.id);
    let balancer = balancer.id.clone();
    let instance = instance.id.clone();
    Ok(match (belongs, is_target) {
        (true, false) => Some(Step::Register { balancer, instance }),
        (false, true) => Some(Step::Deregister { balancer, instance }),
        (true, true) | (false, false) => None,
    })
}

/// What came of looking for the machine's instance in one way.
#[derive(Clone, Copy)]
enum Search<'a> {
    Ours(&'a Instance),
    /// Its mark is missing, or names another machine. It is never touched.
    Foreign(&'a Instance),
    Missing,
}

fn search<'a>(seen: &Observation, found: &'a Option<Instance>) -> Search<'a> {
    match found {
        Some(instance) if seen.is_ours(instance) => Search::Ours(instance),
        Some(instance) => Search::Foreign(instance),
        None => Search::Missing,
    }
}

/// Deletion needs no Machine, Cluster, InfraCluster, bootstrap data or readable spec, since any of
/// them may be gone first. It never creates anything.
fn delete(seen: &Observation) -> Plan {
    let machine = &seen.machine;
    if !machine.is_kept_by(NAMES.finalizer) {
        return Ok(Decision::Ignore);
    }
    if let Some(step) = tend_credentials(seen)? {
        return Ok(Decision::Act(step));
    }

    if seen.provider_id().is_none() {
        match Record::of(&NAMES, &**machine) {
            // Nothing else could lead us to the instance.
            Err(damaged) => return Ok(Decision::Report(damaged)),
            // [operation] It has made nothing yet, but it will, whether or not the machine is there.
            Ok(Some(Record {
                operation: Some(_), ..
            })) if *seen.operation.need()? == Operation::Pending => {
                let message = "The instance is still being made. It is ended once it is there.";
                return Ok(Decision::report(reasons::DELETING, message));
            }
            Ok(_) => {}
        }
    }

    let searches = search_both_ways(seen)?;
    for search in &searches {
        if let Some(decision) = end_instance(seen, *search)? {
            return Ok(decision);
        }
    }
    let_go(seen, &searches)
}

/// The providerID and the token usually lead to the same instance, and one read answers for both.
/// They differ if the machine was deleted before we stored the providerID, if it has lost its
/// record, or if someone gave it a providerID of their own after we had launched.
fn search_both_ways(seen: &Observation) -> Result<Vec<Search<'_>>, Need> {
    let mut searches = Vec::new();
    let mut named_mark = None;
    if seen.provider_id().is_some() {
        let named = seen.named.need()?;
        named_mark = named.as_ref().and_then(|instance| instance.mark.as_ref());
        searches.push(search(seen, named));
    }
    if let Some(record) = launch_record(seen)
        && !record.made(&*seen.machine, named_mark)
    {
        searches.push(search(seen, seen.launched.need()?));
    }
    // A search that found nothing only makes us wait, which should not hold up one that did.
    searches.sort_by_key(|search| matches!(search, Search::Missing));
    Ok(searches)
}

/// The record whose token may have made something. A member's only says where its instance is.
fn launch_record(seen: &Observation) -> Option<Record> {
    let is_member = seen.pool().is_some() && seen.provider_id().is_some();
    seen.record().filter(|_| !is_member)
}

/// `None` once we are sure that this search leads to no instance of ours.
fn end_instance(seen: &Observation, search: Search<'_>) -> Result<Option<Decision>, Need> {
    Ok(match search {
        // [delete-instance]
        Search::Ours(instance) if instance.state.is_live() => {
            // A move pauses the Cluster and then deletes this object, and the two reach us by
            // different watches. If we saw only the second, we would end a moved machine's instance.
            seen.confirmed_by_api_server.need()?;
            Some(Decision::Act(match deregister(seen, &instance.id)? {
                Some(first) => first,
                None => terminate(seen, instance.id.clone())?,
            }))
        }
        Search::Ours(instance) if instance.state == State::Terminating => {
            let message = format!("The instance {} is ending.", instance.id);
            Some(Decision::report(reasons::DELETING, message))
        }
        // [no-leak] A create may be on its way, or hidden by reads that lag. See `launch::Lag`.
        Search::Missing if !*seen.absence_is_final.need()? => {
            let message =
                "The cloud shows no instance. Waiting out any create that is still on its way.";
            Some(Decision::report(reasons::DELETING, message))
        }
        // [ownership] It may be ours with its tags stripped, and then nothing else would ever name it.
        Search::Foreign(instance) if instance.state.is_live() && !seen.has_warned => {
            Some(Decision::Act(Step::WarnOfUnmarked(instance.id.clone())))
        }
        Search::Ours(_) | Search::Missing | Search::Foreign(_) => None,
    })
}

/// [member] A member leaves through its group, which would otherwise take it for one that has failed.
fn terminate(seen: &Observation, instance: Id<Instance>) -> Result<Step, Need> {
    if seen.pool().is_some()
        && let Some(group) = seen.group.need()?.clone()
    {
        return Ok(Step::RemoveMember { group, instance });
    }
    Ok(Step::Terminate(instance))
}

/// No instance of ours is left.
fn let_go(seen: &Observation, searches: &[Search<'_>]) -> Plan {
    let ended = searches.iter().find_map(|search| match search {
        Search::Ours(instance) => Some(*instance),
        Search::Foreign(_) | Search::Missing => None,
    });

    // An instance that ended without us, or has vanished, can still be a target.
    let gone = match seen.provider_id() {
        Some(named) if seen.named.need()?.is_none() => Some(named.instance),
        _ => ended.map(|instance| instance.id.clone()),
    };
    if let Some(id) = gone
        && let Some(step) = deregister(seen, &id)?
    {
        return Ok(Decision::Act(step));
    }

    // [side-resources]
    let marked_token = ended.and_then(|instance| Some(instance.mark.as_ref()?.token.clone()));
    if let Some(token) = seen.record().map(|record| record.token).or(marked_token)
        && seen.pool().is_none()
        && !seen.has_cleaned_up
    {
        return Ok(Decision::Act(Step::CleanUp { token }));
    }

    // [remove-finalizer]
    Ok(Decision::Act(Step::RemoveFinalizer))
}

/// [deregister] It is sent whatever the balancer's list of targets says, since that may lag.
/// With the Machine gone we cannot tell a worker from a control-plane machine, and assume the latter.
fn deregister(seen: &Observation, instance: &Id<Instance>) -> Result<Option<Step>, Need> {
    if seen.pool().is_some() || (seen.owner().is_some() && !seen.is_control_plane()) {
        return Ok(None);
    }
    Ok(seen
        .balancer
        .need()?
        .as_ref()
        .map(|balancer| Step::Deregister {
            balancer: balancer.id.clone(),
            instance: instance.clone(),
        }))
}
