//! Credentials per cluster, and the life of their Secrets.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::scene::*;

/// A manager with no token of its own, and a cloud that also knows the accounts `red` and `blue`.
async fn tenants() -> Result<(World, Manager)> {
    let world = world(&[]).await?;
    world
        .cloud
        .set_tokens(&[("red-1", "red"), ("blue-1", "blue")])?;
    let manager = start(options(&world).await?.without("--cloud-token-file")).await?;
    Ok((world, manager))
}

fn identity(secret: &str) -> Value {
    json!({"identityRef": {"name": secret}})
}

async fn live(world: &World, token: &str) -> Result<usize> {
    Ok(world
        .cloud
        .api_for(token)
        .instances(&[])
        .await?
        .iter()
        .filter(|it| it.state != State::Terminated)
        .count())
}

#[tokio::test]
async fn clusters_in_one_namespace_use_different_accounts() -> Result<()> {
    let (world, _manager) = tenants().await?;
    for (name, token) in [("red", "red-1\n"), ("blue", "\u{feff}blue-1\r\n")] {
        world.credentials(name, token).await?;
        world.cluster(name, identity(name)).await?;
        let ready = world
            .ready(&world.machine(name, name, json!({})).await?)
            .await?;
        assert!(
            ready["spec"]["providerID"]
                .as_str()
                .unwrap()
                .starts_with(&format!("acme://{name}/"))
        );
    }
    assert_eq!(
        (live(&world, "red-1").await?, live(&world, "blue-1").await?),
        (1, 1)
    );

    // A template finds its credentials through the Cluster that core makes its owner.
    let template = world
        .kube
        .create(&world.object(
            "AcmeMachineTemplate",
            "t",
            json!({"template": {"spec": {}}}),
        ))
        .await?;
    // Until then it is fine as it is, as a ClusterClass's is for good: `helm install --wait` must not wait for it.
    let unused = world.reason(&template, "NotInUse").await?;
    assert_eq!(condition(&unused, "Ready")["status"], "True");
    let red = world
        .get(&builders::cluster(&world.ns, "red", None))
        .await?;
    let owner = json!({"apiVersion": red["apiVersion"], "kind": "Cluster", "name": "red", "uid": red["metadata"]["uid"]});
    world
        .kube
        .patch(&template, json!({"metadata": {"ownerReferences": [owner]}}))
        .await?;
    assert_eq!(
        world.reason(&template, "Ready").await?["status"]["capacity"]["cpu"],
        "2"
    );
    Ok(())
}

#[tokio::test]
async fn a_shared_secret_outlives_its_users_and_is_then_released() -> Result<()> {
    let (world, _manager) = tenants().await?;
    let secret = world.credentials("shared", "red-1").await?;
    let mut clusters = Vec::new();
    for name in ["a", "b"] {
        clusters.push(world.cluster(name, identity("shared")).await?);
        world
            .ready(&world.machine(name, name, json!({})).await?)
            .await?;
    }
    let held = world.get(&secret).await?["metadata"].take();
    assert_eq!(
        (&held["finalizers"], held.get("ownerReferences")),
        (&json!([FINALIZER]), None)
    );
    assert!(
        held["labels"][CREDENTIALS_LABEL].is_string()
            && held["labels"][builders::MOVE_LABEL].is_string()
    );

    world.kube.delete(&secret).await?;
    world.delete(&clusters[0]).await?;
    world
        .ready(&world.machine("later", "b", json!({})).await?)
        .await?;
    world.delete(&clusters[1]).await?;
    world.gone(&secret).await?;
    assert_eq!(live(&world, "red-1").await?, 0);
    Ok(())
}

#[tokio::test]
async fn a_released_secret_is_as_its_user_left_it() -> Result<()> {
    let (world, _manager) = tenants().await?;
    for (name, labels) in [
        ("plain", json!({"a": "b"})),
        ("moved", json!({builders::MOVE_LABEL: ""})),
    ] {
        let secret = world.credentials(name, "red-1").await?;
        world
            .kube
            .patch(&secret, json!({"metadata": {"labels": labels}}))
            .await?;
        let cluster = world.cluster(name, identity(name)).await?;
        world.ready(&cluster).await?;
        world.delete(&cluster).await?;
        let released = world
            .wait(&secret, "no finalizer", |now| {
                now["metadata"].get("finalizers").is_none()
            })
            .await?;
        assert_eq!(released["metadata"]["labels"], labels);
    }
    Ok(())
}

