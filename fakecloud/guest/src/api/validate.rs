//! Checks and defaults for what clients write. There are no schemas: this covers metadata, and what the guest reads.

use base64::prelude::*;
use serde_json::{Value, json};

use super::{Call, Status};
use crate::cluster::kinds::{Kind, RBAC, SECRET};

pub const MAX_OBJECT_BYTES: usize = 1 << 20;
/// Well below the depth at which the store could not read an object back.
pub const MAX_DEPTH: usize = 64;

/// A JSON pointer, what must be there if anything is, and the test for it.
type Shape = (&'static str, &'static str, fn(&Value) -> bool);

const METADATA_SHAPES: &[Shape] = &[
    ("", "an object", Value::is_object),
    ("/metadata", "an object", Value::is_object),
    ("/metadata/labels", "a map of strings", is_string_map),
    ("/metadata/annotations", "a map of strings", is_string_map),
    ("/metadata/finalizers", "a list of strings", |list| {
        list.as_array()
            .is_some_and(|l| l.iter().all(Value::is_string))
    }),
    (
        "/metadata/ownerReferences",
        "a list of objects",
        is_object_list,
    ),
];

/// A custom kind may mean anything by these names.
const BUILT_IN_SHAPES: &[Shape] = &[
    ("/data", "a map of strings", is_string_map),
    ("/stringData", "a map of strings", is_string_map),
    ("/spec", "an object", Value::is_object),
    ("/spec/containers", "a list of objects", is_object_list),
    ("/spec/nodeName", "a string", Value::is_string),
    ("/spec/providerID", "a string", Value::is_string),
    ("/spec/replicas", "a whole number", |count| {
        count
            .as_u64()
            .is_some_and(|count| i32::try_from(count).is_ok())
    }),
    ("/spec/taints", "a list of objects", is_object_list),
    ("/spec/unschedulable", "true or false", Value::is_boolean),
    ("/status", "an object", Value::is_object),
    ("/status/conditions", "a list of objects", is_object_list),
];

/// Returns the object with its kind, namespace and name filled in.
pub fn admit(call: &Call, mut object: Value) -> Result<Value, Status> {
    if depth(&object) > MAX_DEPTH || object.to_string().len() > MAX_OBJECT_BYTES {
        return Err(Status::too_large(format!(
            "an object may have 1 MiB and {MAX_DEPTH} levels at most"
        )));
    }
    let own_shapes = if call.kind.is_custom() {
        &[]
    } else {
        BUILT_IN_SHAPES
    };
    for (pointer, expected, test) in METADATA_SHAPES.iter().chain(own_shapes) {
        if object
            .pointer(pointer)
            .is_some_and(|value| !value.is_null() && !test(value))
        {
            return Err(Status::invalid(format!(
                "{}{} must be {expected}",
                call.kind.name,
                pointer.replace('/', ".")
            )));
        }
    }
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
    Ok(object)
}

fn check_name(kind: &Kind, name: &str) -> Result<(), &'static str> {
    let fits = (1..=253).contains(&name.len());
    if kind.group == RBAC {
        let is_segment = !name.contains(['/', '%']) && !matches!(name, "." | "..");
        return (fits && is_segment)
            .then_some(())
            .ok_or("metadata.name must be 1 to 253 bytes, with no '/' or '%'");
    }
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.:".contains(c);
    (fits && name.starts_with(char::is_alphanumeric) && name.chars().all(allowed))
        .then_some(())
        .ok_or("metadata.name must be 1 to 253 lower-case letters, digits, '-', '.' or ':'")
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

fn is_string_map(value: &Value) -> bool {
    value
        .as_object()
        .is_some_and(|map| map.values().all(Value::is_string))
}

fn is_object_list(value: &Value) -> bool {
    value
        .as_array()
        .is_some_and(|list| list.iter().all(Value::is_object))
}

pub fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
