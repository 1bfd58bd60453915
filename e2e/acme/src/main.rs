use std::process::ExitCode;

use acme_dev::{generate, root};
use clap::Parser;

/// The project's own tools.
#[derive(Parser)]
#[command(name = "cargo dev", bin_name = "cargo dev", version)]
enum Command {
    /// Write the CRDs, the components file and the reference pages from the source
    Generate {
        /// Write nothing, and fail if a file is out of date
        #[arg(long)]
        check: bool,
    },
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
        Command::Generate { check } => generate::write(root(), &generate::manifests(root())?, check),
    }
}
