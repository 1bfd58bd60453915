use std::io::ErrorKind;

use tokio::io::AsyncReadExt;

use crate::fixture::{NODES, Site, eventually, guests, in_time};

#[tokio::test]
async fn a_balancer_answers_only_while_a_registered_control_plane_instance_runs() {
    let site = Site::empty();
    site.boot("cp-1", site.sample.init());
    assert!(!site.answers().await);
    site.assert_last_words("cp-1", "not registered with load balancer lb-1");

    site.guests.register("lb-1", "cp-1");
    assert!(site.answers().await);
    site.boot_registered("worker", &site.sample.join_worker());
    site.boot_registered("plain", "");
    site.boot("cp-2", site.sample.join_control_plane());

    site.guests.stop("cp-1");
    assert!(!site.answers().await);
    site.guests.start("cp-1");
    assert!(site.answers().await);
    site.guests.deregister("lb-1", "cp-1");
    assert!(!site.answers().await);
    site.guests.register("lb-1", "cp-2");
    assert!(site.answers().await);
    site.guests.end("cp-2");
    assert!(!site.answers().await);
}

#[tokio::test]
async fn open_connections_end_with_their_backend() {
    let causes: [fn(&Site); 3] = [
        |site| site.guests.stop("cp-1"),
        |site| site.guests.deregister("lb-1", "cp-1"),
        |site| site.guests.close_balancer("lb-1"),
    ];
    for cause in causes {
        let site = Site::with(1, 0);
        let (status, mut watch) = site.raw(&format!("GET {NODES}?watch=true"), "").await;
        assert!(status.contains("200"));
        cause(&site);
        let end = in_time(watch.read_to_end(&mut Vec::new())).await;
        assert_eq!(end.unwrap_err().kind(), ErrorKind::UnexpectedEof);
    }
}

#[tokio::test]
async fn a_port_is_taken_until_its_balancer_closes() {
    let guests = guests();
    let port = guests.open_balancer("first", 0).unwrap();
    assert_eq!(
        guests.open_balancer("second", port).unwrap_err().kind(),
        ErrorKind::AddrInUse
    );
    guests.close_balancer("first");
    // A child that another test is just starting holds a copy of the socket until it executes.
    eventually(async || guests.open_balancer("second", port).is_ok()).await;
}

#[tokio::test]
async fn an_endpoint_that_is_no_balancer_is_neither_served_nor_dialled() {
    let site = Site::empty();
    let other = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    other.set_nonblocking(true).unwrap();
    let (ours, theirs) = (
        format!("127.0.0.1:{}", site.port),
        other.local_addr().unwrap().to_string(),
    );
    for (id, data) in [
        ("cp-1", site.sample.init()),
        ("worker", site.sample.join_worker()),
    ] {
        site.boot_registered(id, &data.replace(&ours, &theirs));
        site.assert_last_words(
            id,
            &format!("{theirs} is not the address of a load balancer"),
        );
    }
    assert!(!site.answers().await);
    assert_eq!(other.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[tokio::test]
async fn two_clusters_in_one_cloud_share_nothing() {
    let first = Site::with(1, 1);
    let second = first.neighbour();
    assert_eq!(first.names(NODES).await, ["cp-1", "worker-1"]);
    assert_eq!(second.names(NODES).await, ["other"]);
}
