//! What cloud-init reads at the first boot: a small disk in its NoCloud format.

use std::collections::BTreeSet;
use std::io::{self, Cursor, Write};

use capi_provider_contract::cloud::{Launch, StaticAddress};
use fatfs::{FileSystem, FormatVolumeOptions, FsOptions};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::{Adapter, volumes};

/// Room for the file system itself, and for the two small files.
const SPARE_BYTES: usize = 128 << 10;

/// The seed finds the network interface by this. The first byte says that no maker has given it out.
pub fn mac_address(launch: &Launch<'_, Adapter>) -> String {
    let uuid = volumes::uuid(&launch.mark);
    let rest = uuid.as_bytes()[11..]
        .iter()
        .map(|byte| format!(":{byte:02x}"));
    "52".to_owned() + &String::from_iter(rest)
}

pub fn image(launch: &Launch<'_, Adapter>) -> io::Result<Vec<u8>> {
    let user_data = launch.bootstrap_data.bytes.expose_secret();
    // JSON is YAML too, and needs no care with quotes.
    let (meta_data, network) = (meta_data(launch).to_string(), network(launch).to_string());
    let files = [
        ("user-data", user_data),
        ("meta-data", meta_data.as_bytes()),
        ("network-config", network.as_bytes()),
    ];

    let mut image = vec![0; (user_data.len() + SPARE_BYTES).next_multiple_of(SPARE_BYTES)];
    let options = FormatVolumeOptions::new().volume_label(*b"CIDATA     ");
    fatfs::format_volume(Cursor::new(&mut image[..]), options)?;
    let disk = FileSystem::new(Cursor::new(&mut image[..]), FsOptions::new())?;
    for (name, contents) in files {
        disk.root_dir().create_file(name)?.write_all(contents)?;
    }
    disk.unmount()?;
    Ok(image)
}

/// Bootstrap data can name these, as `{{ ds.meta_data.instance_id }}`. That is how the cluster
/// template gives the kubelet its providerID, and kube-vip an address that IPAM has only just chosen.
fn meta_data(launch: &Launch<'_, Adapter>) -> Value {
    let endpoint = launch.endpoint.cloned().unwrap_or_default();
    json!({
        "instance-id": volumes::uuid(&launch.mark),
        "local-hostname": launch.mark.name,
        "endpoint-host": endpoint.host,
        "endpoint-port": endpoint.port,
    })
}

fn network(launch: &Launch<'_, Adapter>) -> Value {
    let addresses = launch.addresses.iter();
    let gateways = BTreeSet::from_iter(addresses.clone().filter_map(|it| it.gateway));
    let routes = gateways.iter().map(|gateway| {
        let everywhere = if gateway.is_ipv4() {
            "0.0.0.0/0"
        } else {
            "::/0"
        };
        json!({"to": everywhere, "via": gateway})
    });
    let nameservers = launch
        .spec
        .nameservers
        .as_ref()
        .map_or(json!(gateways), |given| json!(given));
    let with_prefix = |StaticAddress { ip, prefix, .. }: &StaticAddress| format!("{ip}/{prefix}");
    json!({"version": 2, "ethernets": {"eth0": {
        "match": {"macaddress": mac_address(launch)},
        "set-name": "eth0",
        "addresses": Vec::from_iter(addresses.map(with_prefix)),
        "routes": Vec::from_iter(routes),
        "nameservers": {"addresses": nameservers},
    }}})
}
