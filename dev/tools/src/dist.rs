//! A repository that clusterctl can install the provider from.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use capi_testbed::cargo_in;
use capi_testbed::manifest::{self, Variables};
use serde_json::{Map, Value, json};

use crate::{Project, generate};

pub const COMPONENTS: &str = "infrastructure-components.yaml";

/// Writes `clusterctl.yaml` and the release that it names into `out`, and gives the release's folder.
/// Without `image`, the manager's is the one in `deploy/manager.yaml`, with the version as its tag.
pub fn repository(project: &Project, out: &Path, image: Option<&str>) -> Result<PathBuf> {
    let (provider, version) = (project.name(), project.version());
    let mut generated = generate::manifests(project)?.into_iter();
    let (_, components) = generated
        .find(|(path, _)| path.ends_with(COMPONENTS))
        .context("no components file")?;
    let components = with_image(&components, image, &version)?;

    let release = std::path::absolute(out)?
        .join(format!("infrastructure-{provider}"))
        .join(version);
    // A template that has left `deploy/` must leave the release too.
    _ = fs::remove_dir_all(&release);
    fs::create_dir_all(&release).with_context(|| format!("cannot make {}", release.display()))?;
    fs::write(release.join(COMPONENTS), components)?;
    for entry in fs::read_dir(project.root.join("deploy"))? {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_wanted = ["metadata.", "cluster-template", "clusterclass-"]
            .iter()
            .any(|start| name.starts_with(start));
        if is_wanted && name.ends_with(".yaml") {
            fs::copy(&path, release.join(&*name))
                .with_context(|| format!("cannot copy {}", path.display()))?;
        }
    }

    // Users keep their variables and other providers in this file, so only our entry is written.
    let path = out.join("clusterctl.yaml");
    let old = path.exists().then(|| read_config(&path)).transpose()?;
    let mut config = old.clone().unwrap_or_default();
    let (kind, url) = (
        "InfrastructureProvider",
        file_url(&release.join(COMPONENTS)),
    );
    let ours = json!({"name": provider, "type": kind, "url": url});
    let all = config
        .entry("providers")
        .or_insert(json!([]))
        .as_array_mut();
    let all = all.with_context(|| format!("`providers` in {} must be a list", path.display()))?;
    match all
        .iter_mut()
        .find(|it| it["name"] == provider && it["type"] == kind)
    {
        Some(entry) => *entry = ours,
        None => all.push(ours),
    }
    if old.as_ref() != Some(&config) {
        write_config(&path, &config)?;
    }
    Ok(release)
}

/// The settings in a config file of clusterctl's.
pub fn read_config(path: &Path) -> Result<Map<String, Value>> {
    let first = manifest::read(path, &Variables::verbatim())?
        .into_iter()
        .next();
    let mut config: Map<_, _> = serde_json::from_value(first.map_or(json!({}), |it| it.value))
        .with_context(|| format!("{} is no config for clusterctl", path.display()))?;
    config.retain(|_, value| !value.is_null());
    Ok(config)
}

pub fn write_config(path: &Path, config: &Map<String, Value>) -> Result<()> {
    generate::save(path, &serde_saphyr::to_string(config)?)
}

/// The manifest's one image: as it is written, and its name with no tag.
pub(crate) fn image_in(manifest: &str) -> Result<(&str, &str)> {
    let old = manifest
        .lines()
        .find_map(|line| line.trim().trim_start_matches("- ").strip_prefix("image: "));
    let old = old.context("no line of the manifest sets an image")?;
    let name = old
        .split_whitespace()
        .next()
        .unwrap_or(old)
        .trim_matches(['"', '\'']);
    let name = name
        .rsplit_once(':')
        .filter(|(_, tag)| !tag.contains('/'))
        .map_or(name, |(name, _)| name);
    Ok((old, name))
}

/// The manifest, with its one image replaced.
pub fn with_image(manifest: &str, image: Option<&str>, version: &str) -> Result<String> {
    let (old, name) = image_in(manifest)?;
    let new = image.map_or_else(
        || format!("{name}:{}", version.replace('+', "_")),
        str::to_owned,
    );

    let has_host = new
        .split_once('/')
        .is_some_and(|(host, _)| host.contains(['.', ':']) || host == "localhost");
    let is_plain = new
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "._-/:@".contains(c));
    ensure!(
        has_host && is_plain && new.ends_with(|c: char| c.is_ascii_alphanumeric()),
        "clusterctl would refuse the image {new:?}; give its whole name, such as example.com/team/manager:{version}"
    );
    Ok(manifest.replacen(&format!("image: {old}"), &format!("image: {new}"), 1))
}

/// Puts a release build of the package's programs in `into/bin`.
/// It is built alone, as users install it: a build of the whole workspace would turn on the features that its tests need.
pub fn install(package: &Path, into: &Path) -> Result<()> {
    let mut cargo = cargo_in(package);
    cargo
        .args(["install", "--locked", "--no-track", "--path", ".", "--root"])
        .arg(into);
    // On PATH, or cargo would advise adding it.
    let path = std::env::var_os("PATH").unwrap_or_default();
    cargo.env(
        "PATH",
        std::env::join_paths(std::env::split_paths(&path).chain([into.join("bin")]))?,
    );
    ensure!(
        cargo.status().context("cannot run cargo")?.success(),
        "cannot build {}",
        package.display()
    );
    Ok(())
}

/// Escaped, since clusterctl gives `#`, `?`, `%` and `$` a meaning.
fn file_url(path: &Path) -> String {
    let escape = |&byte: &u8| match byte.is_ascii_alphanumeric() || b"/-_.".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    format!(
        "file://{}",
        path.as_os_str()
            .as_encoded_bytes()
            .iter()
            .map(escape)
            .collect::<String>()
    )
}
