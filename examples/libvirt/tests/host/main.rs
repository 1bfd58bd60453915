//! What the harness cannot know, on a real libvirtd and a real API server, under the shipped RBAC.

mod proxy;
mod versions;
mod world;

use std::fs;

use anyhow::{Result, ensure};
use capi_testbed::{builders, wait_for};
use kube::api::DeleteParams;
use serde_json::{Value, json};

use self::proxy::Moment::{After, Before};
use self::world::{PATIENCE, USER_DATA, World, pool, ready, uuid};

const NONE: [&str; 0] = [];

#[tokio::test]
async fn a_kill_at_any_call_leaves_one_domain_and_in_the_end_nothing() -> Result<()> {
    let world = World::ready("kills").await?;
    let whole = world.machine("kills-none", json!({})).await?;
    world.wait(&whole, "Ready").await?;
    let launch = world.proxy.changes();
    world.delete(&whole).await?;
    let deletion = world.proxy.changes() - launch;
    assert!(launch >= 10 && deletion >= 4, "{launch} and {deletion}");
    let moments = |calls| (0..calls).flat_map(|call| [(call, Before), (call, After)]);

    let mut machines = Vec::new();
    for (index, (call, moment)) in moments(launch).enumerate() {
        let name = format!("kills-{index:02}");
        world.proxy.kill_at(call, moment);
        let machine = world.machine(&name, json!({})).await?;
        world.killed().await?;
        world.manager.restart().await?;
        let machine = world.wait(&machine, "Ready").await?;
        assert_eq!(
            world.domains(&name).await?,
            [&*name],
            "{moment:?} call {call}"
        );
        assert_eq!(
            world.host(&["seed", uuid(&machine), "user-data"]).await?,
            USER_DATA
        );
        machines.push(machine);
    }
    let domains = world.host(&["domains"]).await?;
    assert!(
        machines
            .iter()
            .all(|it| domains.contains(&format!("{} running", uuid(it)))),
        "{domains}"
    );
    assert_eq!(world.volumes()?.len(), 2 * machines.len());

    for (machine, (call, moment)) in machines.iter().zip(moments(deletion)) {
        world.proxy.kill_at(call, moment);
        world.objects.delete(&world.owner(machine)).await?;
        world.killed().await?;
        world.manager.restart().await?;
        wait_for("its volumes to go", PATIENCE, || async {
            ensure!(!world.volumes()?.concat().contains(uuid(machine)));
            Ok(())
        })
        .await?;
    }
    for machine in &machines {
        world.objects.delete(&world.owner(machine)).await?;
    }
    for machine in &machines {
        world.objects.wait_gone(machine, PATIENCE).await?;
    }
    assert_eq!(world.domains("kills-").await?, NONE);
    assert_eq!(world.volumes()?, NONE);
    assert_eq!(world.claims().await?, ["c-endpoint"]);
    Ok(())
}

#[tokio::test]
async fn a_machine_that_is_deleted_in_the_middle_of_its_launch_leaves_nothing() -> Result<()> {
    let world = World::ready("cut").await?;
    // With only its disk; with half a seed; defined; and started.
    for call in [0, 3, 5, 8] {
        world.proxy.kill_at(call, After);
        let machine = world.machine(&format!("cut-{call}"), json!({})).await?;
        world.killed().await?;
        assert_ne!(world.volumes()?, NONE);
        world.objects.delete(&machine).await?;
        world.manager.restart().await?;
        world.delete(&machine).await?;
        assert_eq!(
            (world.domains("cut-").await?, world.volumes()?),
            Default::default()
        );
    }
    let cluster = world.object("LibvirtCluster", "c", Value::Null);
    world.objects.delete(&cluster).await?;
    world.objects.wait_gone(&cluster, PATIENCE).await?;
    assert_eq!(world.claims().await?, NONE);
    Ok(())
}

#[tokio::test]
async fn a_foreground_deletion_keeps_the_address_for_as_long_as_the_domain_runs() -> Result<()> {
    let world = World::ready("kept").await?;
    let machine = world.machine("kept", json!({})).await?;
    let machine = world.wait(&machine, "Ready").await?;
    let owner = world.owner(&machine);
    let hook = |value: Value| json!({"metadata": {"annotations": {"pre-terminate.delete.hook.machine.cluster.x-k8s.io/test": value}}});
    world.objects.patch(&owner, hook(json!(""))).await?;
    let machines = world
        .objects
        .api(builders::API_VERSION, "Machine", "kept")
        .await?;
    machines.delete("kept", &DeleteParams::foreground()).await?;

    let metadata = json!({"namespace": "kept", "name": "kept-0"});
    let claim = json!({"apiVersion": "ipam.cluster.x-k8s.io/v1beta2", "kind": "IPAddressClaim", "metadata": metadata});
    let is_spared = |now: &Value| now["metadata"]["ownerReferences"][0]["kind"] == "Cluster";
    let spared = world
        .objects
        .wait(&claim, "seen by the garbage collector", PATIENCE, is_spared)
        .await?;
    assert_eq!(spared["metadata"]["deletionTimestamp"], Value::Null);
    assert_eq!(world.domains("kept").await?, ["kept"]);

    world.objects.patch(&owner, hook(Value::Null)).await?;
    world.objects.wait_gone(&machine, PATIENCE).await?;
    assert_eq!(world.claims().await?, ["c-endpoint"]);
    Ok(())
}

