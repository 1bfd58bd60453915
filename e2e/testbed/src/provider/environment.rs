//! The manager container's environment, as a kubelet would work it out from the components.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::Pod;
use crate::objects::{items, text};

#[derive(Default)]
pub(super) struct Environment {
    pub values: BTreeMap<String, String>,
    pub dropped: Vec<Dropped>,
}

/// What the container asks for, and the components do not hold.
pub(super) struct Dropped {
    /// `None` for a whole `envFrom`.
    pub variable: Option<String>,
    pub source: String,
}

impl Environment {
    pub fn of(pod: &Pod, pod_name: &str) -> Self {
        let mut this = Self::default();
        for from in items(&pod.container, "/envFrom") {
            let (kind, reference) = match from.get("secretRef") {
                Some(reference) => ("Secret", reference),
                None => ("ConfigMap", &from["configMapRef"]),
            };
            match contents(pod, kind, reference) {
                Some(entries) => {
                    let prefixed =
                        |(key, value)| (format!("{}{key}", text(from, "/prefix")), value);
                    this.values.extend(entries.into_iter().map(prefixed));
                }
                None => this.lack(None, kind, reference),
            }
        }
        for variable in items(&pod.container, "/env") {
            this.add(pod, pod_name, variable);
        }
        this
    }

    fn add(&mut self, pod: &Pod, pod_name: &str, variable: &Value) {
        let name = text(variable, "/name");
        let from = &variable["valueFrom"];
        for (kind, field) in [("Secret", "secretKeyRef"), ("ConfigMap", "configMapKeyRef")] {
            let Some(reference) = from.get(field) else {
                continue;
            };
            let entries = contents(pod, kind, reference);
            match entries.and_then(|mut entries| entries.remove(text(reference, "/key"))) {
                Some(value) => _ = self.values.insert(name.to_owned(), value),
                None => self.lack(Some(name), kind, reference),
            }
            return;
        }
        let value = match text(from, "/fieldRef/fieldPath") {
            "metadata.namespace" => pod.namespace.clone(),
            "metadata.name" => pod_name.to_owned(),
            "metadata.uid" => "00000000-0000-4000-8000-000000000000".to_owned(),
            "spec.serviceAccountName" => pod.account.clone(),
            "status.podIP" | "status.hostIP" => "127.0.0.1".to_owned(),
            _ if from.is_object() => {
                return self.dropped.push(Dropped {
                    variable: Some(name.to_owned()),
                    source: "a field that only a real pod has".to_owned(),
                });
            }
            _ => expand(text(variable, "/value"), &self.values),
        };
        self.values.insert(name.to_owned(), value);
    }

    fn lack(&mut self, variable: Option<&str>, kind: &str, reference: &Value) {
        if reference["optional"] != true {
            self.dropped.push(Dropped {
                variable: variable.map(str::to_owned),
                source: format!(
                    "the {kind} {}, and the components do not hold it",
                    text(reference, "/name")
                ),
            });
        }
    }
}

/// Fills in Kubernetes' `$(NAME)`.
pub(super) fn expand(text: &str, values: &BTreeMap<String, String>) -> String {
    let replace = |text: String, (name, value): (&String, &String)| {
        text.replace(&format!("$({name})"), value)
    };
    values.iter().fold(text.to_owned(), replace)
}

fn contents(pod: &Pod, kind: &str, reference: &Value) -> Option<BTreeMap<String, String>> {
    let is_it =
        |object: &&Value| object["kind"] == kind && object["metadata"]["name"] == reference["name"];
    let object = pod.settings.iter().find(is_it)?;
    let mut entries = BTreeMap::new();
    for field in ["data", "stringData"] {
        for (key, value) in object[field].as_object().into_iter().flatten() {
            let mut value = text(value, "").to_owned();
            if kind == "Secret" && field == "data" {
                let bytes = BASE64_STANDARD.decode(value.replace('\n', "")).ok()?;
                value = String::from_utf8(bytes).ok()?;
            }
            entries.insert(key.clone(), value);
        }
    }
    Some(entries)
}
