//! Cloud accounts: whose credentials to use, how fast to call, and what each account was last seen to hold.

mod credentials;
mod inventory;
mod poll;
mod session;
mod throttle;

use std::collections::{BTreeSet, HashMap};
use std::{sync::Arc, time::Duration};

pub use credentials::{connect, id_of, secrets_of};
use parking_lot::Mutex;
pub use poll::poll;
pub use session::Session;
use tokio::time::Instant;

use crate::cloud::{Cloud, Credentials, Identity};
use crate::manager::Flags;

/// Makes a [`Cloud`] for some credentials and, if it is known, the account that they must belong to.
pub type Connect = dyn Fn(&Credentials, Option<&str>) -> Box<dyn Cloud> + Send + Sync;

/// The namespace and name of a Secret, or `None` for the manager's own credentials.
type Source = Option<(String, String)>;

pub struct Accounts {
    connect: Box<Connect>,
    known: Mutex<HashMap<Key, Arc<Account>>>,
    /// The account of the manager's own credentials. It is listed even when no object uses it.
    own: Mutex<Option<String>>,
    /// As the cloud last stated it.
    consistency_window: Mutex<Duration>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    Account(String),
    /// Until we know the account, the place that the credentials came from stands for it.
    Source(Source),
}

/// What all the users of one account share.
struct Account {
    throttle: throttle::Throttle,
    inventory: Mutex<inventory::Inventory>,
    identity: tokio::sync::Mutex<Option<(Credentials, Instant, Identity)>>,
    /// Held while it is being listed.
    listing: tokio::sync::Mutex<()>,
    orphans: Mutex<BTreeSet<poll::Orphan>>,
}

impl Accounts {
    pub fn new(connect: Box<Connect>) -> Self {
        Self {
            connect,
            known: Mutex::default(),
            own: Mutex::default(),
            consistency_window: Mutex::default(),
        }
    }

    fn get(&self, key: Key, flags: &Flags) -> Arc<Account> {
        let new = || {
            let (inventory, identity, listing, orphans) = Default::default();
            let throttle = throttle::Throttle::new(flags.cloud_qps);
            Arc::new(Account {
                throttle,
                inventory,
                identity,
                listing,
                orphans,
            })
        };
        self.known.lock().entry(key).or_insert_with(new).clone()
    }
}
