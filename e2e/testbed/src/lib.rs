//! A local Kubernetes control plane that runs any Cluster API provider.

pub mod manifest;
