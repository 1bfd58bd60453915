//! Where a provider gets the packages that it does not copy.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use toml_edit::{DocumentMut, Item, value};

struct Shared {
    name: &'static str,
    folder: &'static str,
}

impl Shared {
    const fn new(name: &'static str, folder: &'static str) -> Self {
        Self { name, folder }
    }
}

/// Every provider has it, even one from the first release, and none replaces it.
const TESTBED: Shared = Shared::new("capi-testbed", "e2e/testbed");
const SHARED: [Shared; 6] = [
    Shared::new("capi-conformance", "e2e/conformance"),
    Shared::new("capi-provider-runtime", "runtime"),
    Shared::new("capi-provider-tools", "dev/tools"),
    TESTBED,
    Shared::new("fakecloud", "fakecloud"),
    Shared::new("fakecloud-sdk", "fakecloud/sdk"),
];

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Git(String),
    Path(PathBuf),
}

impl Source {
    pub fn new(text: &str) -> Self {
        if text.contains("://") {
            return Self::Git(text.into());
        }
        // Cargo does not take git's short form, `user@host:path`.
        match text.split_once(':') {
            Some((host, path)) if host.contains('@') && !host.contains('/') => {
                Self::Git(format!("ssh://{host}/{path}"))
            }
            _ => Self::Path(text.into()),
        }
    }

    /// As a user gave it. A path must be a checkout, and is made absolute.
    pub fn checked(text: &str) -> Result<Self> {
        let Self::Path(path) = Self::new(text) else {
            return Ok(Self::new(text));
        };
        let is_checkout = |path: &PathBuf| path.join(TESTBED.folder).join("Cargo.toml").is_file();
        let path = path.canonicalize().ok().filter(is_checkout);
        path.map(Self::Path).with_context(|| {
            format!(
                "--source {text:?} is neither a git URL nor a checkout of cluster-api-provider-acme"
            )
        })
    }

    /// The one that a provider's `Cargo.toml` names.
    pub fn of_manifest(manifest: &str) -> Result<Self> {
        let manifest: DocumentMut = manifest.parse()?;
        let key = |key: &str| {
            let dependencies = manifest.get("workspace")?.get("dependencies")?;
            dependencies.get(TESTBED.name)?.get(key)?.as_str()
        };
        if let Some(url) = key("git") {
            return Ok(Self::Git(url.into()));
        }
        let path = key("path").and_then(|path| Path::new(path).ancestors().nth(2));
        let path = path.context(
            "[workspace.dependencies] must give capi-testbed a `git` or a `path`, which says where the template is",
        )?;
        Ok(Self::Path(path.into()))
    }

    /// The manifest, with each shared package that it names taken from here.
    pub fn pin(&self, manifest: &str, revision: Option<&str>) -> Result<String> {
        let mut manifest: DocumentMut = manifest.parse()?;
        let dependencies = manifest["workspace"]["dependencies"]
            .as_table_like_mut()
            .context("it has no [workspace.dependencies]")?;
        for Shared { name, folder } in SHARED {
            let Some(entry) = dependencies.get_mut(name).and_then(Item::as_table_like_mut) else {
                continue;
            };
            for key in ["path", "git", "rev", "branch", "tag"] {
                entry.remove(key);
            }
            match self {
                Self::Path(path) => {
                    entry.insert("path", value(path.join(folder).display().to_string()));
                }
                Self::Git(url) => {
                    entry.insert("git", value(url));
                    if let Some(revision) = revision {
                        entry.insert("rev", value(revision));
                    }
                }
            }
            entry.fmt();
        }
        Ok(manifest.to_string())
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Git(url) => f.write_str(url),
            Self::Path(path) => path.display().fmt(f),
        }
    }
}
