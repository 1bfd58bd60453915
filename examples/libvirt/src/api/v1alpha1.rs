//! The older version of a machine and its template. It counts memory in GiB, and has one pool of
//! addresses, no `maxMemoryMiB` and no `nameservers`.

use capi_provider_contract::api::{MachineStatus, TemplateStatus};
use capi_provider_runtime::capi::{AddressPool, Template};
use capi_provider_runtime::crd::Older;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::machine::LibvirtMachineSpec;
use super::template::LibvirtMachineTemplateSpec;

/// The domain to launch. Only its CPUs and its memory may change after creation.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "infrastructure.cluster.x-k8s.io",
    version = "v1alpha1",
    kind = "LibvirtMachine",
    namespaced
)]
#[kube(status = "MachineStatus", doc = "One libvirt domain, for one Machine.")]
#[serde(rename_all = "camelCase")]
pub struct MachineSpec {
    /// Names the domain, as its Node does: `libvirt://<uuid>`. The provider sets it, once.
    #[serde(rename = "providerID")]
    #[schemars(length(min = 1, max = 512), pattern("^libvirt://[-0-9a-f]{36}$"))]
    pub provider_id: Option<String>,

    /// The volume to boot a copy of, in the host's storage pool. It must hold cloud-init and the Machine's version of Kubernetes.
    #[schemars(length(min = 1, max = 255))]
    pub image: String,

    /// The host's virtual network to join. The default is `default`.
    #[schemars(length(min = 1, max = 255))]
    pub network: Option<String>,

    /// The number of CPUs. The default is 2. It can change, up to 16 or the first number if that is more.
    #[schemars(range(min = 1, max = 255))]
    pub cpus: Option<i32>,

    /// The size of the disk, in GiB. The default is 20.
    #[serde(rename = "diskGiB")]
    #[schemars(range(min = 1, max = 65536))]
    pub disk_gib: Option<i32>,

    /// The memory, in GiB. The default is 2. It can change.
    #[serde(rename = "memoryGiB")]
    #[schemars(range(min = 1, max = 4096))]
    pub memory_gib: Option<i32>,

    /// The pool that it takes its address from.
    pub address_pool: AddressPool,
}

impl Older for MachineSpec {
    type Newest = LibvirtMachineSpec;

    fn down(newest: &LibvirtMachineSpec) -> Self {
        Self {
            provider_id: newest.provider_id.clone(),
            image: newest.image.clone(),
            network: newest.network.clone(),
            cpus: newest.cpus,
            disk_gib: newest.disk_gib,
            memory_gib: newest.memory_mib.map(|mib| mib.saturating_add(1023) / 1024),
            address_pool: newest.address_pools.first().cloned().unwrap_or_default(),
        }
    }

    fn up(self, before: Option<LibvirtMachineSpec>) -> LibvirtMachineSpec {
        let before = before.unwrap_or_default();
        // The exact amount holds for as long as nobody edits the rounded one.
        let memory_mib = match self.memory_gib == Self::down(&before).memory_gib {
            true => before.memory_mib,
            false => self.memory_gib.map(|gib| gib.saturating_mul(1024)),
        };
        let further_pools = before.address_pools.into_iter().skip(1);
        LibvirtMachineSpec {
            provider_id: self.provider_id,
            image: self.image,
            network: self.network,
            cpus: self.cpus,
            disk_gib: self.disk_gib,
            memory_mib,
            max_memory_mib: before.max_memory_mib,
            address_pools: [self.address_pool]
                .into_iter()
                .chain(further_pools)
                .collect(),
            nameservers: before.nameservers,
        }
    }
}

/// The machines to make. It cannot change: make a new template, and point to that.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "infrastructure.cluster.x-k8s.io",
    version = "v1alpha1",
    kind = "LibvirtMachineTemplate",
    namespaced
)]
#[kube(
    status = "TemplateStatus",
    doc = "The LibvirtMachines of a MachineDeployment or a control plane."
)]
pub struct TemplateSpec {
    /// What each LibvirtMachine is made from.
    pub template: Template<MachineSpec>,
}

impl Older for TemplateSpec {
    type Newest = LibvirtMachineTemplateSpec;

    fn down(newest: &Self::Newest) -> Self {
        let template = Template {
            metadata: newest.template.metadata.clone(),
            spec: MachineSpec::down(&newest.template.spec),
        };
        Self { template }
    }

    fn up(self, before: Option<Self::Newest>) -> Self::Newest {
        let template = Template {
            metadata: self.template.metadata,
            spec: self.template.spec.up(before.map(|it| it.template.spec)),
        };
        LibvirtMachineTemplateSpec { template }
    }
}
