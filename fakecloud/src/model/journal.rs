//! One account's journal: the latest entries, and counters that forget nothing.

use std::collections::{BTreeMap, VecDeque};

use fakecloud_sdk::{Actor, Counter, Entry, Journal, Operation, Outcome, limits};

pub struct Log {
    entries: VecDeque<Entry>,
    capacity: usize,
    last_sequence: u64,
    counters: BTreeMap<Operation, Counter>,
}

impl Log {
    pub fn new(capacity: usize) -> Self {
        Self {
            entries: VecDeque::new(),
            capacity,
            last_sequence: 0,
            counters: BTreeMap::new(),
        }
    }

    /// Gives the entry its sequence number.
    pub fn record(&mut self, entry: Entry) {
        if entry.actor == Actor::Client {
            let counter = self.counters.entry(entry.operation).or_default();
            counter.calls += u64::from(entry.outcome != Outcome::Landed);
            counter.changes += u64::from(entry.changed);
            counter.failures += u64::from(!matches!(entry.outcome, Outcome::Ok | Outcome::Landed));
        }
        self.last_sequence += 1;
        self.entries.push_back(Entry {
            sequence: self.last_sequence,
            ..entry
        });
        if self.entries.len() > self.capacity {
            self.entries.pop_front();
        }
    }

    /// Oldest first.
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter()
    }

    pub fn page(&self, after: u64) -> Journal {
        let start = self
            .entries
            .partition_point(|entry| entry.sequence <= after);
        let mut journal = Journal::default();
        journal.entries = self
            .entries
            .range(start..)
            .take(limits::PAGE_ITEMS)
            .cloned()
            .collect();
        journal.last_sequence = self.last_sequence;
        journal.dropped = self.last_sequence - self.entries.len() as u64;
        journal.counters = self.counters.clone();
        journal
    }
}
