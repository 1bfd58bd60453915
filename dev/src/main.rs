use std::process::ExitCode;

use acme_dev::{IMAGES, acme, archive, example, excerpts, kind, new_provider, reference};
use acme_e2e::{bench, root, simulation};
use capi_provider_tools::{generate, images, upstream};
use clap::{CommandFactory, Parser};

/// The project's own tools.
#[derive(Parser)]
#[command(name = "cargo dev", bin_name = "cargo dev", version)]
enum Command {
    Demo(acme_demo::Options),
    /// Start a provider of your own, from this one
    NewProvider(new_provider::Args),
    /// Build a provider for another cloud from examples/, and run the harness on it against a mock
    Example(example::Options),
    /// Write the CRDs, the components file, the reference pages and the guide's code from the source
    Generate {
        /// Write nothing, and fail if a file is out of date
        #[arg(long)]
        check: bool,
    },
    /// Write a release: a repository for clusterctl, and an archive of the three programs
    #[command(
        after_help = "Examples:\n  cargo dev dist\n  cargo dev dist --no-archive --image example.com/team/acme-manager:v1"
    )]
    Dist(archive::Options),
    /// Build the manager's and the cloud's images, and print their names
    #[command(
        after_help = "Examples:\n  cargo dev images\n  cargo dev images --base-image debian:bookworm-slim --debug"
    )]
    Images(images::Args),
    /// Run the provider and the cloud in a kind cluster of its own, under real Cluster API
    #[command(
        after_help = "Examples:\n  cargo dev kind --dry-run\n  cargo dev kind\n  cargo dev kind --delete"
    )]
    Kind(kind::Options),
    /// Run Cluster API's own e2e specs, and fail if one fails. It needs Go
    #[command(
        after_help = "Examples:\n  CAPI_PROGRAMS=/path/to/folder cargo dev upstream\n  ACME_TOKEN=... cargo dev upstream QuickStart --kubeconfig FILE"
    )]
    Upstream(upstream::Options),
    /// Run the reconcilers through seeded schedules of faults, in virtual time
    Simulate(simulation::Options),
    /// Measure Acme beside the API server's floor, and beside other providers
    Bench(bench::Options),
}

#[tokio::main]
async fn main() -> ExitCode {
    match run(Command::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Demo(options) => acme_demo::run(&options).await,
        Command::NewProvider(args) => new_provider::run(root(), &args),
        Command::Example(options) => example::run(root(), &options),
        Command::Generate { check } => {
            let files = [
                generate::manifests(&acme())?,
                reference::pages(Command::command())?,
                vec![excerpts::guide(root())?],
            ]
            .concat();
            generate::write(root(), &files, check)
        }
        Command::Dist(options) => archive::run(root(), &options),
        Command::Images(args) => images::run(root(), &IMAGES, &args),
        Command::Kind(options) => kind::run(root(), &options),
        Command::Upstream(options) => upstream::run(&acme(), &options, &["fakecloud"]).await,
        Command::Simulate(options) => {
            tokio::task::spawn_blocking(move || simulation::main(&options)).await?
        }
        Command::Bench(options) => bench::run(&options).await,
    }
}
