//! Plays a schedule.

use std::sync::Arc;

use capi_provider_runtime::capi::{DELETE_FOR_MOVE_ANNOTATION, MANAGED_BY_ANNOTATION, MOVE_LABEL};
use capi_provider_runtime::launch::Mark;
use cluster_api_provider_acme::cloud::tags;
use fakecloud::model::{Call, Reply};
use fakecloud_sdk::{CreateInstance, CreateLoadBalancer, UpdateTags};
use parking_lot::Mutex;
use rand::RngExt;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::cloud::OPERATOR;
use super::ledger::{CLUSTER_LIFE, Life, disk_of_life, life_of};
use super::manager::{Kit, supervise};
use super::objects::{
    self, BOOTSTRAP, CLUSTER, CORE_FINALIZER, CREDENTIALS, NAMESPACE, NEW_CREDENTIALS, POOL,
    instance_id, is_deleting, record, recorded,
};
use super::pool;
use super::schedule::{Event, PoolEvent, Rework, SLOTS, SYNC_PERIOD, Schedule, Variant};
use super::settle;
use super::store::{Kind, Store};
use super::world::{ACCOUNT, NEW_TOKEN, OTHER_ACCOUNT, Outcome, Shared, World, ms, start_cloud};

pub async fn play(schedule: &Schedule, kit: &Kit, traced: bool) -> Outcome {
    let mut world = World::new(schedule, traced);
    world.ledger.lives.push(Life::new(CLUSTER, None));
    world.create(
        Kind::Secret,
        objects::secret(BOOTSTRAP, "value", "#cloud-config"),
    );
    world.create(Kind::Secret, objects::secret(CREDENTIALS, "token", ACCOUNT));
    world.create(Kind::Cluster, objects::cluster());
    if schedule.setup.own_endpoint {
        let endpoint = json!({"host": "api.example.test", "port": 6443});
        world.edit(
            0,
            Kind::Cluster,
            CLUSTER,
            &json!({"spec": {"controlPlaneEndpoint": endpoint}}),
        );
    }
    if schedule.setup.namesake {
        world.make_namesake();
    }
    world.create(
        Kind::AcmeCluster,
        objects::acme_cluster(world.secret, schedule.setup.network),
    );
    if let Some(setup) = schedule.setup.pool {
        world.ledger.lives.push(Life::new(POOL, None));
        world.add_pool(setup);
    }
    let mut player = Player {
        world: Arc::new(Mutex::new(world)),
        kit,
        leader: None,
        managers: 0,
    };
    player.lead();
    tokio::spawn(pool::play_core(player.world.clone()));
    for (wait, event) in &schedule.events {
        if *wait > 0 {
            sleep(ms(*wait)).await;
        }
        player.play(event).await;
    }

    // Faults stop, and whatever a user owes the provider is given.
    player.world.lock().traps.clear();
    player.play(&Event::Astray(false)).await;
    let owed = [
        Event::ClearFaults,
        Event::SwapToken(false),
        Event::Pause(false),
        Event::Pool(PoolEvent::BadTemplate(false)),
    ];
    for event in owed
        .into_iter()
        .chain((0..SLOTS).flat_map(|it| [Event::GiveBootstrapData(it), Event::Drained(it)]))
    {
        player.world.lock().apply(&event);
    }
    player.world.lock().lift_quota_unless_it_suffices();
    player.world.lock().trace(format_args!("faults stop"));
    settle::rest(&player.world).await;
    player.play(&Event::DeleteNamespace).await;
    settle::empty(&player.world).await;
    std::mem::take(&mut player.world.lock().outcome)
}

struct Player<'a> {
    world: Shared,
    kit: &'a Kit,
    leader: Option<Leader>,
    managers: u8,
}

struct Leader {
    crash: Arc<Notify>,
    task: tokio::task::JoinHandle<()>,
}

