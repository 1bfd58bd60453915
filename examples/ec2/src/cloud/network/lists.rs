//! The calls that read a network's parts.

use capi_provider_contract::api::NetworkPart;
use capi_provider_contract::cloud::{Filter, Id, Page, Part, Result, State};
use serde::Deserialize;

use super::changes::INTERNET;
use super::{
    ASSOCIATIONS, BALANCER_GROUP, CIDR, GATEWAY, IN_VPC, IS_OPEN, IS_PRIVATE, ROUTE_TABLE,
    SECURITY_GROUP, SUBNET, SUBNETS, VPC,
};
use crate::cloud::query::{Client, Done, List, Request, Weighed};
use crate::cloud::tags::{self, Tag};

/// Each of EC2's types, its list, and that list's filter for an id.
pub const LISTS: [(&str, &str, &str); 5] = [
    (VPC, "DescribeVpcs", "vpc-id"),
    (SUBNET, "DescribeSubnets", "subnet-id"),
    (GATEWAY, "DescribeInternetGateways", "internet-gateway-id"),
    (ROUTE_TABLE, "DescribeRouteTables", "route-table-id"),
    (SECURITY_GROUP, "DescribeSecurityGroups", "group-id"),
];

/// EC2 lists each type apart, so our page token is `TYPE/TOKEN`. Each page is then one request,
/// which the caller's rate limit counts.
pub async fn page(client: &Client, filter: Filter<'_>, page: Option<String>) -> Result<Page<Part>> {
    let (kind, token) = page
        .as_deref()
        .and_then(|it| it.split_once('/'))
        .unwrap_or((VPC, ""));
    let mut lists = LISTS.into_iter().skip_while(|(name, ..)| *name != kind);
    let Some((_, action, _)) = lists.next() else {
        return Ok(Page::last(Vec::new()));
    };
    let token = Some(token).filter(|token| !token.is_empty());
    let Weighed::<Parts> { reply, bytes } = client
        .call_sized(Request::ec2(action).listing(filter, token))
        .await?;
    let next = match reply.next_token.as_deref() {
        Some(token) if !token.is_empty() => Some(format!("{kind}/{token}")),
        _ => lists.next().map(|(kind, ..)| format!("{kind}/")),
    };
    Ok(Page {
        bytes,
        items: reply.parts().collect(),
        next,
    })
}

/// It asks by a filter, for which EC2 answers an unknown id with an empty list, and not with an error.
pub async fn part(client: &Client, named: &NetworkPart) -> Result<Option<Part>> {
    let list = LISTS.iter().find(|(kind, ..)| named.kind.ends_with(kind));
    let Some((_, action, filter)) = list else {
        return Ok(None);
    };
    let request = Request::ec2(action).filter(filter, [&named.id]);
    Ok(client.call::<Parts>(request).await?.parts().next())
}

/// The reply to any of the lists.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Parts {
    #[serde(default, alias = "subnetSet", alias = "securityGroupInfo")]
    #[serde(alias = "internetGatewaySet", alias = "routeTableSet")]
    vpc_set: List<Ec2Part>,
    next_token: Option<String>,
}

impl Parts {
    pub fn parts(self) -> impl Iterator<Item = Part> {
        self.vpc_set.items.into_iter().map(Part::from)
    }
}

/// The fields of all five types. Each has only its own.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Ec2Part {
    vpc_id: String,
    subnet_id: String,
    internet_gateway_id: String,
    route_table_id: String,
    group_id: String,
    group_name: String,
    state: Option<String>,
    availability_zone: Option<String>,
    cidr_block: String,
    attachment_set: List<Link>,
    association_set: List<Link>,
    route_set: List<Link>,
    ip_permissions: List<Done>,
    tag_set: List<Tag>,
}

/// A gateway's attachment, or a table's association or route.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Link {
    vpc_id: String,
    subnet_id: String,
    route_table_association_id: String,
    destination_cidr_block: String,
}

impl From<Ec2Part> for Part {
    fn from(it: Ec2Part) -> Self {
        let group = match it.group_name.starts_with(BALANCER_GROUP) {
            true => BALANCER_GROUP,
            false => SECURITY_GROUP,
        };
        let ids = [
            (SUBNET, &it.subnet_id),
            (GATEWAY, &it.internet_gateway_id),
            (ROUTE_TABLE, &it.route_table_id),
            (group, &it.group_id),
        ];
        let own_id = ids.into_iter().find(|(_, id)| !id.is_empty());
        let (kind, id) = own_id.unwrap_or((VPC, &it.vpc_id));

        let attached = it.attachment_set.items.first().map(|link| &link.vpc_id);
        let associated = |field: fn(&Link) -> &str| {
            Vec::from_iter(it.association_set.items.iter().map(field)).join(" ")
        };
        let mut routes = it.route_set.items.iter();
        let is_open = routes.any(|route| route.destination_cidr_block == INTERNET)
            || !it.ip_permissions.items.is_empty();
        let flag = |is_set| String::from(if is_set { "yes" } else { "" });
        let details = [
            (IN_VPC, attached.unwrap_or(&it.vpc_id).clone()),
            (CIDR, it.cidr_block),
            (SUBNETS, associated(|it| &it.subnet_id)),
            (
                ASSOCIATIONS,
                associated(|it| &it.route_table_association_id),
            ),
            (IS_OPEN, flag(is_open)),
            (IS_PRIVATE, flag(it.group_name == "cluster")),
        ];
        Self {
            kind,
            id: Id::new(id),
            zone: it.availability_zone,
            state: match it.state.as_deref() {
                // `next_change` sees only parts that run, and must see a spare one before the status
                // names it. A part is pending for a moment, and a call that comes too soon is repeated.
                Some("available" | "pending") | None => State::Running,
                Some(other) => State::Other(other.into()),
            },
            mark: tags::to_mark(&it.tag_set),
            details: details.into_iter().filter(|it| !it.1.is_empty()).collect(),
        }
    }
}
