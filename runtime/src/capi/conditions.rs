use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The conditions in a status, one of each type.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend(
    "maxItems" = 32,
    "x-kubernetes-list-type" = "map",
    "x-kubernetes-list-map-keys" = ["type"]
))]
pub struct Conditions(Vec<Condition>);

impl Conditions {
    /// The condition of this type.
    pub fn get(&self, kind: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.type_ == kind)
    }

    /// The reason of the `Ready` condition.
    pub fn ready_reason(&self) -> Option<&str> {
        self.get("Ready").map(|ready| ready.reason.as_str())
    }

    /// Sets one condition. It keeps its transition time unless its status changes.
    pub fn set(
        &mut self,
        kind: &str,
        status: &str,
        reason: &str,
        message: &str,
        generation: Option<i64>,
    ) {
        let last_transition_time = match self.get(kind) {
            Some(old) if old.status == status => old.last_transition_time.clone(),
            _ => Time(Timestamp::now()),
        };
        let condition = Condition {
            type_: kind.into(),
            status: status.into(),
            reason: reason.into(),
            message: message.into(),
            observed_generation: generation,
            last_transition_time,
        };
        match self.0.iter_mut().find(|old| old.type_ == kind) {
            Some(old) => *old = condition,
            None => self.0.push(condition),
        }
    }

    /// Removes the condition of this type.
    pub fn remove(&mut self, kind: &str) {
        self.0.retain(|condition| condition.type_ != kind);
    }
}
