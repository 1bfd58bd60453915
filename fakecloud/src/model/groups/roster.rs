//! Who is in a group, and whose turn it is to come or go.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::Template;
use crate::model::Time;
use crate::model::table::Serial;

const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);

/// The part of a group that has no history. Its members have their own, as instances.
pub struct Roster {
    /// The latest.
    pub template: Template,
    /// The members that a read can show: those that are live, or were within the consistency window.
    pub visible: BTreeSet<Serial>,
    /// How many members are not yet terminated.
    pub live: usize,
    /// By zone, the members that count towards the desired size: those that are not on their way out.
    staying: BTreeMap<&'static str, BTreeSet<Seniority>>,
    pub backoff: Backoff,
    /// When the group is next looked at.
    pub due: Option<Time>,
}

/// Sorts members by the age of their template, and then by their own.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Seniority {
    pub version: u32,
    pub serial: Serial,
}

impl Roster {
    pub fn new(template: Template) -> Self {
        Self {
            template,
            visible: BTreeSet::new(),
            live: 0,
            staying: BTreeMap::new(),
            backoff: Backoff::default(),
            due: None,
        }
    }

    pub fn join(&mut self, zone: &'static str, member: Seniority) {
        self.visible.insert(member.serial);
        self.live += 1;
        self.staying.entry(zone).or_default().insert(member);
    }

    pub fn leave(&mut self, zone: &'static str, member: Seniority) {
        self.staying.entry(zone).or_default().remove(&member);
    }

    pub fn size(&self) -> usize {
        self.staying.values().map(BTreeSet::len).sum()
    }

    pub fn size_in(&self, zone: &str) -> usize {
        self.staying.get(zone).map_or(0, BTreeSet::len)
    }

    pub fn staying(&self) -> impl Iterator<Item = Serial> {
        self.staying.values().flatten().map(|member| member.serial)
    }

    /// A member of the oldest template, from the fullest zone that has one.
    pub fn next_to_go(&self) -> Option<Serial> {
        self.staying
            .values()
            .filter_map(|zone| Some((zone.first()?, zone.len())))
            .min_by_key(|(member, size)| (member.version, Reverse(*size), member.serial))
            .map(|(member, _)| member.serial)
    }
}

/// Keeps a template that never boots from launching without bound.
#[derive(Default)]
pub struct Backoff {
    /// The last wait. It is zero unless launches have failed since a member last booted.
    wait: Duration,
    /// Nothing launches before this.
    pub until: Time,
}

impl Backoff {
    /// Members that launch together fail together, and count as one failure.
    pub fn failed(&mut self, now: Time) {
        if now >= self.until {
            self.wait = (self.wait * 2).clamp(FIRST_BACKOFF, LONGEST_BACKOFF);
            self.until = now.saturating_add(self.wait);
        }
    }

    /// A wait that has begun still runs out.
    pub fn recovered(&mut self) {
        self.wait = Duration::ZERO;
    }

    pub fn is_failing(&self) -> bool {
        !self.wait.is_zero()
    }
}
