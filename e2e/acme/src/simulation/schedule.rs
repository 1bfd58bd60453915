//! What a seed stands for.

use std::fmt;
use std::time::Duration;

use fakecloud_sdk::{Code, Effect, Fault, Operation};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};

use super::store::Kind;

pub type Dice = Xoshiro256PlusPlus;

pub const CLOUD_TIMEOUT: Duration = Duration::from_secs(10);
pub const SYNC_PERIOD: Duration = Duration::from_secs(30);
/// How long a cloud that reuses ids remembers what has ended. An id can change hands between two periodic lists.
pub const SHORT_RETENTION: Duration = Duration::from_secs(15);
/// The longest that a watch is held back.
pub const STALEST_MS: u64 = 8000;
/// Past the deadline for a call to the cloud, and within that for a request to the API server.
pub const LONGEST_STALL_MS: u64 = 14_000;
/// The manager lists a pool anew before each step only if it has fewer members than this.
pub const LARGE_POOL: u32 = 21;
/// Machines are named `m0` and so on, and a name can be used again.
pub const SLOTS: usize = 3;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Schedule {
    /// Also decides each request's latency, and so how tasks interleave.
    pub seed: u64,
    pub setup: Setup,
    /// Each comes so many milliseconds after the one before.
    pub events: Vec<(u64, Event)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Setup {
    pub boot_ms: u64,
    pub terminate_ms: u64,
    pub read_lag_ms: u64,
    /// The cluster has an `identityRef`.
    pub secret: bool,
    /// The Cluster has an endpoint of its own from the start.
    pub own_endpoint: bool,
    /// Another management cluster has a load balancer in the account, for a Cluster of the same name.
    pub namesake: bool,
    /// The cluster has a network of its own.
    pub network: bool,
    /// Creates return operations that take this long.
    pub operation_ms: Option<u64>,
    /// These three are the cloud's switches of the same names.
    pub reuse_ids: bool,
    pub create_in_steps: bool,
    pub dead_on_failure: bool,
    pub pool: Option<PoolSetup>,
}

/// One that makes no sense when its time comes does nothing, so any part of a schedule is a schedule too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    // Users.
    Add(usize, Variant),
    Delete(usize),
    /// Its Machine and bootstrap data go first.
    ForceDelete(usize),
    DeleteNamespace,
    GiveBootstrapData(usize),
    EditTags(usize),
    /// With them goes its launch record.
    LoseAnnotations(usize),
    Pause(bool),
    /// As `clusterctl move` does it, with this gap between its stages.
    Move {
        gap_ms: u64,
    },
    /// Puts another account's token in the Secret, or puts ours back.
    SwapToken(bool),
    /// Its Machine is deleted, and core begins to drain the Node. With `Delete`, that is a foreground deletion.
    Drain(usize),
    /// Core has finished that.
    Drained(usize),
    /// A schedule has at most one of these: the others do nothing.
    Rework(Rework),
    Pool(PoolEvent),

    // The cloud, and its operator.
    Fault(Fault),
    ClearFaults,
    Stop(usize),
    Start(usize),
    Terminate(usize),
    /// A policy takes every tag off its instance.
    StripTags(usize),
    /// Somebody else launches an instance: with no mark, or with another management cluster's for this name.
    Stranger(Option<usize>),
    DeleteBalancer,
    RestartCloud,

    // The manager, and its links.
    Trap(Trap),
    Crash,
    /// It is started again with the address of another cloud that takes the same tokens, or with the right one.
    Astray(bool),
    /// A second manager works for a while, as a leader that has lost its lease does.
    Overlap {
        ms: u64,
    },
    CutWatches,
    HoldWatch {
        kind: Kind,
        ms: u64,
    },

    /// No seed makes this: the cloud breaks its promise, to show that the checks can fail.
    IgnoreIdempotencyKeys,
}

/// What the pool is at the start.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PoolSetup {
    pub replicas: u32,
    pub surge: u32,
    pub unavailable: u32,
}

