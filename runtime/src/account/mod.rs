//! Cloud accounts: their credentials, how fast to call them, and what each was last seen to hold.
//!
//! The provider describes its cloud as a [`Platform`], and says what each object needs of it as a
//! [`User`]. In return each account is listed once a period, Secrets are released once nothing
//! needs them, and resources that belong to no object are reported.

mod access;
mod error;
mod inventory;
mod login;
mod orphans;
mod outage;
mod poll;
mod secrets;
mod session;
mod users;

use std::collections::{BTreeMap, BTreeSet};
use std::num::{NonZeroU16, NonZeroU32};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use parking_lot::Mutex;
use tokio::time::Instant;

use self::access::Key;
pub use self::access::{Access, CloudAddress, Source};
pub use self::error::{Error, ErrorKind};
pub use self::inventory::{Inventory, Resource};
pub(crate) use self::login::Identities;
pub use self::login::SharedIdentity;
use self::login::{Lender, Login};
pub use self::orphans::Claim;
use self::orphans::Orphan;
use self::outage::Outage;
pub(crate) use self::poll::Poller;
pub use self::poll::Round;
pub(crate) use self::secrets::SecretKeeper;
pub use self::session::{Page, Session};
pub(crate) use self::users::Users;
pub use self::users::{Usage, User};
use crate::capi::{DELETE_FOR_MOVE_ANNOTATION, Object};
use crate::jitter::Jitter;
use crate::metrics::Metrics;
use crate::queue;
use crate::reconcile::{Reason, Report};
use crate::store::{Change, Kind, Store};
use crate::throttle::{Rate, Throttle};

/// What this library needs to know of a cloud.
pub trait Platform: Sized + Send + Sync + 'static {
    /// What a Secret or a file holds.
    type Credentials: Clone + PartialEq + Send + Sync;
    /// Makes calls to one account.
    type Client: Send + Sync;

    /// How hard the cloud may be driven, unless flags say otherwise.
    const LIMITS: Limits;

    /// The kinds of resource whose gauge of orphans is there even while it is zero.
    const RESOURCE_KINDS: &[&str];

    /// Reads a Secret's data. The error must not quote it.
    fn credentials_from_secret(
        data: &BTreeMap<String, ByteString>,
    ) -> anyhow::Result<Self::Credentials>;

    /// Reads the manager's own credentials. The error must not quote them.
    fn credentials_from_file(path: &Path) -> anyhow::Result<Self::Credentials>;

    /// Where the calls go.
    fn address(&self) -> CloudAddress<Self::Credentials>;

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

/// How hard one account at a cloud may be driven.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The most calls in a second. Each page of a list is a call.
    pub calls_per_second: NonZeroU32,
    /// The most reconciles of one kind at once.
    pub reconciles_at_once: NonZeroU16,
}

/// Whose some credentials are, and how slow their cloud can be. If the cloud states no bound, be
/// generous: too long a time only slows some deletions, and too short a one leaks.
#[derive(Clone, Debug)]
pub struct Identity {
    /// An id for the account that never changes.
    pub account: String,
    /// The longest that a read may lag a write.
    pub consistency_window: Duration,
    /// The longest that an operation may run before what it makes shows in reads. It is zero only
    /// if no create is ever answered with an operation.
    pub longest_operation: Duration,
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
    address: CloudAddress<P::Credentials>,
    settings: Settings,
    /// Set only in a provider that has shared identities.
    lender: OnceLock<Box<dyn Lender>>,
    /// Only those with our label.
    secrets: Store<Secret>,
    known: Mutex<BTreeMap<Key, Arc<Account<P>>>>,
    /// The Clusters that `clusterctl move` has taken from here to another management cluster.
    moved: Mutex<BTreeSet<queue::Key>>,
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

impl<P: Platform> Clone for Accounts<P> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<P: Platform> Accounts<P> {
    pub(crate) fn new(platform: P, settings: Settings, secrets: Store<Secret>) -> Self {
        Self(Arc::new(Shared {
            address: platform.address(),
            platform,
            settings,
            lender: OnceLock::new(),
            secrets,
            known: Mutex::default(),
            moved: Mutex::default(),
        }))
    }

    pub(crate) fn lend_from(&self, identities: Identities<impl SharedIdentity>) {
        self.0.lender.get_or_init(|| Box::new(identities));
    }

    /// True if the manager has credentials for clusters that name no Secret.
    pub fn has_own_credentials(&self) -> bool {
        self.0.settings.own_credentials.is_some()
    }

    /// Opens a session. Credentials are read anew each time, so a new token needs no restart.
    pub async fn open(&self, access: &Access) -> Result<Session<P>, Report> {
        let login = self.login(access, self.secret_of(access).await?.as_deref())?;
        let account = self.account(login.key.clone());
        let session = self.session(login);
        // Other credentials may have listed the account. An object that went by that list would
        // make no call of its own, and would stay ready though its own credentials are refused.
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
    pub async fn identify(&self, access: &Access) -> Result<Result<String, Report>, Report> {
        let secret = self.secret_of(access).await?;
        let finalizer = self.0.secrets.names().finalizer;
        if secret
            .as_ref()
            .is_some_and(|it| it.is_deleting() && !it.is_kept_by(finalizer))
        {
            let message = format!("Create {} again: it is being deleted.", access.source);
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

    /// What a Cluster has at the cloud is no orphan once its objects have moved, unless they come back.
    pub(crate) fn follow_move<K: Kind>(&self, change: &Change<K>) {
        let object = change.object();
        let Some(cluster) = object.cluster_name() else {
            return;
        };
        let cluster = queue::Key::new(object.ns(), cluster);
        let has_moved = object.annotation(DELETE_FOR_MOVE_ANNOTATION).is_some();
        match change {
            Change::Removed(_) if has_moved => _ = self.0.moved.lock().insert(cluster),
            Change::Added(_) if !has_moved => _ = self.0.moved.lock().remove(&cluster),
            _ => {}
        }
    }

    fn session(&self, login: Login<P>) -> Session<P> {
        let account = self.account(login.key.clone());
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
