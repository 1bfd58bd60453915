//! The second stored format, which adds pools and their stamps, regions, networks and operations.
//!
//! Each file in `format-2/` holds every changing call that the manager of de7dea9 made, as it crossed the wire, and
//! the objects as the API server gave them once that manager was killed. Users have such objects, so the files never
//! change.

use std::fs;

use acme_e2e::root;
use fakecloud_sdk::Operation::{CreateGroup, CreateInstance, CreateLoadBalancer, CreateNetwork};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::fixture::fill_namespace;
use super::is_ready;
use crate::pools;
use crate::scene::*;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Fixture {
    calls: Vec<Call>,
    objects: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Call {
    path: String,
    key: String,
    region: Option<String>,
    network: Option<String>,
    request: Value,
    /// What the cloud chose.
    answer: Value,
}

#[tokio::test]
async fn a_settled_pool_in_a_network_is_left_alone() -> Result<()> {
    let (world, objects, sequence) = restore("pool-settled", &[]).await?;
    let _manager = start(options(&world).await?).await?;
    periods(&world, 3).await?;
    for before in objects.iter().filter(|it| is_ours(it)) {
        let now = world.wait(before, "being ready", is_ready).await?;
        assert_eq!(now["spec"], before["spec"]);
        for (key, value) in record(before).as_object().unwrap() {
            assert_eq!(&record(&now)[key], value, "{key}");
        }
    }
    assert_eq!(changes_after(&world, sequence).await?, []);

    // Its stamp hashes the spec as it was written, tags and all.
    let pool = objects
        .iter()
        .find(|it| it["kind"] == "AcmeMachinePool")
        .unwrap();
    for value in ["c", "d"] {
        let template = json!({"instanceType": "small", "tags": {"a": value}});
        pools::change(&world, pool, json!({"template": template})).await?;
        pools::gitops::until_tagged(&world, Some(value)).await?;
    }
    world.reason(pool, "Ready").await?;
    assert_eq!(world.cloud.calls(Operation::ResizeGroup).await?, 0);
    delete_all(&world, &objects).await
}

#[tokio::test]
async fn pending_operations_are_followed_and_nothing_is_made_twice() -> Result<()> {
    let slow = ["--operation-time=4s"];
    let (world, objects, sequence) = restore("operations-pending", &slow).await?;
    let _manager = start(options(&world).await?).await?;
    for before in objects.iter().filter(|it| is_ours(it)) {
        world.wait(before, "being ready", is_ready).await?;
    }
    // The journal has each operation when it ends.
    let pending = [CreateNetwork, CreateInstance, CreateGroup];
    let due = [
        CreateNetwork,
        CreateNetwork,
        CreateNetwork,
        CreateLoadBalancer,
    ];
    let mut changes = changes_after(&world, sequence).await?;
    let mut expected = [&pending[..], &due].concat();
    changes.sort();
    expected.sort();
    assert_eq!(changes, expected);
    // The machine's, and the one member of the pool.
    assert_eq!(world.cloud.instances().await?.len(), 2);
    delete_all(&world, &objects).await
}

fn is_ours(object: &Value) -> bool {
    object["kind"].as_str().unwrap().starts_with("Acme")
}

async fn changes_after(world: &World, sequence: u64) -> Result<Vec<Operation>> {
    let entries = world.cloud.api.journal_after(sequence).await?.entries;
    let changes = entries
        .iter()
        .filter(|it| it.changed && it.actor == Actor::Client);
    Ok(changes.map(|it| it.operation).collect())
}

async fn delete_all(world: &World, objects: &[Value]) -> Result<()> {
    for cluster in objects.iter().filter(|it| it["kind"] == "Cluster") {
        world.kube.delete(cluster).await?;
    }
    for object in objects.iter().filter(|it| is_ours(it)) {
        world.gone(object).await?;
    }
    assert_eq!(world.cloud.instances().await?, []);
    assert_eq!(world.cloud.balancers().await?, []);
    assert_eq!(world.cloud.networks().await?, []);
    assert_eq!(world.cloud.groups().await?, []);
    Ok(())
}

/// Sends the calls again to a new cloud, and stores the objects with that cloud's ids. Also gives the journal's end.
async fn restore(name: &str, flags: &[&str]) -> Result<(World, Vec<Value>, u64)> {
    let path = root().join(format!("e2e/acme/tests/acme/upgrade/format-2/{name}.yaml"));
    let fixture: Fixture = serde_saphyr::from_str(&fs::read_to_string(path)?)?;
    let mut cloud = quick_cloud(flags).await?;
    cloud.set_tokens(&[("team-token", "team")])?;
    cloud.api = cloud.api_for("team-token");

    let http = reqwest::Client::builder().no_proxy().build()?;
    let mut renames = Vec::new();
    for mut call in fixture.calls {
        let mut networks = fixture.objects.iter().map(|it| &it["status"]["network"]);
        if call.path == "/v1/groups"
            && let Some(network) = networks.find(|it| it.is_array())
        {
            let new = stamp_details(&renamed(network, &renames)?);
            renames.push((stamp_details(network), new));
        }
        if let Some(network) = call.network {
            call.request["network"] = network.into();
        }
        let mut post = http
            .post(format!("{}{}", cloud.url, call.path))
            .bearer_auth("team-token")
            .header("idempotency-key", call.key)
            .json(&renamed(&call.request, &renames)?);
        if let Some(region) = call.region {
            post = post.header("region", &region);
            cloud.api = cloud.api.clone().in_region(region);
        }
        let answer: Value = post.send().await?.error_for_status()?.json().await?;
        renames.extend(differences(&call.answer, &answer));
    }
    let objects: Vec<Value> = serde_json::from_value(renamed(&fixture.objects.into(), &renames)?)?;
    let sequence = cloud.api.journal().await?.last_sequence;
    let world = rig().await.world(name, cloud).await?;
    fill_namespace(&world, &objects).await?;
    Ok((world, objects, sequence))
}

/// Each text that the old cloud chose, with the new cloud's.
fn differences(old: &Value, new: &Value) -> Vec<(String, String)> {
    let mut pairs = Vec::new();
    for pointer in ["/id", "/operation/id", "/members/0/id", "/members/1/id"] {
        let ids = [old, new].map(|it| it.pointer(pointer).and_then(Value::as_str));
        if let [Some(old), Some(new)] = ids {
            pairs.push((old.to_owned(), new.to_owned()));
            pairs.push((member_name(old), member_name(new)));
        }
    }
    if old["port"].is_number() {
        let [old, new] = [old, new].map(|it| format!("\"port\":{}", it["port"]));
        pairs.push((old, new));
    }
    pairs
}

/// What that release called the object of a member of the pool `p`.
fn member_name(id: &str) -> String {
    format!("p-{}", &sha256(&format!("p/{id}"))[..12])
}

/// The half of that release's stamp which covers the ids of the network.
fn stamp_details(network: &Value) -> String {
    let data = sha256("#!/bin/sh\n");
    let mut details =
        json!({"data": data, "format": "cloud-config", "network": network, "zones": []});
    details.sort_all_objects();
    sha256(&details.to_string())[..16].into()
}

fn sha256(text: &str) -> String {
    format!("{:x}", Sha256::digest(text))
}

fn renamed(value: &Value, renames: &[(String, String)]) -> Result<Value> {
    let rename = |text: String, (old, new): &(String, String)| text.replace(old, new);
    Ok(serde_json::from_str(
        &renames.iter().fold(value.to_string(), rename),
    )?)
}
