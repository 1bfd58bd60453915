//! A small Kubernetes API server. This file has connections, access and routing.

mod budget;
mod discovery;
mod patch;
mod policy;
pub mod port_forward;
mod protobuf;
mod read;
mod scale;
mod schema;
pub mod selector;
mod status;
mod table;
mod validate;
mod write;

use std::collections::HashMap;
use std::convert::Infallible;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::time::Duration;

use axum::body::Body;
use axum::extract::Query;
use axum::response::{IntoResponse, Response};
use futures::FutureExt;
use futures::future::BoxFuture;
use http::{HeaderMap, HeaderName, Method, Request, StatusCode};
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::OwnedSemaphorePermit;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::server::TlsStream;

use self::status::{Status, USE_REAL};
use crate::cluster::ADMINS_GROUP;
use crate::cluster::definitions::Kinds;
use crate::cluster::kinds::{Kind, POD};
use crate::cluster::store::Key;
use crate::pki::User;
use crate::world::{Backend, World};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);
/// Strangers cannot hold on to the balancer's connections.
const ANONYMOUS_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_CONCURRENT_REQUESTS: u32 = 100;
/// There is no RBAC. These groups may do everything, and others nothing.
const ADMINS: [&str; 2] = ["system:masters", ADMINS_GROUP];

/// One connection's way to an API server.
pub struct Link {
    pub backend: Backend,
    pub world: Weak<Mutex<World>>,
    pub slot: OwnedSemaphorePermit,
}

impl Link {
    /// Runs `work` until the machine stops or the balancer drops it.
    ///
    /// It takes a box because each layer of `async` here would set aside room for another copy of the future.
    async fn while_up(&self, work: Pin<Box<impl Future + ?Sized>>) {
        let Backend {
            machine,
            registration,
            ..
        } = &self.backend;
        registration
            .run_until_cancelled(machine.power.run_until_cancelled(work))
            .await;
    }
}

pub async fn handshake<S: AsyncRead + AsyncWrite + Unpin>(
    stream: S,
    tls: Arc<ServerConfig>,
) -> Option<TlsStream<S>> {
    tokio::time::timeout(HANDSHAKE_TIMEOUT, TlsAcceptor::from(tls).accept(stream))
        .await
        .ok()?
        .ok()
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

/// Serves one connection. It is boxed because a port-forward can lead back here.
pub fn serve(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    link: Arc<Link>,
) -> BoxFuture<'static, ()> {
    let stream: Box<dyn Stream> = Box::new(stream);
    let work = match &link.backend.cluster.lock().real {
        Some(real) => real.relay(stream).boxed(),
        None => converse(stream, link.clone()).boxed(),
    };
    Box::pin(async move { link.while_up(work).await })
}

async fn converse(stream: Box<dyn Stream>, link: Arc<Link>) -> Option<()> {
    let tls = link
        .backend
        .machine
        .member
        .control_plane
        .as_ref()?
        .api_tls
        .clone();
    let stream = handshake(stream, tls).await?;
    let user = stream
        .get_ref()
        .1
        .peer_certificates()
        .and_then(|chain| User::of(chain.first()?))
        .map(Arc::new);
    let lifetime = if user.is_some() {
        Duration::MAX
    } else {
        ANONYMOUS_TIMEOUT
    };
    let service = hyper::service::service_fn(move |request| {
        let (link, user) = (link.clone(), user.clone());
        async move { Ok::<_, Infallible>(route(link, user.as_deref(), request).await.into_response()) }
    });
    let mut server = auto::Builder::new(TokioExecutor::new());
    server
        .http2()
        .max_concurrent_streams(MAX_CONCURRENT_REQUESTS);
    tokio::time::timeout(
        lifetime,
        server.serve_connection_with_upgrades(TokioIo::new(stream), service),
    )
    .await
    .ok()?
    .ok()
}

