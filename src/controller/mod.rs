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
pub use report::{Outcome, Reason, Report};
use serde::de::DeserializeOwned;
pub use stored::Stored;

/// A reconcile takes a handful of steps. More means that a step had no effect, and must not spin.
pub const MAX_STEPS: usize = 32;

/// A namespaced Kubernetes object.
pub trait Object:
    Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned + Send + Sync + 'static
{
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
        self.finalizers().iter().any(|finalizer| finalizer == crate::api::FINALIZER)
    }

    /// The whole list, with or without ours: a merge patch replaces lists.
    fn finalizers_with_ours(&self, ours: bool) -> Vec<&str> {
        let others = self.finalizers().iter().map(String::as_str).filter(|other| *other != crate::api::FINALIZER);
        others.chain(ours.then_some(crate::api::FINALIZER)).collect()
    }
}

impl<K> Object for K where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
        + Clone
        + Debug
        + DeserializeOwned
        + Send
        + Sync
        + 'static
{
}
