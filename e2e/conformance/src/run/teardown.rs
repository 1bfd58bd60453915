//! Removes what a scenario made, whatever state it ended in. The cloud may be one that bills.

use std::collections::BTreeMap;

use capi_testbed::builders::PAUSED_ANNOTATION;
use futures::future::join_all;
use serde_json::{Value, json};

use super::{
    cloud::{Action, Cloud},
    lab::Lab,
    scenarios::MANAGED_BY_ANNOTATION,
    snapshot::{items, name, text, title},
};
use crate::rules::robust::NO_LEAKED_INSTANCES;

impl Lab {
    /// It goes on past every error: what counts is what is left, which [`Self::remaining`] gives.
    pub(super) async fn tear_down(&self) {
        let (machines, clusters) = (&self.run.infra_machine.types[1], &self.run.infra_cluster.types[1]);
        self.note("clean up");
        if self.broken.get() {
            self.put_back().await;
        }
        if self.remove(machines, "Machine").await {
            self.sweep_instances().await;
            // A machine that is stuck may yet need its cluster and credentials, when someone comes to free it.
            if self.remove(clusters, "Cluster").await {
                self.remove_the_rest().await;
            }
        } else {
            self.sweep_instances().await;
        }
    }

    /// Everything of a kind that was sent or seen, and is still there. The API server is asked: a watch may lag.
    async fn existing(&self, kind: &str) -> Vec<Value> {
        let made = Vec::from_iter(self.made.borrow().iter().filter(|object| object["kind"] == kind).cloned());
        let look =
            |object: Value| async move { self.run.call(self.run.objects.get(&object)).await.unwrap_or(Some(object)) };
        join_all(made.into_iter().map(look)).await.into_iter().flatten().collect()
    }

    /// Deletes the provider's objects of one kind, then their owners. Gives whether they went.
    async fn remove(&self, infra_kind: &str, owner_kind: &str) -> bool {
        let (infra, owners) = (self.existing(infra_kind).await, self.existing(owner_kind).await);
        // Owners that were just put back have no finalizer yet, and would be gone before the provider saw them.
        let first = if self.broken.get() { &[][..] } else { &owners };
        join_all(first.iter().chain(&infra).map(|object| self.delete_quietly(object))).await;
        // After the delete, so that nothing which was held back is launched now.
        for object in [self.existing("Cluster").await, infra.clone()].concat() {
            self.release(&object).await;
        }
        let gone = self
            .journal
            .until(self.timeouts.delete, |history| infra.iter().all(|object| history.is_gone(object)))
            .await;
        if !gone && !self.existing(infra_kind).await.is_empty() {
            return false;
        }
        // These now stand for nothing, and core may be unable to finish them.
        for owner in &owners {
            self.delete_quietly(owner).await;
            if !self.journal.until(self.timeouts.quiet, |history| history.is_gone(owner)).await {
                _ = self.patch(owner, json!({"metadata": {"finalizers": null}})).await;
            }
        }
        true
    }

    async fn delete_quietly(&self, object: &Value) {
        if object["metadata"]["deletionTimestamp"].is_null() {
            _ = self.run.call(self.run.objects.delete(object)).await;
        }
    }

    async fn release(&self, object: &Value) {
        if object["kind"] == "Cluster" && object["spec"]["paused"] == true {
            _ = self.patch(object, json!({"spec": {"paused": false}})).await;
        }
        for key in [PAUSED_ANNOTATION, MANAGED_BY_ANNOTATION, capi_testbed::builders::DELETE_FOR_MOVE_ANNOTATION] {
            if object["metadata"]["annotations"].get(key).is_some() {
                _ = self.annotate(object, key, None).await;
            }
        }
    }

