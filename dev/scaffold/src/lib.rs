//! This provider's files under another name. It works on text alone, so that `cargo dev update` can
//! build it at any revision in seconds. All of this is internal.
#![doc(hidden)]

pub mod git;
mod kubelet;
mod names;
mod pools;
mod record;
mod source;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use regex::Regex;
use toml_edit::{Array, DocumentMut, Item, value};

pub use names::{Names, STANDARD_GROUP};
pub use record::Record;
pub use source::Source;

/// Texts, by their path from the provider's root.
pub type Files = BTreeMap<String, String>;

const CI_SCRIPT: &str = ".ci/run";

/// The files that only a generated provider has, and their names in `dev/scaffold/files`.
const OWN: [(&str, &str); 8] = [
    (".cargo/config.toml", "cargo-config.toml"),
    (CI_SCRIPT, "ci.sh"),
    (".github/workflows/ci.yaml", "ci.yaml"),
    ("README.md", "README.md"),
    ("deploy/Dockerfile", "Dockerfile"),
    ("dev/Cargo.toml", "dev.toml"),
    ("dev/src/main.rs", "dev.rs"),
    ("dev/tests/conformance.rs", "conformance.rs"),
];

/// The files that it has in the same place as we do, beside those of `src` and `e2e/upstream`.
const COPIED: [&str; 14] = [
    ".dockerignore",
    ".gitignore",
    "Cargo.toml",
    "LICENSE",
    "deploy/cluster-template-machine-pool.yaml",
    "deploy/cluster-template-topology.yaml",
    "deploy/cluster-template.yaml",
    "deploy/clusterclass-acme.yaml",
    "deploy/manager.yaml",
    "deploy/metadata.yaml",
    "dev/src/dist.rs",
    "dev/src/generate.rs",
    "dev/src/upstream.rs",
    "dev/src/upstream/site.rs",
];

/// A provider's files, from the checkout at `root`, but for those that Cargo and `cargo dev generate` write.
pub fn files(root: &Path, record: &Record, source: &Source) -> Result<Files> {
    let names = record.names()?;
    let own = |name: &str| read(root, &format!("dev/scaffold/files/{name}"));

    let mut ours = Files::new();
    for (path, name) in OWN {
        ours.insert(path.into(), own(name)?);
    }
    let mut copied = COPIED.map(String::from).to_vec();
    list_files(root, "src", &[".rs"], &mut copied)?;
    list_files(
        root,
        "e2e/upstream",
        &[".go", ".yaml", "go.mod"],
        &mut copied,
    )?;
    for path in copied {
        ours.insert(path.clone(), read(root, &path)?);
    }
    for (path, text) in &mut ours {
        if path.starts_with("deploy/cluster") {
            *text = kubelet::tell_provider_id(text)?;
        }
    }
    let config = harness_config(&read(root, "e2e/acme/conformance.yaml")?);
    ours.insert("conformance.yaml".into(), config);
    ours.insert("Cargo.toml".into(), workspace(&ours)?);

    // clusterctl reads variables again at each upgrade. With a default, one that is no longer set would go unnoticed.
    let default_endpoint = Regex::new(r"(_CLOUD_ENDPOINT):=[^}]*")?;
    let mut manager = default_endpoint
        .replace_all(&ours["deploy/manager.yaml"], "$1")
        .into_owned();
    if record.group != STANDARD_GROUP {
        manager += &own("core-role.yaml")?;
    }
    ours.insert("deploy/manager.yaml".into(), manager);

    pools::choose(&mut ours, record.pools)?;
    if !record.pools {
        ours.insert("src/pool.rs".into(), own("no-pools.rs")?);
    }

    let mut files: Files = ours
        .iter()
        .map(|(path, text)| (names.apply(path), names.apply(text)))
        .collect();

    // The rest must not be renamed: the source's address, and checksums, which could hold our name by chance.
    let manifest = source.pin(&files["Cargo.toml"], record.revision.as_deref())?;
    files.insert("Cargo.toml".into(), manifest);
    let dockerfile = dockerfile(&files["deploy/Dockerfile"], source);
    files.insert("deploy/Dockerfile".into(), dockerfile);
    let sums = "e2e/upstream/go.sum";
    files.insert(sums.into(), read(root, sums)?);
    Ok(files)
}

