//! How an InfraMachine says that it stands for a member of a pool.

use capi_provider_runtime::capi::Object;
use kube::{Resource, ResourceExt};
use sha2::{Digest, Sha256};

use crate::api::InfraMachine;

/// The InfraMachinePool that owns this machine, if one does. It is known by the ending of its kind,
/// since a provider that has no pools has no such type.
pub fn pool_of(machine: &impl Object) -> Option<&str> {
    let mut owners = machine.owner_references().iter();
    let pool = owners.find(|owner| {
        owner.kind.ends_with("MachinePool")
            && owner.api_version.split('/').next() == Some(&InfraMachine::group(&()))
    })?;
    Some(&pool.name)
}

/// The name of the InfraMachine for this instance of this pool.
///
/// It follows from the two, so a create that is repeated makes no second object, and a copy of the
/// object under another name stands for nothing. A cloud's ids need not be valid names, hence the hash.
pub fn machine_name(pool: &str, instance: &str) -> String {
    let stem = pool[..pool.floor_char_boundary(50)].trim_end_matches(['-', '.']);
    let hash = format!("{:x}", Sha256::digest(format!("{pool}/{instance}")));
    format!("{stem}-{}", &hash[..12])
}
