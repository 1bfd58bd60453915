//! From the place that an object names to the credentials that are there.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;

use super::{Access, Accounts, CloudAddress, Key, Platform, Source, secrets};
use crate::reconcile::{Reason, Report};
use crate::store::{self, Kind, Store, Stored};

/// A cluster-scoped kind with which an administrator lends credentials to namespaces.
pub trait SharedIdentity: Kind {
    /// The Secret with the credentials. It is in the manager's namespace, where users cannot read it.
    fn secret(&self) -> &str;

    /// The only namespaces that may use it.
    fn allowed_namespaces(&self) -> &[String];
}

/// The shared identities, with their kind left out.
pub trait Lender: Send + Sync {
    /// The Secret that this identity lends to this namespace. The error is for the user.
    fn lend(&self, identity: &str, namespace: &str) -> Result<Arc<Stored<Secret>>, String>;
}

pub struct Identities<K> {
    pub identities: Store<K>,
    /// The manager's namespace, and all its Secrets.
    pub namespace: String,
    pub secrets: Store<Secret>,
}

impl<K: SharedIdentity> Lender for Identities<K> {
    fn lend(&self, name: &str, namespace: &str) -> Result<Arc<Stored<Secret>>, String> {
        let kind = K::kind(&());
        let Some(identity) = self.identities.cached("", name) else {
            return Err(format!("The {kind} {name} does not exist. Create it."));
        };
        if !identity
            .allowed_namespaces()
            .iter()
            .any(|it| it == namespace)
        {
            return Err(format!(
                "The {kind} {name} is not for this namespace. Have {namespace} added to its allowedNamespaces."
            ));
        }
        let (home, secret) = (&self.namespace, identity.secret());
        self.secrets.cached(home, secret).ok_or_else(|| {
            format!("The {kind} {name} names the Secret {home}/{secret}, which does not exist. Create it.")
        })
    }
}

pub(super) struct Login<P: Platform> {
    pub access: Access,
    pub key: Key,
    pub credentials: P::Credentials,
}

impl<P: Platform> Clone for Login<P> {
    fn clone(&self) -> Self {
        Self {
            access: self.access.clone(),
            key: self.key.clone(),
            credentials: self.credentials.clone(),
        }
    }
}

impl<P: Platform> Accounts<P> {
    /// The cloud's address, if there is only one.
    pub fn fixed_address(&self) -> Option<&str> {
        match &self.0.address {
            CloudAddress::Fixed(address) => Some(address),
            CloudAddress::InCredentials(_) => None,
        }
    }

    /// The address in these credentials, if they can be read and have one.
    pub async fn address_in(&self, access: &Access) -> Result<Option<String>, store::Error> {
        let login = self.login(access, self.secret_of(access).await?.as_deref());
        Ok(login.ok().and_then(|it| self.read_address(&it.credentials)))
    }

    fn read_address(&self, credentials: &P::Credentials) -> Option<String> {
        match self.0.address {
            CloudAddress::Fixed(_) => None,
            CloudAddress::InCredentials(read) => Some(read(credentials)),
        }
    }

    pub(super) async fn secret_of(
        &self,
        access: &Access,
    ) -> Result<Option<Arc<Stored<Secret>>>, store::Error> {
        let name = access.source.secret();
        self.0.secrets.find(&access.namespace, name).await
    }

    /// As far as the caches know.
    pub(super) fn cached_key(&self, access: &Access) -> Key {
        if self.fixed_address().is_none()
            && let Ok(login) = self.cached_login(access)
        {
            return login.key;
        }
        access.key(None)
    }

    pub(super) fn cached_login(&self, access: &Access) -> Result<Login<P>, Report> {
        let name = access.source.secret();
        let secret = name.and_then(|name| self.0.secrets.cached(&access.namespace, name));
        self.login(access, secret.as_deref())
    }

    /// `secret` is the one that the object names in its own namespace, if there is such.
    pub(super) fn login(
        &self,
        access: &Access,
        secret: Option<&Stored<Secret>>,
    ) -> Result<Login<P>, Report> {
        let credentials = match (&access.source, secret) {
            (Source::Secret(_), Some(secret)) => read::<P>(secret),
            (Source::Secret(name), None) => Err(format!(
                "The credentials Secret {name} does not exist. Create it."
            )),
            (Source::Shared(name), _) => match self.0.lender.get() {
                Some(lender) => lender
                    .lend(name, &access.namespace)
                    .and_then(|it| read::<P>(&it)),
                None => Err("This provider has no shared identities. Name a Secret.".into()),
            },
            (Source::Manager, _) => match &self.0.settings.own_credentials {
                Some(file) => {
                    P::credentials_from_file(file).map_err(|error| format!("The manager {error}."))
                }
                None => Err("The manager has no credentials of its own. \
                    Set spec.identityRef on the cluster's infrastructure object."
                    .into()),
            },
        };
        let credentials = credentials.map_err(|it| Reason::CREDENTIALS_UNAVAILABLE.because(it))?;
        Ok(Login {
            access: access.clone(),
            key: access.key(self.read_address(&credentials)),
            credentials,
        })
    }
}

fn read<P: Platform>(secret: &Stored<Secret>) -> Result<P::Credentials, String> {
    let name = secret.metadata.name.as_deref().unwrap_or_default();
    if secrets::is_kubernetes_own(secret) {
        return Err(format!(
            "The Secret {name} holds credentials for Kubernetes, which are never sent to a \
             cloud. Name another in spec.identityRef."
        ));
    }
    P::credentials_from_secret(secret.data.as_ref().unwrap_or(&BTreeMap::new()))
        .map_err(|error| format!("The credentials Secret {name} needs correcting: {error}."))
}
