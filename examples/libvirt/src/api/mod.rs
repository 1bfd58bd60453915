//! Our custom resources, and the provider's names. These are v1alpha2, which is the version that is stored.
//!
//! Doc comments here are what `kubectl explain` shows. Run `cargo dev generate` after a change.
#![expect(
    clippy::duplicated_attributes,
    reason = "several printer columns have the same type"
)]

mod cluster;
mod identity;
mod machine;
mod template;
mod v1alpha1;

use capi_provider_runtime::Names;
use capi_provider_runtime::crd::Crd;

// The adapter knows our kinds by the contract's words.
pub use self::cluster::LibvirtCluster as InfraCluster;
pub use self::identity::LibvirtClusterIdentity as Identity;
pub use self::machine::{LibvirtMachine as InfraMachine, LibvirtMachineSpec as InfraMachineSpec};
pub use self::template::LibvirtMachineTemplate as InfraMachineTemplate;

pub const ABOUT: &str = "The Cluster API infrastructure provider for libvirt";

pub const NAMES: Names = Names {
    provider: "infrastructure-libvirt",
    manager: "libvirt-manager",
    version: env!("CARGO_PKG_VERSION"),
    namespace: "libvirt-system",
    finalizer: "libvirt.infrastructure.cluster.x-k8s.io/cleanup",
    launch_annotation: "libvirt.infrastructure.cluster.x-k8s.io/launch",
    credentials_label: "libvirt.infrastructure.cluster.x-k8s.io/credentials",
};

/// Every CRD of the provider. Only a machine's spec differs between the two versions.
pub fn crds() -> Vec<Crd> {
    let old_machine = machine::rules(Crd::of::<v1alpha1::LibvirtMachine>(&NAMES), "memoryGiB");
    let old_template = template::rules(Crd::of::<v1alpha1::LibvirtMachineTemplate>(&NAMES));
    vec![
        identity::crd(&NAMES).also_as("v1alpha1"),
        cluster::crd(&NAMES).also_as("v1alpha1"),
        template::cluster_template_crd(&NAMES).also_as("v1alpha1"),
        machine::crd(&NAMES).with_older::<v1alpha1::MachineSpec>(old_machine),
        template::machine_template_crd(&NAMES).with_older::<v1alpha1::TemplateSpec>(old_template),
    ]
}
