//! What the plans ask of a cloud, answered for EC2.

use std::collections::{BTreeMap, HashMap};
use std::num::NonZero;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use capi_provider_contract::api::NetworkPart;
use capi_provider_contract::cloud::{
    Balancer, BootstrapData, Capacity, Cloud, CloudAddress, Connect, Conventions, Created, Error,
    ErrorKind, Filter, Id, Identity, Instance, Launch, Limits, NetworkChange, NewBalancer, Page,
    Part, ProviderId, Result, State, Zone,
};
use capi_provider_runtime::Names;
use k8s_openapi::ByteString;
use parking_lot::Mutex;
use serde::Deserialize;

use super::errors::unless_gone;
use super::instances::{self, Reservations};
use super::keys::Credentials;
use super::network::{self, Change, SUBNET, changes, lists};
use super::query::{Client, Request, Weighed};
use super::{balancers, capacity, user_data, zones};
use crate::api::{self, InfraClusterSpec, InfraMachineSpec, NAMES};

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

    /// The instance types of control planes. A zone that lacks one is no failure domain.
    #[arg(
        long,
        value_name = "TYPES",
        value_delimiter = ',',
        default_value = "t3.large"
    )]
    control_plane_types: Vec<String>,

    /// How long reads may lag writes. AWS states no bound, and advises to allow five minutes.
    #[arg(long, value_name = "DURATION", default_value = "5m")]
    consistency_window: humantime::Duration,
}

/// The account of each access key that has worked. A key never moves to another account.
type KnownAccounts = Arc<Mutex<HashMap<String, String>>>;

pub struct Connector {
    settings: Arc<Settings>,
    http: reqwest::Client,
    known_accounts: KnownAccounts,
}

impl Connector {
    pub fn new(settings: &Settings) -> anyhow::Result<Self> {
        anyhow::ensure!(
            !settings.cloud_endpoint.contains('@'),
            "launch records store --cloud-endpoint, so give it no user or password"
        );
        let http = reqwest::Client::builder()
            .user_agent(NAMES.user_agent())
            .redirect(reqwest::redirect::Policy::none());
        Ok(Self {
            settings: Arc::new(settings.clone()),
            http: http.build()?,
            known_accounts: KnownAccounts::default(),
        })
    }
}

impl Connect for Connector {
    type Cloud = Adapter;
    type Credentials = Credentials;

    fn from_secret(data: &BTreeMap<String, ByteString>) -> anyhow::Result<Credentials> {
        Credentials::from_secret(data)
    }

    fn from_file(path: &Path) -> anyhow::Result<Credentials> {
        Credentials::from_file(path)
    }

    fn address(&self) -> CloudAddress<Credentials> {
        CloudAddress::Fixed(self.settings.cloud_endpoint.trim_end_matches('/').into())
    }

    fn connect(
        &self,
        credentials: &Credentials,
        region: Option<&str>,
        account: Option<&str>,
    ) -> Adapter {
        Adapter {
            unchecked: Client {
                http: self.http.clone(),
                endpoint: self.settings.cloud_endpoint.clone(),
                region: region.unwrap_or(&self.settings.default_region).into(),
                keys: credentials.clone(),
            },
            expected_account: account.map(Into::into),
            known_accounts: self.known_accounts.clone(),
            settings: self.settings.clone(),
        }
    }
}

pub struct Adapter {
    /// Use `client`, which checks the account first.
    unchecked: Client,
    expected_account: Option<String>,
    known_accounts: KnownAccounts,
    settings: Arc<Settings>,
}

impl Conventions for Adapter {
    type Machine = api::InfraMachine;
    type Cluster = api::InfraCluster;
    type MachineTemplate = api::InfraMachineTemplate;
    type Connector = Connector;
    type Change = Change;

    const NAMES: Names = NAMES;

    // AWS throttles each account, and its other programs need a share.
    const LIMITS: Limits = Limits {
        calls_per_second: NonZero::new(10).unwrap(),
        reconciles_at_once: NonZero::new(4).unwrap(),
    };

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

    /// In the default VPC, a cluster gets security groups only along with a load balancer. One that has
    /// an endpoint and no parts is wired up around the default group, so its machines must stay in that.
    fn has_network(cluster: &InfraClusterSpec) -> bool {
        let endpoint = cluster.control_plane_endpoint.as_ref();
        let has_host = endpoint.is_some_and(|it| it.has_host());
        cluster.vpc.is_some() || (!has_host && cluster.load_balancer != Some(false))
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
        Ok(self.client().await?.send(request).await?)
    }
}

#[async_trait]
impl Cloud for Adapter {
    async fn identity(&self) -> Result<Identity> {
        self.client().await?;
        Ok(Identity {
            account: self.ask_for_account().await?,
            consistency_window: self.settings.consistency_window.into(),
            // No create of ours is answered with an operation.
            longest_operation: Duration::ZERO,
        })
    }

    async fn zones(&self) -> Result<Vec<Zone>> {
        zones::with_types(self.client().await?, &self.settings.control_plane_types).await
    }

    async fn capacity(&self, spec: &InfraMachineSpec) -> Result<Capacity> {
        capacity::of(self.client().await?, spec).await
    }

    async fn launch(&self, launch: &Launch<'_, Self>) -> Result<Created<Instance>> {
        instances::launch(self.client().await?, launch).await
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
        let client = self.client().await?;
        let balancer = match (new.unfinished, network::find(new.network, SUBNET)) {
            (None, Some(_)) => balancers::create(client, new, &[]).await?,
            (None, None) => balancers::create(client, new, &self.zones().await?).await?,
            (Some(made), _) => balancers::finish(client, new, made).await?,
        };
        Ok(Created::Resource(balancer))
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
        match self.client().await?.send(request).await {
            Err(failure) if failure.code() == "InvalidInstance" => Ok(()),
            reply => unless_gone(reply),
        }
    }

    async fn network(&self, filter: Filter<'_>, page: Option<String>) -> Result<Page<Part>> {
        lists::page(self.client().await?, filter, page).await
    }

    async fn part(&self, named: &NetworkPart) -> Result<Option<Part>> {
        lists::part(self.client().await?, named).await
    }

    async fn change_network(&self, change: &NetworkChange<'_, Change>) -> Result<Created<Part>> {
        changes::make(self.client().await?, change).await
    }

    async fn remove_part(&self, part: &Part) -> Result<()> {
        changes::remove(self.client().await?, part).await
    }
}

#[test]
fn a_provider_id_reads_back_as_the_instance_that_it_was_made_for() -> anyhow::Result<()> {
    capi_provider_contract::cloud::check_provider_id::<Adapter>(&Instance {
        id: Id::new("i-1"),
        zone: "us-east-1a".into(),
        ..Instance::default()
    })
}
