//! The life of a credentials Secret.
//!
//! While an object needs it, it is *held*: it has our finalizer, so that it outlives the objects
//! when a namespace is deleted; our label, by which we watch it; and clusterctl's, so that it moves
//! with them. It gets no owner reference: garbage collection would then delete the user's Secret
//! along with its last owner.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use serde_json::json;

use super::{Accounts, Platform, Users};
use crate::capi::{MOVE_LABEL, Object};
use crate::queue::{Key, Next, Worker};
use crate::store::{self, Store, Stored};

impl<P: Platform> Accounts<P> {
    /// True if the Secret exists, can be held, and is not held yet.
    pub async fn is_unheld(&self, namespace: &str, name: &str) -> Result<bool, store::Error> {
        let secrets = &self.0.secrets;
        let secret = secrets.find(namespace, Some(name)).await?;
        Ok(secret.is_some_and(|secret| needs_holding(secrets, &secret)))
    }

    /// Holds a Secret. It is released once no object's [`Usage`](super::Usage) names it.
    pub async fn hold(&self, namespace: &str, name: &str) -> Result<(), store::Error> {
        let secrets = &self.0.secrets;
        match secrets.find(namespace, Some(name)).await? {
            Some(secret) if needs_holding(secrets, &secret) => {
                set_held(secrets, &secret, true).await
            }
            _ => Ok(()),
        }
    }
}

/// Such as a service account's token. Whoever may name a Secret need not be allowed to read it.
pub fn is_kubernetes_own(secret: &Secret) -> bool {
    let kind = secret.type_.as_deref().unwrap_or_default();
    [
        "kubernetes.io/service-account-token",
        "bootstrap.kubernetes.io/token",
    ]
    .contains(&kind)
}

fn needs_holding(secrets: &Store<Secret>, secret: &Stored<Secret>) -> bool {
    let names = secrets.names();
    if secret.is_kept_by(names.finalizer) {
        secret.label(names.credentials_label).is_none() || secret.label(MOVE_LABEL).is_none()
    } else {
        // The API server adds no finalizer to an object that is being deleted.
        !secret.is_deleting()
    }
}

async fn set_held(
    secrets: &Store<Secret>,
    secret: &Stored<Secret>,
    is_held: bool,
) -> Result<(), store::Error> {
    let names = secrets.names();
    let ours = is_held.then_some(names.manager);
    // Its value tells our move label from one that the user set, which must stay.
    let users = secret
        .label(MOVE_LABEL)
        .filter(|value| *value != names.manager);
    let mut patch = secrets.finalizer_patch(secret, is_held);
    patch["metadata"]["labels"] =
        json!({names.credentials_label: ours, MOVE_LABEL: users.or(ours)});
    secrets.patch(&secret.metadata, patch).await?;
    Ok(())
}

/// Releases each Secret that no object needs any more.
pub struct SecretKeeper {
    pub secrets: Store<Secret>,
    pub users: Arc<[Arc<dyn Users>]>,
}

impl SecretKeeper {
    async fn release_if_unused(&self, key: &Key) -> Result<(), store::Error> {
        let Some(secret) = self.secrets.cached(&key.namespace, &key.name) else {
            return Ok(());
        };
        if self.users.iter().any(|users| users.needs(key)) {
            return Ok(());
        }
        // A cache may not show a new object yet, and a Secret that is released may vanish at once.
        // So only the API server itself can say "not needed".
        for users in self.users.iter() {
            if users.really_needs(key).await? {
                return Ok(());
            }
        }
        set_held(&self.secrets, &secret, false).await
    }
}

impl Worker for SecretKeeper {
    type Memory = ();

    fn lane(&self, _: &Key) -> String {
        String::new()
    }

    async fn work(&self, key: &Key, (): &mut ()) -> Next {
        match self.release_if_unused(key).await {
            Ok(()) => Next::Rest,
            Err(store::Error::Conflict | store::Error::NotFound) => Next::Retry,
            Err(error) => {
                let secret = format!("{}/{}", key.namespace, key.name);
                tracing::warn!(secret, "the Secret was not released: {error}");
                Next::Retry
            }
        }
    }
}
