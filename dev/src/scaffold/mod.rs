//! `cargo dev new-provider`: this provider, under another name, as a repository of its own.

mod names;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use names::Names;
use regex::Regex;
use serde_json::json;
use toml_edit::{Array, DocumentMut, InlineTable, Item, value};

use crate::generate;

#[derive(clap::Args)]
pub struct Args {
    /// The provider's name, such as my-cloud. Its kinds become MyCloudMachine and so on
    name: String,
    /// A new or empty folder to write it in
    #[arg(long, value_name = "DIR")]
    into: PathBuf,
    /// Where it gets the fake cloud, the testbed and the harness: a git URL or a path [default: this checkout]
    #[arg(long, value_name = "URL|PATH")]
    source: Option<String>,
    /// Its API group. With any but the default, it also gets the role that lets Cluster API use its objects
    #[arg(long, default_value = names::STANDARD_GROUP)]
    group: String,
}

/// The files that only a generated provider has.
const OWN_FILES: [(&str, &str); 6] = [
    ("README.md", include_str!("files/README.md")),
    ("deploy/Dockerfile", include_str!("files/Dockerfile")),
    (".github/workflows/ci.yaml", include_str!("files/ci.yaml")),
    ("dev/Cargo.toml", include_str!("files/dev.toml")),
    ("dev/src/main.rs", include_str!("files/dev.rs")),
    (
        "dev/tests/conformance.rs",
        include_str!("files/conformance.rs"),
    ),
];

/// The packages that it depends on instead of copying, and their folders.
const SHARED: [(&str, &str); 5] = [
    ("capi-conformance", "e2e/conformance"),
    ("capi-provider-runtime", "runtime"),
    ("capi-testbed", "e2e/testbed"),
    ("fakecloud", "fakecloud"),
    ("fakecloud-sdk", "fakecloud/sdk"),
];

pub fn run(root: &Path, args: &Args) -> Result<()> {
    if let Source::Path(_) = write(root, args)? {
        eprintln!(
            "note: Cargo.toml names a folder of this machine; for CI and the image, name a git URL there or with --source"
        );
    }
    println!(
        "Wrote cluster-api-provider-{} to {}. Next, in that folder:\n",
        args.name,
        args.into.display()
    );
    println!("  cargo dev conformance\n  grep -rn EDIT: .");
    Ok(())
}

/// A provider in the standard group, which takes the shared packages from this checkout.
pub fn write_plain(root: &Path, name: &str, into: &Path) -> Result<()> {
    let args = Args {
        name: name.into(),
        into: into.into(),
        source: None,
        group: names::STANDARD_GROUP.into(),
    };
    write(root, &args).map(drop)
}

fn write(root: &Path, args: &Args) -> Result<Source> {
    let (names, into) = (Names::new(&args.name, &args.group)?, &args.into);
    let is_free = fs::read_dir(into).map_or(!into.exists(), |mut entries| entries.next().is_none());
    ensure!(
        is_free,
        "{} is not an empty folder; give --into a new or empty one",
        into.display()
    );
    let source = Source::parse(args.source.as_deref().unwrap_or(&root.to_string_lossy()))?;

    for (path, text) in files(root, &names, &source)? {
        let path = into.join(path);
        fs::create_dir_all(path.parent().unwrap_or(into))
            .with_context(|| format!("cannot make {}", into.display()))?;
        fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
    }
    // Other names make for other line breaks.
    let roots = [
        "src/lib.rs",
        "src/main.rs",
        "dev/src/main.rs",
        "dev/tests/conformance.rs",
    ];
    let formatted = Command::new("rustfmt")
        .current_dir(into)
        .args(["--edition", "2024"])
        .args(roots)
        .status();
    if !formatted.is_ok_and(|status| status.success()) {
        eprintln!(
            "note: rustfmt did not run; run `cargo fmt --all` there before your first commit"
        );
    }
    Ok(source)
}

