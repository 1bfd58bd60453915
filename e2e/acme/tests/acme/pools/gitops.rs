//! What tools such as Argo CD do: they delete in the foreground, and write out defaults.

use super::{annotate, change, first, infra_machine_of, instance_ids, machine_of, pool, settled};
use crate::scene::*;

/// The stand-in drains nothing, so a pause of the Machine stands for a drain that takes long.
async fn runs_until_drained(
    scene: &Scene,
    machine: &Value,
    delete: impl Future<Output = Result<()>>,
) -> Result<()> {
    let id = instance_id(machine).to_owned();
    let runs = async || anyhow::Ok(instance_ids(scene).await?.contains(&id));
    annotate(scene, machine, builders::PAUSED_ANNOTATION, json!("")).await?;
    delete.await?;
    let is_deleted = |it: &Value| it["metadata"]["deletionTimestamp"].is_string();
    scene.wait(machine, "its deletion", is_deleted).await?;
    periods(scene, 3).await?;
    ensure!(runs().await?, "it has ended with no drain");
    annotate(scene, machine, builders::PAUSED_ANNOTATION, Value::Null).await?;
    scene.gone(machine).await?;
    ensure!(!runs().await?, "it outlasts its Machine");
    Ok(())
}

async fn a_member_is_drained_when_this_is_deleted(kind: &str, in_foreground: bool) -> Result<()> {
    let scene = Scene::new().await?;
    let (pool, ids) = pool(&scene, 2, json!({})).await?;
    let machine = machine_of(&scene, &first(&ids)).await?;
    let member = infra_machine_of(&scene, &first(&ids)).await?;
    let all = [
        &scene.cluster.core,
        &pool.core,
        &pool.infra,
        &machine,
        &member,
    ];
    let object = all.into_iter().find(|it| it["kind"] == kind).unwrap();
    let delete = async {
        match in_foreground {
            true => scene.delete_in_foreground(object).await,
            false => scene.kube.delete(object).await,
        }
    };
    runs_until_drained(&scene, &machine, delete).await?;
    scene.gone(object).await?;
    if kind.ends_with("Machine") {
        settled(&scene, &pool, 2, |id| *id != first(&ids)).await?;
    }
    let mut events = scene.kube.list("v1", "Event", &scene.ns).await?;
    events.retain(|it| it["type"] == "Warning");
    assert_eq!(json!(events), json!([]), "{kind}");
    scene.delete(&scene.cluster).await?;
    scene.cloud_is_empty().await
}

#[tokio::test]
async fn a_machine_pool_that_is_deleted_in_the_foreground_drains_its_members_first() -> Result<()> {
    a_member_is_drained_when_this_is_deleted("MachinePool", true).await
}

#[tokio::test]
#[ignore = "slow"]
async fn a_member_is_drained_first_whichever_other_object_is_deleted() -> Result<()> {
    for kind in ["Cluster", "AcmeMachinePool", "Machine"] {
        a_member_is_drained_when_this_is_deleted(kind, true).await?;
    }
    a_member_is_drained_when_this_is_deleted("AcmeMachine", false).await
}

#[tokio::test]
#[ignore = "slow"]
async fn a_machine_that_is_deleted_in_the_foreground_is_drained_first() -> Result<()> {
    let scene = Scene::new().await?;
    let worker = scene.worker("m").await?;
    let machine = scene
        .wait(&worker.core, "its id", |it| !instance_id(it).is_empty())
        .await?;
    let delete = async {
        scene.delete_in_foreground(&machine).await?;
        scene.reason(&worker.infra, "Draining").await.map(drop)
    };
    runs_until_drained(&scene, &machine, delete).await
}

#[tokio::test]
#[ignore = "slow"]
async fn a_machine_pool_that_is_deleted_and_orphans_its_objects_leaves_no_member() -> Result<()> {
    let scene = Scene::new().await?;
    let (pool, ids) = pool(&scene, 1, json!({})).await?;
    let machine = machine_of(&scene, &first(&ids)).await?;
    let orphan = json!({"metadata": {"ownerReferences": null}});
    scene.kube.patch(&machine, orphan).await?;
    runs_until_drained(&scene, &machine, scene.kube.delete(&pool.core)).await?;
    scene.gone(&pool.infra).await
}

/// Waits until every member has this value for the tag `a`.
pub async fn until_tagged(world: &World, value: Option<&str>) -> Result<()> {
    wait_for("the tag", PATIENCE, || async {
        for member in &world.cloud.groups().await?[0].members {
            let instance = world.cloud.api.instance(&member.id).await?;
            ensure!(
                instance.tags.get("a").map(String::as_str) == value,
                "{instance:?}"
            );
        }
        Ok(())
    })
    .await
}

#[tokio::test]
async fn defaults_that_are_written_out_change_nothing_and_tags_change_in_place() -> Result<()> {
    let scene = Scene::new().await?;
    let (pool, ids) = pool(&scene, 2, json!({})).await?;
    let before = cloud_writes(&scene).await?;
    let template = json!({
        "instanceType": "small", "image": "acme-linux", "diskGiB": 20, "publicIP": false, "spot": false, "tags": {},
    });
    let written = change(&scene, &pool.infra, json!({"template": template})).await?;
    let is_seen = |it: &Value| {
        condition(it, "Ready")["observedGeneration"] == written["metadata"]["generation"]
    };
    scene.wait(&pool.infra, "a reconcile", is_seen).await?;
    assert_eq!(cloud_writes(&scene).await?, before);

    for value in [Some("1"), Some("2"), None] {
        change(
            &scene,
            &pool.infra,
            json!({"template": {"tags": {"a": value}}}),
        )
        .await?;
        until_tagged(&scene, value).await?;
    }
    assert_eq!(settled(&scene, &pool, 2, |_| true).await?, ids);
    assert_eq!(scene.cloud.calls(Operation::ResizeGroup).await?, 0);
    Ok(())
}
