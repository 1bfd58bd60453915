//! The InfraCluster contract.

use crate::scene::*;

#[tokio::test]
async fn a_cluster_gets_a_load_balancer_as_its_endpoint_and_zones_as_its_failure_domains()
-> Result<()> {
    let scene = Scene::new().await?;
    let ready = scene.ready(&scene.cluster).await?;
    let [balancer] = &scene.cloud.balancers().await?[..] else {
        panic!("expected one balancer")
    };
    let endpoint = json!({"host": balancer.host, "port": balancer.port});
    let domains = json!(
        ["zone-a", "zone-b", "zone-c"].map(|name| json!({"name": name, "controlPlane": true}))
    );
    assert_eq!(
        (
            &ready["spec"]["controlPlaneEndpoint"],
            &ready["status"]["failureDomains"]
        ),
        (&endpoint, &domains)
    );
    assert_eq!(
        (
            &ready["status"]["ready"],
            &ready["status"]["initialization"]["provisioned"]
        ),
        (&json!(true), &json!(true))
    );
    assert_eq!(ready["metadata"]["finalizers"], json!([FINALIZER]));
    let core = scene.get(&scene.cluster.core).await?;
    assert_eq!(
        (
            &core["spec"]["controlPlaneEndpoint"],
            &core["status"]["failureDomains"]
        ),
        (&endpoint, &domains)
    );
    Ok(())
}

#[tokio::test]
async fn a_cluster_waits_for_its_owner() -> Result<()> {
    let scene = Scene::new().await?;
    let mut cluster = scene.new_cluster("late", json!({}));
    // A label is not an owner.
    cluster.infra["metadata"]["labels"] = json!({builders::CLUSTER_NAME_LABEL: "c"});
    scene.kube.create(&cluster.infra).await?;
    assert_eq!(
        scene.reason(&cluster.infra, "WaitingForCluster").await?["metadata"].get("finalizers"),
        None
    );
    assert_eq!(scene.cloud.balancers().await?.len(), 1);
    scene.kube.create(&cluster.core).await?;
    scene.ready(&cluster).await.map(drop)
}

#[tokio::test]
async fn a_chosen_port_that_is_taken_is_named_and_used_once_it_is_free() -> Result<()> {
    let scene = Scene::new().await?;
    let port = capi_testbed::free_port()?;
    let taken = std::net::TcpListener::bind(("127.0.0.1", port))?;
    let cluster = scene
        .cluster("d", json!({"controlPlaneEndpoint": {"port": port}}))
        .await?;
    assert!(message(&scene.reason(&cluster.infra, "PortInUse").await?).contains(&port.to_string()));
    drop(taken);
    assert_eq!(
        scene.ready(&cluster).await?["spec"]["controlPlaneEndpoint"],
        json!({"host": "127.0.0.1", "port": port})
    );
    Ok(())
}

#[tokio::test]
async fn an_endpoint_that_the_user_brings_gets_no_load_balancer() -> Result<()> {
    let scene = Scene::new().await?;
    let spec = json!({"controlPlaneEndpoint": {"host": "api.example.com", "port": 443}});
    let cluster = scene.cluster("own", spec.clone()).await?;
    let ready = scene.ready(&cluster).await?;
    assert_eq!(
        (
            &ready["spec"],
            ready["status"]["failureDomains"].as_array().unwrap().len()
        ),
        (&spec, 3)
    );
    scene
        .ready(
            &scene
                .create(&control_plane(scene.new_machine("m", "own", json!({}))))
                .await?,
        )
        .await?;
    scene.delete(&cluster).await?;
    let only_the_machine = [
        Operation::CreateLoadBalancer,
        Operation::CreateInstance,
        Operation::TerminateInstance,
    ];
    assert_eq!(cloud_changes(&scene).await?, only_the_machine);
    Ok(())
}

#[tokio::test]
async fn an_externally_managed_cluster_is_left_alone() -> Result<()> {
    let scene = Scene::new().await?;
    let mut cluster = scene.new_cluster("theirs", json!({}));
    cluster.infra["metadata"]["annotations"] = json!({"cluster.x-k8s.io/managed-by": "terraform"});
    scene.create(&cluster).await?;
    scene
        .wait(&cluster.infra, "its owner", |now| {
            now["metadata"]["ownerReferences"].is_array()
        })
        .await?;
    scene
        .ready(&scene.cluster("control", json!({})).await?)
        .await?;
    periods(&scene, 1).await?;
    let now = scene.get(&cluster.infra).await?;
    assert_eq!(
        (now.get("status"), now["metadata"].get("finalizers")),
        (None, None)
    );
    assert_eq!(scene.cloud.balancers().await?.len(), 2);
    Ok(())
}

#[tokio::test]
async fn a_cluster_is_deleted_after_its_machines() -> Result<()> {
    let scene = Scene::with(&[], |options| options.flag("--sync-period", "1h")).await?;
    let machine = scene.worker("m").await?;
    let other = scene.cluster("other", json!({})).await?;
    scene
        .ready(&scene.machine("unrelated", "other", json!({})).await?)
        .await?;
    scene.kube.delete(&scene.cluster.infra).await?;
    scene
        .reason(&scene.cluster.infra, "WaitingForMachines")
        .await?;
    assert_eq!(scene.cloud.balancers().await?.len(), 2);

    scene.delete(&machine).await?;
    scene.gone(&scene.cluster.infra).await?;
    let [left] = &scene.cloud.balancers().await?[..] else {
        panic!("expected one balancer")
    };
    assert_eq!(
        scene.ready(&other).await?["spec"]["controlPlaneEndpoint"]["port"],
        left.port
    );
    Ok(())
}

#[tokio::test]
async fn a_lost_load_balancer_is_reported_and_never_replaced() -> Result<()> {
    let scene = Scene::new().await?;
    scene
        .cloud
        .api
        .delete_load_balancer(&scene.cloud.balancers().await?[0].id)
        .await?;
    let lost = scene.reason(&scene.cluster.infra, "Gone").await?;
    assert_eq!(
        (
            &lost["status"]["ready"],
            &lost["status"]["initialization"]["provisioned"]
        ),
        (&json!(false), &json!(true))
    );
    periods(&scene, 2).await?;
    assert_eq!(
        scene.get(&scene.cluster.infra).await?["status"],
        lost["status"]
    );
    scene.delete(&scene.cluster).await?;
    assert_eq!(scene.cloud.calls(Operation::CreateLoadBalancer).await?, 1);
    Ok(())
}

#[tokio::test]
async fn a_cluster_that_was_never_ready_is_deleted_with_its_machines_and_its_late_balancer()
-> Result<()> {
    let world = world(&[]).await?;
    let _manager = start(options(&world).await?).await?;
    fault(
        &world,
        Fault::new(Effect::LandLate { ms: 1900 })
            .on(Operation::CreateLoadBalancer)
            .times(1),
    )
    .await?;
    fault(
        &world,
        Fault::new(Effect::Error {
            code: Code::Unavailable,
        })
        .on(Operation::CreateLoadBalancer),
    )
    .await?;
    let cluster = world.cluster("c", json!({})).await?;
    let machine = world.machine("m", "c", json!({})).await?;
    world
        .reason(&machine.infra, "WaitingForClusterInfrastructure")
        .await?;
    until_calls(&world, Operation::CreateLoadBalancer, 1).await?;
    world.delete(&cluster).await?;
    world.gone(&machine.infra).await?;
    assert_eq!(
        cloud_changes(&world).await?,
        [Operation::CreateLoadBalancer, Operation::DeleteLoadBalancer]
    );
    Ok(())
}
