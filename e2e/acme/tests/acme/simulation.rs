//! Batches of the deterministic simulation. `cargo dev simulate` runs more.

use std::collections::BTreeMap;

use acme_e2e::simulation::{Event, Options, Schedule, Simulator, Tally, Variant};
use fakecloud_sdk::{Effect, Fault, Operation};

const QUICK_SEEDS: u64 = 40;

fn batch(seed: u64, schedules: u64) -> anyhow::Result<Tally> {
    Simulator::new()?.batch(&Options {
        schedules,
        seed,
        jobs: None,
    })
}

#[test]
fn no_schedule_breaks_an_invariant_and_each_comes_to_rest() -> anyhow::Result<()> {
    let tally = batch(0, QUICK_SEEDS)?;
    assert!(tally["machines ready at rest"] >= 10, "{tally:?}");
    Ok(())
}

#[test]
#[ignore = "slow"]
fn more_schedules_pass_and_meet_every_sort_of_trouble() -> anyhow::Result<()> {
    let tally = batch(QUICK_SEEDS, 400)?;
    for what in [
        "crashes",
        "overlaps",
        "moves",
        "cloud faults",
        "cloud restarts",
        "managers sent to another cloud",
        "records lost before the providerID",
        "ids reused",
        "instances finished by a second call",
        "drains",
        "clusters made again",
        "networks and subnets made",
        "pools scaled",
        "pools rolled",
        "pools deleted",
        "pools deleted in the foreground",
        "machines ended after a drain began",
        "objects refused by a quota",
        "members ended that got no object",
        "members drained",
        "available members retired",
        "pools ready at rest",
    ] {
        assert!(
            tally.get(what).is_some_and(|count| *count >= 10),
            "too few {what}: {tally:?}"
        );
    }
    // It takes a cloud with operations, that habit, and a failure that meets an instance's create.
    assert!(tally.contains_key("dead instances left by operations"));
    Ok(())
}

#[test]
fn a_seed_always_plays_out_the_same() -> anyhow::Result<()> {
    let simulator = Simulator::new()?;
    for schedule in (0..4).map(Schedule::new) {
        let first = simulator.run(&schedule, true);
        assert!(first.trace.len() > 10);
        assert_eq!(first, simulator.run(&schedule, true));
    }
    Ok(())
}

#[test]
fn a_cloud_that_ignores_keys_is_caught_and_the_schedule_shrinks_to_the_cause() -> anyhow::Result<()>
{
    let late = Event::Fault(
        Fault::new(Effect::LandLate { ms: 5000 })
            .on(Operation::CreateInstance)
            .times(1),
    );
    let cause = [
        Event::IgnoreIdempotencyKeys,
        late,
        Event::Add(0, Variant::Worker),
        Event::ClearFaults,
    ];
    let noise = [
        Event::Crash,
        Event::Stop(1),
        Event::EditTags(0),
        Event::Overlap { ms: 100 },
    ];
    let events = cause
        .iter()
        .zip(noise)
        .flat_map(|(cause, noise)| [(2000, cause.clone()), (40, noise)])
        .collect();
    let (simulator, schedule) = (
        Simulator::new()?,
        Schedule {
            events,
            ..Schedule::default()
        },
    );

    let violation = simulator
        .run(&schedule, false)
        .violation
        .expect("two instances");
    assert_eq!(violation.rule, "at most one instance for a machine");
    // Faults stop when a schedule ends, so some event must stay to keep them on until the create.
    let shrunk: Vec<_> = simulator
        .shrink(schedule)
        .events
        .into_iter()
        .map(|(_, event)| event)
        .collect();
    assert_eq!((&shrunk[..3], shrunk.len()), (&cause[..3], 4));
    Ok(())
}

/// Random schedules seldom meet these. The seed here only varies latencies.
fn play_races(seeds: std::ops::Range<u64>) -> anyhow::Result<()> {
    let races: BTreeMap<String, Schedule> = serde_json::from_str(include_str!("races.json"))?;
    let simulator = Simulator::new()?;
    for (race, found) in races {
        for seed in seeds.clone() {
            let schedule = Schedule {
                seed: found.seed + seed,
                ..found.clone()
            };
            assert_eq!(simulator.run(&schedule, false).violation, None, "{race}");
        }
    }
    Ok(())
}

#[test]
fn rare_races_stay_closed() -> anyhow::Result<()> {
    play_races(0..1)
}

#[test]
#[ignore = "slow"]
fn rare_races_stay_closed_at_other_latencies() -> anyhow::Result<()> {
    play_races(1..5)
}
