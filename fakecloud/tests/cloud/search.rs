//! The searches behind the console.

use fakecloud_sdk::{Code, CreateInstance, CreateLoadBalancer, Effect, Fault, UserData};
use serde_json::{Value, json};

use crate::fixtures::{Server, request, tags};

async fn launch(server: &Server, name: &str, pairs: &[(&str, &str)]) -> String {
    let request = CreateInstance {
        tags: tags(pairs),
        ..request(name)
    };
    server
        .client("one")
        .create_instance(name, &request)
        .await
        .unwrap()
        .now()
        .unwrap()
        .id
}

fn column(found: &Value, pointer: &str) -> Value {
    let items = found["items"]
        .as_array()
        .unwrap_or_else(|| panic!("{found}"));
    items
        .iter()
        .map(|item| item.pointer(pointer).cloned().unwrap_or_default())
        .collect()
}

#[tokio::test]
async fn instances_are_found_by_any_words_and_come_grouped_by_cluster() {
    let server = Server::instant();
    let client = server.client("one");
    let lone = launch(&server, "Lone", &[("note", "Ünï code")]).await;
    launch(
        &server,
        "b-1",
        &[
            ("any/cluster", "b"),
            ("any/namespace", "ns"),
            ("cluster", "mine"),
        ],
    )
    .await;
    let target = launch(&server, "target", &[]).await;
    launch(
        &server,
        "b-2",
        &[("other/cluster-name", "b"), ("other/namespace", "ns")],
    )
    .await;
    let balancer = CreateLoadBalancer {
        name: "api".into(),
        ..Default::default()
    };
    let balancer = client
        .create_load_balancer("key", &balancer)
        .await
        .unwrap()
        .now()
        .unwrap();
    client.register(&balancer.id, &target).await.unwrap();
    let broken = CreateInstance {
        user_data: UserData("#cloud-config\n- a".into()),
        ..request("broken")
    };
    let broken = client
        .create_instance("broken", &broken)
        .await
        .unwrap()
        .now()
        .unwrap();
    client.terminate_instance(&lone).await.unwrap();

    let all = server.get("search/instances").await;
    assert_eq!(
        column(&all, "/cluster"),
        json!(["api", "ns/b", "ns/b", "", ""])
    );
    for (query, names) in [
        ("q=lONE".into(), json!(["Lone"])),
        ("q=üNÏ".into(), json!(["Lone"])),
        ("q=lone&live=true".into(), json!([])),
        ("q=namespace%3Dns+b-2".into(), json!(["b-2"])),
        (format!("q={}", &broken.id[4..]), json!(["broken"])),
        (format!("id={target}"), json!(["target"])),
        ("lackingNode=true".into(), json!(["broken"])),
        ("limit=2&offset=2".into(), json!(["b-2", "Lone"])),
        ("limit=2&offset=99".to_owned(), json!(["broken"])),
    ] {
        let found = server.get(&format!("search/instances?{query}")).await;
        assert_eq!(column(&found, "/instance/name"), names, "{query}");
        assert_eq!([&found["total"], &found["lackingNode"]], [5, 1]);
    }
    let page = server.get("search/instances?limit=2").await;
    assert_eq!(page["clusters"], json!({"api": 1, "ns/b": 2}));

    let found = server
        .get(&format!("search/load-balancers?q={target}"))
        .await;
    assert_eq!(column(&found, "/runningTargets"), json!([1]));
    let others = crate::fixtures::http().get(format!("{}/v1/search/instances", server.url));
    let others: Value = others
        .bearer_auth("two")
        .send()
        .await
        .unwrap()
        .json()
        .await
        .unwrap();
    assert_eq!(others["total"], 0);

    for (query, code) in [
        ("limit=0".into(), "InvalidParameter"),
        (format!("q={}", "x".repeat(257)), "InvalidParameter"),
        ("name=x".into(), "MalformedRequest"),
    ] {
        assert_eq!(
            server.get(&format!("search/instances?{query}")).await["code"],
            code
        );
    }
}

