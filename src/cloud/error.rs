use std::time::Duration;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    /// Goes into conditions, so it must be the same each time (no request id) and hold no secret.
    pub message: String,
    /// For the log only.
    pub request_id: Option<String>,
    /// Holds back every call of the account for this long.
    pub retry_after: Option<Duration>,
}

/// Sorted by what the caller should do. Everything but `InvalidSpec` is tried again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ErrorKind {
    /// An immutable field of the machine's own spec is wrong. This is terminal: when in doubt, use `Refused`.
    InvalidSpec,
    /// An earlier create with this mark took effect: find what it made.
    AlreadyExists,
    Unauthorized,
    /// The credentials are for another account than the one that was asked for.
    WrongAccount,
    UnknownZone,
    QuotaExceeded,
    NoCapacity,
    PortInUse,
    /// Any other clear no.
    Refused,
    Throttled,
    /// No answer, or a server's error. The call may have taken effect.
    Unavailable,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            request_id: None,
            retry_after: None,
        }
    }
}
