//! The Nodes of a workload cluster, reached through the Secret `<cluster>-kubeconfig`.

use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, ensure};
use k8s_openapi::api::core::v1::{Node, Secret};
use kube::{Api, Client, Config, ResourceExt, config::Kubeconfig, runtime::reflector::ObjectRef};
use tokio::time::timeout;

use super::Context;

const TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Nodes {
    secrets: Api<Secret>,
    secret: String,
}

impl Nodes {
    /// `None` until the Secret exists.
    pub fn of(context: &Context, namespace: &str, cluster: &str) -> Option<Self> {
        let secret = format!("{cluster}-kubeconfig");
        context
            .secrets
            .store
            .get(&ObjectRef::new(&secret).within(namespace))?;
        Some(Self {
            secrets: Api::namespaced(context.client.clone(), namespace),
            secret,
        })
    }

    /// The name of the Node that has this providerID.
    pub async fn find(&self, provider_id: &str) -> Result<Option<String>> {
        let nodes = timeout(TIMEOUT, self.api().await?.list(&Default::default())).await??;
        let has_id = |node: &Node| {
            node.spec
                .as_ref()
                .is_some_and(|spec| spec.provider_id.as_deref() == Some(provider_id))
        };
        Ok(nodes.into_iter().find(has_id).map(|node| node.name_any()))
    }

    pub async fn delete(&self, name: &str) -> Result<()> {
        timeout(TIMEOUT, self.api().await?.delete(name, &Default::default())).await??;
        Ok(())
    }

    async fn api(&self) -> Result<Api<Node>> {
        let secret = self.secrets.get(&self.secret).await?;
        let value = secret
            .data
            .unwrap_or_default()
            .remove("value")
            .context("the kubeconfig Secret has no key `value`")?;
        // The parser's error would quote the Secret.
        let kubeconfig = Kubeconfig::from_yaml(&String::from_utf8_lossy(&value.0));
        let kubeconfig =
            kubeconfig.map_err(|_| anyhow!("the kubeconfig Secret holds no kubeconfig"))?;
        let mut users = kubeconfig
            .auth_infos
            .iter()
            .filter_map(|user| user.auth_info.as_ref());
        ensure!(
            users.all(|user| user.exec.is_none() && user.auth_provider.is_none()),
            "its kubeconfig uses a plugin"
        );
        let mut config = Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await?;
        (config.proxy_url, config.default_retry) = (None, false);
        Ok(Api::all(Client::try_from(config)?))
    }
}