    /// Creates again what a stuck InfraMachine or InfraCluster may be waiting for.
    async fn put_back(&self) {
        let (machines, clusters) = (&self.run.infra_machine.types[1], &self.run.infra_cluster.types[1]);
        let stuck_machines = self.existing(machines).await;
        let stuck = [stuck_machines.clone(), self.existing(clusters).await].concat();
        let made = self.made.borrow().clone();
        for object in made.iter().filter(|_| !stuck.is_empty()) {
            let needed = match text(&object["kind"]) {
                kind if kind == machines => false,
                kind if kind == clusters => !stuck_machines.is_empty(),
                "Machine" => stuck_machines.iter().any(|machine| name(machine) == name(object)),
                _ => true,
            };
            if needed {
                _ = self.run.call(self.run.objects.create(object)).await;
            }
        }
        for object in &stuck {
            _ = self.poke(object).await;
        }
    }

    /// An instance that outlives its machine is a leak. Those that a providerID shows to be ours are removed.
    async fn sweep_instances(&self) {
        let Some(cloud) = &self.run.cloud else { return };
        let ours: BTreeMap<_, _> = self.journal.read(|history| {
            let machines =
                history.versions().filter(|seen| self.run.infra_machine.is(seen) && !seen.provider_id().is_empty());
            machines.map(|seen| (seen.provider_id().to_owned(), (seen.clone(), history.is_gone(seen)))).collect()
        });
        let unnamed = self.unnamed_instances.take();
        if ours.is_empty() && unnamed.is_empty() {
            return;
        }
        let deleted = || ours.iter().filter(|(_, (_, gone))| *gone).map(|(provider_id, _)| provider_id);
        let Ok(listing) = cloud.until(self.timeouts.delete, |now| deleted().all(|id| now.find(id).is_none())).await
        else {
            return;
        };
        for (provider_id, (machine, gone)) in &ours {
            let Some(id) = listing.find(provider_id) else { continue };
            if *gone {
                self.check(NO_LEAKED_INSTANCES, false, machine, format!("it is gone, but its instance {id} is not"));
            }
            self.remove_instance(cloud, id, provider_id).await;
        }
        for id in unnamed.iter().filter(|id| listing.has(id) && !self.run.accounted.borrow().contains(*id)) {
            self.remove_instance(cloud, id, id).await;
        }
    }

    async fn remove_instance(&self, cloud: &Cloud, id: &str, provider_id: &str) {
        self.run.accounted.borrow_mut().insert(id.to_owned());
        let removed = cloud.act(Action::Remove, id, provider_id).await.is_ok()
            && cloud.until(self.timeouts.delete, |now| !now.has(id)).await.is_ok_and(|now| !now.has(id));
        if !removed {
            self.run.budget.close();
        }
    }

    /// On the testbed, templates and Secrets go with the API server.
    async fn remove_the_rest(&self) {
        if self.run.own.is_none() {
            let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace}});
            if self.run.call(self.run.objects.delete(&namespace)).await.is_err() {
                return;
            }
        }
        self.run.open_labs.borrow_mut().retain(|lab| lab.namespace != self.namespace);
    }

    pub(super) fn has_machines(&self) -> bool {
        self.journal.read(|history| history.present().any(|seen| self.run.infra_machine.is(seen)))
    }

    /// What is still there, for a lab that could not be torn down.
    pub(super) fn remaining(&self) -> Vec<String> {
        let mut left = self.journal.read(|history| {
            let describe = |seen: &std::sync::Arc<super::snapshot::Snapshot>| {
                let finalizers =
                    items(&seen["metadata"]["finalizers"]).iter().map(|name| format!(", finalizer {}", text(name)));
                let id = Some(seen.provider_id()).filter(|id| !id.is_empty()).map(|id| format!(", providerID {id}"));
                title(seen) + &id.into_iter().chain(finalizers).collect::<String>()
            };
            Vec::from_iter(history.present().filter(|seen| self.run.is_infra(seen)).map(describe))
        });
        left.extend(self.run.own.is_none().then(|| format!("Namespace {}", self.namespace)));
        left
    }
}
