//! The sample objects, from a cluster template where there is one, and else from the schema.

use std::{collections::BTreeMap, sync::LazyLock};

use capi_testbed::manifest::Manifest;
use regex::{Captures, Regex};
use serde_json::{Value, json};

use super::example;
use crate::lint::crd::{Crd, Index};

/// What is left of a variable with no default, once the template has been read.
static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$([A-Z][A-Z0-9_]*)?").expect("the pattern is valid"));
/// Stands for the cluster's name in the names of objects that clusters share.
const SHARED_NAME: &str = "conformance";

/// Who shares an object, from the fewest to all. The names are the config's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    Cluster,
    Namespace,
    Run,
}

pub struct Sample {
    pub object: Value,
    /// What the user must fill in or check.
    pub doubts: Vec<String>,
}

pub struct Builder<'a> {
    template: &'a [Manifest],
    index: &'a Index<'a>,
    /// The manager's.
    namespace: &'a str,
    /// Objects of the template that have been referred to.
    wanted: Vec<(&'a Manifest, Scope)>,
    /// A guess for each variable of the template.
    pub variables: BTreeMap<String, Value>,
}

fn schema_of<'a>(crd: Crd<'a>, api_version: &str) -> &'a Value {
    let version = crd.version(api_version.rsplit('/').next().unwrap_or_default());
    version.map_or(
        &Value::Null,
        |version| &version["schema"]["openAPIV3Schema"],
    )
}

impl<'a> Builder<'a> {
    pub fn new(template: &'a [Manifest], index: &'a Index<'a>, namespace: &'a str) -> Self {
        Self {
            template,
            index,
            namespace,
            wanted: Vec::new(),
            variables: BTreeMap::new(),
        }
    }

    /// `key` is the sample's in the config.
    pub fn sample(&mut self, key: &str, crd: Crd) -> Sample {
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
        let (api_version, given) = match found {
            Some((object, pointer)) => (
                object.text("/apiVersion").to_owned(),
                object.value.pointer(pointer),
            ),
            None => (format!("{}/{}", crd.group(), crd.version_name()), None),
        };
        let schema = &schema_of(crd, &api_version)["properties"]["spec"];
        let mut spec = match given {
            Some(spec) => spec.clone(),
            None if schema.is_null() => json!({}),
            None => example::of("spec", schema),
        };
        self.rewrite(&mut spec, schema, Scope::Cluster);

        let guesses = Vec::from_iter(
            self.variables
                .values()
                .filter(|guess| guess.is_string())
                .map(Value::to_string),
        );
        let is_guess = |value: &Value| {
            given.is_none()
                || guesses
                    .iter()
                    .any(|guess| value.to_string().contains(guess))
        };
        let mut doubts = example::doubts(
            &format!("{key}.spec"),
            &self.filled(&spec),
            schema,
            &is_guess,
        );
        if given.is_none() && spec == json!({}) {
            doubts.push(format!("{key}.spec: no template has one, and its schema requires nothing. Add what the provider needs"));
        }
        Sample {
            object: json!({"apiVersion": api_version, "kind": crd.kind(), "spec": spec}),
            doubts,
        }
    }

    /// With the guesses, and a name for each variable that a scenario would know.
    fn filled(&self, value: &Value) -> Value {
        match value {
            Value::Object(fields) => fields
                .iter()
                .map(|(name, field)| (name.clone(), self.filled(field)))
                .collect(),
            Value::Array(items) => items.iter().map(|item| self.filled(item)).collect(),
            Value::String(text) => {
                let late = ["CLUSTER_NAME", "NAMESPACE"].map(|name| (name, SHARED_NAME.to_owned()));
                let as_text =
                    |guess: &Value| guess.as_str().map_or(guess.to_string(), str::to_owned);
                let guesses = self
                    .variables
                    .iter()
                    .map(|(name, guess)| (name.as_str(), as_text(guess)));
                let fill = |text: String, (name, guess): (&str, String)| {
                    text.replace(&format!("${{{name}}}"), &guess)
                };
                guesses.chain(late).fold(text.clone(), fill).into()
            }
            other => other.clone(),
        }
    }

