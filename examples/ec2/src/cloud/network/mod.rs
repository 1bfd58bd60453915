//! A cluster's network. With `spec.vpc` it is a VPC, a public subnet in each zone, and two security
//! groups. Without, it is only the groups, in the region's default VPC.
//!
//! This file decides what comes next, and calls nothing. `lists.rs` and `changes.rs` talk to EC2.

pub mod changes;
pub mod lists;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;

use capi_provider_contract::cloud::{Id, Part, Zone};
use ipnet::Ipv4Net;

use crate::api::InfraClusterSpec;

// The kinds of part. All but the last are also EC2's own words.
pub const VPC: &str = "vpc";
pub const GATEWAY: &str = "internet-gateway";
pub const ROUTE_TABLE: &str = "route-table";
pub const SUBNET: &str = "subnet";
/// The machines' group.
pub const SECURITY_GROUP: &str = "security-group";
pub const BALANCER_GROUP: &str = "balancer-security-group";

/// EC2 deletes nothing that another part still refers to.
const REMOVAL_ORDER: [&str; 6] = [
    SECURITY_GROUP,
    BALANCER_GROUP,
    ROUTE_TABLE,
    GATEWAY,
    SUBNET,
    VPC,
];

// The keys of a part's `details`.
/// The VPC that it is, is in, or is attached to.
const IN_VPC: &str = "vpc";
/// A VPC's or a subnet's addresses.
const CIDR: &str = "cidr";
/// A route table has a route to the internet, or a group has a rule.
const IS_OPEN: &str = "open";
/// The subnets that use a route table, and the ids of those associations, with spaces between.
const SUBNETS: &str = "subnets";
const ASSOCIATIONS: &str = "associations";
/// The group is that of a network from version 0.1.0, which has no way in or out but what its owner
/// has added. Our routes would replace theirs, and put the machines on the internet, so it gets none.
const IS_PRIVATE: &str = "private";

const DEFAULT_CIDR: &str = "10.0.0.0/16";
/// Each subnet takes a sixteenth of the VPC, which leaves room for zones that open later.
const SUBNET_BITS: u8 = 4;

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    CreateVpc(Ipv4Net),
    CreateSubnet {
        vpc: Id<Part>,
        zone: String,
        cidr: Ipv4Net,
    },
    CreateGateway,
    AttachGateway {
        gateway: Id<Part>,
        vpc: Id<Part>,
    },
    CreateTable(Id<Part>),
    RouteToInternet {
        table: Id<Part>,
        gateway: Id<Part>,
    },
    UseTable {
        table: Id<Part>,
        subnet: Id<Part>,
    },
    /// With no `vpc`, it goes in the default one.
    CreateGroup {
        kind: &'static str,
        vpc: Option<Id<Part>>,
    },
    /// Lets the machines reach each other on every port, since each network plugin has its own.
    OpenGroup(Id<Part>),
    /// Removes a part that was made twice.
    Discard(Part),
}

pub fn next_change(
    cluster: &InfraClusterSpec,
    zones: &[Zone],
    parts: &[Part],
) -> Result<Option<Change>, String> {
    // What a cluster has adopted counts for more than what its spec asks for.
    let Some(vpc) = chosen_vpc(parts) else {
        if cluster.vpc.is_some() && find(parts, SECURITY_GROUP).is_none() {
            return Ok(Some(Change::CreateVpc(cidr(cluster, parts)?)));
        }
        return Ok(next_group(None, parts));
    };
    let is_private = parts.iter().any(|it| it.details.contains_key(IS_PRIVATE));
    if !is_private && let Some(spare) = next_removal(&spares(&vpc, parts)) {
        return Ok(Some(Change::Discard(spare.clone())));
    }
    if let Some(subnet) = next_subnet(&vpc, cidr(cluster, parts)?, zones, parts)? {
        return Ok(Some(subnet));
    }
    if is_private {
        return Ok(open_group(parts));
    }
    Ok(next_route(&vpc, parts).or_else(|| next_group(Some(vpc), parts)))
}

pub fn next_removal(parts: &[Part]) -> Option<&Part> {
    REMOVAL_ORDER.iter().find_map(|kind| find(parts, kind))
}

pub fn find<'a>(parts: &'a [Part], kind: &str) -> Option<&'a Part> {
    parts.iter().find(|part| part.kind == kind)
}

/// The creates of a VPC and of a gateway take no idempotency key. If a reply is lost while reads lag,
/// the repeat makes a second one, and we may even have built in the first before it shows. So we go
/// on in the VPC that has most in it, and discard the rest.
fn chosen_vpc(parts: &[Part]) -> Option<Id<Part>> {
    let contents = |vpc| parts.iter().filter(move |it| vpc_of(it) == Some(vpc));
    // A group alone may be in the default VPC, which is not ours to build in.
    let others = parts.iter().filter(|it| !it.kind.ends_with(SECURITY_GROUP));
    let vpcs = others.filter_map(vpc_of);
    vpcs.max_by_key(|vpc| (contents(*vpc).count(), Reverse(*vpc)))
        .map(Id::new)
}

