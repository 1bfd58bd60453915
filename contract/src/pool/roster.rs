//! The part of the plan that is about the members: their objects, their number, and their list.

use std::collections::{BTreeMap, BTreeSet};

use capi_provider_runtime::capi::{MachinePool, Object};
use capi_provider_runtime::launch::Record;
use capi_provider_runtime::reconcile::{Reason, Report};
use kube::Resource;

use super::members::{self, Mould, Objects, Pair};
use super::observation::{Need, Observation};
use super::roll::{self, Candidate, Limits};
use super::stamp::Stamp;
use super::step::{BATCH, Exit, Step};
use crate::api::{InfraMachine, InfraMachinePool};
use crate::cloud::{Group, Member, Pools, State};
use crate::lifecycle::Wait;
use crate::membership::machine_name;
use crate::reasons;

/// What the cloud and the objects each say of the members.
pub struct Roster<'a, C: Pools> {
    seen: &'a Observation<C>,
    owner: &'a MachinePool,
    record: &'a Record,
    group: &'a Group,
    objects: &'a Objects<C>,
    /// The group's live members, by the name of their objects.
    members: BTreeMap<String, &'a Member>,
    /// False unless the group has the template that the pool asks for. A new member may then get a
    /// token that has expired, and never join. So meanwhile we replace no member that still runs.
    can_replace: bool,
}

/// The step for the first of these, if there are any and it may be taken.
pub fn batch<T>(
    seen: &Observation<impl Pools>,
    step: fn(Vec<T>) -> Step,
    items: impl Iterator<Item = T>,
) -> Option<Step> {
    let items: Vec<_> = items.take(BATCH).collect();
    (!items.is_empty())
        .then(|| step(items))
        .filter(|it| seen.may_take(it))
}

impl<'a, C: Pools> Roster<'a, C> {
    pub fn new(
        seen: &'a Observation<C>,
        owner: &'a MachinePool,
        record: &'a Record,
        group: &'a Group,
        can_replace: bool,
    ) -> Result<Self, Need> {
        let name = |it: &Member| machine_name(seen.life.object.name(), &it.id);
        let members = group.live_members().map(|it| (name(it), it)).collect();
        let objects = seen.objects.need()?;
        Ok(Self {
            seen,
            owner,
            record,
            group,
            objects,
            members,
            can_replace,
        })
    }

    /// For a live group. Each kind of step is tried, whatever has become of those before it.
    pub fn next_step(&self) -> Result<Option<Step>, Need> {
        let (group, limits) = (self.group, self.limits());
        // [autoscaled] It comes first, so that no member goes while the MachinePool still asks for it.
        if limits.replicas != self.owner.replicas() {
            let (owner, replicas) = (self.owner.metadata.clone(), limits.replicas);
            let step = Step::SetReplicas { owner, replicas };
            if !self.seen.is_refused(&step) {
                return Ok(Some(step));
            }
        }

        // [delete-machine] An autoscaler marks a member and lowers the replicas. If the group is
        // short of members, that leaves no surplus, and the member would stay for ever.
        let candidates = self.candidates();
        let is_short = candidates.len() < limits.replicas as usize
            || !candidates.iter().any(|it| it.is_outdated);
        let marked = candidates.iter().filter(|it| it.is_marked);
        let marked = marked.filter_map(|it| self.objects.get(&it.name)?.exit(&it.name));
        if group.shortfall.is_some()
            && is_short
            && let Some(step) = batch(self.seen, Step::Retire, marked)
        {
            return Ok(Some(step));
        }

        // [pool-roll]
        let next = match self.can_replace {
            true => roll::next(&candidates, limits),
            false => roll::hold(&candidates, limits, group.size),
        };
        // The size comes first, or the cloud would replace a member that we retire to scale down.
        if next.size != group.size {
            let (group, size) = (group.clone(), next.size);
            let resize = Step::Resize { group, size };
            return match self.seen.is_refused(&resize) {
                false => Ok(Some(resize)),
                true => self.match_objects(&[]),
            };
        }
        self.match_objects(&next.retire)
    }

