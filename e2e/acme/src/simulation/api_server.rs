//! As much of an API server as the provider relies on: resource versions, merge patches, finalizers and watches.

use std::collections::BTreeMap;
use std::sync::Arc;

use fakecloud::model::Time;
use http::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::cloud::OTHER_ACCOUNT;
use super::ledger::{Acting, POOL_LIFE, life_of};
use super::objects::{self, finalizers, is_deleting};
use super::pool::is_member;
use super::world::{Process, World, ms};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Kind {
    AcmeMachine,
    AcmeCluster,
    Machine,
    Cluster,
    Secret,
    /// It is watched, but there are none.
    AcmeMachineTemplate,
    AcmeMachinePool,
    MachinePool,
}

impl Kind {
    /// Those that have objects in every schedule.
    pub const USED: [Self; 5] = [
        Self::AcmeMachine,
        Self::AcmeCluster,
        Self::Machine,
        Self::Cluster,
        Self::Secret,
    ];
    const COUNT: usize = Self::MachinePool as usize + 1;

    pub fn from_plural(plural: &str) -> Option<Self> {
        Some(match plural {
            "acmemachines" => Self::AcmeMachine,
            "acmeclusters" => Self::AcmeCluster,
            "machines" => Self::Machine,
            "clusters" => Self::Cluster,
            "secrets" => Self::Secret,
            "acmemachinetemplates" => Self::AcmeMachineTemplate,
            "acmemachinepools" => Self::AcmeMachinePool,
            "machinepools" => Self::MachinePool,
            _ => return None,
        })
    }
}

/// One management cluster, with one namespace.
#[derive(Default)]
pub struct Store {
    pub objects: BTreeMap<(Kind, String), Arc<Value>>,
    pub watches: [Watch; Kind::COUNT],
    pub version: u64,
}

/// Every change to one kind.
#[derive(Default)]
pub struct Watch {
    pub changes: Vec<Change>,
    pub grew: Arc<Notify>,
    /// No change is seen before this, even by a new manager's first list.
    pub held_until: Time,
}

#[derive(Clone)]
pub struct Change {
    pub version: u64,
    pub seen_at: Time,
    pub object: Arc<Value>,
    pub removed: bool,
}

impl Store {
    pub fn get(&self, kind: Kind, name: &str) -> Option<Arc<Value>> {
        self.objects.get(&(kind, name.to_owned())).cloned()
    }

    pub fn all(&self, kind: Kind) -> Vec<Arc<Value>> {
        self.objects
            .iter()
            .filter(|((its, _), _)| *its == kind)
            .map(|(_, object)| object.clone())
            .collect()
    }
}

impl World {
    pub fn current(&self) -> usize {
        self.stores.len() - 1
    }

    pub fn get(&self, kind: Kind, name: &str) -> Option<Arc<Value>> {
        self.stores[self.current()].get(kind, name)
    }

    pub fn create(&mut self, kind: Kind, object: Value) {
        self.create_in(self.current(), kind, object);
    }

    fn create_in(&mut self, store: usize, kind: Kind, mut object: Value) -> Arc<Value> {
        let uid = format!("{store}-{}", self.stores[store].version);
        // What a member's AcmeMachine does at the cloud, it does for its pool.
        if let Some(life) = life_of(kind, &object).or(is_member(&object).then_some(POOL_LIFE)) {
            self.ledger.lives_by_uid.insert(uid.clone(), life);
        }
        object["metadata"]["uid"] = uid.into();
        object["metadata"]["generation"] = 1.into();
        self.put(store, kind, object)
    }

    /// A write by anyone but a manager. It does nothing if the object is not there.
    pub fn edit(&mut self, store: usize, kind: Kind, name: &str, patch: &Value) {
        if let Some(old) = self.stores[store].get(kind, name) {
            self.update(store, kind, &old, merged(&old, patch));
        }
    }

