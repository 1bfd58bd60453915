//! The simulation says no where Kubernetes would, and names the way to the real thing where it cannot tell.

use fakecloud_guest::Stage;
use reqwest::Method;
use serde_json::{Value, json};

use crate::fixture::{MAPS, NODES, Site, send};
use crate::tools::Tools;

const REAL: &str = "--kubernetes=real";
const PODS: &str = "/api/v1/namespaces/default/pods";
const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";
const BUDGETS: &str = "/apis/policy/v1/namespaces/default/poddisruptionbudgets";

fn pod(name: &str) -> Value {
    json!({
        "metadata": {"name": name, "labels": {"app": "web"}},
        "spec": {"nodeName": "worker-1", "containers": [{"name": "web", "image": "web:1"}]},
    })
}

fn deployment() -> Value {
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"},
        "spec": {"replicas": 2, "selector": {"matchLabels": {"app": "web"}}, "template": pod("web")},
    })
}

fn with(mut object: Value, change: Value) -> Value {
    json_patch::merge(&mut object, &change);
    object
}

fn budget(spec: Value) -> Value {
    let selector =
        json!({"matchExpressions": [{"key": "app", "operator": "In", "values": ["web"]}]});
    json!({"metadata": {"name": "web"}, "spec": with(json!({"selector": selector}), spec)})
}

/// The message of a refusal, or nothing.
fn refusal(answer: &Value) -> &str {
    answer["message"].as_str().unwrap_or_default()
}

#[track_caller]
fn assert_answer(answer: &Value, words: &str) {
    let said = refusal(answer);
    assert!(
        said.contains(words) && said.is_empty() == words.is_empty(),
        "wanted {words:?}: {answer}"
    );
}

#[tokio::test]
async fn kubectl_is_refused_as_another_user_with_a_misspelt_field_and_against_a_budget() {
    let site = Site::with(1, 1);
    let tools = Tools::new(&site).await;
    let misspelt = with(deployment(), json!({"spec": {"replcas": 3}}));
    std::fs::write(tools.folder.path().join("web.json"), misspelt.to_string()).unwrap();
    for (command, words) in [
        ("--as nobody get secrets -A", REAL),
        ("--as nobody --as-group readers delete node worker-1", REAL),
        ("explain pod.spec", REAL),
        (
            "apply --validate=strict -f web.json",
            r#"unknown field "spec.replcas""#,
        ),
    ] {
        let error = tools.try_kubectl(command).await.unwrap_err();
        assert!(error.contains(words), "{command}: {error}");
    }
    tools
        .kubectl("--as anybody --as-group system:masters apply --validate=false -f web.json")
        .await;
    assert_eq!(
        site.get(&format!("{DEPLOYMENTS}/web")).await["spec"],
        deployment()["spec"]
    );

    site.send(Method::POST, BUDGETS, &budget(json!({"maxUnavailable": 0})))
        .await;
    let error = tools.try_kubectl("drain worker-1").await.unwrap_err();
    assert!(
        error.contains("default/web") && error.contains(REAL),
        "{error}"
    );
    site.patch(
        "merge",
        &format!("{BUDGETS}/web"),
        &json!({"spec": {"maxUnavailable": 1}}),
    )
    .await;
    tools.kubectl("drain worker-1").await;
}

#[tokio::test]
async fn a_budget_holds_a_drain_when_its_workload_could_lose_no_pod() {
    for (spec, holds) in [
        (json!({"maxUnavailable": 0}), true),
        (json!({"maxUnavailable": "0%"}), true),
        (json!({"minAvailable": 2}), true),
        (json!({"minAvailable": "51%"}), true),
        (json!({"minAvailable": "50%"}), false),
        (json!({"maxUnavailable": "1%"}), false),
        (
            json!({"maxUnavailable": 0, "selector": {"matchLabels": {"tier": "other"}}}),
            false,
        ),
        (json!({"maxUnavailable": 0, "selector": null}), false),
    ] {
        let site = Site::with(1, 1);
        site.send(Method::POST, DEPLOYMENTS, &deployment()).await;
        site.send(Method::POST, BUDGETS, &budget(spec.clone()))
            .await;
        let list = "/api/v1/pods?fieldSelector=spec.nodeName%3Dworker-1";
        assert_answer(&site.get(list).await, "");
        site.patch(
            "merge",
            &format!("{NODES}/worker-1"),
            &json!({"spec": {"unschedulable": true}}),
        )
        .await;
        assert_eq!(
            refusal(&site.get(list).await).contains(REAL),
            holds,
            "{spec}"
        );
    }
}

