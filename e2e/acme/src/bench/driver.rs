//! Plays the user and Cluster API's core, alike for every system, with as few requests as that takes.

use std::collections::{HashMap, HashSet};
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result};
use capi_conformance::config::{Config, Pair};
use capi_testbed::{Objects, builders};
use futures::channel::mpsc;
use futures::{StreamExt, TryStreamExt, stream};
use kube::Api;
use kube::core::{GroupVersion, Object};
use kube::runtime::WatchStreamExt;
use kube::runtime::watcher::{Event, watcher};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;

use super::floor::Floor;
use super::results::{Scenario, Shape};

pub const NAMESPACE: &str = "bench";
/// Enough requests at once to keep the API server busy.
const IN_FLIGHT: usize = 32;
/// Lets the last machine's trailing writes end before the next is timed.
const IDLE_PAUSE: Duration = Duration::from_millis(100);

/// What the watch has shown of the InfraMachines.
#[derive(Default)]
struct Seen {
    is_watching: bool,
    provisioned: HashMap<String, Instant>,
    present: HashSet<String>,
}

#[derive(Clone, Debug, Deserialize)]
struct Spec {
    #[serde(rename = "providerID")]
    provider_id: Option<String>,
}

/// Either generation of the contract.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Status {
    ready: bool,
    initialization: HashMap<String, Value>,
}

impl Status {
    fn is_provisioned(&self) -> bool {
        self.ready
            || self
                .initialization
                .get("provisioned")
                .is_some_and(|it| it == true)
    }
}

type InfraMachine = Object<Option<Spec>, Status>;

pub struct Driver<'a> {
    config: &'a Config,
    kube: Objects,
    floor: Option<Floor>,
    shape: Shape,
    machines: Vec<Pair>,
    seen: watch::Receiver<Seen>,
    _watch: AbortOnDropHandle<()>,
}

fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object
        .pointer(pointer)
        .and_then(Value::as_str)
        .unwrap_or_default()
}

impl<'a> Driver<'a> {
    pub async fn new(
        config: &'a Config,
        kube: Objects,
        floor: Option<Floor>,
        shape: Shape,
    ) -> Result<Self> {
        let sample = &config.file.machine;
        let kind = text(sample, "/apiVersion")
            .parse::<GroupVersion>()?
            .with_kind(text(sample, "/kind"));
        let (resource, _) = kube::discovery::pinned_kind(&kube.client(), &kind).await?;
        // Discovery must not count as a machine's time.
        kube.api(&resource.api_version, &resource.kind, NAMESPACE)
            .await?;
        kube.api(builders::API_VERSION, "Machine", NAMESPACE)
            .await?;
        let (sender, seen) = watch::channel(Seen::default());
        let api = Api::namespaced_with(kube.client(), NAMESPACE, &resource);
        let _watch = AbortOnDropHandle::new(tokio::spawn(follow(api, sender)));
        let machine = |index| {
            let cluster = format!("c{}", index % shape.clusters);
            config.machine(
                NAMESPACE,
                &format!("m{index}"),
                &cluster,
                Some(&format!("{cluster}-bootstrap")),
            )
        };
        let driver = Self {
            config,
            kube,
            floor,
            shape,
            machines: (0..shape.machines).map(machine).collect(),
            seen,
            _watch,
        };
        driver.until(|seen| seen.is_watching).await?;
        Ok(driver)
    }

    async fn until(&self, holds: impl FnMut(&Seen) -> bool) -> Result<()> {
        self.seen
            .clone()
            .wait_for(holds)
            .await
            .map(drop)
            .context("the watch has ended")
    }

    /// The owner comes first, so that the provider's object is born with its owner reference.
    async fn create(&self, pair: &Pair) -> Result<Value> {
        let (owner, mut infra) = (self.kube.create(&pair.core).await?, pair.infra.clone());
        infra["metadata"]["ownerReferences"] = json!([{
            "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner["metadata"]["name"],
            "uid": owner["metadata"]["uid"], "controller": true, "blockOwnerDeletion": true,
        }]);
        self.kube.create(&infra).await
    }

    pub async fn create_clusters(&self) -> Result<()> {
        let clusters = stream::iter(0..self.shape.clusters)
            .map(|index| self.create_cluster(format!("c{index}")));
        clusters.buffer_unordered(IN_FLIGHT).try_collect().await
    }

