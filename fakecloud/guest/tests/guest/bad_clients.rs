use fakecloud_guest::spdy::{Frame, FrameReader, FrameWriter};
use futures::{SinkExt, StreamExt};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_util::codec::{FramedRead, FramedWrite};

use crate::fixture::{MAPS, NODES, Raw, SYSTEM_PODS, Site, client, eventually, in_time, send};

fn big_map(name: &str, fill: char) -> Value {
    json!({"metadata": {"name": name}, "data": {"k": fill.to_string().repeat(900_000)}})
}

async fn port_forward(site: &Site) -> Raw {
    let upgrade = "connection: Upgrade\r\nupgrade: SPDY/3.1\r\n";
    let (status, connection) = site
        .raw(
            &format!("POST {SYSTEM_PODS}/etcd-cp-1/portforward"),
            upgrade,
        )
        .await;
    assert!(status.contains("101"), "{status}");
    connection
}

fn open(stream: u32, kind: &str, port: u16, request: u32) -> Frame {
    let headers = [
        ("streamtype", kind.into()),
        ("port", port.to_string()),
        ("requestid", request.to_string()),
    ];
    Frame::Open {
        stream,
        headers: headers
            .into_iter()
            .map(|(name, value)| (name.to_owned(), value))
            .collect(),
    }
}

#[tokio::test]
async fn only_this_clusters_administrators_get_in() {
    let site = Site::with(1, 0);
    let sample = &site.sample;
    let nodes = |user: Option<&_>| client(&sample.ca, user).get(site.url(NODES));
    assert_eq!(send(nodes(None)).await["reason"], "Unauthorized");
    assert_eq!(
        send(nodes(Some(
            &sample.ca.client("someone", "developers").unwrap()
        )))
        .await["reason"],
        "Forbidden"
    );
    nodes(Some(&site.neighbour().sample.admin))
        .send()
        .await
        .unwrap_err();
    nodes(Some(&sample.etcd_client)).send().await.unwrap_err();
    assert_eq!(site.names(NODES).await, ["cp-1"]);
}

