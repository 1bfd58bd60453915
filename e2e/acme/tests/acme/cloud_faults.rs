//! The cloud misbehaves.

use crate::scene::*;

#[tokio::test]
async fn a_create_whose_answer_is_lost_makes_one_instance_though_reads_lag() -> Result<()> {
    let scene = Scene::with(&["--consistency-window", "5s"], |options| options).await?;
    fault(
        &scene,
        Fault::new(Effect::Lag { ms: 5000 }).on(Operation::ListInstances),
    )
    .await?;
    let effects = [
        Effect::LoseReply,
        Effect::ErrorAfter {
            code: Code::Internal,
        },
        Effect::HangAfter,
        Effect::LandLate { ms: 100 },
    ];
    for (effect, count) in effects.into_iter().zip(1..) {
        let name = effect.name();
        fault(
            &scene,
            Fault::new(effect).on(Operation::CreateInstance).times(1),
        )
        .await?;
        scene.worker(name).await?;
        assert_eq!(launches(&scene).await?, count, "{name}");
    }
    assert!(
        scene
            .cloud
            .api
            .faults()
            .await?
            .iter()
            .all(|fault| fault.fired > 0)
    );
    Ok(())
}

#[tokio::test]
async fn a_create_repeated_with_other_data_finds_the_first_instance() -> Result<()> {
    let scene = Scene::with(&["--consistency-window", "5m"], |options| options).await?;
    let api = &scene.cloud.api;
    let lag = Fault::new(Effect::Lag { ms: 300_000 }).on(Operation::ListInstances);
    fault(&scene, lag).await?;
    let lose = Fault::new(Effect::LoseReply).on(Operation::CreateInstance);
    let lose = api.add_fault(&lose).await?;
    let machine = scene.machine("m", "c", json!({})).await?;
    until_calls(&scene, Operation::CreateInstance, 1).await?;
    scene
        .bootstrap_secret("c-bootstrap", "c", "a new token")
        .await?;
    // A create that was begun with the old data may still be under way.
    let sent = scene.cloud.calls(Operation::CreateInstance).await?;
    until_calls(&scene, Operation::CreateInstance, sent + 1).await?;

    api.remove_fault(&lose.id).await?;
    let waiting = scene.reason(&machine.infra, "Provisioning").await?;
    assert_eq!(waiting["status"].get("failureReason"), None);
    api.clear_faults().await?;
    let ready = scene.ready(&machine).await?;
    assert_eq!(instance_id(&ready), scene.cloud.instances().await?[0].id);
    assert_eq!(launches(&scene).await?, 1);
    Ok(())
}

#[tokio::test]
#[ignore = "slow"]
async fn reads_that_fail_or_hang_create_delete_and_lose_nothing() -> Result<()> {
    let scene = Scene::with(&[], |options| options.flag("--cloud-timeout", "1s")).await?;
    let machine = scene.worker("m").await?;
    let before = cloud_writes(&scene).await?;
    for (effect, reason) in [
        (Effect::RevokeToken, "CredentialsRefused"),
        (Effect::Throttle { seconds: 4 }, "Throttled"),
        (
            Effect::Error {
                code: Code::Internal,
            },
            "CloudUnavailable",
        ),
        (
            Effect::Error {
                code: Code::UnknownRoute,
            },
            "CloudRefused",
        ),
        (Effect::Hang, "CloudUnavailable"),
    ] {
        fault(&scene, Fault::new(effect)).await?;
        let doubtful = scene.reason(&machine.infra, reason).await?;
        assert_eq!(
            (
                &condition(&doubtful, "Ready")["status"],
                &doubtful["status"]["ready"]
            ),
            (&json!("Unknown"), &json!(true))
        );
        scene.cloud.api.clear_faults().await?;
        assert_eq!(
            scene.ready(&machine).await?["status"].get("failureReason"),
            None
        );
    }
    assert_eq!(cloud_writes(&scene).await?, before);
    Ok(())
}

#[tokio::test]
async fn a_failed_boot_and_a_spot_reclaim_are_terminal_and_give_the_clouds_reason() -> Result<()> {
    let scene = Scene::with(&["--boot-time", "200ms"], |options| options).await?;
    let spot = scene.machine("spot", "c", json!({"spot": true})).await?;
    scene.ready(&spot).await?;
    fault(&scene, Fault::new(Effect::ReclaimSpot { instance: None })).await?;
    fault(&scene, Fault::new(Effect::FailBoot)).await?;
    for machine in [spot, scene.machine("failed", "c", json!({})).await?] {
        let lost = scene.reason(&machine.infra, "Gone").await?;
        let why = scene
            .cloud
            .api
            .instance(instance_id(&lost))
            .await?
            .state_reason
            .unwrap();
        assert!(
            lost["status"]["failureMessage"]
                .as_str()
                .unwrap()
                .contains(&why)
        );
        scene.delete(&machine).await?;
    }
    assert_eq!(launches(&scene).await?, 2);
    Ok(())
}

