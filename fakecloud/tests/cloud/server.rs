use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use fakecloud_sdk::{
    Actor, ApiError, Code, CreateLoadBalancer, Effect, Error, Fault, Operation, State, limits,
};
use reqwest::Method;
use rustix::process::{Pid, Signal, kill_process};

use crate::fixtures::*;

fn code<T: std::fmt::Debug>(result: Result<T, Error>) -> Code {
    result.unwrap_err().code().unwrap()
}

#[tokio::test]
async fn an_instance_lives_and_ends_in_real_time() {
    let server = Server::start("--boot-time 100ms --terminate-time 100ms");
    let client = server.client("one");
    let made = client
        .create_instance("key", &request("a b&c=d"))
        .await
        .unwrap()
        .now()
        .unwrap();
    assert_eq!(made.state, State::Pending);
    until("it runs", async || {
        client.instance(&made.id).await.unwrap().state == State::Running
    })
    .await;
    assert_eq!(
        client
            .instances(&[("name", "a b&c=d")])
            .await
            .unwrap()
            .len(),
        1
    );
    assert!(
        !client
            .instance_logs(&made.id)
            .await
            .unwrap()
            .lines
            .is_empty()
    );
    assert_eq!(
        client.terminate_instance(&made.id).await.unwrap().state,
        State::Terminating
    );
    until("it ends", async || {
        client.instance(&made.id).await.unwrap().state == State::Terminated
    })
    .await;
}

#[tokio::test]
async fn long_lists_and_journals_come_whole_through_their_pages() {
    let server = Server::instant();
    let client = server.client("one");
    for n in 0..=limits::PAGE_ITEMS {
        client
            .create_instance(&n.to_string(), &request("m"))
            .await
            .unwrap();
    }
    assert_eq!(
        client.journal().await.unwrap().entries.len(),
        limits::PAGE_ITEMS + 1
    );
    assert_eq!(
        client.instances_page(&[], None).await.unwrap().items.len(),
        limits::PAGE_ITEMS
    );
    assert_eq!(
        client.instances(&[]).await.unwrap().len(),
        limits::PAGE_ITEMS + 1
    );
}

#[tokio::test]
async fn a_create_takes_effect_though_its_client_hangs_up() {
    let server = Server::start("--create-delay 1h");
    let (client, request) = (server.client("one"), request("m"));
    let operator = client.as_operator();
    tokio::select! {
        reply = client.create_instance("key", &request) => panic!("{reply:?}"),
        () = until("it is listed", async || operator.instances(&[]).await.unwrap().len() == 1) => {}
    }
    until("it runs", async || {
        operator.instances(&[]).await.unwrap()[0].state == State::Running
    })
    .await;
}

#[tokio::test]
async fn faults_reach_the_wire() {
    let server = Server::instant();
    let client = server.client("one");
    for effect in [Effect::Throttle { seconds: 7 }, Effect::LoseReply] {
        client
            .add_fault(&Fault::new(effect).times(1))
            .await
            .unwrap();
    }
    let Err(Error::Api(throttled)) = client.account().await else {
        panic!()
    };
    assert_eq!(
        (throttled.code, throttled.retry_after),
        (Code::RateLimited, Some(seconds(7)))
    );
    assert!(matches!(
        client.create_instance("key", &request("m")).await,
        Err(Error::Transport { .. })
    ));
    assert_eq!(client.instances(&[]).await.unwrap().len(), 1);
    let hang = client.add_fault(&Fault::new(Effect::Hang)).await.unwrap();
    assert!(matches!(
        client
            .clone()
            .with_timeout(Duration::from_millis(300))
            .account()
            .await,
        Err(Error::Transport { .. })
    ));
    client.remove_fault(&hang.id).await.unwrap();
    client.account().await.unwrap();
}