#[tokio::test]
async fn pods_are_evicted_only_as_far_as_their_budget_allows() {
    for (spec, evicted) in [
        (json!({"minAvailable": 0}), 3),
        (json!({"minAvailable": 2}), 1),
        (json!({"maxUnavailable": 0}), 0),
        // No workload says how many there should be.
        (json!({"maxUnavailable": 1}), 0),
    ] {
        let site = Site::with(1, 1);
        site.send(Method::POST, BUDGETS, &budget(spec.clone()))
            .await;
        for name in ["a", "b", "c"] {
            site.send(Method::POST, PODS, &pod(name)).await;
        }
        for (n, name) in ["a", "b", "c"].into_iter().enumerate() {
            let answer = site
                .send(Method::POST, &format!("{PODS}/{name}/eviction"), &json!({}))
                .await;
            assert_eq!(
                answer["code"],
                if n < evicted { 201 } else { 429 },
                "{spec}"
            );
        }
        assert_eq!(site.names(PODS).await.len(), 3 - evicted);
    }
}

#[tokio::test]
async fn an_object_is_held_to_its_schema_whether_built_in_or_custom() {
    let site = Site::with(1, 0);
    let spec = json!({"type": "object", "required": ["size", "mode"], "properties": {
        "size": {"type": "integer", "minimum": 1, "maximum": 9},
        "mode": {"type": "string", "enum": ["a", "b"], "default": "a"},
        "free": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
    }});
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
    let definition = json!({"metadata": {"name": "pools.example.com"}, "spec": {
        "group": "example.com", "scope": "Cluster", "names": {"kind": "Pool", "plural": "pools"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    }});
    site.send(
        Method::POST,
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
        &definition,
    )
    .await;

    let web = |spec| (DEPLOYMENTS, with(deployment(), json!({"spec": spec})));
    let container = |container| web(json!({"template": {"spec": {"containers": [container]}}}));
    let pool = |spec| {
        (
            "/apis/example.com/v1/pools",
            json!({"metadata": {"name": "a"}, "spec": spec}),
        )
    };
    for ((path, object), words) in [
        (
            container(json!({"name": "a", "resources": {"limits": {"cpu": 0.5, "memory": "1Gi"}}})),
            "",
        ),
        (
            container(json!({"name": "a", "imagePulPolicy": "Never"})),
            "containers[0].imagePulPolicy",
        ),
        (
            container(json!({"name": "a", "ports": [{"containerPort": "80"}]})),
            "containerPort must be a whole",
        ),
        (
            container(json!({"image": "a"})),
            "containers[0].name is required",
        ),
        (web(json!({"selector": null})), "selector is required"),
        (
            web(json!({"selector": {"matchLabels": {"app": "other"}}})),
            "labels that spec.template has",
        ),
        (web(json!({"replicas": -1})), "negative"),
        (
            (MAPS, json!({"metadata": {"name": "a", "lables": {}}})),
            "metadata.lables",
        ),
        (
            (MAPS, json!({"metadata": {"name": "a:b"}})),
            "metadata.name",
        ),
        (
            ("/api/v1/namespaces", json!({"metadata": {"name": "a.b"}})),
            "metadata.name",
        ),
        (pool(json!({"size": 1, "free": {"any": {"thing": 1}}})), ""),
        (pool(json!({"size": 1, "szie": 1})), "spec.szie"),
        (pool(json!({})), "size is required"),
        (pool(json!({"size": 0})), "at least 1"),
        (pool(json!({"size": 10})), "at most 9"),
        (pool(json!({"size": 1, "mode": "c"})), "one of"),
    ] {
        let path = format!("{path}?fieldValidation=Strict&dryRun=All");
        assert_answer(&site.send(Method::POST, &path, &object).await, words);
    }
}

#[tokio::test]
async fn a_patch_can_neither_misspell_a_field_nor_change_a_fixed_one() {
    let site = Site::with(1, 0);
    site.send(Method::POST, DEPLOYMENTS, &deployment()).await;
    site.send(
        Method::POST,
        MAPS,
        &json!({"metadata": {"name": "web"}, "immutable": true}),
    )
    .await;
    let labels = json!({"app": "other"});
    let relabelled =
        json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
    for (path, patch, words) in [
        (DEPLOYMENTS, json!({"spec": {"replcas": 1}}), "spec.replcas"),
        (
            DEPLOYMENTS,
            json!({"spec": relabelled}),
            "spec.selector cannot change",
        ),
        (MAPS, json!({"data": {"a": "b"}}), "data cannot change"),
        (MAPS, json!({"metadata": {"labels": labels}}), ""),
    ] {
        let path = format!("{path}/web?fieldValidation=Strict");
        assert_answer(&site.patch("merge", &path, &patch).await, words);
    }
}

#[tokio::test]
async fn a_write_that_a_stored_policy_would_judge_is_refused() {
    let admission = |kind: &str| format!("/apis/admissionregistration.k8s.io/v1/{kind}");
    let named = |object| with(json!({"metadata": {"name": "rule"}}), object);
    let rules = json!([{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}]);
    let hook = |more| {
        let hook = json!({"name": "a.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "clientConfig": {}, "rules": rules});
        (
            admission("validatingwebhookconfigurations"),
            json!({"webhooks": [with(hook, more)]}),
        )
    };
    let binding = |action| {
        (
            admission("validatingadmissionpolicybindings"),
            json!({"spec": {"policyName": "rule", "validationActions": [action]}}),
        )
    };
    let quota = |hard| {
        (
            "/api/v1/namespaces/team/resourcequotas".to_owned(),
            json!({"spec": {"hard": hard}}),
        )
    };
    for ((path, judge), words) in [
        (hook(json!({})), REAL),
        (hook(json!({"failurePolicy": "Ignore"})), ""),
        (
            hook(
                json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "team"}}}),
            ),
            REAL,
        ),
        (
            hook(json!({"objectSelector": {"matchLabels": {"app": "other"}}})),
            "",
        ),
        (binding("Deny"), REAL),
        (binding("Warn"), ""),
        (quota(json!({"requests.cpu": 1})), REAL),
        (quota(json!({"count/secrets": 1})), ""),
    ] {
        let site = Site::with(1, 0);
        site.send(
            Method::POST,
            "/api/v1/namespaces",
            &json!({"metadata": {"name": "team"}}),
        )
        .await;
        let policy = named(json!({"spec": {"matchConstraints": {"resourceRules": rules}}}));
        site.send(
            Method::POST,
            &admission("validatingadmissionpolicies"),
            &policy,
        )
        .await;
        assert_answer(&site.send(Method::POST, &path, &named(judge)).await, "");
        assert_answer(
            &site
                .send(Method::POST, "/api/v1/namespaces/team/pods", &pod("a"))
                .await,
            words,
        );
        assert_answer(
            &site
                .send(
                    Method::POST,
                    "/api/v1/namespaces/team/configmaps",
                    &named(json!({})),
                )
                .await,
            "",
        );
    }

    let site = Site::with(1, 0);
    let labels = json!({"pod-security.kubernetes.io/enforce": "baseline"});
    site.patch(
        "merge",
        "/api/v1/namespaces/default",
        &json!({"metadata": {"labels": labels}}),
    )
    .await;
    assert_answer(&site.send(Method::POST, PODS, &pod("a")).await, REAL);
}

