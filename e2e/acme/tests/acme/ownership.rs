//! Only our token makes a resource ours, and only the cloud that made it can say that it is gone.

use fakecloud_sdk::UpdateTags;

use crate::front::{Answer, with_cloud_front};
use crate::pools::{annotate, change, pool, settled};
use crate::scene::*;

#[tokio::test]
#[ignore = "slow"]
async fn against_another_cloud_everything_waits_says_why_and_recovers() -> Result<()> {
    let scene = Scene::new().await?;
    let (pool, members) = pool(&scene, 1, json!({})).await?;
    let networked = scene.cluster("n", json!({"network": {}})).await?;
    let deleted = scene.machine("deleted", "n", json!({})).await?;
    let kept = scene.machine("kept", "n", json!({})).await?;
    tokio::try_join!(scene.ready(&deleted), scene.ready(&kept))?;
    scene.manager.kill();

    let other = world(&[]).await?;
    other.cloud.set_tokens(&[(&scene.cloud.token, "default")])?;
    let astray = options(&scene).await?.flag("--cloud-timeout", "1s");
    let astray = start(astray.flag("--cloud-endpoint", &other.cloud.url)).await?;
    scene.kube.delete(&deleted.core).await?;
    let new = scene.machine("new", "n", json!({})).await?;
    // These periods take twice as long as an absence needs to be final.
    periods(&other, 10).await?;
    for pair in [&scene.cluster, &networked, &pool, &deleted, &kept] {
        let waiting = scene.reason(&pair.infra, "OtherCloud").await?;
        assert!(message(&waiting).contains(&scene.cloud.url), "{waiting}");
    }
    scene
        .reason(&new.infra, "WaitingForClusterInfrastructure")
        .await?;
    assert_eq!(cloud_writes(&other).await?, 0);

    drop(astray);
    scene.manager.restart().await?;
    for pair in [&scene.cluster, &networked, &pool, &kept, &new] {
        scene.ready(pair).await?;
    }
    for pair in [&deleted, &kept, &new] {
        scene.delete(pair).await?;
    }
    assert_eq!(settled(&scene, &pool, 1, |_| true).await?, members);
    Ok(())
}

#[tokio::test]
async fn a_cloud_that_has_moved_is_followed_to_its_new_address() -> Result<()> {
    let scene = Scene::new().await?;
    let machine = scene.worker("m").await?;
    scene.manager.kill();
    let proxy = Proxy::http(&scene.cloud.url, &Writes::new())?;
    let _manager = start(options(&scene).await?.flag("--cloud-endpoint", proxy.url())).await?;
    for pair in [&scene.cluster, &machine] {
        let has_moved = |now: &Value| record(now)["cloud"] == proxy.url();
        scene
            .wait(&pair.infra, "the new address", has_moved)
            .await?;
    }
    scene.worker("next").await.map(drop)
}

#[tokio::test]
#[ignore = "slow"]
async fn an_id_that_has_gone_to_a_stranger_since_the_last_list_is_not_touched() -> Result<()> {
    let scene = Scene::with(&[], |options| options.flag("--sync-period", "1h")).await?;
    let (unmarked, namesake) =
        tokio::try_join!(scene.worker("unmarked"), scene.worker("namesake"))?;
    let ids = [&unmarked, &namesake].map(|it| instance_id(&it.infra));
    let remove = scene
        .cloud
        .api
        .instance(ids[0])
        .await?
        .tags
        .into_keys()
        .collect();
    let theirs = [
        ("token", "00000000-0000-4000-8000-000000000000"),
        ("cluster", "theirs"),
    ];
    let set = theirs
        .map(|(key, value)| (format!("capi.acme/{key}"), value.into()))
        .into();
    let retags = [
        UpdateTags {
            set: [].into(),
            remove,
        },
        UpdateTags {
            set,
            remove: vec![],
        },
    ];
    for (id, retag) in ids.iter().zip(&retags) {
        scene.cloud.api.update_tags(id, retag).await?;
    }

    let before = cloud_writes(&scene).await?;
    for machine in [&unmarked, &namesake] {
        change(&scene, &machine.infra, json!({"tags": {"a": "b"}})).await?;
        scene.reason(&machine.infra, "NotOurs").await?;
    }
    tokio::try_join!(scene.delete(&unmarked), scene.delete(&namesake))?;
    assert_eq!(cloud_writes(&scene).await?, before);
    let warnings = warning(&scene, "NotOurs").await?;
    let is_named = |id| warnings.contains(&format!("{id} is left running"));
    assert_eq!(ids.map(is_named), [true, false]);
    Ok(())
}

