//! Instances: what is asked of EC2, and what it answers.

use base64::prelude::{BASE64_STANDARD, Engine};
use capi_provider_runtime::account::{Error, ErrorKind};
use capi_provider_runtime::capi::{Address, AddressKind};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::network::{SECURITY_GROUP, SUBNET};
use super::query::{Client, List, Request};
use super::seam::Result;
use super::tags::{self, Tag};
use super::types::{Capacity, Id, Instance, Launch, State};
use super::user_data;
use crate::api::InfraMachineSpec;

/// 64 characters, which is the most that a ClientToken may have.
pub fn digest(key: &str) -> String {
    format!("{:x}", Sha256::digest(key))
}

pub fn run_request(launch: &Launch<'_>) -> Result<Request> {
    // The pattern names every field, so that a new one cannot be missed.
    let InfraMachineSpec {
        provider_id: _,
        ami,
        instance_type,
        iam_instance_profile,
    } = launch.spec;
    let user_data = user_data::encode(launch.bootstrap_data)
        .map_err(|cause| Error::new(ErrorKind::Refused, cause))?;
    let request = Request::ec2("RunInstances")
        .with("ClientToken", digest(&launch.key))
        .marking("instance", &launch.mark)
        .with("MinCount", 1)
        .with("MaxCount", 1)
        .with("ImageId", ami)
        .with("InstanceType", instance_type)
        .with_some("IamInstanceProfile.Name", iam_instance_profile.as_ref())
        .with("UserData", BASE64_STANDARD.encode(user_data));
    place(request, launch)
}

/// In a VPC of the cluster's own, the subnet chooses the zone.
fn place(request: Request, launch: &Launch<'_>) -> Result<Request> {
    if launch.network.is_empty() {
        return Ok(request.with_some("Placement.AvailabilityZone", launch.zone));
    }
    let parts = |kind| launch.network.iter().filter(move |part| part.kind == kind);
    let subnet = parts(SUBNET)
        .find(|subnet| launch.zone.is_none() || subnet.zone.as_deref() == launch.zone)
        .ok_or_else(|| {
            let zone = launch.zone.unwrap_or_default();
            let message = format!("the cluster has no subnet in the zone {zone:?}");
            Error::new(ErrorKind::UnknownZone, message)
        })?;
    Ok(request
        .with("SubnetId", &subnet.id)
        .with_each("SecurityGroupId.#", parts(SECURITY_GROUP).map(|it| &it.id)))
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
pub struct Reservation {
    instances_set: List<Ec2Instance>,
}

impl Reservations {
    pub fn instances(self) -> impl Iterator<Item = Instance> {
        let reservations = self.reservation_set.items.into_iter();
        reservations.flat_map(Reservation::instances)
    }
}

impl Reservation {
    pub fn instances(self) -> impl Iterator<Item = Instance> {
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

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct InstanceTypes {
    instance_type_set: List<InstanceType>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct InstanceType {
    v_cpu_info: Cpus,
    memory_info: Memory,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Cpus {
    default_v_cpus: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Memory {
    size_in_mi_b: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Images {
    images_set: List<Image>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Image {
    architecture: String,
    root_device_name: String,
    #[serde(default)]
    block_device_mapping: List<Device>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Device {
    device_name: String,
    ebs: Option<Volume>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Volume {
    volume_size: u32,
}

/// The type gives the CPUs and the memory, and the image the rest.
pub async fn capacity(client: &Client, spec: &InfraMachineSpec) -> Result<Capacity> {
    let types = Request::ec2("DescribeInstanceTypes").with("InstanceType.1", &spec.instance_type);
    let types: InstanceTypes = client.call(types).await?;
    let images = Request::ec2("DescribeImages").with("ImageId.1", &spec.ami);
    let images: Images = client.call(images).await?;
    let (Some(size), Some(image)) = (
        types.instance_type_set.items.first(),
        images.images_set.items.first(),
    ) else {
        let message = format!("the region lacks {} or {}", spec.instance_type, spec.ami);
        return Err(Error::new(ErrorKind::Refused, message));
    };
    let mut devices = image.block_device_mapping.items.iter();
    let root = devices.find(|device| device.device_name == image.root_device_name);
    Ok(Capacity {
        cpus: size.v_cpu_info.default_v_cpus,
        memory_mib: size.memory_info.size_in_mi_b,
        disk_gib: root
            .and_then(|it| it.ebs.as_ref())
            .map_or(0, |it| it.volume_size),
        architecture: image.architecture.replace("x86_64", "amd64"),
    })
}
