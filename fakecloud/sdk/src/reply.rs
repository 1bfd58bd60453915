//! Reading a reply, which may be a proxy's and not the cloud's.

use std::time::{Duration, SystemTime};

use reqwest::header::RETRY_AFTER;
use reqwest::{Response, StatusCode};
use serde::de::DeserializeOwned;

use crate::{ApiError, Code, limits};

pub struct Reply<T> {
    pub value: T,
    /// The size of its body.
    pub bytes: usize,
}

pub enum Failure {
    Refused(ApiError),
    /// Holds the cause.
    Unusable(String),
}

pub async fn read<T: DeserializeOwned>(response: Response) -> Result<Reply<T>, Failure> {
    let status = response.status();
    let retry_after = retry_after(&response);
    let foreign = |_| format!("HTTP {status} with a body that is not the cloud's");
    let body = body(response).await;
    if status.is_success() {
        let body = body.map_err(Failure::Unusable)?;
        let value = serde_json::from_slice(&body).map_err(foreign);
        return Ok(Reply {
            value: value.map_err(Failure::Unusable)?,
            bytes: body.len(),
        });
    }
    let cause = match body.and_then(|body| serde_json::from_slice(&body).map_err(foreign)) {
        Ok(error) => {
            return Err(Failure::Refused(ApiError {
                retry_after,
                ..error
            }));
        }
        Err(cause) => cause,
    };
    // A request to wait counts whoever makes it. Nothing else does: a proxy's own 404 must never pass for the
    // cloud's `NotFound`.
    let code = match status {
        StatusCode::TOO_MANY_REQUESTS => Code::RateLimited,
        _ if status.is_server_error() && retry_after.is_some() => Code::Unavailable,
        _ => return Err(Failure::Unusable(cause)),
    };
    Err(Failure::Refused(ApiError {
        code,
        message: format!("something in front of the cloud answered HTTP {status}"),
        field: None,
        request_id: "unknown".into(),
        retry_after,
    }))
}

/// The header holds either seconds or a date.
fn retry_after(response: &Response) -> Option<Duration> {
    let text = response.headers().get(RETRY_AFTER)?.to_str().ok()?;
    let wait = match text.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => httpdate::parse_http_date(text)
            .ok()?
            .duration_since(SystemTime::now())
            .unwrap_or_default(),
    };
    Some(wait.min(Duration::from_secs(limits::RETRY_AFTER_SECONDS)))
}

async fn body(mut response: Response) -> Result<Vec<u8>, String> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(root_cause)? {
        if body.len() + chunk.len() > limits::REPLY_BYTES {
            return Err(format!(
                "a reply is larger than {} MiB",
                limits::REPLY_BYTES >> 20
            ));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// Leaves out the URL, whose user may be a secret.
pub fn root_cause(error: reqwest::Error) -> String {
    let mut error: &dyn std::error::Error = &error.without_url();
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