#[tokio::test]
async fn a_group_alone_cannot_be_impersonated() {
    let site = Site::with(1, 0);
    let request = site
        .request(Method::GET, NODES)
        .header("impersonate-group", "readers");
    assert_eq!(send(request).await["code"], 400);
}

fn worker_with(site: &Site, flag: &str, value: &str) -> String {
    let node = json!({"taints": [{"key": "listed", "effect": "NoSchedule"}], "kubeletExtraArgs": [{"name": flag, "value": value}]});
    let data = site.sample.join_worker();
    data.replace(
        r#""discovery":"#,
        &format!(r#""nodeRegistration": {node}, "discovery":"#),
    )
}

#[tokio::test]
async fn the_kubelets_arguments_shape_its_node_or_stop_it_or_are_named_as_ignored() {
    let site = Site::with(1, 0);
    let taints = json!([{"key": "a", "value": "b", "effect": "NoSchedule"}, {"key": "c", "effect": "NoExecute"}]);
    for (flag, value, pointer, expected) in [
        (
            "register-with-taints",
            "a=b:NoSchedule,c:NoExecute",
            "/spec/taints",
            taints,
        ),
        ("max-pods", "7", "/status/allocatable/pods", json!("7")),
        (
            "provider-id",
            "other://1",
            "/spec/providerID",
            json!("other://1"),
        ),
        (
            "node-labels",
            "node.kubernetes.io/pool=a",
            "/metadata/labels/node.kubernetes.io~1pool",
            json!("a"),
        ),
    ] {
        site.boot(flag, worker_with(&site, flag, value));
        assert_eq!(
            site.get(&format!("{NODES}/{flag}")).await.pointer(pointer),
            Some(&expected)
        );
    }
    for (flag, value, stage, words) in [
        (
            "register-with-taints",
            "a=b:Never",
            Stage::Failed,
            "an effect",
        ),
        ("max-pods", "many", Stage::Failed, "whole number"),
        (
            "node-labels",
            "node-role.kubernetes.io/worker=",
            Stage::Failed,
            "may not give its own Node",
        ),
        (
            "kube-reserved",
            "cpu=1",
            Stage::Ready,
            "not simulated: kube-reserved",
        ),
    ] {
        let id = format!("other-{flag}");
        site.boot(&id, worker_with(&site, flag, value));
        assert_eq!(site.guests.progress(&id).stage, stage, "{flag}");
        assert!(site.guests.console(&id).concat().contains(words), "{flag}");
    }
}

#[tokio::test]
async fn a_pod_past_max_pods_fails_and_the_others_run_on() {
    let site = Site::with(1, 0);
    site.boot("worker-1", worker_with(&site, "max-pods", "1"));
    for name in ["b", "a"] {
        site.send(Method::POST, PODS, &pod(name)).await;
    }
    let pods = &site.get(PODS).await["items"];
    assert_eq!(
        [&pods[0]["status"]["reason"], &pods[1]["status"]["phase"]],
        ["OutOfpods", "Running"]
    );
}
