use reqwest::Method;
use serde_json::{Value, json};

use crate::fixture::{MAPS, NODES, SYSTEM_PODS, Site, condition, in_time, send};

struct Watch {
    response: reqwest::Response,
    unread: String,
}

impl Watch {
    async fn open(site: &Site, path: &str) -> Self {
        Self {
            response: site.request(Method::GET, path).send().await.unwrap(),
            unread: String::new(),
        }
    }

    async fn event(&mut self) -> Option<Value> {
        while !self.unread.contains('\n') {
            self.unread += str::from_utf8(&in_time(self.response.chunk()).await.unwrap()?).unwrap();
        }
        let line: String = self.unread.drain(..=self.unread.find('\n')?).collect();
        Some(serde_json::from_str(&line).unwrap())
    }

    async fn summary(&mut self) -> Value {
        let event = self.event().await.unwrap();
        json!([event["type"], event["object"]["metadata"]["name"]])
    }
}

#[tokio::test]
async fn an_informers_watch_gets_the_objects_then_the_bookmark_then_changes() {
    let site = Site::with(1, 0);
    let query = "watch=true&sendInitialEvents=true&allowWatchBookmarks=true&resourceVersionMatch=NotOlderThan";
    let mut watch = Watch::open(&site, &format!("{NODES}?{query}")).await;
    assert_eq!(watch.summary().await, json!(["ADDED", "cp-1"]));
    let bookmark = watch.event().await.unwrap();
    assert_eq!(
        json!([bookmark["type"], bookmark["object"]["kind"]]),
        json!(["BOOKMARK", "Node"])
    );
    assert_eq!(
        bookmark["object"]["metadata"]["annotations"]["k8s.io/initial-events-end"],
        "true"
    );
    site.boot("cp-2", site.sample.join_control_plane());
    site.send(Method::DELETE, &format!("{NODES}/cp-2"), &json!({}))
        .await;
    assert_eq!(
        [watch.summary().await, watch.summary().await],
        [json!(["ADDED", "cp-2"]), json!(["DELETED", "cp-2"])]
    );
}

#[tokio::test]
async fn a_watch_resumes_from_a_list_and_sees_objects_enter_and_leave_its_selection() {
    let site = Site::with(1, 0);
    let from = site.get(NODES).await["metadata"]["resourceVersion"]
        .as_str()
        .unwrap()
        .to_owned();
    for label in [json!("a"), json!("b"), json!("b"), json!(null)] {
        site.patch(
            "merge",
            &format!("{NODES}/cp-1"),
            &json!({"metadata": {"labels": {"pool": label}}}),
        )
        .await;
    }
    let mut watch = Watch::open(
        &site,
        &format!("{NODES}?watch=1&labelSelector=pool&resourceVersion={from}"),
    )
    .await;
    for change in ["ADDED", "MODIFIED", "DELETED"] {
        assert_eq!(watch.summary().await, json!([change, "cp-1"]));
    }
}

#[tokio::test]
async fn a_watch_ends_at_its_timeout_with_a_bookmark() {
    let site = Site::with(1, 0);
    let mut watch = Watch::open(
        &site,
        &format!("{MAPS}?watch=true&timeoutSeconds=1&allowWatchBookmarks=true"),
    )
    .await;
    let revision = &site.get(MAPS).await["metadata"]["resourceVersion"];
    assert_eq!(
        &watch.event().await.unwrap()["object"]["metadata"]["resourceVersion"],
        revision
    );
    assert_eq!(watch.event().await, None);
}

#[tokio::test]
async fn lists_take_cluster_apis_selectors_and_can_be_metadata_only() {
    let site = Site::with(2, 0);
    let query = "labelSelector=component+in+(etcd,kube-scheduler),tier%3Dcontrol-plane&fieldSelector=spec.nodeName%3Dcp-2";
    assert_eq!(
        site.names(&format!("/api/v1/pods?{query}&limit=100")).await,
        ["etcd-cp-2", "kube-scheduler-cp-2"]
    );
    assert_eq!(site.names("/api/v1/namespaces/default/pods").await.len(), 0);
    assert_eq!(
        site.names("/apis/storage.k8s.io/v1/volumeattachments")
            .await
            .len(),
        0
    );

    let accept = "application/vnd.kubernetes.protobuf,application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
    let list = send(
        site.request(Method::GET, SYSTEM_PODS)
            .header("accept", accept),
    )
    .await;
    assert_eq!(
        json!([list["kind"], list["items"][0]["spec"]]),
        json!(["PartialObjectMetadataList", null])
    );
}

#[tokio::test]
async fn a_write_from_a_stale_read_is_a_conflict() {
    let site = Site::with(1, 0);
    let path = format!("{MAPS}/a");
    let first = site
        .send(Method::POST, MAPS, &json!({"metadata": {"name": "a"}}))
        .await;
    assert_eq!(
        site.send(Method::PUT, &path, &first).await,
        first,
        "writing the same is no change"
    );
    let second = site
        .patch("merge", &path, &json!({"data": {"k": "v"}}))
        .await;

    let stale = json!({"resourceVersion": first["metadata"]["resourceVersion"]});
    assert_eq!(
        site.send(Method::PUT, &path, &first).await["reason"],
        "Conflict"
    );
    assert_eq!(
        site.patch("strategic-merge", &path, &json!({"metadata": stale}))
            .await["reason"],
        "Conflict"
    );
    assert_eq!(
        site.send(Method::DELETE, &path, &json!({"preconditions": stale}))
            .await["reason"],
        "Conflict"
    );
    assert_eq!(site.get(&path).await, second);
}

