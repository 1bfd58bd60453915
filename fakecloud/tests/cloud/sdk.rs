//! The SDK's client, against servers that are not the cloud.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::SystemTime;

use bytes::Bytes;
use fakecloud_sdk::{Client, Code, CreateInstance, Error, limits};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use serde_json::json;
use tokio::net::TcpListener;

use crate::fixtures::{Server, request, seconds};

/// Answers each request, given with its number from 0, and returns its own address.
async fn serve(
    answer: impl Fn(usize, Request<Incoming>) -> Response<String> + Send + Sync + 'static,
) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let count = AtomicUsize::new(0);
    let answer = Arc::new(move |request| answer(count.fetch_add(1, Ordering::Relaxed), request));
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let answer = answer.clone();
            let service = service_fn(move |request| {
                let response = answer(request).map(Full::<Bytes>::from);
                async { Ok::<_, Infallible>(response) }
            });
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        }
    });
    address
}

async fn client_of(answer: impl Fn(usize) -> Response<String> + Send + Sync + 'static) -> Client {
    let address = serve(move |number, _| answer(number)).await;
    Client::new(&format!("http://{address}")).unwrap()
}

async fn proxy_error(status: u16, retry_after: &str) -> Error {
    let retry_after = retry_after.to_owned();
    let client = client_of(move |_| {
        let response = Response::builder()
            .status(status)
            .header("retry-after", &retry_after);
        response.body("<html>Slow down</html>".into()).unwrap()
    });
    client.await.account().await.unwrap_err()
}

#[tokio::test]
async fn a_proxy_may_ask_the_client_to_wait_and_may_say_nothing_else() {
    let hour = seconds(limits::RETRY_AFTER_SECONDS);
    let tomorrow = httpdate::fmt_http_date(SystemTime::now() + 24 * hour);
    for (status, header, code, wait) in [
        (429, "7", Code::RateLimited, Some(seconds(7))),
        (429, "soon", Code::RateLimited, None),
        (429, "18446744073709551615", Code::RateLimited, Some(hour)),
        (429, &tomorrow, Code::RateLimited, Some(hour)),
        (
            429,
            "Sun, 06 Nov 1994 08:49:37 GMT",
            Code::RateLimited,
            Some(seconds(0)),
        ),
        (503, "7", Code::Unavailable, Some(seconds(7))),
    ] {
        let Error::Api(error) = proxy_error(status, header).await else {
            panic!("{status} {header}")
        };
        assert_eq!((error.code, error.retry_after), (code, wait), "{header}");
    }
    for (status, header) in [(404, "7"), (401, "7"), (502, "")] {
        assert!(matches!(
            proxy_error(status, header).await,
            Error::Transport { .. }
        ));
    }
}

#[tokio::test]
async fn pages_that_go_round_or_never_end_are_an_error() {
    let page = |next: usize| {
        Response::new(json!({"items": [], "nextPageToken": next.to_string()}).to_string())
    };
    for round in [1, 3] {
        let client = client_of(move |number| {
            assert!(number <= round, "a page was fetched twice");
            page(number % round)
        });
        let error = client.await.instances(&[]).await.unwrap_err();
        assert!(error.to_string().contains("already read"), "{error}");
    }
    let error = client_of(page).await.load_balancers(&[]).await.unwrap_err();
    assert!(
        error.to_string().contains("more than 10000 pages"),
        "{error}"
    );

    let entry = json!({"sequence": 1, "timeMs": 0, "actor": "client", "operation": "register", "outcome": "ok", "changed": false});
    let stuck = json!({"entries": [entry], "lastSequence": 2, "dropped": 0, "counters": {}});
    let client = client_of(move |_| Response::new(stuck.to_string())).await;
    let error = client.journal().await.unwrap_err();
    assert!(error.to_string().contains("already read"), "{error}");
}

#[tokio::test]
async fn an_oversized_reply_is_refused_and_the_cloud_sends_none() {
    let client = client_of(|_| Response::new(" ".repeat(limits::REPLY_BYTES + 1))).await;
    let error = client.account().await.unwrap_err();
    assert!(error.to_string().contains("larger than 16 MiB"), "{error}");

    // The first page ends early, long before that limit.
    let value = "\u{1F600}".repeat(limits::TAG_VALUE_CHARS);
    let heavy = CreateInstance {
        tags: (0..limits::TAGS)
            .map(|key| (key.to_string(), value.clone()))
            .collect(),
        ..request("m")
    };
    let server = Server::instant();
    let client = server.client("one");
    for key in 0..7 {
        client
            .create_instance(&key.to_string(), &heavy)
            .await
            .unwrap();
    }
    let first = client.instances_page(&[], None).await.unwrap();
    let rest = client
        .instances_page(&[], first.next_page_token.as_deref())
        .await
        .unwrap();
    assert_eq!((first.items.len(), rest.items.len()), (6, 1));
}

#[tokio::test]
async fn requests_name_their_sender() {
    let address = serve(|_, request| {
        let agent = request.headers()["user-agent"].to_str().unwrap();
        Response::new(
            json!({"id": agent, "consistencyWindowMs": 0, "instanceQuota": 0}).to_string(),
        )
    });
    let client = Client::new(&format!("http://{}", address.await)).unwrap();
    assert!(
        client
            .account()
            .await
            .unwrap()
            .id
            .starts_with("fakecloud-sdk/")
    );
    let named = client.with_user_agent("mine/1.0");
    assert_eq!(named.account().await.unwrap().id, "mine/1.0");
}

#[tokio::test]
async fn what_an_endpoint_holds_beside_its_address_is_never_shown() {
    let address = serve(|_, _| Response::new("not JSON".into())).await;
    for endpoint in [
        format!("http://hidden@{address}"),
        format!("http://hidden:hidden@{address}"),
        format!("http://:hidden@{address}"),
        format!("hidden:hidden@{address}"),
        format!("http://{address}/?key=hidden"),
    ] {
        let shown = match Client::new(&endpoint) {
            Ok(client) => {
                let error = client.health().await.unwrap_err();
                assert!(error.to_string().contains(&address), "{error}");
                format!("{client:?} {error} {error:?}")
            }
            Err(error) => format!("{error} {error:?}"),
        };
        assert!(!shown.contains("hidden"), "{shown}");
    }
}
