use std::process::ExitCode;

use clap::Parser;
use cluster_api_provider_acme::manager::{self, Flags};

// The manager waits on the network and computes little: one thread is the cheapest way to run it.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let flags = Flags::parse();
    flags.start_logging();
    match manager::run(flags).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error:#}");
            ExitCode::FAILURE
        }
    }
}
