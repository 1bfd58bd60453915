//! Safety: the design's invariants, judged at every write to the API server and every call to the cloud.

use std::fmt;
use std::time::Duration;

use capi_provider_runtime::capi::DELETE_FOR_MOVE_ANNOTATION;
use capi_provider_runtime::reconcile::Current;
use cluster_api_provider_acme::cloud::tags;
use fakecloud::model::{Call, Time};
use fakecloud_sdk::{Actor, Entry, Network, Operation, State};
use serde_json::Value;

use super::ledger::{Acting, CLUSTER_LIFE, Life, POOL_LIFE, life_of, life_of_disk};
use super::objects::{self, POOL, finalizers, instance_id, is_lost, reason, record, recorded};
use super::schedule::{CLOUD_TIMEOUT, Rework, STALEST_MS, SYNC_PERIOD, Variant};
use super::store::Kind;
use super::world::{ACCOUNT, World, ms};

const ONCE: &str = "at most one instance for a machine";
const FIRST: &str = "the finalizer and the launch record come before the create";
const IDENTITY: &str = "identity never changes";
const FOREIGN: &str = "nothing foreign is touched";
pub const UNASKED: &str = "nothing is deleted unasked";
const FINISHED: &str = "only a finished instance is named";
const GONE: &str = "only what is gone is called gone";
const PAUSED: &str = "what is paused is left alone";
const UNUSED: &str = "no balancer is made that nothing would use";
pub const LEAK: &str = "nothing leaks";
pub const DRAINED: &str = "a machine is drained before it goes";

impl World {
    pub fn acting(&self, current: &Current) -> Acting {
        Acting {
            life: self.ledger.lives_by_uid[&current.uid],
            since: self.time_of(current.began),
        }
    }

    /// The reconcile must not have begun when even the stalest watch showed a pause.
    pub fn require_unpaused(&mut self, acting: Acting, detail: fmt::Arguments<'_>) {
        let knew = self
            .ledger
            .paused_since
            .is_some_and(|paused| acting.since > paused + ms(STALEST_MS + 100));
        self.require(!knew, PAUSED, detail);
    }

    /// Follows every write, by anyone, in the management cluster where the objects live.
    pub fn stored(&mut self, kind: Kind, object: &Value, removed: bool) {
        let Some(index) = life_of(kind, object) else {
            if kind == Kind::AcmeMachine && removed {
                self.note_departure(object);
            }
            return;
        };
        self.catch_up();
        let now = self.now();
        let has_lost_token = record(object).is_none() && !self.ledger.has_own_token(index);
        let life = &mut self.ledger.lives[index];
        if life.record.is_none() && !finalizers(object).is_empty() {
            life.record = record(object).map(Into::into);
            life.tokens
                .extend(super::objects::recorded(object, "token"));
        }
        life.has_retried |= record(object).is_some_and(|it| it.contains("attempt"));
        life.is_named = instance_id(object).is_some()
            || object["spec"]["controlPlaneEndpoint"]["host"].is_string();
        life.deleted_at = life
            .deleted_at
            .or(objects::is_deleting(object).then_some(now));
        life.is_gone = removed;
        if kind == Kind::AcmeCluster
            && self.ledger.rework == Some(Rework::Recreate)
            && life.deleted_at.is_none()
        {
            life.is_given_up = !life.is_named || finalizers(object).is_empty();
        }
        // The providerID names what a restart lost. Only the token could find what a second manager made since.
        let names_another = instance_id(object)
            .zip(life.made.as_deref())
            .is_some_and(|(named, made)| named != made);
        life.excused |= self.ledger.overlapped && names_another && has_lost_token;
        if let Some(id) = life
            .made
            .clone()
            .filter(|_| removed && !life.may_leave_something())
        {
            let state = self.state(&id);
            let name = objects::name(object);
            self.require(
                state == State::Terminated,
                LEAK,
                format_args!("{name} is gone, and {id} is {state}"),
            );
        }
    }

