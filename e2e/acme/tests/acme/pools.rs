//! Machine pools: their life, and what users do to them.

mod crashes;
mod troubles;

use std::collections::BTreeSet;

use anyhow::Context;
use capi_testbed::Move;

use crate::scene::*;

const CORE: &str = "cluster.x-k8s.io/v1beta2";
const HOLD: &str = "example.com/hold";

/// Instances, by id.
type Ids = BTreeSet<String>;

/// The pool `p` of the cluster `c`, settled.
async fn pool(world: &World, replicas: u32, spec: Value) -> Result<(Pair, Ids)> {
    let pool = world
        .create(&world.new_pool("p", "c", replicas, spec))
        .await?;
    let ids = settled(world, &pool, replicas as usize, |_| true).await?;
    Ok((pool, ids))
}

async fn machines(world: &World) -> Result<Vec<Value>> {
    world.kube.list(CORE, "Machine", &world.ns).await
}

async fn machine_of(world: &World, id: &str) -> Result<Value> {
    let mut all = machines(world).await?.into_iter();
    all.find(|machine| instance_id(machine) == id)
        .context("no such Machine")
}

async fn infra_machine_of(world: &World, id: &str) -> Result<Value> {
    let machine = machine_of(world, id).await?;
    let name = machine["metadata"]["name"].as_str().unwrap_or_default();
    world
        .get(&world.object("AcmeMachine", name, json!({})))
        .await
}

async fn instance_ids(world: &World) -> Result<Ids> {
    Ok(world
        .cloud
        .instances()
        .await?
        .into_iter()
        .map(|it| it.id)
        .collect())
}

/// Waits until the cloud, the pool, the MachinePool and the Machines all show the same `count`
/// members, each of them `wanted`.
async fn agreed(
    world: &World,
    pool: &Pair,
    count: usize,
    wanted: impl Fn(&String) -> bool,
) -> Result<Ids> {
    wait_for("the pool to settle", PATIENCE, || async {
        let ids = instance_ids(world).await?;
        ensure!(
            ids.len() == count && ids.iter().all(&wanted),
            "the cloud has {ids:?}"
        );
        let machines = machines(world).await?;
        let named: Ids = machines.iter().map(|it| instance_id(it).into()).collect();
        ensure!(
            named == ids && machines.len() == count,
            "the Machines name {named:?}, not {ids:?}"
        );
        let mut list: Vec<_> = machines
            .iter()
            .filter_map(|it| it["spec"]["providerID"].as_str())
            .collect();
        list.sort();
        for object in [&pool.infra, &pool.core] {
            let now = world.get(object).await?;
            let listed = now["spec"]
                .get("providerIDList")
                .cloned()
                .unwrap_or(json!([]));
            ensure!(
                listed == json!(list) && now["status"]["replicas"] == count,
                "{now}"
            );
        }
        Ok(ids)
    })
    .await
}

async fn settled(
    world: &World,
    pool: &Pair,
    count: usize,
    wanted: impl Fn(&String) -> bool,
) -> Result<Ids> {
    let ids = agreed(world, pool, count, wanted).await?;
    world.ready(pool).await?;
    Ok(ids)
}

async fn change(world: &World, object: &Value, spec: Value) -> Result<Value> {
    world.kube.patch(object, json!({"spec": spec})).await
}

async fn scale(world: &World, pool: &Pair, replicas: usize) -> Result<Ids> {
    change(world, &pool.core, json!({"replicas": replicas})).await?;
    settled(world, pool, replicas, |_| true).await
}

async fn annotate(world: &World, object: &Value, key: &str, value: Value) -> Result<Value> {
    world
        .kube
        .patch(object, json!({"metadata": {"annotations": {key: value}}}))
        .await
}

async fn set_condition(world: &World, machine: &Value, kind: &str, status: &str) -> Result<Value> {
    let condition = json!({"type": kind, "status": status, "reason": "Test", "message": "", "lastTransitionTime": "2030-01-01T00:00:00Z"});
    world
        .kube
        .patch_status(machine, json!({"conditions": [condition]}))
        .await
}

