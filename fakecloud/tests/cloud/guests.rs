//! Workload clusters, as the running cloud offers them.

mod kubernetes;

use fakecloud_guest::sample::{Pem, SampleCluster};
use fakecloud_sdk::{
    Client, CreateGroup, CreateInstance, CreateLoadBalancer, Instance, LaunchTemplate,
    LoadBalancer, NodeState, Tags, UserData,
};
use reqwest::{Certificate, Identity, Response};
use serde_json::{Value, json};

use crate::fixtures::{Server, fakecloud, request};

struct Cluster {
    cloud: Client,
    balancer: LoadBalancer,
    sample: SampleCluster,
}

impl Cluster {
    async fn new(server: &Server, name: &str) -> Self {
        let cloud = server.client("one");
        let request = CreateLoadBalancer {
            name: name.into(),
            ..Default::default()
        };
        let balancer = cloud
            .create_load_balancer(name, &request)
            .await
            .unwrap()
            .now()
            .unwrap();
        let sample = SampleCluster::new(
            name,
            &format!("{}:{}", balancer.host, balancer.port),
            "v1.34.0",
        )
        .unwrap();
        Self {
            cloud,
            balancer,
            sample,
        }
    }

    async fn launch(&self, name: &str, data: String) -> Instance {
        let name = format!("{}-{name}", self.balancer.name);
        let kubernetes_version = Some("v1.34.2".into());
        let request = CreateInstance {
            user_data: UserData(data.into()),
            kubernetes_version,
            ..request(&name)
        };
        self.cloud
            .create_instance(&name, &request)
            .await
            .unwrap()
            .now()
            .unwrap()
    }

    async fn register(&self, instance: &Instance) {
        self.cloud
            .register(&self.balancer.id, &instance.id)
            .await
            .unwrap();
    }

    /// On a connection of its own.
    async fn get(&self, path: &str) -> reqwest::Result<Response> {
        let (LoadBalancer { host, port, .. }, Pem { certificate, key }) =
            (&self.balancer, &self.sample.admin);
        let client = reqwest::Client::builder()
            .no_proxy()
            .resolve(host, ([127, 0, 0, 1], *port).into())
            .tls_certs_only([Certificate::from_pem(
                self.sample.ca.certificate.as_bytes(),
            )?])
            .identity(Identity::from_pem(
                format!("{certificate}{key}").as_bytes(),
            )?);
        client
            .build()?
            .get(format!("https://{host}:{port}{path}"))
            .send()
            .await
    }

    async fn nodes(&self) -> Vec<Value> {
        let list: Value = self
            .get("/api/v1/nodes")
            .await
            .unwrap()
            .json()
            .await
            .unwrap();
        list["items"].as_array().unwrap().clone()
    }
}

#[tokio::test]
async fn instances_form_a_cluster_at_the_advertised_host_and_their_nodes_follow_them() {
    let server = Server::start("--boot-time 0s --terminate-time 0s --balancer-host cloud.test");
    let cluster = Cluster::new(&server, "c").await;
    let first = cluster.launch("cp", cluster.sample.init()).await;
    let worker = cluster.launch("worker", cluster.sample.join_worker()).await;
    cluster.get("/").await.unwrap_err();
    cluster.register(&first).await;

    let node = cluster.nodes().await.remove(1);
    let account = cluster.cloud.account().await.unwrap().id;
    assert_eq!(
        node["spec"]["providerID"],
        format!("acme://{account}/{}/{}", worker.zone, worker.id)
    );
    assert_eq!(
        node["status"]["addresses"][0],
        json!({"type": "InternalIP", "address": worker.addresses[0].address})
    );
    assert_eq!(node["status"]["nodeInfo"]["kubeletVersion"], "v1.34.2");

    for (verb, ready) in [
        ("stop", "Unknown"),
        ("start", "True"),
        ("terminate", "Unknown"),
    ] {
        server.run(&["instances", verb, &worker.id]);
        assert_eq!(
            cluster.nodes().await[1]["status"]["conditions"][3]["status"],
            ready,
            "after {verb}"
        );
    }
    cluster
        .cloud
        .deregister(&cluster.balancer.id, &first.id)
        .await
        .unwrap();
    cluster.get("/").await.unwrap_err();
}

