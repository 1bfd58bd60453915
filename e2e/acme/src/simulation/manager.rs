//! A manager: the provider's own context, caches, poller and reconcilers.
//!
//! The work queue and the watches' wiring stand in for the real ones, whose jitter and order no seed controls.

use std::collections::BTreeMap;
use std::sync::Arc;

use cluster_api_provider_acme::account::{Accounts, poll};
use cluster_api_provider_acme::api::{AcmeCluster, AcmeMachine, CREDENTIALS_LABEL};
use cluster_api_provider_acme::cloud::{Cloud, Credentials};
use cluster_api_provider_acme::controller::{
    Cache, Context, Memory, Next, Object, Reconciler, Stored,
};
use cluster_api_provider_acme::manager::Flags;
use fakecloud::model::Time;
use futures::FutureExt;
use k8s_openapi::api::core::v1::Secret;
use kube::runtime::watcher::Event;
use rand::RngExt;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::api_server::{self, Change, Kind};
use super::cloud::Link;
use super::ledger::{CLUSTER_LIFE, life_of_disk};
use super::objects::{self, CLUSTER, CREDENTIALS, NAMESPACE};
use super::schedule::{SLOTS, SYNC_PERIOD};
use super::world::{Process, Shared, ms};

/// The reconcile that a call to the cloud comes from.
#[derive(Clone, Copy)]
pub struct Acting {
    pub life: usize,
    pub since: Time,
}

tokio::task_local!(pub static ACTING: Acting);

/// Runs a manager, and starts it again after each crash. `crash` causes one.
pub async fn supervise(world: Shared, flags: Flags, store: usize, label: char, crash: Arc<Notify>) {
    for life in 1.. {
        let process = Process::new(world.clone(), store, format!("{label}{life}"));
        let mut tasks = Manager::start(&process, &flags);
        tokio::select! {
            biased;
            () = process.died.notified() => {}
            () = crash.notified() => process.kill(),
            ended = tasks.join_next() => world.lock().require(false, "no panic", format_args!("{ended:?}")),
        }
        drop(tasks);
        let downtime = {
            let mut world = world.lock();
            world.count("crashes");
            world.trace(format_args!("{} crashes", process.name));
            world.dice.random_range(1..1500)
        };
        sleep(ms(downtime)).await;
    }
}

struct Manager {
    process: Arc<Process>,
    ctx: Arc<Context>,
    /// For each object that it could reconcile.
    wakes: BTreeMap<String, Notify>,
    /// Wakes only what is at rest.
    polled: Notify,
}

impl Manager {
    fn start(process: &Arc<Process>, flags: &Flags) -> JoinSet<()> {
        let linked = process.clone();
        let connect = move |credentials: &Credentials, account: Option<&str>| -> Box<dyn Cloud> {
            Box::new(Link::new(linked.clone(), credentials, account))
        };
        let accounts = Accounts::new(Box::new(connect));
        let ctx = Arc::new(Context::new(
            flags.clone(),
            api_server::client(process.clone()),
            accounts,
        ));
        let machines = || (0..SLOTS).map(|slot| format!("m{slot}"));
        let wakes = machines()
            .chain([CLUSTER.into(), CREDENTIALS.into()])
            .map(|name| (name, Notify::new()))
            .collect();
        let it = Arc::new(Self {
            process: process.clone(),
            ctx,
            wakes,
            polled: Notify::new(),
        });

        // Tasks first run in this order, so every cache is filled before anything reads it.
        let mut tasks = JoinSet::new();
        tasks.spawn(
            it.clone()
                .watch(Kind::AcmeMachine, |ctx| &ctx.caches.machines),
        );
        tasks.spawn(
            it.clone()
                .watch(Kind::AcmeCluster, |ctx| &ctx.caches.clusters),
        );
        tasks.spawn(
            it.clone()
                .watch(Kind::Machine, |ctx| &ctx.caches.core_machines),
        );
        tasks.spawn(
            it.clone()
                .watch(Kind::Cluster, |ctx| &ctx.caches.core_clusters),
        );
        tasks.spawn(it.clone().watch(Kind::Secret, |ctx| &ctx.caches.secrets));
        tasks.spawn(it.clone().poll());
        tasks.spawn(
            it.clone()
                .tend::<Stored<AcmeCluster>>(CLUSTER.into(), |_| CLUSTER_LIFE),
        );
        tasks.spawn(
            it.clone()
                .tend::<Secret>(CREDENTIALS.into(), |_| CLUSTER_LIFE),
        );
        for name in machines() {
            let life = |machine: &Stored<AcmeMachine>| {
                life_of_disk(machine.spec.disk_gib.unwrap_or(0) as u64)
            };
            tasks.spawn(it.clone().tend(name, life));
        }
        tasks
    }

