//! The InfraMachinePool contract, top to bottom. The first clause that matches decides.
//!
//! Read `machine/plan.rs` first: this plan works in the same way, and makes its group just as a
//! machine makes its instance. What is new begins at `follow`.

use capi_provider_runtime::capi::{Cluster, DELETE_MACHINE_ANNOTATION, MachinePool, Object};
use capi_provider_runtime::launch::{Operation, Record};
use capi_provider_runtime::reconcile::{self, Reason, Report};

use super::members::{self, Objects, Pair};
use super::observation::{Need, Observation};
use super::roll::{self, Candidate, Limits};
use super::stamp;
use crate::api::{InfraMachinePool, NAMES};
use crate::cloud::{Group, Member, State};
use crate::membership::machine_name;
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
    CreateGroup {
        stamp: String,
        size: u32,
    },
    SetProviderId(String),
    SetTemplate {
        stamp: String,
    },
    Resize(u32),
    /// Writes the size that an autoscaler has chosen to the MachinePool.
    SetReplicas(u32),
    /// Makes an InfraMachine for each.
    AddMembers(Vec<Member>),
    /// Gives the InfraMachines of these names their labels and their owner back.
    Mend(Vec<String>),
    SetProviderIdList(Vec<String>),
    /// Deletes the Machine of each of these InfraMachines, or else the InfraMachine itself.
    Retire(Vec<String>),
    DeleteGroup,
    /// Tells the user of a group that we could not find, and so could not delete.
    WarnOfMissing(String),
    RemoveFinalizer,
}

pub type Decision = reconcile::Decision<Step>;

/// `Err` means one thing: fetch this fact, and plan again.
pub type Plan = Result<Decision, Need>;

pub fn plan(seen: &Observation) -> Plan {
    let pool = &seen.pool;

    // [watch-filter]
    if !seen.is_selected {
        return Ok(Decision::Ignore);
    }

    // [pool-pause]
    let relatives = seen.relatives.need()?;
    if pool.is_paused() || relatives.cluster.as_ref().is_some_and(|it| it.spec.paused) {
        return Ok(Decision::Paused);
    }

    if pool.is_deleting() {
        return delete(seen);
    }

    if let Some(error) = pool.unreadable() {
        let message = format!("{error}. Correct it, or delete the pool.");
        return Ok(Decision::report(Reason::UNREADABLE, message));
    }

    // [pool-owner]
    let Some(owner) = &relatives.owner else {
        let message = "No MachinePool owns this yet. One must name it in spec.template.spec.infrastructureRef.";
        return Ok(Decision::report(reasons::WAITING_FOR_MACHINE_POOL, message));
    };
    if owner.is_deleting() {
        let message = "The MachinePool is being deleted.";
        return Ok(Decision::report(reasons::WAITING_FOR_MACHINE_POOL, message));
    }
    // If we went on without its replicas, we would scale to the default.
    if let Some(error) = owner.unreadable() {
        let message = format!("Correct the MachinePool {}: {error}.", owner.name());
        return Ok(Decision::report(Reason::UNREADABLE, message));
    }

    // Core lets that reference change, and does not take its owner reference off the old pool.
    let reference = &owner.spec.template.spec.infrastructure_ref;
    if reference.to::<InfraMachinePool>() != Some(pool.name()) {
        let message =
            "The MachinePool names another pool now. Delete this one, and its members go with it.";
        return Ok(Decision::report(reasons::WAITING_FOR_MACHINE_POOL, message));
    }

    let Some(cluster) = &relatives.cluster else {
        let name = seen.cluster_name().unwrap_or_default();
        let message = format!("Create the Cluster {name}: it does not exist.");
        return Ok(Decision::report(reasons::WAITING_FOR_CLUSTER, message));
    };

    if let Some(step) = tend_credentials(seen)? {
        return Ok(Decision::Act(step));
    }
    if !pool.is_kept_by(NAMES.finalizer) {
        return Ok(Decision::Act(Step::AddFinalizer));
    }

    match (&pool.spec.provider_id, Record::of(&NAMES, &**pool)) {
        (_, Err(damaged)) => Ok(Decision::Report(damaged)),
        (None, Ok(record)) => create(seen, owner, cluster, record),
        (Some(id), Ok(None)) => recover_record(seen, id),
        (Some(id), Ok(Some(record))) => follow(seen, owner, cluster, &record, id),
    }
}