#[tokio::test]
async fn each_fault_in_the_credentials_is_named_and_clears_when_it_is_put_right() -> Result<()> {
    let (world, _manager) = tenants().await?;
    let cluster = world.cluster("c", json!({})).await?;
    let machine = world.machine("m", "c", json!({})).await?;
    let says = async |reason: &str, text: &str| {
        world
            .wait(&cluster.infra, text, |now| {
                condition(now, "Ready")["reason"] == reason && message(now).contains(text)
            })
            .await
    };
    says("CredentialsUnavailable", "Set spec.identityRef").await?;
    world
        .kube
        .patch(&cluster.infra, json!({"spec": identity("token")}))
        .await?;
    says("CredentialsUnavailable", "Secret token does not exist").await?;
    let metadata = json!({"namespace": world.ns, "name": "token"});
    world
        .kube
        .create(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"key": "red-1"}}))
        .await?;
    says("CredentialsUnavailable", "no key `token`").await?;
    world.credentials("token", " \n").await?;
    says("CredentialsUnavailable", "holds no token").await?;
    world.credentials("token", "wrong").await?;
    says("CredentialsRefused", "valid token").await?;
    assert_eq!(live(&world, "red-1").await?, 0);

    world.credentials("token", "red-1").await?;
    world.ready(&machine).await.map(drop)
}

#[tokio::test]
async fn a_rotated_token_is_picked_up_with_no_restart() -> Result<()> {
    let world = world(&[]).await?;
    world
        .cloud
        .set_tokens(&[("red-1", "red"), ("blue-1", "blue")])?;
    std::fs::write(&world.cloud.token_file, "blue-1")?;
    let _manager = start(options(&world).await?).await?;
    world.credentials("red", "red-1").await?;
    let clusters = [
        world.cluster("red", identity("red")).await?,
        world.cluster("blue", json!({})).await?,
    ];
    for name in ["red", "blue"] {
        world
            .ready(&world.machine(name, name, json!({})).await?)
            .await?;
    }

    world
        .cloud
        .set_tokens(&[("red-2", "red"), ("blue-2", "blue")])?;
    for cluster in &clusters {
        let doubtful = world.reason(&cluster.infra, "CredentialsRefused").await?;
        assert_eq!(
            (
                &condition(&doubtful, "Ready")["status"],
                &doubtful["status"]["ready"]
            ),
            (&json!("Unknown"), &json!(true))
        );
    }
    world.credentials("red", "red-2").await?;
    std::fs::write(&world.cloud.token_file, "blue-2\r\n")?;
    for cluster in &clusters {
        world.ready(cluster).await?;
        world.delete(cluster).await?;
    }
    assert_eq!(
        (live(&world, "red-2").await?, live(&world, "blue-2").await?),
        (0, 0)
    );
    Ok(())
}

#[tokio::test]
async fn a_revoked_token_shows_though_another_still_lists_the_account() -> Result<()> {
    let world = world(&[]).await?;
    world
        .cloud
        .set_tokens(&[("red-1", "red"), ("red-2", "red")])?;
    let _manager = start(options(&world).await?).await?;
    world.credentials("a", "red-1").await?;
    world.credentials("b", "red-2").await?;
    let revoked = world.cluster("a", identity("a")).await?;
    let kept = world.cluster("b", identity("b")).await?;
    world.ready(&revoked).await?;
    world.ready(&kept).await?;

    world.cloud.set_tokens(&[("red-2", "red")])?;
    world.reason(&revoked.infra, "CredentialsRefused").await?;
    world.credentials("a", "red-2").await?;
    world.ready(&revoked).await?;
    Ok(())
}

#[tokio::test]
async fn lost_or_foreign_credentials_keep_the_finalizer_until_they_are_restored() -> Result<()> {
    let (world, _manager) = tenants().await?;
    let secret = world.credentials("token", "red-1").await?;
    world.cluster("c", identity("token")).await?;
    let machine = world.machine("m", "c", json!({})).await?;
    world.ready(&machine).await?;

    force_remove(&world, &secret).await?;
    world
        .reason(&machine.infra, "CredentialsUnavailable")
        .await?;
    world.kube.delete(&machine.core).await?;
    world
        .wait(&machine.infra, "deletion", |now| {
            condition(now, "Ready")["status"] == "False"
        })
        .await?;
    // In that account the instance is "not found".
    world.credentials("token", "blue-1").await?;
    let stuck = world.reason(&machine.infra, "WrongAccount").await?;
    assert_eq!(
        (
            &stuck["metadata"]["finalizers"],
            live(&world, "red-1").await?
        ),
        (&json!([FINALIZER]), 1)
    );

    world.credentials("token", "red-1").await?;
    world.gone(&machine.infra).await?;
    assert_eq!(live(&world, "red-1").await?, 0);
    Ok(())
}

