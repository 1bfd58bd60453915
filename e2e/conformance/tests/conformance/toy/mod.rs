//! A small provider with one switch for each mistake. An object's `spec.mistakes` sets the switches, so one manager can
//! serve every proof at once.

mod address;
mod cloud;
mod cluster;
mod machine;
mod pool;
mod servers;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use capi_testbed::{Objects, builders};
use futures::StreamExt;
use kube::{
    api::WatchEvent,
    runtime::{WatchStreamExt, watcher},
};
use parking_lot::Mutex;
use serde_json::{Value, json};

const API_VERSION: &str = "infrastructure.cluster.x-k8s.io/v1";
const KINDS: [&str; 4] = [
    "ToyCluster",
    "ToyMachine",
    "ToyMachineTemplate",
    "ToyMachinePool",
];
const FINALIZER: &str = "toy.example.com/finalizer";

#[rustfmt::skip]
#[derive(Clone, Copy, Debug)]
pub enum Mistake {
    // In the InfraCluster's controller.
    ClusterIgnoresOwner, IgnoresManagedBy, ClusterHasNoFinalizer, ClusterNeverProvisions, NoEndpoint, MovesEndpoint,
    RepeatsDomain, ClusterHasNoReady, ClusterKeepsFinalizer, ClusterIgnoresPause, ClusterIgnoresAnnotation,
    ClusterHasNoPaused, ClusterDeletesWhilePaused, IgnoresCopies, FindsBalancerByEndpoint,
    // In the InfraMachine's gates.
    IgnoresOwner, IgnoresMissingCluster, IgnoresInfrastructure, IgnoresBootstrap, WaitsInSilence, NeverWakes,
    TakesFirstCluster, IgnoresPause, IgnoresAnnotation, NoPaused, HasNoFinalizer, NeverProvisions,
    HangsOnControlPlane, IgnoresNamespaceFlag, IgnoresWatchFilter, FiltersEverything,
    // In how it finds and makes instances.
    NoProviderId, SharedProviderId, RewritesProviderId, NamesWithoutNamespace, KeysOnUid, KeysOnChance, KeysOnMemory,
    ForgetsOnRestart, IgnoresDomain, FallsBackToDomain, Recreates, CreatesSpare, RecordsOnAnotherKind,
    // In what it reports.
    StatusBeforeSpec, StatusOnlyAtCreation, BadAddress, NoReady, LowerCaseStatus, StaleGeneration, UnsetsProvisioned,
    NeverKnowsReady, WritesEveryTime, ReplacesLabels, IgnoresStop, StopIsTerminal, QuotesBootstrapData, LogsBootstrapData,
    // In deletion.
    KeepsFinalizer, LeavesInstance, GatesDeletion, DeletesWhilePaused, DeletesOnMove, DeletesByProviderId,
    DeletesOnlyWithProviderId, DeletesOnlyWhatItMade, NeedsInstanceToDelete, NeedsClusterToDelete,
    NeedsSecretToDelete,
    // In templates, of which the first two are in the admission policy.
    RefusesDryRun, TrustsAnnotationAlone, NoCapacity,
    // At the cloud.
    PassesNoUserData, NeverRegisters, NeverDeregisters, LeavesBalancer, LeaksAddressOfLostInstance, MakesBalancerUnowned,
    BootsEarly, BootsAnotherWithoutData, MisreportsDomain, TakesErrorForGone, RetriesAtOnce,
    // Around a move, and in clusters that are partly someone else's.
    BlocksMove, MakesOrphan, LeavesCredentials, StopsInExternalCluster, RefusesChangeOddly, ReadyWhileDeleting,
    IgnoresGivenEndpoint, ChatsWhenReady,
    // With a static address.
    GoesAheadWithoutAddress, IgnoresClaimedAddress, ClaimHasNoOwner, KeepsClaim,
    // In pools.
    PoolNeverReady, PoolOnlyReady, PoolListsTooFew, PoolListsOtherIds, PoolHidesSpare, PoolAbandonsMember, PoolMiscounts,
    PoolMislabelsMembers, PoolPassesNoUserData, PoolNeverGrows, PoolNeverShrinks, PoolOmitsZero, PoolListsLost, PoolListsPhantom,
    PoolNeverReplaces, MemberLeavesInstance, MemberRemovesNewest, PoolIgnoresPause, PoolIgnoresAnnotation, PoolHasNoPaused, PoolDeletesOnMove,
    MemberDeletesOnMove, PoolKeysOnUid, PoolDeletesOnlyWhatItMade, PoolKeepsFinalizer, PoolLeavesMembers, PoolLeavesGroup,
    PoolHasNoCapacity, PoolSkipsDrain,
    // In when it reconciles.
    NeverPolls, SleepsThroughUnpause, OnlyFiltersPausedEvents, NeedsInfraClusterBehindBacklog, NeedsMachineBehindLag,
    PollsOnlyWithKubeconfig,
    // No mistakes, but ways of working that a harness could take for one.
    DerivesProviderIdEarly, RestartsStopped, SeesClustersLate, SetsFailureReason, WaitsForNode,
    PoolHasNoMachines, PoolGoesByMembers, PoolReusesIds, DeletesOneClusterLate, ReusesIds, CorrectsProviderId, NeedsMoreSecrets,
    ReadsDeprecatedCondition, IsSlowOnce, CallsOnePath, HidesNameInCalls,
    // In the process.
    StopsWatching, CrashesOnce, ReadsV1beta1, WatchesUnserved, ElectsByDefault,
}

