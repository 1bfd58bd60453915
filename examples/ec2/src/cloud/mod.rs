//! EC2, in the provider's own terms. Nothing outside this folder knows AWS.
//!
//! `capi_provider_contract::cloud` says what the plans ask of a cloud. `adapter.rs` answers, with
//! the help of the other files.

mod adapter;
pub mod balancers;
mod capacity;
mod errors;
pub mod instances;
mod keys;
pub mod network;
pub mod query;
mod tags;
mod user_data;
mod zones;

use capi_provider_contract::Provider;

pub use self::adapter::{Adapter, Connector, EXAMPLES, Settings};
pub use self::keys::Credentials;

pub fn provider(connector: Connector) -> Provider<Adapter> {
    Provider::new(connector)
}
