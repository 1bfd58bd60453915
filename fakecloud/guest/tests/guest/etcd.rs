use fakecloud_guest::Instance;
use serde_json::Value;

use crate::fixture::{Site, client, instance, send};
use crate::tools::{Running, Tools};

/// etcdctl, on a port-forward to one member.
struct Member<'a> {
    tools: &'a Tools,
    address: String,
    _forward: Running,
}

impl<'a> Member<'a> {
    async fn on(tools: &'a Tools, node: &str) -> Self {
        let (address, _forward) = tools.port_forward(&format!("etcd-{node}"), 2379).await;
        Self {
            tools,
            address,
            _forward,
        }
    }

    async fn run(&self, arguments: &str) -> Result<String, String> {
        self.tools.etcdctl(&self.address, "etcd", arguments).await
    }

    async fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{arguments} -w json")).await.unwrap()).unwrap()
    }

    async fn members(&self) -> (Vec<String>, Vec<u64>) {
        let list = self.json("member list").await;
        let members = list["members"].as_array().unwrap().iter();
        members
            .map(|member| {
                (
                    member["name"].as_str().unwrap().to_owned(),
                    member["ID"].as_u64().unwrap(),
                )
            })
            .unzip()
    }

    async fn leader(&self) -> Option<u64> {
        self.json("endpoint status").await[0]["Status"]["leader"].as_u64()
    }
}

#[tokio::test]
#[ignore = "needs etcdctl"]
async fn etcdctl_lists_members_moves_the_leader_and_removes_a_member() {
    let site = Site::with(3, 1);
    let tools = Tools::new(&site).await;
    let (first, second) = (
        Member::on(&tools, "cp-1").await,
        Member::on(&tools, "cp-2").await,
    );
    let (names, ids) = first.members().await;
    assert_eq!(names, ["cp-1", "cp-2", "cp-3"]);
    assert_eq!(second.leader().await, Some(ids[0]));
    assert_eq!(first.run("alarm list").await.unwrap(), "");

    first
        .run(&format!("move-leader {:x}", ids[2]))
        .await
        .unwrap();
    assert_eq!(second.leader().await, Some(ids[2]));
    second
        .run(&format!("member remove {:x}", ids[0]))
        .await
        .unwrap();
    assert_eq!(second.members().await.0, ["cp-2", "cp-3"]);

    let error = second
        .run(&format!("member remove {:x}", ids[0]))
        .await
        .unwrap_err();
    assert!(error.contains("member not found"), "{error}");
    let error = second.run("put key value").await.unwrap_err();
    assert!(error.contains("simulated etcd"), "{error}");
}

#[tokio::test]
#[ignore = "needs etcdctl"]
async fn etcd_has_a_leader_only_while_most_members_run() {
    let site = Site::with(3, 0);
    let tools = Tools::new(&site).await;
    // The port-forward must not pass through a machine that will stop.
    ["cp-1", "cp-2"]
        .iter()
        .for_each(|id| site.guests.deregister(site.balancer, id));
    let third = Member::on(&tools, "cp-3").await;
    let (_, ids) = third.members().await;

    site.guests.stop("cp-1");
    assert_eq!(third.leader().await, Some(ids[1]));
    let error = third
        .run(&format!("member remove {:x}", ids[1]))
        .await
        .unwrap_err();
    assert!(error.contains("unhealthy cluster"), "{error}");

    site.guests.stop("cp-2");
    assert_eq!(third.leader().await, None);
    site.boot("cp-4", site.sample.join_control_plane());
    site.assert_last_words("cp-4", "lost its quorum");

    site.guests.start("cp-1");
    assert_eq!(third.members().await.0, ["cp-1", "cp-2", "cp-3", "cp-4"]);
}

#[tokio::test]
#[ignore = "needs etcdctl"]
async fn etcd_refuses_a_certificate_from_the_clusters_other_ca() {
    let site = Site::with(1, 0);
    let tools = Tools::new(&site).await;
    let member = Member::on(&tools, "cp-1").await;
    assert_eq!(member.members().await.0, ["cp-1"]);
    tools
        .etcdctl(&member.address, "admin", "member list")
        .await
        .unwrap_err();
}

#[tokio::test]
async fn a_port_forward_reaches_one_machines_api_server_and_its_certificate() {
    let site = Site::with(1, 0);
    let newer = Instance {
        kubernetes_version: Some("v1.35.1".into()),
        ..instance("cp-2")
    };
    site.guests
        .boot(newer, site.sample.join_control_plane().as_bytes());
    let tools = Tools::new(&site).await;
    let (address, _forward) = tools.port_forward("kube-apiserver-cp-2", 6443).await;
    let version =
        send(client(&site.sample.ca, None).get(format!("https://{address}/version"))).await;
    assert_eq!(version["gitVersion"], "v1.35.1");
    assert_eq!(site.get("/version").await["gitVersion"], "v1.34.0");
}