#[tokio::test]
async fn a_full_zone_and_an_unknown_state_are_not_terminal() -> Result<()> {
    let scene = Scene::new().await?;
    let running = scene.worker("running").await?;
    fault(&scene, Fault::new(Effect::NoCapacity { zone: None })).await?;
    fault(&scene, Fault::new(Effect::UnknownState { instance: None })).await?;
    let waiting = scene.machine("waiting", "c", json!({})).await?;
    scene.reason(&waiting.infra, "NoCapacity").await?;
    assert!(message(&scene.reason(&running.infra, "UnknownState").await?).contains("migrating"));
    scene.cloud.api.clear_faults().await?;
    scene.ready(&running).await?;
    scene.ready(&waiting).await.map(drop)
}

#[tokio::test]
#[ignore = "slow"]
async fn noise_from_the_cloud_causes_no_writes_and_retries_slow_down() -> Result<()> {
    let scene = Scene::new().await?;
    let noisy = scene
        .machine("noisy", "c", json!({"publicIP": true, "tags": {"a": "b"}}))
        .await?;
    let settled = scene.ready(&noisy).await?;
    fault(&scene, Fault::new(Effect::ShuffleAddresses)).await?;
    fault(&scene, Fault::new(Effect::ForeignTags)).await?;
    fault(
        &scene,
        Fault::new(Effect::Error {
            code: Code::Internal,
        })
        .on(Operation::CreateInstance),
    )
    .await?;
    let failing = scene.machine("failing", "c", json!({})).await?;
    let failed = scene.reason(&failing.infra, "CloudUnavailable").await?;

    until_calls(&scene, Operation::CreateInstance, 7).await?;
    for before in [settled, failed] {
        assert_eq!(
            scene.get(&before).await?["metadata"]["resourceVersion"],
            before["metadata"]["resourceVersion"]
        );
    }
    assert_eq!(scene.cloud.calls(Operation::UpdateTags).await?, 0);
    // The fifth wait is at least 2.4 s, though a list comes every 0.3 s. A slow machine only makes it longer.
    let entries = scene.cloud.api.journal().await?.entries;
    let times: Vec<_> = entries
        .iter()
        .filter(|it| it.operation == Operation::CreateInstance)
        .map(|it| it.time_ms)
        .collect();
    assert!(times[6] - times[5] >= 2000, "{times:?}");
    Ok(())
}

#[tokio::test]
#[ignore = "slow"]
async fn retry_after_holds_back_every_machine_of_the_account() -> Result<()> {
    let scene = Scene::with(&[], |options| options.flag("--sync-period", "1h")).await?;
    fault(
        &scene,
        Fault::new(Effect::Throttle { seconds: 4 })
            .on(Operation::CreateInstance)
            .times(1),
    )
    .await?;
    let first = scene.machine("first", "c", json!({})).await?;
    scene.reason(&first.infra, "Throttled").await?;
    let others = futures::future::try_join_all(["a", "b", "c"].map(|name| scene.worker(name)));
    tokio::try_join!(scene.ready(&first), others)?;

    let entries = scene.cloud.api.journal().await?.entries;
    let mut since = entries
        .iter()
        .skip_while(|entry| entry.code != Some(Code::RateLimited));
    let throttled = since.next().unwrap().time_ms;
    let early: Vec<_> = since
        .filter(|it| it.operation != Operation::GetAccount && it.time_ms < throttled + 4000)
        .collect();
    assert!(early.is_empty(), "{early:?}");
    Ok(())
}

#[tokio::test]
async fn one_account_that_hangs_or_is_throttled_does_not_starve_another() -> Result<()> {
    let scene = Scene::with(&[], |options| {
        options
            .flag("--concurrency", 2)
            .flag("--cloud-timeout", "1h")
    })
    .await?;
    scene
        .cloud
        .set_tokens(&[("hung", "hung"), ("throttled", "throttled")])?;
    for (name, effect) in [
        ("hung", Effect::Hang),
        ("throttled", Effect::Throttle { seconds: 500 }),
    ] {
        scene.credentials(name, name).await?;
        scene
            .ready(
                &scene
                    .cluster(name, json!({"identityRef": {"name": name}}))
                    .await?,
            )
            .await?;
        let api = scene.cloud.api_for(name);
        api.add_fault(&Fault::new(effect)).await?;
        for number in 0..4 {
            scene
                .machine(&format!("{name}-{number}"), name, json!({}))
                .await?;
        }
        wait_for("the fault", PATIENCE, || async {
            ensure!(api.faults().await?[0].fired > 0);
            Ok(())
        })
        .await?;
    }
    // It launches, and its stop is noticed, though another account's list never ends.
    let machine = scene.worker("m").await?;
    scene
        .cloud
        .api
        .stop_instance(instance_id(&machine.infra))
        .await?;
    scene.reason(&machine.infra, "Stopped").await.map(drop)
}

