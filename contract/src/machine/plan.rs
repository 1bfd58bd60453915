//! The InfraMachine contract, top to bottom. The first clause that matches decides.
//!
//! Each `.need()?` gives a fact, or has it fetched and the plan run again. After each step the plan
//! runs again too, so it only ever says what comes *next*. The clauses that every kind has are in
//! `lifecycle/plan.rs`. A name in brackets is the clause's row in `docs/contract.md`.

use capi_provider_runtime::capi::{Cluster, Object};
use capi_provider_runtime::launch::{Failure, Record};
use capi_provider_runtime::reconcile::{self, Reason, Report};

use super::observation::{Need, Observation};
use super::step::{Order, Step};
use super::update::{await_update, update};
use crate::api::InfraMachine;
use crate::cloud::{Balancer, Cloud, Id, Instance, Mark, State};
use crate::lifecycle::{self, Chore, Claiming, Ending, Making, Search, carefully};
use crate::{cluster, reasons};

pub type Decision = reconcile::Decision<Step>;

/// `Err` means one thing: fetch this fact, and plan again.
pub type Plan = Result<Decision, Need>;

const REPLACE: &str = "Replace the machine.";

pub fn plan(seen: &Observation<impl Cloud>) -> Plan {
    let life = &seen.life;
    let machine = &life.object;

    // [pause] It comes before deletion, because `clusterctl move` deletes what it has copied.
    if life.is_paused() {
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
    if seen.owner.is_none() && !seen.is_member() {
        let message = "No Machine owns this yet. One must name it in spec.infrastructureRef.";
        return Ok(Decision::report(reasons::WAITING_FOR_MACHINE, message));
    }

    // [cluster]
    let Some(cluster) = &life.cluster else {
        let name = life.cluster_name.as_deref().unwrap_or_default();
        let message = format!("Create the Cluster {name}: it does not exist.");
        return Ok(Decision::report(reasons::WAITING_FOR_CLUSTER, message));
    };

    if let Some(chore) = lifecycle::tend_credentials(life, false)? {
        return Ok(Decision::act(chore));
    }

    // [failure] Once a terminal failure is recorded, only deletion is left to do. There are two:
    // a spec that was refused before the launch, and an instance that was lost after it.
    if let Some(failure) = lifecycle::failure(life) {
        return Ok(Decision::Report(failure));
    }

    // [finalizer] Nothing is made, and nothing is waited for, until the finalizer is stored.
    match (life.has_finalizer(), machine.provider_id()) {
        (true, Some(_)) => follow(seen),
        (true, None) => launch(seen, cluster),
        (false, Some(_)) => Ok(Decision::act(Chore::AddFinalizer)),
        // If the launch record is next anyway, the finalizer goes in the same write.
        (false, None) => match launch(seen, cluster)? {
            both @ Decision::Act(Step::Chore(Chore::StoreRecord(_))) => Ok(both),
            _ => Ok(Decision::act(Chore::AddFinalizer)),
        },
    }
}

/// The machine has no providerID yet.
fn launch<C: Cloud>(seen: &Observation<C>, cluster: &Cluster) -> Plan {
    let life = &seen.life;

    // [member] A pool's group launches its members, and their InfraMachines are born with a providerID.
    // Only a member gets here with no Machine.
    let Some(owner) = seen.owner.as_ref().filter(|_| !seen.is_member()) else {
        let message = "A pool owns this, but it names no member of the pool. Delete it.";
        return Ok(Decision::report(reasons::NOT_OURS, message));
    };

    if let Some(refusal) = seen.history.refusal(|_| true) {
        return refused(seen, refusal);
    }

    // With a record stored, a create may have been sent already.
    let mut unfinished = None;
    match &life.stored_record {
        Err(damaged) => return Ok(Decision::Report(damaged.clone())),
        Ok(None) => {}
        Ok(Some(record)) => {
            let found = seen.launched.need();
            let is_sent = seen.has_just_launched() || life.has_succeeded();
            match lifecycle::making(life, record, Instance::KIND, found, is_sent)? {
                Making::Create(begun) => unfinished = begun.cloned(),
                Making::Discard(wreck) => return Ok(Decision::Act(Step::Terminate(wreck.clone()))),
                Making::Meanwhile(decision) => return Ok(decision.widen()),
                // [provider-id]
                Making::Made(instance) => {
                    let id = C::provider_id(&record.account, record.scope.as_deref(), instance);
                    return Ok(Decision::Act(Step::SetProviderId(id)));
                }
            }
        }
    }

    // [cluster-infrastructure]
    let infra_cluster = seen.infra_cluster.as_deref();
    if let Some(waiting) =
        cluster::wait_for_infrastructure::<C>(cluster, infra_cluster, &life.address)
    {
        return Ok(Decision::Report(waiting));
    }

    // [bootstrap-data]
    if owner.spec.bootstrap.secret().is_none() {
        let name = owner.name();
        let message = format!("See the Machine {name}: it has no bootstrap.dataSecretName yet.");
        return Ok(Decision::report(
            reasons::WAITING_FOR_BOOTSTRAP_DATA,
            message,
        ));
    }

    // [launch-once]
    let Some(record) = life.record() else {
        return Ok(lifecycle::begin_record(life, |record| record)?.widen());
    };

    // [addresses]
    let addresses = match lifecycle::claim_addresses(life)? {
        Claiming::Done(addresses) => addresses,
        Claiming::Meanwhile(meanwhile) => return Ok(meanwhile.widen()),
    };

    if seen.is_due(&Step::BeforeLaunch) {
        return Ok(Decision::Act(Step::BeforeLaunch));
    }

    let bootstrap_data = match seen.bootstrap_data.need()? {
        Ok(data) => data.clone(),
        Err(unusable) => return Ok(Decision::Report(unusable.clone())),
    };

    // The cache may be minutes old, and show a machine that has since launched and been deleted.
    // Nothing would ever end an instance that we made for it now. So we ask the API server itself,
    // unless it has just taken a write of ours, which it does not for an old copy.
    if !seen.history.has_just_written() {
        life.read_past_caches.need()?;
    }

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

    let order = Order {
        record: record.clone(),
        zone: owner
            .spec
            .failure_domain
            .clone()
            .filter(|it| !it.is_empty()),
        kubernetes_version: owner.spec.version.clone(),
        is_control_plane: owner.is_control_plane(),
        bootstrap_data,
        addresses,
        unfinished,
    };

    // [choice] Like the token, it is stored before the create, so that every repeat agrees on it.
    if C::CHOOSES && record.choice.is_none() {
        return Ok(Decision::Act(Step::Choose(order)));
    }
    Ok(Decision::Act(Step::Launch(order)))
}

/// The create has just been refused, in a way that a repeat would not mend.
fn refused(seen: &Observation<impl Cloud>, refusal: &Report) -> Plan {
    // [failure] It is for a field that cannot change.
    if refusal.reason == Reason::INVALID_SPEC {
        let failure = Failure::Refused(refusal.message.clone());
        return Ok(lifecycle::fail(&seen.life, failure)?.widen());
    }
    // [choice] Someone else has what the adapter chose. The next reconcile chooses again.
    Ok(match seen.life.record().cloned() {
        Some(mut record) if record.choice.is_some() => {
            record.choice = None;
            Decision::act(Chore::StoreRecord(record))
        }
        _ => Decision::Report(refusal.clone()),
    })
}

/// The machine has a providerID, so it never launches again.
fn follow(seen: &Observation<impl Cloud>) -> Plan {
    let life = &seen.life;

    // [ownership] Anyone who may edit the machine can write a providerID.
    let Some(named) = seen.provider_id() else {
        let message = format!("spec.providerID is not in this machine's account. {REPLACE}");
        return Ok(Decision::report(reasons::NOT_OURS, message));
    };
    let what = format!("instance {}", named.instance);
    let instance = match search(seen)? {
        Search::Ours(instance) => instance,
        // [lost-instance] Its bootstrap data is used up, so Cluster API must replace the Machine.
        Search::Missing => return Ok(lifecycle::missing(life, &what, REPLACE)?.widen()),
        // [lost-member] Its id has gone to another instance. Nobody replaces a member by hand.
        Search::Foreign if seen.is_member() && seen.was_provisioned() => {
            life.read_past_caches.need()?;
            return Ok(lifecycle::missing(life, &what, REPLACE)?.widen());
        }
        Search::Unmarked(_) | Search::Foreign => {
            let message = format!("The {what} is not marked as this machine's. {REPLACE}");
            let report = lifecycle::at_other_cloud(life, &what);
            return Ok(Decision::Report(
                report.unwrap_or(reasons::NOT_OURS.because(message)),
            ));
        }
    };
    if let Some(decision) = note_sighting(seen, instance)? {
        return Ok(decision);
    }

    // [drain] A machine is often deleted because its instance has stopped.
    if instance.state == State::Stopped
        && let Some(leave) = leave_early(seen, instance)?
    {
        return carefully(life, leave);
    }

    let why = match &instance.state_reason {
        Some(reason) => format!(" ({reason})"),
        None => String::new(),
    };
    Ok(match &instance.state {
        State::Running => running(seen, instance)?,
        State::Pending | State::Unfinished => {
            Decision::report(Reason::PROVISIONING, format!("The {what} is starting."))
        }
        // [update] Some changes stop the instance for a while.
        State::Stopped => await_update(seen, instance)?.unwrap_or(Decision::report(
            reasons::STOPPED,
            format!("The {what} is stopped{why}. Start it, or replace the machine."),
        )),
        State::Other(state) => Decision::report(
            reasons::UNKNOWN_STATE,
            format!("The {what} is {state}{why}. See the cloud."),
        ),
        State::Terminating => Decision::report(
            reasons::DELETING,
            format!("The {what} is being ended at the cloud{why}."),
        ),
        // A read that lags may show what a failed attempt left under the same id.
        State::Terminated if life.record().is_some_and(|it| it.attempt > 0) => {
            lifecycle::missing(life, &what, REPLACE)?.widen()
        }
        State::Terminated => {
            let message = format!("The {what} was terminated{why}. {REPLACE}");
            lifecycle::fail(life, Failure::Gone(message))?.widen()
        }
    })
}

/// Looks for the instance that the providerID names.
pub fn search(seen: &Observation<impl Cloud>) -> Result<Search<'_, Instance>, Need> {
    Ok(
        match Search::of(seen.named.need()?.as_ref(), |mark| seen.owns(mark)) {
            // [member] One that has lost its tags is still ours, for as long as our group holds it.
            Search::Unmarked(instance) if seen.is_member() && seen.group.need()?.is_some() => {
                Search::Ours(instance)
            }
            other => other,
        },
    )
}

