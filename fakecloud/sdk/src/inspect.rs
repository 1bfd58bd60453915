//! What an operator can see of an instance from inside. These calls are never faulted or journaled.

use reqwest::Method;
use serde::{Deserialize, Serialize};

use crate::{Client, Error};

/// Tells which user data an instance was given, without showing it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct UserDataDigest {
    /// Of the bytes as they were before base64, in lowercase hexadecimal.
    pub sha256: String,
}

impl Client {
    /// Answers for as long as the instance is listed.
    pub async fn user_data_digest(&self, id: &str) -> Result<UserDataDigest, Error> {
        self.send(self.request(Method::GET, &["instances", id, "user-data-digest"]))
            .await
    }
}
