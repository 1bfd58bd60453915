//! The InfraMachine contract's normal flow.

use crate::scene::*;

#[tokio::test]
async fn a_machine_gets_an_instance_and_reports_both_generations_of_the_contract() -> Result<()> {
    let scene = Scene::with(&["--boot-time", "300ms"], |options| options).await?;
    let spec = json!({"instanceType": "large", "image": "acme-linux-minimal", "diskGiB": 64, "publicIP": true, "spot": true});
    let machine = scene.machine("m", "c", spec).await?;
    let ready = scene.ready(&machine).await?;

    let [instance] = &scene.cloud.instances().await?[..] else {
        panic!("expected one instance")
    };
    assert_eq!(
        (
            &*instance.instance_type,
            &*instance.image,
            instance.disk_gib
        ),
        ("large", "acme-linux-minimal", 64)
    );
    assert_eq!(
        ready["spec"]["providerID"],
        format!("acme://default/zone-a/{}", instance.id)
    );
    let status = &ready["status"];
    assert_eq!(
        (&status["ready"], &status["initialization"]["provisioned"]),
        (&json!(true), &json!(true))
    );
    assert_eq!(
        (&status["failureDomain"], &status["interruptible"]),
        (&json!("zone-a"), &json!(true))
    );
    let address = |kind| {
        &instance
            .addresses
            .iter()
            .find(|address| address.kind == kind)
            .unwrap()
            .address
    };
    let addresses = json!([
        {"type": "InternalIP", "address": address(fakecloud_sdk::AddressKind::Private)},
        {"type": "ExternalIP", "address": address(fakecloud_sdk::AddressKind::Public)},
    ]);
    assert_eq!(status["addresses"], addresses);
    for (kind, value) in [("Ready", "True"), ("Paused", "False")] {
        assert_eq!(condition(&ready, kind)["status"], value);
        assert_eq!(
            condition(&ready, kind)["observedGeneration"],
            ready["metadata"]["generation"]
        );
    }

    let core = scene
        .wait(&machine.core, "Provisioned", |now| {
            now["status"]["phase"] == "Provisioned"
        })
        .await?;
    assert_eq!(
        (&core["spec"]["providerID"], &core["status"]["addresses"]),
        (&ready["spec"]["providerID"], &addresses)
    );
    Ok(())
}

#[tokio::test]
async fn a_machine_with_no_public_ip_reports_its_internal_address_only() -> Result<()> {
    let scene = Scene::new().await?;
    let ready = scene.worker("m").await?.infra;
    let [instance] = &scene.cloud.instances().await?[..] else {
        panic!("expected one instance")
    };
    assert_eq!(
        ready["status"]["addresses"],
        json!([{"type": "InternalIP", "address": instance.addresses[0].address}])
    );
    assert_eq!(ready["status"].get("interruptible"), None);
    assert_eq!(
        ready["spec"].as_object().unwrap().len(),
        1,
        "only providerID is filled in"
    );
    Ok(())
}

#[tokio::test]
async fn a_machine_waits_for_its_owner_its_cluster_and_its_bootstrap_data_and_says_so() -> Result<()>
{
    // No list of the cloud comes to help: each step must follow from a watch.
    let scene = Scene::with(&[], |options| options.flag("--sync-period", "1h")).await?;
    let mut machine = scene.new_machine("m", "late", json!({}));
    machine.core = builders::machine(&scene.ns, "m", "late", &machine.infra, None);
    scene.kube.create(&machine.infra).await?;
    let waiting = scene.reason(&machine.infra, "WaitingForMachine").await?;
    assert_eq!(
        (
            waiting["metadata"].get("finalizers"),
            &waiting["status"]["ready"]
        ),
        (None, &json!(false))
    );

    // Core does not adopt for a Cluster that is missing, so the test does.
    let core = scene.kube.create(&machine.core).await?;
    let owner = json!({"apiVersion": core["apiVersion"], "kind": "Machine", "name": "m", "uid": core["metadata"]["uid"]});
    scene
        .kube
        .patch(
            &machine.infra,
            json!({"metadata": {"ownerReferences": [owner]}}),
        )
        .await?;
    let waiting = scene.reason(&machine.infra, "WaitingForCluster").await?;
    assert!(message(&waiting).contains("late") && waiting["metadata"].get("finalizers").is_none());

    let cluster = scene.new_cluster("late", json!({}));
    scene.kube.create(&cluster.core).await?;
    let waiting = scene
        .reason(&machine.infra, "WaitingForClusterInfrastructure")
        .await?;
    assert_eq!(waiting["metadata"]["finalizers"], json!([FINALIZER]));

    scene.kube.create(&cluster.infra).await?;
    scene
        .reason(&machine.infra, "WaitingForBootstrapData")
        .await?;
    scene
        .kube
        .patch(
            &machine.core,
            json!({"spec": {"bootstrap": {"dataSecretName": "data"}}}),
        )
        .await?;
    assert!(
        message(
            &scene
                .reason(&machine.infra, "BootstrapDataUnavailable")
                .await?
        )
        .contains("data does not exist")
    );
    assert_eq!(scene.cloud.calls(Operation::CreateInstance).await?, 0);

    scene.bootstrap_secret("data", "late", "#!/bin/sh").await?;
    scene.ready(&machine).await?;
    assert_eq!(launches(&scene).await?, 1);
    Ok(())
}

