//! The cloud as a value. Internal.
//!
//! It does no I/O and has no clock: each call is told the time, and the same seed and calls give the same verdicts.
//! The server runs it in real time, and the simulation in virtual time.

mod addresses;
mod balancers;
mod call;
mod catalogue;
mod faults;
mod groups;
mod guests;
mod inspect;
mod instances;
mod journal;
mod networks;
mod operations;
mod pipeline;
mod relations;
mod remains;
pub(crate) mod search;
mod table;
mod tags;

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use fakecloud_sdk::{
    ActiveFault, Actor, Fault, Group, Instance, Journal, LoadBalancer, Network, Operation,
};

pub use call::{Call, Caller, Delivery, Query, Refusal, Reply, Verdict};
pub use guests::{Boot, Guests};

use self::addresses::{Addresses, PUBLIC_ADDRESSES};
use self::balancers::Balancer;
use self::catalogue::Region;
use self::faults::Faults;
use self::groups::{Fleet, Roster};
use self::instances::{Launch, Machine};
use self::journal::Log;
use self::networks::{Net, Seat};
use self::operations::{Operations, Work};
use self::table::{Serial, Table, View};

/// How long the cloud has been running.
pub type Time = Duration;

#[derive(Clone, Debug)]
pub struct Config {
    pub seed: u64,
    /// Goes into every id. Each start of the cloud must have its own, so that ids never repeat.
    pub run: u64,
    /// The Unix time at which [`Time`] is zero.
    pub epoch: Duration,
    pub create_delay: Duration,
    /// With this, each client's create returns an operation that takes so long.
    pub operation_time: Option<Duration>,
    pub boot_time: Duration,
    pub terminate_time: Duration,
    /// How long a terminated resource stays listed, and its key known.
    pub retention: Duration,
    pub consistency_window: Duration,
    pub read_lag: Duration,
    /// Live instances for each account, and as many load balancers, networks and groups.
    pub quota: u32,
    /// Calls a second for each account.
    pub rate_limit: Option<u32>,
    /// Journal entries for each account.
    pub journal_size: usize,
    /// For all accounts together.
    pub public_addresses: u32,
    /// A new instance takes the lowest id of those that its account has had, and the cloud has forgotten.
    pub reuse_ids: bool,
    /// An operation that fails leaves a terminated resource with its request's name and tags.
    pub dead_on_failure: bool,
    /// A new instance stays stopped until it is started. A group starts its own members.
    pub create_in_steps: bool,
}

/// A cloud with no delays.
impl Default for Config {
    fn default() -> Self {
        Self {
            seed: 0,
            run: 0,
            epoch: Duration::ZERO,
            create_delay: Duration::ZERO,
            operation_time: None,
            boot_time: Duration::ZERO,
            terminate_time: Duration::ZERO,
            retention: Duration::from_secs(600),
            consistency_window: Duration::from_secs(2),
            read_lag: Duration::ZERO,
            quota: 20_000,
            rate_limit: None,
            journal_size: 10_000,
            public_addresses: PUBLIC_ADDRESSES,
            reuse_ids: false,
            dead_on_failure: false,
            create_in_steps: false,
        }
    }
}

pub struct Cloud<G = ()> {
    accounts: BTreeMap<Arc<str>, Account>,
    shared: Shared<G>,
}

struct Shared<G> {
    config: Config,
    guests: G,
    /// By due time, and then by the order in which they were set.
    timers: BTreeMap<(Time, u64), (Arc<str>, Timer)>,
    timers_set: u64,
    last_serial: Serial,
    addresses: Addresses,
    /// The groups that a quota or a lack of addresses keeps short, each with its account.
    awaiting_room: BTreeMap<Serial, Arc<str>>,
}

struct Account {
    id: Arc<str>,
    instances: Table<Machine>,
    balancers: Table<Balancer>,
    networks: Table<Net>,
    groups: Table<Fleet>,
    /// One for each row of `groups`.
    rosters: BTreeMap<Serial, Roster>,
    /// The addresses in subnets that live instances have.
    seats: BTreeSet<Seat>,
    operations: Operations,
    /// What instances that have not booted will boot from. User data is kept only here, and in groups' latest templates.
    launches: BTreeMap<Serial, Launch>,
    running_spot: BTreeSet<Serial>,
    /// Those of forgotten instances, if ids are reused.
    free_serials: BTreeSet<Serial>,
    faults: Faults,
    log: Log,
    /// When the rate limit's bucket will be full again.
    rested_at: Time,
}

