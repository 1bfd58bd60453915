//! What the API server itself enforces and shows, from the shipped CRDs, policy and RBAC.

use capi_provider_runtime::capi::MOVE_LABEL;
use capi_testbed::Objects;
use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use kube::api::{Api, DeleteParams, Patch, PatchParams};

use crate::scene::*;

#[tokio::test]
async fn the_crds_are_namespaced_carry_the_contract_label_and_describe_every_field() -> Result<()> {
    fn undescribed(path: &str, schema: &Value, found: &mut Vec<String>) {
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            let path = format!("{path}.{name}");
            found.extend(
                field["description"]
                    .as_str()
                    .is_none_or(str::is_empty)
                    .then(|| path.clone()),
            );
            undescribed(&path, field.get("items").unwrap_or(field), found);
        }
    }
    let kube = rig().await.bed.objects()?;
    for kind in [
        "AcmeCluster",
        "AcmeClusterTemplate",
        "AcmeMachine",
        "AcmeMachinePool",
        "AcmeMachinePoolTemplate",
        "AcmeMachineTemplate",
    ] {
        let name = format!("{}s.infrastructure.cluster.x-k8s.io", kind.to_lowercase());
        let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": name}});
        let crd = kube.get(&crd).await?.unwrap();
        assert_eq!(
            crd["metadata"]["labels"]["cluster.x-k8s.io/v1beta2"],
            "v1alpha1"
        );
        assert_eq!(
            (&crd["spec"]["scope"], &crd["spec"]["names"]["listKind"]),
            (&json!("Namespaced"), &json!(format!("{kind}List")))
        );
        let version = &crd["spec"]["versions"][0];
        assert_eq!(
            version["subresources"].get("status").is_some(),
            !["AcmeClusterTemplate", "AcmeMachinePoolTemplate"].contains(&kind)
        );
        let mut found = Vec::new();
        undescribed(kind, &version["schema"]["openAPIV3Schema"], &mut found);
        assert_eq!(found, [""; 0]);
    }
    Ok(())
}

#[tokio::test]
async fn a_bad_spec_is_refused_with_a_clear_message() -> Result<()> {
    let world = world(&[]).await?;
    let many: serde_json::Map<_, _> = (0..33).map(|n| (format!("k{n}"), json!("v"))).collect();
    for (kind, spec, expected) in [
        (
            "AcmeMachine",
            json!({"diskGiB": 4}),
            "greater than or equal to 8",
        ),
        (
            "AcmeMachine",
            json!({"instanceType": ""}),
            "at least 1 chars",
        ),
        (
            "AcmeMachine",
            json!({"providerID": "aws:///a/b"}),
            "should match",
        ),
        (
            "AcmeMachine",
            json!({"tags": {"capi.acme/name": "x"}}),
            "the provider's own",
        ),
        (
            "AcmeMachine",
            json!({"tags": {"a,b": "x"}}),
            "1 to 63 letters",
        ),
        (
            "AcmeMachine",
            json!({"tags": {"a": "x".repeat(257)}}),
            "256",
        ),
        ("AcmeMachine", json!({"tags": many}), "at most 32"),
        (
            "AcmeMachineTemplate",
            json!({"template": {"spec": {"providerID": "acme://a/b/c"}}}),
            "cannot have a providerID",
        ),
        (
            "AcmeCluster",
            json!({"controlPlaneEndpoint": {"host": "example.com"}}),
            "a host needs a port",
        ),
        (
            "AcmeCluster",
            json!({"controlPlaneEndpoint": {"port": 65536}}),
            "less than or equal to 65535",
        ),
        (
            "AcmeCluster",
            json!({"identityRef": {"name": "../other"}}),
            "should match",
        ),
    ] {
        let text = refusal(
            world
                .kube
                .create(&world.object(kind, "bad", spec.clone()))
                .await,
        );
        assert!(text.contains(expected), "{spec}: {text}");
    }
    Ok(())
}

