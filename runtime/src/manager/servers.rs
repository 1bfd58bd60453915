//! The health and diagnostics endpoints, and how any endpoint is served.

use std::convert::Infallible;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use axum::Router;
use axum::routing::get;
use axum::serve::Listener;
use http::{HeaderMap, StatusCode, header};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::server::WantsServerCert;
use tokio_rustls::rustls::{self, ConfigBuilder, ServerConfig};
use tokio_util::either::Either;

use super::flags::TlsVersion;
use super::reviews::Reviews;
use crate::metrics::Metrics;
use crate::store::Sight;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// A client that is slower than this only holds a connection open.
const CONNECTION_LIFE: Duration = Duration::from_secs(30);
/// Lists are retried every few seconds. If none has worked for this long, a restart may help, and
/// it gives the Lease to a manager that can see.
const LONGEST_BLINDNESS: Duration = Duration::from_secs(60);

pub fn health_routes(sights: Vec<Arc<Sight>>) -> Router {
    let sights = Arc::new(sights);
    let alive = {
        let sights = sights.clone();
        async move || check_sight(&sights)
    };
    // A standby is ready too, or a rolling update would never replace the leader.
    let ready = async move || {
        if !sights.iter().all(|sight| sight.is_synced()) {
            return Err((
                StatusCode::SERVICE_UNAVAILABLE,
                "the caches are not synced yet".into(),
            ));
        }
        check_sight(&sights)
    };
    Router::new()
        .route("/healthz", get(alive))
        .route("/readyz", get(ready))
}

fn check_sight(sights: &[Arc<Sight>]) -> Result<&'static str, (StatusCode, String)> {
    match sights
        .iter()
        .find(|sight| sight.blind_for() > LONGEST_BLINDNESS)
    {
        None => Ok("ok"),
        Some(sight) => {
            let message = format!("cannot list the kind {}; see the log", sight.kind);
            Err((StatusCode::SERVICE_UNAVAILABLE, message))
        }
    }
}

/// Without `reviews`, anyone may read the metrics.
pub fn metrics_routes(metrics: Arc<Metrics>, reviews: Option<Arc<Reviews>>) -> Router {
    let respond = async move |headers: HeaderMap| {
        if let Some(reviews) = &reviews {
            let status = match bearer_token(&headers) {
                Some(token) => reviews.judge(token).await,
                None => StatusCode::UNAUTHORIZED,
            };
            if !status.is_success() {
                return Err(status);
            }
        }
        match metrics.encode() {
            Ok(text) => Ok(([(header::CONTENT_TYPE, OPEN_METRICS)], text)),
            Err(_) => Err(StatusCode::INTERNAL_SERVER_ERROR),
        }
    };
    Router::new().route("/metrics", get(respond))
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    headers
        .get(header::AUTHORIZATION)?
        .to_str()
        .ok()?
        .strip_prefix("Bearer ")
}

/// Takes addresses as Cluster API's managers do. `None` means that the server is turned off.
pub async fn bind(flag: &str, address: &str) -> Result<Option<TcpListener>> {
    if address.is_empty() || address == "0" {
        return Ok(None);
    }
    let bound = match address.strip_prefix(':').and_then(|port| port.parse().ok()) {
        Some(port) => bind_every_address(port).await,
        None => TcpListener::bind(address).await,
    };
    bound.map(Some).map_err(|error| {
        anyhow!(
            "cannot listen on {address}: {error}; give {flag} a free address, or 0 to turn it off"
        )
    })
}

/// The kubelet probes the Pod's own address, which may be of either family.
async fn bind_every_address(port: u16) -> std::io::Result<TcpListener> {
    let Ok(socket) = TcpSocket::new_v6() else {
        return TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await;
    };
    socket2::SockRef::from(&socket).set_only_v6(false)?;
    socket.set_reuseaddr(true)?;
    socket.bind((Ipv6Addr::UNSPECIFIED, port).into())?;
    socket.listen(128)
}

pub fn self_signed(name: &str, oldest: TlsVersion) -> Result<TlsAcceptor> {
    let made = rcgen::generate_simple_self_signed([name.into()])?;
    let config = tls(oldest)?.with_single_cert(vec![made.cert.into()], made.signing_key.into())?;
    Ok(Arc::new(config).into())
}

pub fn tls(oldest: TlsVersion) -> Result<ConfigBuilder<ServerConfig, WantsServerCert>> {
    let versions = match oldest {
        TlsVersion::Tls10 | TlsVersion::Tls11 | TlsVersion::Tls12 => rustls::DEFAULT_VERSIONS,
        TlsVersion::Tls13 => &[&rustls::version::TLS13],
    };
    let builder = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    Ok(builder
        .with_protocol_versions(versions)?
        .with_no_client_auth())
}

pub async fn serve(
    mut listener: TcpListener,
    routes: Router,
    tls: Option<TlsAcceptor>,
) -> Infallible {
    loop {
        let (stream, _) = Listener::accept(&mut listener).await;
        let connection = serve_one(stream, routes.clone(), tls.clone());
        tokio::spawn(tokio::time::timeout(CONNECTION_LIFE, connection));
    }
}

async fn serve_one(stream: TcpStream, routes: Router, tls: Option<TlsAcceptor>) -> Result<()> {
    let stream = match tls {
        Some(tls) => Either::Left(tls.accept(stream).await?),
        None => Either::Right(stream),
    };
    hyper::server::conn::http1::Builder::new()
        .keep_alive(false)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes))
        .await?;
    Ok(())
}
