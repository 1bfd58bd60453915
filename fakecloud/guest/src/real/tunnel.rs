//! Where a real API server's connections to Nodes, Pods and Services end. None of them leaves this process.
//!
//! Only a control-plane machine's kubelet answers, and only to forward a port of its static Pods. That is how Cluster
//! API reaches etcd's members.

use std::convert::Infallible;
use std::sync::{Arc, Weak};
use std::time::Duration;

use axum::response::{IntoResponse, Response};
use futures::FutureExt;
use http::{Request, StatusCode};
use hyper::body::Incoming;
use hyper::ext::ReasonPhrase;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::UnixListener;

use crate::api::{handshake, port_forward};
use crate::cluster::{Cluster, Running, SYSTEM_NAMESPACE};
use crate::{etcd, spdy};

const KUBELET_PORT: &str = ":10250";
const NOTHING_THERE: &str = "nothing answers there: the fake cloud runs no containers";

pub async fn serve(listener: UnixListener, cluster: &Weak<Cluster>) {
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Usually the process is out of file descriptors, and an immediate retry would spin.
            tokio::time::sleep(Duration::from_secs(1)).await;
            continue;
        };
        let cluster = cluster.clone();
        tokio::spawn(answer(stream, move |request| connect(&cluster, request)));
    }
}

/// Answers a `CONNECT`.
fn connect(cluster: &Weak<Cluster>, request: Request<Incoming>) -> Option<Response> {
    let node = request
        .uri()
        .authority()?
        .as_str()
        .strip_suffix(KUBELET_PORT)?;
    let cluster = cluster.upgrade()?;
    let machine = cluster.lock().running_as(node)?.clone();
    let tls = machine.member.control_plane.as_ref()?.api_tls.clone();
    tokio::spawn(machine.power.clone().run_until_cancelled_owned(async move {
        let stream = handshake(TokioIo::new(hyper::upgrade::on(request).await.ok()?), tls).await?;
        answer(stream, move |request| {
            forward(cluster.clone(), machine.clone(), request)
        })
        .await
    }));
    Some(StatusCode::OK.into_response())
}

/// The one call of the kubelet's API that is served.
fn forward(
    cluster: Arc<Cluster>,
    machine: Running,
    request: Request<Incoming>,
) -> Option<Response> {
    let pod = request
        .uri()
        .path()
        .strip_prefix(&format!("/portForward/{SYSTEM_NAMESPACE}/"))?;
    machine
        .member
        .kubelet
        .mirror_pods()
        .find(|mirror| mirror["metadata"]["name"] == pod)?;
    let api_port = machine.member.control_plane.as_ref()?.api_port;
    tokio::spawn(machine.power.clone().run_until_cancelled_owned(async move {
        let connection = TokioIo::new(hyper::upgrade::on(request).await.ok()?);
        let connect = |port, pipe| match port == api_port {
            true => Some(cluster.lock().real.as_ref()?.relay(pipe).map(drop).boxed()),
            false => etcd::connect(&cluster, machine.clone(), port, pipe),
        };
        spdy::forward(connection, |port, pipe| {
            connect(port, pipe).ok_or_else(|| port_forward::refusal(port))
        })
        .await;
        Some(())
    }));
    Some(port_forward::accepted())
}

async fn answer(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    handle: impl Fn(Request<Incoming>) -> Option<Response> + Send + 'static,
) -> Option<()> {
    let service = service_fn(move |request| {
        let response = handle(request).unwrap_or_else(|| {
            // Of a refused CONNECT, the API server passes on only the status line.
            let mut refusal = (StatusCode::BAD_REQUEST, NOTHING_THERE).into_response();
            refusal
                .extensions_mut()
                .insert(ReasonPhrase::from_static(NOTHING_THERE.as_bytes()));
            refusal
        });
        std::future::ready(Ok::<_, Infallible>(response))
    });
    let server = auto::Builder::new(TokioExecutor::new());
    server
        .serve_connection_with_upgrades(TokioIo::new(stream), service)
        .await
        .ok()
}
