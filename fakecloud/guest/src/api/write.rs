//! Create, update, patch, delete and evict.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{Method, StatusCode};
use serde_json::{Value, json};

use super::validate::{self, MAX_OBJECT_BYTES};
use super::{Call, Link, Status, budget, patch, policy, protobuf};
use crate::boot::items;
use crate::cluster::kinds::{DEFINITION, NAMESPACE, NODE, POD};
use crate::cluster::store::{Key, now};
use crate::cluster::{BUILT_IN_NAMESPACES, State, definitions};

const MAX_CLUSTER_BYTES: usize = 16 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(60);

pub async fn handle(
    link: &Link,
    call: &Call,
    method: &Method,
    body: Body,
) -> Result<Response, Status> {
    let body = receive(body).await?;
    let scoped = call.kind.namespaced != call.namespace.is_empty();
    let (code, object) = match (method, call.name.is_empty()) {
        (&Method::POST, true) if scoped => {
            let object = decode(call, &body)?;
            (
                StatusCode::CREATED,
                Writer::run(link, call, |writer| writer.create(object))?,
            )
        }
        (&Method::PUT, false) => {
            let object = decode(call, &body)?;
            (
                StatusCode::OK,
                Writer::run(link, call, |writer| writer.update(|_| Ok(object)))?,
            )
        }
        (&Method::PATCH, false) => {
            let patch = patch::Patch::read(media_type(call), &body)?;
            let change = |stored: &Value| patch.apply(stored.clone());
            (
                StatusCode::OK,
                Writer::run(link, call, |writer| writer.update(change))?,
            )
        }
        (&Method::DELETE, false) if call.subresource.is_empty() => {
            let options = if body.is_empty() {
                Value::Null
            } else {
                decode(call, &body)?
            };
            (
                StatusCode::OK,
                Writer::run(link, call, |writer| writer.delete(&options))?,
            )
        }
        _ => return Err(Status::method_not_allowed(method)),
    };
    Ok((code, axum::Json(object)).into_response())
}

pub async fn evict(link: &Link, call: &Call, body: Body) -> Result<Response, Status> {
    let eviction = decode(call, &receive(body).await?)?;
    Writer::run(link, call, |writer| {
        budget::check_eviction(&writer.state.store, &writer.stored()?)?;
        writer.delete(&eviction["deleteOptions"])
    })?;
    let success = json!({"apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Success", "code": 201});
    Ok((StatusCode::CREATED, axum::Json(success)).into_response())
}

pub(super) async fn receive(body: Body) -> Result<Bytes, Status> {
    let read =
        tokio::time::timeout(BODY_TIMEOUT, axum::body::to_bytes(body, MAX_OBJECT_BYTES)).await;
    let read = read.map_err(|_| {
        Status::new(
            StatusCode::REQUEST_TIMEOUT,
            "Timeout",
            "the body did not arrive in time",
        )
    })?;
    read.map_err(|_| Status::too_large("the body is larger than 1 MiB"))
}

pub(super) fn media_type(call: &Call) -> &str {
    call.header(CONTENT_TYPE)
        .split(';')
        .next()
        .unwrap_or_default()
        .trim()
}

pub(super) fn decode(call: &Call, body: &[u8]) -> Result<Value, Status> {
    match media_type(call) {
        "" | "application/json" => patch::json(body),
        "application/vnd.kubernetes.protobuf" => protobuf::decode(body),
        other => Err(Status::unsupported_media_type(format!(
            "send application/json, not {other}"
        ))),
    }
}

pub(super) struct Writer<'a> {
    state: &'a mut State,
    call: &'a Call,
    dry_run: bool,
}

