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
#[ignore = "slow"]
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
