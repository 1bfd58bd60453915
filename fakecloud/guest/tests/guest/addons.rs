//! What kubeadm leaves in a cluster, and what Cluster API waits for in an upgrade.

use reqwest::Method;
use serde_json::{Value, json};

use crate::fixture::{NODES, SYSTEM_PODS, Site};
use crate::tools::{Tools, columns};

const PROXY: &str = "/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy";
const DNS: &str = "/apis/apps/v1/namespaces/kube-system/deployments/coredns";
const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";

/// One control-plane machine, with these fields added to one of kubeadm's documents.
fn site_with(kind: &str, fields: &Value) -> Site {
    let site = Site::empty();
    let kind = format!("\"kind\": \"{kind}\"");
    let fields = fields.to_string();
    let added = format!("{}, {kind}", &fields[1..fields.len() - 1]);
    site.boot_registered("cp-1", &site.sample.init().replace(&kind, &added));
    site
}

async fn image(site: &Site, path: &str) -> Value {
    let object = site.get(path).await;
    let pod = object.pointer("/spec/template").unwrap_or(&object);
    pod["spec"]["containers"][0]["image"].clone()
}

#[tokio::test]
async fn kube_proxy_and_coredns_report_a_finished_rollout_and_nothing_else_does() {
    let site = Site::with(1, 2);
    let tools = Tools::new(&site).await;
    assert_eq!(
        image(&site, PROXY).await,
        "registry.k8s.io/kube-proxy:v1.34.0"
    );
    let services = tools.kubectl("get services -A --no-headers").await;
    assert_eq!(
        columns(&services, &[1, 3]),
        ["kubernetes 10.96.0.1", "kube-dns 10.96.0.10"]
    );

    tools
        .kubectl("-n kube-system set image deployment/coredns coredns=example.com/coredns:v1.12.1")
        .await;
    tools
        .kubectl("-n kube-system scale deployment coredns --replicas 3")
        .await;
    let dns = site.get(DNS).await;
    let status = &dns["status"];
    assert_eq!(
        [
            &dns["metadata"]["generation"],
            &status["observedGeneration"]
        ],
        [3, 3]
    );
    assert_eq!(
        [&status["updatedReplicas"], &status["availableReplicas"]],
        [3, 3]
    );
    tools
        .kubectl("-n kube-system rollout status deployment/coredns daemonset/kube-proxy")
        .await;

    site.guests.stop("worker-1");
    site.send(Method::DELETE, &format!("{NODES}/worker-1"), &json!({}))
        .await;
    site.guests.stop("worker-2");
    let sets = tools
        .kubectl("-n kube-system get daemonsets --no-headers")
        .await;
    assert_eq!(columns(&sets, &[0, 1, 3]), ["kube-proxy 2 1"]);

    let spec = json!({"selector": dns["spec"]["selector"], "template": dns["spec"]["template"]});
    let other = json!({"metadata": {"name": "web"}, "spec": spec, "status": status});
    site.send(
        Method::POST,
        "/apis/apps/v1/namespaces/default/deployments",
        &other,
    )
    .await;
    assert_eq!(
        columns(
            &tools.kubectl("get deployments --no-headers").await,
            &[0, 1]
        ),
        ["web 0/1"]
    );
    assert!(
        tools
            .kubectl("describe deployment web")
            .await
            .contains("1 desired")
    );
}

#[tokio::test]
async fn images_and_addresses_follow_the_configuration_at_the_time_of_joining() {
    let site = site_with(
        "ClusterConfiguration",
        &json!({
            "imageRepository": "example.com/k8s",
            "dns": {"imageTag": "v1.12.0"},
            "etcd": {"local": {"imageTag": "3.5.1-0"}},
            "networking": {"serviceSubnet": "fd00:1::/108,10.128.0.0/12"},
        }),
    );
    let service = site
        .get("/api/v1/namespaces/default/services/kubernetes")
        .await;
    assert_eq!(service["spec"]["clusterIP"], "fd00:1::1");

    let upgraded = json!({"kubernetesVersion": "v1.35.0+build", "etcd": {"local": {"imageRepository": "example.com/own", "imageTag": "3.7.0-0"}}});
    let change = json!({"data": {"ClusterConfiguration": upgraded.to_string()}});
    site.patch(
        "merge",
        "/api/v1/namespaces/kube-system/configmaps/kubeadm-config",
        &change,
    )
    .await;
    site.boot_registered("cp-2", &site.sample.join_control_plane());
    for (path, expected) in [
        (PROXY.to_owned(), "example.com/k8s/kube-proxy:v1.34.0"),
        (DNS.to_owned(), "example.com/k8s/coredns:v1.12.0"),
        (
            format!("{SYSTEM_PODS}/etcd-cp-1"),
            "example.com/k8s/etcd:3.5.1-0",
        ),
        (
            format!("{SYSTEM_PODS}/etcd-cp-2"),
            "example.com/own/etcd:3.7.0-0",
        ),
        (
            format!("{SYSTEM_PODS}/kube-scheduler-cp-2"),
            "registry.k8s.io/kube-scheduler:v1.35.0_build",
        ),
    ] {
        assert_eq!(image(&site, &path).await, expected);
    }
}

#[tokio::test]
async fn an_addon_that_is_skipped_or_disabled_is_not_installed() {
    for (kind, fields, expected) in [
        (
            "InitConfiguration",
            json!({"skipPhases": ["addon/kube-proxy"]}),
            ["Status", "Deployment"],
        ),
        (
            "InitConfiguration",
            json!({"skipPhases": ["addon"]}),
            ["Status", "Status"],
        ),
        (
            "ClusterConfiguration",
            json!({"dns": {"disabled": true}}),
            ["DaemonSet", "Status"],
        ),
    ] {
        let site = site_with(kind, &fields);
        assert_eq!(
            [&site.get(PROXY).await["kind"], &site.get(DNS).await["kind"]],
            expected
        );
    }
}

#[tokio::test]
async fn a_lease_is_fresh_while_its_kubelet_runs_and_goes_with_its_node() {
    let site = Site::with(1, 1);
    assert_eq!(site.names(LEASES).await, ["cp-1", "worker-1"]);
    site.guests.stop("worker-1");
    let long_ago = "2020-01-01T00:00:00.000000Z";
    for (node, is_renewed) in [("cp-1", true), ("worker-1", false)] {
        let path = format!("{LEASES}/{node}");
        site.patch("merge", &path, &json!({"spec": {"renewTime": long_ago}}))
            .await;
        assert_eq!(
            site.get(&path).await["spec"]["renewTime"] != long_ago,
            is_renewed
        );
    }
    site.send(Method::DELETE, &format!("{NODES}/worker-1"), &json!({}))
        .await;
    assert_eq!(site.names(LEASES).await, ["cp-1"]);
}
