use std::time::Duration;

use fakecloud::model::{Call, Config, Delivery};
use fakecloud_sdk::{Actor, Code, CreateInstance, Effect, Fault, Operation, Outcome, State};

use crate::fixtures::*;

#[test]
fn each_failure_has_its_effect_its_reply_and_its_journal_entry() {
    let now = Delivery::After(Duration::ZERO);
    let cases = [
        (
            Effect::Error {
                code: Code::Internal,
            },
            false,
            now,
            Outcome::Error,
            Some(Code::Internal),
        ),
        (
            Effect::ErrorAfter {
                code: Code::Unavailable,
            },
            true,
            now,
            Outcome::Error,
            Some(Code::Unavailable),
        ),
        (Effect::LoseReply, true, Delivery::Drop, Outcome::Lost, None),
        (Effect::Hang, false, Delivery::Hang, Outcome::Hung, None),
        (Effect::HangAfter, true, Delivery::Hang, Outcome::Hung, None),
        (
            Effect::Latency { ms: 3000 },
            true,
            Delivery::After(seconds(3)),
            Outcome::Ok,
            None,
        ),
        (
            Effect::Throttle { seconds: 3 },
            false,
            now,
            Outcome::Error,
            Some(Code::RateLimited),
        ),
        (
            Effect::RevokeToken,
            false,
            now,
            Outcome::Error,
            Some(Code::Unauthorized),
        ),
        (
            Effect::NoCapacity { zone: None },
            false,
            now,
            Outcome::Error,
            Some(Code::ZoneOutOfCapacity),
        ),
    ];
    for (effect, lands, delivery, outcome, code) in cases {
        let mut model = Model::with(Fault::new(effect.clone()).times(1));
        assert_eq!(
            model.call(create(request("m"))).delivery,
            delivery,
            "{effect:?}"
        );
        assert_eq!(model.truth().len(), usize::from(lands), "{effect:?}");
        let entry = model.cloud.journal("a", 0).entries.remove(0);
        assert_eq!(
            (entry.changed, entry.outcome, entry.code),
            (lands, outcome, code),
            "{effect:?}"
        );
        assert_eq!(
            entry.faults,
            [serde_json::to_value(&effect).unwrap()["type"]
                .as_str()
                .unwrap()]
        );
        model.launch("m");
        assert_eq!(model.truth().len(), 1, "the retry after {effect:?}");
    }
}

#[test]
fn a_fault_keeps_to_its_operation_count_and_account() {
    let fault = Fault::new(Effect::Error {
        code: Code::Internal,
    })
    .on(Operation::GetAccount)
    .after(1)
    .times(2);
    let mut model = Model::with(fault);
    assert_eq!(model.code(Call::GetCatalogue), None);
    model.account = "b";
    assert_eq!([(); 2].map(|()| model.code(Call::GetAccount)), [None, None]);
    model.account = "a";
    assert_eq!(
        [(); 4].map(|()| model.code(Call::GetAccount).is_some()),
        [false, true, true, false]
    );
    assert_eq!(model.cloud.faults("a")[0].fired, 2);
}

#[test]
fn the_seed_alone_decides_which_calls_fail() {
    let failures = |seed, neighbour: bool| {
        let mut model = Model::new(Config {
            seed,
            ..Config::default()
        });
        for account in ["a", "b"] {
            model
                .cloud
                .add_fault(account, Fault::new(Effect::Hang).with_probability(0.2))
                .unwrap();
        }
        let call = |_: &u32| {
            model.account = "b";
            neighbour.then(|| model.call(Call::GetAccount));
            model.account = "a";
            model.code(Call::GetAccount).is_some()
        };
        (0..1000).filter(call).collect::<Vec<_>>()
    };
    assert_eq!(failures(1, false), failures(1, true));
    assert_ne!(failures(1, false), failures(2, false));
    assert!((150..250).contains(&failures(1, false).len()));
}

#[test]
fn a_late_create_lands_by_itself_and_honours_its_key() {
    let mut model = Model::with(Fault::new(Effect::LandLate { ms: 5000 }).times(2));
    assert_eq!(
        [(); 2].map(|()| model.code(create(request("m")))),
        [Some(Code::Unavailable); 2]
    );
    model.wait(seconds(4));
    assert_eq!(model.truth(), []);
    model.wait(seconds(1));
    assert_eq!(model.truth().len(), 1);
    let counter = model
        .cloud
        .journal("a", 0)
        .counter(Operation::CreateInstance);
    assert_eq!((counter.calls, counter.changes), (2, 1));
}