/// A number picks one of the members, whichever there are at the time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum PoolEvent {
    // Users, and Cluster API's other controllers.
    Scale(u32),
    /// Hands the size to an autoscaler at the cloud, which sets this one.
    Autoscale(u32),
    NewTemplate,
    /// Names an image that does not exist, or takes that back.
    BadTemplate(bool),
    RotateBootstrapToken,
    DeleteMachine(usize),
    MarkToGoFirst(usize),
    /// A MachineHealthCheck asks that it be replaced.
    Condemn(usize),
    Delete,
    /// The garbage collector deletes the members' objects too, each in its own time.
    DeleteInForeground,
    DeleteAcmeMachine(usize),
    /// Puts a tag in the template, and writes out a default.
    Retag,
    /// A ResourceQuota allows the members so many AcmeMachines.
    Quota(Option<usize>),

    // The cloud's operator.
    TerminateMember(usize),
    DeleteGroup,
}

/// What a user does to the AcmeCluster of a cluster that is running.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Rework {
    /// Removes it by force, and makes it again with no record and no endpoint.
    Recreate,
    /// Points `identityRef` to a new Secret of the same account. Once that is held, the old token is revoked.
    NewSecret,
    /// Annotates it as managed by another system.
    HandOver,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Variant {
    Worker,
    ControlPlane,
    Spot,
    NoBootstrapData,
    BadImage,
    /// Its providerID names an instance that somebody made by hand.
    Foreign,
    /// Another machine's YAML, with its annotations and finalizers, under a new name.
    CopyOf {
        slot: usize,
        provider_id: bool,
    },
}

/// Spares `skip` of the managers' requests of one sort, and hits the next.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trap {
    pub on: Request,
    pub skip: u32,
    pub mishap: Mishap,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Request {
    ApiRead,
    ApiWrite,
    CloudRead,
    CloudWrite,
}

/// "Before" and "after" the request's effect.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Mishap {
    CrashBefore,
    CrashAfter,
    Reject,
    LoseReply,
    StallBefore { ms: u64 },
    StallAfter { ms: u64 },
}

impl Schedule {
    pub fn new(seed: u64) -> Self {
        let dice = &mut Dice::seed_from_u64(seed);
        let mut setup = Setup {
            boot_ms: pick(dice, [0, 0, 300, 2500]),
            terminate_ms: pick(dice, [0, 0, 700]),
            read_lag_ms: pick(dice, [0, 0, 400, 2000, 2000]),
            secret: dice.random_bool(0.35),
            own_endpoint: dice.random_bool(0.05),
            namesake: dice.random_bool(0.25),
            network: dice.random_bool(0.2),
            operation_ms: dice
                .random_bool(0.25)
                .then(|| pick(dice, [20, 20, 600, 15_000])),
            reuse_ids: dice.random_bool(0.25),
            create_in_steps: dice.random_bool(0.25),
            dead_on_failure: dice.random_bool(0.5),
            pool: None,
        };
        if seed % 4 == 3 {
            setup.pool = Some(PoolSetup {
                replicas: pick(dice, [0, 1, 2, 3, 3, 4]),
                surge: pick(dice, [0, 1, 1, 2]),
                unavailable: pick(dice, [0, 0, 1, 2]),
            });
            let mut events = life_of_pool(dice);
            if dice.random_bool(0.25) {
                events.splice(..0, growth_and_return(dice));
            }
            add_hardships(dice, setup, &mut events);
            return Self {
                seed,
                setup,
                events,
            };
        }
        // Few names, so that events meet.
        let slots = pick(dice, [1, 1, 2, 2, SLOTS]);
        let first = Event::Add(0, pick(dice, [Variant::Worker, Variant::ControlPlane]));
        let mut events: Vec<_> = (0..dice.random_range(2..=9))
            .map(|_| (wait(dice), event(dice, slots)))
            .collect();
        match dice.random_bool(0.5) {
            true => drop(events.splice(..0, race(dice, first))),
            false => events.insert(dice.random_range(0..3), (wait(dice), first)),
        }
        if setup.reuse_ids && dice.random_bool(0.6) {
            events.splice(..0, change_of_hands(dice));
        }
        if dice.random_bool(0.15) {
            events.splice(..0, control_plane_roll(dice));
        }
        if dice.random_bool(0.1) {
            events.splice(..0, foreground_deletion(dice));
        }
        add_hardships(dice, setup, &mut events);
        Self {
            seed,
            setup,
            events,
        }
    }

