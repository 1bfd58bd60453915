//! The manager's life: connect, check, sync, lead, reconcile, stop.
//!
//! ```ignore
//! let mut manager = Manager::connect(NAMES, flags, platform).await?;
//! let machines = manager.watch::<InfraMachine>();
//! manager.reconcile(MachineReconciler { machines, accounts: manager.accounts() });
//! manager.run().await
//! ```

mod conversion;
mod flags;
mod gates;
mod leader;
mod logging;
mod preflight;
mod reviews;
mod run;
mod servers;
#[cfg(test)]
mod tests;

use std::any::Any;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::FutureExt;
use futures::future::BoxFuture;
use k8s_openapi::api::core::v1::Secret;
use kube::Resource;
use kube::api::ApiResource;
use tokio::sync::RwLock;
use tokio::task::JoinError;
use tokio::time::Instant;

pub use self::flags::Flags;
use self::gates::Gates;
use self::preflight::Connection;
use crate::Names;
use crate::account::{self, Accounts, Identities, Platform, SharedIdentity, User, Users};
use crate::capi::Object;
use crate::crd::Crd;
use crate::jitter::Jitter;
use crate::metrics::Metrics;
use crate::queue::{self, Key, Next, Worker};
use crate::reconcile::{Memory, reconcile};
use crate::store::{ApiServer, Change, Kind, Listener, Presence, Shared, Sight, Store};
use crate::throttle::{Rate, Throttle};

/// Runs a provider. Register each kind once, and it gets a check at start, a cache, a share in
/// the health probes, and a place in the release of Secrets and in the report of orphans.
pub struct Manager<P: Platform> {
    flags: Flags,
    gates: Gates,
    connection: Connection,
    shared: Arc<Shared>,
    metrics: Arc<Metrics>,
    accounts: Accounts<P>,
    secrets: Store<Secret>,
    /// Each reconcile holds a read lock, so taking the write lock stops them all cleanly.
    working: Arc<RwLock<()>>,
    registry: Registry,
}

/// All that has been registered. Nothing in it runs until the manager does.
#[derive(Default)]
struct Registry {
    required: Vec<ApiResource>,
    sights: Vec<Arc<Sight>>,
    watches: Vec<BoxFuture<'static, Infallible>>,
    queues: Vec<BoxFuture<'static, JoinError>>,
    users: Vec<Arc<dyn Users>>,
    converted: Vec<Crd>,
    /// Stores hold these only weakly.
    listeners: Vec<Box<dyn Any + Send>>,
}

impl<P: Platform> Manager<P> {
    /// Checks the flags, and reads the kubeconfig and the manager's own credentials. It sends nothing.
    pub async fn connect(names: Names, flags: Flags, platform: P) -> Result<Self> {
        flags.check()?;
        if let Some(file) = &flags.cloud_token_file {
            P::credentials_from_file(file)?;
        }
        let connection = preflight::connection(&names, &flags).await?;
        Self::new(names, flags, platform, connection, rand::random())
    }

    /// A manager whose requests go through this client, and whose jitter follows from the seed.
    /// Internal: it serves the simulation.
    #[doc(hidden)]
    pub fn simulated(
        names: Names,
        flags: Flags,
        platform: P,
        client: kube::Client,
        seed: u64,
    ) -> Result<Self> {
        let connection = Connection {
            url: String::new(),
            dial: Arc::new(move || Ok(client.clone())),
        };
        Self::new(names, flags, platform, connection, seed)
    }

