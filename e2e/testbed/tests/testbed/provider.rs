use capi_testbed::{
    ManagerOptions, Provider,
    manifest::{self, Variables},
};
use serde_json::json;

use crate::{
    fixtures::{bed, config_map, parse},
    process::logged,
};

pub async fn install(namespace: &str, more: &str) -> Provider {
    let text = format!("{}---\n{more}", include_str!("components.yaml"));
    let components = manifest::parse(
        "components.yaml",
        text,
        &Variables::strict().set("NAMESPACE", namespace),
    )
    .unwrap();
    bed().await.install(&components).await.unwrap()
}

/// A manager that prints its arguments, and then serves the API server on its health port, under its own identity.
pub async fn toy_manager() -> ManagerOptions {
    let kubectl = bed().await.programs().kubectl.as_ref().unwrap();
    let script = r#"echo "given $GREETING $*"; exec "$0" proxy --port={health_port}"#;
    ManagerOptions::new("/bin/sh").leading_args(["-c", script, kubectl.to_str().unwrap()])
}

#[tokio::test]
async fn a_manager_runs_with_its_shipped_arguments_and_only_its_shipped_rights() {
    let provider = install("door", "").await;
    let options = toy_manager()
        .await
        .flag("--namespace", "a")
        .without("--gone");
    let manager = provider.start(options).await.unwrap();
    let (health, metrics) = (manager.health_port(), manager.metrics_port());
    let expected = format!(
        "hello --level=2 --home=door --kubeconfig={} --health-addr=127.0.0.1:{health} \
         --diagnostics-address=127.0.0.1:{metrics} --namespace=a",
        manager.kubeconfig().display()
    );
    assert_eq!(logged(&manager, "given ").await, expected);

    let before = manager.pid();
    manager.restart().await.unwrap();
    assert_ne!(manager.pid(), before);
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    let url = |resource| format!("http://127.0.0.1:{health}/api/v1/namespaces/door/{resource}");
    assert_eq!(http.get(url("secrets")).send().await.unwrap().status(), 403);
    assert_eq!(
        http.post(url("configmaps"))
            .json(&config_map("door", "a"))
            .send()
            .await
            .unwrap()
            .status(),
        201
    );

    // Setting an owner needs the right to delete, which the role lacks.
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "b", "uid": "1"});
    let patch = http
        .patch(url("configmaps/a"))
        .header("content-type", "application/merge-patch+json");
    let answer = patch
        .body(json!({"metadata": {"ownerReferences": [owner]}}).to_string())
        .send()
        .await
        .unwrap();
    assert!(
        answer
            .text()
            .await
            .unwrap()
            .contains("cannot set an ownerRef")
    );
}

#[tokio::test]
async fn a_manager_that_exits_is_reported_with_its_log() {
    let options = ManagerOptions::new("/bin/sh").leading_args(["-c", "echo unknown flag; exit 2"]);
    let error = install("exits", "")
        .await
        .start(options)
        .await
        .err()
        .unwrap()
        .to_string();
    assert!(
        error.contains("exit status: 2") && error.ends_with("unknown flag"),
        "{error}"
    );
}

#[tokio::test]
async fn webhooks_go_to_the_port_of_the_first_manager() {
    let webhook = "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: toy}
webhooks:
- {name: toy.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {service: {name: s, namespace: hooks, path: /check}}}
";
    let provider = install("hooks", webhook).await;
    let stored = bed()
        .await
        .objects()
        .unwrap()
        .get(&parse(webhook)[0].value)
        .await
        .unwrap()
        .unwrap();
    let url = stored["webhooks"][0]["clientConfig"]["url"]
        .as_str()
        .unwrap();
    let port = url
        .strip_prefix("https://127.0.0.1:")
        .unwrap()
        .strip_suffix("/check")
        .unwrap();
    let script = r#"test -s {webhook_cert_dir}/tls.key && echo "given $*""#;
    let options = ManagerOptions::new("/bin/sh").leading_args(["-c", script, "toy"]);
    let (first, second) = (
        provider.spawn(options.clone()).await.unwrap(),
        provider.spawn(options).await.unwrap(),
    );
    assert!(
        logged(&first, "given ")
            .await
            .contains(&format!("--webhook-port={port} "))
    );
    assert!(
        !logged(&second, "given ")
            .await
            .contains(&format!("--webhook-port={port} "))
    );
}