fn first(ids: &Ids) -> String {
    ids.first().cloned().unwrap_or_default()
}

#[tokio::test]
async fn a_pool_runs_its_replicas_scales_to_zero_and_back_and_leaves_nothing() -> Result<()> {
    // With no periodic list, only the watches can move it on.
    let scene = Scene::with(&["--boot-time", "300ms"], |it| {
        it.flag("--sync-period", "1h")
    })
    .await?;
    let (pool, three) = pool(&scene, 3, json!({})).await?;

    let now = scene.get(&pool.infra).await?;
    let [group] = &scene.cloud.groups().await?[..] else {
        panic!("expected one group");
    };
    assert_eq!(now["spec"]["providerID"], group.id);
    assert_eq!(now["status"]["ready"], true);
    assert_eq!(now["status"]["initialization"]["provisioned"], true);
    assert_eq!(now["status"]["infrastructureMachineKind"], "AcmeMachine");
    assert_eq!(message(&now), "");
    let member = scene
        .reason(&infra_machine_of(&scene, &first(&three)).await?, "Ready")
        .await?;
    let owners = member["metadata"]["ownerReferences"].as_array().unwrap();
    let ours = owners
        .iter()
        .find(|it| it["kind"] == "AcmeMachinePool")
        .unwrap();
    assert_eq!(
        (&ours["uid"], ours.get("controller")),
        (&now["metadata"]["uid"], None)
    );
    assert_eq!(member["status"]["addresses"][0]["type"], "InternalIP");

    assert!(scale(&scene, &pool, 6).await?.is_superset(&three));
    scale(&scene, &pool, 3).await?;
    let instances = scene.cloud.instances().await?;
    let zones: BTreeSet<_> = instances.iter().map(|it| &it.zone).collect();
    assert_eq!(zones.len(), 3);
    scale(&scene, &pool, 0).await?;
    scale(&scene, &pool, 1).await?;

    scene.delete(&pool).await?;
    assert_eq!(
        (scene.cloud.groups().await?, instance_ids(&scene).await?),
        (vec![], Ids::new())
    );
    assert_eq!(scene.cloud.calls(Operation::CreateInstance).await?, 0);
    assert_eq!(scene.cloud.changes(Operation::CreateGroup).await?, 1);
    assert_eq!(scene.cloud.changes(Operation::RemoveMember).await?, 7);
    Ok(())
}

#[tokio::test]
async fn a_pool_waits_for_its_owner_and_its_bootstrap_data_and_says_so() -> Result<()> {
    let scene = Scene::new().await?;
    let mut pool = scene.new_pool("p", "c", 1, json!({}));
    pool.core = builders::machine_pool(&scene.ns, "p", "c", &pool.infra, None, 1);
    scene.kube.create(&pool.infra).await?;
    scene.reason(&pool.infra, "WaitingForMachinePool").await?;
    scene.kube.create(&pool.core).await?;
    let waiting = scene.reason(&pool.infra, "WaitingForBootstrapData").await?;
    assert_eq!(waiting["status"]["ready"], false);
    assert_eq!(scene.cloud.calls(Operation::CreateGroup).await?, 0);
    let bootstrap = json!({"bootstrap": {"dataSecretName": "c-bootstrap"}});
    change(&scene, &pool.core, json!({"template": {"spec": bootstrap}})).await?;
    settled(&scene, &pool, 1, |_| true).await.map(drop)
}

#[tokio::test]
async fn scaling_down_deletes_the_marked_machine_and_its_instance_stays_listed_until_it_is_drained()
-> Result<()> {
    let scene = Scene::new().await?;
    let (pool, ids) = pool(&scene, 3, json!({})).await?;
    let marked = machine_of(&scene, &first(&ids)).await?;
    annotate(
        &scene,
        &marked,
        "cluster.x-k8s.io/delete-machine",
        json!(""),
    )
    .await?;
    // Core holds a paused Machine just where a long drain would.
    annotate(&scene, &marked, builders::PAUSED_ANNOTATION, json!("")).await?;

    change(&scene, &pool.core, json!({"replicas": 2})).await?;
    scene.reason(&pool.infra, "Draining").await?;
    periods(&scene, 2).await?;
    assert!(scene.get(&marked).await?["metadata"]["deletionTimestamp"].is_string());
    assert_eq!(agreed(&scene, &pool, 3, |_| true).await?, ids);

    annotate(&scene, &marked, builders::PAUSED_ANNOTATION, Value::Null).await?;
    settled(&scene, &pool, 2, |id| {
        ids.contains(id) && *id != first(&ids)
    })
    .await
    .map(drop)
}

