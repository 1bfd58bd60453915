//! A whole life, in which the manager is killed just after each of its writes, to the API server
//! and to the cloud. The simulation tries the other orders: a crash before a write, and a deletion meanwhile.

use std::collections::BTreeSet;
use std::sync::Arc;

use capi_testbed::proxy::Write;
use parking_lot::Mutex;

use crate::pools::{change, scale, settled};
use crate::scene::*;

/// A cloud whose lists lag, so that a manager which starts again cannot see what it has just made.
async fn lagging_world() -> Result<World> {
    let world = world(&[]).await?;
    let lag = Fault::new(Effect::Lag { ms: 500 })
        .on(Operation::ListInstances)
        .on(Operation::ListNetworks)
        .on(Operation::ListGroups);
    fault(&world, lag).await?;
    world.credentials("token", &world.cloud.token).await?;
    Ok(world)
}

/// Gives how often the manager was killed.
async fn under_kills(world: &World, story: impl Future<Output = Result<()>>) -> Result<usize> {
    let writes = Writes::counting(|write| !write.is_routine() && !write.path.ends_with("/status"));
    let api = Proxy::api_server(&rig().await.bed, &writes)?;
    let cloud = Proxy::http(&world.cloud.url, &writes)?;
    let options = options(world).await?.through(&api);
    let options = options.flag("--cloud-endpoint", cloud.url());
    let manager = start(options.without("--cloud-token-file")).await?;

    // A write that is repeated gets through, or the story would never move on.
    let seen = Arc::new(Mutex::new(BTreeSet::new()));
    let next_trap = || {
        let seen = seen.clone();
        let is_new = move |write: &Write| {
            let write = format!("{} {} {:?}", write.method, write.path, write.body);
            seen.lock().insert(write)
        };
        writes.hold(When::next(is_new), Moment::After)
    };
    let mut trap = next_trap();
    let mut story = std::pin::pin!(story);
    let mut kills = 0;
    loop {
        tokio::select! {
            told = &mut story => return told.map(|()| kills),
            sprung = trap.sprung(2 * PATIENCE) => drop(sprung?),
        }
        manager.kill();
        kills += 1;
        trap = next_trap();
        manager.process().restart()?;
    }
}

#[tokio::test]
async fn a_cluster_and_its_machine_are_made_once_and_leave_nothing() -> Result<()> {
    let world = &lagging_world().await?;
    let story = async {
        let spec = json!({"identityRef": {"name": "token"}, "network": {}});
        let cluster = world.cluster("c", spec).await?;
        let machine = control_plane(world.new_machine("m", "c", json!({})));
        let ready = world.ready(&world.create(&machine).await?).await?;
        let [balancer] = &world.cloud.balancers().await?[..] else {
            panic!("expected one balancer");
        };
        assert_eq!(balancer.targets, [instance_id(&ready)]);
        let endpoint = &world.get(&cluster.infra).await?["spec"]["controlPlaneEndpoint"];
        assert_eq!(endpoint["port"], balancer.port);

        change(world, &machine.infra, json!({"tags": {"a": "b"}})).await?;
        until_calls(world, Operation::UpdateTags, 1).await?;
        assert_eq!(world.cloud.calls(Operation::TerminateInstance).await?, 0);
        world.delete(&cluster).await?;
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": world.ns, "name": "token"}});
        let is_released = |now: &Value| now["metadata"].get("finalizers").is_none();
        world.wait(&secret, "its release", is_released).await?;
        Ok(())
    };
    let kills = under_kills(world, story).await?;
    assert!(kills >= 22, "{kills} kills");

    let network = |operation| [operation; 4];
    let expected = [
        &network(Operation::CreateNetwork)[..],
        &[
            Operation::CreateLoadBalancer,
            Operation::CreateInstance,
            Operation::Register,
            Operation::UpdateTags,
            Operation::Deregister,
            Operation::TerminateInstance,
            Operation::DeleteLoadBalancer,
        ],
        &network(Operation::DeleteNetwork),
    ];
    assert_eq!(cloud_changes(world).await?, expected.concat());
    Ok(())
}

#[tokio::test]
#[ignore = "slow"]
async fn a_pool_scales_rolls_and_goes_with_no_member_too_many() -> Result<()> {
    let world = &lagging_world().await?;
    let story = async {
        let spec = json!({"identityRef": {"name": "token"}});
        world.cluster("c", spec).await?;
        let pool = world.new_pool("p", "c", 1, json!({}));
        let pool = world.create(&pool).await?;
        let one = settled(world, &pool, 1, |_| true).await?;
        let two = scale(world, &pool, 2).await?;
        assert!(two.is_superset(&one), "a member was replaced");
        let old = scale(world, &pool, 1).await?;
        assert!(two.is_superset(&old), "both members were retired");
        change(world, &pool.infra, json!({"template": {"diskGiB": 30}})).await?;
        settled(world, &pool, 1, |id| !old.contains(id)).await?;
        world.delete(&pool).await
    };
    let kills = under_kills(world, story).await?;
    assert!(kills >= 25, "{kills} kills");
    let cloud = &world.cloud;
    assert!(cloud.groups().await?.is_empty() && cloud.instances().await?.is_empty());
    assert_eq!(cloud.changes(Operation::CreateGroup).await?, 1);
    assert_eq!(cloud.api.instances(&[]).await?.len(), 3);
    Ok(())
}
