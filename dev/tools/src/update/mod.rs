//! `cargo dev update`: merges the template's later changes into a provider.
//!
//! The provider is generated twice more, by the template's own scaffold: at the recorded revision, and at
//! the new one. What differs between the two is the template's change, and git merges that.

mod repository;
mod template;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use capi_scaffold::{Record, Source};
use capi_testbed::{Scratch, manifest};

#[doc(hidden)]
pub use repository::{Repository, Tree};
use template::Template;

const MANIFEST: &str = "Cargo.toml";

/// The command's flags.
#[derive(clap::Args)]
pub struct Options {
    /// The template's commit, tag or branch to move to [default: its HEAD]
    #[arg(long, value_name = "REVISION")]
    to: Option<String>,
    /// Take the template from here, now and later [default: the one that Cargo.toml names]
    #[arg(long, value_name = "URL|PATH")]
    source: Option<String>,
    /// Add machine pools to a provider that has none. Later updates keep them
    #[arg(long)]
    with_pools: bool,
}

/// Leaves the result staged. If there are conflicts, it leaves them as git does, and fails.
pub fn run(root: &Path, options: &Options) -> Result<()> {
    let root = &std::path::absolute(root)?;
    let repository = Repository::clean(root)?;
    let manifest = read(root, MANIFEST)?;
    let old = Version {
        record: read_record(root)?,
        source: Source::of_manifest(&manifest).context(MANIFEST)?,
    };
    let source = match &options.source {
        Some(text) => Source::checked(text)?,
        None => old.source.clone(),
    };

    let scratch = Scratch::new()?;
    let template = Template::fetch(root, &source, scratch.path())?;
    let from = recorded_revision(&old.record, &template)?;
    let wanted = options.to.as_deref().unwrap_or("HEAD");
    let to = template
        .commit(wanted)
        .with_context(|| format!("{source} has no revision {wanted:?}"))?;
    ensure!(
        options.to.is_some() || template.descends(&to, &from),
        "the HEAD of {source} does not come after the recorded revision {from:.12}, so an update \
         would undo changes; if you want that, give --to {to:.12}"
    );
    let pools = old.record.pools || options.with_pools;
    if from == to && source == old.source && pools == old.record.pools {
        println!("Up to date with {to:.12}, of {source}.");
        return Ok(());
    }
    let new = Version {
        record: Record {
            pools,
            revision: Some(to.clone()),
            ..old.record.clone()
        },
        source,
    };

    // All three manifests get the new pin first. As a change to merge, it would conflict at
    // every update with whatever the author has written on the next line.
    let pin = |manifest: &str| new.source.pin(manifest, Some(&to)).context(MANIFEST);
    let generate = |revision: &str, version: &Version| {
        let mut tree = template.generate(revision, version)?;
        tree.insert(MANIFEST.into(), pin(&tree[MANIFEST])?);
        anyhow::Ok(tree)
    };
    let base = generate(&from, &old)?;
    let theirs = generate(&to, &new)?;
    let first = Tree::from([
        (MANIFEST.into(), pin(&manifest)?),
        (Record::FILE.into(), new.record.text()),
    ]);
    let subject = format!("Update to the template's {to:.12}");
    let conflicts = repository.merge(&first, &base, &theirs, &subject)?;

    println!("{}", repository.status()?);
    let next = "run `cargo dev generate` and `cargo test --workspace`, and commit";
    ensure!(
        conflicts.is_empty(),
        "you and the template both changed {}.\nResolve each and `git add` it, then {next}. `git reset --merge` undoes the update.",
        conflicts.join(", ")
    );
    println!("Merged the template's changes from {from:.12} to {to:.12}. Now {next}.");
    Ok(())
}

/// What a provider is generated from.
struct Version {
    record: Record,
    source: Source,
}

fn read(root: &Path, name: &str) -> Result<String> {
    let bytes = fs::read(root.join(name)).with_context(|| format!("cannot read {name}"))?;
    Ok(manifest::decode(name, &bytes)?)
}

fn read_record(root: &Path) -> Result<Record> {
    let file = Record::FILE;
    ensure!(
        root.join(file).exists(),
        "there is no {file}. Write one, and commit it. For a provider from release 0.1.0, it is:\n\n  \
         name = \"my-cloud\"\n  revision = \"d6c2b7a\"\n\nIf you generated it with --group, give `group` too."
    );
    Record::parse(&read(root, file)?).context(file)
}

fn recorded_revision(record: &Record, template: &Template) -> Result<String> {
    let file = Record::FILE;
    let recorded = record.revision.as_deref().with_context(|| {
        format!("{file} has no `revision`; set it to the template's commit that this provider was generated from")
    })?;
    template.commit(recorded).with_context(|| {
        format!(
            "the template has no revision {recorded:?}. If it is a shallow clone, run `git fetch --unshallow` \
             there. Otherwise correct {file}, or give --source a repository that has it"
        )
    })
}
