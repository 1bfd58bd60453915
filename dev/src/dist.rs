//! A repository that clusterctl can install the provider from.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::generate;

/// The provider's name for clusterctl.
pub const PROVIDER: &str = "acme";
pub const VERSION: &str = concat!("v", env!("CARGO_PKG_VERSION"));
pub const COMPONENTS: &str = "infrastructure-components.yaml";

/// Writes `clusterctl.yaml` and the release that it names into `out`, and gives the release's folder.
/// Without `image`, the manager's is the one in `deploy/manager.yaml`, with the version as its tag.
pub fn repository(root: &Path, out: &Path, image: Option<&str>) -> Result<PathBuf> {
    let mut generated = generate::manifests(root)?.into_iter();
    let (_, components) = generated
        .find(|(path, _)| path.ends_with(COMPONENTS))
        .context("no components file")?;
    let components = with_image(&components, image)?;

    let release = std::path::absolute(out)?
        .join(format!("infrastructure-{PROVIDER}"))
        .join(VERSION);
    // A template that has left `deploy/` must leave the release too.
    _ = fs::remove_dir_all(&release);
    fs::create_dir_all(&release).with_context(|| format!("cannot make {}", release.display()))?;
    fs::write(release.join(COMPONENTS), components)?;
    for entry in fs::read_dir(root.join("deploy"))? {
        let (path, name) = entry.map(|entry| {
            (
                entry.path(),
                entry.file_name().to_string_lossy().into_owned(),
            )
        })?;
        let is_wanted = ["metadata.", "cluster-template", "clusterclass-"]
            .iter()
            .any(|start| name.starts_with(start));
        if is_wanted && name.ends_with(".yaml") {
            fs::copy(&path, release.join(name))
                .with_context(|| format!("cannot copy {}", path.display()))?;
        }
    }
    let url = file_url(&release.join(COMPONENTS));
    let config = format!(
        "providers:\n  - name: {PROVIDER}\n    type: InfrastructureProvider\n    url: {url}\n"
    );
    fs::write(out.join("clusterctl.yaml"), config)?;
    Ok(release)
}

/// The manifest, with its one image replaced.
pub fn with_image(manifest: &str, image: Option<&str>) -> Result<String> {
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
    let new = image.map_or_else(
        || format!("{name}:{}", VERSION.replace('+', "_")),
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
        "clusterctl would refuse the image {new:?}; give its whole name, such as example.com/team/manager:{VERSION}"
    );
    Ok(manifest.replacen(&format!("image: {old}"), &format!("image: {new}"), 1))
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
