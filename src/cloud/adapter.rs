//! The Acme cloud, through its SDK.
// EDIT: this file is where your cloud's SDK goes.

use std::collections::BTreeMap;
use std::num::NonZero;

use async_trait::async_trait;
use capi_provider_contract::api::NetworkPart;
use capi_provider_contract::cloud::{
    Balancer, BootstrapData, Capacity, Cloud, Conventions, Created, Error, ErrorKind, Filter, Id,
    Identity, Instance, Launch, Limits, NetworkChange, NewBalancer, Operation, Page, Part,
    ProviderId, Result, State, Zone,
};
use capi_provider_runtime::Names;
use fakecloud_sdk as sdk;
use secrecy::ExposeSecret;

use super::convert::{self, classify, unless_not_found};
use super::network::{self, Change};
use super::{Connector, tags};
use crate::api::{self, InfraClusterSpec, InfraMachineSpec};

/// One account, in one region.
pub struct Adapter(pub(super) sdk::Client);

impl Conventions for Adapter {
    type Machine = api::InfraMachine;
    type Cluster = api::InfraCluster;
    type MachineTemplate = api::InfraMachineTemplate;
    type Connector = Connector;
    type Change = Change;

    const NAMES: Names = api::NAMES;

    // EDIT: what your cloud allows one account. Its users have other programs that need a share.
    const LIMITS: Limits = Limits {
        calls_per_second: NonZero::new(500).unwrap(),
        reconciles_at_once: NonZero::new(32).unwrap(),
    };

    const DEFAULT_SCOPE: Option<&str> = Some("region-1");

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

#[async_trait]
impl Cloud for Adapter {
    async fn identity(&self) -> Result<Identity> {
        Ok(convert::identity(self.0.account().await.map_err(classify)?))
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

    async fn launch(&self, launch: &Launch<'_, Self>) -> Result<Created<Instance>> {
        // This cloud may make an instance in two calls, of which the second starts it.
        if let Some(unfinished) = launch.unfinished {
            let started = self
                .0
                .start_instance(&unfinished.id)
                .await
                .map_err(classify)?;
            return Ok(Created::Resource(convert::instance(started)));
        }
        let request = convert::instance_request(launch);
        let created = self.0.create_instance(&launch.key, &request).await;
        Ok(convert::created(
            created.map_err(classify)?,
            convert::instance,
        ))
    }

    async fn operation(&self, id: &str) -> Result<Operation> {
        let operation = unless_not_found(self.0.operation(id).await)?;
        Ok(operation.map_or(Operation::Unknown, convert::operation))
    }

    async fn instance(&self, id: &Id<Instance>) -> Result<Option<Instance>> {
        Ok(unless_not_found(self.0.instance(id).await)?.map(convert::instance))
    }

    async fn instances(&self, filter: Filter<'_>, page: Option<String>) -> Result<Page<Instance>> {
        let tags = tags::of_filter(filter);
        let page = self.0.instances_page(&tags, page.as_deref()).await;
        Ok(convert::page(page.map_err(classify)?, convert::instance))
    }

    async fn update(
        &self,
        instance: &Instance,
        spec: &InfraMachineSpec,
    ) -> Result<Created<Instance>> {
        let set = tags::of_spec(spec);
        let dropped = instance
            .settings
            .keys()
            .filter(|key| !set.contains_key(*key));
        let remove = dropped.cloned().collect();
        let change = sdk::UpdateTags { set, remove };
        let updated = self.0.update_tags(&instance.id, &change).await;
        Ok(Created::Resource(convert::instance(
            updated.map_err(classify)?,
        )))
    }

    async fn terminate(&self, id: &Id<Instance>) -> Result<State> {
        let ending = self.0.terminate_instance(id).await.map_err(classify)?;
        Ok(convert::state(ending.state))
    }

    async fn balancers(&self, filter: Filter<'_>, page: Option<String>) -> Result<Page<Balancer>> {
        let tags = tags::of_filter(filter);
        let page = self.0.load_balancers_page(&tags, page.as_deref()).await;
        Ok(convert::page(page.map_err(classify)?, convert::balancer))
    }

    /// This cloud's balancers find the API server on any port, so `api_server_port` is not needed.
    async fn create_balancer(&self, new: &NewBalancer<'_>) -> Result<Created<Balancer>> {
        let request = convert::balancer_request(new);
        let created = self.0.create_load_balancer(&new.key, &request).await;
        Ok(convert::created(
            created.map_err(classify)?,
            convert::balancer,
        ))
    }

    async fn delete_balancer(&self, balancer: &Balancer) -> Result<()> {
        let deleted = self.0.delete_load_balancer(&balancer.id).await;
        deleted.map(drop).map_err(classify)
    }

    async fn register(&self, balancer: &Balancer, instance: &Id<Instance>) -> Result<()> {
        let changed = self.0.register(&balancer.id, instance).await;
        changed.map(drop).map_err(classify)
    }

    async fn deregister(&self, balancer: &Balancer, instance: &Id<Instance>) -> Result<()> {
        let changed = self.0.deregister(&balancer.id, instance).await;
        changed.map(drop).map_err(classify)
    }

    async fn network(&self, filter: Filter<'_>, page: Option<String>) -> Result<Page<Part>> {
        let tags = tags::of_filter(filter);
        let page = self.0.networks_page(&tags, page.as_deref()).await;
        Ok(convert::page(page.map_err(classify)?, convert::part))
    }

    /// This cloud reads networks only as a list.
    async fn part(&self, named: &NetworkPart) -> Result<Option<Part>> {
        let mut all = self.0.networks(&[]).await.map_err(classify)?.into_iter();
        Ok(all.find(|it| it.id == named.id).map(convert::part))
    }

    async fn change_network(&self, change: &NetworkChange<'_, Change>) -> Result<Created<Part>> {
        let (key, request) = convert::network_request(change);
        let created = self.0.create_network(&key, &request).await;
        Ok(convert::created(created.map_err(classify)?, convert::part))
    }

    async fn remove_part(&self, part: &Part) -> Result<()> {
        unless_not_found(self.0.delete_network(&part.id).await).map(drop)
    }
}

#[test]
fn a_provider_id_reads_back_as_the_instance_that_it_was_made_for() -> anyhow::Result<()> {
    capi_provider_contract::cloud::check_provider_id::<Adapter>(&Instance {
        id: Id::new("i-1"),
        zone: "zone-a".into(),
        ..Instance::default()
    })
}
