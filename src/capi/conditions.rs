use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("maxItems" = 32, "x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
pub struct Conditions(pub Vec<Condition>);

impl Conditions {
    pub fn get(&self, kind: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.type_ == kind)
    }

    /// Leaves other conditions alone, and keeps the transition time unless the status changes.
    pub fn set(
        &mut self,
        kind: &str,
        status: &str,
        reason: &str,
        message: &str,
        generation: Option<i64>,
    ) {
        let unchanged = self.get(kind).filter(|old| old.status == status);
        let condition = Condition {
            type_: kind.into(),
            status: status.into(),
            reason: reason.into(),
            message: message.into(),
            observed_generation: generation,
            last_transition_time: unchanged.map_or(Time(Timestamp::now()), |old| {
                old.last_transition_time.clone()
            }),
        };
        match self.0.iter_mut().find(|old| old.type_ == kind) {
            Some(old) => *old = condition,
            None => self.0.push(condition),
        }
    }
}
