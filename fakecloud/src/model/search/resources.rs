//! Searching instances, load balancers and networks.

use std::collections::{BTreeMap, HashMap};

use fakecloud_sdk::{Instance, LoadBalancer, Network, NodeReport, NodeState, State};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Words, page_size};
use crate::model::balancers::Balancer;
use crate::model::instances::Machine;
use crate::model::networks::Net;
use crate::model::table::{Resource, Table};
use crate::model::tags::Packed;
use crate::model::{Guests, Refusal, Scope};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Search {
    /// Words that must all be in the name, the id or a tag, as `key=value`. An instance's zone and group's id
    /// count too, a load balancer's endpoint and the ids of its targets, and a network's cidr.
    q: String,
    /// Only the resource with this id.
    id: Option<String>,
    /// Leaves out what is terminated.
    live: bool,
    /// Only instances that should have a ready Node, and do not. Other kinds ignore it.
    lacking_node: bool,
    /// Only the instances that the group with this id has launched. Other kinds ignore it.
    group: Option<String>,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    group: Option<MemberOf>,
}

/// The group that launched an instance.
#[derive(Serialize, JsonSchema)]
struct MemberOf {
    id: String,
    name: String,
    /// Of the template that it was launched from.
    version: u32,
}

// Clients that were generated from the OpenAPI document know it by this name.
#[derive(Serialize, JsonSchema)]
pub struct FoundBalancers(Found<FoundBalancer>);

#[derive(Serialize, JsonSchema)]
#[schemars(inline)]
pub struct Found<T> {
    /// Oldest first.
    items: Vec<T>,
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

    /// One page of a table's matches. Besides a row's id and tags, the words are looked for in its `text`.
    pub(super) fn page<R: Resource, T>(
        &self,
        table: &Table<R>,
        text: impl Fn(&R) -> String,
        found: impl Fn(String, &R) -> T,
    ) -> Result<Found<T>, Refusal> {
        let words = Words::new(&self.q)?;
        let size = page_size(self.limit)?;
        let mut matches: Vec<_> = table.rows().collect();
        let total = matches.len();
        matches.retain(|(id, row)| {
            self.admits(id, *row)
                && words.are_in(|| with_tags(format!("{id} {}", text(row)), row.tags()))
        });
        let matching = matches.len();
        let offset = self.offset(matching, size);
        let page = matches.into_iter().skip(offset).take(size);
        Ok(Found {
            items: page.map(|(id, row)| found(id, row)).collect(),
            offset,
            matching,
            total,
        })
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
            let group = machine.group().map(|it| self.account.groups.id(it));
            if search.admits(&id, machine)
                && (search.group.is_none() || search.group == group)
                && (!search.lacking_node || is_lacking(&node))
                && words.are_in(|| {
                    let group = group.unwrap_or_default();
                    with_tags(
                        format!("{id} {group} {} {}", shape.name, shape.zone),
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
            group: self.member_of(found.machine),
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
        let text = |balancer: &Balancer| {
            let targets = balancer.targets.join(" ");
            format!("{} {} {targets}", balancer.name, balancer.endpoint())
        };
        let is_running = |id: &&String| {
            self.account
                .instances
                .by_id(id)
                .is_some_and(|machine| machine.state == State::Running)
        };
        let found = |id, balancer: &Balancer| FoundBalancer {
            load_balancer: balancer.to_wire(id),
            endpoint: balancer.endpoint(),
            cluster: cluster_of(balancer),
            running_targets: balancer.targets.iter().filter(is_running).count(),
        };
        search
            .page(&self.account.balancers, text, found)
            .map(FoundBalancers)
    }

    pub fn search_networks(&self, search: &Search) -> Result<Found<Network>, Refusal> {
        let text = |net: &Net| format!("{} {}", net.name, net.cidr);
        search.page(&self.account.networks, text, |id, net| net.to_wire(id))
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

    fn member_of(&self, machine: &Machine) -> Option<MemberOf> {
        let membership = machine.shape.membership.as_ref()?;
        let groups = &self.account.groups;
        Some(MemberOf {
            id: groups.id(membership.group),
            name: groups.present(membership.group)?.name.to_string(),
            version: membership.version.version,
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
pub(super) fn cluster_in(tags: &Packed) -> Option<String> {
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
