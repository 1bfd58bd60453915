//! The InfraMachinePool contract, top to bottom. The first clause that matches decides.
//!
//! Read `machine/plan.rs` first: this plan works in the same way, and makes its group just as a
//! machine makes its instance. What is new begins at `follow`.

use capi_provider_runtime::capi::{Cluster, MachinePool, Object};
use capi_provider_runtime::launch::{Failure, Record};
use capi_provider_runtime::reconcile::{self, Reason, Report};
use kube::core::object::HasSpec;

use super::members;
use super::observation::{Need, Observation};
use super::roster::{Roster, batch};
use super::stamp::{Stamp, Wanted};
use super::step::{BATCH, Order, Step};
use crate::api::InfraMachinePool;
use crate::cloud::{Group, Mark, Pools};
use crate::lifecycle::{self, Chore, Ending, Making, Search, carefully};
use crate::{cluster, reasons};

pub type Decision = reconcile::Decision<Step>;

/// `Err` means one thing: fetch this fact, and plan again.
pub type Plan = Result<Decision, Need>;

/// We make no new group. Someone may have removed the old one on purpose.
const REPLACE: &str = "Replace the MachinePool.";

pub fn plan<C: Pools>(seen: &Observation<C>) -> Plan {
    let life = &seen.life;
    let pool = &life.object;

    // [pool-pause]
    if life.is_paused() {
        return Ok(Decision::Paused);
    }

    if pool.is_deleting() {
        return delete(seen);
    }

    // Deletion goes on even so, or a pool from before the gate was turned off could never go.
    if !seen.are_pools_on {
        let message = "The manager runs with --feature-gates=MachinePool=false. Turn that gate on.";
        return Ok(Decision::report(reasons::POOLS_ARE_OFF, message));
    }

    if let Some(error) = pool.unreadable() {
        let message = format!("{error}. Correct it, or delete the pool.");
        return Ok(Decision::report(Reason::UNREADABLE, message));
    }

    // [pool-owner]
    let Some(owner) = &seen.owner else {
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
    if reference.to::<C::Pool>() != Some(pool.name()) {
        let message =
            "The MachinePool names another pool now. Delete this one, and its members go with it.";
        return Ok(Decision::report(reasons::WAITING_FOR_MACHINE_POOL, message));
    }

    let Some(cluster) = &life.cluster else {
        let name = life.cluster_name.as_deref().unwrap_or_default();
        let message = format!("Create the Cluster {name}: it does not exist.");
        return Ok(Decision::report(reasons::WAITING_FOR_CLUSTER, message));
    };

    if let Some(chore) = lifecycle::tend_credentials(life, false)? {
        return Ok(Decision::act(chore));
    }
    if !life.has_finalizer() {
        return Ok(Decision::act(Chore::AddFinalizer));
    }

    match (pool.provider_id(), &life.stored_record) {
        (_, Err(damaged)) => Ok(Decision::Report(damaged.clone())),
        (None, Ok(record)) => create(seen, owner, cluster, record.as_ref()),
        (Some(id), Ok(_)) => find_group(seen, owner, cluster, id),
    }
}

/// [one-group] The pool has not named its group yet.
fn create(
    seen: &Observation<impl Pools>,
    owner: &MachinePool,
    cluster: &Cluster,
    record: Option<&Record>,
) -> Plan {
    let life = &seen.life;
    let Some(record) = record else {
        return Ok(match wait_for_others(seen, owner, cluster) {
            Some(waiting) => Decision::Report(waiting),
            None => lifecycle::begin_record(life, |record| record)?.widen(),
        });
    };
    let is_sent = seen
        .history
        .has_taken(|it| matches!(it, Step::CreateGroup { .. }))
        || life.has_succeeded();
    let unfinished = match lifecycle::making(life, record, Group::KIND, seen.made.need(), is_sent)?
    {
        Making::Create(unfinished) => unfinished.cloned(),
        Making::Discard(wreck) => return Ok(Decision::Act(Step::DeleteGroup(wreck.clone()))),
        Making::Made(group) => return Ok(Decision::Act(Step::SetProviderId(group.id.to_string()))),
        Making::Meanwhile(decision) => return Ok(decision.widen()),
    };
    let size = owner.replicas();
    match wanted_template(seen, owner, cluster, record, "")? {
        Ok(order) => carefully(
            life,
            Step::CreateGroup {
                order,
                size,
                unfinished,
            },
        ),
        Err(waiting) => Ok(Decision::Report(waiting)),
    }
}

/// What the pool says while its cluster or its bootstrap provider is not ready for it.
fn wait_for_others<C: Pools>(
    seen: &Observation<C>,
    owner: &MachinePool,
    cluster: &Cluster,
) -> Option<Report> {
    let infra_cluster = seen.infra_cluster.as_deref();
    cluster::wait_for_infrastructure::<C>(cluster, infra_cluster, &seen.life.address).or_else(
        || {
            let name = owner.name();
            let message =
                format!("See the MachinePool {name}: it has no bootstrap.dataSecretName yet.");
            let has_none = owner.spec.template.spec.bootstrap.secret().is_none();
            has_none.then(|| reasons::WAITING_FOR_BOOTSTRAP_DATA.because(message))
        },
    )
}

/// The template that the pool asks for after the one with this stamp, or why there is none to give the cloud.
fn wanted_template<C: Pools>(
    seen: &Observation<C>,
    owner: &MachinePool,
    cluster: &Cluster,
    record: &Record,
    stamp: &str,
) -> Result<Result<Order, Report>, Need> {
    if let Some(waiting) = wait_for_others(seen, owner, cluster) {
        return Ok(Err(waiting));
    }
    let (data, config) = match seen.bootstrap_data.need()? {
        Ok((data, config)) => (data, config.as_ref()),
        Err(unusable) => return Ok(Err(unusable.clone())),
    };
    let (spec, network) = (&seen.life.object.member_spec(), seen.network());
    let wanted = Wanted::<C> {
        spec,
        owner,
        data,
        config,
        network,
    };
    let members = members::infra_machines(seen.objects.need()?).map(HasSpec::spec);
    Ok(Ok(Order {
        record: record.clone(),
        stamp: Stamp::parse(stamp).next(&wanted, members).to_string(),
        zones: owner.failure_domains().into(),
        kubernetes_version: owner.spec.template.spec.version.clone(),
        bootstrap_data: data.clone(),
    }))
}

/// The pool has named its group, so it never makes another.
fn find_group(
    seen: &Observation<impl Pools>,
    owner: &MachinePool,
    cluster: &Cluster,
    id: &str,
) -> Plan {
    let life = &seen.life;
    let what = format!("group {id}");

    // [lost-group] The objects of its members must still go.
    if let (Some(failure), Some(record)) = (lifecycle::failure(life), life.record()) {
        let none = Group::default();
        return match Roster::new(seen, owner, record, &none, false)?.match_objects(&[])? {
            Some(step) => carefully(life, step),
            None => Ok(Decision::Report(refusal(seen).unwrap_or(failure))),
        };
    }

    // Another batch is likely to follow a full one, so a first plan from the caches would be wasted.
    if seen.history.has_taken(Step::is_full) {
        life.read_past_caches.need()?;
    }

    // In this order, a member that has no object is new. In the other, it may have ended meanwhile.
    seen.objects.need()?;
    let found = seen.search()?;
    if !matches!(found, Search::Ours(_))
        && let Some(elsewhere) = lifecycle::at_other_cloud(life, &what)
    {
        return Ok(Decision::Report(elsewhere));
    }
    let group = match found {
        Search::Ours(group) if group.state.is_live() => group,
        Search::Unmarked(group) if group.state.is_live() => {
            return Ok(Decision::Report(lifecycle::unmarked(group)));
        }
        Search::Ours(_) | Search::Unmarked(_) => {
            let message = format!("The {what} is gone. {REPLACE}");
            return Ok(lifecycle::fail(life, Failure::Gone(message))?.widen());
        }
        Search::Foreign => return Ok(not_ours(&what)),
        Search::Missing => return Ok(lifecycle::missing(life, &what, REPLACE)?.widen()),
    };
    let adopt = |record: Record, mark: &Mark| record.adopting(&*life.object, mark);
    match (
        lifecycle::note_sighting(life, adopt, group.mark.as_ref())?,
        life.record(),
    ) {
        (Some(note), _) => Ok(note.widen()),
        (None, Some(record)) => follow(seen, owner, cluster, record, group),
        (None, None) => Ok(not_ours(&what)),
    }
}

fn not_ours(what: &str) -> Decision {
    let message = format!("The {what} is not marked as this pool's. {REPLACE}");
    Decision::report(reasons::NOT_OURS, message)
}

/// The group is ours, and live.
fn follow(
    seen: &Observation<impl Pools>,
    owner: &MachinePool,
    cluster: &Cluster,
    record: &Record,
    group: &Group,
) -> Plan {
    let (life, history) = (&seen.life, &seen.history);

    // [pool-template] It comes first, so that whatever is launched below gets it. If it cannot be
    // set, the pool goes on with the one that it has, and says why at the end.
    let trouble = match history.refusal(|it| matches!(it, Step::SetTemplate { .. })) {
        Some(refusal) => Some(refusal.reason.because(format!(
            "{} Until then, new members get old bootstrap data, and may not join.",
            refusal.message
        ))),
        None => match wanted_template(seen, owner, cluster, record, &group.stamp)? {
            Ok(order) if order.stamp != group.stamp => {
                // [prune] It goes before, so that a group which is at the cloud's limit gets room.
                let (prune, group) = (Step::PruneTemplates(group.clone()), group.clone());
                let step = match seen.may_take(&prune) {
                    true => prune,
                    false => Step::SetTemplate { group, order },
                };
                return carefully(life, step);
            }
            wanted => wanted.err(),
        },
    };

    // [capacity] It is that of the template that the group has, so it waits for that too.
    let can_replace = trouble.is_none();
    let trouble = match trouble {
        None => seen.capacity.need()?.as_ref().err().cloned(),
        some => some,
    };

    let roster = Roster::new(seen, owner, record, group, can_replace)?;
    if let Some(step) = roster.next_step()? {
        life.read_past_caches.need()?;
        // The caches may lack that someone else has just deleted a Machine, and we would then retire
        // one member too many. That matters most in a small pool. A larger one goes by the caches,
        // as a ReplicaSet does: to recount it would make each member's cost grow with the pool.
        if matches!(step, Step::Retire(_)) && seen.objects.need()?.len() <= BATCH {
            seen.recount.need()?;
        }
        return Ok(Decision::Act(step));
    }

    // The next try of a step that has failed comes soon, and finds the members that are on their way.
    if let Some(refusal) = refusal(seen) {
        return Ok(Decision::Report(refusal));
    }
    // No other reason would have us look again soon.
    if !group.is_settled() {
        let mut message = String::from("The cloud is launching or ending members.");
        if let Some(trouble) = trouble {
            message = format!("{message} {}", trouble.message);
        }
        return Ok(Decision::report(Reason::PROVISIONING, message));
    }
    // [stale-data]
    let stale = Stamp::parse(&group.stamp).is_stale().then(|| {
        reasons::BOOTSTRAP_DATA_STALE.because(
            "The KubeadmConfig has changed, and its Secret has not: members still boot the old \
             config. The pool rolls once the bootstrap provider next replaces the join token. To \
             have that sooner, delete the token's Secret in the workload cluster.",
        )
    });
    let ready = Reason::READY.because(format!("The group {} has all its members.", group.id));
    let not_pruned = history
        .refusal(|it| matches!(it, Step::PruneTemplates(_)))
        .cloned();
    let report = trouble
        .or_else(|| roster.describe())
        .or(stale)
        .or(not_pruned);
    Ok(Decision::Report(report.unwrap_or(ready)))
}

/// What became of a step of this reconcile that was about the members, and has failed.
fn refusal(seen: &Observation<impl Pools>) -> Option<Report> {
    let is_template = |it: &Step| matches!(it, Step::PruneTemplates(_) | Step::SetTemplate { .. });
    seen.history.refusal(|it| !is_template(it)).cloned()
}

/// [pool-delete] The members go first, each through its Machine, and then the group.
fn delete<C: Pools>(seen: &Observation<C>) -> Plan {
    let life = &seen.life;
    if !life.has_finalizer() {
        return Ok(Decision::Ignore);
    }
    if let Some(chore) = lifecycle::tend_credentials(life, false)? {
        return Ok(Decision::act(chore));
    }

    let named = life
        .object
        .provider_id()
        .map(|_| seen.search())
        .transpose()?;
    if named.is_none() {
        let owner = seen.owner.as_ref();
        let is_barren = owner.is_some_and(|it| it.spec.template.spec.bootstrap.secret().is_none());
        let has_answered =
            cluster::has_been_ready::<C>(life.cluster.as_deref(), seen.infra_cluster.as_deref());
        if let Some(decision) =
            lifecycle::without_id(life, is_barren, has_answered, seen.made.need())?
        {
            return Ok(decision.widen());
        }
    }
    let (found, sought) = lifecycle::seek(&named, seen.made.need())?;

    if found.is_empty()
        && let Some(elsewhere) = lifecycle::at_other_cloud(life, Group::KIND)
    {
        return Ok(Decision::Report(elsewhere));
    }
    if let Some(Search::Unmarked(group)) = named
        && group.state.is_live()
    {
        return Ok(Decision::Report(lifecycle::unmarked(group)));
    }
    // The cloud would replace each member that goes, so the size comes first. If that is refused,
    // the replacements get no objects and no work, and end with the group.
    if let Some(group) = found.iter().find(|it| it.state.is_live() && it.size > 0)
        && refusal(seen).is_none()
    {
        let group = group.clone();
        return carefully(life, Step::Resize { group, size: 0 });
    }

    let objects = seen.objects.need()?;
    let staying = || objects.iter().filter(|(_, it)| !it.is_leaving());
    if let Some(step) = batch(
        seen,
        Step::Retire,
        staying().filter_map(|(name, it)| it.exit(name)),
    ) {
        return carefully(life, step);
    }
    if staying().next().is_some() || members::infra_machines(objects).next().is_some() {
        let message = "The members are being drained and deleted. See their Machines.";
        let waiting = reasons::WAITING_FOR_MACHINES.because(message);
        return Ok(Decision::Report(refusal(seen).unwrap_or(waiting)));
    }

    match lifecycle::ending(life, Group::KIND, found, sought)? {
        Ending::End(group) => Ok(Decision::Act(Step::DeleteGroup(group.clone()))),
        Ending::Wait(report) => Ok(Decision::Report(report)),
        Ending::Over => carefully(life, Chore::RemoveFinalizer),
    }
}
