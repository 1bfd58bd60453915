//! Port-forwards. They reach only the simulated etcd and API server, through pipes inside the process.

use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use futures::future::BoxFuture;
use http::header::{CONNECTION, UPGRADE};
use http::{Method, Request, StatusCode};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use tokio::io::DuplexStream;

use super::{Call, Link, Status};
use crate::world::Backend;
use crate::{etcd, spdy};

const SPDY: &str = "SPDY/3.1";

pub(super) fn start(
    link: Arc<Link>,
    call: &Call,
    method: &Method,
    request: Request<Incoming>,
) -> Result<Response, Status> {
    let pod = link
        .backend
        .cluster
        .lock()
        .store
        .get(&call.key())
        .ok_or_else(|| call.not_found())?;
    // Clients try a WebSocket first, and take this as their cue to fall back.
    if method != Method::POST || !call.header(UPGRADE).eq_ignore_ascii_case(SPDY) {
        return Err(Status::bad_request(format!(
            "a port-forward must be a POST that upgrades to {SPDY}"
        )));
    }
    let node = pod["spec"]["nodeName"]
        .as_str()
        .unwrap_or_default()
        .to_owned();
    if link.backend.cluster.lock().running_as(&node).is_none() {
        return Err(Status::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "ServiceUnavailable",
            "the Pod's Node is not running",
        ));
    }
    // Static Pods share their machine's network, so each of them leads to both servers.
    let on_host = pod["spec"]["hostNetwork"] == true;
    tokio::spawn(async move {
        let Ok(connection) = hyper::upgrade::on(request).await else {
            return;
        };
        let connect = |port, pipe| {
            let server = on_host.then(|| connect(&link, &node, port, pipe)).flatten();
            server.ok_or_else(|| refusal(port))
        };
        link.while_up(Box::pin(spdy::forward(TokioIo::new(connection), connect)))
            .await;
    });
    Ok(accepted())
}

pub fn accepted() -> Response {
    let headers = [(CONNECTION, "Upgrade"), (UPGRADE, SPDY)];
    let protocol = [("x-stream-protocol-version", "portforward.k8s.io")];
    (StatusCode::SWITCHING_PROTOCOLS, headers, protocol).into_response()
}

pub fn refusal(port: u16) -> String {
    format!("connection refused: nothing is simulated on port {port} of this Pod")
}

fn connect(
    link: &Link,
    node: &str,
    port: u16,
    pipe: DuplexStream,
) -> Option<BoxFuture<'static, ()>> {
    let Backend {
        cluster,
        registration,
        endpoint,
        ..
    } = &link.backend;
    let machine = cluster.lock().running_as(node)?.clone();
    let slot = link.slot.semaphore().clone().try_acquire_owned().ok()?;
    if port == machine.member.control_plane.as_ref()?.api_port {
        let backend = Backend {
            cluster: cluster.clone(),
            machine,
            registration: registration.clone(),
            endpoint: endpoint.clone(),
        };
        return Some(super::serve(
            pipe,
            Arc::new(Link {
                backend,
                world: link.world.clone(),
                slot,
            }),
        ));
    }
    let server = etcd::connect(cluster, machine, port, pipe)?;
    Some(Box::pin(async move {
        server.await;
        drop(slot);
    }))
}
