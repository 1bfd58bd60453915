//! The one door for providers: install from a components file, then start managers.

mod arguments;
mod environment;
mod install;
mod manager;

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Semaphore;

pub use arguments::ManagerOptions;
pub(crate) use install::apply;
pub use manager::Manager;

use crate::{
    control_plane::ControlPlane,
    free_port,
    manifest::Manifest,
    objects::{items, text},
};

/// An installed provider, from [`Testbed::install`](crate::Testbed::install).
///
/// Its manager is the first Deployment's container named `manager`, or else the first container of all.
#[derive(Clone)]
pub struct Provider {
    pod: Option<Pod>,
    webhooks: Option<Webhooks>,
    quirks: Arc<Mutex<arguments::Quirks>>,
    plane: Arc<ControlPlane>,
}

/// What the Deployment says about the manager.
#[derive(Clone)]
struct Pod {
    name: String,
    namespace: String,
    account: String,
    container: Value,
    /// The Secrets and ConfigMaps of the components.
    settings: Arc<[Value]>,
}

#[derive(Clone)]
struct Webhooks {
    port: u16,
    /// Held by the one manager that serves them.
    turn: Arc<Semaphore>,
}

impl Provider {
    pub(crate) async fn install(
        plane: &Arc<ControlPlane>,
        components: &[Manifest],
    ) -> Result<Self> {
        let port = free_port()?;
        let webhooks = apply(plane, components, Some(port)).await?;
        let webhooks = webhooks.then(|| Webhooks {
            port,
            turn: Arc::new(Semaphore::new(1)),
        });
        Ok(Self {
            pod: Pod::find(components),
            webhooks,
            quirks: Arc::default(),
            plane: plane.clone(),
        })
    }

    /// Starts a manager, and waits until its shipped readiness probe passes.
    pub async fn start(&self, options: ManagerOptions) -> Result<Manager> {
        loop {
            let manager = self.spawn(options.clone()).await?;
            match manager.wait_ready().await {
                Err(_) if self.learn_from(&manager) => {}
                ready => return ready.map(|()| manager),
            }
        }
    }

    /// Changes the flags of later managers, if that may help one that ended as it started. Gives whether it did.
    #[doc(hidden)]
    pub fn learn_from(&self, manager: &Manager) -> bool {
        let mut quirks = self.quirks.lock();
        if let Some(flag) = manager.refused_flag() {
            quirks.refused.push(flag);
            return true;
        }
        let is_unexplained = manager.exit_status().is_some() && manager.refusal().is_none();
        is_unexplained && !std::mem::replace(&mut quirks.may_elect, true)
    }

    /// Starts a manager, and does not wait for it.
    pub async fn spawn(&self, options: ManagerOptions) -> Result<Manager> {
        Manager::spawn(self, options).await
    }

    /// The namespace and name of the manager's service account.
    pub fn service_account(&self) -> Result<(&str, &str)> {
        self.pod()
            .map(|pod| (pod.namespace.as_str(), pod.account.as_str()))
    }

    /// A new kubeconfig file for the manager's service account.
    pub async fn kubeconfig(&self) -> Result<PathBuf> {
        self.kubeconfig_to(&self.plane.access.url()).await
    }

    /// If so, writes of its kinds fail while no manager runs. The first manager that is started serves them, until it is dropped.
    pub fn has_webhooks(&self) -> bool {
        self.webhooks.is_some()
    }

    async fn kubeconfig_to(&self, server: &str) -> Result<PathBuf> {
        let (namespace, account) = self.service_account()?;
        let kubeconfig = self
            .plane
            .account_kubeconfig(server, namespace, account)
            .await;
        kubeconfig.with_context(|| {
            format!("cannot act as ServiceAccount {namespace}/{account}; is it in the components?")
        })
    }

    fn pod(&self) -> Result<&Pod> {
        self.pod
            .as_ref()
            .context("the components hold no Deployment, so there is no manager to start")
    }
}

impl Pod {
    /// A port of the container, given by its number or by the start of its name.
    fn port(&self, port: &Value) -> Option<u16> {
        let number = match port.as_str() {
            Some(name) => {
                let mut ports = items(&self.container, "/ports").iter();
                &ports.find(|port| text(port, "/name").starts_with(name))?["containerPort"]
            }
            None => port,
        };
        number.as_u64()?.try_into().ok()
    }

    fn find(components: &[Manifest]) -> Option<Self> {
        let mut containers = components
            .iter()
            .filter(|object| object.kind() == "Deployment")
            .flat_map(|deployment| {
                items(&deployment.value, "/spec/template/spec/containers")
                    .iter()
                    .map(move |container| (deployment, container))
            });
        let named = containers
            .clone()
            .find(|(_, container)| text(container, "/name") == "manager");
        let (deployment, container) = named.or_else(|| containers.next())?;
        let or = |pointer, default| {
            Some(deployment.text(pointer))
                .filter(|text| !text.is_empty())
                .unwrap_or(default)
        };
        Some(Self {
            name: deployment.name().to_owned(),
            namespace: or(
                "/metadata/namespace",
                install::default_namespace(components),
            )
            .to_owned(),
            account: or("/spec/template/spec/serviceAccountName", "default").to_owned(),
            container: container.clone(),
            settings: components
                .iter()
                .filter(|object| ["Secret", "ConfigMap"].contains(&object.kind()))
                .map(|object| object.value.clone())
                .collect(),
        })
    }
}
