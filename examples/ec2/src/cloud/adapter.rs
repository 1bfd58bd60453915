//! What the plans ask of a cloud, answered for EC2.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use capi_provider_runtime::account::{Error, ErrorKind, Identity, Page};
use capi_provider_runtime::launch::Created;
use parking_lot::Mutex;
use serde::Deserialize;

use super::errors::unless_gone;
use super::instances::{self, Reservation, Reservations};
use super::keys::Credentials;
use super::network::{self, Change, calls};
use super::query::{Client, Done, Request, Weighed};
use super::seam::{Cloud, Connect, Conventions, Result};
use super::types::{
    Balancer, BootstrapData, Capacity, Filter, Id, Instance, Launch, NetworkChange, NewBalancer,
    Part, ProviderId, State, Zone,
};
use super::{balancers, user_data};
use crate::api::{InfraClusterSpec, InfraMachineSpec, NAMES};

pub const EXAMPLES: &str = "Example:
  ec2-manager --cloud-endpoint 'https://{service}.{region}.amazonaws.com' --leader-elect";

/// This cloud's own flags.
#[derive(Clone, Debug, clap::Args)]
pub struct Settings {
    /// The URL of AWS's APIs, in which {service} and {region} are filled in.
    #[arg(long, value_name = "URL")]
    cloud_endpoint: String,

    /// The region of a machine whose Cluster has no Ec2Cluster.
    #[arg(long, value_name = "REGION", default_value = "us-east-1")]
    default_region: String,

    /// How long reads may lag writes. AWS states no bound, and advises to allow five minutes.
    #[arg(long, value_name = "DURATION", default_value = "5m")]
    consistency_window: humantime::Duration,
}

/// The account of each access key that has worked. A key never moves to another account.
type KnownAccounts = Arc<Mutex<HashMap<String, String>>>;

pub struct Connector {
    settings: Settings,
    http: reqwest::Client,
    known_accounts: KnownAccounts,
}

impl Connector {
    pub fn new(settings: &Settings) -> anyhow::Result<Self> {
        let http = reqwest::Client::builder()
            .user_agent(NAMES.user_agent())
            .redirect(reqwest::redirect::Policy::none());
        Ok(Self {
            settings: settings.clone(),
            http: http.build()?,
            known_accounts: KnownAccounts::default(),
        })
    }
}

impl Connect for Connector {
    fn connect(
        &self,
        credentials: &Credentials,
        region: Option<&str>,
        account: Option<&str>,
    ) -> Box<dyn Cloud> {
        Box::new(Adapter {
            unchecked: Client {
                http: self.http.clone(),
                endpoint: self.settings.cloud_endpoint.clone(),
                region: region.unwrap_or(&self.settings.default_region).into(),
                keys: credentials.clone(),
            },
            expected_account: account.map(Into::into),
            known_accounts: self.known_accounts.clone(),
            consistency_window: self.settings.consistency_window.into(),
        })
    }
}

pub struct Adapter {
    /// Use `client`, which checks the account first.
    unchecked: Client,
    expected_account: Option<String>,
    known_accounts: KnownAccounts,
    consistency_window: Duration,
}

impl Conventions for Adapter {
    type Change = Change;

    const HAS_LOAD_BALANCERS: bool = true;

    fn provider_id(_account: &str, _region: Option<&str>, instance: &Instance) -> String {
        format!("aws:///{}/{}", instance.zone, instance.id)
    }

    fn parse_provider_id(text: &str) -> Option<ProviderId> {
        let (_zone, instance) = text.strip_prefix("aws:///")?.split_once('/')?;
        Some(ProviderId {
            instance: Id::new(instance),
            account: None,
        })
    }

    fn scope(cluster: &InfraClusterSpec) -> Option<String> {
        Some(cluster.region.clone())
    }

    fn check_bootstrap_data(data: &BootstrapData) -> std::result::Result<(), String> {
        user_data::encode(data).map(drop)
    }