enum Timer {
    Boot(Serial),
    End(Serial),
    /// No read can lag far enough to see the resource's older versions any more.
    Settle(Serial),
    Purge(Serial),
    /// A group has asked to be looked at.
    Tend(Serial),
    /// A group that awaits room may have some.
    Room(Serial),
    /// No read can lag far enough to see the member alive any more.
    ForgetMember {
        group: Serial,
        member: Serial,
    },
    Land(Box<Call>),
    Finish(Box<Work>),
    ForgetOperation {
        id: String,
        key: Option<String>,
    },
}

/// One account, at one moment.
pub(crate) struct Scope<'a, G> {
    now: Time,
    actor: Actor,
    account: &'a mut Account,
    shared: &'a mut Shared<G>,
    /// The region that the call names.
    region: Option<&'static Region>,
    /// The operation that faults may fire on. There is none for operators, nor for timers unless a group launches.
    exposed: Option<Operation>,
    fired: Vec<String>,
    changed: bool,
}

impl<G: Guests> Cloud<G> {
    pub fn new(config: Config, guests: G) -> Self {
        let shared = Shared {
            addresses: Addresses::new(config.public_addresses),
            config,
            guests,
            timers: BTreeMap::new(),
            timers_set: 0,
            last_serial: 0,
            awaiting_room: BTreeMap::new(),
        };
        Self {
            accounts: BTreeMap::new(),
            shared,
        }
    }

    /// Any effect is complete when this returns, whatever becomes of the reply. Time must not go back.
    pub fn call(&mut self, now: Time, caller: Caller<'_>, call: Call) -> Verdict {
        self.advance(now);
        let actor = if caller.operator {
            Actor::Operator
        } else {
            Actor::Client
        };
        self.scope(now, caller.account, actor)
            .serve(call, caller.expected_account)
    }

    /// Does all that is due, each thing at its own time.
    pub fn advance(&mut self, now: Time) {
        while let Some(first) = self
            .shared
            .timers
            .first_entry()
            .filter(|first| first.key().0 <= now)
        {
            let ((due, _), (account, timer)) = first.remove_entry();
            let mut scope = self.scope(due, &account, Actor::Cloud);
            match timer {
                Timer::Boot(serial) => scope.boot(serial),
                Timer::End(serial) => scope.end(serial, None),
                Timer::Settle(serial) => scope.settle(serial),
                Timer::Purge(serial) => scope.purge(serial),
                Timer::Tend(group) => scope.tend_if_due(group),
                Timer::Room(group) => scope.tend(group),
                Timer::ForgetMember { group, member } => {
                    if let Some(roster) = scope.account.rosters.get_mut(&group) {
                        roster.visible.remove(&member);
                    }
                }
                Timer::Land(call) => scope.land(*call),
                Timer::Finish(work) => scope.finish_operation(*work),
                Timer::ForgetOperation { id, key } => {
                    scope.account.operations.forget(&id, key.as_ref())
                }
            }
        }
    }

    /// When [`Self::advance`] next has something to do.
    pub fn next_due(&self) -> Option<Time> {
        self.shared
            .timers
            .first_key_value()
            .map(|((due, _), _)| *due)
    }

    pub fn add_fault(&mut self, account: &str, fault: Fault) -> Result<ActiveFault, Refusal> {
        self.scope(Time::ZERO, account, Actor::Operator)
            .account
            .faults
            .add(fault)
    }

    pub fn faults(&self, account: &str) -> Vec<ActiveFault> {
        self.accounts
            .get(account)
            .map(|account| account.faults.list())
            .unwrap_or_default()
    }

    pub fn remove_fault(&mut self, account: &str, id: &str) -> Result<ActiveFault, Refusal> {
        self.scope(Time::ZERO, account, Actor::Operator)
            .account
            .faults
            .remove(id)
    }

    pub fn clear_faults(&mut self, account: &str) {
        self.scope(Time::ZERO, account, Actor::Operator)
            .account
            .faults
            .clear();
    }

    /// One page of the entries after a sequence number.
    pub fn journal(&self, account: &str, after: u64) -> Journal {
        self.accounts
            .get(account)
            .map(|account| account.log.page(after))
            .unwrap_or_default()
    }

    /// The truth, as of the last call or advance.
    pub fn instances(&self, account: &str) -> impl Iterator<Item = Instance> {
        self.accounts
            .get(account)
            .into_iter()
            .flat_map(|account| account.instances.truth())
    }

