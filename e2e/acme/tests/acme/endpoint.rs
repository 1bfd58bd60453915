//! A cluster's endpoint always leads to its own control plane, and to no other.

use std::time::Duration;

use crate::scene::*;

async fn targets(world: &World, balancer: &str, expected: &[&Value]) -> Result<()> {
    let mut expected: Vec<_> = expected
        .iter()
        .map(|machine| instance_id(machine))
        .collect();
    expected.sort();
    wait_for("the targets", PATIENCE, || async {
        let mut targets = world.cloud.api.load_balancer(balancer).await?.targets;
        targets.sort();
        ensure!(targets == expected, "{targets:?}, not {expected:?}");
        Ok(())
    })
    .await
}

/// A ready control-plane machine. Its `infra` is as it was when it became ready.
async fn controller(world: &World, name: &str, cluster: &str) -> Result<Pair> {
    let pair = world
        .create(&control_plane(world.new_machine(name, cluster, json!({}))))
        .await?;
    Ok(Pair {
        infra: world.ready(&pair).await?,
        ..pair
    })
}

fn own_endpoint() -> Value {
    json!({"host": "api.example.test", "port": 6443})
}

#[tokio::test]
async fn a_healthy_condition_has_no_message() -> Result<()> {
    let scene = Scene::new().await?;
    let template = scene
        .kube
        .create(&scene.object(
            "AcmeMachineTemplate",
            "t",
            json!({"template": {"spec": {}}}),
        ))
        .await?;
    for object in [
        &scene.cluster.infra,
        &scene.worker("m").await?.infra,
        &template,
    ] {
        let ready = scene.reason(object, "Ready").await?;
        assert!(
            ready["status"]["conditions"]
                .as_array()
                .unwrap()
                .iter()
                .all(|it| it["message"] == ""),
            "{ready}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_balancer_made_before_the_cluster_got_another_endpoint_stays_and_a_warning_names_both()
-> Result<()> {
    let scene = Scene::new().await?;
    let balancer = scene.cloud.balancers().await?.remove(0);
    scene
        .kube
        .patch(
            &scene.cluster.core,
            json!({"spec": {"controlPlaneEndpoint": own_endpoint()}}),
        )
        .await?;
    let warning = warning(&scene, "EndpointsDiffer").await?;
    assert!(
        warning.contains("api.example.test:6443")
            && warning.contains(&format!("{}:{}", balancer.host, balancer.port))
    );
    let machine = controller(&scene, "m", "c").await?;
    targets(&scene, &balancer.id, &[&machine.infra]).await?;
    assert_eq!(message(&scene.ready(&scene.cluster).await?), "");
    scene.delete(&scene.cluster).await?;
    scene.cloud_is_empty().await
}

#[tokio::test]
async fn a_cluster_that_is_made_again_takes_its_balancer_back_under_any_name() -> Result<()> {
    let scene = Scene::new().await?;
    let balancer = scene.cloud.balancers().await?.remove(0);
    let (mut infra, mut machine) = (
        scene.cluster.infra.clone(),
        controller(&scene, "first", "c").await?,
    );
    for name in ["c", "renamed"] {
        force_remove(&scene, &infra).await?;
        // A list that fails must not pass for one with no balancer.
        fault(
            &scene,
            Fault::new(Effect::Error {
                code: Code::Unavailable,
            })
            .on(Operation::ListLoadBalancers)
            .times(2),
        )
        .await?;
        infra = scene
            .kube
            .create(&scene.object("AcmeCluster", name, json!({})))
            .await?;
        scene
            .kube
            .patch(
                &scene.cluster.core,
                json!({"spec": {"infrastructureRef": {"name": name}}}),
            )
            .await?;
        assert_eq!(
            scene.reason(&infra, "Ready").await?["spec"]["controlPlaneEndpoint"]["port"],
            balancer.port
        );

        let next = controller(&scene, &format!("after-{name}"), "c").await?;
        scene.delete(&machine).await?;
        targets(&scene, &balancer.id, &[&next.infra]).await?;
        machine = next;
    }
    periods(&scene, 1).await?;
    until_metric(
        &scene.manager,
        "acme_manager_orphans{kind=\"load balancer\"} 0\n",
    )
    .await?;
    scene.delete(&scene.cluster).await?;
    assert_eq!(scene.cloud.calls(Operation::CreateLoadBalancer).await?, 1);
    scene.cloud_is_empty().await
}

#[tokio::test]
async fn another_management_clusters_balancer_of_the_same_name_is_never_touched() -> Result<()> {
    let scene = Scene::new().await?;
    let ours = scene.cloud.balancers().await?.remove(0);
    for name in ["c", "bare", "brought"] {
        let mut tags = ours.tags.clone();
        tags.extend(["name", "cluster"].map(|tag| (format!("capi.acme/{tag}"), name.into())));
        tags.insert(
            "capi.acme/token".into(),
            "00000000-0000-4000-8000-000000000000".into(),
        );
        let request = fakecloud_sdk::CreateLoadBalancer {
            name: name.into(),
            port: None,
            network: None,
            tags,
        };
        scene.cloud.api.create_load_balancer(name, &request).await?;
    }
    scene
        .kube
        .create(&builders::cluster(&scene.ns, "bare", None))
        .await?;
    scene
        .bootstrap_secret("bare-bootstrap", "bare", "data")
        .await?;
    let brought = scene
        .cluster("brought", json!({"controlPlaneEndpoint": own_endpoint()}))
        .await?;
    for name in ["c", "bare", "brought"] {
        scene.delete(&controller(&scene, name, name).await?).await?;
    }
    scene.delete(&brought).await?;
    scene.delete(&scene.cluster).await?;

    for operation in [
        Operation::Register,
        Operation::Deregister,
        Operation::DeleteLoadBalancer,
    ] {
        assert_eq!(scene.cloud.calls(operation).await?, 1, "{operation}");
    }
    assert_eq!(scene.cloud.balancers().await?.len(), 3);
    Ok(())
}

#[tokio::test]
async fn a_draining_machine_leaves_the_balancer_once_another_can_take_over() -> Result<()> {
    // No list of the cloud comes to help: each step must follow from a watch.
    let scene = Scene::with(&[], |options| options.flag("--sync-period", "1h")).await?;
    let balancer = scene.cloud.balancers().await?.remove(0).id;
    // The pause holds the stand-in where real core would drain.
    let drain = async |machine: &Pair| {
        scene
            .kube
            .patch(
                &machine.core,
                json!({"metadata": {"annotations": {builders::PAUSED_ANNOTATION: ""}}}),
            )
            .await?;
        scene.kube.delete(&machine.core).await
    };
    let first = controller(&scene, "first", "c").await?;
    drain(&first).await?;
    scene.worker("control").await?;
    assert_eq!(scene.cloud.calls(Operation::Deregister).await?, 0);

    let second = controller(&scene, "second", "c").await?;
    targets(&scene, &balancer, &[&second.infra]).await?;
    assert_eq!(scene.get(&first.infra).await?["status"]["ready"], true);
    drain(&second).await?;
    targets(&scene, &balancer, &[&first.infra, &second.infra]).await
}

#[tokio::test]
#[ignore = "slow"]
async fn an_instance_or_a_balancer_that_has_lost_its_tags_is_left_alone_and_named() -> Result<()> {
    let scene = Scene::new().await?;
    let machine = scene.worker("m").await?;
    let instance = scene.cloud.instances().await?.remove(0);
    let strip = fakecloud_sdk::UpdateTags {
        set: [].into(),
        remove: instance.tags.into_keys().collect(),
    };
    scene.cloud.api.update_tags(&instance.id, &strip).await?;
    scene.reason(&machine.infra, "NotOurs").await?;
    scene.delete(&machine).await?;
    let is_named = |text: &str| {
        text.lines()
            .any(|line| line.contains(&instance.id) && line.contains("left running"))
    };
    assert!(is_named(&scene.manager.log()) && is_named(&warning(&scene, "NotOurs").await?));
    assert_eq!(
        scene.cloud.api.instance(&instance.id).await?.state,
        State::Running
    );

    // This cloud cannot retag a balancer, but one that it has forgotten looks the same.
    let port = scene.cloud.balancers().await?[0].port;
    scene.cloud.restart().await?;
    scene.delete(&scene.cluster).await?;
    assert!(
        warning(&scene, "NotFound")
            .await?
            .contains(&port.to_string())
    );
    Ok(())
}

#[tokio::test]
async fn a_deleted_machine_leaves_a_balancer_that_lists_do_not_show_yet() -> Result<()> {
    let window = ["--consistency-window", "5m"];
    let scene = Scene::with(&window, |options| options.flag("--sync-period", "1h")).await?;
    let machine = controller(&scene, "m", "c").await?;
    let lag = Fault::new(Effect::Lag { ms: 300_000 }).on(Operation::ListLoadBalancers);
    fault(&scene, lag).await?;
    scene.delete(&machine).await?;
    assert_eq!(scene.cloud.balancers().await?[0].targets, [""; 0]);
    Ok(())
}

#[tokio::test]
async fn a_deleted_machine_leaves_a_balancer_that_the_caches_do_not_know_yet() -> Result<()> {
    let proxy = Proxy::api_server(&rig().await.bed, &Writes::new())?;
    let scene = Scene::with(&[], |options| options.through(&proxy)).await?;
    let machine = controller(&scene, "m", "c").await?;
    scene.manager.kill();
    // With nothing left to end, the plan has no other reason to read past its caches.
    let id = instance_id(&machine.infra);
    scene.cloud.api.terminate_instance(id).await?;
    let Pair { core, infra } = &scene.cluster;
    for (resource, as_created) in [("clusters", core), ("acmeclusters", infra)] {
        let version = as_created["metadata"]["resourceVersion"].as_str().unwrap();
        proxy.serve_old_lists(resource, version);
        proxy.delay_events(resource, Duration::MAX);
    }
    scene.manager.restart().await?;
    scene.delete(&machine).await?;
    assert_eq!(scene.cloud.balancers().await?[0].targets, [""; 0]);
    Ok(())
}
