//! A Cluster API infrastructure provider. `api/` says what users can ask for, and `cloud/` says how
//! to get it. The library `capi-provider-contract` decides when.

pub mod api;
pub mod cloud;

use capi_provider_runtime::manager;

/// The manager's command line.
#[derive(Clone, Debug, clap::Parser)]
#[command(name = api::NAMES.manager, version, args_override_self = true)]
#[command(about = api::ABOUT, long_about = None, after_help = cloud::EXAMPLES)]
pub struct Flags {
    #[command(flatten)]
    pub cloud: cloud::Settings,
    #[command(flatten)]
    pub manager: manager::Flags,
}