#[tokio::test]
async fn the_failure_domain_is_the_machines_or_a_default_and_an_unknown_one_launches_nothing()
-> Result<()> {
    let scene = Scene::new().await?;
    assert_eq!(
        scene.worker("unset").await?.infra["status"]["failureDomain"],
        "zone-a"
    );

    let mut machine = scene.new_machine("m", "c", json!({}));
    machine.core["spec"]["failureDomain"] = "nowhere".into();
    scene.create(&machine).await?;
    let waiting = scene.reason(&machine.infra, "UnknownFailureDomain").await?;
    assert!(
        message(&waiting).contains("zone-b"),
        "it lists the zones: {}",
        message(&waiting)
    );
    assert_eq!(
        (
            waiting["status"].get("failureReason"),
            launches(&scene).await?
        ),
        (None, 1)
    );

    scene
        .kube
        .patch(&machine.core, json!({"spec": {"failureDomain": "zone-c"}}))
        .await?;
    let ready = scene.ready(&machine).await?;
    assert_eq!(ready["status"]["failureDomain"], "zone-c");
    assert_eq!(
        scene.cloud.api.instance(instance_id(&ready)).await?.zone,
        "zone-c"
    );
    Ok(())
}

#[tokio::test]
#[ignore = "slow"]
async fn an_unknown_type_or_image_is_a_terminal_failure_with_no_instance() -> Result<()> {
    let scene = Scene::new().await?;
    let mut machines = Vec::new();
    for (name, field) in [("type", "instanceType"), ("image", "image")] {
        let machine = scene
            .machine(name, "c", json!({field: "unheard-of"}))
            .await?;
        let failed = scene.reason(&machine.infra, "InvalidSpec").await?;
        assert_eq!(failed["status"]["failureReason"], "InvalidConfiguration");
        assert!(
            failed["status"]["failureMessage"]
                .as_str()
                .unwrap()
                .contains("unheard-of")
        );
        machines.push(machine);
    }
    let attempts = scene.cloud.calls(Operation::CreateInstance).await?;
    periods(&scene, 2).await?;
    assert_eq!(
        scene.cloud.calls(Operation::CreateInstance).await?,
        attempts,
        "a recorded failure stops the flow"
    );
    for machine in &machines {
        scene.kube.delete(&machine.core).await?;
    }
    for machine in &machines {
        scene.gone(&machine.infra).await?;
    }
    assert_eq!(launches(&scene).await?, 0);
    Ok(())
}

#[tokio::test]
async fn a_full_quota_is_a_wait_that_clears_by_itself() -> Result<()> {
    let scene = Scene::with(&["--quota", "1"], |options| options).await?;
    let first = scene.worker("first").await?;
    let second = scene.machine("second", "c", json!({})).await?;
    assert_eq!(
        scene.reason(&second.infra, "QuotaExceeded").await?["status"].get("failureReason"),
        None
    );
    scene.delete(&first).await?;
    scene.ready(&second).await?;
    Ok(())
}

#[tokio::test]
async fn tags_follow_the_spec_and_other_peoples_tags_stay() -> Result<()> {
    let scene = Scene::new().await?;
    let machine = scene
        .machine("m", "c", json!({"tags": {"team": "a & <b>", "old": "1"}}))
        .await?;
    let id = instance_id(&scene.ready(&machine).await?).to_owned();
    let theirs = fakecloud_sdk::UpdateTags {
        set: [("theirs".into(), "x".into())].into(),
        remove: vec![],
    };
    assert_eq!(
        scene.cloud.api.update_tags(&id, &theirs).await?.tags["team"],
        "a & <b>"
    );

    for (change, expected) in [
        (
            json!({"old": null, "team": "b"}),
            json!({"team": "b", "theirs": "x"}),
        ),
        (json!(null), json!({"theirs": "x"})),
    ] {
        scene
            .kube
            .patch(&machine.infra, json!({"spec": {"tags": change}}))
            .await?;
        wait_for("the tags", PATIENCE, || async {
            let mut tags = scene.cloud.api.instance(&id).await?.tags;
            tags.retain(|key, _| !key.starts_with("capi.acme/"));
            ensure!(json!(tags) == expected, "{tags:?}");
            Ok(())
        })
        .await?;
    }
    assert_eq!(scene.cloud.changes(Operation::UpdateTags).await?, 2);
    Ok(())
}

