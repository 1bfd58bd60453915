//! An instance group's life, as callers steer it.
//!
//! A group's row does not hold its members. A read takes them from the instances' own history, at the same moment
//! as the row. So it is one snapshot, and a member's change costs the same in a group of any size.

mod roster;
mod template;
mod tend;

use std::collections::BTreeMap;
use std::sync::Arc;

use fakecloud_sdk::{
    Code, CreateGroup, Group, LaunchTemplate, Member, State, TemplateVersion, UpdateTags, limits,
};

use self::roster::Backoff;
pub use self::roster::Roster;
pub use self::template::{Membership, Template, member_name};
use super::catalogue::{self, Region};
use super::table::{Claim, Resource, Serial, View};
use super::tags::{self, Packed};
use super::{Account, Guests, Refusal, Scope};

/// What a member adds to the weight of a page.
const MEMBER_WEIGHT: usize = 16;

/// One version of a group.
#[derive(Clone)]
pub struct Fleet {
    name: Arc<str>,
    state: State,
    desired_size: u32,
    protect_members: bool,
    latest: Arc<TemplateVersion>,
    /// How many versions of the template have been set, and not pruned.
    kept_versions: usize,
    shortfall: Option<String>,
    region: &'static Region,
    network: Option<Arc<str>>,
    tags: Packed,
}

impl Fleet {
    pub fn remains(request: &CreateGroup, region: &'static Region) -> Result<Self, Refusal> {
        Ok(Self {
            state: State::Terminated,
            network: None,
            ..check(request.clone(), region)?.0
        })
    }
}

impl Resource for Fleet {
    const PREFIX: &str = "grp";
    const NOUN: &str = "group";
    type Wire = Group;

    fn name(&self) -> &str {
        &self.name
    }

    fn network(&self) -> Option<&str> {
        self.network.as_deref()
    }

    fn tags(&self) -> &Packed {
        &self.tags
    }

    fn is_live(&self) -> bool {
        self.state != State::Terminated
    }

    fn region(&self) -> &'static Region {
        self.region
    }

    fn weight(&self) -> usize {
        self.tags.size()
            + self.latest.description.len()
            + self.desired_size as usize * MEMBER_WEIGHT
    }

    /// [`Account::add_members`] completes it.
    fn to_wire(&self, id: String) -> Group {
        let mut wire = Group::default();
        wire.id = id;
        wire.name = self.name.to_string();
        wire.state = self.state.clone();
        wire.region = self.region.name.into();
        wire.network = self.network().map(Into::into);
        wire.desired_size = self.desired_size;
        wire.protect_members = self.protect_members;
        wire.versions = vec![TemplateVersion::clone(&self.latest)];
        wire.kept_versions = self.kept_versions;
        wire.shortfall = self.shortfall.clone();
        wire.tags = self.tags.unpack();
        wire
    }
}

impl Account {
    /// Adds the members that the view shows, and the older versions that they use.
    pub(super) fn add_members(&self, mut group: Group, view: View) -> Group {
        let roster = self
            .groups
            .serial(&group.id)
            .and_then(|serial| self.rosters.get(&serial));
        let Some(roster) = roster else {
            return group;
        };
        let mut used = BTreeMap::new();
        for &serial in &roster.visible {
            if let Some(machine) = self.instances.seen(serial, view)
                && machine.is_live()
                && let Some(Membership { version, .. }) = &machine.shape.membership
            {
                let mut member = Member::default();
                member.id = self.instances.id(serial);
                member.state = machine.state.clone();
                member.zone = machine.shape.zone.into();
                member.version = version.version;
                group.members.push(member);
                used.insert(version.version, &**version);
            }
        }
        let older = used
            .into_values()
            .filter(|version| !group.versions.contains(version));
        group.versions = older.chain(&group.versions).cloned().collect();
        group
    }
}

/// Checks all of a create that does not depend on what the account has.
pub fn check(request: CreateGroup, region: &'static Region) -> Result<(Fleet, Template), Refusal> {
    catalogue::check_name(&request.name)?;
    tags::check(&request.tags)?;
    check_size(request.desired_size)?;
    let template = Template::new(request.template, region, 1)?;
    let fleet = Fleet {
        name: request.name.into(),
        state: State::Running,
        desired_size: request.desired_size,
        protect_members: request.protect_members,
        latest: template.version.clone(),
        kept_versions: 1,
        shortfall: None,
        region,
        network: request.network.map(Arc::from),
        tags: Packed::new(&request.tags),
    };
    Ok((fleet, template))
}

fn check_size(size: u32) -> Result<(), Refusal> {
    if size > limits::GROUP_SIZE {
        let message = format!(
            "a group has at most {} members, not {size}",
            limits::GROUP_SIZE
        );
        return Err(Refusal::invalid("desiredSize", message));
    }
    Ok(())
}

type Answer = Result<Group, Refusal>;

