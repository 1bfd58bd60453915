//! A Node's Lease.
//!
//! A real kubelet renews it every ten seconds. In a simulated cluster that happens only when somebody reads it, so that
//! an idle one does no work.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::kinds::LEASE;
use super::store::{Key, Store};

pub const NAMESPACE: &str = "kube-node-lease";
const DURATION_SECONDS: u32 = 40;
const RENEWAL: SignedDuration = SignedDuration::from_secs(10);

/// Creates or renews it, unless it is fresh.
pub fn renew(store: &mut Store, node: &Value) {
    let name = node["metadata"]["name"].as_str().unwrap_or_default();
    let mut lease = store.get(&key(name)).unwrap_or_default();
    let now = Timestamp::now();
    let renewed = lease["spec"]["renewTime"]
        .as_str()
        .and_then(|time| time.parse().ok());
    if renewed.is_some_and(|renewed| now.duration_since(renewed) < RENEWAL) {
        return;
    }
    json_patch::merge(&mut lease, &renewal(node));
    store.put(LEASE, lease);
}

/// The Node's Lease, as of now.
pub fn renewal(node: &Value) -> Value {
    let (name, now) = (&node["metadata"]["name"], Timestamp::now());
    json!({
        "apiVersion": LEASE.api_version(), "kind": LEASE.name,
        "metadata": {"namespace": NAMESPACE, "name": name, "ownerReferences": [owner(node)]},
        "spec": {"holderIdentity": name, "leaseDurationSeconds": DURATION_SECONDS, "renewTime": format!("{now:.6}")},
    })
}

pub fn owner(node: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Node", "name": node["metadata"]["name"], "uid": node["metadata"]["uid"]})
}

pub fn remove(store: &mut Store, node: &str) {
    store.remove(&key(node));
}

fn key(node: &str) -> Key {
    Key::new(LEASE, NAMESPACE, node)
}
