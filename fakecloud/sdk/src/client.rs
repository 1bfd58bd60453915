//! The HTTP client.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use reqwest::{Method, Request, RequestBuilder, Response, Url, header};
use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::pages::Trail;
use crate::reply::{self, Failure, Reply, root_cause};
use crate::{
    Account, Catalogue, CreateInstance, CreateLoadBalancer, Created, Error, Instance, LoadBalancer,
    Logs, Page, UpdateTags,
};

/// Names the account that the caller expects. A token for another gets `WrongAccount`.
pub const ACCOUNT_HEADER: &str = "expected-account";
/// A create with a key that the account has used returns what that key made.
pub const IDEMPOTENCY_HEADER: &str = "idempotency-key";
/// Set to `true`, it makes the call an operator's: see [`Client::as_operator`].
pub const OPERATOR_HEADER: &str = "operator";
/// On every reply.
pub const REQUEST_ID_HEADER: &str = "request-id";

const USER_AGENT: &str = concat!("fakecloud-sdk/", env!("CARGO_PKG_VERSION"));

type Transport =
    dyn Fn(Request) -> Pin<Box<dyn Future<Output = Option<Response>> + Send>> + Send + Sync;

/// A client for one cloud. Clones are cheap, and share connections.
///
/// What it reads of a reply, and of a list's pages, is bounded: see [`limits`](crate::limits).
#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    transport: Option<Arc<Transport>>,
    endpoint: Url,
    token: Option<SecretString>,
    account: Option<String>,
    region: Option<String>,
    operator: bool,
    timeout: Duration,
    user_agent: String,
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("endpoint", &self.shown_endpoint())
            .field("account", &self.account)
            .field("operator", &self.operator)
            .field("timeout", &self.timeout)
            .finish_non_exhaustive()
    }
}

impl Client {
    /// A client for the cloud at a URL such as `http://127.0.0.1:8080`. Nothing is sent yet.
    pub fn new(endpoint: &str) -> Result<Self, Error> {
        let usable =
            |url: &Url| matches!(url.scheme(), "http" | "https") && url.password().is_none();
        let endpoint = Url::parse(endpoint).ok().filter(usable).ok_or_else(|| {
            Error::Usage("the cloud's endpoint must be a URL such as http://127.0.0.1:8080, with no password".into())
        })?;
        let mut http = reqwest::Client::builder().retry(reqwest::retry::never());
        http = http.redirect(reqwest::redirect::Policy::none());
        if endpoint.scheme() == "http" {
            // Plain HTTP must work where there are no CA certificates, and must not show a proxy the token.
            http = http.tls_certs_only([]).no_proxy();
        }
        let http = http
            .build()
            .map_err(|error| Error::Usage(format!("cannot set up TLS: {}", root_cause(error))))?;
        Ok(Self {
            http,
            transport: None,
            endpoint,
            token: None,
            account: None,
            region: None,
            operator: false,
            timeout: Duration::from_secs(30),
            user_agent: USER_AGENT.into(),
        })
    }

    pub fn with_token(self, token: SecretString) -> Self {
        Self {
            token: Some(token),
            ..self
        }
    }

    /// Has the cloud refuse every call unless the token belongs to this account.
    pub fn with_account(self, account: impl Into<String>) -> Self {
        Self {
            account: Some(account.into()),
            ..self
        }
    }

    /// Makes every call about this region. Without it a client sees the default region, and an operator sees all.
    pub fn in_region(self, region: impl Into<String>) -> Self {
        Self {
            region: Some(region.into()),
            ..self
        }
    }

    /// For a test or a person who looks on from outside: no fault, lag or rate limit applies, and no counter
    /// moves. Reads stay out of the journal. Writes are in it, as [`Actor::Operator`](crate::Actor::Operator).
    pub fn as_operator(&self) -> Self {
        Self {
            operator: true,
            ..self.clone()
        }
    }

    /// The deadline for each request: 30 s unless set.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Names the caller in each request, as in `acme-manager/0.1.0`. Unless set, this SDK names itself.
    pub fn with_user_agent(self, user_agent: impl Into<String>) -> Self {
        Self {
            user_agent: user_agent.into(),
            ..self
        }
    }

