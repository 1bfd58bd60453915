use serde_json::json;

use crate::fixture::{MAPS, Site};
use crate::tools::{Tools, columns};

#[tokio::test]
async fn get_prints_the_tables_that_people_know() {
    let site = Site::with(1, 1);
    let tools = Tools::new(&site).await;
    assert_eq!(
        columns(&tools.kubectl("get nodes").await, &[0, 1, 2, 4]),
        [
            "NAME STATUS ROLES VERSION",
            "cp-1 Ready control-plane v1.34.0",
            "worker-1 Ready <none> v1.34.0"
        ]
    );
    assert_eq!(
        columns(&tools.kubectl("get no worker-1 -o wide").await, &[5]),
        ["INTERNAL-IP", "10.0.0.7"]
    );
    let pods = tools
        .kubectl("get pods -A -l component=etcd --sort-by .spec.nodeName --no-headers")
        .await;
    assert_eq!(
        columns(&pods, &[0, 1, 2, 3]),
        ["kube-system etcd-cp-1 1/1 Running"]
    );
    assert!(
        tools
            .kubectl("version")
            .await
            .contains("Server Version: v1.34.0")
    );
    assert!(tools.kubectl("get all -A").await.contains("etcd-cp-1"));
    assert!(tools.kubectl("cluster-info").await.contains(&site.url("")));
    assert!(
        tools
            .kubectl("describe node cp-1")
            .await
            .contains("acme://account/zone-a/cp-1")
    );
}

#[tokio::test]
async fn a_watch_shows_nodes_follow_their_instances() {
    let site = Site::with(1, 0);
    let tools = Tools::new(&site).await;
    let mut watch = tools.start_kubectl("get nodes --watch --no-headers");
    let mut next = async || columns(&watch.line().await, &[0, 1]).concat();
    assert_eq!(next().await, "cp-1 Ready");
    site.boot("worker", site.sample.join_worker());
    assert_eq!(next().await, "worker Ready");
    site.guests.stop("worker");
    assert_eq!(next().await, "worker NotReady");
    site.guests.start("worker");
    assert_eq!(next().await, "worker Ready");
    site.guests.end("worker");
    assert_eq!(next().await, "worker NotReady");
}

#[tokio::test]
async fn drain_cordons_a_node_and_evicts_all_but_its_static_pods() {
    let site = Site::with(1, 0);
    let tools = Tools::new(&site).await;
    for image in ["web:1", "web:2"] {
        let spec = json!({"nodeName": "cp-1", "containers": [{"name": "web", "image": image}]});
        let pod =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": spec});
        std::fs::write(tools.folder.path().join("pod.json"), pod.to_string()).unwrap();
        tools.kubectl("apply -f pod.json").await;
        assert_eq!(
            site.get("/api/v1/namespaces/default/pods/web").await["spec"],
            spec
        );
    }
    tools.kubectl("drain cp-1 --force --dry-run=server").await;
    assert_eq!(
        columns(&tools.kubectl("get pods --no-headers").await, &[0, 2]),
        ["web Running"]
    );

    assert!(
        tools
            .kubectl("drain cp-1 --force")
            .await
            .contains("pod/web evicted")
    );
    assert_eq!(site.names("/api/v1/pods").await.len(), 4);
    assert_eq!(
        columns(&tools.kubectl("get nodes --no-headers").await, &[1]),
        ["Ready,SchedulingDisabled"]
    );
    tools.kubectl("uncordon cp-1").await;
    assert_eq!(
        columns(&tools.kubectl("get nodes --no-headers").await, &[1]),
        ["Ready"]
    );
}

#[tokio::test]
async fn objects_that_kubectl_sends_as_protobuf_arrive_whole() {
    let site = Site::with(1, 0);
    let tools = Tools::new(&site).await;
    tools.kubectl("create namespace team").await;
    tools
        .kubectl("create secret generic s -n team --type example/kind --from-literal key=value")
        .await;
    tools
        .kubectl("create configmap c --from-literal key=value --from-literal empty=")
        .await;
    tools
        .kubectl("create clusterrolebinding a:b --clusterrole view --group readers")
        .await;

    let secret = site.get("/api/v1/namespaces/team/secrets/s").await;
    assert_eq!(
        (&secret["type"], &secret["data"]),
        (&json!("example/kind"), &json!({"key": "dmFsdWU="}))
    );
    assert_eq!(
        site.get(&format!("{MAPS}/c")).await["data"],
        json!({"key": "value", "empty": ""})
    );
    let binding = site
        .get("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/a%3Ab")
        .await;
    assert_eq!(
        (&binding["roleRef"]["name"], &binding["subjects"][0]["name"]),
        (&json!("view"), &json!("readers"))
    );

    tools.kubectl("delete namespace team").await;
    assert_eq!(
        site.get("/api/v1/namespaces/team/secrets/s").await["reason"],
        "NotFound"
    );
}

#[tokio::test]
async fn what_is_not_simulated_is_refused_in_words() {
    let site = Site::with(1, 0);
    let tools = Tools::new(&site).await;
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "new"}});
    std::fs::write(tools.folder.path().join("map.json"), map.to_string()).unwrap();
    for (command, words) in [
        (
            "logs -n kube-system etcd-cp-1",
            "this simulated cluster does not have",
        ),
        ("create deployment web --image web", "only as JSON"),
        ("apply --server-side -f map.json", "is not simulated"),
    ] {
        let error = tools.try_kubectl(command).await.unwrap_err();
        assert!(error.contains(words), "{command}: {error}");
    }
}
