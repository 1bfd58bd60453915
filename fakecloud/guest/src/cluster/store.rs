//! A cluster's objects, and their latest changes for watchers.
//!
//! Objects are kept as JSON text, a fraction of the size of its tree, and shared with the history and with responses.

use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::kinds::Kind;

/// A watcher that falls further behind than the history reaches must list again.
const HISTORY_BYTES: usize = 256 << 10;
const MIN_HISTORY_EVENTS: usize = 8;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub resource: Cow<'static, str>,
    /// Empty for a kind without namespaces.
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(kind: &Kind, namespace: &str, name: &str) -> Self {
        Self {
            resource: kind.resource.clone(),
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    pub fn of(kind: &Kind, object: &Value) -> Self {
        let field = |name: &str| object["metadata"][name].as_str().unwrap_or_default();
        Self::new(kind, field("namespace"), field("name"))
    }

    /// An empty `namespace` stands for all.
    pub fn is_in(&self, kind: &Kind, namespace: &str) -> bool {
        self.resource == kind.resource && (namespace.is_empty() || self.namespace == namespace)
    }
}

#[derive(Clone)]
pub struct Event {
    pub key: Key,
    pub before: Option<Bytes>,
    /// For a deletion, the object's last state.
    pub after: Bytes,
    pub deleted: bool,
}

impl Event {
    fn size(&self) -> usize {
        self.after.len() + self.before.as_ref().map_or(0, Bytes::len)
    }
}

/// The history no longer reaches back that far.
pub struct Expired;

#[derive(Default)]
pub struct Store {
    objects: BTreeMap<Key, Bytes>,
    size: usize,
    /// One event for each of the latest revisions.
    history: VecDeque<Event>,
    history_size: usize,
    revision: watch::Sender<u64>,
}

impl Store {
    pub fn revision(&self) -> u64 {
        *self.revision.borrow()
    }

    pub fn subscribe(&self) -> watch::Receiver<u64> {
        self.revision.subscribe()
    }

    /// In bytes, without the history.
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn contains(&self, key: &Key) -> bool {
        self.objects.contains_key(key)
    }

    pub fn get(&self, key: &Key) -> Option<Value> {
        self.objects.get(key).map(|text| parse(text))
    }

    pub fn list<'a>(
        &'a self,
        kind: &'a Kind,
        namespace: &'a str,
    ) -> impl Iterator<Item = &'a Bytes> {
        let from_first = self.objects.range(Key::new(kind, namespace, "")..);
        from_first
            .take_while(|(key, _)| key.is_in(kind, namespace))
            .map(|(_, text)| text)
    }

    /// As [`Self::list`], parsed.
    pub fn objects<'a>(
        &'a self,
        kind: &'a Kind,
        namespace: &'a str,
    ) -> impl Iterator<Item = Value> {
        self.list(kind, namespace).map(|text| parse(text))
    }

    /// Creates or replaces an object, and returns it as stored. Storing what is there already is no change.
    pub fn put(&mut self, kind: &Kind, mut object: Value) -> Value {
        let key = Key::of(kind, &object);
        json_patch::merge(
            &mut object,
            &json!({"apiVersion": kind.api_version(), "kind": kind.name}),
        );
        match self.get(&key) {
            Some(stored) if stored == object => return stored,
            Some(_) => {}
            None => {
                let identity =
                    json!({"uid": uuid::Uuid::new_v4().to_string(), "creationTimestamp": now()});
                json_patch::merge(&mut object, &json!({"metadata": identity}));
            }
        }
        let after = self.stamp(&mut object);
        self.size += after.len();
        let before = self.objects.insert(key.clone(), after.clone());
        self.record(Event {
            key,
            before,
            after,
            deleted: false,
        });
        object
    }

    pub fn remove(&mut self, key: &Key) {
        let Some(before) = self.objects.remove(key) else {
            return;
        };
        let after = self.stamp(&mut parse(&before));
        self.record(Event {
            key: key.clone(),
            before: Some(before),
            after,
            deleted: true,
        });
    }

    pub fn remove_all(&mut self, is_doomed: impl Fn(&Key) -> bool) {
        let doomed: Vec<_> = self
            .objects
            .keys()
            .filter(|key| is_doomed(key))
            .cloned()
            .collect();
        for key in doomed {
            self.remove(&key);
        }
    }

    /// The change that followed `revision`, if there has been one.
    pub fn event_after(&self, revision: u64) -> Result<Option<Event>, Expired> {
        let behind = usize::try_from(self.revision().saturating_sub(revision)).or(Err(Expired))?;
        let index = self.history.len().checked_sub(behind).ok_or(Expired)?;
        Ok(self.history.get(index).cloned())
    }

    fn stamp(&self, object: &mut Value) -> Bytes {
        json_patch::merge(
            object,
            &json!({"metadata": {"resourceVersion": (self.revision() + 1).to_string()}}),
        );
        object.to_string().into_bytes().into_boxed_slice().into()
    }

    fn record(&mut self, event: Event) {
        self.size -= event.before.as_ref().map_or(0, Bytes::len);
        self.history_size += event.size();
        self.history.push_back(event);
        while self.history_size > HISTORY_BYTES && self.history.len() > MIN_HISTORY_EVENTS {
            self.history_size -= self.history.pop_front().map_or(0, |oldest| oldest.size());
        }
        self.revision.send_modify(|revision| *revision += 1);
    }
}

/// Reads what the store wrote.
pub fn parse(text: &[u8]) -> Value {
    serde_json::from_slice(text).unwrap_or_default()
}

/// The time, as Kubernetes writes it.
pub fn now() -> String {
    format!("{:.0}", Timestamp::now())
}
