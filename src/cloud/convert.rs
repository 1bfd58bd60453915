//! Between the SDK's types and the provider's own.
// EDIT: your SDK's errors and types go here.

use std::time::Duration;

use capi_provider_contract::cloud::{
    Balancer, Created, Error, ErrorKind, Id, Identity, Instance, Launch, NetworkChange,
    NewBalancer, Operation, Page, Part, State,
};
use capi_provider_runtime::capi::{Address, AddressKind, Endpoint};
use fakecloud_sdk::{self as sdk, Code};
use ipnet::Ipv4Net;
use secrecy::ExposeSecret;
use serde::Serialize;

use super::network::{self, Change};
use super::{Adapter, tags};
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

/// `None` only for the cloud's own "no such thing", and never for a proxy's 404.
pub fn unless_not_found<T>(reply: Result<T, sdk::Error>) -> Result<Option<T>, Error> {
    match reply {
        Ok(found) => Ok(Some(found)),
        Err(error) if error.code() == Some(Code::NotFound) => Ok(None),
        Err(error) => Err(classify(error)),
    }
}

pub fn page<Theirs: Serialize, Ours>(
    page: sdk::Page<Theirs>,
    convert: fn(Theirs) -> Ours,
) -> Page<Ours> {
    Page {
        bytes: serde_json::to_vec(&page.items).map_or(0, |json| json.len()),
        items: page.items.into_iter().map(convert).collect(),
        next: page.next_page_token,
    }
}

pub fn created<Theirs, Ours>(
    created: sdk::Created<Theirs>,
    convert: fn(Theirs) -> Ours,
) -> Created<Ours> {
    match created {
        sdk::Created::Now(resource) => Created::Resource(convert(resource)),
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

pub fn identity(account: sdk::Account) -> Identity {
    Identity {
        account: account.id,
        // EDIT: this cloud states both times. If yours does not, allow minutes.
        consistency_window: Duration::from_millis(account.consistency_window_ms),
        longest_operation: Duration::from_millis(account.longest_operation_ms),
    }
}

pub fn instance_request(launch: &Launch<'_, Adapter>) -> sdk::CreateInstance {
    let mut tags = tags::of_spec(launch.spec);
    tags.extend(tags::of_mark(&launch.mark));
    sdk::CreateInstance {
        name: launch.mark.name.clone(),
        zone: launch.zone.map(Into::into),
        network: network_of(launch),
        kubernetes_version: launch.kubernetes_version.map(Into::into),
        user_data: sdk::UserData(launch.bootstrap_data.bytes.expose_secret().into()),
        tags,
        ..shape(launch.spec)
    }
}

pub fn network_of(launch: &Launch<'_, Adapter>) -> Option<String> {
    let network = launch.network.iter().find(|it| it.kind == network::NETWORK);
    network.map(|it| it.id.clone())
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

pub fn balancer_request(new: &NewBalancer<'_>) -> sdk::CreateLoadBalancer {
    let network = new.network.iter().find(|it| it.kind == network::NETWORK);
    sdk::CreateLoadBalancer {
        name: new.mark.name.clone(),
        port: new.port,
        network: network.map(|it| it.id.to_string()),
        tags: tags::of_mark(&new.mark),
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

pub fn part(theirs: sdk::Network) -> Part {
    Part {
        kind: if theirs.subnet.is_some() {
            network::SUBNET
        } else {
            network::NETWORK
        },
        id: Id::new(theirs.id),
        zone: theirs.subnet.map(|subnet| subnet.zone),
        state: state(theirs.state),
        mark: tags::to_mark(&theirs.tags),
        details: [(network::CIDR, theirs.cidr)].into(),
    }
}

pub fn state(state: sdk::State) -> State {
    match state {
        sdk::State::Pending => State::Pending,
        sdk::State::Running => State::Running,
        sdk::State::Stopped => State::Stopped,
        sdk::State::Terminating => State::Terminating,
        sdk::State::Terminated => State::Terminated,
        other => State::Other(other.to_string()),
    }
}

pub fn instance(instance: sdk::Instance) -> Instance {
    let address = |theirs: sdk::Address| Address {
        kind: match theirs.kind {
            sdk::AddressKind::Private => AddressKind::InternalIP,
            sdk::AddressKind::Public => AddressKind::ExternalIP,
        },
        address: theirs.address,
    };
    Instance {
        id: Id::new(instance.id),
        zone: instance.zone,
        state: if instance.never_started {
            State::Unfinished
        } else {
            state(instance.state)
        },
        state_reason: instance.state_reason,
        addresses: instance.addresses.into_iter().map(address).collect(),
        interruptible: instance.spot,
        mark: tags::to_mark(&instance.tags),
        settings: tags::from_spec(&instance.tags),
    }
}

pub fn balancer(balancer: sdk::LoadBalancer) -> Balancer {
    Balancer {
        id: Id::new(balancer.id),
        state: state(balancer.state),
        endpoint: Endpoint {
            host: Some(balancer.host),
            port: Some(balancer.port.into()),
        },
        targets: balancer.targets.into_iter().map(Id::new).collect(),
        mark: tags::to_mark(&balancer.tags),
    }
}