    fn new(
        names: Names,
        flags: Flags,
        platform: P,
        connection: Connection,
        seed: u64,
    ) -> Result<Self> {
        let jitter = Jitter::new(seed);
        let metrics = Arc::new(Metrics::new(names.manager));
        let api_rate = (flags.kube_api_qps > 0.0).then_some(Rate {
            per_second: flags.kube_api_qps,
            burst: flags.kube_api_burst.get(),
        });
        let shared = Arc::new(Shared {
            api: api_server(&connection, api_rate, &jitter)?,
            names,
            namespace: flags.namespace().map(Into::into),
            watch_filter: flags.watch_filter().map(Into::into),
            jitter: jitter.clone(),
        });
        // By label, so that other people's Secrets cost us nothing.
        let secrets = Store::new(shared.clone(), Some(names.credentials_label));
        let calls_per_second = flags.cloud_qps.unwrap_or(P::LIMITS.calls_per_second);
        let settings = account::Settings {
            own_credentials: flags.cloud_token_file.clone(),
            deadline: flags.cloud_timeout,
            rate: Rate {
                per_second: calls_per_second.get().into(),
                burst: calls_per_second.get(),
            },
            jitter,
            metrics: metrics.clone(),
        };
        let mut manager = Self {
            gates: flags.gates()?,
            flags,
            connection,
            shared,
            metrics,
            accounts: Accounts::new(platform, settings, secrets.clone()),
            secrets: secrets.clone(),
            working: Arc::default(),
            registry: Registry::default(),
        };
        secrets.queue_changes();
        manager.keep_current(&secrets, Presence::Required);
        Ok(manager)
    }

    /// The way to the cloud.
    pub fn accounts(&self) -> Accounts<P> {
        self.accounts.clone()
    }

    /// Every Secret, for reading with [`Store::fetch`]. Only credentials are cached.
    pub fn secrets(&self) -> Store<Secret> {
        self.secrets.clone()
    }

    /// A client of the API server, for requests that no [`Store`] makes. It has no deadline or rate limit.
    pub fn client(&self) -> Result<kube::Client> {
        Ok((self.connection.dial)()?)
    }

    /// What `--feature-gates` says of this gate, if it names it.
    pub fn feature_gate(&self, name: &str) -> Option<bool> {
        self.gates.get(name)
    }

    /// Watches a kind. The manager refuses to start unless the API server serves it.
    pub fn watch<K: Kind>(&mut self) -> Store<K> {
        let store = Store::new(self.shared.clone(), None);
        self.keep_current(&store, Presence::Required);
        store
    }

    /// Watches a kind that may not be served. Until it is, its store is empty.
    pub fn watch_optional<K: Kind>(&mut self) -> Store<K> {
        let store = Store::new(self.shared.clone(), None);
        self.keep_current(&store, Presence::Optional);
        store
    }

    /// A kind that is only read with [`Store::fetch`], and so costs no watch and no memory.
    pub fn unwatched<K: Kind>(&self) -> Store<K> {
        Store::unwatched(self.shared.clone())
    }

    /// Lets objects take their credentials from identities of this kind. Call it after [`Manager::reconcile`].
    pub fn share_identities<K: SharedIdentity>(&mut self) {
        let namespace = self.flags.own_namespace(&self.shared.names).to_owned();
        let identities = Store::<K>::within(None, self.shared.clone(), None);
        let secrets = Store::within(Some(namespace.clone()), self.shared.clone(), None);
        self.watch_for_sharers(&identities);
        self.watch_for_sharers(&secrets);
        self.accounts.lend_from(Identities {
            identities,
            namespace,
            secrets,
        });
    }

    fn watch_for_sharers<K: Kind>(&mut self, store: &Store<K>) {
        self.keep_current(store, Presence::Required);
        let users = self.registry.users.clone();
        self.on_change(store, move |_| {
            users
                .iter()
                .for_each(|it| it.wake_users_of_shared_identities());
        });
    }

    /// Serves the webhook that converts objects between the versions of these CRDs.
    pub fn convert(&mut self, crds: Vec<Crd>) {
        self.registry.converted = crds;
    }

    /// Calls `listener` after each change to the store, our own writes too. It is there to wake
    /// the objects of other kinds that depend on the one that changed.
    pub fn on_change<K: Kind>(
        &mut self,
        store: &Store<K>,
        listener: impl Fn(&Change<K>) + Send + Sync + 'static,
    ) {
        let listener: Arc<Listener<K>> = Arc::new(listener);
        store.listen(&listener);
        self.registry.listeners.push(Box::new(listener));
    }

