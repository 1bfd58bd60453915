//! The project's own tools. All of this is internal: the product is `cargo dev`.
#![doc(hidden)]

pub mod archive;
pub mod example;
pub mod excerpts;
pub mod kind;
pub mod new_provider;
pub mod notices;
pub mod reference;

use capi_provider_tools::Project;
use capi_provider_tools::images::Image;
use cluster_api_provider_acme::api;

/// The provider's name for clusterctl.
const PROVIDER: &str = "acme";
pub const VERSION: &str = concat!("v", env!("CARGO_PKG_VERSION"));

pub const IMAGES: [Image; 2] = [
    Image::manager(api::NAMES.manager),
    Image {
        program: "fakecloud",
        package: "fakecloud",
        manifest: "deploy/fakecloud.yaml",
        stage: Some("fakecloud"),
    },
];

/// This repository, for the tools that every provider has.
pub fn acme() -> Project {
    Project {
        root: acme_e2e::root().into(),
        names: api::NAMES,
        crds: api::crds(),
    }
}