/// [secret-life] [new-secret] As for a machine.
fn tend_credentials(seen: &Observation) -> Result<Option<Step>, Need> {
    if let Some(name) = seen.unheld_secret.need()? {
        return Ok(Some(Step::HoldSecret { name: name.clone() }));
    }
    if let Some(record) = seen.record()
        && let Some(offered) = seen.credentials().offered
        && seen.offered_account.need()?.as_ref() == Ok(&record.account)
    {
        let followed = credentials::followed(&record, &offered, &record.account);
        return Ok(Some(Step::RewriteRecord(followed)));
    }
    Ok(None)
}

/// The guard before every change to the group or its members.
///
/// We plan from caches, since a pool at rest must cost nothing. But a cache may not show a pause
/// for a move, or a Machine that we deleted a moment ago: we would then retire one member too
/// many. So the first time that the plan gets here, everything is read anew, and it starts again.
fn carefully(seen: &Observation, step: Step) -> Plan {
    seen.read_past_caches.need()?;
    Ok(Decision::Act(step))
}

/// [one-group] The pool has not named its group yet.
fn create(
    seen: &Observation,
    owner: &MachinePool,
    cluster: &Cluster,
    record: Option<Record>,
) -> Plan {
    if let Some(record) = &record
        && let Some(decision) = after_earlier_create(seen, record)?
    {
        return Ok(decision);
    }
    let stamp = match wanted_template(seen, owner, cluster)? {
        Wanted::Stamp(stamp) => stamp,
        Wanted::Unavailable(waiting) => return Ok(Decision::Report(waiting)),
    };
    if record.is_none() {
        return Ok(match seen.account.need()? {
            Ok(account) => Decision::Act(Step::BeginRecord {
                account: account.clone(),
            }),
            Err(refused) => Decision::Report(refused.clone()),
        });
    }
    let size = owner.replicas();
    carefully(seen, Step::CreateGroup { stamp, size })
}

/// [operation] As for a machine. `None` means that we know of no create that took effect.
fn after_earlier_create(seen: &Observation, record: &Record) -> Result<Option<Decision>, Need> {
    let operation = match record.operation {
        Some(_) => Some(seen.operation.need()?),
        None => None,
    };
    if operation == Some(&Operation::Pending) {
        return Ok(Some(Decision::report(
            Reason::PROVISIONING,
            "The group is being made.",
        )));
    }
    let group = seen.group.need()?.as_ref();
    if let Some(Operation::Failed(cause)) = operation
        && !group.is_some_and(|group| group.state.is_live())
    {
        if *seen.next_attempt_is_due.need()? {
            let again = record.clone().next_attempt();
            return Ok(Some(Decision::Act(Step::RewriteRecord(again))));
        }
        let message = format!("The cloud failed to make the group: {cause}. This is tried again.");
        return Ok(Some(Decision::report(reasons::OPERATION_FAILED, message)));
    }
    Ok(group.map(|group| Decision::Act(Step::SetProviderId(group.id.to_string()))))
}

/// The template that the pool asks for.
enum Wanted {
    Stamp(String),
    /// Why there is none to give the cloud.
    Unavailable(Report),
}

fn wanted_template(
    seen: &Observation,
    owner: &MachinePool,
    cluster: &Cluster,
) -> Result<Wanted, Need> {
    if let Some(waiting) = cluster::wait_for_infrastructure(cluster, seen.infra_cluster()) {
        return Ok(Wanted::Unavailable(waiting));
    }
    let Some(secret) = owner.spec.template.spec.bootstrap.secret() else {
        let name = owner.name();
        let message =
            format!("See the MachinePool {name}: it has no bootstrap.dataSecretName yet.");
        return Ok(Wanted::Unavailable(
            reasons::WAITING_FOR_BOOTSTRAP_DATA.because(message),
        ));
    };
    let data = match seen.bootstrap_data.need()? {
        Ok(data) => data,
        Err(missing) => return Ok(Wanted::Unavailable(missing.clone())),
    };
    Ok(match bootstrap::check(secret, data) {
        Ok(()) => Wanted::Stamp(stamp::of(&seen.pool, owner, data, seen.network())),
        Err(refused) => Wanted::Unavailable(refused),
    })
}