    /// A manager's write that is about to be stored.
    pub fn judge_write(&mut self, kind: Kind, old: &Value, new: &Value) {
        self.catch_up();
        let Some(life) = life_of(kind, new) else {
            // A member's.
            if let Some(id) = instance_id(new).filter(|_| is_lost(new) && !is_lost(old)) {
                let is_true = self.state(id) == State::Terminated || self.is_reused(id);
                self.require(is_true, GONE, format_args!("the member {id} is not"));
            }
            return;
        };
        if kind == Kind::AcmeMachinePool {
            self.judge_pool_write(old, new);
        }
        let name = objects::name(new);
        let is_kept =
            |part: fn(&Value) -> Option<&str>| part(old).is_none_or(|old| part(new) == Some(old));
        let endpoint: fn(&Value) -> Option<&str> =
            |object| object["spec"]["controlPlaneEndpoint"]["host"].as_str();
        let is_recorded_as_before =
            |field| recorded(old, field).is_none_or(|old| recorded(new, field) == Some(old));
        // A cluster that has made nothing may adopt, or go to another account.
        let is_free = recorded(old, "balancer").as_deref() == Some("absent");
        let keeps_record =
            is_free || (is_recorded_as_before("token") && is_recorded_as_before("account"));
        let is_same = keeps_record && is_kept(instance_id) && is_kept(endpoint);
        self.require(
            reason(new) != "InternalError",
            "no panic",
            format_args!("{name} reports a bug"),
        );
        self.require(
            is_same,
            IDENTITY,
            format_args!("{name} got another record, providerID or endpoint"),
        );
        if let (None, Some(id)) = (instance_id(old), instance_id(new)) {
            self.require(
                self.ledger.owners.get(id) == Some(&life),
                FOREIGN,
                format_args!("{name} took {id}"),
            );
            let is_unfinished = self
                .cloud
                .instances(ACCOUNT)
                .any(|it| it.id == id && it.never_started);
            self.require(!is_unfinished, FINISHED, format_args!("{name} took {id}"));
        }
        let is_moved = old["metadata"]["annotations"][DELETE_FOR_MOVE_ANNOTATION].is_string();
        let is_left = !is_moved || finalizers(old) == finalizers(new);
        self.require(
            is_left,
            PAUSED,
            format_args!("the finalizers of {name} changed during its move"),
        );

        if is_lost(new) && !is_lost(old) {
            let id = instance_id(new).or(endpoint(new).and_then(|host| host.split('.').next()));
            let is_true = match id {
                // A group ends only after its members have, and never comes back.
                Some(id) if kind == Kind::AcmeMachinePool => self.state(id) != State::Running,
                Some(id) => {
                    self.state(id) == State::Terminated || self.ledger.lives[life].has_lost_id
                }
                // Its balancer was deleted before it had stored the address.
                None if kind == Kind::AcmeCluster => {
                    let made = self.ledger.lives[life].made.clone();
                    made.is_some_and(|id| self.state(&id) == State::Terminated)
                }
                None => self.ledger.lives[life].variant == Some(Variant::BadImage),
            };
            let lost_network =
                kind == Kind::AcmeCluster && self.setup.network && !self.has_network(old);
            let is_true = is_true || (lost_network && self.ledger.cloud_restarts > 0);
            self.count("terminal failures");
            self.require(
                is_true,
                GONE,
                format_args!("{name} has failed for good, with {id:?}"),
            );
        }
    }

