//! Once a period, lists each account. That is how we notice what has stopped or vanished, and
//! what has no object.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::{
    Access, Account, Accounts, Inventory, Key, Platform, Resource, Source, Users, orphans,
};
use crate::capi::Object;
use crate::launch::Mark;
use crate::queue;
use crate::reconcile::{Reason, Report};

/// After so many failed lists in a row we stop trusting what we remember. Each object then asks
/// the cloud for itself, and shows the failure in its condition.
const TRIES: u32 = 3;
const PAUSE_BETWEEN_TRIES: Duration = Duration::from_secs(5);
/// One round in so many is thorough.
const THOROUGH_EVERY: u64 = 10;

/// One listing of one account.
pub struct Round<'a> {
    /// The manager's only namespace, if it has only one. Resources of others need not be listed.
    pub namespace: Option<&'a str>,
    /// True in every tenth round, which also lists what seldom changes, such as zones.
    pub is_thorough: bool,
    inventory: &'a Inventory,
    as_of: Option<Instant>,
}

impl Round<'_> {
    /// Puts a whole list in the account's inventory.
    pub fn keep<T: Resource>(&self, list: Vec<T>) {
        self.inventory.replace(list, self.as_of);
    }
}

pub struct Poller<P: Platform> {
    accounts: Accounts<P>,
    users: Arc<[Arc<dyn Users>]>,
    namespace: Option<String>,
    period: Duration,
    /// The manager's own credentials, with their account. It is listed even if no object uses it.
    own: Mutex<Option<Access>>,
}

/// The objects that have something in one account, and their credentials.
#[derive(Default)]
struct Tenants<'a> {
    /// By lane, so that each is tried once.
    credentials: BTreeMap<String, Access>,
    objects: Vec<(&'a dyn Users, queue::Key)>,
}

impl<P: Platform> Poller<P> {
    pub fn new(
        accounts: Accounts<P>,
        users: Arc<[Arc<dyn Users>]>,
        namespace: Option<String>,
        period: Duration,
    ) -> Self {
        Self {
            accounts,
            users,
            namespace,
            period,
            own: Mutex::default(),
        }
    }

    /// Rounds count from 1. They may overlap, so an account whose list hangs holds up no other.
    pub async fn round(self: Arc<Self>, number: u64) {
        let is_thorough = number.is_multiple_of(THOROUGH_EVERY);
        let tenants = self.tenants();
        self.accounts.0.known.lock().retain(|key, account| {
            tenants.contains_key(key)
                || Arc::strong_count(account) > 1
                || !account.throttle.hold_left().is_zero()
        });
        let lists = tenants
            .iter()
            .map(|(key, tenants)| self.list(key, tenants, is_thorough));
        futures::join!(join_all(lists), self.learn_own_account());
        self.count_orphans();

        // A release that failed, or that no change announced, is made up for here.
        let secrets = &self.accounts.0.secrets;
        for secret in secrets.all() {
            secrets
                .queue()
                .nudge(queue::Key::new(secret.ns(), secret.name()));
        }
    }