#[tokio::test]
async fn whatever_kubectl_shows_finds_an_instance_and_an_exact_match_comes_first() {
    let server = Server::instant();
    let of = |cluster| {
        [
            ("p/namespace", "ns"),
            ("p/cluster", cluster),
            ("role", cluster),
        ]
    };
    // Each would come first but for its rank: it is older, or its cluster sorts first.
    for (name, tags) in [
        ("web-20", of("a")),
        ("web-2 x", of("db-2")),
        ("x-web-2", of("web-2")),
        ("x web-2", of("zz")),
        ("web-2", of("zz")),
        ("other", of("db")),
    ] {
        launch(&server, name, &tags).await;
    }
    let id = launch(&server, "last", &[("note", "10.0.0.6")]).await;
    for (words, names) in [
        (
            "WEB-2".into(),
            json!(["web-2", "x-web-2", "web-20", "web-2 x", "x web-2"]),
        ),
        ("x+web-2".into(), json!(["x web-2", "x-web-2", "web-2 x"])),
        ("role%3Ddb".into(), json!(["other", "web-2 x"])),
        ("ns/db".into(), json!(["other", "web-2 x"])),
        ("ns/web-20".into(), json!(["web-20"])),
        ("10.0.0.7".into(), json!(["last"])),
        ("machine.cluster.x-k8s.io/other".into(), json!(["other"])),
        ("node/last".into(), json!(["last"])),
        ("region-2".into(), json!([])),
        (format!("acme://default/zone-a/{id}"), json!(["last"])),
    ] {
        let found = server.get(&format!("search/instances?q={words}")).await;
        assert_eq!(column(&found, "/instance/name"), names, "{words}");
    }
}

#[tokio::test]
async fn a_resources_journal_has_all_that_happened_to_it() {
    let server = Server::start("--boot-time 0s --terminate-time 0s --quota 2");
    let id = |line: &str| server.line(&format!("{line} -o id"));
    let network = id("networks create main 10.0.0.0/16");
    id(&format!(
        "networks create a 10.0.0.0/24 --subnet-of {network} --zone zone-a"
    ));
    let group = id(&format!(
        "groups create web --zone zone-a --network {network}"
    ));
    let member = id(&format!("groups members {group}"));
    let balancer = id("load-balancers create api");
    id(&format!("load-balancers register {balancer} {member}"));
    id(&format!("instances get {member} --as-client"));
    id(&format!("instances terminate {member}"));
    id(&format!("load-balancers deregister {balancer} {member}"));
    id("instances create stranger");
    id(&format!("groups resize {group} 2"));
    server.error("instances create refused");
    server.error(&format!("load-balancers register {balancer} i-none"));

    // A group launches within the call that makes or resizes it, so those entries come before the call's own.
    let of_group = "create-instance create-group register terminate-instance create-instance deregister create-instance resize-group";
    for (id, story) in [
        (
            &balancer,
            "create-load-balancer register deregister register",
        ),
        (
            &member,
            "create-instance register get-instance terminate-instance deregister",
        ),
        (&group, of_group),
    ] {
        let found = server.get(&format!("search/journal?id={id}")).await;
        let newest_first: Vec<_> = story.split(' ').rev().collect();
        assert_eq!(
            column(&found, "/entry/operation"),
            json!(newest_first),
            "{id}"
        );
    }
    let failed = server.get("search/journal?failed=true").await;
    assert_eq!(column(&failed, "/name"), json!([null, "refused", "web"]));
    assert_eq!(
        column(&failed, "/entry/code"),
        json!(["NotFound", "QuotaExceeded", "QuotaExceeded"])
    );
    let launches = server
        .get(&format!("search/journal?id={network}&q=web"))
        .await;
    assert_eq!(launches["items"][3]["related"][0]["kind"], "group");
}

#[tokio::test]
async fn the_journal_is_filtered_named_and_paged_from_its_newest_entry() {
    let server = Server::start("--boot-time 0s --journal-size 6");
    let client = server.client("one");
    for name in ["dropped", "a", "b", "c"] {
        launch(&server, name, &[]).await;
    }
    let id = launch(&server, "web", &[]).await;
    client
        .add_fault(
            &Fault::new(Effect::Error {
                code: Code::Internal,
            })
            .times(1),
        )
        .await
        .unwrap();
    client.stop_instance(&id).await.unwrap_err();
    client.stop_instance(&id).await.unwrap();

    for (query, sequences, older, newer) in [
        ("q=WEB", json!([7, 6, 5]), None, None),
        ("failed=true", json!([6]), None, None),
        ("limit=2", json!([7, 6]), Some(6), None),
        ("limit=2&before=6", json!([5, 4]), Some(4), None),
        ("limit=2&before=4", json!([3, 2]), None, Some(6)),
        ("limit=2&before=2", json!([3, 2]), None, Some(6)),
    ] {
        let found = server.get(&format!("search/journal?{query}")).await;
        assert_eq!(column(&found, "/entry/sequence"), sequences, "{query}");
        assert_eq!(
            [found["older"].as_u64(), found["newer"].as_u64()],
            [older, newer],
            "{query}"
        );
    }
    let found = server.get(&format!("search/journal?q={id}")).await;
    assert_eq!(column(&found, "/name"), json!(["web", "web", "web"]));
    assert_eq!(
        found["totals"],
        json!({"calls": 7, "changes": 6, "failures": 1})
    );
}
