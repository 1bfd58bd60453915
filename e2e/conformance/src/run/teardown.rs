//! Removes what a scenario made, whatever state it ended in. The cloud may be one that bills.

use std::{collections::BTreeMap, time::Instant};

use capi_testbed::builders::{CLUSTER_NAME_LABEL, DELETE_FOR_MOVE_ANNOTATION, PAUSED_ANNOTATION};
use futures::future::join_all;
use serde_json::{Value, json};

use super::{
    cloud::on_instance,
    delay::Lapse,
    lab::{HOLD_FINALIZER, Lab},
    listing::bare,
    scenario::MANAGED_BY_ANNOTATION,
    snapshot::{items, name, text, title},
};
use crate::{config::Key, rules::robust::NO_LEAKED_INSTANCES};

impl Lab {
    /// It goes on past every error: what counts is what is left, which [`Self::remaining`] gives.
    pub(super) async fn tear_down(&self) {
        let (machines, clusters) = (
            &self.run.infra_machine.types[1],
            &self.run.infra_cluster.types[1],
        );
        self.note("clean up");
        let mut stuck = self.remove(machines, "Machine", &[]).await;
        if let Some(pools) = &self.run.infra_pool {
            stuck.extend(self.remove(&pools.types[1], "MachinePool", &[]).await);
        }
        self.sweep_instances().await;
        // A machine that is stuck may yet need its cluster and credentials, when someone comes to free it.
        let needed = Vec::from_iter(
            stuck
                .iter()
                .map(|machine| text(&machine["metadata"]["labels"][CLUSTER_NAME_LABEL])),
        );
        if self.remove(clusters, "Cluster", &needed).await.is_empty() && stuck.is_empty() {
            self.remove_the_rest().await;
        }
    }

    /// Goes on with a clean-up that gave up on an object, if that has gone since. It was only slow, and the rules on
    /// leaks, which need every object to be gone, must not hang on how busy the provider was.
    pub(super) async fn resume_tear_down(&self) {
        let is_stuck = self.journal.read(|history| {
            history
                .present()
                .any(|seen| self.run.is_infra(seen) && seen.is_deleting())
        });
        if !is_stuck {
            self.tear_down().await;
            self.run
                .findings
                .borrow_mut()
                .extend(self.scene.findings.take());
        }
    }

    /// Everything of a kind that was sent or seen, and is still there. The API server is asked: a watch may lag.
    async fn existing(&self, kind: &str) -> Vec<Value> {
        let made = Vec::from_iter(
            self.made
                .borrow()
                .iter()
                .filter(|object| object["kind"] == kind)
                .cloned(),
        );
        let look = |object: Value| async move {
            self.run
                .call(self.run.objects.get(&object))
                .await
                .unwrap_or(Some(object))
        };
        join_all(made.into_iter().map(look))
            .await
            .into_iter()
            .flatten()
            .collect()
    }

