//! The Acme cloud, through its SDK.
// EDIT: this file is where your cloud's SDK goes.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use async_trait::async_trait;
use capi_provider_runtime::account::{Error, ErrorKind, Identity, Page};
use capi_provider_runtime::capi::{Address, AddressKind, Endpoint};
use capi_provider_runtime::launch::Created;
use fakecloud_sdk::{self as sdk, Code};
use k8s_openapi::ByteString;
use secrecy::{ExposeSecret, SecretString};

use super::seam::{Cloud, Connect, Conventions, Result};
use super::tags;
use super::types::{
    Balancer, BootstrapData, Capacity, Filter, Id, Instance, Launch, NewBalancer, ProviderId,
    State, Zone,
};
use crate::api::{InfraMachineSpec, NAMES};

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
        _scope: Option<&str>,
        account: Option<&str>,
    ) -> Box<dyn Cloud> {
        let mut client = self.0.clone().with_token(credentials.0.clone());
        // This cloud checks the account for us. With one that cannot, ask who the credentials
        // belong to before you report that anything is not found.
        if let Some(account) = account {
            client = client.with_account(account);
        }
        Box::new(Adapter(client))
    }
}

pub struct Adapter(sdk::Client);

impl Conventions for Adapter {
    type Change = Infallible;

    const HAS_LOAD_BALANCERS: bool = true;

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
}

#[async_trait]
impl Cloud for Adapter {
    async fn identity(&self) -> Result<Identity> {
        let account = self.0.account().await.map_err(classify)?;
        let window = Duration::from_millis(account.consistency_window_ms);
        Ok(Identity::new(account.id, window))
    }

    async fn zones(&self) -> Result<Vec<Zone>> {
        let catalogue = self.0.catalogue().await.map_err(classify)?;
        Ok(catalogue.zones.into_iter().map(Zone).collect())
    }

    async fn capacity(&self, spec: &InfraMachineSpec) -> Result<Capacity> {
        let wanted = request(spec);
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
        let mut tags = tags::of_spec(launch.spec);
        tags.extend(tags::of_mark(&launch.mark));
        let request = sdk::CreateInstance {
            name: launch.mark.name.clone(),
            zone: launch.zone.map(Into::into),
            kubernetes_version: launch.kubernetes_version.map(Into::into),
            user_data: sdk::UserData(launch.bootstrap_data.bytes.expose_secret().into()),
            tags,
            ..request(launch.spec)
        };
        let created = self
            .0
            .create_instance(&launch.key, &request)
            .await
            .map_err(classify)?;
        Ok(Created::Resource(created.into()))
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
        Ok(convert_page(page))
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
        Ok(convert_page(page))
    }

    /// This cloud's balancers find the API server on any port, so `api_server_port` is not needed.
    async fn create_balancer(&self, new: &NewBalancer<'_>) -> Result<Created<Balancer>> {
        let request = sdk::CreateLoadBalancer {
            name: new.mark.name.clone(),
            port: new.port,
            tags: tags::of_mark(&new.mark),
        };
        let created = self
            .0
            .create_load_balancer(&new.key, &request)
            .await
            .map_err(classify)?;
        Ok(Created::Resource(created.into()))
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
}

/// The spec's immutable fields, with their defaults.
fn request(spec: &InfraMachineSpec) -> sdk::CreateInstance {
    // The pattern names every field, so that a new one cannot be missed.
    let InfraMachineSpec {
        provider_id: _,
        instance_type,
        image,
        disk_gib,
        public_ip,
        spot,
        tags: _,
    } = spec;
    sdk::CreateInstance {
        instance_type: instance_type.as_deref().unwrap_or("small").into(),
        image: image.as_deref().unwrap_or("acme-linux").into(),
        disk_gib: disk_gib.unwrap_or(20).try_into().unwrap_or(0),
        public_ip: public_ip.unwrap_or(false),
        spot: spot.unwrap_or(false),
        ..Default::default()
    }
}

/// Sorts the SDK's errors by what the caller should do.
pub fn classify(error: sdk::Error) -> Error {
    let sdk::Error::Api(refusal) = error else {
        let mut error = Error::new(ErrorKind::Unavailable, error.to_string());
        error.advice = Some("If this lasts, check the cloud and --cloud-endpoint");
        return error;
    };
    let kind = match (refusal.code, refusal.field.as_deref()) {
        (Code::InvalidParameter, Some("instanceType" | "image" | "diskGiB")) => {
            ErrorKind::InvalidSpec
        }
        (Code::InvalidParameter, Some("zone")) => ErrorKind::UnknownZone,
        (Code::IdempotencyConflict, _) => ErrorKind::AlreadyExists,
        (Code::Unauthorized, _) => ErrorKind::Unauthorized,
        (Code::WrongAccount, _) => ErrorKind::WrongAccount,
        (Code::QuotaExceeded, _) => ErrorKind::QuotaExceeded,
        (Code::ZoneOutOfCapacity, _) => ErrorKind::NoCapacity,
        (Code::PortInUse, _) => ErrorKind::PortInUse,
        (Code::RateLimited, _) => ErrorKind::Throttled,
        (code, _) if code.status() < 500 => ErrorKind::Refused,
        _ => ErrorKind::Unavailable,
    };
    let mut error = Error::new(kind, refusal.message);
    error.request_id = Some(refusal.request_id);
    error.retry_after = refusal.retry_after;
    if kind == ErrorKind::Unauthorized {
        error.advice = Some("Put a valid token there");
    }
    error
}

pub fn convert_page<Theirs, Ours: From<Theirs>>(page: sdk::Page<Theirs>) -> Page<Ours> {
    Page {
        items: page.items.into_iter().map(Ours::from).collect(),
        next: page.next_page_token,
    }
}

impl From<sdk::State> for State {
    fn from(state: sdk::State) -> Self {
        match state {
            sdk::State::Pending => Self::Pending,
            sdk::State::Running => Self::Running,
            sdk::State::Stopped => Self::Stopped,
            sdk::State::Terminating => Self::Terminating,
            sdk::State::Terminated => Self::Terminated,
            other => Self::Other(other.to_string()),
        }
    }
}

impl From<sdk::Instance> for Instance {
    fn from(instance: sdk::Instance) -> Self {
        let address = |theirs: sdk::Address| Address {
            kind: match theirs.kind {
                sdk::AddressKind::Private => AddressKind::InternalIP,
                sdk::AddressKind::Public => AddressKind::ExternalIP,
            },
            address: theirs.address,
        };
        Self {
            id: Id::new(instance.id),
            zone: instance.zone,
            state: instance.state.into(),
            state_reason: instance.state_reason,
            addresses: instance.addresses.into_iter().map(address).collect(),
            interruptible: instance.spot,
            mark: tags::to_mark(&instance.tags),
            settings: tags::from_spec(&instance.tags),
        }
    }
}

impl From<sdk::LoadBalancer> for Balancer {
    fn from(balancer: sdk::LoadBalancer) -> Self {
        Self {
            id: Id::new(balancer.id),
            state: balancer.state.into(),
            endpoint: Endpoint {
                host: Some(balancer.host),
                port: Some(balancer.port.into()),
            },
            targets: balancer.targets.into_iter().map(Id::new).collect(),
            mark: tags::to_mark(&balancer.tags),
        }
    }
}