    fn has_network(cluster: &InfraClusterSpec) -> bool {
        cluster.vpc.is_some()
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

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct CallerReply {
    get_caller_identity_result: Caller,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Caller {
    account: String,
}

impl Adapter {
    async fn ask_for_account(&self) -> Result<String> {
        let reply: CallerReply = self
            .unchecked
            .call(Request::sts("GetCallerIdentity"))
            .await?;
        let account = reply.get_caller_identity_result.account;
        let key = self.unchecked.keys.0.access_key_id();
        self.known_accounts
            .lock()
            .insert(key.into(), account.clone());
        Ok(account)
    }

    /// A request cannot name the account that it is meant for, so we check whose the keys are.
    async fn client(&self) -> Result<&Client> {
        let Some(expected) = &self.expected_account else {
            return Ok(&self.unchecked);
        };
        let key = self.unchecked.keys.0.access_key_id();
        let known = self.known_accounts.lock().get(key).cloned();
        let actual = match known {
            Some(account) => account,
            None => self.ask_for_account().await?,
        };
        if actual != *expected {
            let message = format!("the keys are for the account {actual}, not for {expected}");
            return Err(Error::new(ErrorKind::WrongAccount, message));
        }
        Ok(&self.unchecked)
    }

    async fn send(&self, request: Request) -> Result<()> {
        let Done {} = self.client().await?.call(request).await?;
        Ok(())
    }
}

#[async_trait]
impl Cloud for Adapter {
    async fn identity(&self) -> Result<Identity> {
        self.client().await?;
        Ok(Identity::new(
            self.ask_for_account().await?,
            self.consistency_window,
        ))
    }

    async fn zones(&self) -> Result<Vec<Zone>> {
        calls::zones(self.client().await?).await
    }

    async fn capacity(&self, spec: &InfraMachineSpec) -> Result<Capacity> {
        instances::capacity(self.client().await?, spec).await
    }

    async fn launch(&self, launch: &Launch<'_>) -> Result<Created<Instance>> {
        let request = instances::run_request(launch)?;
        let reply: Reservation = self.client().await?.call(request).await?;
        Ok(reply
            .instances()
            .next()
            .map_or(Created::Accepted, Created::Resource))
    }

    async fn instance(&self, id: &Id<Instance>) -> Result<Option<Instance>> {
        let request = Request::ec2("DescribeInstances").with("InstanceId.1", id);
        match self.client().await?.call::<Reservations>(request).await {
            Ok(reply) => Ok(reply.instances().next()),
            // The code ends in `NotFound` or `Malformed`.
            Err(failure) if failure.code().starts_with("InvalidInstanceID.") => Ok(None),
            Err(failure) => Err(failure.into()),
        }
    }

    async fn instances(&self, filter: Filter<'_>, page: Option<String>) -> Result<Page<Instance>> {
        let request = Request::ec2("DescribeInstances").listing(filter, page.as_deref());
        let Weighed::<Reservations> { reply, bytes } =
            self.client().await?.call_sized(request).await?;
        Ok(Page {
            bytes,
            next: reply.next_token.clone().filter(|token| !token.is_empty()),
            items: reply.instances().collect(),
        })
    }

    async fn terminate(&self, id: &Id<Instance>) -> Result<State> {
        self.send(Request::ec2("TerminateInstances").with("InstanceId.1", id))
            .await?;
        Ok(State::Terminating)
    }

    async fn balancers(&self, _filter: Filter<'_>, page: Option<String>) -> Result<Page<Balancer>> {
        balancers::page(self.client().await?, page).await
    }

    async fn create_balancer(&self, new: &NewBalancer<'_>) -> Result<Created<Balancer>> {
        let zones = match new.network {
            [] => self.zones().await?,
            _ => Vec::new(),
        };
        self.send(balancers::create_request(new, &zones)).await?;
        Ok(Created::Accepted)
    }

    async fn delete_balancer(&self, balancer: &Balancer) -> Result<()> {
        self.send(Request::elb("DeleteLoadBalancer").with("LoadBalancerName", &balancer.id))
            .await
    }

    async fn register(&self, balancer: &Balancer, instance: &Id<Instance>) -> Result<()> {
        let action = "RegisterInstancesWithLoadBalancer";
        self.send(balancers::target_request(action, balancer, instance))
            .await
    }

    async fn deregister(&self, balancer: &Balancer, instance: &Id<Instance>) -> Result<()> {
        let action = "DeregisterInstancesFromLoadBalancer";
        let request = balancers::target_request(action, balancer, instance);
        match self.client().await?.call(request).await {
            Err(failure) if failure.code() == "InvalidInstance" => Ok(()),
            reply => unless_gone(reply),
        }
    }

    async fn network(&self, filter: Filter<'_>, page: Option<String>) -> Result<Page<Part>> {
        calls::page(self.client().await?, filter, page).await
    }

    async fn change_network(&self, change: &NetworkChange<'_, Change>) -> Result<Created<Part>> {
        self.send(calls::change_request(change)).await?;
        Ok(Created::Accepted)
    }

    async fn remove_part(&self, part: &Part) -> Result<()> {
        unless_gone(self.client().await?.call(calls::remove_request(part)).await)
    }
}
