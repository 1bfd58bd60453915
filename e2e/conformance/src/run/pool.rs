//! What a user can do with a pool, and what must be true of it at any size.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use capi_testbed::builders::{self, API_VERSION, CLUSTER_NAME_LABEL, POOL_NAME_LABEL};
use serde_json::{Value, json};

use super::{
    cloud::poll,
    journal::History,
    lab::Lab,
    listing::{Listing, some_of},
    snapshot::{Snapshot, items, name, text, title},
    state::Run,
    step::{Step, Stop},
};
use crate::{
    config::{Key, Pair},
    report::{Finding, Verdict},
    rules::{
        Rule,
        pools::{
            POOL_LIST_MATCHES_CLOUD, POOL_MACHINES, POOL_PROVIDER_IDS, POOL_PROVISIONS,
            POOL_REPLICAS,
        },
    },
};

pub const NO_SAMPLE: &str = "the config has no machinePool";
pub const NO_POOL_MACHINES: &str = "the pool sets no status.infrastructureMachineKind";

impl Snapshot {
    /// The different ids in a pool's list.
    pub fn listed(&self) -> BTreeSet<String> {
        let ids = items(&self["spec"]["providerIDList"]).iter();
        ids.map(|id| text(id).to_owned()).collect()
    }

    /// Core copies the list only while the pool is ready.
    pub fn is_ready_with(&self, members: u32) -> bool {
        let entries = items(&self["spec"]["providerIDList"]).len();
        self.provisioned && entries == members as usize && self.listed().len() == entries
    }

    /// Empty if the pool has no MachinePool Machines.
    pub fn member_kind(&self) -> &str {
        text(&self["status"]["infrastructureMachineKind"])
    }
}

/// Whether the providerID names an instance that is not on its way out.
pub fn lives(listing: &Listing, provider_id: &str) -> bool {
    listing
        .find(provider_id)
        .is_some_and(|id| listing.lives(id))
}

impl Run {
    pub fn is_pool(&self, object: &Value) -> bool {
        self.infra_pool.as_ref().is_some_and(|kind| kind.is(object))
    }

    /// Whether it is the InfraMachine of a pool's member. The rules on machines are not about those.
    pub fn is_member(&self, object: &Value) -> bool {
        let labelled = object["metadata"]["labels"].get(POOL_NAME_LABEL).is_some();
        labelled && !self.is_pool(object) && object["apiVersion"] != API_VERSION
    }

    /// The providerIDs of the instances that an object says are its own.
    pub fn claims(&self, seen: &Snapshot) -> BTreeSet<String> {
        let mut ids = BTreeSet::new();
        if self.is_pool(seen) {
            ids = seen.listed();
        } else if self.infra_machine.is(seen) {
            ids.insert(seen.provider_id().to_owned());
        }
        ids.remove("");
        ids
    }
}

impl Lab {
    /// A provisioned cluster that pools can join. Core serves a pool only once it can reach the workload cluster.
    pub async fn cluster_for_pools(&self, role: &str) -> Step<Pair> {
        let cluster = self.cluster(role);
        if let Some(own) = &self.run.own {
            let kubeconfig = std::fs::read(own.launched.bed.kubeconfig())
                .context("cannot read the testbed's kubeconfig")?;
            let secret =
                builders::kubeconfig_secret(&self.namespace, name(&cluster.core), kubeconfig);
            self.send(&secret).await?;
        }
        self.provision(&cluster).await
    }

    /// The sample pool, not yet created.
    pub fn pool(&self, role: &str, cluster: &Pair, replicas: u32) -> Step<Pair> {
        let cluster = name(&cluster.core);
        let data = Self::data_secret(cluster);
        self.run
            .config
            .pool(&self.namespace, &self.named(role), cluster, &data, replicas)
            .ok_or_else(|| Stop::NotApplicable(NO_SAMPLE.into()))
    }

    /// Waits until a new pool is ready, and lists all of its members.
    pub(super) async fn pool_provisioned(&self, pool: &Pair) -> Step {
        let within = self.timeouts.provision;
        self.require(POOL_PROVISIONS, &pool.infra, "ready", within, |seen| {
            seen.provisioned
        })
        .await?;
        let replicas = pool.core["spec"]["replicas"].as_u64().unwrap_or_default();
        self.require_size(POOL_PROVIDER_IDS, pool, replicas as u32)
            .await
    }

    /// A pool in a cluster of its own, once core has made the Machines that it is to have.
    pub async fn running_pool(&self, replicas: u32) -> Step<RunningPool> {
        let cluster = self.cluster_for_pools("cluster").await?;
        let pool = self
            .provision(&self.pool("pool", &cluster, replicas)?)
            .await?;
        self.await_machines(&pool).await?;
        Ok(RunningPool { cluster, pool })
    }

