//! Values that a schema accepts, as far as can be told without running its CEL rules.

use base64::{Engine, prelude::BASE64_STANDARD};
use regex::Regex;
use serde_json::{Map, Value, json};

use crate::report::Scrubber;

const TEXT: &str = "example";
const QUANTITY: &str = "1Gi";
const ADDRESS: &str = "127.0.0.1";
const URL: &str = "http://127.0.0.1/example";
const UUID: &str = "11111111-1111-4111-8111-111111111111";
/// By a schema's `format`. They are also tried on a pattern.
const FORMATS: [(&str, &str); 10] = [
    ("int32", "1"),
    ("ipv4", ADDRESS),
    ("ipv6", "::1"),
    ("cidr", "192.0.2.0/24"),
    ("uri", URL),
    ("uuid", UUID),
    ("duration", "1m"),
    ("date-time", "2020-01-01T00:00:00Z"),
    ("email", "example@example.com"),
    ("mac", "02:00:00:00:00:01"),
];

/// `name` is that of the field, or of a variable that stands for it. An object gets its required fields, and no others.
pub fn of(name: &str, schema: &Value) -> Value {
    if let Some(given) = [&schema["default"], &schema["example"], &schema["enum"][0]]
        .into_iter()
        .find(|value| !value.is_null())
    {
        return given.clone();
    }
    match schema["type"].as_str().unwrap_or_default() {
        "object" => {
            let required = schema["required"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(Value::as_str);
            let field = |name: &str| match name {
                // As a template that has been read would have it.
                "namespace" => (name.to_owned(), "$NAMESPACE".into()),
                _ => (name.to_owned(), of(name, &schema["properties"][name])),
            };
            Map::from_iter(
                required
                    .filter(|name| !name.starts_with("providerID"))
                    .map(field),
            )
            .into()
        }
        "array" => {
            vec![of(name, &schema["items"]); bound(schema, "minItems").unwrap_or(0).min(3)].into()
        }
        "boolean" => false.into(),
        "integer" | "number" => {
            let least = schema["minimum"]
                .as_i64()
                .map(|least| least.saturating_add((schema["exclusiveMinimum"] == true).into()));
            json!(
                least
                    .unwrap_or(1)
                    .max(1)
                    .min(schema["maximum"].as_i64().unwrap_or(i64::MAX))
            )
        }
        _ if schema["format"] == "byte" => BASE64_STANDARD.encode(text(name, &Value::Null)).into(),
        _ => text(name, schema).into(),
    }
}

fn bound(schema: &Value, key: &str) -> Option<usize> {
    schema[key].as_u64()?.try_into().ok()
}

fn text(name: &str, schema: &Value) -> String {
    let name = name.to_lowercase().replace('_', "-");
    let format = FORMATS
        .into_iter()
        .find(|(format, _)| schema["format"] == *format);
    let likely = match format {
        Some((_, text)) => text.to_owned(),
        None if name.contains("cpu") => "1".to_owned(),
        None if schema["x-kubernetes-int-or-string"] == true => QUANTITY.to_owned(),
        None if bound(schema, "minLength") == Some(UUID.len()) => UUID.to_owned(),
        None if name == "host" || name.ends_with("-host") || name.ends_with("-ip") => {
            ADDRESS.to_owned()
        }
        None if name.ends_with("url") => URL.to_owned(),
        // Like nothing else, so that it can be looked for in the manager's log.
        None if Scrubber::is_credential(&name) => format!("dummy-{name}"),
        None => TEXT.to_owned(),
    };
    let length = TEXT
        .len()
        .max(bound(schema, "minLength").unwrap_or(0).min(256));
    let sized = TEXT
        .chars()
        .cycle()
        .take(length.min(bound(schema, "maxLength").unwrap_or(length)));
    let others = FORMATS
        .into_iter()
        .map(|(_, text)| text)
        .chain([QUANTITY])
        .map(str::to_owned);
    let mut candidates = [likely.clone(), sized.collect()].into_iter().chain(others);
    candidates
        .find(|text| misfit(text, schema).is_none())
        .unwrap_or(likely)
}

/// What the schema asks of a string that this one lacks.
fn misfit(text: &str, schema: &Value) -> Option<String> {
    let (least, most) = (
        bound(schema, "minLength").unwrap_or(0),
        bound(schema, "maxLength"),
    );
    let length = text.chars().count();
    match (schema["pattern"].as_str(), most) {
        (Some(pattern), _) if !Regex::new(pattern).is_ok_and(|regex| regex.is_match(text)) => {
            Some(format!("it must match {pattern:?}"))
        }
        (_, Some(most)) if length > most => Some(format!("it may have {most} characters at most")),
        _ => (length < least).then(|| format!("it needs {least} characters at least")),
    }
}

/// The places where the schema may refuse a value, each with its reason. `is_guess` says which parts were guessed: the
/// rest is the template's own, so its CEL rules can be trusted to hold.
pub fn doubts(
    path: &str,
    value: &Value,
    schema: &Value,
    is_guess: &dyn Fn(&Value) -> bool,
) -> Vec<String> {
    let mut reasons = Vec::from_iter(value.as_str().and_then(|text| misfit(text, schema)));
    let fields = value.as_object().map(Map::len);
    if let Some(least) =
        bound(schema, "minProperties").filter(|least| fields.is_some_and(|count| count < *least))
    {
        reasons.push(format!("it needs {least} of its fields at least"));
    }
    if is_guess(value) {
        let rules = schema["x-kubernetes-validations"]
            .as_array()
            .into_iter()
            .flatten();
        let on_creation = rules.filter(|rule| !rule["rule"].to_string().contains("oldSelf"));
        reasons.extend(on_creation.map(|rule| {
            format!(
                "check the rule {}",
                rule.get("message").unwrap_or(&rule["rule"])
            )
        }));
        if fields.is_some() && ["oneOf", "anyOf"].iter().any(|key| schema[key].is_array()) {
            reasons.push("its schema offers a choice of fields".to_owned());
        }
    }
    let mut all = Vec::from_iter(reasons.iter().map(|reason| format!("{path}: {reason}")));
    for (name, field) in value.as_object().into_iter().flatten() {
        let schema = schema["properties"]
            .get(name)
            .unwrap_or(&schema["additionalProperties"]);
        all.extend(doubts(
            &format!("{path}.{}", name.escape_debug()),
            field,
            schema,
            is_guess,
        ));
    }
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        all.extend(doubts(
            &format!("{path}[{index}]"),
            item,
            &schema["items"],
            is_guess,
        ));
    }
    all
}