pub fn write(files: &Files, into: &Path) -> Result<()> {
    for (path, text) in files {
        let path = into.join(path);
        fs::create_dir_all(path.parent().unwrap_or(into))
            .with_context(|| format!("cannot make {}", into.display()))?;
        fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
    }
    fs::set_permissions(into.join(CI_SCRIPT), PermissionsExt::from_mode(0o755))?;

    // Other names make for other line breaks.
    let formatted = Command::new("rustfmt")
        .current_dir(into)
        .args(["--edition", "2024", "src/lib.rs", "src/main.rs"])
        .args(["dev/src/main.rs", "dev/tests/conformance.rs"])
        .status();
    if !formatted.is_ok_and(|status| status.success()) {
        eprintln!("note: rustfmt did not run; run `cargo fmt` before you commit");
    }
    Ok(())
}

/// With LF, however git checked it out.
fn read(root: &Path, path: &str) -> Result<String> {
    let text = fs::read_to_string(root.join(path));
    let text = text.with_context(|| format!("cannot read {path}"))?;
    Ok(text.replace("\r\n", "\n"))
}

fn list_files(root: &Path, folder: &str, endings: &[&str], found: &mut Vec<String>) -> Result<()> {
    for entry in fs::read_dir(root.join(folder))? {
        let path = format!("{folder}/{}", entry?.file_name().to_string_lossy());
        if root.join(&path).is_dir() {
            list_files(root, &path, endings, found)?;
        } else if endings.iter().any(|ending| path.ends_with(ending)) {
            found.push(path);
        }
    }
    Ok(())
}

fn harness_config(ours: &str) -> String {
    let header = "# EDIT: how to run your manager against your cloud, and a sample of each kind.\n";
    let lines = ours.lines().skip_while(|line| line.starts_with('#'));
    lines
        .fold(header.to_owned(), |text, line| text + line + "\n")
        .replace("../../deploy", "deploy")
        // It cannot run another package's program, so its own tool wraps the fake cloud.
        .replace("[fakecloud, ", "[acme-dev, fakecloud, ")
        .replace(
            "\nvariables:\n",
            "\nvariables:\n  ACME_CLOUD_ENDPOINT: http://127.0.0.1:${CLOUD_PORT}\n",
        )
}

/// A checkout is outside the provider's folder, so an image's build must be given it too.
fn dockerfile(plain: &str, source: &Source) -> String {
    let Source::Path(path) = source else {
        return plain.into();
    };
    let copy = format!(
        "# Cargo.toml names the template's folder, so add `--build-context template=THAT-FOLDER` to the command above.\n\
         # After `cargo dev update --source GIT-URL`, the provider's own folder is enough.\n\
         COPY --from=template [\".\", {path:?}]\nCOPY . .\n"
    );
    plain.replace("COPY . .\n", &copy)
}

/// Our own manifest, with other members, and only the dependencies that those use.
fn workspace(ours: &Files) -> Result<String> {
    let mut manifest: DocumentMut = ours["Cargo.toml"]
        .parse()
        .context("cannot read Cargo.toml")?;
    let dev: DocumentMut = ours["dev/Cargo.toml"].parse()?;
    let used: BTreeSet<String> = dependencies(&manifest).chain(dependencies(&dev)).collect();

    manifest["workspace"]["members"] = value(Array::from_iter(["dev"]));
    manifest["workspace"]["dependencies"]
        .as_table_mut()
        .context("Cargo.toml has no [workspace.dependencies]")?
        .retain(|name, _| used.contains(name));
    let sdk = manifest["dependencies"]["fakecloud-sdk"]["workspace"]
        .as_value_mut()
        .context("Cargo.toml does not take fakecloud-sdk from the workspace")?;
    sdk.decor_mut()
        .set_suffix(" # EDIT: your cloud's SDK goes here.");
    Ok(manifest.to_string())
}

/// The names of the packages that this one depends on.
fn dependencies(manifest: &DocumentMut) -> impl Iterator<Item = String> {
    ["dependencies", "dev-dependencies", "build-dependencies"]
        .into_iter()
        .filter_map(|section| manifest.get(section).and_then(Item::as_table))
        .flat_map(|table| table.iter().map(|(name, _)| name.to_owned()))
}
