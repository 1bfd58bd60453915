//! Which changes replace members, and which only reach the template.

use serde_json::{Value, json};

use crate::pool::stamp::{self, Stamp, Wanted};
use crate::testing::{Toy, ToyMachineSpec, bootstrap_data, parse};

/// The stamp after `old`, for a pool that differs so from a plain one.
pub fn after(old: &Stamp, pool: Value) -> Stamp {
    let spec = |field: &str| -> ToyMachineSpec {
        serde_json::from_value(pool[field].clone()).unwrap_or_default()
    };
    let bootstrap = json!({"dataSecretName": pool["secret"].as_str().unwrap_or("data")});
    let machine = json!({"version": pool["version"], "bootstrap": bootstrap});
    let zones = Vec::from_iter(pool["zone"].as_str());
    let owner = parse(&json!({"spec": {"template": {"spec": machine}, "failureDomains": zones}}));
    let config = pool
        .get("config")
        .and_then(|it| parse(&json!({"spec": it})));
    let wanted = Wanted::<Toy> {
        spec: &spec("spec"),
        owner: &owner.unwrap(),
        data: &bootstrap_data(pool["data"].as_str().unwrap_or_default()),
        config: config.as_deref().map(|it| &**it),
        network: &[],
    };
    Stamp::parse(&old.next(&wanted, [&spec("member")].into_iter()).to_string())
}

/// Goes through these pools in turn, and says what each does to the members of the one before.
fn story(mut stamp: Stamp, pools: &[Value]) -> String {
    let mut member = stamp.to_string();
    let told = pools.iter().map(|pool| {
        let old = stamp.clone();
        stamp = after(&old, pool.clone());
        assert_eq!(after(&stamp, pool.clone()), stamp, "{pool}");
        if !stamp.covers(&member) {
            member = stamp.to_string();
            return "rolls";
        }
        match (stamp.is_stale(), stamp == old) {
            (true, _) => "stale",
            (false, true) => "same",
            (false, false) => "stays",
        }
    });
    Vec::from_iter(told).join(" ")
}

#[test]
fn a_shape_a_version_or_another_secret_rolls_and_nothing_else_does() {
    for (pool, outcome) in [
        (json!({"spec": {"tags": {}}}), "same"),
        (json!({"spec": {"tags": {"a": "b"}}}), "stays"),
        (json!({"data": "new"}), "stays"),
        (json!({"zone": "z"}), "stays"),
        (json!({"config": {}}), "stays"),
        (json!({"spec": {"size": 1}}), "rolls"),
        (json!({"version": "v1.34.0"}), "rolls"),
        (json!({"secret": "other"}), "rolls"),
    ] {
        let plain = after(&Stamp::default(), json!({}));
        assert_eq!(story(plain, &[pool]), outcome);
    }
}

#[test]
fn a_stored_stamp_of_the_spec_as_it_was_written_rolls_only_for_a_real_change() {
    let written = json!({"size": 0, "tags": {"a": "b"}});
    let revision = stamp::hash(json!({"template": written, "secret": "data"}));
    let plain = after(&Stamp::default(), json!({})).to_string();
    let stored = || Stamp::parse(&format!("{revision}{}", &plain[16..]));
    let (same, tidied) = (json!({"spec": written}), json!({"member": written}));
    let renewed = json!({"spec": written, "data": "new", "config": {}});
    let larger = json!({"spec": {"size": 1}, "member": written});
    assert_eq!(
        story(stored(), &[same, tidied, json!({"data": "new"})]),
        "same stays stays"
    );
    assert_eq!(
        story(stored(), &[renewed, json!({"config": {}})]),
        "stays stays"
    );
    assert_eq!(story(stored(), &[larger]), "rolls");
}

#[test]
fn a_changed_config_is_stale_until_its_secret_follows_and_then_rolls() {
    let pool = |files: u8, token: &str| {
        let join = json!({"discovery": {"bootstrapToken": {"token": token}}});
        json!({"config": {"files": files, "joinConfiguration": join}, "data": token})
    };
    let elsewhere = json!({"config": {}, "secret": "other"});
    for (pools, outcome) in [
        (vec![pool(0, "b"), json!({"data": "b"})], "stays same"),
        (
            vec![pool(1, "a"), pool(1, "b"), pool(1, "c")],
            "stale rolls stays",
        ),
        // Either may have come first.
        (
            vec![pool(1, "b"), pool(2, "c"), pool(2, "d")],
            "stale stale rolls",
        ),
        (
            vec![pool(1, "a"), pool(0, "a"), pool(0, "b")],
            "stale stays stays",
        ),
        (
            vec![pool(1, "a"), elsewhere.clone(), elsewhere],
            "stale rolls same",
        ),
    ] {
        assert_eq!(
            story(after(&Stamp::default(), pool(0, "a")), &pools),
            outcome
        );
    }
}

/// Groups store this. If a release changed it, every pool would roll when the manager is upgraded.
#[test]
fn the_hash_of_a_revision_never_changes_and_ignores_fields_that_are_not_set() {
    let fields = json!({"b": {"unset": null, "list": [{"unset": null}]}, "a": 1});
    assert_eq!(stamp::hash(fields), "631fe73346a96c78");
}
