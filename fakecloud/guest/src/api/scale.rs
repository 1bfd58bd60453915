//! The `scale` subresource, which `kubectl scale` uses.

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use http::Method;
use serde_json::{Value, json};

use super::patch::Patch;
use super::write::{self, Writer};
use super::{Call, Link, Status};

pub async fn handle(
    link: &Link,
    call: &Call,
    method: &Method,
    body: Body,
) -> Result<Response, Status> {
    let body = write::receive(body).await?;
    let object = match *method {
        Method::GET => {
            let stored = link.backend.cluster.lock().store.get(&call.key());
            stored.ok_or_else(|| call.not_found())?
        }
        Method::PUT => {
            let scale = write::decode(call, &body)?;
            Writer::run(link, call, |writer| {
                writer.update(|stored| Ok(scaled(stored, &scale)))
            })?
        }
        Method::PATCH => {
            let patch = Patch::read(write::media_type(call), &body)?;
            let change = |stored: &Value| Ok(scaled(stored, &patch.apply(scale_of(stored))?));
            Writer::run(link, call, |writer| writer.update(change))?
        }
        _ => return Err(Status::method_not_allowed(method)),
    };
    Ok(axum::Json(scale_of(&object)).into_response())
}

fn scale_of(object: &Value) -> Value {
    let metadata = &object["metadata"];
    json!({
        "apiVersion": "autoscaling/v1",
        "kind": "Scale",
        "metadata": {
            "namespace": metadata["namespace"], "name": metadata["name"],
            "uid": metadata["uid"], "resourceVersion": metadata["resourceVersion"],
        },
        "spec": {"replicas": object["spec"]["replicas"].as_u64().unwrap_or(1)},
        "status": {"replicas": object["status"]["replicas"].as_u64().unwrap_or(0)},
    })
}

fn scaled(stored: &Value, scale: &Value) -> Value {
    // Go leaves out a zero.
    let replicas = scale.pointer("/spec/replicas").cloned().unwrap_or(0.into());
    let metadata = json!({"resourceVersion": scale["metadata"]["resourceVersion"]});
    let mut object = stored.clone();
    json_patch::merge(
        &mut object,
        &json!({"metadata": metadata, "spec": {"replicas": replicas}}),
    );
    object
}
