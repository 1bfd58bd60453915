//! Classic load balancers. One is a single resource, which a single call makes and marks.

use capi_provider_runtime::account::Page;
use capi_provider_runtime::capi::Endpoint;
use serde::Deserialize;

use super::instances::digest;
use super::network::{SECURITY_GROUP, SUBNET};
use super::query::{Client, List, Request, Weighed};
use super::seam::Result;
use super::tags::{self, Tag};
use super::types::{Balancer, Id, NewBalancer, State, Zone};

const API_SERVER_PORT: u16 = 6443;
/// One call gives the tags of at most this many.
const PAGE_SIZE: usize = 20;

/// `zones` is for a cluster in the default VPC, which has no subnets of its own.
pub fn create_request(new: &NewBalancer<'_>, zones: &[Zone]) -> Request {
    let ids = |kind| {
        new.network
            .iter()
            .filter(move |it| it.kind == kind)
            .map(|it| &it.id)
    };
    // This create takes no idempotency key, but a name is unique, and has up to 32 characters.
    let name = format!("capi-{:.27}", digest(&new.key));
    Request::elb("CreateLoadBalancer")
        .with("LoadBalancerName", name)
        .with_tags("Tags.member", &new.mark)
        .with("Scheme", "internal")
        .with("Listeners.member.1.Protocol", "TCP")
        .with(
            "Listeners.member.1.LoadBalancerPort",
            new.port.unwrap_or(API_SERVER_PORT),
        )
        .with(
            "Listeners.member.1.InstancePort",
            new.api_server_port.unwrap_or(API_SERVER_PORT),
        )
        .with_each(
            "AvailabilityZones.member.#",
            zones.iter().map(|zone| &zone.0),
        )
        .with_each("Subnets.member.#", ids(SUBNET))
        .with_each("SecurityGroups.member.#", ids(SECURITY_GROUP))
}

pub fn target_request(action: &str, balancer: &Balancer, instance: &str) -> Request {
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
    result: T,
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
        let listener = self.listener_descriptions.items.first();
        let targets = self.instances.items.into_iter();
        Balancer {
            id: Id::new(self.load_balancer_name),
            // It has no state: it is listed from its creation to its deletion.
            state: State::Running,
            endpoint: Endpoint {
                host: Some(self.dns_name),
                port: listener.map(|it| it.listener.load_balancer_port.into()),
            },
            targets: targets.map(|target| Id::new(target.instance_id)).collect(),
            mark: own.and_then(|it| tags::to_mark(&it.tags)),
        }
    }
}