    /// A manager's call that is about to reach the cloud.
    pub fn judge_call(&mut self, acting: Option<Acting>, call: &Call) {
        let (operation, id) = call.subject();
        let Some(acting @ Acting { life, .. }) = acting else {
            return self.require(
                !operation.is_write(),
                UNASKED,
                format_args!("the poller called {operation}"),
            );
        };
        self.catch_up();
        if !self.is_periodic_look(life, operation) {
            self.ledger.last_activity = self.now();
        }
        let Life {
            name,
            record,
            deleted_at,
            ..
        } = &self.ledger.lives[life];
        let (name, record, is_deleted) = (name.clone(), record.clone(), deleted_at.is_some());
        self.require_unpaused(acting, format_args!("{name} called {operation}"));
        let is_pool = self.setup.pool.is_some() && life == POOL_LIFE;
        if is_pool {
            self.judge_pool_call(acting, call);
        }
        if operation == Operation::TerminateInstance && self.ledger.lives[life].is_draining {
            self.count("machines ended after a drain began");
            let is_named = self
                .get(Kind::AcmeMachine, &name)
                .is_some_and(|it| instance_id(&it) == id.map(String::as_str));
            let drains = self
                .get(Kind::Machine, &name)
                .is_some_and(|it| it["status"].is_null());
            let has_core = self.get(Kind::Cluster, objects::CLUSTER).is_some();
            self.require(
                !(is_named && drains && has_core),
                DRAINED,
                format_args!("{name} is not"),
            );
        }
        let marked = match call {
            Call::CreateInstance { request, .. } => Some(&request.tags),
            Call::CreateLoadBalancer { request, .. } => Some(&request.tags),
            Call::CreateNetwork { request, .. } => Some(&request.tags),
            Call::CreateGroup { request, .. } => Some(&request.tags),
            _ => None,
        };
        if let Some(marked) = marked {
            let is_stored = record
                .zip(tags::to_mark(marked))
                .is_some_and(|(record, mark)| record.contains(&mark.token));
            let was_stored_before_recreation = self.ledger.rework == Some(Rework::Recreate)
                && life == CLUSTER_LIFE
                && tags::to_mark(marked)
                    .is_some_and(|mark| self.ledger.lives[life].tokens.contains(&mark.token));
            self.require(
                is_stored || was_stored_before_recreation,
                FIRST,
                format_args!("{name} called {operation}"),
            );
        }
        if let Call::Register { balancer, .. } | Call::Deregister { balancer, .. } = call {
            let is_ours = self.ledger.owners.get(balancer) == Some(&CLUSTER_LIFE);
            self.require(
                is_ours,
                FOREIGN,
                format_args!("{name} called {operation} on {balancer}"),
            );
        }
        if operation == Operation::CreateLoadBalancer {
            self.require(
                !self.setup.own_endpoint,
                UNUSED,
                format_args!("the Cluster has an endpoint of its own"),
            );
        }
        if let Some(id) = id.filter(|_| operation.is_write()) {
            let is_harmless =
                self.ledger.owners.get(id) == Some(&life) || self.state(id) == State::Terminated;
            self.require(
                is_harmless,
                FOREIGN,
                format_args!("{name} called {operation} on {id}"),
            );
            let ends = matches!(
                operation,
                Operation::TerminateInstance
                    | Operation::DeleteLoadBalancer
                    | Operation::DeleteNetwork
                    | Operation::DeleteGroup
                    | Operation::Deregister
            );
            let may_leave = match operation {
                Operation::Deregister => self.ledger.lives[life].is_draining,
                Operation::TerminateInstance => is_pool,
                _ => false,
            };
            self.require(
                is_deleted || may_leave || !ends,
                UNASKED,
                format_args!("{name} called {operation} on {id}"),
            );
        }
    }

    /// A manager's call that is about to reach the other cloud.
    pub fn judge_stray_call(&mut self, call: &Call) {
        let (operation, _) = call.subject();
        let detail = format_args!("{operation} went to another cloud");
        self.require(!operation.is_write(), FOREIGN, detail);
    }

