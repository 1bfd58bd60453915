//! How an InfraMachine says that it stands for a member of a pool.

use capi_provider_runtime::launch::Record;
use capi_provider_runtime::store::Kind;
use kube::ResourceExt;
use sha2::{Digest, Sha256};

/// The record says so, because an owner can be lost: in a foreground deletion, the garbage collector
/// takes a deleted owner off an object that has another. The owner serves if the record is older
/// than that field, and is known by the ending of its kind, since a provider may have no such type.
pub fn is_member<K: Kind>(machine: &K, record: Option<&Record>) -> bool {
    record.is_some_and(|it| it.pool_token.is_some())
        || machine.owner_references().iter().any(|owner| {
            owner.kind.ends_with("MachinePool")
                && owner.api_version.split('/').next() == Some(&K::group(&()))
        })
}

/// The name of the InfraMachine for this instance of this pool. Core gives the Machine the same.
///
/// It follows from the two, so a create that is repeated makes no second object, and a copy of the
/// object under another name stands for nothing. A cloud's ids need not be valid names, hence the hash.
pub fn machine_name(pool: &str, instance: &str) -> String {
    let hash = format!("{:x}", Sha256::digest(format!("{pool}/{instance}")));
    format!("{}-{}", stem(pool), &hash[..12])
}

/// What the names of a pool's members begin with. Caches are sorted by name, so this is their index.
pub fn stem(pool: &str) -> &str {
    pool[..pool.floor_char_boundary(50)].trim_end_matches(['-', '.'])
}
