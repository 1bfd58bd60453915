//! Where a provider gets the libraries.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use toml_edit::{DocumentMut, value};

pub enum Source {
    /// `Cargo.lock` holds the commit, so that `cargo update` can move it.
    Git {
        url: String,
        commit: Option<String>,
    },
    Path(PathBuf),
}

impl Source {
    /// What the user gave. Without that it is the checkout at `root`: its origin, if others can fetch just this from there.
    pub fn choose(root: &Path, given: Option<&str>) -> Result<Self> {
        let url = given.map_or_else(|| origin(root), git_url);
        if let Some(url) = url {
            let commit = git(root, "rev-parse HEAD");
            return Ok(Self::Git { url, commit });
        }
        let path = given.map_or(root, Path::new);
        let is_checkout = |path: &PathBuf| path.join("contract/Cargo.toml").is_file();
        let checkout = path.canonicalize().ok().filter(is_checkout);
        checkout.map(Self::Path).with_context(|| {
            format!(
                "--source {path:?} is neither a git URL nor a checkout of cluster-api-provider-acme"
            )
        })
    }

    /// The manifest, with each of our libraries taken from here.
    pub fn pin(&self, manifest: &str) -> Result<String> {
        let mut manifest: DocumentMut = manifest.parse()?;
        let entries = manifest["workspace"]["dependencies"].as_table_mut();
        for (_, entry) in entries.context("it has no dependencies")?.iter_mut() {
            let folder = entry.get("path").and_then(|it| it.as_str());
            let Some(folder) = folder.filter(|it| *it != ".") else {
                continue;
            };
            let pair = match self {
                Self::Git { url, .. } => ("git", url.clone()),
                Self::Path(path) => ("path", path.join(folder).display().to_string()),
            };
            *entry = value(toml_edit::InlineTable::from_iter([pair]));
        }
        Ok(manifest.to_string())
    }
}

fn git_url(text: &str) -> Option<String> {
    if text.contains("://") {
        return Some(text.into());
    }
    // Cargo does not take git's short form, `user@host:path`.
    let (host, path) = text.split_once(':')?;
    (host.contains('@') && !host.contains('/')).then(|| format!("ssh://{host}/{path}"))
}

fn origin(root: &Path) -> Option<String> {
    let changes = git(root, "status --porcelain --untracked-files=no")?;
    let holders = git(root, "for-each-ref --contains=HEAD refs/remotes/origin")?;
    let url = git(root, "config remote.origin.url")?;
    // Such a URL may hold a token, which must not be written into another repository.
    let has_user = url.starts_with("http") && url.contains('@');
    git_url(&url).filter(|_| changes.is_empty() && !holders.is_empty() && !has_user)
}

/// `None` for exported files, even if they lie in some other repository.
fn git(root: &Path, words: &str) -> Option<String> {
    root.join(".git").metadata().ok()?;
    let mut git = Command::new("git");
    let output = git.current_dir(root).args(words.split(' ')).output().ok()?;
    let text = String::from_utf8_lossy(&output.stdout);
    output.status.success().then(|| text.trim().into())
}