    /// Two sorts of machine may read once in each period, since the period's list does not answer for them: one that
    /// names an instance with no mark, and one that has a token but no instance, and waits for its cluster.
    /// So may a pool that has a token but no group, and waits for the same. If the record of either
    /// names an operation, that is read first.
    fn is_periodic_look(&mut self, life: usize, operation: Operation) -> bool {
        let now = self.now();
        if operation == Operation::GetOperation {
            let name = &self.ledger.lives[life].name;
            let mut objects = [Kind::AcmeMachine, Kind::AcmeMachinePool].into_iter();
            let object = objects.find_map(|kind| self.get(kind, name));
            return object.is_some_and(|it| reason(&it) == "WaitingForClusterInfrastructure");
        }
        let is_due = self.ledger.lives[life]
            .called_at
            .replace(now)
            .is_some_and(|last| now >= last + SYNC_PERIOD / 2);
        if self.setup.pool.is_some() && life == POOL_LIFE {
            let may_look = |pool: &Value| {
                instance_id(pool).is_none() && reason(pool) == "WaitingForClusterInfrastructure"
            };
            let pool = self.get(Kind::AcmeMachinePool, POOL);
            return is_due
                && operation == Operation::ListGroups
                && pool.is_some_and(|it| may_look(&it));
        }
        let machine = self.get(Kind::AcmeMachine, &self.ledger.lives[life].name);
        let lives = &self.ledger.lives;
        let may_have_unmarked_successor =
            lives[life].is_draining && lives.iter().any(|life| life.is_given_up);
        let may_look = |machine: &Value| match reason(machine) {
            "Ready" | "Stopped" if may_have_unmarked_successor => {
                operation == Operation::GetInstance
            }
            "NotOurs" => operation == Operation::GetInstance,
            "WaitingForClusterInfrastructure" => operation == Operation::ListInstances,
            _ => false,
        };
        is_due && machine.is_some_and(|machine| may_look(&machine))
    }

    /// Judges what the cloud's journal says that it really did.
    pub fn audit(&mut self) {
        for entry in self.cloud.journal(ACCOUNT, self.ledger.audited).entries {
            let Entry {
                sequence,
                time_ms,
                actor,
                operation,
                resource,
                outcome,
                code,
                changed,
                faults,
                related,
                ..
            } = entry;
            self.ledger.audited = sequence;
            let (at, id) = (Duration::from_millis(time_ms), resource.unwrap_or_default());
            let effect = if changed { ", a change" } else { "" };
            self.trace(format_args!(
                "cloud, at {at:?}: {actor:?} {operation} {id}: {outcome:?} {code:?} {faults:?}{effect}"
            ));
            faults.iter().for_each(|_| self.count("cloud faults"));
            if !changed {
                continue;
            }
            self.ledger.last_activity = self.ledger.last_activity.max(at);
            let is_wreck = (actor, operation) == (Actor::Cloud, Operation::TerminateInstance)
                && related.iter().any(|it| it.starts_with("op-"));
            if is_wreck {
                self.count("dead instances left by operations");
            }
            if is_wreck || operation == Operation::CreateInstance {
                self.note_id(&id);
            }
            if (actor, operation) == (Actor::Client, Operation::StartInstance) {
                self.count("instances finished by a second call");
            }
            if (actor, operation) == (Actor::Client, Operation::CreateNetwork) {
                self.judge_new_part(id.clone(), at);
            }
            if (actor, operation) == (Actor::Cloud, Operation::CreateInstance) {
                self.note_member(id.clone());
            }
            let life = match (actor, operation) {
                (Actor::Client, Operation::CreateGroup) => Some(POOL_LIFE),
                (Actor::Client, Operation::CreateLoadBalancer) => Some(CLUSTER_LIFE),
                (Actor::Client, Operation::CreateInstance) => {
                    self.count("instances launched");
                    self.cloud
                        .instances(ACCOUNT)
                        .find(|it| it.id == id)
                        .map(|it| life_of_disk(it.disk_gib.into()))
                }
                _ => None,
            };
            if let Some(life) = life {
                self.judge_launch(life, id, at);
            }
        }
    }

    /// A new instance has this id. Whatever was known by it before is another instance's story.
    fn note_id(&mut self, id: &str) {
        let is_known = self.ledger.ids.contains_key(id);
        self.ledger.ids.insert(id.into(), is_known);
        if !is_known {
            return;
        }
        self.count("ids reused");
        self.ledger.owners.remove(id);
        self.ledger.pool.forget(id);
        for life in &mut self.ledger.lives {
            life.made.take_if(|made| made == id);
        }
        for machine in self.stores[self.current()].all(Kind::AcmeMachine) {
            if let Some(life) = life_of(Kind::AcmeMachine, &machine) {
                self.ledger.lives[life].has_lost_id |= instance_id(&machine) == Some(id);
            }
        }
    }

