//! The one way to the cloud. Each call gets the account's rate limit, a deadline and metrics.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::{Account, Answer, Error, ErrorKind, Identity, Inventory, Login, Platform, Shared};
use crate::launch::Lag;
use crate::reconcile::{Reason, Report};

/// Long enough to serve a burst of launches, and short enough to notice a revoked token.
const IDENTITY_LIFE: Duration = Duration::from_secs(5);
/// A longer Retry-After fails the call, so that the user gets to see why nothing moves.
const PATIENCE: Duration = Duration::from_secs(2);
/// The wait after a cloud says "too many requests", and does not say for how long.
const DEFAULT_RETRY_AFTER: Duration = Duration::from_secs(1);
/// The most pages in one list.
const MOST_PAGES: usize = 1000;
/// The most resources in one list.
const MOST_ITEMS: usize = 100_000;
/// The most text in one list.
const MOST_MIB: usize = 128;

/// One page of a list.
#[derive(Clone, Debug)]
pub struct Page<T> {
    /// What is on it.
    pub items: Vec<T>,
    /// What to ask the cloud for next, unless this is the last page.
    pub next: Option<String>,
    /// About how large the reply was. It counts towards the limit on a whole list.
    pub bytes: usize,
}

impl<T> Page<T> {
    /// A whole list, or its last page.
    pub fn last(items: Vec<T>) -> Self {
        Self {
            items,
            next: None,
            bytes: 0,
        }
    }
}

/// One set of credentials, at one account.
pub struct Session<P: Platform> {
    shared: Arc<Shared<P>>,
    account: Arc<Account<P>>,
    login: Login<P>,
    client: P::Client,
}

impl<P: Platform> Session<P> {
    pub(super) fn new(shared: Arc<Shared<P>>, account: Arc<Account<P>>, login: Login<P>) -> Self {
        let client = shared.platform.connect(
            &login.credentials,
            login.access.scope.as_deref(),
            login.access.account.as_deref(),
        );
        Self {
            shared,
            account,
            login,
            client,
        }
    }

    /// The client. Give each of its calls to [`Session::call`] or [`Session::list`].
    pub fn client(&self) -> &P::Client {
        &self.client
    }

    /// What the account was last seen to hold.
    pub fn inventory(&self) -> &Inventory {
        &self.account.inventory
    }

    /// What the cloud last said of itself. It is asked only if it has never said.
    pub async fn known_identity(&self) -> Result<Identity, Report> {
        if let Some(answer) = &*self.account.identity.lock() {
            return Ok(answer.identity.clone());
        }
        self.identity().await
    }

    /// How long a resource can take to show in this account's reads.
    pub async fn lag(&self) -> Result<Lag, Report> {
        let identity = self.identity().await?;
        Ok(Lag {
            call: self.shared.settings.deadline,
            operation: identity.longest_operation,
            reads: identity.consistency_window,
        })
    }

    /// Makes one request to the cloud. `operation` names it in metrics.
    pub async fn call<T>(
        &self,
        operation: &'static str,
        request: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Report> {
        let result = self.send(operation, request).await;
        result.map_err(|error| error.report(&self.login.access.source))
    }

    /// Gets every page of a list, each as a call of its own.
    ///
    /// It fails if the cloud names a page twice, or after 1,000 pages, 100,000 items or 128 MiB.
    pub async fn list<T, F: Future<Output = Result<Page<T>, Error>>>(
        &self,
        operation: &'static str,
        get_page: impl Fn(Option<String>) -> F,
    ) -> Result<Vec<T>, Report> {
        let mut items = Vec::new();
        let mut pages = BTreeSet::new();
        let mut token = None;
        let mut bytes = 0;
        loop {
            let page = self.call(operation, get_page(token)).await?;
            items.extend(page.items);
            bytes += page.bytes;
            let Some(next) = page.next else {
                return Ok(items);
            };
            if !pages.insert(next.clone()) {
                let message = "The cloud's list never ends: it names the same page twice.";
                return Err(Reason::CLOUD_UNAVAILABLE.because(message));
            }
            if pages.len() >= MOST_PAGES || items.len() >= MOST_ITEMS || bytes > MOST_MIB << 20 {
                return Err(Reason::CLOUD_UNAVAILABLE.because(format!(
                    "The cloud's list is longer than {MOST_PAGES} pages, {MOST_ITEMS} items or {MOST_MIB} MiB. \
                     Run one manager for each namespace, or use more accounts."
                )));
            }
            token = Some(next);
        }
    }

    pub(super) async fn identity(&self) -> Result<Identity, Report> {
        if let Some(answer) = &*self.account.identity.lock()
            && answer.credentials == self.login.credentials
            && answer.at.elapsed() < IDENTITY_LIFE
        {
            return Ok(answer.identity.clone());
        }
        let identity = self.call("identity", P::identity(&self.client)).await?;
        *self.account.identity.lock() = Some(Answer {
            credentials: self.login.credentials.clone(),
            at: Instant::now(),
            identity: identity.clone(),
        });
        Ok(identity)
    }

    async fn send<T>(
        &self,
        operation: &'static str,
        request: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        let settings = &self.shared.settings;
        let no_answer = || Error::new(ErrorKind::Unavailable, "no answer in time");
        if self.account.throttle.admit(PATIENCE).await.is_err() {
            return Err(Error::new(
                ErrorKind::Throttled,
                "the cloud asked us to wait",
            ));
        }
        if !self.account.outage.admit(operation, settings.deadline) {
            return Err(no_answer());
        }

        let started = Instant::now();
        let result = match timeout(settings.deadline, request).await {
            Ok(result) => {
                self.account.outage.answered(operation);
                result
            }
            Err(_) => {
                self.account.outage.hung(operation);
                Err(no_answer())
            }
        };
        match &result {
            Ok(_) => {
                settings.metrics.called(operation, "Ok", started.elapsed());
                *self.account.last_login.lock() = Some(self.login.clone());
            }
            Err(error) => {
                let kind = format!("{:?}", error.kind);
                settings.metrics.called(operation, &kind, started.elapsed());
                let request_id = error.request_id.as_deref();
                tracing::debug!(operation, request_id, "a call to the cloud failed: {error}");
                let is_throttled = error.kind == ErrorKind::Throttled;
                if let Some(wait) = error
                    .retry_after
                    .or(is_throttled.then_some(DEFAULT_RETRY_AFTER))
                {
                    self.account.throttle.hold_back(wait);
                }
            }
        }
        result
    }
}