#[tokio::test]
async fn an_object_that_the_api_server_refuses_is_named_by_file_and_line() {
    let components =
        parse("# bad\n\n{apiVersion: v1, kind: Namespace, metadata: {name: Not_A_Name}}");
    let error = format!(
        "{:#}",
        bed().await.install(&components).await.err().unwrap()
    );
    assert!(
        error.starts_with("components.yaml:3: Namespace Not_A_Name cannot")
            && error.contains("RFC 1123"),
        "{error}"
    );
}

#[tokio::test]
async fn a_refused_secret_is_not_quoted() {
    let components =
        parse("{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {pin: 73197319}}");
    let error = format!(
        "{:?}",
        bed().await.install(&components).await.err().unwrap()
    );
    assert!(
        error.contains("quoted text") && !error.contains("73197319"),
        "{error}"
    );
}

#[tokio::test]
async fn variables_come_from_the_shipped_secrets_and_config_maps_and_the_rest_are_named() {
    let components = parse(
        "
{apiVersion: v1, kind: Namespace, metadata: {name: settings}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}
---
{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {a: b25l}, stringData: {b: two}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {k: three}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: toy}
spec:
  selector: {matchLabels: {app: toy}}
  template:
    metadata: {labels: {app: toy}}
    spec:
      containers:
      - name: manager
        image: toy
        envFrom: [{secretRef: {name: s}, prefix: S_}]
        env:
        - {name: A, valueFrom: {secretKeyRef: {name: s, key: a}}}
        - {name: K, valueFrom: {configMapKeyRef: {name: c, key: k}}}
        - {name: JOINED, value: $(A)-$(K)}
        - {name: LOST, valueFrom: {secretKeyRef: {name: absent, key: a}}}
        - {name: GIVEN, valueFrom: {secretKeyRef: {name: absent, key: a}}}
        - {name: SPARE, valueFrom: {secretKeyRef: {name: absent, key: a, optional: true}}}
",
    );
    let provider = bed().await.install(&components).await.unwrap();
    let options = ManagerOptions::new("/bin/sh")
        .leading_args(["-c", "echo given $S_b $JOINED"])
        .env("GIVEN", "by the caller");
    let manager = provider.spawn(options).await.unwrap();
    assert_eq!(logged(&manager, "given ").await, "two one-three");
    assert_eq!(
        manager.dropped_variables(),
        ["LOST comes from the Secret absent, and the components do not hold it"]
    );
}

#[tokio::test]
async fn a_flag_that_the_testbed_added_goes_if_the_manager_refuses_it_and_the_callers_stays() {
    let kubectl = bed().await.programs().kubectl.as_ref().unwrap();
    let script = r#"case "$*" in *--health-addr*) echo "flag provided but not defined: -health-addr"; exit 2;;
        *--odd*) echo "unknown flag: --odd"; exit 2;; esac; echo "given $*"; exec "$0" proxy --port={health_port}"#;
    let options =
        ManagerOptions::new("/bin/sh").leading_args(["-c", script, kubectl.to_str().unwrap()]);
    let provider = install("refusing", "").await;
    let manager = provider.start(options.clone()).await.unwrap();
    assert!(
        logged(&manager, "given ")
            .await
            .contains("--health-probe-bind-address=")
    );
    let error = provider.start(options.switch("--odd")).await.err().unwrap();
    assert!(
        error.to_string().ends_with("unknown flag: --odd"),
        "{error}"
    );
}
