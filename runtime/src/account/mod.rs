//! Cloud accounts: their credentials, how fast to call them, and what each was last seen to hold.
//!
//! The provider describes its cloud as a [`Platform`], and says what each object needs of it as a
//! [`User`]. In return each account is listed once a period, Secrets are released once nothing
//! needs them, and resources that belong to no object are reported.

mod error;
mod inventory;
mod orphans;
mod outage;
mod poll;
mod secrets;
mod session;
mod users;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use parking_lot::Mutex;
use tokio::time::Instant;

pub use self::error::{Error, ErrorKind};
pub use self::inventory::{Inventory, Resource};
pub use self::orphans::Claim;
use self::orphans::Orphan;
use self::outage::Outage;
pub(crate) use self::poll::Poller;
pub use self::poll::Round;
pub(crate) use self::secrets::SecretKeeper;
pub use self::session::{Page, Session};
pub(crate) use self::users::Users;
pub use self::users::{Usage, User};
use crate::capi::Object;
use crate::jitter::Jitter;
use crate::metrics::Metrics;
use crate::reconcile::{Failure, Reason, Report};
use crate::store::{Store, Stored};
use crate::throttle::{Rate, Throttle};

/// What this library needs to know of a cloud.
pub trait Platform: Sized + Send + Sync + 'static {
    /// What a Secret or a file holds.
    type Credentials: Clone + PartialEq + Send + Sync;
    /// Makes calls to one account.
    type Client: Send + Sync;

    /// The kinds of resource whose gauge of orphans is there even while it is zero.
    const RESOURCE_KINDS: &[&str];

    /// Reads a Secret's data. The error must not quote it.
    fn credentials_from_secret(
        data: &BTreeMap<String, ByteString>,
    ) -> anyhow::Result<Self::Credentials>;

    /// Reads the manager's own credentials. The error must not quote them.
    fn credentials_from_file(path: &Path) -> anyhow::Result<Self::Credentials>;

    /// Makes a client, with no call. Given an account, each of the client's calls must fail with
    /// [`ErrorKind::WrongAccount`] unless the credentials are for that account.
    fn connect(
        &self,
        credentials: &Self::Credentials,
        scope: Option<&str>,
        account: Option<&str>,
    ) -> Self::Client;

    /// Asks whose the client's credentials are.
    fn identity(client: &Self::Client) -> impl Future<Output = Result<Identity, Error>> + Send;

    /// Lists what the account holds, and gives each list to [`Round::keep`].
    fn survey(
        session: &Session<Self>,
        round: &Round<'_>,
    ) -> impl Future<Output = Result<(), Report>> + Send;
}

/// Whose some credentials are, and how slow their cloud can be.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Identity {
    /// An id for the account that never changes.
    pub account: String,
    /// The longest that a read may lag a write.
    pub consistency_window: Duration,
    /// The longest that an operation may run before what it makes shows in reads.
    pub longest_operation: Duration,
}

impl Identity {
    /// For a cloud whose creates return no operations.
    pub fn new(account: String, consistency_window: Duration) -> Self {
        Self {
            account,
            consistency_window,
            longest_operation: Duration::ZERO,
        }
    }

    /// For a cloud whose creates return operations that run for at most this long.
    pub fn with_operations(self, longest_operation: Duration) -> Self {
        Self {
            longest_operation,
            ..self
        }
    }
}

/// How one object reaches the cloud.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Access {
    /// The object's namespace, and so its Secret's.
    pub namespace: String,
    /// The Secret with the credentials. Without one, the manager's own are used.
    pub secret: Option<String>,
    /// The account that they must be for, once the object has one.
    pub account: Option<String>,
    /// The region or project, if the cloud has such.
    pub scope: Option<String>,
}

impl Access {
    /// Where the credentials come from, in words for a message.
    pub(crate) fn source(&self) -> String {
        match &self.secret {
            Some(name) => format!("the Secret {name}"),
            None => "the manager's own credentials file".into(),
        }
    }

    /// The same for all objects that would use the same credentials in the same place.
    pub(crate) fn lane(&self) -> String {
        let scope = self.scope.as_deref().unwrap_or_default();
        match &self.secret {
            Some(name) => format!("{}/{name}/{scope}", self.namespace),
            None => scope.into(),
        }
    }

