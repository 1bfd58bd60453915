//! A cluster's own network: a VPC, a subnet in each zone, and a security group.
//!
//! This file decides what comes next, and calls nothing. `calls.rs` talks to EC2.

pub mod calls;

use ipnet::Ipv4Net;

use super::types::{Id, Part, Zone};
use crate::api::InfraClusterSpec;

// These are also EC2's own words for the three types.
pub const VPC: &str = "vpc";
pub const SUBNET: &str = "subnet";
pub const SECURITY_GROUP: &str = "security-group";

/// In a part's `details`: the id of the VPC that it is in.
const IN_VPC: &str = "vpc";
/// In a VPC's or a subnet's `details`: its addresses.
const CIDR: &str = "cidr";
/// In a security group's `details`, once it has a rule.
const IS_OPEN: &str = "open";

const DEFAULT_CIDR: &str = "10.0.0.0/16";
/// Each subnet takes a sixteenth of the VPC, which leaves room for zones that open later.
const SUBNET_BITS: u8 = 4;

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    CreateVpc {
        cidr: Ipv4Net,
    },
    CreateSubnet {
        vpc: Id<Part>,
        zone: String,
        cidr: Ipv4Net,
    },
    CreateGroup {
        vpc: Id<Part>,
    },
    /// Lets the machines and the load balancer reach each other.
    OpenGroup {
        group: Id<Part>,
        to: Ipv4Net,
    },
}

pub fn next_change(
    cluster: &InfraClusterSpec,
    zones: &[Zone],
    parts: &[Part],
) -> Result<Option<Change>, String> {
    let of_kind = |kind| parts.iter().filter(move |part| part.kind == kind);
    // A VPC that was adopted keeps its own addresses.
    let existing = of_kind(VPC).find_map(|vpc| vpc.details.get(CIDR));
    let wanted = cluster.vpc.as_ref().and_then(|vpc| vpc.cidr.as_ref());
    let text = existing.or(wanted).map_or(DEFAULT_CIDR, String::as_str);
    let cidr = text
        .parse::<Ipv4Net>()
        .map_err(|_| format!("spec.vpc.cidr {text:?} is no IPv4 CIDR"))?
        .trunc();

    // CreateVpc takes no idempotency key, so a repeat while reads lag makes a second VPC. That one
    // stays empty, since we build in the one that has a part already. It is marked, so it is
    // removed with the cluster. The other creates cannot double: a name or a range is taken.
    let in_use = parts.iter().find_map(|part| part.details.get(IN_VPC));
    let first = of_kind(VPC).map(|vpc| &*vpc.id).min();
    let Some(vpc) = in_use.map(String::as_str).or(first).map(Id::new) else {
        return Ok(Some(Change::CreateVpc { cidr }));
    };

    let has_subnet = |zone: &Zone| of_kind(SUBNET).any(|it| it.zone.as_ref() == Some(&zone.0));
    if let Some(Zone(zone)) = zones.iter().filter(|zone| !has_subnet(zone)).min() {
        let is_taken = |block: &Ipv4Net| {
            of_kind(SUBNET).any(|it| it.details.get(CIDR) == Some(&block.to_string()))
        };
        let mut blocks = cidr
            .subnets(cidr.prefix_len() + SUBNET_BITS)
            .into_iter()
            .flatten();
        let cidr = blocks.find(|block| !is_taken(block)).ok_or(format!(
            "spec.vpc.cidr {text} is too small for a subnet in each zone"
        ))?;
        let zone = zone.clone();
        return Ok(Some(Change::CreateSubnet { vpc, zone, cidr }));
    }

    Ok(match of_kind(SECURITY_GROUP).next() {
        None => Some(Change::CreateGroup { vpc }),
        Some(group) if !group.details.contains_key(IS_OPEN) => Some(Change::OpenGroup {
            group: group.id.clone(),
            to: cidr,
        }),
        Some(_) => None,
    })
}

/// EC2 deletes no VPC that still has something in it.
pub fn next_removal(parts: &[Part]) -> Option<&Part> {
    parts.iter().find(|part| part.kind != VPC).or(parts.first())
}
