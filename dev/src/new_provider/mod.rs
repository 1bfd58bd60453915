//! `cargo dev new-provider`: this provider, under another name, as a repository of its own.

mod files;
mod kubelet;
mod names;
mod source;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use capi_provider_tools::generate;
use capi_testbed::cargo_in;
use toml_edit::{DocumentMut, value};

pub use self::names::STANDARD_GROUP;
pub use self::source::Source;

#[derive(clap::Args)]
pub struct Args {
    /// The provider's name, such as my-cloud. Its kinds become MyCloudMachine and so on
    pub name: String,
    /// A new or empty folder to write it in
    #[arg(long, value_name = "DIR")]
    pub into: PathBuf,
    /// Where it gets the libraries and their later fixes: a git URL or a path [default: this checkout, by its origin's URL if that has all of it]
    #[arg(long, value_name = "URL|PATH")]
    pub source: Option<String>,
    /// Its API group. With any but the default, it also gets the role that lets Cluster API use its objects
    #[arg(long, default_value = STANDARD_GROUP)]
    pub group: String,
    /// Give it machine pools, for a cloud that keeps groups of instances at a size by itself
    #[arg(long)]
    pub with_pools: bool,
}

pub fn run(root: &Path, args: &Args) -> Result<()> {
    let source = Source::choose(root, args.source.as_deref())?;
    write(root, args, &source)?;
    if let Source::Path(_) = source {
        eprintln!(
            "note: Cargo.toml names folders of this machine; before CI builds it, put `git = \"URL\"` in place of each such `path`"
        );
    }
    let (name, into) = (&args.name, args.into.display());
    println!("Wrote cluster-api-provider-{name} to {into}. Next, in that folder:\n");
    println!("  git init && git add --all && git commit --message 'Generate the provider'");
    println!("  cargo dev conformance\n  git grep -n EDIT:");
    Ok(())
}

pub fn write(root: &Path, args: &Args, source: &Source) -> Result<()> {
    let (files, into) = (files::all(root, args, source)?, &args.into);
    let is_free = fs::read_dir(into).map_or(!into.exists(), |mut entries| entries.next().is_none());
    ensure!(
        is_free,
        "{} is not an empty folder; give --into a new or empty one",
        into.display()
    );
    for (path, text) in &files {
        generate::save(&into.join(path), text)?;
    }
    fs::set_permissions(into.join(".ci/run"), PermissionsExt::from_mode(0o755))?;

    // Other names make for other line breaks.
    let formatted = Command::new("rustfmt")
        .current_dir(into)
        .args([
            "--edition=2024",
            "src/lib.rs",
            "src/main.rs",
            "dev/src/main.rs",
        ])
        .status();
    if !formatted.is_ok_and(|status| status.success()) {
        eprintln!("note: rustfmt did not run; run `cargo fmt` before you commit");
    }

    // Cargo cuts our lock file down to the provider's, so that `--locked` builds work from the start.
    // The source has the same packages as this checkout, so Cargo resolves those, and needs no network.
    let (path, manifest) = (into.join("Cargo.toml"), &files["Cargo.toml"]);
    fs::write(&path, Source::Path(root.into()).pin(manifest)?)?;
    if let Err(error) = fit_lock(args, source) {
        eprintln!("note: Cargo.lock will change at the first build: {error:#}");
    }
    Ok(fs::write(path, source.pin(manifest)?)?)
}

fn fit_lock(Args { name, into, .. }: &Args, source: &Source) -> Result<()> {
    let update = ["update", "--workspace", "--offline"];
    let resolved = cargo_in(into).args(update).output()?;
    let said = String::from_utf8_lossy(&resolved.stderr);
    ensure!(resolved.status.success(), "{said}");

    let Source::Git { url, commit } = source else {
        return Ok(());
    };
    let commit = commit.as_ref().context("this is no git checkout")?;
    let members = [
        format!("cluster-api-provider-{name}"),
        format!("{name}-dev"),
    ];
    let mut lock: DocumentMut = generate::read(into, "Cargo.lock")?.parse()?;
    let packages = lock["package"].as_array_of_tables_mut();
    for package in packages.context("it lists no packages")?.iter_mut() {
        let name = package["name"].as_str();
        if package.contains_key("source") || members.iter().any(|it| name == Some(it)) {
            continue;
        }
        // Cargo writes the dependencies last.
        let dependencies = package.remove("dependencies");
        package["source"] = value(format!("git+{url}#{commit}"));
        package.extend(dependencies.map(|it| ("dependencies", it)));
    }
    Ok(fs::write(into.join("Cargo.lock"), lock.to_string())?)
}
