//! An instance's life.

use std::net::Ipv4Addr;
use std::sync::Arc;

use fakecloud_sdk::{
    Address, AddressKind, Code, CreateInstance, Effect, Instance, Operation, State, UpdateTags,
    UserData,
};

use super::addresses::Lease;
use super::catalogue::{Region, Shape};
use super::groups::member_name;
use super::journal::Note;
use super::networks::Seat;
use super::table::{Claim, Resource, Serial};
use super::tags::{self, Packed};
use super::{Boot, Guests, Refusal, Scope, Time, Timer};

/// One version of an instance.
#[derive(Clone)]
pub struct Machine {
    pub shape: Arc<Shape>,
    pub state: State,
    /// Another instance may have these once this one is terminated.
    lease: Lease,
    /// In a subnet, this is its private address.
    pub seat: Option<Seat>,
    /// When it was first started.
    started: Option<Time>,
    reason: Option<&'static str>,
    tags: Packed,
}

/// A request for an instance, once it has been checked.
#[derive(Clone)]
pub struct Order {
    pub shape: Shape,
    tags: Packed,
    kubernetes_version: Option<String>,
    user_data: Arc<UserData>,
}

impl Order {
    pub fn new(shape: Shape, request: CreateInstance) -> Self {
        Self {
            shape,
            tags: Packed::new(&request.tags),
            kubernetes_version: request.kubernetes_version,
            user_data: Arc::new(request.user_data),
        }
    }
}

/// What a pending instance is about to do.
pub enum Launch {
    Boot {
        kubernetes_version: Option<String>,
        user_data: Arc<UserData>,
    },
    Fail,
}

impl Machine {
    pub fn remains(request: &CreateInstance, region: &'static Region) -> Result<Self, Refusal> {
        let shape = Shape {
            network: None,
            ..Shape::of(request, region)?
        };
        Ok(Self {
            shape: Arc::new(shape),
            state: State::Terminated,
            lease: Lease::NONE,
            seat: None,
            started: None,
            reason: Some("its create failed"),
            tags: Packed::new(&request.tags),
        })
    }

    pub fn group(&self) -> Option<Serial> {
        self.shape.membership.as_ref().map(|it| it.group)
    }

    pub fn addresses(&self) -> impl Iterator<Item = (AddressKind, Ipv4Addr)> {
        let private = self.seat.map_or(self.lease.private, |seat| seat.address);
        let public = self.lease.public.map(|it| (AddressKind::Public, it));
        let all = std::iter::once((AddressKind::Private, private)).chain(public);
        all.filter(|_| self.is_live())
    }

    /// Refuses what makes no sense once an instance is on its way out.
    pub fn check_usable(&self, id: &str) -> Result<(), Refusal> {
        if self.is_leaving() {
            return Err(self.wrong_state(id));
        }
        Ok(())
    }

    fn is_leaving(&self) -> bool {
        matches!(self.state, State::Terminating | State::Terminated)
    }

    fn wrong_state(&self, id: &str) -> Refusal {
        Refusal::new(
            Code::InvalidState,
            format!("the instance {id} is {}", self.state),
        )
    }
}

impl Resource for Machine {
    const PREFIX: &str = "i";
    const NOUN: &str = "instance";
    type Wire = Instance;

    fn name(&self) -> &str {
        &self.shape.name
    }

    fn network(&self) -> Option<&str> {
        self.shape.network.as_deref()
    }

    fn tags(&self) -> &Packed {
        &self.tags
    }

    fn is_live(&self) -> bool {
        self.state != State::Terminated
    }

    fn region(&self) -> &'static Region {
        self.shape.region
    }

    fn to_wire(&self, id: String) -> Instance {
        let address = |(kind, address): (_, Ipv4Addr)| Address {
            kind,
            address: address.to_string(),
        };
        Instance {
            id,
            name: self.shape.name.to_string(),
            state: self.state.clone(),
            state_reason: self.reason.map(str::to_owned),
            never_started: self.state == State::Stopped && self.started.is_none(),
            region: self.region().name.into(),
            network: self.network().map(Into::into),
            zone: self.shape.zone.into(),
            instance_type: self.shape.instance_type.name.into(),
            image: self.shape.image.into(),
            disk_gib: self.shape.disk_gib,
            spot: self.shape.spot,
            addresses: self.addresses().map(address).collect(),
            tags: self.tags.unpack(),
        }
    }
}