impl Player<'_> {
    fn manager(&mut self, crash: Arc<Notify>) -> impl Future<Output = ()> + use<> {
        let mut world = self.world.lock();
        world.ledger.overlapped |= self.managers > 0;
        self.managers += 1;
        supervise(
            self.world.clone(),
            self.kit.clone(),
            world.current(),
            char::from(b'@' + self.managers),
            crash,
        )
    }

    /// Starts the current management cluster's manager. The last one's goes on for a while.
    fn lead(&mut self) {
        let crash = Arc::new(Notify::new());
        let task = tokio::spawn(self.manager(crash.clone()));
        if let Some(old) = self.leader.replace(Leader { crash, task }) {
            tokio::spawn(async move {
                sleep(SYNC_PERIOD).await;
                old.task.abort();
            });
        }
    }

    fn crash(&self) {
        if let Some(leader) = &self.leader {
            leader.crash.notify_waiters();
        }
    }

    async fn play(&mut self, event: &Event) {
        self.world.lock().trace(format_args!("{event:?}"));
        if self.world.lock().is_astray && is_unfair_while_astray(event) {
            return;
        }
        match *event {
            Event::Crash => self.crash(),
            Event::Astray(is_astray) if self.world.lock().go_astray(is_astray) => self.crash(),
            Event::Overlap { ms: time } => {
                self.world.lock().count("overlaps");
                tokio::spawn(timeout(ms(time), self.manager(Arc::default())));
            }
            Event::Move { gap_ms } if self.world.lock().can_move() => {
                let source = self.world.lock().current();
                self.world.lock().apply(&Event::Pause(true));
                sleep(ms(gap_ms)).await;
                let moved = self.world.lock().copy_to_new_store();
                self.lead();
                let mark = json!({"metadata": {"annotations": {DELETE_FOR_MOVE_ANNOTATION: ""}}});
                for (kind, name) in &moved {
                    self.world.lock().edit(source, *kind, name, &mark);
                    self.world.lock().delete(source, *kind, name);
                }
                sleep(ms(gap_ms)).await;
                for (kind, name) in &moved {
                    self.world.lock().edit(
                        source,
                        *kind,
                        name,
                        &json!({"metadata": {"finalizers": null}}),
                    );
                }
                self.world.lock().apply(&Event::Pause(false));
            }
            _ => self.world.lock().apply(event),
        }
    }
}

/// Only a launch record tells one cloud from another, and these leave an object that has none.
/// Two managers at different clouds would only overwrite each other's conditions.
fn is_unfair_while_astray(event: &Event) -> bool {
    matches!(
        event,
        Event::LoseAnnotations(_)
            | Event::Add(_, Variant::Foreign | Variant::CopyOf { .. })
            | Event::Rework(_)
            | Event::Overlap { .. }
    )
}

