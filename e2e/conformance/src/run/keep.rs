//! `--logs`: what a run leaves for those who must find out later what happened.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{journal::Journal, manager::Own, snapshot::uid};
use crate::report::Scrubber;

pub struct LogFolder {
    path: PathBuf,
    scrubber: Scrubber,
}

impl LogFolder {
    pub fn create(path: &Path, scrubber: Scrubber) -> Result<Self> {
        fs::create_dir_all(path)
            .with_context(|| format!("cannot make the folder {} for --logs", path.display()))?;
        Ok(Self {
            path: path.to_owned(),
            scrubber,
        })
    }

    fn write(&self, name: &str, text: &str) -> Result<()> {
        let path = self.path.join(name);
        fs::write(&path, self.scrubber.redact(text))
            .with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn keep_logs(&self, own: &Own) -> Result<()> {
        self.write("manager.log", &own.log())?;
        for (index, helper) in own.launched.helpers.iter().enumerate() {
            self.write(&format!("helper-{index}.log"), &helper.log())?;
        }
        Ok(())
    }

    /// The last version of each object that a lab watched, with what happened to it. Secrets are never watched.
    pub fn keep_objects(&self, namespace: &str, journal: &Journal) -> Result<()> {
        let objects = journal.read(|history| {
            let last = BTreeMap::from_iter(history.versions().map(|seen| (uid(seen), seen)));
            let describe =
                |seen: &Value| json!({"object": seen, "timeline": history.timeline(seen)});
            Value::from_iter(last.into_values().map(|seen| describe(seen)))
        });
        if objects[0].is_null() {
            return Ok(());
        }
        self.write(&format!("{namespace}.json"), &format!("{objects:#}\n"))
    }
}
