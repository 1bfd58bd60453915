//! The claim of a machine that has `spec.addressPool`.

use anyhow::Result;
use capi_testbed::builders::CLUSTER_NAME_LABEL;
use serde_json::{Value, json};

use super::{API_VERSION, Mistake::*, Toy, makes, text};

const OWN: &str = "192.0.2.1";

fn namesake(machine: &Value, kind: &str) -> Value {
    let metadata = json!({"namespace": text(machine, "namespace"), "name": text(machine, "name")});
    json!({"apiVersion": "ipam.cluster.x-k8s.io/v1beta2", "kind": kind, "metadata": metadata})
}

/// The address to report. `None` while the machine must wait for one.
pub async fn claim(toy: &Toy, machine: &Value) -> Result<Option<Value>> {
    let pool = &machine["spec"]["addressPool"];
    if pool.is_null() {
        return Ok(Some(OWN.into()));
    }
    if let Some(reported) = machine.pointer("/status/addresses/0/address") {
        return Ok(Some(reported.clone()));
    }
    let mut claim = namesake(machine, "IPAddressClaim");
    if toy.objects.get(&claim).await?.is_none() {
        let cluster = &machine["metadata"]["labels"][CLUSTER_NAME_LABEL];
        claim["spec"] = json!({"poolRef": pool, "clusterName": cluster});
        if !makes(machine, ClaimHasNoOwner) {
            let (name, uid) = (text(machine, "name"), text(machine, "uid"));
            let owner =
                json!({"apiVersion": API_VERSION, "kind": "ToyMachine", "name": name, "uid": uid});
            claim["metadata"]["ownerReferences"] = json!([owner]);
        }
        toy.objects.create(&claim).await?;
    }
    let goes_ahead = makes(machine, GoesAheadWithoutAddress) && pool["name"] != "testbed";
    Ok(
        match toy.objects.get(&namesake(machine, "IPAddress")).await? {
            Some(_) if makes(machine, IgnoresClaimedAddress) => Some(OWN.into()),
            Some(address) => Some(address["spec"]["address"].clone()),
            None => goes_ahead.then(|| OWN.into()),
        },
    )
}

pub async fn release(toy: &Toy, machine: &Value) -> Result<()> {
    if machine["spec"]["addressPool"].is_null() || makes(machine, KeepsClaim) {
        return Ok(());
    }
    toy.objects
        .delete(&namesake(machine, "IPAddressClaim"))
        .await
}