    fn key(&self) -> Key {
        match &self.account {
            Some(id) => Key::Account {
                id: id.clone(),
                scope: self.scope.clone(),
            },
            None => Key::Lane(self.lane()),
        }
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Account {
        id: String,
        scope: Option<String>,
    },
    /// Until we know the account, the place that the credentials came from stands for it.
    Lane(String),
}

pub(crate) struct Settings {
    pub own_credentials: Option<PathBuf>,
    pub deadline: Duration,
    pub rate: Rate,
    pub jitter: Jitter,
    pub metrics: Arc<Metrics>,
}

/// The way to every account. [`Manager::accounts`](crate::manager::Manager::accounts) gives it.
pub struct Accounts<P: Platform>(Arc<Shared<P>>);

struct Shared<P: Platform> {
    platform: P,
    settings: Settings,
    /// Only those with our label.
    secrets: Store<Secret>,
    known: Mutex<BTreeMap<Key, Arc<Account<P>>>>,
    /// As the cloud last stated it.
    consistency_window: Mutex<Duration>,
}

/// What all the users of one account share.
struct Account<P: Platform> {
    throttle: Throttle,
    outage: Outage,
    inventory: Inventory,
    identity: Mutex<Option<Answer<P>>>,
    /// What last worked. It lets us list an account whose last object is gone, with its Secret.
    last_login: Mutex<Option<Login<P>>>,
    /// The lanes whose credentials the periodic list has seen refused.
    refused: Mutex<BTreeSet<String>>,
    orphans: Mutex<BTreeSet<Orphan>>,
    /// Held while the account is being listed.
    listing: tokio::sync::Mutex<()>,
}

/// What the cloud said when we last asked whose these credentials are.
struct Answer<P: Platform> {
    credentials: P::Credentials,
    at: Instant,
    identity: Identity,
}

struct Login<P: Platform> {
    access: Access,
    credentials: P::Credentials,
}

impl<P: Platform> Clone for Login<P> {
    fn clone(&self) -> Self {
        Self {
            access: self.access.clone(),
            credentials: self.credentials.clone(),
        }
    }
}

impl<P: Platform> Clone for Accounts<P> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<P: Platform> Accounts<P> {
    pub(crate) fn new(platform: P, settings: Settings, secrets: Store<Secret>) -> Self {
        Self(Arc::new(Shared {
            platform,
            settings,
            secrets,
            known: Mutex::default(),
            consistency_window: Mutex::default(),
        }))
    }

    /// True if the manager has credentials for clusters that name no Secret.
    pub fn has_own_credentials(&self) -> bool {
        self.0.settings.own_credentials.is_some()
    }

    /// Opens a session. Credentials are read anew each time, so a new token needs no restart.
    pub async fn open(&self, access: &Access) -> Result<Session<P>, Failure> {
        let secret = self
            .0
            .secrets
            .find(&access.namespace, access.secret.as_deref())
            .await?;
        let session = self.session(self.login(access, secret.as_deref())?);
        // Other credentials may have listed the account. An object that went by that list would
        // make no call of its own, and would stay ready though its own credentials are refused.
        let account = self.account(access.key());
        let was_refused = account.refused.lock().contains(&access.lane());
        if was_refused {
            session.identity().await?;
            account.refused.lock().remove(&access.lane());
        }
        Ok(session)
    }

    /// The account that these credentials are for, or why that is not known.
    ///
    /// This is for a plan that goes on in either case. An object is about to depend on the
    /// credentials, so a Secret that is being deleted, and cannot be held, does not count.
    pub async fn identify(&self, access: &Access) -> Result<Result<String, Report>, Failure> {
        let secret = self
            .0
            .secrets
            .find(&access.namespace, access.secret.as_deref())
            .await?;
        let finalizer = self.0.secrets.names().finalizer;
        if secret
            .as_ref()
            .is_some_and(|it| it.is_deleting() && !it.is_kept_by(finalizer))
        {
            let message = format!("Create {} again: it is being deleted.", access.source());
            return Ok(Err(Reason::CREDENTIALS_UNAVAILABLE.because(message)));
        }
        Ok(match self.login(access, secret.as_deref()) {
            Ok(login) => self
                .session(login)
                .identity()
                .await
                .map(|identity| identity.account),
            Err(report) => Err(report),
        })
    }

    fn login(&self, access: &Access, secret: Option<&Stored<Secret>>) -> Result<Login<P>, Report> {
        let credentials = match (&access.secret, secret, &self.0.settings.own_credentials) {
            (Some(name), Some(secret), _) => {
                P::credentials_from_secret(secret.data.as_ref().unwrap_or(&BTreeMap::new()))
                    .map_err(|error| {
                        format!("The credentials Secret {name} needs correcting: {error}.")
                    })
            }
            (Some(name), None, _) => Err(format!(
                "The credentials Secret {name} does not exist. Create it."
            )),
            (None, _, Some(file)) => {
                P::credentials_from_file(file).map_err(|error| format!("The manager {error}."))
            }
            (None, _, None) => Err("The manager has no credentials of its own. \
                Set spec.identityRef on the cluster's infrastructure object."
                .into()),
        };
        match credentials {
            Ok(credentials) => Ok(Login {
                access: access.clone(),
                credentials,
            }),
            Err(message) => Err(Reason::CREDENTIALS_UNAVAILABLE.because(message)),
        }
    }

    fn session(&self, login: Login<P>) -> Session<P> {
        let account = self.account(login.access.key());
        Session::new(self.0.clone(), account, login)
    }

    fn account(&self, key: Key) -> Arc<Account<P>> {
        let settings = &self.0.settings;
        let new = || {
            Arc::new(Account {
                throttle: Throttle::new(Some(settings.rate), settings.jitter.clone()),
                outage: Outage::default(),
                inventory: Inventory::default(),
                identity: Mutex::default(),
                last_login: Mutex::default(),
                refused: Mutex::default(),
                orphans: Mutex::default(),
                listing: tokio::sync::Mutex::default(),
            })
        };
        self.0.known.lock().entry(key).or_insert_with(new).clone()
    }
}
