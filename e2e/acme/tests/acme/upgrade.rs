//! Today's manager takes over what release 0.1.0 left: its objects, its launch records and its marks at the cloud.

mod fixture;
mod format_2;

use fakecloud_sdk::Operation::{
    CreateInstance, CreateLoadBalancer, DeleteLoadBalancer, Deregister, Register, TerminateInstance,
};
use fakecloud_sdk::{Actor, Operation};
use fixture::Restored;
use serde_json::Value;

use crate::scene::{
    Result, World, cloud_changes, condition, instance_id, options, periods, record, start,
};

#[tokio::test]
async fn a_settled_cluster_under_the_managers_own_token_is_left_alone() -> Result<()> {
    take_over("settled-own-token", &[]).await
}

#[tokio::test]
async fn a_settled_cluster_with_an_identity_is_left_alone() -> Result<()> {
    take_over("settled-identity", &[]).await
}

#[tokio::test]
async fn a_machine_with_only_its_record_is_launched_once() -> Result<()> {
    take_over("machine-recorded", &[CreateInstance, Register]).await
}

#[tokio::test]
async fn a_machine_whose_create_was_never_answered_finds_its_instance() -> Result<()> {
    take_over("machine-created", &[Register]).await
}

#[tokio::test]
async fn a_cluster_with_only_its_record_gets_one_balancer() -> Result<()> {
    take_over("cluster-recorded", &[CreateLoadBalancer]).await
}

#[tokio::test]
async fn a_cluster_whose_create_was_never_answered_finds_its_balancer() -> Result<()> {
    take_over("cluster-created", &[]).await
}

#[tokio::test]
async fn a_machine_in_mid_deletion_leaves_its_balancer_and_ends() -> Result<()> {
    take_over("machine-deleting", &[Deregister, TerminateInstance]).await
}

#[tokio::test]
async fn a_machine_whose_instance_has_ended_is_let_go() -> Result<()> {
    take_over("machine-terminated", &[]).await
}

#[tokio::test]
async fn a_cluster_in_mid_deletion_loses_its_balancer() -> Result<()> {
    take_over("cluster-deleting", &[DeleteLoadBalancer]).await
}

/// `due` is what the released manager still had to do at the cloud, in order.
async fn take_over(name: &str, due: &[Operation]) -> Result<()> {
    let restored = Restored::from_fixture(name).await?;
    let world = &restored.world;
    let _manager = start(options(world).await?).await?;

    for before in restored.of_kinds(&["AcmeCluster", "AcmeMachine"]) {
        if is_deleting(before) {
            world.gone(before).await?;
        } else {
            world.wait(before, "being ready", is_ready).await?;
        }
    }
    // With no cluster left, the manager has no reason to list its account.
    if !restored.of_kinds(&["AcmeCluster"]).all(is_deleting) {
        periods(world, 2).await?;
        for before in restored.of_kinds(&["AcmeCluster", "AcmeMachine", "Secret"]) {
            if !is_deleting(before) {
                assert_kept(world, before).await?;
            }
        }
    }
    assert_eq!(cloud_changes(world).await?, due);
    assert_no_idle_write(&restored).await?;

    // The old manager's last create may still be on its way. Only the same key keeps it from making a second.
    restored.deliver_unanswered().await?;
    let journal = world.cloud.api.journal_after(restored.sequence).await?;
    let mut entries = journal.entries.iter();
    let doubled = entries.find(|entry| entry.actor == Actor::Operator && entry.changed);
    assert_eq!(doubled, None);

    for object in restored.of_kinds(&["Cluster", "Secret"]) {
        world.kube.delete(object).await?;
    }
    for object in &restored.objects {
        world.gone(object).await?;
    }
    assert_eq!(world.cloud.instances().await?, []);
    assert_eq!(world.cloud.balancers().await?, []);
    Ok(())
}

fn is_deleting(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

fn is_ready(object: &Value) -> bool {
    let ready = condition(object, "Ready");
    ready["status"] == "True" && ready["observedGeneration"] == object["metadata"]["generation"]
}

/// All that the object had is still there, and it names the resource that bears its name.
async fn assert_kept(world: &World, before: &Value) -> Result<()> {
    let now = world.get(before).await?;
    let name = now["metadata"]["name"].as_str().unwrap();
    let mut expected = record(before);
    if expected.is_object() {
        expected["cloud"] = world.cloud.url.clone().into();
    }
    assert_eq!(record(&now), expected, "{name}");
    assert_eq!(
        now["metadata"]["finalizers"], before["metadata"]["finalizers"],
        "{name}"
    );
    for map in ["/metadata/labels", "/spec"] {
        let fields = before.pointer(map).and_then(Value::as_object);
        for (key, value) in fields.into_iter().flatten() {
            assert_eq!(&now.pointer(map).unwrap()[key], value, "{name}: {key}");
        }
    }
    if now["kind"] == "AcmeMachine" {
        let instance = world.cloud.api.instance(instance_id(&now)).await?;
        assert_eq!(instance.name, name);
    }
    if now["kind"] == "AcmeCluster" {
        let balancers = world.cloud.balancers().await?;
        assert_eq!(balancers.len(), 1);
        assert_eq!(
            now["spec"]["controlPlaneEndpoint"]["port"],
            balancers[0].port
        );
    }
    Ok(())
}

/// A write that changed nothing was not due either, unless it repeats the work that the old manager was killed in.
async fn assert_no_idle_write(restored: &Restored) -> Result<()> {
    let repeats = match restored.interrupted {
        // Nothing stored says how far a deletion got, so it starts again from its first step.
        Some(TerminateInstance) => vec![Deregister, TerminateInstance],
        interrupted => Vec::from_iter(interrupted),
    };
    for entry in restored.world.cloud.api.journal().await?.entries {
        let is_idle = entry.actor == Actor::Client && entry.operation.is_write() && !entry.changed;
        assert!(!is_idle || repeats.contains(&entry.operation), "{entry:?}");
    }
    Ok(())
}
