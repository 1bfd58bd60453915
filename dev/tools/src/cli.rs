//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use capi_testbed::{Profile, build_binaries};
use clap::Parser;

use crate::images::{self, Image};
use crate::{Project, demo, dist, generate, upstream};

/// This repository's own tools.
#[derive(Parser)]
#[command(name = "cargo dev", bin_name = "cargo dev")]
enum Command {
    /// Run your manager on a local control plane, with one cluster and one machine, until Ctrl-C
    Demo(demo::Options),
    /// Write the CRDs and the components file from the source
    Generate {
        /// Write nothing, and fail if a file is out of date
        #[arg(long)]
        check: bool,
    },
    /// Write a repository for clusterctl
    Dist {
        /// Where to write it
        #[arg(long, value_name = "FOLDER", default_value = "dist")]
        out: PathBuf,
        /// The manager's image [default: the one in deploy/manager.yaml, with the version as its tag]
        #[arg(long)]
        image: Option<String>,
    },
    /// Build the manager's image, and print its name
    Images(images::Args),
    /// Build the manager and run the harness on it. With arguments, it is capi-conformance itself
    #[command(disable_help_flag = true)]
    Conformance {
        #[arg(allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
    /// Run Cluster API's own e2e specs, and fail if one fails. It needs Go
    Upstream(upstream::Options),
    /// The fake cloud and its client
    #[command(disable_help_flag = true)]
    Fakecloud {
        #[arg(allow_hyphen_values = true)]
        args: Vec<OsString>,
    },
}

/// Runs the command that the process was started with. Call it from outside an async runtime.
pub fn main(project: &Project) -> anyhow::Result<ExitCode> {
    let root = &project.root.canonicalize()?;
    match Command::parse() {
        Command::Demo(options) => demo::run(root, &options)?,
        Command::Generate { check } => {
            generate::write(root, &generate::manifests(project)?, check)?
        }
        Command::Dist { out, image } => println!(
            "wrote {}",
            dist::repository(project, &out, image.as_deref())?.display()
        ),
        Command::Images(args) => {
            images::run(root, &[Image::manager(project.names.manager)], &args)?
        }
        Command::Conformance { args } => {
            // Cargo would otherwise let the harness run an old manager.
            build_binaries(root, Profile::Dev)?;
            let args = if args.is_empty() {
                vec!["run".into(), root.join("conformance.yaml").into()]
            } else {
                args
            };
            return Ok(capi_conformance::main(
                ["capi-conformance".into()].into_iter().chain(args),
            ));
        }
        Command::Upstream(options) => {
            let fakecloud = [&format!("{}-dev", project.name()), "fakecloud"];
            let specs = upstream::run(project, &options, &fakecloud);
            tokio::runtime::Runtime::new()?.block_on(specs)?;
        }
        Command::Fakecloud { args } => {
            return Ok(fakecloud::main(
                ["fakecloud".into()].into_iter().chain(args),
            ));
        }
    }
    Ok(ExitCode::SUCCESS)
}
