//! The objects of one kind: a cache that shows our own writes, and the ways to read and write.

mod api_server;
mod cache;
mod stored;
mod watch;

use std::sync::{Arc, Weak};

use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams, Preconditions};
use kube::{Resource, ResourceExt};
use parking_lot::RwLock;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

pub use self::api_server::Error;
pub(crate) use self::api_server::{ApiServer, Dial, Request};
pub use self::cache::Change;
use self::cache::{Cache, key_of};
pub use self::stored::{Kind, Stored};
pub(crate) use self::watch::{Presence, Sight};
use crate::Names;
use crate::capi::{Object, WATCH_FILTER_LABEL};
use crate::jitter::Jitter;
use crate::queue::{Key, Queue};

/// Each page of a list is held whole, as text, while it is parsed.
const PAGE_ITEMS: u32 = 100;

/// What all the stores of one manager share.
pub(crate) struct Shared {
    pub api: ApiServer,
    pub names: Names,
    pub namespace: Option<String>,
    pub watch_filter: Option<String>,
    pub jitter: Jitter,
}

pub(crate) type Listener<K> = dyn Fn(&Change<K>) + Send + Sync;

type QueueChange<K> = fn(&Queue, &Change<K>);

/// The objects of one kind. [`Manager::watch`](crate::manager::Manager::watch) makes one, and
/// its clones share everything.
///
/// It holds objects outside `--watch-filter` too: another manager's object still owns its cloud
/// resources, and still needs its Secret.
///
/// It can hold an object that the API server no longer has. A delete that is under way ignores a
/// finalizer that is stored while it runs, so an object can vanish with our finalizer on it. We
/// keep such an object, as deleting, until its plan removes the finalizer.
pub struct Store<K>(Arc<Inner<K>>);

struct Inner<K> {
    shared: Arc<Shared>,
    /// The only namespace that is watched, if there is such.
    namespace: Option<String>,
    /// Only objects with this label are watched.
    label: Option<&'static str>,
    cache: Cache<K>,
    sight: Arc<Sight>,
    queue: Arc<Queue>,
    /// The manager owns them. They hold stores, so a store that owned them would never be freed.
    listeners: RwLock<Vec<Weak<Listener<K>>>>,
    /// Hears only of what the watch brings, and so not of our own writes.
    on_watch: RwLock<Option<QueueChange<K>>>,
}

impl<K> Clone for Store<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// A whole list, and the version that a watch goes on from.
struct List<K> {
    objects: Vec<Arc<Stored<K>>>,
    version: String,
}

/// Reading.
impl<K: Kind> Store<K> {
    /// The object as the cache has it.
    pub fn cached(&self, namespace: &str, name: &str) -> Option<Arc<Stored<K>>> {
        self.0.cache.get(&Key::new(namespace, name))
    }

    /// The objects of one namespace, as the cache has them.
    pub fn cached_in(&self, namespace: &str) -> Vec<Arc<Stored<K>>> {
        self.cached_starting_with(namespace, "")
    }

    /// Those of them whose names begin so. The others cost nothing.
    pub fn cached_starting_with(&self, namespace: &str, prefix: &str) -> Vec<Arc<Stored<K>>> {
        self.0.cache.starting_with(namespace, prefix)
    }

    /// The object that another one names, if it names one.
    ///
    /// Watches are not in step with each other, so a miss in the cache is checked.
    pub async fn find(
        &self,
        namespace: &str,
        name: Option<&str>,
    ) -> Result<Option<Arc<Stored<K>>>, Error> {
        match name.and_then(|name| self.cached(namespace, name)) {
            Some(found) => Ok(Some(found)),
            None => self.fetch(namespace, name).await,
        }
    }

