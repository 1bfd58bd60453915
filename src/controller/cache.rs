//! A watched copy of one kind, which also shows our own writes at once.

use std::{pin::pin, sync::Arc};

use futures::StreamExt;
use kube::Api;
use kube::runtime::WatchStreamExt;
use kube::runtime::reflector::store::Writer;
use kube::runtime::reflector::{ObjectRef, Store};
use kube::runtime::watcher::{self, Event, watcher};
use parking_lot::Mutex;

use super::{Object, Queue};

pub struct Cache<K: Object> {
    store: Store<K>,
    writer: Mutex<Writer<K>>,
    /// Its objects that need a reconcile.
    pub queue: Queue,
}

pub enum Change<'a, K> {
    Added(&'a K),
    Updated { old: &'a K, new: &'a K },
    Removed(&'a K),
}

impl<'a, K> Change<'a, K> {
    pub fn object(&self) -> &'a K {
        let (Self::Added(object) | Self::Updated { new: object, .. } | Self::Removed(object)) =
            self;
        object
    }

    /// False for an update that leaves this part of the object as it was.
    pub fn touches<T: PartialEq>(&self, part: impl Fn(&'a K) -> T) -> bool {
        !matches!(*self, Self::Updated { old, new } if part(old) == part(new))
    }
}

impl<K: Object> Default for Cache<K> {
    fn default() -> Self {
        let writer = Writer::default();
        Self {
            store: writer.as_reader(),
            writer: Mutex::new(writer),
            queue: Queue::default(),
        }
    }
}

impl<K: Object> Cache<K> {
    pub fn get(&self, namespace: &str, name: &str) -> Option<Arc<K>> {
        self.store.get(&ObjectRef::new(name).within(namespace))
    }

    pub fn all(&self) -> Vec<Arc<K>> {
        self.store.state()
    }

    pub fn any(&self, test: impl Fn(&K) -> bool) -> bool {
        self.store.find(test).is_some()
    }

    pub fn wake_where(&self, namespace: &str, test: impl Fn(&K) -> bool) {
        let objects = self.store.state_filter(|object| object.ns() == namespace);
        objects
            .iter()
            .filter(|object| test(object))
            .for_each(|object| self.queue.wake(namespace, object.name()));
    }

    /// Until this returns, a miss does not mean that the object is absent. It cannot fail while we own the writer.
    pub async fn synced(&self) {
        let _ = self.store.wait_until_ready().await;
    }

    /// Takes in the API server's reply, so that the next reconcile does not start from before our own write.
    pub fn note(&self, object: &K) {
        let mut writer = self.writer.lock();
        // An object that the watch has removed must not come back.
        if self
            .get(object.ns(), object.name())
            .is_some_and(|cached| supersedes(object, &cached))
        {
            writer.apply_watcher_event(&Event::Apply(object.clone()));
        }
    }

    /// Drops an object that only this cache still had, unless another has taken its name.
    pub fn forget(&self, gone: &K) {
        if self
            .get(gone.ns(), gone.name())
            .is_some_and(|cached| cached.meta().uid == gone.meta().uid)
        {
            self.writer
                .lock()
                .apply_watcher_event(&Event::Delete(gone.clone()));
        }
    }

    /// Keeps the cache current for ever. `changed` runs once the cache shows the change.
    pub async fn watch(
        &self,
        api: Api<K>,
        config: watcher::Config,
        changed: impl Fn(Change<'_, K>),
    ) {
        // With a selector, an object that only leaves it looks deleted too.
        let sees_all = config.label_selector.is_none();
        let mut events = pin!(watcher(api, config).default_backoff());
        while let Some(event) = events.next().await {
            match event {
                // A delete ignores a finalizer that is stored while it runs. So we keep
                // the object, as deleting and with no version, until we have cleaned up after it.
                Ok(Event::Delete(mut gone))
                    if sees_all && gone.has_our_finalizer() && !gone.is_deleting() =>
                {
                    gone.meta_mut().deletion_timestamp = Some(jiff::Timestamp::now().into());
                    gone.meta_mut().resource_version = None;
                    self.apply(&Event::Apply(gone), &changed);
                }
                Ok(event) => self.apply(&event, &changed),
                Err(error) => {
                    tracing::warn!(kind = %K::kind(&()), "the watch failed and will restart: {error}")
                }
            }
        }
    }

    /// Takes in one event of a watch.
    pub fn apply(&self, event: &Event<K>, changed: &impl Fn(Change<'_, K>)) {
        let cached = |object: &K| self.get(object.ns(), object.name());
        let store = || self.writer.lock().apply_watcher_event(event);
        match event {
            Event::Apply(new) => {
                let old = cached(new);
                // Our own write, which `note` has already taken in.
                if old.as_ref().is_some_and(|old| supersedes(&**old, new)) {
                    return;
                }
                store();
                changed(
                    old.as_deref()
                        .map_or(Change::Added(new), |old| Change::Updated { old, new }),
                );
            }
            Event::Delete(old) => {
                store();
                changed(Change::Removed(old));
            }
            Event::Init | Event::InitApply(_) => store(),
            // A new list does not say what was missed, so everything counts as changed.
            Event::InitDone => {
                let before = self.all();
                store();
                before
                    .iter()
                    .filter(|old| cached(old).is_none())
                    .for_each(|old| changed(Change::Removed(old)));
                self.all()
                    .iter()
                    .for_each(|new| changed(Change::Added(new)));
            }
        }
    }
}

/// True if `this` is the same object as `other`, and no older. One kind's resource versions are ordered numbers.
fn supersedes<K: Object>(this: &K, other: &K) -> bool {
    let version = |object: &K| {
        object
            .meta()
            .resource_version
            .as_ref()?
            .parse::<u128>()
            .ok()
    };
    this.meta().uid == other.meta().uid
        && version(this)
            .zip(version(other))
            .is_some_and(|(this, other)| this >= other)
}
