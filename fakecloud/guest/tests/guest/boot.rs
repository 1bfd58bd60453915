use fakecloud_guest::Instance;
use fakecloud_guest::sample::SampleCluster;
use reqwest::Method;
use serde_json::{Value, json};

use crate::fixture::{NODES, SECRETS, SYSTEM_PODS, Site, condition, instance};

#[tokio::test]
async fn a_node_describes_its_instance() {
    let site = Site::with(1, 0);
    let (kubernetes_version, public_ip) = (Some("v1.33.2".into()), Some("203.0.113.9".into()));
    let machine = Instance {
        kubernetes_version,
        public_ip,
        hostname: "Web-1".into(),
        ..instance("i-1")
    };
    site.guests
        .boot(machine, site.sample.join_worker().as_bytes());

    let node = site.get(&format!("{NODES}/web-1")).await;
    assert_eq!(
        node["spec"],
        json!({"providerID": "acme://account/zone-a/i-1"})
    );
    assert_eq!(
        node["metadata"]["labels"]["topology.kubernetes.io/zone"],
        "zone-a"
    );
    assert_eq!(node["status"]["nodeInfo"]["kubeletVersion"], "v1.33.2");
    assert_eq!(
        node["status"]["capacity"],
        json!({"cpu": "2", "memory": "4096Mi", "ephemeral-storage": "20Gi", "pods": "110"})
    );
    assert_eq!(
        node["status"]["addresses"][1],
        json!({"type": "ExternalIP", "address": "203.0.113.9"})
    );
}

#[tokio::test]
async fn a_control_plane_machine_has_the_role_the_taint_and_four_static_pods() {
    let site = Site::with(1, 0);
    let node = site.get(&format!("{NODES}/cp-1")).await;
    assert_eq!(
        node["metadata"]["labels"]["node-role.kubernetes.io/control-plane"],
        ""
    );
    assert_eq!(
        node["spec"]["taints"],
        json!([{"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"}])
    );
    let pods = [
        "etcd-cp-1",
        "kube-apiserver-cp-1",
        "kube-controller-manager-cp-1",
        "kube-scheduler-cp-1",
    ];
    assert_eq!(site.names(SYSTEM_PODS).await, pods);

    site.send(
        Method::DELETE,
        &format!("{SYSTEM_PODS}/etcd-cp-1"),
        &json!({}),
    )
    .await;
    assert_eq!(site.names(SYSTEM_PODS).await, pods);
}

#[tokio::test]
async fn a_stopped_machine_turns_its_node_and_pods_not_ready_until_it_starts() {
    let site = Site::with(2, 0);
    site.guests.deregister("lb-1", "cp-2");
    let state = async || {
        let (node, pod) = (
            site.get(&format!("{NODES}/cp-2")).await,
            site.get(&format!("{SYSTEM_PODS}/etcd-cp-2")).await,
        );
        json!([
            condition(&node, "Ready"),
            condition(&pod, "Ready"),
            node["spec"]["taints"].as_array().unwrap().len()
        ])
    };
    site.guests.stop("cp-2");
    assert_eq!(state().await, json!(["Unknown", "False", 3]));
    site.guests.start("cp-2");
    assert_eq!(state().await, json!(["True", "True", 1]));
}

#[tokio::test]
async fn a_deleted_node_takes_its_pods_along_and_returns_only_with_a_reboot() {
    let site = Site::with(2, 0);
    site.guests.deregister("lb-1", "cp-2");
    site.send(Method::DELETE, &format!("{NODES}/cp-2"), &json!({}))
        .await;
    site.guests.stop("cp-2");
    assert_eq!(
        (
            site.names(NODES).await.len(),
            site.names(SYSTEM_PODS).await.len()
        ),
        (1, 4)
    );
    site.guests.start("cp-2");
    assert_eq!(
        (
            site.names(NODES).await.len(),
            site.names(SYSTEM_PODS).await.len()
        ),
        (2, 8)
    );
}

#[tokio::test]
async fn machines_that_boot_early_join_once_they_can_unless_they_are_stopped() {
    let site = Site::empty();
    site.boot("a-worker", site.sample.join_worker());
    site.boot("asleep", site.sample.join_worker());
    site.guests.stop("asleep");
    site.boot_registered("b-joiner", &site.sample.join_control_plane());
    site.assert_last_words("a-worker", "has no running control-plane instance");

    site.boot_registered("c-first", &site.sample.init());
    assert_eq!(site.names(NODES).await, ["a-worker", "b-joiner", "c-first"]);
    site.guests.start("asleep");
    site.assert_last_words("asleep", "worker Node asleep is ready");
}

