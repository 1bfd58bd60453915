//! Bad input, and what others do to a pool's group and objects.

use capi_testbed::{Core, Options, Testbed};
use fakecloud_sdk::UpdateTags;

use super::{
    agreed, annotate, change, first, infra_machine_of, instance_ids, machine_of, pool, scale,
    settled,
};
use crate::scene::*;

#[tokio::test]
async fn a_quota_that_allows_part_of_a_pool_is_named_and_the_pool_stays_ready() -> Result<()> {
    let scene = Scene::with(&["--quota", "3"], |options| options).await?;
    let other = scene.worker("other").await?;
    let pool = scene
        .create(&scene.new_pool("p", "c", 3, json!({})))
        .await?;
    let short = scene.reason(&pool.infra, "TooFewMembers").await?;
    assert!(message(&short).contains("quota"), "{}", message(&short));
    assert_eq!(condition(&short, "Ready")["status"], "False");
    assert_eq!(
        (&short["status"]["ready"], &short["status"]["replicas"]),
        (&json!(true), &json!(2))
    );
    scene
        .wait(&pool.core, "the list", |it| {
            it["spec"]["providerIDList"] == short["spec"]["providerIDList"]
        })
        .await?;

    scene.delete(&other).await?;
    settled(&scene, &pool, 3, |_| true).await.map(drop)
}

#[tokio::test]
#[ignore = "slow"]
async fn a_resource_quota_that_refuses_objects_keeps_no_pool_from_shrinking_or_going() -> Result<()>
{
    let scene = Scene::new().await?;
    let (pool, three) = pool(&scene, 3, json!({})).await?;
    let count = json!({"count/acmemachines.infrastructure.cluster.x-k8s.io": "3"});
    let metadata = json!({"namespace": scene.ns, "name": "few"});
    let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": count}});
    scene.kube.create(&quota).await?;
    // The testbed runs no controller that would count.
    scene
        .kube
        .patch_status(&quota, json!({"hard": count, "used": count}))
        .await?;
    periods(&scene, 1).await?;

    let outgrow = async || {
        change(&scene, &pool.core, json!({"replicas": 12})).await?;
        let refused = scene.reason(&pool.infra, "ApiServerError").await?;
        assert!(message(&refused).contains("exceeded quota"), "{refused}");
        assert_eq!(instance_ids(&scene).await?.len(), 12);
        anyhow::Ok(())
    };
    outgrow().await?;
    assert_eq!(scale(&scene, &pool, 3).await?, three);
    outgrow().await?;
    scene.delete(&pool).await?;
    assert_eq!(instance_ids(&scene).await?, [].into());
    Ok(())
}

#[tokio::test]
#[ignore = "slow"]
async fn an_unknown_type_zone_or_version_is_named_and_the_members_stay_and_are_looked_after()
-> Result<()> {
    let scene = Scene::new().await?;
    let (pool, mut ids) = pool(&scene, 2, json!({})).await?;
    let version = |version: Value| json!({"template": {"spec": {"version": version}}});
    let good = scene.get(&pool.core).await?["spec"]["template"]["spec"]["version"].take();
    let cases = [
        (
            &pool.infra,
            json!({"template": {"instanceType": "huge"}}),
            json!({"template": null}),
            "InvalidSpec",
            "huge",
        ),
        (
            &pool.core,
            json!({"failureDomains": ["moon"]}),
            json!({"failureDomains": null}),
            "UnknownFailureDomain",
            "moon",
        ),
        (
            &pool.core,
            version(json!("v1.99.0")),
            version(good),
            "InvalidSpec",
            "v1.99.0",
        ),
    ];
    for (object, wrong, right, reason, word) in cases {
        change(&scene, object, wrong).await?;
        let now = scene.reason(&pool.infra, reason).await?;
        assert!(
            message(&now).contains(word) && message(&now).contains("Correct"),
            "{}",
            message(&now)
        );
        assert_eq!(
            (&now["status"]["ready"], now["status"].get("failureReason")),
            (&json!(true), None)
        );

        let lost = first(&ids);
        scene.cloud.api.terminate_instance(&lost).await?;
        let after = agreed(&scene, &pool, 2, |id| *id != lost).await?;
        assert_eq!(after.intersection(&ids).count(), 1);
        change(&scene, object, right).await?;
        ids = settled(&scene, &pool, 2, |id| after.contains(id)).await?;
    }
    assert_eq!(scene.cloud.calls(Operation::RemoveMember).await?, 0);
    Ok(())
}