#[tokio::test]
async fn a_member_with_no_machine_does_not_leave_until_core_has_made_one() -> Result<()> {
    let scene = Scene::new().await?;
    let (pool, _) = pool(&scene, 0, json!({})).await?;
    // Core makes no Machines for a MachinePool that is paused, and the provider's pool goes on.
    annotate(&scene, &pool.core, builders::PAUSED_ANNOTATION, json!("")).await?;
    change(&scene, &pool.core, json!({"replicas": 1})).await?;
    scene
        .wait(&pool.infra, "a member", |it| it["status"]["replicas"] == 1)
        .await?;

    change(&scene, &pool.core, json!({"replicas": 0})).await?;
    let waiting = scene.reason(&pool.infra, "Draining").await?;
    assert!(message(&waiting).contains("no Machines"), "{waiting}");
    periods(&scene, 2).await?;
    assert_eq!(scene.cloud.calls(Operation::RemoveMember).await?, 0);

    annotate(&scene, &pool.core, builders::PAUSED_ANNOTATION, Value::Null).await?;
    settled(&scene, &pool, 0, |_| true).await.map(drop)
}

#[tokio::test]
async fn a_member_that_is_deleted_by_name_lost_or_unhealthy_is_replaced_and_no_other() -> Result<()>
{
    let scene = Scene::new().await?;
    let (pool, mut ids) = pool(&scene, 2, json!({})).await?;
    for way in ["Machine", "AcmeMachine", "instance", "health check"] {
        let id = first(&ids);
        match way {
            "Machine" => scene.kube.delete(&machine_of(&scene, &id).await?).await?,
            "AcmeMachine" => {
                scene
                    .kube
                    .delete(&infra_machine_of(&scene, &id).await?)
                    .await?
            }
            "instance" => drop(scene.cloud.api.terminate_instance(&id).await?),
            _ => {
                let machine = machine_of(&scene, &id).await?;
                scene
                    .wait(&machine, "its Node", |it| {
                        !condition(it, "Available").is_null()
                    })
                    .await?;
                set_condition(&scene, &machine, "OwnerRemediated", "False").await?;
            }
        }
        let now = settled(&scene, &pool, 2, |it| *it != id)
            .await
            .context(way)?;
        assert_eq!(Vec::from_iter(ids.difference(&now)), [&id], "{way}");
        ids = now;
    }
    Ok(())
}

