//! A real Kubernetes client whose requests go no further than the world.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use capi_provider_runtime::reconcile;
use cluster_api_provider_acme::api::NAMES;
use futures::{StreamExt, stream};
use http::{Method, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Bytes, Frame};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};

use super::objects;
use super::schedule::Request;
use super::store::{Change, Kind};
use super::world::Process;

type Body = UnsyncBoxBody<Bytes, Infallible>;

pub fn client(process: Arc<Process>) -> kube::Client {
    let service = tower::service_fn(move |request| respond(process.clone(), request));
    kube::Client::new(service, objects::NAMESPACE)
}

async fn respond(
    process: Arc<Process>,
    request: http::Request<kube::client::Body>,
) -> anyhow::Result<Response<Body>> {
    let (head, body) = request.into_parts();
    // Nothing reads them.
    if head.uri.path().ends_with("/events") {
        return reply(200, &json!({}));
    }
    let Some((_, path)) = head
        .uri
        .path()
        .split_once(&format!("/namespaces/{}/", objects::NAMESPACE))
    else {
        return list_or_watch(process, &head.uri);
    };
    let path: Vec<_> = path.split('/').collect();
    let (sort, body) = match head.method {
        Method::GET => (Request::ApiRead, Value::Null),
        _ => (
            Request::ApiWrite,
            serde_json::from_slice(&body.collect_bytes().await?)?,
        ),
    };
    let current = reconcile::current();
    let served = process.send(sort, |world| {
        world.count("API requests");
        let acting = current.map(|current| world.acting(&current));
        let served = world.serve(
            &process,
            acting,
            &head.method,
            &path,
            head.uri.query().unwrap_or_default(),
            body,
        );
        world.require(
            served != Err(400),
            "the simulation's own",
            format_args!("it cannot serve {}", head.uri),
        );
        served
    });
    match served.await.unwrap_or(Err(500)) {
        Ok(object) => reply(200, &object),
        Err(code) => reply(code, &json!({"message": "refused"})),
    }
}

fn reply(code: u16, body: &Value) -> anyhow::Result<Response<Body>> {
    let body = Full::from(serde_json::to_vec(body)?).boxed_unsync();
    Ok(Response::builder().status(code).body(body)?)
}

/// The requests that keep a cache current. They are the only ones that name no namespace.
fn list_or_watch(process: Arc<Process>, uri: &http::Uri) -> anyhow::Result<Response<Body>> {
    let plural = uri.path().rsplit('/').next().unwrap_or_default();
    let kind = Kind::from_plural(plural).ok_or_else(|| anyhow::anyhow!("no such kind"))?;
    let pairs = uri.query().unwrap_or_default().split('&');
    let query: BTreeMap<_, _> = pairs.filter_map(|pair| pair.split_once('=')).collect();
    let mut feed = Feed {
        process,
        kind,
        next: 0,
    };
    match (query.get("resourceVersion"), query.get("timeoutSeconds")) {
        (Some(version), Some(seconds)) => {
            feed.skip_to(version.parse()?);
            Ok(Response::new(
                feed.watch(Duration::from_secs(seconds.parse()?)),
            ))
        }
        _ => reply(200, &feed.list()),
    }
}

/// One reader's place in the changes to one kind.
struct Feed {
    process: Arc<Process>,
    kind: Kind,
    next: usize,
}

impl Feed {
    fn peek(&self) -> Option<Change> {
        let world = self.process.world.lock();
        world.stores[self.process.store].watches[self.kind as usize]
            .changes
            .get(self.next)
            .cloned()
    }

    fn skip_to(&mut self, version: u64) {
        while self.peek().is_some_and(|change| change.version <= version) {
            self.next += 1;
        }
    }

    fn is_present(&self, change: &Change) -> bool {
        let is_labelled = change.object["metadata"]["labels"][NAMES.credentials_label].is_string();
        !change.removed && (self.kind != Kind::Secret || is_labelled)
    }

    /// It is as old as a watch would be, as a list from a lagging API server is.
    fn list(&mut self) -> Value {
        let now = self.process.world.lock().now();
        let mut latest = BTreeMap::new();
        let mut version = 0;
        while let Some(change) = self.peek().filter(|change| change.seen_at <= now) {
            self.next += 1;
            version = change.version;
            latest.insert(objects::name(&change.object).to_owned(), change);
        }
        let present = latest.values().filter(|change| self.is_present(change));
        let items: Vec<_> = present.map(|change| &change.object).collect();
        json!({"metadata": {"resourceVersion": version.to_string()}, "items": items})
    }

    fn watch(self, term: Duration) -> Body {
        let ends = Instant::now() + term;
        let cut = self
            .process
            .world
            .lock()
            .cut_watches
            .clone()
            .notified_owned();
        let end = async move {
            tokio::select! { biased; () = cut => {}, () = sleep_until(ends) => {} }
        };
        let lines = stream::unfold(self, async |mut feed| Some((feed.next_line().await, feed)));
        StreamBody::new(
            lines
                .take_until(end)
                .map(|line| Ok(Frame::data(line.into()))),
        )
        .boxed_unsync()
    }

    async fn next_line(&mut self) -> String {
        let Process { world, store, .. } = &*self.process;
        let grew = world.lock().stores[*store].watches[self.kind as usize]
            .grew
            .clone();
        let change = loop {
            match self.peek() {
                Some(change) => break change,
                None => grew.notified().await,
            }
        };
        let wait = change.seen_at.saturating_sub(world.lock().now());
        if !wait.is_zero() {
            sleep(wait).await;
        }
        self.next += 1;
        let event = if self.is_present(&change) {
            "MODIFIED"
        } else {
            "DELETED"
        };
        format!("{}\n", json!({"type": event, "object": change.object}))
    }
}
