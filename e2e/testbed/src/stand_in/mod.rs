//! A stand-in for Cluster API's core: what it does to the three kinds of infrastructure, and no more.

mod cluster;
mod conditions;
mod convert;
mod infra;
mod ipam;
mod machine;
mod nodes;
mod pool;
mod served;
mod write;

use std::{collections::HashMap, fs::File, io::Write, sync::Arc, time::Duration};

use anyhow::{Context as _, Result, anyhow};
use futures::{
    FutureExt, StreamExt,
    channel::mpsc::{self, UnboundedReceiver, UnboundedSender},
};
use k8s_openapi::{
    api::core::v1::Secret,
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind},
    core::PartialObjectMeta,
    runtime::{
        Controller, WatchStreamExt,
        controller::{self, Action},
        reflector::{ObjectRef, Store, store::Writer},
        watcher::{self, Event},
    },
};
use parking_lot::Mutex;

use crate::{
    PATIENCE, Task, background,
    builders::{DELETE_FOR_MOVE_ANNOTATION, IPAM_GROUP, PAUSED_ANNOTATION, POOL_NAME_LABEL},
    control_plane::ControlPlane,
    objects::text,
};
pub(crate) use served::Webhook;

pub(crate) const CRDS: &str = include_str!("crds.yaml");
/// For errors, and for waits whose end no watch is sure to report.
const RETRY: Duration = Duration::from_millis(500);
/// For one reconcile. kube's client has no deadline, and an object has one reconcile at a time. So
/// without this, one request that is never answered would leave its object unserved for good.
const DEADLINE: Duration = Duration::from_secs(20);

type Key = ObjectRef<DynamicObject>;

fn core_kind(kind: &str) -> ApiResource {
    let group = match kind {
        ipam::CLAIM | ipam::ADDRESS => IPAM_GROUP,
        _ => "cluster.x-k8s.io",
    };
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1beta2", kind))
}

fn key(kind: &str, namespace: &str, name: &str) -> Key {
    ObjectRef::new_with(name, core_kind(kind)).within(namespace)
}

fn namespace(object: &impl Resource) -> &str {
    object.meta().namespace.as_deref().unwrap_or_default()
}

fn is_deleting(object: &DynamicObject) -> bool {
    object.metadata.deletion_timestamp.is_some()
}

/// Delete-for-move counts too, since the paused Cluster may be gone by the time that its Machine is looked at.
fn is_paused(object: &DynamicObject) -> bool {
    [PAUSED_ANNOTATION, DELETE_FOR_MOVE_ANNOTATION]
        .iter()
        .any(|name| object.annotations().contains_key(*name))
}

#[derive(Clone)]
struct Queues {
    clusters: UnboundedSender<Key>,
    machines: UnboundedSender<Key>,
    pools: UnboundedSender<Key>,
    claims: UnboundedSender<Key>,
}

impl Queues {
    fn wake(&self, key: Key) {
        let queue = match key.dyntype.kind.as_str() {
            "Cluster" => &self.clusters,
            "MachinePool" => &self.pools,
            ipam::CLAIM => &self.claims,
            _ => &self.machines,
        };
        _ = queue.unbounded_send(key);
    }

    /// Wakes the pool, if any, that a Machine or an InfraMachine is a member of.
    fn wake_pool_of(&self, member: &DynamicObject, pools: &Store<DynamicObject>) {
        if member.labels().contains_key(POOL_NAME_LABEL)
            && let Some(pool) = pools.find(|pool| pool::has_member(pool, member))
        {
            self.wake(key("MachinePool", namespace(member), &pool.name_any()));
        }
    }
}

struct Context {
    client: Client,
    queues: Queues,
    clusters: Watched<DynamicObject>,
    machines: Watched<DynamicObject>,
    /// Always empty where MachinePool is not served.
    pools: Watched<DynamicObject>,
    serves_pools: bool,
    ipam: ipam::Ipam,
    crds: Watched<PartialObjectMeta<CustomResourceDefinition>>,
    secrets: Watched<PartialObjectMeta<Secret>>,
    /// By the UID of a CRD and a version of it.
    infra: Mutex<HashMap<(String, String), Arc<infra::Kind>>>,
    log: File,
}

