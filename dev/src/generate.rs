//! The files that are made from the source.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use capi_provider_runtime::crd::{self, Crd};
use capi_testbed::manifest;
use cluster_api_provider_acme::api;
use serde_json::Value;

const NOTICE: &str = "# Written by `cargo dev generate`. Do not edit.\n";

/// A path from the repository's root, and the text that belongs there.
pub type File = (PathBuf, String);

/// `crds/`, and the components file.
pub fn manifests(root: &Path) -> Result<Vec<File>> {
    render(&read(root, "deploy/manager.yaml")?, crds())
}

/// The text of a file of the repository, however it was saved.
pub fn read(root: &Path, path: &str) -> Result<String> {
    let bytes = fs::read(root.join(path)).with_context(|| format!("cannot read {path}"))?;
    Ok(manifest::decode(path, &bytes)?)
}

pub fn render(manager: &str, crds: Vec<Value>) -> Result<Vec<File>> {
    let is_for_authors = |line: &str| {
        let starts = ["# EDIT", "# pools: "];
        starts.iter().any(|it| line.trim_start().starts_with(it))
    };
    let manager = manager.lines().filter(|line| !is_for_authors(line));
    let manager = manager.skip_while(|line| line.starts_with('#'));
    let mut components = manager.fold(NOTICE.to_owned(), |text, line| text + line + "\n");
    let mut files = Vec::new();
    for crd in crds {
        let yaml = crd::to_yaml(&crd)?;
        let name = crd["metadata"]["name"].as_str().unwrap_or_default();
        components += &format!("---\n{yaml}");
        files.push((
            format!("crds/{name}.yaml").into(),
            format!("{NOTICE}{yaml}"),
        ));
    }
    files.push(("deploy/infrastructure-components.yaml".into(), components));
    Ok(files)
}

pub fn crds() -> Vec<Value> {
    api::crds().into_iter().map(Crd::into_json).collect()
}

/// Writes the files that differ, and removes the CRDs that are no longer made. With `check`, fails instead.
pub fn write(root: &Path, files: &[File], check: bool) -> Result<()> {
    let current = |path: &Path| {
        fs::read_to_string(root.join(path))
            .map(|text| text.replace("\r\n", "\n"))
            .ok()
    };
    let changed: Vec<_> = files
        .iter()
        .filter(|(path, text)| current(path).as_ref() != Some(text))
        .collect();
    let crds = fs::read_dir(root.join("crds"))
        .into_iter()
        .flatten()
        .flatten();
    let crds = crds.map(|entry| Path::new("crds").join(entry.file_name()));
    let is_ours = |path: &PathBuf| current(path).is_some_and(|text| text.starts_with(NOTICE));
    let left_over: Vec<_> = crds
        .filter(|path| is_ours(path) && files.iter().all(|(made, _)| made != path))
        .collect();

    let names = changed
        .iter()
        .map(|(path, _)| path)
        .chain(&left_over)
        .map(|path| path.display().to_string());
    let names = names.collect::<Vec<_>>().join(", ");
    ensure!(
        !check || names.is_empty(),
        "out of date: {names}; run `cargo dev generate`"
    );
    for (path, text) in changed {
        let path = root.join(path);
        fs::create_dir_all(path.parent().unwrap_or(root))?;
        fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
    }
    left_over
        .iter()
        .try_for_each(|path| fs::remove_file(root.join(path)))?;
    if !names.is_empty() {
        println!("updated {names}");
    }
    Ok(())
}
