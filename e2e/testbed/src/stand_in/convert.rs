//! Cluster, Machine and MachinePool between v1beta2, in which they are stored, and v1beta1, which most providers still read.

use serde_json::{Map, Value, json};

use crate::{
    builders::API_VERSION,
    objects::{group, items, text},
};

/// A field that only changed its place, as JSON pointers.
struct Moved {
    v1beta2: &'static str,
    v1beta1: &'static str,
}

const fn moved(v1beta2: &'static str, v1beta1: &'static str) -> Moved {
    Moved { v1beta2, v1beta1 }
}

const MOVED: [Moved; 9] = [
    moved(
        "/status/initialization/infrastructureProvisioned",
        "/status/infrastructureReady",
    ),
    moved(
        "/status/initialization/controlPlaneInitialized",
        "/status/controlPlaneReady",
    ),
    moved(
        "/status/initialization/bootstrapDataSecretCreated",
        "/status/bootstrapReady",
    ),
    moved("/status/conditions", "/status/v1beta2/conditions"),
    moved(
        "/status/deprecated/v1beta1/conditions",
        "/status/conditions",
    ),
    moved(
        "/status/deprecated/v1beta1/failureReason",
        "/status/failureReason",
    ),
    moved(
        "/status/deprecated/v1beta1/failureMessage",
        "/status/failureMessage",
    ),
    moved("/spec/topology/classRef/name", "/spec/topology/class"),
    moved(
        "/spec/topology/classRef/namespace",
        "/spec/topology/classNamespace",
    ),
];

/// Seconds in v1beta2, and text such as `1m30s` in v1beta1.
const TIMEOUTS: [Moved; 3] = [
    moved(
        "/spec/deletion/nodeDrainTimeoutSeconds",
        "/spec/nodeDrainTimeout",
    ),
    moved(
        "/spec/deletion/nodeVolumeDetachTimeoutSeconds",
        "/spec/nodeVolumeDetachTimeout",
    ),
    moved(
        "/spec/deletion/nodeDeletionTimeoutSeconds",
        "/spec/nodeDeletionTimeout",
    ),
];

const REFERENCES: [&str; 3] = [
    "/spec/infrastructureRef",
    "/spec/controlPlaneRef",
    "/spec/bootstrap/configRef",
];

/// A v1beta2 reference names no version, so `version_of` gives the one for a group and a kind.
pub(super) fn to_v1beta1(object: &mut Value, version_of: impl Fn(&str, &str) -> String) {
    object["apiVersion"] = "cluster.x-k8s.io/v1beta1".into();
    relocate(object, MOVED.map(|field| [field.v1beta2, field.v1beta1]));
    let namespace = object["metadata"]["namespace"].clone();
    let holder = spec_holder(object);
    for field in TIMEOUTS {
        if let Some(seconds) = take(holder, field.v1beta2) {
            put(holder, field.v1beta1, format!("{seconds}s").into());
        }
    }
    for pointer in REFERENCES {
        if let Some(reference) = holder.pointer_mut(pointer) {
            let group = text(reference, "/apiGroup");
            let kind = text(reference, "/kind");
            *reference = json!({
                "apiVersion": format!("{group}/{}", version_of(group, kind)),
                "kind": kind, "name": reference["name"], "namespace": namespace,
            });
        }
    }
    if let Some(node) = object.pointer_mut("/status/nodeRef") {
        *node = json!({"apiVersion": "v1", "kind": "Node", "name": node["name"]});
    }
    if let Some(domains) = object.pointer_mut("/status/failureDomains") {
        let mut by_name = Map::new();
        for mut domain in items(domains, "").to_vec() {
            let name = take(&mut domain, "/name").unwrap_or_default();
            by_name.insert(text(&name, "").to_owned(), domain);
        }
        *domains = by_name.into();
    }
}

pub(super) fn to_v1beta2(object: &mut Value) {
    object["apiVersion"] = API_VERSION.into();
    relocate(object, MOVED.map(|field| [field.v1beta1, field.v1beta2]));
    let holder = spec_holder(object);
    for field in TIMEOUTS {
        let written = take(holder, field.v1beta1).unwrap_or_default();
        if let Ok(time) = humantime::parse_duration(text(&written, "")) {
            put(holder, field.v1beta2, time.as_secs().into());
        }
    }
    for pointer in REFERENCES {
        if let Some(reference) = holder.pointer_mut(pointer) {
            *reference = json!({"apiGroup": group(reference), "kind": reference["kind"], "name": reference["name"]});
        }
    }
    if let Some(node) = object.pointer_mut("/status/nodeRef") {
        *node = json!({"name": node["name"]});
    }
    if let Some(domains) = object.pointer_mut("/status/failureDomains") {
        let mut list = Vec::new();
        for (name, mut domain) in domains.as_object().cloned().unwrap_or_default() {
            put(&mut domain, "/name", name.into());
            list.push(domain);
        }
        *domains = list.into();
    }
}

/// What has the references and timeouts in its `spec`: a MachinePool's template, or else the object itself.
fn spec_holder(object: &mut Value) -> &mut Value {
    if object["spec"]["template"].is_object() {
        &mut object["spec"]["template"]
    } else {
        object
    }
}

/// All are taken before any is put, since one field's new place may be another's old one.
fn relocate(object: &mut Value, moves: impl IntoIterator<Item = [&'static str; 2]>) {
    let mut taken = Vec::new();
    for [from, to] in moves {
        taken.extend(take(object, from).map(|value| (to, value)));
    }
    for (to, value) in taken {
        put(object, to, value);
    }
}

/// Removes a field, and the maps below `spec` or `status` that it leaves empty.
fn take(object: &mut Value, pointer: &str) -> Option<Value> {
    let (parent, name) = pointer.rsplit_once('/')?;
    let fields = object.pointer_mut(parent)?.as_object_mut()?;
    let value = fields.remove(name)?;
    if fields.is_empty() && parent.matches('/').count() > 1 {
        take(object, parent);
    }
    Some(value)
}

fn put(object: &mut Value, pointer: &str, value: Value) {
    let mut place = object;
    for name in pointer.split('/').skip(1) {
        if !place.is_object() {
            *place = json!({});
        }
        place = &mut place[name];
    }
    *place = value;
}
