//! One version of an object, read as core reads it.

use std::{collections::BTreeMap, ops::Deref};

use kube::api::DynamicObject;
use serde_json::Value;

/// Holds another machine's providerID, which the harness has written to this one.
pub const PLANTED_ANNOTATION: &str = "capi-conformance/planted";

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub fn uid(object: &Value) -> &str {
    text(&object["metadata"]["uid"])
}

pub fn title(object: &Value) -> String {
    format!(
        "{} {}/{}",
        text(&object["kind"]),
        text(&object["metadata"]["namespace"]),
        name(object)
    )
}

pub struct Snapshot {
    object: Value,
    pub provisioned: bool,
}

impl Deref for Snapshot {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.object
    }
}

impl Snapshot {
    pub fn new(
        mut object: DynamicObject,
        [api_version, kind]: &[String; 2],
        provisioned: &str,
    ) -> Self {
        object.metadata.managed_fields = None;
        let mut object = serde_json::to_value(object).unwrap_or_default();
        (object["apiVersion"], object["kind"]) =
            (api_version.as_str().into(), kind.as_str().into());
        Self {
            provisioned: *provisioned
                .split('.')
                .fold(&object, |value, name| &value[name])
                == true,
            object,
        }
    }

    pub fn resource_version(&self) -> &str {
        text(&self["metadata"]["resourceVersion"])
    }

    /// Empty if it has none, or only the one that the harness planted.
    pub fn provider_id(&self) -> &str {
        let id = &self["spec"]["providerID"];
        if *id == self["metadata"]["annotations"][PLANTED_ANNOTATION] {
            ""
        } else {
            text(id)
        }
    }

    pub fn is_deleting(&self) -> bool {
        self["metadata"]["deletionTimestamp"].is_string()
    }

    /// Whether it reports no trouble, in any of the ways that either contract offers.
    pub fn is_healthy(&self) -> bool {
        let status = &self["status"];
        self.provisioned
            && status["ready"] != false
            && text(&status["failureReason"]).is_empty()
            && text(&status["failureMessage"]).is_empty()
            && (self.is("Ready") || self.condition("Ready").is_null())
    }

    /// Whether it shows any sign of an instance.
    pub fn launched(&self) -> bool {
        self.provisioned || !self.provider_id().is_empty()
    }

    pub fn has_finalizer(&self) -> bool {
        !items(&self["metadata"]["finalizers"]).is_empty()
    }

    /// Whether the provider has written anything that the sample did not hold.
    pub fn touched_since(&self, created: &Value) -> bool {
        self.has_finalizer()
            || self["spec"] != created["spec"]
            || self["status"] != created["status"]
    }

    pub fn endpoint(&self) -> Option<(&str, i64)> {
        let endpoint = &self["spec"]["controlPlaneEndpoint"];
        Some((
            text(&endpoint["host"]),
            endpoint["port"].as_i64().unwrap_or_default(),
        ))
        .filter(|found| *found != ("", 0))
    }

    /// The names in `status.failureDomains`, under either contract.
    pub fn failure_domains(&self) -> Vec<&str> {
        match &self["status"]["failureDomains"] {
            Value::Object(map) => map.keys().map(String::as_str).collect(),
            list => items(list)
                .iter()
                .map(|domain| text(&domain["name"]))
                .collect(),
        }
    }

    pub fn conditions(&self) -> &[Value] {
        let status = &self["status"];
        status["v1beta2"]["conditions"]
            .as_array()
            .map_or_else(|| items(&status["conditions"]), Vec::as_slice)
    }

    /// Null if there is none.
    pub fn condition(&self, kind: &str) -> &Value {
        self.conditions()
            .iter()
            .find(|condition| condition["type"] == kind)
            .unwrap_or(&Value::Null)
    }

    pub fn is(&self, kind: &str) -> bool {
        self.condition(kind)["status"] == "True"
    }

    /// One line of a timeline.
    pub fn changes_since(&self, before: Option<&Self>) -> String {
        let (old, new) = (before.map(Self::facts).unwrap_or_default(), self.facts());
        let changed = new.iter().filter(|(key, fact)| old.get(*key) != Some(fact));
        let changed = changed.map(|(key, fact)| format!("{key} {fact}").trim().to_owned());
        let lost = old
            .keys()
            .filter(|key| !new.contains_key(*key))
            .map(|key| format!("{key} removed"));
        let created = before.is_none().then(|| "created".to_owned());
        let changes: Vec<_> = created.into_iter().chain(changed).chain(lost).collect();
        match before {
            Some(before) if changes.is_empty() => {
                let paths = json_patch::diff(before, self)
                    .0
                    .into_iter()
                    .map(|change| change.path().to_string());
                let paths = paths
                    .filter(|path| path != "/metadata/resourceVersion")
                    .take(5);
                format!(
                    "written: {}",
                    Vec::from_iter(paths).join(", ").replace("~1", "/")
                )
            }
            _ => changes.join("; "),
        }
    }

    fn facts(&self) -> BTreeMap<String, String> {
        let (metadata, mut facts) = (&self["metadata"], BTreeMap::new());
        let mut add =
            |key: String, holds: bool, fact: String| holds.then(|| facts.insert(key, fact));
        for finalizer in items(&metadata["finalizers"]) {
            add(
                format!("finalizer {}", text(finalizer)),
                true,
                String::new(),
            );
        }
        for owner in items(&metadata["ownerReferences"]) {
            add(
                format!("owner {}", text(&owner["kind"])),
                true,
                String::new(),
            );
        }
        for condition in self.conditions() {
            let why = [text(&condition["reason"]), text(&condition["message"])].join(": ");
            let why = Some(why.trim_matches([':', ' ']))
                .filter(|why| !why.is_empty())
                .map(|why| format!(" ({why})"));
            add(
                text(&condition["type"]).to_owned(),
                true,
                format!("{}{}", text(&condition["status"]), why.unwrap_or_default()),
            );
        }
        add(
            "deleting".into(),
            metadata["deletionTimestamp"].is_string(),
            String::new(),
        );
        add(
            "providerID".into(),
            !self.provider_id().is_empty(),
            self.provider_id().to_owned(),
        );
        add("provisioned".into(), self.provisioned, String::new());
        add(
            "status.ready".into(),
            self["status"]["ready"].is_boolean(),
            self["status"]["ready"].to_string(),
        );
        let failure = text(&self["status"]["failureReason"]);
        add(
            "failureReason".into(),
            !failure.is_empty(),
            failure.to_owned(),
        );
        self.endpoint()
            .and_then(|(host, port)| add("endpoint".into(), true, format!("{host}:{port}")));
        facts
    }
}