#[test]
fn lag_ends_with_the_consistency_window() {
    let mut model = Model::with(Fault::new(Effect::Lag { ms: 60_000 }));
    let id = model.launch("m");
    model.wait(Duration::from_millis(1999));
    assert_eq!(
        model.code(Call::GetInstance(id.clone())),
        Some(Code::NotFound)
    );
    model.wait(Duration::from_millis(1));
    assert_eq!(model.get(&id).state, State::Running);
}

#[test]
fn only_the_named_zone_is_out_of_capacity() {
    let mut model = Model::with(
        Fault::new(Effect::NoCapacity {
            zone: Some("zone-b".into()),
        })
        .times(1),
    );
    model.launch("m");
    let in_b = CreateInstance {
        zone: Some("zone-b".into()),
        ..request("n")
    };
    assert_eq!(model.code(create(in_b)), Some(Code::ZoneOutOfCapacity));
}

#[test]
fn a_failed_boot_and_a_reclaim_are_the_clouds_doing_and_say_why() {
    let mut model = Model::with(Fault::new(Effect::FailBoot).times(1));
    model
        .cloud
        .add_fault(
            "a",
            Fault::new(Effect::ReclaimSpot { instance: None }).times(1),
        )
        .unwrap();
    let [failed, kept] = ["failed", "kept"].map(|name| model.launch(name));
    let spot = model
        .instance(create(CreateInstance {
            spot: true,
            ..request("spot")
        }))
        .id;
    assert!(model.get(&spot).state_reason.unwrap().contains("reclaimed"));
    assert!(
        model
            .get(&failed)
            .state_reason
            .unwrap()
            .contains("failed to boot")
    );
    assert_eq!(
        [&failed, &kept, &spot].map(|id| model.get(id).state),
        [State::Terminated, State::Running, State::Terminated]
    );
    let journal = model.cloud.journal("a", 0);
    let by_cloud = journal
        .entries
        .iter()
        .filter(|entry| entry.actor == Actor::Cloud);
    assert_eq!(
        by_cloud
            .map(|entry| entry.resource.clone().unwrap())
            .collect::<Vec<_>>(),
        [failed, spot]
    );
    assert_eq!(journal.counter(Operation::TerminateInstance).calls, 0);
}

#[test]
fn replies_can_have_shuffled_addresses_foreign_tags_and_unknown_states() {
    let mut model = Model::with(Fault::new(Effect::ShuffleAddresses));
    let id = model
        .instance(create(CreateInstance {
            public_ip: true,
            ..request("m")
        }))
        .id;
    let firsts: std::collections::BTreeSet<_> = (0..40)
        .map(|_| model.get(&id).addresses.remove(0).address)
        .collect();
    assert_eq!(firsts.len(), 2);
    for effect in [
        Effect::ForeignTags,
        Effect::UnknownState {
            instance: Some(id.clone()),
        },
    ] {
        model
            .cloud
            .add_fault("a", Fault::new(effect).times(1))
            .unwrap();
    }
    assert_eq!(model.get(&id).state, State::Other("migrating".into()));
    assert_eq!(
        (model.get(&id).state, model.get(&id).tags.len()),
        (State::Running, 2)
    );
    assert_eq!(
        model
            .cloud
            .journal("a", 0)
            .counter(Operation::GetInstance)
            .changes,
        0
    );
}

#[test]
fn a_fault_that_could_never_fire_is_refused() {
    let mut model = Model::new(Config::default());
    for (fault, field) in [
        (
            Fault::new(Effect::FailBoot).on(Operation::GetInstance),
            "operations",
        ),
        (
            Fault::new(Effect::Hang).with_probability(20.0),
            "probability",
        ),
        (
            Fault::new(Effect::Hang).with_probability(f64::NAN),
            "probability",
        ),
        (Fault::new(Effect::Hang).times(0), "count"),
        (
            Fault::new(Effect::NoCapacity {
                zone: Some("mars".into()),
            }),
            "zone",
        ),
        (Fault::new(Effect::Latency { ms: u64::MAX }), "effect"),
        (
            Fault::new(Effect::Error {
                code: Code::Unknown,
            }),
            "code",
        ),
    ] {
        assert_eq!(
            model.cloud.add_fault("a", fault).unwrap_err().field,
            Some(field)
        );
    }
}