/// As in `lifecycle`. A member's record also learns its pool's token, if it is older than that field.
fn note_sighting(
    seen: &Observation<impl Cloud>,
    instance: &Instance,
) -> Result<Option<Decision>, Need> {
    let mark = instance.mark.as_ref();
    let adopt = |record: Record, mark: &Mark| match seen.is_member() {
        true => record,
        false => record.adopting(&*seen.life.object, mark),
    };
    let mut noted = lifecycle::note_sighting(&seen.life, adopt, mark)?;
    if let Some(reconcile::Decision::Act(Chore::StoreRecord(record))) = &mut noted
        && seen.is_member()
        && record.pool_token.is_none()
    {
        record.pool_token = mark.map(|mark| mark.token.clone());
    }
    Ok(noted.map(reconcile::Decision::widen))
}

fn running<C: Cloud>(seen: &Observation<C>, instance: &Instance) -> Plan {
    if seen.is_control_plane() {
        match seen.balancer.need()? {
            Some(balancer) => {
                if let Some(step) = join_or_leave(seen, balancer, instance)? {
                    return carefully(&seen.life, step);
                }
            }
            // A new balancer may be missing from a list that lags. The machine must not be taken
            // for ready, and then never join it.
            None if !seen.was_provisioned()
                && seen
                    .infra_cluster
                    .as_deref()
                    .is_some_and(cluster::has_balancer::<C>) =>
            {
                let message =
                    "The cluster's load balancer does not show in this machine's account yet.";
                return Ok(Decision::report(Reason::PROVISIONING, message));
            }
            None => {}
        }
    }

    // [update]
    if let Some(decision) = update(seen, instance)? {
        return Ok(decision);
    }

    let own_step = Step::OnceRunning(instance.clone());
    if !seen.was_provisioned() && seen.is_due(&own_step) {
        return Ok(Decision::Act(own_step));
    }

    // [ready]
    let message = format!("The instance {} is running.", instance.id);
    Ok(Decision::report(Reason::READY, message))
}

