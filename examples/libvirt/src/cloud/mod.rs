//! libvirt, in the provider's own terms. Nothing outside this folder knows it.
//!
//! `capi_provider_contract::cloud` says what the plans ask of a cloud. `adapter.rs` answers, with
//! the help of the other files.

mod adapter;
mod calls;
mod credentials;
mod domains;
mod launch;
mod resize;
mod rpc;
mod seed;
mod volumes;
mod xdr;
mod xml;

use capi_provider_contract::Provider;

pub use self::adapter::{Adapter, Connector, EXAMPLES, Settings};
use crate::api;

pub fn provider(connector: Connector) -> Provider<Adapter> {
    Provider::new(connector)
        .with_shared_identities::<api::Identity>()
        .with_conversions(api::crds())
}
