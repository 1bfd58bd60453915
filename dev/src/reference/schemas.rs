//! The fields of the CRDs, and the fake cloud's routes.

use std::collections::BTreeSet;

use fakecloud_sdk::Code;
use serde::Deserialize;
use serde_json::Value;

use super::markdown::{codes, prose, sentences, table};

pub fn kinds(crds: &[Value]) -> String {
    let mut text =
        "\n# API\n\nEvery kind is namespaced. `[]` marks the items of a list.\n".to_owned();
    for spec in crds.iter().map(|crd| &crd["spec"]) {
        for version in items(&spec["versions"]) {
            let schema = &version["schema"]["openAPIV3Schema"];
            let (kind, group, name) = (
                string(&spec["names"]["kind"]),
                string(&spec["group"]),
                string(&version["name"]),
            );
            text += &format!(
                "\n## {kind}\n\n`{group}/{name}`. {}\n",
                sentences(&meaning(schema))
            );
            text += &table(["Field", "Type", "Meaning"], fields(schema, "").into_iter());
        }
    }
    text
}

/// The fake cloud's API, from its OpenAPI document.
pub fn routes(document: &Value) -> anyhow::Result<String> {
    let body = |it: &Value| type_name(&it["content"]["application/json"]["schema"]);
    let (mut routes, mut parameters) = (Vec::new(), BTreeSet::new());
    for (path, methods) in entries(&document["paths"]) {
        for (method, route) in entries(methods) {
            let own = || items(&route["parameters"]).filter(|it| it["description"].is_string());
            parameters.extend(own().map(parameter));
            routes.push([
                format!("`{} {path}`", method.to_uppercase()),
                format!("`{}`", string(&route["operationId"])),
                prose(string(&route["summary"])),
                codes(own().map(|it| string(&it["name"]))),
                body(&route["requestBody"]),
                body(&route["responses"]["200"]),
            ]);
        }
    }
    let common = entries(&document["components"]["parameters"]).map(|(_, it)| parameter(it));
    let mut text = format!(
        "\n# The fake cloud's API\n\n\
         Send `Authorization: Bearer TOKEN`. Success is 200, and a refusal is an [ApiError](#apierror). \
         Faults and the journal use the names under [Operation](#operation). [The SDK's limits](../../fakecloud/sdk/src/limits.rs) are the cloud's.\n\
         {}\nEvery route takes these headers:\n{}\nThe routes' own parameters are these:\n{}",
        table(
            ["Route", "Id", "Job", "Parameters", "Body", "Reply"],
            routes.into_iter()
        ),
        table(["Name", "In", "Meaning"], common),
        table(["Name", "In", "Meaning"], parameters.into_iter()),
    );
    for (name, schema) in entries(&document["components"]["schemas"]) {
        text += &format!("\n## {name}\n\n{}\n", sentences(&meaning(schema)));
        let mut values = Vec::new();
        for (value, meaning) in items(&schema["enum"]).zip(items(&schema["x-enum-descriptions"])) {
            let mut row = [format!("`{}`", string(value)), prose(string(meaning))];
            if name == "Code" {
                row[0] += &format!(" ({})", Code::deserialize(value)?.status());
            }
            values.push(row);
        }
        text += &table(["Value", "Meaning"], values.into_iter());
        for variant in [schema]
            .into_iter()
            .chain(items(&schema["oneOf"]))
            .chain(items(&schema["anyOf"]))
        {
            text += &table(
                ["Field", "Type", "Meaning"],
                fields(variant, "").into_iter(),
            );
        }
    }
    Ok(text)
}

fn parameter(it: &Value) -> [String; 3] {
    let name = format!("`{}`", string(&it["name"]));
    [
        name,
        string(&it["in"]).into(),
        prose(string(&it["description"])),
    ]
}

/// A row for each field below `schema`, depth first.
fn fields(schema: &Value, prefix: &str) -> Vec<[String; 3]> {
    let mut rows = Vec::new();
    for (name, field) in entries(&schema["properties"]) {
        let required = if items(&schema["required"]).any(|item| item == name) {
            ", required"
        } else {
            ""
        };
        rows.push([
            format!("`{prefix}{name}`"),
            type_name(field) + required,
            sentences(&meaning(field)),
        ]);
        rows.extend(fields(field, &format!("{prefix}{name}.")));
        rows.extend(fields(&field["items"], &format!("{prefix}{name}[].")));
    }
    rows
}

fn type_name(schema: &Value) -> String {
    let wrapped = ["allOf", "anyOf"].map(|key| &schema[key][0]["$ref"]);
    let named = [&schema["$ref"]]
        .into_iter()
        .chain(wrapped)
        .find_map(Value::as_str);
    if let Some((_, name)) = named.and_then(|it| it.rsplit_once('/')) {
        return format!("[{name}](#{})", name.to_lowercase());
    }
    match string(&schema["type"]) {
        "array" => format!("list of {}", type_name(&schema["items"])),
        "object" if schema["additionalProperties"].is_object() => {
            format!("map of {}", type_name(&schema["additionalProperties"]))
        }
        "" if schema["x-kubernetes-int-or-string"] == true => "integer or string".into(),
        name => name.into(),
    }
}

/// The description, and then what the API server enforces.
fn meaning(schema: &Value) -> Vec<String> {
    let mut notes = vec![prose(string(&schema["description"]))];
    let values = codes(items(&schema["enum"]).filter_map(Value::as_str));
    notes.extend((!values.is_empty()).then(|| format!("One of {values}")));
    let limits = [
        ("minimum", "maximum", ""),
        ("minLength", "maxLength", " characters"),
        ("minItems", "maxItems", " items"),
        ("minProperties", "maxProperties", " entries"),
    ];
    notes.extend(limits.iter().filter_map(|(min, max, unit)| {
        match (schema[min].as_f64(), schema[max].as_f64()) {
            (Some(min), Some(max)) => Some(format!("From {min} to {max}{unit}")),
            (Some(min), None) => Some(format!("At least {min}{unit}")),
            (None, max) => Some(format!("At most {}{unit}", max?)),
        }
    }));
    notes.extend(
        schema["pattern"]
            .as_str()
            .map(|pattern| format!("Matches `{pattern}`")),
    );
    let rules =
        items(&schema["x-kubernetes-validations"]).filter_map(|rule| rule["message"].as_str());
    notes.extend(rules.map(|message| format!("Rule: {}", prose(message))));
    notes
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn entries(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten()
}

fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
