//! What the config's commands print.

use std::collections::BTreeMap;

use serde_json::Value;

use super::snapshot::text;

pub const FORMATS: &str = "an `ID [STATE [ZONE]]` on each line, or a JSON array of ids or of objects with `id`, `state` and `zone`";

#[derive(Clone)]
struct Entry {
    state: String,
    zone: String,
}

/// Instances, or other things at the cloud, by id, or by [`key_of_life`] for an id that is reused. Those that are gone are left out.
#[derive(Clone, Default)]
pub struct Listing(BTreeMap<String, Entry>);

const LIFE: &str = " (life ";

/// Lives count from 1, and the first goes by the id alone.
pub fn key_of_life(id: &str, number: usize) -> String {
    match number {
        1 => id.to_owned(),
        _ => format!("{id}{LIFE}{number})"),
    }
}

/// The id in a key, as the cloud knows it.
pub fn bare(key: &str) -> &str {
    key.split_once(LIFE).map_or(key, |(id, _)| id)
}

/// Whether an instance's id is the providerID, or its last part.
pub fn is_named(id: &str, provider_id: &str) -> bool {
    provider_id
        .strip_suffix(bare(id))
        .is_some_and(|rest| rest.is_empty() || rest.ends_with(['/', ':']))
}

impl Listing {
    /// Adds what a command printed. `None` if that is in none of the formats.
    pub fn read(&mut self, output: &str) -> Option<()> {
        let output = output.trim();
        if output.starts_with(['[', '{']) || output == "null" {
            let items: Option<Vec<Value>> = serde_json::from_str(output).ok()?;
            for item in items.unwrap_or_default() {
                let id = match item.get("id").unwrap_or(&item) {
                    Value::String(id) => id.clone(),
                    Value::Number(id) => id.to_string(),
                    _ => return None,
                };
                let state = item.get("state").unwrap_or(&item["status"]);
                self.add(&id, text(state), text(&item["zone"]));
            }
        } else {
            for line in output.lines() {
                let mut words = line.split_whitespace();
                let mut next = || words.next().unwrap_or_default();
                self.add(next(), next(), next());
            }
        }
        Some(())
    }

    fn add(&mut self, id: &str, state: &str, zone: &str) {
        let state = state.to_lowercase();
        if !id.is_empty() && state != "terminated" && state != "deleted" {
            let zone = zone.to_owned();
            self.0.insert(id.to_owned(), Entry { state, zone });
        }
    }

    /// What has appeared since `earlier`.
    pub fn since(self, earlier: &Self) -> Self {
        self.only(|id| !earlier.has(id))
    }

    pub fn only(mut self, keep: impl Fn(&str) -> bool) -> Self {
        self.0.retain(|id, _| keep(id));
        self
    }

    pub fn renamed(self, mut key_of: impl FnMut(&str) -> String) -> Self {
        Self(
            self.0
                .into_iter()
                .map(|(id, entry)| (key_of(&id), entry))
                .collect(),
        )
    }

    pub fn ids(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    pub fn find(&self, provider_id: &str) -> Option<&String> {
        self.ids().find(|id| is_named(id, provider_id))
    }

    pub fn has(&self, id: &str) -> bool {
        self.0.contains_key(id)
    }

    /// Whether it is there, and not on its way out.
    pub fn lives(&self, id: &str) -> bool {
        self.has(id) && !["terminating", "deleting", "shutting-down"].contains(&self.state(id))
    }

    /// Empty if the command prints no states.
    pub fn state(&self, id: &str) -> &str {
        self.0.get(id).map_or("gone", |entry| &entry.state)
    }

    /// Empty if the command prints no zones.
    pub fn zone(&self, id: &str) -> &str {
        self.0.get(id).map_or("", |entry| &entry.zone)
    }
}

/// Ids for a sentence: the first few, and how many more there are.
pub fn some_of<'a>(ids: impl IntoIterator<Item = &'a String>) -> String {
    const SHOWN: usize = 8;
    let ids = Vec::from_iter(ids.into_iter().map(String::as_str));
    match ids.len() {
        0 => "none".to_owned(),
        1..=SHOWN => ids.join(", "),
        count => format!("{} and {} more", ids[..SHOWN].join(", "), count - SHOWN),
    }
}
