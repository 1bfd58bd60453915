//! Searches for people, as the console makes them. They see the truth, and join what the lists keep apart.
//!
//! The cloud searches and the page does not, so that a large fleet costs the page no more than a small one.

mod instances;
mod journal;
mod resources;
mod words;

use fakecloud_sdk::limits;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::instances::FoundInstances;
pub use self::journal::{FoundEntries, JournalSearch};
pub use self::resources::{FoundBalancer, FoundGroup, FoundNetwork, Targets};
use self::words::Rank;
use super::relations::Inside;
use super::table::Resource;
use super::tags::Packed;
use super::{Account, Refusal};

const DEFAULT_LIMIT: usize = 30;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Search {
    /// Words that must all be in the name, the id, the cluster, the region or a tag, as `key=value`. An instance's
    /// zone, addresses, providerID, Node and group's id count too, a load balancer's endpoint and the ids of its
    /// targets, and a network's cidr.
    q: String,
    /// Only the resource with this id.
    id: Option<String>,
    /// Leaves out what is terminated.
    live: bool,
    /// Only instances that should have a ready Node, and do not. Other kinds ignore it.
    lacking_node: bool,
    /// Only the instances that the group with this id has launched. Other kinds ignore it.
    group: Option<String>,
    /// Only what is in the live network or subnet with this id. Operations ignore it.
    network: Option<String>,
    /// Only subnets if true, and only whole networks if false. Other kinds ignore it.
    subnets: Option<bool>,
    /// How many matches to skip. Past the end, the last page is returned.
    offset: usize,
    /// The most matches to return: 30 unless given.
    limit: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(inline)]
pub struct Found<T> {
    /// Exact matches come first.
    items: Vec<T>,
    /// How many matches come before these.
    offset: usize,
    matching: usize,
    /// All that the account lists.
    total: usize,
}

impl Search {
    /// All but the words. `is_inside` says whether the resource is in the network that the search names.
    fn admits(
        &self,
        account: &Account,
        id: &str,
        resource: &impl Resource,
        is_inside: impl FnOnce(Inside<'_>) -> bool,
    ) -> bool {
        self.id.as_ref().is_none_or(|wanted| wanted == id)
            && (!self.live || resource.is_live())
            && (self.network.as_ref()).is_none_or(|it| account.inside(it).is_some_and(is_inside))
    }

    /// One page of the matches. Those of the same rank keep their order.
    fn page<M, T>(
        &self,
        mut matches: Vec<(Rank, M)>,
        total: usize,
        found: impl Fn(M) -> T,
    ) -> Result<Found<T>, Refusal> {
        matches.sort_by_key(|(rank, _)| *rank);
        let (size, matching) = (page_size(self.limit)?, matches.len());
        let offset = if self.offset < matching {
            self.offset
        } else {
            matching.saturating_sub(1) / size * size
        };
        let page = matches.into_iter().skip(offset).take(size);
        Ok(Found {
            items: page.map(|(_, it)| found(it)).collect(),
            offset,
            matching,
            total,
        })
    }
}

fn page_size(limit: Option<usize>) -> Result<usize, Refusal> {
    match limit.unwrap_or(DEFAULT_LIMIT) {
        size @ 1..=limits::PAGE_ITEMS => Ok(size),
        _ => Err(Refusal::invalid(
            "limit",
            format!("a page has 1 to {} items", limits::PAGE_ITEMS),
        )),
    }
}

/// The cloud knows no Cluster API, and each provider has its own prefix. So only the end of a tag's key counts.
fn cluster_in(tags: &Packed) -> Option<String> {
    let mut namespace = None;
    let mut cluster = None;
    for (key, value) in tags.iter().filter(|(_, value)| !value.is_empty()) {
        // Keys are sorted, so a user's bare `cluster` could otherwise override the provider's.
        let (prefix, last) = key.rsplit_once('/').unwrap_or(("", key));
        let slot = match last {
            "namespace" => &mut namespace,
            "cluster" | "cluster-name" => &mut cluster,
            _ => continue,
        };
        if slot.is_none() || !prefix.is_empty() {
            *slot = Some(value);
        }
    }
    let cluster = cluster?;
    Some(namespace.map_or_else(
        || cluster.to_owned(),
        |namespace| format!("{namespace}/{cluster}"),
    ))
}
