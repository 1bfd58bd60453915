//! Get, list and watch.
//!
//! Responses are streamed from the store's own bytes, so a client that does not read costs no copy of the cluster.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use http::StatusCode;
use http::header::{ACCEPT, CONTENT_TYPE};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::Instant;

use super::selector::Selector;
use super::{Call, Status, budget, table};
use crate::cluster::Cluster;
use crate::cluster::kinds::Kind;
use crate::cluster::store::{Event, Expired, parse};

const MAX_WATCH_SECONDS: u64 = 3600;
const META_VERSION: &str = "meta.k8s.io/v1";

pub fn handle(cluster: &Arc<Cluster>, call: &Call) -> Result<Response, Status> {
    let view = View::negotiate(call)?;
    cluster.lock().before_read(&call.kind, &call.name);
    if !call.name.is_empty() && !call.flag("watch") {
        let object = cluster
            .lock()
            .store
            .get(&call.key())
            .ok_or_else(|| call.not_found())?;
        return Ok(axum::Json(view.single(&call.kind, object)).into_response());
    }
    budget::check_drain(&cluster.lock().store, call)?;
    let mut fields = call.parameter("fieldSelector").to_owned();
    if !call.name.is_empty() {
        fields += &format!(",metadata.name={}", call.name);
    }
    let selector =
        Selector::parse(call.parameter("labelSelector"), &fields).map_err(Status::bad_request)?;
    let (objects, revision, changes) = {
        let store = &cluster.lock().store;
        (
            store
                .list(&call.kind, &call.namespace)
                .cloned()
                .collect::<Vec<_>>(),
            store.revision(),
            store.subscribe(),
        )
    };
    let query = Arc::new(Query {
        kind: call.kind.clone(),
        namespace: call.namespace.clone(),
        selector,
        view,
    });
    if call.flag("watch") {
        let seconds = call
            .parameter("timeoutSeconds")
            .parse()
            .ok()
            .filter(|n| (1..MAX_WATCH_SECONDS).contains(n));
        let deadline = Instant::now() + Duration::from_secs(seconds.unwrap_or(MAX_WATCH_SECONDS));
        let bookmarks = call.flag("allowWatchBookmarks");
        Watch {
            cluster: cluster.clone(),
            query,
            revision,
            changes,
            deadline,
            bookmarks,
        }
        .respond(call, objects)
    } else {
        Ok(list(query, objects, revision))
    }
}

/// The form in which the client wants objects.
#[derive(Clone, Copy, PartialEq)]
enum View {
    Object,
    Metadata,
    Table { whole_objects: bool },
}

impl View {
    fn negotiate(call: &Call) -> Result<Self, Status> {
        let offer = |offer: &str| {
            let mut parts = offer.split(';').map(str::trim);
            parts.next().filter(|media| {
                matches!(*media, "" | "*/*" | "application/*" | "application/json")
            })?;
            match parts.find_map(|parameter| parameter.strip_prefix("as=")) {
                None => Some(Self::Object),
                Some("PartialObjectMetadata" | "PartialObjectMetadataList") => Some(Self::Metadata),
                Some("Table") => Some(Self::Table {
                    whole_objects: call.parameter("includeObject") == "Object",
                }),
                Some(_) => None,
            }
        };
        let refusal = || {
            Status::new(
                StatusCode::NOT_ACCEPTABLE,
                "NotAcceptable",
                "responses are application/json only",
            )
        };
        call.header(ACCEPT)
            .split(',')
            .find_map(offer)
            .ok_or_else(refusal)
    }

    /// The object as one of a list.
    fn item(self, kind: &Kind, mut object: Value) -> Value {
        match self {
            // Versions differ only in this, as they do when a definition has no conversion webhook.
            Self::Object => {
                object["apiVersion"] = kind.api_version().into();
                object
            }
            Self::Metadata => {
                json!({"apiVersion": META_VERSION, "kind": "PartialObjectMetadata", "metadata": object["metadata"]})
            }
            Self::Table { whole_objects } => {
                let inner = if whole_objects {
                    Self::Object
                } else {
                    Self::Metadata
                };
                json!({"cells": table::cells(kind, &object), "object": inner.item(kind, object)})
            }
        }
    }

    /// A list without its items, and the field that takes them.
    fn envelope(self, kind: &Kind, revision: Value) -> (Value, &'static str) {
        let (mut envelope, field) = match self {
            Self::Object => (
                json!({"apiVersion": kind.api_version(), "kind": format!("{}List", kind.name)}),
                "items",
            ),
            Self::Metadata => (
                json!({"apiVersion": META_VERSION, "kind": "PartialObjectMetadataList"}),
                "items",
            ),
            Self::Table { .. } => (
                json!({"apiVersion": META_VERSION, "kind": "Table", "columnDefinitions": table::columns(kind)}),
                "rows",
            ),
        };
        envelope["metadata"] = json!({"resourceVersion": revision});
        (envelope, field)
    }

