//! Create, update, patch, delete and evict.

use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{Method, StatusCode};
use serde_json::{Value, json};

use super::validate::{self, MAX_OBJECT_BYTES};
use super::{Call, Link, Status, patch, protobuf};
use crate::boot::items;
use crate::cluster::kinds::{self, NAMESPACE, NODE, POD};
use crate::cluster::store::{Key, now, parse};
use crate::cluster::{BUILT_IN_NAMESPACES, State};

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
        _ => {
            let message = format!("this simulated cluster does not allow {method} here");
            return Err(Status::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "MethodNotAllowed",
                message,
            ));
        }
    };
    Ok((code, axum::Json(object)).into_response())
}

/// There are no disruption budgets, so an eviction is a deletion.
pub async fn evict(link: &Link, call: &Call, body: Body) -> Result<Response, Status> {
    let eviction = decode(call, &receive(body).await?)?;
    Writer::run(link, call, |writer| {
        writer.delete(&eviction["deleteOptions"])
    })?;
    let success = json!({"apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Success", "code": 201});
    Ok((StatusCode::CREATED, axum::Json(success)).into_response())
}

async fn receive(body: Body) -> Result<Bytes, Status> {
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

fn media_type(call: &Call) -> &str {
    call.header(CONTENT_TYPE)
        .split(';')
        .next()
        .unwrap_or_default()
        .trim()
}

fn decode(call: &Call, body: &[u8]) -> Result<Value, Status> {
    match media_type(call) {
        "" | "application/json" => patch::json(body),
        "application/vnd.kubernetes.protobuf" => protobuf::decode(body),
        other => Err(Status::unsupported_media_type(format!(
            "send application/json, not {other}"
        ))),
    }
}

struct Writer<'a> {
    state: &'a mut State,
    call: &'a Call,
    dry_run: bool,
}

impl Writer<'_> {
    fn run(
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
        let mut object = validate::admit(self.call, object)?;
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
        json_patch::merge(
            &mut object,
            &json!({"metadata": {"deletionTimestamp": null}}),
        );
        match kind.name {
            "Pod" => object["status"] = json!({"phase": "Pending"}),
            "Namespace" => object["status"] = json!({"phase": "Active"}),
            _ => {}
        }
        self.store(object, 0)
    }

    fn update(
        &mut self,
        change: impl FnOnce(&Value) -> Result<Value, Status>,
    ) -> Result<Value, Status> {
        let stored = self.stored()?;
        let mut object = validate::admit(self.call, change(&stored)?)?;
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
        ] {
            copy_field(&stored["metadata"], &mut object["metadata"], field);
        }
        for field in ["providerID", "nodeName"] {
            if stored["spec"][field].is_string() && stored["spec"][field] != object["spec"][field] {
                return Err(Status::invalid(format!(
                    "spec.{field} cannot change once it is set"
                )));
            }
        }
        self.store(object, stored.to_string().len())
    }

    fn delete(&mut self, options: &Value) -> Result<Value, Status> {
        let mut object = self.stored()?;
        self.dry_run |= items(&options["dryRun"]).next().is_some();
        self.check_preconditions(&object, &options["preconditions"])?;
        if self.call.kind == NAMESPACE && BUILT_IN_NAMESPACES.contains(&self.call.name.as_str()) {
            return Err(Status::forbidden("this namespace may not be deleted"));
        }
        if object["metadata"]["deletionTimestamp"].is_null() {
            object["metadata"]["deletionTimestamp"] = now().into();
        }
        Ok(self.commit(object))
    }

    fn stored(&self) -> Result<Value, Status> {
        self.state
            .store
            .get(&self.call.key())
            .ok_or_else(|| self.call.not_found())
    }

    fn check_preconditions(&self, stored: &Value, expected: &Value) -> Result<(), Status> {
        let differs = |field: &str| {
            expected[field]
                .as_str()
                .is_some_and(|v| !v.is_empty() && stored["metadata"][field] != v)
        };
        if differs("uid") || differs("resourceVersion") {
            return Err(Status::conflict(self.call.kind, &self.call.name));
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

    /// Stores or removes the object, and does at once what controllers would do next.
    fn commit(&mut self, mut object: Value) -> Value {
        let (kind, state) = (self.call.kind, &mut *self.state);
        if self.dry_run {
            return object;
        }
        let (key, metadata) = (Key::of(kind, &object), &object["metadata"]);
        if metadata["deletionTimestamp"].is_null()
            || items(&metadata["finalizers"]).next().is_some()
        {
            object = state.store.put(kind, object);
        } else {
            state.store.remove(&key);
            if kind == NODE {
                state.node_deleted(&key.name);
            } else if kind == NAMESPACE {
                let contents = |kind| {
                    state
                        .store
                        .list(kind, &key.name)
                        .map(move |text| Key::of(kind, &parse(text)))
                };
                let contents: Vec<_> = kinds::ALL.iter().copied().flat_map(contents).collect();
                contents.iter().for_each(|key| state.store.remove(key));
            }
        }
        if let (true, Some(node)) = (kind == POD, object["spec"]["nodeName"].as_str()) {
            state.pod_changed(node);
        }
        object
    }
}

fn copy_field(from: &Value, to: &mut Value, field: &str) {
    let Some(to) = to.as_object_mut() else { return };
    match from.get(field) {
        Some(value) => to.insert(field.into(), value.clone()),
        None => to.remove(field),
    };
}