impl World {
    fn apply(&mut self, event: &Event) {
        let (store, now) = (self.current(), self.now());
        let name = |slot| format!("m{slot}");
        self.catch_up();
        self.ledger.last_activity = now;
        match *event {
            Event::Add(slot, variant) => self.add(&name(slot), variant),
            Event::Delete(slot) => self.delete(store, Kind::AcmeMachine, &name(slot)),
            Event::ForceDelete(slot) => {
                self.force_delete(store, Kind::Machine, &name(slot));
                self.delete(store, Kind::AcmeMachine, &name(slot));
            }
            Event::DeleteNamespace => {
                // A Secret that is being deleted can still be corrected, but a Cluster that is gone pauses nothing.
                self.ledger.paused_since = None;
                self.abandon_pool();
                let all: Vec<_> = self.stores[store].objects.keys().cloned().collect();
                all.iter()
                    .for_each(|(kind, name)| self.delete(store, *kind, name));
            }
            Event::GiveBootstrapData(slot) => {
                self.edit(
                    store,
                    Kind::Machine,
                    &name(slot),
                    &json!({"spec": {"bootstrap": {"dataSecretName": BOOTSTRAP}}}),
                );
            }
            Event::EditTags(slot) => {
                let (value, other) = (
                    self.dice.random_range(0..100).to_string(),
                    self.dice.random_bool(0.5).then_some(""),
                );
                self.edit(
                    store,
                    Kind::AcmeMachine,
                    &name(slot),
                    &json!({"spec": {"tags": {"a": value, "b": other}}}),
                );
            }
            Event::LoseAnnotations(slot) => self.lose_annotations(&name(slot)),
            Event::Pause(paused) => {
                self.ledger.pool.writes_in_pause.clear();
                let holds = paused && self.get(Kind::Cluster, CLUSTER).is_some();
                self.ledger.paused_since = self.ledger.paused_since.or(Some(now)).filter(|_| holds);
                self.edit(
                    store,
                    Kind::Cluster,
                    CLUSTER,
                    &json!({"spec": {"paused": paused.then_some(true)}}),
                );
            }
            Event::SwapToken(wrong) => {
                for (name, token) in [(CREDENTIALS, ACCOUNT), (NEW_CREDENTIALS, NEW_TOKEN)] {
                    let secret =
                        objects::secret(name, "token", if wrong { OTHER_ACCOUNT } else { token });
                    self.edit(store, Kind::Secret, name, &secret);
                }
            }
            Event::Drain(slot) => {
                if let Some(life) = self.launched_life(&name(slot))
                    && self.ledger.lives[life].deleted_at.is_none()
                {
                    self.count("drains");
                    self.ledger.lives[life].is_draining = true;
                    self.edit(
                        store,
                        Kind::Machine,
                        &name(slot),
                        &json!({"metadata": {"finalizers": [CORE_FINALIZER]}}),
                    );
                    self.delete(store, Kind::Machine, &name(slot));
                }
            }
            Event::Drained(slot)
                if self
                    .get(Kind::Machine, &name(slot))
                    .is_some_and(|it| is_deleting(&it)) =>
            {
                self.edit(store, Kind::Machine, &name(slot), &objects::drained());
            }
            Event::Drained(_) => {}
            // Nobody would tell the machines if that network were lost.
            Event::Rework(Rework::HandOver) if self.setup.network => {}
            Event::Rework(rework) => self.rework(rework),
            // What we may not touch would rightly keep its network from being deleted, for ever.
            Event::StripTags(_) if self.setup.network => {}
            Event::StripTags(slot) => self.strip_tags(&name(slot)),
            Event::Stranger(slot) => self.launch_stranger(slot.map(name)),
            Event::Pool(event) => self.befall_pool(event),
            Event::CutWatches => self.cut_watches.notify_waiters(),
            Event::Fault(ref fault) => {
                let added = self.cloud.add_fault(ACCOUNT, fault.clone());
                self.require(
                    added.is_ok(),
                    "the simulation's own",
                    format_args!("{added:?}"),
                );
            }
            Event::ClearFaults => self.cloud.clear_faults(ACCOUNT),
            Event::Stop(slot) => self.meddle(self.life(&name(slot)), Call::StopInstance),
            Event::Start(slot) => self.meddle(self.life(&name(slot)), Call::StartInstance),
            Event::Terminate(slot) => self.meddle(self.life(&name(slot)), Call::TerminateInstance),
            Event::DeleteBalancer => self.meddle(Some(CLUSTER_LIFE), Call::DeleteLoadBalancer),
            Event::RestartCloud => {
                self.count("cloud restarts");
                (self.ledger.cloud_restarts, self.ledger.audited) =
                    (self.ledger.cloud_restarts + 1, 0);
                self.cloud =
                    start_cloud(self.setup, self.dice.random(), self.ledger.cloud_restarts);
                self.ledger
                    .lives
                    .iter_mut()
                    .for_each(|life| life.made = None);
            }
            Event::Trap(trap) => self.traps.push(trap),
            Event::HoldWatch { kind, ms: time } => {
                let watch = &mut self.stores[store].watches[kind as usize];
                watch.held_until = watch.held_until.max(now + ms(time));
            }
            Event::IgnoreIdempotencyKeys => self.ignores_keys = true,
            Event::Move { .. } | Event::Crash | Event::Astray(_) | Event::Overlap { .. } => {}
        }
    }

    fn life(&self, name: &str) -> Option<usize> {
        life_of(Kind::AcmeMachine, &*self.get(Kind::AcmeMachine, name)?)
    }

    fn launched_life(&self, name: &str) -> Option<usize> {
        instance_id(&*self.get(Kind::AcmeMachine, name)?)?;
        self.life(name)
    }

    fn lose_annotations(&mut self, name: &str) {
        let (Some(machine), Some(index)) = (self.get(Kind::AcmeMachine, name), self.life(name))
        else {
            return;
        };
        match instance_id(&machine) {
            _ if record(&machine).is_none() => return,
            // Nothing but the token could tell it from a namesake that has its id.
            Some(_) if self.ledger.lives[index].has_lost_id => return,
            // Its id is free, and may go to one at any time.
            Some(_) if self.setup.reuse_ids && objects::has_failed(&machine) => return,
            Some(_) => self.count("records lost"),
            None if self.ledger.has_own_token(index) => {
                self.count("records lost before the providerID")
            }
            // Nothing would lead to its instance.
            None => return,
        }
        let patch = json!({"metadata": {"annotations": null}});
        self.edit(self.current(), Kind::AcmeMachine, name, &patch);
    }

