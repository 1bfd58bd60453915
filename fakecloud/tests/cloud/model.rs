use std::time::Duration;

use fakecloud::model::{Call, Config, Query, Reply};
use fakecloud_sdk::{
    Code, CreateInstance, CreateLoadBalancer, Operation, State, UpdateTags, UserData, limits,
};

use crate::fixtures::*;

fn slow() -> Config {
    Config {
        boot_time: seconds(2),
        terminate_time: seconds(1),
        ..Config::default()
    }
}

#[test]
fn an_instance_boots_stops_starts_and_ends_on_time_and_its_guest_is_told() {
    let mut model = Model::new(slow());
    let id = model.launch("m");
    model.wait(Duration::from_millis(1999));
    assert_eq!(model.get(&id).state, State::Pending);
    assert_eq!(
        model.code(Call::StopInstance(id.clone())),
        Some(Code::InvalidState)
    );
    model.wait(Duration::from_millis(1));
    assert_eq!(
        model.cloud.guests().0.len(),
        1,
        "the guest boots with no call"
    );
    assert_eq!(
        model.instance(Call::StopInstance(id.clone())).state,
        State::Stopped
    );
    assert!(!model.call(Call::StopInstance(id.clone())).changed);
    assert_eq!(
        model.instance(Call::StartInstance(id.clone())).state,
        State::Running
    );
    assert_eq!(
        model.instance(Call::TerminateInstance(id.clone())).state,
        State::Terminating
    );
    assert!(!model.call(Call::TerminateInstance(id.clone())).changed);
    model.wait(seconds(1));
    assert_eq!(
        (model.get(&id).state, model.get(&id).addresses),
        (State::Terminated, vec![])
    );
    assert_eq!(
        model.cloud.guests().0,
        [
            &format!("booted from {MARKER}"),
            "stopped",
            "started",
            "ended"
        ]
    );
    model.wait(Config::default().retention);
    assert_eq!(model.code(Call::GetInstance(id)), Some(Code::NotFound));
    assert_eq!(
        (model.list(&[("name", "m")]), model.cloud.next_due()),
        (vec![], None)
    );
}

#[test]
fn an_instance_that_is_terminated_while_pending_never_boots() {
    let mut model = Model::new(slow());
    let id = model.launch("m");
    model.call(Call::TerminateInstance(id.clone()));
    model.wait(seconds(5));
    assert_eq!(model.get(&id).state, State::Terminated);
    assert_eq!(model.cloud.guests().0, ["ended"]);
}

#[test]
fn a_key_is_checked_before_quota_and_values_and_outlives_its_instance() {
    let mut model = Model::new(Config {
        quota: 1,
        ..Config::default()
    });
    let id = model.launch("m");
    assert_eq!(model.launch("m"), id);
    assert_eq!(
        model.code(create(CreateInstance {
            image: "nope".into(),
            ..request("m")
        })),
        Some(Code::IdempotencyConflict)
    );
    let other_data = CreateInstance {
        user_data: UserData::default(),
        ..request("m")
    };
    assert_eq!(
        model.code(create(other_data)),
        Some(Code::IdempotencyConflict)
    );
    assert_eq!(
        model.code(create(CreateInstance {
            disk_gib: 30,
            ..request("n")
        })),
        Some(Code::QuotaExceeded)
    );
    model.call(Call::TerminateInstance(id.clone()));
    let again = model.instance(create(request("m")));
    assert_eq!((&again.id, again.state), (&id, State::Terminated));
    assert_ne!(
        model.launch("n"),
        id,
        "the refused create left its key free"
    );
}