#[tokio::test]
async fn a_pool_that_starts_with_an_unknown_type_makes_nothing_until_it_is_corrected() -> Result<()>
{
    let scene = Scene::new().await?;
    let spec = json!({"template": {"instanceType": "huge"}});
    let pool = scene.create(&scene.new_pool("p", "c", 1, spec)).await?;
    assert_eq!(
        scene.reason(&pool.infra, "InvalidSpec").await?["status"]["ready"],
        false
    );
    assert_eq!(scene.cloud.groups().await?, []);
    change(
        &scene,
        &pool.infra,
        json!({"template": {"instanceType": "large"}}),
    )
    .await?;
    settled(&scene, &pool, 1, |_| true).await.map(drop)
}

#[tokio::test]
async fn a_spec_that_can_never_work_is_refused_at_once() -> Result<()> {
    let world = world(&[]).await?;
    let id = "acme://a/b/c";
    for (kind, spec, words) in [
        (
            "AcmeMachinePool",
            json!({"template": {"providerID": id}}),
            "names one instance",
        ),
        (
            "AcmeMachinePool",
            json!({"template": {"diskGiB": 1}}),
            "diskGiB",
        ),
        (
            "AcmeMachinePool",
            json!({"rollout": {"maxSurge": 0, "maxUnavailable": 0}}),
            "raise maxSurge",
        ),
        (
            "AcmeMachinePool",
            json!({"rollout": {"maxSurge": -1}}),
            "maxSurge",
        ),
        (
            "AcmeMachinePoolTemplate",
            json!({"template": {"spec": {"providerIDList": [id]}}}),
            "providerIDList",
        ),
    ] {
        let text = refusal(world.kube.create(&world.object(kind, "p", spec)).await);
        assert!(text.contains(words), "{text}");
    }
    let template = world.object("AcmeMachinePoolTemplate", "t", json!({}));
    world.kube.create(&template).await?;
    let spec = json!({"template": {"spec": {"template": {"diskGiB": 30}}}});
    let text = refusal(change(&world, &template, spec).await);
    assert!(text.contains("immutable"), "{text}");
    Ok(())
}

#[tokio::test]
async fn a_member_that_has_lost_its_tags_is_still_ours_through_its_group() -> Result<()> {
    let scene = Scene::new().await?;
    let (pool, ids) = pool(&scene, 1, json!({})).await?;
    let id = first(&ids);
    let remove = scene
        .cloud
        .api
        .instance(&id)
        .await?
        .tags
        .into_keys()
        .collect();
    let strip = UpdateTags {
        set: [].into(),
        remove,
    };
    scene.cloud.api.update_tags(&id, &strip).await?;
    periods(&scene, 4).await?;
    assert_eq!(
        condition(&infra_machine_of(&scene, &id).await?, "Ready")["reason"],
        "Ready"
    );
    scale(&scene, &pool, 0).await.map(drop)
}

#[tokio::test]
#[ignore = "slow"]
async fn a_machine_pool_that_is_pointed_to_another_pool_loses_no_member_of_either() -> Result<()> {
    let scene = Scene::new().await?;
    let (old, old_ids) = pool(&scene, 1, json!({})).await?;
    let new = Pair {
        core: old.core.clone(),
        infra: scene
            .kube
            .create(&scene.object("AcmeMachinePool", "q", json!({})))
            .await?,
    };
    let reference = json!({"infrastructureRef": {"name": "q"}});
    change(&scene, &old.core, json!({"template": {"spec": reference}})).await?;
    scene.reason(&new.infra, "Ready").await?;
    let left = scene.reason(&old.infra, "WaitingForMachinePool").await?;
    assert!(message(&left).contains("another pool"), "{left}");
    let both = instance_ids(&scene).await?;
    periods(&scene, 3).await?;
    assert!(both.len() == 2 && both.is_superset(&old_ids));
    assert_eq!(instance_ids(&scene).await?, both);

    scene.kube.delete(&old.infra).await?;
    scene.gone(&old.infra).await?;
    let is_new = |id: &String| both.contains(id) && !old_ids.contains(id);
    settled(&scene, &new, 1, is_new).await.map(drop)
}

