//! The whole of a provider's `cargo dev`. Describe the provider as a [`Project`], and call [`main`].

mod cli;
mod demo;
pub mod dist;
pub mod generate;
pub mod images;
mod implied;
pub mod upstream;

use std::path::PathBuf;

use capi_provider_runtime::Names;
use capi_provider_runtime::crd::Crd;

pub use self::cli::main;

/// A provider's repository.
pub struct Project {
    /// The folder that holds `deploy/`.
    pub root: PathBuf,
    pub names: Names,
    pub crds: Vec<Crd>,
}

impl Project {
    /// The provider's name for clusterctl, such as `my-cloud`.
    fn name(&self) -> &str {
        let label = self.names.provider;
        label.strip_prefix("infrastructure-").unwrap_or(label)
    }

    /// As a release has it, such as `v0.1.0`.
    fn version(&self) -> String {
        format!("v{}", self.names.version)
    }

    /// One of its clusterctl variables, such as `MY_CLOUD_TOKEN` for `TOKEN`.
    fn variable(&self, ending: &str) -> String {
        format!("{}_{ending}", self.name().to_uppercase().replace('-', "_"))
    }
}
