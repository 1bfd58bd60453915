//! The Acme cloud, through its SDK.
// EDIT: this file is where your cloud's SDK goes.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use async_trait::async_trait;
use capi_provider_runtime::account::{Error, ErrorKind, Identity, Page};
use capi_provider_runtime::launch::{Created, Operation};
use fakecloud_sdk::{self as sdk, Code};
use k8s_openapi::ByteString;
use secrecy::{ExposeSecret, SecretString};

use super::convert::{self, classify};
use super::network::{self, Change};
use super::seam::{Cloud, Connect, Conventions, Result};
use super::tags;
use super::types::{
    Balancer, BootstrapData, Capacity, Filter, Id, Instance, Launch, NetworkChange, NewBalancer,
    Part, ProviderId, State, Zone,
};
// pools: begin
use super::{Group, GroupTemplate, groups};
// pools: end
use crate::api::{InfraClusterSpec, InfraMachineSpec, NAMES};

pub const EXAMPLES: &str = "Examples:
  acme-manager --cloud-endpoint http://127.0.0.1:8080 --cloud-token-file token
  acme-manager --cloud-endpoint http://127.0.0.1:8080 --leader-elect --namespace team-a";

/// This cloud's own flags.
#[derive(Clone, Debug, clap::Args)]
pub struct Settings {
    /// The cloud's URL. Objects cannot change it, so they cannot have a token sent elsewhere.
    #[arg(long, value_name = "URL")]
    cloud_endpoint: String,
}

#[derive(Clone)]
pub struct Credentials(SecretString);

impl Credentials {
    pub fn from_secret(data: &BTreeMap<String, ByteString>) -> anyhow::Result<Self> {
        let token = data.get("token").context("it has no key `token`")?;
        Ok(Self(sdk::parse_token(&token.0)?))
    }

    pub fn from_file(path: &Path) -> anyhow::Result<Self> {
        Ok(Self(sdk::read_token_file(path)?))
    }
}

impl PartialEq for Credentials {
    fn eq(&self, other: &Self) -> bool {
        self.0.expose_secret() == other.0.expose_secret()
    }
}

pub struct Connector(sdk::Client);

impl Connector {
    pub fn new(settings: &Settings) -> anyhow::Result<Self> {
        // Each call gets its deadline from the caller, so the SDK's own must never come first.
        let client = sdk::Client::new(&settings.cloud_endpoint)?
            .with_timeout(Duration::from_secs(7 * 24 * 3600))
            .with_user_agent(NAMES.user_agent());
        Ok(Self(client))
    }
}

impl Connect for Connector {
    fn connect(
        &self,
        credentials: &Credentials,
        region: Option<&str>,
        account: Option<&str>,
    ) -> Box<dyn Cloud> {
        let mut client = self.0.clone().with_token(credentials.0.clone());
        // This cloud checks the account for us. With one that cannot, ask who the credentials
        // belong to before you report that anything is not found.
        if let Some(account) = account {
            client = client.with_account(account);
        }
        if let Some(region) = region {
            client = client.in_region(region);
        }
        Box::new(Adapter(client))
    }
}

pub struct Adapter(sdk::Client);

impl Conventions for Adapter {
    type Change = Change;

    const HAS_LOAD_BALANCERS: bool = true;

    // EDIT: what your cloud's Nodes have as their providerID. Change the pattern in `api/machine.rs` too.
    fn provider_id(account: &str, _scope: Option<&str>, instance: &Instance) -> String {
        format!("acme://{account}/{}/{}", instance.zone, instance.id)
    }

    fn parse_provider_id(text: &str) -> Option<ProviderId> {
        let (account, rest) = text.strip_prefix("acme://")?.split_once('/')?;
        let (_zone, instance) = rest.split_once('/')?;
        Some(ProviderId {
            instance: Id::new(instance),
            account: Some(account.into()),
        })
    }

    fn scope(cluster: &InfraClusterSpec) -> Option<String> {
        cluster.region.clone()
    }

    fn check_bootstrap_data(data: &BootstrapData) -> std::result::Result<(), String> {
        let size = data.bytes.expose_secret().len();
        let limit = sdk::limits::USER_DATA_BYTES;
        if size > limit {
            return Err(format!(
                "it has {size} bytes, and the cloud takes at most {limit}"
            ));
        }
        Ok(())
    }