fn files(root: &Path, names: &Names, source: &Source) -> Result<BTreeMap<PathBuf, String>> {
    let read = |path: &str| generate::read(root, path);
    let mut ours: Vec<(String, String)> = OWN_FILES
        .iter()
        .map(|&(path, text)| (path.into(), text.into()))
        .collect();
    let deploy = [
        "manager",
        "metadata",
        "cluster-template",
        "cluster-template-topology",
        "clusterclass-acme",
    ];
    let mut same = deploy.map(|name| format!("deploy/{name}.yaml")).to_vec();
    same.extend([".gitignore", ".dockerignore", "LICENSE"].map(String::from));
    list_files(root, "src", &[".rs"], &mut same)?;
    list_files(root, "e2e/upstream", &[".go", ".yaml", "go.mod"], &mut same)?;
    for path in same {
        ours.push((path.clone(), read(&path)?));
    }
    for name in ["generate", "dist", "upstream", "upstream/site"] {
        ours.push((
            format!("dev/src/{name}.rs"),
            read(&format!("dev/src/{name}.rs"))?,
        ));
    }
    ours.push((
        ".cargo/config.toml".into(),
        "[alias]\ndev = \"run --package acme-dev --\"\n".into(),
    ));
    // It cannot run another package's program, so its own tool wraps the fake cloud.
    let config =
        read("e2e/acme/conformance.yaml")?.replace("[fakecloud, ", "[acme-dev, fakecloud, ");
    let config = config.replace(
        "\nvariables:\n",
        "\nvariables:\n  ACME_CLOUD_ENDPOINT: http://127.0.0.1:${CLOUD_PORT}\n",
    );
    let config = config
        .lines()
        .skip_while(|line| line.starts_with('#'))
        .map(|line| format!("{line}\n"));
    let header = "# EDIT: how to run your manager against your cloud, and a sample of each kind.\n";
    ours.push((
        "conformance.yaml".into(),
        header.to_owned() + &config.collect::<String>().replace("../../deploy", "deploy"),
    ));

    let mut files: BTreeMap<PathBuf, String> = ours
        .iter()
        .map(|(path, text)| (names.apply(path).into(), names.apply(text)))
        .collect();
    let manager = files
        .get_mut(Path::new("deploy/manager.yaml"))
        .context("there is no deploy/manager.yaml")?;
    // clusterctl reads variables again at each upgrade. With a default, one that is no longer set would go unnoticed.
    *manager = Regex::new(r"(_CLOUD_ENDPOINT):=[^}]*")?
        .replace_all(manager, "$1")
        .into_owned();
    if names.group != names::STANDARD_GROUP {
        *manager += &names.apply(include_str!("files/core-role.yaml"));
    }
    let crds = serde_json::from_str(&names.apply(&json!(generate::crds()).to_string()))?;
    let manifests = generate::render(manager, crds)?;
    files.extend(manifests);
    // This holds the source's address, which must not be renamed.
    files.insert(
        "Cargo.toml".into(),
        workspace(&read("Cargo.toml")?, names, source)?,
    );
    // A checksum could hold our name by chance.
    for path in ["Cargo.lock", "e2e/upstream/go.sum"] {
        files.insert(path.into(), read(path)?);
    }
    Ok(files)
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

/// Our own manifest, with other members, and only the dependencies that those use.
fn workspace(ours: &str, names: &Names, source: &Source) -> Result<String> {
    let mut manifest: DocumentMut = names
        .apply(ours)
        .parse()
        .context("cannot read Cargo.toml")?;
    let dev: DocumentMut = names.apply(include_str!("files/dev.toml")).parse()?;
    let used: BTreeSet<String> = dependencies(&manifest).chain(dependencies(&dev)).collect();

    manifest["workspace"]["members"] = value(Array::from_iter(["dev"]));
    let shared = manifest["workspace"]["dependencies"]
        .as_table_mut()
        .context("Cargo.toml has no [workspace.dependencies]")?;
    shared.retain(|name, _| used.contains(name));
    for (name, folder) in SHARED {
        shared[name] = value(source.of(folder));
    }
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

enum Source {
    Git(String),
    Path(PathBuf),
}

impl Source {
    fn parse(text: &str) -> Result<Self> {
        if text.contains("://") {
            return Ok(Self::Git(text.into()));
        }
        if let Some((host, path)) = text
            .split_once(':')
            .filter(|(host, _)| host.contains('@') && !host.contains('/'))
        {
            return Ok(Self::Git(format!("ssh://{host}/{path}")));
        }
        match fs::canonicalize(text) {
            Ok(path)
                if SHARED
                    .iter()
                    .all(|(_, folder)| path.join(folder).join("Cargo.toml").is_file()) =>
            {
                Ok(Self::Path(path))
            }
            _ => bail!(
                "--source {text:?} is neither a git URL nor a checkout of cluster-api-provider-acme"
            ),
        }
    }

    /// The dependency on the package in this folder of the source.
    fn of(&self, folder: &str) -> InlineTable {
        match self {
            Self::Git(url) => InlineTable::from_iter([("git", url.as_str())]),
            Self::Path(path) => {
                InlineTable::from_iter([("path", path.join(folder).display().to_string())])
            }
        }
    }
}
