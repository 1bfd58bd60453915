//! The calls that list, make and remove a network's parts.

use std::collections::BTreeMap;

use capi_provider_runtime::account::Page;
use serde::Deserialize;

use super::{CIDR, Change, IN_VPC, IS_OPEN, SECURITY_GROUP, SUBNET, VPC};
use crate::cloud::query::{Client, Done, List, Request, Weighed};
use crate::cloud::seam::Result;
use crate::cloud::tags::{self, Tag};
use crate::cloud::{Filter, Id, NetworkChange, Part, State, Zone};

pub const DESCRIBE: [(&str, &str); 3] = [
    (VPC, "DescribeVpcs"),
    (SUBNET, "DescribeSubnets"),
    (SECURITY_GROUP, "DescribeSecurityGroups"),
];

/// EC2 lists each kind apart, so our page token is `KIND/TOKEN`. Each page is then one request,
/// which the caller's rate limit counts.
pub async fn page(client: &Client, filter: Filter<'_>, page: Option<String>) -> Result<Page<Part>> {
    let (kind, token) = page
        .as_deref()
        .and_then(|it| it.split_once('/'))
        .unwrap_or((VPC, ""));
    let mut kinds = DESCRIBE.into_iter().skip_while(|(name, _)| *name != kind);
    let Some((kind, action)) = kinds.next() else {
        return Ok(Page::last(Vec::new()));
    };
    let token = Some(token).filter(|token| !token.is_empty());
    let Weighed::<Parts> { reply, bytes } = client
        .call_sized(Request::ec2(action).listing(filter, token))
        .await?;
    let next = match reply.next_token.as_deref() {
        Some(token) if !token.is_empty() => Some(format!("{kind}/{token}")),
        _ => kinds.next().map(|(kind, _)| format!("{kind}/")),
    };
    Ok(Page {
        bytes,
        items: reply.of_kind(kind),
        next,
    })
}

pub fn change_request(request: &NetworkChange<'_>) -> Request {
    let mark = &request.mark;
    match request.change {
        Change::CreateVpc { cidr } => Request::ec2("CreateVpc")
            .marking(VPC, mark)
            .with("CidrBlock", cidr),
        Change::CreateSubnet { vpc, zone, cidr } => Request::ec2("CreateSubnet")
            .marking(SUBNET, mark)
            .with("VpcId", vpc)
            .with("AvailabilityZone", zone)
            .with("CidrBlock", cidr),
        Change::CreateGroup { vpc } => Request::ec2("CreateSecurityGroup")
            .marking(SECURITY_GROUP, mark)
            .with("VpcId", vpc)
            .with("GroupName", "cluster")
            .with("GroupDescription", "The machines and the load balancer"),
        Change::OpenGroup { group, to } => Request::ec2("AuthorizeSecurityGroupIngress")
            .with("GroupId", group)
            .with("IpPermissions.1.IpProtocol", "-1")
            .with("IpPermissions.1.IpRanges.1.CidrIp", to),
    }
}

pub fn remove_request(part: &Part) -> Request {
    match part.kind {
        VPC => Request::ec2("DeleteVpc").with("VpcId", &part.id),
        SUBNET => Request::ec2("DeleteSubnet").with("SubnetId", &part.id),
        _ => Request::ec2("DeleteSecurityGroup").with("GroupId", &part.id),
    }
}

/// The reply to any of the three lists.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Parts {
    #[serde(default, alias = "subnetSet", alias = "securityGroupInfo")]
    vpc_set: List<Ec2Part>,
    next_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Ec2Part {
    #[serde(default)]
    vpc_id: String,
    #[serde(alias = "groupId")]
    subnet_id: Option<String>,
    state: Option<String>,
    availability_zone: Option<String>,
    cidr_block: Option<String>,
    #[serde(default)]
    ip_permissions: List<Done>,
    #[serde(default)]
    tag_set: List<Tag>,
}

impl Parts {
    pub fn of_kind(self, kind: &'static str) -> Vec<Part> {
        let parts = self.vpc_set.items.into_iter();
        parts.map(|part| part.of_kind(kind)).collect()
    }
}

impl Ec2Part {
    fn of_kind(self, kind: &'static str) -> Part {
        let mut details = BTreeMap::new();
        if kind != VPC {
            details.insert(IN_VPC, self.vpc_id.clone());
        }
        if let Some(cidr) = self.cidr_block {
            details.insert(CIDR, cidr);
        }
        if !self.ip_permissions.items.is_empty() {
            details.insert(IS_OPEN, String::new());
        }
        Part {
            kind,
            id: Id::new(self.subnet_id.unwrap_or(self.vpc_id)),
            zone: self.availability_zone,
            state: match self.state.as_deref() {
                // A security group has no state.
                Some("available") | None => State::Running,
                Some("pending") => State::Pending,
                Some(other) => State::Other(other.into()),
            },
            mark: tags::to_mark(&self.tag_set),
            details,
        }
    }
}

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

/// It leaves out Local Zones and the like, where a classic load balancer cannot go.
pub async fn zones(client: &Client) -> Result<Vec<Zone>> {
    let request = Request::ec2("DescribeAvailabilityZones")
        .with("Filter.1.Name", "zone-type")
        .with("Filter.1.Value.1", "availability-zone");
    let reply: Zones = client.call(request).await?;
    let zones = reply.availability_zone_info.items.into_iter();
    Ok(zones.map(|zone| Zone(zone.zone_name)).collect())
}
