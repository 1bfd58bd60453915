//! What a cloud, or a proxy in front of it, can cost the manager is bounded.

use std::time::Duration;

use http::Method;

use crate::front::{Answer, Seen, with_cloud_front};
use crate::scene::*;

#[tokio::test]
#[ignore = "slow"]
async fn a_cloud_that_hangs_does_not_cost_each_machine_a_deadline() -> Result<()> {
    let scene = Scene::with(&[], |options| {
        options
            .flag("--concurrency", 2)
            .flag("--sync-period", "1h")
            .flag("--cloud-timeout", "3s")
    })
    .await?;
    scene.manager.kill();
    let mut machines = Vec::new();
    for number in 0..40 {
        machines.push(scene.machine(&format!("m{number}"), "c", json!({})).await?);
    }
    fault(&scene, Fault::new(Effect::Hang)).await?;
    scene.manager.restart().await?;
    for machine in &machines {
        scene.reason(&machine.infra, "CloudUnavailable").await?;
    }
    let hung = scene.cloud.calls(Operation::GetAccount).await?;
    assert!(hung < 20, "{hung} calls for 40 machines");
    Ok(())
}

#[tokio::test]
async fn a_list_that_never_ends_is_given_up_and_shows_in_the_condition() -> Result<()> {
    let (scene, front) = with_cloud_front(|options| options).await?;
    front.answer(|seen| match seen.path.contains("load-balancers?") {
        true => Answer::Edit(|page| *page = json!({"items": [], "nextPageToken": "same"})),
        false => Answer::Forward,
    });
    let doubtful = scene
        .reason(&scene.cluster.infra, "CloudUnavailable")
        .await?;
    assert!(message(&doubtful).contains("same page twice"), "{doubtful}");
    front.answer(|_| Answer::Forward);
    scene.ready(&scene.cluster).await.map(drop)
}

#[tokio::test]
#[ignore = "slow"]
async fn each_page_of_a_list_obeys_the_rate_limit() -> Result<()> {
    let (_scene, front) = with_cloud_front(|options| options.flag("--cloud-qps", 5)).await?;
    front.answer(|_| {
        Answer::Edit(|page| {
            *page = json!({"items": [], "nextPageToken": rand::random::<u64>().to_string()})
        })
    });
    let pages = front
        .until_seen(16, |seen| seen.path.contains("pageToken"))
        .await?;
    // Five may go at once. A slow machine only makes the rest take longer.
    assert!(pages[15].at - pages[0].at >= Duration::from_millis(1500));
    Ok(())
}

#[tokio::test]
#[ignore = "slow"]
async fn retry_after_from_a_proxy_is_respected() -> Result<()> {
    let (scene, front) = with_cloud_front(|options| options.flag("--sync-period", "1h")).await?;
    let is_create = |seen: &Seen| seen.method == Method::POST && seen.path.ends_with("/instances");
    front.answer_once(is_create, Answer::TooManyRequests { seconds: 3 });
    scene.worker("m").await?;
    let creates = front.seen(is_create);
    assert!(creates[1].at - creates[0].at >= Duration::from_secs(3));
    Ok(())
}

#[tokio::test]
async fn a_step_whose_reply_lags_is_looked_at_again_later() -> Result<()> {
    let (scene, front) = with_cloud_front(|options| options.flag("--sync-period", "1h")).await?;
    let machine = scene.worker("m").await?;
    let is_update = |seen: &Seen| seen.path.ends_with("/tags");
    front.answer(|seen| match seen.path.contains("/instances/") {
        true => Answer::Edit(|instance| instance["tags"]["capi.acme/user-keys"] = json!("")),
        false => Answer::Forward,
    });
    scene
        .kube
        .patch(&machine.infra, json!({"spec": {"tags": {"a": "b"}}}))
        .await?;
    let waiting = scene.reason(&machine.infra, "WaitingForCloud").await?;
    assert_eq!(waiting["status"]["ready"], true);
    let updates = front.until_seen(5, is_update).await?;
    assert!(updates[4].at - updates[0].at >= Duration::from_millis(400));
    front.answer(|_| Answer::Forward);
    scene.ready(&machine).await.map(drop)
}

#[tokio::test]
async fn an_accounts_orphans_are_reported_after_its_last_object_and_its_secret_are_gone()
-> Result<()> {
    let world = world(&[]).await?;
    let manager = start(options(&world).await?.without("--cloud-token-file")).await?;
    let secret = world.credentials("token", &world.cloud.token).await?;
    for name in ["a", "b"] {
        let cluster = world
            .cluster(name, json!({"identityRef": {"name": "token"}}))
            .await?;
        world.ready(&cluster).await?;
        force_remove(&world, &cluster.infra).await?;
    }
    world.kube.delete(&secret).await?;
    world.gone(&secret).await?;
    periods(&world, 2).await?;
    until_metric(&manager, "acme_manager_orphans{kind=\"load balancer\"} 2\n").await?;
    for balancer in world.cloud.balancers().await? {
        world.cloud.api.delete_load_balancer(&balancer.id).await?;
    }
    until_metric(&manager, "acme_manager_orphans{kind=\"load balancer\"} 0\n").await
}

#[tokio::test]
#[ignore = "slow"]
async fn failure_domains_follow_the_clouds_zones() -> Result<()> {
    let (scene, front) = with_cloud_front(|options| options).await?;
    front.answer(|seen| match seen.path.ends_with("/catalogue") {
        true => Answer::Edit(|catalogue| catalogue["zones"] = json!(["zone-d", "zone-a"])),
        false => Answer::Forward,
    });
    let domains =
        json!(["zone-a", "zone-d"].map(|name| json!({"name": name, "controlPlane": true})));
    scene
        .wait(&scene.cluster.core, "the new zones", |now| {
            now["status"]["failureDomains"] == domains
        })
        .await
        .map(drop)
}