    /// Every account that is to be listed.
    fn tenants(&self) -> BTreeMap<Key, Tenants<'_>> {
        let mut accounts: BTreeMap<Key, Tenants> = BTreeMap::new();
        let mut own = self.own.lock();
        for users in self.users.iter() {
            for entry in users.entries() {
                if !entry.is_selected || entry.usage.claim.is_none() {
                    continue;
                }
                let access = entry.usage.access;
                if access.source == Source::Manager && access.account.is_some() {
                    *own = Some(access.clone());
                }
                let tenants = accounts
                    .entry(self.accounts.cached_key(&access))
                    .or_default();
                tenants.credentials.insert(access.lane(), access);
                tenants.objects.push((&**users, entry.key));
            }
        }
        if let Some(own) = &*own {
            let tenants = accounts.entry(self.accounts.cached_key(own)).or_default();
            tenants.credentials.insert(own.lane(), own.clone());
        }
        // An account whose last object is gone is listed for as long as it has orphans.
        for (key, account) in self.accounts.0.known.lock().iter() {
            if matches!(key, Key::Account { .. }) && account.last_login.lock().is_some() {
                accounts.entry(key.clone()).or_default();
            }
        }
        accounts
    }

    async fn learn_own_account(&self) {
        if !self.accounts.has_own_credentials() || self.own.lock().is_some() {
            return;
        }
        let mut access = Access::default();
        let identify = async {
            let login = self.accounts.login(&access, None)?;
            self.accounts.session(login).identity().await
        };
        match identify.await {
            Ok(identity) => {
                access.account = Some(identity.account);
                *self.own.lock() = Some(access);
            }
            Err(report) => tracing::warn!("{}", report.message),
        }
    }

    /// Lists the account, and then has its objects compared with the result.
    async fn list(&self, key: &Key, tenants: &Tenants<'_>, is_thorough: bool) {
        let account = self.accounts.account(key.clone());
        let Ok(_listing) = account.listing.try_lock() else {
            return;
        };
        let mut result = self.survey(&account, tenants, is_thorough).await;
        for _ in 1..TRIES {
            if result.is_err() {
                sleep(self.period.min(PAUSE_BETWEEN_TRIES)).await;
                result = self.survey(&account, tenants, is_thorough).await;
            }
        }
        let is_abandoned = tenants.credentials.is_empty();
        match result {
            Ok(()) => {
                self.report_orphans(key, &account);
                if is_abandoned && account.orphans.lock().is_empty() {
                    account.last_login.lock().take();
                }
            }
            Err(report) => {
                tracing::warn!(account = key.id(), "the list failed. {}", report.message);
                account.inventory.clear();
                // The manager's own credentials may have been changed for another account's.
                self.own
                    .lock()
                    .take_if(|own| self.accounts.cached_key(own) == *key);
                let is_shut_out =
                    [Reason::CREDENTIALS_REFUSED, Reason::WRONG_ACCOUNT].contains(&report.reason);
                if is_abandoned && is_shut_out {
                    account.last_login.lock().take();
                }
            }
        }
        for (users, object) in &tenants.objects {
            users.nudge(object.clone());
        }
    }

    /// Lists the account with the first credentials that work.
    async fn survey(
        &self,
        account: &Account<P>,
        tenants: &Tenants<'_>,
        is_thorough: bool,
    ) -> Result<(), Report> {
        let accesses = tenants.credentials.values();
        let mut logins = Vec::from_iter(accesses.map(|it| self.accounts.cached_login(it)));
        if logins.is_empty() {
            logins.extend(account.last_login.lock().clone().map(Ok));
        }

        let mut result = Ok(());
        for login in logins {
            let lane = login.as_ref().ok().map(|it| it.access.lane());
            let attempt = async {
                let session = self.accounts.session(login?);
                let window = session.known_identity().await?.consistency_window;
                let round = Round {
                    namespace: self.namespace.as_deref(),
                    is_thorough,
                    inventory: session.inventory(),
                    as_of: Instant::now().checked_sub(window),
                };
                P::survey(&session, &round).await
            };
            result = attempt.await;
            match &result {
                Ok(()) => break,
                // Other credentials would meet the same cloud, and cost a deadline each.
                Err(report) if report.reason == Reason::CLOUD_UNAVAILABLE => break,
                Err(report)
                    if [Reason::CREDENTIALS_REFUSED, Reason::WRONG_ACCOUNT]
                        .contains(&report.reason) =>
                {
                    account.refused.lock().extend(lane);
                }
                Err(_) => {}
            }
        }
        result
    }

    fn report_orphans(&self, key: &Key, account: &Account<P>) {
        // Claims are gathered after the list: an object stores its record before it creates, so
        // whatever the list shows was claimed by then.
        let entries = self.users.iter().flat_map(|users| users.entries());
        let claims = entries.filter_map(|entry| entry.usage.claim).collect();
        let moved = self.accounts.0.moved.lock().clone();
        let is_in_sight = |mark: &Mark| {
            self.namespace
                .as_ref()
                .is_none_or(|ours| *ours == mark.namespace)
                && !moved.contains(&queue::Key::new(&mark.namespace, &mark.cluster))
        };
        let found = orphans::find(&account.inventory, claims, is_in_sight);
        let mut known = account.orphans.lock();
        for orphan in found.difference(&known) {
            tracing::warn!(
                account = key.id(),
                made_for = format!("{}/{}", orphan.made_for.namespace, orphan.made_for.name),
                "the {} {} is orphaned, unless another management cluster has its object",
                orphan.kind,
                orphan.id,
            );
        }
        *known = found;
    }

    fn count_orphans(&self) {
        // One account can be known under two keys, so each orphan is counted once.
        let mut orphans = BTreeSet::new();
        for account in self.accounts.0.known.lock().values() {
            orphans.extend(account.orphans.lock().iter().cloned());
        }
        let mut counts: BTreeMap<_, _> = P::RESOURCE_KINDS.iter().map(|&kind| (kind, 0)).collect();
        for orphan in orphans {
            *counts.entry(orphan.kind).or_default() += 1;
        }
        self.accounts.0.settings.metrics.set_orphans(&counts);
    }
}
