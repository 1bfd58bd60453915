//! What a domain is, as the plans see it.

use std::collections::BTreeMap;

use capi_provider_contract::cloud::{Id, Instance, Mark, Result, State};
use capi_provider_runtime::capi::{Address, AddressKind};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::calls::{Domain, Host};
use super::xml;

/// `VIR_DOMAIN_SHUTOFF`. In any other state, it has a process.
const SHUT_OFF: u32 = 5;

/// A domain's stored definition, and what it is doing now.
pub struct Seen {
    pub domain: Domain,
    pub stored: Definition,
    state: u32,
    pub live_memory_kib: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Definition {
    #[serde(default)]
    metadata: Metadata,
    /// These two are in KiB. The first is the most that the second can grow to.
    pub memory: u64,
    pub current_memory: u64,
    vcpu: Cpus,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Metadata {
    /// It is in the definition from the start.
    capi_machine: Option<Machine>,
    /// It is added by the last call of a launch.
    capi_launched: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Machine {
    namespace: String,
    name: String,
    cluster: String,
    token: String,
    addresses: String,
}

#[derive(Deserialize)]
struct Cpus {
    #[serde(rename = "@current")]
    current: Option<u32>,
    #[serde(rename = "$text")]
    most: u32,
}

impl Host {
    /// `None` if it has just gone.
    pub async fn look_at(&mut self, domain: Option<Domain>) -> Result<Option<Seen>> {
        let Some(domain) = domain else {
            return Ok(None);
        };
        let (stored, now) = (self.stored_xml(&domain).await?, self.state(&domain).await?);
        let (Some(stored), Some((state, live_memory_kib))) = (stored, now) else {
            return Ok(None);
        };
        let stored = xml::parse(&stored)?;
        Ok(Some(Seen {
            domain,
            stored,
            state,
            live_memory_kib,
        }))
    }

    pub async fn look(&mut self, id: &str) -> Result<Option<Seen>> {
        let Ok(uuid) = id.parse() else {
            return Ok(None);
        };
        let domain = self.domain(uuid).await?;
        self.look_at(domain).await
    }

    pub async fn look_at_all(&mut self) -> Result<Vec<Seen>> {
        let mut all = Vec::new();
        for domain in self.domains().await? {
            all.extend(self.look_at(Some(domain)).await?);
        }
        Ok(all)
    }
}

impl Seen {
    pub fn is_on(&self) -> bool {
        self.state != SHUT_OFF
    }

    pub fn is_unfinished(&self) -> bool {
        let metadata = &self.stored.metadata;
        metadata.capi_machine.is_some() && metadata.capi_launched.is_none()
    }

    pub fn cpus(&self) -> u32 {
        self.stored.vcpu.current.unwrap_or(self.most_cpus())
    }

    pub fn most_cpus(&self) -> u32 {
        self.stored.vcpu.most
    }

    pub fn instance(&self) -> Instance {
        let ours = self.stored.metadata.capi_machine.as_ref();
        let address = |ip: &str| Address {
            kind: AddressKind::InternalIP,
            address: ip.into(),
        };
        let addresses = ours
            .into_iter()
            .flat_map(|it| it.addresses.split_whitespace());
        Instance {
            id: Id::new(self.domain.1),
            state: match self.state {
                _ if self.is_unfinished() => State::Unfinished,
                // Running, or blocked on a resource.
                1 | 2 => State::Running,
                // Shutting down, shut off, or crashed.
                4..=6 => State::Stopped,
                3 | 7 => State::Other("paused".into()),
                other => State::Other(format!("in libvirt's state {other}")),
            },
            addresses: addresses.map(address).collect(),
            mark: ours.map(|it| Mark {
                namespace: it.namespace.clone(),
                name: it.name.clone(),
                cluster: it.cluster.clone(),
                token: it.token.clone(),
            }),
            settings: settings(self.cpus(), self.stored.current_memory / 1024),
            ..Instance::default()
        }
    }
}

pub fn settings(cpus: u32, memory_mib: u64) -> BTreeMap<String, String> {
    [
        ("cpus".into(), cpus.to_string()),
        ("memoryMiB".into(), memory_mib.to_string()),
    ]
    .into()
}
