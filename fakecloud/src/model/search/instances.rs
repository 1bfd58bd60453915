//! Searching instances.

use std::collections::{BTreeMap, HashMap};

use fakecloud_sdk::{Instance, NodeReport, NodeState};
use schemars::JsonSchema;
use serde::Serialize;

use super::resources::cluster_of;
use super::words::{Text, Words};
use super::{Search, cluster_in};
use crate::model::balancers::Balancer;
use crate::model::instances::Machine;
use crate::model::relations::Named;
use crate::model::table::Resource;
use crate::model::{Guests, Refusal, Scope};

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FoundInstances {
    /// Exact matches come first. Then they go by cluster, oldest first, and those of no cluster come last.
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
    /// What it is in.
    within: Vec<Named>,
}

/// The group that launched an instance.
#[derive(Serialize, JsonSchema)]
struct MemberOf {
    id: String,
    name: String,
    /// Of the template that it was launched from.
    version: u32,
}

struct Match<'a> {
    id: String,
    machine: &'a Machine,
    cluster: String,
    node: NodeReport,
}

impl<G: Guests> Scope<'_, G> {
    pub fn search_instances(&self, search: &Search) -> Result<FoundInstances, Refusal> {
        let words = Words::new(&search.q)?;
        let balancers = self.balancers_by_endpoint_and_target();
        let group = search
            .group
            .as_ref()
            .map(|id| self.account.groups.serial(id));
        let mut total = 0;
        let mut lacking_node = 0;
        let mut by_cluster: BTreeMap<String, Vec<_>> = BTreeMap::new();
        for (id, machine) in self.account.instances.rows() {
            let node = self.node_of(&id, machine);
            total += 1;
            lacking_node += usize::from(is_lacking(&node));
            let is_wanted = search
                .admits(self.account, &id, machine, |it| it.has_instance(machine))
                && group.is_none_or(|group| group.is_some() && group == machine.group())
                && (!search.lacking_node || is_lacking(&node));
            if !is_wanted {
                continue;
            }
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
            let found = Match {
                id,
                machine,
                cluster,
                node,
            };
            if let Some(rank) =
                words.rank(machine.name(), |text| self.describe(&found, &words, text))
            {
                by_cluster
                    .entry(found.cluster.clone())
                    .or_default()
                    .push((rank, found));
            }
        }
        let sizes: Vec<_> = by_cluster
            .iter()
            .map(|(name, all)| (name.clone(), all.len()))
            .collect();
        let in_none = by_cluster.remove("");
        let matches = by_cluster.into_values().chain(in_none).flatten().collect();
        let page = search.page(matches, total, |found| FoundInstance {
            within: self.within(&found.id),
            instance: found.machine.to_wire(found.id),
            cluster: found.cluster,
            node: found.node,
            group: self.member_of(found.machine),
        })?;
        let is_shown =
            |(cluster, _): &(String, _)| page.items.iter().any(|it| it.cluster == *cluster);
        Ok(FoundInstances {
            clusters: sizes.into_iter().filter(is_shown).collect(),
            items: page.items,
            offset: page.offset,
            matching: page.matching,
            total,
            lacking_node,
        })
    }

    /// Besides its name, all that `kubectl` shows of a machine and that the cloud can know.
    fn describe(&self, found: &Match<'_>, words: &Words, text: &mut Text) {
        let Match {
            id,
            machine,
            cluster,
            node,
        } = found;
        text.add(id).add(cluster).add_tags(machine.tags());
        text.add(machine.region().name).add(machine.shape.zone);
        text.add(node.name.as_deref().unwrap_or_default());
        if let Some((namespace, _)) = cluster.split_once('/') {
            text.add_shown(format_args!("{namespace}/{}", machine.name()));
        }
        for (_, address) in machine.addresses() {
            text.add_shown(address);
        }
        if let Some(group) = machine.group() {
            text.add(&self.account.groups.id(group));
            let name = self.account.groups.present(group).map(Resource::name);
            text.add(
                name.and_then(|name| words.naming_member(name, id))
                    .unwrap_or_default(),
            );
        }
    }

    fn member_of(&self, machine: &Machine) -> Option<MemberOf> {
        let membership = machine.shape.membership.as_ref()?;
        let groups = &self.account.groups;
        Some(MemberOf {
            id: groups.id(membership.group),
            name: groups.present(membership.group)?.name().into(),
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