    pub async fn scale(&self, rule: &'static Rule, pool: &Pair, replicas: u32) -> Step {
        self.note(format!("scale to {replicas}"));
        self.patch(&pool.core, json!({"spec": {"replicas": replicas}}))
            .await?;
        self.require_size(rule, pool, replicas).await
    }

    async fn require_size(&self, rule: &'static Rule, pool: &Pair, replicas: u32) -> Step {
        let what = format!("ready with a list of {replicas}");
        let within = self.timeouts.provision;
        self.require(rule, &pool.infra, &what, within, |seen| {
            seen.is_ready_with(replicas)
        })
        .await
    }

    /// Checks the count, the InfraMachines and the cloud against the list.
    pub async fn check_list(&self, pool: &Pair) -> Step {
        let count = self.now(&pool.infra)?.listed().len();
        // A count of zero that is left out is for the rule on scaling to zero.
        let counts =
            |seen: &Snapshot| seen["status"]["replicas"].as_u64().unwrap_or(0) == count as u64;
        if self.is_open(POOL_REPLICAS) {
            let what = format!("at status.replicas {count}");
            let counted = self.expect(
                POOL_REPLICAS,
                &pool.infra,
                &what,
                self.timeouts.react,
                counts,
            );
            self.nudging(&[&pool.infra], counted).await?;
        }
        if self.is_open(POOL_LIST_MATCHES_CLOUD) {
            self.check_cloud(&pool.infra).await?;
        }
        if self.is_open(POOL_MACHINES) {
            self.check_members(pool).await?;
        }
        Ok(())
    }

    /// A rule that has failed at one size would only wait out its timeout again at the next.
    fn is_open(&self, rule: &Rule) -> bool {
        let findings = self.scene.findings.borrow();
        let failed = |found: &Finding| found.rule == rule && found.verdict == Verdict::Fail;
        self.wants(rule) && !findings.iter().any(failed)
    }

    async fn check_cloud(&self, infra: &Value) -> Step {
        let rule = POOL_LIST_MATCHES_CLOUD;
        let listed = self.now(infra)?.listed();
        self.expect_members_live(rule, infra, &listed).await?;
        let dropped = &self.ever_listed(infra) - &listed;
        if !dropped.is_empty() {
            self.expect_members_gone(rule, infra, &dropped, "left its list")
                .await?;
        }
        Ok(())
    }

    /// Each of these providerIDs, which the pool lists, should be a live instance.
    pub async fn expect_members_live(
        &self,
        rule: &'static Rule,
        infra: &Value,
        listed: &BTreeSet<String>,
    ) -> Step {
        if self.run.cloud.is_none() {
            self.record(rule, Verdict::Skip, infra, Key::List.missing());
            return Ok(());
        }
        let unseen = self.unseen(listed).await?;
        let seen = format!(
            "of the {} ids in its list, these are no live instance: {}",
            listed.len(),
            some_of(&unseen)
        );
        self.check(rule, unseen.is_empty(), infra, seen);
        Ok(())
    }

    /// The providerIDs for which `instances.list`, which may lag, still shows no live instance after `timeouts.react`.
    async fn unseen(&self, listed: &BTreeSet<String>) -> Step<Vec<String>> {
        let unseen =
            |now: &Listing| Vec::from_iter(listed.iter().filter(|id| !lives(now, id)).cloned());
        let what = format!("instances.list to show {}", some_of(listed));
        let now = self.instances_until(what, self.timeouts.react, |now| unseen(now).is_empty());
        Ok(unseen(&now.await?))
    }

    fn ever_listed(&self, infra: &Value) -> BTreeSet<String> {
        let versions = self.versions(infra);
        versions.iter().flat_map(|seen| seen.listed()).collect()
    }

    /// The instances with these providerIDs should go. `why` says what has happened to them. Gives false if any was
    /// seen to stay.
    pub async fn expect_members_gone(
        &self,
        rule: &'static Rule,
        infra: &Value,
        provider_ids: &BTreeSet<String>,
        why: &str,
    ) -> Step<bool> {
        let Some(cloud) = &self.run.cloud else {
            self.record(rule, Verdict::Skip, infra, Key::List.missing());
            return Ok(true);
        };
        if self.wants(rule) {
            let left = |now: &Listing| {
                let mut lives = cloud.lives.borrow_mut();
                let own = provider_ids.iter().filter_map(|id| {
                    lives.adopt(&title(infra), id);
                    lives.of(&title(infra), id)
                });
                Vec::from_iter(own.filter(|id| now.has(id)))
            };
            let what = format!("{} to go", some_of(provider_ids));
            let now = self
                .instances_until(what, self.timeouts.delete, |now| left(now).is_empty())
                .await?;
            let left = left(&now);
            let seen = format!(
                "of the members that {why}, these are still at the cloud: {}",
                some_of(&left)
            );
            self.check(rule, left.is_empty(), infra, seen);
            self.run.overdue.borrow_mut().extend(left.iter().cloned());
            return Ok(left.is_empty());
        }
        Ok(true)
    }

