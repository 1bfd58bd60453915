//! The files that are made from the source.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use capi_provider_runtime::crd;
use capi_testbed::manifest;
use serde_json::Value;

pub use crate::implied::crds;
use crate::{Project, implied};

const NOTICE: &str = "# Written by `cargo dev generate`. Do not edit.\n";

/// A path from the repository's root, and the text that belongs there.
pub type File = (PathBuf, String);

/// `crds/`, and the components file.
pub fn manifests(project: &Project) -> Result<Vec<File>> {
    let mut parts = BTreeMap::new();
    for entry in fs::read_dir(project.root.join("deploy")).context("cannot read deploy/")? {
        let path = format!("deploy/{}", entry?.file_name().display());
        if is_part(&path) {
            parts.insert(path.clone(), read(&project.root, &path)?);
        }
    }
    let manager = parts.get_mut("deploy/manager.yaml");
    implied::extend(manager.context("cannot find deploy/manager.yaml")?, project)?;
    render(parts.values(), crds(project)?)
}

/// True for a file that goes into the components file: `deploy/manager*.yaml`.
pub fn is_part(path: &str) -> bool {
    path.starts_with("deploy/manager") && path.ends_with(".yaml")
}

/// The text of a file of the repository, however it was saved.
pub fn read(root: &Path, path: &str) -> Result<String> {
    let bytes = fs::read(root.join(path)).with_context(|| format!("cannot read {path}"))?;
    Ok(manifest::decode(path, &bytes)?)
}

/// `parts` are in the order of their paths. In reverse, `manager.yaml` comes first, with the namespace that the others need.
pub fn render<'a>(
    parts: impl DoubleEndedIterator<Item = &'a String>,
    crds: Vec<Value>,
) -> Result<Vec<File>> {
    let without_advice = |part: &String| {
        let lines = part.lines().skip_while(|line| line.starts_with('#'));
        let lines = lines.filter(|line| !line.trim_start().starts_with("# EDIT"));
        lines.fold(String::new(), |text, line| text + line + "\n")
    };
    let parts = Vec::from_iter(parts.rev().map(without_advice));
    let mut components = NOTICE.to_owned() + &parts.join("---\n");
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

/// Writes one file, and makes its folder.
pub fn save(path: &Path, text: &str) -> Result<()> {
    fs::create_dir_all(path.with_file_name(""))
        .and_then(|()| fs::write(path, text))
        .with_context(|| format!("cannot write {}", path.display()))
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
        save(&root.join(path), text)?;
    }
    left_over
        .iter()
        .try_for_each(|path| fs::remove_file(root.join(path)))?;
    if !names.is_empty() {
        println!("updated {names}");
    }
    Ok(())
}
