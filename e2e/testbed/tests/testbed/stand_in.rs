use capi_testbed::{Core, builders};
use serde_json::{Value, json};

use crate::fixtures::{TIMEOUT, World, bed, in_namespace, infra, other_bed};

fn deleting(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

fn provisioned() -> Value {
    json!({"initialization": {"provisioned": true}})
}

#[tokio::test]
async fn a_machine_controls_its_infrastructure_and_a_cluster_only_owns_its() {
    let world = World::new("owners", "New").await;
    let owner = |kind: &str, name: &str, of: &Value| json!({"apiVersion": builders::API_VERSION, "kind": kind, "name": name, "uid": of["metadata"]["uid"]});
    let mut controller = owner("Machine", "m", &world.machine);
    (controller["controller"], controller["blockOwnerDeletion"]) = (true.into(), true.into());
    assert_eq!(
        world.infra_machine["metadata"]["ownerReferences"],
        json!([controller])
    );
    assert_eq!(
        world.infra_cluster["metadata"]["ownerReferences"],
        json!([owner("Cluster", "c", &world.cluster)])
    );
    for owned in [&world.infra_machine, &world.infra_cluster] {
        assert_eq!(
            owned["metadata"]["labels"],
            json!({builders::CLUSTER_NAME_LABEL: "c"})
        );
    }
}

#[tokio::test]
async fn each_contract_is_read_through_its_own_fields() {
    let endpoint = json!({"host": "lb", "port": 6443});
    let addresses = json!([{"type": "InternalIP", "address": "10.0.0.1"}]);
    for (age, done, domains) in [
        (
            "New",
            provisioned(),
            json!([{"name": "b"}, {"name": "a", "controlPlane": true}]),
        ),
        (
            "Old",
            json!({"ready": true}),
            json!({"b": {}, "a": {"controlPlane": true}}),
        ),
    ] {
        let world = World::new(&format!("contract-{}", age.to_lowercase()), age).await;
        world
            .report(
                &world.infra_cluster,
                json!({"controlPlaneEndpoint": endpoint}),
                json!({"failureDomains": domains}),
            )
            .await;
        world
            .report(&world.infra_cluster, json!({}), done.clone())
            .await;
        world
            .report(
                &world.infra_machine,
                json!({"providerID": "x://1"}),
                json!({"addresses": addresses}),
            )
            .await;
        world.report(&world.infra_machine, json!({}), done).await;

        let cluster = world.phase(&world.cluster, "Provisioned").await;
        assert_eq!(cluster["spec"]["controlPlaneEndpoint"], endpoint);
        assert_eq!(
            cluster["status"]["initialization"]["infrastructureProvisioned"],
            true
        );
        let sorted =
            json!([{"name": "a", "controlPlane": true}, {"name": "b", "controlPlane": false}]);
        assert_eq!(cluster["status"]["failureDomains"], sorted);
        let machine = world.phase(&world.machine, "Provisioned").await;
        assert_eq!(
            (
                &machine["spec"]["providerID"],
                &machine["status"]["addresses"]
            ),
            (&json!("x://1"), &addresses)
        );
    }
}

#[tokio::test]
async fn the_old_field_does_not_count_under_the_new_contract_and_a_paused_cluster_waits() {
    let wrong = World::new("wrong-field", "New").await;
    let paused = World::new("paused", "New").await;
    let control = World::new("control", "New").await;
    paused
        .objects
        .patch(&paused.cluster, json!({"spec": {"paused": true}}))
        .await
        .unwrap();
    // Clusters arrive in order: once a later one has been acted on, the pause has been seen.
    World::new("after-the-pause", "New").await;
    for (world, status) in [
        (&wrong, json!({"ready": true})),
        (&paused, provisioned()),
        (&control, provisioned()),
    ] {
        world
            .report(&world.infra_machine, json!({"providerID": "x://1"}), status)
            .await;
    }
    control.phase(&control.machine, "Provisioned").await;
    for world in [&wrong, &paused] {
        assert_eq!(
            world.phase(&world.machine, "Pending").await["spec"].get("providerID"),
            None
        );
    }
    paused
        .objects
        .patch(&paused.cluster, json!({"spec": {"paused": false}}))
        .await
        .unwrap();
    if *bed().await.core() != Core::StandIn {
        // Real core does not look at a Machine again merely because its Cluster is unpaused.
        paused
            .objects
            .patch(
                &paused.machine,
                json!({"metadata": {"annotations": {"wake": "up"}}}),
            )
            .await
            .unwrap();
    }
    paused.phase(&paused.machine, "Provisioned").await;
}

#[tokio::test]
async fn provisioned_is_a_latch() {
    let world = World::new("latch", "New").await;
    world
        .report(
            &world.infra_machine,
            json!({"providerID": "x://1"}),
            provisioned(),
        )
        .await;
    world.phase(&world.machine, "Provisioned").await;
    world
        .report(
            &world.infra_machine,
            json!({}),
            json!({"initialization": {"provisioned": false}, "failureDomain": "z"}),
        )
        .await;
    let copied = |machine: &Value| machine["status"]["failureDomain"] == "z";
    let machine = world
        .objects
        .wait(&world.machine, "the domain", TIMEOUT, copied)
        .await
        .unwrap();
    assert_eq!(
        machine["status"]["initialization"]["infrastructureProvisioned"],
        true
    );
}

#[tokio::test]
async fn a_machine_runs_once_the_workload_cluster_has_its_node() {
    let (world, workload) = (World::new("nodes", "New").await, other_bed().await);
    for (name, id) in [("another", "x://0"), ("ours", "x://1")] {
        let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "spec": {"providerID": id}});
        workload.objects().unwrap().create(&node).await.unwrap();
    }
    world
        .report(
            &world.infra_cluster,
            json!({"controlPlaneEndpoint": {"host": "lb", "port": 1}}),
            provisioned(),
        )
        .await;
    world
        .report(
            &world.infra_machine,
            json!({"providerID": "x://1"}),
            provisioned(),
        )
        .await;
    world.phase(&world.machine, "Provisioned").await;
    let kubeconfig = std::fs::read(workload.kubeconfig()).unwrap();
    world
        .objects
        .create(&builders::kubeconfig_secret("nodes", "c", kubeconfig))
        .await
        .unwrap();
    assert_eq!(
        world.phase(&world.machine, "Running").await["status"]["nodeRef"],
        json!({"name": "ours"})
    );
}

