use std::time::Duration;

use super::Source;
use crate::reconcile::{Reason, Report};

/// Why a call to the cloud failed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Error {
    /// What the caller should do.
    pub kind: ErrorKind,
    /// It goes into conditions, so it must hold no secret, and be the same each time: no request id.
    pub message: String,
    /// What the user should do, as a sentence with no full stop. Each kind has a default.
    pub advice: Option<&'static str>,
    /// The cloud's id for the request. It goes only to the log.
    pub request_id: Option<String>,
    /// Holds back every call of the account for this long.
    pub retry_after: Option<Duration>,
}

/// Errors, sorted by what the caller should do. All but `InvalidSpec` are tried again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An immutable field of the object's own spec is wrong. This is terminal: in doubt, use `Refused`.
    InvalidSpec,
    /// An earlier create with this key took effect, and reads will show what it made.
    AlreadyExists,
    /// The cloud does not accept the credentials.
    Unauthorized,
    /// The credentials are for another account than the one that was asked for.
    WrongAccount,
    /// The cloud has no such zone.
    UnknownZone,
    /// The account may have no more.
    QuotaExceeded,
    /// The cloud has no room, and that is a fault.
    NoCapacity,
    /// There is no room yet, and waiting for it is routine, as with bare metal. The message is all
    /// that the user is told, so say what is awaited.
    NoRoomYet,
    /// What the adapter chose for this create has gone to someone else. Nothing has been made with
    /// it, nor can be, so the choice is made again.
    ChoiceTaken,
    /// The load balancer's port is taken.
    PortInUse,
    /// Any other clear no.
    Refused,
    /// The cloud asks us to slow down.
    Throttled,
    /// No answer, or a server's error. The call may have taken effect.
    Unavailable,
}

impl Error {
    /// An error with the default advice, no request id and no Retry-After.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            advice: None,
            request_id: None,
            retry_after: None,
        }
    }

    /// `source` says where the call's credentials came from.
    pub(super) fn report(&self, source: &Source) -> Report {
        let (reason, advice) = match self.kind {
            // Our own words: the cloud's may hold a countdown, and would rewrite the status each time.
            ErrorKind::Throttled => {
                return Reason::THROTTLED.because("The cloud is throttling this account.");
            }
            ErrorKind::AlreadyExists => {
                return Reason::PROVISIONING.because("Created, but not yet listed.");
            }
            ErrorKind::NoRoomYet => return Reason::WAITING_FOR_ROOM.because(&self.message),
            ErrorKind::ChoiceTaken => (Reason::CHOICE_TAKEN, "Another is chosen"),
            ErrorKind::InvalidSpec => (
                Reason::INVALID_SPEC,
                "The field cannot change: replace this object",
            ),
            ErrorKind::Unauthorized => (Reason::CREDENTIALS_REFUSED, "Put valid credentials there"),
            ErrorKind::WrongAccount => (
                Reason::WRONG_ACCOUNT,
                "Restore credentials for the original account",
            ),
            ErrorKind::UnknownZone => (
                Reason::UNKNOWN_FAILURE_DOMAIN,
                "Correct the Machine's spec.failureDomain",
            ),
            ErrorKind::QuotaExceeded => (
                Reason::QUOTA_EXCEEDED,
                "This goes on once quota is raised or freed",
            ),
            ErrorKind::NoCapacity => (Reason::NO_CAPACITY, "Wait, or use another failure domain"),
            ErrorKind::PortInUse => (
                Reason::PORT_IN_USE,
                "Free the port, or change spec.controlPlaneEndpoint.port",
            ),
            ErrorKind::Refused => (Reason::CLOUD_REFUSED, "This is tried again"),
            ErrorKind::Unavailable => (Reason::CLOUD_UNAVAILABLE, "If this lasts, check the cloud"),
        };
        let cause = self.message.trim_end_matches('.');
        let advice = self.advice.unwrap_or(advice);
        reason.because(match self.kind {
            ErrorKind::Unauthorized | ErrorKind::WrongAccount => {
                format!("The cloud refuses the credentials in {source}: {cause}. {advice}.")
            }
            _ => format!("A call to the cloud failed: {cause}. {advice}."),
        })
    }
}