/// The pool names a group, and has lost its record. The group's mark has the token.
fn recover_record(seen: &Observation, id: &str) -> Plan {
    let Some(mark) = seen.group.need()?.as_ref().and_then(|it| it.mark.as_ref()) else {
        return missing(seen, id);
    };
    Ok(match seen.account.need()? {
        Ok(account) => {
            let record = seen.credentials().new_record(account.clone());
            Decision::Act(Step::RewriteRecord(record.adopting(&*seen.pool, mark)))
        }
        Err(refused) => Decision::Report(refused.clone()),
    })
}

/// The pool has named its group, so it never makes another.
fn follow(
    seen: &Observation,
    owner: &MachinePool,
    cluster: &Cluster,
    record: &Record,
    id: &str,
) -> Plan {
    let found = seen.group.need()?.as_ref();
    let live = found.filter(|group| group.state.is_live());

    // [pool-template] It comes first, so that whatever is launched below gets it. If it cannot be
    // set, the pool goes on with the one that it has, and says why at the end.
    let mut trouble = seen.refusal.clone();
    if let Some(group) = live
        && trouble.is_none()
    {
        match wanted_template(seen, owner, cluster)? {
            Wanted::Stamp(stamp) if stamp != group.stamp => {
                return carefully(seen, Step::SetTemplate { stamp });
            }
            Wanted::Stamp(_) => {}
            Wanted::Unavailable(report) => trouble = Some(report),
        }
    }

    // Without the present template, a new member may get a token that has expired, and never join.
    // So meanwhile we replace no member that still runs.
    let can_replace = trouble.is_none();

    let members = match live {
        Some(group) => group.live_members().collect(),
        None => Vec::new(),
    };
    let objects = seen.objects.need()?;
    if let Some(step) =
        match_objects_to_members(seen, owner, record, &members, objects, can_replace)
    {
        return carefully(seen, step);
    }

    // [lost-group]
    let Some(group) = live else {
        return if found.is_some() {
            Ok(gone(id))
        } else {
            missing(seen, id)
        };
    };

    let candidates = candidates(seen, owner, group, objects);
    if let Some(step) = scale_and_roll(seen, owner, group, objects, &candidates, can_replace) {
        return carefully(seen, step);
    }

    // No other reason would have us look again soon, and find the members that are on their way.
    if !group.is_settled() {
        let mut message = String::from("The cloud is launching or ending members.");
        if let Some(trouble) = trouble {
            message = format!("{message} {}", trouble.message);
        }
        return Ok(Decision::report(Reason::PROVISIONING, message));
    }
    Ok(match trouble {
        Some(report) => Decision::Report(report),
        None => describe(group, objects, &candidates),
    })
}

/// Brings the members' objects, and the list of their ids, in line with what the cloud has done.
fn match_objects_to_members(
    seen: &Observation,
    owner: &MachinePool,
    record: &Record,
    members: &[&Member],
    objects: &Objects,
    can_replace: bool,
) -> Option<Step> {
    let pool = &seen.pool;

    // [pool-machines]
    let mut new = Vec::new();
    for &member in members {
        let is_known = match objects.get(&machine_name(pool.name(), &member.id)) {
            Some(pair) => pair.infra_machine.is_some() || pair.is_leaving(),
            None => false,
        };
        if !is_known {
            new.push(member.clone());
        }
    }
    if !new.is_empty() {
        return Some(Step::AddMembers(new));
    }
    let damaged = names_where(objects, |pair| {
        let infra_machine = pair.infra_machine.as_ref();
        infra_machine.is_some_and(|it| members::mending(pool, owner, it).is_some())
    });
    if !damaged.is_empty() {
        return Some(Step::Mend(damaged));
    }

    // [lost-member] [remediation] Core's pool controller deletes no Machine, not even one that a
    // MachineHealthCheck has condemned. The health check has limits of its own, so ours do not apply.
    let finished = names_where(objects, |pair| {
        let needs_replacing = pair
            .machine
            .as_ref()
            .is_some_and(|it| it.status.needs_replacing);
        !pair.is_leaving() && (pair.is_lost() || (needs_replacing && can_replace))
    });
    if !finished.is_empty() {
        return Some(Step::Retire(finished));
    }

    // [provider-id-list] Core deletes the Node of an id that leaves the list, with no drain. So an
    // id stays while the member drains, and also while a read that lags does not show the member.
    let mut list: Vec<_> = members
        .iter()
        .map(|member| members::provider_id(record, member))
        .collect();
    for infra_machine in objects.values().filter_map(|it| it.infra_machine.as_ref()) {
        if !members::has_failed(infra_machine) {
            list.extend(infra_machine.spec.provider_id.clone());
        }
    }
    list.sort();
    list.dedup();
    let stored = pool.spec.provider_id_list.as_deref().unwrap_or_default();
    (list != stored).then_some(Step::SetProviderIdList(list))
}

