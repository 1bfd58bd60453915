//! The notices that the libraries' licences ask us to pass on with a program.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use capi_testbed::cargo_metadata;
use serde::Deserialize;

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    version: String,
    license: Option<String>,
    /// Our own packages have none.
    source: Option<String>,
    manifest_path: PathBuf,
}

/// Every library that the workspace uses on this platform with its licence, and then each distinct text once.
pub fn third_party(root: &Path) -> Result<String> {
    let Metadata { packages } =
        cargo_metadata(root, &["--locked", "--filter-platform=host-tuple"])?;

    let mut notices =
        "These programs are built with some or all of the following libraries.\n\n".to_owned();
    let mut users = BTreeMap::<String, Vec<&str>>::new();
    for package in packages.iter().filter(|package| package.source.is_some()) {
        let Package {
            name,
            version,
            license,
            manifest_path,
            ..
        } = package;
        notices += &format!(
            "{name} {version}: {}\n",
            license.as_deref().unwrap_or("see its text")
        );
        for entry in fs::read_dir(manifest_path.with_file_name(""))? {
            let (path, file) = entry.map(|entry| {
                (
                    entry.path(),
                    entry.file_name().to_string_lossy().to_uppercase(),
                )
            })?;
            if path.is_file()
                && ["LICEN", "NOTICE", "COPY"]
                    .iter()
                    .any(|start| file.starts_with(start))
            {
                users
                    .entry(String::from_utf8_lossy(&fs::read(path)?).trim().into())
                    .or_default()
                    .push(name);
            }
        }
    }
    notices.extend(
        users
            .iter()
            .map(|(text, names)| format!("\n======== {}\n\n{text}\n", names.join(", "))),
    );
    Ok(notices)
}
