//! [addresses] Static addresses. An object claims each before anything uses it, and releases it last.

use capi_provider_runtime::capi::{
    AddressPool, CLUSTER_NAME_LABEL, IPAddressClaim, Object, StaticAddress, WATCH_FILTER_LABEL,
};
use capi_provider_runtime::reconcile::{Decision, Report};
use capi_provider_runtime::store::{self, Kind};
use kube::Resource;
use kube::api::ObjectMeta;
use serde_json::{Value, json};

use super::{Chore, Life, Need, carefully};
use crate::cloud::Cloud;
use crate::{Stores, membership, reasons};

/// An IPAddressClaim that an object needs.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    pub name: String,
    pub pool: AddressPool,
}

impl Claim {
    /// The name follows from the object's, so a create that is repeated makes no second claim.
    pub fn of(object: &impl Object, suffix: &str, pool: &AddressPool) -> Self {
        let mut name = format!("{}-{suffix}", object.name());
        if name.len() > 253 {
            name = membership::machine_name(object.name(), suffix);
        }
        let pool = pool.clone();
        Self { name, pool }
    }
}

/// What the API server has under a claim's name.
#[derive(Clone, Debug)]
pub enum Claimed {
    Nothing,
    /// It has another token, as one does that an earlier object of our name has left.
    Foreign,
    /// With its address, once the IPAM provider has given one.
    Ours(ObjectMeta, Option<StaticAddress>),
    Releasing,
}

pub enum Claiming {
    /// The object has all its addresses.
    Done(Vec<StaticAddress>),
    /// Make a claim, or wait for one.
    Meanwhile(Decision<Chore>),
}

pub fn claim_addresses(life: &Life<impl Kind>) -> Result<Claiming, Need> {
    let claims = claims(life)?;
    // All are made before any is waited for.
    if let Some(&(claim, _)) = claims.iter().find(|it| matches!(it.1, Claimed::Nothing)) {
        return carefully(life, Chore::Claim(claim.clone())).map(Claiming::Meanwhile);
    }
    let mut addresses = Vec::new();
    for (Claim { name, pool }, claimed) in claims {
        let message = match claimed {
            Claimed::Ours(_, Some(address)) => {
                addresses.push(*address);
                continue;
            }
            Claimed::Foreign => format!(
                "The IPAddressClaim {name} was made for another object. Delete it once its address is not in use."
            ),
            _ => format!(
                "See the IPAddressClaim {name}: it has no address yet. The {} {} must exist, and have one free.",
                pool.kind, pool.name
            ),
        };
        let waiting = Decision::report(reasons::WAITING_FOR_ADDRESS, message);
        return Ok(Claiming::Meanwhile(waiting));
    }
    Ok(Claiming::Done(addresses))
}

/// For a deleted object, once nothing of it is left at the cloud. `None` means that it may go.
pub fn release_addresses(life: &Life<impl Kind>) -> Result<Option<Decision<Chore>>, Need> {
    let claims = claims(life)?;
    for (_, claimed) in &claims {
        if let Claimed::Ours(claim, _) = claimed {
            return carefully(life, Chore::Release(claim.clone())).map(Some);
        }
    }
    // An IPAM provider may do nothing for a claim whose Cluster is gone. Our wait keeps the Cluster,
    // and would never end without one.
    let releasing = claims.iter().find(|it| matches!(it.1, Claimed::Releasing));
    Ok(releasing
        .filter(|_| life.cluster.is_some())
        .map(|(claim, _)| {
            let name = &claim.name;
            let message = format!(
                "See the IPAddressClaim {name}: its IPAM provider has not released it yet."
            );
            Decision::report(reasons::DELETING, message)
        }))
}

fn claims(life: &Life<impl Kind>) -> Result<Vec<(&Claim, &Claimed)>, Need> {
    if life.claims.is_empty() {
        return Ok(Vec::new());
    }
    Ok(life.claims.iter().zip(life.claimed.need()?).collect())
}

pub(super) async fn observe<C: Cloud>(
    stores: &Stores<C>,
    life: &Life<impl Kind>,
) -> Result<Vec<Claimed>, store::Error> {
    let (namespace, token) = (life.object.ns(), life.token());
    let mut all = Vec::new();
    for Claim { name, .. } in &life.claims {
        all.push(match stores.claims.fetch(namespace, Some(name)).await? {
            None => Claimed::Nothing,
            Some(it) if it.annotation(C::NAMES.launch_annotation) != Some(&token) => {
                Claimed::Foreign
            }
            Some(it) if it.is_deleting() => Claimed::Releasing,
            Some(it) => {
                let address = stores.addresses.fetch(namespace, it.address_name()).await?;
                Claimed::Ours(it.meta().clone(), address.and_then(|it| it.parse()))
            }
        });
    }
    Ok(all)
}

pub(super) async fn create<C: Cloud>(
    stores: &Stores<C>,
    life: &Life<impl Kind>,
    claim: &Claim,
) -> Result<(), Report> {
    stores
        .claims
        .create(life.object.ns(), &object(life, claim))
        .await?;
    Ok(())
}

/// The owner has `clusterctl move` take the claim along. The token shows whose it is, since a move
/// or a restore changes UIDs. The Cluster's name has the IPAM provider heed a pause.
fn object(life: &Life<impl Kind>, claim: &Claim) -> Value {
    let mut owner = json!(life.object.controller_owner_ref(&()));
    owner["blockOwnerDeletion"] = true.into();
    // In a foreground deletion, the garbage collector deletes at once what has no other owner.
    // The pool would then give the address away while the instance drains, and still answers to it.
    let keeper = life.cluster.as_ref().and_then(|it| it.owner_ref(&()));
    let owners = Vec::from_iter([owner].into_iter().chain(keeper.map(|it| json!(it))));
    let mut labels = json!({CLUSTER_NAME_LABEL: life.cluster_name});
    if let Some(filter) = life.object.label(WATCH_FILTER_LABEL) {
        labels[WATCH_FILTER_LABEL] = filter.into();
    }
    json!({
        "apiVersion": IPAddressClaim::api_version(&()),
        "kind": IPAddressClaim::kind(&()),
        "metadata": {
            "name": claim.name,
            "labels": labels,
            "annotations": {life.names.launch_annotation: life.token()},
            "ownerReferences": owners,
        },
        "spec": {"clusterName": life.cluster_name, "poolRef": claim.pool},
    })
}
