//! What an instance gets from its type and its image.

use capi_provider_contract::cloud::{Capacity, Error, ErrorKind, Result};
use serde::Deserialize;

use super::query::{Client, List, Request};
use crate::api::InfraMachineSpec;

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
pub struct Image {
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

impl Image {
    /// The name and the size in GiB of each volume that a launch makes.
    pub fn volumes(&self) -> impl Iterator<Item = (&str, u32)> {
        let devices = self.block_device_mapping.items.iter();
        devices.filter_map(|it| Some((&*it.device_name, it.ebs.as_ref()?.volume_size)))
    }
}

pub async fn image(client: &Client, ami: &str) -> Result<Image> {
    let request = Request::ec2("DescribeImages").with("ImageId.1", ami);
    let mut reply: Images = client.call(request).await?;
    reply.images_set.items.pop().ok_or_else(|| lacks(ami))
}

/// The type gives the CPUs and the memory, and the image the rest.
pub async fn of(client: &Client, spec: &InfraMachineSpec) -> Result<Capacity> {
    let request = Request::ec2("DescribeInstanceTypes").with("InstanceType.1", &spec.instance_type);
    let mut reply: InstanceTypes = client.call(request).await?;
    let size = reply.instance_type_set.items.pop();
    let size = size.ok_or_else(|| lacks(&spec.instance_type))?;
    let image = image(client, &spec.ami).await?;
    let root = image.volumes().find(|it| it.0 == image.root_device_name);
    Ok(Capacity {
        cpus: size.v_cpu_info.default_v_cpus,
        memory_mib: size.memory_info.size_in_mi_b,
        disk_gib: root.map_or(0, |(_, size)| size),
        architecture: image.architecture.replace("x86_64", "amd64"),
    })
}

fn lacks(what: &str) -> Error {
    Error::new(ErrorKind::Refused, format!("the region has no {what}"))
}
