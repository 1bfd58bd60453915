//! What runs a Cluster API infrastructure provider's plans.
//!
//! `capi-provider-contract` decides what the contract means for each object, in a *plan*. This library
//! does the rest: it watches the objects, queues them, runs the plans, limits calls to the cloud,
//! holds the Lease and serves health and metrics. It knows no cloud.
//!
//! Start at [`manager::Manager`], and then read [`reconcile::Reconciler`].
#![warn(missing_docs)]

pub mod account;
pub mod capi;
pub mod crd;
pub mod launch;
pub mod manager;
pub mod reconcile;
pub mod store;

mod jitter;
mod metrics;
mod names;
mod queue;
mod throttle;

/// The Kubernetes types that this library was built with.
pub use k8s_openapi;
/// The Kubernetes client that this library was built with.
pub use kube;
pub use names::Names;
