//! As much of an API server as the provider relies on: resource versions, merge patches, finalizers and watches.

use std::collections::BTreeMap;
use std::sync::Arc;

use fakecloud::model::Time;
use http::{Method, Response};
use kube::client::Body;
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::objects::{self, finalizers, is_deleting};
use super::schedule::Request;
use super::world::{Process, World, ms};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    AcmeMachine,
    AcmeCluster,
    Machine,
    Cluster,
    Secret,
}

impl Kind {
    pub const ALL: [Self; 5] = [
        Self::AcmeMachine,
        Self::AcmeCluster,
        Self::Machine,
        Self::Cluster,
        Self::Secret,
    ];
    const PLURALS: [&str; 5] = [
        "acmemachines",
        "acmeclusters",
        "machines",
        "clusters",
        "secrets",
    ];
}

/// One management cluster, with one namespace.
#[derive(Default)]
pub struct Store {
    pub objects: BTreeMap<(Kind, String), Arc<Value>>,
    pub watches: [Watch; Kind::ALL.len()],
    version: u64,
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

    pub fn create(&mut self, kind: Kind, mut object: Value) {
        let store = self.current();
        object["metadata"]["uid"] = format!("{store}-{}", self.stores[store].version).into();
        object["metadata"]["generation"] = 1.into();
        self.put(store, kind, object);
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
        self.trace(format_args!(
            "{} writes {kind:?} {name}: {}",
            by.name,
            objects::Summary(&new)
        ));
        self.judge_write(kind, &old, &new);
        Ok(self.update(by.store, kind, &old, new))
    }

    fn serve(
        &mut self,
        by: &Process,
        path: &[&str],
        patch: Option<Value>,
    ) -> Result<Arc<Value>, u16> {
        let plural = Kind::PLURALS
            .iter()
            .position(|plural| path.first() == Some(plural));
        let (kind, store) = (Kind::ALL[plural.ok_or(400_u16)?], &self.stores[by.store]);
        match (&path[1..], patch) {
            ([], None) => Ok(json!({"metadata": {}, "items": store.all(kind)}).into()),
            ([name], None) => store.get(kind, name).ok_or(404),
            ([name], Some(patch)) => self.patch(by, kind, name, false, patch),
            ([name, "status"], Some(patch)) => self.patch(by, kind, name, true, patch),
            _ => Err(400),
        }
    }
}

fn merged(object: &Value, patch: &Value) -> Value {
    let mut merged = object.clone();
    json_patch::merge(&mut merged, patch);
    merged
}

/// A real client, whose requests go no further than the world.
pub fn client(process: Arc<Process>) -> kube::Client {
    kube::Client::new(
        tower::service_fn(move |request| respond(process.clone(), request)),
        objects::NAMESPACE,
    )
}

async fn respond(
    process: Arc<Process>,
    request: http::Request<Body>,
) -> anyhow::Result<Response<Body>> {
    let (head, body) = request.into_parts();
    // Only Events are created, and nothing reads them.
    if head.method == Method::POST {
        return Ok(Response::new(br#"{"metadata": {}}"#.to_vec().into()));
    }
    let path: Vec<_> = head
        .uri
        .path()
        .split('/')
        .skip_while(|part| *part != "namespaces")
        .skip(2)
        .collect();
    let (sort, patch) = match head.method {
        Method::PATCH => (
            Request::ApiWrite,
            Some(serde_json::from_slice(&body.collect_bytes().await?)?),
        ),
        _ => (Request::ApiRead, None),
    };
    let reply = process.send(sort, |world| {
        world.count("API requests");
        let reply = world.serve(&process, &path, patch);
        world.require(
            reply != Err(400),
            "the simulation's own",
            format_args!("it cannot serve {}", head.uri),
        );
        reply
    });
    let (code, object) = match reply.await.unwrap_or(Err(500)) {
        Ok(object) => (200, object),
        Err(code) => {
            let reason = [(404, "NotFound"), (409, "Conflict"), (422, "Invalid")]
                .into_iter()
                .find(|it| it.0 == code);
            let reason = reason.map_or("InternalError", |it| it.1);
            (
                code,
                json!({"status": "Failure", "code": code, "reason": reason, "message": reason})
                    .into(),
            )
        }
    };
    Ok(Response::builder()
        .status(code)
        .body(serde_json::to_vec(&object)?.into())?)
}
