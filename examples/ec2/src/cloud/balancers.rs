//! Classic load balancers. One proxies each connection, so a control-plane machine can reach itself
//! through it, which kubeadm needs.

use capi_provider_contract::cloud::{Balancer, Id, NewBalancer, Page, Result, State, Zone};
use capi_provider_runtime::capi::Endpoint;
use serde::Deserialize;

use super::network::changes::INTERNET;
use super::network::{BALANCER_GROUP, SECURITY_GROUP, SUBNET, find};
use super::query::{Client, List, Request, Weighed, digest};
use super::tags::{self, Tag};

const API_SERVER_PORT: u16 = 6443;
/// One call gives the tags of at most this many.
const PAGE_SIZE: usize = 20;
/// A balancer has this tag from its create until `finish` is done, so a crash between cannot hide that.
const UNFINISHED: &str = "capi.ec2/unfinished";

/// `zones` is for a cluster in the default VPC, which has no subnets of its own.
pub async fn create(client: &Client, new: &NewBalancer<'_>, zones: &[Zone]) -> Result<Balancer> {
    // This create takes no idempotency key, but a name is unique, and has up to 32 characters.
    let name = format!("capi-{:.27}", digest(&new.key));
    let port = new.port.unwrap_or(API_SERVER_PORT);
    let subnets = new.network.iter().filter(|part| part.kind == SUBNET);
    // Only a private network has no group for it.
    let (scheme, group) = match find(new.network, BALANCER_GROUP) {
        Some(group) => ("internet-facing", Some(group)),
        None => ("internal", find(new.network, SECURITY_GROUP)),
    };
    let request = Request::elb("CreateLoadBalancer")
        .with("LoadBalancerName", &name)
        .with_tags("Tags.member", &new.mark, Some(UNFINISHED))
        .with("Scheme", scheme)
        .with("Listeners.member.1.Protocol", "TCP")
        .with("Listeners.member.1.LoadBalancerPort", port)
        .with("Listeners.member.1.InstancePort", target_port(new))
        .with_each("AvailabilityZones.member.#", zones.iter().map(|it| &it.0))
        .with_each("Subnets.member.#", subnets.map(|it| &it.id))
        .with_some("SecurityGroups.member.1", group.map(|it| &it.id));
    let Reply::<Named> { result } = client.call(request).await?;
    Ok(Balancer {
        id: Id::new(name),
        state: State::Unfinished,
        endpoint: Endpoint {
            host: Some(result.dns_name),
            port: Some(port.into()),
        },
        targets: Vec::new(),
        mark: Some(new.mark.clone()),
    })
}

/// Does what the create cannot. Each call is safe to repeat.
pub async fn finish(client: &Client, new: &NewBalancer<'_>, made: &Balancer) -> Result<Balancer> {
    let groups = [BALANCER_GROUP, SECURITY_GROUP].map(|kind| find(new.network, kind));
    if let ([Some(own), Some(machines)], Some(port)) = (groups, made.endpoint.port) {
        // The machines too come from the internet: the balancer's name has only public addresses.
        admit(client, &own.id, port, "IpRanges.1.CidrIp", INTERNET).await?;
        let port = target_port(new).into();
        admit(client, &machines.id, port, "Groups.1.GroupId", &own.id).await?;
    }

    let change = |action| Request::elb(action).with("LoadBalancerName", &made.id);
    // By default a machine gets traffic only after five minutes, and kubeadm gives up after four.
    // The check is TCP, because its TLS has no cipher in common with Kubernetes 1.30 or later.
    let health = change("ConfigureHealthCheck")
        .with("HealthCheck.Target", format!("TCP:{}", target_port(new)))
        .with("HealthCheck.Interval", 10)
        .with("HealthCheck.Timeout", 5)
        .with("HealthCheck.HealthyThreshold", 2)
        .with("HealthCheck.UnhealthyThreshold", 2);
    client.send(health).await?;
    // Most zones have no control-plane machine, and a watch or a shell is often quiet for a minute.
    let attributes = change("ModifyLoadBalancerAttributes")
        .with(
            "LoadBalancerAttributes.CrossZoneLoadBalancing.Enabled",
            true,
        )
        .with("LoadBalancerAttributes.ConnectionSettings.IdleTimeout", 600);
    client.send(attributes).await?;

    let finished = Request::elb("RemoveTags")
        .with("LoadBalancerNames.member.1", &made.id)
        .with("Tags.member.1.Key", UNFINISHED);
    client.send(finished).await?;
    Ok(Balancer {
        state: State::Running,
        ..made.clone()
    })
}