/// A cache that reports each change once it can be read from the cache.
struct Watched<K: Resource<DynamicType: std::hash::Hash + Eq> + 'static> {
    store: Store<K>,
    _task: Task,
}

impl<K> Watched<K>
where
    K: Resource<DynamicType: std::hash::Hash + Eq + Clone + Send + Sync>
        + serde::de::DeserializeOwned,
    K: Clone + std::fmt::Debug + Send + Sync + 'static,
{
    fn new(api: Api<K>, kind: K::DynamicType, changed: impl Fn(&K) + Send + 'static) -> Self {
        let mut writer = Writer::new(kind);
        let store = writer.as_reader();
        let task = background(async move {
            let events = watcher::watcher(api, watcher::Config::default()).default_backoff();
            let mut events = events
                .modify(|object| object.meta_mut().managed_fields = None)
                .boxed();
            while let Some(event) = events.next().await {
                let Ok(event) = event else { continue };
                writer.apply_watcher_event(&event);
                match &event {
                    Event::Apply(object) | Event::Delete(object) => changed(object),
                    Event::InitDone => writer
                        .as_reader()
                        .state()
                        .iter()
                        .for_each(|object| changed(object)),
                    Event::Init | Event::InitApply(_) => {}
                }
            }
        });
        Self { store, _task: task }
    }

    fn empty(kind: K::DynamicType) -> Self {
        let mut writer = Writer::new(kind);
        writer.apply_watcher_event(&Event::InitDone);
        Self {
            store: writer.as_reader(),
            _task: background(async {}),
        }
    }
}

/// A cluster's Machines or MachinePools.
fn of_cluster(
    store: &Store<DynamicObject>,
    in_namespace: &str,
    cluster: &str,
) -> Vec<Arc<DynamicObject>> {
    let belongs = |object: &Arc<DynamicObject>| {
        namespace(&**object) == in_namespace && text(&object.data, "/spec/clusterName") == cluster
    };
    store.state().into_iter().filter(belongs).collect()
}

impl Context {
    fn new(
        client: Client,
        queues: Queues,
        serves_pools: bool,
        ipam: ipam::Ipam,
        log: File,
    ) -> Self {
        let core = |kind| Api::<DynamicObject>::all_with(client.clone(), &core_kind(kind));
        let wake = queues.clone();
        let pools = if serves_pools {
            Watched::new(core("MachinePool"), core_kind("MachinePool"), move |pool| {
                wake.wake(key("MachinePool", namespace(pool), &pool.name_any()));
                if is_deleting(pool) {
                    let cluster = text(&pool.data, "/spec/clusterName");
                    wake.wake(key("Cluster", namespace(pool), cluster));
                }
            })
        } else {
            Watched::empty(core_kind("MachinePool"))
        };
        let wake = queues.clone();
        let pool_store = pools.store.clone();
        let machines = Watched::new(core("Machine"), core_kind("Machine"), move |machine| {
            wake.wake_pool_of(machine, &pool_store);
            wake.wake(key("Machine", namespace(machine), &machine.name_any()));
            if is_deleting(machine) || cluster::initializes_control_plane(machine) {
                wake.wake(key(
                    "Cluster",
                    namespace(machine),
                    text(&machine.data, "/spec/clusterName"),
                ));
            }
        });
        let (wake, store) = (queues.clone(), machines.store.clone());
        let pool_store = pools.store.clone();
        let claims = ipam.claims.store.clone();
        let wake_cluster = move |namespace: &str, cluster: &str| {
            for claim in claims.state() {
                if self::namespace(&*claim) == namespace && ipam::cluster_name(&claim) == cluster {
                    wake.wake(key(ipam::CLAIM, namespace, &claim.name_any()));
                }
            }
            wake.wake(key("Cluster", namespace, cluster));
            for machine in of_cluster(&store, namespace, cluster) {
                wake.wake(key("Machine", namespace, &machine.name_any()));
            }
            for pool in of_cluster(&pool_store, namespace, cluster) {
                wake.wake(key("MachinePool", namespace, &pool.name_any()));
            }
        };
        let wake = wake_cluster.clone();
        let clusters = Watched::new(core("Cluster"), core_kind("Cluster"), move |it| {
            wake(namespace(it), &it.name_any())
        });
        let secrets = Watched::new(
            Api::all(client.clone()),
            (),
            move |secret: &PartialObjectMeta<Secret>| {
                if let Some(cluster) = secret.name_any().strip_suffix("-kubeconfig") {
                    wake_cluster(namespace(secret), cluster);
                }
            },
        );
        let crds = Watched::new(Api::all(client.clone()), (), |_| {});
        Self {
            client,
            queues,
            clusters,
            machines,
            pools,
            serves_pools,
            ipam,
            crds,
            secrets,
            infra: Mutex::default(),
            log,
        }
    }
}