#[tokio::test]
async fn the_seed_has_the_claimed_addresses_and_what_the_template_asks_of_it() -> Result<()> {
    let world = World::ready("seed").await?;
    let fields = json!({"addressPools": [pool(), pool()]});
    let machine = world
        .wait(&world.machine("seed", fields).await?, "Ready")
        .await?;
    let file = async |name| {
        anyhow::Ok(
            world
                .host(&["seed", uuid(&machine), name])
                .await?
                .parse::<Value>()?,
        )
    };
    let all = world
        .objects
        .list(
            "ipam.cluster.x-k8s.io/v1beta2",
            "IPAddress",
            world.namespace,
        )
        .await?;
    let [endpoint, first, second] =
        [0, 1, 2].map(|index| all[index]["spec"]["address"].as_str().unwrap());

    let expected = json!({"instance-id": uuid(&machine), "local-hostname": "seed", "endpoint-host": endpoint, "endpoint-port": 6443});
    assert_eq!(file("meta-data").await?, expected);
    let interface = file("network-config").await?["ethernets"]["eth0"].take();
    assert_eq!(
        interface["addresses"],
        json!([format!("{first}/16"), format!("{second}/16")])
    );
    assert_eq!(
        interface["routes"],
        json!([{"to": "0.0.0.0/0", "via": "198.18.0.1"}])
    );
    let attached = world.host(&["virsh", "domiflist", "seed"]).await?;
    assert!(
        attached.contains(interface["match"]["macaddress"].as_str().unwrap()),
        "{attached}"
    );
    let reported = machine["status"]["addresses"].to_string();
    assert!(
        [first, second]
            .iter()
            .all(|it| reported.contains(&format!("\"{it}\""))),
        "{reported}"
    );
    Ok(())
}

#[tokio::test]
async fn a_users_text_stays_text_and_a_strangers_domain_keeps_its_name() -> Result<()> {
    let world = World::ready("text").await?;
    let (folder, odd) = (world.folder(), "it's <b> & \"c\"");
    fs::copy(folder.join("pool/idle.img"), folder.join("pool").join(odd))?;
    let stranger = "<domain type='qemu'><name>text</name><memory>16384</memory><os><type>hvm</type></os></domain>";
    fs::write(folder.join("stranger.xml"), stranger)?;
    world.host(&["virsh", "define", "stranger.xml"]).await?;

    let machine = world
        .wait(
            &world.machine("text", json!({"image": odd})).await?,
            "Ready",
        )
        .await?;
    assert_eq!(
        world
            .host(&["virsh", "domname", uuid(&machine)])
            .await?
            .trim(),
        "text-2"
    );
    let network = "default'><graphics type='vnc'><source network='default";
    let lost = world
        .machine("text-lost", json!({"network": network}))
        .await?;
    let refusal = world.wait(&lost, "CloudRefused").await?;
    assert!(
        ready(&refusal)["message"]
            .as_str()
            .unwrap()
            .contains(network),
        "{refusal}"
    );
    let thief = world
        .machine(
            "text-thief",
            json!({"image": format!("capi-machine-{}-seed.img", uuid(&machine))}),
        )
        .await?;
    world.wait(&thief, "InvalidSpec").await?;

    tokio::try_join!(
        world.delete(&machine),
        world.delete(&lost),
        world.delete(&thief)
    )?;
    assert_eq!(world.domains("text").await?, ["text"]);
    assert_eq!(world.volumes()?, NONE);
    Ok(())
}