#[tokio::test]
async fn an_operator_sees_the_truth_and_a_revoked_token_can_clear_its_fault() {
    let server = Server::start("--boot-time 0s --read-lag 1h --consistency-window 1h");
    let client = server.client("one");
    let id = client
        .create_instance("key", &request("m"))
        .await
        .unwrap()
        .now()
        .unwrap()
        .id;
    client
        .add_fault(&Fault::new(Effect::RevokeToken))
        .await
        .unwrap();
    assert_eq!(code(client.account().await), Code::Unauthorized);
    assert_eq!(client.as_operator().instances(&[]).await.unwrap().len(), 1);
    client.as_operator().stop_instance(&id).await.unwrap();
    client.clear_faults().await.unwrap();
    assert_eq!(code(client.instance(&id).await), Code::NotFound);
    let journal = client.journal().await.unwrap();
    let actors: Vec<_> = journal.entries.iter().map(|entry| entry.actor).collect();
    assert_eq!(
        actors,
        [Actor::Client, Actor::Client, Actor::Operator, Actor::Client]
    );
    assert_eq!(journal.counter(Operation::StopInstance).calls, 0);
    assert_eq!(server.client("two").journal().await.unwrap().entries, []);
}

#[tokio::test]
async fn a_change_to_the_token_file_counts_from_the_next_call() {
    let server = Server::instant();
    assert_eq!(server.client("one").account().await.unwrap().id, "default");
    assert_eq!(
        code(server.client("two").with_account("default").account().await),
        Code::WrongAccount
    );
    let utf16 = "\u{feff}# staff\r\n\r\n  new\tteam # ours\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for (file, account) in [
        (utf16, "team"),
        ("\u{feff}new aaaa".into(), "aaaa"),
        (Vec::from("a b c\nnew bbbb"), "bbbb"),
    ] {
        std::fs::write(&server.token_file, file).unwrap();
        assert_eq!(server.client("new").account().await.unwrap().id, account);
        assert_eq!(
            code(server.client("one").account().await),
            Code::Unauthorized
        );
    }
}

