//! What must hold for a pool, beyond what `ledger` asks of everything that makes something at the cloud.

use fakecloud::model::{Call, Time};
use fakecloud_sdk::{Group, Instance, State};
use serde_json::{Value, json};

use capi_provider_runtime::capi::{DELETE_MACHINE_ANNOTATION, REPLICAS_MANAGED_BY_ANNOTATION};

use super::super::ledger::{Acting, POOL_LIFE};
use super::super::objects::{self, POOL, Summary, instance_id, is_deleting, is_member, reason};
use super::super::rules::{DRAINED, UNASKED};
use super::super::schedule::{LARGE_POOL, STALEST_MS};
use super::super::settle::TRUE;
use super::super::store::Kind;
use super::super::world::{ACCOUNT, World, ms};
use super::core::{is_available, is_condemned};

const ENDED: &str = "no object is made for a member that has ended";
const BOUNDED: &str = "what a pool reads and does at once is bounded";
const LIMITS: &str = "a roll keeps to its limits";
const LISTED: &str = "the list is sorted, and holds every member that works";

/// What the pool's objects ask for now.
struct Wishes {
    replicas: u64,
    surge: u64,
    unavailable: u64,
    is_autoscaled: bool,
}

fn listed_ids(pool: &Value) -> Vec<&str> {
    let list = pool["spec"]["providerIDList"].as_array().into_iter();
    list.flatten().filter_map(Value::as_str).collect()
}

impl World {
    /// A call that the pool, or one of its members, is about to make.
    pub fn judge_pool_call(&mut self, acting: Acting, call: &Call) {
        match call {
            Call::CreateGroup { request, .. } => self.note_user_data(&request.template),
            Call::SetGroupTemplate(_, template) => self.note_user_data(template),
            Call::ResizeGroup(_, size) => {
                if let Some(wishes) = self.wishes_unchanged_since(acting.since) {
                    let most = wishes.replicas + wishes.surge;
                    let detail = format_args!("the size is {size}, and may be {most}");
                    self.require(u64::from(*size) <= most, LIMITS, detail);
                }
            }
            Call::RemoveMember { instance, .. } | Call::TerminateInstance(instance) => {
                self.require_idle(instance, DRAINED);
                if !self
                    .members(Kind::AcmeMachine)
                    .iter()
                    .any(|it| instance_id(it) == Some(instance))
                {
                    self.count("members ended that got no object");
                }
            }
            Call::DeleteGroup(_) => {
                for id in self.ledger.pool.working.clone() {
                    self.require_idle(&id, DRAINED);
                }
            }
            _ => {}
        }
    }

    /// A manager's write to the AcmeMachinePool. Core deletes the Node of an id that leaves the list.
    pub fn judge_pool_write(&mut self, old: &Value, new: &Value) {
        let list = listed_ids(new);
        self.require(list.is_sorted(), LISTED, format_args!("it is {list:?}"));
        for dropped in listed_ids(old).iter().filter(|id| !list.contains(id)) {
            self.require_idle(dropped.rsplit('/').next().unwrap_or_default(), LISTED);
        }
        let was_ready = old["status"]["ready"] == true;
        self.require(
            !was_ready || new["status"]["ready"] == true,
            LISTED,
            format_args!("the pool is no longer ready, so core stops copying the list"),
        );
    }

    pub fn note_departure(&mut self, member: &Value) {
        if let Some(id) = instance_id(member).filter(|id| !self.is_reused(id)) {
            self.ledger.pool.ended.insert(id.into());
        }
    }

    /// A manager is about to create a member's AcmeMachine. With two at once, one's create may
    /// land after the other has seen the member come and go.
    pub fn judge_new_member(&mut self, member: &Value) {
        self.catch_up();
        let id = instance_id(member).unwrap_or_default();
        let is_late = self.ledger.pool.ended.contains(id) && !self.ledger.overlapped;
        self.require(!is_late, ENDED, format_args!("{id} gets another"));
    }

    /// A manager is about to create or delete one of the members' objects. It may have begun a batch before the pause.
    pub fn judge_batch(&mut self, manager: &str) {
        if self.ledger.paused_since.is_some() {
            let writes = self
                .ledger
                .pool
                .writes_in_pause
                .entry(manager.into())
                .or_default();
            *writes += 1;
            let is_one_batch = *writes < LARGE_POOL;
            self.require(is_one_batch, BOUNDED, format_args!("it goes on in a pause"));
        }
    }

    /// The pool is about to list objects of its namespace.
    pub fn judge_pool_list(&mut self, is_selected: bool) {
        self.require(
            is_selected,
            BOUNDED,
            format_args!("it lists other objects too"),
        );
    }