fn names_where(objects: &Objects, test: impl Fn(&Pair) -> bool) -> Vec<String> {
    let passing = objects.iter().filter(|(_, pair)| test(pair));
    passing.map(|(name, _)| name.clone()).collect()
}

/// The members that would stay if we did nothing.
fn candidates(
    seen: &Observation,
    owner: &MachinePool,
    group: &Group,
    objects: &Objects,
) -> Vec<Candidate> {
    // The zones may be what the cloud has refused.
    let zones = match seen.refusal {
        Some(_) => &[],
        None => owner.failure_domains(),
    };
    let mut candidates = Vec::new();
    for member in group.live_members() {
        let name = machine_name(seen.pool.name(), &member.id);
        let Some(pair) = objects.get(&name).filter(|pair| !pair.is_leaving()) else {
            continue;
        };
        let machine = pair.machine.as_ref();
        let is_misplaced =
            !zones.is_empty() && !member.zone.is_empty() && !zones.contains(&member.zone);
        candidates.push(Candidate {
            name,
            zone: member.zone.clone(),
            is_outdated: is_misplaced
                || stamp::revision(&member.stamp) != stamp::revision(&group.stamp),
            // The Node knows best, unless the instance has stopped. "Pending" may be a read that
            // lags, and a state that is new to us says nothing.
            is_available: member.state != State::Stopped
                && machine.is_some_and(|it| it.status.is_available),
            is_marked: machine.is_some_and(|it| it.annotation(DELETE_MACHINE_ANNOTATION).is_some()),
        });
    }
    candidates
}

fn scale_and_roll(
    seen: &Observation,
    owner: &MachinePool,
    group: &Group,
    objects: &Objects,
    candidates: &[Candidate],
    can_replace: bool,
) -> Option<Step> {
    let rollout = seen.pool.spec.rollout.clone().unwrap_or_default();
    let mut limits = Limits {
        // [replicas]
        replicas: owner.replicas(),
        surge: rollout.max_surge.map_or(1, i32::unsigned_abs),
        unavailable: rollout.max_unavailable.map_or(0, i32::unsigned_abs),
    };
    // [autoscaled] The size is not ours to change, so there can be no surge.
    if owner.is_autoscaled() {
        if owner.replicas() != group.size {
            return Some(Step::SetReplicas(group.size));
        }
        limits.surge = 0;
    }
    if limits.surge == 0 {
        limits.unavailable = limits.unavailable.max(1);
    }

    // [pool-roll]
    let next = if can_replace {
        roll::next(candidates, limits)
    } else {
        roll::hold(candidates, limits, group.size)
    };
    // The size comes first, or the cloud would replace a member that we retire to scale down.
    if next.size != group.size {
        return Some(Step::Resize(next.size));
    }
    // [pool-drain] A member with no Machine waits for one. If we deleted its InfraMachine instead,
    // core might make the Machine at that moment and open the Node for work, which nothing would drain.
    let mut retire = next.retire;
    retire.retain(|name| objects.get(name).is_some_and(|it| it.machine.is_some()));
    (!retire.is_empty()).then_some(Step::Retire(retire))
}

