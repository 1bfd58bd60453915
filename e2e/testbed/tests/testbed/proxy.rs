use std::time::Duration;

use capi_testbed::{
    Objects, Program,
    proxy::{Moment, Proxy, When, Writes},
};
use futures::{StreamExt, stream::BoxStream};
use kube::{
    ResourceExt,
    api::{DynamicObject, WatchEvent},
};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::{
    fixtures::{TIMEOUT, bed, config_map, in_namespace},
    process::logged,
    provider::{install, toy_manager},
};

/// A namespace, reached directly and through a proxy.
struct Rig {
    namespace: &'static str,
    direct: Objects,
    proxied: Objects,
    proxy: Proxy,
    writes: Writes,
}

type Events = BoxStream<'static, kube::Result<WatchEvent<DynamicObject>>>;

impl Rig {
    async fn new(namespace: &'static str) -> Self {
        let (bed, writes) = (bed().await, Writes::new());
        let proxy = Proxy::api_server(bed, &writes).unwrap();
        let mut config = bed.config().unwrap();
        config.cluster_url = proxy.url().parse().unwrap();
        let proxied = Objects::new(config.try_into().unwrap());
        Self {
            namespace,
            direct: in_namespace(namespace).await,
            proxied,
            proxy,
            writes,
        }
    }

    async fn write(&self, name: &str) -> anyhow::Result<Value> {
        self.proxied.create(&config_map(self.namespace, name)).await
    }

    /// Gives the resourceVersion.
    async fn write_directly(&self, name: &str) -> String {
        let stored = self
            .direct
            .create(&config_map(self.namespace, name))
            .await
            .unwrap();
        stored["metadata"]["resourceVersion"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    async fn names(&self, objects: &Objects) -> Vec<Value> {
        let listed = objects
            .list("v1", "ConfigMap", self.namespace)
            .await
            .unwrap();
        listed
            .iter()
            .map(|object| object["metadata"]["name"].clone())
            .collect()
    }

    async fn watch(&self, version: &str) -> Events {
        let api = self
            .proxied
            .api("v1", "ConfigMap", self.namespace)
            .await
            .unwrap();
        api.watch(
            &kube::api::WatchParams::default().disable_bookmarks(),
            version,
        )
        .await
        .unwrap()
        .boxed()
    }
}

async fn next(events: &mut Events) -> String {
    match timeout(TIMEOUT, events.next()).await.unwrap() {
        Some(Ok(WatchEvent::Added(object))) => object.name_any(),
        Some(Ok(WatchEvent::Error(status))) => status.code.to_string(),
        Some(Ok(other)) => panic!("{other:?}"),
        Some(Err(_)) | None => "closed".into(),
    }
}

#[tokio::test]
async fn a_rejected_write_does_not_happen_and_one_with_a_lost_reply_does() {
    let rig = Rig::new("rejected").await;
    let _rejected = rig.writes.reject(When::Nth(2), 409);
    let lost = rig.writes.lose_reply(When::next(|write| {
        String::from_utf8_lossy(&write.body).contains("lost")
    }));
    let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"namespace": "rejected", "name": "l"}});
    rig.write("first").await.unwrap();
    rig.proxied.create(&lease).await.unwrap();
    let error = rig.write("second").await.unwrap_err();
    assert!(
        matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.is_conflict()),
        "{error:#}"
    );
    rig.write("lost").await.unwrap_err();
    rig.write("lost-only-once").await.unwrap();

    assert_eq!(
        rig.names(&rig.direct).await,
        ["first", "lost", "lost-only-once"]
    );
    assert_eq!(
        lost.sprung(TIMEOUT).await.unwrap().to_string(),
        "#3 POST /api/v1/namespaces/rejected/configmaps -> 201"
    );
    let statuses: Vec<_> = rig
        .writes
        .recorded()
        .iter()
        .map(|write| write.status)
        .collect();
    assert_eq!(statuses, [Some(201), None, Some(201), Some(201)]);
}

#[tokio::test]
async fn a_trap_for_every_write_lasts_until_it_is_dropped() {
    let rig = Rig::new("every").await;
    let trap = rig
        .writes
        .reject(When::every(|write| write.is_to("configmaps")), 500);
    assert!(rig.write("a").await.is_err() && rig.write("a").await.is_err());
    drop(trap);
    rig.write("a").await.unwrap();
}

