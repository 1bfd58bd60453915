//! `fakecloud networks`.

use clap::Subcommand;
use fakecloud_sdk::{Client, Network};

use super::output::{Format, Row};
use super::resources::Filter;

#[derive(Debug, Subcommand)]
pub enum Networks {
    /// List networks and subnets, terminated ones too
    List(Filter),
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
            Self::Delete { id } => format.one(&client.delete_network(&id).await?),
        }
    }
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