    async fn create_cluster(&self, name: String) -> Result<()> {
        // About the size of a kubeadm worker's.
        let plain = format!("#cloud-config\n{}", "# padding\n".repeat(100));
        let data = self.config.file.bootstrap_data.as_ref().unwrap_or(&plain);
        self.kube
            .create(&builders::bootstrap_secret(
                NAMESPACE,
                &format!("{name}-bootstrap"),
                &name,
                data,
            ))
            .await?;

        let mut pair = self.config.cluster(NAMESPACE, &name);
        pair.infra["metadata"]["labels"][builders::CLUSTER_NAME_LABEL] = name.into();
        self.create(&pair).await?;
        if self.floor.is_none() {
            let is_ready = |now: &Value| {
                Status::deserialize(&now["status"]).is_ok_and(|it| it.is_provisioned())
            };
            let infra = self
                .kube
                .wait(
                    &pair.infra,
                    "provisioned",
                    self.config
                        .file
                        .timeouts
                        .provision
                        .max(crate::rig::PATIENCE),
                    is_ready,
                )
                .await?;
            let endpoint = &infra["spec"]["controlPlaneEndpoint"];
            self.kube
                .patch(
                    &pair.core,
                    json!({"spec": {"controlPlaneEndpoint": endpoint}}),
                )
                .await?;
        }
        self.kube
            .patch_status(
                &pair.core,
                json!({"initialization": {"infrastructureProvisioned": true}}),
            )
            .await?;
        Ok(())
    }

    /// Gives the time for all, and each machine's own time, shortest first.
    pub async fn provision(&self) -> Result<(Duration, Vec<Duration>)> {
        let is_idle = self.shape.scenario == Scenario::Idle;
        let (created, to_provision) = mpsc::unbounded();
        let create = async |pair| {
            let began = Instant::now();
            _ = created.unbounded_send(self.create(pair).await?);
            let name = text(&pair.infra, "/metadata/name");
            if is_idle {
                self.until(|seen| seen.provisioned.contains_key(name))
                    .await?;
                sleep(IDLE_PAUSE).await;
            }
            anyhow::Ok((name, began))
        };
        let creates = stream::iter(&self.machines)
            .map(create)
            .buffer_unordered(if is_idle { 1 } else { IN_FLIGHT });
        let floor = to_provision
            .take(self.machines.len())
            .map(Ok)
            .try_for_each_concurrent(IN_FLIGHT, async |machine| {
                if let Some(floor) = &self.floor {
                    floor.provision(machine).await
                } else {
                    Ok(())
                }
            });

        let start = Instant::now();
        let (began, ()) = tokio::try_join!(creates.try_collect::<Vec<_>>(), floor)?;
        self.until(|seen| seen.provisioned.len() == self.machines.len())
            .await?;
        let all = start.elapsed();
        let seen = self.seen.borrow();
        let mut each: Vec<_> = began
            .into_iter()
            .map(|(name, began)| seen.provisioned[name] - began)
            .collect();
        each.sort();
        Ok((all, each))
    }

    /// Deletes the InfraMachines while their owners still exist, as core does, and waits until they are gone.
    pub async fn delete(&self) -> Result<Duration> {
        let start = Instant::now();
        let delete = async |pair: &Pair| {
            self.kube.delete(&pair.infra).await?;
            if let Some(floor) = &self.floor {
                floor.release(&pair.infra).await
            } else {
                Ok(())
            }
        };
        stream::iter(&self.machines)
            .map(Ok)
            .try_for_each_concurrent(IN_FLIGHT, delete)
            .await?;
        self.until(|seen| seen.present.is_empty()).await?;
        Ok(start.elapsed())
    }
}

async fn follow(api: Api<InfraMachine>, seen: watch::Sender<Seen>) {
    let mut events = pin!(watcher(api, Default::default()).default_backoff());
    let mut listed = HashSet::new();
    while let Some(event) = events.next().await {
        // After an error, the watcher starts again by itself.
        let Ok(event) = event else { continue };
        let name = |machine: &InfraMachine| machine.metadata.name.clone().unwrap_or_default();
        seen.send_modify(|seen| {
            if let Event::Apply(machine) | Event::InitApply(machine) = &event
                && machine
                    .spec
                    .as_ref()
                    .is_some_and(|spec| spec.provider_id.is_some())
                && machine.status.as_ref().is_some_and(Status::is_provisioned)
            {
                seen.provisioned
                    .entry(name(machine))
                    .or_insert_with(Instant::now);
            }
            match &event {
                Event::Apply(machine) => drop(seen.present.insert(name(machine))),
                Event::Delete(machine) => drop(seen.present.remove(&name(machine))),
                Event::Init => listed.clear(),
                Event::InitApply(machine) => drop(listed.insert(name(machine))),
                Event::InitDone => {
                    (seen.present, seen.is_watching) = (std::mem::take(&mut listed), true)
                }
            }
        });
    }
}
