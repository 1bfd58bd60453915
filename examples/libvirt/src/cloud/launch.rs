//! A launch: a disk, a seed, a definition and a start.
//!
//! The manager may be killed between any two calls, and then begins again from the top. The
//! volumes' names and the domain's UUID follow from the mark, so each repeat finds what the last
//! one made. The domain shows as unfinished until the very last call.

use capi_provider_contract::cloud::{Error, ErrorKind, Instance, Launch, Result};
use serde::Deserialize;

use super::calls::{Domain, Host, STORED};
use super::xml::{self, xml};
use super::{Adapter, seed, volumes};
use crate::api::InfraMachineSpec;

/// A slot for a CPU costs next to nothing.
const CPU_SLOTS: u32 = 16;
const LAUNCHED: &str = "urn:cluster-api-provider-libvirt:launched";

/// The domain's name: the machine's own if that is free, since it is what `virsh list` shows.
pub async fn choose_name(host: &mut Host, launch: &Launch<'_, Adapter>) -> Result<String> {
    let (ours, all) = (volumes::uuid(&launch.mark), host.domains().await?);
    if let Some((name, ..)) = all.iter().find(|it| it.1 == ours) {
        return Ok(name.clone());
    }
    // libvirt makes the names of files from it.
    let wanted = String::from_iter(launch.mark.name.chars().take(100));
    let mut name = wanted.clone();
    for number in 2.. {
        if all.iter().all(|it| it.0 != name) {
            break;
        }
        name = format!("{wanted}-{number}");
    }
    Ok(name)
}

pub async fn launch(host: &mut Host, launch: &Launch<'_, Adapter>) -> Result<Option<Instance>> {
    let id = volumes::uuid(&launch.mark).to_string();
    let domain = match host.look(&id).await? {
        Some(seen) if !seen.is_unfinished() => return Ok(Some(seen.instance())),
        // Its guest may be reading the seed by now.
        Some(seen) if seen.is_on() => seen.domain,
        Some(_) => boot(host, launch).await?,
        None => {
            wait_for_room(host, launch.spec).await?;
            boot(host, launch).await?
        }
    };
    host.note(&domain, "<capi-launched/>", LAUNCHED).await?;
    Ok(host.look_at(Some(domain)).await?.map(|it| it.instance()))
}

/// A host that has promised more memory than it has will in the end kill a guest, anyone's.
async fn wait_for_room(host: &mut Host, spec: &InfraMachineSpec) -> Result<()> {
    let all = host.look_at_all().await?;
    let running = all.iter().filter(|it| it.is_on() || it.is_unfinished());
    let promised = running.fold(0, |sum: u64, it| {
        sum.saturating_add(it.stored.current_memory)
    });
    let wanted = spec.memory_mib();
    if u64::from(wanted) * 1024 > host.memory_kib().await?.saturating_sub(promised) {
        let message = format!(
            "The host has not {wanted} MiB of memory left. This goes on once another domain has stopped."
        );
        return Err(Error::new(ErrorKind::NoRoomYet, message));
    }
    Ok(())
}

async fn boot(host: &mut Host, launch: &Launch<'_, Adapter>) -> Result<Domain> {
    let seed = seed::image(launch).map_err(|error| {
        Error::new(
            ErrorKind::Refused,
            format!("the seed cannot be made: {error}"),
        )
    })?;
    let disk = volumes::make_disk(host, &launch.mark, launch.spec).await?;
    let seed = volumes::make_seed(host, &launch.mark, &seed).await?;
    let kind = kind_of_domain(host).await?;
    let domain = match host.define(definition(launch, kind, &disk, &seed)).await {
        Ok(domain) => domain,
        Err(error) => {
            let namesake = host.domain_named(launch.choice).await?;
            if namesake.is_some_and(|it| it.1 != volumes::uuid(&launch.mark)) {
                return Err(Error::new(
                    ErrorKind::ChoiceTaken,
                    "another domain has taken the name",
                ));
            }
            return Err(error);
        }
    };
    host.set_cpus(&domain, launch.spec.cpus(), STORED).await?;
    host.start_with_host(&domain).await?;
    host.start(&domain).await?;
    Ok(domain)
}

/// A host without KVM emulates, as `virt-install` would have it do.
async fn kind_of_domain(host: &mut Host) -> Result<&'static str> {
    #[derive(Deserialize)]
    struct Element {
        #[serde(rename = "@type")]
        kind: Option<String>,
        #[serde(default, rename = "guest", alias = "arch", alias = "domain")]
        children: Vec<Element>,
    }
    let capabilities: Element = xml::parse(&host.capabilities().await?)?;
    let architectures = capabilities
        .children
        .iter()
        .flat_map(|guest| &guest.children);
    let mut kinds = architectures.flat_map(|arch| &arch.children);
    let has_kvm = kinds.any(|it| it.kind.as_deref() == Some("kvm"));
    Ok(if has_kvm { "kvm" } else { "qemu" })
}

fn definition(launch: &Launch<'_, Adapter>, kind: &str, disk: &str, seed: &str) -> String {
    let (spec, mark) = (launch.spec, &launch.mark);
    let addresses = Vec::from_iter(launch.addresses.iter().map(|it| it.ip.to_string()));
    // A guest starts with the most that it may have, and its balloon then gives back the difference.
    let most_memory = spec
        .max_memory_mib
        .map_or(spec.memory_mib().saturating_mul(2), i32::unsigned_abs);
    xml!(
        "<domain type='{kind}'>
           <name>{domain}</name>
           <uuid>{uuid}</uuid>
           <metadata>
             <capi:capi-machine xmlns:capi='urn:cluster-api-provider-libvirt:machine'>
               <capi:namespace>{namespace}</capi:namespace>
               <capi:name>{name}</capi:name>
               <capi:cluster>{cluster}</capi:cluster>
               <capi:token>{token}</capi:token>
               <capi:addresses>{addresses}</capi:addresses>
             </capi:capi-machine>
           </metadata>
           <memory unit='MiB'>{most_memory}</memory>
           <currentMemory unit='MiB'>{memory}</currentMemory>
           <vcpu current='1'>{slots}</vcpu>
           <os><type arch='x86_64'>hvm</type></os>
           <features><acpi/></features>
           <cpu mode='maximum'/>
           <devices>
             <disk type='file'><driver type='qcow2'/><source file='{disk}'/><target dev='vda'/></disk>
             <disk type='file'><driver type='raw'/><source file='{seed}'/><target dev='vdb'/><readonly/></disk>
             <interface type='network'>
               <source network='{network}'/><mac address='{mac}'/><model type='virtio'/><rom enabled='no'/>
             </interface>
             <serial type='pty'/>
             <controller type='usb' model='none'/>
             <memballoon model='virtio'/>
             <rng model='virtio'><backend model='random'>/dev/urandom</backend></rng>
           </devices>
         </domain>",
        kind = kind,
        domain = launch.choice,
        uuid = volumes::uuid(mark),
        namespace = mark.namespace,
        name = mark.name,
        cluster = mark.cluster,
        token = mark.token,
        addresses = addresses.join(" "),
        most_memory = most_memory,
        memory = spec.memory_mib(),
        slots = spec.cpus().max(CPU_SLOTS),
        disk = disk,
        seed = seed,
        network = spec.network.as_deref().unwrap_or("default"),
        mac = seed::mac_address(launch),
    )
}