    async fn poll(self: Arc<Self>) {
        // Rounds may overlap.
        let mut rounds = JoinSet::new();
        loop {
            let it = self.clone();
            rounds.spawn(poll(self.ctx.clone()).map(move |()| it.polled.notify_waiters()));
            sleep(SYNC_PERIOD).await;
            while let Some(round) = rounds.try_join_next() {
                round.expect("a round of polling ends without a panic");
            }
        }
    }

    async fn watch<K: Object>(self: Arc<Self>, kind: Kind, cache: fn(&Context) -> &Cache<K>) {
        let Process { world, store, .. } = &*self.process;
        let (cache, grew) = (
            cache(&self.ctx),
            world.lock().stores[*store].watches[kind as usize]
                .grew
                .clone(),
        );
        let change = |index: usize| {
            world.lock().stores[*store].watches[kind as usize]
                .changes
                .get(index)
                .cloned()
        };
        let parse = |change: &Change| {
            K::deserialize(&*change.object).expect("the objects are the provider's own types")
        };
        let is_watched = |change: &Change| {
            !change.removed
                && (kind != Kind::Secret
                    || change.object["metadata"]["labels"][CREDENTIALS_LABEL].is_string())
        };
        let now = || world.lock().now();

        let (mut list, mut next) = (BTreeMap::new(), 0);
        while let Some(change) = change(next).filter(|change| change.seen_at <= now()) {
            list.insert(objects::name(&change.object).to_owned(), change);
            next += 1;
        }
        let listed = list
            .values()
            .filter(|change| is_watched(change))
            .map(|change| Event::InitApply(parse(change)));
        [Event::Init]
            .into_iter()
            .chain(listed)
            .chain([Event::InitDone])
            .for_each(|event| cache.apply(&event, &|_| ()));

        loop {
            let Some(change) = change(next) else {
                grew.notified().await;
                continue;
            };
            next += 1;
            if let Some(wait) = change
                .seen_at
                .checked_sub(now())
                .filter(|wait| !wait.is_zero())
            {
                sleep(wait).await;
            }
            let name = objects::name(&change.object);
            let event = match is_watched(&change) {
                true => Event::Apply(parse(&change)),
                false if cache.get(NAMESPACE, name).is_some() => Event::Delete(parse(&change)),
                false => continue,
            };
            cache.apply(&event, &|_| self.wake(kind, name, change.removed));
        }
    }

    fn wake(&self, kind: Kind, changed: &str, removed: bool) {
        for (name, wake) in &self.wakes {
            let is_concerned = match kind {
                Kind::AcmeMachine => {
                    name == changed || (removed && [CLUSTER, CREDENTIALS].contains(&name.as_str()))
                }
                Kind::Machine => name == changed,
                Kind::AcmeCluster | Kind::Cluster | Kind::Secret => true,
            };
            if is_concerned {
                wake.notify_one();
            }
        }
    }

    /// As the real queue: one reconcile at a time, backing off, and with no memory once the object is at rest.
    async fn tend<K: Reconciler>(self: Arc<Self>, name: String, life: fn(&K) -> usize) {
        let (world, woken) = (&self.process.world, &self.wakes[&name]);
        let (mut memory, mut uid, mut tries) = (Memory::default(), None, 0);
        loop {
            woken.notified().now_or_never();
            let mut next = Next::Rest;
            if let Some(object) = K::cache(&self.ctx).get(NAMESPACE, &name) {
                if uid != object.meta().uid {
                    (memory, uid, tries) = (Memory::default(), object.meta().uid.clone(), 0);
                }
                let acting = Acting {
                    life: life(&object),
                    since: world.lock().now(),
                };
                next = ACTING
                    .scope(acting, Box::pin(object.reconcile(&self.ctx, &mut memory)))
                    .await;
                world.lock().count("reconciles");
            }
            if next == Next::Rest {
                (memory, tries) = (Memory::default(), 0);
                tokio::select! { biased; () = woken.notified() => {}, () = self.polled.notified() => {} }
            } else {
                let longest = (300 << tries).min(if next == Next::Retry { 30_000 } else { 5000 });
                let delay = world.lock().dice.random_range(longest / 2..longest);
                tries = (tries + 1).min(8);
                _ = timeout(ms(delay), woken.notified()).await;
            }
        }
    }
}
