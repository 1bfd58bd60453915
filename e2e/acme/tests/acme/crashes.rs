//! A crash at every point: just before and just after each write, to the API server and to the cloud.

use futures::{StreamExt, TryStreamExt};

use crate::scene::*;

#[derive(Clone, Copy, Debug)]
struct Crash {
    write: usize,
    after: bool,
    /// Whether the cluster is deleted while the manager is down.
    delete: bool,
}

/// One life of a cluster, its Secret and a control-plane machine. Gives the writes that it took.
async fn life(has_network: bool, crash: Option<Crash>) -> Result<Vec<String>> {
    // Lists lag, so that a restarted manager cannot see what it has just made.
    let world = &world(&["--consistency-window", "1s"]).await?;
    fault(
        world,
        Fault::new(Effect::Lag { ms: 1000 })
            .on(Operation::ListInstances)
            .on(Operation::ListNetworks),
    )
    .await?;
    // How often an object waits depends on timing. Every other write happens in every life, in the same order.
    let writes = Writes::counting(|write| {
        !write.is_routine() && !String::from_utf8_lossy(&write.body).contains("\"ready\":false")
    });
    let (api, cloud) = (
        Proxy::api_server(&rig().await.bed, &writes)?,
        Proxy::http(&world.cloud.url, &writes)?,
    );
    let options = options(world)
        .await?
        .through(&api)
        .flag("--cloud-endpoint", cloud.url())
        .without("--cloud-token-file");
    let manager = start(options.flag("--sync-period", "1h")).await?;
    let trap = crash.map(|it| {
        writes.hold(
            When::Nth(it.write),
            if it.after {
                Moment::After
            } else {
                Moment::Before
            },
        )
    });

    let secret = world.credentials("token", &world.cloud.token).await?;
    let network = has_network.then(|| json!({}));
    let cluster = world
        .cluster(
            "c",
            json!({"identityRef": {"name": "token"}, "network": network}),
        )
        .await?;
    // The machine is held back, first by a pause and then for its data, so that the writes come in one order.
    let mut machine = world.new_machine("m", "c", json!({}));
    machine.core =
        builders::control_plane(builders::machine(&world.ns, "m", "c", &machine.infra, None));
    machine.infra["metadata"]["annotations"] = json!({builders::PAUSED_ANNOTATION: ""});
    world.create(&machine).await?;
    let mut story = Box::pin(async {
        world.ready(&cluster).await?;
        world
            .kube
            .patch(&machine.infra, json!({"metadata": {"annotations": null}}))
            .await?;
        world
            .reason(&machine.infra, "WaitingForBootstrapData")
            .await?;
        world
            .kube
            .patch(
                &machine.core,
                json!({"spec": {"bootstrap": {"dataSecretName": "c-bootstrap"}}}),
            )
            .await?;
        let ready = world.ready(&machine).await?;
        let ([instance], [balancer]) = (
            &world.cloud.instances().await?[..],
            &world.cloud.balancers().await?[..],
        ) else {
            anyhow::bail!("expected one instance and one balancer");
        };
        ensure!(instance.id == instance_id(&ready) && balancer.targets == [&*instance.id]);
        ensure!(
            world.get(&cluster.infra).await?["spec"]["controlPlaneEndpoint"]["port"]
                == balancer.port
        );
        world
            .kube
            .patch(&machine.infra, json!({"spec": {"tags": {"a": "b"}}}))
            .await?;
        world
            .wait(&machine.infra, "the tags", |now| {
                condition(now, "Ready")["observedGeneration"] == 3
            })
            .await?;
        ensure!(
            world
                .cloud
                .api
                .instance(&instance.id)
                .await?
                .tags
                .contains_key("a")
        );
        ensure!(
            world.cloud.changes(Operation::TerminateInstance).await? == 0,
            "an instance ended while it was wanted"
        );
        world.kube.delete(&cluster.core).await
    });

    let mut is_told = false;
    if let (Some(trap), Some(crash)) = (trap, crash) {
        tokio::select! {
            told = &mut story => is_told = told.map(|()| true)?,
            sprung = trap.sprung(PATIENCE) => drop(sprung?),
        }
        trap.sprung(PATIENCE).await?;
        manager.kill();
        drop(trap);
        if crash.delete {
            for object in [&machine.core, &cluster.core, &machine.infra, &cluster.infra] {
                world.kube.delete(object).await?;
            }
            is_told = true;
        }
        manager.restart().await?;
    }
    if !is_told {
        story.await?;
    }

    world.gone(&machine.infra).await?;
    world.gone(&cluster.infra).await?;
    ensure!(
        world.cloud.instances().await?.is_empty() && world.cloud.balancers().await?.is_empty(),
        "something leaked"
    );
    ensure!(
        launches(world).await? <= 1
            && world.cloud.changes(Operation::CreateLoadBalancer).await? <= 1,
        "something doubled"
    );
    ensure!(
        world.cloud.changes(Operation::Register).await?
            == world.cloud.changes(Operation::Deregister).await?,
        "a target leaked"
    );
    ensure!(world.cloud.networks().await?.is_empty(), "a network leaked");
    ensure!(
        world.cloud.changes(Operation::CreateNetwork).await? <= 4,
        "a network or a subnet doubled"
    );
    world
        .wait(&secret, "its release", |now| {
            now["metadata"].get("finalizers").is_none()
        })
        .await?;
    let done = writes
        .recorded()
        .into_iter()
        .filter(|write| write.status != Some(409));
    Ok(done
        .map(|write| format!("{} {}", write.method, write.path))
        .collect())
}

/// Crashes at each of these writes of such a life. They count from 1.
async fn sweep(
    has_network: bool,
    writes: &[String],
    numbers: impl Iterator<Item = usize>,
) -> Result<()> {
    let cases = [(false, false), (false, true), (true, false), (true, true)];
    let crashes = numbers.flat_map(|write| {
        cases.map(|(after, delete)| Crash {
            write,
            after,
            delete,
        })
    });
    let run = |crash: Crash| async move {
        life(has_network, Some(crash))
            .await
            .map(drop)
            .map_err(|error| error.context(format!("{crash:?}: {}", writes[crash.write - 1])))
    };
    futures::stream::iter(crashes)
        .map(run)
        .buffer_unordered(6)
        .try_collect()
        .await
}

#[tokio::test(flavor = "multi_thread")]
async fn the_invariants_hold_wherever_the_manager_is_killed() -> Result<()> {
    let writes = life(false, None).await?;
    // The Secret: 2. The cluster: 4, and 2 at the cloud. The machine: 6, and 5 at the cloud.
    assert_eq!(writes.len(), 19, "{writes:#?}");
    sweep(false, &writes, 1..=writes.len()).await
}

#[tokio::test(flavor = "multi_thread")]
async fn they_hold_for_a_network_too() -> Result<()> {
    // A network and three subnets. Reads lag, so how often the deletes are repeated depends on timing.
    let writes = life(true, None).await?;
    let creates = (1..=writes.len()).filter(|number| writes[number - 1] == "POST /v1/networks");
    let deletes =
        (1..=writes.len()).filter(|number| writes[number - 1].starts_with("DELETE /v1/networks/"));
    let numbers: Vec<_> = creates.chain(deletes.take(4)).collect();
    assert_eq!(numbers.len(), 8, "{writes:#?}");
    sweep(true, &writes, numbers.into_iter()).await
}
