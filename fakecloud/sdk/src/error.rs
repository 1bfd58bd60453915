//! What a call can fail with.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The cloud said no, or a proxy in front of it asked us to wait. After a 5xx the call may still have taken
    /// effect.
    #[error(transparent)]
    Api(#[from] ApiError),
    /// No answer, or one that is not the cloud's. The call may have taken effect.
    #[error("no usable answer from the cloud at {endpoint}: {cause}")]
    Transport { endpoint: String, cause: String },
    /// Nothing was sent.
    #[error("{0}")]
    Usage(String),
}

impl Error {
    /// The cloud's code, if the cloud answered.
    pub fn code(&self) -> Option<Code> {
        match self {
            Self::Api(error) => Some(error.code),
            _ => None,
        }
    }
}

/// The body of every error reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[serde(rename_all = "camelCase")]
#[error("{code:?}: {message} (request {request_id})")]
pub struct ApiError {
    pub code: Code,
    pub message: String,
    /// The request's field that is at fault, as it is spelled on the wire.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    /// Different in every reply.
    pub request_id: String,
    /// From the `Retry-After` header.
    #[serde(skip)]
    pub retry_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Code {
    /// The request cannot be parsed.
    MalformedRequest,
    /// The token is missing, unknown or revoked.
    Unauthorized,
    /// The token is good, but not for the account that the request expects.
    WrongAccount,
    /// A browser sent the request from another site's page.
    CrossSite,
    /// The account has as many live resources of that kind as it may, or the cloud has no address or file descriptor to spare.
    QuotaExceeded,
    /// No such resource, as far as this read knows.
    NotFound,
    /// No such path or method. It says nothing about any resource.
    UnknownRoute,
    /// The key was used before, with another body.
    IdempotencyConflict,
    /// The resource's state does not allow this.
    InvalidState,
    /// The load balancer's port is taken.
    PortInUse,
    /// The body, or the user data, is over its limit.
    TooLarge,
    /// One field has a value that the cloud does not accept.
    InvalidParameter,
    /// Too many calls. The reply has `Retry-After`.
    RateLimited,
    /// The call may have taken effect.
    Internal,
    /// The call may have taken effect, or may yet.
    Unavailable,
    /// Nothing was made.
    ZoneOutOfCapacity,
    /// A code that is newer than this SDK.
    #[serde(other)]
    Unknown,
}

impl Code {
    /// The HTTP status that goes with the code.
    pub fn status(self) -> u16 {
        match self {
            Self::MalformedRequest => 400,
            Self::Unauthorized => 401,
            Self::WrongAccount | Self::CrossSite | Self::QuotaExceeded => 403,
            Self::NotFound | Self::UnknownRoute => 404,
            Self::IdempotencyConflict | Self::InvalidState | Self::PortInUse => 409,
            Self::TooLarge => 413,
            Self::InvalidParameter => 422,
            Self::RateLimited => 429,
            Self::Internal | Self::Unknown => 500,
            Self::Unavailable | Self::ZoneOutOfCapacity => 503,
        }
    }
}