    /// What the samples so far refer to by name, and what that refers to.
    pub fn objects(&mut self) -> BTreeMap<Scope, Vec<Value>> {
        let mut objects = BTreeMap::<_, Vec<_>>::new();
        let mut taken = 0;
        while let Some(&(source, scope)) = self.wanted.get(taken) {
            taken += 1;
            let mut object = source.value.clone();
            object["metadata"] =
                json!({"name": source.name(), "labels": object["metadata"]["labels"]});
            let crd = self.crd_of(source);
            let secret =
                json!({"properties": {"data": {"additionalProperties": {"format": "byte"}}}});
            let schema = match crd {
                Some(crd) => schema_of(crd, source.text("/apiVersion")),
                None if source.kind() == "Secret" => &secret,
                None => &Value::Null,
            };
            self.rewrite(&mut object, schema, scope);
            let list = objects.entry(scope).or_default();
            if scope == Scope::Run && !self.is_global(source) {
                let namespace = fixed_namespace(source).unwrap_or(self.namespace);
                object["metadata"]["namespace"] = namespace.into();
                let home = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}});
                if ![self.namespace, "default"].contains(&namespace) && !list.contains(&home) {
                    list.insert(0, home);
                }
            }
            list.push(object);
        }
        objects
    }

    fn crd_of(&self, object: &Manifest) -> Option<Crd<'a>> {
        self.index
            .values()
            .copied()
            .find(|crd| crd.kind() == object.kind())
    }

    fn is_global(&self, object: &Manifest) -> bool {
        self.crd_of(object)
            .is_some_and(|crd| crd.text("/spec/scope") == "Cluster")
    }

    /// A template may also put everything in one fixed namespace, which each scenario's then replaces.
    fn is_elsewhere(&self, object: &Manifest) -> bool {
        let cluster = self
            .template
            .iter()
            .find(|object| object.kind() == "Cluster");
        fixed_namespace(object).is_some_and(|name| Some(name) != cluster.and_then(fixed_namespace))
    }

    /// Gives each variable its braces back and a guess that suits the schema, and notes what is referred to.
    fn rewrite(&mut self, value: &mut Value, schema: &Value, scope: Scope) {
        match value {
            Value::Object(fields) => {
                fields.retain(|_, field| !field.is_null());
                for (name, field) in fields {
                    let schema = schema["properties"]
                        .get(name)
                        .unwrap_or(&schema["additionalProperties"]);
                    self.rewrite(field, schema, scope);
                }
            }
            Value::Array(items) => {
                for item in items {
                    self.rewrite(item, &schema["items"], scope);
                }
            }
            Value::String(text) => {
                let scope = self.refer_to(text, scope);
                let whole = text.clone();
                let replace = |found: &Captures| match found.get(1).map(|name| name.as_str()) {
                    None => "$$".to_owned(),
                    Some("CLUSTER_NAME") if scope == Scope::Cluster => "${CLUSTER_NAME}".to_owned(),
                    Some("CLUSTER_NAME") => SHARED_NAME.to_owned(),
                    Some(name) if name.ends_with("NAMESPACE") && scope == Scope::Run => {
                        self.namespace.to_owned()
                    }
                    Some(name) if name.ends_with("NAMESPACE") => "${NAMESPACE}".to_owned(),
                    Some(name) => {
                        let guess = example::of(
                            name,
                            if found[0] == whole {
                                schema
                            } else {
                                &Value::Null
                            },
                        );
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
                    *value = example::of("", schema);
                    self.rewrite(value, schema, scope);
                }
            }
            _ => {}
        }
    }

    /// Notes each Secret, ConfigMap or identity of the template that has the text as its name, and gives the widest of
    /// their scopes. What a shared object refers to is shared too.
    fn refer_to(&mut self, text: &str, from: Scope) -> Scope {
        let is_support =
            |kind: &str| ["Secret", "ConfigMap"].contains(&kind) || kind.ends_with("Identity");
        let template = self.template.iter();
        let named = Vec::from_iter(
            template.filter(|object| object.name() == text && is_support(object.kind())),
        );
        let scope_of = |object: &&Manifest| match self
            .wanted
            .iter()
            .find(|(known, _)| std::ptr::eq(*known, *object))
        {
            Some((_, scope)) => *scope,
            None if self.is_global(object) || self.is_elsewhere(object) => Scope::Run,
            None if text.contains("$CLUSTER_NAME") => Scope::Cluster,
            None => Scope::Namespace,
        };
        let scope = named.iter().map(scope_of).fold(from, Scope::max);
        for object in named {
            if !self
                .wanted
                .iter()
                .any(|(known, _)| std::ptr::eq(*known, object))
            {
                self.wanted.push((object, scope));
            }
        }
        scope
    }
}

fn fixed_namespace(object: &Manifest) -> Option<&str> {
    Some(object.text("/metadata/namespace")).filter(|name| !name.is_empty() && !name.contains('$'))
}