    /// Deletes the provider's objects of one kind, then their owners, but for the `spared` names. Gives what is stuck.
    async fn remove(&self, infra_kind: &str, owner_kind: &str, spared: &[&str]) -> Vec<Value> {
        let doomed = async |kind| {
            Vec::from_iter(
                self.existing(kind)
                    .await
                    .into_iter()
                    .filter(|object| !spared.contains(&name(object))),
            )
        };
        let infra = doomed(infra_kind).await;
        // An owner that was put back has no finalizer yet, and would be gone before the provider saw it.
        let owners = if self.broken.get() {
            Vec::new()
        } else {
            doomed(owner_kind).await
        };
        join_all(
            owners
                .iter()
                .chain(&infra)
                .map(|object| self.delete_quietly(object)),
        )
        .await;
        // After the delete, and once the provider has had time to see it, so that nothing which was held back is
        // launched now. A Cluster with nothing to delete in this round stays paused.
        let is_concerned = |cluster: &Value| {
            let belongs = |object: &Value| {
                name(object) == name(cluster)
                    || object["metadata"]["labels"][CLUSTER_NAME_LABEL] == name(cluster)
            };
            infra.iter().any(belongs)
        };
        let mut clusters = Vec::new();
        if !infra.is_empty() {
            clusters = self.existing("Cluster").await;
            clusters.retain(is_concerned);
        }
        if clusters
            .iter()
            .any(|cluster| cluster["spec"]["paused"] == true)
        {
            tokio::time::sleep(self.timeouts.quiet).await;
        }
        for object in clusters.iter().chain(&infra) {
            self.release(object).await;
        }
        // Freeing one may take several rounds, so there is always time for them.
        let limit = self.timeouts.delete.max(self.timeouts.quiet * 10);
        let _waiting = self
            .run
            .control
            .waiting(format!("the clean-up of {}", self.namespace), limit);
        let (started, mut patience) = (Instant::now(), self.timeouts.quiet * 2);
        while !self
            .journal
            .until(patience, |history| {
                infra.iter().all(|object| history.is_gone(object))
            })
            .await
        {
            let stuck = doomed(infra_kind).await;
            // A delete may have been lost while the API server or a webhook was down.
            join_all(stuck.iter().map(|object| self.delete_quietly(object))).await;
            for object in &stuck {
                self.release(object).await;
            }
            if stuck.is_empty() {
                break;
            }
            if self.is_time_up(started, limit) {
                return stuck;
            }
            self.unblock(&stuck).await;
            // Some providers let an InfraCluster go only with its Cluster. Core's finalizer keeps the owner in sight.
            for owner in doomed(owner_kind).await {
                if !items(&owner["metadata"]["finalizers"]).is_empty() {
                    self.delete_quietly(&owner).await;
                }
            }
            patience = (started.elapsed() / 4).max(self.timeouts.quiet * 2);
        }
        // These now stand for nothing, and core may be unable to finish them.
        for owner in &doomed(owner_kind).await {
            self.delete_quietly(owner).await;
            self.release(owner).await;
            if !self
                .journal
                .until(self.timeouts.quiet, |history| history.is_gone(owner))
                .await
            {
                _ = self
                    .patch(owner, json!({"metadata": {"finalizers": null}}))
                    .await;
            }
        }
        Vec::new()
    }

    async fn delete_quietly(&self, object: &Value) {
        if object["metadata"]["deletionTimestamp"].is_null() {
            _ = self.run.call(self.run.objects.delete(object)).await;
        }
    }

    pub(super) async fn release(&self, object: &Value) {
        let finalizers = items(&object["metadata"]["finalizers"]);
        if finalizers.iter().any(|name| name == HOLD_FINALIZER) {
            // Without the version, this could put back a finalizer that the provider has just removed.
            let others = Vec::from_iter(finalizers.iter().filter(|name| *name != HOLD_FINALIZER));
            let version = &object["metadata"]["resourceVersion"];
            _ = self
                .patch(
                    object,
                    json!({"metadata": {"finalizers": others, "resourceVersion": version}}),
                )
                .await;
        }
        if object["kind"] == "Cluster" && object["spec"]["paused"] == true {
            _ = self.patch(object, json!({"spec": {"paused": false}})).await;
        }
        for key in [
            PAUSED_ANNOTATION,
            MANAGED_BY_ANNOTATION,
            DELETE_FOR_MOVE_ANNOTATION,
        ] {
            if object["metadata"]["annotations"].get(key).is_some() {
                _ = self.annotate(object, key, None).await;
            }
        }
    }

    /// Gives slow objects whatever they may be waiting for: what the scenario removed, and a cluster that it held back.
    async fn unblock(&self, slow: &[Value]) {
        let clusters = &self.run.infra_cluster.types[1];
        let has_machines = slow.iter().any(|object| self.run.has_instances(object));
        let made = self.made.borrow().clone();
        for object in made.iter().filter(|_| self.broken.get()) {
            let needed = match text(&object["kind"]) {
                _ if self.run.has_instances(object) => false,
                kind if kind == clusters => has_machines,
                "Machine" | "MachinePool" => {
                    slow.iter().any(|machine| name(machine) == name(object))
                }
                "Cluster" => made
                    .iter()
                    .any(|infra| infra["kind"] == *clusters && name(infra) == name(object)),
                _ => true,
            };
            if needed {
                _ = self.run.call(self.run.objects.create(object)).await;
            }
        }
        for cluster in self.existing(clusters).await {
            self.release(&cluster).await;
        }
        // This also ends a long backoff.
        for object in slow {
            _ = self.poke(object).await;
        }
    }

