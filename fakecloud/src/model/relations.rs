//! Which resource is in which.

use schemars::JsonSchema;
use serde::Serialize;

use super::Account;
use super::groups::Fleet;
use super::instances::Machine;
use super::table::{Resource, Serial};

/// What a link to a resource or an operation needs.
#[derive(Serialize, JsonSchema)]
pub struct Named {
    id: String,
    /// Such as `load balancer`.
    kind: &'static str,
    pub name: String,
}

/// The inside of a live network, or of one of its subnets.
pub struct Inside<'a> {
    account: &'a Account,
    network: &'a str,
    zone: Option<&'a str>,
}

impl Inside<'_> {
    pub fn has_instance(&self, machine: &Machine) -> bool {
        self.has_in_zones(machine, &[machine.shape.zone])
    }

    /// A subnet has the groups that may launch into it.
    pub fn has_group(&self, serial: Serial, fleet: &Fleet) -> bool {
        let roster = self.account.rosters.get(&serial);
        roster.is_some_and(|roster| self.has_in_zones(fleet, &roster.template.zones))
    }

    /// For a load balancer or a subnet, which only a whole network has.
    pub fn has(&self, resource: &impl Resource) -> bool {
        self.has_in_zones(resource, &[])
    }

    fn has_in_zones(&self, resource: &impl Resource, zones: &[&str]) -> bool {
        resource.network() == Some(self.network)
            && self.zone.is_none_or(|zone| zones.contains(&zone))
    }
}

impl Account {
    pub(super) fn inside<'a>(&'a self, id: &'a str) -> Option<Inside<'a>> {
        let net = self.networks.by_id(id).filter(|net| net.is_live())?;
        Some(Inside {
            account: self,
            network: net.network().unwrap_or(id),
            zone: net.subnet.as_ref().map(|subnet| &*subnet.zone),
        })
    }

    /// One thing that keeps this network or subnet from being deleted, in words.
    pub(super) fn occupant(&self, network: &str) -> Option<String> {
        let inside = self.inside(network)?;
        let id = (self
            .groups
            .first_live(|serial, it| inside.has_group(serial, it)))
        .or_else(|| self.instances.first_live(|_, it| inside.has_instance(it)))
        .or_else(|| self.networks.first_live(|_, it| inside.has(it)))
        .or_else(|| self.balancers.first_live(|_, it| inside.has(it)))?;
        let Named { id, kind, name } = self.named(&id)?;
        Some(format!("the {kind} {id}, named {name}"))
    }

    /// The ids of the group, the subnet and the network that a resource is in.
    pub(super) fn holders(&self, id: &str) -> Vec<String> {
        let mut holders = Vec::new();
        if let Some(machine) = self.instances.by_id(id) {
            holders.extend(machine.group().map(|group| self.groups.id(group)));
            holders.extend(machine.seat.map(|seat| self.networks.id(seat.subnet)));
        }
        let network = (self.instances.by_id(id).and_then(Resource::network))
            .or_else(|| self.groups.by_id(id)?.network())
            .or_else(|| self.balancers.by_id(id)?.network())
            .or_else(|| self.networks.by_id(id)?.network());
        holders.extend(network.map(Into::into));
        holders
    }

    /// Leaves out what is no longer listed.
    pub(super) fn all_named(&self, ids: &[String]) -> Vec<Named> {
        ids.iter().filter_map(|id| self.named(id)).collect()
    }

    pub(super) fn named(&self, id: &str) -> Option<Named> {
        fn of<R: Resource>(resource: &R) -> (&'static str, &str) {
            (R::NOUN, resource.name())
        }
        let (kind, name) = (self.instances.by_id(id).map(of))
            .or_else(|| self.groups.by_id(id).map(of))
            .or_else(|| self.balancers.by_id(id).map(of))
            .or_else(|| match self.networks.by_id(id)? {
                net if net.subnet.is_some() => Some(("subnet", net.name())),
                net => Some(of(net)),
            })
            .or_else(|| Some(("operation", &*self.operations.by_id.get(id)?.name)))?;
        Some(Named {
            id: id.into(),
            kind,
            name: name.into(),
        })
    }
}