#[tokio::test]
async fn each_member_of_a_group_is_a_node_of_its_own_with_its_templates_version() {
    let server = Server::instant();
    let cluster = Cluster::new(&server, "c").await;
    let first = cluster.launch("cp", cluster.sample.init()).await;
    cluster.register(&first).await;
    let template = |version: &str| {
        let instance = CreateInstance {
            user_data: UserData(cluster.sample.join_worker().into()),
            kubernetes_version: Some(version.into()),
            ..request(&"pool".repeat(20))
        };
        LaunchTemplate::new(version, Vec::new(), instance)
    };
    let cloud = &cluster.cloud;
    let new = CreateGroup::new("pool", template("v1.33.0"), 2, Tags::new());
    cloud.create_group("pool", &new).await.unwrap();
    let id = cloud.groups(&[]).await.unwrap().remove(0).id;
    cloud
        .set_group_template(&id, &template("v1.34.0"))
        .await
        .unwrap();
    let members = cloud.resize_group(&id, 3).await.unwrap().members;

    let nodes = cluster.nodes().await;
    assert_eq!(nodes.len(), 4);
    for (index, version) in ["v1.33.0", "v1.33.0", "v1.34.0"].into_iter().enumerate() {
        let node = &nodes[index + 1];
        let provider_id = node["spec"]["providerID"].as_str().unwrap();
        assert!(provider_id.ends_with(&members[index].id));
        assert_eq!(node["status"]["nodeInfo"]["kubeletVersion"], version);
    }
}

#[tokio::test]
async fn instances_logs_says_why_a_node_did_not_join() {
    let server = Server::instant();
    let cluster = Cluster::new(&server, "c").await;
    cluster
        .register(&cluster.launch("cp", cluster.sample.init()).await)
        .await;
    let data = cluster
        .sample
        .join_worker()
        .replace(&cluster.sample.token, "abcdef.0123456789abcdef");
    let logs = server.run(&[
        "instances",
        "logs",
        &cluster.launch("worker", data).await.id,
    ]);
    assert!(
        logs.contains("does not know bootstrap token abcdef") && !logs.contains("0123456789abcdef"),
        "{logs}"
    );
    assert_eq!(cluster.nodes().await.len(), 1);
}

#[tokio::test]
async fn an_instance_says_whether_it_has_a_node_and_why_not() {
    let server = Server::instant();
    let cluster = Cluster::new(&server, "c").await;
    let says = async |instance: &Instance, state, reason: &str| {
        let node = cluster.cloud.instance_node(&instance.id).await.unwrap();
        assert!(
            node.state == state && node.reason.as_deref().unwrap_or("").contains(reason),
            "{node:?}"
        );
    };
    let first = cluster.launch("cp", cluster.sample.init()).await;
    says(&first, NodeState::Waiting, "not registered").await;
    for (verb, state, reason) in [
        ("stop", NodeState::Waiting, "stopped"),
        ("start", NodeState::Waiting, "not registered"),
    ] {
        server.run(&["instances", verb, &first.id]);
        says(&first, state, reason).await;
    }
    cluster.register(&first).await;
    says(&first, NodeState::Ready, "").await;
    assert!(
        server
            .run(&["instances", "node", &first.id])
            .contains("c-cp  ready")
    );
    for (verb, state, reason) in [
        ("stop", NodeState::NotReady, "stopped"),
        ("terminate", NodeState::Ended, "terminated"),
    ] {
        server.run(&["instances", verb, &first.id]);
        says(&first, state, reason).await;
    }
    says(
        &cluster.launch("plain", "#!/bin/sh".into()).await,
        NodeState::Plain,
        "kubeadm",
    )
    .await;
    says(
        &cluster.launch("bad", "#cloud-config\n- a".into()).await,
        NodeState::Failed,
        "mapping",
    )
    .await;
}

