//! Deletion always ends, leaks nothing, and touches nothing foreign.

use std::time::Duration;

use capi_testbed::proxy::Trap;

use crate::scene::*;

#[tokio::test]
async fn a_machine_that_launched_nothing_goes_with_no_call_to_the_cloud() -> Result<()> {
    let scene = Scene::new().await?;
    let mut machine = scene.new_machine("m", "c", json!({}));
    machine.core = builders::machine(&scene.ns, "m", "c", &machine.infra, None);
    scene.create(&machine).await?;
    scene
        .reason(&machine.infra, "WaitingForBootstrapData")
        .await?;
    fault(&scene, Fault::new(Effect::RevokeToken)).await?;
    scene.delete(&machine).await
}

#[tokio::test]
async fn deletion_needs_no_machine_cluster_or_bootstrap_secret() -> Result<()> {
    let scene = Scene::new().await?;
    let machine = scene
        .create(&control_plane(scene.new_machine("m", "c", json!({}))))
        .await?;
    scene.ready(&machine).await?;
    scene.manager.kill();
    let bootstrap = builders::bootstrap_secret(&scene.ns, "c-bootstrap", "c", "");
    for object in [
        &machine.core,
        &scene.cluster.core,
        &scene.cluster.infra,
        &bootstrap,
    ] {
        force_remove(&scene, object).await?;
    }
    scene.kube.delete(&machine.infra).await?;

    scene.manager.restart().await?;
    scene.gone(&machine.infra).await?;
    assert!(scene.cloud.instances().await?.is_empty());
    assert!(scene.cloud.balancers().await?[0].targets.is_empty());
    Ok(())
}

#[tokio::test]
#[ignore = "needs kube-controller-manager"]
async fn deleting_the_namespace_ends_every_instance_and_the_namespace() -> Result<()> {
    ensure!(
        rig().await.bed.has_controller_manager(),
        "the testbed has no kube-controller-manager; see docs/testbed.md"
    );
    let world = world(&[]).await?;
    let _manager = start(options(&world).await?.without("--cloud-token-file")).await?;
    world.credentials("token", &world.cloud.token).await?;
    world
        .cluster("c", json!({"identityRef": {"name": "token"}}))
        .await?;
    for name in ["a", "b"] {
        world
            .ready(
                &world
                    .create(&control_plane(world.new_machine(name, "c", json!({}))))
                    .await?,
            )
            .await?;
    }
    let namespace =
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": world.ns}});
    world.kube.delete(&namespace).await?;
    world.gone(&namespace).await?;
    assert_eq!(
        (
            world.cloud.instances().await?.len(),
            world.cloud.balancers().await?.len()
        ),
        (0, 0)
    );
    Ok(())
}

#[tokio::test]
#[ignore = "slow"]
async fn a_machine_deleted_while_reads_lag_its_create_leaves_no_instance() -> Result<()> {
    // The window is far longer than the timeout, so the timeout alone cannot cover it.
    let flags = ["--consistency-window", "5s"];
    let scene = Scene::with(&flags, |options| options.flag("--cloud-timeout", "1s")).await?;
    fault(
        &scene,
        Fault::new(Effect::Lag { ms: 5000 })
            .on(Operation::GetInstance)
            .on(Operation::ListInstances),
    )
    .await?;
    scene.delete(&scene.worker("m").await?).await?;
    assert!(scene.cloud.instances().await?.is_empty());
    Ok(())
}

#[tokio::test]
async fn copied_yaml_with_a_copied_launch_record_gets_its_own_instance() -> Result<()> {
    let scene = Scene::new().await?;
    let original = scene.worker("original").await?;
    let mut copy = scene.new_machine("copy", "c", json!({}));
    copy.infra["metadata"]["annotations"] = original.infra["metadata"]["annotations"].clone();
    scene.create(&copy).await?;
    assert_ne!(
        instance_id(&scene.ready(&copy).await?),
        instance_id(&original.infra)
    );
    scene.delete(&copy).await?;
    let left: Vec<_> = scene
        .cloud
        .instances()
        .await?
        .into_iter()
        .map(|instance| instance.id)
        .collect();
    assert_eq!(left, [instance_id(&original.infra)]);
    Ok(())
}

#[tokio::test]
async fn the_same_names_in_two_namespaces_do_not_meet() -> Result<()> {
    let scene = Scene::new().await?;
    let kept = scene
        .create(&control_plane(scene.new_machine("m", "c", json!({}))))
        .await?;
    let kept_id = instance_id(&scene.ready(&kept).await?).to_owned();

    // Its own cloud stays idle: its manager is pointed at the scene's.
    let twin = world(&[]).await?;
    let _manager = start(options(&scene).await?.flag("--namespace", &twin.ns)).await?;
    let cluster = twin.cluster("c", json!({})).await?;
    twin.ready(
        &twin
            .create(&control_plane(twin.new_machine("m", "c", json!({}))))
            .await?,
    )
    .await?;
    assert_eq!(launches(&scene).await?, 2);
    twin.delete(&cluster).await?;

    let [balancer] = &scene.cloud.balancers().await?[..] else {
        panic!("expected one balancer")
    };
    assert_eq!(balancer.targets, [kept_id]);
    scene.delete(&scene.cluster).await?;
    scene.cloud_is_empty().await
}

