//! Searching instances and load balancers.

use std::collections::{BTreeMap, HashMap};

use fakecloud_sdk::{Instance, LoadBalancer, NodeReport, NodeState, State};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Words, page_size};
use crate::model::balancers::Balancer;
use crate::model::instances::Machine;
use crate::model::table::Resource;
use crate::model::tags::Packed;
use crate::model::{Guests, Refusal, Scope};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Search {
    /// Words that must all be in the name, the id or a tag, as `key=value`. An instance's zone counts too, and a load
    /// balancer's endpoint and the ids of its targets.
    q: String,
    /// Only the resource with this id.
    id: Option<String>,
    /// Leaves out what is terminated.
    live: bool,
    /// Only instances that should have a ready Node, and do not. Load balancers ignore it.
    lacking_node: bool,
    /// How many matches to skip. Past the end, the last page is returned.
    offset: usize,
    /// The most matches to return: 30 unless given.
    limit: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FoundInstances {
    /// By cluster, and then oldest first. Instances of no cluster come last.
    items: Vec<FoundInstance>,
    /// How many matches come before these.
    offset: usize,
    matching: usize,
    /// All that the account lists.
    total: usize,
    /// How many of all those should have a ready Node, and do not.
    lacking_node: usize,
    /// How many matches each cluster on this page has in all. The empty name stands for no cluster.
    clusters: BTreeMap<String, usize>,
}

#[derive(Serialize, JsonSchema)]
struct FoundInstance {
    instance: Instance,
    /// Empty for no cluster.
    cluster: String,
    node: NodeReport,
}

#[derive(Serialize, JsonSchema)]
pub struct FoundBalancers {
    /// Oldest first.
    items: Vec<FoundBalancer>,
    /// How many matches come before these.
    offset: usize,
    matching: usize,
    /// All that the account lists.
    total: usize,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct FoundBalancer {
    load_balancer: LoadBalancer,
    /// `HOST:PORT`.
    endpoint: String,
    cluster: String,
    running_targets: usize,
}

#[derive(Serialize, JsonSchema)]
pub struct Targets {
    items: Vec<Target>,
}

/// A target that the cloud no longer lists has only its id.
#[derive(Serialize, JsonSchema)]
struct Target {
    id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    state: Option<State>,
    #[serde(skip_serializing_if = "Option::is_none")]
    node: Option<NodeReport>,
}

struct Match<'a> {
    id: String,
    machine: &'a Machine,
    cluster: String,
    node: NodeReport,
}

impl Search {
    fn admits(&self, id: &str, resource: &impl Resource) -> bool {
        self.id.as_ref().is_none_or(|wanted| wanted == id) && (!self.live || resource.is_live())
    }

    fn offset(&self, matching: usize, size: usize) -> usize {
        if self.offset < matching {
            self.offset
        } else {
            matching.saturating_sub(1) / size * size
        }
    }
}

impl<G: Guests> Scope<'_, G> {
    pub fn search_instances(&self, search: &Search) -> Result<FoundInstances, Refusal> {
        let words = Words::new(&search.q)?;
        let size = page_size(search.limit)?;
        let balancers = self.balancers_by_endpoint_and_target();
        let mut total = 0;
        let mut lacking_node = 0;
        let mut matches = Vec::new();
        for (id, machine) in self.account.instances.rows() {
            let node = self.node_of(&id, machine);
            total += 1;
            lacking_node += usize::from(is_lacking(&node));
            let shape = &machine.shape;
            if search.admits(&id, machine)
                && (!search.lacking_node || is_lacking(&node))
                && words.are_in(|| {
                    with_tags(
                        format!("{id} {} {}", shape.name, shape.zone),
                        machine.tags(),
                    )
                })
            {
                let by_balancer = || {
                    let tried = node
                        .endpoint
                        .as_ref()
                        .and_then(|endpoint| balancers.get(endpoint));
                    tried.or(balancers.get(&id)).copied().map(cluster_of)
                };
                let cluster = cluster_in(machine.tags())
                    .or_else(by_balancer)
                    .unwrap_or_default();
                matches.push(Match {
                    id,
                    machine,
                    cluster,
                    node,
                });
            }
        }
        // The sort is stable, so each cluster stays oldest first.
        matches.sort_by(|a, b| {
            (a.cluster.is_empty(), &a.cluster).cmp(&(b.cluster.is_empty(), &b.cluster))
        });

        let offset = search.offset(matches.len(), size);
        let found = |found: &Match| FoundInstance {
            instance: found.machine.to_wire(found.id.clone()),
            cluster: found.cluster.clone(),
            node: found.node.clone(),
        };
        let items: Vec<_> = matches.iter().skip(offset).take(size).map(found).collect();
        let mut clusters: BTreeMap<_, _> =
            items.iter().map(|item| (item.cluster.clone(), 0)).collect();
        for found in &matches {
            if let Some(count) = clusters.get_mut(&found.cluster) {
                *count += 1;
            }
        }
        Ok(FoundInstances {
            items,
            offset,
            matching: matches.len(),
            total,
            lacking_node,
            clusters,
        })
    }

    pub fn search_balancers(&self, search: &Search) -> Result<FoundBalancers, Refusal> {
        let words = Words::new(&search.q)?;
        let size = page_size(search.limit)?;
        let mut matches: Vec<_> = self.account.balancers.rows().collect();
        let total = matches.len();
        matches.retain(|(id, balancer)| {
            let text = || {
                format!(
                    "{id} {} {} {}",
                    balancer.name,
                    balancer.endpoint(),
                    balancer.targets.join(" ")
                )
            };
            search.admits(id, *balancer) && words.are_in(|| with_tags(text(), balancer.tags()))
        });
        let matching = matches.len();
        let offset = search.offset(matching, size);
        let is_running = |id: &&String| {
            self.account
                .instances
                .by_id(id)
                .is_some_and(|machine| machine.state == State::Running)
        };
        let found = |(id, balancer): (String, &Balancer)| FoundBalancer {
            load_balancer: balancer.to_wire(id),
            endpoint: balancer.endpoint(),
            cluster: cluster_of(balancer),
            running_targets: balancer.targets.iter().filter(is_running).count(),
        };
        let items = matches
            .into_iter()
            .skip(offset)
            .take(size)
            .map(found)
            .collect();
        Ok(FoundBalancers {
            items,
            offset,
            matching,
            total,
        })
    }

    pub fn targets(&self, balancer: &str) -> Result<Targets, Refusal> {
        let (_, balancer) = self.account.balancers.find(balancer)?;
        let target = |id: String| {
            let machine = self.account.instances.by_id(&id);
            Target {
                name: machine.map(|machine| machine.shape.name.to_string()),
                state: machine.map(|machine| machine.state.clone()),
                node: machine.map(|machine| self.node_of(&id, machine)),
                id,
            }
        };
        Ok(Targets {
            items: balancer.targets.into_iter().map(target).collect(),
        })
    }

    /// One map serves for both, since no id looks like an endpoint.
    fn balancers_by_endpoint_and_target(&self) -> HashMap<String, &Balancer> {
        let mut balancers = HashMap::new();
        for (_, balancer) in self
            .account
            .balancers
            .rows()
            .filter(|(_, balancer)| balancer.is_live())
        {
            balancers.insert(balancer.endpoint(), balancer);
            balancers.extend(balancer.targets.iter().map(|id| (id.clone(), balancer)));
        }
        balancers
    }
}

fn is_lacking(node: &NodeReport) -> bool {
    !matches!(
        node.state,
        NodeState::Ready | NodeState::Booting | NodeState::Plain | NodeState::Ended
    )
}

fn with_tags(mut text: String, tags: &Packed) -> String {
    for (key, value) in tags.iter() {
        text.extend([" ", key, "=", value]);
    }
    text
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

fn cluster_of(balancer: &Balancer) -> String {
    cluster_in(balancer.tags()).unwrap_or_else(|| balancer.name.clone())
}