    /// Gives each request to `send`, and none to the network, as a simulation needs. `None` is a lost
    /// reply. The client's timeout does not apply.
    pub fn with_transport<F: Future<Output = Option<Response>> + Send + 'static>(
        self,
        send: impl Fn(Request) -> F + Send + Sync + 'static,
    ) -> Self {
        Self {
            transport: Some(Arc::new(move |request| Box::pin(send(request)))),
            ..self
        }
    }

    /// Succeeds if the cloud is there. Needs no token.
    pub async fn health(&self) -> Result<(), Error> {
        self.send::<IgnoredAny>(self.request(Method::GET, &["health"]))
            .await
            .map(drop)
    }

    pub async fn account(&self) -> Result<Account, Error> {
        self.send(self.request(Method::GET, &["account"])).await
    }

    pub async fn catalogue(&self) -> Result<Catalogue, Error> {
        self.send(self.request(Method::GET, &["catalogue"])).await
    }

    pub async fn create_instance(
        &self,
        key: &str,
        instance: &CreateInstance,
    ) -> Result<Created<Instance>, Error> {
        self.create("instances", key, instance).await
    }

    pub async fn instance(&self, id: &str) -> Result<Instance, Error> {
        self.send(self.request(Method::GET, &["instances", id]))
            .await
    }

    /// One page of the instances that have all of these tags.
    pub async fn instances_page(
        &self,
        tags: &[(&str, &str)],
        page: Option<&str>,
    ) -> Result<Page<Instance>, Error> {
        self.send(self.page_request("instances", tags, page)).await
    }

    /// Every instance that has all of these tags, from as many pages as it takes.
    pub async fn instances(&self, tags: &[(&str, &str)]) -> Result<Vec<Instance>, Error> {
        self.list("instances", tags).await
    }

    pub async fn stop_instance(&self, id: &str) -> Result<Instance, Error> {
        self.send(self.request(Method::POST, &["instances", id, "stop"]))
            .await
    }

    pub async fn start_instance(&self, id: &str) -> Result<Instance, Error> {
        self.send(self.request(Method::POST, &["instances", id, "start"]))
            .await
    }

    /// Safe to repeat.
    pub async fn terminate_instance(&self, id: &str) -> Result<Instance, Error> {
        self.send(self.request(Method::DELETE, &["instances", id]))
            .await
    }

    pub async fn update_tags(&self, id: &str, change: &UpdateTags) -> Result<Instance, Error> {
        self.send(
            self.request(Method::PATCH, &["instances", id, "tags"])
                .json(change),
        )
        .await
    }

    pub async fn instance_logs(&self, id: &str) -> Result<Logs, Error> {
        self.send(self.request(Method::GET, &["instances", id, "logs"]))
            .await
    }

    pub async fn create_load_balancer(
        &self,
        key: &str,
        balancer: &CreateLoadBalancer,
    ) -> Result<Created<LoadBalancer>, Error> {
        self.create("load-balancers", key, balancer).await
    }

    pub async fn load_balancer(&self, id: &str) -> Result<LoadBalancer, Error> {
        self.send(self.request(Method::GET, &["load-balancers", id]))
            .await
    }

    /// One page of the load balancers that have all of these tags.
    pub async fn load_balancers_page(
        &self,
        tags: &[(&str, &str)],
        page: Option<&str>,
    ) -> Result<Page<LoadBalancer>, Error> {
        self.send(self.page_request("load-balancers", tags, page))
            .await
    }

    /// Every load balancer that has all of these tags.
    pub async fn load_balancers(&self, tags: &[(&str, &str)]) -> Result<Vec<LoadBalancer>, Error> {
        self.list("load-balancers", tags).await
    }

    /// Safe to repeat.
    pub async fn delete_load_balancer(&self, id: &str) -> Result<LoadBalancer, Error> {
        self.send(self.request(Method::DELETE, &["load-balancers", id]))
            .await
    }

    /// Safe to repeat.
    pub async fn register(&self, balancer: &str, instance: &str) -> Result<LoadBalancer, Error> {
        self.send(self.request(
            Method::PUT,
            &["load-balancers", balancer, "targets", instance],
        ))
        .await
    }

    /// Succeeds too if the instance is not registered, or is gone.
    pub async fn deregister(&self, balancer: &str, instance: &str) -> Result<LoadBalancer, Error> {
        self.send(self.request(
            Method::DELETE,
            &["load-balancers", balancer, "targets", instance],
        ))
        .await
    }

    pub(crate) async fn create<T: DeserializeOwned>(
        &self,
        kind: &str,
        key: &str,
        body: &impl Serialize,
    ) -> Result<Created<T>, Error> {
        let request = self.request(Method::POST, &[kind]);
        self.send(request.header(IDEMPOTENCY_HEADER, key).json(body))
            .await
    }

    pub(crate) async fn list<T: DeserializeOwned>(
        &self,
        kind: &str,
        tags: &[(&str, &str)],
    ) -> Result<Vec<T>, Error> {
        let mut items = Vec::new();
        let mut trail = Trail::default();
        let mut token = None;
        loop {
            let request = self.page_request(kind, tags, token.as_deref());
            let page: Reply<Page<T>> = self.exchange(request).await?;
            items.extend(page.value.items);
            let Some(next) = page.value.next_page_token else {
                return Ok(items);
            };
            trail
                .follow(page.bytes, &next)
                .map_err(|cause| self.unusable(cause))?;
            token = Some(next);
        }
    }

    pub(crate) fn page_request(
        &self,
        kind: &str,
        tags: &[(&str, &str)],
        page: Option<&str>,
    ) -> RequestBuilder {
        let mut query: Vec<_> = tags
            .iter()
            .map(|(key, value)| (format!("tag.{key}"), *value))
            .collect();
        query.extend(page.map(|token| ("pageToken".to_owned(), token)));
        self.request(Method::GET, &[kind]).query(&query)
    }

    /// Each segment is escaped, so an id cannot reach another route.
    pub(crate) fn request(&self, method: Method, segments: &[&str]) -> RequestBuilder {
        let mut url = self.endpoint.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            // A URL has no way to say "", "." or ".." as a segment. No id is "-".
            let segments = segments.iter().map(|segment| {
                if matches!(*segment, "" | "." | "..") {
                    "-"
                } else {
                    segment
                }
            });
            path.pop_if_empty().push("v1").extend(segments);
        }
        let mut request = self.http.request(method, url).timeout(self.timeout);
        request = request.header(header::USER_AGENT, &self.user_agent);
        if let Some(token) = &self.token {
            request = request.bearer_auth(token.expose_secret());
        }
        if let Some(account) = &self.account {
            request = request.header(ACCOUNT_HEADER, account);
        }
        if let Some(region) = &self.region {
            request = request.header(crate::REGION_HEADER, region);
        }
        if self.operator {
            request = request.header(OPERATOR_HEADER, "true");
        }
        request
    }

    pub(crate) async fn send<T: DeserializeOwned>(
        &self,
        request: RequestBuilder,
    ) -> Result<T, Error> {
        Ok(self.exchange(request).await?.value)
    }

    pub(crate) async fn exchange<T: DeserializeOwned>(
        &self,
        request: RequestBuilder,
    ) -> Result<Reply<T>, Error> {
        let failed = |error: reqwest::Error| match error.is_builder() {
            true => Error::Usage(format!("cannot form the request: {}", root_cause(error))),
            false => self.unusable(root_cause(error)),
        };
        let response = match &self.transport {
            None => request.send().await.map_err(failed)?,
            Some(send) => send(request.build().map_err(failed)?)
                .await
                .ok_or_else(|| self.unusable("no reply".into()))?,
        };
        reply::read(response)
            .await
            .map_err(|failure| match failure {
                Failure::Refused(error) => error.into(),
                Failure::Unusable(cause) => self.unusable(cause),
            })
    }

    pub(crate) fn unusable(&self, cause: String) -> Error {
        Error::Transport {
            endpoint: self.shown_endpoint(),
            cause,
        }
    }

    /// Without its user and its query, either of which may be a secret.
    fn shown_endpoint(&self) -> String {
        self.endpoint.origin().ascii_serialization() + self.endpoint.path()
    }
}
