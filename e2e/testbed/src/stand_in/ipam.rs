//! Plays an IPAM provider that has one pool: the TestbedIPPool `testbed`, which needs no object.

use std::{
    net::Ipv4Addr,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
};

use anyhow::{Context as _, Result};
use kube::{Api, Client, Resource, ResourceExt, api::DynamicObject, runtime::controller::Action};
use serde_json::json;

use super::{
    Context, Queues, Watched, core_kind, is_deleting, is_paused, key, namespace, write::Target,
};
use crate::{builders::CLUSTER_NAME_LABEL, objects::text};

pub(super) const CLAIM: &str = "IPAddressClaim";
pub(super) const ADDRESS: &str = "IPAddress";
const FINALIZER: &str = "capi-testbed/release-address";
/// Its network, a /16, is set aside for tests, so no real host has these addresses.
const GATEWAY: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
const ADDRESSES: u32 = 65_000;

pub(super) struct Ipam {
    pub claims: Watched<DynamicObject>,
    addresses: Watched<DynamicObject>,
    given: AtomicU32,
}

impl Ipam {
    pub fn new(client: &Client, queues: &Queues, is_served: bool) -> Self {
        let watch = |kind| {
            if !is_served {
                return Watched::empty(core_kind(kind));
            }
            let (api, queues) = (
                Api::all_with(client.clone(), &core_kind(kind)),
                queues.clone(),
            );
            // An address has its claim's name.
            Watched::new(api, core_kind(kind), move |it: &DynamicObject| {
                queues.wake(key(CLAIM, namespace(it), &it.name_any()));
            })
        };
        Self {
            claims: watch(CLAIM),
            addresses: watch(ADDRESS),
            given: AtomicU32::new(0),
        }
    }

    /// They are given in turn, so one that is lost in a move does not come back by chance.
    fn next_free(&self) -> Option<String> {
        let next = || {
            let offset = 1 + self.given.fetch_add(1, Ordering::Relaxed) % ADDRESSES;
            Ipv4Addr::from_bits(GATEWAY.to_bits() + offset).to_string()
        };
        let used = self.addresses.store.state();
        let is_free = |ip: &String| used.iter().all(|it| text(&it.data, "/spec/address") != ip);
        (0..ADDRESSES).map(|_| next()).find(is_free)
    }
}

/// The label is the older way to say it.
pub(super) fn cluster_name(claim: &DynamicObject) -> &str {
    match text(&claim.data, "/spec/clusterName") {
        "" => claim.labels().get(CLUSTER_NAME_LABEL).map_or("", |it| it),
        named => named,
    }
}

pub(super) async fn reconcile(claim: DynamicObject, context: Arc<Context>) -> Result<Action> {
    let (home, name) = (namespace(&claim).to_owned(), claim.name_any());
    let pool = claim.data["spec"]["poolRef"].clone();
    let cluster = context
        .clusters
        .store
        .get(&key("Cluster", &home, cluster_name(&claim)));
    let waits = cluster
        .as_ref()
        .is_some_and(|it| is_paused(it) || it.data["spec"]["paused"] == true);
    if pool["kind"] != "TestbedIPPool" || pool["name"] != "testbed" || waits || is_paused(&claim) {
        return Ok(Action::await_change());
    }

    let api = |kind| Api::namespaced_with(context.client.clone(), &home, &core_kind(kind));
    let addresses: Api<DynamicObject> = api(ADDRESS);
    let address = addresses.get_opt(&name).await?;
    let mut claim = Target {
        api: api(CLAIM),
        object: claim,
    };
    if is_deleting(&claim.object) {
        if let Some(object) = address {
            let api = addresses;
            Target { api, object }.delete().await?;
        }
        claim.set_finalizer(FINALIZER, false).await?;
        return Ok(Action::await_change());
    }

    // In a move, the Cluster comes first and is paused. Until the cache has it, that cannot be seen.
    if cluster.is_none() && !cluster_name(&claim.object).is_empty() {
        return Ok(Action::await_change());
    }
    claim.set_finalizer(FINALIZER, true).await?;
    if address.is_none() {
        let ip = context.ipam.next_free().context("the pool is used up")?;
        let spec = json!({"claimRef": {"name": name}, "poolRef": pool, "address": ip, "prefix": 16, "gateway": GATEWAY});
        let mut address =
            DynamicObject::new(&name, &core_kind(ADDRESS)).data(json!({"spec": spec}));
        address
            .owner_references_mut()
            .extend(claim.object.controller_owner_ref(&core_kind(CLAIM)));
        addresses.create(&Default::default(), &address).await?;
    }
    claim
        .patch(json!({"status": {"addressRef": {"name": name}}}))
        .await?;
    Ok(Action::await_change())
}