#[tokio::test]
async fn a_machine_keeps_to_the_secret_that_it_was_launched_with() -> Result<()> {
    let (world, _manager) = tenants().await?;
    let old = world.credentials("red", "red-1").await?;
    world.credentials("blue", "blue-1").await?;
    let endpoint = json!({"host": "api.example.com", "port": 443});
    let cluster = world
        .cluster(
            "c",
            json!({"identityRef": {"name": "red"}, "controlPlaneEndpoint": endpoint}),
        )
        .await?;
    let machine = world.machine("m", "c", json!({})).await?;
    world.ready(&machine).await?;

    world
        .kube
        .patch(&cluster.infra, json!({"spec": identity("blue")}))
        .await?;
    world
        .wait(&cluster.infra, "the change", |now| {
            condition(now, "Ready")["observedGeneration"] == 2
        })
        .await?;
    world.kube.delete(&old).await?;
    world
        .ready(&world.machine("new", "c", json!({})).await?)
        .await?;
    world.delete(&machine).await?;
    world.gone(&old).await?;
    assert_eq!(
        (live(&world, "red-1").await?, live(&world, "blue-1").await?),
        (0, 1)
    );
    Ok(())
}

#[tokio::test]
async fn objects_follow_a_new_secret_of_the_same_account_and_the_old_one_is_released() -> Result<()>
{
    let (world, _manager) = tenants().await?;
    let old = world.credentials("old", "red-1").await?;
    let cluster = world.cluster("c", identity("old")).await?;
    let (kept, deleted) = (
        world.machine("kept", "c", json!({})).await?,
        world.machine("deleted", "c", json!({})).await?,
    );
    let mut expected = record(&world.ready(&kept).await?);
    world.ready(&deleted).await?;

    world.cloud.set_tokens(&[("red-2", "red")])?;
    world.kube.delete(&deleted.core).await?;
    for object in [&cluster.infra, &kept.infra, &deleted.infra] {
        assert!(
            message(&world.reason(object, "CredentialsRefused").await?).contains("the Secret old")
        );
    }
    let new = world.credentials("new", "red-2").await?;
    world
        .kube
        .patch(&cluster.infra, json!({"spec": identity("new")}))
        .await?;

    world.gone(&deleted.infra).await?;
    world.ready(&cluster).await?;
    expected["secret"] = json!("new");
    assert_eq!(record(&world.ready(&kept).await?), expected);
    assert!(world.get(&new).await?["metadata"]["labels"][builders::MOVE_LABEL].is_string());
    world
        .wait(&old, "its release", |now| {
            now["metadata"].get("finalizers").is_none()
        })
        .await?;
    world.delete(&cluster).await?;
    assert_eq!(live(&world, "red-2").await?, 0);
    Ok(())
}

#[tokio::test]
async fn a_cluster_with_a_balancer_keeps_its_secret_if_the_new_one_is_broken_or_another_accounts()
-> Result<()> {
    let (world, _manager) = tenants().await?;
    let old = world.credentials("old", "red-1").await?;
    let cluster = world.cluster("c", identity("old")).await?;
    world.ready(&cluster).await?;
    world.credentials("new", "wrong").await?;
    world
        .kube
        .patch(&cluster.infra, json!({"spec": identity("new")}))
        .await?;
    assert!(
        message(&world.reason(&cluster.infra, "CredentialsRefused").await?)
            .contains("the Secret new")
    );

    world.credentials("new", "blue-1").await?;
    world.ready(&cluster).await?;
    assert_eq!(
        world.get(&old).await?["metadata"]["finalizers"],
        json!([FINALIZER])
    );
    world.delete(&cluster).await?;
    let balancers = world.cloud.api_for("red-1").load_balancers(&[]).await?;
    assert!(balancers.iter().all(|it| it.state == State::Terminated) && balancers.len() == 1);
    Ok(())
}

#[tokio::test]
async fn a_secret_that_holds_no_credentials_of_ours_is_not_touched() -> Result<()> {
    let (world, _manager) = tenants().await?;
    for (name, kind, key, token, words) in [
        ("other", "Opaque", "password", "red-1", "no key `token`"),
        ("refused", "Opaque", "token", "wrong", "valid token"),
        // The cloud would take this token, so the message shows that it was never sent.
        (
            "account",
            "kubernetes.io/service-account-token",
            "token",
            "red-1",
            "never sent",
        ),
    ] {
        let annotations = json!({"kubernetes.io/service-account.name": "default"});
        let metadata = json!({"namespace": world.ns, "name": name, "annotations": annotations});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "type": kind, "metadata": metadata, "stringData": {key: token}});
        let secret = world.kube.create(&secret).await?;
        let cluster = world.cluster(name, identity(name)).await?;
        world
            .wait(&cluster.infra, words, |now| message(now).contains(words))
            .await?;
        world.delete(&cluster).await?;
        assert_eq!(world.get(&secret).await?, secret);
    }
    assert_eq!(world.cloud.api_for("red-1").journal().await?.entries, []);
    Ok(())
}

