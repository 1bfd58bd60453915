//! Our custom resources, and the provider's names.
//!
//! Doc comments here are what `kubectl explain` shows. Run `cargo dev generate` after a change.
#![expect(
    clippy::duplicated_attributes,
    reason = "several printer columns have the same type"
)]

mod cluster;
mod machine;
// pools: begin
mod pool;
// pools: end
mod template;

use capi_provider_runtime::Names;
use capi_provider_runtime::crd::Crd;

// The rest of the provider knows our kinds only by the contract's words.
pub use self::cluster::{
    AcmeCluster as InfraCluster, AcmeClusterSpec as InfraClusterSpec,
    AcmeClusterStatus as InfraClusterStatus, NetworkPart,
};
pub use self::machine::{
    AcmeMachine as InfraMachine, AcmeMachineSpec as InfraMachineSpec,
    AcmeMachineStatus as InfraMachineStatus,
};
// pools: begin
pub use self::pool::{
    AcmeMachinePool as InfraMachinePool, AcmeMachinePoolStatus as InfraMachinePoolStatus,
};
// pools: end
pub use self::template::{
    AcmeMachineTemplate as InfraMachineTemplate,
    AcmeMachineTemplateStatus as InfraMachineTemplateStatus,
};

pub const ABOUT: &str = "The Cluster API infrastructure provider for the Acme cloud";

pub const NAMES: Names = Names {
    provider: "infrastructure-acme",
    manager: "acme-manager",
    version: env!("CARGO_PKG_VERSION"),
    namespace: "acme-system",
    finalizer: "acme.infrastructure.cluster.x-k8s.io/cleanup",
    launch_annotation: "acme.infrastructure.cluster.x-k8s.io/launch",
    credentials_label: "acme.infrastructure.cluster.x-k8s.io/credentials",
};

/// Every CRD of the provider.
pub fn crds() -> Vec<Crd> {
    vec![
        cluster::crd(&NAMES),
        template::cluster_template_crd(&NAMES),
        machine::crd(&NAMES),
        template::machine_template_crd(&NAMES),
        // pools: begin
        pool::crd(&NAMES),
        pool::template_crd(&NAMES),
        // pools: end
    ]
}