    fn settings(spec: &InfraMachineSpec) -> BTreeMap<String, String> {
        tags::wanted(spec)
    }

    fn has_network(cluster: &InfraClusterSpec) -> bool {
        cluster.network.is_some()
    }

    fn next_change(
        cluster: &InfraClusterSpec,
        zones: &[Zone],
        parts: &[Part],
    ) -> std::result::Result<Option<Change>, String> {
        network::next_change(cluster, zones, parts)
    }

    fn next_removal(parts: &[Part]) -> Option<&Part> {
        network::next_removal(parts)
    }
}

impl Adapter {
    /// A client whose creates go into this network, if there is one.
    fn client_in(&self, network: Option<&str>) -> sdk::Client {
        match network {
            Some(id) => self.0.clone().in_network(id),
            None => self.0.clone(),
        }
    }

    fn client_for(&self, launch: &Launch<'_>) -> sdk::Client {
        let network = launch
            .network
            .iter()
            .find(|part| part.kind == network::NETWORK);
        self.client_in(network.map(|part| part.id.as_str()))
    }
}

#[async_trait]
impl Cloud for Adapter {
    async fn identity(&self) -> Result<Identity> {
        Ok(convert::identity(
            self.0.account_details().await.map_err(classify)?,
        ))
    }

    async fn zones(&self) -> Result<Vec<Zone>> {
        let catalogue = self.0.catalogue().await.map_err(classify)?;
        Ok(catalogue.zones.into_iter().map(Zone).collect())
    }

    async fn capacity(&self, spec: &InfraMachineSpec) -> Result<Capacity> {
        let wanted = convert::shape(spec);
        let types = self.0.catalogue().await.map_err(classify)?.instance_types;
        let Some(found) = types.into_iter().find(|it| it.name == wanted.instance_type) else {
            let message = format!("the cloud has no instanceType {:?}", wanted.instance_type);
            return Err(Error::new(ErrorKind::InvalidSpec, message));
        };
        Ok(Capacity {
            cpus: found.cpus,
            memory_mib: found.memory_mib,
            disk_gib: wanted.disk_gib,
            architecture: found.architecture,
        })
    }

    async fn launch(&self, launch: &Launch<'_>) -> Result<Created<Instance>> {
        let request = convert::instance_request(launch);
        let client = self.client_for(launch);
        Ok(convert::created(
            client
                .request_instance(&launch.key, &request)
                .await
                .map_err(classify)?,
        ))
    }

    async fn operation(&self, id: &str) -> Result<Operation> {
        match self.0.operation(id).await {
            Ok(operation) => Ok(convert::operation(operation)),
            Err(error) if error.code() == Some(Code::NotFound) => Ok(Operation::Unknown),
            Err(error) => Err(classify(error)),
        }
    }

    async fn instance(&self, id: &Id<Instance>) -> Result<Option<Instance>> {
        match self.0.instance(id).await {
            Ok(found) => Ok(Some(found.into())),
            Err(error) if error.code() == Some(Code::NotFound) => Ok(None),
            Err(error) => Err(classify(error)),
        }
    }

    async fn instances(&self, filter: Filter<'_>, page: Option<String>) -> Result<Page<Instance>> {
        let tags = tags::of_filter(filter);
        let page = self
            .0
            .instances_page(&tags, page.as_deref())
            .await
            .map_err(classify)?;
        Ok(convert::page(page))
    }

    async fn update(&self, instance: &Instance, spec: &InfraMachineSpec) -> Result<Instance> {
        let set = tags::of_spec(spec);
        let dropped = instance
            .settings
            .keys()
            .filter(|key| !set.contains_key(*key));
        let remove = dropped.cloned().collect();
        let change = sdk::UpdateTags { set, remove };
        Ok(self
            .0
            .update_tags(&instance.id, &change)
            .await
            .map_err(classify)?
            .into())
    }

    async fn terminate(&self, id: &Id<Instance>) -> Result<State> {
        Ok(self
            .0
            .terminate_instance(id)
            .await
            .map_err(classify)?
            .state
            .into())
    }

