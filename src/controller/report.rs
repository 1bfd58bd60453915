//! How a reconcile ends, in words for the user. Waits and failures alike end up in the `Ready` condition.

use std::fmt;

use super::{Next, Object};
use crate::capi::Conditions;
use crate::cloud::{self, ErrorKind};

/// Ends the reconcile with a reason and a message, as `bail!` would.
macro_rules! report {
    ($reason:ident, $($message:tt)+) => {
        return Err($crate::controller::Reason::$reason.because(format!($($message)+)).into())
    };
}
pub(crate) use report;

/// Why a plan names no step.
#[derive(Clone, Debug, PartialEq)]
pub enum Halt<Need> {
    /// It must know this first.
    Observe(Need),
    Finish(Outcome),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// Not ours to reconcile, or finished with. Nothing is written.
    Ignored,
    Paused,
    Report(Report),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    pub reason: Reason,
    pub message: String,
}

/// The reasons of the `Ready` condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Ready,

    // A watch ends these waits.
    WaitingForMachine,
    WaitingForCluster,
    WaitingForClusterInfrastructure,
    WaitingForBootstrapData,
    WaitingForEndpoint,
    WaitingForMachines,

    // The cloud is at work, and it has no watch.
    Provisioning,
    NotFound,
    Deleting,

    // Trying again would change nothing.
    Stopped,
    UnknownState,
    NotOurs,
    Unreadable,
    InvalidSpec,
    Gone,

    // Failures that are tried again.
    BootstrapDataUnavailable,
    CredentialsUnavailable,
    CredentialsRefused,
    WrongAccount,
    UnknownFailureDomain,
    QuotaExceeded,
    NoCapacity,
    PortInUse,
    CloudRefused,
    Throttled,
    CloudUnavailable,
    ApiServerError,
    /// We worked from an old copy. It is never shown.
    Stale,
}

impl Reason {
    pub fn because(self, message: impl Into<String>) -> Report {
        let mut message = message.into();
        // The limit on an Event's note.
        message.truncate(message.floor_char_boundary(1024));
        Report {
            reason: self,
            message,
        }
    }

    pub fn next(self) -> Next {
        use Reason::*;
        match self {
            Ready | WaitingForMachine | WaitingForCluster | WaitingForClusterInfrastructure => {
                Next::Rest
            }
            WaitingForBootstrapData | WaitingForEndpoint | WaitingForMachines => Next::Rest,
            Stopped | UnknownState | NotOurs | Unreadable | InvalidSpec | Gone => Next::Rest,
            Provisioning | NotFound | Deleting => Next::LookAgain,
            _ => Next::Retry,
        }
    }

    pub fn is_warning(self) -> bool {
        use Reason::*;
        self.next() == Next::Retry
            || matches!(
                self,
                Stopped | UnknownState | NotOurs | Unreadable | InvalidSpec | Gone
            )
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl Outcome {
    /// Sets `Paused` and `Ready`, and returns what `status.ready` should be.
    pub fn set_conditions(&self, object: &impl Object, conditions: &mut Conditions) -> bool {
        let is_ready = |conditions: &Conditions| {
            conditions
                .get("Ready")
                .is_some_and(|ready| ready.status != "False")
        };
        let generation = object.meta().generation;
        if let Self::Report(Report { reason, message }) = self {
            // Failing to find out is not the same as knowing that things are bad.
            let is_doubt = reason.next() == Next::Retry || *reason == Reason::NotFound;
            let status = match reason {
                Reason::Ready => "True",
                _ if is_doubt && is_ready(conditions) && !object.is_deleting() => "Unknown",
                _ => "False",
            };
            conditions.set("Ready", status, &reason.to_string(), message, generation);
        }
        let (status, reason) = if *self == Self::Paused {
            ("True", "Paused")
        } else {
            ("False", "NotPaused")
        };
        conditions.set("Paused", status, reason, "", generation);
        is_ready(conditions)
    }
}

impl<Need> From<Report> for Halt<Need> {
    fn from(report: Report) -> Self {
        Self::Finish(Outcome::Report(report))
    }
}

/// Lets a plan write `seen.fact.as_ref()?`.
impl<Need: Clone> From<&Self> for Halt<Need> {
    fn from(halt: &Self) -> Self {
        halt.clone()
    }
}

impl From<cloud::Error> for Report {
    fn from(error: cloud::Error) -> Self {
        let (reason, fix) = match error.kind {
            // Our own words, since the cloud's may hold a countdown and would rewrite the status each time.
            ErrorKind::Throttled => {
                return Reason::Throttled.because("The cloud is throttling this account.");
            }
            ErrorKind::AlreadyExists => {
                return Reason::Provisioning.because("Created, but not yet listed.");
            }
            ErrorKind::InvalidSpec => (
                Reason::InvalidSpec,
                "The field cannot change: replace this object",
            ),
            ErrorKind::Unauthorized => (
                Reason::CredentialsRefused,
                "Put a valid token in the Secret or token file",
            ),
            ErrorKind::WrongAccount => (
                Reason::WrongAccount,
                "Restore a token for the original account",
            ),
            ErrorKind::UnknownZone => (
                Reason::UnknownFailureDomain,
                "Correct the Machine's spec.failureDomain",
            ),
            ErrorKind::QuotaExceeded => (
                Reason::QuotaExceeded,
                "This goes on once quota is raised or freed",
            ),
            ErrorKind::NoCapacity => (Reason::NoCapacity, "Wait, or use another failure domain"),
            ErrorKind::PortInUse => (
                Reason::PortInUse,
                "Free the port, or change spec.controlPlaneEndpoint.port",
            ),
            ErrorKind::Refused => (Reason::CloudRefused, "This is tried again"),
            ErrorKind::Unavailable => (
                Reason::CloudUnavailable,
                "If this lasts, check the cloud and --cloud-endpoint",
            ),
        };
        reason.because(format!(
            "A call to the cloud failed: {}. {fix}.",
            error.message.trim_end_matches('.')
        ))
    }
}