#[tokio::test]
async fn a_watcher_that_does_not_read_delays_nobody_and_is_told_to_list_again() {
    const WRITES: usize = 24;
    let site = Site::with(1, 0);
    site.send(Method::POST, MAPS, &big_map("a", 'a')).await;
    let (_, mut stalled) = site
        .raw(&format!("GET {MAPS}?watch=true"), "connection: close\r\n")
        .await;
    for fill in ['b', 'c'].into_iter().cycle().take(WRITES) {
        assert_eq!(
            site.send(Method::PUT, &format!("{MAPS}/a"), &big_map("a", fill))
                .await["kind"],
            "ConfigMap"
        );
    }
    let mut received = String::new();
    in_time(stalled.read_to_string(&mut received))
        .await
        .unwrap();
    assert!(
        received.matches("MODIFIED").count() < WRITES / 2,
        "the server kept the backlog"
    );
    assert!(received.contains(r#""reason":"Expired""#));
}

#[tokio::test]
async fn a_full_cluster_refuses_to_grow_and_others_go_on() {
    let site = Site::with(1, 0);
    for number in 0..18 {
        assert_eq!(
            site.send(Method::POST, MAPS, &big_map(&format!("m{number}"), 'a'))
                .await["kind"],
            "ConfigMap"
        );
    }
    let more = big_map("more", 'a');
    assert_eq!(
        site.send(Method::POST, MAPS, &more).await["reason"],
        "Forbidden"
    );
    assert_eq!(
        site.neighbour().send(Method::POST, MAPS, &more).await["kind"],
        "ConfigMap"
    );
    site.send(Method::DELETE, &format!("{MAPS}/m0"), &json!({}))
        .await;
    assert_eq!(
        site.send(Method::POST, MAPS, &more).await["kind"],
        "ConfigMap"
    );
}

#[tokio::test]
async fn bodies_and_patches_that_would_grow_without_bound_are_refused() {
    let site = Site::with(1, 0);
    let node = format!("{NODES}/cp-1");
    let before = site.get(&node).await;
    let doubling: Value = (0..40)
        .map(|n| json!({"op": "copy", "from": "/spec", "path": format!("/spec/{n}")}))
        .collect();
    let wrap = [
        json!({"op": "add", "path": "/outer", "value": {}}),
        json!({"op": "move", "from": "/spec", "path": "/outer/inner"}),
        json!({"op": "move", "from": "/outer", "path": "/spec"}),
    ];
    let deepening: Value = wrap.into_iter().cycle().take(900).collect();
    let one_byte_over = json!("x".repeat((1 << 20) - 1));
    for patch in [doubling, deepening, one_byte_over] {
        assert_eq!(
            site.patch("json", &node, &patch).await["reason"],
            "RequestEntityTooLarge"
        );
    }
    assert_eq!(site.get(&node).await, before);
}

#[tokio::test]
async fn connections_past_the_limit_are_closed_and_other_clusters_go_on() {
    let site = Site::with(1, 0);
    let mut idle = Vec::new();
    while site.answers().await {
        assert!(idle.len() < 400, "there is no limit");
        for _ in 0..64 {
            idle.push(TcpStream::connect(("127.0.0.1", site.port)).await.unwrap());
        }
    }
    assert!(site.neighbour().answers().await);
    drop(idle);
    eventually(async || site.answers().await).await;
}

#[tokio::test]
async fn garbage_closes_a_port_forward_and_nothing_else() {
    let site = Site::with(1, 0);
    let garbage: [&[u8]; 4] = [
        b"GET / HTTP/1.1\r\n\r\n",
        b"\x80\x02\x00\x01\x00\x00\x00\x00",
        b"\x00\x00\x00\x01\x00\xff\xff\xff",
        b"\x80\x03\x00\x01\x00\x00\x00\x0e\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00junk",
    ];
    for bytes in garbage {
        let mut connection = port_forward(&site).await;
        connection.write_all(bytes).await.unwrap();
        let mut reply = Vec::new();
        let _ = in_time(connection.read_to_end(&mut reply)).await;
        assert_eq!(reply, b"");
    }
    assert_eq!(site.names(NODES).await, ["cp-1"]);
}

#[tokio::test]
async fn bad_streams_end_and_the_port_forward_goes_on() {
    let site = Site::with(1, 0);
    let (reader, writer) = tokio::io::split(port_forward(&site).await);
    let (mut reader, mut writer) = (
        FramedRead::new(reader, FrameReader::default()),
        FramedWrite::new(writer, FrameWriter::default()),
    );
    let mut exchange = async |frames: Vec<Frame>, last: Frame| {
        for frame in frames {
            writer.send(frame).await.unwrap();
        }
        let mut before = Vec::new();
        loop {
            match in_time(reader.next()).await.unwrap().unwrap() {
                frame if frame == last => return format!("{before:?}"),
                frame => before.push(frame),
            }
        }
    };
    let end = |stream| Frame::Data {
        stream,
        data: "".into(),
        last: true,
    };

    // The balancer's port is open on the host. A port-forward must not lead there.
    let replies = exchange(
        vec![
            open(1, "error", site.port, 0),
            open(3, "data", site.port, 0),
        ],
        end(3),
    )
    .await;
    assert!(replies.contains("connection refused"), "{replies}");

    let not_tls = Frame::Data {
        stream: 7,
        data: "this is not TLS".into(),
        last: false,
    };
    exchange(
        vec![open(5, "error", 2379, 1), open(7, "data", 2379, 1), not_tls],
        end(7),
    )
    .await;
    exchange(vec![open(9, "data", 2379, 2)], Frame::Reset { stream: 9 }).await;

    let flood = (10..=100)
        .map(|n| open(2 * n + 1, "error", 2379, n))
        .collect();
    let replies = exchange(flood, Frame::Reset { stream: 201 }).await;
    assert_eq!(replies.matches("Accept").count(), 64);
    exchange(vec![Frame::Ping(1)], Frame::Ping(1)).await;
}
