//! Steps of an author's own in a machine's life.

use async_trait::async_trait;
use capi_provider_runtime::reconcile::Report;
use kube::Client;

use crate::cloud::{Conventions, Instance};

/// What a provider adds to the machine's plan. Give it to [`Provider::with_steps`](crate::Provider::with_steps).
///
/// Each is called again after any crash, so it must be safe to repeat. `Ok` lets the machine go on.
/// An `Err` holds it there, and becomes its `Ready` condition. The reason's class says when it is
/// called again: give `Class::InProgress` for a wait, and `Class::Failed` for a failure.
#[async_trait]
pub trait OwnSteps<C: Conventions>: Send + Sync + 'static {
    /// Called before each create. The finalizer is stored by then, so `release` is sure to follow.
    async fn before_launch(&self, _machine: &C::Machine, _kube: &Client) -> Result<(), Report> {
        Ok(())
    }

    /// Called once the instance runs, and before the machine is first ready.
    async fn once_running(
        &self,
        _machine: &C::Machine,
        _instance: &Instance,
        _kube: &Client,
    ) -> Result<(), Report> {
        Ok(())
    }

    /// Called once the instance is gone, or if there never was one, and before the finalizer goes.
    async fn release(&self, _machine: &C::Machine, _kube: &Client) -> Result<(), Report> {
        Ok(())
    }
}
