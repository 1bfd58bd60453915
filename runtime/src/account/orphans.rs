//! Finds the live resources that bear our mark, and that no object claims.
//!
//! They are reported and never deleted: they may be another management cluster's, or wait for a
//! restore.

use std::collections::{BTreeMap, BTreeSet};

use super::{Inventory, Resource};
use crate::capi::Object;
use crate::launch::{Mark, Record};
use crate::queue::Key;

/// The resources that are one object's: those whose mark names it, and that have its token or id.
#[derive(Clone, Debug)]
pub struct Claim {
    marked_for: Key,
    token: Option<String>,
    id: Option<String>,
}

impl Claim {
    /// `id` is that of a resource which the object names in its spec. With neither that nor a
    /// record, the object has nothing to claim.
    pub fn new(object: &impl Object, record: Option<&Record>, id: Option<&str>) -> Option<Self> {
        let name = record.map_or(object.name(), |record| record.marked_name(object));
        (record.is_some() || id.is_some()).then(|| Self {
            marked_for: Key::new(object.ns(), name),
            token: record.map(|record| record.token.clone()),
            id: id.map(Into::into),
        })
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Orphan {
    pub kind: &'static str,
    pub id: String,
    pub made_for: Key,
}

/// `is_in_sight` says whether we would see the object that a mark names, if there were one.
pub fn find(
    inventory: &Inventory,
    claims: Vec<Claim>,
    is_in_sight: impl Fn(&Mark) -> bool,
) -> BTreeSet<Orphan> {
    let mut by_object: BTreeMap<&Key, Vec<&Claim>> = BTreeMap::new();
    for claim in &claims {
        by_object.entry(&claim.marked_for).or_default().push(claim);
    }
    let mut orphans = BTreeSet::new();
    inventory.for_each(|resource: &dyn Resource| {
        let Some(mark) = resource.live_mark().filter(|mark| is_in_sight(mark)) else {
            return;
        };
        let made_for = Key::new(&mark.namespace, &mark.name);
        let covers = |claim: &&Claim| {
            claim.token.as_ref() == Some(&mark.token) || claim.id.as_deref() == Some(resource.id())
        };
        if !by_object
            .get(&made_for)
            .is_some_and(|claims| claims.iter().any(covers))
        {
            orphans.insert(Orphan {
                kind: resource.kind(),
                id: resource.id().into(),
                made_for,
            });
        }
    });
    orphans
}