#[tokio::test]
async fn a_stopped_instance_goes_not_ready_and_back() -> Result<()> {
    let scene = Scene::new().await?;
    let machine = scene.worker("m").await?;
    scene
        .cloud
        .api
        .stop_instance(instance_id(&machine.infra))
        .await?;
    let status = &scene.reason(&machine.infra, "Stopped").await?["status"];
    assert_eq!(
        (&status["ready"], &status["initialization"]["provisioned"]),
        (&json!(false), &json!(true))
    );
    assert_eq!(status.get("failureReason"), None);

    scene
        .cloud
        .api
        .start_instance(instance_id(&machine.infra))
        .await?;
    let again = scene.ready(&machine).await?;
    assert_eq!(
        (&again["spec"], &again["status"]["ready"]),
        (&machine.infra["spec"], &json!(true))
    );
    assert_eq!(launches(&scene).await?, 1);
    Ok(())
}

#[tokio::test]
async fn a_control_plane_machine_registers_before_it_is_ready_and_deregisters_before_it_ends()
-> Result<()> {
    let scene = Scene::new().await?;
    scene.worker("worker").await?;
    fault(
        &scene,
        Fault::new(Effect::Error {
            code: Code::Internal,
        })
        .on(Operation::Register),
    )
    .await?;
    let machine = scene
        .create(&control_plane(scene.new_machine("m", "c", json!({}))))
        .await?;
    assert_eq!(
        scene.reason(&machine.infra, "CloudUnavailable").await?["status"].get("initialization"),
        None
    );
    scene.cloud.api.clear_faults().await?;
    let ready = scene.ready(&machine).await?;
    assert_eq!(
        scene.cloud.balancers().await?[0].targets,
        [instance_id(&ready)]
    );

    scene.delete(&machine).await?;
    assert!(
        cloud_changes(&scene)
            .await?
            .ends_with(&[Operation::Deregister, Operation::TerminateInstance])
    );
    assert!(scene.cloud.balancers().await?[0].targets.is_empty());
    Ok(())
}

#[tokio::test]
async fn a_machine_works_in_a_cluster_whose_infrastructure_is_not_ours() -> Result<()> {
    let scene = Scene::new().await?;
    scene
        .kube
        .create(&builders::cluster(&scene.ns, "other", None))
        .await?;
    scene
        .bootstrap_secret("other-bootstrap", "other", "data")
        .await?;
    let machine = scene
        .create(&control_plane(scene.new_machine("m", "other", json!({}))))
        .await?;
    scene.ready(&machine).await?;
    scene.delete(&machine).await?;
    assert_eq!(
        scene.cloud.calls(Operation::Register).await?,
        0,
        "the balancer of the cluster c is not its own"
    );
    Ok(())
}

#[tokio::test]
async fn we_write_only_our_own_fields_under_our_own_name() -> Result<()> {
    let scene = Scene::new().await?;
    let mut machine = scene.new_machine("m", "c", json!({}));
    machine.infra["metadata"]["finalizers"] = json!(["example.com/theirs"]);
    scene.create(&machine).await?;
    let ready = scene.ready(&machine).await?;
    let ours = ready["metadata"]["managedFields"]
        .as_array()
        .unwrap()
        .iter();
    let ours = ours
        .filter(|entry| entry["manager"] == "acme-manager" && entry.get("subresource").is_none());
    let metadata = json!({"f:annotations": {".": {}, format!("f:{LAUNCH_ANNOTATION}"): {}}, "f:finalizers": {format!("v:\"{FINALIZER}\""): {}}});
    let expected = json!({"f:metadata": metadata, "f:spec": {"f:providerID": {}}});
    assert_eq!(
        ours.map(|entry| &entry["fieldsV1"]).collect::<Vec<_>>(),
        [&expected]
    );
    assert_eq!(
        ready["metadata"]["ownerReferences"]
            .as_array()
            .unwrap()
            .len(),
        1
    );

    scene.kube.delete(&machine.core).await?;
    scene
        .wait(&machine.infra, "only their finalizer", |now| {
            now["metadata"]["finalizers"] == json!(["example.com/theirs"])
        })
        .await?;
    Ok(())
}
