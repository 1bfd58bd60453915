//! Creates that end later. A cloud that is started with `--operation-time` answers each create with one.

use reqwest::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Account, Client, CreateInstance, CreateLoadBalancer, Error, IDEMPOTENCY_HEADER, Instance,
    LoadBalancer,
};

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

/// A create that the cloud has accepted, and works on by itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct LongOperation {
    pub id: String,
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

/// The account, with what [`Account`] has no field for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AccountDetails {
    #[serde(flatten)]
    pub account: Account,
    /// The longest that an operation runs. It is 0 if creates return none.
    #[serde(default)]
    pub longest_operation_ms: u64,
}

impl Client {
    pub async fn account_details(&self) -> Result<AccountDetails, Error> {
        self.send(self.request(Method::GET, &["account"])).await
    }

    /// As [`Client::create_instance`], for a cloud that may answer with an operation.
    pub async fn request_instance(
        &self,
        key: &str,
        instance: &CreateInstance,
    ) -> Result<Created<Instance>, Error> {
        let request = self.request(Method::POST, &["instances"]);
        self.send(request.header(IDEMPOTENCY_HEADER, key).json(instance))
            .await
    }

    /// As [`Client::create_load_balancer`], for a cloud that may answer with an operation.
    pub async fn request_load_balancer(
        &self,
        key: &str,
        balancer: &CreateLoadBalancer,
    ) -> Result<Created<LoadBalancer>, Error> {
        let request = self.request(Method::POST, &["load-balancers"]);
        self.send(request.header(IDEMPOTENCY_HEADER, key).json(balancer))
            .await
    }

    /// It is known for `--retention` after it has ended, and is then `NotFound`.
    pub async fn operation(&self, id: &str) -> Result<LongOperation, Error> {
        self.send(self.request(Method::GET, &["operations", id]))
            .await
    }
}
