//! The objects that use the cloud, whatever their kind.

use std::sync::Arc;

use futures::future::BoxFuture;

use super::{Access, Claim, Source};
use crate::capi::Object;
use crate::queue::Key;
use crate::reconcile::Reconciler;
use crate::store::{self, Stored};

/// What one object needs of the cloud.
#[derive(Clone, Debug)]
pub struct Usage {
    /// How it reaches the cloud.
    pub access: Access,
    /// The Secrets of its namespace that must stay for as long as it does.
    pub secrets: Vec<String>,
    /// The resources that are its own, once it may have any. From then on its account is listed.
    pub claim: Option<Claim>,
}

/// A reconciler whose objects use the cloud.
pub trait User: Reconciler {
    /// It may read caches, and makes no request.
    fn usage(&self, object: &Stored<Self::Kind>) -> Usage;
}

/// One object, as the periodic list sees it.
pub struct Entry {
    pub key: Key,
    pub usage: Usage,
    pub is_selected: bool,
}

/// A [`User`] with its type left out, so that all kinds fit in one list.
pub trait Users: Send + Sync {
    fn entries(&self) -> Vec<Entry>;

    fn nudge(&self, key: Key);

    fn wake_users_of(&self, secret: &Key);

    fn wake_users_of_shared_identities(&self);

    /// As far as the cache knows.
    fn needs(&self, secret: &Key) -> bool;

    /// As the API server itself says.
    fn really_needs<'a>(&'a self, secret: &'a Key) -> BoxFuture<'a, Result<bool, store::Error>>;
}

impl<R: User> Users for R {
    fn entries(&self) -> Vec<Entry> {
        let entry = |object: Arc<Stored<R::Kind>>| Entry {
            key: Key::new(object.ns(), object.name()),
            usage: self.usage(&object),
            is_selected: self.store().selects(&object),
        };
        self.store().all().into_iter().map(entry).collect()
    }

    fn nudge(&self, key: Key) {
        self.store().queue().nudge(key);
    }

    fn wake_users_of(&self, secret: &Key) {
        self.store()
            .wake_where(&secret.namespace, |object| uses(self, object, secret));
    }

    fn wake_users_of_shared_identities(&self) {
        for entry in self.entries() {
            if let Source::Shared(_) = entry.usage.access.source {
                self.store().queue().wake(entry.key);
            }
        }
    }

    fn needs(&self, secret: &Key) -> bool {
        let objects = self.store().cached_in(&secret.namespace);
        objects.iter().any(|object| uses(self, object, secret))
    }

    fn really_needs<'a>(&'a self, secret: &'a Key) -> BoxFuture<'a, Result<bool, store::Error>> {
        Box::pin(async {
            let objects = self.store().fetch_in(&secret.namespace).await?;
            Ok(objects.iter().any(|object| uses(self, object, secret)))
        })
    }
}

fn uses<R: User>(user: &R, object: &Stored<R::Kind>, secret: &Key) -> bool {
    user.usage(object).secrets.contains(&secret.name)
}
