//! How one object reaches the cloud, and which objects share an account.

use std::fmt;

/// Where an object's credentials come from.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    /// The manager's own file.
    #[default]
    Manager,
    /// The Secret of this name, in the object's namespace.
    Secret(String),
    /// The [`SharedIdentity`](super::SharedIdentity) of this name.
    Shared(String),
}

impl Source {
    /// The name of the Secret in the object's own namespace, if it is such.
    pub fn secret(&self) -> Option<&str> {
        match self {
            Self::Secret(name) => Some(name),
            Self::Manager | Self::Shared(_) => None,
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Manager => f.write_str("the manager's own credentials file"),
            Self::Secret(name) => write!(f, "the Secret {name}"),
            Self::Shared(name) => write!(f, "the identity {name}"),
        }
    }
}

/// Where the calls go, such as a URL. Launch records store it, so it must hold no secret.
///
/// It never comes from an object's spec. Whoever may edit that could have another's credentials sent to themselves.
pub enum CloudAddress<Credentials> {
    /// There is one cloud, which a flag names.
    Fixed(String),
    /// Each cluster may have its own, as with hypervisors. The function reads it from the credentials.
    InCredentials(fn(&Credentials) -> String),
}

/// How one object reaches the cloud.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Access {
    /// The object's namespace.
    pub namespace: String,
    /// Where its credentials come from.
    pub source: Source,
    /// The account that they must be for, once the object has one.
    pub account: Option<String>,
    /// The region or project, if the cloud has such.
    pub scope: Option<String>,
}

impl Access {
    /// The same for all objects that would use the same credentials in the same place.
    pub(crate) fn lane(&self) -> String {
        let scope = self.scope.as_deref().unwrap_or_default();
        match &self.source {
            Source::Manager => scope.into(),
            Source::Secret(name) => format!("{}/{name}/{scope}", self.namespace),
            Source::Shared(name) => format!("{}//{name}/{scope}", self.namespace),
        }
    }

    /// `address` is the one in the credentials, if they have one.
    pub(super) fn key(&self, address: Option<String>) -> Key {
        match &self.account {
            Some(id) => Key::Account {
                id: id.clone(),
                scope: self.scope.clone(),
                address,
            },
            None => Key::Lane(self.lane()),
        }
    }
}

/// Objects with the same key share a rate limit, and go by the same list.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Key {
    /// Two clouds may have the same id for an account. What one lists must not pass for the other's.
    Account {
        id: String,
        scope: Option<String>,
        address: Option<String>,
    },
    /// Until we know the account, the place that the credentials came from stands for it.
    Lane(String),
}

impl Key {
    pub fn id(&self) -> Option<&str> {
        match self {
            Self::Account { id, .. } => Some(id),
            Self::Lane(_) => None,
        }
    }
}