    /// A machine with no record goes by names, so its namesake is of another Cluster.
    fn launch_stranger(&mut self, named_like: Option<String>) {
        let mut request = by_hand("stranger");
        if let Some(name) = named_like {
            let (mut mark, ours) = (namesake(&name), self.get(Kind::AcmeMachine, &name));
            if ours.is_none_or(|it| record(&it).is_none()) {
                mark.cluster = "another".into();
            }
            request.tags = tags::of_mark(&mark);
        }
        self.operate(Call::CreateInstance { key: None, request });
    }

    /// False if nothing changes. A cluster that has nothing at the cloud yet would rightly begin at the other.
    fn go_astray(&mut self, is_astray: bool) -> bool {
        let has_balancer = self
            .get(Kind::AcmeCluster, CLUSTER)
            .is_some_and(|it| record(&it).is_some() && recorded(&it, "balancer").is_none());
        let machines = self.stores[self.current()].all(Kind::AcmeMachine);
        let has_record = |it: &Arc<Value>| {
            let life = life_of(Kind::AcmeMachine, it);
            record(it).is_some() || life.is_some_and(|life| self.ledger.lives[life].is_new())
        };
        let is_fair = has_balancer
            && machines.iter().all(has_record)
            && self.ledger.rework.is_none()
            && !self.ledger.overlapped;
        if is_astray == self.is_astray || (is_astray && !is_fair) {
            return false;
        }
        self.is_astray = is_astray;
        if is_astray {
            self.count("managers sent to another cloud");
            // Its ids begin as our cloud's did, so some of ours may be strangers' there.
            for _ in 0..self.dice.random_range(0..5) {
                let (key, request) = (None, by_hand("stranger"));
                let create = Call::CreateInstance { key, request };
                self.other_cloud.call(self.now(), OPERATOR, create);
            }
        }
        true
    }

    fn make_namesake(&mut self) {
        let request = CreateLoadBalancer {
            name: CLUSTER.into(),
            port: None,
            network: None,
            tags: tags::of_mark(&namesake(CLUSTER)),
        };
        self.operate(Call::CreateLoadBalancer { key: None, request });
    }

    fn strip_tags(&mut self, name: &str) {
        let Some(life) = self.launched_life(name) else {
            return;
        };
        let Some(id) = self.ledger.lives[life].made.clone() else {
            return;
        };
        if let Some(Reply::Instance(instance)) = self.operate(Call::GetInstance(id.clone())) {
            let change = UpdateTags {
                set: [].into(),
                remove: instance.tags.into_keys().collect(),
            };
            self.operate(Call::UpdateTags(id, change));
            self.count("instances stripped of their tags");
            self.ledger.lives[life].is_given_up = true;
        }
    }

    fn rework(&mut self, rework: Rework) {
        let store = self.current();
        let is_running = self
            .get(Kind::Cluster, CLUSTER)
            .is_some_and(|it| it["status"].is_object());
        if !is_running
            || self.ledger.rework.is_some()
            || (rework == Rework::NewSecret && self.secret.is_none())
        {
            return;
        }
        self.ledger.rework = Some(rework);
        match rework {
            Rework::Recreate => {
                self.count("clusters made again");
                // Until it has adopted, nothing would delete its balancer.
                let life = &mut self.ledger.lives[CLUSTER_LIFE];
                life.is_given_up = true;
                self.force_delete(store, Kind::AcmeCluster, CLUSTER);
                self.ledger.lives[CLUSTER_LIFE].start_again();
                self.create(
                    Kind::AcmeCluster,
                    objects::acme_cluster(self.secret, self.setup.network),
                );
            }
            Rework::NewSecret => {
                self.count("new Secrets");
                self.secret = Some(NEW_CREDENTIALS);
                self.create(
                    Kind::Secret,
                    objects::secret(NEW_CREDENTIALS, "token", NEW_TOKEN),
                );
                let patch = json!({"spec": {"identityRef": {"name": NEW_CREDENTIALS}}});
                self.edit(store, Kind::AcmeCluster, CLUSTER, &patch);
            }
            Rework::HandOver => {
                self.count("clusters handed over");
                self.ledger.lives[CLUSTER_LIFE].is_given_up = true;
                let patch =
                    json!({"metadata": {"annotations": {MANAGED_BY_ANNOTATION: "another"}}});
                self.edit(store, Kind::AcmeCluster, CLUSTER, &patch);
            }
        }
    }

    fn meddle(&mut self, life: Option<usize>, call: fn(String) -> Call) {
        if let Some(id) = life.and_then(|life| self.ledger.lives[life].made.clone()) {
            self.operate(call(id));
        }
    }