#[tokio::test]
async fn cpus_and_memory_change_in_place_with_one_call_each() -> Result<()> {
    let world = World::ready("resize").await?;
    let machine = world
        .wait(&world.machine("resize", json!({})).await?, "Ready")
        .await?;
    let launch = world.proxy.changes();
    let change = async |spec: Value, reason| {
        world.objects.patch(&machine, json!({"spec": spec})).await?;
        world.wait(&machine, reason).await
    };
    change(json!({"cpus": 3}), "Ready").await?;
    assert_eq!(
        world
            .host(&["virsh", "vcpucount", "resize", "--live", "--active"])
            .await?
            .trim(),
        "3"
    );
    let refused = change(json!({"memoryMiB": 65}), "CloudRefused").await?;
    assert!(
        ready(&refused)["message"]
            .as_str()
            .unwrap()
            .contains("at most 16 CPUs and 64 MiB")
    );

    // This guest has no balloon driver, so it has all of its 64 MiB until it is stopped.
    change(json!({"memoryMiB": 48}), "Updating").await?;
    world.manager.restart().await?;
    change(json!({"memoryMiB": 64}), "Updating").await?;
    assert_eq!(world.proxy.changes(), launch + 2);
    world.host(&["virsh", "destroy", "resize"]).await?;
    world.wait(&machine, "Stopped").await?;
    world.host(&["virsh", "start", "resize"]).await?;
    change(json!({"cpus": 4}), "Ready").await?;
    let stored = world
        .host(&["virsh", "dumpxml", "resize", "--inactive"])
        .await?;
    assert!(
        stored.contains("<currentMemory unit='KiB'>65536<") && stored.contains("current='4'"),
        "{stored}"
    );
    assert_eq!(world.proxy.changes(), launch + 4);
    Ok(())
}

#[tokio::test]
async fn a_machine_that_the_host_has_no_room_for_waits_and_makes_nothing() -> Result<()> {
    let world = World::ready("room").await?;
    let machine = world.machine("room", json!({"memoryMiB": 4194304})).await?;
    let waiting = world.wait(&machine, "WaitingForRoom").await?;
    assert!(
        ready(&waiting)["message"]
            .as_str()
            .unwrap()
            .starts_with("The host has not 4194304 MiB")
    );
    assert_eq!(world.proxy.changes(), 0);
    world
        .objects
        .patch(&machine, json!({"spec": {"memoryMiB": 32}}))
        .await?;
    world.wait(&machine, "Ready").await.map(drop)
}

#[tokio::test]
async fn a_shared_identity_serves_only_the_namespaces_that_it_lists() -> Result<()> {
    let world = World::new("tenant").await?;
    let identity = world.object(
        "LibvirtClusterIdentity",
        "lent",
        json!({"secretName": "host"}),
    );
    world.objects.create(&identity).await?;
    let cluster = world
        .cluster(json!({"kind": "LibvirtClusterIdentity", "name": "lent"}))
        .await?;
    let is_refused = |now: &Value| {
        ready(now)["message"]
            .to_string()
            .contains("Have tenant added")
    };
    world
        .objects
        .wait(&cluster, "refused", PATIENCE, is_refused)
        .await?;
    let allow = |namespace| {
        world.objects.patch(
            &identity,
            json!({"spec": {"allowedNamespaces": [namespace]}}),
        )
    };

    allow("tenant").await?;
    let machine = world
        .wait(&world.machine("tenant", json!({})).await?, "Ready")
        .await?;
    allow("other").await?;
    world
        .objects
        .wait(&machine, "refused", PATIENCE, is_refused)
        .await?;
    allow("tenant").await?;
    world.delete(&machine).await?;
    assert_eq!(world.domains("tenant").await?, NONE);
    Ok(())
}

#[tokio::test]
async fn a_machine_follows_its_host_to_a_new_address_and_never_to_another_pool() -> Result<()> {
    let world = World::ready("moved").await?;
    let machine = world
        .wait(&world.machine("moved", json!({})).await?, "Ready")
        .await?;
    let uri = world.direct_uri();
    world.set_secret(json!({"uri": uri})).await?;
    let address = uri.split('/').nth(2).unwrap();
    let has_followed = |now: &Value| now["metadata"]["annotations"].to_string().contains(address);
    world
        .objects
        .wait(&machine, "at the new address", PATIENCE, has_followed)
        .await?;

    let other = world.folder().join("other").display().to_string();
    world
        .host(&[
            "virsh",
            "pool-create-as",
            "other",
            "dir",
            "--target",
            &other,
            "--build",
        ])
        .await?;
    world.set_secret(json!({"pool": "other"})).await?;
    world.objects.delete(&world.owner(&machine)).await?;
    world.wait(&machine, "WrongAccount").await?;
    assert_eq!(world.domains("moved").await?, ["moved"]);
    world.set_secret(json!({"pool": "default"})).await?;
    world.delete(&machine).await?;
    assert_eq!(world.domains("moved").await?, NONE);
    assert_eq!(world.volumes()?, NONE);
    Ok(())
}
