//! Searching groups, load balancers, networks and operations.

use fakecloud_sdk::{LoadBalancer, LongOperation, Network, NodeReport, State, Tags};
use schemars::JsonSchema;
use serde::Serialize;

use super::words::{Rank, Text, Words};
use super::{Found, Search, cluster_in};
use crate::model::balancers::Balancer;
use crate::model::groups::Fleet;
use crate::model::networks::Net;
use crate::model::relations::{Inside, Named};
use crate::model::table::{Resource, View};
use crate::model::{Guests, Refusal, Scope};

/// It counts its members and does not list them, since there may be thousands.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FoundGroup {
    id: String,
    name: String,
    state: State,
    /// Empty for no cluster.
    cluster: String,
    desired_size: u32,
    running_members: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    shortfall: Option<String>,
    tags: Tags,
    region: String,
    /// What it is in.
    within: Vec<Named>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FoundBalancer {
    load_balancer: LoadBalancer,
    /// `HOST:PORT`.
    endpoint: String,
    cluster: String,
    running_targets: usize,
    /// What it is in.
    within: Vec<Named>,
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

#[derive(Serialize, JsonSchema)]
pub struct FoundNetwork {
    #[serde(flatten)]
    network: Network,
    /// Empty for no cluster.
    cluster: String,
    /// How many live ones it has.
    subnets: usize,
    /// What it is in.
    within: Vec<Named>,
}

impl<G: Guests> Scope<'_, G> {
    pub fn search_groups(&self, search: &Search) -> Result<Found<FoundGroup>, Refusal> {
        let groups = &self.account.groups;
        let is_inside = |inside: Inside<'_>, id: &str, fleet: &Fleet| {
            groups
                .serial(id)
                .is_some_and(|serial| inside.has_group(serial, fleet))
        };
        let (matches, total) = self.matches(search, groups.rows(), is_inside, |_, _| {})?;
        search.page(matches, total, |(id, fleet)| {
            let group = self.account.add_members(fleet.to_wire(id), View::TRUTH);
            let running = group.members.iter().filter(|it| it.state == State::Running);
            FoundGroup {
                running_members: running.count(),
                within: self.within(&group.id),
                id: group.id,
                name: group.name,
                state: group.state,
                cluster: cluster_in(fleet.tags()).unwrap_or_default(),
                desired_size: group.desired_size,
                shortfall: group.shortfall,
                tags: group.tags,
                region: group.region,
            }
        })
    }

    pub fn search_balancers(&self, search: &Search) -> Result<Found<FoundBalancer>, Refusal> {
        let fields = |balancer: &Balancer, text: &mut Text| {
            text.add(&balancer.endpoint())
                .add(&balancer.targets.join("\n"));
        };
        let rows = self.account.balancers.rows();
        let (matches, total) =
            self.matches(search, rows, |inside, _, it| inside.has(it), fields)?;
        let is_running = |id: &&String| {
            self.account
                .instances
                .by_id(id)
                .is_some_and(|machine| machine.state == State::Running)
        };
        search.page(matches, total, |(id, balancer)| FoundBalancer {
            within: self.within(&id),
            load_balancer: balancer.to_wire(id),
            endpoint: balancer.endpoint(),
            cluster: cluster_of(balancer),
            running_targets: balancer.targets.iter().filter(is_running).count(),
        })
    }

    pub fn search_networks(&self, search: &Search) -> Result<Found<FoundNetwork>, Refusal> {
        let fields = |net: &Net, text: &mut Text| {
            text.add_shown(net.cidr)
                .add(net.subnet.as_ref().map_or("", |it| &it.zone));
        };
        let is_wanted = |net: &Net| search.subnets.is_none_or(|it| it == net.subnet.is_some());
        let rows = self
            .account
            .networks
            .rows()
            .filter(|(_, net)| is_wanted(net));
        let (matches, total) =
            self.matches(search, rows, |inside, _, it| inside.has(it), fields)?;
        search.page(matches, total, |(id, net)| FoundNetwork {
            cluster: cluster_in(net.tags()).unwrap_or_default(),
            subnets: self.subnets(&id).count(),
            within: self.within(&id),
            network: net.to_wire(id),
        })
    }

    /// Newest first.
    pub fn search_operations(&self, search: &Search) -> Result<Found<LongOperation>, Refusal> {
        let words = Words::new(&search.q)?;
        let all = self.account.operations.by_id.values().rev();
        let total = all.len();
        let ranked = |it: &LongOperation| {
            words.rank(&it.name, |text| {
                text.add(&it.id).add(&it.region);
                text.add(it.resource.as_deref().unwrap_or_default());
            })
        };
        let matches = all
            .filter(|it| search.id.as_ref().is_none_or(|id| *id == it.id))
            .filter_map(|it| Some((ranked(it)?, it)));
        search.page(matches.collect(), total, LongOperation::clone)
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

    pub(super) fn within(&self, id: &str) -> Vec<Named> {
        self.account.all_named(&self.account.holders(id))
    }

    /// The rows that match, and how many there are in all. `fields` adds those that only this kind has.
    fn matches<'a, R: Resource>(
        &self,
        search: &Search,
        rows: impl Iterator<Item = (String, &'a R)>,
        is_inside: impl Fn(Inside<'_>, &str, &R) -> bool,
        fields: impl Fn(&R, &mut Text),
    ) -> Result<(Matches<'a, R>, usize), Refusal> {
        let words = Words::new(&search.q)?;
        let mut total = 0;
        let mut matches = Vec::new();
        for (id, row) in rows {
            total += 1;
            let describe = |text: &mut Text| {
                let cluster = cluster_in(row.tags()).unwrap_or_default();
                text.add(&id).add(&cluster).add(row.region().name);
                fields(row, text.add_tags(row.tags()));
            };
            if search.admits(self.account, &id, row, |inside| is_inside(inside, &id, row))
                && let Some(rank) = words.rank(row.name(), describe)
            {
                matches.push((rank, (id, row)));
            }
        }
        Ok((matches, total))
    }
}

type Matches<'a, R> = Vec<(Rank, (String, &'a R))>;

pub fn cluster_of(balancer: &Balancer) -> String {
    cluster_in(balancer.tags()).unwrap_or_else(|| balancer.name().into())
}