impl<G: Guests> Scope<'_, G> {
    pub(super) fn create_group(&mut self, key: Option<String>, request: CreateGroup) -> Answer {
        let claim = Claim::new(key, &request)?;
        if let Some(serial) = self.account.groups.replay(&claim)? {
            return self.group_reply(serial);
        }
        let (fleet, template) = check(request, self.home_region())?;
        if let Some(id) = &fleet.network {
            self.whole_network(id)?;
        }
        self.check_subnets(&fleet, &template)?;
        self.account.groups.check_quota(self.shared.config.quota)?;
        let serial = self.next_serial();
        self.account.groups.insert(self.now, serial, claim, fleet);
        self.account.rosters.insert(serial, Roster::new(template));
        self.changed = true;
        self.tend(serial);
        self.group_reply(serial)
    }

    pub(super) fn resize_group(&mut self, id: &str, desired_size: u32) -> Answer {
        let (serial, fleet) = self.running_group(id)?;
        check_size(desired_size)?;
        if desired_size != fleet.desired_size {
            self.put_fleet(
                serial,
                Fleet {
                    desired_size,
                    ..fleet
                },
            );
            self.tend(serial);
        }
        self.group_reply(serial)
    }

    pub(super) fn set_group_template(&mut self, id: &str, request: LaunchTemplate) -> Answer {
        let (serial, fleet) = self.running_group(id)?;
        let template = Template::new(request, fleet.region, fleet.latest.version + 1)?;
        self.check_subnets(&fleet, &template)?;
        if let Some(roster) = self.account.rosters.get_mut(&serial)
            && roster.template.hash != template.hash
        {
            if fleet.kept_versions >= limits::TEMPLATE_VERSIONS {
                let most = limits::TEMPLATE_VERSIONS;
                let message =
                    format!("a group keeps at most {most} versions of its template; prune them");
                return Err(Refusal::new(Code::QuotaExceeded, message));
            }
            let kept_versions = fleet.kept_versions + 1;
            let latest = template.version.clone();
            roster.template = template;
            // The new template may be the cure for failed boots.
            roster.backoff = Backoff::default();
            self.put_fleet(
                serial,
                Fleet {
                    latest,
                    kept_versions,
                    ..fleet
                },
            );
            self.tend(serial);
        }
        self.group_reply(serial)
    }

    pub(super) fn prune_group_versions(&mut self, id: &str) -> Answer {
        let (serial, fleet) = self.running_group(id)?;
        let kept_versions = self.group_reply(serial)?.versions.len();
        if kept_versions != fleet.kept_versions {
            self.put_fleet(
                serial,
                Fleet {
                    kept_versions,
                    ..fleet
                },
            );
        }
        self.group_reply(serial)
    }

    pub(super) fn update_group_tags(&mut self, id: &str, change: UpdateTags) -> Answer {
        let (serial, fleet) = self.running_group(id)?;
        let tags = fleet.tags.updated(change)?;
        if tags != fleet.tags {
            self.put_fleet(serial, Fleet { tags, ..fleet });
        }
        self.group_reply(serial)
    }

    pub(super) fn remove_member(&mut self, id: &str, instance: &str) -> Answer {
        let (serial, _) = self.account.groups.find(id)?;
        // An instance that is no longer listed may have been a member, and a repeat must still succeed.
        if let Ok((member, machine)) = self.account.instances.find(instance)
            && machine.is_live()
        {
            if machine.group() != Some(serial) {
                let message = format!("the instance {instance} is not a member of the group {id}");
                return Err(Refusal::invalid("instance", message));
            }
            self.begin_to_end(member);
            self.tend(serial);
        }
        self.group_reply(serial)
    }

    pub(super) fn delete_group(&mut self, id: &str) -> Answer {
        let (serial, fleet) = self.account.groups.find(id)?;
        if fleet.state == State::Running {
            self.put_fleet(
                serial,
                Fleet {
                    state: State::Terminating,
                    shortfall: None,
                    ..fleet
                },
            );
            self.tend(serial);
        }
        self.group_reply(serial)
    }

    fn check_subnets(&self, fleet: &Fleet, template: &Template) -> Result<(), Refusal> {
        if let Some(network) = &fleet.network {
            for zone in &template.zones {
                self.subnet_in(network, zone)?;
            }
        }
        Ok(())
    }

    fn running_group(&self, id: &str) -> Result<(Serial, Fleet), Refusal> {
        let (serial, fleet) = self.account.groups.find(id)?;
        if fleet.state != State::Running {
            return Err(Refusal::new(
                Code::InvalidState,
                format!("the group {id} is {}", fleet.state),
            ));
        }
        Ok((serial, fleet))
    }

    fn roster(&self, group: Serial) -> Option<&Roster> {
        self.account.rosters.get(&group)
    }

    fn group_reply(&self, serial: Serial) -> Answer {
        let group = self.account.groups.reply(serial)?;
        Ok(self.account.add_members(group, View::TRUTH))
    }

    fn put_fleet(&mut self, serial: Serial, fleet: Fleet) {
        self.account.groups.update(self.now, serial, fleet);
        self.updated(serial);
    }
}
