//! The manager's command line, and its start.

use std::process::ExitCode;

use capi_provider_runtime::manager::{self, Manager};

use crate::cloud::{self, Connector};
use crate::session::Clouds;
use crate::{api, wiring};

#[derive(Clone, Debug, clap::Parser)]
#[command(name = api::NAMES.manager, version, args_override_self = true)]
#[command(about = api::ABOUT, long_about = None, after_help = cloud::EXAMPLES)]
pub struct Flags {
    #[command(flatten)]
    pub cloud: cloud::Settings,
    #[command(flatten)]
    pub manager: manager::Flags,
}

impl Flags {
    /// Runs the manager until it is told to stop, or fails.
    pub async fn run(self) -> ExitCode {
        self.manager.start_logging(env!("CARGO_CRATE_NAME"));
        match self.try_run().await {
            Ok(()) => ExitCode::SUCCESS,
            Err(error) => {
                tracing::error!("{error:#}");
                ExitCode::FAILURE
            }
        }
    }

    async fn try_run(self) -> anyhow::Result<()> {
        let clouds = Clouds::new(Connector::new(&self.cloud)?);
        let mut manager = Manager::connect(api::NAMES, self.manager, clouds).await?;
        wiring::register(&mut manager);
        manager.run().await
    }
}