    async fn balancers(&self, filter: Filter<'_>, page: Option<String>) -> Result<Page<Balancer>> {
        let tags = tags::of_filter(filter);
        let page = self
            .0
            .load_balancers_page(&tags, page.as_deref())
            .await
            .map_err(classify)?;
        Ok(convert::page(page))
    }

    /// This cloud's balancers find the API server on any port, so `api_server_port` is not needed.
    async fn create_balancer(&self, new: &NewBalancer<'_>) -> Result<Created<Balancer>> {
        let request = sdk::CreateLoadBalancer {
            name: new.mark.name.clone(),
            port: new.port,
            tags: tags::of_mark(&new.mark),
        };
        let network = new
            .network
            .iter()
            .find(|part| part.kind == network::NETWORK);
        let client = self.client_in(network.map(|part| &*part.id));
        Ok(convert::created(
            client
                .request_load_balancer(&new.key, &request)
                .await
                .map_err(classify)?,
        ))
    }

    async fn delete_balancer(&self, balancer: &Balancer) -> Result<()> {
        self.0
            .delete_load_balancer(&balancer.id)
            .await
            .map_err(classify)?;
        Ok(())
    }

    async fn register(&self, balancer: &Balancer, instance: &Id<Instance>) -> Result<()> {
        self.0
            .register(&balancer.id, instance)
            .await
            .map_err(classify)?;
        Ok(())
    }

    async fn deregister(&self, balancer: &Balancer, instance: &Id<Instance>) -> Result<()> {
        self.0
            .deregister(&balancer.id, instance)
            .await
            .map_err(classify)?;
        Ok(())
    }

    async fn network(&self, filter: Filter<'_>, page: Option<String>) -> Result<Page<Part>> {
        match self
            .0
            .networks_page(&tags::of_filter(filter), page.as_deref())
            .await
        {
            Ok(page) => Ok(convert::page(page)),
            // A cloud that is older than the manager has no networks.
            Err(error) if error.code() == Some(Code::UnknownRoute) => Ok(Page::last(Vec::new())),
            Err(error) => Err(classify(error)),
        }
    }

    async fn change_network(&self, change: &NetworkChange<'_, Change>) -> Result<Created<Part>> {
        let (key, request) = convert::network_request(change);
        Ok(convert::created(
            self.0
                .create_network(&key, &request)
                .await
                .map_err(classify)?,
        ))
    }

    async fn remove_part(&self, part: &Part) -> Result<()> {
        match self.0.delete_network(&part.id).await {
            Err(error) if error.code() != Some(Code::NotFound) => Err(classify(error)),
            _ => Ok(()),
        }
    }
    // pools: begin

    async fn groups(&self, filter: Filter<'_>, page: Option<String>) -> Result<Page<Group>> {
        match self
            .0
            .groups_page(&tags::of_filter(filter), page.as_deref())
            .await
        {
            Ok(page) => Ok(convert::page(page)),
            // A cloud that is older than the manager has no groups.
            Err(error) if error.code() == Some(Code::UnknownRoute) => Ok(Page::last(Vec::new())),
            Err(error) => Err(classify(error)),
        }
    }

    async fn create_group(
        &self,
        template: &GroupTemplate<'_>,
        size: u32,
    ) -> Result<Created<Group>> {
        let client = self.client_for(&template.member);
        let request = groups::request(template, size);
        let created = client.create_group(&template.member.key, &request).await;
        Ok(convert::created(created.map_err(groups::classify)?))
    }

    async fn set_template(&self, group: &Group, template: &GroupTemplate<'_>) -> Result<()> {
        let template = groups::launch_template(template);
        self.0
            .set_group_template(&group.id, &template)
            .await
            .map_err(groups::classify)?;
        Ok(())
    }

    async fn resize_group(&self, group: &Group, size: u32) -> Result<()> {
        self.0
            .resize_group(&group.id, size)
            .await
            .map_err(classify)?;
        Ok(())
    }

    async fn remove_member(&self, group: &Id<Group>, member: &Id<Instance>) -> Result<()> {
        self.0
            .remove_member(group, member)
            .await
            .map_err(classify)?;
        Ok(())
    }

    async fn delete_group(&self, group: &Group) -> Result<()> {
        self.0.delete_group(&group.id).await.map_err(classify)?;
        Ok(())
    }
    // pools: end
}
