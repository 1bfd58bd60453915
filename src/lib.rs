//! A Cluster API infrastructure provider. Start reading at `machine/plan.rs`.
//!
//! `api/` and `cloud/` describe one cloud, and are the two folders that an author edits. The rest
//! speaks only the contract's words, and is the same for every cloud.
//!
//! This library is internal: it serves the manager, and this workspace's own tools and tests.
#![doc(hidden)]

pub mod api;
pub mod cloud;
pub mod reasons;
pub mod session;
pub mod wiring;

mod bootstrap;
mod cluster;
mod credentials;
mod flags;
mod machine;
mod membership;
mod pool;
mod template;
#[cfg(test)]
mod test_specs;

pub use flags::Flags;
