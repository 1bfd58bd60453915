//! The health and diagnostics endpoints.

use std::{sync::Arc, time::Duration};

use anyhow::anyhow;
use axum::Router;
use axum::http::{HeaderMap, StatusCode, header};
use axum::routing::get;
use axum::serve::Listener;
use futures::FutureExt;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec, UserInfo};
use k8s_openapi::api::authorization::v1::{
    NonResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec,
};
use kube::{Api, Client};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;

use crate::api::MANAGER;
use crate::controller::Context;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// A client that is slower than this only holds a connection open.
const CONNECTION_LIFE: Duration = Duration::from_secs(30);

pub async fn start(ctx: &Arc<Context>, client: &Client) -> anyhow::Result<()> {
    if let Some(listener) = bind("--health-addr", &ctx.flags.health_addr).await? {
        let ctx = ctx.clone();
        // A standby is ready too, or a rolling update would never replace the leader.
        let ready = async move || match super::watches::synced(&ctx).now_or_never() {
            Some(()) => (StatusCode::OK, "ok"),
            None => (
                StatusCode::SERVICE_UNAVAILABLE,
                "the caches are not synced yet",
            ),
        };
        let routes = Router::new()
            .route("/healthz", get("ok"))
            .route("/readyz", get(ready));
        tokio::spawn(serve(listener, routes, None));
    }
    if let Some(listener) = bind("--diagnostics-address", &ctx.flags.diagnostics_address).await? {
        let (ctx, client, is_open) = (ctx.clone(), client.clone(), ctx.flags.insecure_diagnostics);
        let metrics = async move |headers: HeaderMap| {
            if !is_open {
                authorize(client, &headers).await?;
            }
            Ok::<_, StatusCode>(([(header::CONTENT_TYPE, OPEN_METRICS)], ctx.metrics.encode()))
        };
        let routes = Router::new().route("/metrics", get(metrics));
        tokio::spawn(serve(
            listener,
            routes,
            (!is_open).then(self_signed).transpose()?,
        ));
    }
    Ok(())
}

/// Takes addresses as Cluster API's managers do.
async fn bind(flag: &str, address: &str) -> anyhow::Result<Option<TcpListener>> {
    let address = match address {
        "0" | "" => return Ok(None),
        port if port.starts_with(':') => format!("0.0.0.0{port}"),
        address => address.into(),
    };
    let failed = |error| {
        anyhow!(
            "cannot listen on {address}: {error}; give {flag} a free address, or 0 to turn it off"
        )
    };
    TcpListener::bind(&address).await.map(Some).map_err(failed)
}

/// Asks the API server who the caller is, and whether they may get `/metrics`.
async fn authorize(client: Client, headers: &HeaderMap) -> Result<(), StatusCode> {
    let token = headers
        .get(header::AUTHORIZATION)
        .and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    let token = Some(token.ok_or(StatusCode::UNAUTHORIZED)?.into());
    let review = TokenReview {
        spec: TokenReviewSpec {
            token,
            audiences: None,
        },
        ..Default::default()
    };
    let review = Api::all(client.clone())
        .create(&Default::default(), &review)
        .await;
    let status = review.map_err(|_| StatusCode::SERVICE_UNAVAILABLE)?.status;
    let user = status
        .filter(|status| status.authenticated == Some(true))
        .and_then(|status| status.user);
    let user = user.ok_or(StatusCode::UNAUTHORIZED)?;

    let UserInfo {
        username: user,
        uid,
        groups,
        extra,
    } = user;
    let non_resource_attributes = Some(NonResourceAttributes {
        path: Some("/metrics".into()),
        verb: Some("get".into()),
    });
    let spec = SubjectAccessReviewSpec {
        user,
        uid,
        groups,
        extra,
        non_resource_attributes,
        resource_attributes: None,
    };
    let review = SubjectAccessReview {
        spec,
        ..Default::default()
    };
    let review = Api::all(client).create(&Default::default(), &review).await;
    let status = review.map_err(|_| StatusCode::SERVICE_UNAVAILABLE)?.status;
    if status.is_some_and(|status| status.allowed) {
        Ok(())
    } else {
        Err(StatusCode::FORBIDDEN)
    }
}

fn self_signed() -> anyhow::Result<TlsAcceptor> {
    let made = rcgen::generate_simple_self_signed([MANAGER.into()])?;
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let config = config
        .with_safe_default_protocol_versions()?
        .with_no_client_auth();
    Ok(Arc::new(config.with_single_cert(vec![made.cert.into()], made.signing_key.into())?).into())
}

async fn serve(
    mut listener: TcpListener,
    routes: Router,
    tls: Option<TlsAcceptor>,
) -> std::io::Result<()> {
    let Some(tls) = tls else {
        return axum::serve(listener, routes).await;
    };
    loop {
        let (stream, _) = Listener::accept(&mut listener).await;
        let (tls, service) = (tls.clone(), TowerToHyperService::new(routes.clone()));
        tokio::spawn(tokio::time::timeout(CONNECTION_LIFE, async move {
            let stream = TokioIo::new(tls.accept(stream).await.ok()?);
            hyper::server::conn::http1::Builder::new()
                .keep_alive(false)
                .serve_connection(stream, service)
                .await
                .ok()
        }));
    }
}
