use std::process::ExitCode;

use clap::Parser;
use cluster_api_provider_acme::Flags;

// The manager waits on the network and computes little, so one thread is the cheapest way to run it.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    Flags::parse().run().await
}