async fn route(
    link: Arc<Link>,
    user: Option<&User>,
    request: Request<Incoming>,
) -> Result<Response, Status> {
    let path = request
        .uri()
        .path()
        .split('/')
        .filter(|part| !part.is_empty());
    let path: Vec<_> = path
        .map(|part| percent_decode_str(part).decode_utf8_lossy().into_owned())
        .collect();
    let path: Vec<_> = path.iter().map(String::as_str).collect();
    let (method, version) = (
        request.method().clone(),
        &link.backend.machine.member.kubelet.version,
    );

    if let (&Method::GET, Some(response)) = (&method, discovery::public(&path, version)) {
        return Ok(response);
    }
    let user = user.ok_or_else(Status::unauthorized)?;
    // Other commands fetch the same documents, and manage without schemas. This one would print a template's error.
    if path.first() == Some(&"openapi")
        && request
            .headers()
            .get("kubectl-command")
            .is_some_and(|it| it == "kubectl explain")
    {
        // Here, kubectl shows only a refusal that is plain text.
        let refusal = format!("this simulated cluster publishes no schemas; {USE_REAL}");
        return Ok((StatusCode::FORBIDDEN, refusal).into_response());
    }
    let call = {
        let kinds = &link.backend.cluster.lock().kinds;
        if method == Method::GET
            && let Some(document) = discovery::document(&path, kinds)
        {
            return Ok(document);
        }
        authorize(user, request.headers())?;
        Call::new(&path, &request, kinds)?
    };
    match (method, call.subresource.as_str()) {
        (method, "portforward") if call.kind == *POD => {
            port_forward::start(link, &call, &method, request)
        }
        (Method::POST, "eviction") if call.kind == *POD => {
            write::evict(&link, &call, Body::new(request.into_body())).await
        }
        (method, "scale") if call.kind.has_scale() => {
            scale::handle(&link, &call, &method, Body::new(request.into_body())).await
        }
        (_, other) if !(other.is_empty() || other == "status" && call.kind.has_status) => {
            Err(Status::no_such_path())
        }
        (Method::GET, _) => read::handle(&link.backend.cluster, &call),
        (method, _) => write::handle(&link, &call, &method, Body::new(request.into_body())).await,
    }
}

/// Lets in administrators, unless they act as somebody who is not one.
fn authorize(user: &User, headers: &HeaderMap) -> Result<(), Status> {
    let check = |name: &str, is_admin: bool| {
        let admins = ADMINS.join(" or ");
        is_admin.then_some(()).ok_or_else(|| {
            Status::forbidden(format!(
                "user {name:?} is not in {admins}, and this simulated cluster has no RBAC; {USE_REAL}"
            ))
        })
    };
    check(
        &user.name,
        user.groups
            .iter()
            .any(|group| ADMINS.contains(&group.as_str())),
    )?;
    if !headers
        .keys()
        .any(|name| name.as_str().starts_with("impersonate-"))
    {
        return Ok(());
    }
    let name = headers
        .get("impersonate-user")
        .ok_or_else(|| Status::bad_request("to impersonate, name a user"))?;
    let mut groups = headers.get_all("impersonate-group").iter();
    check(
        &String::from_utf8_lossy(name.as_bytes()),
        groups.any(|group| ADMINS.iter().any(|admins| group == admins)),
    )
}

/// A request for objects. Parts that its path leaves out are empty.
struct Call {
    kind: Kind,
    namespace: String,
    name: String,
    subresource: String,
    query: HashMap<String, String>,
    headers: HeaderMap,
}

impl Call {
    fn new(path: &[&str], request: &Request<Incoming>, kinds: &Kinds) -> Result<Self, Status> {
        let (group, version, rest) = match path {
            ["api", version, rest @ ..] => ("", *version, rest),
            ["apis", group, version, rest @ ..] => (*group, *version, rest),
            _ => return Err(Status::no_such_path()),
        };
        let (namespace, rest) = match rest {
            ["namespaces", namespace, rest @ ..] if !matches!(rest, [] | ["status"]) => {
                (*namespace, rest)
            }
            _ => ("", rest),
        };
        let part = |index: usize| rest.get(index).copied().unwrap_or_default();
        let kind = kinds.find(group, version, part(0));
        let kind = kind.filter(|kind| rest.len() <= 3 && (kind.namespaced || namespace.is_empty()));
        Ok(Self {
            kind: kind.ok_or_else(Status::no_such_path)?.clone(),
            namespace: namespace.into(),
            name: part(1).into(),
            subresource: part(2).into(),
            query: Query::try_from_uri(request.uri())
                .map_err(|error| Status::bad_request(error.body_text()))?
                .0,
            headers: request.headers().clone(),
        })
    }

    fn key(&self) -> Key {
        Key::new(&self.kind, &self.namespace, &self.name)
    }

    fn not_found(&self) -> Status {
        Status::not_found(&self.kind, &self.name)
    }

    fn parameter(&self, name: &str) -> &str {
        self.query.get(name).map_or("", String::as_str)
    }

    fn flag(&self, name: &str) -> bool {
        matches!(self.parameter(name), "true" | "True" | "1")
    }

    fn header(&self, name: HeaderName) -> &str {
        self.headers
            .get(name)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default()
    }
}
