//! The project's targets, judged from the results. Times, CPU and memory go by the median; counts by the worst run.

use fakecloud_sdk::Operation::{ListInstances, ListLoadBalancers};

use super::results::{Measure, Phase, Results, Role, Run, Scenario};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bound {
    AtMost(f64),
    Under(f64),
}

pub struct Target {
    pub what: String,
    pub bound: Bound,
    /// `None` if the runs that it needs were not made.
    pub measured: Option<f64>,
}

impl Target {
    pub fn is_met(&self) -> Option<bool> {
        self.measured.map(|measured| match self.bound {
            Bound::AtMost(limit) => measured <= limit,
            Bound::Under(limit) => measured < limit,
        })
    }
}

pub const TIME: Measure = |run| run.provision_seconds;
pub const MEMORY: Measure = |run| run.peak_mib;

pub fn targets(results: &Results) -> Vec<Target> {
    use Bound::{AtMost, Under};
    let acme = results.first(Scenario::Fleet, Role::Acme);
    let per_machine =
        |run: &Run, measure| results.summary(run, measure).median / f64::from(run.shape.machines);
    let ratio = |a: Option<&Run>, b: Option<&Run>, measure| {
        Some(per_machine(a?, measure) / per_machine(b?, measure))
    };
    let mut targets = Vec::new();
    let mut add = |what: &str, bound, measured| {
        targets.push(Target {
            what: what.into(),
            bound,
            measured,
        })
    };

    let floor = results.first(Scenario::Fleet, Role::Floor);
    add(
        "Time to provision all ÷ the floor's",
        AtMost(1.3),
        ratio(acme, floor, TIME),
    );
    let against_peers: [(_, Measure, _); 3] = [
        ("Time to provision all", TIME, Under(1.0)),
        ("CPU", Run::cpu_seconds, AtMost(0.2)),
        ("Peak memory", MEMORY, AtMost(0.25)),
    ];
    for (what, measure, bound) in against_peers {
        let peer = results.best_peer(measure);
        let name = peer
            .map(|peer| format!(" ({})", peer.system))
            .unwrap_or_default();
        add(
            &format!("{what} ÷ the best peer's{name}"),
            bound,
            ratio(acme, peer, measure),
        );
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
            acme.map(|acme| results.summary(acme, measure).high),
        );
    }
    let idle = results.first(Scenario::Idle, Role::Acme);
    add(
        "One machine on an idle system, p50 in ms",
        AtMost(100.0),
        idle.map(|run| run.p50_ms),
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
                ratio(scaled, acme, measure),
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
