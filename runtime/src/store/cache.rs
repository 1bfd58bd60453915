//! A copy of every object of one kind, which also shows our own writes at once.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use kube::Resource;
use kube::api::ObjectMeta;
use parking_lot::RwLock;

use super::stored::{Kind, Stored};
use crate::capi::Object;
use crate::queue::Key;

/// What happened to an object.
#[derive(Debug)]
pub enum Change<K> {
    /// It is new to us.
    Added(Arc<Stored<K>>),
    /// It may have changed.
    Updated {
        /// As we had it.
        old: Arc<Stored<K>>,
        /// As we have it now.
        new: Arc<Stored<K>>,
    },
    /// It is gone.
    Removed(Arc<Stored<K>>),
}

impl<K> Change<K> {
    /// The object as it is now, or as it was last seen.
    pub fn object(&self) -> &Stored<K> {
        match self {
            Self::Added(object) | Self::Updated { new: object, .. } | Self::Removed(object) => {
                object
            }
        }
    }

    /// False for an update that leaves this part of the object as it was.
    pub fn touches<'a, T: PartialEq>(&'a self, part: impl Fn(&'a Stored<K>) -> T) -> bool {
        match self {
            Self::Updated { old, new } => part(old) != part(new),
            Self::Added(_) | Self::Removed(_) => true,
        }
    }
}

pub struct Cache<K> {
    objects: RwLock<BTreeMap<Key, Arc<Stored<K>>>>,
    /// The watch has told of every change up to this version.
    watched: AtomicU64,
}

impl<K> Default for Cache<K> {
    fn default() -> Self {
        Self {
            objects: RwLock::default(),
            watched: AtomicU64::default(),
        }
    }
}

