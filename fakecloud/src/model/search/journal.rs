//! Searching the journal.

use fakecloud_sdk::{Actor, Counter, Entry, Operation, Outcome};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Words, page_size};
use crate::model::{Guests, Refusal, Scope};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct JournalSearch {
    /// Words that the id or the name of an entry's resource must hold.
    q: String,
    /// Only calls that got an error or no reply, and instances that a fault ended.
    failed: bool,
    /// Only entries before this sequence number.
    before: Option<u64>,
    /// The most entries to return: 30 unless given.
    limit: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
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
}

#[derive(Serialize, JsonSchema)]
struct FoundEntry {
    entry: Entry,
    /// The resource's name, while it is listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
}

impl<G: Guests> Scope<'_, G> {
    pub fn search_journal(&self, search: &JournalSearch) -> Result<FoundEntries, Refusal> {
        let words = Words::new(&search.q)?;
        let size = page_size(search.limit)?;
        let text = |entry: &Entry| {
            let id = entry.resource.as_deref().unwrap_or_default();
            format!("{id} {}", self.name_in(entry).unwrap_or_default())
        };
        let matches: Vec<_> = self
            .account
            .log
            .entries()
            .filter(|entry| (!search.failed || is_failure(entry)) && words.are_in(|| text(entry)))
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
            name: self.name_in(entry).map(str::to_owned),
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
        })
    }

    fn name_in(&self, entry: &Entry) -> Option<&str> {
        let id = entry.resource.as_deref()?;
        if let Some(fleet) = self.account.groups.by_id(id) {
            return Some(&fleet.name);
        }
        if let Some(net) = self.account.networks.by_id(id) {
            return Some(&net.name);
        }
        match self.account.instances.by_id(id) {
            Some(machine) => Some(&machine.shape.name),
            None => Some(&self.account.balancers.by_id(id)?.name),
        }
    }
}

fn is_failure(entry: &Entry) -> bool {
    entry.code.is_some()
        || matches!(entry.outcome, Outcome::Hung | Outcome::Lost)
        // A group that ends a member names no fault, and does as it was asked.
|| (entry.actor == Actor::Cloud && entry.operation == Operation::TerminateInstance && !entry.faults.is_empty())
}
