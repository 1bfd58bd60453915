//! What can be launched, and the checks on a request's values.

use std::sync::Arc;

use fakecloud_sdk::{Catalogue, Code, CreateInstance, InstanceType, limits};
use sha2::{Digest, Sha256};

use super::call::{Refusal, excerpt};
use super::groups::Membership;
use super::tags;

static REGIONS: [Region; 2] = [
    Region {
        name: "region-1",
        zones: &["zone-a", "zone-b", "zone-c"],
    },
    Region {
        name: "region-2",
        zones: &["zone-x", "zone-y"],
    },
];
pub static DEFAULT_REGION: &Region = &REGIONS[0];
const IMAGES: [&str; 3] = ["acme-linux", "acme-linux-minimal", "acme-linux-hardened"];
/// The newest minor version of Kubernetes that a template may ask for.
const LAST_MINOR: u16 = 50;
const TYPES: [Type; 4] = [
    Type {
        name: "small",
        cpus: 2,
        memory_mib: 4096,
        architecture: "amd64",
    },
    Type {
        name: "medium",
        cpus: 4,
        memory_mib: 8192,
        architecture: "amd64",
    },
    Type {
        name: "large",
        cpus: 8,
        memory_mib: 32768,
        architecture: "amd64",
    },
    Type {
        name: "medium-arm",
        cpus: 4,
        memory_mib: 8192,
        architecture: "arm64",
    },
];

#[derive(PartialEq)]
pub struct Region {
    pub name: &'static str,
    /// The first is the default.
    zones: &'static [&'static str],
}

impl Region {
    /// The zone of this name, or the default one.
    pub fn zone(&self, name: Option<&str>) -> Result<&'static str, Refusal> {
        self.choose_zone("zone", name.unwrap_or(self.zones[0]))
    }

    fn choose_zone(&self, field: &'static str, name: &str) -> Result<&'static str, Refusal> {
        let chosen = choose(field, "zone", name, self.zones, |zone| zone);
        chosen.copied().map_err(|mut refusal| {
            if let Some(home) = home_of(name) {
                refusal.message += &format!("; {name} is in {}", home.name);
            }
            refusal
        })
    }

    /// The zones of these names, or all.
    pub fn zones(&self, names: &[String]) -> Result<Vec<&'static str>, Refusal> {
        if names.is_empty() {
            return Ok(self.zones.to_vec());
        }
        let mut zones = Vec::new();
        for name in names {
            let zone = self.choose_zone("zones", name)?;
            if zones.contains(&zone) {
                return Err(Refusal::invalid("zones", format!("{zone} is named twice")));
            }
            zones.push(zone);
        }
        Ok(zones)
    }
}

pub fn region(name: &str) -> Result<&'static Region, Refusal> {
    choose("region", "region", name, &REGIONS, |region| region.name)
}

pub struct Type {
    pub name: &'static str,
    cpus: u32,
    memory_mib: u32,
    architecture: &'static str,
}

impl Type {
    pub fn to_wire(&self) -> InstanceType {
        let Self {
            name,
            cpus,
            memory_mib,
            architecture,
        } = *self;
        InstanceType {
            name: name.into(),
            cpus,
            memory_mib,
            architecture: architecture.into(),
        }
    }
}

pub fn catalogue(region: &Region) -> Catalogue {
    Catalogue {
        regions: REGIONS.iter().map(|it| it.name.into()).collect(),
        zones: region.zones.iter().map(|&zone| zone.into()).collect(),
        instance_types: TYPES.iter().map(Type::to_wire).collect(),
        images: IMAGES.map(String::from).into(),
    }
}

/// What an instance was launched as. It never changes.
#[derive(Clone)]
pub struct Shape {
    pub name: Box<str>,
    pub region: &'static Region,
    pub zone: &'static str,
    pub network: Option<Arc<str>>,
    pub instance_type: &'static Type,
    pub image: &'static str,
    pub disk_gib: u32,
    pub public_ip: bool,
    pub spot: bool,
    pub user_data_sha256: [u8; 32],
    pub membership: Option<Membership>,
}

