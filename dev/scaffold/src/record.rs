//! `template.toml`: all that is needed to generate a provider again.

use anyhow::{Context, Result, ensure};
use toml_edit::{DocumentMut, Item, value};

use crate::names::{Names, STANDARD_GROUP};

const HEADER: &str = "# What this provider was generated from. `cargo dev update` reads it, and moves the revision.\n";
const KEYS: [&str; 4] = ["name", "group", "pools", "revision"];

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub name: String,
    pub group: String,
    /// Whether it has machine pools.
    pub pools: bool,
    /// The template's commit. `None` if it was no git checkout.
    pub revision: Option<String>,
}

impl Record {
    pub const FILE: &str = "template.toml";

    pub fn parse(text: &str) -> Result<Self> {
        let document: DocumentMut = text.parse()?;
        for (key, _) in document.iter() {
            ensure!(
                KEYS.contains(&key),
                "there is no key `{key}`, only {}",
                KEYS.join(", ")
            );
        }
        let text = |key: &str| {
            let as_text = |item: &Item| {
                let text = item.as_str().map(String::from);
                text.with_context(|| format!("`{key}` must be text, in quotes"))
            };
            document.get(key).map(as_text).transpose()
        };
        let pools = document.get("pools").map_or(Some(false), Item::as_bool);
        let record = Self {
            name: text("name")?.context("it needs the provider's `name`")?,
            group: text("group")?.unwrap_or(STANDARD_GROUP.into()),
            pools: pools.context("`pools` must be true or false, with no quotes")?,
            revision: text("revision")?,
        };
        record.names()?;
        Ok(record)
    }

    pub fn names(&self) -> Result<Names> {
        Names::new(&self.name, &self.group)
    }

    pub fn text(&self) -> String {
        let mut document = DocumentMut::new();
        document["name"] = value(&self.name);
        document["group"] = value(&self.group);
        document["pools"] = value(self.pools);
        if let Some(revision) = &self.revision {
            document["revision"] = value(revision);
        }
        format!("{HEADER}{document}")
    }
}
