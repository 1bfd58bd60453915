use capi_provider_contract::api::{InfraMachine, MachineStatus};
use capi_provider_runtime::Names;
use capi_provider_runtime::capi::AddressPool;
use capi_provider_runtime::crd::Crd;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub fn crd(names: &Names) -> Crd {
    rules(Crd::of::<LibvirtMachine>(names), "memoryMiB").claiming_addresses()
}

/// The rules of either version. `memory` is its name for that field.
pub fn rules(crd: Crd, memory: &str) -> Crd {
    crd.set_once("providerID")
        .mutable(&["cpus", memory])
        .otherwise_immutable("replace the machine")
}

/// The domain to launch. Only its CPUs and its memory may change after creation.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "infrastructure.cluster.x-k8s.io",
    version = "v1alpha2",
    kind = "LibvirtMachine",
    namespaced
)]
#[kube(
    status = "MachineStatus",
    derive = "Default",
    doc = "One libvirt domain, for one Machine."
)]
#[kube(
    printcolumn(
        name = "Cluster",
        type_ = "string",
        json_path = r".metadata.labels.cluster\.x-k8s\.io/cluster-name"
    ),
    printcolumn(
        name = "State",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].reason"
    ),
    printcolumn(name = "Ready", type_ = "boolean", json_path = ".status.ready"),
    printcolumn(
        name = "Address",
        type_ = "string",
        json_path = ".status.addresses[0].address"
    ),
    printcolumn(name = "ProviderID", type_ = "string", json_path = ".spec.providerID"),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    )
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!has(self.maxMemoryMiB) || self.?memoryMiB.orValue(2048) <= self.maxMemoryMiB",
    "message": "memoryMiB, which is 2048 by default, cannot be more than maxMemoryMiB"
}]))]
pub struct LibvirtMachineSpec {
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

    /// The memory, in MiB. The default is 2048. It can change, up to `maxMemoryMiB`.
    #[serde(rename = "memoryMiB")]
    #[schemars(range(min = 16, max = 4194304))]
    pub memory_mib: Option<i32>,

    /// The most that the memory can grow to. The default is twice what the machine is launched with.
    #[serde(rename = "maxMemoryMiB")]
    #[schemars(range(min = 16, max = 4194304))]
    pub max_memory_mib: Option<i32>,

    /// The pools that its one network interface takes an address from: one, or one for each IP family.
    #[schemars(length(min = 1, max = 2))]
    pub address_pools: Vec<AddressPool>,

    /// Its DNS servers. The default is each pool's gateway, where libvirt's own networks have one.
    #[schemars(length(max = 3), inner(length(max = 45)), extend("x-kubernetes-validations" = [{
        "rule": "self.all(it, isIP(it))",
        "message": "give IP addresses, such as 192.0.2.53"
    }]))]
    pub nameservers: Option<Vec<String>>,
}

impl LibvirtMachineSpec {
    pub fn cpus(&self) -> u32 {
        self.cpus.map_or(2, i32::unsigned_abs)
    }

    pub fn memory_mib(&self) -> u32 {
        self.memory_mib.map_or(2048, i32::unsigned_abs)
    }

    pub fn disk_gib(&self) -> u32 {
        self.disk_gib.map_or(20, i32::unsigned_abs)
    }
}

impl InfraMachine for LibvirtMachine {
    fn provider_id(&self) -> Option<&str> {
        self.spec.provider_id.as_deref()
    }

    fn address_pools(&self) -> &[AddressPool] {
        &self.spec.address_pools
    }
}
