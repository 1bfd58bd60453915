//! Liveness: once faults stop, everything comes to rest in the right state, and can then be deleted.

use std::time::Duration;

use cluster_api_provider_acme::cloud::tags;
use fakecloud_sdk::{LoadBalancer, State};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::ledger::life_of;
use super::objects::{
    self, CLUSTER, CREDENTIALS, Summary, finalizers, has_failed, instance_id, is_deleting,
    is_member, is_provisioned, reason, recorded,
};
use super::rules::LEAK;
use super::schedule::{LONGEST_STALL_MS, Rework, SHORT_RETENTION, SYNC_PERIOD, Variant};
use super::store::Kind;
use super::world::{ACCOUNT, Shared, World};

const QUIET: &str = "it comes to rest";
pub const TRUE: &str = "at rest, the objects and the cloud agree";
const DELETED: &str = "a deletion ends";

/// Longer than any backoff, and long enough for a whole list that shows all that went before.
const SILENCE: Duration = SYNC_PERIOD.saturating_add(Duration::from_secs(6));
const PATIENCE: Duration = Duration::from_secs(300);

pub async fn rest(world: &Shared) {
    // A request that is already hanging or stalled has yet to end.
    let healed = world.lock().now() + Duration::from_millis(LONGEST_STALL_MS);
    let deadline = healed + PATIENCE;
    // It is news, too, that the cloud has forgotten what had ended.
    let silence = match world.lock().setup.reuse_ids {
        true => SILENCE + SHORT_RETENTION,
        false => SILENCE,
    };
    loop {
        let wait = {
            let mut world = world.lock();
            world.catch_up();
            let (now, last) = (world.now(), world.ledger.last_activity.max(healed));
            world.require(
                now < deadline,
                QUIET,
                format_args!("it is still busy {PATIENCE:?} after the last fault"),
            );
            if world.outcome.violation.is_some() || now >= last + silence {
                return world.judge_rest();
            }
            last + silence - now
        };
        sleep(wait).await;
    }
}

/// The namespace has been deleted.
pub async fn empty(world: &Shared) {
    let deadline = world.lock().now() + PATIENCE;
    let is_over = |world: &World| {
        world.stores[world.current()].objects.is_empty()
            || world.outcome.violation.is_some()
            || world.now() > deadline
    };
    while !is_over(&world.lock()) {
        sleep(Duration::from_secs(3)).await;
    }
    let mut world = world.lock();
    let left: Vec<_> = world.stores[world.current()]
        .objects
        .keys()
        .cloned()
        .collect();
    // An instance that a frozen leader launched too late rightly keeps its network, and so the cluster.
    if world.setup.network && world.ledger.lives.iter().any(|life| life.excused) {
        return;
    }
    world.require(
        left.is_empty(),
        DELETED,
        format_args!("{left:?} outlast their namespace"),
    );
    for (id, life) in world.ledger.owners.clone() {
        let is_accounted_for =
            world.ledger.lives[life].may_leave_something() || world.state(&id) == State::Terminated;
        world.require(
            is_accounted_for,
            LEAK,
            format_args!("{id} outlasts its namespace"),
        );
    }
}

impl World {
    fn judge_rest(&mut self) {
        let store = &self.stores[self.current()];
        let cluster = store.get(Kind::AcmeCluster, CLUSTER);
        let mut machines = store.all(Kind::AcmeMachine);
        let pools = store.all(Kind::AcmeMachinePool);
        for object in machines.iter().chain(&cluster).chain(&pools) {
            let name = objects::name(object);
            self.require(
                !is_deleting(object),
                DELETED,
                format_args!("{name} is at rest with: {}", Summary(object)),
            );
        }
        let Some(cluster) = cluster else { return };
        let Some(core) = self.get(Kind::Cluster, CLUSTER) else {
            return;
        };
        if self.setup.pool.is_some() {
            self.judge_pool_at_rest();
        }
        machines.retain(|machine| !is_member(machine));
        let serves = |balancer: &LoadBalancer| {
            let is_at =
                |object: &Value| object["spec"]["controlPlaneEndpoint"]["host"] == balancer.host;
            balancer.state == State::Running && (is_at(&cluster) || is_at(&core))
        };
        let balancer = self.cloud.load_balancers(ACCOUNT).find(serves);
        if self.ledger.rework != Some(Rework::HandOver) {
            self.judge_cluster(&cluster, balancer.is_some());
        }
        for target in balancer.iter().flat_map(|balancer| &balancer.targets) {
            let life = self
                .ledger
                .owners
                .get(target)
                .map(|life| &self.ledger.lives[*life]);
            let is_wanted = machines
                .iter()
                .any(|machine| instance_id(machine) == Some(target))
                || life.is_some_and(|life| life.is_given_up);
            self.require(
                is_wanted,
                LEAK,
                format_args!("{target} is still a target, and its machine is gone"),
            );
        }
        let has_infrastructure = match self.setup.network {
            true => reason(&cluster) == "Ready",
            // One that was made again, and lost its balancer at once, is never provisioned.
            false => {
                is_provisioned(&cluster)
                    || (core["status"].is_object() && reason(&cluster) != "Gone")
            }
        };
        for machine in &machines {
            let expected = self.expect(machine, has_infrastructure, balancer.as_ref());
            let is_terminal = matches!(expected, "Gone" | "InvalidSpec");
            let is_right = reason(machine) == expected
                && has_failed(machine) == is_terminal
                && (machine["status"]["ready"] == true) == (expected == "Ready");
            let name = objects::name(machine);
            self.require(
                is_right,
                TRUE,
                format_args!("{name} should be {expected}, and has: {}", Summary(machine)),
            );
        }
    }