    /// The truth, as of the last call or advance.
    pub fn load_balancers(&self, account: &str) -> impl Iterator<Item = LoadBalancer> {
        self.accounts
            .get(account)
            .into_iter()
            .flat_map(|account| account.balancers.truth())
    }

    /// The truth, as of the last call or advance.
    pub fn networks(&self, account: &str) -> impl Iterator<Item = Network> {
        self.accounts
            .get(account)
            .into_iter()
            .flat_map(|account| account.networks.truth())
    }

    /// The truth, as of the last call or advance.
    pub fn groups(&self, account: &str) -> impl Iterator<Item = Group> {
        self.accounts.get(account).into_iter().flat_map(|account| {
            account
                .groups
                .truth()
                .map(|group| account.add_members(group, View::TRUTH))
        })
    }

    pub fn guests(&mut self) -> &mut G {
        &mut self.shared.guests
    }

    /// An account as it is now, for calls that are never faulted or journaled.
    pub(crate) fn inspect(&mut self, account: &str) -> Scope<'_, G> {
        self.scope(Time::ZERO, account, Actor::Operator)
    }

    fn scope(&mut self, now: Time, account: &str, actor: Actor) -> Scope<'_, G> {
        let id = self
            .accounts
            .get_key_value(account)
            .map_or_else(|| account.into(), |(id, _)| id.clone());
        let account = self
            .accounts
            .entry(id)
            .or_insert_with_key(|id| Account::new(id.clone(), &self.shared.config));
        Scope {
            now,
            actor,
            account,
            shared: &mut self.shared,
            region: None,
            exposed: None,
            fired: Vec::new(),
            changed: false,
        }
    }
}

impl Account {
    fn new(id: Arc<str>, config: &Config) -> Self {
        Self {
            instances: Table::new(config.run),
            balancers: Table::new(config.run),
            networks: Table::new(config.run),
            groups: Table::new(config.run),
            rosters: BTreeMap::new(),
            seats: BTreeSet::new(),
            operations: Operations::default(),
            launches: BTreeMap::new(),
            running_spot: BTreeSet::new(),
            free_serials: BTreeSet::new(),
            // Its own dice, so that one account's calls do not change another's luck.
            faults: Faults::new(hash(&(config.seed, &id))),
            log: Log::new(config.journal_size),
            rested_at: Time::ZERO,
            id,
        }
    }
}

impl<G> Shared<G> {
    fn schedule(&mut self, due: Time, account: Arc<str>, timer: Timer) {
        self.timers_set += 1;
        self.timers.insert((due, self.timers_set), (account, timer));
    }
}

impl<G: Guests> Scope<'_, G> {
    fn schedule(&mut self, delay: Duration, timer: Timer) {
        let due = self.now.saturating_add(delay);
        self.shared.schedule(due, self.account.id.clone(), timer);
    }

    /// Where what the call creates goes.
    fn home_region(&self) -> &'static Region {
        self.region.unwrap_or(catalogue::DEFAULT_REGION)
    }

    fn next_serial(&mut self) -> Serial {
        self.shared.last_serial += 1;
        self.shared.last_serial
    }

    /// Follows every update of a resource.
    fn updated(&mut self, serial: Serial) {
        self.changed = true;
        self.schedule(self.shared.config.consistency_window, Timer::Settle(serial));
    }

    /// Follows the update that terminates a resource.
    fn retire(&mut self, serial: Serial) {
        let Config {
            retention,
            consistency_window,
            ..
        } = self.shared.config;
        self.schedule(retention.max(consistency_window), Timer::Purge(serial));
    }

    /// All resources draw on one series, so at most one table has the serial.
    fn settle(&mut self, serial: Serial) {
        let horizon = self
            .now
            .saturating_sub(self.shared.config.consistency_window);
        self.account.instances.settle(serial, horizon);
        self.account.balancers.settle(serial, horizon);
        self.account.networks.settle(serial, horizon);
        self.account.groups.settle(serial, horizon);
    }

    fn purge(&mut self, serial: Serial) {
        if self.account.instances.purge(serial) {
            self.shared
                .guests
                .forgotten(&self.account.instances.id(serial));
            if self.shared.config.reuse_ids {
                self.account.free_serials.insert(serial);
                self.drop_target(&self.account.instances.id(serial));
            }
        }
        self.account.balancers.purge(serial);
        self.account.networks.purge(serial);
        self.account.groups.purge(serial);
        self.account.rosters.remove(&serial);
    }
}

/// The same in every process, unlike a `HashMap`'s.
fn hash(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
