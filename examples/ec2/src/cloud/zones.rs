//! Zones, and the instance types that each has. Few types are in every zone of a region.

use std::collections::BTreeSet;

use capi_provider_contract::cloud::{Error, ErrorKind, Result, Zone};
use serde::Deserialize;

use super::query::{Client, List, Request};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Zones {
    availability_zone_info: List<Ec2Zone>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Ec2Zone {
    zone_name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Offerings {
    #[serde(default)]
    instance_type_offering_set: List<Offering>,
}

#[derive(Deserialize)]
struct Offering {
    location: String,
}

/// Cluster API puts a control-plane machine in any zone that we offer, and never tries another. So
/// these are the zones that have all of the types, not counting a type that the whole region lacks.
pub async fn with_types(client: &Client, types: &[String]) -> Result<Vec<Zone>> {
    // A classic load balancer cannot go in Local Zones and the like.
    let request = Request::ec2("DescribeAvailabilityZones");
    let request = request.filter("zone-type", ["availability-zone"]);
    let reply: Zones = client.call(request).await?;
    let mut zones = reply.availability_zone_info.items;
    for instance_type in types {
        let having = with_type(client, instance_type).await?;
        zones.retain(|zone| having.is_empty() || having.contains(&zone.zone_name));
    }
    if zones.is_empty() {
        let message = format!("no zone has all of {}", types.join(", "));
        let mut error = Error::new(ErrorKind::Refused, message);
        error.advice = Some("Change the manager's --control-plane-types");
        return Err(error);
    }
    Ok(zones.into_iter().map(|it| Zone(it.zone_name)).collect())
}

pub async fn with_type(client: &Client, instance_type: &str) -> Result<BTreeSet<String>> {
    let request = Request::ec2("DescribeInstanceTypeOfferings")
        .with("LocationType", "availability-zone")
        .filter("instance-type", [instance_type]);
    let reply: Offerings = client.call(request).await?;
    let offerings = reply.instance_type_offering_set.items.into_iter();
    Ok(offerings.map(|it| it.location).collect())
}
