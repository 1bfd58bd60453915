//! Applying what people install on a new cluster.

use reqwest::Method;
use serde_json::{Value, json};

use crate::fixture::Site;
use crate::tools::Tools;

const MANIFEST: &str = include_str!("network-plugin.yaml");
const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

#[tokio::test]
async fn a_manifest_with_definitions_custom_resources_and_roles_applies_twice() {
    let site = Site::with(1, 0);
    let tools = Tools::new(&site).await;
    let save = |text: &str| std::fs::write(tools.folder.path().join("plugin.yaml"), text).unwrap();

    // As on any cluster, kubectl must find a kind served before it reads a file that uses it.
    save(
        MANIFEST
            .split_once("apiVersion: mesh.example.com")
            .unwrap()
            .0,
    );
    tools.kubectl("apply -f plugin.yaml").await;
    tools
        .kubectl("wait --for condition=Established crd --all")
        .await;
    save(MANIFEST);
    assert_eq!(
        tools
            .kubectl("apply -f plugin.yaml")
            .await
            .matches(" created")
            .count(),
        2
    );
    let versions = "get -f plugin.yaml -o jsonpath={.items[*].metadata.resourceVersion}";
    let before = tools.kubectl(versions).await;
    assert_eq!(before.split_whitespace().count(), 11);
    tools.kubectl("apply -f plugin.yaml").await;
    assert_eq!(tools.kubectl(versions).await, before);

    save(&MANIFEST.replace("nodeName: any", "nodeName: other"));
    tools.kubectl("apply -f plugin.yaml").await;
    let pool = tools
        .kubectl("get pl first -o jsonpath={.apiVersion},{.metadata.generation},{.spec.nodeName}")
        .await;
    assert_eq!(pool, "mesh.example.com/v1,2,other");
    for (kind, name) in [
        ("networkpolicies", "built-in"),
        ("networkpolicies.mesh.example.com", "custom"),
    ] {
        let names = tools
            .kubectl(&format!(
                "get {kind} -A -o jsonpath={{.items[*].metadata.name}}"
            ))
            .await;
        assert_eq!(names, name);
    }
    assert_eq!(site.names("/api/v1/namespaces/mesh/pods").await, [""; 0]);

    tools.kubectl("delete namespace mesh").await;
    assert_eq!(
        site.names("/apis/mesh.example.com/v1/networkpolicies")
            .await,
        [""; 0]
    );
    tools.kubectl("delete crd pools.mesh.example.com").await;
    assert_eq!(
        site.get("/apis/mesh.example.com/v1/pools").await["code"],
        404
    );
    save(
        MANIFEST
            .split_once("apiVersion: mesh.example.com")
            .unwrap()
            .0,
    );
    tools.kubectl("apply -f plugin.yaml").await;
    assert_eq!(site.names("/apis/mesh.example.com/v1/pools").await, [""; 0]);
}

#[tokio::test]
async fn a_bad_definition_is_refused_by_its_field_and_a_good_one_serves_its_own_cluster_alone() {
    let site = Site::with(1, 0);
    let schema =
        json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": {"type": "integer"}}}});
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": schema});
    let good = json!({
        "metadata": {"name": "pods.example.com"},
        "spec": {"group": "example.com", "scope": "Cluster", "names": {"kind": "Pod", "plural": "pods"}, "versions": [version]},
    });
    for (pointer, value, field) in [
        ("/spec", Value::Null, "spec is required"),
        ("/spec/group", json!("storage.k8s.io"), "spec.group"),
        ("/metadata/name", json!("pods"), "metadata.name"),
        ("/spec/names", json!(7), "spec.names"),
        ("/spec/names/kind", json!("a/b"), "spec.names.kind"),
        ("/spec/scope", json!("Global"), "spec.scope"),
        ("/spec/versions/0/schema", Value::Null, "openAPIV3Schema"),
        ("/spec/versions", json!([]), "storage: true"),
        ("/spec/versions", json!(vec![&version; 33]), "at most 32"),
    ] {
        let mut bad = good.clone();
        *bad.pointer_mut(pointer).unwrap() = value;
        let refusal = site.send(Method::POST, DEFINITIONS, &bad).await;
        assert!(
            refusal["code"] == 422 && refusal["message"].as_str().unwrap().contains(field),
            "{refusal}"
        );
    }
    let pods = "/apis/example.com/v1/pods";
    site.send(Method::POST, &format!("{DEFINITIONS}?dryRun=All"), &good)
        .await;
    assert_eq!(site.get(pods).await["code"], 404);

    site.send(Method::POST, DEFINITIONS, &good).await;
    let made = site
        .send(
            Method::POST,
            pods,
            &json!({"metadata": {"name": "p"}, "spec": 1}),
        )
        .await;
    assert_eq!((&made["spec"], &made["status"]), (&json!(1), &Value::Null));
    assert_eq!(site.neighbour().get(pods).await["code"], 404);
    let rescoped = json!({"spec": {"scope": "Namespaced"}});
    assert_eq!(
        site.patch(
            "merge",
            &format!("{DEFINITIONS}/pods.example.com"),
            &rescoped
        )
        .await["code"],
        422
    );
}