#[test]
fn a_rejected_value_names_its_field_and_what_is_valid() {
    let good = || request("m");
    let many = (0..=limits::TAGS)
        .map(|n| (n.to_string(), String::new()))
        .collect();
    let cases = [
        (
            CreateInstance {
                instance_type: "huge".into(),
                ..good()
            },
            "instanceType",
            "small, medium, large",
        ),
        (
            CreateInstance {
                image: "dos".into(),
                ..good()
            },
            "image",
            "acme-linux",
        ),
        (
            CreateInstance {
                zone: Some("mars".into()),
                ..good()
            },
            "zone",
            "zone-a, zone-b, zone-c",
        ),
        (
            CreateInstance {
                disk_gib: 7,
                ..good()
            },
            "diskGiB",
            "8 to 4096",
        ),
        (
            CreateInstance {
                kubernetes_version: Some("latest".into()),
                ..good()
            },
            "kubernetesVersion",
            "v1.34.0",
        ),
        (
            CreateInstance {
                name: "a\nb".into(),
                ..good()
            },
            "name",
            "253",
        ),
        (
            CreateInstance {
                tags: many,
                ..good()
            },
            "tags",
            "50",
        ),
        (
            CreateInstance {
                tags: tags(&[("", "")]),
                ..good()
            },
            "tags",
            "128",
        ),
        (
            CreateInstance {
                tags: tags(&[("k", &"v".repeat(2049))]),
                ..good()
            },
            "tags",
            "2048",
        ),
        (
            CreateInstance {
                user_data: UserData(vec![0; limits::USER_DATA_BYTES + 1]),
                ..good()
            },
            "userData",
            "262144",
        ),
    ];
    let mut model = Model::new(Config::default());
    for (request, field, valid) in cases {
        let refusal = model.refusal(create(request));
        let code = if field == "userData" {
            Code::TooLarge
        } else {
            Code::InvalidParameter
        };
        assert_eq!((refusal.code, refusal.field), (code, Some(field)));
        assert!(refusal.message.contains(valid), "{refusal:?}");
    }
    assert_eq!(model.truth(), []);
    let odd = tags(&[("é\0", ""), ("k", &"é".repeat(2048))]);
    let request = CreateInstance {
        kubernetes_version: Some("v1.35.0-rc.1".into()),
        tags: odd.clone(),
        ..good()
    };
    assert_eq!(model.instance(create(request)).tags, odd);
}

#[test]
fn a_list_has_those_with_all_the_tags_oldest_first() {
    let mut model = Model::new(Config::default());
    for n in 0..60 {
        let tags = tags(&[
            ("two", &(n % 2).to_string()),
            ("three", &(n % 3).to_string()),
        ]);
        model.call(create(CreateInstance {
            tags,
            ..request(&n.to_string())
        }));
    }
    let names = |keep: fn(&u32) -> bool| {
        (0..60)
            .filter(keep)
            .map(|n| n.to_string())
            .collect::<Vec<_>>()
    };
    assert_eq!(model.list(&[]), names(|_| true));
    assert_eq!(
        model.list(&[("two", "1"), ("three", "2")]),
        names(|n| n % 6 == 5)
    );
    assert_eq!(
        model.list(&[("two", "1"), ("three", "3")]),
        names(|_| false)
    );
    let stale = Query {
        page_token: Some("i-ffffffffff000001".into()),
        ..Query::default()
    };
    assert_eq!(
        model.refusal(Call::ListInstances(stale)).field,
        Some("pageToken")
    );
}

#[test]
fn reads_lag_and_writes_do_not() {
    let mut model = Model::new(Config {
        read_lag: seconds(2),
        ..Config::default()
    });
    let id = model.launch("m");
    model.wait(seconds(1));
    assert_eq!(
        (model.code(Call::GetInstance(id.clone())), model.list(&[])),
        (Some(Code::NotFound), vec![])
    );
    let rename = UpdateTags {
        set: tags(&[("new", "m")]),
        remove: vec!["name".into()],
    };
    assert_eq!(
        model.instance(Call::UpdateTags(id.clone(), rename)).tags,
        tags(&[("new", "m")])
    );
    model.wait(seconds(1));
    assert_eq!(
        (
            model.list(&[("name", "m")]).len(),
            model.list(&[("new", "m")]).len()
        ),
        (1, 0)
    );
    model.wait(seconds(1));
    assert_eq!(
        (
            model.list(&[("name", "m")]).len(),
            model.list(&[("new", "m")]).len()
        ),
        (0, 1)
    );
}