#[tokio::test]
async fn a_held_write_waits_for_the_test_on_either_side_of_its_effect() {
    let rig = Rig::new("held").await;
    for (name, moment, released, stored) in [
        ("a", Moment::Before, false, false),
        ("b", Moment::Before, true, true),
        ("c", Moment::After, false, true),
        ("d", Moment::After, true, true),
    ] {
        let exists = async || {
            rig.direct
                .get(&config_map("held", name))
                .await
                .unwrap()
                .is_some()
        };
        let trap = rig.writes.hold(When::Nth(rig.writes.count() + 1), moment);
        let (answer, ()) = tokio::join!(rig.write(name), async {
            trap.sprung(TIMEOUT).await.unwrap();
            assert_eq!(exists().await, moment == Moment::After, "{name}");
            if released { trap.release() } else { drop(trap) }
        });
        assert_eq!(
            (answer.is_ok(), exists().await),
            (released, stored),
            "{name}"
        );
    }
}

#[tokio::test]
async fn events_can_be_held_dropped_expired_and_cut() {
    let rig = Rig::new("events").await;
    let start = rig.write_directly("start").await;
    let mut events = rig.watch(&start).await;
    rig.proxy.delay_events("configmaps", Duration::MAX);
    rig.write_directly("late").await;
    assert!(
        timeout(Duration::from_millis(500), events.next())
            .await
            .is_err()
    );
    rig.proxy.heal();
    assert_eq!(next(&mut events).await, "late");

    // A new watch from the start is sent `late` at once, and loses it.
    rig.proxy.drop_events("configmaps");
    let mut lossy = rig.watch(&start).await;
    assert!(
        timeout(Duration::from_millis(500), lossy.next())
            .await
            .is_err()
    );
    rig.proxy.expire_watches("configmaps");
    assert_eq!(
        [next(&mut lossy).await, next(&mut lossy).await],
        ["410", "closed"]
    );

    rig.proxy.heal();
    let mut events = rig.watch(&start).await;
    assert_eq!(next(&mut events).await, "late");
    rig.proxy.cut_connections();
    assert_eq!(next(&mut events).await, "closed");
    rig.proxy.disconnect();
    rig.write("unreachable").await.unwrap_err();
    rig.proxy.heal();
    rig.write("unreachable").await.unwrap();
}

#[tokio::test]
async fn lists_can_be_old_or_slow_for_one_resource() {
    let rig = Rig::new("lists").await;
    let past = rig.write_directly("a").await;
    rig.write_directly("b").await;
    rig.proxy.serve_old_lists("configmaps", &past);
    assert_eq!(rig.names(&rig.proxied).await, ["a"]);

    rig.proxy.delay_lists("configmaps", Duration::MAX);
    let mut slow = std::pin::pin!(rig.names(&rig.proxied));
    assert!(
        timeout(Duration::from_millis(500), &mut slow)
            .await
            .is_err()
    );
    rig.proxied.list("v1", "Secret", "lists").await.unwrap();
    rig.proxy.heal();
    assert_eq!(slow.await, ["a", "b"]);
}

#[tokio::test]
async fn a_go_client_watches_through_the_proxy() {
    let (rig, bed) = (Rig::new("kubectl").await, bed().await);
    rig.write_directly("listed").await;
    let kubectl = Program::new(bed.programs().kubectl.as_ref().unwrap())
        .args([
            "get",
            "configmaps",
            "--namespace=kubectl",
            "--watch",
            "--output=name",
            "--cache-dir",
        ])
        .arg(bed.folder().join("kubectl-cache"))
        .env(
            "KUBECONFIG",
            rig.proxy.kubeconfig(bed.kubeconfig()).unwrap(),
        );
    let kubectl = bed.spawn("kubectl", kubectl).unwrap();
    logged(&kubectl, "configmap/listed").await;
    rig.write_directly("watched").await;
    logged(&kubectl, "configmap/watched").await;
    rig.proxy.expire_watches("configmaps");
    kubectl.wait_exit(TIMEOUT).await.unwrap();
}

#[tokio::test]
async fn two_proxies_share_one_count_and_a_manager_keeps_its_identity() {
    let (provider, writes) = (install("shared", "").await, Writes::new());
    let api = Proxy::api_server(bed().await, &writes).unwrap();
    let manager = provider
        .start(toy_manager().await.through(&api))
        .await
        .unwrap();
    // The toy manager is a plain HTTP server that passes each write on, so one request crosses both proxies.
    let plain = Proxy::http(
        &format!("http://127.0.0.1:{}", manager.health_port()),
        &writes,
    )
    .unwrap();
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    let request = http.post(format!(
        "{}/api/v1/namespaces/default/configmaps",
        plain.url()
    ));
    let answer = request
        .json(&config_map("default", "no"))
        .send()
        .await
        .unwrap()
        .text()
        .await
        .unwrap();
    assert!(
        answer.contains("system:serviceaccount:shared:toy"),
        "{answer}"
    );
    let seen: Vec<_> = writes
        .recorded()
        .iter()
        .map(|write| (write.number, write.is_to("configmaps"), write.status))
        .collect();
    assert_eq!(seen, [(1, false, Some(403)), (2, true, Some(403))]);
}
