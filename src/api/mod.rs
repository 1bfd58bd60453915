//! Our custom resources, and the provider's names.
//!
//! Doc comments here are what `kubectl explain` shows. Run `cargo dev generate` after a change.
#![expect(
    clippy::duplicated_attributes,
    reason = "several printer columns have the same type"
)]

mod cluster;
mod machine;
mod pool;
mod template;

use capi_provider_runtime::Names;
use capi_provider_runtime::crd::Crd;

// The adapter knows our kinds by the contract's words.
pub use self::cluster::{AcmeCluster as InfraCluster, AcmeClusterSpec as InfraClusterSpec};
pub use self::machine::{AcmeMachine as InfraMachine, AcmeMachineSpec as InfraMachineSpec};
pub use self::pool::AcmeMachinePool as InfraMachinePool;
pub use self::template::AcmeMachineTemplate as InfraMachineTemplate;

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
        pool::crd(&NAMES),
        pool::template_crd(&NAMES),
    ]
}
