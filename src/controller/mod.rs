//! What every reconciler stands on: caches, a work queue, writes to the API server, and reports to users.

mod api_server;
mod cache;
mod context;
mod queue;
mod record;
mod report;
mod stored;

use std::fmt::Debug;

pub use api_server::ApiServer;
pub use cache::{Cache, Change};
pub use context::Context;
use k8s_openapi::NamespaceResourceScope;
use kube::{Resource, ResourceExt};
pub use queue::{Memory, Next, Queue, Reconciler};
pub use record::Record;
pub(crate) use report::report;
pub use report::{Halt, Outcome, Reason, Report};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
pub use stored::Stored;

use crate::api::FINALIZER;

/// A reconcile takes a handful of steps. More means that a step had no effect, and must not spin.
pub const MAX_STEPS: usize = 32;

/// A namespaced Kubernetes object.
pub trait Object: Namespaced + Clone + Debug + DeserializeOwned + Send + Sync + 'static {
    fn ns(&self) -> &str {
        self.meta().namespace.as_deref().unwrap_or_default()
    }

    fn name(&self) -> &str {
        self.meta().name.as_deref().unwrap_or_default()
    }

    fn is_deleting(&self) -> bool {
        self.meta().deletion_timestamp.is_some()
    }

    fn has_our_finalizer(&self) -> bool {
        self.finalizers()
            .iter()
            .any(|finalizer| finalizer == FINALIZER)
    }

    /// A patch that adds or removes our finalizer. It holds the whole list, since a merge patch replaces lists.
    fn finalizer_patch(&self, present: bool) -> Value {
        let others = self
            .finalizers()
            .iter()
            .map(String::as_str)
            .filter(|other| *other != FINALIZER);
        json!({"metadata": {"finalizers": others.chain(present.then_some(FINALIZER)).collect::<Vec<_>>()}})
    }
}

impl<K: Namespaced + Clone + Debug + DeserializeOwned + Send + Sync + 'static> Object for K {}

pub trait Namespaced: Resource<DynamicType = (), Scope = NamespaceResourceScope> {}
impl<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>> Namespaced for K {}