impl Shape {
    pub fn of(request: &CreateInstance, region: &'static Region) -> Result<Self, Refusal> {
        let instance_type = choose(
            "instanceType",
            "instance type",
            &request.instance_type,
            &TYPES,
            |kind| kind.name,
        )?;
        let image = choose("image", "image", &request.image, &IMAGES, |image| image)?;
        let zone = region.zone(request.zone.as_deref())?;
        let CreateInstance {
            disk_gib,
            public_ip,
            spot,
            ..
        } = *request;
        if !limits::DISK_GIB.contains(&disk_gib) {
            let (least, most) = limits::DISK_GIB.into_inner();
            return Err(Refusal::invalid(
                "diskGiB",
                format!("a disk has {least} to {most} GiB, not {disk_gib}"),
            ));
        }
        if let Some(version) = request
            .kubernetes_version
            .as_deref()
            .filter(|version| minor_of(version).is_none())
        {
            let message = format!(
                "no image has Kubernetes \"{}\"; valid: v1.MINOR.PATCH, such as v1.34.0",
                excerpt(version)
            );
            return Err(Refusal::invalid("kubernetesVersion", message));
        }
        let (size, most) = (request.user_data.0.len(), limits::USER_DATA_BYTES);
        if size > most {
            let message = format!("the user data has {size} bytes; the limit is {most}");
            return Err(Refusal {
                field: Some("userData"),
                ..Refusal::new(Code::TooLarge, message)
            });
        }
        check_name(&request.name)?;
        tags::check(&request.tags)?;
        Ok(Self {
            name: request.name.as_str().into(),
            region,
            zone,
            network: request.network.as_deref().map(Arc::from),
            instance_type,
            image,
            disk_gib,
            public_ip,
            spot,
            user_data_sha256: Sha256::digest(&request.user_data.0).into(),
            membership: None,
        })
    }
}

/// A zone of any region.
pub fn zone(name: &str) -> Result<&'static str, Refusal> {
    home_of(name).unwrap_or(DEFAULT_REGION).zone(Some(name))
}

fn home_of(zone: &str) -> Option<&'static Region> {
    REGIONS.iter().find(|region| region.zones.contains(&zone))
}

pub fn check_name(name: &str) -> Result<(), Refusal> {
    if !(1..=limits::NAME_CHARS).contains(&name.chars().count()) || name.contains(char::is_control)
    {
        return Err(Refusal::invalid(
            "name",
            format!(
                "a name has 1 to {} printable characters",
                limits::NAME_CHARS
            ),
        ));
    }
    Ok(())
}

fn choose<T>(
    field: &'static str,
    noun: &str,
    wanted: &str,
    choices: &'static [T],
    name: fn(&'static T) -> &'static str,
) -> Result<&'static T, Refusal> {
    choices
        .iter()
        .find(|choice| name(choice) == wanted)
        .ok_or_else(|| {
            let valid = choices.iter().map(name).collect::<Vec<_>>().join(", ");
            Refusal::invalid(
                field,
                format!("there is no {noun} \"{}\"; valid: {valid}", excerpt(wanted)),
            )
        })
}

/// A group goes on launching with nobody to tell of a refusal, so its version is held to a stricter test.
pub fn check_built(version: &str) -> Result<(), Refusal> {
    if minor_of(version).is_none_or(|minor| minor > LAST_MINOR) {
        let message = format!(
            "no image has Kubernetes \"{}\"; the newest is v1.{LAST_MINOR}",
            excerpt(version)
        );
        return Err(Refusal::invalid("kubernetesVersion", message));
    }
    Ok(())
}

/// A version is `v1.34.0`, with or without its `v`, and perhaps with a suffix such as `-rc.1` or `+k3s1`.
fn minor_of(version: &str) -> Option<u16> {
    let (numbers, suffix) = version.split_once(['-', '+']).unwrap_or((version, ""));
    let numbers: Vec<_> = numbers
        .strip_prefix('v')
        .unwrap_or(numbers)
        .split('.')
        .map(str::parse::<u16>)
        .collect();
    let [Ok(1), Ok(minor), Ok(_)] = numbers[..] else {
        return None;
    };
    let is_suffix = suffix.len() <= 128
        && suffix
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b".-+_".contains(&byte));
    is_suffix.then_some(minor)
}
