//! Where a testbed's programs write.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::atomic::{AtomicUsize, Ordering},
};

use anyhow::{Context, Result};

use crate::Scratch;

pub(crate) struct Logs {
    folder: PathBuf,
    outlast_testbed: bool,
    count: AtomicUsize,
}

impl Logs {
    /// In `kept`, in place of an earlier run's. Without it, in the scratch folder.
    pub fn new(kept: Option<&Path>, scratch: &Scratch) -> Result<Self> {
        if let Some(folder) = kept {
            fs::create_dir_all(folder)
                .with_context(|| format!("cannot make {} for the logs", folder.display()))?;
            for entry in fs::read_dir(folder)? {
                let path = entry?.path();
                if path.extension().is_some_and(|it| it == "log") {
                    fs::remove_file(path)?;
                }
            }
            eprintln!("The testbed's logs are in {}", folder.display());
        }
        Ok(Self {
            folder: kept.unwrap_or(scratch.path()).into(),
            outlast_testbed: kept.is_some(),
            count: AtomicUsize::new(0),
        })
    }

    /// For a program that a testbed has only one of.
    pub fn of(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{name}.log"))
    }

    /// A path that no other call gets.
    pub fn another(&self, name: &str) -> PathBuf {
        let number = self.count.fetch_add(1, Ordering::Relaxed);
        let path = self.of(&format!("{number}-{}", name.replace('/', "-")));
        if self.outlast_testbed {
            eprintln!("The log of {name} is {}", path.display());
        }
        path
    }
}