#[tokio::test]
async fn status_changes_only_through_its_subresource_and_conditions_merge_by_type() {
    let site = Site::with(1, 0);
    let path = format!("{NODES}/cp-1");
    let patch = json!({"spec": {"taints": []}, "status": {"conditions": [{"type": "Ready", "status": "False"}]}});
    let node = site
        .patch("strategic-merge", &format!("{path}/status"), &patch)
        .await;
    assert_eq!(
        json!([condition(&node, "Ready"), condition(&node, "DiskPressure")]),
        json!(["False", "False"])
    );
    assert_eq!(node["spec"]["taints"].as_array().unwrap().len(), 1);

    let changed = site
        .patch(
            "strategic-merge",
            &path,
            &json!({"spec": {"taints": []}, "status": null}),
        )
        .await;
    assert_eq!(
        (&changed["spec"]["taints"], &changed["status"]),
        (&json!([]), &node["status"])
    );
}

#[tokio::test]
async fn a_strategic_patch_adds_changes_and_deletes_list_items_by_their_key() {
    let site = Site::with(1, 0);
    let services = "/api/v1/namespaces/default/services";
    let ports = json!([{"port": 1}, {"port": 2}, {"port": 3}]);
    site.send(
        Method::POST,
        services,
        &json!({"metadata": {"name": "a"}, "spec": {"ports": ports}}),
    )
    .await;
    let changes = json!([{"port": 4}, {"port": 2, "name": "two"}, {"port": 1, "$patch": "delete"}]);
    let patched = site
        .patch(
            "strategic-merge",
            &format!("{services}/a"),
            &json!({"spec": {"ports": changes}}),
        )
        .await;
    assert_eq!(
        patched["spec"]["ports"],
        json!([{"port": 2, "name": "two"}, {"port": 3}, {"port": 4}])
    );
}

#[tokio::test]
async fn a_finalizer_holds_a_deletion() {
    let site = Site::with(1, 0);
    let path = format!("{MAPS}/a");
    site.send(
        Method::POST,
        MAPS,
        &json!({"metadata": {"name": "a", "finalizers": ["x/1"]}}),
    )
    .await;
    site.patch(
        "strategic-merge",
        &path,
        &json!({"metadata": {"finalizers": ["x/2"]}}),
    )
    .await;
    site.send(Method::DELETE, &path, &json!({})).await;
    let held = site
        .patch(
            "strategic-merge",
            &path,
            &json!({"metadata": {"$deleteFromPrimitiveList/finalizers": ["x/1"]}}),
        )
        .await;
    assert!(held["metadata"]["deletionTimestamp"].is_string());
    assert_eq!(held["metadata"]["finalizers"], json!(["x/2"]));
    site.patch(
        "json",
        &path,
        &json!([{"op": "remove", "path": "/metadata/finalizers"}]),
    )
    .await;
    assert_eq!(site.get(&path).await["reason"], "NotFound");
}

#[tokio::test]
async fn every_refusal_is_a_status_with_the_reason_that_clients_expect() {
    let site = Site::with(1, 0);
    let node = format!("{NODES}/cp-1");
    let named = json!({"metadata": {"name": "a"}});
    for (path, reason) in [
        (
            "/apis/apps/v1/namespaces/kube-system/daemonsets/absent",
            "NotFound",
        ),
        ("/apis/batch/v1beta1/jobs", "NotFound"),
        ("/api/v1/nodes?labelSelector=a+in+(", "BadRequest"),
        ("/api/v1/nodes?watch=true&resourceVersion=999999", "Expired"),
    ] {
        assert_eq!(site.get(path).await["reason"], reason, "{path}");
    }
    let cases = [
        (
            Method::POST,
            NODES,
            json!({"metadata": {"name": "cp-1"}}),
            "AlreadyExists",
        ),
        (
            Method::POST,
            "/api/v1/namespaces/none/configmaps",
            named.clone(),
            "NotFound",
        ),
        (
            Method::POST,
            "/api/v1/namespaces/default/pods/none/eviction",
            named.clone(),
            "NotFound",
        ),
        (
            Method::POST,
            "/api/v1/configmaps",
            named.clone(),
            "MethodNotAllowed",
        ),
        (Method::POST, MAPS, json!([]), "Invalid"),
        (Method::POST, MAPS, json!(null), "Invalid"),
        (
            Method::POST,
            MAPS,
            json!({"metadata": {"name": "a/b"}}),
            "Invalid",
        ),
        (
            Method::POST,
            MAPS,
            json!({"metadata": {"name": "a", "labels": {"n": 1}}}),
            "Invalid",
        ),
        (
            Method::POST,
            MAPS,
            json!({"kind": "Secret", "metadata": {"name": "a"}}),
            "BadRequest",
        ),
        (Method::PUT, &node, named, "BadRequest"),
        (
            Method::PUT,
            &node,
            json!({"spec": {"providerID": "other"}}),
            "Invalid",
        ),
        (Method::PATCH, &node, json!({}), "UnsupportedMediaType"),
        (Method::DELETE, NODES, json!({}), "MethodNotAllowed"),
        (
            Method::DELETE,
            "/api/v1/namespaces/kube-system",
            json!({}),
            "Forbidden",
        ),
    ];
    for (method, path, body, reason) in cases {
        assert_eq!(
            site.send(method.clone(), path, &body).await["reason"],
            reason,
            "{method} {path} {body}"
        );
    }
}
