//! Making the cloud misbehave. Faults belong to the caller's account, and these calls are never faulted.

use reqwest::Method;
use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use crate::{Client, Code, Error, Operation, Page, Tags};

/// What goes wrong, and with which calls. `Fault::new(Effect::LoseReply).on(Operation::CreateInstance).times(1)`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Fault {
    pub effect: Effect,
    /// Without any, every operation that the effect can apply to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub operations: Vec<Operation>,
    /// How many matching calls to spare first.
    #[serde(default)]
    pub skip: u64,
    /// How many times to fire. Without it, until removed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub count: Option<u64>,
    /// The chance of firing on a matching call, from 0 to 1, drawn from the cloud's seed. Without it, 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub probability: Option<f64>,
}

impl Fault {
    pub fn new(effect: Effect) -> Self {
        Self {
            effect,
            operations: Vec::new(),
            skip: 0,
            count: None,
            probability: None,
        }
    }

    /// Adds an operation.
    pub fn on(mut self, operation: Operation) -> Self {
        self.operations.push(operation);
        self
    }

    pub fn after(self, skip: u64) -> Self {
        Self { skip, ..self }
    }

    pub fn times(self, count: u64) -> Self {
        Self {
            count: Some(count),
            ..self
        }
    }

    pub fn with_probability(self, probability: f64) -> Self {
        Self {
            probability: Some(probability),
            ..self
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "kebab-case", deny_unknown_fields)]
#[non_exhaustive]
pub enum Effect {
    /// The call fails, and has no effect.
    Error { code: Code },
    /// The call takes effect, and then fails.
    ErrorAfter { code: Code },
    /// The call takes effect, and the connection is closed with no reply.
    LoseReply,
    /// The call has no effect, and is never answered.
    Hang,
    /// The call takes effect, and is never answered.
    HangAfter,
    /// The call takes effect at once, and its reply waits.
    Latency { ms: u64 },
    /// `RateLimited`, with this `Retry-After`.
    Throttle { seconds: u64 },
    /// A get or a list shows the past: this far back, but never beyond the consistency window.
    Lag { ms: u64 },
    /// A write answers `Unavailable` at once, and still takes effect this much later.
    LandLate { ms: u64 },
    /// Addresses come in a random order.
    ShuffleAddresses,
    /// The cloud puts a tag of its own on the instances in the reply. The tag stays.
    ForeignTags,
    /// Creates in this zone, or in any, answer `ZoneOutOfCapacity`.
    NoCapacity { zone: Option<String> },
    /// The new instance goes from `pending` to `terminated`.
    FailBoot,
    /// The operation that the create returns fails, and makes nothing. It needs `--operation-time`.
    FailOperation,
    /// Just before the call, the cloud terminates this running spot instance, or the oldest.
    ReclaimSpot { instance: Option<String> },
    /// `Unauthorized`, for every token of the account.
    RevokeToken,
    /// This running instance, or every one, is reported as `migrating`: a state that no client knows.
    UnknownState { instance: Option<String> },
    /// The new instance, if it has all of these tags, runs no kubeadm until an operator releases it.
    HoldBoot {
        #[serde(default, skip_serializing_if = "Tags::is_empty")]
        #[schemars(with = "RequiredTags")]
        tags: Tags,
    },
}

// Only a name for the schema: some client generators fail on a nameless map inside a union.
#[derive(JsonSchema)]
struct RequiredTags(#[expect(dead_code)] Tags);

impl Effect {
    /// Its `type` on the wire.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Error { .. } => "error",
            Self::ErrorAfter { .. } => "error-after",
            Self::LoseReply => "lose-reply",
            Self::Hang => "hang",
            Self::HangAfter => "hang-after",
            Self::Latency { .. } => "latency",
            Self::Throttle { .. } => "throttle",
            Self::Lag { .. } => "lag",
            Self::LandLate { .. } => "land-late",
            Self::ShuffleAddresses => "shuffle-addresses",
            Self::ForeignTags => "foreign-tags",
            Self::NoCapacity { .. } => "no-capacity",
            Self::FailBoot => "fail-boot",
            Self::FailOperation => "fail-operation",
            Self::ReclaimSpot { .. } => "reclaim-spot",
            Self::RevokeToken => "revoke-token",
            Self::UnknownState { .. } => "unknown-state",
            Self::HoldBoot { .. } => "hold-boot",
        }
    }
}

/// A fault that is set. It stays listed when its count is spent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ActiveFault {
    pub id: String,
    pub fault: Fault,
    /// How many times it has fired.
    pub fired: u64,
}

impl Client {
    pub async fn add_fault(&self, fault: &Fault) -> Result<ActiveFault, Error> {
        self.send(self.request(Method::POST, &["faults"]).json(fault))
            .await
    }

    pub async fn faults(&self) -> Result<Vec<ActiveFault>, Error> {
        self.send::<Page<_>>(self.request(Method::GET, &["faults"]))
            .await
            .map(|page| page.items)
    }

    /// Returns the fault as it last was.
    pub async fn remove_fault(&self, id: &str) -> Result<ActiveFault, Error> {
        self.send(self.request(Method::DELETE, &["faults", id]))
            .await
    }

    pub async fn clear_faults(&self) -> Result<(), Error> {
        self.send::<IgnoredAny>(self.request(Method::DELETE, &["faults"]))
            .await
            .map(drop)
    }
}
