//! The way of a call: admission, its effect, what becomes of its reply, and the journal.

use std::time::Duration;

use fakecloud_sdk::{
    Account, Actor, Code, Effect, Group, Instance, Logs, Operation, Outcome, State,
};
use rand::seq::SliceRandom;

use super::catalogue::Region;
use super::journal::Note;
use super::table::View;
use super::{Call, Delivery, Guests, Refusal, Reply, Scope, Timer, Verdict, catalogue};

const AT_ONCE: Delivery = Delivery::After(Duration::ZERO);
const SECOND: Duration = Duration::from_secs(1);

impl<G: Guests> Scope<'_, G> {
    pub(super) fn serve(&mut self, call: Call, expected_account: Option<&str>) -> Verdict {
        let mut note = Note::of(&call);
        let operation = note.operation;
        self.exposed = (self.actor == Actor::Client).then_some(operation);
        let (result, mut delivery) = match self.admit(call, expected_account) {
            Ok(call) => {
                let result = self.accept(call);
                note.resource = note.resource.or_else(|| made(&result));
                self.answer(operation, result)
            }
            Err((refusal, delivery)) => (Err(refusal), delivery),
        };
        if let Delivery::After(delay) = &mut delivery
            && let Some(Effect::Latency { ms }) =
                self.draw(|effect| matches!(effect, Effect::Latency { .. }))
        {
            *delay = delay.saturating_add(Duration::from_millis(ms));
        }
        let (outcome, refusal) = match (delivery, &result) {
            (Delivery::Hang, _) => (Outcome::Hung, None),
            (Delivery::Drop, _) => (Outcome::Lost, None),
            (_, Ok(_)) => (Outcome::Ok, None),
            (_, Err(refusal)) => (Outcome::Error, Some(refusal)),
        };
        if self.actor == Actor::Client || operation.is_write() {
            self.record(note.ended(outcome, refusal));
        }
        Verdict {
            result,
            delivery,
            changed: self.changed,
        }
    }

    /// All that can stop a call before it has any effect.
    fn admit(
        &mut self,
        call: Call,
        expected_account: Option<&str>,
    ) -> Result<Call, (Refusal, Delivery)> {
        if self.draw(|effect| *effect == Effect::RevokeToken).is_some() {
            return Err((
                Refusal::new(Code::Unauthorized, "the token is revoked"),
                AT_ONCE,
            ));
        }
        Refusal::unless_account(&self.account.id, expected_account)
            .map_err(|refusal| (refusal, AT_ONCE))?;
        self.limit_rate().map_err(|refusal| (refusal, AT_ONCE))?;
        self.reclaim_spot();
        let stops = |effect: &Effect| {
            matches!(
                effect,
                Effect::Error { .. }
                    | Effect::Throttle { .. }
                    | Effect::Hang
                    | Effect::LandLate { .. }
            )
        };
        match self.draw(stops) {
            Some(Effect::Error { code }) => Err((injected(code), AT_ONCE)),
            Some(Effect::Throttle { seconds }) => {
                Err((throttled(Duration::from_secs(seconds)), AT_ONCE))
            }
            Some(Effect::Hang) => Err((injected(Code::Unavailable), Delivery::Hang)),
            Some(Effect::LandLate { ms }) => {
                self.schedule(Duration::from_millis(ms), Timer::Land(Box::new(call)));
                Err((
                    Refusal::new(
                        Code::Unavailable,
                        "the call timed out, and may still take effect",
                    ),
                    AT_ONCE,
                ))
            }
            _ => Ok(call),
        }
    }

    /// A bucket that holds one second's calls.
    fn limit_rate(&mut self) -> Result<(), Refusal> {
        let Some(rate) = self
            .shared
            .config
            .rate_limit
            .filter(|_| self.exposed.is_some())
        else {
            return Ok(());
        };
        let rested_at = self.account.rested_at.max(self.now) + SECOND / rate.max(1);
        if rested_at > self.now + SECOND {
            return Err(throttled(SECOND));
        }
        self.account.rested_at = rested_at;
        Ok(())
    }

    /// Carries the call out, or begins an operation that will.
    fn accept(&mut self, call: Call) -> Result<Reply, Refusal> {
        let time = self
            .shared
            .config
            .operation_time
            .filter(|_| self.actor == Actor::Client);
        match (time, call.unplaced()) {
            (
                Some(time),
                Call::CreateInstance { key, .. }
                | Call::CreateLoadBalancer { key, .. }
                | Call::CreateNetwork { key, .. }
                | Call::CreateGroup { key, .. },
            ) => {
                let key = key.clone();
                self.begin_operation(call, key, time)
            }
            _ => self.execute(call),
        }
    }

    pub(super) fn execute(&mut self, call: Call) -> Result<Reply, Refusal> {
        let call = match call {
            Call::InRegion(region, call) => {
                self.region = Some(catalogue::region(&region)?);
                *call
            }
            call => call,
        };
        if let Some(region) = self.visible_region() {
            self.check_region(&call, region)?;
        }
        let view = self.view();
        match call {
            Call::InRegion(..) => self.execute(call),
            Call::GetAccount => Ok(Reply::Account(self.describe_account())),
            Call::GetCatalogue => Ok(Reply::Catalogue(catalogue::catalogue(self.home_region()))),
            Call::CreateNetwork { key, request } => {
                self.create_network(key, request).map(Reply::Network)
            }
            Call::ListNetworks(query) => self
                .account
                .networks
                .list(&query, view)
                .map(Reply::Networks),
            Call::DeleteNetwork(id) => self.delete_network(&id).map(Reply::Network),
            Call::GetOperation(id) => self.account.operations.get(&id).map(Reply::Operation),
            Call::CreateInstance { key, request } => {
                self.create_instance(key, request).map(Reply::Instance)
            }
            Call::GetInstance(id) => self.account.instances.get(&id, view).map(Reply::Instance),
            Call::ListInstances(query) => self
                .account
                .instances
                .list(&query, view)
                .map(Reply::Instances),
            Call::StopInstance(id) => self.switch(&id, State::Stopped).map(Reply::Instance),
            Call::StartInstance(id) => self.switch(&id, State::Running).map(Reply::Instance),
            Call::TerminateInstance(id) => self.terminate(&id).map(Reply::Instance),
            Call::UpdateTags(id, change) => self.update_tags(&id, change).map(Reply::Instance),
            Call::GetLogs(id) => {
                let instance = self.account.instances.get(
                    &id,
                    View {
                        lag: Duration::ZERO,
                        ..view
                    },
                )?;
                Ok(Reply::Logs(Logs {
                    lines: self.shared.guests.logs(&instance),
                }))
            }
            Call::CreateLoadBalancer { key, request } => {
                self.create_balancer(key, request).map(Reply::LoadBalancer)
            }
            Call::GetLoadBalancer(id) => self
                .account
                .balancers
                .get(&id, view)
                .map(Reply::LoadBalancer),
            Call::ListLoadBalancers(query) => self
                .account
                .balancers
                .list(&query, view)
                .map(Reply::LoadBalancers),
            Call::DeleteLoadBalancer(id) => self.delete_balancer(&id).map(Reply::LoadBalancer),
            Call::Register { balancer, instance } => {
                self.register(&balancer, &instance).map(Reply::LoadBalancer)
            }
            Call::Deregister { balancer, instance } => self
                .deregister(&balancer, &instance)
                .map(Reply::LoadBalancer),
            Call::CreateGroup { key, request } => self.create_group(key, request).map(Reply::Group),
            Call::GetGroup(id) => {
                let group = self.account.groups.get(&id, view)?;
                Ok(Reply::Group(self.account.add_members(group, view)))
            }
            Call::ListGroups(query) => {
                let mut page = self.account.groups.list(&query, view)?;
                let complete = |group| self.account.add_members(group, view);
                page.items = page.items.into_iter().map(complete).collect();
                Ok(Reply::Groups(page))
            }
            Call::ResizeGroup(id, size) => self.resize_group(&id, size).map(Reply::Group),
            Call::SetGroupTemplate(id, template) => {
                self.set_group_template(&id, template).map(Reply::Group)
            }
            Call::PruneGroupVersions(id) => self.prune_group_versions(&id).map(Reply::Group),
            Call::UpdateGroupTags(id, change) => {
                self.update_group_tags(&id, change).map(Reply::Group)
            }
            Call::RemoveMember { group, instance } => {
                self.remove_member(&group, &instance).map(Reply::Group)
            }
            Call::DeleteGroup(id) => self.delete_group(&id).map(Reply::Group),
            Call::Malformed(_, refusal) => Err(refusal),
        }
    }

    fn describe_account(&self) -> Account {
        let config = &self.shared.config;
        let ms = |time: Duration| time.as_nanos().div_ceil(1_000_000) as u64;
        Account {
            id: self.account.id.to_string(),
            consistency_window_ms: ms(config.consistency_window),
            instance_quota: config.quota,
            longest_operation_ms: config.operation_time.map_or(0, ms),
        }
    }

    /// An operator who names no region sees them all.
    fn visible_region(&self) -> Option<&'static Region> {
        self.region
            .or((self.actor == Actor::Client).then_some(catalogue::DEFAULT_REGION))
    }

    /// Writes see the truth, but only that of their own region.
    fn check_region(&self, call: &Call, region: &Region) -> Result<(), Refusal> {
        if let Call::Register { balancer, .. } | Call::Deregister { balancer, .. } = call {
            self.account.balancers.check_region(balancer, region)?;
        }
        if let Call::RemoveMember { group, .. } = call {
            self.account.groups.check_region(group, region)?;
        }
        let Some(id) = call.subject().1 else {
            return Ok(());
        };
        self.account.instances.check_region(id, region)?;
        self.account.balancers.check_region(id, region)?;
        self.account.groups.check_region(id, region)?;
        self.account.networks.check_region(id, region)
    }

    fn view(&mut self) -> View {
        let mut lag = if self.exposed.is_some() {
            self.shared.config.read_lag
        } else {
            Duration::ZERO
        };
        if let Some(Effect::Lag { ms }) = self.draw(|effect| matches!(effect, Effect::Lag { .. })) {
            lag = lag.max(Duration::from_millis(ms));
        }
        View {
            now: self.now,
            lag: lag.min(self.shared.config.consistency_window),
            region: self.visible_region(),
        }
    }

    /// All that can happen to a reply once the effect is done.
    fn answer(
        &mut self,
        operation: Operation,
        mut result: Result<Reply, Refusal>,
    ) -> (Result<Reply, Refusal>, Delivery) {
        match &mut result {
            Ok(Reply::Instance(instance)) => self.distort(std::slice::from_mut(instance)),
            Ok(Reply::Instances(page)) if !page.items.is_empty() => self.distort(&mut page.items),
            Ok(Reply::Group(group)) => self.distort_members(std::slice::from_mut(group)),
            Ok(Reply::Groups(page)) => self.distort_members(&mut page.items),
            _ => {}
        }
        let created = result.is_ok()
            && matches!(
                operation,
                Operation::CreateInstance
                    | Operation::CreateLoadBalancer
                    | Operation::CreateNetwork
                    | Operation::CreateGroup
            );
        let on_time = if created {
            Delivery::After(self.shared.config.create_delay)
        } else {
            AT_ONCE
        };
        match self.draw(|effect| {
            matches!(
                effect,
                Effect::ErrorAfter { .. } | Effect::LoseReply | Effect::HangAfter
            )
        }) {
            Some(Effect::ErrorAfter { code }) => (Err(injected(code)), on_time),
            Some(Effect::LoseReply) => (result, Delivery::Drop),
            Some(Effect::HangAfter) => (result, Delivery::Hang),
            _ => (result, on_time),
        }
    }

    fn distort(&mut self, shown: &mut [Instance]) {
        if self
            .draw(|effect| *effect == Effect::ShuffleAddresses)
            .is_some()
        {
            shown
                .iter_mut()
                .for_each(|instance| instance.addresses.shuffle(&mut self.account.faults.dice));
        }
        if self.draw(|effect| *effect == Effect::ForeignTags).is_some() {
            shown
                .iter_mut()
                .for_each(|instance| self.add_foreign_tag(instance));
        }
        self.show_unknown_state(shown.iter_mut().map(|it| (&it.id, &mut it.state)));
    }

    fn distort_members(&mut self, shown: &mut [Group]) {
        let members = shown.iter_mut().flat_map(|group| &mut group.members);
        self.show_unknown_state(members.map(|it| (&it.id, &mut it.state)));
    }

    /// The `unknown-state` fault, for the instances in a reply: the id and the state of each.
    fn show_unknown_state<'a>(&mut self, shown: impl Iterator<Item = (&'a String, &'a mut State)>) {
        let running: Vec<_> = shown
            .filter(|(_, state)| **state == State::Running)
            .collect();
        let hits = |effect: &Effect, id: &String| match effect {
            Effect::UnknownState { instance } => instance.as_ref().is_none_or(|it| it == id),
            _ => false,
        };
        if let Some(effect) = self.draw(|effect| running.iter().any(|(id, _)| hits(effect, id))) {
            for (_, state) in running.into_iter().filter(|(id, _)| hits(&effect, id)) {
                *state = State::Other("migrating".into());
            }
        }
    }

    /// The second half of the `land-late` fault.
    pub(super) fn land(&mut self, call: Call) {
        let mut note = Note::of(&call);
        self.actor = Actor::Client;
        let result = self.accept(call);
        note.resource = note.resource.or_else(|| made(&result));
        self.record(note.ended(Outcome::Landed, result.as_ref().err()));
    }

    /// Journals a fault's change as the cloud's own, and not as that of the call in progress.
    pub(super) fn as_cloud(
        &mut self,
        note: Note,
        fault: &Effect,
        change: impl FnOnce(&mut Scope<'_, G>),
    ) {
        let mut cloud = self.cloud_itself();
        cloud.fired.push(fault.name().to_owned());
        change(&mut cloud);
        cloud.record(note);
    }

    /// The same account and moment, with the cloud as the actor.
    pub(super) fn cloud_itself(&mut self) -> Scope<'_, G> {
        Scope {
            now: self.now,
            actor: Actor::Cloud,
            account: self.account,
            shared: self.shared,
            region: None,
            exposed: None,
            fired: Vec::new(),
            changed: false,
        }
    }

    pub(super) fn draw(&mut self, relevant: impl Fn(&Effect) -> bool) -> Option<Effect> {
        let effect = self.account.faults.draw(self.exposed?, relevant)?;
        self.fired.push(effect.name().to_owned());
        Some(effect)
    }
}

/// The id of what a create has answered with.
pub(super) fn made(result: &Result<Reply, Refusal>) -> Option<String> {
    match result {
        Ok(Reply::Instance(instance)) => Some(instance.id.clone()),
        Ok(Reply::LoadBalancer(balancer)) => Some(balancer.id.clone()),
        Ok(Reply::Network(network)) => Some(network.id.clone()),
        Ok(Reply::Group(group)) => Some(group.id.clone()),
        Ok(Reply::Begun { operation }) => Some(operation.id.clone()),
        _ => None,
    }
}

fn injected(code: Code) -> Refusal {
    match code {
        Code::RateLimited => throttled(SECOND),
        _ => Refusal::new(code, "a fault is set for this call"),
    }
}

fn throttled(wait: Duration) -> Refusal {
    Refusal {
        retry_after: Some(wait),
        ..Refusal::new(Code::RateLimited, "the account is making too many calls")
    }
}