#[test]
fn a_tag_that_is_removed_and_put_back_is_still_found() {
    let mut model = Model::new(Config::default());
    let id = model.launch("m");
    model.call(Call::UpdateTags(
        id.clone(),
        UpdateTags {
            remove: vec!["name".into()],
            ..UpdateTags::default()
        },
    ));
    model.wait(seconds(1));
    model.call(Call::UpdateTags(
        id,
        UpdateTags {
            set: tags(&[("name", "m")]),
            remove: vec![],
        },
    ));
    for _ in 0..4 {
        assert_eq!(model.list(&[("name", "m")]), ["m"]);
        model.wait(seconds(1));
    }
}

#[test]
fn accounts_share_no_instances_keys_or_rate_limit() {
    let mut model = Model::new(Config {
        rate_limit: Some(3),
        ..Config::default()
    });
    let id = model.launch("m");
    assert_eq!(
        [(); 3].map(|()| model.code(Call::GetAccount)),
        [None, None, Some(Code::RateLimited)]
    );
    let wait = model.refusal(Call::GetAccount).retry_after.unwrap();
    model.account = "b";
    assert_eq!(
        model.code(Call::TerminateInstance(id.clone())),
        Some(Code::NotFound)
    );
    assert_ne!(model.launch("m"), id);
    model.account = "a";
    model.wait(wait);
    assert_eq!(model.get(&id).state, State::Running);
}

#[test]
fn a_target_stays_registered_after_it_ends_and_deregistering_is_safe_to_repeat() {
    let mut model = Model::new(Config::default());
    let request = CreateLoadBalancer {
        name: "api".into(),
        ..Default::default()
    };
    let Ok(Reply::LoadBalancer(made)) = model
        .call(Call::CreateLoadBalancer { key: None, request })
        .result
    else {
        panic!()
    };
    let id = model.launch("m");
    let register = Call::Register {
        balancer: made.id.clone(),
        instance: id.clone(),
    };
    let deregister = Call::Deregister {
        balancer: made.id.clone(),
        instance: id.clone(),
    };
    assert_eq!(
        [(); 2].map(|()| model.call(register.clone()).changed),
        [true, false]
    );
    model.call(Call::TerminateInstance(id.clone()));
    assert_eq!(
        model.cloud.load_balancers("a").next().unwrap().targets,
        [id]
    );
    assert!(model.call(deregister.clone()).changed);
    assert_eq!(model.code(register), Some(Code::InvalidState));
    assert!(model.call(Call::DeleteLoadBalancer(made.id)).changed);
    assert_eq!(model.code(deregister), None);
}

#[test]
fn the_journal_drops_old_entries_and_its_counters_stay_exact() {
    let mut model = Model::new(Config {
        journal_size: 2,
        ..Config::default()
    });
    let ids = ["m", "m", "n", "n", "o"].map(|name| model.launch(name));
    let journal = model.cloud.journal("a", 0);
    let entries: Vec<_> = journal
        .entries
        .iter()
        .map(|it| (it.sequence, it.resource.as_ref(), it.changed))
        .collect();
    assert_eq!(
        entries,
        [(4, Some(&ids[3]), false), (5, Some(&ids[4]), true)]
    );
    let counter = journal.counter(Operation::CreateInstance);
    assert_eq!(
        (
            journal.dropped,
            counter.calls,
            counter.changes,
            counter.failures
        ),
        (3, 5, 3, 0)
    );
}

#[test]
fn live_instances_never_share_an_address_however_many_have_come_and_gone() {
    let mut model = Model::new(Config {
        public_addresses: 3,
        ..Config::default()
    });
    let public = |name: &str| {
        create(CreateInstance {
            public_ip: true,
            ..request(name)
        })
    };
    let oldest = model.instance(public("oldest"));
    model.account = "b";
    let second = model.instance(public("second"));
    for number in 0..10 {
        let made = model.instance(public(&number.to_string()));
        for address in &made.addresses {
            assert!(!oldest.addresses.contains(address) && !second.addresses.contains(address));
        }
        assert_eq!(
            model.code(public("one too many")),
            Some(Code::QuotaExceeded)
        );
        model.launch(&format!("private-{number}"));
        model.instance(Call::TerminateInstance(made.id));
    }
}