/// Becomes the provider, for ever, if the harness started this process as one.
pub fn serve_if_asked() {
    if let Ok(port) = std::env::var("TOY_CLOUD_PORT") {
        tokio::runtime::Runtime::new()
            .unwrap()
            .block_on(servers::cloud(&port));
    }
    let Ok(arguments) = std::env::var("TOY_ARGUMENTS") else {
        return;
    };
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        if let Ok(port) = std::env::var("TOY_WEBHOOK_PORT") {
            servers::webhook_as_kubebuilder(&port, &arguments).await;
        }
        if process_has(Mistake::ElectsByDefault) && !arguments.contains("--leader-elect=false") {
            eprintln!("unable to find leader election namespace: not running in-cluster");
            std::process::exit(1);
        }
        if process_has(Mistake::WatchesUnserved) {
            eprintln!(
                r#"E0101 00:00:00.000000 1 kind.go:71] "if kind is a CRD, it should be installed before calling Start" err="no matches for kind \"Gadget\" in version \"gadgets.example.com/v1\"""#
            );
        }
        let objects = Objects::new(kube::Client::try_default().await.unwrap());
        serve(objects, arguments).await
    })
}

fn process_has(mistake: Mistake) -> bool {
    std::env::var("TOY_MISTAKES").is_ok_and(|names| is_among(mistake, &names))
}

/// An object's last reason to be reconciled, for the toys that have a queue and do not poll.
struct Trigger {
    versions: String,
    at: Instant,
    served: bool,
}

type Key = (String, String, String);

pub struct Toy {
    objects: Objects,
    arguments: String,
    /// By namespace, kind and name.
    cache: Mutex<BTreeMap<Key, Arc<Value>>>,
    /// Namespaces with news.
    changed: Mutex<BTreeSet<String>>,
    /// The UIDs of the machines and pools for which this process made an instance.
    made: Mutex<BTreeSet<String>>,
    /// By UID.
    triggers: Mutex<BTreeMap<String, Trigger>>,
    api: cloud::Api,
}