    /// Brings the objects, and the list of ids, in line with the cloud. `going` are to be retired.
    pub fn match_objects(&self, going: &[String]) -> Result<Option<Step>, Need> {
        let (seen, pool) = (self.seen, &*self.seen.life.object);
        let mould = Mould::<C>::of(pool, self.owner);

        // [pool-machines]
        let new = self
            .without_object()
            .map(|it| mould.new_object(self.record, it));
        if let Some(step) = batch(seen, Step::AddMembers, new) {
            return Ok(Some(step));
        }
        let gets_no_objects = seen
            .history
            .refusal(|it| matches!(it, Step::AddMembers(_)))
            .is_some()
            && seen
                .life
                .is_over(Wait::Absence("members' objects".into()))?;

        let listed: BTreeSet<&str> = pool.provider_id_list().iter().map(String::as_str).collect();
        let id_of = |member| members::provider_id::<C>(self.record, member);
        let finished = self
            .objects
            .iter()
            .filter(|(name, it)| self.is_finished(name, it));
        let finished = finished.filter_map(|(name, it)| it.exit(name));
        let going = going
            .iter()
            .filter_map(|name| match self.objects.get(name) {
                // [pool-drain] A member with no Machine waits for one. If we deleted its InfraMachine instead,
                // core might make the Machine at that moment and open the Node for work, which nothing would drain.
                Some(pair) => pair.machine.as_ref().and_then(|_| pair.exit(name)),
                // But if objects are refused for long, as by a ResourceQuota, it would wait for ever. Core
                // has never heard of it, and so has not opened its Node.
                None => {
                    let member = *self.members.get(name)?;
                    (gets_no_objects && !listed.contains(&*id_of(member))).then(|| Exit::Instance {
                        name: name.clone(),
                        group: self.group.id.clone(),
                        member: member.clone(),
                    })
                }
            });
        if let Some(step) = batch(seen, Step::Retire, finished.chain(going)) {
            return Ok(Some(step));
        }

        // An alias may rest on what the members' specs say. So they change only once a read shows
        // the stamp that has it.
        let is_set = |it: &Step| matches!(it, Step::SetTemplate { .. });
        let can_update = self.can_replace && !seen.history.has_taken(is_set);
        let ours = || members::infra_machines(self.objects);
        let patches = ours().filter(|it| !it.is_deleting()).filter_map(|it| {
            let update = || mould.update(it).filter(|_| can_update);
            let patch = mould.mending(it).or_else(update)?;
            Some((it.meta().clone(), patch))
        });
        if let Some(step) = batch(seen, Step::Mend, patches) {
            return Ok(Some(step));
        }

        // [provider-id-list] Core opens the Node of an id that joins the list, and deletes that of one
        // that leaves it, with no drain. So an id joins once the member has its object, and stays
        // for as long as either the object or the cloud shows the member.
        let running = self.members.values().map(|it| id_of(it));
        let mut list: Vec<_> = running.filter(|id| listed.contains(&**id)).collect();
        let working = ours().filter(|it| !members::has_failed(*it));
        list.extend(working.filter_map(|it| Some(it.provider_id()?.to_owned())));
        list.sort();
        list.dedup();
        let step = (list != pool.provider_id_list()).then_some(Step::SetProviderIdList(list));
        Ok(step.filter(|it| seen.may_take(it)))
    }

    fn without_object(&self) -> impl Iterator<Item = &Member> {
        let lacks_it = |pair: &Pair<C>| pair.infra_machine.is_none() && !pair.is_leaving();
        let members = self.members.iter();
        members.filter_map(move |(name, it)| {
            self.objects.get(name).is_none_or(lacks_it).then_some(*it)
        })
    }