    /// Reconciles each object of a watched kind: when it changes, when a Secret that it uses does,
    /// when a listener wakes it, and after each list of its account.
    pub fn reconcile<R: User>(&mut self, reconciler: R) {
        let reconciler = Arc::new(reconciler);
        let store = reconciler.store().clone();
        store.queue_changes();

        let user = reconciler.clone();
        self.on_change(&self.secrets(), move |change| {
            let secret = change.object();
            user.wake_users_of(&Key::new(secret.ns(), secret.name()));
        });
        let user = reconciler.clone();
        let (secrets, accounts) = (self.secrets(), self.accounts());
        self.on_change(&store, move |change| {
            accounts.follow_move(change);
            for secret in secrets_let_go(&*user, change) {
                secrets.wake(change.object().ns(), &secret);
            }
        });

        self.registry.users.push(reconciler.clone());
        let worker = Arc::new(Reconciles {
            reconciler,
            metrics: self.metrics.clone(),
        });
        let settings = self.queue_settings(&R::Kind::kind(&()));
        self.registry
            .queues
            .push(store.queue().clone().run(worker, settings).boxed());
    }

    fn keep_current<K: Kind>(&mut self, store: &Store<K>, presence: Presence) {
        if presence == Presence::Required {
            self.registry.required.push(ApiResource::erase::<K>(&()));
        }
        self.registry.sights.push(store.sight());
        self.registry
            .watches
            .push(store.clone().keep_current(presence).boxed());
    }

    fn queue_settings(&self, kind: &str) -> queue::Settings {
        // As in Cluster API's managers, the gate allows each object one reconcile a second.
        let spacing = match self.gates.get("ReconcilerRateLimiting") {
            Some(true) => Duration::from_secs(1),
            Some(false) | None => Duration::ZERO,
        };
        let concurrency = self.flags.concurrency;
        queue::Settings {
            concurrency: concurrency
                .unwrap_or(P::LIMITS.reconciles_at_once)
                .get()
                .into(),
            spacing,
            working: self.working.clone(),
            jitter: self.shared.jitter.clone(),
            depth: self.metrics.queue_depth(kind),
        }
    }
}

fn api_server(connection: &Connection, rate: Option<Rate>, jitter: &Jitter) -> Result<ApiServer> {
    ApiServer::new(connection.dial.clone(), Throttle::new(rate, jitter.clone()))
        .context("the kubeconfig's certificates or keys are unusable; correct it")
}

/// The Secrets that an object needed before this change, and needs no more.
fn secrets_let_go<R: User>(user: &R, change: &Change<R::Kind>) -> Vec<String> {
    match change {
        Change::Added(_) => Vec::new(),
        Change::Removed(old) => user.usage(old).secrets,
        Change::Updated { old, new } => {
            let mut before = user.usage(old).secrets;
            let now = user.usage(new).secrets;
            before.retain(|secret| !now.contains(secret));
            before
        }
    }
}

/// Joins a reconciler to its queue.
struct Reconciles<R> {
    reconciler: Arc<R>,
    metrics: Arc<Metrics>,
}

impl<R: User> Worker for Reconciles<R> {
    type Memory = Memory;

    fn lane(&self, key: &Key) -> String {
        match self.reconciler.store().cached(&key.namespace, &key.name) {
            Some(object) => self.reconciler.usage(&object).access.lane(),
            None => String::new(),
        }
    }

    async fn work(&self, key: &Key, memory: &mut Memory) -> Next {
        let Some(object) = self.reconciler.store().cached(&key.namespace, &key.name) else {
            return Next::Rest;
        };
        let began = Instant::now();
        let next = reconcile(&*self.reconciler, object, memory).await;
        self.metrics
            .reconciled(&R::Kind::kind(&()), &format!("{next:?}"), began.elapsed());
        next
    }

    fn spacing(memory: &Memory) -> Duration {
        memory.pace
    }
}
