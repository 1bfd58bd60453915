//! Where credentials come from, and the life of the Secrets that hold them.
//!
//! A Secret in use carries our finalizer and labels. It gets no owner reference: garbage collection would then
//! delete the user's Secret along with its last owner.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use serde_json::json;

use super::Session;
use crate::api::{AcmeCluster, AcmeMachine, CREDENTIALS_LABEL, MANAGER};
use crate::capi::MOVE_LABEL;
use crate::cloud::Credentials;
use crate::controller::{Cache, Context, Memory, Next, Object, Reason, Reconciler, Record, Report, Stored};

/// A session with the Secret's credentials, or else the manager's own. From now on the Secret is held.
pub async fn connect<'a>(
    ctx: &'a Context,
    namespace: &str,
    secret: Option<&str>,
    account: Option<&str>,
) -> Result<Session<'a>, Report> {
    let Some(name) = secret else { return open(ctx, None, account) };
    let Some(secret) = ctx.find(&ctx.caches.secrets, namespace, Some(name)).await? else {
        return Err(
            Reason::CredentialsUnavailable.because(format!("The credentials Secret {name} does not exist. Create it."))
        );
    };
    hold(ctx, &secret).await?;
    open(ctx, Some(&secret), account)
}

/// Credentials are read afresh each time, so a rotated token needs no restart.
pub(super) fn open<'a>(
    ctx: &'a Context,
    secret: Option<&Secret>,
    account: Option<&str>,
) -> Result<Session<'a>, Report> {
    let credentials = match (secret, &ctx.flags.cloud_token_file) {
        (Some(secret), _) => Credentials::from_secret(secret.data.as_ref().unwrap_or(&Default::default()))
            .map_err(|error| format!("The credentials Secret {} needs correcting: {error}.", secret.name())),
        (None, Some(file)) => Credentials::from_file(file).map_err(|error| format!("The manager {error}.")),
        (None, None) => Err("The manager has no token of its own. Set spec.identityRef on the AcmeCluster.".into()),
    };
    let credentials = credentials.map_err(|message| Reason::CredentialsUnavailable.because(message))?;
    let source = secret.map(|secret| format!("{}/{}", secret.ns(), secret.name())).unwrap_or_default();
    Ok(ctx.accounts.session(credentials, source, account))
}

/// The Secrets that an object needs: the one in its launch record, and the one that its spec names.
pub fn secrets_of(object: &impl Object, named: Option<&str>) -> impl Iterator<Item = String> {
    let recorded = Record::of(object).ok().flatten().and_then(|record| record.secret);
    recorded.into_iter().chain(named.map(Into::into))
}

async fn hold(ctx: &Context, secret: &Secret) -> Result<(), Report> {
    let labels = secret.labels();
    let is_held =
        secret.has_our_finalizer() && labels.contains_key(CREDENTIALS_LABEL) && labels.contains_key(MOVE_LABEL);
    // The API server adds no finalizer to an object that is being deleted.
    if is_held || (secret.is_deleting() && !secret.has_our_finalizer()) {
        return Ok(());
    }
    // The value tells our move label from the user's own.
    let labels = json!({CREDENTIALS_LABEL: "", MOVE_LABEL: labels.get(MOVE_LABEL).map_or(MANAGER, String::as_str)});
    let patch = json!({"metadata": {"finalizers": secret.finalizers_with_ours(true), "labels": labels}});
    ctx.api.patch(&ctx.caches.secrets, secret, patch).await.map(drop)
}

async fn release(ctx: &Context, secret: &Secret) -> Result<(), Report> {
    let (namespace, name) = (secret.ns(), secret.name());
    let cluster_needs =
        |it: &Stored<AcmeCluster>| it.ns() == namespace && secrets_of(it, it.secret()).any(|s| s == name);
    let machine_needs = |it: &Stored<AcmeMachine>| it.ns() == namespace && secrets_of(it, None).any(|s| s == name);
    // The caches can say "needed". Only the API server can say "not needed", since a released Secret may vanish.
    if ctx.caches.clusters.any(cluster_needs)
        || ctx.caches.machines.any(machine_needs)
        || ctx.api.list(namespace).await?.iter().any(cluster_needs)
        || ctx.api.list(namespace).await?.iter().any(machine_needs)
    {
        return Ok(());
    }
    let users_label = secret.labels().get(MOVE_LABEL).filter(|value| *value != MANAGER);
    let labels = json!({CREDENTIALS_LABEL: null, MOVE_LABEL: users_label});
    let patch = json!({"metadata": {"finalizers": secret.finalizers_with_ours(false), "labels": labels}});
    ctx.api.patch(&ctx.caches.secrets, secret, patch).await.map(drop)
}

impl Reconciler for Secret {
    fn cache(ctx: &Context) -> &Cache<Self> {
        &ctx.caches.secrets
    }

    fn lane(&self, _: &Context) -> Option<String> {
        Some(self.name().into())
    }

    async fn reconcile(self: Arc<Self>, ctx: &Context, _: &mut Memory) -> Next {
        let Err(error) = release(ctx, &self).await else { return Next::Rest };
        tracing::debug!("the Secret was not released: {}", error.message);
        Next::Retry
    }
}
