//! `cargo dev new-provider`: this provider, under another name, as a repository of its own.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use capi_scaffold::git::{git, output};
use capi_scaffold::{Record, STANDARD_GROUP, Source};
use capi_testbed::cargo_in;
use serde_json::json;
use toml_edit::{DocumentMut, value};

use crate::generate;

#[derive(clap::Args)]
pub struct Args {
    /// The provider's name, such as my-cloud. Its kinds become MyCloudMachine and so on
    name: String,
    /// A new or empty folder to write it in
    #[arg(long, value_name = "DIR")]
    into: PathBuf,
    /// Where it gets the runtime, the tools and later changes: a git URL or a path [default: this checkout, by its origin's URL if that has all of it]
    #[arg(long, value_name = "URL|PATH")]
    source: Option<String>,
    /// Its API group. With any but the default, it also gets the role that lets Cluster API use its objects
    #[arg(long, default_value = STANDARD_GROUP)]
    group: String,
    /// Give it machine pools, for a cloud that keeps groups of instances at a size by itself
    #[arg(long)]
    with_pools: bool,
}

pub fn run(root: &Path, args: &Args) -> Result<()> {
    let checkout = Checkout::at(root);
    let record = Record {
        name: args.name.clone(),
        group: args.group.clone(),
        pools: args.with_pools,
        revision: checkout.as_ref().map(|it| it.revision.clone()),
    };
    let origin = checkout.as_ref().and_then(|it| it.origin(root));
    let source = match &args.source {
        Some(text) => Source::checked(text)?,
        None => origin.unwrap_or(Source::Path(root.into())),
    };
    write(root, &record, &source, &args.into)?;

    match checkout {
        None => eprintln!(
            "note: this is no git checkout, so its revision is not known; `cargo dev update` will ask for it"
        ),
        Some(checkout) if checkout.is_changed => eprintln!(
            "note: this checkout has uncommitted changes, which the recorded revision lacks"
        ),
        Some(_) => (),
    }
    if let Source::Path(_) = source {
        eprintln!(
            "note: Cargo.toml names a folder of this machine; before CI builds it, run `cargo dev update --source GIT-URL` there"
        );
    }
    println!(
        "Wrote cluster-api-provider-{} to {}. Next, in that folder:\n",
        args.name,
        args.into.display()
    );
    println!("  git init && git add --all && git commit --message 'Generate the provider'");
    println!("  cargo dev conformance\n  git grep -n EDIT:");
    Ok(())
}

struct Checkout {
    revision: String,
    is_changed: bool,
}

impl Checkout {
    /// `None` for exported files, even if they lie in some other repository.
    fn at(root: &Path) -> Option<Self> {
        root.join(".git").metadata().ok()?;
        let changes = ["status", "--porcelain", "--untracked-files=no"];
        Some(Self {
            revision: output(git(root).args(["rev-parse", "HEAD"])).ok()?,
            is_changed: !output(git(root).args(changes)).ok()?.is_empty(),
        })
    }

    /// A repository from which others can fetch just what is here.
    fn origin(&self, root: &Path) -> Option<Source> {
        let holders = ["for-each-ref", "--contains=HEAD", "refs/remotes/origin"];
        if self.is_changed || output(git(root).args(holders)).ok()?.is_empty() {
            return None;
        }
        let url = output(git(root).args(["config", "remote.origin.url"])).ok()?;
        // Such a URL may hold a token, which must not be written into another repository.
        let has_user = url.starts_with("http") && url.contains('@');
        Some(Source::new(&url)).filter(|it| matches!(it, Source::Git(_)) && !has_user)
    }
}

pub fn write(root: &Path, record: &Record, source: &Source, into: &Path) -> Result<()> {
    let names = record.names()?;
    let is_free = fs::read_dir(into).map_or(!into.exists(), |mut entries| entries.next().is_none());
    ensure!(
        is_free,
        "{} is not an empty folder; give --into a new or empty one",
        into.display()
    );

    let mut files = capi_scaffold::files(root, record, source)?;
    let mut crds = generate::crds();
    crds.retain(|crd| {
        let kind = crd["spec"]["names"]["kind"].as_str().unwrap_or_default();
        record.pools || !kind.contains("MachinePool")
    });
    let crds = serde_json::from_str(&names.apply(&json!(crds).to_string()))?;
    for (path, text) in generate::render(&files["deploy/manager.yaml"], crds)? {
        files.insert(path.display().to_string(), text);
    }
    files.insert(Record::FILE.into(), record.text());
    files.insert("Cargo.lock".into(), generate::read(root, "Cargo.lock")?);
    capi_scaffold::write(&files, into)?;

    if let Err(error) = fit_lock(root, record, source, into) {
        eprintln!("note: Cargo.lock will change at the first build: {error:#}");
    }
    Ok(())
}

/// Cuts our lock file down to the provider's, so that `--locked` builds work from the start.
/// A git source has the same packages as this checkout, so Cargo resolves those, and needs no network.
fn fit_lock(root: &Path, record: &Record, source: &Source, into: &Path) -> Result<()> {
    let manifest = generate::read(into, "Cargo.toml")?;
    let local = Source::Path(root.into()).pin(&manifest, None)?;
    fs::write(into.join("Cargo.toml"), local)?;
    let resolved = cargo_in(into)
        .args(["update", "--workspace", "--offline"])
        .output();
    fs::write(into.join("Cargo.toml"), manifest)?;
    let resolved = resolved?;
    ensure!(
        resolved.status.success(),
        "{}",
        String::from_utf8_lossy(&resolved.stderr)
    );

    let Source::Git(url) = source else {
        return Ok(());
    };
    let revision = record.revision.as_ref().context("no revision is known")?;
    let members = ["cluster-api-provider-{}", "{}-dev"].map(|it| it.replace("{}", &record.name));
    let mut lock: DocumentMut = generate::read(into, "Cargo.lock")?.parse()?;
    let packages = lock["package"].as_array_of_tables_mut();
    for package in packages.context("it lists no packages")?.iter_mut() {
        let name = package["name"].as_str();
        if package.contains_key("source") || members.iter().any(|it| name == Some(it)) {
            continue;
        }
        // Cargo writes the dependencies last.
        let dependencies = package.remove("dependencies");
        package["source"] = value(format!("git+{url}?rev={revision}#{revision}"));
        if let Some(dependencies) = dependencies {
            package["dependencies"] = dependencies;
        }
    }
    Ok(fs::write(into.join("Cargo.lock"), lock.to_string())?)
}