#[tokio::test]
async fn only_tags_may_change_and_provider_id_and_endpoint_are_set_once() -> Result<()> {
    let world = world(&[]).await?;
    let machine = world
        .kube
        .create(&world.object("AcmeMachine", "m", json!({"image": "a", "diskGiB": 10})))
        .await?;
    let edit = async |object, spec| world.kube.patch(object, json!({"spec": spec})).await;
    for change in [
        json!({"image": "b"}),
        json!({"diskGiB": null}),
        json!({"instanceType": "a"}),
        json!({"spot": true}),
        json!({"publicIP": true}),
        json!(null),
    ] {
        assert!(
            refusal(edit(&machine, change).await).contains("cannot change: replace the machine")
        );
    }
    edit(
        &machine,
        json!({"tags": {"a": "b"}, "providerID": "acme://a/b/c"}),
    )
    .await?;
    assert_eq!(
        edit(&machine, json!({"tags": null})).await?["spec"].get("tags"),
        None
    );
    for change in [json!("acme://a/b/d"), json!(null)] {
        assert!(
            refusal(edit(&machine, json!({"providerID": change})).await)
                .contains("cannot change once set")
        );
    }

    let cluster = world
        .kube
        .create(&world.object("AcmeCluster", "c", json!(null)))
        .await?;
    edit(&cluster, json!({"controlPlaneEndpoint": {"port": 1}})).await?;
    edit(
        &cluster,
        json!({"controlPlaneEndpoint": {"host": "h", "port": 2}}),
    )
    .await?;
    for change in [json!({"port": 3}), json!({"host": "i"}), json!(null)] {
        assert!(
            refusal(edit(&cluster, json!({"controlPlaneEndpoint": change})).await)
                .contains("once it has a host")
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_template_changes_only_in_a_topology_dry_run() -> Result<()> {
    let world = world(&[]).await?;
    for (kind, change) in [
        ("AcmeMachineTemplate", json!({"instanceType": "large"})),
        ("AcmeClusterTemplate", json!({"identityRef": {"name": "x"}})),
        (
            "AcmeMachinePoolTemplate",
            json!({"rollout": {"maxSurge": 2}}),
        ),
    ] {
        let template = world
            .kube
            .create(&world.object(kind, "t", json!({"template": {"spec": {}}})))
            .await?;
        let api = world
            .kube
            .api(acme_e2e::rig::API_VERSION, kind, &world.ns)
            .await?;
        let attempt = async |dry_run, annotated: bool| {
            let annotations = json!({"topology.cluster.x-k8s.io/dry-run": annotated.then_some("")});
            let patch = json!({"metadata": {"annotations": annotations}, "spec": {"template": {"spec": change}}});
            api.patch(
                "t",
                &PatchParams {
                    dry_run,
                    ..Default::default()
                },
                &Patch::Merge(patch),
            )
            .await
        };
        // A new policy takes a moment to come into force.
        wait_for("the policy", PATIENCE, || async {
            attempt(true, false)
                .await
                .err()
                .ok_or(anyhow::anyhow!("accepted"))
        })
        .await?;
        for (dry_run, annotated) in [(false, false), (false, true), (true, false)] {
            assert!(
                attempt(dry_run, annotated)
                    .await
                    .unwrap_err()
                    .to_string()
                    .contains("is immutable")
            );
        }
        assert_eq!(
            attempt(true, true).await?.data["spec"]["template"]["spec"],
            change
        );
        world
            .kube
            .patch(&template, json!({"metadata": {"labels": {"a": "b"}}}))
            .await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_machine_template_reports_capacity_for_scaling_from_zero() -> Result<()> {
    let scene = Scene::new().await?;
    let template = |name, spec| {
        scene.object(
            "AcmeMachineTemplate",
            name,
            json!({"template": {"spec": spec}}),
        )
    };
    let good = scene
        .kube
        .create(&template(
            "good",
            json!({"instanceType": "medium-arm", "diskGiB": 50}),
        ))
        .await?;
    let status = &scene.reason(&good, "Ready").await?["status"];
    assert_eq!(
        status["capacity"],
        json!({"cpu": "4", "memory": "8192Mi", "ephemeral-storage": "50Gi"})
    );
    assert_eq!(
        status["nodeInfo"],
        json!({"architecture": "arm64", "operatingSystem": "linux"})
    );

    let bad = scene
        .kube
        .create(&template("bad", json!({"instanceType": "huge"})))
        .await?;
    let bad = scene.reason(&bad, "InvalidSpec").await?;
    assert!(message(&bad).contains("huge") && bad["status"].get("capacity").is_none());
    Ok(())
}

#[tokio::test]
async fn kubectl_get_shows_cluster_state_ready_address_and_provider_id() -> Result<()> {
    let scene = Scene::new().await?;
    let machine = scene.worker("m").await?.infra;
    let bed = &rig().await.bed;
    let mut kubectl = tokio::process::Command::new(bed.programs().kubectl.as_ref().unwrap());
    kubectl
        .arg("--kubeconfig")
        .arg(bed.kubeconfig())
        .arg("--cache-dir")
        .arg(bed.folder());
    let table = String::from_utf8(
        kubectl
            .args(["get", "acmemachines", "-n", &scene.ns])
            .output()
            .await?
            .stdout,
    )?;
    let rows: Vec<Vec<_>> = table
        .lines()
        .map(|line| line.split_whitespace().take(6).collect())
        .collect();
    let [address, id] = [
        &machine["status"]["addresses"][0]["address"],
        &machine["spec"]["providerID"],
    ]
    .map(|it| it.as_str().unwrap());
    assert_eq!(
        rows,
        [
            ["NAME", "CLUSTER", "STATE", "READY", "ADDRESS", "PROVIDERID"],
            ["m", "c", "Ready", "true", address, id]
        ]
    );
    Ok(())
}

#[tokio::test]
async fn the_manager_may_do_what_it_needs_and_no_more() -> Result<()> {
    let reviews = Api::<SubjectAccessReview>::all(rig().await.bed.client()?);
    let (infra, core) = ("infrastructure.cluster.x-k8s.io", "cluster.x-k8s.io");
    for (allowed, verb, group, resource) in [
        (true, "patch", infra, "acmemachines"),
        (true, "watch", core, "machines"),
        (true, "get", "", "secrets"),
        (true, "delete", core, "machines"),
        (false, "delete", infra, "acmeclusters"),
        (false, "delete", core, "machinepools"),
        (false, "create", core, "machines"),
        (false, "create", infra, "acmeclusters"),
        (false, "patch", core, "machines"),
        (false, "patch", core, "clusters"),
        (false, "create", "", "secrets"),
        (false, "delete", "", "secrets"),
        (false, "update", "coordination.k8s.io", "leases"),
    ] {
        let attributes =
            json!({"namespace": "default", "verb": verb, "group": group, "resource": resource});
        let spec = json!({"user": "system:serviceaccount:acme-system:acme-manager", "resourceAttributes": attributes});
        let review = reviews
            .create(
                &Default::default(),
                &serde_json::from_value(json!({"metadata": {}, "spec": spec}))?,
            )
            .await?;
        assert_eq!(review.status.unwrap().allowed, allowed, "{verb} {resource}");
    }
    Ok(())
}

/// Tries a patch, or without one a deletion, as a dry run. Gives the refusal, if there is one.
async fn attempt(kube: &Objects, object: &Value, patch: Option<&Value>) -> Result<Option<String>> {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap();
    let (namespace, name) = (text("/metadata/namespace"), text("/metadata/name"));
    let api = kube
        .api(text("/apiVersion"), text("/kind"), namespace)
        .await?;
    let (patching, deleting) = (PatchParams::default(), DeleteParams::default());
    let refusal = match patch {
        Some(patch) => api
            .patch(name, &patching.dry_run(), &Patch::Merge(patch))
            .await
            .err(),
        None => api.delete(name, &deleting.dry_run()).await.err(),
    };
    Ok(refusal.map(|error| error.to_string()))
}

/// A client for the service account acme-manager of this namespace.
async fn account_in(namespace: &str) -> Result<Objects> {
    let mut config = rig().await.bed.config()?;
    config.auth_info.impersonate = Some(format!("system:serviceaccount:{namespace}:acme-manager"));
    Ok(Objects::new(config.try_into()?))
}

#[tokio::test]
async fn policies_keep_the_manager_to_its_own_in_any_namespace_and_bind_nobody_else() -> Result<()>
{
    let world = world(&[]).await?;
    let (kube, ns) = (&world.kube, &world.ns);
    let (finalizer, label) = (FINALIZER, CREDENTIALS_LABEL);

    let metadata = json!({"namespace": ns, "name": "s", "labels": {"a": "b"}, "finalizers": ["example.com/a"]});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"token": "YQ=="}});
    let mut held = secret.clone();
    held["metadata"] = json!({"namespace": ns, "name": "held", "labels": {label: "x", MOVE_LABEL: "x"}, "finalizers": [finalizer]});

    let (ours, other) = ("infrastructure.cluster.x-k8s.io", "other.example.com");
    let infra = |group, kind| json!({"apiVersion": format!("{group}/v1"), "kind": kind, "metadata": {"name": "i"}});
    let pool = |name, group, kind| {
        builders::machine_pool(ns, name, "c", &infra(group, kind), Some("data"), 0)
    };
    let pools = [
        pool("ours", ours, "AcmeMachinePool"),
        pool("other-kind", ours, "OtherMachinePool"),
        pool("other-group", other, "AcmeMachinePool"),
    ];
    // An owner must exist, or the garbage collector deletes the Machine.
    let owner = |made: Value| json!([{"apiVersion": made["apiVersion"], "kind": made["kind"], "name": made["metadata"]["name"], "uid": made["metadata"]["uid"]}]);
    let by_pool = owner(kube.create(&pools[0]).await?);
    let by_other = owner(kube.create(&secret).await?);
    let machine = |name, group, kind, owners: &Value| {
        let mut machine = builders::machine(ns, name, "c", &infra(group, kind), Some("data"));
        machine["metadata"]["ownerReferences"] = owners.clone();
        machine
    };
    let machines = [
        machine("member", ours, "AcmeMachine", &by_pool),
        machine("other-kind", ours, "OtherMachine", &by_pool),
        machine("other-group", other, "AcmeMachine", &by_pool),
        machine("other-owner", ours, "AcmeMachine", &by_other),
        machine("no-owner", ours, "AcmeMachine", &json!([])),
    ];
    for object in machines.iter().chain(&pools[1..]).chain([&held]) {
        kube.create(object).await?;
    }

    let meta = |fields: Value| Some(json!({"metadata": fields}));
    let spec = |fields: Value| Some(json!({"spec": fields}));
    #[rustfmt::skip]
    let cases = [
        (true, &secret, meta(json!({"labels": {label: "x", MOVE_LABEL: "x"}, "finalizers": ["example.com/a", finalizer]}))),
        (true, &held, meta(json!({"labels": null, "finalizers": null}))),
        (false, &secret, Some(json!({"data": {"token": "Yg=="}}))),
        (false, &secret, Some(json!({"stringData": {"more": "b"}}))),
        (false, &secret, Some(json!({"data": null}))),
        (false, &secret, Some(json!({"immutable": true}))),
        (false, &secret, meta(json!({"labels": {"a": "c"}}))),
        (false, &secret, meta(json!({"labels": {"c": "d"}}))),
        (false, &secret, meta(json!({"labels": null}))),
        (false, &secret, meta(json!({"annotations": {"a": "b"}}))),
        (false, &secret, meta(json!({"finalizers": [finalizer]}))),
        (false, &held, meta(json!({"finalizers": [finalizer, "example.com/a"]}))),
        (false, &secret, meta(json!({"ownerReferences": by_pool}))),
        (true, &pools[0], spec(json!({"replicas": 3}))),
        (false, &pools[1], spec(json!({"replicas": 3}))),
        (false, &pools[2], spec(json!({"replicas": 3}))),
        (false, &pools[0], spec(json!({"replicas": 3, "failureDomains": ["a"]}))),
        (false, &pools[0], spec(json!({"template": {"spec": {"version": "v1.35.0"}}}))),
        (false, &pools[0], meta(json!({"annotations": {"a": "b"}}))),
        (true, &machines[0], None),
        (false, &machines[1], None),
        (false, &machines[2], None),
        (false, &machines[3], None),
        (false, &machines[4], None),
    ];

    // `elsewhere` is as after `clusterctl init --target-namespace`, and the namesake is some other program.
    // All three get every right to Secrets, so that nothing but a policy can refuse.
    let rbac = "rbac.authorization.k8s.io";
    for (role, namespaces) in [
        ("acme-system-manager", &["elsewhere"][..]),
        ("acme-system-pools", &["elsewhere"]),
        (
            "system:aggregate-to-edit",
            &["acme-system", "elsewhere", "namesake"],
        ),
    ] {
        let account =
            |it| json!({"kind": "ServiceAccount", "name": "acme-manager", "namespace": it});
        let binding = json!({
            "apiVersion": format!("{rbac}/v1"), "kind": "RoleBinding", "metadata": {"namespace": ns, "name": role},
            "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": role},
            "subjects": Value::from_iter(namespaces.iter().map(account)),
        });
        kube.create(&binding).await?;
    }

    for namespace in ["acme-system", "elsewhere"] {
        let manager = account_in(namespace).await?;
        for (is_allowed, object, patch) in &cases {
            // New policies and bindings take a moment to come into force.
            wait_for("the policy", PATIENCE, || async {
                let refusal = attempt(&manager, object, patch.as_ref()).await?;
                let is_right = match &refusal {
                    Some(text) => !is_allowed && text.contains("denied request: acme-manager may"),
                    None => *is_allowed,
                };
                ensure!(
                    is_right,
                    "{namespace}: {refusal:?} for {patch:?} on {object}"
                );
                Ok(())
            })
            .await?;
            assert_eq!(attempt(kube, object, patch.as_ref()).await?, None);
        }
    }
    let rewrite = json!({"data": {"token": "Yg=="}});
    let namesake = account_in("namesake").await?;
    assert_eq!(attempt(&namesake, &secret, Some(&rewrite)).await?, None);
    Ok(())
}
