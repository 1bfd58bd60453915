//! A machine's two volumes. A volume has no metadata, so its name is its mark.

use capi_provider_contract::cloud::{Error, ErrorKind, Mark, Result};
use serde::Deserialize;
use uuid::Uuid;

use super::calls::{Host, Volume};
use super::xml::{self, xml};
use crate::api::InfraMachineSpec;

const PREFIX: &str = "capi-machine-";
const DISK: &str = "disk.qcow2";
const SEED: &str = "seed.img";

#[derive(Deserialize)]
struct Description {
    capacity: u64,
    target: Target,
}

#[derive(Deserialize)]
struct Target {
    path: String,
    format: Format,
}

#[derive(Deserialize)]
struct Format {
    #[serde(rename = "@type")]
    name: String,
}

/// The UUID of the domain that has this mark. The names are in it, so that copied YAML gets a domain of its own.
pub fn uuid(mark: &Mark) -> Uuid {
    let text = format!("{}/{}/{}", mark.namespace, mark.name, mark.token);
    Uuid::new_v5(&Uuid::NAMESPACE_URL, text.as_bytes())
}

fn name(mark: &Mark, ending: &str) -> String {
    format!("{PREFIX}{}-{ending}", uuid(mark))
}

async fn describe(host: &mut Host, volume: &Volume) -> Result<Description> {
    xml::parse(&host.volume_xml(volume).await?)
}

/// Makes the disk, unless it is there, and gives its path. It holds only what differs from the image.
pub async fn make_disk(host: &mut Host, mark: &Mark, spec: &InfraMachineSpec) -> Result<String> {
    let name = name(mark, DISK);
    let disk = match host.volume(&name).await? {
        Some(disk) => disk,
        None => {
            let image = image(host, spec).await?;
            host.create_volume(xml!(
                "<volume>
                   <name>{name}</name>
                   <capacity unit='GiB'>{size}</capacity>
                   <target><format type='qcow2'/></target>
                   <backingStore><path>{path}</path><format type='{format}'/></backingStore>
                 </volume>",
                name = name,
                size = spec.disk_gib(),
                path = image.path,
                format = image.format.name,
            ))
            .await?
        }
    };
    Ok(describe(host, &disk).await?.target.path)
}

async fn image(host: &mut Host, spec: &InfraMachineSpec) -> Result<Target> {
    let name = &spec.image;
    // Another machine's volumes hold the keys of its cluster.
    if name.starts_with(PREFIX) {
        let message = format!("the image {name:?} is a machine's own volume");
        return Err(Error::new(ErrorKind::InvalidSpec, message));
    }
    if host.volume(name).await?.is_none() {
        host.refresh_pool().await?;
    }
    let Some(volume) = host.volume(name).await? else {
        let mut error = Error::new(
            ErrorKind::Refused,
            format!("the storage pool has no image {name:?}"),
        );
        error.advice = Some("Put it there, or replace the machine");
        return Err(error);
    };
    let Description { capacity, target } = describe(host, &volume).await?;
    if capacity > u64::from(spec.disk_gib()) << 30 {
        let message = format!(
            "the image {name:?} needs a diskGiB of at least {}",
            capacity.div_ceil(1 << 30)
        );
        return Err(Error::new(ErrorKind::InvalidSpec, message));
    }
    Ok(target)
}

/// Makes the seed, and gives its path. One that is there may be half written, or be of older data, so it is replaced.
pub async fn make_seed(host: &mut Host, mark: &Mark, contents: &[u8]) -> Result<String> {
    remove(host, mark, SEED).await?;
    let description = xml!(
        "<volume>
           <name>{name}</name>
           <capacity>{size}</capacity>
           <target><format type='raw'/><permissions><mode>0600</mode></permissions></target>
         </volume>",
        name = name(mark, SEED),
        size = contents.len(),
    );
    let seed = host.create_volume(description).await?;
    let path = describe(host, &seed).await?.target.path;
    host.upload(&seed, contents).await?;
    Ok(path)
}

pub async fn remove_all(host: &mut Host, mark: &Mark) -> Result<()> {
    // A domain that has lost its mark is left running, and must keep its disk.
    if host.domain(uuid(mark)).await?.is_some() {
        return Ok(());
    }
    remove(host, mark, SEED).await?;
    remove(host, mark, DISK).await
}

async fn remove(host: &mut Host, mark: &Mark, ending: &str) -> Result<()> {
    match host.volume(&name(mark, ending)).await? {
        Some(volume) => host.delete_volume(&volume).await,
        None => Ok(()),
    }
}