    pub fn delete(&mut self, store: usize, kind: Kind, name: &str) {
        self.edit(
            store,
            kind,
            name,
            &json!({"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}}),
        );
    }

    pub fn force_delete(&mut self, store: usize, kind: Kind, name: &str) {
        self.edit(
            store,
            kind,
            name,
            &json!({"metadata": {"finalizers": null}}),
        );
        self.delete(store, kind, name);
    }

    fn update(&mut self, store: usize, kind: Kind, old: &Arc<Value>, mut new: Value) -> Arc<Value> {
        if new == **old {
            return old.clone();
        }
        if new.get("spec") != old.get("spec") || is_deleting(&new) != is_deleting(old) {
            new["metadata"]["generation"] =
                (old["metadata"]["generation"].as_u64().unwrap_or(0) + 1).into();
        }
        self.put(store, kind, new)
    }

    fn put(&mut self, index: usize, kind: Kind, mut object: Value) -> Arc<Value> {
        // Sometimes a watch shows a write before its reply does, and sometimes after.
        let seen_at = self.now() + ms(rand::RngExt::random_range(&mut self.dice, 0..8));
        let store = &mut self.stores[index];
        store.version += 1;
        object["metadata"]["resourceVersion"] = store.version.to_string().into();
        let removed = is_deleting(&object) && finalizers(&object).is_empty();
        let (key, object) = ((kind, objects::name(&object).to_owned()), Arc::new(object));
        match removed {
            true => store.objects.remove(&key),
            false => store.objects.insert(key, object.clone()),
        };
        let watch = &mut store.watches[kind as usize];
        watch.changes.push(Change {
            version: store.version,
            seen_at: seen_at.max(watch.held_until),
            object: object.clone(),
            removed,
        });
        watch.grew.notify_waiters();
        if index == self.current() {
            self.stored(kind, &object, removed);
            self.play_core(kind, &object, removed);
        }
        object
    }

    fn patch(
        &mut self,
        by: &Process,
        kind: Kind,
        name: &str,
        is_status: bool,
        mut patch: Value,
    ) -> Result<Arc<Value>, u16> {
        self.ledger.last_activity = self.now();
        let old = self.stores[by.store].get(kind, name).ok_or(404_u16)?;
        if patch["metadata"]
            .get("resourceVersion")
            .is_some_and(|version| *version != old["metadata"]["resourceVersion"])
        {
            return Err(409);
        }
        if let Some(fields) = patch.as_object_mut() {
            fields.retain(|field, _| (field == "status") == is_status);
        }
        let new = merged(&old, &patch);
        if is_deleting(&old)
            && finalizers(&new)
                .iter()
                .any(|finalizer| !finalizers(&old).contains(finalizer))
        {
            return Err(422);
        }
        // As in `Link::call`: what begins in the other account rightly stays there. The cloud need not
        // be asked for that, if the cluster has just asked it whose the token is.
        if kind != Kind::AcmeCluster
            && objects::record(&old).is_none()
            && objects::recorded(&new, "account").as_deref() == Some(OTHER_ACCOUNT)
        {
            return Err(500);
        }
        self.trace(format_args!(
            "{} writes {kind:?} {name}: {}",
            by.name,
            objects::Summary(&new)
        ));
        self.judge_write(kind, &old, &new);
        Ok(self.update(by.store, kind, &old, new))
    }

    fn post(&mut self, by: &Process, kind: Kind, mut object: Value) -> Result<Arc<Value>, u16> {
        self.ledger.last_activity = self.now();
        let name = objects::name(&object);
        if self.stores[by.store].get(kind, name).is_some() {
            return Err(409);
        }
        self.trace(format_args!("{} creates {kind:?} {name}", by.name));
        object["metadata"]["namespace"] = objects::NAMESPACE.into();
        Ok(self.create_in(by.store, kind, object))
    }

    fn delete_for(
        &mut self,
        by: &Process,
        acting: Acting,
        kind: Kind,
        name: &str,
        options: &Value,
    ) -> Result<Arc<Value>, u16> {
        self.ledger.last_activity = self.now();
        let object = self.stores[by.store].get(kind, name).ok_or(404_u16)?;
        if options["preconditions"]["uid"] != object["metadata"]["uid"] {
            return Err(409);
        }
        self.trace(format_args!("{} deletes {kind:?} {name}", by.name));
        if by.store == self.current() {
            self.judge_retirement(acting, kind, &object);
        }
        self.delete(by.store, kind, name);
        Ok(object)
    }

    pub fn serve(
        &mut self,
        by: &Process,
        acting: Option<Acting>,
        method: &Method,
        path: &[&str],
        body: Value,
    ) -> Result<Arc<Value>, u16> {
        let kind = path
            .first()
            .and_then(|plural| Kind::from_plural(plural))
            .ok_or(400_u16)?;
        let store = &self.stores[by.store];
        match (method.as_str(), &path[1..]) {
            ("GET", []) => Ok(json!({"metadata": {}, "items": store.all(kind)}).into()),
            ("GET", [name]) => store.get(kind, name).ok_or(404),
            ("PATCH", [name]) => self.patch(by, kind, name, false, body),
            ("PATCH", [name, "status"]) => self.patch(by, kind, name, true, body),
            ("POST", []) => self.post(by, kind, body),
            ("DELETE", [name]) => self.delete_for(by, acting.ok_or(400_u16)?, kind, name, &body),
            _ => Err(400),
        }
    }
}

fn merged(object: &Value, patch: &Value) -> Value {
    let mut merged = object.clone();
    json_patch::merge(&mut merged, patch);
    merged
}