    fn add(&mut self, name: &str, variant: Variant) {
        if self.get(Kind::AcmeMachine, name).is_some() || self.get(Kind::Cluster, CLUSTER).is_none()
        {
            return;
        }
        let mut machine = objects::acme_machine(name, disk_of_life(self.ledger.lives.len()));
        match variant {
            Variant::Spot => machine["spec"]["spot"] = true.into(),
            Variant::BadImage => machine["spec"]["image"] = "unknown".into(),
            Variant::Foreign => {
                let request = by_hand(name);
                let Some(Reply::Instance(theirs)) =
                    self.operate(Call::CreateInstance { key: None, request })
                else {
                    return;
                };
                machine["spec"]["providerID"] =
                    format!("acme://{ACCOUNT}/{}/{}", theirs.zone, theirs.id).into();
            }
            Variant::CopyOf { slot, provider_id } => {
                // A second copy could bring a record back under its first name, which is a restore and no copy.
                let is_first = !self
                    .ledger
                    .lives
                    .iter()
                    .any(|life| matches!(life.variant, Some(Variant::CopyOf { .. })));
                let Some(source) = self
                    .get(Kind::AcmeMachine, &format!("m{slot}"))
                    .filter(|_| is_first)
                else {
                    return;
                };
                let (metadata, id) = (
                    &source["metadata"],
                    source["spec"].get("providerID").filter(|_| provider_id),
                );
                let copied = json!({"annotations": metadata["annotations"], "finalizers": metadata["finalizers"]});
                json_patch::merge(
                    &mut machine,
                    &json!({"metadata": copied, "spec": {"providerID": id}}),
                );
            }
            Variant::Worker | Variant::ControlPlane | Variant::NoBootstrapData => {}
        }
        self.count("machines");
        self.ledger.lives.push(Life::new(name, Some(variant)));
        let is_control_plane = matches!(variant, Variant::ControlPlane | Variant::Foreign);
        self.create(Kind::AcmeMachine, machine);
        self.create(
            Kind::Machine,
            objects::machine(name, is_control_plane, variant != Variant::NoBootstrapData),
        );
    }

    /// `clusterctl` moves only what is provisioned. This asks less: a copy must not be older than its launch record.
    fn can_move(&self) -> bool {
        let store = &self.stores[self.current()];
        let ours = [Kind::AcmeCluster, Kind::AcmeMachine, Kind::AcmeMachinePool]
            .into_iter()
            .flat_map(|kind| store.all(kind));
        let is_movable = |it: Arc<Value>| {
            !is_deleting(&it) && (record(&it).is_some() || instance_id(&it).is_some())
        };
        let secret = self.secret.and_then(|name| store.get(Kind::Secret, name));
        store.get(Kind::Cluster, CLUSTER).is_some()
            && ours.into_iter().all(is_movable)
            && [Kind::Machine, Kind::MachinePool].into_iter().flat_map(|kind| store.all(kind)).all(|it| !is_deleting(&it))
            // The other system would have to rebuild the status.
            && self.ledger.rework != Some(Rework::HandOver)
            // A user who has just changed the cluster waits for the provider to take that in.
            && (self.ledger.rework.is_none() || secret.is_none_or(|secret| moves(&secret)))
    }

    /// With new UIDs and no status. The credentials go only if the provider has labelled them.
    fn copy_to_new_store(&mut self) -> Vec<(Kind, String)> {
        self.count("moves");
        self.disturb_pool();
        let mut objects = self.stores[self.current()].objects.clone();
        objects.retain(|(kind, name), object| {
            *kind != Kind::Secret || name == BOOTSTRAP || moves(object)
        });
        self.stores.push(Store::default());
        for ((kind, _), object) in &objects {
            let mut copy = Value::clone(object);
            json_patch::merge(&mut copy, &json!({"status": null}));
            self.create(*kind, copy);
        }
        objects.into_keys().collect()
    }
}

/// The mark of another management cluster's object, which has this name in a Cluster named like ours.
fn namesake(name: &str) -> Mark {
    Mark {
        namespace: NAMESPACE.into(),
        name: name.into(),
        cluster: CLUSTER.into(),
        token: "00000000-0000-4000-8000-000000000000".into(),
    }
}

fn by_hand(name: &str) -> CreateInstance {
    CreateInstance {
        name: name.into(),
        instance_type: "small".into(),
        image: "acme-linux".into(),
        disk_gib: 8,
        ..Default::default()
    }
}

fn moves(secret: &Value) -> bool {
    secret["metadata"]["labels"][MOVE_LABEL].is_string()
}
