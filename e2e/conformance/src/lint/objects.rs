//! The provider's objects in a cluster template or a ClusterClass, against their CRDs.

use capi_testbed::manifest::Manifest;
use serde_json::Value;

use super::{Findings, Input, crd::Crd, schema::Field};
use crate::rules::offline::{CLUSTER_TEMPLATE_FIELDS, CLUSTER_TEMPLATE_VALID};

#[derive(PartialEq)]
enum Fault {
    Missing,
    /// Of the wrong type, or not among the values that are allowed.
    Wrong,
    Unknown,
}

struct Flaw {
    fault: Fault,
    pointer: String,
    seen: String,
}

pub fn check(file: &[Manifest], input: &Input, out: &mut Findings) {
    for object in file {
        let Some((group, version)) = object.text("/apiVersion").split_once('/') else {
            continue;
        };
        let Some(&crd) = input.index.get(&(group, object.kind())) else {
            continue;
        };
        let index = crd
            .versions()
            .iter()
            .position(|known| known["name"] == version);
        let Some(index) = index.filter(|_| crd.serves(version)) else {
            if !version.contains('$') {
                out.check(
                    CLUSTER_TEMPLATE_VALID,
                    false,
                    object,
                    "/apiVersion",
                    format!("its CRD does not serve {version}"),
                );
            }
            continue;
        };
        let mut flaws = Vec::new();
        let root = Field::root(crd.0, index);
        // With no schema, which `crd-installable` reports, every field would be unknown.
        if root.declared() {
            walk(&object.value, &root, "", &mut flaws);
        }
        let is_defaulted = has_defaulting_webhook(input, crd);
        let (certain, likely): (Vec<_>, Vec<_>) =
            flaws.into_iter().partition(|flaw| match flaw.fault {
                Fault::Missing => !is_defaulted,
                Fault::Wrong => true,
                Fault::Unknown => false,
            });
        for (rule, flaws) in [
            (CLUSTER_TEMPLATE_VALID, certain),
            (CLUSTER_TEMPLATE_FIELDS, likely),
        ] {
            if flaws.is_empty() {
                out.check(rule, true, object, "", "it fits its CRD");
            }
            for mut flaw in flaws {
                if flaw.fault == Fault::Missing && is_defaulted {
                    flaw.seen += "; it is refused unless the defaulting webhook adds that";
                }
                out.check(rule, false, object, &flaw.pointer, flaw.seen);
            }
        }
    }
}

/// Such a webhook runs before validation.
fn has_defaulting_webhook(input: &Input, crd: Crd) -> bool {
    let plural = crd.text("/spec/names/plural");
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let configurations = input
        .manifests
        .iter()
        .filter(|object| object.kind() == "MutatingWebhookConfiguration");
    configurations
        .flat_map(|object| list(&object.value["webhooks"]))
        .flat_map(|webhook| list(&webhook["rules"]))
        .flat_map(|rule| list(&rule["resources"]))
        .any(|resource| resource == plural || resource == "*")
}

fn walk(value: &Value, field: &Field, pointer: &str, flaws: &mut Vec<Flaw>) {
    // A variable may stand for anything, and one that had a line to itself has left a null.
    if value.is_null() || value.as_str().is_some_and(|text| text.contains('$')) || !field.declared()
    {
        return;
    }
    let mut add = |fault, pointer: String, seen| {
        flaws.push(Flaw {
            fault,
            pointer,
            seen,
        })
    };
    let wanted = field.schema["type"].as_str().unwrap_or_default();
    let fits = match wanted {
        "object" => value.is_object(),
        "array" => value.is_array(),
        "string" => value.is_string(),
        "boolean" => value.is_boolean(),
        "integer" | "number" => value.is_number(),
        _ => true,
    };
    if !fits {
        return add(
            Fault::Wrong,
            pointer.to_owned(),
            format!("{} is not of the type {wanted}", field.path),
        );
    }
    if field.schema["enum"]
        .as_array()
        .is_some_and(|allowed| !allowed.contains(value))
    {
        return add(
            Fault::Wrong,
            pointer.to_owned(),
            format!("{} is none of {}", field.path, field.schema["enum"]),
        );
    }
    let Some(fields) = value.as_object() else {
        for (index, item) in value.as_array().into_iter().flatten().enumerate() {
            walk(item, &field.items(), &format!("{pointer}/{index}"), flaws);
        }
        return;
    };
    for name in field.required().filter(|name| !fields.contains_key(*name)) {
        let child = field.child(name);
        // A create drops the status.
        if child.schema["default"].is_null() && child.path != "status" {
            add(
                Fault::Missing,
                pointer.to_owned(),
                format!("it lacks {}, which its CRD requires", child.path),
            );
        }
    }
    let has_object_meta =
        field.path.is_empty() || field.schema["x-kubernetes-embedded-resource"] == true;
    for (name, value) in fields {
        let is_standard =
            has_object_meta && ["apiVersion", "kind", "metadata"].contains(&name.as_str());
        let child = field.child(name);
        let pointer = format!("{pointer}/{}", name.replace('~', "~0").replace('/', "~1"));
        if is_standard || child.path == "status" || name.contains('$') || value.is_null() {
            continue;
        }
        if child.kept() {
            walk(
                value,
                &if child.declared() {
                    child
                } else {
                    field.values()
                },
                &pointer,
                flaws,
            );
        } else {
            let seen = format!("its CRD has no {}", child.path);
            flaws.push(Flaw {
                fault: Fault::Unknown,
                pointer,
                seen,
            });
        }
    }
}