#[tokio::test]
#[ignore = "slow"]
async fn a_network_whose_cluster_has_lost_its_record_is_still_removed() -> Result<()> {
    let scene = Scene::new().await?;
    let mut cluster = scene.new_cluster("n", json!({"network": {}, "loadBalancer": false}));
    cluster.core["spec"]["controlPlaneEndpoint"] = json!({"host": "example.test", "port": 1});
    // As after a move, the token does not follow from the UID.
    let moved = json!({"token": "00000000-0000-4000-8000-000000000000", "account": "default", "balancer": "absent"});
    cluster.infra["metadata"]["annotations"] = json!({LAUNCH_ANNOTATION: moved.to_string()});
    scene.ready(&scene.create(&cluster).await?).await?;

    annotate(&scene, &cluster.infra, LAUNCH_ANNOTATION, Value::Null).await?;
    let is_back = |now: &Value| record(now)["token"] == moved["token"];
    scene.wait(&cluster.infra, "its record", is_back).await?;

    scene.manager.kill();
    annotate(&scene, &cluster.infra, LAUNCH_ANNOTATION, Value::Null).await?;
    scene.kube.delete(&cluster.infra).await?;
    scene.manager.restart().await?;
    scene.gone(&cluster.infra).await?;
    assert_eq!(scene.cloud.changes(Operation::CreateNetwork).await?, 4);
    assert_eq!(scene.cloud.networks().await?, []);
    Ok(())
}

#[tokio::test]
async fn a_group_that_has_lost_its_tags_is_named_and_keeps_its_pool_until_it_has_them_again()
-> Result<()> {
    let scene = Scene::new().await?;
    let (pool, _) = pool(&scene, 0, json!({})).await?;
    let group = scene.cloud.groups().await?.remove(0);
    let retag = async |set, remove| {
        let change = UpdateTags { set, remove };
        scene.cloud.api.update_group_tags(&group.id, &change).await
    };
    retag([].into(), group.tags.keys().cloned().collect()).await?;
    scene.kube.delete(&pool.core).await?;
    scene
        .wait(&pool.infra, "its deletion to stall", |now| {
            is_held_by(now, &group.id)
        })
        .await?;

    retag(group.tags.clone(), vec![]).await?;
    scene.gone(&pool.infra).await?;
    assert_eq!(scene.cloud.groups().await?, []);
    Ok(())
}

#[tokio::test]
#[ignore = "slow"]
async fn a_network_that_cannot_go_is_named_and_so_is_what_keeps_it() -> Result<()> {
    let (scene, front) = with_cloud_front(|options| options).await?;
    let cluster = scene.cluster("n", json!({"network": {}})).await?;
    let network = scene.ready(&cluster).await?["status"]["network"][0]["id"].take();
    let network = network.as_str().unwrap();
    let stranger = strangers_instance(&scene, |it| it.network = Some(network.into())).await?;

    // This cloud cannot retag a network.
    front.answer(
        |seen| match seen.path.contains("/networks") && seen.method == "GET" {
            true => Answer::Edit(|page| {
                page["items"]
                    .as_array_mut()
                    .unwrap()
                    .iter_mut()
                    .for_each(|it| it["tags"] = json!({}))
            }),
            false => Answer::Forward,
        },
    );
    scene.reason(&cluster.infra, "NotOurs").await?;
    scene.kube.delete(&cluster.core).await?;
    scene
        .wait(&cluster.infra, "its deletion to stall", |now| {
            is_held_by(now, network)
        })
        .await?;

    front.answer(|_| Answer::Forward);
    let refused = scene.reason(&cluster.infra, "CloudRefused").await?;
    assert!(message(&refused).contains(&stranger), "{refused}");
    scene.cloud.api.terminate_instance(&stranger).await?;
    scene.gone(&cluster.infra).await?;
    assert_eq!(scene.cloud.networks().await?, []);
    Ok(())
}

fn is_held_by(object: &Value, id: &str) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
        && condition(object, "Ready")["observedGeneration"] == object["metadata"]["generation"]
        && condition(object, "Ready")["reason"] == "NotOurs"
        && message(object).contains(id)
}

#[tokio::test]
async fn a_cluster_that_is_made_again_in_another_region_is_refused() -> Result<()> {
    let scene = Scene::new().await?;
    scene.worker("first").await?;
    force_remove(&scene, &scene.cluster.infra).await?;
    let again = |region: &str| scene.object("AcmeCluster", "c", json!({"region": region}));
    let wrong = scene.kube.create(&again("region-2")).await?;
    assert!(message(&scene.reason(&wrong, "InvalidSpec").await?).contains("region-1"));
    let second = scene.machine("second", "c", json!({})).await?;
    scene
        .reason(&second.infra, "WaitingForClusterInfrastructure")
        .await?;

    scene.kube.delete(&wrong).await?;
    scene.gone(&wrong).await?;
    scene.kube.create(&again("region-1")).await?;
    assert_eq!(
        scene.ready(&second).await?["status"]["failureDomain"],
        "zone-a"
    );
    Ok(())
}