/// [register] A control-plane instance belongs behind the cluster's endpoint.
///
/// [drain] Once its Machine is deleted, core drains the Node and removes its etcd member, and only
/// then deletes this object. Its API server stops working on the way, so it should leave early. But
/// core does all that through the endpoint, so it leaves only if another target can take over.
fn join_or_leave(
    seen: &Observation<impl Cloud>,
    balancer: &Balancer,
    instance: &Instance,
) -> Result<Option<Step>, Need> {
    let belongs = !seen.is_draining() || !*seen.has_successor.need()?;
    let is_target = balancer.targets.contains(&instance.id);
    let (balancer, instance) = (balancer.clone(), instance.id.clone());
    Ok(match (belongs, is_target) {
        (true, false) => Some(Step::Register { balancer, instance }),
        (false, true) => Some(Step::Deregister { balancer, instance }),
        (true, true) | (false, false) => None,
    })
}

/// [drain] As `join_or_leave`, for an instance that will never join again.
fn leave_early(seen: &Observation<impl Cloud>, instance: &Instance) -> Result<Option<Step>, Need> {
    if seen.was_provisioned()
        && seen.is_control_plane()
        && seen.is_draining()
        && let Some(balancer) = seen.balancer.need()?
    {
        let step = join_or_leave(seen, balancer, instance)?;
        return Ok(step.filter(|it| matches!(it, Step::Deregister { .. })));
    }
    Ok(None)
}