#[tokio::test]
async fn a_new_version_template_or_zone_rolls_the_members() -> Result<()> {
    let scene = Scene::new().await?;
    let (pool, mut ids) = pool(&scene, 2, json!({"rollout": {"maxSurge": 0}})).await?;
    let changes = [
        (
            &pool.core,
            json!({"template": {"spec": {"version": "v1.35.1"}}}),
        ),
        (
            &pool.infra,
            json!({"template": {"instanceType": "large"}, "rollout": null}),
        ),
        (&pool.core, json!({"failureDomains": ["zone-c", "zone-c"]})),
    ];
    for (object, spec) in changes {
        let mut staying = scene.cloud.instances().await?;
        staying.retain(|it| it.zone == "zone-c" && spec.get("failureDomains").is_some());
        change(&scene, object, spec).await?;
        let is_wanted = |id: &String| !ids.contains(id) || staying.iter().any(|it| it.id == *id);
        ids = settled(&scene, &pool, 2, is_wanted).await?;
    }
    for instance in scene.cloud.instances().await? {
        assert_eq!(
            (&*instance.instance_type, &*instance.zone),
            ("large", "zone-c")
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_roll_waits_for_each_new_member_and_keeps_within_its_limits() -> Result<()> {
    let scene = Scene::new().await?;
    let rollout = json!({"maxSurge": 2, "maxUnavailable": 1});
    let (pool, old) = pool(&scene, 4, json!({"rollout": rollout})).await?;
    for machine in machines(&scene).await? {
        scene
            .wait(&machine, "its Node", |it| {
                condition(it, "Available")["status"] == "True"
            })
            .await?;
    }
    // From now on core waits for real Nodes, and there are none.
    let kubeconfig = builders::kubeconfig_secret(&scene.ns, "c", "");
    scene.kube.create(&kubeconfig).await?;

    change(&scene, &pool.infra, json!({"template": {"diskGiB": 30}})).await?;
    let stalled = async |old_left: usize, all: usize| {
        wait_for("the roll to stall", PATIENCE, || async {
            let ids = agreed(&scene, &pool, all, |_| true).await?;
            ensure!(ids.intersection(&old).count() == old_left, "{ids:?}");
            Ok(())
        })
        .await?;
        scene.reason(&pool.infra, "Rolling").await?;
        periods(&scene, 3).await?;
        let ids = instance_ids(&scene).await?;
        assert_eq!((ids.intersection(&old).count(), ids.len()), (old_left, all));
        anyhow::Ok(ids)
    };
    let ids = stalled(3, 6).await?;

    let new = ids.difference(&old).next().unwrap();
    let machine = machine_of(&scene, new).await?;
    scene
        .kube
        .patch_status(&machine, json!({"nodeRef": {"name": "n"}}))
        .await?;
    set_condition(&scene, &machine, "Available", "True").await?;
    let ids = stalled(2, 6).await?;
    assert_eq!(ids.difference(&old).count(), 4);
    assert_eq!(scene.get(&pool.infra).await?["status"]["ready"], true);
    Ok(())
}

#[tokio::test]
async fn refreshed_bootstrap_data_reaches_new_members_and_rolls_nothing() -> Result<()> {
    let scene = Scene::new().await?;
    let (pool, old) = pool(&scene, 2, json!({})).await?;
    let digest = async |id: &str| scene.cloud.api.user_data_digest(id).await;
    let before = digest(&first(&old)).await?;

    scene
        .bootstrap_secret("c-bootstrap", "c", "#!/bin/sh\n# another token\n")
        .await?;
    until_calls(&scene, Operation::SetGroupTemplate, 1).await?;
    periods(&scene, 3).await?;
    assert_eq!(instance_ids(&scene).await?, old);

    // The cloud replaces it by itself, so the data must be there already.
    let lost = first(&old);
    scene.cloud.api.terminate_instance(&lost).await?;
    let now = settled(&scene, &pool, 2, |id| *id != lost).await?;
    let [new] = Vec::from_iter(now.difference(&old))[..] else {
        panic!("expected one new member in {now:?}");
    };
    assert_ne!(digest(new).await?.sha256, before.sha256);
    assert_eq!(scene.cloud.changes(Operation::SetGroupTemplate).await?, 1);
    Ok(())
}

#[tokio::test]
async fn the_replicas_of_an_autoscaled_pool_follow_the_cloud() -> Result<()> {
    let scene = Scene::new().await?;
    let (pool, _) = pool(&scene, 2, json!({})).await?;
    let key = "cluster.x-k8s.io/replicas-managed-by";
    annotate(&scene, &pool.core, key, json!("external-autoscaler")).await?;
    let group = scene.cloud.groups().await?.remove(0).id;
    let replicas = async |count: u32| {
        scene
            .wait(&pool.core, "replicas", |it| it["spec"]["replicas"] == count)
            .await
    };

    for size in [4, 1] {
        scene.cloud.api.resize_group(&group, size).await?;
        replicas(size).await?;
        settled(&scene, &pool, size as usize, |_| true).await?;
    }
    change(&scene, &pool.core, json!({"replicas": 5})).await?;
    replicas(1).await?;
    let old = instance_ids(&scene).await?;
    change(&scene, &pool.infra, json!({"template": {"diskGiB": 30}})).await?;
    settled(&scene, &pool, 1, |id| !old.contains(id)).await?;
    assert_eq!(scene.cloud.calls(Operation::ResizeGroup).await?, 0);

    annotate(&scene, &pool.core, key, json!("false")).await?;
    scale(&scene, &pool, 2).await.map(drop)
}

#[tokio::test]
async fn a_paused_pool_neither_scales_nor_is_deleted() -> Result<()> {
    let scene = Scene::new().await?;
    let (pool, ids) = pool(&scene, 1, json!({})).await?;
    annotate(&scene, &pool.infra, builders::PAUSED_ANNOTATION, json!("")).await?;
    scene
        .wait(&pool.infra, "the pause", |it| {
            condition(it, "Paused")["status"] == "True"
        })
        .await?;
    let before = cloud_writes(&scene).await?;
    change(&scene, &pool.core, json!({"replicas": 2})).await?;
    periods(&scene, 3).await?;
    scene.kube.delete(&pool.core).await?;
    scene
        .wait(&pool.infra, "its deletion", |it| {
            it["metadata"]["deletionTimestamp"].is_string()
        })
        .await?;
    periods(&scene, 3).await?;
    assert_eq!(
        (cloud_writes(&scene).await?, instance_ids(&scene).await?),
        (before, ids)
    );
    annotate(
        &scene,
        &pool.infra,
        builders::PAUSED_ANNOTATION,
        Value::Null,
    )
    .await?;
    scene.gone(&pool.infra).await
}

#[tokio::test]
async fn a_moved_pool_changes_nothing_at_the_cloud_and_scales_afterwards() -> Result<()> {
    let source = world(&[]).await?;
    let _manager = start(options(&source).await?.without("--cloud-token-file")).await?;
    source.credentials("token", &source.cloud.token).await?;
    let cluster = source
        .cluster("c", json!({"identityRef": {"name": "token"}}))
        .await?;
    let (pool, ids) = pool(&source, 2, json!({})).await?;
    let before = cloud_writes(&source).await?;

    let other = own_rig().await?;
    let options = options(&source).await?.without("--cloud-token-file");
    let _manager = other.provider.start(options).await?;
    Move::across(&source.kube, &other.bed.objects()?, &source.ns).await?;
    let target = other.world(&source.ns, source.cloud).await?;
    assert_eq!(settled(&target, &pool, 2, |_| true).await?, ids);
    assert_eq!(cloud_writes(&target).await?, before);

    assert!(scale(&target, &pool, 1).await?.is_subset(&ids));
    target.delete(&cluster).await?;
    target.cloud_is_empty().await
}

#[tokio::test]
async fn a_cluster_waits_for_its_pool_whose_members_are_in_its_network() -> Result<()> {
    let world = world(&["--operation-time", "200ms"]).await?;
    let _manager = start(options(&world).await?).await?;
    let cluster = world
        .cluster("c", json!({"region": "region-2", "network": {}}))
        .await?;
    let pool = world
        .create(&world.new_pool("p", "c", 1, json!({})))
        .await?;
    world.ready(&pool).await?;
    let regional = world.cloud.api.clone().in_region("region-2");
    assert_eq!(regional.groups(&[]).await?[0].members.len(), 1);
    scale_and_hold(&world, &pool).await?;

    world.kube.delete(&cluster.infra).await?;
    world.reason(&cluster.infra, "WaitingForMachines").await?;
    world.kube.delete(&pool.core).await?;
    world
        .wait(&pool.infra, "our finalizer to go", |it| {
            it["metadata"]["finalizers"] == json!([HOLD])
        })
        .await?;
    assert_eq!(world.cloud.calls(Operation::DeleteLoadBalancer).await?, 0);
    world
        .kube
        .patch(&pool.infra, json!({"metadata": {"finalizers": null}}))
        .await?;
    world.gone(&cluster.infra).await?;
    world.cloud_is_empty().await
}

/// Leaves the pool with no member, and with a finalizer of someone else's.
async fn scale_and_hold(world: &World, pool: &Pair) -> Result<()> {
    scale(world, pool, 0).await?;
    let finalizers = json!({"metadata": {"finalizers": [FINALIZER, HOLD]}});
    world.kube.patch(&pool.infra, finalizers).await.map(drop)
}

#[tokio::test]
async fn a_pool_with_a_long_name_gets_its_machines() -> Result<()> {
    let scene = Scene::new().await?;
    let name = format!("{}.{}", "p".repeat(49), "q".repeat(63));
    let pool = scene
        .create(&scene.new_pool(&name, "c", 2, json!({})))
        .await?;
    settled(&scene, &pool, 2, |_| true).await.map(drop)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_settled_pool_of_500_costs_no_write_and_only_the_list_even_after_a_restart() -> Result<()>
{
    let writes = Writes::counting(|_| true);
    let rig = own_rig().await?;
    let proxy = Proxy::api_server(&rig.bed, &writes)?;
    let world = rig
        .world("big", rig.cloud(&["--boot-time", "0s"]).await?)
        .await?;
    let options = rig
        .manager(&world.cloud)?
        .through(&proxy)
        .flag("--sync-period", "2s");
    let manager = rig
        .provider
        .start(
            options
                .flag("--cloud-timeout", "60s")
                .switch("--insecure-diagnostics"),
        )
        .await?;
    world.cluster("c", json!({})).await?;
    let (pool, _) = pool(&world, 0, json!({})).await?;
    let calls = async |from: u64| {
        let mut counts = std::collections::BTreeMap::<Operation, usize>::new();
        for entry in world.cloud.api.journal_after(from).await?.entries {
            if entry.actor == Actor::Client {
                *counts.entry(entry.operation).or_default() += 1;
            }
        }
        anyhow::Ok(counts)
    };

    let from = world.cloud.api.journal().await?.last_sequence;
    let written = writes.count();
    change(&world, &pool.core, json!({"replicas": 500})).await?;
    // Each look lists 500 objects, so it looks once in a period.
    wait_for("500 ready members", 4 * PATIENCE, || async {
        periods(&world, 0).await?;
        let machines = machines(&world).await?;
        let up = machines
            .iter()
            .filter(|it| it["status"]["nodeRef"].is_object())
            .count();
        ensure!(up == 500, "{up} are up");
        Ok(())
    })
    .await?;
    settled(&world, &pool, 500, |_| true).await?;
    periods(&world, 2).await?;
    let scaling = &writes.recorded()[written..];
    let count = |resource| {
        scaling
            .iter()
            .filter(|it| it.is_to(resource) && it.status != Some(409))
            .count()
    };
    let conflicts = scaling.iter().filter(|it| it.status == Some(409)).count();
    println!(
        "From 0 to 500: {} writes to members, {} to the pool, {} Events, {conflicts} conflicts; at the cloud {:?}",
        count("acmemachines"),
        count("acmemachinepools"),
        count("events"),
        calls(from).await?
    );
    assert_eq!(count("acmemachines"), 1000);
    assert_eq!(world.cloud.calls(Operation::ResizeGroup).await?, 1);

    let from = world.cloud.api.journal().await?.last_sequence;
    let written = writes.count();
    periods(&world, 2).await?;
    manager.kill();
    manager.restart().await?;
    periods(&world, 3).await?;
    assert_eq!(writes.count(), written);
    let lists = [
        Operation::ListInstances,
        Operation::ListLoadBalancers,
        Operation::ListGroups,
    ];
    // Every tenth period has the first two, and a manager that starts asks the third.
    let seldom = [
        Operation::ListNetworks,
        Operation::GetCatalogue,
        Operation::GetAccount,
    ];
    let mut others = calls(from).await?;
    // A search for one group or instance is a list too. The kill and this look may each cut a period short.
    let periods = others[&Operation::ListLoadBalancers];
    assert!(
        lists.iter().all(|it| others[it] <= periods + 2),
        "{others:?}"
    );
    others.retain(|operation, _| !lists.contains(operation) && !seldom.contains(operation));
    assert_eq!(others, [].into());
    assert!(
        !metrics(&manager)
            .await?
            .lines()
            .any(|it| it.starts_with("acme_manager_orphans") && !it.ends_with(" 0"))
    );
    Ok(())
}