    pub fn is_reused(&self, id: &str) -> bool {
        self.ledger.ids.get(id) == Some(&true)
    }

    /// True if the cluster's status shows a network, and all its parts run.
    pub fn has_network(&mut self, cluster: &Value) -> bool {
        let parts = cluster["status"]["network"].as_array();
        parts.is_some_and(|parts| {
            parts
                .iter()
                .all(|part| self.state(part["id"].as_str().unwrap_or_default()) == State::Running)
        })
    }

    /// The longest that a create takes to land, if its sender is not frozen.
    fn landing_time(&self) -> Time {
        CLOUD_TIMEOUT + ms(self.setup.operation_ms.unwrap_or(0))
    }

    fn judge_new_part(&mut self, id: String, at: Time) {
        self.count("networks and subnets made");
        let is_late =
            |deleted| at > deleted + self.landing_time() || self.ledger.cloud_restarts > 0;
        let life = &self.ledger.lives[CLUSTER_LIFE];
        // As in `judge_launch`.
        let is_old_attempt =
            self.ledger.overlapped && life.has_retried && self.ledger.cloud_restarts > 0;
        if is_old_attempt || (self.ledger.overlapped && life.deleted_at.is_some_and(is_late)) {
            self.ledger.lives[CLUSTER_LIFE].excused = true;
        }
        // A cluster that is made again, and has no balancer to adopt, cannot find its old network.
        if self.ledger.rework != Some(Rework::Recreate)
            || !self.ledger.lives[CLUSTER_LIFE].is_given_up
        {
            let is_whole = |it: &Network| it.subnet.is_none() && it.state == State::Running;
            let count = self.cloud.networks(ACCOUNT).filter(is_whole).count();
            self.require(
                count <= 1 || is_old_attempt,
                "at most one network for a cluster",
                format_args!("{id} is another"),
            );
        }
        self.ledger.owners.insert(id, CLUSTER_LIFE);
    }

    fn is_listed(&self, id: &str) -> bool {
        self.cloud.instances(ACCOUNT).any(|it| it.id == id)
            || self.cloud.load_balancers(ACCOUNT).any(|it| it.id == id)
            || self.cloud.groups(ACCOUNT).any(|it| it.id == id)
    }

    fn judge_launch(&mut self, index: usize, id: String, at: Time) {
        // Unless this is a double, the cloud has forgotten the key that would have stopped it.
        let is_forgotten = std::mem::replace(&mut self.ledger.lives[index].has_made, true);
        // It does that in a restart, and when it stops listing what has ended.
        let earlier = self.ledger.lives[index].made.replace(id.clone());
        let earlier = earlier.filter(|earlier| self.is_listed(earlier));
        let landing_time = self.landing_time();
        let (overlapped, life) = (self.ledger.overlapped, &mut self.ledger.lives[index]);
        // The key of an attempt that failed stops a late create only while the cloud remembers it.
        let is_old_attempt =
            overlapped && life.has_retried && earlier.is_some() && self.ledger.cloud_restarts > 0;
        let is_too_late = |deleted| is_forgotten || at > deleted + landing_time;
        life.excused = is_old_attempt || (overlapped && life.deleted_at.is_some_and(is_too_late));
        let (name, is_named, is_gone, excused) =
            (life.name.clone(), life.is_named, life.is_gone, life.excused);
        self.require(
            earlier.is_none() || is_old_attempt,
            ONCE,
            format_args!("{name} has {} and {id}", earlier.as_deref().unwrap_or("")),
        );
        // After a restart the cloud has forgotten the key, and another manager's create may be on its way.
        self.require(
            !is_named || overlapped,
            ONCE,
            format_args!("{name} launched {id}, and already named another"),
        );
        self.require(
            !is_gone || excused,
            LEAK,
            format_args!("{id} was launched for {name}, which is gone"),
        );
        if excused {
            self.count("creates that a frozen leader landed too late");
        }
        self.ledger.owners.insert(id, index);
    }
}
