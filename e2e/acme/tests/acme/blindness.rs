//! Whatever stops the manager from seeing or acting is noticed, and tried again.

use std::process::Command;
use std::time::Duration;

use capi_testbed::Signal;
use http::Method;

use crate::front::{Answer, Front, Seen, through};
use crate::scene::*;

#[tokio::test]
#[ignore = "slow"]
async fn watches_and_idle_connections_that_go_silent_are_replaced() -> Result<()> {
    let front = Front::of_api_server().await?;
    let scene = through(&front, |options| options.flag("--sync-period", "1h")).await?;
    // Many requests at once leave many idle connections, each of which could cost a deadline.
    let names = ["a", "b", "c", "d", "e", "f", "g", "h"];
    let before = futures::future::try_join_all(names.map(|name| scene.worker(name))).await?;
    front.silence_connections();
    tokio::try_join!(scene.worker("after"), scene.delete(&before[0]))?;
    assert!(scene.manager.log().contains("it went silent"));
    Ok(())
}

#[tokio::test]
#[ignore = "slow"]
async fn a_list_that_is_never_answered_after_a_watch_expired_is_sent_again() -> Result<()> {
    let proxy = Proxy::api_server(&rig().await.bed, &Writes::new())?;
    let front = Front::of(proxy.url()).await?;
    let scene = through(&front, |options| options).await?;
    let is_list =
        |seen: &Seen| seen.path.contains("/acmemachines?") && !seen.path.contains("watch=");
    let lists = front.seen(is_list).len();
    front.answer_once(is_list, Answer::Never);
    proxy.expire_watches("acmemachines");
    front.until_seen(lists + 1, is_list).await?;
    scene.worker("m").await.map(drop)
}

#[tokio::test]
#[ignore = "slow"]
async fn the_manager_catches_up_after_etcd_is_restored_from_an_older_copy() -> Result<()> {
    let rig = own_rig().await?;
    let world = rig.world("test", world(&[]).await?.cloud).await?;
    let manager = rig.provider.start(options(&world).await?).await?;
    world.cluster("c", json!({})).await?;
    let old = world.machine("old", "c", json!({})).await?;
    world.ready(&old).await?;

    let (data, copy) = (
        rig.bed.folder().join("etcd"),
        rig.bed.folder().join("etcd-copy"),
    );
    rig.bed.etcd().signal(Signal::Stop)?;
    ensure!(
        Command::new("cp")
            .arg("-R")
            .args([&data, &copy])
            .status()?
            .success()
    );
    rig.bed.etcd().signal(Signal::Cont)?;
    // The manager's versions run far ahead of the copy's.
    for number in 0..100 {
        world
            .kube
            .patch(
                &old.infra,
                json!({"metadata": {"labels": {"n": number.to_string()}}}),
            )
            .await?;
    }
    world
        .ready(&world.machine("forgotten", "c", json!({})).await?)
        .await?;

    rig.bed.api_server().kill();
    rig.bed.etcd().kill();
    std::fs::remove_dir_all(&data)?;
    std::fs::rename(&copy, &data)?;
    rig.bed.etcd().restart()?;
    rig.bed.restart_api_server().await?;

    let world = rig.world("test", world.cloud).await?;
    assert_eq!(
        world.get(&old.infra).await?["metadata"]["labels"].get("n"),
        None
    );
    // The stand-in is as stale as the manager was, so the test does core's part.
    let mut new = world.new_machine("new", "c", json!({}));
    let core = world.kube.create(&new.core).await?;
    let owner = json!({"apiVersion": core["apiVersion"], "kind": "Machine", "name": "new", "uid": core["metadata"]["uid"], "controller": true});
    new.infra["metadata"]["ownerReferences"] = json!([owner]);
    world.kube.create(&new.infra).await?;
    world.ready(&new).await?;
    world.kube.delete(&old.infra).await?;
    world.gone(&old.infra).await?;
    until_metric(&manager, "acme_manager_orphans{kind=\"instance\"} 1\n").await
}

#[tokio::test]
#[ignore = "slow"]
async fn a_cluster_nested_deeper_than_the_parser_goes_stops_no_other() -> Result<()> {
    // As text, since this test's own parser has the same limit.
    let deep = r#"{"a":"#.repeat(200) + "0" + &"}".repeat(200);
    let mut cluster = builders::cluster("test", "deep", None);
    cluster["spec"]["topology"] = json!({"classRef": {"name": "c"}, "version": "v1.34.0", "variables": [{"name": "v", "value": "DEEP"}]});
    // The stand-in core is not on trial, so the Cluster is on an API server that has none.
    let options = capi_testbed::Options {
        core: capi_testbed::Core::CrdsOnly,
        controller_manager: false,
        logs: Some(logs("deep-cluster")),
        ..Default::default()
    };
    let rig = Rig::start(options).await?;
    let world = rig.world("test", world(&[]).await?.cloud).await?;
    let request = http::Request::post(format!(
        "/apis/cluster.x-k8s.io/v1beta2/namespaces/{}/clusters",
        world.ns
    ));
    let body = cluster.to_string().replace("\"DEEP\"", &deep).into_bytes();
    let stored = world
        .kube
        .client()
        .request_text(
            request
                .header("content-type", "application/json")
                .body(body)?,
        )
        .await?;
    assert!(stored.contains(&deep));

    let _manager = rig
        .provider
        .start(crate::scene::options(&world).await?)
        .await?;
    let unowned = world
        .kube
        .create(&world.object("AcmeMachine", "m", json!({})))
        .await?;
    world.reason(&unowned, "WaitingForMachine").await.map(drop)
}

#[tokio::test]
#[ignore = "slow"]
async fn a_leader_outlives_one_lease_request_that_hangs() -> Result<()> {
    let front = Front::of_api_server().await?;
    let lead = |options: ManagerOptions| {
        options
            .switch("--leader-elect")
            .flag("--leader-elect-retry-period", "1s")
    };
    let scene = through(&front, lead).await?;
    let is_renewal = |seen: &Seen| seen.method == Method::PUT;
    front.answer_once(is_renewal, Answer::Never);
    // Twelve periods are past the deadline of 10 s.
    front
        .until_seen(front.seen(is_renewal).len() + 13, is_renewal)
        .await?;
    assert_eq!(scene.manager.exit_status(), None);
    Ok(())
}

#[tokio::test]
#[ignore = "slow"]
async fn retry_after_from_the_api_server_is_waited_out_at_start_and_later() -> Result<()> {
    let front = Front::of_api_server().await?;
    let wait = Duration::from_secs(2);
    let busy = || Answer::TooManyRequests {
        seconds: wait.as_secs(),
    };
    front.answer_once(|_| true, busy());
    let scene = through(&front, |options| options).await?;
    let requests = front.seen(|_| true);
    assert!(requests[1].at - requests[0].at >= wait);

    let is_write = |seen: &Seen| seen.method == Method::PATCH && seen.path.contains("acmemachines");
    front.answer_once(is_write, busy());
    scene.worker("m").await?;
    let writes = front.seen(is_write);
    assert!(writes[1].at - writes[0].at >= wait);
    Ok(())
}