async fn serve(objects: Objects, arguments: String) -> ! {
    let (cache, changed, made) = Default::default();
    let toy = Arc::new(Toy {
        objects,
        arguments,
        cache,
        changed,
        made,
        triggers: Mutex::default(),
        api: cloud::Api::new(),
    });
    let core = if process_has(Mistake::ReadsV1beta1) {
        "cluster.x-k8s.io/v1beta1"
    } else {
        builders::API_VERSION
    };
    let kinds = [
        (core, "Cluster"),
        (core, "Machine"),
        (builders::API_VERSION, "MachinePool"),
    ];
    for (api_version, kind) in kinds
        .into_iter()
        .chain(KINDS.map(|kind| (API_VERSION, kind)))
    {
        let (synced, wait) = tokio::sync::oneshot::channel();
        tokio::spawn(toy.clone().watch(api_version, kind, synced));
        wait.await.unwrap();
    }
    // One pass at a time in each namespace: when something changed there, and twice a second to look at the cloud.
    let mut passes = BTreeMap::<String, tokio::task::JoinHandle<()>>::new();
    for tick in 0_u64.. {
        tokio::time::sleep(Duration::from_millis(50)).await;
        if tick % 10 == 0 {
            let namespaces = Vec::from_iter(
                toy.cache
                    .lock()
                    .keys()
                    .filter(|key| key.1.starts_with("Toy"))
                    .map(|key| key.0.clone()),
            );
            toy.changed.lock().extend(namespaces);
        }
        passes.retain(|_, pass| !pass.is_finished());
        let due = Vec::from_iter(
            toy.changed
                .lock()
                .extract_if(.., |namespace| !passes.contains_key(namespace)),
        );
        passes.extend(
            due.into_iter()
                .map(|namespace| (namespace.clone(), tokio::spawn(toy.clone().pass(namespace)))),
        );
    }
    unreachable!()
}

impl Toy {
    async fn watch(
        self: Arc<Self>,
        api_version: &str,
        kind: &str,
        synced: tokio::sync::oneshot::Sender<()>,
    ) {
        let mut synced = Some(synced);
        // Only a watch that `StopsWatching` made can end, and it stays ended once there has been an instance.
        while synced.is_some() || self.made.lock().is_empty() {
            self.follow(api_version, kind, &mut synced).await;
        }
    }

    async fn follow(
        self: &Arc<Self>,
        api_version: &str,
        kind: &str,
        synced: &mut Option<tokio::sync::oneshot::Sender<()>>,
    ) {
        let api = self.objects.api(api_version, kind, "").await.unwrap();
        let mut events = if process_has(Mistake::StopsWatching) {
            let list = api.list(&Default::default()).await.unwrap();
            let once = api
                .watch(
                    &Default::default(),
                    list.metadata.resource_version.as_ref().unwrap(),
                )
                .await
                .unwrap();
            let once = once.filter_map(async |event| match event {
                Ok(WatchEvent::Added(object) | WatchEvent::Modified(object)) => {
                    Some(watcher::Event::Apply(object))
                }
                Ok(WatchEvent::Deleted(object)) => Some(watcher::Event::Delete(object)),
                Ok(WatchEvent::Bookmark(_)) => None,
                trouble => {
                    eprintln!("watching: {trouble:?}");
                    None
                }
            });
            let listed = list
                .into_iter()
                .map(watcher::Event::InitApply)
                .chain([watcher::Event::InitDone]);
            futures::stream::iter(listed).chain(once).map(Ok).boxed()
        } else {
            watcher(api, Default::default()).default_backoff().boxed()
        };
        while let Some(event) = events.next().await {
            let (object, exists) = match event {
                Ok(watcher::Event::Apply(object) | watcher::Event::InitApply(object)) => {
                    (object, true)
                }
                Ok(watcher::Event::Delete(object)) => (object, false),
                Ok(watcher::Event::InitDone) => {
                    synced.take().map(|synced| synced.send(()));
                    continue;
                }
                _ => continue,
            };
            let mut object = serde_json::to_value(object).unwrap();
            (object["apiVersion"], object["kind"]) = (api_version.into(), kind.into());
            let lags = |cluster: &Arc<Value>| match kind {
                "Cluster" => makes(cluster, Mistake::SeesClustersLate),
                "Machine" => makes(cluster, Mistake::NeedsMachineBehindLag),
                _ => false,
            };
            if self
                .all(text(&object, "namespace"), "ToyCluster")
                .iter()
                .any(lags)
            {
                let toy = self.clone();
                tokio::spawn(async move {
                    tokio::time::sleep(Duration::from_millis(1500)).await;
                    toy.remember(object, exists);
                });
            } else {
                self.remember(object, exists);
            }
        }
    }

