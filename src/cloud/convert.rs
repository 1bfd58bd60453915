//! Between the SDK's types and the provider's own.
// EDIT: your SDK's errors and types go here.

use std::time::Duration;

use capi_provider_runtime::account::{Error, ErrorKind, Identity, Page};
use capi_provider_runtime::capi::{Address, AddressKind, Endpoint};
use capi_provider_runtime::launch::{Created, Operation};
use fakecloud_sdk::{self as sdk, Code};
use ipnet::Ipv4Net;
use secrecy::ExposeSecret;
use serde::Serialize;

use super::network::{self, Change};
use super::tags;
use super::types::{Balancer, Id, Instance, Launch, NetworkChange, Part, State};
use crate::api::InfraMachineSpec;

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
        (Code::InvalidParameter, Some("region")) => {
            return Error::new(
                ErrorKind::InvalidSpec,
                format!("spec.region is wrong: {}", refusal.message),
            );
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

pub fn page<Theirs: Serialize, Ours: From<Theirs>>(page: sdk::Page<Theirs>) -> Page<Ours> {
    Page {
        bytes: serde_json::to_vec(&page.items).map_or(0, |json| json.len()),
        items: page.items.into_iter().map(Ours::from).collect(),
        next: page.next_page_token,
    }
}

pub fn created<Theirs, Ours: From<Theirs>>(created: sdk::Created<Theirs>) -> Created<Ours> {
    match created {
        sdk::Created::Now(resource) => Created::Resource(resource.into()),
        sdk::Created::Later { operation } => Created::Operation(operation.id),
    }
}

pub fn operation(operation: sdk::LongOperation) -> Operation {
    match operation.progress {
        sdk::Progress::Pending => Operation::Pending,
        sdk::Progress::Succeeded => Operation::Succeeded,
        sdk::Progress::Failed => Operation::Failed(operation.error.unwrap_or_default()),
        // Only a definite failure may change the key.
        _ => Operation::Unknown,
    }
}

pub fn identity(details: sdk::AccountDetails) -> Identity {
    let window = Duration::from_millis(details.account.consistency_window_ms);
    Identity::new(details.account.id, window)
        .with_operations(Duration::from_millis(details.longest_operation_ms))
}

pub fn instance_request(launch: &Launch<'_>) -> sdk::CreateInstance {
    let mut tags = tags::of_spec(launch.spec);
    tags.extend(tags::of_mark(&launch.mark));
    sdk::CreateInstance {
        name: launch.mark.name.clone(),
        zone: launch.zone.map(Into::into),
        kubernetes_version: launch.kubernetes_version.map(Into::into),
        user_data: sdk::UserData(launch.bootstrap_data.bytes.expose_secret().into()),
        tags,
        ..shape(launch.spec)
    }
}

/// The spec's immutable fields, with their defaults.
pub fn shape(spec: &InfraMachineSpec) -> sdk::CreateInstance {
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

/// The idempotency key and the body of the create that makes this change.
pub fn network_request(request: &NetworkChange<'_, Change>) -> (String, sdk::CreateNetwork) {
    let new = |cidr: &Ipv4Net| {
        sdk::CreateNetwork::new(
            &request.mark.name,
            cidr.to_string(),
            tags::of_mark(&request.mark),
        )
    };
    match request.change {
        Change::CreateNetwork { cidr } => (format!("{}/network", request.key), new(cidr)),
        Change::CreateSubnet {
            network,
            zone,
            cidr,
        } => (
            format!("{}/{zone}", request.key),
            new(cidr).subnet_of(&**network, zone),
        ),
    }
}

impl From<sdk::Network> for Part {
    fn from(theirs: sdk::Network) -> Self {
        Self {
            kind: if theirs.subnet.is_some() {
                network::SUBNET
            } else {
                network::NETWORK
            },
            id: Id::new(theirs.id),
            zone: theirs.subnet.map(|subnet| subnet.zone),
            state: theirs.state.into(),
            mark: tags::to_mark(&theirs.tags),
            details: [(network::CIDR, theirs.cidr)].into(),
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
