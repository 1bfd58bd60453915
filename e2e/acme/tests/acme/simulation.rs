//! A quick batch of the deterministic simulation. `cargo dev simulate` runs more.

use std::collections::BTreeMap;

use acme_e2e::simulation::{Event, Options, Schedule, Simulator, Variant};
use fakecloud_sdk::{Effect, Fault, Operation};

#[test]
fn no_schedule_breaks_an_invariant_and_each_comes_to_rest() -> anyhow::Result<()> {
    let tally = Simulator::new()?.batch(&Options {
        schedules: 200,
        seed: 0,
        jobs: None,
    })?;
    for what in [
        "crashes",
        "overlaps",
        "moves",
        "cloud faults",
        "cloud restarts",
        "machines ready at rest",
        "drains",
        "clusters made again",
        "networks and subnets made",
        "pools scaled",
        "pools rolled",
        "pools deleted",
        "members drained",
        "available members retired",
        "pools ready at rest",
    ] {
        assert!(
            tally.get(what).is_some_and(|count| *count >= 10),
            "too few {what}: {tally:?}"
        );
    }
    Ok(())
}

#[test]
fn a_seed_always_plays_out_the_same() -> anyhow::Result<()> {
    let simulator = Simulator::new()?;
    for schedule in (0..20).map(Schedule::new) {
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
#[test]
fn rare_races_stay_closed() -> anyhow::Result<()> {
    let races: BTreeMap<String, Schedule> = serde_json::from_str(include_str!("races.json"))?;
    let simulator = Simulator::new()?;
    for (race, found) in races {
        for seed in found.seed..found.seed + 5 {
            let schedule = Schedule {
                seed,
                ..found.clone()
            };
            assert_eq!(simulator.run(&schedule, false).violation, None, "{race}");
        }
    }
    Ok(())
}
