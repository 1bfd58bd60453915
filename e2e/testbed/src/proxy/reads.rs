//! Faults in an API server's lists and watches.

use std::{collections::HashMap, time::Duration};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use http::{Response, header};
use http_body_util::BodyDataStream;
use reqwest::{Body, Request};
use serde_json::{Value, json};
use tokio::{
    sync::{mpsc, watch},
    time::{Instant, sleep},
};
use tokio_util::{
    codec::{FramedRead, LinesCodec, LinesCodecError},
    io::StreamReader,
};

use super::{
    Route,
    relay::{Relay, refusal, status},
};
use crate::Task;

pub(super) type RulesByResource = HashMap<String, Rules>;

#[derive(Clone, Default)]
pub(super) struct Rules {
    pub event_delay: Duration,
    pub drop_events: bool,
    pub list_delay: Duration,
    pub list_version: Option<String>,
    /// A watch ends when this changes.
    pub expiries: u64,
}

/// The rules for one resource, as they change.
#[derive(Clone)]
struct Current {
    all: watch::Receiver<RulesByResource>,
    resource: String,
}

impl Current {
    fn get(&mut self) -> Rules {
        self.all
            .borrow_and_update()
            .get(&self.resource)
            .cloned()
            .unwrap_or_default()
    }

    async fn changed(&mut self) {
        if self.all.changed().await.is_err() {
            std::future::pending().await
        }
    }

    /// Sleeps until `delay` after `since`, by the delay of the moment.
    async fn delay(&mut self, since: Instant, delay: fn(&Rules) -> Duration) {
        while let Some(left) = delay(&self.get())
            .checked_sub(since.elapsed())
            .filter(|left| !left.is_zero())
        {
            tokio::select! {
                () = sleep(left) => {}
                () = self.changed() => {}
            }
        }
    }
}

pub(super) async fn read(
    relay: &Relay,
    route: Route,
    mut request: Request,
) -> Result<Response<Body>> {
    let mut rules = Current {
        all: relay.rules.subscribe(),
        resource: route.resource,
    };
    let query: HashMap<String, String> = request.url().query_pairs().into_owned().collect();
    let is_set = |name: &str| {
        query
            .get(name)
            .is_some_and(|value| !["", "false", "0"].contains(&value.as_str()))
    };
    // Newer clients list by a watch that starts with what exists.
    let (watches, streams_list) = (is_set("watch"), is_set("sendInitialEvents"));

    if streams_list || (!watches && route.name.is_empty() && !is_set("continue")) {
        rules.delay(Instant::now(), |rules| rules.list_delay).await;
        match rules.get().list_version {
            Some(_) if streams_list => {
                return refusal(400, "the testbed's fault proxy serves only plain lists now");
            }
            Some(version) => {
                let kept = query
                    .iter()
                    .filter(|(name, _)| !name.starts_with("resourceVersion"));
                let exact = [
                    ("resourceVersion", &*version),
                    ("resourceVersionMatch", "Exact"),
                ];
                request
                    .url_mut()
                    .query_pairs_mut()
                    .clear()
                    .extend_pairs(kept)
                    .extend_pairs(exact);
            }
            None => {}
        }
    }
    if !watches {
        return Ok(relay.client.execute(request).await?.into());
    }

    // In JSON an event is a line. Every client that prefers a binary format takes JSON too.
    let accepted = request
        .headers()
        .get(header::ACCEPT)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default();
    let json = accepted
        .split(',')
        .filter(|kind| kind.contains("application/json"))
        .chain(["application/json"]);
    let json = json.collect::<Vec<_>>().join(",").parse()?;
    request.headers_mut().insert(header::ACCEPT, json);
    let expiries = rules.get().expiries;
    let response = Response::<Body>::from(relay.client.execute(request).await?);
    if !response.status().is_success() {
        return Ok(response);
    }
    Ok(response.map(|body| {
        let (events, reader) = receive(body, rules.clone(), streams_list);
        let watch = Watch {
            events,
            rules,
            expiries,
            _reader: reader,
        };
        Body::wrap_stream(stream::unfold(Some(watch), async |watch| {
            watch?.next().await
        }))
    }))
}

type Line = Result<String, LinesCodecError>;

/// Reads ahead of the client, so that each event is judged and timed as it arrives. A list's events have no time.
fn receive(
    body: Body,
    mut rules: Current,
    mut listing: bool,
) -> (mpsc::UnboundedReceiver<(Option<Instant>, Line)>, Task) {
    let (sender, events) = mpsc::unbounded_channel();
    let bytes = StreamReader::new(BodyDataStream::new(body).map_err(std::io::Error::other));
    let mut lines = FramedRead::new(bytes, LinesCodec::new());
    let reader = tokio::spawn(async move {
        while let Some(line) = lines.next().await {
            let is = |kind: &str| {
                line.as_ref().is_ok_and(|line| {
                    serde_json::from_str::<Value>(line).is_ok_and(|event| event["type"] == kind)
                })
            };
            if listing {
                listing = !is("BOOKMARK");
                _ = sender.send((None, line));
            } else if !rules.get().drop_events || line.is_err() || is("ERROR") {
                _ = sender.send((Some(Instant::now()), line));
            }
        }
    });
    (events, Task::new(reader))
}

struct Watch {
    events: mpsc::UnboundedReceiver<(Option<Instant>, Line)>,
    rules: Current,
    expiries: u64,
    _reader: Task,
}

impl Watch {
    /// The next line, and the watch if it goes on.
    async fn next(mut self) -> Option<(Line, Option<Self>)> {
        let mut rules = self.rules.clone();
        let expired = async {
            while rules.get().expiries == self.expiries {
                rules.changed().await;
            }
        };
        let event = async {
            let (arrived, line) = self.events.recv().await?;
            if let Some(arrived) = arrived {
                self.rules.delay(arrived, |rules| rules.event_delay).await;
            }
            Some(line.map(|line| line + "\n"))
        };
        tokio::select! {
            biased;
            () = expired => {
                let gone = status(410, "Expired", "expired by the testbed's fault proxy");
                Some((Ok(format!("{}\n", json!({"type": "ERROR", "object": gone}))), None))
            }
            line = event => Some((line?, Some(self))),
        }
    }
}
