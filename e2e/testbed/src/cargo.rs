//! Cargo does not build one package's binaries for another's tests, and would run stale ones.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    io::IsTerminal,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, anyhow, ensure};
use parking_lot::Mutex;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Profile {
    Dev,
    Release,
}

/// A workspace's binaries, freshly built.
#[derive(Clone, Debug)]
pub struct Binaries(BTreeMap<String, PathBuf>);

impl Binaries {
    pub fn path(&self, name: &str) -> Result<PathBuf> {
        self.0.get(name).cloned().with_context(|| {
            format!(
                "the workspace has no binary {name}, only {:?}",
                self.0.keys()
            )
        })
    }
}

/// Builds every binary of the workspace that holds `folder`, once per process. Blocks while cargo runs.
pub fn build_binaries(folder: impl AsRef<Path>, profile: Profile) -> Result<Binaries> {
    build_once(folder.as_ref(), profile, vec!["--bins".into()])
}

/// As [`build_binaries`], but only these. Their dependencies still get the whole workspace's features, so none is compiled twice.
pub fn build_only(folder: &Path, profile: Profile, names: &[&str]) -> Result<Binaries> {
    let targets = names.iter().map(|name| format!("--bin={name}"));
    build_once(folder, profile, targets.collect())
}

fn build_once(folder: &Path, profile: Profile, targets: Vec<String>) -> Result<Binaries> {
    type Built = BTreeMap<(PathBuf, Profile, Vec<String>), Result<Binaries, String>>;
    static BUILT: Mutex<Built> = Mutex::new(BTreeMap::new());
    let mut built = BUILT.lock();
    let entry = built.entry((folder.to_owned(), profile, targets.clone()));
    entry
        .or_insert_with(|| build(folder, profile, &targets).map_err(|error| format!("{error:#}")))
        .clone()
        .map_err(|e| anyhow!(e))
}

/// Cargo, in `folder`, as a user would start it.
pub fn cargo_in(folder: &Path) -> Command {
    command_in(cargo(), folder)
}

fn cargo() -> OsString {
    std::env::var_os("CARGO").unwrap_or("cargo".into())
}

fn command_in(program: impl AsRef<OsStr>, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(folder);
    // Build scripts watch these, so the values inherited from `cargo run` or `cargo test` would cause rebuilds.
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(|name| {
            name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")
        }) {
            command.env_remove(name);
        }
    }
    command
}

/// The part of what `cargo metadata` says that `T` describes.
pub fn cargo_metadata<T: DeserializeOwned>(workspace: &Path, flags: &[&str]) -> Result<T> {
    let mut cargo = cargo_in(workspace);
    cargo.args(["metadata", "--format-version=1"]).args(flags);
    let output = cargo.output().context("cannot run cargo")?;
    ensure!(
        output.status.success(),
        "cargo metadata failed\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    serde_json::from_slice(&output.stdout).context("cannot read what cargo metadata says")
}

/// Where Cargo builds. A workspace that shares another's folders finds most of its dependencies compiled.
#[derive(Deserialize)]
pub struct BuildFolders {
    #[serde(rename = "target_directory")]
    pub target: PathBuf,
    #[serde(rename = "build_directory")]
    pub build: PathBuf,
}

impl BuildFolders {
    pub fn of(workspace: &Path) -> Result<Self> {
        cargo_metadata(workspace, &["--no-deps"])
    }

    /// As [`cargo_in`], but it builds in these folders.
    pub fn cargo_in(&self, folder: &Path) -> Command {
        self.command_in(cargo(), folder)
    }

    /// The same for a script that runs Cargo.
    pub fn command_in(&self, program: impl AsRef<OsStr>, folder: &Path) -> Command {
        let mut command = command_in(program, folder);
        command.env("CARGO_TARGET_DIR", &self.target);
        command.env("CARGO_BUILD_BUILD_DIR", &self.build);
        command
    }
}

fn build(folder: &Path, profile: Profile, targets: &[String]) -> Result<Binaries> {
    let mut cargo = cargo_in(folder);
    cargo.args([
        "build",
        "--workspace",
        "--message-format=json-render-diagnostics",
    ]);
    cargo.args(targets);
    if profile == Profile::Release {
        cargo.arg("--release");
    }
    if std::io::stderr().is_terminal() {
        cargo.stderr(Stdio::inherit());
    }
    let output = cargo
        .output()
        .with_context(|| format!("cannot run cargo in {}", folder.display()))?;
    ensure!(
        output.status.success(),
        "cargo build failed\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let messages = output
        .stdout
        .split(|&byte| byte == b'\n')
        .filter_map(|line| serde_json::from_slice(line).ok());
    let binary = |message: Value| {
        Some((
            message["target"]["name"].as_str()?.into(),
            message["executable"].as_str()?.into(),
        ))
    };
    Ok(Binaries(messages.filter_map(binary).collect()))
}
