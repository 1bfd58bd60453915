//! What a group does by itself: it launches and ends members until it has as many as it should.

use std::collections::BTreeMap;
use std::time::Duration;

use fakecloud_sdk::{Code, Operation, Outcome, State};

use super::Fleet;
use super::roster::Seniority;
use crate::model::instances::Machine;
use crate::model::journal::Note;
use crate::model::networks::Seat;
use crate::model::table::{Claim, Serial};
use crate::model::{Guests, Refusal, Scope, Timer};

/// Nothing tells a group that a zone has capacity again, so it asks this often.
const CAPACITY_RETRY: Duration = Duration::from_secs(1);
const FAILING_BOOTS: &str = "members fail to boot, so the group waits before it launches more";

impl<G: Guests> Scope<'_, G> {
    pub(in crate::model) fn tend(&mut self, group: Serial) {
        let Some(fleet) = self.account.groups.present(group).cloned() else {
            return;
        };
        match fleet.state {
            State::Running => {
                if !fleet.protect_members {
                    self.shrink(group, fleet.desired_size as usize);
                }
                let shortfall = self.grow(group, &fleet);
                if shortfall != fleet.shortfall {
                    self.put_fleet(group, Fleet { shortfall, ..fleet });
                }
            }
            State::Terminating => {
                self.shrink(group, 0);
                if self.roster(group).is_some_and(|roster| roster.live == 0) {
                    self.put_fleet(
                        group,
                        Fleet {
                            state: State::Terminated,
                            ..fleet
                        },
                    );
                    self.retire(group);
                }
            }
            _ => {}
        }
    }

    fn shrink(&mut self, group: Serial, size: usize) {
        while let Some(roster) = self.roster(group)
            && roster.size() > size
            && let Some(member) = roster.next_to_go()
        {
            let id = self.account.instances.id(member);
            let mut cloud = self.cloud_itself();
            cloud.begin_to_end(member);
            cloud.record(Note::about(Operation::TerminateInstance, id));
        }
    }

    /// Gives the group's shortfall.
    fn grow(&mut self, group: Serial, fleet: &Fleet) -> Option<String> {
        let roster = self.account.rosters.get_mut(&group)?;
        let missing = (fleet.desired_size as usize).saturating_sub(roster.size());
        if missing == 0 {
            // Replacements that are still pending may fail as well, so the shortfall stands until one boots.
            let is_pending = |member| self.account.launches.contains_key(&member);
            if roster.backoff.is_failing() && roster.staying().any(is_pending) {
                return Some(FAILING_BOOTS.into());
            }
            roster.backoff.recovered();
            return None;
        }
        let wait = roster.backoff.until.saturating_sub(self.now);
        if !wait.is_zero() {
            self.tend_after(wait, group);
            return Some(FAILING_BOOTS.into());
        }
        let refusals = self.launch_members(group, fleet, missing);
        for refusal in &refusals {
            if refusal.code == Code::QuotaExceeded {
                self.shared
                    .awaiting_room
                    .insert(group, self.account.id.clone());
            } else {
                self.tend_after(CAPACITY_RETRY, group);
            }
        }
        match refusals.into_iter().next() {
            Some(refusal) => {
                // The group keeps trying, so only a new cause is worth an entry.
                if fleet.shortfall.as_ref() != Some(&refusal.message) {
                    let id = self.account.groups.id(group);
                    let note = Note::about(Operation::CreateInstance, id);
                    self.cloud_itself()
                        .record(note.ended(Outcome::Error, Some(&refusal)));
                }
                Some(refusal.message)
            }
            None => self
                .roster(group)?
                .backoff
                .is_failing()
                .then(|| FAILING_BOOTS.into()),
        }
    }

    /// Each goes to the emptiest zone that takes it. If some are left over, gives every zone's refusal, in an order
    /// that is always the same.
    fn launch_members(&mut self, group: Serial, fleet: &Fleet, mut missing: usize) -> Vec<Refusal> {
        let mut refusals = BTreeMap::new();
        // Without these, each launch would search its subnet from the start.
        let mut last_seats: BTreeMap<&str, Seat> = BTreeMap::new();
        while missing > 0
            && let Some(roster) = self.roster(group)
        {
            let open = roster
                .template
                .zones
                .iter()
                .filter(|zone| !refusals.contains_key(*zone));
            let Some(&zone) = open.min_by_key(|zone| roster.size_in(zone)) else {
                return refusals.into_values().collect();
            };
            let mut order = roster.template.order(group, zone);
            order.shape.network = fleet.network.clone();
            let mut cloud = self.cloud_itself();
            cloud.region = Some(fleet.region);
            // The faults of a launch fire on a member's too, whoever has set the size.
            cloud.exposed = Some(Operation::CreateInstance);
            match cloud.launch(Claim::default(), order, last_seats.get(zone).copied()) {
                Ok(member) => {
                    let id = cloud.account.instances.id(member);
                    cloud.record(Note::about(Operation::CreateInstance, id));
                    if let Some(seat) = self
                        .account
                        .instances
                        .present(member)
                        .and_then(|it| it.seat)
                    {
                        last_seats.insert(zone, seat);
                    }
                    missing -= 1;
                }
                Err(refusal) => {
                    refusals.insert(zone, refusal);
                }
            }
        }
        Vec::new()
    }

    /// Tells an instance's group, if it has one, of the state that the instance is about to have. `before` is
    /// `None` for a new one.
    pub(in crate::model) fn tell_group(
        &mut self,
        serial: Serial,
        before: Option<State>,
        machine: &Machine,
    ) {
        let Some(membership) = &machine.shape.membership else {
            return;
        };
        let group = membership.group;
        let Some(roster) = self.account.rosters.get_mut(&group) else {
            return;
        };
        let zone = machine.shape.zone;
        let member = Seniority {
            version: membership.version.version,
            serial,
        };
        match (before, &machine.state) {
            (None, _) => return roster.join(zone, member),
            (Some(before), after) if before == *after => return,
            (Some(State::Pending), State::Running) => roster.backoff.recovered(),
            (_, State::Terminating) => roster.leave(zone, member),
            (before, State::Terminated) => {
                roster.leave(zone, member);
                roster.live -= 1;
                // Only a failed boot skips `terminating` on the way from `pending`.
                if before == Some(State::Pending) {
                    roster.backoff.failed(self.now);
                }
                let window = self.shared.config.consistency_window;
                self.schedule(
                    window,
                    Timer::ForgetMember {
                        group,
                        member: serial,
                    },
                );
            }
            _ => return,
        }
        self.tend_after(Duration::ZERO, group);
    }

    /// An instance has ended. Addresses are shared, so groups of any account may have room now.
    pub(in crate::model) fn offer_room(&mut self) {
        for (group, account) in std::mem::take(&mut self.shared.awaiting_room) {
            self.shared.schedule(self.now, account, Timer::Room(group));
        }
    }

    /// Only the earliest request is kept. That is enough, since each look asks again for any later one that it needs.
    fn tend_after(&mut self, delay: Duration, group: Serial) {
        let due = self.now.saturating_add(delay);
        if let Some(roster) = self.account.rosters.get_mut(&group)
            && roster.due.is_none_or(|earlier| due < earlier)
        {
            roster.due = Some(due);
            self.schedule(delay, Timer::Tend(group));
        }
    }

    pub(in crate::model) fn tend_if_due(&mut self, group: Serial) {
        if let Some(roster) = self.account.rosters.get_mut(&group)
            && roster.due.take_if(|due| *due <= self.now).is_some()
        {
            self.tend(group);
        }
    }
}
