//! `cargo dev example ec2`: does what an author would, with the edits that `examples/ec2` holds.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use capi_scaffold::{Record, STANDARD_GROUP, Source};
use capi_testbed::{BuildFolders, Sources};
use serde_json::{Value, json};
use toml_edit::DocumentMut;

use crate::{generate, new_provider};

#[derive(clap::Args)]
pub struct Options {
    /// The example
    #[arg(value_parser = ["ec2"])]
    name: String,
    /// Run the provider's format check, clippy and unit tests first
    #[arg(long)]
    check: bool,
    /// More arguments for the harness, such as --only 'machine-*'
    #[arg(last = true)]
    harness: Vec<OsString>,
}

/// The generated files that only the fake cloud has a use for.
const REMOVED: [&str; 4] = [
    "src/cloud/convert.rs",
    "src/cloud/network.rs",
    "deploy/cluster-template-topology.yaml",
    "deploy/clusterclass-ec2.yaml",
];
/// What is laid over the rest. So nothing in `src/` can differ outside an author's two folders.
const LAID_OVER: [&str; 5] = [
    "src/api",
    "src/cloud",
    "tools",
    "deploy",
    "conformance.yaml",
];

pub fn run(root: &Path, options: &Options) -> Result<()> {
    let example = root.join("examples").join(&options.name);
    let folders = BuildFolders::of(root)?;
    let provider = folders.target.join("examples").join(&options.name);
    assemble(root, &example, &options.name, &provider)?;
    eprintln!("The provider is in {}.", provider.display());

    let cargo = |args: &str| {
        let mut cargo = folders.cargo_in(&provider);
        cargo.args(args.split(' '));
        cargo
    };
    if options.check {
        finish(&mut cargo("fmt --check"))?;
        finish(&mut cargo(
            "clippy --workspace --all-targets -- -D warnings",
        ))?;
        finish(&mut cargo("test --workspace --lib"))?;
    }
    finish(&mut cargo("dev generate"))?;
    finish(&mut cargo(
        "dev conformance lint --strict deploy/infrastructure-components.yaml deploy/cluster-template.yaml",
    ))?;
    let moto = install_moto(&example.join("requirements.txt"))?;
    finish(
        cargo("dev conformance run --strict --report json=report.json --logs logs")
            .env("MOTO", moto)
            .args(&options.harness),
    )?;
    if options.harness.is_empty() {
        check_report(&generate::read(&provider, "report.json")?)?;
    }
    Ok(())
}

/// `--strict` lets a rule below MUST be skipped, such as the one that finds a leaked network.
fn check_report(report: &str) -> Result<()> {
    let report: Value = serde_json::from_str(report)?;
    ensure!(report["summary"]["skipped"] == 0, "a rule was skipped");
    let remaining = &report["remaining"];
    ensure!(*remaining == json!([]), "the mock still has {remaining}");
    println!("No rule was skipped, and the mock is empty.");
    Ok(())
}

/// Generates the provider, and makes the example's edits.
pub fn assemble(root: &Path, example: &Path, name: &str, provider: &Path) -> Result<()> {
    if provider.exists() {
        fs::remove_dir_all(provider)?;
    }
    let record = Record {
        name: name.into(),
        group: STANDARD_GROUP.into(),
        pools: false,
        revision: None,
    };
    new_provider::write(root, &record, &Source::Path(root.into()), provider)?;
    for path in REMOVED {
        fs::remove_file(provider.join(path)).with_context(|| format!("cannot remove {path}"))?;
    }
    for path in LAID_OVER {
        copy(&example.join(path), &provider.join(path))?;
    }

    let mut manifest: DocumentMut = generate::read(provider, "Cargo.toml")?.parse()?;
    let added: DocumentMut = generate::read(example, "manifest.toml")?.parse()?;
    let dependencies = manifest["dependencies"]
        .as_table_mut()
        .context("no dependencies")?;
    dependencies.remove("fakecloud-sdk");
    dependencies.extend(
        added["dependencies"]
            .as_table()
            .cloned()
            .unwrap_or_default(),
    );
    let programs = manifest["bin"]
        .as_array_of_tables_mut()
        .context("no programs")?;
    programs.extend(
        added["bin"]
            .as_array_of_tables()
            .cloned()
            .unwrap_or_default(),
    );
    Ok(fs::write(
        provider.join("Cargo.toml"),
        manifest.to_string(),
    )?)
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    if from.is_file() {
        return Ok(fs::write(to, fs::read(from)?)?);
    }
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from).with_context(|| format!("cannot read {}", from.display()))? {
        let name = entry?.file_name();
        copy(&from.join(&name), &to.join(&name))?;
    }
    Ok(())
}

/// Gives the path of moto's server.
fn install_moto(requirements: &Path) -> Result<PathBuf> {
    let folder = Sources::from_env().cache.join("moto");
    let (installed, wanted) = (folder.join("requirements.txt"), fs::read(requirements)?);
    if fs::read(&installed).ok().as_ref() != Some(&wanted) {
        eprintln!("Installing moto, a mock of AWS, in {}.", folder.display());
        finish(
            Command::new("python3")
                .args(["-m", "venv", "--clear"])
                .arg(&folder),
        )
        .context("moto needs Python 3.10 or later, with its venv module")?;
        let mut pip = Command::new(folder.join("bin/pip"));
        finish(
            pip.args(["install", "--quiet", "--no-compile", "--requirement"])
                .arg(requirements),
        )?;
        fs::write(installed, wanted)?;
    }
    Ok(folder.join("bin/moto_server"))
}

fn finish(command: &mut Command) -> Result<()> {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    let line = Vec::from_iter(words.map(|word| word.to_string_lossy())).join(" ");
    let status = command
        .status()
        .with_context(|| format!("cannot run `{line}`"))?;
    ensure!(status.success(), "`{line}` ended with {status}");
    Ok(())
}
