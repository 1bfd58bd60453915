//! Asks the API server who a caller is, and whether they may get `/metrics`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec};
use k8s_openapi::api::authorization::v1::{
    NonResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec,
};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use tokio::time::Instant;

use crate::store::{ApiServer, Error, requests};

/// A scraper comes every few seconds, and each review costs two requests.
const YES_LASTS: Duration = Duration::from_secs(60);
/// Short, so that a role which has just been granted works soon.
const NO_LASTS: Duration = Duration::from_secs(5);
/// Anyone who can reach the port can send tokens, so only so many are remembered.
const MOST_TOKENS: usize = 1024;

pub struct Reviews {
    api: Arc<ApiServer>,
    /// By the token's hash, so that no token is kept.
    verdicts: Mutex<BTreeMap<[u8; 32], Verdict>>,
}

struct Verdict {
    status: StatusCode,
    expires: Instant,
}

impl Reviews {
    pub fn new(api: Arc<ApiServer>) -> Self {
        Self {
            api,
            verdicts: Mutex::default(),
        }
    }

    /// `OK`, or the status with which to refuse the bearer of this token.
    pub async fn judge(&self, token: &str) -> StatusCode {
        let hash: [u8; 32] = Sha256::digest(token).into();
        if let Some(verdict) = self.verdicts.lock().get(&hash)
            && verdict.expires > Instant::now()
        {
            return verdict.status;
        }
        let Ok(status) = self.review(token).await else {
            return StatusCode::SERVICE_UNAVAILABLE;
        };
        let now = Instant::now();
        let expires = now
            + if status.is_success() {
                YES_LASTS
            } else {
                NO_LASTS
            };
        let mut verdicts = self.verdicts.lock();
        verdicts.retain(|_, verdict| verdict.expires > now);
        if verdicts.len() < MOST_TOKENS {
            verdicts.insert(hash, Verdict { status, expires });
        }
        status
    }

    async fn review(&self, token: &str) -> Result<StatusCode, Error> {
        let review = TokenReview {
            spec: TokenReviewSpec {
                token: Some(token.into()),
                audiences: None,
            },
            ..TokenReview::default()
        };
        let status = self.ask(&review).await?.status.unwrap_or_default();
        let (Some(true), Some(user)) = (status.authenticated, status.user) else {
            return Ok(StatusCode::UNAUTHORIZED);
        };

        let review = SubjectAccessReview {
            spec: SubjectAccessReviewSpec {
                user: user.username,
                uid: user.uid,
                groups: user.groups,
                extra: user.extra,
                non_resource_attributes: Some(NonResourceAttributes {
                    path: Some("/metrics".into()),
                    verb: Some("get".into()),
                }),
                resource_attributes: None,
            },
            ..SubjectAccessReview::default()
        };
        match self.ask(&review).await?.status {
            Some(status) if status.allowed => Ok(StatusCode::OK),
            _ => Ok(StatusCode::FORBIDDEN),
        }
    }

    async fn ask<K>(&self, review: &K) -> Result<K, Error>
    where
        K: kube::Resource<DynamicType = ()> + Serialize + DeserializeOwned,
    {
        let body = serde_json::to_vec(review)?;
        self.api
            .request(requests::<K>(None).create(&Default::default(), body)?)
            .await
    }
}
