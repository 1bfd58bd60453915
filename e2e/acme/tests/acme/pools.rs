//! Machine pools: their life, and what users do to them.

pub mod gitops;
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
pub async fn pool(world: &World, replicas: u32, spec: Value) -> Result<(Pair, Ids)> {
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

pub async fn settled(
    world: &World,
    pool: &Pair,
    count: usize,
    wanted: impl Fn(&String) -> bool,
) -> Result<Ids> {
    let ids = agreed(world, pool, count, wanted).await?;
    world.ready(pool).await?;
    Ok(ids)
}

pub async fn change(world: &World, object: &Value, spec: Value) -> Result<Value> {
    world.kube.patch(object, json!({"spec": spec})).await
}

pub async fn scale(world: &World, pool: &Pair, replicas: usize) -> Result<Ids> {
    change(world, &pool.core, json!({"replicas": replicas})).await?;
    settled(world, pool, replicas, |_| true).await
}

pub async fn annotate(world: &World, object: &Value, key: &str, value: Value) -> Result<Value> {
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
#[ignore = "slow"]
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
#[ignore = "slow"]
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
#[ignore = "slow"]
async fn refreshed_bootstrap_data_reaches_new_members_and_rolls_nothing() -> Result<()> {
    let scene = Scene::new().await?;
    let (pool, old) = pool(&scene, 2, json!({})).await?;
    let digest = async |id: &str| scene.cloud.api.user_data_digest(id).await;
    let before = digest(&first(&old)).await?;

    for renewal in 1..=4 {
        let data = format!("#!/bin/sh\n# token {renewal}\n");
        scene.bootstrap_secret("c-bootstrap", "c", &data).await?;
        until_calls(&scene, Operation::SetGroupTemplate, renewal).await?;
    }
    periods(&scene, 3).await?;
    // The members', the latest, and the one before.
    assert_eq!(scene.cloud.groups().await?[0].kept_versions, 3);
    assert_eq!(instance_ids(&scene).await?, old);

    // The cloud replaces it by itself, so the data must be there already.
    let lost = first(&old);
    scene.cloud.api.terminate_instance(&lost).await?;
    let now = settled(&scene, &pool, 2, |id| *id != lost).await?;
    let [new] = Vec::from_iter(now.difference(&old))[..] else {
        panic!("expected one new member in {now:?}");
    };
    assert_ne!(digest(new).await?.sha256, before.sha256);
    assert_eq!(scene.cloud.changes(Operation::SetGroupTemplate).await?, 4);
    Ok(())
}

#[tokio::test]
#[ignore = "slow"]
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
#[ignore = "slow"]
async fn a_moved_pool_changes_nothing_at_the_cloud_and_scales_afterwards() -> Result<()> {
    let source = world(&[]).await?;
    let _manager = start(options(&source).await?.without("--cloud-token-file")).await?;
    source.credentials("token", &source.cloud.token).await?;
    let cluster = source
        .cluster("c", json!({"identityRef": {"name": "token"}}))
        .await?;
    let (pool, ids) = pool(&source, 2, json!({})).await?;
    let before = cloud_writes(&source).await?;

    let other = other_rig().await;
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
#[ignore = "slow"]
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
async fn a_pool_of_zero_tells_an_autoscaler_what_a_node_would_offer() -> Result<()> {
    let scene = Scene::new().await?;
    let (pool, _) = pool(&scene, 0, json!({})).await?;
    for spec in [json!({}), json!({"instanceType": "large", "diskGiB": 50})] {
        let name = spec["instanceType"].as_str().unwrap_or("plain");
        let template = scene.object(
            "AcmeMachineTemplate",
            name,
            json!({"template": {"spec": spec}}),
        );
        let template = scene.kube.create(&template).await?;
        let has_capacity = |it: &Value| it["status"]["capacity"]["cpu"].is_string();
        let template = scene.wait(&template, "its capacity", has_capacity).await?;
        change(&scene, &pool.infra, json!({"template": spec})).await?;
        let offer = |it: &Value| ["capacity", "nodeInfo"].map(|field| it["status"][field].clone());
        scene
            .wait(&pool.infra, "the same", |it| offer(it) == offer(&template))
            .await?;
    }
    Ok(())
}

#[tokio::test]
#[ignore = "slow"]
async fn a_large_pool_stops_shrinking_within_a_batch_of_a_pause_and_makes_nothing_on_its_way_to_zero()
-> Result<()> {
    let (scene, _proxy, writes) = proxied(&["--read-lag", "300ms"]).await?;
    let (pool, _) = pool(&scene, 70, json!({})).await?;
    let written = writes.count();
    let sent = |method: &str| {
        writes.recorded()[written..]
            .iter()
            .filter(|it| it.method == method)
            .count()
    };

    let first = writes.hold(When::next(|it| it.method == "DELETE"), Moment::Before);
    change(&scene, &pool.core, json!({"replicas": 0})).await?;
    first.sprung(PATIENCE).await?;
    change(&scene, &scene.cluster.core, json!({"paused": true})).await?;
    first.release();
    let is_paused = |it: &Value| condition(it, "Paused")["status"] == "True";
    scene.wait(&pool.infra, "the pause", is_paused).await?;
    assert_eq!(sent("DELETE"), 20);

    change(&scene, &scene.cluster.core, json!({"paused": null})).await?;
    settled(&scene, &pool, 0, |_| true).await?;
    assert_eq!(sent("POST"), 0);
    let mut events = scene.kube.list("v1", "Event", &scene.ns).await?;
    events.retain(|it| it["type"] == "Warning");
    assert_eq!(json!(events), json!([]));
    Ok(())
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
#[ignore = "slow"]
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
        if let Some(late) = machines.iter().find(|it| it["status"]["nodeRef"].is_null()) {
            anyhow::bail!("this one is not up: {late}");
        }
        ensure!(machines.len() == 500, "{} have Machines", machines.len());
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
    // A manager that starts lists no groups until it knows of one, so the pool may read its own once.
    assert!(others.remove(&Operation::GetGroup) <= Some(1), "{others:?}");
    // The kill and this look may each cut a period short.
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