/// Returns once its caches are full. It runs until the task is dropped, and writes its errors to `stand-in-core.log`.
pub(crate) async fn start(
    plane: &ControlPlane,
    webhook: Option<Webhook>,
    serves_pools: bool,
) -> Result<Task> {
    let config = plane.access.config()?;
    let log = File::options()
        .create(true)
        .append(true)
        .open(plane.logs.of("stand-in-core"))?;
    let ((clusters, cluster_keys), (machines, machine_keys)) =
        (mpsc::unbounded(), mpsc::unbounded());
    let (pools, pool_keys) = mpsc::unbounded();
    let (claims, claim_keys) = mpsc::unbounded();
    let queues = Queues {
        clusters,
        machines,
        pools,
        claims,
    };
    // A client belongs to the runtime that makes it.
    let client = background(async { Client::try_from(config) }).await??;
    // Its kinds come with the webhook's.
    let ipam = ipam::Ipam::new(&client, &queues, webhook.is_some());
    let context = Arc::new(Context::new(client, queues, serves_pools, ipam, log));
    let synced = async {
        context.clusters.store.wait_until_ready().await?;
        context.machines.store.wait_until_ready().await?;
        context.pools.store.wait_until_ready().await?;
        context.secrets.store.wait_until_ready().await?;
        context.crds.store.wait_until_ready().await
    };
    tokio::time::timeout(PATIENCE, synced)
        .await
        .context("the stand-in core needs Cluster and Machine CRDs at v1beta2")??;
    Ok(background(async move {
        let clusters = run(
            &context,
            "Cluster",
            context.clusters.store.clone(),
            cluster_keys,
            cluster::reconcile,
        );
        let machines = run(
            &context,
            "Machine",
            context.machines.store.clone(),
            machine_keys,
            machine::reconcile,
        );
        let pools = run(
            &context,
            "MachinePool",
            context.pools.store.clone(),
            pool_keys,
            pool::reconcile,
        );
        let claims = context.ipam.claims.store.clone();
        let claims = run(&context, ipam::CLAIM, claims, claim_keys, ipam::reconcile);
        let conversions = async {
            if let Some(webhook) = webhook {
                webhook.serve(context.clone()).await;
            }
        };
        futures::join!(clusters, machines, pools, claims, conversions);
    }))
}

fn run<F>(
    context: &Arc<Context>,
    kind: &'static str,
    store: Store<DynamicObject>,
    keys: UnboundedReceiver<Key>,
    reconcile: fn(DynamicObject, Arc<Context>) -> F,
) -> futures::future::BoxFuture<'static, ()>
where
    F: Future<Output = Result<Action>> + Send + 'static,
{
    let reconcile = move |object: Arc<DynamicObject>, context: Arc<Context>| async move {
        let work = reconcile(DynamicObject::clone(&object), context.clone());
        let outcome = tokio::time::timeout(DEADLINE, work).await;
        let outcome = outcome.unwrap_or_else(|_| Err(anyhow!("no end after {DEADLINE:?}")));
        Ok::<_, std::convert::Infallible>(outcome.unwrap_or_else(|error| {
            // A conflict is routine: the newer object is on its way.
            if matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.is_conflict()) {
                return Action::requeue(RETRY);
            }
            _ = (&context.log)
                .write_all(format!("{kind} {}/{}: {error:#}\n", namespace(&*object), object.name_any()).as_bytes());
            Action::requeue(RETRY)
        }))
    };
    Controller::for_stream_with(futures::stream::pending(), store, core_kind(kind))
        .with_config(controller::Config::default().concurrency(32))
        .reconcile_on(keys)
        .run(reconcile, |_, never, _| match *never {}, context.clone())
        .for_each(|_| async {})
        .boxed()
}
