//! How a reconcile ends, in words for the user. Waits and failures alike go in the `Ready` condition.

use std::fmt;

use kube::Resource;

use crate::capi::{Conditions, Object};
use crate::queue::Next;
use crate::store;

/// What a reason means for the `Ready` condition, and for the next reconcile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// All is well.
    Healthy,
    /// It waits for another object. A watch will wake it.
    Waiting,
    /// The cloud is at work. It has no watch, so we look again soon.
    InProgress,
    /// The cloud's reads may be lagging. We look again soon, and do not call it bad news yet.
    InDoubt,
    /// Something is wrong, and trying again would change nothing.
    Broken,
    /// A call failed, and is tried again after a backoff.
    Failed,
}

/// A reason of the `Ready` condition. A provider makes its own with [`Reason::new`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reason {
    name: &'static str,
    class: Class,
}

impl Reason {
    /// All is well.
    pub const READY: Self = Self::new("Ready", Class::Healthy);
    /// The cloud is making something.
    pub const PROVISIONING: Self = Self::new("Provisioning", Class::InProgress);
    /// The cloud has accepted a change, and does not show it yet.
    pub const WAITING_FOR_CLOUD: Self = Self::new("WaitingForCloud", Class::InDoubt);
    /// The spec or the launch record cannot be read.
    pub const UNREADABLE: Self = Self::new("Unreadable", Class::Broken);
    /// The cloud refuses a field that cannot change.
    pub const INVALID_SPEC: Self = Self::new("InvalidSpec", Class::Broken);
    /// The credentials are missing, or cannot be read.
    pub const CREDENTIALS_UNAVAILABLE: Self = Self::new("CredentialsUnavailable", Class::Failed);
    /// The cloud does not accept the credentials.
    pub const CREDENTIALS_REFUSED: Self = Self::new("CredentialsRefused", Class::Failed);
    /// The credentials are for another account than the object's.
    pub const WRONG_ACCOUNT: Self = Self::new("WrongAccount", Class::Failed);
    /// The cloud has no such zone.
    pub const UNKNOWN_FAILURE_DOMAIN: Self = Self::new("UnknownFailureDomain", Class::Failed);
    /// The account may have no more.
    pub const QUOTA_EXCEEDED: Self = Self::new("QuotaExceeded", Class::Failed);
    /// The cloud has no room.
    pub const NO_CAPACITY: Self = Self::new("NoCapacity", Class::Failed);
    /// The platform has no room yet, and that is routine.
    pub const WAITING_FOR_ROOM: Self = Self::new("WaitingForRoom", Class::InProgress);
    /// What the adapter chose for a create has gone to someone else.
    pub const CHOICE_TAKEN: Self = Self::new("ChoiceTaken", Class::InProgress);
    /// The port that the load balancer should have is taken.
    pub const PORT_IN_USE: Self = Self::new("PortInUse", Class::Failed);
    /// Any other clear no from the cloud.
    pub const CLOUD_REFUSED: Self = Self::new("CloudRefused", Class::Failed);
    /// The cloud has asked us to wait.
    pub const THROTTLED: Self = Self::new("Throttled", Class::Failed);
    /// The cloud gave no answer, or a server's error.
    pub const CLOUD_UNAVAILABLE: Self = Self::new("CloudUnavailable", Class::Failed);
    /// A request to the API server failed.
    pub const API_SERVER_ERROR: Self = Self::new("ApiServerError", Class::Failed);
    /// We worked from an old copy of an object. That is routine, so it shows only if it lasts.
    pub const CONFLICT: Self = Self::new("Conflict", Class::Failed);
    /// The provider has a bug, such as a panic.
    pub const INTERNAL_ERROR: Self = Self::new("InternalError", Class::Failed);

    /// The name is one word in CamelCase. Users' alerts match on it, so it never changes.
    pub const fn new(name: &'static str, class: Class) -> Self {
        Self { name, class }
    }

    /// The name, as the condition has it.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// A report with this reason. The message says what is wrong, and what to do about it.
    ///
    /// It must be the same for as long as the cause is: each new message is a write.
    pub fn because(self, message: impl Into<String>) -> Report {
        let mut message = message.into();
        // The limit on an Event's note.
        message.truncate(message.floor_char_boundary(1024));
        Report {
            reason: self,
            message,
        }
    }

    pub(super) fn class(self) -> Class {
        self.class
    }

    pub(super) fn next(self) -> Next {
        match self.class {
            Class::Healthy | Class::Waiting | Class::Broken => Next::Rest,
            Class::InProgress | Class::InDoubt => Next::LookAgain,
            Class::Failed => Next::Retry,
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// Why an object is as it is. [`Reason::because`] makes one.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Report {
    /// One word, for programs.
    pub reason: Reason,
    /// A sentence or two, for people.
    pub message: String,
}

impl From<store::Error> for Report {
    fn from(error: store::Error) -> Self {
        let reason = match error {
            store::Error::Conflict | store::Error::NotFound => Reason::CONFLICT,
            store::Error::Busy | store::Error::Invalid(_) | store::Error::Failed(_) => {
                Reason::API_SERVER_ERROR
            }
        };
        reason.because(format!("A request to the API server failed: {error}"))
    }
}

/// How a reconcile ended, for the status.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    /// The plan's report, or that of a read or a step that failed.
    Report(Report),
    /// It is paused.
    Paused,
}

impl Outcome {
    /// The report's reason, unless it is paused.
    pub fn reason(&self) -> Option<Reason> {
        match self {
            Self::Report(report) => Some(report.reason),
            Self::Paused => None,
        }
    }

    /// Sets `Ready` and `Paused`, and returns what `status.ready` should be.
    pub fn set_conditions(&self, object: &impl Resource, conditions: &mut Conditions) -> bool {
        let generation = object.meta().generation;
        match self {
            Self::Paused => conditions.set("Paused", "True", "Paused", "", generation),
            Self::Report(Report { reason, message }) => {
                let was_ready = is_ready(conditions) && !object.is_deleting();
                let status = match reason.class {
                    Class::Healthy => "True",
                    // Failing to find out is not the same as knowing that things are bad.
                    Class::InDoubt | Class::Failed if was_ready => "Unknown",
                    Class::InDoubt | Class::Failed => "False",
                    Class::Waiting | Class::InProgress | Class::Broken => "False",
                };
                // Core copies messages up to the Machine and the Cluster, where one means trouble.
                let message = if reason.class == Class::Healthy {
                    ""
                } else {
                    message
                };
                conditions.set("Ready", status, reason.name, message, generation);
                conditions.set("Paused", "False", "NotPaused", "", generation);
            }
        }
        is_ready(conditions)
    }
}

fn is_ready(conditions: &Conditions) -> bool {
    conditions
        .get("Ready")
        .is_some_and(|ready| ready.status != "False")
}
