//! [`Cloud`] over the cloud's SDK.
// EDIT: this file is where your cloud's SDK goes.

use std::{collections::BTreeMap, path::Path, time::Duration};

use fakecloud_sdk::{self as sdk, Code};
use k8s_openapi::ByteString;
use secrecy::{ExposeSecret, SecretString};

use super::*;
use crate::capi::{Address, AddressKind, Endpoint};

/// If false, a cluster waits for its user to give an endpoint.
pub const HAS_LOAD_BALANCERS: bool = true;

#[derive(Clone)]
pub struct Credentials(SecretString);

impl Credentials {
    pub fn from_secret(data: &BTreeMap<String, ByteString>) -> anyhow::Result<Self> {
        let token = data
            .get("token")
            .ok_or_else(|| anyhow::anyhow!("it has no key `token`"))?;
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

/// Holds the cloud's address and the connections to it.
pub struct Connector(sdk::Client);

impl Connector {
    pub fn new(endpoint: &str, timeout: Duration) -> anyhow::Result<Self> {
        Ok(Self(sdk::Client::new(endpoint)?.with_timeout(timeout)))
    }

    /// Given an `account`, every call must fail with `WrongAccount` unless the credentials are for that account.
    /// This cloud checks it for us. With one that cannot, ask who the credentials belong to first.
    pub fn connect(&self, credentials: &Credentials, account: Option<&str>) -> Box<dyn Cloud> {
        let client = self.0.clone().with_token(credentials.0.clone());
        Box::new(Adapter(
            account.into_iter().fold(client, sdk::Client::with_account),
        ))
    }
}

/// True if the spec's mutable fields differ from what the instance has.
pub fn needs_update(instance: &Instance, spec: &AcmeMachineSpec) -> bool {
    instance.settings != tags::wanted(spec)
}

struct Adapter(sdk::Client);

#[async_trait]
impl Cloud for Adapter {
    async fn identity(&self) -> Result<Identity> {
        let account = self.0.account().await?;
        Ok(Identity {
            account: account.id,
            consistency_window: Duration::from_millis(account.consistency_window_ms),
        })
    }

    async fn zones(&self) -> Result<Vec<String>> {
        Ok(self.0.catalogue().await?.zones)
    }

    async fn capacity(&self, spec: &AcmeMachineSpec) -> Result<Capacity> {
        let sdk::CreateInstance {
            instance_type,
            disk_gib,
            ..
        } = request(spec);
        let found = self
            .0
            .catalogue()
            .await?
            .instance_types
            .into_iter()
            .find(|found| found.name == instance_type);
        let unknown = || {
            Error::new(
                ErrorKind::InvalidSpec,
                format!("the cloud has no instanceType {instance_type:?}"),
            )
        };
        let sdk::InstanceType {
            cpus,
            memory_mib,
            architecture,
            ..
        } = found.ok_or_else(unknown)?;
        Ok(Capacity {
            cpus,
            memory_mib,
            disk_gib,
            architecture,
        })
    }

    async fn launch(&self, launch: &Launch<'_>) -> Result<Instance> {
        let request = sdk::CreateInstance {
            name: launch.mark.name.clone(),
            zone: launch.zone.map(Into::into),
            kubernetes_version: launch.kubernetes_version.map(Into::into),
            user_data: sdk::UserData(launch.bootstrap_data.expose_secret().into()),
            tags: tags::of_spec(launch.spec)
                .into_iter()
                .chain(tags::of_mark(&launch.mark))
                .collect(),
            ..request(launch.spec)
        };
        Ok(self
            .0
            .create_instance(&launch.mark.key(), &request)
            .await?
            .into())
    }

    async fn instance(&self, id: &str) -> Result<Option<Instance>> {
        match self.0.instance(id).await {
            Err(error) if error.code() == Some(Code::NotFound) => Ok(None),
            found => Ok(Some(found?.into())),
        }
    }

    async fn instances(&self, filter: Filter<'_>) -> Result<Vec<Instance>> {
        // Page by page, since the SDK's form of a whole fleet is several times the size of ours.
        let (tags, mut found, mut token) = (tags::of_filter(filter), Vec::new(), None::<String>);
        loop {
            let page = self.0.instances_page(&tags, token.as_deref()).await?;
            found.extend(page.items.into_iter().map(Instance::from));
            let Some(next) = page.next_page_token else {
                return Ok(found);
            };
            token = Some(next);
        }
    }

    async fn update(&self, instance: &Instance, spec: &AcmeMachineSpec) -> Result<Instance> {
        let set = tags::of_spec(spec);
        let remove = instance
            .settings
            .keys()
            .filter(|key| !set.contains_key(*key))
            .cloned()
            .collect();
        Ok(self
            .0
            .update_tags(&instance.id, &sdk::UpdateTags { set, remove })
            .await?
            .into())
    }

    async fn terminate(&self, id: &str) -> Result<State> {
        Ok(self.0.terminate_instance(id).await?.state.into())
    }

    async fn balancers(&self, filter: Filter<'_>) -> Result<Vec<Balancer>> {
        Ok(self
            .0
            .load_balancers(&tags::of_filter(filter))
            .await?
            .into_iter()
            .map(Balancer::from)
            .collect())
    }

    async fn create_balancer(&self, mark: &Mark, port: Option<u16>) -> Result<Balancer> {
        let request = sdk::CreateLoadBalancer {
            name: mark.name.clone(),
            port,
            tags: tags::of_mark(mark),
        };
        Ok(self
            .0
            .create_load_balancer(&mark.key(), &request)
            .await?
            .into())
    }

    async fn delete_balancer(&self, id: &str) -> Result<Balancer> {
        Ok(self.0.delete_load_balancer(id).await?.into())
    }

    async fn register(&self, balancer: &str, instance: &str) -> Result<Balancer> {
        Ok(self.0.register(balancer, instance).await?.into())
    }

    async fn deregister(&self, balancer: &str, instance: &str) -> Result<Balancer> {
        Ok(self.0.deregister(balancer, instance).await?.into())
    }
}

/// The spec's immutable fields, with their defaults. The pattern names every field, so a new one cannot be missed.
fn request(spec: &AcmeMachineSpec) -> sdk::CreateInstance {
    let AcmeMachineSpec {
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

impl From<sdk::Error> for Error {
    fn from(error: sdk::Error) -> Self {
        let sdk::Error::Api(error) = error else {
            return Self::new(ErrorKind::Unavailable, error.to_string());
        };
        let kind = match (error.code, error.field.as_deref()) {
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
        Self {
            kind,
            message: error.message,
            request_id: Some(error.request_id),
            retry_after: error.retry_after,
        }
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
        let address = |sdk::Address { kind, address }| match kind {
            sdk::AddressKind::Private => Address {
                kind: AddressKind::InternalIP,
                address,
            },
            sdk::AddressKind::Public => Address {
                kind: AddressKind::ExternalIP,
                address,
            },
        };
        Self {
            id: instance.id,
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
            id: balancer.id,
            state: balancer.state.into(),
            endpoint: Endpoint {
                host: Some(balancer.host),
                port: Some(balancer.port.into()),
            },
            targets: balancer.targets,
            mark: tags::to_mark(&balancer.tags),
        }
    }
}
