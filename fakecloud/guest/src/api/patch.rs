//! JSON patch, merge patch and strategic merge patch.

use std::collections::{HashMap, HashSet};

use json_patch::{CopyOperation, MoveOperation, PatchOperation};
use serde_json::{Map, Value};

use super::status::{Status, USE_REAL};
use super::validate::{MAX_DEPTH, MAX_OBJECT_BYTES, depth};
use crate::boot::items;

const MAX_OPERATIONS: usize = 1000;

pub fn json(body: &[u8]) -> Result<Value, Status> {
    serde_json::from_slice(body)
        .map_err(|error| Status::bad_request(format!("the body is not valid JSON: {error}")))
}

pub enum Patch {
    Merge(Value),
    Strategic(Value),
    Operations(Value),
}

impl Patch {
    pub fn read(media_type: &str, body: &[u8]) -> Result<Self, Status> {
        match media_type {
            "application/merge-patch+json" => json(body).map(Self::Merge),
            "application/strategic-merge-patch+json" => json(body).map(Self::Strategic),
            "application/json-patch+json" => json(body).map(Self::Operations),
            other => {
                let message = format!(
                    "send a JSON, merge or strategic merge patch: {other} is not simulated; {USE_REAL}"
                );
                Err(Status::unsupported_media_type(message))
            }
        }
    }

    pub fn apply(self, mut object: Value) -> Result<Value, Status> {
        match self {
            Self::Merge(patch) => json_patch::merge(&mut object, &patch),
            Self::Strategic(patch) => strategic(&mut object, &patch),
            Self::Operations(patch) => operations(&mut object, patch)?,
        }
        Ok(object)
    }
}

fn operations(object: &mut Value, patch: Value) -> Result<(), Status> {
    let patch: Vec<PatchOperation> = serde_json::from_value(patch)
        .map_err(|error| Status::bad_request(format!("not a JSON patch: {error}")))?;
    let too_large =
        || Status::too_large("the patch has too many operations, or copies or nests too much");
    if patch.len() > MAX_OPERATIONS {
        return Err(too_large());
    }
    let mut handled_bytes = 0;
    for operation in patch {
        // A few of these could double an object, or deepen it, without end.
        if let PatchOperation::Copy(CopyOperation { from, .. })
        | PatchOperation::Move(MoveOperation { from, .. }) = &operation
        {
            let source = object.pointer(from.as_str()).unwrap_or(&Value::Null);
            handled_bytes += source.to_string().len();
            if handled_bytes > MAX_OBJECT_BYTES || depth(source) > MAX_DEPTH {
                return Err(too_large());
            }
        }
        if operation.path().count() > MAX_DEPTH {
            return Err(too_large());
        }
        json_patch::patch_unsafe(object, &[operation]).map_err(Status::invalid)?;
    }
    Ok(())
}

/// The key by which a list's items are merged. Other lists are replaced whole.
fn merge_key(field: &str, list: &Value) -> Option<&'static str> {
    match field {
        "containers" | "initContainers" | "env" | "volumes" | "imagePullSecrets" | "secrets" => {
            Some("name")
        }
        "conditions" | "addresses" => Some("type"),
        "ownerReferences" => Some("uid"),
        "volumeMounts" => Some("mountPath"),
        // A container's, or else a Service's.
        "ports" => Some(if list[0].get("port").is_none() {
            "containerPort"
        } else {
            "port"
        }),
        _ => None,
    }
}

fn strategic(target: &mut Value, patch: &Value) {
    let Value::Object(patch) = patch else {
        *target = patch.clone();
        return;
    };
    let mut fields = match target.take() {
        Value::Object(fields)
            if patch
                .get("$patch")
                .is_none_or(|directive| directive != "replace") =>
        {
            fields
        }
        _ => Map::new(),
    };
    if let Some(retained) = patch.get("$retainKeys") {
        fields = items(retained)
            .filter_map(|key| fields.remove_entry(key.as_str()?))
            .collect();
    }
    for (name, value) in patch {
        if let Some(list) = name.strip_prefix("$deleteFromPrimitiveList/") {
            if let Some(Value::Array(list)) = fields.get_mut(list) {
                let deleted: HashSet<_> = items(value).collect();
                list.retain(|item| !deleted.contains(item));
            }
        } else if value.is_null() || value["$patch"] == "delete" {
            fields.remove(name);
        } else if !name.starts_with('$') {
            let field = fields.entry(name).or_insert(Value::Null);
            match (merge_key(name, value), value) {
                (Some(key), Value::Array(changes)) => merge_list(field, changes, |item| &item[key]),
                (None, Value::Array(added)) if name == "finalizers" => {
                    merge_list(field, added, |item| item)
                }
                _ => strategic(field, value),
            }
        }
    }
    *target = fields.into();
}

fn merge_list(target: &mut Value, changes: &[Value], key: impl Fn(&Value) -> &Value) {
    let replace = changes.iter().any(|change| change["$patch"] == "replace");
    let mut list: Vec<_> = items(target).filter(|_| !replace).cloned().collect();
    let mut places: HashMap<_, _> = list
        .iter()
        .enumerate()
        .map(|(place, item)| (key(item).clone(), place))
        .collect();
    // One change for each item keeps the work in proportion to the patch.
    let mut seen = HashSet::new();
    for change in changes
        .iter()
        .filter(|change| change["$patch"] != "replace" && seen.insert(key(change)))
    {
        let place = *places.entry(key(change).clone()).or_insert_with(|| {
            list.push(Value::Null);
            list.len() - 1
        });
        strategic(
            &mut list[place],
            if change["$patch"] == "delete" {
                &Value::Null
            } else {
                change
            },
        );
    }
    *target = list.into_iter().filter(|item| !item.is_null()).collect();
}
