//! `fakecloud networks`.

use anyhow::Context;
use clap::Subcommand;
use fakecloud_sdk::{Client, CreateNetwork, Group, Network, State};

use super::operations::made;
use super::output::{Format, Row, section, tag_section};
use super::resources::{Filter, New};

pub const EXAMPLES: &str = "Examples:
  network=$(fakecloud networks create main 10.0.0.0/16 -o id)
  fakecloud networks create main-a 10.0.0.0/20 --subnet-of $network --zone zone-a
  fakecloud instances create web-1 --network $network
  fakecloud networks get $network";

#[derive(Debug, Subcommand)]
pub enum Networks {
    /// List networks and subnets, terminated ones too
    List(Filter),
    /// Show a network or a subnet, with all that is in it and keeps it from being deleted
    Get { id: String },
    /// Make a network, or a subnet of one
    Create {
        #[command(flatten)]
        new: New,
        /// Its addresses, from /8 to /28, such as 10.0.0.0/16
        cidr: String,
        /// Make it a subnet of this network
        #[arg(long, value_name = "ID", requires = "zone")]
        subnet_of: Option<String>,
        /// The subnet's zone
        #[arg(long, requires = "subnet_of")]
        zone: Option<String>,
    },
    /// Delete a network or a subnet that nothing is in
    Delete { id: String },
}

impl Networks {
    pub async fn run(self, client: &Client, format: Format) -> anyhow::Result<String> {
        match self {
            Self::List(filter) => {
                let mut networks = client.networks(&filter.pairs()).await?;
                networks.retain(|network| filter.admits(&network.state));
                format.many(&networks)
            }
            Self::Get { id } => {
                let network = find(client, &id).await?;
                let mut sections = contents(client, &network).await?;
                sections.push(tag_section(&network.tags));
                format.with_sections(&network, &sections)
            }
            Self::Create {
                new,
                cidr,
                subnet_of,
                zone,
            } => {
                let key = new.key();
                let (name, tags) = new.label.into_parts();
                let mut request = CreateNetwork::new(name, cidr, tags);
                if let Some((network, zone)) = subnet_of.zip(zone) {
                    request = request.subnet_of(network, zone);
                }
                let created = client.create_network(&key, &request).await?;
                format.one(&made(client, created, find).await?)
            }
            Self::Delete { id } => format.one(&client.delete_network(&id).await?),
        }
    }
}

/// The cloud has no call that reads one network.
async fn find(client: &Client, id: &str) -> anyhow::Result<Network> {
    let found = client
        .networks(&[])
        .await?
        .into_iter()
        .find(|it| it.id == id);
    found.with_context(|| {
        format!("there is no network {id:?}; `fakecloud networks list` shows them")
    })
}

/// A table for each kind of live resource that the network or subnet has.
async fn contents(client: &Client, network: &Network) -> anyhow::Result<Vec<String>> {
    fn table<T: Row>(title: &str, mut items: Vec<T>, is_in: impl Fn(&T) -> bool) -> Option<String> {
        items.retain(is_in);
        (!items.is_empty()).then(|| format!("{title}:\n{}", section(&items)))
    }
    if network.state == State::Terminated {
        return Ok(Vec::new());
    }
    let subnet = network.subnet.as_ref();
    let whole = subnet.map_or(&network.id, |subnet| &subnet.network);
    let has = |state: &State, id: Option<&String>| *state != State::Terminated && id == Some(whole);
    // A template with no zones launches into all.
    let may_launch = |group: &Group| {
        let zones = group.versions.last().map_or(&[][..], |it| &it.zones);
        subnet.is_none_or(|subnet| zones.is_empty() || zones.contains(&subnet.zone))
    };
    let tables = [
        table("Subnets", client.networks(&[]).await?, |it| {
            subnet.is_none() && has(&it.state, it.subnet.as_ref().map(|it| &it.network))
        }),
        table("Groups", client.groups(&[]).await?, |it| {
            has(&it.state, it.network.as_ref()) && may_launch(it)
        }),
        table("Load balancers", client.load_balancers(&[]).await?, |it| {
            subnet.is_none() && has(&it.state, it.network.as_ref())
        }),
        table("Instances", client.instances(&[]).await?, |it| {
            has(&it.state, it.network.as_ref())
                && subnet.is_none_or(|subnet| subnet.zone == it.zone)
        }),
    ];
    Ok(tables.into_iter().flatten().collect())
}

impl Row for Network {
    const HEADINGS: &[&str] = &["ID", "NAME", "STATE", "REGION", "CIDR", "SUBNET OF", "ZONE"];

    fn cells(&self) -> Vec<String> {
        let subnet = self.subnet.clone().unwrap_or_default();
        vec![
            self.id.clone(),
            self.name.clone(),
            self.state.to_string(),
            self.region.clone(),
            self.cidr.clone(),
            subnet.network,
            subnet.zone,
        ]
    }
}