    /// Each differs from this one in one way.
    pub fn simpler(&self) -> Vec<Self> {
        let mut simpler = Vec::new();
        let mut change = |edit: &dyn Fn(&mut Self)| {
            let mut next = self.clone();
            edit(&mut next);
            simpler
                .extend((next.setup != self.setup || next.events != self.events).then_some(next));
        };
        for index in 0..self.events.len() {
            change(&|it| drop(it.events.remove(index)));
            // Again, with the later events still at their times.
            change(&|it| {
                let (wait, _) = it.events.remove(index);
                it.events
                    .get_mut(index)
                    .into_iter()
                    .for_each(|next| next.0 += wait);
            });
        }
        change(&|it| it.setup.boot_ms = 0);
        change(&|it| it.setup.terminate_ms = 0);
        change(&|it| it.setup.read_lag_ms = 0);
        change(&|it| it.setup.secret = false);
        change(&|it| it.setup.own_endpoint = false);
        change(&|it| it.setup.namesake = false);
        change(&|it| it.setup.network = false);
        change(&|it| it.setup.operation_ms = None);
        change(&|it| it.setup.reuse_ids = false);
        change(&|it| it.setup.create_in_steps = false);
        change(&|it| it.setup.dead_on_failure = false);
        (0..self.events.len()).for_each(|index| change(&|it| it.events[index].0 = 0));
        simpler
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "  {:?}", self.setup)?;
        self.events
            .iter()
            .try_for_each(|(wait, event)| writeln!(f, "  +{wait:>5} ms  {event:?}"))
    }
}

fn pick<T: Clone, const N: usize>(dice: &mut Dice, choices: [T; N]) -> T {
    choices[dice.random_range(0..N)].clone()
}

/// Mostly within a reconcile or two, where the races are.
fn wait(dice: &mut Dice) -> u64 {
    let longest = pick(dice, [0, 30, 30, 200, 200, 200, 1500, 1500, 4000, 15_000]);
    dice.random_range(0..=longest)
}

/// A launch that goes wrong, and what happens while it is in doubt. Chance alone would seldom line these up.
fn race(dice: &mut Dice, add: Event) -> [(u64, Event); 4] {
    let last_moment = CLOUD_TIMEOUT.as_millis() as u64 - 30;
    let late = |ms| {
        Event::Fault(
            Fault::new(Effect::LandLate { ms })
                .on(Operation::CreateInstance)
                .times(3),
        )
    };
    let stall = |on| {
        Event::Trap(Trap {
            on,
            skip: 0,
            mishap: Mishap::StallBefore { ms: last_moment },
        })
    };
    let wrongs = [
        late(last_moment),
        late(dice.random_range(0..last_moment)),
        stall(Request::CloudWrite),
    ];
    let wrong = if dice.random_bool(0.5) {
        pick(dice, wrongs)
    } else {
        Event::Trap(trap(dice))
    };
    let overlap = Event::Overlap {
        ms: dice.random_range(200..20_000),
    };
    let (delete, moving) = (Event::Delete(0), Event::Move { gap_ms: 20 });
    let upsets = [
        delete.clone(),
        delete,
        Event::DeleteNamespace,
        Event::Crash,
        overlap.clone(),
        overlap,
        moving,
        Event::RestartCloud,
        Event::LoseAnnotations(0),
    ];
    let mut upset = || (dice.random_range(0..250), pick(dice, upsets.clone()));
    [(200, wrong), (0, add), upset(), upset()]
}

/// An instance ends behind its machine's back, and its id goes to another before the next periodic list.
fn change_of_hands(dice: &mut Dice) -> [(u64, Event); 4] {
    let role = pick(dice, [Variant::Worker, Variant::ControlPlane]);
    let heirs = [
        Event::Stranger(None),
        Event::Stranger(Some(2)),
        Event::Add(1, role),
    ];
    let forgotten = SHORT_RETENTION.as_millis() as u64 + 1000;
    [
        (0, Event::Add(2, role)),
        (5000, Event::Terminate(2)),
        (forgotten, pick(dice, heirs)),
        (
            wait(dice),
            pick(dice, [Event::EditTags(2), Event::Delete(2)]),
        ),
    ]
}

/// Two control-plane machines, and what befalls a cluster that has them.
fn control_plane_roll(dice: &mut Dice) -> [(u64, Event); 4] {
    let add = |slot| Event::Add(slot, Variant::ControlPlane);
    let upsets = [
        Event::Drain(1),
        Event::Drain(1),
        Event::Drain(2),
        Event::Stop(2),
        rework(dice),
    ];
    [
        (0, add(1)),
        (wait(dice), add(2)),
        (3000, pick(dice, upsets.clone())),
        (wait(dice), pick(dice, upsets)),
    ]
}

