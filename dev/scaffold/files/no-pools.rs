//! This provider has no machine pools. `cargo dev update --with-pools` adds them.

use capi_provider_runtime::manager::Manager;

use crate::cluster::Members;
use crate::session::Clouds;
use crate::wiring::Stores;

/// Gives the kinds that a deleted cluster must wait for, beside its machines.
pub fn register(_manager: &mut Manager<Clouds>, _stores: &Stores) -> Vec<Box<dyn Members>> {
    Vec::new()
}
