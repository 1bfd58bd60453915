//! The calls that make and remove a network's parts.

use capi_provider_contract::cloud::{Created, NetworkChange, Part, Result, State};
use serde::Deserialize;

use super::lists::Ec2Part;
use super::{
    ASSOCIATIONS, Change, GATEWAY, ROUTE_TABLE, SECURITY_GROUP, SUBNET, VPC, vpc_of, words,
};
use crate::cloud::errors::unless_gone;
use crate::cloud::query::{Client, Request, digest};

pub const INTERNET: &str = "0.0.0.0/0";

#[derive(Deserialize)]
struct Reply {
    #[serde(alias = "subnet", alias = "internetGateway", alias = "routeTable")]
    vpc: Option<Ec2Part>,
}

/// It gives back the new part if the reply has it. The plan then knows of that while reads lag, and
/// does not ask for another.
pub async fn make(client: &Client, asked: &NetworkChange<'_, Change>) -> Result<Created<Part>> {
    let create = |action, kind| Request::ec2(action).marking(&[kind], &asked.mark);
    let request = match asked.change {
        Change::CreateVpc(cidr) => create("CreateVpc", VPC).with("CidrBlock", cidr),
        Change::CreateSubnet { vpc, zone, cidr } => create("CreateSubnet", SUBNET)
            .with("VpcId", vpc)
            .with("AvailabilityZone", zone)
            .with("CidrBlock", cidr),
        Change::CreateGateway => create("CreateInternetGateway", GATEWAY),
        Change::AttachGateway { gateway, vpc } => Request::ec2("AttachInternetGateway")
            .with("InternetGatewayId", gateway)
            .with("VpcId", vpc),
        Change::CreateTable(vpc) => create("CreateRouteTable", ROUTE_TABLE)
            .with("ClientToken", digest(&format!("{}/{vpc}", asked.key)))
            .with("VpcId", vpc),
        Change::RouteToInternet { table, gateway } => Request::ec2("CreateRoute")
            .with("RouteTableId", table)
            .with("DestinationCidrBlock", INTERNET)
            .with("GatewayId", gateway),
        Change::UseTable { table, subnet } => Request::ec2("AssociateRouteTable")
            .with("RouteTableId", table)
            .with("SubnetId", subnet),
        // A name is unique in its VPC, which other clusters may share.
        Change::CreateGroup { kind, vpc } => create("CreateSecurityGroup", SECURITY_GROUP)
            .with("GroupName", format!("{kind}-{}", digest(&asked.key)))
            .with("GroupDescription", "Made by Cluster API")
            .with_some("VpcId", vpc.as_ref()),
        Change::OpenGroup(group) => Request::ec2("AuthorizeSecurityGroupIngress")
            .with("GroupId", group)
            .with("IpPermissions.1.IpProtocol", "-1")
            .with("IpPermissions.1.Groups.1.GroupId", group),
        Change::Discard(spare) => {
            remove(client, spare).await?;
            return Ok(Created::Resource(Part {
                state: State::Terminated,
                ..spare.clone()
            }));
        }
    };
    let Reply { vpc: made } = client.call(request).await?;
    Ok(made.map_or(Created::Accepted, |made| {
        Created::Resource(Part {
            mark: Some(asked.mark.clone()),
            ..made.into()
        })
    }))
}

pub async fn remove(client: &Client, part: &Part) -> Result<()> {
    for association in words(part, ASSOCIATIONS) {
        let request = Request::ec2("DisassociateRouteTable").with("AssociationId", association);
        unless_gone(client.send(request).await)?;
    }
    if let (GATEWAY, Some(vpc)) = (part.kind, vpc_of(part)) {
        let request = Request::ec2("DetachInternetGateway")
            .with("InternetGatewayId", &part.id)
            .with("VpcId", vpc);
        unless_gone(client.send(request).await)?;
    }
    let (action, field) = match part.kind {
        VPC => ("DeleteVpc", "VpcId"),
        SUBNET => ("DeleteSubnet", "SubnetId"),
        GATEWAY => ("DeleteInternetGateway", "InternetGatewayId"),
        ROUTE_TABLE => ("DeleteRouteTable", "RouteTableId"),
        _ => ("DeleteSecurityGroup", "GroupId"),
    };
    let request = Request::ec2(action).with(field, &part.id);
    unless_gone(client.send(request).await)
}