#[tokio::test]
async fn a_held_instance_runs_but_joins_only_when_it_is_released() {
    let server = Server::instant();
    let cluster = Cluster::new(&server, "c").await;
    let first = cluster.launch("cp", cluster.sample.init()).await;
    server.run(&["instances", "hold", &first.id]);
    cluster.register(&first).await;
    cluster.get("/").await.unwrap_err();
    server.run(&["instances", "release", &first.id]);
    assert!(
        !server
            .try_run(&["instances", "hold", &first.id])
            .status
            .success()
    );

    server.run(&["faults", "add", "hold-boot", "--tag", "name=c-held"]);
    let held = cluster.launch("held", cluster.sample.join_worker()).await;
    cluster.launch("free", cluster.sample.join_worker()).await;
    server.run(&["faults", "clear"]);
    for verb in ["stop", "start"] {
        assert!(
            server
                .run(&["instances", verb, &held.id])
                .contains(&held.id)
        );
    }
    assert_eq!(
        cluster.cloud.instance_node(&held.id).await.unwrap().state,
        NodeState::Held
    );
    assert_eq!(cluster.nodes().await.len(), 2);
    for _ in 0..2 {
        assert_eq!(
            cluster.cloud.release_boot(&held.id).await.unwrap().state,
            NodeState::Ready
        );
    }
    assert_eq!(cluster.nodes().await.len(), 3);
}

#[test]
fn an_advertised_host_that_no_endpoint_could_hold_is_refused() {
    let server = Server::instant();
    let mut serve = fakecloud();
    serve.args([
        "serve",
        "--listen",
        "127.0.0.1:0",
        "--balancer-host",
        "https://cloud.test:6443",
        "--token-file",
    ]);
    let output = serve.arg(&server.token_file).output().unwrap();
    assert!(
        !output.status.success()
            && String::from_utf8_lossy(&output.stderr).contains("no scheme or port")
    );
}

#[cfg(target_os = "linux")]
#[tokio::test]
#[ignore = "a measurement"]
async fn an_idle_cluster_of_six_nodes_costs_at_most_256_kibibytes() {
    const CLUSTERS: u64 = 100;
    let server = Server::instant();
    // The rest of what is resident is the program's code, which the kernel maps in as it sees fit.
    let resident_kib = || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", server.process.id()));
        let status = status.unwrap();
        let mut words = status.split_whitespace();
        words.find(|it| *it == "RssAnon:");
        words.next().unwrap().parse::<u64>().unwrap()
    };
    let before = resident_kib();
    let mut clusters = Vec::new();
    for number in 0..CLUSTERS {
        let cluster = Cluster::new(&server, &format!("c{number}")).await;
        for n in 0..3 {
            let data = if n == 0 {
                cluster.sample.init()
            } else {
                cluster.sample.join_control_plane()
            };
            cluster
                .register(&cluster.launch(&format!("cp-{n}"), data).await)
                .await;
            cluster
                .launch(&format!("worker-{n}"), cluster.sample.join_worker())
                .await;
        }
        assert_eq!(cluster.nodes().await.len(), 6);
        clusters.push(cluster);
    }
    let alone = (resident_kib() - before) / CLUSTERS;

    // Each of Cluster API's three managers keeps a connection to an idle cluster.
    let mut watches = Vec::new();
    for cluster in clusters.iter().flat_map(|cluster| [cluster; 3]) {
        watches.push(cluster.get("/api/v1/nodes?watch=true").await.unwrap());
    }
    let watched = (resident_kib() - before) / CLUSTERS;
    println!("KiB per cluster: {alone} alone, {watched} with three open watches");
    assert!(alone <= 256 && watched <= 1024);
}