/// The API server looks for finalizers before admission. A webhook that never answers holds a delete just there.
#[tokio::test]
async fn a_delete_that_overtakes_the_finalizer_leaks_nothing() -> Result<()> {
    let scene = Scene::new().await?;
    let machine = scene.new_machine("m", "c", json!({}));
    scene.kube.create(&machine.infra).await?;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let webhook = json!({
        "name": "hold.example.com", "clientConfig": {"url": format!("https://{}", listener.local_addr()?)},
        "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["DELETE"], "resources": ["acmemachines"]}],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": scene.ns}},
        "failurePolicy": "Ignore", "timeoutSeconds": 30, "sideEffects": "None", "admissionReviewVersions": ["v1"],
    });
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": scene.ns}, "webhooks": [webhook],
    });
    scene.kube.create(&configuration).await?;
    let api = scene
        .kube
        .api(acme_e2e::rig::API_VERSION, "AcmeMachine", &scene.ns)
        .await?;
    let dry_run = kube::api::DeleteParams::default().dry_run();
    let _in_force = loop {
        tokio::select! {
            call = listener.accept() => break call?,
            passed = api.delete("m", &dry_run) => drop(passed?),
        }
    };

    let launch_meanwhile = async {
        let held = listener.accept().await?;
        scene.kube.create(&machine.core).await?;
        let launched = scene.ready(&machine).await;
        drop((listener, held));
        launched
    };
    let (launched, ()) = tokio::try_join!(launch_meanwhile, scene.kube.delete(&machine.infra))?;
    scene.gone(&machine.infra).await?;
    // The cluster would wait for a machine that the cache had not let go.
    scene.delete(&scene.cluster).await?;
    assert_eq!(
        scene
            .cloud
            .api
            .instance(instance_id(&launched))
            .await?
            .state,
        State::Terminated
    );
    Ok(())
}

/// Stops the manager between storing the next launch record and launching.
fn hold_after_record(writes: &Writes) -> Trap {
    writes.hold(
        When::next(|write| String::from_utf8_lossy(&write.body).contains(LAUNCH_ANNOTATION)),
        Moment::After,
    )
}

#[tokio::test]
async fn nothing_is_launched_for_a_machine_whose_deletion_the_cache_has_not_seen() -> Result<()> {
    let (scene, _proxy, writes) = proxied(&[]).await?;
    let record = hold_after_record(&writes);
    let machine = scene.machine("m", "c", json!({})).await?;
    record.sprung(PATIENCE).await?;
    // The pause keeps core from going on to delete the AcmeMachine.
    scene
        .kube
        .patch(
            &machine.core,
            json!({"metadata": {"annotations": {builders::PAUSED_ANNOTATION: ""}}}),
        )
        .await?;
    scene.kube.delete(&machine.core).await?;
    record.release();
    scene
        .wait(&machine.infra, "its refusal to launch", |now| {
            message(now).contains("being deleted")
        })
        .await?;
    assert_eq!(scene.cloud.calls(Operation::CreateInstance).await?, 0);
    Ok(())
}

/// The instance would boot from its predecessor's bootstrap data.
#[tokio::test]
async fn nothing_is_launched_from_a_cached_machine_whose_name_another_has_taken() -> Result<()> {
    let (scene, proxy, writes) = proxied(&[]).await?;
    let record = hold_after_record(&writes);
    let old = scene.machine("m", "c", json!({})).await?.core;
    record.sprung(PATIENCE).await?;
    for resource in ["machines", "acmemachines"] {
        proxy.delay_events(resource, Duration::MAX);
    }
    force_remove(&scene, &old).await?;
    let new = scene.new_machine("m", "c", json!({})).core;
    scene.kube.create(&new).await?;

    // That is the refusal in its status, or else the providerID.
    let verdict = writes.hold(
        When::next(|write| write.is_to("acmemachines")),
        Moment::Before,
    );
    record.release();
    verdict.sprung(PATIENCE).await?;
    assert_eq!(scene.cloud.calls(Operation::CreateInstance).await?, 0);
    Ok(())
}

#[tokio::test]
async fn a_machine_that_is_restored_from_a_backup_outlives_its_cached_deletion() -> Result<()> {
    let (scene, proxy, _writes) = proxied(&[]).await?;
    let machine = scene.machine("m", "c", json!({})).await?;
    let control = scene.machine("control", "c", json!({})).await?;
    let mut backup = scene.ready(&machine).await?;
    scene.ready(&control).await?;
    scene.manager.kill();

    scene.kube.delete(&control.infra).await?;
    scene.kube.delete(&backup).await?;
    let deleted = scene.get(&backup).await?;
    let freed = json!({"metadata": {"finalizers": null}});
    scene.kube.patch(&backup, freed).await?;
    backup["metadata"]["resourceVersion"].take();
    scene.kube.create(&backup).await?;

    let version = deleted["metadata"]["resourceVersion"].as_str().unwrap();
    proxy.serve_old_lists("acmemachines", version);
    proxy.delay_events("acmemachines", Duration::MAX);
    scene.manager.restart().await?;
    scene.gone(&control.infra).await?;
    periods(&scene, 1).await?;
    assert_eq!(scene.cloud.calls(Operation::TerminateInstance).await?, 1);
    Ok(())
}
