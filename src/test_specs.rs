//! The planners' tests name none of the cloud's own fields, but a cloud may require some.

use serde::Serialize;
use serde_json::{Value, json};

/// Gives the object's spec, if there is an object, the default of each field that it lacks.
pub fn complete<Spec: Default + Serialize>(object: &mut Value) {
    if object.is_null() {
        return;
    }
    for (field, default) in json!(Spec::default()).as_object().unwrap() {
        if !default.is_null() && object["spec"].get(field).is_none() {
            object["spec"][field] = default.clone();
        }
    }
}