    /// An instance that outlives its machine or pool is a leak. Those that a providerID shows to be ours are removed.
    async fn sweep_instances(&self) {
        let Some(cloud) = &self.run.cloud else { return };
        let ours = self.journal.read(|history| {
            let mut ours = BTreeMap::new();
            // A member is its pool's to remove, whether or not its InfraMachine is still there.
            for seen in history.versions().filter(|seen| !self.run.is_member(seen)) {
                for provider_id in self.run.claims(seen) {
                    ours.insert(
                        (title(seen), provider_id),
                        (seen.clone(), history.is_gone(seen)),
                    );
                }
            }
            ours
        });
        let unnamed = self.unnamed_instances.take();
        if ours.is_empty() && unnamed.is_empty() {
            return;
        }
        let life_of = |(owner, provider_id): &(String, String)| {
            let mut lives = cloud.lives.borrow_mut();
            lives.adopt(owner, provider_id);
            lives.of(owner, provider_id)
        };
        let began = Instant::now();
        let all_gone = cloud.until(self.timeouts.delete, |now| {
            let deleted = ours.iter().filter(|(_, (_, gone))| *gone);
            let mut instances = deleted.filter_map(|(claim, _)| life_of(claim));
            instances.all(|id| !now.has(&id) || self.run.overdue.borrow().contains(&id))
        });
        let Ok(listing) = all_gone.await else { return };
        let lapse = Lapse::since(began, self.timeouts.delete);
        let mut doomed = BTreeMap::new();
        for (claim @ (_, provider_id), (machine, gone)) in &ours {
            let Some(id) = life_of(claim).filter(|id| listing.has(id)) else {
                continue;
            };
            if *gone {
                let seen = format!("it is gone, but its instance {id} is not");
                match self
                    .run
                    .delays
                    .overload(&lapse)
                    .filter(|_| self.wants(NO_LEAKED_INSTANCES))
                {
                    Some(error) => self.run.control.fail(error),
                    None => self.check(NO_LEAKED_INSTANCES, false, machine, seen),
                }
            }
            doomed.insert(id, provider_id.as_str());
        }
        for id in unnamed.iter().filter(|id| listing.has(id)) {
            doomed.entry(id.clone()).or_insert(bare(id));
        }
        // All are removed first, so that one deadline serves for them all.
        let mut going = Vec::new();
        for (id, provider_id) in &doomed {
            self.run.accounted.borrow_mut().insert(id.to_string());
            cloud.lives.borrow_mut().note_removal(id);
            if on_instance(&self.run.config, Key::Remove, id, provider_id)
                .await
                .is_ok()
            {
                going.push(id);
            }
        }
        if !doomed.is_empty() {
            let after = cloud.until(self.timeouts.delete, |now| {
                going.iter().all(|id| !now.has(id))
            });
            let after = after.await.unwrap_or_else(|_| listing.clone());
            self.undeleted
                .set(doomed.keys().filter(|id| after.has(id)).count());
        }
    }

    /// On the testbed, templates and Secrets go with the API server.
    async fn remove_the_rest(&self) {
        if self.run.own.is_none() {
            let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace}});
            if self
                .run
                .call(self.run.objects.delete(&namespace))
                .await
                .is_err()
            {
                return;
            }
        }
        self.scene
            .open_labs
            .borrow_mut()
            .retain(|lab| lab.namespace != self.namespace);
    }

    /// How many machines may still be alive after the clean-up.
    pub(super) fn survivors(&self) -> usize {
        let stuck = self.journal.read(|history| {
            let present = history.present();
            let holders =
                present.filter(|seen| self.run.has_instances(seen) && !self.run.is_member(seen));
            holders
                .map(|seen| self.run.claims(seen).len().max(1))
                .sum::<usize>()
        });
        stuck.max(self.undeleted.get())
    }

    /// What is still there, for a lab that could not be torn down.
    pub(super) fn remaining(&self) -> Vec<String> {
        let mut left = self.journal.read(|history| {
            let describe = |seen: &std::sync::Arc<super::snapshot::Snapshot>| {
                let finalizers = items(&seen["metadata"]["finalizers"])
                    .iter()
                    .map(|name| format!(", finalizer {}", text(name)));
                let id = Some(seen.provider_id())
                    .filter(|id| !id.is_empty())
                    .map(|id| format!(", providerID {id}"));
                title(seen) + &id.into_iter().chain(finalizers).collect::<String>()
            };
            Vec::from_iter(
                history
                    .present()
                    .filter(|seen| self.run.is_infra(seen))
                    .map(describe),
            )
        });
        left.extend(
            self.run
                .own
                .is_none()
                .then(|| format!("Namespace {}", self.namespace)),
        );
        left
    }
}
