//! Which members go now, and how large the group should be meanwhile. This is only arithmetic.
//!
//! The cloud launches while a group has fewer members than its size, and never ends one. So we grow
//! a pool by raising the size, and shrink it by lowering the size and retiring members ourselves.
//! To roll it we do both: the size gains a *surge*, and as new members become available, outdated
//! ones are retired, and the cloud fills their places.

use std::cmp::Reverse;
use std::collections::BTreeMap;

/// A member that runs, and that is not on its way out.
#[derive(Clone, Debug, Default)]
pub struct Candidate {
    /// That of its InfraMachine.
    pub name: String,
    pub zone: String,
    pub is_outdated: bool,
    pub is_available: bool,
    /// The user has asked that it go before the others.
    pub is_marked: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub replicas: u32,
    /// How many more than `replicas` may run.
    pub surge: u32,
    /// How many fewer than `replicas` may be available.
    pub unavailable: u32,
}

#[derive(Debug, PartialEq)]
pub struct Next {
    pub size: u32,
    pub retire: Vec<String>,
}

pub fn next(candidates: &[Candidate], limits: Limits) -> Next {
    let replicas = limits.replicas as usize;
    // While members are replaced anyway, those that the user has marked are among them.
    let is_rolling = candidates.iter().any(|it| it.is_outdated);
    let is_to_go = |it: &Candidate| it.is_outdated || (it.is_marked && is_rolling);
    let mut current = in_order_of_going(candidates.iter().filter(|it| !is_to_go(it)));
    let mut outdated = in_order_of_going(candidates.iter().filter(|it| is_to_go(it)));

    // Scaling down.
    let surplus = current.len().saturating_sub(replicas);
    let mut retire: Vec<_> = current.drain(..surplus).collect();

    // Rolling. A new member makes room only once it is available, so a template whose members never
    // join stops the roll. An outdated member that is unavailable counts as if it were available,
    // and goes before those that work: so a pool that is all broken is still replaced a few at a
    // time, and one that is partly broken loses no good member to make room, unless that is marked.
    let available = current.iter().filter(|it| it.is_available).count();
    let least = replicas.saturating_sub(limits.unavailable as usize);
    let room = (available + outdated.len()).saturating_sub(least);
    retire.extend(outdated.drain(..room.min(outdated.len())));

    // A surge beyond the outdated members that stay would launch members only to retire them.
    let surge = limits.surge.min(outdated.len() as u32);
    Next {
        size: limits.replicas.saturating_add(surge),
        retire: retire.into_iter().map(|it| it.name.clone()).collect(),
    }
}

/// As `next`, while no member may be replaced. A roll that is under way stands still, and keeps its
/// surge: to give that up, we might have to retire a member that works.
pub fn hold(candidates: &[Candidate], limits: Limits, size: u32) -> Next {
    let is_rolling = candidates.iter().any(|it| it.is_outdated);
    let surge = if is_rolling { limits.surge } else { 0 };
    let size = size.clamp(limits.replicas, limits.replicas.saturating_add(surge));
    let surplus = candidates.len().saturating_sub(size as usize);
    let going = in_order_of_going(candidates.iter());
    Next {
        size,
        retire: going[..surplus].iter().map(|it| it.name.clone()).collect(),
    }
}

/// Those that the user has marked come first, then those that do no work, and then those of the
/// fullest zone, so that the members that stay are spread out.
fn in_order_of_going<'a>(candidates: impl Iterator<Item = &'a Candidate>) -> Vec<&'a Candidate> {
    let mut candidates: Vec<_> = candidates.collect();
    candidates.sort_by_key(|it| (it.is_marked, !it.is_available, &it.name));

    // Now those that we most want to keep are first, so they get the first places of their zone.
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    let mut urges = Vec::new();
    for candidate in candidates {
        let count = counts.entry(&candidate.zone).or_default();
        *count += 1;
        let urge = Urge {
            is_marked: candidate.is_marked,
            is_idle: !candidate.is_available,
            place_in_zone: *count,
        };
        urges.push((urge, candidate));
    }
    urges.sort_by_key(|(urge, _)| Reverse(*urge));
    urges.into_iter().map(|(_, candidate)| candidate).collect()
}

/// How much we want a member to go. Two are compared field by field, and `true` is more than `false`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Urge {
    is_marked: bool,
    is_idle: bool,
    place_in_zone: usize,
}