fn target_port(new: &NewBalancer<'_>) -> u16 {
    new.api_server_port.unwrap_or(API_SERVER_PORT)
}

async fn admit(client: &Client, group: &str, port: i32, field: &str, source: &str) -> Result<()> {
    let request = Request::ec2("AuthorizeSecurityGroupIngress")
        .with("GroupId", group)
        .with("IpPermissions.1.IpProtocol", "tcp")
        .with("IpPermissions.1.FromPort", port)
        .with("IpPermissions.1.ToPort", port)
        .with(format!("IpPermissions.1.{field}"), source);
    match client.send(request).await {
        Err(failure) if failure.code() != "InvalidPermission.Duplicate" => Err(failure.into()),
        _ => Ok(()),
    }
}

pub fn target_request(action: &'static str, balancer: &Balancer, instance: &str) -> Request {
    Request::elb(action)
        .with("LoadBalancerName", &balancer.id)
        .with("Instances.member.1.InstanceId", instance)
}

/// This list has no filter and no tags, so it gives every balancer, and takes a second call.
pub async fn page(client: &Client, marker: Option<String>) -> Result<Page<Balancer>> {
    let request = Request::elb("DescribeLoadBalancers")
        .with("PageSize", PAGE_SIZE)
        .with_some("Marker", marker);
    let Weighed::<Reply<Descriptions>> { reply, bytes } = client.call_sized(request).await?;
    let result = reply.result;
    let found = result.load_balancer_descriptions.items;

    let mut tagged = Vec::new();
    if !found.is_empty() {
        let names = found.iter().map(|it| &it.load_balancer_name);
        let request = Request::elb("DescribeTags").with_each("LoadBalancerNames.member.#", names);
        // If one was deleted between the two calls, this fails, and the caller lists again.
        let Reply::<Tags> { result } = client.call(request).await?;
        tagged = result.tag_descriptions.items;
    }
    Ok(Page {
        bytes,
        items: found.into_iter().map(|it| it.with_mark(&tagged)).collect(),
        next: result.next_marker.filter(|marker| !marker.is_empty()),
    })
}

#[derive(Deserialize)]
struct Reply<T> {
    #[serde(rename = "DescribeLoadBalancersResult", alias = "DescribeTagsResult")]
    #[serde(alias = "CreateLoadBalancerResult")]
    result: T,
}

#[derive(Deserialize)]
struct Named {
    #[serde(rename = "DNSName")]
    dns_name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Descriptions {
    #[serde(default)]
    load_balancer_descriptions: List<Description>,
    next_marker: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Description {
    load_balancer_name: String,
    #[serde(rename = "DNSName")]
    dns_name: String,
    listener_descriptions: List<ListenerDescription>,
    #[serde(default)]
    instances: List<Target>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ListenerDescription {
    listener: Listener,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Listener {
    load_balancer_port: u16,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Target {
    instance_id: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Tags {
    tag_descriptions: List<Tagged>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Tagged {
    load_balancer_name: String,
    #[serde(default)]
    tags: List<Tag>,
}

impl Description {
    fn with_mark(self, tagged: &[Tagged]) -> Balancer {
        let own = tagged
            .iter()
            .find(|it| it.load_balancer_name == self.load_balancer_name);
        let mut tags = own.iter().flat_map(|it| &it.tags.items);
        let listener = self.listener_descriptions.items.first();
        let targets = self.instances.items.into_iter();
        Balancer {
            id: Id::new(self.load_balancer_name),
            // AWS gives it no state: it is listed from its creation to its deletion.
            state: match tags.any(|tag| tag.key == UNFINISHED) {
                true => State::Unfinished,
                false => State::Running,
            },
            endpoint: Endpoint {
                host: Some(self.dns_name),
                port: listener.map(|it| it.listener.load_balancer_port.into()),
            },
            targets: targets.map(|target| Id::new(target.instance_id)).collect(),
            mark: own.and_then(|it| tags::to_mark(&it.tags)),
        }
    }
}
