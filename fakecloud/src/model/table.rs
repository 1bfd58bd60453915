//! One account's resources of one kind: ids, idempotency keys, recent history and an index of tags.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use fakecloud_sdk::{Code, Page, limits};

use super::call::{Query, Refusal, excerpt};
use super::catalogue::Region;
use super::tags::Packed;
use super::{Time, hash};

/// The part of an id that counts up.
pub type Serial = u64;

/// The weight at which a page ends early. JSON can spend six bytes on one, and the last item goes over.
const PAGE_WEIGHT: usize = limits::REPLY_BYTES / 8;

pub trait Resource: Clone {
    const PREFIX: &str;
    const NOUN: &str;
    type Wire;

    fn name(&self) -> &str;
    fn tags(&self) -> &Packed;
    fn is_live(&self) -> bool;
    fn region(&self) -> &'static Region;
    /// The id of the network that it is in, or is a subnet of.
    fn network(&self) -> Option<&str>;
    fn to_wire(&self, id: String) -> Self::Wire;

    /// The bytes in those of its parts that a user can make large.
    fn weight(&self) -> usize {
        self.tags().size()
    }
}

pub struct Table<T> {
    /// What all ids start with.
    stem: String,
    rows: BTreeMap<Serial, Box<Row<T>>>,
    keys: BTreeMap<Arc<str>, Serial>,
    /// The hash of each tag that any kept version of a row has. It only proposes: reads check the tags themselves.
    index: BTreeSet<(u64, Serial)>,
    live: u32,
}

struct Row<T> {
    created: Time,
    claim: Claim,
    present: T,
    /// Older versions, oldest first, each with the time at which it was replaced.
    past: Vec<(Time, T)>,
}

/// A create's idempotency key, and the hash of its body.
#[derive(Default)]
pub struct Claim {
    key: Option<Arc<str>>,
    body: u64,
}

impl Claim {
    pub fn new(key: Option<String>, body: &impl std::hash::Hash) -> Result<Self, Refusal> {
        if key
            .as_ref()
            .is_some_and(|key| !(1..=limits::IDEMPOTENCY_KEY_BYTES).contains(&key.len()))
        {
            let message = format!(
                "an idempotency key must have 1 to {} bytes",
                limits::IDEMPOTENCY_KEY_BYTES
            );
            return Err(Refusal::invalid("idempotency-key", message));
        }
        Ok(Self {
            key: key.map(Arc::from),
            body: hash(body),
        })
    }
}

/// The moment that a read shows: `lag` before `now`.
#[derive(Clone, Copy)]
pub struct View {
    pub now: Time,
    pub lag: Duration,
    /// Without one, every region shows.
    pub region: Option<&'static Region>,
}

impl View {
    /// The present, in every region.
    pub const TRUTH: Self = Self {
        now: Time::MAX,
        lag: Duration::ZERO,
        region: None,
    };
}

impl<T: Resource> Row<T> {
    fn seen(&self, view: View) -> Option<&T> {
        if view
            .region
            .is_some_and(|region| region != self.present.region())
        {
            return None;
        }
        let then = view
            .now
            .checked_sub(view.lag)
            .filter(|then| *then >= self.created)?;
        Some(
            self.past
                .iter()
                .find(|(replaced, _)| *replaced > then)
                .map_or(&self.present, |(_, version)| version),
        )
    }

    fn versions(&self) -> impl Iterator<Item = &T> {
        self.past
            .iter()
            .map(|(_, version)| version)
            .chain([&self.present])
    }
}

impl<T: Resource> Table<T> {
    pub fn new(run: u64) -> Self {
        let stem = format!("{}-{:010x}", T::PREFIX, run % (1 << 40));
        Self {
            stem,
            rows: BTreeMap::new(),
            keys: BTreeMap::new(),
            index: BTreeSet::new(),
            live: 0,
        }
    }

    pub fn id(&self, serial: Serial) -> String {
        format!("{}{serial:06x}", self.stem)
    }