impl<G: Guests> Scope<'_, G> {
    pub(super) fn create_instance(
        &mut self,
        key: Option<String>,
        request: CreateInstance,
    ) -> Result<Instance, Refusal> {
        let claim = Claim::new(key, &request)?;
        if let Some(serial) = self.account.instances.replay(&claim)? {
            return self.account.instances.reply(serial);
        }
        let shape = Shape::of(&request, self.home_region())?;
        let serial = self.launch(claim, Order::new(shape, request), None)?;
        self.account.instances.reply(serial)
    }

    /// `last_seat` is where the search for an address in the subnet may start.
    pub(super) fn launch(
        &mut self,
        claim: Claim,
        order: Order,
        last_seat: Option<Seat>,
    ) -> Result<Serial, Refusal> {
        let Order {
            mut shape,
            tags,
            kubernetes_version,
            user_data,
        } = order;
        self.account
            .instances
            .check_quota(self.shared.config.quota)?;
        let here = |zone: &Option<String>| zone.as_ref().is_none_or(|zone| zone == shape.zone);
        if self
            .draw(|effect| matches!(effect, Effect::NoCapacity { zone } if here(zone)))
            .is_some()
        {
            return Err(Refusal::new(
                Code::ZoneOutOfCapacity,
                format!("{} has no capacity for now", shape.zone),
            ));
        }
        let seat = match &shape.network {
            Some(network) => Some(self.free_seat(network, shape.zone, last_seat)?),
            None => None,
        };
        let lease = self.shared.addresses.lease(shape.public_ip)?;
        self.account.seats.extend(seat);
        let launch = match self.draw(|effect| *effect == Effect::FailBoot) {
            Some(_) => Launch::Fail,
            None => Launch::Boot {
                kubernetes_version,
                user_data,
            },
        };
        let serial = self.next_instance_serial();
        let starts = !self.shared.config.create_in_steps || shape.membership.is_some();
        if shape.membership.is_some() {
            shape.name = member_name(&shape.name, serial);
        }
        let machine = Machine {
            shape: Arc::new(shape),
            state: if starts {
                State::Pending
            } else {
                State::Stopped
            },
            lease,
            seat,
            started: starts.then_some(self.now),
            reason: None,
            tags: tags.clone(),
        };
        self.tell_group(serial, None, &machine);
        self.account
            .instances
            .insert(self.now, serial, claim, machine);
        self.account.launches.insert(serial, launch);
        self.changed = true;
        let has = |(key, value): (&String, &String)| tags.has(key, value);
        let holds =
            |effect: &Effect| matches!(effect, Effect::HoldBoot { tags } if tags.iter().all(has));
        if self.draw(holds).is_some() {
            self.shared.guests.hold(&self.account.instances.id(serial));
        }
        if starts {
            self.begin_to_boot(serial);
        }
        Ok(serial)
    }

    pub(super) fn next_instance_serial(&mut self) -> Serial {
        let free = self.account.free_serials.pop_first();
        free.unwrap_or_else(|| self.next_serial())
    }

    fn begin_to_boot(&mut self, serial: Serial) {
        match self.shared.config.boot_time {
            time if time.is_zero() => self.boot(serial),
            time => self.schedule(time, Timer::Boot(serial)),
        }
    }

    pub(super) fn boot(&mut self, serial: Serial) {
        // The timer may be that of an earlier instance with this id.
        let is_due =
            |started: Time| self.now.saturating_sub(started) >= self.shared.config.boot_time;
        let Some(machine) = self
            .machine(serial)
            .filter(|it| it.started.is_some_and(is_due))
        else {
            return;
        };
        let Some(launch) = self.account.launches.remove(&serial) else {
            return;
        };
        let Launch::Boot {
            kubernetes_version,
            user_data,
        } = launch
        else {
            return self.strike(serial, &Effect::FailBoot, "the instance failed to boot");
        };
        let machine = Machine {
            state: State::Running,
            ..machine
        };
        let instance = machine.to_wire(self.account.instances.id(serial));
        let instance_type = machine.shape.instance_type.to_wire();
        self.put_machine(serial, machine);
        self.shared.guests.booted(Boot {
            account: &self.account.id,
            instance,
            instance_type,
            kubernetes_version,
            user_data,
        });
    }

    /// Stops or starts it, at once. Only a first start takes the time of a boot.
    pub(super) fn switch(&mut self, id: &str, state: State) -> Result<Instance, Refusal> {
        let (serial, machine) = self.account.instances.find(id)?;
        match (&machine.state, &state) {
            (State::Running, State::Stopped) => self.shared.guests.stopped(id),
            (State::Stopped, State::Running) if machine.started.is_none() => {
                let (state, started) = (State::Pending, Some(self.now));
                self.put_machine(
                    serial,
                    Machine {
                        state,
                        started,
                        ..machine
                    },
                );
                self.begin_to_boot(serial);
                return self.account.instances.reply(serial);
            }
            (State::Stopped, State::Running) => self.shared.guests.started(id),
            (State::Stopped, State::Stopped)
            | (State::Pending | State::Running, State::Running) => {
                return self.account.instances.reply(serial);
            }
            _ => return Err(machine.wrong_state(id)),
        }
        self.put_machine(serial, Machine { state, ..machine });
        self.account.instances.reply(serial)
    }

    pub(super) fn terminate(&mut self, id: &str) -> Result<Instance, Refusal> {
        let (serial, _) = self.account.instances.find(id)?;
        self.begin_to_end(serial);
        self.account.instances.reply(serial)
    }

    /// Does nothing to an instance that is on its way out already.
    pub(super) fn begin_to_end(&mut self, serial: Serial) {
        if let Some(machine) = self.machine(serial)
            && !machine.is_leaving()
        {
            self.account.launches.remove(&serial);
            self.put_machine(
                serial,
                Machine {
                    state: State::Terminating,
                    ..machine
                },
            );
            match self.shared.config.terminate_time {
                time if time.is_zero() => self.end(serial, None),
                time => self.schedule(time, Timer::End(serial)),
            }
        }
    }

    pub(super) fn end(&mut self, serial: Serial, reason: Option<&'static str>) {
        let Some(machine) = self.machine(serial) else {
            return;
        };
        self.shared.addresses.release(machine.lease);
        if let Some(seat) = &machine.seat {
            self.account.seats.remove(seat);
        }
        self.put_machine(
            serial,
            Machine {
                state: State::Terminated,
                reason,
                ..machine
            },
        );
        self.retire(serial);
        self.offer_room();
        self.shared.guests.ended(&self.account.instances.id(serial));
    }

    pub(super) fn update_tags(
        &mut self,
        id: &str,
        change: UpdateTags,
    ) -> Result<Instance, Refusal> {
        let (serial, machine) = self.account.instances.find(id)?;
        machine.check_usable(id)?;
        let tags = machine.tags.updated(change)?;
        if tags != machine.tags {
            self.put_machine(serial, Machine { tags, ..machine });
        }
        self.account.instances.reply(serial)
    }

    /// The `reclaim-spot` fault. It fires only when there is an instance to take.
    pub(super) fn reclaim_spot(&mut self) {
        let Some(operation) = self.exposed else {
            return;
        };
        let (instances, running) = (&self.account.instances, &self.account.running_spot);
        let victim = |effect: &Effect| match effect {
            Effect::ReclaimSpot { instance: None } => running.first().copied(),
            Effect::ReclaimSpot { instance: Some(id) } => {
                running.get(&instances.find(id).ok()?.0).copied()
            }
            _ => None,
        };
        let Some(effect) = self
            .account
            .faults
            .draw(operation, |effect| victim(effect).is_some())
        else {
            return;
        };
        if let Some(serial) = victim(&effect) {
            self.strike(serial, &effect, "the cloud reclaimed its spot capacity");
        }
    }

    /// The `foreign-tags` fault.
    pub(super) fn add_foreign_tag(&mut self, shown: &mut Instance) {
        let (key, value) = tags::FOREIGN;
        shown.tags.insert(key.into(), value.into());
        let Ok((serial, machine)) = self.account.instances.find(&shown.id) else {
            return;
        };
        if !machine.tags.has(key, value) {
            let mut tags = machine.tags.unpack();
            tags.insert(key.into(), value.into());
            let machine = Machine {
                tags: Packed::new(&tags),
                ..machine
            };
            let note = Note::about(Operation::UpdateTags, shown.id.clone());
            self.as_cloud(note, &Effect::ForeignTags, |cloud| {
                cloud.put_machine(serial, machine)
            });
        }
    }

    fn strike(&mut self, serial: Serial, effect: &Effect, reason: &'static str) {
        let id = self.account.instances.id(serial);
        let mut note = Note::about(Operation::TerminateInstance, id);
        note.cause = Some(reason.into());
        self.as_cloud(note, effect, |cloud| cloud.end(serial, Some(reason)));
    }

    fn machine(&self, serial: Serial) -> Option<Machine> {
        self.account.instances.present(serial).cloned()
    }

    fn put_machine(&mut self, serial: Serial, machine: Machine) {
        if machine.shape.spot && machine.state == State::Running {
            self.account.running_spot.insert(serial);
        } else {
            self.account.running_spot.remove(&serial);
        }
        let before = self.account.instances.present(serial);
        self.tell_group(serial, before.map(|it| it.state.clone()), &machine);
        self.account.instances.update(self.now, serial, machine);
        self.updated(serial);
    }
}
