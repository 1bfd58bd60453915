//! The one way to the API server. Each request gets a rate limit and a deadline.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{StatusCode, header};
use kube::Client;
use kube::client::Body;
use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::throttle::{HeldBack, Throttle};

/// kube sets no deadline for a reply.
const DEADLINE: Duration = Duration::from_secs(15);
/// Each request in flight takes a connection.
const IN_FLIGHT: usize = 32;
/// How often one request is sent to a server that says it is busy, as by client-go.
const TRIES: u32 = 10;
/// A request does not sit out a longer Retry-After than this. Its caller comes back later.
const PATIENCE: Duration = Duration::from_secs(60);

/// Why a request to the API server failed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The object has changed since it was read.
    #[error("the object has changed")]
    Conflict,
    /// There is no such object, or no such kind.
    #[error("it was not found")]
    NotFound,
    /// The server asked us to wait, and went on asking.
    #[error("the server is busy, and asked us to wait")]
    Busy,
    /// The server does not accept what was written.
    #[error("{0}")]
    Invalid(String),
    /// Any other refusal, or no usable answer.
    #[error("{0}")]
    Failed(String),
}

impl From<kube::core::request::Error> for Error {
    fn from(error: kube::core::request::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<serde_json::Error> for Error {
    /// The parser's own message could quote a Secret.
    fn from(_: serde_json::Error) -> Self {
        Self::Failed("its reply cannot be read".into())
    }
}

impl From<HeldBack> for Error {
    fn from(_: HeldBack) -> Self {
        Self::Busy
    }
}

pub type Request = http::Request<Vec<u8>>;

/// Makes a client that has no connection yet.
pub type Dial = Arc<dyn Fn() -> kube::Result<Client> + Send + Sync>;

pub struct ApiServer {
    dial: Dial,
    client: Mutex<Arc<Client>>,
    throttle: Throttle,
    slots: Semaphore,
}

/// The body of a reply that has begun, and the client that it comes through.
pub struct Stream {
    pub body: Body,
    pub client: Arc<Client>,
}

impl ApiServer {
    pub fn new(dial: Dial, throttle: Throttle) -> kube::Result<Self> {
        Ok(Self {
            client: Mutex::new(Arc::new(dial()?)),
            dial,
            throttle,
            slots: Semaphore::new(IN_FLIGHT),
        })
    }

    pub async fn request<T: DeserializeOwned>(&self, request: Request) -> Result<T, Error> {
        Ok(serde_json::from_slice(&self.send(request).await?)?)
    }

    pub async fn send(&self, request: Request) -> Result<Bytes, Error> {
        let _slot = self.slots.acquire().await;
        for _ in 0..TRIES {
            self.throttle.admit(PATIENCE).await?;
            let client = self.client.lock().clone();
            let exchange = async {
                let body = self.exchange(&client, request.clone()).await?;
                body.collect_bytes().await.map_err(|error| broken(&error))
            };
            match self.within_deadline(&client, exchange).await {
                Err(Error::Busy) => {}
                reply => return reply,
            }
        }
        Err(Error::Busy)
    }

    /// Opens a watch. As in client-go, watches do not count towards the rate limit.
    pub async fn stream(&self, request: Request) -> Result<Stream, Error> {
        self.throttle.wait_out_hold(PATIENCE).await?;
        let client = self.client.lock().clone();
        let body = self
            .within_deadline(&client, self.exchange(&client, request))
            .await?;
        Ok(Stream { body, client })
    }

    /// How much longer the server has asked us to wait.
    pub fn hold_left(&self) -> Duration {
        self.throttle.hold_left()
    }

    /// Gives up on a client's connections.
    ///
    /// When a firewall or a balancer forgets one connection, it has usually forgotten the idle
    /// ones in the same pool. Each of those would cost another deadline to find out.
    pub fn abandon(&self, silent: &Arc<Client>) {
        let mut current = self.client.lock();
        if Arc::ptr_eq(&current, silent) {
            match (self.dial)() {
                Ok(client) => *current = Arc::new(client),
                Err(error) => tracing::warn!("cannot connect to the API server anew: {error}"),
            }
        }
    }

    async fn within_deadline<T>(
        &self,
        client: &Arc<Client>,
        exchange: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        timeout(DEADLINE, exchange).await.unwrap_or_else(|_| {
            self.abandon(client);
            Err(Error::Failed("no answer in time".into()))
        })
    }

    async fn exchange(&self, client: &Client, request: Request) -> Result<Body, Error> {
        let response = client.send(request.map(Body::from)).await;
        let response = response.map_err(|error| broken(&error))?;
        let status = response.status();
        if status.is_success() {
            return Ok(response.into_body());
        }
        if let Some(wait) = retry_after(&response) {
            self.throttle.hold_back(wait);
            return Err(Error::Busy);
        }
        let body = response.into_body().collect_bytes().await;
        Err(refusal(status, &body.unwrap_or_default()))
    }
}

fn retry_after(response: &http::Response<Body>) -> Option<Duration> {
    let header = response.headers().get(header::RETRY_AFTER);
    let seconds = header.and_then(|value| value.to_str().ok()?.parse().ok());
    match response.status() {
        StatusCode::TOO_MANY_REQUESTS => Some(Duration::from_secs(seconds.unwrap_or(1))),
        status if status.is_server_error() => seconds.map(Duration::from_secs),
        _ => None,
    }
}

fn refusal(status: StatusCode, body: &[u8]) -> Error {
    #[derive(Deserialize)]
    struct Status {
        message: String,
    }
    let message = match serde_json::from_slice::<Status>(body) {
        Ok(Status { message }) => message,
        Err(_) => format!("HTTP {status}"),
    };
    match status {
        StatusCode::NOT_FOUND => Error::NotFound,
        StatusCode::CONFLICT => Error::Conflict,
        StatusCode::BAD_REQUEST
        | StatusCode::PAYLOAD_TOO_LARGE
        | StatusCode::UNPROCESSABLE_ENTITY => Error::Invalid(message),
        _ => Error::Failed(message),
    }
}

fn broken(mut error: &dyn std::error::Error) -> Error {
    while let Some(source) = error.source() {
        error = source;
    }
    let cause = error.to_string();
    // Go accepts such a certificate, so kubectl works, and the bare name of the error would puzzle.
    if cause.contains("CaUsedAsEndEntity") {
        return Error::Failed(
            "its serving certificate is marked as a certificate authority (CA:TRUE), which this \
             manager refuses; give the API server a certificate with CA:FALSE, signed by the \
             authority in the kubeconfig"
                .into(),
        );
    }
    Error::Failed(cause)
}
