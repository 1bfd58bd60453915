use std::path::PathBuf;
use std::process::ExitCode;

use acme_dev::{dist, generate, root, simulation};
use clap::Parser;

/// The project's own tools.
#[derive(Parser)]
#[command(name = "cargo dev", bin_name = "cargo dev", version)]
enum Command {
    /// Run the whole system on this machine, and tell what happens
    Demo {
        /// End after the story, even on a terminal
        #[arg(long)]
        once: bool,
    },
    /// Start a provider of your own, from this one
    NewProvider(acme_dev::scaffold::Args),
    /// Write the CRDs, the components file and the reference pages from the source
    Generate {
        /// Write nothing, and fail if a file is out of date
        #[arg(long)]
        check: bool,
    },
    /// Write a release: a repository for clusterctl
    Dist {
        /// Where to write it
        #[arg(long, value_name = "FOLDER", default_value = "dist")]
        out: PathBuf,
        /// The manager's image [default: the one in deploy/manager.yaml, with the version as its tag]
        #[arg(long)]
        image: Option<String>,
    },
    /// Run the reconcilers through seeded schedules of faults, in virtual time
    Simulate(simulation::Options),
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
        Command::Demo { once } => acme_dev::demo::run(once).await,
        Command::NewProvider(args) => acme_dev::scaffold::run(root(), &args),
        Command::Generate { check } => generate::write(root(), &generate::manifests(root())?, check),
        Command::Dist { out, image } => {
            println!("wrote {}", dist::repository(root(), &out, image.as_deref())?.display());
            Ok(())
        }
        Command::Simulate(options) => tokio::task::spawn_blocking(move || simulation::main(&options)).await?,
    }
}