/// Both of a machine's objects are deleted at once, and the drain ends later.
fn foreground_deletion(dice: &mut Dice) -> [(u64, Event); 5] {
    let role = pick(dice, [Variant::Worker, Variant::ControlPlane]);
    let hold = Event::HoldWatch {
        kind: Kind::Machine,
        ms: pick(dice, [0, 2000]),
    };
    [
        (0, Event::Add(1, role)),
        (4000, hold),
        (0, Event::Drain(1)),
        (pick(dice, [0, 30]), Event::Delete(1)),
        (wait(dice), Event::Drained(1)),
    ]
}

/// A pool grows, beyond one batch or a quota, and shrinks again, perhaps into a pause.
fn growth_and_return(dice: &mut Dice) -> [(u64, Event); 4] {
    let (size, quota) = pick(
        dice,
        [
            (LARGE_POOL + 3, None),
            (8, Some(3)),
            (8, Some(3)),
            (8, Some(5)),
        ],
    );
    [
        (pick(dice, [0, 5000]), Event::Pool(PoolEvent::Quota(quota))),
        (0, Event::Pool(PoolEvent::Scale(size))),
        (
            pick(dice, [300, 6000, 20_000]),
            Event::Pool(PoolEvent::Scale(dice.random_range(0..=3))),
        ),
        (
            dice.random_range(0..300),
            Event::Pause(dice.random_bool(0.3)),
        ),
    ]
}

/// What befalls a pool, between the mishaps that any cluster has.
fn life_of_pool(dice: &mut Dice) -> Vec<(u64, Event)> {
    let mut events: Vec<_> = (0..dice.random_range(3..=14))
        .map(|_| {
            let event = match dice.random_range(0..20) {
                0..9 => Event::Pool(pool_event(dice)),
                9..10 => Event::HoldWatch {
                    kind: pick(dice, [Kind::AcmeMachinePool, Kind::MachinePool]),
                    ms: dice.random_range(50..=STALEST_MS),
                },
                10..12 => Event::Trap(trap(dice)),
                _ => event(dice, 1),
            };
            (wait(dice), event)
        })
        .collect();
    // Most pools have members that work by the time that anything happens to them.
    if dice.random_bool(0.6) {
        events[0].0 += 8000;
    }
    events
}

/// Adds what any schedule may have: operations that fail, and a time at the other cloud.
fn add_hardships(dice: &mut Dice, setup: Setup, events: &mut Vec<(u64, Event)>) {
    if dice.random_bool(0.15) {
        let from = dice.random_range(1..=events.len());
        let to = events.len().min(from + dice.random_range(0..3));
        // Mostly for longer than an absence takes to be final.
        let time = pick(dice, [2000, 20_000, 35_000]);
        events.insert(to, (time, Event::Astray(false)));
        events.insert(from, (wait(dice), Event::Astray(true)));
    }
    if setup.operation_ms.is_some() && dice.random_bool(0.5) {
        let failure = Fault::new(Effect::FailOperation)
            .after(dice.random_range(0..3))
            .times(2);
        events.insert(0, (0, Event::Fault(failure)));
    }
    events.push((wait(dice), Event::ClearFaults));
}

fn pool_event(dice: &mut Dice) -> PoolEvent {
    let (size, member) = (dice.random_range(0..=5), dice.random_range(0..5));
    match dice.random_range(0..49) {
        0..10 => PoolEvent::Scale(size),
        10..12 => PoolEvent::Autoscale(size),
        12..21 => PoolEvent::NewTemplate,
        21..23 => PoolEvent::BadTemplate(true),
        23..26 => PoolEvent::RotateBootstrapToken,
        26..29 => PoolEvent::DeleteMachine(member),
        29..30 => PoolEvent::MarkToGoFirst(member),
        30..32 => PoolEvent::Condemn(member),
        32..34 => PoolEvent::Delete,
        34..36 | 40..42 => PoolEvent::DeleteInForeground,
        36..39 => PoolEvent::TerminateMember(member),
        39..40 => PoolEvent::DeleteGroup,
        42..45 => PoolEvent::DeleteAcmeMachine(member),
        45..47 => PoolEvent::Retag,
        _ => PoolEvent::Quota(Some(member)),
    }
}

