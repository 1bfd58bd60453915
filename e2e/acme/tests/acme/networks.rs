//! What a real cloud has beside instances: regions, networks, and creates that end later.

use crate::front::{Answer, with_cloud_front};
use crate::scene::*;

fn with_network() -> Value {
    json!({"region": "region-2", "network": {"cidr": "192.168.0.0/24"}})
}

#[tokio::test]
async fn a_cluster_gets_a_network_in_its_region_and_it_is_removed_last() -> Result<()> {
    let scene = Scene::new().await?;
    let cluster = scene.cluster("n", with_network()).await?;
    let mut machine = control_plane(scene.new_machine("m", "n", json!({})));
    machine.core["spec"]["failureDomain"] = "zone-y".into();
    let ready = scene.ready(&scene.create(&machine).await?).await?;
    assert_eq!(ready["status"]["addresses"][0]["address"], "192.168.0.17");

    let status = scene.ready(&cluster).await?["status"].take();
    let networks = scene.cloud.networks().await?;
    let expected = json!([
        {"kind": "network", "id": networks[0].id},
        {"kind": "subnet", "zone": "zone-x", "id": networks[1].id},
        {"kind": "subnet", "zone": "zone-y", "id": networks[2].id},
    ]);
    assert_eq!(
        (&status["network"], networks.len(), &*networks[0].region),
        (&expected, 3, "region-2")
    );
    assert_eq!(status["failureDomains"].as_array().unwrap().len(), 2);

    // Its region has a list of its own.
    scene.cloud.api.stop_instance(instance_id(&ready)).await?;
    scene.reason(&machine.infra, "Stopped").await?;
    scene.delete(&cluster).await?;
    let last = [
        Operation::DeleteLoadBalancer,
        Operation::DeleteNetwork,
        Operation::DeleteNetwork,
        Operation::DeleteNetwork,
    ];
    assert!(
        cloud_changes(&scene).await?.ends_with(&last) && scene.cloud.networks().await?.is_empty()
    );
    Ok(())
}

#[tokio::test]
async fn a_bad_region_or_cidr_is_named_and_neither_can_change() -> Result<()> {
    let scene = Scene::new().await?;
    for cidr in ["10.0.0.0/25", "0.0.0.0/0", "fd00::/16", "nonsense"] {
        let refused = refusal(
            scene
                .kube
                .create(&scene.object("AcmeCluster", "bad", json!({"network": {"cidr": cidr}})))
                .await,
        );
        assert!(
            refused.contains("spec.network.cidr") && refused.contains("/24"),
            "{refused}"
        );
    }
    for change in [
        json!({"region": "region-2"}),
        json!({"network": {}}),
        json!({"loadBalancer": false}),
    ] {
        assert!(
            refusal(
                scene
                    .kube
                    .patch(&scene.cluster.infra, json!({"spec": change}))
                    .await
            )
            .contains("cannot change")
        );
    }
    let lost = scene
        .cluster("lost", json!({"region": "atlantis", "network": {}}))
        .await?;
    let named = scene.reason(&lost.infra, "InvalidSpec").await?;
    assert!(message(&named).contains("spec.region") && message(&named).contains("region-2"));
    scene.delete(&lost).await?;
    assert_eq!(cloud_writes(&scene).await?, 1);
    Ok(())
}

#[tokio::test]
async fn a_network_is_an_orphan_without_its_cluster_and_is_found_again_with_the_balancer()
-> Result<()> {
    let scene = Scene::new().await?;
    let cluster = scene.cluster("n", json!({"network": {}})).await?;
    let before = scene.ready(&cluster).await?;
    scene
        .wait(&cluster.core, "its endpoint", |now| {
            now["spec"]["controlPlaneEndpoint"].is_object()
        })
        .await?;
    force_remove(&scene, &cluster.infra).await?;
    until_metric(&scene.manager, "acme_manager_orphans{kind=\"subnet\"} 3\n").await?;

    // Even an empty one takes the network back, and its machines go into it.
    let again = scene
        .kube
        .create(&scene.object("AcmeCluster", "n", json!({})))
        .await?;
    assert_eq!(
        scene.reason(&again, "Ready").await?["status"]["network"],
        before["status"]["network"]
    );
    until_metric(&scene.manager, "acme_manager_orphans{kind=\"network\"} 0\n").await?;
    scene.delete(&cluster).await?;
    assert_eq!(
        (
            scene.cloud.calls(Operation::CreateNetwork).await?,
            scene.cloud.networks().await?
        ),
        (4, vec![])
    );
    Ok(())
}

#[tokio::test]
#[ignore = "slow"]
async fn a_zone_that_opens_gets_a_subnet_and_a_part_that_is_lost_is_never_replaced() -> Result<()> {
    let (scene, front) = with_cloud_front(|options| options).await?;
    front.answer(|seen| match seen.path.ends_with("/catalogue") {
        true => Answer::Edit(|catalogue| catalogue["zones"] = json!(["zone-b"])),
        false => Answer::Forward,
    });
    let cluster = scene.cluster("n", json!({"network": {}})).await?;
    assert_eq!(
        scene.ready(&cluster).await?["status"]["network"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
    front.answer(|_| Answer::Forward);
    let grown = scene
        .wait(&cluster.infra, "three zones", |now| {
            now["status"]["failureDomains"][2].is_object()
        })
        .await?;
    let lost = grown["status"]["network"][3]["id"].as_str().unwrap();

    scene.cloud.api.delete_network(lost).await?;
    assert!(message(&scene.reason(&cluster.infra, "Gone").await?).contains(lost));
    scene
        .reason(
            &scene.machine("m", "n", json!({})).await?.infra,
            "WaitingForClusterInfrastructure",
        )
        .await?;
    scene.delete(&cluster).await?;
    assert_eq!(
        (
            scene.cloud.calls(Operation::CreateNetwork).await?,
            scene.cloud.networks().await?
        ),
        (4, vec![])
    );
    Ok(())
}

#[tokio::test]
#[ignore = "slow"]
async fn a_failed_operation_gives_its_message_and_the_next_attempt_makes_one_of_each() -> Result<()>
{
    let cloud = ["--operation-time", "200ms", "--dead-on-failure"];
    let scene = Scene::with(&cloud, |options| options).await?;
    for operation in [
        Operation::CreateNetwork,
        Operation::CreateLoadBalancer,
        Operation::CreateInstance,
        Operation::CreateGroup,
    ] {
        fault(
            &scene,
            Fault::new(Effect::FailOperation).on(operation).times(1),
        )
        .await?;
    }
    let cluster = scene.cluster("n", with_network()).await?;
    let ready = scene
        .ready(&scene.machine("m", "n", json!({})).await?)
        .await?;
    assert!(
        ready["metadata"]["annotations"][LAUNCH_ANNOTATION]
            .as_str()
            .unwrap()
            .contains(r#""attempt":1"#)
    );
    assert!(
        warning(&scene, "OperationFailed")
            .await?
            .contains("a fault is set for this operation")
    );
    let made = (
        scene.cloud.instances().await?.len(),
        scene.cloud.networks().await?.len(),
        scene.cloud.balancers().await?.len(),
    );
    assert_eq!(made, (1, 3, 2));
    scene.delete(&cluster).await?;
    let (pool, _) = crate::pools::pool(&scene, 1, json!({})).await?;
    assert_eq!(record(&scene.get(&pool.infra).await?)["attempt"], 1);
    assert_eq!(scene.cloud.groups().await?.len(), 1);
    scene.delete(&scene.cluster).await?;
    scene.cloud_is_empty().await
}
