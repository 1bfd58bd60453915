//! As much of an API server as the provider relies on: resource versions, merge patches, finalizers and watches.

use std::sync::Arc;

use http::Method;
use serde_json::{Value, json};

use super::ledger::{Acting, POOL_LIFE, life_of};
use super::objects::{
    self, CLUSTER, NEW_CREDENTIALS, finalizers, is_deleting, is_member, is_provisioned,
};
use super::store::{Change, Kind};
use super::world::{OTHER_ACCOUNT, Process, World, ms};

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

    /// What Cluster API's core does about a change.
    fn play_core(&mut self, kind: Kind, object: &Value, removed: bool) {
        let store = self.current();
        match (kind, removed) {
            (Kind::AcmeMachine, true) if !is_member(object) => {
                self.force_delete(store, Kind::Machine, objects::name(object));
            }
            (Kind::AcmeCluster, false) if is_provisioned(object) => {
                let mut ready =
                    json!({"status": {"initialization": {"infrastructureProvisioned": true}}});
                let cluster = self.get(Kind::Cluster, CLUSTER);
                if cluster.is_some_and(|cluster| cluster["spec"]["controlPlaneEndpoint"].is_null())
                {
                    ready["spec"] =
                        json!({"controlPlaneEndpoint": object["spec"]["controlPlaneEndpoint"]});
                }
                self.edit(store, Kind::Cluster, CLUSTER, &ready);
            }
            // Not core but the user, who waits for this before revoking the old token.
            (Kind::Secret, false) if objects::name(object) == NEW_CREDENTIALS => {
                self.is_revoked |= !finalizers(object).is_empty();
            }
            _ => {}
        }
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
        // As in `World::take`: what begins in the other account rightly stays there. The cloud need not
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
        if by.store == self.current() {
            self.judge_batch(&by.name);
            if self.quota.is_some_and(|it| self.members(kind).len() >= it) {
                self.count("objects refused by a quota");
                return Err(403);
            }
            self.judge_new_member(&object);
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
            self.judge_batch(&by.name);
            self.judge_retirement(acting, kind, &object);
        }
        self.delete(by.store, kind, name);
        Ok(self.stores[by.store]
            .get(kind, name)
            .unwrap_or_else(|| json!({"kind": "Status"}).into()))
    }

    pub fn serve(
        &mut self,
        by: &Process,
        acting: Option<Acting>,
        method: &Method,
        path: &[&str],
        query: &str,
        body: Value,
    ) -> Result<Arc<Value>, u16> {
        let kind = path
            .first()
            .and_then(|plural| Kind::from_plural(plural))
            .ok_or(400_u16)?;
        let store = &self.stores[by.store];
        match (method.as_str(), &path[1..]) {
            ("GET", []) => {
                // No other selector is sent with a namespace.
                let is_selected = query.contains("labelSelector");
                let mut items = store.all(kind);
                items.retain(|it| !is_selected || is_member(it));
                if self.setup.pool.is_some() && acting.is_some_and(|it| it.life == POOL_LIFE) {
                    self.judge_pool_list(is_selected);
                }
                Ok(json!({"metadata": {}, "items": items}).into())
            }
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
