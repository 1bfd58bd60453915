//! The project's targets, judged from the results.
//!
//! The host's speed drifts, so two systems are compared within each round, and the median of those
//! ratios is judged. A count is judged by the worst run.

use fakecloud_sdk::Operation::{ListInstances, ListLoadBalancers};

use super::results::{
    Measure, Phase, Results, Role, Run, Scenario, Summary, WholeMeasure, WholeRun,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bound {
    AtMost(f64),
    Under(f64),
}

pub struct Target {
    pub what: String,
    pub bound: Bound,
    /// `None` if the runs that it needs were not made.
    pub measured: Option<Summary>,
}

impl Target {
    pub fn is_met(&self) -> Option<bool> {
        self.measured.map(|measured| match self.bound {
            Bound::AtMost(limit) => measured.median <= limit,
            Bound::Under(limit) => measured.median < limit,
        })
    }
}

pub const TIME: Measure = |run| run.provision_seconds;
pub const MEMORY: Measure = |run| run.peak_mib;

pub fn targets(results: &Results) -> Vec<Target> {
    let mut targets = Vec::new();
    if !results.runs.is_empty() {
        targets.extend(of_machines(results));
    }
    if !results.whole_runs.is_empty() {
        targets.extend(of_whole_clusters(results));
    }
    targets
}

/// Acme's time over the floor's, round by round.
///
/// In the floor's run the driver makes the provider's writes, and takes its CPU from the API server.
/// That is no part of what the API server alone needs, so it comes off the floor's time.
fn over_floor(results: &Results) -> Option<Summary> {
    let [acme, floor] = [Role::Acme, Role::Floor].map(|role| results.first(Scenario::Fleet, role));
    let rounds = results.repeats(acme?).zip(results.repeats(floor?));
    Summary::of(rounds.map(|(acme, floor)| {
        let driver = |run: &Run| run.phases.provision.cpu_seconds.driver;
        let writing = (driver(floor) - driver(acme)).max(0.0) / results.host.cores as f64;
        TIME(acme) / (TIME(floor) - writing)
    }))
}

fn of_whole_clusters(results: &Results) -> Vec<Target> {
    let systems = results.whole_systems();
    let in_role = |role| systems.iter().filter(move |runs| runs[0].role == role);
    let limits: [(_, WholeMeasure, _); 3] = [
        ("time", WholeRun::seconds, 1.0),
        ("CPU", WholeRun::cpu_seconds, 0.2),
        ("peak memory", WholeRun::peak_mib, 0.2),
    ];
    let target = |(what, measure, limit): (&str, WholeMeasure, f64)| {
        let acme = in_role(Role::Acme).flatten();
        let ratios = in_role(Role::Peer).filter_map(|peer| {
            let rounds = acme.clone().zip(peer);
            Summary::of(rounds.map(|(acme, peer)| measure(acme) / measure(peer)))
        });
        Target {
            what: format!("Whole clusters: {what} ÷ the best peer's"),
            bound: Bound::AtMost(limit),
            measured: ratios.max_by(|a, b| a.median.total_cmp(&b.median)),
        }
    };
    limits.map(target).into()
}

fn of_machines(results: &Results) -> Vec<Target> {
    use Bound::{AtMost, Under};
    let acme = results.first(Scenario::Fleet, Role::Acme);
    let per_machine =
        |run: &Run, measure| results.summary(run, measure).median / f64::from(run.shape.machines);
    let mut targets = Vec::new();
    let mut add = |what: &str, bound, measured| {
        targets.push(Target {
            what: what.into(),
            bound,
            measured,
        })
    };

    add(
        "Time to provision all ÷ the floor's",
        AtMost(1.15),
        over_floor(results),
    );
    let against_peers: [(_, Measure, _); 3] = [
        ("Time to provision all", TIME, Under(1.0)),
        ("CPU", Run::cpu_seconds, AtMost(0.1)),
        ("Peak memory", MEMORY, AtMost(0.25)),
    ];
    for (what, measure, bound) in against_peers {
        let peer = results.best_peer(measure);
        let name = peer
            .map(|peer| format!(" ({})", peer.system))
            .unwrap_or_default();
        let ratio = acme.zip(peer).and_then(|(acme, peer)| {
            let rounds = results.repeats(acme).zip(results.repeats(peer));
            Summary::of(rounds.map(|(acme, peer)| measure(acme) / measure(peer)))
        });
        add(&format!("{what} ÷ the best peer's{name}"), bound, ratio);
    }

    let counts: [(_, Measure, _); 5] = [
        (
            "API writes to provision a machine",
            Run::writes_per_machine,
            AtMost(3.0),
        ),
        (
            "Events per machine",
            |run| run.per_machine(run.phases.provision.events() + run.phases.delete.events()),
            AtMost(1.0),
        ),
        ("Conflicts, % of writes", Run::conflict_percent, Under(1.0)),
        (
            "API writes at rest and after a restart",
            Run::idle_writes,
            AtMost(0.0),
        ),
        (
            "Cloud calls then, beyond one paged list each time",
            idle_cloud_calls,
            AtMost(0.0),
        ),
    ];
    for (what, measure, bound) in counts {
        add(
            what,
            bound,
            acme.map(|acme| Summary::exactly(results.summary(acme, measure).high)),
        );
    }
    let idle = results.first(Scenario::Idle, Role::Acme);
    add(
        "One machine on an idle system, p50 in ms",
        AtMost(100.0),
        idle.map(|run| Summary::exactly(run.p50_ms)),
    );

    for (scenario, absent) in [
        (Scenario::Large, "Ten times the machines"),
        (Scenario::Spread, "Many clusters"),
    ] {
        let scaled = results.first(scenario, Role::Acme);
        let shape = scaled.map_or(absent.into(), |run| run.shape.to_string());
        for (what, measure) in [
            ("time", TIME),
            ("CPU", Run::cpu_seconds),
            ("memory", MEMORY),
        ] {
            add(
                &format!("{shape}: {what} per machine ÷ the first table's"),
                AtMost(1.2),
                scaled.zip(acme).map(|(scaled, acme)| {
                    Summary::exactly(per_machine(scaled, measure) / per_machine(acme, measure))
                }),
            );
        }
    }
    targets
}

/// A search for one machine's instance is a list too, so pages are counted: each period lists the balancers once.
fn idle_cloud_calls(run: &Run) -> f64 {
    let pages = |items: u32| u64::from(items).div_ceil(fakecloud_sdk::limits::PAGE_ITEMS as u64);
    let extra = |phase: &Phase| {
        let calls = |operation| phase.cloud_calls.get(&operation).copied().unwrap_or(0);
        // A phase may begin or end in the middle of a period's lists.
        let periods = calls(ListLoadBalancers).div_ceil(pages(run.shape.clusters)) + 1;
        phase.cloud_calls_but_lists()
            + calls(ListInstances).saturating_sub(periods * pages(run.shape.machines))
    };
    (extra(&run.phases.rest) + extra(&run.phases.restart)) as f64
}