/// Deletion needs no Machine, Cluster, InfraCluster, bootstrap data or readable spec, since any of
/// them may be gone first. It never creates anything.
fn delete<C: Cloud>(seen: &Observation<C>) -> Plan {
    let life = &seen.life;
    if !life.has_finalizer() {
        return Ok(Decision::Ignore);
    }
    if let Some(chore) = lifecycle::tend_credentials(life, false)? {
        return Ok(Decision::act(chore));
    }

    let named = seen.provider_id().map(|_| search(seen)).transpose()?;
    if named.is_none() {
        let owner = seen.owner.as_ref();
        let is_barren = owner.is_some_and(|it| it.spec.bootstrap.secret().is_none());
        let has_answered =
            cluster::has_been_ready::<C>(life.cluster.as_deref(), seen.infra_cluster.as_deref());
        match lifecycle::without_id(life, is_barren, has_answered, seen.launched.need())? {
            Some(reconcile::Decision::Act(Chore::RemoveFinalizer)) => {
                return Ok(release(seen)?.unwrap_or(Decision::act(Chore::RemoveFinalizer)));
            }
            Some(decision) => return Ok(decision.widen()),
            None => {}
        }
    }
    // A member's token launches nothing.
    let nothing = Vec::new();
    let launched = match named {
        Some(_) if seen.is_member() => Ok(&nothing),
        _ => seen.launched.need(),
    };
    let (found, sought) = lifecycle::seek(&named, launched)?;

    // A read by the id may lag where the list by the token does not.
    if named.is_some()
        && let Some(instance) = found.iter().find(|it| it.state.is_live())
        && let Some(decision) = drain_first(seen, instance)?
    {
        return Ok(decision);
    }

    // [delete-instance]
    match lifecycle::ending(life, Instance::KIND, found, sought)? {
        Ending::End(instance) => Ok(Decision::Act(match deregister(seen, &instance.id)? {
            Some(first) => first,
            None => terminate(seen, instance)?,
        })),
        Ending::Wait(report) => Ok(Decision::Report(report)),
        Ending::Over => tidy_up(seen, named, found),
    }
}

/// [drain-first] Core deletes this object once it has drained the Node. But in a foreground deletion
/// the garbage collector deletes it at once, so the instance runs on until core has come as far.
fn drain_first<C: Cloud>(
    seen: &Observation<C>,
    instance: &Instance,
) -> Result<Option<Decision>, Need> {
    let life = &seen.life;
    // Core does nothing for a Machine whose Cluster is gone.
    let Some(owner) = seen.owner.as_ref().filter(|owner| {
        let named = owner.spec.infrastructure_ref.to::<C::Machine>();
        owner.awaits_drain() && named == Some(life.object.name()) && life.cluster.is_some()
    }) else {
        return Ok(None);
    };
    // Only a member's Machine is ours to delete. For any other, we would wait for ever.
    if !owner.is_deleting() {
        let step = Step::DeleteMachine(owner.metadata.clone());
        return seen.is_member().then(|| carefully(life, step)).transpose();
    }
    if let Some(leave) = leave_early(seen, instance)? {
        return carefully(life, leave).map(Some);
    }
    let name = owner.name();
    let message = format!("See the Machine {name}: Cluster API has not finished draining it.");
    Ok(Some(Decision::report(reasons::DRAINING, message)))
}

