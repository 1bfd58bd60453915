use std::process::ExitCode;

use capi_provider_contract::Provider;
use clap::Parser;
use cluster_api_provider_acme::{Flags, cloud};

// The manager waits on the network and computes little, so one thread is the cheapest way to run it.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let flags = Flags::parse();
    let connector = cloud::Connector::new(&flags.cloud);
    Provider::run(connector.map(cloud::provider), flags.manager).await
}