    fn remember(&self, object: Value, exists: bool) {
        let key = (
            text(&object, "namespace").to_owned(),
            object["kind"].as_str().unwrap().to_owned(),
            text(&object, "name").to_owned(),
        );
        self.changed.lock().insert(key.0.clone());
        let (mut cache, version) = (self.cache.lock(), |object: &Value| {
            text(object, "resourceVersion").parse::<u64>().unwrap()
        });
        if !exists {
            cache.remove(&key);
        } else if cache
            .get(&key)
            .is_none_or(|old| version(old) < version(&object))
        {
            cache.insert(key, Arc::new(object));
        }
    }

    fn all(&self, namespace: &str, kind: &str) -> Vec<Arc<Value>> {
        let (cache, from) = (
            self.cache.lock(),
            (namespace.to_owned(), kind.to_owned(), String::new()),
        );
        cache
            .range(from..)
            .take_while(|(key, _)| key.0 == namespace && key.1 == kind)
            .map(|(_, object)| object.clone())
            .collect()
    }

    fn find(&self, beside: &Value, kind: &str, name: &str) -> Option<Arc<Value>> {
        self.cache
            .lock()
            .get(&(
                text(beside, "namespace").to_owned(),
                kind.to_owned(),
                name.to_owned(),
            ))
            .cloned()
    }

    async fn pass(self: Arc<Self>, namespace: String) {
        for kind in KINDS {
            for object in self
                .all(&namespace, kind)
                .into_iter()
                .filter(|object| self.serves(object) && self.is_due(object))
            {
                let outcome = match kind {
                    "ToyCluster" => cluster::reconcile(&self, &object).await,
                    "ToyMachinePool" => pool::reconcile(&self, &object).await,
                    "ToyMachine"
                        if object["metadata"]["labels"][builders::POOL_NAME_LABEL].is_string() =>
                    {
                        pool::reconcile_member(&self, &object).await
                    }
                    "ToyMachine" => machine::reconcile(&self, &object).await,
                    _ if makes(&object, Mistake::NoCapacity) => Ok(()),
                    _ => {
                        self.report(&object, json!({"capacity": {"cpu": 2, "memory": "4Gi"}}))
                            .await
                    }
                };
                outcome
                    .unwrap_or_else(|error| eprintln!("{kind} {}: {error}", text(&object, "name")));
            }
        }
    }

    /// Most toys reconcile in every pass. These do so once for each event, some time after it.
    fn is_due(&self, object: &Value) -> bool {
        let is_machine = object["kind"] == "ToyMachine";
        let has = |mistake| makes(object, mistake);
        let (backlog, watched): (_, &[&str]) = if is_machine && has(Mistake::NeverPolls) {
            (Duration::from_millis(500), &["Machine"])
        } else if is_machine
            && has(Mistake::SleepsThroughUnpause)
            && machine::reason(object) == "Paused"
        {
            (Duration::ZERO, &[])
        } else if !is_machine && has(Mistake::NeedsInfraClusterBehindBacklog) && is_deleting(object)
        {
            (Duration::from_millis(2500), &[])
        } else {
            return true;
        };
        let mut versions = text(object, "resourceVersion").to_owned();
        for other in watched
            .iter()
            .filter_map(|kind| self.find(object, kind, text(object, "name")))
        {
            versions += text(&other, "resourceVersion");
        }
        let mut triggers = self.triggers.lock();
        let new = || Trigger {
            versions: versions.clone(),
            at: Instant::now(),
            served: false,
        };
        let trigger = triggers
            .entry(text(object, "uid").to_owned())
            .or_insert_with(new);
        if trigger.served && trigger.versions != versions {
            *trigger = new();
        }
        let due = !trigger.served && trigger.at.elapsed() >= backlog;
        if due {
            trigger.served = true;
            trigger.versions = versions;
        }
        due
    }