    fn single(self, kind: &Kind, object: Value) -> Value {
        let Self::Table { .. } = self else {
            return self.item(kind, object);
        };
        let (mut table, field) = self.envelope(kind, object["metadata"]["resourceVersion"].clone());
        table[field] = json!([self.item(kind, object)]);
        table
    }
}

struct Query {
    kind: Kind,
    namespace: String,
    selector: Selector,
    view: View,
}

impl Query {
    fn selects(&self, text: &Bytes) -> bool {
        self.selector.selects_all() || self.selector.matches(&parse(text))
    }

    fn line(&self, change: &str, object: Value) -> Bytes {
        line(change, &self.view.single(&self.kind, object))
    }

    /// An object that enters or leaves the selection is added or deleted, as far as this watcher knows.
    fn report(&self, event: &Event) -> Option<Bytes> {
        if !event.key.is_in(&self.kind, &self.namespace) {
            return None;
        }
        let was = event
            .before
            .as_ref()
            .is_some_and(|before| self.selects(before));
        let change = match (was, !event.deleted && self.selects(&event.after)) {
            (false, false) => return None,
            (false, true) => "ADDED",
            (true, true) => "MODIFIED",
            (true, false) => "DELETED",
        };
        Some(self.line(change, parse(&event.after)))
    }

    fn bookmark(&self, revision: u64, annotations: &Value) -> Bytes {
        let metadata = json!({"resourceVersion": revision.to_string(), "annotations": annotations});
        self.line(
            "BOOKMARK",
            json!({"apiVersion": self.kind.api_version(), "kind": self.kind.name, "metadata": metadata}),
        )
    }
}

fn line(change: &str, object: &Value) -> Bytes {
    format!("{{\"type\":\"{change}\",\"object\":{object}}}\n").into()
}

fn streamed(chunks: impl Stream<Item = Bytes> + Send + 'static) -> Response {
    (
        [(CONTENT_TYPE, "application/json")],
        Body::from_stream(chunks.map(Ok::<_, Infallible>)),
    )
        .into_response()
}

/// It ignores `limit`, as a server may.
fn list(query: Arc<Query>, mut objects: Vec<Bytes>, revision: u64) -> Response {
    objects.retain(|text| query.selects(text));
    let (envelope, field) = query
        .view
        .envelope(&query.kind, revision.to_string().into());
    let mut head = envelope.to_string();
    head.pop();
    head += &format!(",\"{field}\":[");
    let items = objects.into_iter().map(move |text| match query.view {
        View::Object if !query.kind.has_versions => text,
        view => view.item(&query.kind, parse(&text)).to_string().into(),
    });
    let separated = items.flat_map(|item| [Bytes::from(","), item]).skip(1);
    streamed(stream::iter(
        [head.into()]
            .into_iter()
            .chain(separated)
            .chain(["]}\n".into()]),
    ))
}

/// A watcher has no queue, only its place in the store's history.
struct Watch {
    cluster: Arc<Cluster>,
    query: Arc<Query>,
    revision: u64,
    changes: watch::Receiver<u64>,
    deadline: Instant,
    bookmarks: bool,
}

impl Watch {
    fn respond(mut self, call: &Call, mut current: Vec<Bytes>) -> Result<Response, Status> {
        let from = match call.parameter("resourceVersion") {
            "" => 0,
            text => text
                .parse()
                .map_err(|_| Status::bad_request(format!("invalid resourceVersion {text:?}")))?,
        };
        if from > self.revision {
            return Err(expired());
        }
        let mut end_of_initial = None;
        if call.flag("sendInitialEvents") {
            end_of_initial = Some(
                self.query
                    .bookmark(self.revision, &json!({"k8s.io/initial-events-end": "true"})),
            );
        } else if from > 0 {
            (self.revision, current) = (from, Vec::new());
        } else if call.parameter("sendInitialEvents") == "false" {
            current.clear();
        }
        current.retain(|text| self.query.selects(text));
        let query = self.query.clone();
        let initial = current
            .into_iter()
            .map(move |text| query.line("ADDED", parse(&text)))
            .chain(end_of_initial);
        Ok(streamed(
            stream::iter(initial).chain(stream::unfold(Some(self), |watch| async {
                watch?.next().await
            })),
        ))
    }

    /// The next line, and the watch unless that line is its last.
    async fn next(mut self) -> Option<(Bytes, Option<Self>)> {
        while Instant::now() < self.deadline {
            let event = self.cluster.lock().store.event_after(self.revision);
            match event {
                Err(Expired) => return Some((line("ERROR", &expired().to_json()), None)),
                Ok(None) => {
                    _ = tokio::time::timeout_at(self.deadline, self.changes.changed()).await
                }
                Ok(Some(event)) => {
                    self.revision += 1;
                    if let Some(line) = self.query.report(&event) {
                        return Some((line, Some(self)));
                    }
                }
            }
        }
        // This lets the watcher of a quiet kind resume without a new list.
        self.bookmarks
            .then(|| (self.query.bookmark(self.revision, &json!({})), None))
    }
}

fn expired() -> Status {
    Status::new(
        StatusCode::GONE,
        "Expired",
        "that resource version is not in the history; list again",
    )
}