    /// A quota that leaves room for all that the pool now asks for must not keep it from getting there.
    pub fn lift_quota_unless_it_suffices(&mut self) {
        // A group that is still being made may have any size.
        let size = self.group().map_or(u64::MAX, |it| it.desired_size.into());
        let needed = self.wishes().map_or(0, |it| match it.is_autoscaled {
            true => size.max(it.replicas),
            false => it.replicas + it.surge,
        });
        self.quota = self.quota.filter(|quota| *quota as u64 >= needed);
    }

    /// A manager is about to delete a member's Machine, or its AcmeMachine.
    pub fn judge_retirement(&mut self, acting: Acting, kind: Kind, object: &Value) {
        let name = objects::name(object);
        self.require(
            is_member(object),
            UNASKED,
            format_args!("{kind:?} {name} is deleted, and is no member"),
        );
        self.require_unpaused(acting, format_args!("{kind:?} {name} is deleted"));
        let pool = self.get(Kind::AcmeMachinePool, POOL);
        let Some(id) = self.instance_of(name) else {
            return;
        };
        let is_finished = self.ledger.owners.get(&id) != Some(&POOL_LIFE)
            || !matches!(self.state(&id), State::Running | State::Pending);
        let is_asked_for = object["metadata"]["annotations"][DELETE_MACHINE_ANNOTATION].is_string()
            || self
                .get(Kind::AcmeMachine, name)
                .is_some_and(|it| is_deleting(&it));
        if is_finished || is_asked_for || is_deleting(object) || is_condemned(object) {
            return;
        }
        if pool.is_none_or(|pool| is_deleting(&pool)) {
            return;
        }
        // A move strips the health check's verdict, and what was read before it may be acted on after.
        let is_sure = acting.since > self.ledger.pool.disturbed_at;
        self.require(
            self.ledger.pool.may_shrink || !is_sure,
            UNASKED,
            format_args!("{name} is retired, though the pool was neither scaled nor rolled"),
        );
        // A Node may join between the reconcile's read and its delete, and no manager can prevent that.
        let joined_at = self.ledger.pool.joined_at.get(&id);
        let had_joined = joined_at.is_some_and(|at| *at < acting.since);
        if let Some(wishes) = self.wishes_unchanged_since(acting.since)
            && is_available(object)
            && had_joined
        {
            self.count("available members retired");
            let machines = self.members(Kind::Machine);
            let works = |it: &Value| is_available(it) && !is_deleting(it);
            let left = machines.iter().filter(|it| works(it)).count() as u64 - 1;
            let least = wishes.replicas.saturating_sub(wishes.unavailable);
            self.require(
                left >= least,
                LIMITS,
                format_args!("without {name}, {left} are available, and {least} must be"),
            );
        }
    }

    pub fn judge_pool_at_rest(&mut self) {
        let (Some(pool), Some(wishes)) = (self.get(Kind::AcmeMachinePool, POOL), self.wishes())
        else {
            let left = self.members(Kind::AcmeMachine).len() + self.members(Kind::Machine).len();
            let detail = format_args!("{left} objects of members outlast their pool");
            return self.require(left == 0, TRUE, detail);
        };
        let group = self.group().filter(|it| instance_id(&pool) == Some(&it.id));
        let cluster = self.get(Kind::AcmeCluster, objects::CLUSTER);
        let has_infrastructure = cluster.is_some_and(|it| reason(&it) == "Ready");
        let expected: &[&str] = match &group {
            None if instance_id(&pool).is_some() => &["Gone"],
            // Which comes first depends on when the cluster lost its infrastructure.
            _ if !has_infrastructure => &["WaitingForClusterInfrastructure", "Ready"],
            // After boots that failed, the cloud waits longer than the simulation does.
            Some(group) if group.shortfall.is_some() => &["TooFewMembers"],
            _ => &["Ready"],
        };
        self.require(
            expected.contains(&reason(&pool)),
            TRUE,
            format_args!("the pool should be {expected:?}: {}", Summary(&pool)),
        );

        let members = group.iter().flat_map(|group| &group.members);
        let mut ids: Vec<_> = members.map(|member| member.id.clone()).collect();
        ids.sort();
        self.judge_objects_of(&ids, &pool);
        if let Some(group) = group
            && group.shortfall.is_none()
        {
            let (size, count) = (u64::from(group.desired_size), ids.len() as u64);
            // A roll that cannot go on keeps its surge.
            let surge = if reason(&pool) == "Ready" {
                0
            } else {
                wishes.surge
            };
            let is_right = (wishes.replicas..=wishes.replicas + surge).contains(&size);
            self.require(
                is_right && count == size && pool["status"]["ready"] == true,
                TRUE,
                format_args!("{count} run, of {size}, and {} should", wishes.replicas),
            );
            if reason(&pool) == "Ready" {
                self.count("pools ready at rest");
                self.judge_template(&group, &pool);
            }
        }
    }