/// The parts in any other VPC, and those that have a twin which has come further.
fn spares(vpc: &str, parts: &[Part]) -> Vec<Part> {
    let is_elsewhere = |part: &Part| vpc_of(part).is_some_and(|other| other != vpc);
    let progress = |part: &Part| (part.details.len(), Reverse(part.id.to_string()));
    let has_better_twin = |part: &Part| {
        let here = parts.iter().filter(|it| !is_elsewhere(it));
        let mut twins = here.filter(|it| it.kind == part.kind && it.zone == part.zone);
        twins.any(|twin| progress(twin) > progress(part))
    };
    let is_spare = |part: &&Part| is_elsewhere(part) || has_better_twin(part);
    parts.iter().filter(is_spare).cloned().collect()
}

fn next_subnet(
    vpc: &Id<Part>,
    range: Ipv4Net,
    zones: &[Zone],
    parts: &[Part],
) -> Result<Option<Change>, String> {
    let subnets = || parts.iter().filter(|part| part.kind == SUBNET);
    let has_subnet = |zone: &Zone| subnets().any(|it| it.zone.as_ref() == Some(&zone.0));
    let Some(Zone(zone)) = zones.iter().filter(|zone| !has_subnet(zone)).min() else {
        return Ok(None);
    };
    // A repeat asks for the same block, which EC2 refuses, so this create cannot double.
    let is_taken = |block: String| subnets().any(|it| it.details.get(CIDR) == Some(&block));
    let blocks = range.subnets(range.prefix_len() + SUBNET_BITS);
    let mut blocks = blocks.into_iter().flatten();
    let free = blocks.find(|block| !is_taken(block.to_string()));
    let cidr = free.ok_or(format!(
        "spec.vpc.cidr {range} is too small for a subnet in each zone"
    ))?;
    let (vpc, zone) = (vpc.clone(), zone.clone());
    Ok(Some(Change::CreateSubnet { vpc, zone, cidr }))
}

/// The way in for the load balancer, and the way out for machines that pull images.
fn next_route(vpc: &Id<Part>, parts: &[Part]) -> Option<Change> {
    let Some(gateway) = find(parts, GATEWAY) else {
        return Some(Change::CreateGateway);
    };
    if vpc_of(gateway).is_none() {
        let (gateway, vpc) = (gateway.id.clone(), vpc.clone());
        return Some(Change::AttachGateway { gateway, vpc });
    }
    let Some(table) = find(parts, ROUTE_TABLE) else {
        return Some(Change::CreateTable(vpc.clone()));
    };
    if !table.details.contains_key(IS_OPEN) {
        let (table, gateway) = (table.id.clone(), gateway.id.clone());
        return Some(Change::RouteToInternet { table, gateway });
    }
    let mut subnets = parts.iter().filter(|part| part.kind == SUBNET);
    let subnet = subnets.find(|it| !words(table, SUBNETS).any(|id| *id == *it.id))?;
    let (table, subnet) = (table.id.clone(), subnet.id.clone());
    Some(Change::UseTable { table, subnet })
}

/// The rules for the API server's port come with the load balancer, which alone knows the port.
fn next_group(vpc: Option<Id<Part>>, parts: &[Part]) -> Option<Change> {
    let mut kinds = [SECURITY_GROUP, BALANCER_GROUP].into_iter();
    match kinds.find(|kind| find(parts, kind).is_none()) {
        Some(kind) => Some(Change::CreateGroup { kind, vpc }),
        None => open_group(parts),
    }
}

fn open_group(parts: &[Part]) -> Option<Change> {
    let group = find(parts, SECURITY_GROUP)?;
    (!group.details.contains_key(IS_OPEN)).then(|| Change::OpenGroup(group.id.clone()))
}

/// A VPC that was adopted keeps its own addresses.
fn cidr(cluster: &InfraClusterSpec, parts: &[Part]) -> Result<Ipv4Net, String> {
    let existing = find(parts, VPC).and_then(|vpc| vpc.details.get(CIDR));
    let wanted = cluster.vpc.as_ref().and_then(|vpc| vpc.cidr.as_ref());
    let text = existing.or(wanted).map_or(DEFAULT_CIDR, String::as_str);
    let parsed = text.parse().as_ref().map(Ipv4Net::trunc).ok();
    parsed.ok_or(format!("spec.vpc.cidr {text:?} is no IPv4 CIDR"))
}

fn vpc_of(part: &Part) -> Option<&str> {
    part.details.get(IN_VPC).map(String::as_str)
}

fn words<'a>(part: &'a Part, key: &str) -> impl Iterator<Item = &'a str> {
    let text = part.details.get(key).map_or("", String::as_str);
    text.split_whitespace()
}