    /// [lost-member] [remediation] Core's pool controller deletes no Machine, not even one that a
    /// MachineHealthCheck has condemned. The health check has limits of its own, so ours do not apply.
    fn is_finished(&self, name: &str, pair: &Pair<C>) -> bool {
        let is_condemned = pair
            .machine
            .as_ref()
            .is_some_and(|it| it.status.needs_replacing);
        let is_left_over = pair.infra_machine.is_none() && !self.members.contains_key(name);
        !pair.is_leaving() && (pair.is_lost() || is_left_over || (is_condemned && self.can_replace))
    }

    /// The members that would stay if we did nothing.
    fn candidates(&self) -> Vec<Candidate> {
        // The zones may be what the cloud has refused.
        let zones = match self.can_replace {
            true => self.owner.failure_domains(),
            false => &[],
        };
        let stamp = Stamp::parse(&self.group.stamp);
        let mut candidates = Vec::new();
        for (name, member) in &self.members {
            let pair = self.objects.get(name);
            if pair.is_some_and(|it| it.is_leaving() || self.is_finished(name, it)) {
                continue;
            }
            let is_misplaced =
                !zones.is_empty() && !member.zone.is_empty() && !zones.contains(&member.zone);
            candidates.push(Candidate {
                name: name.clone(),
                zone: member.zone.clone(),
                is_outdated: is_misplaced || !stamp.covers(&member.stamp),
                // The Node knows best, unless the instance has stopped. "Pending" may be a read that
                // lags, and a state that is new to us says nothing.
                is_available: member.state != State::Stopped
                    && pair.is_some_and(Pair::is_available),
                is_marked: pair.is_some_and(Pair::is_marked),
            });
        }
        candidates
    }

    fn limits(&self) -> Limits {
        let rollout = self.seen.life.object.rollout();
        let (replicas, surge) = match self.owner.is_autoscaled() {
            // [autoscaled] The size is not ours to change, so there can be no surge.
            true => (self.group.size, 0),
            // [replicas]
            false => (
                self.owner.replicas(),
                rollout.max_surge.map_or(1, i32::unsigned_abs),
            ),
        };
        let unavailable = rollout.max_unavailable.map_or(0, i32::unsigned_abs);
        Limits {
            replicas,
            surge,
            unavailable: unavailable.max((surge == 0).into()),
        }
    }

    /// There is nothing more to do now, and the cloud is at rest. `None` if all is well.
    pub fn describe(&self) -> Option<Report> {
        let (group, candidates) = (self.group, self.candidates());
        let mould = Mould::<C>::of(&self.seen.life.object, self.owner);
        let mut ours = members::infra_machines(self.objects);
        Some(if group.state != State::Running {
            let id = &group.id;
            reasons::UNKNOWN_STATE.because(format!("The group {id} is not running. See the cloud."))
        } else if let Some(cause) = &group.shortfall {
            // [shortfall]
            let cause = cause.trim_end_matches('.');
            reasons::TOO_FEW_MEMBERS.because(format!(
                "The cloud runs only some of the members: {cause}. It goes on trying."
            ))
        } else if candidates.iter().any(|it| it.is_outdated) {
            reasons::ROLLING.because(
                "Members are being replaced. If this lasts, see why their Machines are not available.",
            )
        } else if self.without_object().next().is_some()
            || ours.any(|it| !it.is_deleting() && mould.update(it).is_some())
        {
            Reason::PROVISIONING.because("The members' objects are being made or updated.")
        } else if self
            .objects
            .iter()
            .any(|(name, it)| it.is_leaving() || self.is_finished(name, it))
        {
            reasons::DRAINING.because("Members are leaving. See their Machines.")
        } else if candidates.len() > group.size as usize {
            reasons::DRAINING.because(
                "Members are to leave, and core has made no Machines for them yet. \
                 It needs to reach the workload cluster for that.",
            )
        } else {
            let id = &group
                .live_members()
                .find(|it| it.state != State::Running)?
                .id;
            reasons::STOPPED.because(format!(
                "The member {id} is not running. Start it, or delete its Machine."
            ))
        })
    }
}