    fn judge_cluster(&mut self, cluster: &Value, has_balancer: bool) {
        let says_absent = recorded(cluster, "balancer").as_deref() == Some("absent");
        self.require(
            !(says_absent && has_balancer),
            TRUE,
            format_args!("the cluster has not taken its balancer back"),
        );
        let has_network = !self.setup.network || self.has_network(cluster);
        let expected = if (has_balancer || says_absent) && has_network {
            "Ready"
        } else {
            "Gone"
        };
        self.require(
            reason(cluster) == expected,
            TRUE,
            format_args!("not {expected}: {}", Summary(cluster)),
        );
        if self.ledger.rework == Some(Rework::NewSecret) {
            let is_held = self
                .get(Kind::Secret, CREDENTIALS)
                .is_some_and(|old| !finalizers(&old).is_empty());
            self.require(!is_held, TRUE, format_args!("the old Secret is still held"));
        }
    }

    /// True if a target other than this one runs, and its Machine is not being deleted.
    fn has_successor(&mut self, balancer: &LoadBalancer, id: &str) -> bool {
        balancer
            .targets
            .iter()
            .filter(|target| *target != id)
            .any(|target| {
                let life = self
                    .ledger
                    .owners
                    .get(target)
                    .map(|life| &self.ledger.lives[*life]);
                life.is_some_and(|life| !life.is_draining && !life.is_gone)
                    && self.state(target) == State::Running
            })
    }

    /// The reason that the machine should give, from the cloud's truth.
    fn expect(
        &mut self,
        machine: &Value,
        has_infrastructure: bool,
        balancer: Option<&LoadBalancer>,
    ) -> &'static str {
        let life = life_of(Kind::AcmeMachine, machine);
        let variant = life.and_then(|life| self.ledger.lives[life].variant);
        let Some(id) = instance_id(machine) else {
            return match variant {
                Some(Variant::BadImage) if has_failed(machine) => "InvalidSpec",
                // The balancer was lost before the cluster was ever ready.
                _ if !has_infrastructure => "WaitingForClusterInfrastructure",
                Some(Variant::BadImage) => "InvalidSpec",
                _ => "launched",
            };
        };
        let Some(instance) = self
            .cloud
            .instances(ACCOUNT)
            .find(|instance| instance.id == id)
        else {
            return "Gone";
        };
        let (is_draining, is_given_up) = life.map_or((false, false), |life| {
            (
                self.ledger.lives[life].is_draining,
                self.ledger.lives[life].is_given_up,
            )
        });
        let has_lost_id = life.is_some_and(|life| self.ledger.lives[life].has_lost_id);
        match instance.state {
            // It depends on whether the machine looked before the id changed hands.
            _ if has_lost_id && has_failed(machine) => "Gone",
            // It may have ended before it lost its tags.
            State::Terminated if is_given_up && has_failed(machine) => "Gone",
            _ if is_given_up && tags::to_mark(&instance.tags).is_none() => "NotOurs",
            _ if self.ledger.owners.get(id) != life.as_ref() => "NotOurs",
            State::Running => {
                let wanted = machine["spec"].get("tags").cloned().unwrap_or(json!({}));
                self.require(
                    json!(tags::from_spec(&instance.tags)) == wanted,
                    TRUE,
                    format_args!("{id} lacks {wanted}"),
                );
                let has_left = is_draining
                    && balancer.is_some_and(|balancer| self.has_successor(balancer, id));
                let is_target = variant == Some(Variant::ControlPlane) && !has_left;
                let is_right = balancer
                    .is_none_or(|balancer| balancer.targets.contains(&instance.id) == is_target);
                self.require(
                    is_right,
                    TRUE,
                    format_args!("the balancer is wrong about {id}"),
                );
                self.count("machines ready at rest");
                "Ready"
            }
            State::Stopped => "Stopped",
            _ => "Gone",
        }
    }
}
