//! Runs reconciles: one at a time for each object, and a bounded number at a time in each lane.
//!
//! A lane is a set of credentials. kube's `Controller` has one limit for all objects, so there
//! one account whose calls hang would starve the rest.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::{Notify, RwLock, Semaphore};
use tokio::task::{JoinError, JoinSet};
use tokio::time::{Instant, sleep_until, timeout};

use crate::jitter::Jitter;

/// Names an object of a known kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self {
            namespace: namespace.into(),
            name: name.into(),
        }
    }
}

/// When an object is reconciled again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// Once a watch, or the next list of the cloud, wakes it.
    Rest,
    /// After 0.2 s, rising to 5 s.
    LookAgain,
    /// After 0.25 s, doubling to 30 s.
    Retry,
}

/// What a queue runs.
pub trait Worker: Send + Sync + 'static {
    /// What is kept about one object until it comes to rest.
    type Memory: Default + Send;

    fn lane(&self, key: &Key) -> String;

    fn work(&self, key: &Key, memory: &mut Self::Memory) -> impl Future<Output = Next> + Send;

    /// As [`Settings::spacing`], for the object whose memory this is.
    fn spacing(_memory: &Self::Memory) -> Duration {
        Duration::ZERO
    }
}

#[derive(Clone)]
pub struct Settings {
    /// The most reconciles at once in one lane.
    pub concurrency: usize,
    /// The least time between the starts of two reconciles of one object.
    pub spacing: Duration,
    /// Each reconcile holds a read lock, so taking the write lock stops them all cleanly.
    pub working: Arc<RwLock<()>>,
    pub jitter: Jitter,
    pub depth: Gauge,
}

#[derive(Default)]
pub struct Queue {
    state: Mutex<State>,
    has_unstarted: Notify,
    lanes: Mutex<BTreeMap<String, Arc<Semaphore>>>,
}

#[derive(Default)]
struct State {
    /// Each object that is not at rest. It has a small task, or is about to get one.
    active: BTreeMap<Key, Entry>,
    unstarted: Vec<Key>,
}

#[derive(Default)]
struct Entry {
    /// Something may have changed since its latest reconcile began.
    is_due: bool,
    /// Cuts its backoff short.
    bell: Arc<Notify>,
}

impl Queue {
    /// Something changed: reconcile now, even if the object is backing off.
    pub fn wake(&self, key: Key) {
        self.make_due(&mut self.state.lock(), key).bell.notify_one();
    }

    /// Something may have changed: reconcile, but not before a backoff has run its course.
    pub fn nudge(&self, key: Key) {
        self.make_due(&mut self.state.lock(), key);
    }

    fn make_due<'a>(&self, state: &'a mut State, key: Key) -> &'a Entry {
        let entry = state.active.entry(key).or_insert_with_key(|key| {
            state.unstarted.push(key.clone());
            self.has_unstarted.notify_one();
            Entry::default()
        });
        entry.is_due = true;
        entry
    }

    /// Runs until a worker panics. Until it is called, wakes only pile up.
    pub async fn run<W: Worker>(self: Arc<Self>, worker: Arc<W>, settings: Settings) -> JoinError {
        let settings = Arc::new(settings);
        let mut tasks = JoinSet::new();
        loop {
            tokio::select! {
                biased;
                Some(ended) = tasks.join_next() => {
                    if let Err(panic) = ended {
                        return panic;
                    }
                }
                () = self.has_unstarted.notified() => {
                    self.lanes.lock().retain(|_, lane| Arc::strong_count(lane) > 1);
                    let unstarted = std::mem::take(&mut self.state.lock().unstarted);
                    for key in unstarted {
                        tasks.spawn(self.clone().tend(key, worker.clone(), settings.clone()));
                    }
                }
            }
        }
    }

    /// Reconciles one object until it is at rest.
    async fn tend<W: Worker>(self: Arc<Self>, key: Key, worker: Arc<W>, settings: Arc<Settings>) {
        let mut memory = W::Memory::default();
        let mut backoff = Backoff::default();
        loop {
            let lane = self.lane(worker.lane(&key), settings.concurrency);
            settings.depth.inc();
            let turn = lane.acquire().await;
            let working = settings.working.read().await;
            settings.depth.dec();

            let started = Instant::now();
            let bell = self.begin(&key);
            // Boxed, so that the many tasks that only wait stay small.
            let next = Box::pin(worker.work(&key, &mut memory)).await;
            drop(working);
            drop(turn);

            let spacing = settings.spacing.max(W::spacing(&memory));
            if !spacing.is_zero() {
                sleep_until(started + spacing).await;
            }
            match backoff.after(next) {
                Some(delay) => {
                    let delay = settings.jitter.scale(delay, 0.6..1.0);
                    let _rang = timeout(delay, bell.notified()).await;
                }
                None if self.try_rest(&key) => return,
                None => memory = W::Memory::default(),
            }
        }
    }

    fn lane(&self, name: String, concurrency: usize) -> Arc<Semaphore> {
        let new = || Arc::new(Semaphore::new(concurrency));
        self.lanes.lock().entry(name).or_insert_with(new).clone()
    }

    /// The reconcile that begins now sees every change so far, so it answers every wake so far.
    fn begin(&self, key: &Key) -> Arc<Notify> {
        let mut state = self.state.lock();
        let entry = state.active.entry(key.clone()).or_default();
        entry.is_due = false;
        entry.bell.notified().now_or_never();
        entry.bell.clone()
    }

    /// The check and the removal share one lock with `wake`. Otherwise a wake on another thread
    /// could come between them: it would find the entry, mark it, and lose its mark with it.
    fn try_rest(&self, key: &Key) -> bool {
        let mut state = self.state.lock();
        if state.active.get(key).is_some_and(|entry| entry.is_due) {
            return false;
        }
        state.active.remove(key);
        true
    }
}

#[derive(Default)]
struct Backoff {
    looks: i32,
    failures: i32,
}

impl Backoff {
    fn after(&mut self, next: Next) -> Option<Duration> {
        let seconds = match next {
            Next::Rest => {
                *self = Self::default();
                return None;
            }
            Next::LookAgain => {
                self.failures = 0;
                self.looks = self.looks.saturating_add(1);
                (0.2 * 1.3_f64.powi(self.looks)).min(5.0)
            }
            Next::Retry => {
                self.failures = self.failures.saturating_add(1);
                (0.125 * 2_f64.powi(self.failures)).min(30.0)
            }
        };
        Some(Duration::from_secs_f64(seconds))
    }
}

#[cfg(test)]
mod tests;