#[tokio::test]
async fn orphans_are_reported_and_never_deleted() -> Result<()> {
    let scene = Scene::new().await?;
    let (machine, _) = (scene.worker("m").await?, scene.worker("claimed").await?);
    let cluster = scene.cluster("d", json!({})).await?;
    scene.ready(&cluster).await?;
    for object in [&machine.infra, &cluster.infra] {
        force_remove(&scene, object).await?;
    }
    wait_for("the metric", PATIENCE, || async {
        let text = metrics(&scene.manager).await?;
        let has = |kind| text.contains(&format!("acme_manager_orphans{{kind=\"{kind}\"}} 1\n"));
        ensure!(has("instance") && has("load balancer"), "{text}");
        Ok(())
    })
    .await?;
    periods(&scene, 2).await?;
    let log = scene.manager.log();
    assert_eq!(
        log.lines()
            .filter(|line| line.contains("orphaned") && line.contains(instance_id(&machine.infra)))
            .count(),
        1
    );
    assert_eq!(
        (
            scene.cloud.instances().await?.len(),
            scene.cloud.balancers().await?.len()
        ),
        (2, 2)
    );
    Ok(())
}

#[tokio::test]
async fn a_list_of_the_cloud_takes_in_every_page() -> Result<()> {
    let scene = Scene::with(&["--quota", "1000"], |options| options).await?;
    let count = fakecloud_sdk::limits::PAGE_ITEMS + 1;
    for number in 0..count {
        let name = format!("m{number}");
        let tags = [("namespace", &scene.ns), ("name", &name)];
        let tags = tags.map(|(key, value)| (format!("capi.acme/{key}"), value.clone()));
        strangers_instance(&scene, |it| (it.name, it.tags) = (name, tags.into())).await?;
    }
    until_metric(
        &scene.manager,
        &format!("acme_manager_orphans{{kind=\"instance\"}} {count}\n"),
    )
    .await
}

#[tokio::test]
async fn settled_machines_cost_no_write_and_only_the_list_even_after_a_restart() -> Result<()> {
    use futures::{StreamExt, TryStreamExt};

    let writes = Writes::counting(|_| true);
    let proxy = Proxy::api_server(&rig().await.bed, &writes)?;
    let scene = &Scene::with(&[], |options| {
        options
            .through(&proxy)
            .flag("--sync-period", "1s")
            .flag("--cloud-timeout", "30s")
    })
    .await?;
    scene
        .ready(
            &scene
                .create(&control_plane(scene.new_machine("control", "c", json!({}))))
                .await?,
        )
        .await?;
    let create = |number| async move { scene.worker(&format!("m{number}")).await.map(drop) };
    futures::stream::iter(1..30)
        .map(create)
        .buffer_unordered(10)
        .try_collect::<()>()
        .await?;
    periods(scene, 1).await?;

    let (written, from) = (
        writes.count(),
        scene.cloud.api.journal().await?.last_sequence,
    );
    periods(scene, 3).await?;
    scene.manager.restart().await?;
    periods(scene, 3).await?;
    assert_eq!(writes.count(), written);
    let mut calls: Vec<_> = scene
        .cloud
        .api
        .journal_after(from)
        .await?
        .entries
        .iter()
        .map(|entry| entry.operation)
        .collect();
    let count = |list| calls.iter().filter(|call| **call == list).count();
    // The restart and the two ends of this span may each cut a period short.
    assert!(
        count(Operation::ListInstances) <= count(Operation::ListLoadBalancers) + 3,
        "one list of instances for each period"
    );
    calls.retain(|call| {
        !matches!(
            call,
            Operation::ListInstances | Operation::ListLoadBalancers
        )
    });
    // Every tenth period lists these three as well, and at most one such period is among these few.
    for seldom in [
        Operation::ListNetworks,
        Operation::ListGroups,
        Operation::GetCatalogue,
    ] {
        if let Some(index) = calls.iter().position(|call| *call == seldom) {
            calls.remove(index);
        }
    }
    // A manager that starts must learn how far reads lag, before it can take in a list.
    assert_eq!(calls, [Operation::GetAccount]);
    Ok(())
}
