//! Opens the files of `--report`, and never one that holds an input or another report.

use std::{
    fs::{self, File, Metadata},
    io,
    os::{fd::AsFd, unix::fs::MetadataExt},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use capi_testbed::manifest;
use serde_json::Value;

use super::Format;

/// A file that must not be emptied.
struct Taken {
    metadata: Metadata,
    what: String,
}

/// Gives them emptied. `inputs` are files, folders of manifests, and `-`.
pub fn open(reports: &[(Format, PathBuf)], inputs: &[PathBuf]) -> Result<Vec<(Format, File)>> {
    if reports.is_empty() {
        return Ok(Vec::new());
    }
    let mut taken = Vec::new();
    let mut take = |metadata: io::Result<Metadata>, what: String| {
        taken.extend(metadata.map(|metadata| Taken { metadata, what }));
    };
    take(
        metadata_of(io::stdout()),
        "standard output, which gets a report already".into(),
    );
    for input in inputs {
        if input.as_os_str() == "-" {
            take(metadata_of(io::stdin()), "standard input".into());
        }
        for path in manifest::files(input)? {
            if path == *input || !is_old_report(&path) {
                take(path.metadata(), format!("the input {}", path.display()));
            }
        }
    }

    let mut files = Vec::new();
    for (format, path) in reports {
        let cannot = || format!("cannot write the report {}", path.display());
        let file = File::options()
            .create(true)
            .append(true)
            .open(path)
            .with_context(cannot)?;
        let metadata = file.metadata().with_context(cannot)?;
        // Links give one file many names. A terminal or a pipe loses nothing by being shared.
        let is_it = |other: &&Taken| {
            other.metadata.dev() == metadata.dev() && other.metadata.ino() == metadata.ino()
        };
        if let Some(other) = taken.iter().find(is_it).filter(|_| metadata.is_file()) {
            bail!(
                "{}: it is {}; give --report another file",
                cannot(),
                other.what
            );
        }
        taken.push(Taken {
            metadata,
            what: "named for another report too".into(),
        });
        files.push((*format, file));
    }
    for (_, file) in &files {
        if file.metadata()?.is_file() {
            file.set_len(0).context("cannot empty an old report")?;
        }
    }
    Ok(files)
}

fn metadata_of(stream: impl AsFd) -> io::Result<Metadata> {
    File::from(stream.as_fd().try_clone_to_owned()?).metadata()
}

/// What an earlier command left in a folder that is linted.
fn is_old_report(path: &Path) -> bool {
    if path.extension().is_none_or(|extension| extension != "json") {
        return false;
    }
    let bytes = fs::read(path).unwrap_or_default();
    let report: Value = serde_json::from_slice(&bytes).unwrap_or_default();
    bytes.is_empty()
        || (report.get("formatVersion").is_some() && report.get("toolVersion").is_some())
}
