//! Instances: what is asked of EC2, and what it answers.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use capi_provider_contract::cloud::{
    Created, Error, ErrorKind, Id, Instance, Launch, Result, State,
};
use capi_provider_runtime::capi::{Address, AddressKind};
use serde::Deserialize;

use super::network::{GATEWAY, SECURITY_GROUP, SUBNET};
use super::query::{Client, List, Request, digest};
use super::tags::{self, Tag};
use super::{Adapter, capacity, user_data, zones};
use crate::api::InfraMachineSpec;

pub async fn launch(client: &Client, launch: &Launch<'_, Adapter>) -> Result<Created<Instance>> {
    // The pattern names every field, so that a new one cannot be missed.
    let InfraMachineSpec {
        provider_id: _,
        ami,
        instance_type,
        iam_instance_profile,
    } = launch.spec;
    let user_data = user_data::encode(launch.bootstrap_data)
        .map_err(|cause| Error::new(ErrorKind::Refused, cause))?;
    let mut request = Request::ec2("RunInstances")
        .with("ClientToken", digest(&launch.key))
        .marking(&["instance", "volume", "network-interface"], &launch.mark)
        .with("MinCount", 1)
        .with("MaxCount", 1)
        .with("ImageId", ami)
        .with("InstanceType", instance_type)
        .with_some("IamInstanceProfile.Name", iam_instance_profile.as_ref())
        .with("UserData", BASE64_STANDARD.encode(user_data))
        // The user data holds the cluster's keys. With IMDSv2 and one hop, no Pod can read it
        // unless it is on the host's network.
        .with("MetadataOptions.HttpTokens", "required")
        .with("MetadataOptions.HttpPutResponseHopLimit", 1);
    // Some images ask that their volumes outlive the instance.
    for (number, (device, size)) in (1..).zip(capacity::image(client, ami).await?.volumes()) {
        let field = |name| format!("BlockDeviceMapping.{number}.{name}");
        request = request
            .with(field("DeviceName"), device)
            .with(field("Ebs.VolumeSize"), size)
            .with(field("Ebs.DeleteOnTermination"), true);
    }
    let zones = zones::with_type(client, instance_type).await?;
    let reply: Reservation = client.call(place(request, launch, &zones)?).await?;
    let instance = reply.instances().next();
    Ok(instance.map_or(Created::Accepted, Created::Resource))
}

/// `zones` are those that have the instance's type.
///
/// A ClientToken holds only within one zone, so a repeat must choose as the first call did.
fn place(
    request: Request,
    launch: &Launch<'_, Adapter>,
    zones: &BTreeSet<String>,
) -> Result<Request> {
    let instance_type = &launch.spec.instance_type;
    if zones.is_empty() {
        let message = format!("the region has no instance type {instance_type:?}");
        return Err(Error::new(ErrorKind::InvalidSpec, message));
    }
    let nowhere = || {
        let zones = Vec::from_iter(zones.iter().map(String::as_str)).join(", ");
        let message = format!(
            "the zone must be one of the cluster's, and have {instance_type}, as {zones} do"
        );
        Error::new(ErrorKind::UnknownZone, message)
    };
    if launch.zone.is_some_and(|zone| !zones.contains(zone)) {
        return Err(nowhere());
    }

    let parts = |kind| launch.network.iter().filter(move |part| part.kind == kind);
    let groups = parts(SECURITY_GROUP).map(|group| &group.id);
    if parts(SUBNET).next().is_none() {
        // The default VPC has a subnet in each zone, which gives public addresses.
        return Ok(request
            .with_some("Placement.AvailabilityZone", launch.zone)
            .with_each("SecurityGroupId.#", groups));
    }
    let suits = |zone: &String| zones.contains(zone) && launch.zone.is_none_or(|it| it == zone);
    let subnet = parts(SUBNET).find(|subnet| subnet.zone.as_ref().is_some_and(suits));
    // A gateway serves only an instance with a public address. The group keeps strangers out.
    let is_public = parts(GATEWAY).next().map(|_| true);
    Ok(request
        .with("NetworkInterface.1.DeviceIndex", 0)
        .with(
            "NetworkInterface.1.SubnetId",
            &subnet.ok_or_else(nowhere)?.id,
        )
        .with_each("NetworkInterface.1.SecurityGroupId.#", groups)
        .with_some("NetworkInterface.1.AssociatePublicIpAddress", is_public)
        .with("NetworkInterface.1.DeleteOnTermination", true))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reservations {
    #[serde(default)]
    reservation_set: List<Reservation>,
    pub next_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reservation {
    instances_set: List<Ec2Instance>,
}

impl Reservations {
    pub fn instances(self) -> impl Iterator<Item = Instance> {
        let reservations = self.reservation_set.items.into_iter();
        reservations.flat_map(Reservation::instances)
    }
}

impl Reservation {
    fn instances(self) -> impl Iterator<Item = Instance> {
        self.instances_set.items.into_iter().map(Instance::from)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Ec2Instance {
    instance_id: String,
    instance_state: Ec2State,
    state_reason: Option<StateReason>,
    placement: Placement,
    private_ip_address: Option<String>,
    private_dns_name: Option<String>,
    ip_address: Option<String>,
    instance_lifecycle: Option<String>,
    #[serde(default)]
    tag_set: List<Tag>,
}

#[derive(Deserialize)]
struct Ec2State {
    name: String,
}

#[derive(Deserialize)]
struct StateReason {
    code: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Placement {
    availability_zone: String,
}

impl From<Ec2State> for State {
    fn from(state: Ec2State) -> Self {
        match state.name.as_str() {
            "pending" => Self::Pending,
            "running" => Self::Running,
            "stopping" | "stopped" => Self::Stopped,
            "shutting-down" => Self::Terminating,
            "terminated" => Self::Terminated,
            _ => Self::Other(state.name),
        }
    }
}

impl From<Ec2Instance> for Instance {
    fn from(theirs: Ec2Instance) -> Self {
        // EC2 sends an empty element for much of what an instance lacks.
        let present = |text: Option<String>| text.filter(|text| !text.is_empty());
        let addresses = [
            (AddressKind::InternalIP, theirs.private_ip_address),
            (AddressKind::InternalDNS, theirs.private_dns_name),
            (AddressKind::ExternalIP, theirs.ip_address),
        ];
        let addresses = addresses
            .into_iter()
            .filter_map(|(kind, text)| present(text).map(|address| Address { kind, address }));
        Self {
            id: Id::new(theirs.instance_id),
            zone: theirs.placement.availability_zone,
            state: theirs.instance_state.into(),
            state_reason: present(theirs.state_reason.and_then(|reason| reason.code)),
            addresses: addresses.collect(),
            interruptible: theirs.instance_lifecycle.as_deref() == Some("spot"),
            mark: tags::to_mark(&theirs.tag_set),
            ..Self::default()
        }
    }
}
