//! The habits of hypervisors, which the cloud has only on request.

use fakecloud::model::{Call, Config};
use fakecloud_sdk::{Code, State};
use serde_json::{Value, json};

use crate::fixtures::{Model, Server, seconds};

#[test]
fn an_id_is_reused_only_on_request_once_it_is_forgotten_and_in_its_own_account() {
    for reuse_ids in [true, false] {
        let mut model = Model::new(Config {
            reuse_ids,
            retention: seconds(10),
            boot_time: seconds(15),
            ..Config::default()
        });
        let old = model.launch("old");
        model.instance(Call::TerminateInstance(old.clone()));
        model.wait(seconds(9));
        assert_ne!(model.launch("too early"), old);
        model.wait(seconds(1));
        assert_eq!(
            model.code(Call::GetInstance(old.clone())),
            Some(Code::NotFound)
        );
        model.account = "b";
        assert_ne!(model.launch("elsewhere"), old);
        model.account = "a";
        let new = model.launch("new");
        assert_eq!(new == old, reuse_ids);
        assert_ne!(model.launch("next"), old);

        // It has nothing of the old one: no tag, no key, and no boot that is due.
        assert_eq!(model.list(&[("name", "old")]), [""; 0]);
        assert_ne!(model.launch("old"), new);
        model.wait(seconds(14));
        assert_eq!(model.get(&new).state, State::Pending);
        model.wait(seconds(1));
        assert_eq!(model.get(&new).state, State::Running);
    }
}

#[test]
fn an_instance_that_is_made_in_steps_boots_at_its_first_start() {
    let mut model = Model::new(Config {
        create_in_steps: true,
        boot_time: seconds(2),
        ..Config::default()
    });
    let id = model.launch("m");
    for (call, wait, state, never_started, boots) in [
        (
            Call::StopInstance as fn(_) -> _,
            60,
            State::Stopped,
            true,
            0,
        ),
        (Call::StartInstance, 1, State::Pending, false, 0),
        (Call::StartInstance, 1, State::Running, false, 1),
        (Call::StopInstance, 0, State::Stopped, false, 1),
        (Call::StartInstance, 0, State::Running, false, 1),
    ] {
        model.instance(call(id.clone()));
        model.wait(seconds(wait));
        let instance = model.get(&id);
        let heard = &model.cloud.guests().0;
        let booted = heard.iter().filter(|it| it.starts_with("booted")).count();
        assert_eq!(
            (instance.state, instance.never_started, booted),
            (state, never_started, boots)
        );
    }
}

#[test]
fn the_flags_reach_the_cloud_and_a_group_starts_its_own_members() {
    let instant = "--boot-time 0s --terminate-time 0s --retention 0s --consistency-window 0s";
    let server = Server::start(&format!("{instant} --create-in-steps --reuse-ids"));
    let id = server.line("instances create m -o id");
    assert!(
        server
            .line("instances list")
            .contains("stopped (never started)")
    );
    server.line(&format!("instances terminate {id}"));
    server.line("groups create web");
    let member = server.line(&format!("instances get {id}"));
    assert!(
        member.contains("web-") && member.contains("running"),
        "{member}"
    );
}

#[test]
fn a_failed_operation_leaves_a_terminated_resource_that_takes_no_quota() {
    let server = Server::start("--operation-time 0s --dead-on-failure --quota 1");
    for (kind, rest) in [
        ("instances", ""),
        ("load-balancers", ""),
        ("groups", "--size 0"),
        ("networks", "10.0.0.0/16"),
    ] {
        let create = |key| {
            format!(
                "{kind} create m {rest} --as-client --tag key={key} --idempotency-key {kind}-{key}"
            )
        };
        server.line("faults add fail-operation --count 1");
        server.error(&create("doomed"));
        server.error(&create("doomed"));
        server.line(&create("good"));
        server.error(&create("over-quota"));
        let listed: Vec<Value> =
            serde_json::from_str(&server.line(&format!("{kind} list -o json"))).unwrap();
        let listed: Value = listed
            .iter()
            .map(|it| json!([it["tags"]["key"], it["state"] == "terminated"]))
            .collect();
        assert_eq!(
            listed,
            json!([["doomed", true], ["good", false], ["over-quota", true]]),
            "{kind}"
        );
    }
}
