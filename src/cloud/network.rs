//! A cluster's own network at the Acme cloud: one network, and a subnet of it in each zone.
// EDIT: the parts of a network at your cloud. If it has none, delete this file.

use capi_provider_contract::cloud::{Id, Part, Zone};
use ipnet::Ipv4Net;

use crate::api::InfraClusterSpec;

pub const NETWORK: &str = "network";
pub const SUBNET: &str = "subnet";
/// The key of a part's addresses, in its `details`.
pub const CIDR: &str = "cidr";

const DEFAULT_CIDR: &str = "10.0.0.0/16";
/// Each subnet takes a sixteenth of the network, which leaves room for zones that open later.
const SUBNET_BITS: u8 = 4;
/// The cloud's smallest subnet.
const LONGEST_PREFIX: u8 = 28;

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    CreateNetwork {
        cidr: Ipv4Net,
    },
    CreateSubnet {
        network: Id<Part>,
        zone: String,
        cidr: Ipv4Net,
    },
}

pub fn next_change(
    cluster: &InfraClusterSpec,
    zones: &[Zone],
    parts: &[Part],
) -> Result<Option<Change>, String> {
    let network = parts.iter().find(|part| part.kind == NETWORK);
    // A network that was adopted keeps its own addresses.
    let existing = network.and_then(|it| it.details.get(CIDR));
    let wanted = cluster.network.as_ref().and_then(|it| it.cidr.as_ref());
    let text = existing.or(wanted).map_or(DEFAULT_CIDR, String::as_str);
    let cidr: Ipv4Net = text
        .parse()
        .map_err(|_| format!("spec.network.cidr {text:?} is no IPv4 CIDR"))?;
    let too_small = || format!("spec.network.cidr {text} is too small for a subnet in each zone");
    let prefix = cidr.prefix_len() + SUBNET_BITS;
    let mut blocks = cidr
        .subnets(prefix)
        .ok()
        .filter(|_| prefix <= LONGEST_PREFIX)
        .ok_or_else(too_small)?;

    let Some(network) = network else {
        return Ok(Some(Change::CreateNetwork { cidr: cidr.trunc() }));
    };
    // In the same order each time, so that a repeat after a crash asks for the same subnet.
    let lacks_subnet = |zone: &&Zone| !parts.iter().any(|part| part.zone.as_ref() == Some(&zone.0));
    let Some(Zone(zone)) = zones.iter().filter(lacks_subnet).min() else {
        return Ok(None);
    };
    let is_taken = |block: &Ipv4Net| {
        parts
            .iter()
            .any(|part| part.details.get(CIDR) == Some(&block.to_string()))
    };
    Ok(Some(Change::CreateSubnet {
        network: network.id.clone(),
        zone: zone.clone(),
        cidr: blocks
            .find(|block| !is_taken(block))
            .ok_or_else(too_small)?,
    }))
}

/// The cloud deletes no network that still has a subnet.
pub fn next_removal(parts: &[Part]) -> Option<&Part> {
    parts
        .iter()
        .find(|part| part.kind == SUBNET)
        .or(parts.first())
}
