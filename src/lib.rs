//! A Cluster API infrastructure provider for the Acme cloud. Start reading at `machine/plan.rs`.
//!
//! This library is internal: it serves the manager, and this workspace's own tools and tests.
#![doc(hidden)]

pub mod account;
pub mod api;
pub mod capi;
pub mod cloud;
pub mod cluster;
pub mod controller;
pub mod machine;
pub mod manager;
pub mod template;
