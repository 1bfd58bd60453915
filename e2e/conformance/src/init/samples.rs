//! The sample objects, from a cluster template where there is one, and else from the schema.

use std::{collections::BTreeMap, sync::LazyLock};

use capi_testbed::manifest::Manifest;
use regex::{Captures, Regex};
use serde_json::{Value, json};

use super::example;
use crate::lint::crd::Crd;

/// What is left of a variable with no default, once the template has been read.
static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$([A-Z][A-Z0-9_]*)?").expect("the pattern is valid"));
/// Stands for the cluster's name in the names of objects that a whole namespace shares.
const SHARED_NAME: &str = "conformance";

pub struct Samples {
    pub cluster: Value,
    pub machine: Value,
    pub pool: Option<Value>,
    /// What they refer to by name.
    pub objects: Vec<Value>,
    /// A guess for each variable of the template.
    pub variables: BTreeMap<String, Value>,
}

struct Builder<'a> {
    template: &'a [Manifest],
    /// Objects of the template that have been referred to, and not yet taken.
    wanted: Vec<&'a Manifest>,
    taken: usize,
    variables: BTreeMap<String, Value>,
}

impl Samples {
    pub fn new(cluster: Crd, machine: Crd, pool: Option<Crd>, template: &[Manifest]) -> Self {
        let mut builder = Builder {
            template,
            wanted: Vec::new(),
            taken: 0,
            variables: BTreeMap::new(),
        };
        let cluster = builder.sample(cluster);
        let machine = builder.sample(machine);
        let pool = pool.map(|pool| builder.sample(pool));
        let mut objects = Vec::new();
        while let Some(object) = builder.wanted.get(builder.taken) {
            builder.taken += 1;
            let mut object = object.value.clone();
            object["metadata"] =
                json!({"name": object["metadata"]["name"], "labels": object["metadata"]["labels"]});
            let is_encoded = object["kind"] == "Secret";
            for (key, part) in object.as_object_mut().into_iter().flatten() {
                let guess = if is_encoded && key == "data" {
                    json!({"default": example::BASE64})
                } else {
                    Value::Null
                };
                builder.rewrite(part, &json!({"additionalProperties": guess}), Place::Shared);
            }
            objects.push(object);
        }
        Self {
            cluster,
            machine,
            pool,
            objects,
            variables: builder.variables,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Sample,
    /// In `objects`, which know their namespace but no cluster.
    Shared,
}

impl Builder<'_> {
    fn sample(&mut self, crd: Crd) -> Value {
        let template_kind = format!("{}Template", crd.kind());
        // The last machine template is usually the workers'.
        let find = |kind: &str| {
            self.template
                .iter()
                .rev()
                .find(|object| object.kind() == kind)
        };
        let direct = find(crd.kind()).map(|object| (object, "/spec"));
        let found = direct.or(find(&template_kind).map(|object| (object, "/spec/template/spec")));
        let (api_version, mut spec) = match found {
            Some((object, pointer)) => (
                object.text("/apiVersion").to_owned(),
                object.value.pointer(pointer).cloned(),
            ),
            None => (format!("{}/{}", crd.group(), crd.version_name()), None),
        };
        let version = crd.version(api_version.rsplit('/').next().unwrap_or_default());
        let schema = version.map_or(&Value::Null, |version| {
            &version["schema"]["openAPIV3Schema"]["properties"]["spec"]
        });
        let spec = spec.get_or_insert_with(|| {
            if schema.is_null() {
                json!({})
            } else {
                example::of(schema)
            }
        });
        self.rewrite(spec, schema, Place::Sample);
        json!({"apiVersion": api_version, "kind": crd.kind(), "spec": spec})
    }

    /// Gives each variable its braces back and a guess that suits the schema, and notes what is referred to.
    fn rewrite(&mut self, value: &mut Value, schema: &Value, place: Place) {
        match value {
            Value::Object(fields) => {
                fields.retain(|_, field| !field.is_null());
                for (name, field) in fields {
                    let schema = schema["properties"]
                        .get(name)
                        .unwrap_or(&schema["additionalProperties"]);
                    self.rewrite(field, schema, place);
                }
            }
            Value::Array(items) => {
                for item in items {
                    self.rewrite(item, &schema["items"], place);
                }
            }
            Value::String(text) => {
                let place = if self.refer_to(text) {
                    Place::Shared
                } else {
                    place
                };
                let whole = text.clone();
                let replace = |found: &Captures| match found.get(1).map(|name| name.as_str()) {
                    None => "$$".to_owned(),
                    Some("CLUSTER_NAME") if place == Place::Shared => SHARED_NAME.to_owned(),
                    Some(name @ ("CLUSTER_NAME" | "NAMESPACE")) => format!("${{{name}}}"),
                    Some(name) => {
                        let guess = if found[0] == whole {
                            example::of(schema)
                        } else {
                            example::TEXT.into()
                        };
                        // A variable cannot stand for a list or a map here.
                        if guess.is_array() || guess.is_object() {
                            return String::new();
                        }
                        self.variables.entry(name.to_owned()).or_insert(guess);
                        format!("${{{name}}}")
                    }
                };
                *text = VARIABLE.replace_all(&whole, replace).into_owned();
                if text.is_empty() && !whole.is_empty() {
                    *value = example::of(schema);
                }
            }
            _ => {}
        }
    }

    /// Whether the text is the name of a Secret, a ConfigMap or an identity in the template.
    fn refer_to(&mut self, text: &str) -> bool {
        let is_support =
            |kind: &str| ["Secret", "ConfigMap"].contains(&kind) || kind.ends_with("Identity");
        let mut named = self
            .template
            .iter()
            .filter(|object| object.name() == text && is_support(object.kind()))
            .peekable();
        let any = named.peek().is_some();
        for object in named {
            if !self.wanted.iter().any(|known| std::ptr::eq(*known, object)) {
                self.wanted.push(object);
            }
        }
        any
    }
}