    pub fn serial(&self, id: &str) -> Option<Serial> {
        let serial = Serial::from_str_radix(id.strip_prefix(&self.stem)?, 16).ok()?;
        (self.id(serial) == id).then_some(serial)
    }

    fn missing(id: &str) -> Refusal {
        Refusal::new(
            Code::NotFound,
            format!("there is no {} \"{}\"", T::NOUN, excerpt(id)),
        )
    }

    pub fn present(&self, serial: Serial) -> Option<&T> {
        self.rows.get(&serial).map(|row| &row.present)
    }

    /// The truth, for an operator.
    pub fn by_id(&self, id: &str) -> Option<&T> {
        self.present(self.serial(id)?)
    }

    /// Fails as if it did not exist if this id is one of ours, and of another region.
    pub fn check_region(&self, id: &str, region: &Region) -> Result<(), Refusal> {
        match self.by_id(id) {
            Some(resource) if resource.region() != region => Err(Self::missing(id)),
            _ => Ok(()),
        }
    }

    /// The truth, oldest first, each with its id.
    pub fn rows(&self) -> impl Iterator<Item = (String, &T)> {
        self.rows
            .iter()
            .map(|(serial, row)| (self.id(*serial), &row.present))
    }

    /// The id of the oldest live row that passes the test.
    pub fn first_live(&self, test: impl Fn(Serial, &T) -> bool) -> Option<String> {
        let mut rows = self.rows.iter();
        let found =
            rows.find(|(serial, row)| row.present.is_live() && test(**serial, &row.present));
        found.map(|(serial, _)| self.id(*serial))
    }

    /// The truth, for a write.
    pub fn find(&self, id: &str) -> Result<(Serial, T), Refusal> {
        let found = self
            .serial(id)
            .and_then(|serial| Some((serial, self.present(serial)?.clone())));
        found.ok_or_else(|| Self::missing(id))
    }

    /// The truth, for a write's reply.
    pub fn reply(&self, serial: Serial) -> Result<T::Wire, Refusal> {
        let id = self.id(serial);
        Ok(self
            .present(serial)
            .ok_or_else(|| Self::missing(&id))?
            .to_wire(id))
    }

    pub fn truth(&self) -> impl Iterator<Item = T::Wire> {
        self.rows().map(|(id, resource)| resource.to_wire(id))
    }

    pub fn seen(&self, serial: Serial, view: View) -> Option<&T> {
        self.rows.get(&serial)?.seen(view)
    }

    pub fn get(&self, id: &str, view: View) -> Result<T::Wire, Refusal> {
        let seen = |serial| Some(self.seen(serial, view)?.to_wire(id.to_owned()));
        self.serial(id)
            .and_then(seen)
            .ok_or_else(|| Self::missing(id))
    }

    pub fn list(&self, query: &Query, view: View) -> Result<Page<T::Wire>, Refusal> {
        let size = query.page_size.unwrap_or(limits::PAGE_ITEMS);
        if !(1..=limits::PAGE_ITEMS).contains(&size) {
            return Err(Refusal::invalid(
                "pageSize",
                format!("a page has 1 to {} items", limits::PAGE_ITEMS),
            ));
        }
        let stale = || {
            Refusal::invalid(
                "pageToken",
                "the page token is not from this run of the cloud; list again",
            )
        };
        let mut from = query
            .page_token
            .as_ref()
            .map_or(Some(0), |token| self.serial(token))
            .ok_or_else(stale)?;
        let hashes: Vec<u64> = query.tags.iter().map(hash).collect();
        let mut items = Vec::new();
        let mut weight = 0;
        while let Some((serial, row)) = self.candidate(&hashes, from) {
            from = serial + 1;
            let matches = |version: &&T| {
                query
                    .tags
                    .iter()
                    .all(|(key, value)| version.tags().has(key, value))
            };
            let Some(version) = row
                .seen(view)
                .filter(|version| version.is_live() || !query.live)
                .filter(matches)
            else {
                continue;
            };
            if items.len() == size || weight > PAGE_WEIGHT {
                return Ok(Page {
                    items,
                    next_page_token: Some(self.id(serial)),
                });
            }
            weight += version.weight();
            items.push(version.to_wire(self.id(serial)));
        }
        Ok(Page {
            items,
            next_page_token: None,
        })
    }

