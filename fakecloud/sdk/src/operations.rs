//! Creates that end later. A cloud that is started with `--operation-time` answers each create with one.

use reqwest::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Client, Error};

/// The answer to a create.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(rename = "Created{T}")]
pub enum Created<T> {
    /// Nothing shows in reads until the operation has succeeded.
    Later {
        operation: LongOperation,
    },
    Now(T),
}

impl<T> Created<T> {
    /// The resource, if the cloud made it at once. It always does for an operator.
    pub fn now(self) -> Option<T> {
        match self {
            Self::Now(resource) => Some(resource),
            Self::Later { .. } => None,
        }
    }
}

/// A create that the cloud has accepted, and works on by itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct LongOperation {
    pub id: String,
    /// The call that began it, such as `create-instance`.
    #[serde(default)]
    pub call: String,
    /// The name of what it is to make.
    #[serde(default)]
    pub name: String,
    #[serde(default)]
    pub region: String,
    pub progress: Progress,
    /// The id of what it made, once it has succeeded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resource: Option<String>,
    /// Why it failed, if it has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Progress {
    #[default]
    Pending,
    Succeeded,
    /// It made nothing, and its idempotency key never will.
    Failed,
}

impl Client {
    /// It is known for `--retention` after it has ended, and is then `NotFound`.
    pub async fn operation(&self, id: &str) -> Result<LongOperation, Error> {
        self.send(self.request(Method::GET, &["operations", id]))
            .await
    }

    /// Every operation that the cloud knows, in all regions, oldest first. It is never faulted or journaled.
    pub async fn operations(&self) -> Result<Vec<LongOperation>, Error> {
        self.list("operations", &[]).await
    }
}