    /// The list, the AcmeMachines and the Machines each name these instances, and no others.
    fn judge_objects_of(&mut self, ids: &[String], pool: &Value) {
        let last_part = |id: &str| id.rsplit('/').next().map(String::from);
        let listed = listed_ids(pool).into_iter().map(last_part).collect();
        let instances_of = |kind| -> Vec<_> {
            let members = self.members(kind).into_iter();
            members
                .map(|it| self.instance_of(objects::name(&it)))
                .collect()
        };
        let views: [(&str, Vec<_>); 3] = [
            ("list", listed),
            ("AcmeMachines", instances_of(Kind::AcmeMachine)),
            ("Machines", instances_of(Kind::Machine)),
        ];
        for (what, mut named) in views {
            named.sort();
            self.require(
                json!(named) == json!(ids) && pool["status"]["replicas"] == ids.len(),
                TRUE,
                format_args!("{ids:?} run, and the pool's {what}: {named:?}"),
            );
        }
    }

    /// Every member is of the present template, and the next would get the present bootstrap data.
    fn judge_template(&mut self, group: &Group, pool: &Value) {
        let wanted = &pool["spec"]["template"];
        let is_member = |id: &str| group.members.iter().any(|member| member.id == id);
        let is_as_wanted = |it: &Instance| {
            wanted["diskGiB"] == it.disk_gib && wanted["tags"]["a"] == json!(it.tags.get("a"))
        };
        let outdated = self
            .cloud
            .instances(ACCOUNT)
            .find(|it| is_member(&it.id) && !is_as_wanted(it));
        let detail = format_args!("{:?} is outdated", outdated.as_ref().map(|it| &it.id));
        self.require(outdated.is_none(), TRUE, detail);

        let ledger = &self.ledger.pool;
        let latest = group.versions.last();
        let given = latest.and_then(|version| ledger.user_data.get(&version.description));
        let rotated = ledger.rotated_data.as_ref();
        let is_fresh = rotated.is_none_or(|data| given.is_some_and(|it| it == data.as_bytes()));
        self.require(is_fresh, TRUE, format_args!("the group has an old token"));
    }

    fn note_user_data(&mut self, template: &fakecloud_sdk::LaunchTemplate) {
        let data = template.instance.user_data.0.to_vec();
        let stamp = template.description.clone();
        self.ledger.pool.user_data.insert(stamp, data);
    }

    fn require_idle(&mut self, id: &str, rule: &'static str) {
        let works = self.ledger.pool.working.contains(id) && self.state(id) == State::Running;
        self.require(!works, rule, format_args!("{id} has not been drained"));
    }

    fn wishes(&self) -> Option<Wishes> {
        let (owner, pool) = (
            self.get(Kind::MachinePool, POOL)?,
            self.get(Kind::AcmeMachinePool, POOL)?,
        );
        let number = |value: &Value| value.as_u64().unwrap_or_default();
        let rollout = &pool["spec"]["rollout"];
        let is_autoscaled =
            owner["metadata"]["annotations"][REPLICAS_MANAGED_BY_ANNOTATION].is_string();
        let surge = if is_autoscaled {
            0
        } else {
            number(&rollout["maxSurge"])
        };
        Some(Wishes {
            replicas: number(&owner["spec"]["replicas"]),
            surge,
            is_autoscaled,
            unavailable: number(&rollout["maxUnavailable"]).max((surge == 0).into()),
        })
    }

    /// `None` unless a reconcile that began then has had the pool to itself. Two managers at once
    /// each keep to the limits, but not together.
    fn wishes_unchanged_since(&self, since: Time) -> Option<Wishes> {
        let pool = &self.ledger.pool;
        let lag = ms(if pool.was_large { STALEST_MS + 100 } else { 0 });
        let is_alone = since > pool.disturbed_at + lag && !self.ledger.overlapped;
        self.wishes().filter(|_| is_alone)
    }

    /// The cloud's journal says that a group has launched this.
    pub fn note_member(&mut self, id: String) {
        self.count("members launched");
        self.ledger.owners.insert(id, POOL_LIFE);
    }
}