    fn serves(&self, object: &Value) -> bool {
        let flag = |name: &str| {
            self.arguments
                .split(' ')
                .find_map(|argument| argument.strip_prefix(name))
        };
        let label = &object["metadata"]["labels"]["cluster.x-k8s.io/watch-filter"];
        (flag("--namespace=").is_none_or(|only| only == text(object, "namespace"))
            || makes(object, Mistake::IgnoresNamespaceFlag))
            && (flag("--watch-filter=")
                .is_none_or(|only| label == only && !makes(object, Mistake::FiltersEverything))
                || makes(object, Mistake::IgnoresWatchFilter))
    }

    /// The write's event brings the next pass.
    async fn patch(&self, object: &Value, mut patch: Value) -> Result<()> {
        patch["metadata"]["resourceVersion"] = text(object, "resourceVersion").into();
        self.objects.patch(object, patch).await.map(drop)
    }

    async fn set_finalizer(&self, object: &Value, present: bool) -> Result<()> {
        let mut finalizers = object["metadata"]["finalizers"]
            .as_array()
            .cloned()
            .unwrap_or_default();
        finalizers.retain(|name| name != FINALIZER);
        finalizers.extend(present.then(|| FINALIZER.into()));
        self.patch(object, json!({"metadata": {"finalizers": finalizers}}))
            .await
    }

    /// Merges into the status, if that changes it.
    async fn report(&self, object: &Value, status: Value) -> Result<()> {
        if status
            .as_object()
            .unwrap()
            .iter()
            .filter(|(field, _)| {
                *field != "conditions" || !makes(object, Mistake::SetsFailureReason)
            })
            .any(|(field, value)| object["status"][field] != *value)
        {
            self.objects.patch_status(object, status).await?;
        }
        Ok(())
    }
}

fn text<'a>(object: &'a Value, field: &str) -> &'a str {
    object["metadata"][field].as_str().unwrap_or_default()
}

fn makes(object: &Value, mistake: Mistake) -> bool {
    let spec = object
        .pointer("/spec/template/spec")
        .unwrap_or(&object["spec"]);
    is_among(mistake, spec["mistakes"].as_str().unwrap_or_default())
}

fn is_among(mistake: Mistake, names: &str) -> bool {
    let name = format!("{mistake:?}");
    names.split(',').any(|other| other == name)
}

fn annotated(object: &Value, key: &str) -> bool {
    object["metadata"]["annotations"].get(key).is_some()
}

fn owner<'a>(object: &'a Value, kind: &str) -> Option<&'a str> {
    object["metadata"]["ownerReferences"]
        .as_array()?
        .iter()
        .find(|owner| owner["kind"] == kind)?["name"]
        .as_str()
}

fn is_deleting(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

fn has_finalizer(object: &Value) -> bool {
    object["metadata"]["finalizers"]
        .as_array()
        .is_some_and(|all| all.contains(&FINALIZER.into()))
}

/// The one condition that the toy has at a time.
fn condition(object: &Value, kind: &str, holds: bool, reason: &str) -> Value {
    let status = if holds { "True" } else { "False" };
    json!([{"type": kind, "status": status, "reason": reason, "observedGeneration": object["metadata"]["generation"]}])
}
