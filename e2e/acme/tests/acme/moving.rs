//! Pause, move and restore.

use capi_testbed::Move;

use crate::scene::*;

async fn paused(world: &World, object: &Value, status: &str) -> Result<Value> {
    world
        .wait(object, &format!("Paused {status}"), |now| {
            condition(now, "Paused")["status"] == status
        })
        .await
}

#[tokio::test]
async fn a_paused_cluster_holds_everything_until_only_its_pause_is_cleared() -> Result<()> {
    let scene = Scene::with(&[], |options| options.flag("--sync-period", "1h")).await?;
    let doomed = scene.worker("doomed").await?;
    // Its owner is set by core before the pause, so that nothing but the pause holds it back.
    let mut new = scene.new_machine("new", "c", json!({}));
    new.core = builders::machine(&scene.ns, "new", "c", &new.infra, None);
    scene.create(&new).await?;
    scene.reason(&new.infra, "WaitingForBootstrapData").await?;

    scene
        .kube
        .patch(&scene.cluster.core, json!({"spec": {"paused": true}}))
        .await?;
    paused(&scene, &scene.cluster.infra, "True").await?;
    assert_eq!(
        paused(&scene, &doomed.infra, "True").await?["status"]["ready"],
        true
    );
    scene
        .kube
        .patch(
            &new.core,
            json!({"spec": {"bootstrap": {"dataSecretName": "c-bootstrap"}}}),
        )
        .await?;
    scene.kube.delete(&doomed.infra).await?;
    scene.cluster("control", json!({})).await?;
    scene
        .ready(&scene.machine("control", "control", json!({})).await?)
        .await?;
    assert_eq!(
        (
            launches(&scene).await?,
            scene.cloud.instances().await?.len()
        ),
        (2, 2)
    );

    scene
        .kube
        .patch(&scene.cluster.core, json!({"spec": {"paused": false}}))
        .await?;
    assert_eq!(
        condition(&scene.ready(&new).await?, "Paused")["status"],
        "False"
    );
    paused(&scene, &scene.cluster.infra, "False").await?;
    scene.gone(&doomed.infra).await
}

#[tokio::test]
async fn a_pause_that_the_cache_has_not_seen_still_stops_a_deletion() -> Result<()> {
    let (scene, proxy, _) = proxied(&[]).await?;
    let machine = scene.worker("m").await?;
    proxy.drop_events("clusters");
    scene
        .kube
        .patch(&scene.cluster.core, json!({"spec": {"paused": true}}))
        .await?;
    scene.kube.delete(&machine.infra).await?;
    paused(&scene, &machine.infra, "True").await?;
    assert_eq!(scene.cloud.calls(Operation::TerminateInstance).await?, 0);
    Ok(())
}

#[tokio::test]
async fn a_move_to_another_management_cluster_changes_nothing_at_the_cloud() -> Result<()> {
    let source = world(&[]).await?;
    let old_manager = start(options(&source).await?).await?;
    let secret = source.credentials("token", &source.cloud.token).await?;
    let cluster = source
        .cluster("c", json!({"identityRef": {"name": "token"}}))
        .await?;
    let machine = source
        .create(&control_plane(source.new_machine(
            "m",
            "c",
            json!({"tags": {"a": "b"}}),
        )))
        .await?;
    let (old_machine, old_cluster) = (source.ready(&machine).await?, source.ready(&cluster).await?);
    let before = cloud_writes(&source).await?;

    let other = other_rig().await;
    let _manager = other
        .provider
        .start(options(&source).await?.without("--cloud-token-file"))
        .await?;
    Move::across(&source.kube, &other.bed.objects()?, &source.ns).await?;
    let target = other.world(&source.ns, source.cloud).await?;
    for (pair, old) in [(&machine, old_machine), (&cluster, old_cluster)] {
        let new = target.ready(pair).await?;
        assert_ne!(new["metadata"]["uid"], old["metadata"]["uid"]);
        assert_eq!(new["spec"], old["spec"]);
        for field in [
            "addresses",
            "failureDomain",
            "failureDomains",
            "initialization",
        ] {
            assert_eq!(new["status"][field], old["status"][field]);
        }
    }
    assert_eq!(cloud_writes(&target).await?, before);
    target
        .wait(&secret, "our finalizer", |now| {
            now["metadata"]["finalizers"] == json!([FINALIZER])
        })
        .await?;

    // The old manager still lists the account, since it is its own too. A stray instance shows that it has looked.
    let tags = [("namespace", &*target.ns), ("name", "stray")];
    let tags = tags.map(|(key, value)| (format!("capi.acme/{key}"), value.into()));
    let stray = strangers_instance(&target, |it| it.tags = tags.into()).await?;
    until_metric(&old_manager, "acme_manager_orphans{kind=\"instance\"} 1\n").await?;
    let log = old_manager.log();
    let mut orphans = log.lines().filter(|line| line.contains("orphaned"));
    assert!(orphans.all(|line| line.contains(&stray)), "{log}");
    target.cloud.api.terminate_instance(&stray).await?;

    target.delete(&cluster).await?;
    target.cloud_is_empty().await
}

#[tokio::test]
async fn a_machine_that_loses_its_annotations_and_status_keeps_its_instance() -> Result<()> {
    let scene = Scene::new().await?;
    let machine = scene.worker("m").await?;
    scene
        .kube
        .patch(
            &machine.infra,
            json!({"metadata": {"annotations": null, "finalizers": null}}),
        )
        .await?;
    scene.kube.patch_status(&machine.infra, json!(null)).await?;
    let again = scene.ready(&machine).await?;
    assert_eq!(
        (&again["spec"], &again["status"]["addresses"]),
        (
            &machine.infra["spec"],
            &machine.infra["status"]["addresses"]
        )
    );
    scene
        .wait(&machine.infra, "the finalizer", |now| {
            now["metadata"]["finalizers"] == json!([FINALIZER])
        })
        .await?;
    scene.delete(&machine).await?;
    assert_eq!(
        (
            launches(&scene).await?,
            scene.cloud.instances().await?.len()
        ),
        (1, 0)
    );
    Ok(())
}