#[tokio::test]
async fn a_secrets_name_cannot_reach_another_secret() -> Result<()> {
    let scene = Scene::new().await?;
    let names = [
        "c-bootstrap?a=b".into(),
        "c-bootstrap#a".into(),
        format!("../../{}/secrets/c-bootstrap", scene.ns),
        "..".to_owned(),
    ];
    for (number, name) in names.iter().enumerate() {
        let mut machine = scene.new_machine(&format!("m{number}"), "c", json!({}));
        machine.core["spec"]["bootstrap"]["dataSecretName"] = json!(name);
        scene
            .reason(
                &scene.create(&machine).await?.infra,
                "BootstrapDataUnavailable",
            )
            .await?;
    }
    assert_eq!(launches(&scene).await?, 0);
    Ok(())
}

#[tokio::test]
async fn secrets_and_bootstrap_data_reach_no_log_event_or_status() -> Result<()> {
    // Its length is a multiple of three, so that its base64 is the same at the start of any value.
    let marker = "MARKER-7f3a91c2";
    let world = world(&[]).await?;
    let (good, bad) = (format!("{marker}-good"), format!("{marker}-bad"));
    world.cloud.set_tokens(&[(&good, "default")])?;
    let manager = start(
        options(&world)
            .await?
            .flag("--v", 10)
            .env("RUST_LOG", "trace"),
    )
    .await?;
    let cluster = world.cluster("c", identity("token")).await?;
    for (token, reason) in [
        (format!("{marker}\u{e9}"), "CredentialsUnavailable"),
        (bad, "CredentialsRefused"),
        (good, "Ready"),
    ] {
        world.credentials("token", &token).await?;
        world
            .wait(&cluster.infra, reason, |now| {
                condition(now, "Ready")["reason"] == reason && !message(now).contains("not exist")
            })
            .await?;
    }
    world.bootstrap_secret("c-bootstrap", "c", marker).await?;
    world
        .ready(&world.machine("good", "c", json!({})).await?)
        .await?;
    world
        .reason(
            &world
                .machine("bad", "c", json!({"image": "none"}))
                .await?
                .infra,
            "InvalidSpec",
        )
        .await?;
    world
        .bootstrap_secret("c-bootstrap", "c", &marker.repeat(20_000))
        .await?;
    world
        .reason(
            &world.machine("huge", "c", json!({})).await?.infra,
            "BootstrapDataRefused",
        )
        .await?;

    let mut text = manager.log() + &world.cloud.process.log() + &metrics(&manager).await?;
    for (version, kind) in [
        ("v1", "Event"),
        (acme_e2e::rig::API_VERSION, "AcmeMachine"),
        (acme_e2e::rig::API_VERSION, "AcmeCluster"),
    ] {
        text += &json!(world.kube.list(version, kind, &world.ns).await?).to_string();
    }
    assert!(
        text.contains("a call to the cloud failed"),
        "the log is at its most detailed"
    );
    assert!(!text.contains(marker) && !text.contains(&BASE64_STANDARD.encode(marker)));
    Ok(())
}

#[cfg(target_os = "linux")]
#[tokio::test]
#[ignore = "slow"]
async fn thousands_of_unrelated_secrets_cost_no_memory() -> Result<()> {
    use futures::{StreamExt, TryStreamExt};

    let rig = own_rig().await?;
    let world = &rig.world("test", world(&[]).await?.cloud).await?;
    let manager = rig.provider.start(options(world).await?).await?;
    world.cluster("c", json!({})).await?;
    world
        .ready(&world.machine("before", "c", json!({})).await?)
        .await?;
    let peak_kib = || -> Result<u64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", manager.pid()))?;
        Ok(status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:"))
            .unwrap()
            .trim_end_matches("kB")
            .trim()
            .parse()?)
    };
    let baseline = peak_kib()?;
    let filler = &"x".repeat(8 * 1024);
    let create = |n| async move {
        world
            .credentials(&format!("other-{n}"), filler)
            .await
            .map(drop)
    };
    futures::stream::iter(0..2000)
        .map(create)
        .buffer_unordered(8)
        .try_collect::<()>()
        .await?;
    manager.restart().await?;
    world
        .ready(&world.machine("after", "c", json!({})).await?)
        .await?;
    // The Secrets hold 16 MiB.
    assert!(
        peak_kib()? < baseline + 8 * 1024,
        "{} KiB, from {baseline}",
        peak_kib()?
    );
    Ok(())
}
