//! The life of a network or a subnet. It runs at once, and ends at once unless something is in it.

use std::net::Ipv4Addr;

use fakecloud_sdk::{Code, CreateNetwork, Network, State, Subnet};
use ipnet::{Ipv4AddrRange, Ipv4Net};

use super::call::excerpt;
use super::catalogue::{self, Region};
use super::table::{Claim, Resource, Serial};
use super::tags::{self, Packed};
use super::{Guests, Refusal, Scope};

/// One version of a network or a subnet.
#[derive(Clone)]
pub struct Net {
    name: String,
    is_live: bool,
    region: &'static Region,
    pub cidr: Ipv4Net,
    pub subnet: Option<Subnet>,
    tags: Packed,
}

/// An instance's place in a subnet.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Seat {
    pub subnet: Serial,
    pub address: Ipv4Addr,
}

impl Net {
    fn new(request: &CreateNetwork, region: &'static Region) -> Result<Self, Refusal> {
        catalogue::check_name(&request.name)?;
        tags::check(&request.tags)?;
        Ok(Self {
            name: request.name.clone(),
            is_live: true,
            region,
            cidr: parse_cidr(&request.cidr)?,
            subnet: request.subnet.clone(),
            tags: Packed::new(&request.tags),
        })
    }

    pub fn remains(request: &CreateNetwork, region: &'static Region) -> Result<Self, Refusal> {
        Ok(Self {
            is_live: false,
            ..Self::new(request, region)?
        })
    }
}

impl Resource for Net {
    const PREFIX: &str = "net";
    const NOUN: &str = "network";
    type Wire = Network;

    fn name(&self) -> &str {
        &self.name
    }

    fn network(&self) -> Option<&str> {
        self.subnet.as_ref().map(|subnet| &*subnet.network)
    }

    fn tags(&self) -> &Packed {
        &self.tags
    }

    fn is_live(&self) -> bool {
        self.is_live
    }

    fn region(&self) -> &'static Region {
        self.region
    }

    fn to_wire(&self, id: String) -> Network {
        let mut wire = Network::default();
        wire.id = id;
        wire.name = self.name.clone();
        wire.state = if self.is_live {
            State::Running
        } else {
            State::Terminated
        };
        wire.region = self.region.name.into();
        wire.cidr = self.cidr.to_string();
        wire.subnet = self.subnet.clone();
        wire.tags = self.tags.unpack();
        wire
    }
}

fn parse_cidr(text: &str) -> Result<Ipv4Net, Refusal> {
    let is_valid = |cidr: &Ipv4Net| (8..=28).contains(&cidr.prefix_len()) && *cidr == cidr.trunc();
    text.parse().ok().filter(is_valid).ok_or_else(|| {
        let message = format!(
            "\"{}\" is no cidr from /8 to /28, such as 10.0.0.0/16",
            excerpt(text)
        );
        Refusal::invalid("cidr", message)
    })
}

impl<G: Guests> Scope<'_, G> {
    pub(super) fn create_network(
        &mut self,
        key: Option<String>,
        request: CreateNetwork,
    ) -> Result<Network, Refusal> {
        let claim = Claim::new(key, &request)?;
        if let Some(serial) = self.account.networks.replay(&claim)? {
            return self.account.networks.reply(serial);
        }
        let net = Net::new(&request, self.home_region())?;
        if let Some(subnet) = &request.subnet {
            self.check_room_for(subnet, net.cidr)?;
        }
        self.account
            .networks
            .check_quota(self.shared.config.quota)?;
        let serial = self.next_serial();
        self.account.networks.insert(self.now, serial, claim, net);
        self.changed = true;
        self.account.networks.reply(serial)
    }

    pub(super) fn delete_network(&mut self, id: &str) -> Result<Network, Refusal> {
        let (serial, net) = self.account.networks.find(id)?;
        if !net.is_live {
            return self.account.networks.reply(serial);
        }
        if let Some(user) = self.account.occupant(id) {
            return Err(Refusal::new(
                Code::InvalidState,
                format!("the network {id} still has {user}; end that first"),
            ));
        }
        self.account.networks.update(
            self.now,
            serial,
            Net {
                is_live: false,
                ..net
            },
        );
        self.updated(serial);
        self.retire(serial);
        self.account.networks.reply(serial)
    }

    /// A live network of the call's region, which is not itself a subnet.
    pub(super) fn whole_network(&self, id: &str) -> Result<(Serial, Net), Refusal> {
        let is_usable = |(_, net): &(Serial, Net)| {
            net.is_live && net.subnet.is_none() && net.region == self.home_region()
        };
        self.account
            .networks
            .find(id)
            .ok()
            .filter(is_usable)
            .ok_or_else(|| {
                Refusal::invalid(
                    "network",
                    format!(
                        "{} has no network \"{}\"",
                        self.home_region().name,
                        excerpt(id)
                    ),
                )
            })
    }

    pub(super) fn subnet_in(&self, network: &str, zone: &str) -> Result<(String, &Net), Refusal> {
        let in_zone =
            |(_, net): &(String, &Net)| net.subnet.as_ref().is_some_and(|it| it.zone == zone);
        self.subnets(network).find(in_zone).ok_or_else(|| {
            Refusal::invalid(
                "network",
                format!("the network {network} has no subnet in {zone}"),
            )
        })
    }

    /// The lowest free address in this network's subnet of the zone. It is not taken yet. The search starts at
    /// `from`, if the caller knows that none is free below that.
    pub(super) fn free_seat(
        &self,
        network: &str,
        zone: &str,
        from: Option<Seat>,
    ) -> Result<Seat, Refusal> {
        self.whole_network(network)?;
        let (id, net) = self.subnet_in(network, zone)?;
        let (subnet, _) = self.account.networks.find(&id)?;
        let hosts = match (from, net.cidr.hosts().next_back()) {
            (Some(seat), Some(last)) => Ipv4AddrRange::new(seat.address, last),
            _ => net.cidr.hosts(),
        };
        let mut seats = hosts.map(|address| Seat { subnet, address });
        seats
            .find(|seat| !self.account.seats.contains(seat))
            .ok_or_else(|| {
                Refusal::new(
                    Code::QuotaExceeded,
                    format!("every address of the subnet {id}, {}, is in use", net.cidr),
                )
            })
    }

    fn check_room_for(&self, subnet: &Subnet, cidr: Ipv4Net) -> Result<(), Refusal> {
        let (_, network) = self.whole_network(&subnet.network)?;
        self.home_region().zone(Some(&subnet.zone))?;
        if !network.cidr.contains(&cidr) {
            return Err(Refusal::invalid(
                "cidr",
                format!("{cidr} is not within the network's {}", network.cidr),
            ));
        }
        let clashes = |(_, other): &(String, &Net)| {
            other.subnet.as_ref() == Some(subnet)
                || other.cidr.contains(&cidr)
                || cidr.contains(&other.cidr)
        };
        match self.subnets(&subnet.network).find(clashes) {
            Some((id, _)) => Err(Refusal::new(
                Code::InvalidState,
                format!("the subnet {id} has that zone, or those addresses"),
            )),
            None => Ok(()),
        }
    }

    pub(super) fn subnets(&self, network: &str) -> impl Iterator<Item = (String, &Net)> {
        let is_part = move |net: &Net| net.is_live && net.network() == Some(network);
        self.account
            .networks
            .rows()
            .filter(move |(_, net)| is_part(net))
    }
}
