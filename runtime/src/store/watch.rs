//! Keeps a cache current, and knows when it is not.
//!
//! A watch that is silent may be idle or dead, and no client can tell which. So we ask the API
//! server to end each watch after a short term. One that ends on time was alive, and the next goes
//! on from where it stopped. After any other end we cannot know what we missed, and list again.
//!
//! That also covers a restore of etcd, after which the API server restarts with lower versions. A
//! watch that went on from our old, higher version would be accepted, and would then say nothing.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use http_body_util::BodyDataStream;
use kube::api::WatchParams;
use kube::{Resource, ResourceExt};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;

use super::{Change, Error, Kind, Store, Stored, requests};
use crate::capi::Object;

const TERM_SECONDS: u32 = 25;
const TERM: Duration = Duration::from_secs(TERM_SECONDS as u64);
/// How far from its term a watch may end, and still be on time.
const MARGIN: Duration = Duration::from_secs(5);
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// How often we look for an optional kind that is not served.
const LOOK_FOR_KIND: Duration = Duration::from_secs(30);

/// Whether the manager can run without a kind.
#[derive(Clone, Copy, PartialEq)]
pub enum Presence {
    Required,
    Optional,
}

/// How well one cache sees.
pub struct Sight {
    pub kind: String,
    state: watch::Sender<State>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    NeverListed,
    Seeing,
    BlindSince(Instant),
}

impl Sight {
    pub fn new(kind: String) -> Self {
        let state = watch::Sender::new(State::NeverListed);
        Self { kind, state }
    }

    pub fn is_synced(&self) -> bool {
        *self.state.borrow() != State::NeverListed
    }

    /// Until this returns, a miss in the cache does not mean that the object is absent.
    pub async fn synced(&self) {
        let mut state = self.state.subscribe();
        // It fails only if the sender is gone, and we hold that.
        let _ = state.wait_for(|state| *state != State::NeverListed).await;
    }

    /// How long a cache that was synced has failed to list.
    pub fn blind_for(&self) -> Duration {
        match *self.state.borrow() {
            State::BlindSince(since) => since.elapsed(),
            State::NeverListed | State::Seeing => Duration::ZERO,
        }
    }

    fn gain(&self) {
        self.state.send_replace(State::Seeing);
    }

    fn lose(&self) {
        self.state.send_modify(|state| {
            if *state == State::Seeing {
                *state = State::BlindSince(Instant::now());
            }
        });
    }
}

#[derive(Deserialize)]
struct Line<'a> {
    #[serde(rename = "type")]
    kind: EventKind,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum EventKind {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

impl<K: Kind> Store<K> {
    /// Runs for ever.
    pub(crate) async fn keep_current(self, presence: Presence) -> Infallible {
        let sight = &self.0.sight;
        let mut pause = FIRST_PAUSE;
        loop {
            let started = Instant::now();
            let Err(error) = self.list_and_watch().await;
            if error == Error::NotFound && presence == Presence::Optional {
                self.take_list(Vec::new());
                sleep(LOOK_FOR_KIND).await;
                continue;
            }
            sight.lose();
            tracing::warn!(
                kind = sight.kind,
                "the watch failed, and starts anew: {error}"
            );
            if started.elapsed() > TERM {
                pause = FIRST_PAUSE;
            }
            sleep(self.0.shared.jitter.scale(pause, 0.6..1.0)).await;
            pause = (2 * pause).min(LONGEST_PAUSE);
        }
    }

    async fn list_and_watch(&self) -> Result<Infallible, Error> {
        let list = self.list(self.0.namespace.as_deref(), self.0.label).await?;
        self.0.cache.advance(&list.version);
        self.take_list(list.objects);
        let mut version = list.version;
        loop {
            version = self.watch_for_a_term(version).await?;
        }
    }

    /// Gives the version that the next watch goes on from.
    async fn watch_for_a_term(&self, mut version: String) -> Result<String, Error> {
        let api = &self.0.shared.api;
        let mut params = WatchParams::default().timeout(TERM_SECONDS);
        params.label_selector = self.0.label.map(Into::into);
        let request = requests::<K>(self.0.namespace.as_deref()).watch(&params, &version)?;
        let stream = api.stream(request).await?;

        let ends = Instant::now() + TERM;
        let bytes = BodyDataStream::new(stream.body).map_err(std::io::Error::other);
        let mut lines = FramedRead::new(StreamReader::new(bytes), LinesCodec::new());
        loop {
            let deadline = ends.max(Instant::now()) + MARGIN;
            match timeout_at(deadline, lines.next()).await {
                Ok(Some(Ok(line))) => version = self.take_line(&line)?,
                Ok(Some(Err(error))) => return Err(Error::Failed(error.to_string())),
                Ok(None) if Instant::now() + MARGIN >= ends => return Ok(version),
                Ok(None) => return Err(Error::Failed("it ended early".into())),
                Err(_) => {
                    api.abandon(&stream.client);
                    return Err(Error::Failed("it went silent".into()));
                }
            }
        }
    }

    fn take_list(&self, objects: Vec<Arc<Stored<K>>>) {
        for change in self.0.cache.replace(objects) {
            self.take_change(Some(change));
        }
        self.0.sight.gain();
    }

    /// Takes in one event, and gives its version.
    fn take_line(&self, line: &str) -> Result<String, Error> {
        let Line { kind, object } = serde_json::from_str(line)?;
        let stored = Stored::<K>::parse(object.get())?;
        let version = stored.resource_version().unwrap_or_default();
        self.0.cache.advance(&version);
        match kind {
            EventKind::Added | EventKind::Modified => {
                self.take_change(self.0.cache.apply(Arc::new(stored)));
            }
            EventKind::Deleted => self.take_deletion(stored),
            EventKind::Bookmark => {}
            EventKind::Error => {
                let status: kube::core::Status = serde_json::from_str(object.get())?;
                return Err(Error::Failed(status.message));
            }
        }
        Ok(version)
    }

    /// An object that vanishes with our finalizer, and was never marked as deleting, lost a race:
    ///
    /// 1. Someone deletes it. The API server reads it, and sees no finalizer.
    /// 2. We store our finalizer, and may go on to create something at the cloud.
    /// 3. The API server removes the object, as it had decided to.
    ///
    /// So we keep it, as deleting and with no version, until its plan has cleaned up. With a
    /// label selector we cannot tell: an object that only leaves the selection looks deleted too.
    fn take_deletion(&self, mut gone: Stored<K>) {
        let is_overtaken = self.0.label.is_none()
            && gone.is_kept_by(self.names().finalizer)
            && !gone.is_deleting();
        if !is_overtaken {
            return self.take_change(self.0.cache.remove(gone.meta()));
        }
        gone.meta_mut().deletion_timestamp = Some(jiff::Timestamp::now().into());
        gone.meta_mut().resource_version = None;
        self.take_change(self.0.cache.apply(Arc::new(gone)));
    }

    pub(super) fn take_change(&self, change: Option<Change<K>>) {
        if let (Some(change), Some(on_watch)) = (&change, *self.0.on_watch.read()) {
            on_watch(&self.0.queue, change);
        }
        self.tell(change);
    }
}