    /// The first row at or after `from` that is indexed under every hash. Each tag leaps to its next row, so the
    /// rarest tag sets the cost.
    fn candidate(&self, hashes: &[u64], mut from: Serial) -> Option<(Serial, &Row<T>)> {
        loop {
            let start = from;
            for &hash in hashes {
                from = self
                    .index
                    .range((hash, from)..=(hash, Serial::MAX))
                    .next()?
                    .1;
            }
            if from == start {
                return self
                    .rows
                    .range(from..)
                    .next()
                    .map(|(serial, row)| (*serial, &**row));
            }
        }
    }

    /// What the key has made already, if anything.
    pub fn replay(&self, claim: &Claim) -> Result<Option<Serial>, Refusal> {
        let Some(serial) = claim.key.as_ref().and_then(|key| self.keys.get(key)) else {
            return Ok(None);
        };
        if self
            .rows
            .get(serial)
            .is_some_and(|row| row.claim.body != claim.body)
        {
            let message = format!(
                "the idempotency key has made the {} {} from another body",
                T::NOUN,
                self.id(*serial)
            );
            return Err(Refusal::new(Code::IdempotencyConflict, message));
        }
        Ok(Some(*serial))
    }

    pub fn check_quota(&self, quota: u32) -> Result<(), Refusal> {
        if self.live >= quota {
            let message = format!(
                "the account's quota of {quota} live {}s is full; end one, or raise --quota",
                T::NOUN
            );
            return Err(Refusal::new(Code::QuotaExceeded, message));
        }
        Ok(())
    }

    pub fn insert(&mut self, now: Time, serial: Serial, claim: Claim, resource: T) {
        self.keys.extend(claim.key.clone().map(|key| (key, serial)));
        self.index.extend(entries(&resource, serial));
        self.live += u32::from(resource.is_live());
        self.rows.insert(
            serial,
            Box::new(Row {
                created: now,
                claim,
                present: resource,
                past: Vec::new(),
            }),
        );
    }

    pub fn update(&mut self, now: Time, serial: Serial, next: T) {
        let Some(row) = self.rows.get_mut(&serial) else {
            return;
        };
        if next.tags() != row.present.tags() {
            self.index.extend(entries(&next, serial));
        }
        self.live -= u32::from(row.present.is_live() && !next.is_live());
        row.past
            .push((now, std::mem::replace(&mut row.present, next)));
    }

    /// Drops the versions that were replaced at or before `horizon`.
    pub fn settle(&mut self, serial: Serial, horizon: Time) {
        let Some(row) = self.rows.get_mut(&serial) else {
            return;
        };
        let kept = row.past.split_off(
            row.past
                .partition_point(|(replaced, _)| *replaced <= horizon),
        );
        for (_, version) in std::mem::replace(&mut row.past, kept) {
            if version.tags() == row.present.tags() {
                continue;
            }
            for entry in entries(&version, serial) {
                self.index.remove(&entry);
            }
            self.index
                .extend(row.versions().flat_map(|version| entries(version, serial)));
        }
    }

    /// Returns whether the row was here.
    pub fn purge(&mut self, serial: Serial) -> bool {
        let Some(row) = self.rows.remove(&serial) else {
            return false;
        };
        for entry in row.versions().flat_map(|version| entries(version, serial)) {
            self.index.remove(&entry);
        }
        if let Some(key) = &row.claim.key {
            self.keys.remove(key);
        }
        true
    }
}

fn entries(resource: &impl Resource, serial: Serial) -> impl Iterator<Item = (u64, Serial)> {
    resource.tags().iter().map(move |tag| (hash(&tag), serial))
}
