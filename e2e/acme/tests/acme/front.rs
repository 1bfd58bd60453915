//! A plain HTTP server in front of the cloud or the API server, as a company's proxy would be. A
//! test can have it answer some requests itself, and make its connections go silent.

use std::future::pending;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use http::{Method, Request, Response, header};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use reqwest::Body;
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use crate::scene::*;

#[derive(Clone, Debug)]
pub struct Seen {
    pub at: Instant,
    pub method: Method,
    /// With its query.
    pub path: String,
    pub user_agent: String,
}

pub enum Answer {
    Forward,
    /// Forwards it, and answers 200 with an edit of the reply's JSON.
    Edit(fn(&mut Value)),
    /// A page of HTML, with Retry-After.
    TooManyRequests {
        seconds: u64,
    },
    Never,
}

type Rule = Box<dyn FnMut(&Seen) -> Answer + Send>;

struct Shared {
    upstream: String,
    client: reqwest::Client,
    rule: Mutex<Rule>,
    seen: Mutex<Vec<Seen>>,
    silence: Notify,
}

pub struct Front {
    pub url: String,
    shared: Arc<Shared>,
    _server: AbortOnDropHandle<()>,
}

impl Front {
    pub async fn of(upstream: &str) -> Result<Self> {
        let client = reqwest::Client::builder()
            .no_proxy()
            .http1_only()
            .tls_danger_accept_invalid_certs(true);
        let shared = Arc::new(Shared {
            upstream: upstream.trim_end_matches('/').into(),
            client: client.build()?,
            rule: Mutex::new(Box::new(|_| Answer::Forward)),
            seen: Mutex::default(),
            silence: Notify::new(),
        });
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}", listener.local_addr()?);
        let server = AbortOnDropHandle::new(tokio::spawn(serve(listener, shared.clone())));
        Ok(Self {
            url,
            shared,
            _server: server,
        })
    }

    pub async fn of_api_server() -> Result<Self> {
        Self::of(&api_server_url().await?).await
    }

    /// The manager's own kubeconfig, but through this front.
    pub async fn kubeconfig(&self) -> Result<PathBuf> {
        kubeconfig_for(&self.url).await
    }

    pub fn answer(&self, rule: impl FnMut(&Seen) -> Answer + Send + 'static) {
        *self.shared.rule.lock() = Box::new(rule);
    }

    /// Gives this answer to the next request that matches, and forwards all others.
    pub fn answer_once(&self, matches: impl Fn(&Seen) -> bool + Send + 'static, answer: Answer) {
        let mut answer = Some(answer);
        self.answer(move |seen| answer.take_if(|_| matches(seen)).unwrap_or(Answer::Forward));
    }

    /// Every open connection stays open, and carries nothing more. New ones work.
    pub fn silence_connections(&self) {
        self.shared.silence.notify_waiters();
    }

    pub fn seen(&self, matches: impl Fn(&Seen) -> bool) -> Vec<Seen> {
        self.shared
            .seen
            .lock()
            .iter()
            .filter(|seen| matches(seen))
            .cloned()
            .collect()
    }

    pub async fn until_seen(
        &self,
        count: usize,
        matches: impl Fn(&Seen) -> bool,
    ) -> Result<Vec<Seen>> {
        wait_for("the requests", PATIENCE, || async {
            let seen = self.seen(&matches);
            ensure!(seen.len() >= count, "{} of {count}", seen.len());
            Ok(seen)
        })
        .await
    }
}

async fn api_server_url() -> Result<String> {
    Ok(rig()
        .await
        .bed
        .config()?
        .cluster_url
        .to_string()
        .trim_end_matches('/')
        .into())
}

/// The manager's own kubeconfig, with another server.
pub async fn kubeconfig_for(server: &str) -> Result<PathBuf> {
    let path = rig().await.provider.kubeconfig().await?;
    let copy = path.with_added_extension(server.rsplit(':').next().unwrap());
    std::fs::write(
        &copy,
        std::fs::read_to_string(&path)?.replace(&api_server_url().await?, server),
    )?;
    Ok(copy)
}

async fn serve(listener: TcpListener, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        let shared = shared.clone();
        connections.spawn(async move {
            stream.set_nodelay(true).ok();
            let service = service_fn(|request| respond(shared.clone(), request));
            let mut connection =
                Box::pin(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            tokio::select! {
                biased;
                () = shared.silence.notified() => pending().await,
                _ = &mut connection => {}
            }
        });
    }
}

async fn respond(shared: Arc<Shared>, request: Request<Incoming>) -> Result<Response<Body>> {
    let (mut head, body) = request.into_parts();
    let user_agent = head
        .headers
        .get(header::USER_AGENT)
        .and_then(|value| value.to_str().ok());
    let seen = Seen {
        at: Instant::now(),
        method: head.method.clone(),
        path: head.uri.to_string(),
        user_agent: user_agent.unwrap_or_default().into(),
    };
    let answer = shared.rule.lock()(&seen);
    shared.seen.lock().push(seen);

    head.headers.remove(header::HOST);
    let forward = shared
        .client
        .request(head.method, format!("{}{}", shared.upstream, head.uri));
    let forward = forward
        .headers(head.headers)
        .body(body.collect().await?.to_bytes());
    match answer {
        Answer::Forward => Ok(forward.send().await?.into()),
        Answer::Edit(edit) => {
            let mut json = forward.send().await?.json().await?;
            edit(&mut json);
            Ok(Response::new(json.to_string().into()))
        }
        Answer::TooManyRequests { seconds } => {
            let reply = Response::builder()
                .status(429)
                .header(header::RETRY_AFTER, seconds);
            Ok(reply.body("<h1>Slow down</h1>".into())?)
        }
        Answer::Never => pending().await,
    }
}

/// A scene whose manager reaches the cloud through a front.
pub async fn with_cloud_front(
    change: impl FnOnce(ManagerOptions) -> ManagerOptions,
) -> Result<(Scene, Front)> {
    let world = world(&[]).await?;
    let front = Front::of(&world.cloud.url).await?;
    let options = change(options(&world).await?.flag("--cloud-endpoint", &front.url));
    Ok((Scene::start(world, options).await?, front))
}

/// A scene whose manager reaches the API server through this front.
pub async fn through(
    front: &Front,
    change: impl FnOnce(ManagerOptions) -> ManagerOptions,
) -> Result<Scene> {
    let kubeconfig = front.kubeconfig().await?;
    Scene::with(&[], |options| {
        change(options.flag("--kubeconfig", kubeconfig.display()))
    })
    .await
}
