//! Connects to the management cluster, and checks it before anything is written to it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use http::{HeaderValue, header};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResourceList};
use kube::api::ApiResource;
use kube::config::Kubeconfig;
use kube::{Client, Config};
use serde::de::DeserializeOwned;
use tokio::time::sleep;

use super::Flags;
use crate::Names;
use crate::capi::{CONTRACT, GROUP};
use crate::store::{ApiServer, Dial, Error};

/// Where the API server is, and the means to reach it.
pub struct Connection {
    pub url: String,
    pub dial: Dial,
}

pub async fn connection(names: &Names, flags: &Flags) -> Result<Connection> {
    // The parser's own message could quote the file, keys and all, so it is dropped.
    let (config, file) = match &flags.kubeconfig {
        Some(path) => {
            let config = match Kubeconfig::read_from(path) {
                Ok(file) => Config::from_custom_kubeconfig(file, &Default::default())
                    .await
                    .ok(),
                Err(_) => None,
            };
            (config, path.display().to_string())
        }
        None => (Config::infer().await.ok(), "$KUBECONFIG".into()),
    };
    let mut config = config.with_context(|| {
        format!("{file} is not a readable kubeconfig; give one with --kubeconfig")
    })?;
    // We retry by ourselves. A hidden retry could renew a Lease that we have given up on.
    config.default_retry = false;
    let user_agent = HeaderValue::try_from(names.user_agent())?;
    config.headers.push((header::USER_AGENT, user_agent));

    // A URL can hold a password, so only its host and port are ever shown.
    let authority = config.cluster_url.authority().map_or("", |it| it.as_str());
    Ok(Connection {
        url: authority.rsplit('@').next().unwrap_or_default().into(),
        dial: Arc::new(move || Client::try_from(config.clone())),
    })
}

/// Fails unless the API server serves all these kinds. Discovery needs no RBAC.
pub async fn check(api: &ApiServer, url: &str, kinds: &[ApiResource]) -> Result<()> {
    let unusable = |error: Error| {
        anyhow!(
            "cannot use the API server at {url}: {error}; check that it is running, and check \
             --kubeconfig"
        )
    };
    let mut missing = Vec::new();
    for kind in kinds {
        if !is_served(api, kind).await.map_err(unusable)? {
            missing.push(kind);
        }
    }
    if missing.iter().any(|kind| kind.group == GROUP) {
        let core: Option<APIGroup> = discover(api, format!("/apis/{GROUP}"))
            .await
            .map_err(unusable)?;
        let versions = core.map(|core| core.versions).unwrap_or_default();
        let versions: Vec<_> = versions.iter().map(|it| it.version.as_str()).collect();
        if versions.is_empty() || versions.contains(&CONTRACT) {
            bail!(
                "the CRDs of Cluster API ({GROUP}/{CONTRACT}) are missing; install it with \
                 `clusterctl init`"
            );
        }
        bail!(
            "Cluster API serves only {GROUP} {}, and this provider needs the {CONTRACT} contract \
             (Cluster API v1.11 or later); upgrade with `clusterctl upgrade apply --contract \
             {CONTRACT}`",
            versions.join(", ")
        );
    }
    if !missing.is_empty() {
        let kinds: Vec<_> = missing.iter().map(|kind| kind.kind.as_str()).collect();
        bail!(
            "this provider's CRDs are missing ({}); install them with `clusterctl init` or \
             `kubectl apply -f crds/`",
            kinds.join(", ")
        );
    }
    Ok(())
}

async fn is_served(api: &ApiServer, kind: &ApiResource) -> Result<bool, Error> {
    let root = if kind.group.is_empty() { "api" } else { "apis" };
    let list: Option<APIResourceList> =
        discover(api, format!("/{root}/{}", kind.api_version)).await?;
    Ok(list.is_some_and(|list| list.resources.iter().any(|it| it.name == kind.plural)))
}

/// A busy server is waited for: a manager that exits would only come back and ask again.
async fn discover<T: DeserializeOwned>(api: &ApiServer, path: String) -> Result<Option<T>, Error> {
    let request = http::Request::get(path).body(Vec::new());
    let request = request.map_err(|error| Error::Failed(error.to_string()))?;
    loop {
        match api.request(request.clone()).await {
            Ok(found) => return Ok(Some(found)),
            Err(Error::NotFound) => return Ok(None),
            Err(Error::Busy) => {
                tracing::warn!("the API server is busy; waiting");
                sleep(api.hold_left().max(Duration::from_secs(1))).await;
            }
            Err(error) => return Err(error),
        }
    }
}
