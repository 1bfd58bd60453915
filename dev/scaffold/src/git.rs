//! Runs git.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

pub fn git(folder: &Path) -> Command {
    let mut git = Command::new("git");
    git.arg("-C").arg(folder);
    git
}

/// What it prints, without the last line end. An error has git's own words.
pub fn output(git: &mut Command) -> Result<String> {
    let output = git.output().context("cannot run git; put it on PATH")?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    let text = String::from_utf8_lossy(&output.stdout);
    Ok(text.trim_end_matches('\n').to_owned())
}
