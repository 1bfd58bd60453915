//! Values that a schema accepts, as far as can be told without running its patterns and rules.

use serde_json::{Map, Value, json};

pub const TEXT: &str = "example";
pub const BASE64: &str = "ZXhhbXBsZQ==";

/// An object gets its required fields, and no others.
pub fn of(schema: &Value) -> Value {
    if let Some(given) = [&schema["default"], &schema["example"], &schema["enum"][0]]
        .into_iter()
        .find(|value| !value.is_null())
    {
        return given.clone();
    }
    let at_least = |key: &str| schema[key].as_u64().unwrap_or_default().min(256) as usize;
    match schema["type"].as_str().unwrap_or_default() {
        "object" => {
            let required = schema["required"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(Value::as_str);
            let field = |name: &str| (name.to_owned(), of(&schema["properties"][name]));
            Map::from_iter(
                required
                    .filter(|name| !name.starts_with("providerID"))
                    .map(field),
            )
            .into()
        }
        "array" => vec![of(&schema["items"]); at_least("minItems").min(3)].into(),
        "boolean" => false.into(),
        "integer" | "number" => json!(schema["minimum"].as_i64().unwrap_or(1).max(1)),
        _ if schema["format"] == "uuid" || at_least("minLength") == 36 => {
            "11111111-1111-4111-8111-111111111111".into()
        }
        _ => {
            let length = at_least("minLength").max(TEXT.len());
            let length = schema["maxLength"]
                .as_u64()
                .map_or(length, |most| length.min(most as usize));
            String::from_iter(TEXT.chars().cycle().take(length)).into()
        }
    }
}
