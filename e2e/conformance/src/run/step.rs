//! How a step of a scenario ends.

use anyhow::Result;

use crate::rules::Rule;

/// Why a scenario ended early.
pub enum Stop {
    /// This rule failed, and the rest depend on it.
    Failed(&'static Rule),
    Skip(String),
    NotApplicable(String),
    Error(anyhow::Error),
    Cancelled,
}

impl From<anyhow::Error> for Stop {
    fn from(error: anyhow::Error) -> Self {
        Self::Error(error)
    }
}

pub type Step<T = ()> = Result<T, Stop>;

/// An error's chain, without the debug dump that kube adds to the API server's own words.
pub fn describe(error: &anyhow::Error) -> String {
    let mut parts: Vec<String> = Vec::new();
    for cause in error.chain() {
        if let Some(kube::Error::Api(status)) = cause.downcast_ref() {
            parts.push(status.message.clone());
            break;
        }
        let text = cause.to_string();
        if parts.last().is_none_or(|last| !last.ends_with(&text)) {
            parts.push(text);
        }
    }
    parts.join(": ")
}

/// Why the API server refused an object. Trouble of any other kind stays an error.
pub fn refusal(error: anyhow::Error) -> Step<String> {
    match error.downcast_ref() {
        Some(kube::Error::Api(status)) if [400, 403, 422].contains(&status.code) => {
            Ok(describe(&error))
        }
        _ => Err(error.into()),
    }
}