#[tokio::test]
async fn wrong_join_data_gives_no_node_and_the_console_says_why_without_secrets() {
    let site = Site::with(1, 0);
    let (ours, worker) = (&site.sample, site.sample.join_worker());
    let mut foreign =
        SampleCluster::new("other", &format!("127.0.0.1:{}", site.port), "v1.34.0").unwrap();
    (foreign.token, foreign.ca_hash) = (ours.token.clone(), ours.ca_hash.clone());
    let foreign_ca = foreign.join_control_plane();
    (foreign.ca.certificate, foreign.ca.key) = (ours.ca.certificate.clone(), ours.ca.key.clone());
    let (id, secret) = ours.token.split_once('.').unwrap();
    let cases = [
        (
            worker.replace(&ours.token, &format!("zzzzzz.{secret}")),
            "does not know bootstrap token zzzzzz",
        ),
        (
            worker.replace(secret, "0123456789abcdef"),
            &format!("bootstrap token {id} does not match"),
        ),
        (worker.replace(&ours.token, secret), "is not of the form"),
        (
            worker.replace(&ours.ca_hash, "sha256:00"),
            "not in caCertHashes",
        ),
        (
            worker.replace("caCertHashes", "hashes"),
            "needs caCertHashes",
        ),
        (
            worker.replace("bootstrapToken", "file"),
            "file discovery is not simulated",
        ),
        (foreign_ca, "not the cluster's CA"),
        (foreign.join_control_plane(), "not the cluster's etcd CA"),
    ];
    for (number, (data, reason)) in cases.iter().enumerate() {
        let machine = format!("i-{number}");
        site.boot(&machine, data);
        site.assert_last_words(&machine, reason);
        assert!(!site.guests.console(&machine).concat().contains(secret));
    }
    assert_eq!(site.names(NODES).await, ["cp-1"]);
}

#[tokio::test]
async fn a_machine_with_an_expired_token_joins_when_the_token_is_extended() {
    let site = Site::with(1, 0);
    site.boot(
        "worker",
        site.sample
            .join_worker()
            .replace(&site.sample.token, "abcdef.0123456789abcdef"),
    );
    let secret = |expiration: &str| -> Value {
        let data = json!({
            "token-id": "abcdef",
            "token-secret": "0123456789abcdef",
            "usage-bootstrap-authentication": "true",
            "expiration": expiration,
        });
        let metadata = json!({"name": "bootstrap-token-abcdef"});
        json!({"metadata": metadata, "type": "bootstrap.kubernetes.io/token", "stringData": data})
    };
    site.send(Method::POST, SECRETS, &secret("2020-01-01T00:00:00Z"))
        .await;
    site.assert_last_words("worker", "expired at 2020-01-01T00:00:00Z");
    assert_eq!(site.names(NODES).await, ["cp-1"]);

    site.send(
        Method::PUT,
        &format!("{SECRETS}/bootstrap-token-abcdef"),
        &secret("2999-01-01T00:00:00Z"),
    )
    .await;
    assert_eq!(site.names(NODES).await, ["cp-1", "worker"]);
}

#[tokio::test]
async fn a_node_name_passes_to_another_machine_only_when_its_holder_is_down() {
    let site = Site::with(1, 1);
    site.guests.boot(
        Instance {
            hostname: "worker-1".into(),
            ..instance("twin")
        },
        site.sample.join_worker().as_bytes(),
    );
    site.assert_last_words(
        "twin",
        "instance worker-1 already runs a Node named worker-1",
    );

    site.guests.stop("worker-1");
    site.guests.start("worker-1");
    site.assert_last_words(
        "worker-1",
        "instance twin already runs a Node named worker-1",
    );
    site.guests.end("worker-1");
    let node = site.get(&format!("{NODES}/worker-1")).await;
    assert_eq!(
        json!([node["spec"]["providerID"], condition(&node, "Ready")]),
        json!(["acme://account/zone-a/twin", "True"])
    );
}

#[tokio::test]
async fn a_console_is_bounded_and_outlives_its_instance_until_that_is_forgotten() {
    let site = Site::with(1, 0);
    for _ in 0..100 {
        site.guests.stop("cp-1");
        site.guests.start("cp-1");
    }
    site.guests.end("cp-1");
    site.assert_last_words("cp-1", "terminated");
    assert_eq!(site.guests.console("cp-1").len(), 64);
    site.guests.forget("cp-1");
    assert_eq!(site.guests.console("cp-1").len(), 0);
}
