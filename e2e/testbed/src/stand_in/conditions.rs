//! Core's conditions, in their present form and in the deprecated one that many providers still read.

use std::time::SystemTime;

use kube::api::DynamicObject;
use serde_json::{Value, json};

use super::{infra::Infra, is_deleting};
use crate::objects::{items, text};

pub(super) fn now() -> String {
    humantime::format_rfc3339_seconds(SystemTime::now()).to_string()
}

/// The conditions of one object, on their way into its status.
pub(super) struct Conditions<'a> {
    object: &'a DynamicObject,
    present: Vec<Value>,
    deprecated: Vec<Value>,
}

impl<'a> Conditions<'a> {
    /// It starts from those that the object has, of which some may be other controllers'.
    pub fn of(object: &'a DynamicObject) -> Self {
        Self {
            object,
            present: items(&object.data, "/status/conditions").to_vec(),
            deprecated: items(&object.data, "/status/deprecated/v1beta1/conditions").to_vec(),
        }
    }

    /// `None` is Unknown.
    pub fn set(&mut self, kind: &str, holds: impl Into<Option<bool>>, reason: &str) {
        let status = holds.into().map_or("Unknown", word);
        self.put(json!({"type": kind, "status": status, "reason": reason, "message": ""}));
    }

    /// With the reason that core most often gives: the type, with `Not` before it unless it holds.
    pub fn flag(&mut self, kind: &str, holds: bool) {
        self.set(
            kind,
            holds,
            &format!("{}{kind}", if holds { "" } else { "Not" }),
        );
    }

    fn put(&mut self, mut condition: Value) {
        condition["observedGeneration"] = json!(self.object.metadata.generation);
        merge(&mut self.present, condition);
    }

    /// In this form, only a condition that does not hold has a reason.
    pub fn set_deprecated(&mut self, kind: &str, holds: bool, reason: &str) {
        let mut condition = json!({"type": kind, "status": word(holds)});
        if !holds {
            condition["reason"] = reason.into();
            condition["severity"] = "Info".into();
        }
        merge(&mut self.deprecated, condition);
    }

    /// Sets `InfrastructureReady` from the `Ready` of the provider's object, or else from whether it is provisioned.
    /// Gives whether it holds.
    pub fn mirror(&mut self, infra: Option<&Infra>, provisioned: bool) -> bool {
        let Some(infra) = infra else {
            let reason = if provisioned {
                "Deleted"
            } else {
                "DoesNotExist"
            };
            self.set("InfrastructureReady", false, reason);
            return false;
        };
        self.mirror_deprecated(infra);
        let Some(ready) =
            ready(infra, "/status/v1beta2/conditions").or(ready(infra, "/status/conditions"))
        else {
            self.set(
                "InfrastructureReady",
                provisioned,
                if provisioned { "Ready" } else { "NotReady" },
            );
            return provisioned;
        };
        let holds = ready["status"] == "True";
        let reason =
            ready["reason"]
                .as_str()
                .unwrap_or(if holds { "Ready" } else { "NoReasonReported" });
        self.put(json!({
            "type": "InfrastructureReady", "status": ready["status"], "reason": reason, "message": text(ready, "/message"),
        }));
        holds
    }

    /// Sets the deprecated `InfrastructureReady` in the same way, and the `Ready` that sums it up.
    pub fn mirror_deprecated(&mut self, infra: &Infra) {
        let (holds, reason) = match ready(infra, "/status/conditions") {
            Some(ready) => (ready["status"] == "True", text(ready, "/reason")),
            None if is_deleting(self.object) => (false, "Deleting"),
            None => (infra.is_provisioned(), "WaitingForInfrastructure"),
        };
        for kind in ["Ready", "InfrastructureReady"] {
            self.set_deprecated(kind, holds, reason);
        }
    }

    /// Also copies the terminal failure that the provider's object reports, if any.
    pub fn write(self, status: &mut Value, infra: Option<&Infra>) {
        status["observedGeneration"] = json!(self.object.metadata.generation);
        status["conditions"] = self.present.into();
        if !self.deprecated.is_empty() {
            status["deprecated"]["v1beta1"]["conditions"] = self.deprecated.into();
        }
        for field in ["failureReason", "failureMessage"] {
            let reported =
                infra.and_then(|infra| infra.target.object.data["status"][field].as_str());
            if let Some(failure) = reported.filter(|failure| !failure.is_empty()) {
                status["deprecated"]["v1beta1"][field] = failure.into();
            }
        }
    }
}

fn word(holds: bool) -> &'static str {
    if holds { "True" } else { "False" }
}

fn ready<'a>(infra: &'a Infra, pointer: &str) -> Option<&'a Value> {
    let is_ready = |condition: &&Value| {
        condition["type"] == "Ready"
            && ["True", "False", "Unknown"].contains(&text(condition, "/status"))
    };
    items(&infra.target.object.data, pointer)
        .iter()
        .find(is_ready)
}

fn merge(all: &mut Vec<Value>, mut new: Value) {
    let old = all.iter_mut().find(|old| old["type"] == new["type"]);
    new["lastTransitionTime"] = match &old {
        Some(old) if old["status"] == new["status"] => old["lastTransitionTime"].clone(),
        _ => now().into(),
    };
    match old {
        Some(old) => *old = new,
        None => all.push(new),
    }
}
