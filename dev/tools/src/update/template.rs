//! A private clone of the template, which generates a provider at any of its revisions.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use capi_scaffold::git::{git, output};
use capi_scaffold::{Record, Source};
use capi_testbed::{BuildFolders, Scratch};

use super::{Tree, Version};

/// Cargo and `cargo dev generate` make these from the rest, so they are made again and not merged.
const DERIVED: [&str; 3] = [
    "Cargo.lock",
    "crds",
    "deploy/infrastructure-components.yaml",
];

pub struct Template {
    clone: PathBuf,
    folders: BuildFolders,
}

impl Template {
    pub fn fetch(provider: &Path, source: &Source, scratch: &Path) -> Result<Self> {
        let clone = scratch.join("template");
        let mut command = git(provider);
        command.args(["clone", "--no-checkout", "--config=core.autocrlf=false"]);
        output(command.arg("--").arg(source.to_string()).arg(&clone)).with_context(|| {
            format!("cannot clone the template from {source}; if it has moved, give --source")
        })?;
        // It is kept, so that a later update compiles only the scaffold itself.
        let folder = provider.join("target/template");
        let folders = BuildFolders {
            target: folder.clone(),
            build: folder,
        };
        Ok(Self { clone, folders })
    }

    /// The whole id of a commit, tag or branch.
    pub fn commit(&self, name: &str) -> Option<String> {
        ["", "origin/"].into_iter().find_map(|remote| {
            let mut command = git(&self.clone);
            command.args(["rev-parse", "--verify", "--end-of-options"]);
            output(command.arg(format!("{remote}{name}^{{commit}}"))).ok()
        })
    }

    pub fn descends(&self, later: &str, earlier: &str) -> bool {
        output(git(&self.clone).args(["merge-base", "--is-ancestor", earlier, later])).is_ok()
    }

    pub fn generate(&self, revision: &str, version: &Version) -> Result<Tree> {
        output(git(&self.clone).args(["checkout", "--force", "--detach", revision]))?;
        let scratch = Scratch::new()?;
        let into = scratch.path().join("provider");
        let Record { name, group, .. } = &version.record;

        let mut cargo = self.folders.cargo_in(&self.clone);
        if self.clone.join("dev/scaffold/Cargo.toml").exists() {
            eprintln!("Generating {name} at {revision:.12}.");
            cargo.args(["run", "--package", "capi-scaffold", "--"]);
            cargo.arg(scratch.write(Record::FILE, version.record.text())?);
            cargo.arg(version.source.to_string());
        } else {
            ensure!(
                !version.record.pools,
                "the template has no pools at {revision:.12}; say `pools = false` in {}, and add them with --with-pools at a later revision",
                Record::FILE
            );
            eprintln!(
                "Generating {name} at {revision:.12}, whose scaffold takes some minutes to build."
            );
            cargo.args(["dev", "new-provider", name, "--group", group, "--into"]);
        }
        let ended = cargo.arg(&into).output().context("cannot run cargo")?;
        ensure!(
            ended.status.success(),
            "the template's scaffold fails at {revision:.12}:\n{}",
            String::from_utf8_lossy(&ended.stderr)
        );

        let mut tree = Tree::new();
        read_tree(&into, Path::new(""), &mut tree)?;
        Ok(tree)
    }
}

fn read_tree(root: &Path, folder: &Path, tree: &mut Tree) -> Result<()> {
    for entry in fs::read_dir(root.join(folder))? {
        let path = folder.join(entry?.file_name());
        let name = path.display().to_string();
        if DERIVED.contains(&name.as_str()) {
            continue;
        }
        if root.join(&path).is_dir() {
            read_tree(root, &path, tree)?;
        } else {
            tree.insert(name, fs::read_to_string(root.join(path))?);
        }
    }
    Ok(())
}
