//! `cargo dev example`: does what an author would, with the edits that a folder of `examples/` holds.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use capi_provider_tools::generate;
use capi_testbed::{BuildFolders, Sources};
use regex::Regex;
use serde_json::{Value, json};
use toml_edit::DocumentMut;

use crate::new_provider::{self, STANDARD_GROUP, Source};

#[derive(clap::Args)]
pub struct Options {
    /// The example
    name: Example,
    /// Run the provider's format check, clippy and tests first
    #[arg(long)]
    check: bool,
    /// More arguments for the harness, such as --only 'machine-*'
    #[arg(last = true)]
    harness: Vec<OsString>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Example {
    Ec2,
    Libvirt,
}

impl Example {
    fn name(self) -> &'static str {
        match self {
            Self::Ec2 => "ec2",
            Self::Libvirt => "libvirt",
        }
    }

    /// The rules that cannot be checked on it.
    fn skips(self) -> &'static [&'static str] {
        match self {
            Self::Ec2 => &[],
            // The first two need a load balancer. The others need the harness's fault proxy, which speaks only HTTP.
            Self::Libvirt => &[
                "control-plane-joins-endpoint",
                "control-plane-leaves-endpoint",
                "lost-reply-one-instance",
                "survives-cloud-errors",
                "retries-slow-down",
            ],
        }
    }
}

/// What is laid over a generated provider. Of its manager, that is only an author's two folders.
const LAID_OVER: [&str; 7] = [
    "src/api",
    "src/cloud",
    "deploy/cluster-template.yaml",
    "deploy/iam-policy.json",
    "conformance.yaml",
    "tests",
    "tools",
];

/// The example's other files, which the provider does not get.
const KEPT_BACK: [&str; 3] = ["README.md", "manifest.toml", "requirements.txt"];

pub fn run(root: &Path, options: &Options) -> Result<()> {
    let example = root.join("examples").join(options.name.name());
    let folders = BuildFolders::of(root)?;
    let provider = folders.target.join("examples").join(options.name.name());
    assemble(root, &example, options.name, &provider)?;
    eprintln!("The provider is in {}.", provider.display());

    let python = match options.name {
        Example::Ec2 => Some(install_moto(&example.join("requirements.txt"))?),
        Example::Libvirt => None,
    };
    let cargo = |args: &str| {
        let mut cargo = folders.cargo_in(&provider);
        cargo.args(args.split(' '));
        cargo.envs(python.iter().map(|path| ("MOTO_PYTHON", path)));
        cargo
    };
    finish(&mut cargo("dev generate"))?;
    if options.check {
        finish(&mut cargo("fmt --check"))?;
        finish(&mut cargo(
            "clippy --workspace --all-targets -- -D warnings",
        ))?;
        finish(&mut cargo("test --workspace"))?;
    }
    finish(&mut cargo(
        "dev conformance lint --strict deploy/infrastructure-components.yaml deploy/cluster-template.yaml",
    ))?;
    finish(
        cargo("dev conformance run --strict --report json=report.json --logs logs")
            .args(&options.harness),
    )?;
    if options.harness.is_empty() {
        check_report(
            &generate::read(&provider, "report.json")?,
            options.name.skips(),
        )?;
    }
    Ok(())
}

/// `--strict` lets a rule below MUST be skipped, such as the one that finds a leaked network.
fn check_report(report: &str, expected: &[&str]) -> Result<()> {
    let report: Value = serde_json::from_str(report)?;
    for result in report["results"]
        .as_array()
        .context("the report has no results")?
    {
        let (id, is_skipped) = (&result["id"], result["verdict"] == "skip");
        ensure!(
            !is_skipped || expected.iter().any(|it| id == it),
            "the rule {id} was skipped"
        );
    }
    let remaining = &report["remaining"];
    ensure!(*remaining == json!([]), "the mock still has {remaining}");
    println!("Each rule that can be checked was, and the mock is empty.");
    Ok(())
}

/// Generates the provider, and makes the example's edits.
fn assemble(root: &Path, example: &Path, which: Example, provider: &Path) -> Result<()> {
    let name = which.name();
    if provider.exists() {
        fs::remove_dir_all(provider)?;
    }
    let args = new_provider::Args {
        name: name.into(),
        into: provider.into(),
        source: None,
        group: STANDARD_GROUP.into(),
        with_pools: false,
    };
    new_provider::write(root, &args, &Source::Path(root.into()))?;
    // Only the fake cloud has a use for these.
    fs::remove_dir_all(provider.join("src/cloud"))?;
    fs::remove_file(provider.join("deploy/cluster-template-topology.yaml"))?;
    fs::remove_file(provider.join(format!("deploy/clusterclass-{name}.yaml")))?;
    if which == Example::Libvirt {
        // Its hosts are named in credentials, so its manager has no such flag.
        let manager = generate::read(provider, "deploy/manager.yaml")?;
        let manager =
            Regex::new(r".*# No default.*\n.*--cloud-endpoint.*\n")?.replace(&manager, "");
        fs::write(provider.join("deploy/manager.yaml"), &*manager)?;
    }
    for path in laid_over(example, Path::new(""))? {
        let text = fs::read_to_string(example.join(&path))?;
        generate::save(&provider.join(path), &text)?;
    }
    let manifest = manifest(root, example, provider)?;
    Ok(fs::write(provider.join("Cargo.toml"), manifest)?)
}

/// The files under `folder` that the provider gets. One that an author would have to write anywhere else is an error.
pub fn laid_over(example: &Path, folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(example.join(folder))? {
        let path = folder.join(entry?.file_name());
        let is_in = |places: &[&str]| places.iter().any(|place| path.starts_with(place));
        if example.join(&path).is_dir() {
            files.extend(laid_over(example, &path)?);
        } else if !is_in(&KEPT_BACK) {
            ensure!(
                is_in(&LAID_OVER),
                "the example has {}, and may have only {}: move what it needs into the library",
                path.display(),
                LAID_OVER.join(", ")
            );
            files.push(path);
        }
    }
    Ok(files)
}

/// The generated `Cargo.toml`, with the example's dependencies and tools.
fn manifest(root: &Path, example: &Path, provider: &Path) -> Result<String> {
    let mut manifest: DocumentMut = generate::read(provider, "Cargo.toml")?.parse()?;
    let added: DocumentMut = generate::read(example, "manifest.toml")?.parse()?;
    let dependencies = manifest["dependencies"].as_table_mut();
    let dependencies = dependencies.context("the provider has no dependencies")?;
    dependencies.remove("fakecloud-sdk");
    let more = added["dependencies"].as_table();
    dependencies.extend(more.context("the example has no dependencies")?.clone());
    manifest["dev-dependencies"] = added["dev-dependencies"].clone();
    let programs = manifest["bin"].as_array_of_tables_mut();
    let tools = added["bin"].as_array_of_tables().into_iter().flatten();
    programs
        .context("the provider has no manager")?
        .extend(tools.cloned());
    let testbed = root.join("e2e/testbed").display().to_string();
    manifest["workspace"]["dependencies"]["capi-testbed"]["path"] = toml_edit::value(testbed);
    Ok(manifest.to_string())
}

/// Gives the path of a Python that has moto.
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
    Ok(folder.join("bin/python"))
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
