//! Our custom resources. Doc comments here are what `kubectl explain` shows; run `cargo dev generate` after a change.
#![expect(
    clippy::duplicated_attributes,
    reason = "several printer columns have the same type"
)]

mod cluster;
mod machine;
mod template;

pub use cluster::*;
pub use machine::*;
pub use template::*;

/// Our field manager, and the source of our Events.
pub const MANAGER: &str = "acme-manager";
/// Keeps a machine, a cluster or a credentials Secret until what depends on it is gone from the cloud.
pub const FINALIZER: &str = "acme.infrastructure.cluster.x-k8s.io/cleanup";
/// The annotation that holds the launch record.
pub const LAUNCH_ANNOTATION: &str = "acme.infrastructure.cluster.x-k8s.io/launch";
/// Marks the Secrets that hold credentials in use: the only Secrets that we watch.
pub const CREDENTIALS_LABEL: &str = "acme.infrastructure.cluster.x-k8s.io/credentials";