fn rework(dice: &mut Dice) -> Event {
    use Rework::{HandOver, NewSecret, Recreate};
    Event::Rework(pick(
        dice,
        [Recreate, Recreate, NewSecret, NewSecret, HandOver],
    ))
}

fn event(dice: &mut Dice, slots: usize) -> Event {
    let slot = dice.random_range(0..slots);
    match dice.random_range(0..110) {
        0..12 => Event::Add(slot, variant(dice, slots)),
        12..20 => Event::Delete(slot),
        20..22 => Event::ForceDelete(slot),
        22..23 => Event::DeleteNamespace,
        23..24 => Event::GiveBootstrapData(slot),
        24..27 => Event::EditTags(slot),
        27..30 => Event::LoseAnnotations(slot),
        30..33 => Event::Pause(dice.random_bool(0.6)),
        33..36 => Event::Move {
            gap_ms: pick(dice, [0, 20, 500]),
        },
        36..38 => Event::SwapToken(dice.random_bool(0.7)),
        38..56 => Event::Fault(fault(dice)),
        56..57 => Event::ClearFaults,
        57..59 => Event::Stop(slot),
        59..60 => Event::Start(slot),
        60..62 => Event::Terminate(slot),
        62..63 => Event::DeleteBalancer,
        63..66 => Event::RestartCloud,
        66..85 => Event::Trap(trap(dice)),
        85..88 => Event::Crash,
        88..93 => Event::Overlap {
            ms: dice.random_range(200..20_000),
        },
        93..95 => Event::Drain(slot),
        95..96 => Event::StripTags(slot),
        96..101 => rework(dice),
        101..103 => Event::CutWatches,
        _ => Event::HoldWatch {
            kind: pick(dice, Kind::USED),
            ms: dice.random_range(50..=STALEST_MS),
        },
    }
}

fn variant(dice: &mut Dice, slots: usize) -> Variant {
    use Variant::*;
    let slot = dice.random_range(0..slots);
    let [copy, twin] = [false, true].map(|provider_id| CopyOf { slot, provider_id });
    pick(
        dice,
        [
            Worker,
            Worker,
            ControlPlane,
            ControlPlane,
            Spot,
            NoBootstrapData,
            BadImage,
            Foreign,
            copy,
            twin,
        ],
    )
}

fn trap(dice: &mut Dice) -> Trap {
    use {Mishap::*, Request::*};
    let ms = dice.random_range(50..LONGEST_STALL_MS);
    Trap {
        on: pick(
            dice,
            [
                ApiRead, ApiWrite, ApiWrite, CloudRead, CloudWrite, CloudWrite,
            ],
        ),
        skip: pick(dice, [0, 0, 0, 1, 1, 2, 3, 5]),
        mishap: pick(
            dice,
            [
                CrashBefore,
                CrashAfter,
                Reject,
                LoseReply,
                StallBefore { ms },
                StallAfter { ms },
            ],
        ),
    }
}

fn fault(dice: &mut Dice) -> Fault {
    let code = pick(dice, [Code::Internal, Code::Unavailable]);
    let ms = dice.random_range(50..CLOUD_TIMEOUT.as_millis() as u64);
    // A create lands within the manager's deadline or never: that is the cloud's side of the bargain.
    let late = Effect::LandLate { ms };
    let throttle = Effect::Throttle {
        seconds: dice.random_range(0..5),
    };
    let failures = [
        Effect::Error { code },
        Effect::ErrorAfter { code },
        Effect::LoseReply,
        Effect::Hang,
        Effect::HangAfter,
        Effect::Latency { ms },
        throttle,
        late.clone(),
        late,
    ];
    let oddities = [
        Effect::Lag { ms },
        Effect::Lag { ms },
        Effect::ShuffleAddresses,
        Effect::ForeignTags,
        Effect::NoCapacity { zone: None },
        Effect::FailBoot,
        Effect::ReclaimSpot { instance: None },
        Effect::RevokeToken,
        Effect::UnknownState { instance: None },
    ];
    let fault = match dice.random_range(0..3) {
        0 => Fault::new(pick(dice, failures)).on(Operation::CreateInstance),
        1 => Fault::new(pick(dice, failures)),
        _ => Fault::new(pick(dice, oddities)),
    };
    match dice.random_range(0..4) {
        0 => fault.with_probability(0.5),
        1 => fault.after(dice.random_range(1..4)).times(1),
        _ => fault.times(dice.random_range(1..4)),
    }
}
