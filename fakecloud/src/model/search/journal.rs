//! Searching the journal.

use fakecloud_sdk::{Counter, Entry};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::page_size;
use super::words::{Text, Words};
use crate::model::relations::Named;
use crate::model::{Guests, Refusal, Scope};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct JournalSearch {
    /// Words that the id or the name of an entry's resource, or of a related one, must hold.
    q: String,
    /// Only what happened to the resource or operation with this id.
    id: Option<String>,
    /// Only calls that got an error or no reply, operations that failed, and instances that a fault ended.
    failed: bool,
    /// Only entries before this sequence number.
    before: Option<u64>,
    /// The most entries to return: 30 unless given.
    limit: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FoundEntries {
    /// Newest first.
    items: Vec<FoundEntry>,
    /// How many entries match, on all pages.
    matching: usize,
    /// The `before` of the next older page, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    older: Option<u64>,
    /// The `before` of the next newer page, unless that is the newest.
    #[serde(skip_serializing_if = "Option::is_none")]
    newer: Option<u64>,
    /// Clients' calls of every operation, since the cloud started.
    totals: Counter,
    /// When the cloud started, in milliseconds since the Unix epoch. If it changes, everything was lost.
    started_ms: u64,
}

#[derive(Serialize, JsonSchema)]
struct FoundEntry {
    entry: Entry,
    /// The same as the entry's.
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    /// Those of the related resources that are still listed.
    related: Vec<Named>,
}

impl<G: Guests> Scope<'_, G> {
    pub fn search_journal(&self, search: &JournalSearch) -> Result<FoundEntries, Refusal> {
        let words = Words::new(&search.q)?;
        let size = page_size(search.limit)?;
        let has_words = |entry: &Entry| {
            let fields = |text: &mut Text| {
                text.add(entry.resource.as_deref().unwrap_or_default());
                for id in &entry.related {
                    let name = self.account.named(id).map(|it| it.name);
                    text.add(id).add(&name.unwrap_or_default());
                }
            };
            words
                .rank(entry.name.as_deref().unwrap_or_default(), fields)
                .is_some()
        };
        let matches: Vec<_> = (self.account.log.entries())
            .filter(|entry| {
                (!search.failed || entry.is_failure())
                    && search.id.as_ref().is_none_or(|id| entry.is_about(id))
                    && has_words(entry)
            })
            .collect();
        let before = search.before.unwrap_or(u64::MAX);
        let end = match matches.partition_point(|entry| entry.sequence < before) {
            // The journal has dropped the page that was asked for.
            0 => size.min(matches.len()),
            end => end,
        };
        let start = end.saturating_sub(size);
        let found = |entry: &&Entry| FoundEntry {
            entry: (*entry).clone(),
            name: entry.name.clone(),
            related: self.account.all_named(&entry.related),
        };
        let mut totals = Counter::default();
        for counter in self.account.log.page(u64::MAX).counters.values() {
            totals.calls += counter.calls;
            totals.changes += counter.changes;
            totals.failures += counter.failures;
        }
        Ok(FoundEntries {
            items: matches[start..end].iter().rev().map(found).collect(),
            matching: matches.len(),
            older: (start > 0).then(|| matches[start].sequence),
            newer: matches.get(end + size).map(|entry| entry.sequence),
            totals,
            started_ms: self.shared.config.epoch.as_millis() as u64,
        })
    }
}
