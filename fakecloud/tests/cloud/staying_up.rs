//! The cloud keeps serving, whatever becomes of its log and its file descriptors.

use std::net::TcpStream;
use std::process::{Command, Stdio};

use fakecloud_sdk::{Code, CreateLoadBalancer, Error, LoadBalancer};

use crate::fixtures::{Server, fakecloud, until};

/// Under these arguments of `ulimit`, and with nobody to read its log.
fn limited(limits: &str) -> Server {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("ulimit {limits} && exec \"$@\""), "sh"]);
    shell.arg(fakecloud().get_program()).stderr(Stdio::piped());
    let mut server = Server::start_with(shell, "");
    drop(server.process.stderr.take());
    server
}

/// On a connection of its own.
async fn open_balancer(server: &Server, key: usize) -> Result<LoadBalancer, Error> {
    let request = CreateLoadBalancer {
        name: "api".into(),
        ..Default::default()
    };
    let (client, key) = (server.client("one"), key.to_string());
    let created = client.create_load_balancer(&key, &request).await?;
    Ok(created.now().unwrap())
}

#[tokio::test]
async fn a_log_that_is_closed_or_never_read_stops_nothing() {
    for closed in [true, false] {
        let mut command = fakecloud();
        command.stderr(Stdio::piped());
        let mut server = Server::start_with(command, "");
        if closed {
            drop(server.process.stderr.take());
        }
        // Each bad line is logged, which is more than a pipe holds.
        std::fs::write(&server.token_file, "a b c\n".repeat(2000) + "new").unwrap();
        assert_eq!(server.client("new").account().await.unwrap().id, "default");
    }
}

#[tokio::test]
async fn a_low_soft_limit_on_open_files_is_raised() {
    let server = limited("-Sn 40");
    for key in 0..50 {
        open_balancer(&server, key).await.unwrap();
    }
}

#[tokio::test]
async fn at_the_hard_limit_only_the_create_is_refused() {
    let server = limited("-n 64");
    let mut balancers = Vec::new();
    let refusal = loop {
        match open_balancer(&server, balancers.len()).await {
            Ok(balancer) => balancers.push(balancer),
            Err(error) => break error,
        }
    };
    assert_eq!(refusal.code(), Some(Code::QuotaExceeded), "{refusal}");
    assert!(refusal.to_string().contains("ulimit"), "{refusal}");

    let clients: Vec<_> = (0..8).map(|_| server.client("one")).collect();
    for client in &clients {
        assert_eq!(
            client.load_balancers(&[]).await.unwrap().len(),
            balancers.len()
        );
    }
    for balancer in &balancers[..2] {
        clients[0].delete_load_balancer(&balancer.id).await.unwrap();
    }
    drop(clients);
    until("there is room again", async || {
        open_balancer(&server, balancers.len()).await.is_ok()
    })
    .await;
}

#[tokio::test]
async fn the_port_stays_open_after_accepts_have_failed() {
    let server = limited("-n 32");
    let first = server.client("one");
    first.account().await.unwrap();
    let address = server.url.trim_start_matches("http://");
    let idle: Vec<_> = (0..40)
        .map(|_| TcpStream::connect(address).unwrap())
        .collect();
    // With no descriptor left, a balancer cannot even be opened. By then an accept has failed too.
    let request = CreateLoadBalancer {
        name: "api".into(),
        ..Default::default()
    };
    until("the descriptors run out", async || {
        let key = rand::random::<u64>().to_string();
        let made = first.create_load_balancer(&key, &request).await;
        made.is_err_and(|error| error.code() == Some(Code::Unavailable))
    })
    .await;
    drop(idle);
    server.client("one").account().await.unwrap();
}
