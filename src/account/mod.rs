//! Cloud accounts: whose credentials to use, how fast to call, and what each account was last seen to hold.

mod credentials;
mod inventory;
pub mod poll;
mod session;
mod throttle;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

pub use credentials::{connect, secrets_of};
use parking_lot::Mutex;
pub use session::Session;
use tokio::time::Instant;

use crate::cloud::{Cloud, Credentials, Identity};
use crate::manager::{Flags, Metrics};

/// Makes a [`Cloud`] for some credentials and, if it is known, the account that they must belong to.
pub type Connect = dyn Fn(&Credentials, Option<&str>) -> Box<dyn Cloud> + Send + Sync;

pub struct Accounts {
    connect: Box<Connect>,
    calls_per_second: u32,
    timeout: Duration,
    metrics: Arc<Metrics>,
    accounts: Mutex<HashMap<Key, Arc<Account>>>,
    /// As the cloud last stated it.
    consistency_window: Mutex<Duration>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    Account(String),
    /// Until we know the account, the place that the credentials came from stands for it.
    Source(String),
}

/// What all the users of one account share.
struct Account {
    throttle: throttle::Throttle,
    inventory: Mutex<inventory::Inventory>,
    identity: tokio::sync::Mutex<Option<(Credentials, Instant, Identity)>>,
}

impl Accounts {
    pub fn new(connect: Box<Connect>, flags: &Flags, metrics: Arc<Metrics>) -> Self {
        let (accounts, consistency_window) = Default::default();
        let (calls_per_second, timeout) = (flags.cloud_qps.get(), flags.cloud_timeout);
        Self { connect, calls_per_second, timeout, metrics, accounts, consistency_window }
    }

    fn session(&self, credentials: Credentials, source: String, account: Option<&str>) -> Session<'_> {
        let new = || Account {
            throttle: throttle::Throttle::new(self.calls_per_second),
            inventory: Default::default(),
            identity: Default::default(),
        };
        let key = account.map_or(Key::Source(source), |account| Key::Account(account.into()));
        let shared = self.accounts.lock().entry(key).or_insert_with(|| Arc::new(new())).clone();
        Session { cloud: (self.connect)(&credentials, account), credentials, account: shared, accounts: self }
    }

    fn list_failed(&self, account: &str) {
        if let Some(account) = self.accounts.lock().get(&Key::Account(account.into())) {
            account.inventory.lock().list_failed();
        }
    }

    /// Forgets the accounts that are neither listed, in use, nor being held back.
    fn retain(&self, listed: impl Fn(&str) -> bool) {
        self.accounts.lock().retain(|key, account| {
            matches!(key, Key::Account(id) if listed(id))
                || Arc::strong_count(account) > 1
                || account.throttle.is_busy()
        });
    }
}
