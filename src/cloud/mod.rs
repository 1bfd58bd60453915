//! The cloud, in the provider's own terms. Nothing outside this folder knows the cloud's SDK.

mod adapter;
mod error;
pub mod tags;
mod types;

pub use adapter::{Connector, Credentials, HAS_LOAD_BALANCERS, needs_update};
use async_trait::async_trait;
pub use error::{Error, ErrorKind};
pub use types::*;

use crate::api::AcmeMachineSpec;

pub type Result<T> = std::result::Result<T, Error>;

/// One account at the cloud. Callers add deadlines, rate limits, retries and metrics, so implementations add none.
///
/// Reads may lag writes, and a call that fails may still have taken effect. Every write must be safe to repeat.
#[async_trait]
pub trait Cloud: Send + Sync {
    /// The account that the credentials belong to.
    async fn identity(&self) -> Result<Identity>;

    /// May be empty.
    async fn zones(&self) -> Result<Vec<String>>;

    async fn capacity(&self, spec: &AcmeMachineSpec) -> Result<Capacity>;

    /// Makes at most one instance for a mark, however often it is called, and puts the mark on it in the same call.
    /// A repeat returns that instance, or fails with [`ErrorKind::AlreadyExists`].
    async fn launch(&self, launch: &Launch<'_>) -> Result<Instance>;

    /// `None` only if the cloud itself says that there is no such instance.
    async fn instance(&self, id: &str) -> Result<Option<Instance>>;

    /// The marked instances that match, in any state, from every page.
    async fn instances(&self, filter: Filter<'_>) -> Result<Vec<Instance>>;

    /// Applies the spec's mutable fields. Called only when [`needs_update`] says so.
    async fn update(&self, instance: &Instance, spec: &AcmeMachineSpec) -> Result<Instance>;

    /// Starts to end the instance, and returns its state.
    async fn terminate(&self, id: &str) -> Result<State>;

    /// As [`Cloud::instances`]. A cloud without load balancers leaves out this method and those below it.
    async fn balancers(&self, _filter: Filter<'_>) -> Result<Vec<Balancer>> {
        Ok(Vec::new())
    }

    /// As [`Cloud::launch`].
    async fn create_balancer(&self, _mark: &Mark, _port: Option<u16>) -> Result<Balancer> {
        Err(Error::new(
            ErrorKind::Refused,
            "this cloud has no load balancers",
        ))
    }

    async fn delete_balancer(&self, _id: &str) -> Result<Balancer> {
        Err(Error::new(
            ErrorKind::Refused,
            "this cloud has no load balancers",
        ))
    }

    async fn register(&self, _balancer: &str, _instance: &str) -> Result<Balancer> {
        Err(Error::new(
            ErrorKind::Refused,
            "this cloud has no load balancers",
        ))
    }

    /// Succeeds too if the instance is not registered, or is gone.
    async fn deregister(&self, _balancer: &str, _instance: &str) -> Result<Balancer> {
        Err(Error::new(
            ErrorKind::Refused,
            "this cloud has no load balancers",
        ))
    }
}
