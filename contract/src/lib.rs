//! Cluster API's contract for an infrastructure provider. Start reading at `machine/plan.rs`.
//!
//! A provider gives this library its kinds ([`api`]) and an adapter for its cloud ([`cloud`]), and
//! runs the [`Provider`] that results. Everything here is the same for every cloud: `C`, the one
//! type parameter, is the adapter.

#![expect(
    clippy::large_enum_variant,
    reason = "a reconcile has few steps, and boxes would clutter the plans"
)]

pub mod api;
pub mod cloud;
pub mod reasons;

mod bootstrap;
mod cluster;
mod credentials;
mod lifecycle;
mod machine;
mod membership;
mod own_steps;
mod pool;
mod provider;
mod session;
mod stores;
mod template;
#[cfg(test)]
mod testing;
mod wiring;

pub use self::own_steps::OwnSteps;
pub use self::provider::Provider;
pub use self::session::{Clouds, Session};
pub use self::stores::Stores;
