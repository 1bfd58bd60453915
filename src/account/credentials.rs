//! Where credentials come from, and the life of the Secrets that hold them.
//!
//! A Secret in use carries our finalizer and labels. It gets no owner reference: garbage collection would then
//! delete the user's Secret along with its last owner.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use serde_json::json;

use super::{Key, Session};
use crate::api::{AcmeCluster, AcmeMachine, CREDENTIALS_LABEL, MANAGER};
use crate::capi::MOVE_LABEL;
use crate::cloud::Credentials;
use crate::controller::*;

type Opened<'a> = Result<Session<'a>, Report>;

/// A session with the Secret's credentials, or else the manager's own. From now on the Secret is held.
pub async fn connect<'a>(
    ctx: &'a Context,
    ns: &str,
    secret: Option<&str>,
    account: Option<&str>,
) -> Opened<'a> {
    let Some(name) = secret else {
        return open(ctx, None, account);
    };
    let Some(secret) = ctx.find(&ctx.caches.secrets, ns, Some(name)).await? else {
        report!(
            CredentialsUnavailable,
            "The credentials Secret {name} does not exist. Create it."
        );
    };
    // The API server adds no finalizer to an object that is being deleted.
    let has_labels = [CREDENTIALS_LABEL, MOVE_LABEL]
        .iter()
        .all(|label| secret.labels().contains_key(*label));
    let needs_holding = if secret.has_our_finalizer() {
        !has_labels
    } else {
        !secret.is_deleting()
    };
    if needs_holding {
        set_held(ctx, &secret, true).await?;
    }
    open(ctx, Some(&secret), account)
}

/// Credentials are read afresh each time, so a rotated token needs no restart.
pub(super) fn open<'a>(
    ctx: &'a Context,
    secret: Option<&Secret>,
    account: Option<&str>,
) -> Opened<'a> {
    let credentials = match (secret, &ctx.flags.cloud_token_file) {
        (Some(secret), _) => Credentials::from_secret(
            secret.data.as_ref().unwrap_or(&Default::default()),
        )
        .map_err(|error| {
            format!(
                "The credentials Secret {} needs correcting: {error}.",
                secret.name()
            )
        }),
        (None, Some(file)) => {
            Credentials::from_file(file).map_err(|error| format!("The manager {error}."))
        }
        (None, None) => Err(
            "The manager has no token of its own. Set spec.identityRef on the AcmeCluster.".into(),
        ),
    };
    let credentials =
        credentials.map_err(|message| Reason::CredentialsUnavailable.because(message))?;
    let source = || Key::Source(secret.map(|secret| (secret.ns().into(), secret.name().into())));
    let shared = ctx.accounts.get(
        account.map_or_else(source, |account| Key::Account(account.into())),
        &ctx.flags,
    );
    Ok(Session {
        cloud: (ctx.accounts.connect)(&credentials, account),
        credentials,
        account: shared,
        ctx,
    })
}

/// The account that the session's credentials work for.
pub async fn id_of(session: Opened<'_>) -> Result<String, Report> {
    Ok(session?.identity().await?.account)
}

/// The Secrets that an object needs: the one in its launch record, and the one that its spec names.
pub fn secrets_of(object: &impl Object, named: Option<&str>) -> impl Iterator<Item = String> {
    let recorded = Record::of(object)
        .ok()
        .flatten()
        .and_then(|record| record.secret);
    recorded.into_iter().chain(named.map(Into::into))
}

async fn set_held(ctx: &Context, secret: &Secret, held: bool) -> Result<(), Report> {
    // Its value tells our move label from the user's own, which must stay.
    let users = secret
        .labels()
        .get(MOVE_LABEL)
        .map(String::as_str)
        .filter(|value| *value != MANAGER);
    let mut patch = secret.finalizer_patch(held);
    let ours = held.then_some(MANAGER);
    patch["metadata"]["labels"] = json!({CREDENTIALS_LABEL: ours, MOVE_LABEL: users.or(ours)});
    ctx.patch(secret, patch).await.map(drop)
}

async fn release_if_unused(ctx: &Context, secret: &Secret) -> Result<(), Report> {
    let (ns, name) = (secret.ns(), secret.name());
    let cluster_needs =
        |it: &Stored<AcmeCluster>| it.ns() == ns && secrets_of(it, it.secret()).any(|s| s == name);
    let machine_needs =
        |it: &Stored<AcmeMachine>| it.ns() == ns && secrets_of(it, None).any(|s| s == name);
    // The caches can say "needed". Only the API server can say "not needed", since a released Secret may vanish.
    let is_needed = ctx.caches.clusters.any(cluster_needs)
        || ctx.caches.machines.any(machine_needs)
        || ctx.api.list(ns).await?.iter().any(cluster_needs)
        || ctx.api.list(ns).await?.iter().any(machine_needs);
    if is_needed {
        Ok(())
    } else {
        set_held(ctx, secret, false).await
    }
}

impl Reconciler for Secret {
    fn cache(ctx: &Context) -> &Cache<Self> {
        &ctx.caches.secrets
    }

    fn lane(&self, _: &Context) -> Option<String> {
        Some(self.name().into())
    }

    async fn reconcile(self: Arc<Self>, ctx: &Context, _: &mut Memory) -> Next {
        let Err(error) = release_if_unused(ctx, &self).await else {
            return Next::Rest;
        };
        tracing::debug!("the Secret was not released: {}", error.message);
        Next::Retry
    }
}
