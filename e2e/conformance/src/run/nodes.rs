//! Plays the kubelet, for managers that wait for a machine's Node. The testbed's API server is the workload cluster.
//!
//! Most managers never look, and some clear an instance's user data once it has a Node. So a namespace gets Nodes only
//! after one of its machines has had all that it needs for a while, and is still not ready. A pool's members get theirs at
//! once, since core itself looks for them.
//!
//! A new Node or kubeconfig Secret may wake a manager. So a machine gets neither while a rule asks whether it wakes by itself.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use capi_testbed::builders;
use serde_json::{Value, json};

use super::{
    journal::History,
    lab::{Lab, OpenLabs},
    snapshot::{Snapshot, name, text, uid},
    state::Run,
};

const POLL: Duration = Duration::from_millis(250);

#[derive(Default)]
struct Kubelets {
    /// When each InfraMachine, by UID, was first seen with nothing in its way.
    booted: BTreeMap<String, Instant>,
    /// The providerID of each InfraMachine's Node, by UID. Empty until the provider has given one.
    nodes: BTreeMap<String, String>,
    /// The providerIDs of the pools' members that have a Node.
    members: BTreeSet<String>,
}

impl Run {
    /// Never ends. On someone's own cluster it makes nothing.
    pub(super) async fn play_kubelets(&self, open_labs: &OpenLabs) {
        let kubeconfig = self
            .own
            .as_ref()
            .map(|own| std::fs::read(own.launched.bed.kubeconfig()));
        let Some(Ok(kubeconfig)) = kubeconfig else {
            return std::future::pending().await;
        };
        let mut kubelets = Kubelets::default();
        loop {
            tokio::time::sleep(POLL).await;
            let labs = open_labs.borrow().clone();
            let members = labs
                .iter()
                .flat_map(|lab| lab.journal.read(|history| self.members(history)));
            self.register_members(&mut kubelets, members.collect())
                .await;
            for lab in labs {
                let booting = lab.journal.read(|history| self.booting(history));
                for machine in booting
                    .iter()
                    .filter(|machine| lab.kubelet.may_aid(machine))
                {
                    // What fails is tried again in the next round.
                    _ = self
                        .call(self.register(&mut kubelets, &lab, machine, &kubeconfig))
                        .await;
                }
            }
        }
    }

    fn members(&self, history: &History) -> Vec<String> {
        let present = history.present();
        let pooled = present.filter(|seen| self.is_pool(seen) || self.is_member(seen));
        pooled.flat_map(|seen| self.claims(seen)).collect()
    }

    async fn register_members(&self, kubelets: &mut Kubelets, members: BTreeSet<String>) {
        // An id may come back, after core has deleted its Node.
        kubelets.members.retain(|id| members.contains(id));
        for provider_id in &members - &kubelets.members {
            let mut hasher = DefaultHasher::new();
            provider_id.hash(&mut hasher);
            let mut node = node(&format!("member-{:x}", hasher.finish()));
            node["spec"]["providerID"] = provider_id.as_str().into();
            let register = async {
                self.objects.delete(&node).await?;
                self.objects.create(&node).await
            };
            if self.call(register).await.is_ok() {
                kubelets.members.insert(provider_id);
            }
        }
    }

    /// The InfraMachines that have a provisioned Cluster, and a Machine with bootstrap data.
    fn booting(&self, history: &History) -> Vec<Arc<Snapshot>> {
        let find = |kind: &str, wanted: &str| {
            history
                .present()
                .find(|seen| seen["kind"] == kind && name(seen) == wanted)
        };
        let may_boot = |infra: &&Arc<Snapshot>| {
            let Some(machine) = find("Machine", name(infra)) else {
                return false;
            };
            let cluster = find("Cluster", text(&machine["spec"]["clusterName"]));
            machine["spec"]["bootstrap"]["dataSecretName"].is_string()
                && cluster
                    .is_some_and(|cluster| cluster.provisioned && cluster["spec"]["paused"] != true)
        };
        history
            .present()
            .filter(|seen| {
                self.infra_machine.is(seen) && !self.is_member(seen) && !seen.is_deleting()
            })
            .filter(|seen| {
                seen["metadata"]["annotations"]
                    .get(builders::PAUSED_ANNOTATION)
                    .is_none()
            })
            .filter(may_boot)
            .cloned()
            .collect()
    }

    async fn register(
        &self,
        kubelets: &mut Kubelets,
        lab: &Lab,
        machine: &Snapshot,
        kubeconfig: &[u8],
    ) -> Result<()> {
        let key = uid(machine).to_owned();
        if !lab.kubelet.is_needed.get() {
            if machine.is_healthy() {
                kubelets.booted.insert(key, Instant::now());
                return Ok(());
            }
            let booted = kubelets
                .booted
                .entry(key.clone())
                .or_insert_with(Instant::now);
            if booted.elapsed() < lab.kubelet.patience.get() {
                return Ok(());
            }
            lab.kubelet.is_needed.set(true);
        }
        let node = node(name(machine));
        if !kubelets.nodes.contains_key(&key) {
            let cluster = text(&machine["metadata"]["labels"][builders::CLUSTER_NAME_LABEL]);
            let secret = builders::kubeconfig_secret(&lab.namespace, cluster, kubeconfig);
            if self.objects.get(&secret).await?.is_none() {
                self.objects.create(&secret).await?;
            }
            // A namesake in another namespace has had its turn.
            self.objects.delete(&node).await?;
            self.objects.create(&node).await?;
        }
        let given = kubelets.nodes.entry(key).or_default();
        if given.is_empty() && !machine.provider_id().is_empty() {
            // Some providers write it to the Node themselves, and then it cannot change.
            machine.provider_id().clone_into(given);
            self.objects
                .patch(&node, json!({"spec": {"providerID": given}}))
                .await?;
        }
        Ok(())
    }
}

fn node(name: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}},
        "status": {
            "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady"}],
            "addresses": [{"type": "Hostname", "address": name}],
        },
    })
}