impl<K: Kind> Cache<K> {
    pub fn get(&self, key: &Key) -> Option<Arc<Stored<K>>> {
        self.objects.read().get(key).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Stored<K>>> {
        self.objects.read().values().cloned().collect()
    }

    pub fn starting_with(&self, namespace: &str, prefix: &str) -> Vec<Arc<Stored<K>>> {
        self.objects
            .read()
            .range(Key::new(namespace, prefix)..)
            .take_while(|(key, _)| key.namespace == namespace && key.name.starts_with(prefix))
            .map(|(_, object)| object.clone())
            .collect()
    }

    /// Takes in an object from the watch, unless we have it already from our own write.
    pub fn apply(&self, new: Arc<Stored<K>>) -> Option<Change<K>> {
        let key = key_of(&new);
        let mut objects = self.objects.write();
        if objects.get(&key).is_some_and(|old| supersedes(old, &new)) {
            return None;
        }
        Some(change(objects.insert(key, new.clone()), new))
    }

    /// Takes in the reply to one of our requests, so that no reconcile starts from before it.
    ///
    /// Only an object that we have is replaced. A reply can arrive after the watch has told of
    /// the object's removal, and no later event would remove it again.
    pub fn note(&self, new: Arc<Stored<K>>) -> Option<Change<K>> {
        let mut objects = self.objects.write();
        let cached = objects.get_mut(&key_of(&new))?;
        // An equal version counts: the reply to a write that removes the last finalizer has the old one.
        if !supersedes(&new, cached) {
            return None;
        }
        let old = std::mem::replace(cached, new.clone());
        Some(Change::Updated { old, new })
    }

    /// Says how far a list or the watch has come. It comes before what that has brought.
    pub fn advance(&self, version: &str) {
        self.watched
            .store(version.parse().unwrap_or(u64::MAX), Relaxed);
    }

    /// Takes in an object that we have created, unless the watch has got there first: it may then
    /// have told of the removal too.
    pub fn note_new(&self, new: Arc<Stored<K>>) -> Option<Change<K>> {
        let mut objects = self.objects.write();
        let is_ahead = version(&new)? > self.watched.load(Relaxed);
        is_ahead.then(|| change(objects.insert(key_of(&new), new.clone()), new))
    }

    /// Drops an object, unless another has taken its name.
    pub fn remove(&self, gone: &ObjectMeta) -> Option<Change<K>> {
        let key = Key::new(gone.namespace.as_ref()?, gone.name.as_ref()?);
        let mut objects = self.objects.write();
        if objects.get(&key)?.meta().uid != gone.uid {
            return None;
        }
        objects.remove(&key).map(Change::Removed)
    }

    /// Takes in a whole list. It wins over what we have even if its versions are lower: they go
    /// back when etcd is restored from an older copy.
    pub fn replace(&self, list: Vec<Arc<Stored<K>>>) -> Vec<Change<K>> {
        let mut objects = self.objects.write();
        let mut before = std::mem::take(&mut *objects);
        let mut changes = Vec::new();
        for new in list {
            let key = key_of(&new);
            changes.push(change(before.remove(&key), new.clone()));
            objects.insert(key, new);
        }
        for (key, old) in before {
            if old.is_on_api_server() {
                changes.push(Change::Removed(old));
            } else {
                objects.insert(key, old);
            }
        }
        changes
    }
}

pub fn key_of<K: Kind>(object: &Stored<K>) -> Key {
    Key::new(object.ns(), object.name())
}

fn change<K>(old: Option<Arc<Stored<K>>>, new: Arc<Stored<K>>) -> Change<K> {
    match old {
        Some(old) => Change::Updated { old, new },
        None => Change::Added(new),
    }
}

/// One kind's versions are numbers.
fn version<K: Kind>(object: &Stored<K>) -> Option<u64> {
    object.meta().resource_version.as_ref()?.parse().ok()
}

/// True if `this` is the same object as `other`, and no older.
fn supersedes<K: Kind>(this: &Stored<K>, other: &Stored<K>) -> bool {
    match (version(this), version(other)) {
        (Some(ours), Some(theirs)) => this.meta().uid == other.meta().uid && ours >= theirs,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::capi::Cluster;

    fn object(path: &str, uid: &str, version: Option<u32>) -> Arc<Stored<Cluster>> {
        let (namespace, name) = path.split_once('/').unwrap();
        let version = version.map(|version| version.to_string());
        let metadata =
            json!({"namespace": namespace, "name": name, "uid": uid, "resourceVersion": version});
        Arc::new(Stored::parse(&json!({"metadata": metadata}).to_string()).unwrap())
    }

    fn version(cache: &Cache<Cluster>) -> Option<String> {
        cache
            .get(&Key::new("a", "c"))?
            .meta()
            .resource_version
            .clone()
    }

    #[test]
    fn our_own_write_shows_at_once_and_the_watch_does_not_undo_or_repeat_it() {
        let cache = Cache::default();
        cache.apply(object("a/c", "u", Some(8)));
        assert!(cache.note(object("a/c", "u", Some(10))).is_some());
        assert!(cache.note(object("a/c", "u", Some(10))).is_some());
        assert!(cache.note(object("a/c", "u", Some(9))).is_none());
        assert!(cache.apply(object("a/c", "u", Some(9))).is_none());
        assert!(cache.apply(object("a/c", "u", Some(10))).is_none());
        assert_eq!(version(&cache).unwrap(), "10");
        assert!(cache.apply(object("a/c", "u", Some(11))).is_some());
    }

    #[test]
    fn a_late_reply_brings_back_no_removed_object_and_replaces_no_namesake() {
        let cache = Cache::default();
        cache.apply(object("a/c", "old", Some(1)));
        cache.remove(object("a/c", "old", Some(3)).meta());
        cache.advance("3");
        cache.note(object("a/c", "old", Some(2)));
        cache.note_new(object("a/c", "old", Some(1)));
        assert_eq!(version(&cache), None);

        cache.note_new(object("a/c", "new", Some(4)));
        cache.note(object("a/c", "old", Some(5)));
        cache.remove(object("a/c", "old", None).meta());
        assert_eq!(version(&cache).unwrap(), "4");
    }

    #[test]
    fn a_list_wins_even_if_versions_have_gone_back_and_tells_of_every_difference() {
        let cache = Cache::default();
        cache.apply(object("a/c", "u", Some(100)));
        cache.apply(object("a/gone", "u", Some(101)));
        cache.apply(object("a/only-here", "u", None));
        let changes = cache.replace(vec![
            object("a/c", "u", Some(5)),
            object("b/new", "u", Some(6)),
        ]);
        assert!(matches!(
            changes[..],
            [Change::Updated { .. }, Change::Added(_), Change::Removed(_)]
        ));
        assert_eq!(version(&cache).unwrap(), "5");
        let names: Vec<_> = cache
            .starting_with("a", "")
            .iter()
            .map(|it| it.name().to_owned())
            .collect();
        assert_eq!(names, ["c", "only-here"]);
    }
}
