//! A libvirt host, as a cloud.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::num::NonZero;
use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use capi_provider_contract::cloud::{
    BootstrapData, Capacity, Cloud, CloudAddress, Connect, Conventions, Created, Filter, Id,
    Identity, Instance, Launch, Limits, Mark, Operation, Page, ProviderId, Result, State,
};
use capi_provider_runtime::Names;
use k8s_openapi::ByteString;

use super::calls::Host;
use super::credentials::Credentials;
use super::{domains, launch, resize, volumes};
use crate::api::{self, InfraMachineSpec};

pub const EXAMPLES: &str = "Examples:
  libvirt-manager --leader-elect
  libvirt-manager --cloud-token-file /folder/with/uri/and/certificates";

/// It has no flags of its own: each cluster's credentials name its host.
#[derive(Clone, Debug, clap::Args)]
pub struct Settings {}

pub struct Connector;

impl Connector {
    pub fn new(_: &Settings) -> anyhow::Result<Self> {
        Ok(Self)
    }
}

impl Connect for Connector {
    type Cloud = Adapter;
    type Credentials = Credentials;

    fn from_secret(data: &BTreeMap<String, ByteString>) -> anyhow::Result<Credentials> {
        Credentials::from_secret(data)
    }

    fn from_file(path: &Path) -> anyhow::Result<Credentials> {
        Credentials::from_folder(path)
    }

    fn address(&self) -> CloudAddress<Credentials> {
        CloudAddress::InCredentials(Credentials::address)
    }

    fn connect(
        &self,
        credentials: &Credentials,
        _: Option<&str>,
        account: Option<&str>,
    ) -> Adapter {
        Adapter {
            credentials: credentials.clone(),
            account: account.map(Into::into),
        }
    }
}

/// One storage pool, at one host.
pub struct Adapter {
    credentials: Credentials,
    account: Option<String>,
}

impl Adapter {
    /// Each call has a connection of its own, so one that meets its deadline leaves nothing half read.
    async fn at_host<T>(&self, work: impl AsyncFnOnce(&mut Host) -> Result<T>) -> Result<T> {
        let mut host = Host::open(&self.credentials, self.account.as_deref()).await?;
        let result = work(&mut host).await;
        host.close().await;
        result
    }
}

impl Conventions for Adapter {
    type Machine = api::InfraMachine;
    type Cluster = api::InfraCluster;
    type MachineTemplate = api::InfraMachineTemplate;
    type Connector = Connector;
    type Change = Infallible;

    const NAMES: Names = api::NAMES;

    // libvirtd takes only so many clients at once, and launches that overlap could promise the same memory.
    const LIMITS: Limits = Limits {
        calls_per_second: NonZero::new(20).unwrap(),
        reconciles_at_once: NonZero::new(1).unwrap(),
    };

    const CHOOSES: bool = true;

    fn provider_id(_account: &str, _scope: Option<&str>, instance: &Instance) -> String {
        format!("libvirt://{}", instance.id)
    }

    fn parse_provider_id(text: &str) -> Option<ProviderId> {
        Some(ProviderId {
            instance: Id::new(text.strip_prefix("libvirt://")?),
            account: None,
        })
    }

    fn check_bootstrap_data(data: &BootstrapData) -> std::result::Result<(), String> {
        match data.format.as_str() {
            "cloud-config" => Ok(()),
            _ => Err(
                "its format is not cloud-config, and a domain gets only a seed for cloud-init"
                    .into(),
            ),
        }
    }

    fn settings(spec: &InfraMachineSpec) -> BTreeMap<String, String> {
        domains::settings(spec.cpus(), spec.memory_mib().into())
    }
}

#[async_trait]
impl Cloud for Adapter {
    async fn identity(&self) -> Result<Identity> {
        Ok(Identity {
            account: self.at_host(async |host| Ok(host.account())).await?,
            // One daemon answers every call, and a call has taken effect when it returns.
            consistency_window: Duration::ZERO,
            longest_operation: Duration::ZERO,
        })
    }

    async fn capacity(&self, spec: &InfraMachineSpec) -> Result<Capacity> {
        Ok(Capacity {
            cpus: spec.cpus(),
            memory_mib: spec.memory_mib(),
            disk_gib: spec.disk_gib(),
            architecture: "amd64".into(),
        })
    }

    async fn choose(&self, launch: &Launch<'_, Self>) -> Result<String> {
        self.at_host(async |host| launch::choose_name(host, launch).await)
            .await
    }

    async fn launch(&self, launch: &Launch<'_, Self>) -> Result<Created<Instance>> {
        let launched = self.at_host(async |host| launch::launch(host, launch).await);
        Ok(launched.await?.map_or(Created::Accepted, Created::Resource))
    }

    async fn instance(&self, id: &Id<Instance>) -> Result<Option<Instance>> {
        let seen = self.at_host(async |host| host.look(id).await).await?;
        Ok(seen.map(|it| it.instance()))
    }

    /// libvirt cannot filter by metadata, and has no pages.
    async fn instances(&self, _: Filter<'_>, _: Option<String>) -> Result<Page<Instance>> {
        let all = self.at_host(async |host| host.look_at_all().await).await?;
        let instances = all.iter().map(|it| it.instance());
        Ok(Page::last(
            instances.filter(|it| it.mark.is_some()).collect(),
        ))
    }

    async fn update(
        &self,
        instance: &Instance,
        spec: &InfraMachineSpec,
    ) -> Result<Created<Instance>> {
        self.at_host(async |host| resize::start(host, &instance.id, spec).await)
            .await
    }

    async fn operation(&self, id: &str) -> Result<Operation> {
        self.at_host(async |host| resize::progress(host, id).await)
            .await
    }

    /// In this order, a kill between the two calls leaves a domain that is found again.
    async fn terminate(&self, id: &Id<Instance>) -> Result<State> {
        self.at_host(async |host| {
            if let Some(seen) = host.look(id).await? {
                if seen.is_on() {
                    host.power_off(&seen.domain).await?;
                }
                host.undefine(&seen.domain).await?;
            }
            Ok(State::Terminated)
        })
        .await
    }

    async fn clean_up(&self, mark: &Mark) -> Result<()> {
        self.at_host(async |host| volumes::remove_all(host, mark).await)
            .await
    }
}

#[test]
fn a_provider_id_reads_back_as_the_instance_that_it_was_made_for() -> anyhow::Result<()> {
    capi_provider_contract::cloud::check_provider_id::<Adapter>(&Instance {
        id: Id::new(uuid::Uuid::max()),
        ..Instance::default()
    })
}
