//! Checks the management cluster before anything is written to it.

use std::time::Duration;

use anyhow::{Context as _, anyhow, bail};
use kube::config::Kubeconfig;
use kube::{Client, Config, Resource};

use super::Flags;
use crate::api::{AcmeCluster, AcmeMachine, AcmeMachineTemplate};
use crate::capi::{self, Cluster, Machine};

pub async fn connect(flags: &Flags) -> anyhow::Result<Client> {
    let config = match flags.kubeconfig.as_ref().map(Kubeconfig::read_from) {
        Some(Ok(file)) => Config::from_custom_kubeconfig(file, &Default::default())
            .await
            .ok(),
        Some(Err(_)) => None,
        None => Config::infer().await.ok(),
    };
    // The parser's own message could quote the file, keys and all.
    let file = flags
        .kubeconfig
        .as_ref()
        .map_or("$KUBECONFIG".into(), |path| path.display().to_string());
    let mut config = config.with_context(|| {
        format!("{file} is not a readable kubeconfig; give one with --kubeconfig")
    })?;
    // Objects back off by themselves, and a late retry could renew a Lease that we have given up on.
    config.default_retry = false;
    let url = config.cluster_url.clone();
    let client = Client::try_from(config)
        .context("the kubeconfig's certificates or keys are unusable; correct it")?;

    let unreachable = |cause: &dyn std::fmt::Display| {
        anyhow!(
            "cannot use the API server at {url}: {cause}; check that it is running, and check --kubeconfig"
        )
    };
    match tokio::time::timeout(Duration::from_secs(15), check(&client)).await {
        Ok(Ok(())) => Ok(client),
        Ok(Err(error)) if error.is::<kube::Error>() => Err(unreachable(&error.root_cause())),
        Ok(Err(error)) => Err(error),
        Err(_) => Err(unreachable(&"no answer in time")),
    }
}

async fn check(client: &Client) -> anyhow::Result<()> {
    if !(serves::<Cluster>(client).await? && serves::<Machine>(client).await?) {
        let (group, needed) = (capi::GROUP, Cluster::version(&()));
        let core = client
            .list_api_groups()
            .await?
            .groups
            .into_iter()
            .find(|found| found.name == group);
        let found: Vec<_> = core
            .into_iter()
            .flat_map(|core| core.versions)
            .map(|found| found.version)
            .collect();
        if found.is_empty() || found.iter().any(|version| *version == needed) {
            bail!(
                "the CRDs of Cluster API ({group}/{needed}) are missing; install it with `clusterctl init`"
            );
        }
        bail!(
            "Cluster API serves only {group} {}, and this provider needs the {needed} contract (Cluster API v1.11 or \
             later); upgrade with `clusterctl upgrade apply --contract {needed}`",
            found.join(", ")
        );
    }
    let (machines, clusters) = (
        serves::<AcmeMachine>(client).await?,
        serves::<AcmeCluster>(client).await?,
    );
    if !(machines && clusters && serves::<AcmeMachineTemplate>(client).await?) {
        bail!(
            "this provider's CRDs are missing; install them with `clusterctl init` or `kubectl apply -f crds/`"
        );
    }
    Ok(())
}

/// Discovery needs no RBAC.
async fn serves<K: Resource<DynamicType = ()>>(client: &Client) -> kube::Result<bool> {
    match client.list_api_group_resources(&K::api_version(&())).await {
        Ok(list) => Ok(list
            .resources
            .iter()
            .any(|resource| resource.name == K::plural(&()))),
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(false),
        Err(error) => Err(error),
    }
}