/// There is nothing more to do now, and the cloud is at rest.
fn describe(group: &Group, objects: &Objects, candidates: &[Candidate]) -> Decision {
    let id = &group.id;
    if group.state != State::Running {
        let message = format!("The group {id} is not running. See the cloud.");
        return Decision::report(reasons::UNKNOWN_STATE, message);
    }
    // [shortfall]
    if let Some(cause) = &group.shortfall {
        let cause = cause.trim_end_matches('.');
        let message =
            format!("The cloud runs only some of the members: {cause}. It goes on trying.");
        return Decision::report(reasons::TOO_FEW_MEMBERS, message);
    }
    if candidates.iter().any(|it| it.is_outdated) {
        let message =
            "Members are being replaced. If this lasts, see why their Machines are not available.";
        return Decision::report(reasons::ROLLING, message);
    }
    if objects.values().any(Pair::is_leaving) {
        return Decision::report(
            reasons::DRAINING,
            "Members are leaving. See their Machines.",
        );
    }
    if candidates.len() > group.size as usize {
        let message = "Members are to leave, and core has made no Machines for them yet. \
                       It needs to reach the workload cluster for that.";
        return Decision::report(reasons::DRAINING, message);
    }
    if let Some(member) = group.live_members().find(|it| it.state != State::Running) {
        let message = format!(
            "The member {} is not running. Start it, or delete its Machine.",
            member.id
        );
        return Decision::report(reasons::STOPPED, message);
    }
    Decision::report(
        Reason::READY,
        format!("The group {id} has all its members."),
    )
}

/// The group that the pool names does not show.
fn missing(seen: &Observation, id: &str) -> Plan {
    if seen.shows_that_group_is_gone() || *seen.absence_is_final.need()? {
        return Ok(gone(id));
    }
    let message = format!("The cloud does not show the group {id}. Looking again.");
    Ok(Decision::report(reasons::NOT_FOUND, message))
}

/// We make no new one. Someone may have removed it on purpose, or it may only have lost its tags.
fn gone(id: &str) -> Decision {
    let message = format!(
        "The group {id} is gone, or is not marked as this pool's. Replace the MachinePool."
    );
    Decision::report(reasons::GONE, message)
}

/// [pool-delete] The members go first, each through its Machine, and then the group.
fn delete(seen: &Observation) -> Plan {
    let pool = &seen.pool;
    if !pool.is_kept_by(NAMES.finalizer) {
        return Ok(Decision::Ignore);
    }
    if let Some(step) = tend_credentials(seen)? {
        return Ok(Decision::Act(step));
    }

    if pool.spec.provider_id.is_none() {
        match Record::of(&NAMES, &**pool) {
            Ok(None) => return Ok(Decision::Act(Step::RemoveFinalizer)),
            // Nothing else could lead us to the group.
            Err(damaged) => return Ok(Decision::Report(damaged)),
            Ok(Some(record))
                if record.operation.is_some() && *seen.operation.need()? == Operation::Pending =>
            {
                let message = "The group is still being made. It is removed once it is there.";
                return Ok(Decision::report(reasons::DELETING, message));
            }
            Ok(Some(_)) => {}
        }
    }

    // Otherwise the cloud would replace each member that goes.
    let group = seen.group.need()?;
    if group
        .as_ref()
        .is_some_and(|it| it.state.is_live() && it.size > 0)
    {
        return carefully(seen, Step::Resize(0));
    }

    let objects = seen.objects.need()?;
    let staying = names_where(objects, |pair| !pair.is_leaving());
    if !staying.is_empty() {
        return carefully(seen, Step::Retire(staying));
    }
    if objects.values().any(|pair| pair.infra_machine.is_some()) {
        let message = "The members are being drained and deleted. See their Machines.";
        return Ok(Decision::report(reasons::WAITING_FOR_MACHINES, message));
    }

    match group {
        Some(group) if group.state.is_live() => carefully(seen, Step::DeleteGroup),
        Some(group) if group.state == State::Terminating => {
            Ok(Decision::report(reasons::DELETING, "The group is ending."))
        }
        // [no-leak]
        None if !*seen.absence_is_final.need()? => {
            let message =
                "The cloud shows no group. Waiting out any create that is still on its way.";
            Ok(Decision::report(reasons::DELETING, message))
        }
        Some(_) => carefully(seen, Step::RemoveFinalizer),
        None => match &pool.spec.provider_id {
            // [lost-group] It may run on with its tags stripped, and nothing else would ever name it.
            Some(id) if !seen.has_warned => carefully(seen, Step::WarnOfMissing(id.clone())),
            Some(_) | None => carefully(seen, Step::RemoveFinalizer),
        },
    }
}