#[tokio::test]
async fn deleting_a_cluster_removes_its_machines_before_its_infrastructure() {
    let world = World::new("deletion", "New").await;
    let objects = &world.objects;
    let release = json!({"metadata": {"finalizers": null}});
    objects.delete(&world.cluster).await.unwrap();
    objects
        .wait(&world.infra_machine, "deletion", TIMEOUT, deleting)
        .await
        .unwrap();
    world.phase(&world.machine, "Deleting").await;
    assert!(!deleting(&world.now(&world.infra_cluster).await));

    objects
        .patch(&world.infra_machine, release.clone())
        .await
        .unwrap();
    objects
        .wait(&world.infra_cluster, "deletion", TIMEOUT, deleting)
        .await
        .unwrap();
    assert_eq!(objects.get(&world.machine).await.unwrap(), None);
    world.phase(&world.cluster, "Deleting").await;

    objects.patch(&world.infra_cluster, release).await.unwrap();
    objects.wait_gone(&world.cluster, TIMEOUT).await.unwrap();
}

#[tokio::test]
async fn a_machine_that_waits_for_bootstrap_data_still_owns_its_infrastructure() {
    let objects = in_namespace("no-data").await;
    let cluster = objects
        .create(&builders::cluster("no-data", "c", None))
        .await
        .unwrap();
    let infra = objects
        .create(&infra("NewMachine", "no-data", "m"))
        .await
        .unwrap();
    let machine = objects
        .create(&builders::machine("no-data", "m", "c", &infra, None))
        .await
        .unwrap();
    objects
        .wait(&infra, "an owner", TIMEOUT, |now| {
            now["metadata"]["ownerReferences"][0]["name"] == "m"
        })
        .await
        .unwrap();
    let ready = |now: &Value| now["status"]["initialization"]["infrastructureProvisioned"] == true;
    objects
        .wait(&cluster, "provisioned", TIMEOUT, ready)
        .await
        .unwrap();
    objects
        .patch(
            &machine,
            json!({"spec": {"bootstrap": {"dataSecretName": "data"}}}),
        )
        .await
        .unwrap();
}

#[tokio::test]
async fn a_v1beta1_client_reads_and_writes_the_same_objects() {
    let world = World::new("old-reader", "Old").await;
    let status = json!({"ready": true, "failureDomains": {"a": {"controlPlane": true}}});
    let endpoint = json!({"controlPlaneEndpoint": {"host": "lb", "port": 6443}});
    world
        .report(&world.infra_cluster, endpoint, status.clone())
        .await;
    world
        .report(
            &world.infra_machine,
            json!({"providerID": "x://1"}),
            json!({"ready": true}),
        )
        .await;
    let before = world.phase(&world.cluster, "Provisioned").await;
    world.phase(&world.machine, "Provisioned").await;
    let old = |object: &Value| {
        let mut object = object.clone();
        object["apiVersion"] = "cluster.x-k8s.io/v1beta1".into();
        object
    };

    let cluster = world.now(&old(&world.cluster)).await;
    assert_eq!(cluster["status"]["infrastructureReady"], true);
    assert_eq!(
        cluster["status"]["failureDomains"],
        status["failureDomains"]
    );
    let machine = world.now(&old(&world.machine)).await;
    assert_eq!(machine["status"]["bootstrapReady"], true);
    assert_eq!(
        machine["spec"]["infrastructureRef"],
        json!({"apiVersion": "infrastructure.cluster.x-k8s.io/v1", "kind": "OldMachine", "name": "m", "namespace": "old-reader"})
    );

    let label = json!({"metadata": {"labels": {"written": "as-v1beta1"}}});
    world.objects.patch(&cluster, label).await.unwrap();
    let after = world.now(&world.cluster).await;
    assert_eq!(after["spec"], before["spec"]);
    assert_eq!(
        after["status"]["failureDomains"],
        before["status"]["failureDomains"]
    );
    let timeout = json!({"spec": {"nodeDrainTimeout": "1m30s"}});
    world.objects.patch(&machine, timeout).await.unwrap();
    let after = world.now(&world.machine).await;
    assert_eq!(after["spec"]["deletion"]["nodeDrainTimeoutSeconds"], 90);
}

#[tokio::test]
async fn the_kinds_that_managers_watch_are_served_at_both_versions() {
    let objects = in_namespace("watched-kinds").await;
    for (group, kind) in [
        ("", "MachinePool"),
        ("", "MachineSet"),
        ("", "MachineDeployment"),
        ("ipam.", "IPAddress"),
        ("ipam.", "IPAddressClaim"),
        ("controlplane.", "KubeadmControlPlane"),
    ] {
        for version in ["v1beta1", "v1beta2"] {
            let api_version = format!("{group}cluster.x-k8s.io/{version}");
            let listed = objects.list(&api_version, kind, "watched-kinds").await;
            assert!(listed.unwrap().is_empty(), "{api_version} {kind}");
        }
    }
}
