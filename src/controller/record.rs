//! The launch record: stored before the first create, and never replaced.

use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Object, Report, report};
use crate::api::LAUNCH_ANNOTATION;
use crate::cloud::Mark;

/// An annotation, because `clusterctl move` keeps those and loses status.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// Makes the create idempotent, and finds what it made if the reply is lost.
    pub token: String,
    /// In any other account, "not found" would be a lie.
    pub account: String,
    /// The Secret that gave the credentials, unless they were the manager's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
}

impl Record {
    pub fn new(account: String, secret: Option<&str>) -> Self {
        Self {
            token: Uuid::new_v4().to_string(),
            account,
            secret: secret.map(Into::into),
        }
    }

    /// A damaged record is an error, not an absence: a new token could launch a second time.
    pub fn of(object: &impl Object) -> Result<Option<Self>, Report> {
        let Some(text) = object.annotations().get(LAUNCH_ANNOTATION) else {
            return Ok(None);
        };
        match serde_json::from_str::<Self>(text) {
            Ok(record) if Uuid::try_parse(&record.token).is_ok() => Ok(Some(record)),
            _ => report!(
                Unreadable,
                "Restore the damaged {LAUNCH_ANNOTATION}, or remove it if nothing was launched."
            ),
        }
    }

    /// Stores the record and the finalizer together, so that nothing is ever created without both.
    pub fn patch(&self, object: &impl Object) -> Value {
        let mut patch = object.finalizer_patch(true);
        patch["metadata"]["annotations"] = json!({LAUNCH_ANNOTATION: json!(self).to_string()});
        patch
    }

    pub fn mark(&self, object: &impl Object, cluster: &str) -> Mark {
        let (namespace, name) = (object.ns().into(), object.name().into());
        Mark {
            namespace,
            name,
            cluster: cluster.into(),
            token: self.token.clone(),
        }
    }

    /// True if the mark is on something that this record launched for this object.
    pub fn launched(&self, object: &impl Object, mark: Option<&Mark>) -> bool {
        mark.is_some_and(|mark| mark.names(object.ns(), object.name()) && mark.token == self.token)
    }
}