#[tokio::test]
async fn a_lost_record_label_or_owner_comes_back_and_nothing_is_replaced() -> Result<()> {
    let scene = Scene::new().await?;
    let (pool, ids) = pool(&scene, 1, json!({})).await?;
    let record = scene.get(&pool.infra).await?["metadata"]["annotations"][LAUNCH_ANNOTATION].take();
    annotate(&scene, &pool.infra, LAUNCH_ANNOTATION, Value::Null).await?;
    scene
        .wait(&pool.infra, "its record", |it| {
            it["metadata"]["annotations"][LAUNCH_ANNOTATION] == record
        })
        .await?;

    let member = infra_machine_of(&scene, &first(&ids)).await?;
    let strip = json!({"ownerReferences": null, "labels": {builders::POOL_NAME_LABEL: null}});
    scene
        .kube
        .patch(&member, json!({"metadata": strip}))
        .await?;
    scene
        .wait(&member, "its pool", |it| {
            it["metadata"]["labels"][builders::POOL_NAME_LABEL] == "p"
                && it["metadata"]["ownerReferences"]
                    .to_string()
                    .contains("AcmeMachinePool")
        })
        .await?;
    scene.reason(&member, "Ready").await?;
    assert_eq!(settled(&scene, &pool, 1, |_| true).await?, ids);
    assert_eq!(
        cloud_changes(&scene).await?,
        [Operation::CreateLoadBalancer, Operation::CreateGroup]
    );
    Ok(())
}

#[tokio::test]
#[ignore = "slow"]
async fn a_cache_that_misses_a_deleted_machine_retires_no_second_member() -> Result<()> {
    let (scene, proxy, _) = proxied(&[]).await?;
    let (pool, ids) = pool(&scene, 3, json!({})).await?;
    let marked = machine_of(&scene, ids.last().unwrap()).await?;
    annotate(
        &scene,
        &marked,
        "cluster.x-k8s.io/delete-machine",
        json!(""),
    )
    .await?;
    let draining = machine_of(&scene, &first(&ids)).await?;
    annotate(&scene, &draining, builders::PAUSED_ANNOTATION, json!("")).await?;
    periods(&scene, 1).await?;

    proxy.drop_events("machines");
    scene.kube.delete(&draining).await?;
    change(&scene, &pool.core, json!({"replicas": 2})).await?;
    scene.reason(&pool.infra, "Draining").await?;
    periods(&scene, 2).await?;
    assert_eq!(
        scene.get(&marked).await?["metadata"].get("deletionTimestamp"),
        None
    );
    assert_eq!(instance_ids(&scene).await?, ids);
    Ok(())
}

#[tokio::test]
async fn a_pool_that_is_removed_by_force_leaves_orphans_that_are_reported() -> Result<()> {
    let scene = Scene::new().await?;
    let (pool, _) = pool(&scene, 0, json!({})).await?;
    force_remove(&scene, &pool.infra).await?;
    until_metric(&scene.manager, "acme_manager_orphans{kind=\"group\"} 1\n").await
}

#[tokio::test]
#[ignore = "slow"]
async fn the_manager_runs_where_core_serves_no_machine_pool() -> Result<()> {
    let options = Options {
        core: Core::StandIn,
        logs: Some(logs("no-pools")),
        ..Options::default()
    };
    let rig = Rig::on(Testbed::start_without_pools(options).await?).await?;
    let world = rig.world("plain", rig.cloud(&[]).await?).await?;
    let _manager = rig.provider.start(rig.manager(&world.cloud)?).await?;
    let cluster = world.cluster("c", json!({})).await?;
    world
        .ready(&world.machine("m", "c", json!({})).await?)
        .await?;
    let pool = world
        .kube
        .create(&world.object("AcmeMachinePool", "p", json!({})))
        .await?;
    world.reason(&pool, "WaitingForMachinePool").await?;
    world.delete(&cluster).await?;
    world.cloud_is_empty().await
}

#[tokio::test]
async fn the_feature_gate_turns_pools_off() -> Result<()> {
    let scene = Scene::with(&[], |it| it.flag("--feature-gates", "MachinePool=false")).await?;
    let pool = scene
        .create(&scene.new_pool("p", "c", 1, json!({})))
        .await?;
    let off = scene.reason(&pool.infra, "PoolsAreOff").await?;
    scene.worker("control").await?;
    assert_eq!(off["metadata"].get("finalizers"), None);
    assert_eq!(scene.cloud.calls(Operation::CreateGroup).await?, 0);
    Ok(())
}
