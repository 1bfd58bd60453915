//! Every version of every object in a namespace, as a watch saw it. Checks wait on it, and failures quote it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use futures::StreamExt;
use kube::{
    Api,
    api::DynamicObject,
    runtime::{WatchStreamExt, watcher},
};
use serde_json::Value;
use tokio::sync::{oneshot, watch};
use tokio_util::task::AbortOnDropHandle;

use super::snapshot::{Snapshot, name, uid};

const TIMELINE_LINES: usize = 30;

enum Entry {
    Version(Arc<Snapshot>),
    Gone(Arc<Snapshot>),
    /// What the harness did.
    Note(String),
}

#[derive(Default)]
pub struct History {
    entries: Vec<(Duration, Entry)>,
    /// By UID.
    present: BTreeMap<String, Arc<Snapshot>>,
    gone: BTreeSet<String>,
    /// When an object last took a step in its life: it got or lost a finalizer, was provisioned, or went.
    pub last_step: Option<Instant>,
}

impl History {
    /// The latest version of this very object: not of another with its name.
    pub fn now(&self, object: &Value) -> Option<&Arc<Snapshot>> {
        self.present.get(uid(object))
    }

    pub fn is_gone(&self, object: &Value) -> bool {
        self.gone.contains(uid(object))
    }

    pub fn present(&self) -> impl Iterator<Item = &Arc<Snapshot>> {
        self.present.values()
    }

    /// Oldest first.
    pub fn versions(&self) -> impl Iterator<Item = &Arc<Snapshot>> {
        self.entries.iter().filter_map(|(_, entry)| {
            if let Entry::Version(version) = entry {
                Some(version)
            } else {
                None
            }
        })
    }

    pub fn versions_of(&self, object: &Value) -> Vec<Arc<Snapshot>> {
        self.versions()
            .filter(|version| uid(version) == uid(object))
            .cloned()
            .collect()
    }

    /// What happened to the objects of this kind and name, among what the harness did.
    pub fn timeline(&self, object: &Value) -> Vec<String> {
        let concerns =
            |other: &Value| other["kind"] == object["kind"] && name(other) == name(object);
        let (mut lines, mut last) = (Vec::new(), None);
        for (at, entry) in &self.entries {
            let what = match entry {
                Entry::Note(note) => format!("[{note}]"),
                Entry::Version(version) if concerns(version) => {
                    version.changes_since(last.replace(&**version))
                }
                Entry::Gone(version) if concerns(version) => {
                    last = None;
                    "gone".to_owned()
                }
                _ => continue,
            };
            lines.push(format!("{:6.2}s  {what}", at.as_secs_f64()));
        }
        if lines.len() > TIMELINE_LINES {
            let cut = TIMELINE_LINES / 2..lines.len() - TIMELINE_LINES / 2;
            lines.splice(cut.clone(), [format!("         … {} more", cut.len())]);
        }
        lines
    }

    fn see(&mut self, at: Duration, version: Snapshot) {
        let version = Arc::new(version);
        let old = self
            .present
            .insert(uid(&version).to_owned(), version.clone());
        let steps = |old: &Arc<Snapshot>| {
            old.provisioned != version.provisioned
                || old["metadata"]["finalizers"] != version["metadata"]["finalizers"]
        };
        if old.as_ref().is_some_and(steps) {
            self.last_step = Some(Instant::now());
        }
        if old.is_none_or(|old| old.resource_version() != version.resource_version()) {
            self.entries.push((at, Entry::Version(version)));
        }
    }

    fn lose(&mut self, at: Duration, uid: &str) {
        self.gone.insert(uid.to_owned());
        self.last_step = Some(Instant::now());
        self.entries
            .extend(self.present.remove(uid).map(|last| (at, Entry::Gone(last))));
    }
}

pub struct Journal {
    history: watch::Sender<History>,
    started: Instant,
    watches: Vec<AbortOnDropHandle<()>>,
}

impl Journal {
    pub fn new() -> Self {
        Self {
            history: watch::Sender::default(),
            started: Instant::now(),
            watches: Vec::new(),
        }
    }

    /// Follows one kind, whose `provisioned` flag is at a dotted path. The answer comes once nothing can be missed.
    pub fn follow(
        &mut self,
        api: Api<DynamicObject>,
        types: [String; 2],
        provisioned: &'static str,
    ) -> oneshot::Receiver<()> {
        let (history, started) = (self.history.clone(), self.started);
        let (ready, answer) = oneshot::channel();
        self.watches
            .push(AbortOnDropHandle::new(tokio::spawn(async move {
                let (mut ready, mut listed) = (Some(ready), BTreeSet::new());
                let mut events = watcher(api, watcher::Config::default())
                    .default_backoff()
                    .boxed();
                while let Some(event) = events.next().await {
                    let (Ok(event), at) = (event, started.elapsed()) else {
                        continue;
                    };
                    history.send_modify(|history| match event {
                        watcher::Event::Init => listed.clear(),
                        watcher::Event::InitApply(object) | watcher::Event::Apply(object) => {
                            listed.extend(object.metadata.uid.clone());
                            history.see(at, Snapshot::new(object, &types, provisioned));
                        }
                        watcher::Event::Delete(object) => {
                            history.lose(at, &object.metadata.uid.unwrap_or_default())
                        }
                        watcher::Event::InitDone => {
                            let missed = history.present().filter(|old| {
                                old["kind"] == types[1] && !listed.contains(uid(old))
                            });
                            for uid in Vec::from_iter(missed.map(|old| uid(old).to_owned())) {
                                history.lose(at, &uid);
                            }
                            _ = ready.take().map(|ready| ready.send(()));
                        }
                    });
                }
            })));
        answer
    }

    pub fn note(&self, note: String) {
        self.history.send_modify(|history| {
            history
                .entries
                .push((self.started.elapsed(), Entry::Note(note)))
        });
    }

    pub fn read<T>(&self, look: impl FnOnce(&History) -> T) -> T {
        look(&self.history.borrow())
    }

    /// Whether it came to hold in time.
    pub async fn until(&self, within: Duration, holds: impl FnMut(&History) -> bool) -> bool {
        let mut changes = self.history.subscribe();
        matches!(
            tokio::time::timeout(within, changes.wait_for(holds)).await,
            Ok(Ok(_))
        )
    }
}