    /// As [`Store::find`], but from the API server itself, past the cache.
    pub async fn fetch(
        &self,
        namespace: &str,
        name: Option<&str>,
    ) -> Result<Option<Arc<Stored<K>>>, Error> {
        // The name may be anyone's text, and it goes into a URL. What cannot be a name names nothing.
        let Some(name) = name.filter(|name| is_name(name)) else {
            return Ok(None);
        };
        let request = requests::<K>(Some(namespace)).get(name, &Default::default())?;
        match self.send(request).await {
            Ok(found) => Ok(Some(found)),
            Err(Error::NotFound) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The objects of one namespace, from the API server itself.
    pub async fn fetch_in(&self, namespace: &str) -> Result<Vec<Arc<Stored<K>>>, Error> {
        self.fetch_selected(namespace, self.0.label).await
    }

    /// Those of them that a label selector picks.
    pub async fn fetch_selected(
        &self,
        namespace: &str,
        selector: Option<&str>,
    ) -> Result<Vec<Arc<Stored<K>>>, Error> {
        match self.list(Some(namespace), selector).await {
            Ok(list) => Ok(list.objects),
            // The kind is not served.
            Err(Error::NotFound) => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    }

    /// Fails with [`Error::Conflict`] unless the API server has the object just as we have it.
    pub async fn confirm(&self, object: &Stored<K>) -> Result<(), Error> {
        let live = self.fetch(object.ns(), Some(object.name())).await?;
        let version = live.as_ref().and_then(|live| live.resource_version());
        if version == object.resource_version() {
            return Ok(());
        }
        if let Some(live) = live {
            self.tell(self.0.cache.note(live));
        }
        Err(Error::Conflict)
    }

    /// False if `--watch-filter` leaves the object to another manager.
    pub(crate) fn selects(&self, object: &Stored<K>) -> bool {
        let filter = self.0.shared.watch_filter.as_deref();
        filter.is_none() || object.label(WATCH_FILTER_LABEL) == filter
    }

    async fn list(
        &self,
        namespace: Option<&str>,
        selector: Option<&str>,
    ) -> Result<List<K>, Error> {
        #[derive(Deserialize)]
        struct Page<'a> {
            metadata: kube::core::ListMeta,
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }
        let mut params = ListParams::default().limit(PAGE_ITEMS);
        params.label_selector = selector.map(Into::into);
        let mut objects = Vec::new();
        loop {
            let request = requests::<K>(namespace).list(&params)?;
            let body = self.0.shared.api.send(request).await?;
            let page: Page = serde_json::from_slice(&body)?;
            for item in page.items.unwrap_or_default() {
                objects.push(Arc::new(Stored::parse(item.get())?));
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                let version = page.metadata.resource_version.unwrap_or_default();
                return Ok(List { objects, version });
            }
        }
    }

    async fn send(&self, request: Request) -> Result<Arc<Stored<K>>, Error> {
        let body = self.0.shared.api.send(request).await?;
        let json = str::from_utf8(&body).map_err(|error| Error::Failed(error.to_string()))?;
        Ok(Arc::new(Stored::parse(json)?))
    }
}

/// Writing. A write to an object fails with [`Error::Conflict`] if it has changed since it was read.
impl<K: Kind> Store<K> {
    /// Applies a JSON merge patch to the metadata or the spec, and gives the object as it then is.
    pub async fn patch(&self, object: &ObjectMeta, patch: Value) -> Result<Arc<Stored<K>>, Error> {
        self.merge(object, None, patch).await
    }

    /// Adds the provider's finalizer.
    pub async fn add_finalizer(&self, object: &Stored<K>) -> Result<Arc<Stored<K>>, Error> {
        self.patch(object.meta(), self.finalizer_patch(object, true))
            .await
    }

    /// Removes the provider's finalizer.
    pub async fn remove_finalizer(&self, object: &Stored<K>) -> Result<Arc<Stored<K>>, Error> {
        if object.is_on_api_server() {
            return self
                .patch(object.meta(), self.finalizer_patch(object, false))
                .await;
        }
        self.tell(self.0.cache.remove(object.meta()));
        let mut released = object.clone();
        released.finalizers_mut().clear();
        Ok(Arc::new(released))
    }

    /// Creates an object in this namespace, from its JSON.
    pub async fn create(&self, namespace: &str, object: &Value) -> Result<Arc<Stored<K>>, Error> {
        let params = PostParams {
            field_manager: Some(self.names().manager.into()),
            ..PostParams::default()
        };
        let body = serde_json::to_vec(object)?;
        let request = requests::<K>(Some(namespace)).create(&params, body)?;
        let created = self.send(request).await?;
        self.take_change(self.0.cache.note_new(created.clone()));
        Ok(created)
    }

    /// Deletes the object, and no other of its name. It succeeds if the object is gone already.
    pub async fn delete(&self, object: &ObjectMeta) -> Result<(), Error> {
        let params = DeleteParams::default().preconditions(Preconditions {
            uid: object.uid.clone(),
            resource_version: None,
        });
        let name = object.name.as_deref().unwrap_or_default();
        let request = requests::<K>(object.namespace.as_deref()).delete(name, &params)?;
        match self.send(request).await {
            Ok(kept) if kept.is_deleting() => self.take_change(self.0.cache.note(kept)),
            // The reply for one that no finalizer has kept is a Status.
            Ok(_) | Err(Error::NotFound) => self.tell(self.0.cache.remove(object)),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Logs a warning about the object, and makes an Event of it.
    pub async fn warn(&self, object: &Stored<K>, reason: &str, message: &str) {
        tracing::warn!(reason = %reason, "{message}");
        self.event(object, "Warning", reason, message).await;
    }

    /// We make Events only of changes. With no repeats to fold, kube's `Recorder` would only add a cache.
    pub(crate) async fn event(&self, object: &Stored<K>, kind: &str, reason: &str, note: &str) {
        let event = Event {
            metadata: ObjectMeta {
                name: Some(uuid::Uuid::new_v4().to_string()),
                ..ObjectMeta::default()
            },
            regarding: Some(object.object_ref(&())),
            type_: Some(kind.into()),
            reason: Some(reason.into()),
            // The API server refuses a longer one.
            note: Some(note[..note.floor_char_boundary(1024)].into()),
            action: Some("Reconcile".into()),
            event_time: Some(MicroTime(jiff::Timestamp::now())),
            reporting_controller: Some(self.names().manager.into()),
            reporting_instance: Some(self.names().manager.into()),
            ..Event::default()
        };
        let send = async {
            let body = serde_json::to_vec(&event)?;
            let request = requests::<Event>(Some(object.ns())).create(&Default::default(), body)?;
            self.0.shared.api.send(request).await
        };
        // An Event is a courtesy: losing one must not fail the reconcile.
        if let Err(error) = send.await {
            tracing::debug!("an Event was lost: {error}");
        }
    }

    pub(crate) async fn patch_status(
        &self,
        object: &Stored<K>,
        status: Value,
    ) -> Result<(), Error> {
        if object.is_on_api_server() {
            self.merge(object.meta(), Some("status"), json!({"status": status}))
                .await?;
        }
        Ok(())
    }

    /// It holds the whole list of finalizers, since a merge patch replaces lists.
    pub(crate) fn finalizer_patch(&self, object: &Stored<K>, is_present: bool) -> Value {
        let ours = self.names().finalizer;
        let mut finalizers = object.finalizers().to_vec();
        if !is_present {
            finalizers.retain(|finalizer| finalizer != ours);
        } else if !object.is_kept_by(ours) {
            finalizers.push(ours.into());
        }
        json!({"metadata": {"finalizers": finalizers}})
    }

    async fn merge(
        &self,
        object: &ObjectMeta,
        subresource: Option<&str>,
        mut patch: Value,
    ) -> Result<Arc<Stored<K>>, Error> {
        let version = object.resource_version.clone().ok_or(Error::NotFound)?;
        patch["metadata"]["resourceVersion"] = version.into();
        let patch = Patch::Merge(patch);
        let params = PatchParams {
            field_manager: Some(self.names().manager.into()),
            ..PatchParams::default()
        };
        let requests = requests::<K>(object.namespace.as_deref());
        let name = object.name.as_deref().unwrap_or_default();
        let request = match subresource {
            Some(part) => requests.patch_subresource(part, name, &params, &patch)?,
            None => requests.patch(name, &params, &patch)?,
        };
        let written = self.send(request).await?;
        self.tell(self.0.cache.note(written.clone()));
        Ok(written)
    }
}

/// Waking.
impl<K: Kind> Store<K> {
    /// Has the object reconciled now, even if it is backing off.
    pub fn wake(&self, namespace: &str, name: &str) {
        self.0.queue.wake(Key::new(namespace, name));
    }

    /// Wakes the objects of this namespace that pass the test.
    pub fn wake_where(&self, namespace: &str, test: impl Fn(&Stored<K>) -> bool) {
        for object in self.cached_in(namespace) {
            if test(&object) {
                self.0.queue.wake(key_of(&object));
            }
        }
    }

    pub(crate) fn queue(&self) -> &Arc<Queue> {
        &self.0.queue
    }

    pub(crate) fn listen(&self, listener: &Arc<Listener<K>>) {
        self.0.listeners.write().push(Arc::downgrade(listener));
    }

    /// From now on, each object that changes is queued.
    pub(crate) fn queue_changes(&self) {
        *self.0.on_watch.write() = Some(queue_change);
    }

    fn tell(&self, change: Option<Change<K>>) {
        let Some(change) = change else { return };
        for listener in self.0.listeners.read().iter().filter_map(Weak::upgrade) {
            listener(&change);
        }
    }
}

impl<K: Kind> Store<K> {
    pub(crate) fn new(shared: Arc<Shared>, label: Option<&'static str>) -> Self {
        Self::within(shared.namespace.clone(), shared, label)
    }

    /// No watch would ever take an object out of its cache, so none is put in.
    pub(crate) fn unwatched(shared: Arc<Shared>) -> Self {
        let store = Self::new(shared, None);
        store.0.cache.advance(&u64::MAX.to_string());
        store
    }

    /// A store that pays no heed to `--namespace`.
    pub(crate) fn within(
        namespace: Option<String>,
        shared: Arc<Shared>,
        label: Option<&'static str>,
    ) -> Self {
        Self(Arc::new(Inner {
            namespace,
            shared,
            label,
            cache: Cache::default(),
            sight: Arc::new(Sight::new(K::kind(&()).into_owned())),
            queue: Arc::default(),
            listeners: RwLock::default(),
            on_watch: RwLock::default(),
        }))
    }

    pub(crate) fn names(&self) -> &Names {
        &self.0.shared.names
    }

    pub(crate) fn all(&self) -> Vec<Arc<Stored<K>>> {
        self.0.cache.all()
    }

    pub(crate) fn sight(&self) -> Arc<Sight> {
        self.0.sight.clone()
    }
}

/// The generation alone would miss owners, finalizers and the pause annotation. A change to the
/// status alone is usually our own, and must not cut a backoff short.
fn queue_change<K: Kind>(queue: &Queue, change: &Change<K>) {
    let is_edited = change.touches(|object| &object.meta().uid)
        || change.touches(|object| object.meta().generation)
        || change.touches(Object::is_deleting)
        || change.touches(ResourceExt::labels)
        || change.touches(ResourceExt::annotations)
        || change.touches(ResourceExt::finalizers)
        || change.touches(ResourceExt::owner_references);
    let key = key_of(change.object());
    if is_edited {
        queue.wake(key);
    } else {
        queue.nudge(key);
    }
}

/// Forms the requests about a kind.
pub(crate) fn requests<K: Resource<DynamicType = ()>>(
    namespace: Option<&str>,
) -> kube::core::Request {
    kube::core::Request::new(K::url_path(&(), namespace))
}

fn is_name(text: &str) -> bool {
    text.starts_with(char::is_alphanumeric)
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '.')
}
