//! Tells whether a group's template is the one that the pool asks for, and whether a member is.
//!
//! A cloud never gives user data back, so we cannot compare templates. We store a *stamp* with each
//! instead: two hashes, as `REVISION.DETAILS`. A member of another revision is replaced. A change to
//! the details reaches new members only.

use capi_provider_runtime::capi::MachinePool;
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::api::{InfraMachinePool, NetworkPart};
use crate::cloud::BootstrapData;

pub fn of(
    pool: &InfraMachinePool,
    owner: &MachinePool,
    data: &BootstrapData,
    network: &[NetworkPart],
) -> String {
    // Another Secret means another bootstrap config. New data in the same Secret does not: the
    // bootstrap provider rewrites it every few minutes, with a new token.
    let machine = &owner.spec.template.spec;
    let revision = json!({
        "template": pool.spec.template.clone().unwrap_or_default(),
        "version": machine.version,
        "secret": machine.bootstrap.secret(),
    });
    let details = json!({
        "data": format!("{:x}", Sha256::digest(data.bytes.expose_secret())),
        "format": data.format,
        "zones": owner.failure_domains(),
        "network": network,
    });
    format!("{}.{}", hash(revision), hash(details))
}

pub fn revision(stamp: &str) -> &str {
    stamp
        .split_once('.')
        .map_or(stamp, |(revision, _)| revision)
}

/// A release that adds an optional field, or reorders fields, must not roll every pool. So fields
/// that are not set are left out, and the rest are sorted.
pub fn hash(mut value: Value) -> String {
    drop_nulls(&mut value);
    value.sort_all_objects();
    let hash = format!("{:x}", Sha256::digest(value.to_string()));
    hash[..16].into()
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
