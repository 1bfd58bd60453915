//! Runs reconciles: one at a time for each object, and a bounded number at a time for each set of credentials.
//!
//! kube's `Controller` has one limit for all objects, so one account whose calls hang would starve the rest.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};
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
        self.failures = if next == Next::Retry { self.failures.saturating_add(1) } else { 0 };
        self.looks = self.looks.saturating_add((next == Next::LookAgain).into());
        let seconds = match next {
            Next::Rest => return None,
            Next::LookAgain => (0.2 * 1.3_f64.powi(self.looks)).min(5.0),
            Next::Retry => (0.125 * 2_f64.powi(self.failures)).min(30.0),
        };
        // Jitter keeps objects that failed together from coming back together.
        Some(Duration::from_secs_f64(seconds * rand::random_range(0.6..1.0)))
    }
}

pub trait Reconciler: Object {
    fn cache(ctx: &Context) -> &Cache<Self>;

    /// The Secret whose credentials a reconcile would use.
    fn lane(&self, ctx: &Context) -> Option<String>;

    fn reconcile(self: Arc<Self>, ctx: &Context, memory: &mut Memory) -> impl Future<Output = Next> + Send;
}

/// Namespace and name.
type Key = (String, String);

/// Each object that is not at rest has a task, and the means to wake it.
pub struct Queue {
    tasks: Mutex<HashMap<Key, Arc<Notify>>>,
    start: mpsc::UnboundedSender<(Key, Arc<Notify>)>,
    started: tokio::sync::Mutex<mpsc::UnboundedReceiver<(Key, Arc<Notify>)>>,
}

impl Default for Queue {
    fn default() -> Self {
        let (start, started) = mpsc::unbounded_channel();
        Self { tasks: Mutex::default(), start, started: started.into() }
    }
}

impl Queue {
    /// Something changed: reconcile now, even if the object is backing off.
    pub fn wake(&self, namespace: &str, name: &str) {
        self.enqueue(namespace, name, Notify::notify_one);
    }

    /// Something may have changed: reconcile, unless that is going to happen anyway.
    pub fn nudge(&self, namespace: &str, name: &str) {
        self.enqueue(namespace, name, |_| ());
    }

    fn enqueue(&self, namespace: &str, name: &str, if_busy: impl Fn(&Notify)) {
        match self.tasks.lock().entry((namespace.into(), name.into())) {
            Entry::Occupied(task) => if_busy(task.get()),
            Entry::Vacant(task) => drop(self.start.send((task.key().clone(), task.insert(Arc::default()).clone()))),
        }
    }

    /// Reconciles `K`s for ever. Until it is called, wakes only pile up.
    pub async fn run<K: Reconciler>(self: &Arc<Self>, ctx: &Arc<Context>) {
        let mut started = self.started.lock().await;
        while let Some((key, woken)) = started.recv().await {
            tokio::spawn(self.clone().tend::<K>(ctx.clone(), key, woken));
        }
    }

    async fn tend<K: Reconciler>(self: Arc<Self>, ctx: Arc<Context>, key: Key, woken: Arc<Notify>) {
        let (mut memory, mut uid) = (Memory::default(), None);
        let latest = || K::cache(&ctx).get(&key.0, &key.1);
        let take_wake = || futures::FutureExt::now_or_never(woken.notified()).is_some();
        loop {
            let turn = ctx.turn(&key.0, latest().and_then(|object| object.lane(&ctx))).await;
            take_wake();
            let mut next = Next::Rest;
            if let Some(object) = latest() {
                if uid != object.meta().uid {
                    (memory, uid) = (Memory::default(), object.meta().uid.clone());
                }
                let span = tracing::error_span!("reconcile", object = format!("{} {}/{}", K::kind(&()), key.0, key.1));
                let started = Instant::now();
                // Boxed, so that the many tasks that only wait stay small.
                next = Box::pin(object.reconcile(&ctx, &mut memory).instrument(span)).await;
                ctx.metrics.reconciled(&K::kind(&()), next, started.elapsed());
            }
            drop(turn);
            if let Some(delay) = memory.delay(next) {
                let _ = timeout(delay, woken.notified()).await;
                continue;
            }
            let mut tasks = self.tasks.lock();
            if !take_wake() {
                tasks.remove(&key);
                return;
            }
        }
    }
}
