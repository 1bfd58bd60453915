//! Checks and defaults for what clients write.

use base64::prelude::*;
use serde_json::{Value, json};

use super::selector::Selector;
use super::{Call, Status, schema};
use crate::cluster::kinds::{CONFIG_MAP, Kind, NAMESPACE, NODE, POD, RBAC, SECRET, SERVICE};
use crate::cluster::store::Store;

pub const MAX_OBJECT_BYTES: usize = 1 << 20;
/// Well below the depth at which the store could not read an object back.
pub const MAX_DEPTH: usize = 64;

/// Returns the object with its kind, namespace and name filled in.
pub fn admit(call: &Call, store: &Store, mut object: Value) -> Result<Value, Status> {
    if depth(&object) > MAX_DEPTH || object.to_string().len() > MAX_OBJECT_BYTES {
        return Err(Status::too_large(format!(
            "an object may have 1 MiB and {MAX_DEPTH} levels at most"
        )));
    }
    schema::apply(call, store, &mut object)?;
    let metadata = &object["metadata"];
    let name = match (
        call.name.as_str(),
        given(&metadata["name"]),
        given(&metadata["generateName"]),
    ) {
        ("", Some(name), _) => name.to_owned(),
        ("", None, Some(prefix)) => format!("{prefix}{:.5}", uuid::Uuid::new_v4().to_string()),
        (name, ..) => name.to_owned(),
    };
    check_name(&call.kind, &name).map_err(Status::invalid)?;
    let (api_version, namespace) = (
        call.kind.api_version(),
        call.kind.namespaced.then_some(call.namespace.as_str()),
    );
    let expectations = [
        (
            "apiVersion",
            &object["apiVersion"],
            Some(api_version.as_str()),
        ),
        ("kind", &object["kind"], Some(&call.kind.name)),
        ("metadata.namespace", &metadata["namespace"], namespace),
        ("metadata.name", &metadata["name"], Some(&name)),
    ];
    for (field, actual, expected) in expectations {
        if let (Some(actual), Some(expected)) = (given(actual), expected)
            && actual != expected
        {
            return Err(Status::bad_request(format!(
                "{field} is {actual:?} in the body, but {expected:?} in the URL"
            )));
        }
    }
    let metadata = json!({"name": name, "namespace": namespace, "managedFields": null});
    json_patch::merge(
        &mut object,
        &json!({"apiVersion": api_version, "kind": call.kind.name, "metadata": metadata}),
    );
    // Clients count on this default: without it, `kubectl describe` crashes.
    if call.kind.has_scale() && object["spec"]["replicas"].is_null() {
        json_patch::merge(&mut object, &json!({"spec": {"replicas": 1}}));
    }
    if call.kind == *SECRET {
        default_secret(&mut object)?;
    }
    if call.kind.group == "apps" {
        check_workload(&object["spec"]).map_err(Status::invalid)?;
    }
    Ok(object)
}

/// Refuses a change to a field that is fixed once it is set.
pub fn check_change(kind: &Kind, stored: &Value, object: &Value) -> Result<(), Status> {
    let is_frozen = [CONFIG_MAP, SECRET].contains(&kind) && stored["immutable"] == true;
    let fixed = [
        ("/spec/providerID", kind == NODE),
        ("/spec/nodeName", kind == POD),
        ("/spec/selector", kind.group == "apps"),
        ("/roleRef", kind.group == RBAC),
        ("/type", kind == SECRET),
        ("/data", is_frozen),
        ("/binaryData", is_frozen),
        ("/immutable", is_frozen),
    ];
    for (pointer, _) in fixed.into_iter().filter(|(_, applies)| *applies) {
        let was = stored.pointer(pointer);
        if (was.is_some() || is_frozen) && was != object.pointer(pointer) {
            let field = pointer[1..].replace('/', ".");
            return Err(Status::invalid(format!(
                "{field} cannot change once it is set"
            )));
        }
    }
    Ok(())
}

fn check_workload(spec: &Value) -> Result<(), &'static str> {
    if spec["replicas"].as_i64().is_some_and(i64::is_negative) {
        return Err("spec.replicas must not be negative");
    }
    let selector = Selector::of(&spec["selector"]);
    if selector.selects_all() || !selector.matches(&spec["template"]) {
        return Err("spec.selector must name labels that spec.template has");
    }
    Ok(())
}

fn check_name(kind: &Kind, name: &str) -> Result<(), &'static str> {
    let fits = (1..=253).contains(&name.len());
    if kind.group == RBAC {
        let is_segment = !name.contains(['/', '%']) && !matches!(name, "." | "..");
        return (fits && is_segment)
            .then_some(())
            .ok_or("metadata.name must be 1 to 253 bytes, with no '/' or '%'");
    }
    let is_label = |part: &str| {
        let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        !part.is_empty() && part.trim_matches('-') == part && part.chars().all(allowed)
    };
    if [NAMESPACE, SERVICE].contains(&kind) {
        return (name.len() <= 63 && is_label(name))
            .then_some(())
            .ok_or("metadata.name must be 1 to 63 lower-case letters, digits or inner '-'");
    }
    // These are named after other things, such as `system:node`.
    let is_free =
        matches!(&*kind.resource, "events" | "certificatesigningrequests") && !name.contains('/');
    (fits && (is_free || name.split('.').all(is_label)))
        .then_some(())
        .ok_or("metadata.name must be 1 to 253 lower-case letters, digits, or inner '-' or '.'")
}

fn default_secret(secret: &mut Value) -> Result<(), Status> {
    let entries = |field: &str| secret[field].as_object().cloned().unwrap_or_default();
    let mut data = entries("data");
    if let Some((key, _)) = data
        .iter()
        .find(|(_, value)| BASE64_STANDARD.decode(given(value).unwrap_or("")).is_err())
    {
        return Err(Status::bad_request(format!("data[{key:?}] is not base64")));
    }
    let encoded = |(key, text): (String, Value)| {
        (
            key,
            BASE64_STANDARD.encode(given(&text).unwrap_or("")).into(),
        )
    };
    data.extend(entries("stringData").into_iter().map(encoded));
    let defaults = json!({"data": data, "stringData": null, "type": given(&secret["type"]).unwrap_or("Opaque")});
    json_patch::merge(secret, &defaults);
    Ok(())
}

fn given(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

pub fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