/// [member] A member leaves through its group, which would otherwise take it for one that has failed.
fn terminate(seen: &Observation<impl Cloud>, instance: &Instance) -> Result<Step, Need> {
    let instance = instance.clone();
    if seen.is_member()
        && let Some(group) = seen.group.need()?.clone()
    {
        return Ok(Step::RemoveMember { group, instance });
    }
    Ok(Step::Terminate(instance))
}

/// No instance of ours is left. `ended` are those that the cloud still shows.
fn tidy_up(
    seen: &Observation<impl Cloud>,
    named: Option<Search<Instance>>,
    ended: &[Instance],
) -> Plan {
    let life = &seen.life;

    // An instance that ended without us, or has vanished, can still be a target.
    let gone = match named {
        Some(Search::Missing) => seen.provider_id().map(|named| named.instance),
        _ => ended.last().map(|instance| instance.id.clone()),
    };
    if let Some(id) = gone
        && let Some(step) = deregister(seen, &id)?
        && (!matches!(named, Some(Search::Missing)) || is_left_in_balancer(seen, &id)?)
    {
        return Ok(Decision::Act(step));
    }

    // [side-resources]
    let mark = life.record().map(|record| life.mark(record));
    if let Some(mark) = mark.or(ended.last().and_then(|it| it.mark.clone()))
        && !seen.is_member()
        && !seen.history.has_taken(|it| matches!(it, Step::CleanUp(_)))
    {
        return Ok(Decision::Act(Step::CleanUp(mark)));
    }

    if let Some(decision) = release(seen)? {
        return Ok(decision);
    }

    // [ownership] It may be ours with its tags removed, and then nothing else would ever name it.
    // But it may as well be a stranger's that has the old id, and must not keep the Machine for ever.
    if let Some(Search::Unmarked(instance)) = named
        && instance.state.is_live()
        && !seen
            .history
            .has_taken(|it| matches!(it, Step::Chore(Chore::Warn(_))))
    {
        return Ok(Decision::act(Chore::Warn(reasons::NOT_OURS.because(format!(
            "The instance {} is left running, since it has no mark. It is either this machine's \
             with its tags removed, or someone else's that was given the same id.",
            instance.id
        )))));
    }

    // [remove-finalizer]
    Ok(Decision::act(Chore::RemoveFinalizer))
}

/// [ownership] The id of an instance that has vanished may go to another at any time, and reads lag.
/// But they have caught up with our own calls by now, so the list of targets can be believed.
fn is_left_in_balancer(seen: &Observation<impl Cloud>, id: &Id<Instance>) -> Result<bool, Need> {
    let balancer = seen.balancer.need()?.as_ref();
    Ok(balancer.is_some_and(|it| it.targets.contains(id)) && !*seen.is_id_taken.need()?)
}

/// [addresses] What the machine holds outside the cloud goes last, when no instance can be using it.
fn release(seen: &Observation<impl Cloud>) -> Result<Option<Decision>, Need> {
    if seen.is_due(&Step::Release) {
        return Ok(Some(Decision::Act(Step::Release)));
    }
    Ok(lifecycle::release_addresses(&seen.life)?.map(reconcile::Decision::widen))
}

/// [deregister] It is sent whatever the balancer's list of targets says, since that may lag.
/// With the Machine gone we cannot tell a worker from a control-plane machine, and assume the latter.
fn deregister(seen: &Observation<impl Cloud>, id: &Id<Instance>) -> Result<Option<Step>, Need> {
    let is_worker = seen.is_member() || (seen.owner.is_some() && !seen.is_control_plane());
    let is_this = |step: &Step| matches!(step, Step::Deregister { instance, .. } if instance == id);
    if is_worker || seen.history.has_taken(is_this) {
        return Ok(None);
    }
    let balancer = seen.balancer.need()?.clone();
    Ok(balancer.map(|balancer| Step::Deregister {
        balancer,
        instance: id.clone(),
    }))
}
