//! One account's journal: the latest entries, and counters that forget nothing.

use std::collections::{BTreeMap, VecDeque};

use fakecloud_sdk::{Actor, Code, Counter, Entry, Journal, Operation, Outcome, limits};

use super::call::excerpt;
use super::{Call, Refusal, Scope, catalogue};

/// An entry, before the cloud has added what it knows itself.
pub struct Note {
    pub operation: Operation,
    pub resource: Option<String>,
    pub name: Option<String>,
    pub related: Vec<String>,
    outcome: Outcome,
    code: Option<Code>,
    pub cause: Option<String>,
}

impl Note {
    /// All that the call itself says. None of it has been checked yet.
    pub fn of(call: &Call) -> Self {
        let (name, holder) = match call.unplaced() {
            Call::CreateInstance { request, .. } => (Some(&request.name), request.network.as_ref()),
            Call::CreateLoadBalancer { request, .. } => {
                (Some(&request.name), request.network.as_ref())
            }
            Call::CreateGroup { request, .. } => (Some(&request.name), request.network.as_ref()),
            Call::CreateNetwork { request, .. } => (
                Some(&request.name),
                request.subnet.as_ref().map(|it| &it.network),
            ),
            Call::Register {
                balancer: holder, ..
            }
            | Call::Deregister {
                balancer: holder, ..
            }
            | Call::RemoveMember { group: holder, .. } => (None, Some(holder)),
            _ => (None, None),
        };
        let (operation, resource) = call.subject();
        Self {
            name: name.map(|name| match catalogue::check_name(name) {
                Ok(()) => name.clone(),
                Err(_) => excerpt(name),
            }),
            related: holder.iter().map(|id| excerpt(id)).collect(),
            ..Self::new(operation, resource.map(|id| excerpt(id)))
        }
    }

    pub fn about(operation: Operation, id: String) -> Self {
        Self::new(operation, Some(id))
    }

    fn new(operation: Operation, resource: Option<String>) -> Self {
        Self {
            operation,
            resource,
            name: None,
            related: Vec::new(),
            outcome: Outcome::Ok,
            code: None,
            cause: None,
        }
    }

    pub fn ended(self, outcome: Outcome, refusal: Option<&Refusal>) -> Self {
        Self {
            outcome,
            code: refusal.map(|it| it.code),
            cause: refusal.map(|it| it.message.clone()),
            ..self
        }
    }
}

impl<G> Scope<'_, G> {
    pub(super) fn record(&mut self, mut note: Note) {
        if let Some(id) = &note.resource {
            note.name = note.name.or_else(|| Some(self.account.named(id)?.name));
            // Reads of its members would crowd out what happened to a group or a network.
            if note.operation.is_write() {
                for holder in self.account.holders(id) {
                    if !note.related.contains(&holder) {
                        note.related.push(holder);
                    }
                }
            }
        }
        self.account.log.record(Entry {
            sequence: 0,
            time_ms: (self.shared.config.epoch + self.now).as_millis() as u64,
            actor: self.actor,
            operation: note.operation,
            resource: note.resource,
            name: note.name,
            related: note.related,
            outcome: note.outcome,
            code: note.code,
            cause: note.cause,
            changed: self.changed,
            faults: std::mem::take(&mut self.fired),
        });
    }
}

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
    fn record(&mut self, entry: Entry) {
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

    /// For a call that was counted as a success, and whose operation has failed since.
    pub fn count_failure(&mut self, operation: Operation) {
        self.counters.entry(operation).or_default().failures += 1;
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