    /// The providerIDs of the pool's members, once `instances.list` shows them all. Without that, their going would
    /// prove nothing.
    pub async fn visible_members(&self, infra: &Value) -> Step<BTreeSet<String>> {
        let listed = self.now(infra)?.listed();
        if self.run.cloud.is_some() && !self.unseen(&listed).await?.is_empty() {
            let why =
                "instances.list does not show the pool's members: see pool-list-matches-cloud";
            return Err(Stop::Skip(why.into()));
        }
        Ok(listed)
    }

    async fn check_members(&self, pool: &Pair) -> Step {
        let seen = self.now(&pool.infra)?;
        if seen.member_kind().is_empty() {
            self.record(
                POOL_MACHINES,
                Verdict::NotApplicable,
                &pool.infra,
                NO_POOL_MACHINES,
            );
            return Ok(());
        }
        // After a pool has shrunk, an InfraMachine stays until its instance is gone.
        let within = if self.ever_listed(&pool.infra) == seen.listed() {
            self.timeouts.react
        } else {
            self.timeouts.delete
        };
        let ids = provider_ids(&self.members(pool, within).await?);
        let text = format!(
            "it lists {}; the {}s with its labels have the providerIDs {ids:?}",
            some_of(&seen.listed()),
            seen.member_kind(),
        );
        self.check(
            POOL_MACHINES,
            ids.iter().eq(&seen.listed()),
            &pool.infra,
            text,
        );
        Ok(())
    }

    /// The InfraMachines that core would find for the pool, once they agree with its list or the time is up.
    pub async fn members(&self, pool: &Pair, within: Duration) -> Step<Vec<Value>> {
        let run = &self.run;
        let seen = self.now(&pool.infra)?;
        let is_its = |object: &Value| {
            let labels = &object["metadata"]["labels"];
            labels[POOL_NAME_LABEL] == name(&pool.core)
                && labels[CLUSTER_NAME_LABEL] == pool.core["spec"]["clusterName"]
        };
        let read = async || {
            let api_version = text(&seen["apiVersion"]);
            // Core has nothing to work with either, if the kind is not served at the pool's version.
            if run
                .call(run.objects.api(api_version, seen.member_kind(), ""))
                .await
                .is_err()
            {
                return Ok(Vec::new());
            }
            let all = run
                .call(
                    run.objects
                        .list(api_version, seen.member_kind(), &self.namespace),
                )
                .await?;
            Ok(Vec::from_iter(all.into_iter().filter(is_its)))
        };
        let agreed = poll(within, read, |members| {
            provider_ids(members).iter().eq(&seen.listed())
        });
        let what = format!("the InfraMachines of {}", name(&pool.core));
        let agreed = async { Ok(self.awaiting(what, within, agreed).await??) };
        self.nudging(&[&pool.infra], agreed).await
    }

    /// Waits until core holds a Machine for each of the pool's InfraMachines, since a provider shrinks its pool through
    /// them. Gives those Machines, by their members' providerIDs.
    pub async fn await_machines(&self, pool: &Pair) -> Step<BTreeMap<String, Arc<Snapshot>>> {
        if self.now(&pool.infra)?.member_kind().is_empty() {
            return Ok(BTreeMap::new());
        }
        let members = self.members(pool, self.timeouts.react).await?;
        let machines = |history: &History| {
            let of_member = |member: &Value| {
                let machine = history.present().find(|seen| {
                    seen["kind"] == "Machine"
                        && seen.has_finalizer()
                        && seen["spec"]["infrastructureRef"]["name"] == name(member)
                })?;
                Some((
                    text(&member["spec"]["providerID"]).to_owned(),
                    machine.clone(),
                ))
            };
            members.iter().map(of_member).collect::<Option<_>>()
        };
        let _waiting = self.run.control.waiting(
            format!("the Machines of {}", name(&pool.core)),
            self.timeouts.react,
        );
        self.until_idle(self.timeouts.react, |history| machines(history).is_some())
            .await?;
        let why = "core made no Machines for the pool's members: it does so only once it can reach the workload cluster";
        self.journal
            .read(machines)
            .ok_or_else(|| Stop::Skip(why.into()))
    }
}

pub struct RunningPool {
    pub cluster: Pair,
    pub pool: Pair,
}

/// Sorted, with any that is repeated or empty.
fn provider_ids(members: &[Value]) -> Vec<String> {
    let mut ids = Vec::from_iter(
        members
            .iter()
            .map(|member| text(&member["spec"]["providerID"]).to_owned()),
    );
    ids.sort();
    ids
}