#[tokio::test]
async fn a_bad_request_gets_a_typed_error_that_quotes_no_secret() {
    let server = Server::instant();
    let http = http();
    let to = |method, path: &str| http.request(method, format!("{}{path}", server.url));
    let post = |body: String| {
        to(Method::POST, "/v1/instances")
            .bearer_auth("one")
            .body(body)
    };
    let get = |path| to(Method::GET, path).bearer_auth("one");
    let cases = [
        (post(MARKER.into()), Code::MalformedRequest),
        (post(format!("\"{MARKER}\"")), Code::MalformedRequest),
        (
            post(format!(r#"{{"diskGiB": "{MARKER}"}}"#)),
            Code::MalformedRequest,
        ),
        (
            post(format!(r#"{{"userData": "{MARKER}"}}"#)),
            Code::MalformedRequest,
        ),
        (
            post(format!(r#"{{"{MARKER}": 1}}"#)),
            Code::MalformedRequest,
        ),
        (post("[".repeat(100_000)), Code::MalformedRequest),
        (post(" ".repeat(8 * limits::BODY_BYTES)), Code::TooLarge),
        (get("/v1/instances?tags.a=b"), Code::MalformedRequest),
        (
            get("/v1/instances").header("network", "n"),
            Code::MalformedRequest,
        ),
        (get("/v1/instances?pageSize=0"), Code::InvalidParameter),
        (get("/v1/instances/%ff"), Code::NotFound),
        (get("/v1/machines"), Code::UnknownRoute),
        (
            get("/v1/instances").header("origin", "http://elsewhere.example"),
            Code::CrossSite,
        ),
        (
            get("/v1/instances").header("sec-fetch-site", "same-site"),
            Code::CrossSite,
        ),
        (
            to(Method::GET, "/v1/instances").bearer_auth(MARKER),
            Code::Unauthorized,
        ),
        (to(Method::GET, "/v1/journal"), Code::Unauthorized),
    ];
    for (request, code) in cases {
        let response = request.send().await.unwrap();
        let (status, id) = (
            response.status().as_u16(),
            response.headers()["request-id"].clone(),
        );
        let error: ApiError = response.json().await.unwrap();
        assert_eq!(
            (error.code, status, id.to_str().unwrap()),
            (code, code.status(), &*error.request_id)
        );
        assert!(
            !error.message.contains(MARKER) && !error.message.contains(&error.request_id),
            "{error}"
        );
    }
    server
        .client("one")
        .create_instance("key", &request("m"))
        .await
        .unwrap();
    let listed = get("/v1/instances")
        .send()
        .await
        .unwrap()
        .text()
        .await
        .unwrap();
    assert!(
        listed.contains("addresses") && !listed.contains("userData"),
        "{listed}"
    );
}

#[tokio::test]
async fn a_balancer_listens_on_its_port_and_a_busy_port_is_refused() {
    let server = Server::instant();
    let client = server.client("one");
    let busy = TcpListener::bind("127.0.0.1:0").unwrap();
    let request = CreateLoadBalancer {
        name: "api".into(),
        port: Some(busy.local_addr().unwrap().port()),
        ..Default::default()
    };
    assert_eq!(
        code(client.create_load_balancer("key", &request).await),
        Code::PortInUse
    );
    let made = client
        .create_load_balancer(
            "key",
            &CreateLoadBalancer {
                port: None,
                ..request
            },
        )
        .await
        .unwrap()
        .now()
        .unwrap();
    TcpStream::connect((made.host.as_str(), made.port)).unwrap();
    assert_eq!(
        client.delete_load_balancer(&made.id).await.unwrap().state,
        State::Terminated
    );
    until("its port is free", async || {
        TcpListener::bind((made.host.as_str(), made.port)).is_ok()
    })
    .await;
}

#[tokio::test]
async fn the_unspecified_ipv6_address_serves_ipv4_on_any_host() {
    is_served_on_the_unspecified_ipv6_address("127.0.0.1").await;
}

#[tokio::test]
#[ignore = "needs IPv6 on loopback"]
async fn the_unspecified_ipv6_address_serves_ipv6() {
    is_served_on_the_unspecified_ipv6_address("[::1]").await;
}

async fn is_served_on_the_unspecified_ipv6_address(host: &str) {
    let server = Server::start("--listen [::]:0 --balancer-bind :: --balancer-host cloud.test");
    let (_, port) = server.url.rsplit_once(':').unwrap();

    let client = fakecloud_sdk::Client::new(&format!("http://{host}:{port}")).unwrap();
    let request = CreateLoadBalancer {
        name: "api".into(),
        ..Default::default()
    };
    let made = client
        .with_token("one".into())
        .create_load_balancer(host, &request)
        .await;
    TcpStream::connect(format!("{host}:{}", made.unwrap().now().unwrap().port)).unwrap();
}

#[tokio::test]
async fn a_body_is_read_by_its_byte_order_mark_or_refused() {
    let server = Server::instant();
    let text = "\u{feff}{\"name\": \"caf\u{e9}\"}";
    for (body, reply) in [
        (text.into(), "caf\u{e9}"),
        (
            text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            "caf\u{e9}",
        ),
        (b"{\"name\": \"caf\xe9\"}".to_vec(), "send it as UTF-8"),
    ] {
        let post = http().post(format!("{}/v1/load-balancers", server.url));
        let response = post.bearer_auth("one").body(body).send().await.unwrap();
        let text = response.text().await.unwrap();
        assert!(text.contains(reply), "{text}");
    }
}

#[tokio::test]
async fn sigterm_ends_it_cleanly_and_the_next_run_repeats_no_id() {
    let mut ids = Vec::new();
    for _ in 0..2 {
        let mut server = Server::start("--seed 1");
        ids.push(
            server
                .client("one")
                .create_instance("key", &request("m"))
                .await
                .unwrap()
                .now()
                .unwrap()
                .id,
        );
        kill_process(Pid::from_child(&server.process), Signal::TERM).unwrap();
        assert!(server.process.wait().unwrap().success());
    }
    assert_ne!(ids[0], ids[1]);
}

#[tokio::test]
async fn the_console_is_served_under_a_strict_policy_and_without_a_token() {
    let server = Server::instant();
    let response = http().get(&server.url).send().await.unwrap();
    assert_eq!(
        (response.url().path(), response.status().as_u16()),
        ("/console", 200)
    );
    let policy = response.headers()["content-security-policy"]
        .to_str()
        .unwrap();
    assert!(
        policy.starts_with("default-src 'none'") && policy.contains("frame-ancestors 'none'"),
        "{policy}"
    );
}
