//! The cloud. Nothing outside this folder knows its SDK.
//!
//! `capi_provider_contract::cloud` says what the plans ask of a cloud. `adapter.rs` answers, with
//! the help of the other files.

mod adapter;
mod connector;
mod convert;
mod network;
mod pools;
pub mod tags;

use capi_provider_contract::Provider;

pub use self::adapter::Adapter;
pub use self::connector::{Connector, EXAMPLES, Settings};

/// What else the provider has goes here too, such as steps of its own, with `with_steps`.
pub fn provider(connector: Connector) -> Provider<Adapter> {
    Provider::new(connector).with_pools()
}