impl Writer<'_> {
    pub(super) fn run(
        link: &Link,
        call: &Call,
        write: impl FnOnce(&mut Writer) -> Result<Value, Status>,
    ) -> Result<Value, Status> {
        let dry_run = !call.parameter("dryRun").is_empty();
        let object = write(&mut Writer {
            state: &mut link.backend.cluster.lock(),
            call,
            dry_run,
        })?;
        // A waiting machine may have needed just this: a token, say.
        if let Some(world) = link.world.upgrade() {
            world.lock().retry(&link.backend.endpoint);
        }
        Ok(object)
    }

    fn create(&mut self, object: Value) -> Result<Value, Status> {
        let Call {
            kind, namespace, ..
        } = self.call;
        // Its definition may have gone while the body was arriving.
        if self
            .state
            .kinds
            .find(&kind.group, &kind.version, &kind.plural)
            .is_none()
        {
            return Err(Status::no_such_path());
        }
        let mut object = validate::admit(self.call, &self.state.store, object)?;
        let key = Key::of(kind, &object);
        if kind.namespaced
            && self
                .state
                .store
                .get(&Key::new(NAMESPACE, "", namespace))
                .is_none()
        {
            return Err(Status::not_found(NAMESPACE, namespace));
        }
        if self.state.store.get(&key).is_some() {
            return Err(Status::already_exists(kind, &key.name));
        }
        policy::check(&self.state.store, self.call, "CREATE", &object)?;
        json_patch::merge(
            &mut object,
            &json!({"metadata": {"deletionTimestamp": null}}),
        );
        if kind == POD {
            object["status"] = json!({"phase": "Pending"});
        } else if kind == NAMESPACE {
            // Selectors count on this label.
            let labels = json!({"kubernetes.io/metadata.name": key.name});
            json_patch::merge(&mut object, &json!({"metadata": {"labels": labels}}));
            object["status"] = json!({"phase": "Active"});
        } else if kind == DEFINITION {
            definitions::establish(&mut object, None).map_err(Status::invalid)?;
        } else if kind.has_status && kind != NODE {
            copy_field(&Value::Null, &mut object, "status");
        }
        // As in Kubernetes, the core group's kinds mostly have none.
        let generation = (!kind.group.is_empty()
            && (kind.is_custom() || object["spec"].is_object()))
        .then_some(1);
        json_patch::merge(
            &mut object,
            &json!({"metadata": {"generation": generation}}),
        );
        self.store(object, 0)
    }

    pub(super) fn update(
        &mut self,
        change: impl FnOnce(&Value) -> Result<Value, Status>,
    ) -> Result<Value, Status> {
        let stored = self.stored()?;
        let mut object = validate::admit(self.call, &self.state.store, change(&stored)?)?;
        self.check_preconditions(&stored, &object["metadata"])?;
        if self.call.subresource == "status" {
            let sent = std::mem::replace(&mut object, stored.clone());
            copy_field(&sent, &mut object, "status");
        } else if self.call.kind.has_status {
            copy_field(&stored, &mut object, "status");
        }
        for field in [
            "uid",
            "resourceVersion",
            "creationTimestamp",
            "deletionTimestamp",
            "generation",
        ] {
            copy_field(&stored["metadata"], &mut object["metadata"], field);
        }
        validate::check_change(&self.call.kind, &stored, &object)?;
        policy::check(&self.state.store, self.call, "UPDATE", &object)?;
        if self.call.kind == *DEFINITION {
            definitions::establish(&mut object, Some(&stored)).map_err(Status::invalid)?;
        }
        if let Some(generation) = stored["metadata"]["generation"].as_u64()
            && intent(&stored) != intent(&object)
        {
            object["metadata"]["generation"] = (generation + 1).into();
        }
        self.store(object, stored.to_string().len())
    }

    fn delete(&mut self, options: &Value) -> Result<Value, Status> {
        let mut object = self.stored()?;
        self.dry_run |= items(&options["dryRun"]).next().is_some();
        self.check_preconditions(&object, &options["preconditions"])?;
        if self.call.kind == *NAMESPACE && BUILT_IN_NAMESPACES.contains(&self.call.name.as_str()) {
            return Err(Status::forbidden("this namespace may not be deleted"));
        }
        policy::check(&self.state.store, self.call, "DELETE", &object)?;
        if object["metadata"]["deletionTimestamp"].is_null() {
            object["metadata"]["deletionTimestamp"] = now().into();
        }
        Ok(self.commit(object))
    }

    fn stored(&self) -> Result<Value, Status> {
        let stored = self.state.store.get(&self.call.key());
        let mut stored = stored.ok_or_else(|| self.call.not_found())?;
        stored["apiVersion"] = self.call.kind.api_version().into();
        Ok(stored)
    }

    fn check_preconditions(&self, stored: &Value, expected: &Value) -> Result<(), Status> {
        let differs = |field: &str| {
            expected[field]
                .as_str()
                .is_some_and(|v| !v.is_empty() && stored["metadata"][field] != v)
        };
        if differs("uid") || differs("resourceVersion") {
            return Err(Status::conflict(&self.call.kind, &self.call.name));
        }
        Ok(())
    }

    fn store(&mut self, object: Value, replaced_bytes: usize) -> Result<Value, Status> {
        let growth = object.to_string().len().saturating_sub(replaced_bytes);
        if growth > 0 && self.state.store.size() + growth > MAX_CLUSTER_BYTES {
            return Err(Status::forbidden(
                "this simulated cluster holds at most 16 MiB of objects; delete some",
            ));
        }
        Ok(self.commit(object))
    }

    /// Stores the object, or removes it if it is deleted and has no finalizer left.
    fn commit(&mut self, object: Value) -> Value {
        if self.dry_run {
            return object;
        }
        let metadata = &object["metadata"];
        if metadata["deletionTimestamp"].is_null()
            || items(&metadata["finalizers"]).next().is_some()
        {
            return self.state.put(&self.call.kind, object);
        }
        self.state.remove(&self.call.kind, &object);
        object
    }
}

/// The fields whose change makes a new generation.
fn intent(object: &Value) -> BTreeMap<&String, &Value> {
    let fields = object.as_object().into_iter().flatten();
    fields
        .filter(|(name, _)| !matches!(name.as_str(), "metadata" | "status"))
        .collect()
}

fn copy_field(from: &Value, to: &mut Value, field: &str) {
    let Some(to) = to.as_object_mut() else { return };
    match from.get(field) {
        Some(value) => to.insert(field.into(), value.clone()),
        None => to.remove(field),
    };
}
