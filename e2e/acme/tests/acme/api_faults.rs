//! The way to the API server misbehaves, or what it stores does.

use std::time::Duration;

use crate::scene::*;

fn carries(text: &'static str) -> impl Fn(&capi_testbed::proxy::Write) -> bool + Send + Sync {
    move |write| write.is_to("acmemachines") && String::from_utf8_lossy(&write.body).contains(text)
}

#[tokio::test]
async fn nothing_is_created_until_the_finalizer_and_the_record_are_stored() -> Result<()> {
    let (scene, _proxy, writes) = proxied(&[]).await?;
    let trap = writes.reject(When::every(carries("finalizers")), 500);
    let machine = scene.machine("m", "c", json!({})).await?;
    scene.reason(&machine.infra, "ApiServerError").await?;
    assert_eq!(scene.cloud.calls(Operation::CreateInstance).await?, 0);
    drop(trap);
    scene.ready(&machine).await.map(drop)
}

#[tokio::test]
#[ignore = "slow"]
async fn conflicts_that_never_end_show_in_the_condition() -> Result<()> {
    let (scene, _proxy, writes) = proxied(&[]).await?;
    let trap = writes.reject(When::every(carries("providerID")), 409);
    let machine = scene.machine("m", "c", json!({})).await?;
    scene.reason(&machine.infra, "Conflict").await?;
    drop(trap);
    scene.ready(&machine).await?;
    assert_eq!(launches(&scene).await?, 1);
    Ok(())
}

#[tokio::test]
#[ignore = "slow"]
async fn an_old_list_causes_no_second_launch_and_no_launch_for_a_deleted_machine() -> Result<()> {
    let (scene, proxy, _) = proxied(&[]).await?;
    fault(
        &scene,
        Fault::new(Effect::Error {
            code: Code::Internal,
        })
        .on(Operation::CreateInstance),
    )
    .await?;
    let deleted = scene.machine("deleted", "c", json!({})).await?;
    scene.reason(&deleted.infra, "CloudUnavailable").await?;
    scene.manager.kill();
    let launched = scene.machine("launched", "c", json!({})).await?;
    // At this moment one machine has a record and no instance, and the other has neither.
    let past = scene
        .wait(&launched.infra, "its owner", |now| {
            now["metadata"]["ownerReferences"].is_array()
        })
        .await?;
    scene.kube.delete(&deleted.core).await?;
    scene
        .wait(&deleted.infra, "deletion", |now| {
            now["metadata"]["deletionTimestamp"].is_string()
        })
        .await?;
    scene.cloud.api.clear_faults().await?;
    scene.manager.restart().await?;
    let ready = scene.ready(&launched).await?;
    scene.gone(&deleted.infra).await?;

    scene.manager.kill();
    for resource in ["acmemachines", "machines"] {
        proxy.serve_old_lists(
            resource,
            past["metadata"]["resourceVersion"].as_str().unwrap(),
        );
        proxy.delay_events(resource, Duration::MAX);
    }
    scene.manager.restart().await?;
    periods(&scene, 3).await?;
    assert!(
        metrics(&scene.manager)
            .await?
            .contains(r#"kind="AcmeMachine",result="Retry""#),
        "it did work from the old list"
    );
    proxy.heal();
    scene.worker("control").await?;
    assert_eq!(
        (launches(&scene).await?, scene.get(&launched.infra).await?),
        (2, ready)
    );
    Ok(())
}

#[tokio::test]
async fn slow_lists_at_start_mean_not_ready_and_no_change() -> Result<()> {
    let (scene, proxy, writes) = proxied(&[]).await?;
    scene.worker("settled").await?;
    scene.manager.kill();
    let new = scene.machine("new", "c", json!({})).await?;
    let before = (writes.count(), cloud_writes(&scene).await?);
    for resource in ["machines", "clusters"] {
        proxy.delay_lists(resource, Duration::MAX);
    }
    scene.manager.process().restart()?;
    let unready = || async {
        ensure!(
            scene
                .manager
                .probe()
                .await
                .is_err_and(|error| error.to_string().contains("503"))
        );
        Ok(())
    };
    wait_for("/readyz to say no", PATIENCE, unready).await?;
    let health = reqwest::Client::builder().no_proxy().build()?.get(format!(
        "http://127.0.0.1:{}/healthz",
        scene.manager.health_port()
    ));
    assert_eq!(health.send().await?.status(), 200);

    // Another manager starts later, and gets all its work done in the meantime.
    Scene::new().await?.worker("control").await?;
    unready().await?;
    assert_eq!((writes.count(), cloud_writes(&scene).await?), before);
    proxy.heal();
    scene.manager.wait_ready().await?;
    scene.ready(&new).await.map(drop)
}

#[tokio::test]
async fn dropped_events_and_cut_connections_only_delay_a_machine() -> Result<()> {
    let (scene, proxy, _) = proxied(&[]).await?;
    proxy.drop_events("acmemachines");
    let missed = scene.machine("missed", "c", json!({})).await?;
    scene
        .wait(&missed.infra, "its owner", |now| {
            now["metadata"]["ownerReferences"].is_array()
        })
        .await?;
    periods(&scene, 1).await?;
    proxy.heal();
    proxy.expire_watches("acmemachines");
    scene.ready(&missed).await?;

    proxy.cut_connections();
    scene.worker("after-the-cut").await?;
    assert_eq!(launches(&scene).await?, 2);
    Ok(())
}

#[tokio::test]
#[ignore = "slow"]
async fn a_machine_provisions_after_the_api_server_restarts() -> Result<()> {
    let rig = own_rig().await?;
    let world = rig.world("test", world(&[]).await?.cloud).await?;
    let manager = rig.provider.start(options(&world).await?).await?;
    world.ready(&world.cluster("c", json!({})).await?).await?;
    rig.bed.restart_api_server().await?;
    let world = rig.world("test", world.cloud).await?;
    world
        .ready(&world.machine("m", "c", json!({})).await?)
        .await?;
    assert_eq!((manager.exit_status(), launches(&world).await?), (None, 1));
    Ok(())
}

#[tokio::test]
#[ignore = "slow"]
async fn an_object_that_cannot_be_parsed_is_named_and_can_be_deleted_and_stops_no_other()
-> Result<()> {
    let rig = own_rig().await?;
    let world = rig.world("test", world(&[]).await?.cloud).await?;
    let manager = rig.provider.start(options(&world).await?).await?;
    world.cluster("c", json!({})).await?;
    let bad = world.machine("bad", "c", json!({})).await?;
    world.ready(&bad).await?;

    // As after a downgrade: the stored schema allows what this manager's types do not.
    let mut crd = capi_provider_tools::generate::crds(&acme_dev::acme())?
        .into_iter()
        .find(|crd| crd["spec"]["names"]["kind"] == "AcmeMachine")
        .unwrap();
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
        json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    world.kube.apply(&crd).await?;
    let damage = json!({"spec": {"diskGiB": "many"}, "metadata": {"annotations": null}});
    wait_for("the looser schema", PATIENCE, || {
        world.kube.patch(&bad.infra, damage.clone())
    })
    .await?;
    manager.restart().await?;

    assert!(message(&world.reason(&bad.infra, "Unreadable").await?).contains("spec.diskGiB"));
    world
        .ready(&world.machine("good", "c", json!({})).await?)
        .await?;
    world.delete(&bad).await?;
    assert_eq!(
        (
            launches(&world).await?,
            world.cloud.instances().await?.len()
        ),
        (2, 1)
    );
    Ok(())
}
