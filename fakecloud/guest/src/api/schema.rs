//! Holds an object to its schema: Kubernetes' own for a built-in kind, or the one in a custom kind's definition.

use std::sync::LazyLock;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::schemars::SchemaGenerator;
use parking_lot::Mutex;
use serde_json::{Map, Value, json};

use super::{Call, Status};
use crate::boot::items;
use crate::cluster::kinds::DEFINITION;
use crate::cluster::store::{Key, Store};

/// It keeps the schemas that it has made, so a kind that nobody writes costs nothing.
static GENERATOR: LazyLock<Mutex<SchemaGenerator>> = LazyLock::new(Mutex::default);

/// Refuses wrong types and missing fields. Unknown fields are dropped, or refused if the client asks for that.
pub fn apply(call: &Call, store: &Store, object: &mut Value) -> Result<(), Status> {
    if !object.is_object() {
        return Err(Status::invalid("the body must be an object"));
    }
    let mut generator = GENERATOR.lock();
    let schema = match call.kind.schema {
        Some(built_in) => built_in(&mut generator).to_value(),
        None => {
            let mut schema = custom(call, store);
            let metadata = generator.subschema_for::<ObjectMeta>();
            json_patch::merge(
                &mut schema,
                &json!({"properties": {"apiVersion": {}, "kind": {}, "metadata": metadata}}),
            );
            schema
        }
    };
    let walk = Walk {
        named: generator.definitions(),
        strict: call.parameter("fieldValidation") == "Strict",
    };
    walk.value(&schema, object, &call.kind.name)
}

fn custom(call: &Call, store: &Store) -> Value {
    let definition = store
        .get(&Key::new(DEFINITION, "", &call.kind.resource))
        .unwrap_or_default();
    items(&definition["spec"]["versions"])
        .find(|version| version["name"] == *call.kind.version)
        .map_or(Value::Null, |version| {
            version["schema"]["openAPIV3Schema"].clone()
        })
}

struct Walk<'a> {
    /// What `$ref`s lead to.
    named: &'a Map<String, Value>,
    strict: bool,
}

impl Walk<'_> {
    fn value(&self, schema: &Value, value: &mut Value, path: &str) -> Result<(), Status> {
        if let Some(link) = schema["$ref"].as_str() {
            let named = link
                .rsplit('/')
                .next()
                .and_then(|name| self.named.get(name));
            // A type with no fields, such as a quantity, has a format of its own.
            return match named.filter(|named| named["properties"].is_object()) {
                Some(named) => self.value(named, value, path),
                None => Ok(()),
            };
        }
        if let Some(expected) = unmet(schema, value) {
            return Err(Status::invalid(format!("{path} must be {expected}")));
        }
        match value {
            Value::Array(list) => (0..).zip(list).try_for_each(|(n, item): (usize, _)| {
                self.value(&schema["items"], item, &format!("{path}[{n}]"))
            }),
            Value::Object(fields) if schema["type"] == "object" => {
                self.fields(schema, fields, path)
            }
            _ => Ok(()),
        }
    }

    fn fields(
        &self,
        schema: &Value,
        fields: &mut Map<String, Value>,
        path: &str,
    ) -> Result<(), Status> {
        let properties = &schema["properties"];
        let is_open = schema["x-kubernetes-preserve-unknown-fields"] == true
            || schema["x-kubernetes-embedded-resource"] == true
            || !schema["additionalProperties"].is_null();
        let is_known = |name: &String| is_open || properties.get(name).is_some();
        if let Some(name) = fields.keys().find(|name| self.strict && !is_known(name)) {
            let field = format!("{path}.{name}");
            let field = field.split_once('.').map_or("", |(_kind, field)| field);
            return Err(Status::bad_request(format!(
                "strict decoding error: unknown field {field:?}"
            )));
        }
        fields.retain(|name, _| is_known(name));
        for name in items(&schema["required"]).filter_map(Value::as_str) {
            // Kubernetes fills these in, though its schemas do not say so.
            let is_filled =
                path.contains(".status") || path.ends_with(".roleRef") && name == "apiGroup";
            if fields.get(name).is_none_or(Value::is_null)
                && properties[name]["default"].is_null()
                && !is_filled
            {
                return Err(Status::invalid(format!("{path}.{name} is required")));
            }
        }
        for (name, value) in fields {
            let schema = properties
                .get(name)
                .unwrap_or(&schema["additionalProperties"]);
            self.value(schema, value, &format!("{path}.{name}"))?;
        }
        Ok(())
    }
}

/// What the value should have been, if it is not that. A null stands for a field that is left out.
fn unmet(schema: &Value, value: &Value) -> Option<String> {
    let (fits, expected) = match schema["type"].as_str() {
        _ if value.is_null() => return None,
        Some("object") => (value.is_object(), "an object"),
        Some("array") => (value.is_array(), "a list"),
        Some("string") => (value.is_string(), "a string"),
        Some("boolean") => (value.is_boolean(), "true or false"),
        Some("number") => (value.is_number(), "a number"),
        Some("integer") if schema["format"] == "int32" => (
            value.as_i64().is_some_and(|n| i32::try_from(n).is_ok()),
            "a whole number of 32 bits",
        ),
        Some("integer") => (value.is_i64(), "a whole number"),
        _ => (true, ""),
    };
    let beside = |limit: &str| value.as_f64().zip(schema[limit].as_f64());
    if !fits {
        Some(expected.into())
    } else if schema["enum"]
        .as_array()
        .is_some_and(|allowed| !allowed.contains(value))
    {
        Some(format!("one of {}", schema["enum"]))
    } else if beside("minimum").is_some_and(|(n, least)| n < least) {
        Some(format!("at least {}", schema["minimum"]))
    } else if beside("maximum").is_some_and(|(n, most)| n > most) {
        Some(format!("at most {}", schema["maximum"]))
    } else {
        None
    }
}
