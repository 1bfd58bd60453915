//! Runs reconciles: one at a time for each object, and a bounded number at a time for each set of credentials.
//!
//! kube's `Controller` has one limit for all objects, so one account whose calls hang would starve the rest.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};
use tokio::time::{Instant, timeout};
use tracing::Instrument;

use super::{Cache, Context, Object};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// Until a watch, or the next list of the cloud, wakes the object.
    Rest,
    LookAgain,
    Retry,
}

/// What is kept about an object until it comes to rest. Losing it costs time, never safety.
#[derive(Debug, Default)]
pub struct Memory {
    /// When this process first failed to find the object's cloud resource.
    pub absent_since: Option<Instant>,
    looks: i32,
    failures: i32,
}

impl Memory {
    fn delay(&mut self, next: Next) -> Option<Duration> {
        self.failures = if next == Next::Retry {
            self.failures.saturating_add(1)
        } else {
            0
        };
        self.looks = self.looks.saturating_add((next == Next::LookAgain).into());
        let seconds = match next {
            Next::Rest => return None,
            Next::LookAgain => (0.2 * 1.3_f64.powi(self.looks)).min(5.0),
            Next::Retry => (0.125 * 2_f64.powi(self.failures)).min(30.0),
        };
        // Jitter keeps objects that failed together from coming back together.
        Some(Duration::from_secs_f64(
            seconds * rand::random_range(0.6..1.0),
        ))
    }
}

pub trait Reconciler: Object {
    fn cache(ctx: &Context) -> &Cache<Self>;

    /// The Secret whose credentials a reconcile would use.
    fn lane(&self, ctx: &Context) -> Option<String>;

    fn reconcile(
        self: Arc<Self>,
        ctx: &Context,
        memory: &mut Memory,
    ) -> impl Future<Output = Next> + Send;
}

/// Namespace and name.
type Key = (String, String);

#[derive(Default)]
pub struct Queue {
    /// Each object that is not at rest has a task, and this is the means to wake it.
    tasks: Mutex<HashMap<Key, Arc<Notify>>>,
    unstarted: Mutex<Vec<(Key, Arc<Notify>)>>,
    has_unstarted: Notify,
    /// By namespace and Secret, or `None` for the manager's own credentials.
    lanes: Mutex<HashMap<Option<Key>, Arc<Semaphore>>>,
}

impl Queue {
    /// Something changed: reconcile now, even if the object is backing off.
    pub fn wake(&self, namespace: &str, name: &str) {
        self.task(namespace, name).notify_one();
    }

    /// Something may have changed: reconcile, unless that is going to happen anyway.
    pub fn nudge(&self, namespace: &str, name: &str) {
        self.task(namespace, name);
    }

    fn task(&self, namespace: &str, name: &str) -> Arc<Notify> {
        let start = |key: &Key| {
            let woken = Arc::new(Notify::new());
            self.unstarted.lock().push((key.clone(), woken.clone()));
            self.has_unstarted.notify_one();
            woken
        };
        self.tasks
            .lock()
            .entry((namespace.into(), name.into()))
            .or_insert_with_key(start)
            .clone()
    }

    /// Reconciles `K`s for ever. Until it is called, wakes only pile up.
    pub async fn run<K: Reconciler>(ctx: &Arc<Context>) {
        let queue = &K::cache(ctx).queue;
        loop {
            queue.has_unstarted.notified().await;
            queue
                .lanes
                .lock()
                .retain(|_, lane| Arc::strong_count(lane) > 1);
            for (key, woken) in queue.unstarted.lock().drain(..) {
                tokio::spawn(tend::<K>(ctx.clone(), key, woken));
            }
        }
    }
}

/// Reconciles one object until it is at rest.
async fn tend<K: Reconciler>(ctx: Arc<Context>, key: Key, woken: Arc<Notify>) {
    let (queue, mut memory, mut uid) = (&K::cache(&ctx).queue, Memory::default(), None);
    let latest = || K::cache(&ctx).get(&key.0, &key.1);
    let take_wake = || woken.notified().now_or_never().is_some();
    let new_lane = || Arc::new(Semaphore::new(ctx.flags.concurrency.get().into()));
    loop {
        let secret = latest().and_then(|object| Some((key.0.clone(), object.lane(&ctx)?)));
        let lane = queue
            .lanes
            .lock()
            .entry(secret)
            .or_insert_with(new_lane)
            .clone();
        let turn = (lane.acquire().await, ctx.working.read().await);
        take_wake();
        let mut next = Next::Rest;
        if let Some(object) = latest() {
            if uid != object.meta().uid {
                (memory, uid) = (Memory::default(), object.meta().uid.clone());
            }
            let span = tracing::error_span!(
                "reconcile",
                object = format!("{} {}/{}", K::kind(&()), key.0, key.1)
            );
            let started = Instant::now();
            // Boxed, so that the many tasks that only wait stay small.
            next = Box::pin(object.reconcile(&ctx, &mut memory).instrument(span)).await;
            ctx.metrics
                .reconciled(&K::kind(&()), next, started.elapsed());
        }
        drop(turn);
        match memory.delay(next) {
            Some(delay) => drop(timeout(delay, woken.notified()).await),
            None if take_wake() => (),
            // The runtime has one thread, so no wake can slip in between the check and this.
            None => return drop(queue.tasks.lock().remove(&key)),
        }
    }
}
