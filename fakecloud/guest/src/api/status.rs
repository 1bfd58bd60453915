//! Errors, as the `Status` objects that clients branch on.

use std::fmt::Display;

use axum::response::{IntoResponse, Response};
use http::{Method, StatusCode};
use serde_json::{Value, json};

use crate::cluster::kinds::Kind;

/// Ends each refusal of something that only real Kubernetes can do.
pub const USE_REAL: &str = "start the cloud with --kubernetes=real for that";

pub struct Status {
    code: StatusCode,
    reason: &'static str,
    message: String,
    details: Value,
}

impl Status {
    pub fn new(code: StatusCode, reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            code,
            reason,
            message: message.into(),
            details: json!({}),
        }
    }

    fn about(
        code: StatusCode,
        reason: &'static str,
        kind: &Kind,
        name: &str,
        problem: &str,
    ) -> Self {
        let details = json!({"name": name, "group": kind.group, "kind": kind.plural});
        Self {
            code,
            reason,
            message: format!("{} {name:?} {problem}", kind.plural),
            details,
        }
    }

    pub fn bad_request(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "BadRequest", message)
    }

    pub fn unauthorized() -> Self {
        Self::new(
            StatusCode::UNAUTHORIZED,
            "Unauthorized",
            "present a client certificate that this cluster's CA signed",
        )
    }

    pub fn forbidden(message: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, "Forbidden", message)
    }

    pub fn no_such_path() -> Self {
        Self::new(
            StatusCode::NOT_FOUND,
            "NotFound",
            format!(
                "this simulated cluster does not have the requested resource; if Kubernetes has it, {USE_REAL}"
            ),
        )
    }

    pub fn method_not_allowed(method: &Method) -> Self {
        let message = format!(
            "this simulated cluster does not allow {method} here; if Kubernetes does, {USE_REAL}"
        );
        Self::new(StatusCode::METHOD_NOT_ALLOWED, "MethodNotAllowed", message)
    }

    pub fn not_found(kind: &Kind, name: &str) -> Self {
        Self::about(StatusCode::NOT_FOUND, "NotFound", kind, name, "not found")
    }

    pub fn already_exists(kind: &Kind, name: &str) -> Self {
        Self::about(
            StatusCode::CONFLICT,
            "AlreadyExists",
            kind,
            name,
            "already exists",
        )
    }

    pub fn conflict(kind: &Kind, name: &str) -> Self {
        Self::about(
            StatusCode::CONFLICT,
            "Conflict",
            kind,
            name,
            "has been modified; read it again and retry",
        )
    }

    pub fn invalid(problem: impl Display) -> Self {
        let mut status = Self::new(
            StatusCode::UNPROCESSABLE_ENTITY,
            "Invalid",
            problem.to_string(),
        );
        status.details = Value::Null;
        status
    }

    pub fn too_large(message: impl Into<String>) -> Self {
        Self::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            "RequestEntityTooLarge",
            message,
        )
    }

    pub fn unsupported_media_type(message: impl Into<String>) -> Self {
        Self::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "UnsupportedMediaType",
            message,
        )
    }

    pub fn to_json(&self) -> Value {
        let Self {
            code,
            reason,
            message,
            details,
        } = self;
        json!({
            "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure",
            "code": code.as_u16(), "reason": reason, "message": message, "details": details,
        })
    }
}

impl IntoResponse for Status {
    fn into_response(self) -> Response {
        (self.code, axum::Json(self.to_json())).into_response()
    }
}
