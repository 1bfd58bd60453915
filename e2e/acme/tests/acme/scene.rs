//! Each test's own namespace, cloud and manager, on one management cluster that all share.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use acme_e2e::rig::Cloud;
pub use acme_e2e::rig::{PATIENCE, Pair, Rig, World, condition, instance_id};
pub use anyhow::{Result, ensure};
pub use capi_testbed::proxy::{Moment, Proxy, When, Writes};
pub use capi_testbed::{Manager, ManagerOptions, builders, wait_for};
pub use fakecloud_sdk::{Actor, Code, Effect, Fault, Operation, State};
pub use serde_json::{Value, json};
use tokio::sync::OnceCell;

// Stored objects hold these, so the tests spell them out.
pub const FINALIZER: &str = "acme.infrastructure.cluster.x-k8s.io/cleanup";
pub const LAUNCH_ANNOTATION: &str = "acme.infrastructure.cluster.x-k8s.io/launch";
pub const CREDENTIALS_LABEL: &str = "acme.infrastructure.cluster.x-k8s.io/credentials";

pub async fn rig() -> &'static Rig {
    static RIG: OnceCell<Rig> = OnceCell::const_new();
    shared(&RIG, "shared", true).await
}

/// The management cluster that objects are moved to.
pub async fn other_rig() -> &'static Rig {
    static RIG: OnceCell<Rig> = OnceCell::const_new();
    shared(&RIG, "other", false).await
}

async fn shared(rig: &'static OnceCell<Rig>, name: &str, controller_manager: bool) -> &'static Rig {
    let start = async || stand_in(name, controller_manager).await.unwrap();
    rig.get_or_init(start).await
}

/// A management cluster for one test alone.
pub async fn own_rig() -> Result<Rig> {
    stand_in(std::thread::current().name().unwrap_or("own"), false).await
}

/// Real Cluster API is for the tests that ask for it.
async fn stand_in(name: &str, controller_manager: bool) -> Result<Rig> {
    let options = capi_testbed::Options {
        core: capi_testbed::Core::StandIn,
        controller_manager,
        logs: Some(logs(name)),
        ..Default::default()
    };
    Rig::start(options).await
}

/// Where the logs of the testbed of this name stay, until the next run.
pub fn logs(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR"))
        .join("logs")
        .join(name)
}

/// A cloud with no delays but those that `flags` set.
pub async fn quick_cloud(flags: &[&str]) -> Result<Cloud> {
    let quick = [
        ["--boot-time", "0s"],
        ["--terminate-time", "0s"],
        ["--consistency-window", "500ms"],
    ];
    let quick = quick
        .iter()
        .filter(|[flag, _]| !flags.contains(flag))
        .flatten();
    rig()
        .await
        .cloud(&quick.chain(flags).copied().collect::<Vec<_>>())
        .await
}

/// A namespace, and a quick cloud.
pub async fn world(flags: &[&str]) -> Result<World> {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let cloud = quick_cloud(flags).await?;
    rig()
        .await
        .world(
            &format!("test-{}", COUNT.fetch_add(1, Ordering::Relaxed)),
            cloud,
        )
        .await
}

/// A manager for that namespace only, which lists often and gives up on calls soon.
pub async fn options(world: &World) -> Result<ManagerOptions> {
    let options = rig()
        .await
        .manager(&world.cloud)?
        .flag("--namespace", &world.ns)
        .flag("--v", 4);
    Ok(options
        .flag("--sync-period", "300ms")
        .flag("--cloud-timeout", "2s")
        .switch("--insecure-diagnostics"))
}

pub async fn start(options: ManagerOptions) -> Result<Manager> {
    rig().await.provider.start(options).await
}

pub struct Scene {
    pub world: World,
    pub manager: Manager,
    /// The cluster `c`, ready.
    pub cluster: Pair,
}

impl Scene {
    pub async fn new() -> Result<Self> {
        Self::with(&[], |options| options).await
    }

    pub async fn with(
        cloud_flags: &[&str],
        change: impl FnOnce(ManagerOptions) -> ManagerOptions,
    ) -> Result<Self> {
        let world = world(cloud_flags).await?;
        let options = change(options(&world).await?);
        Self::start(world, options).await
    }

    pub async fn start(world: World, options: ManagerOptions) -> Result<Self> {
        let manager = start(options).await?;
        let cluster = world.cluster("c", json!({})).await?;
        let is_ready =
            |now: &Value| now["status"]["initialization"]["infrastructureProvisioned"] == true;
        world
            .wait(&cluster.core, "its infrastructure", is_ready)
            .await?;
        Ok(Self {
            world,
            manager,
            cluster,
        })
    }

    /// A ready worker of the cluster `c`. Its `infra` is as it was when it became ready.
    pub async fn worker(&self, name: &str) -> Result<Pair> {
        let pair = self.machine(name, "c", json!({})).await?;
        Ok(Pair {
            infra: self.ready(&pair).await?,
            ..pair
        })
    }
}

impl Deref for Scene {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

/// The instances ever launched.
pub async fn launches(world: &World) -> Result<u64> {
    world.cloud.changes(Operation::CreateInstance).await
}

pub async fn fault(world: &World, fault: Fault) -> Result<()> {
    Ok(world.cloud.api.add_fault(&fault).await.map(drop)?)
}

/// Makes an instance as someone else would, and gives its id.
pub async fn strangers_instance(
    world: &World,
    change: impl FnOnce(&mut fakecloud_sdk::CreateInstance),
) -> Result<String> {
    let mut request = fakecloud_sdk::CreateInstance {
        name: "stranger".into(),
        instance_type: "small".into(),
        image: "acme-linux".into(),
        disk_gib: 8,
        ..Default::default()
    };
    change(&mut request);
    let created = world
        .cloud
        .api
        .create_instance(&request.name, &request)
        .await?;
    Ok(created.now().expect("this cloud has no operations").id)
}

/// Waits until the cloud has had this many calls of a kind.
pub async fn until_calls(world: &World, operation: Operation, count: u64) -> Result<()> {
    wait_for(
        &format!("{count} calls of {operation}"),
        PATIENCE,
        || async {
            let calls = world.cloud.calls(operation).await?;
            ensure!(calls >= count, "{calls}");
            Ok(())
        },
    )
    .await
}

/// Waits until the manager has listed the cloud, and so reconciled everything, this many more times.
pub async fn periods(world: &World, count: u64) -> Result<()> {
    let operation = Operation::ListLoadBalancers;
    until_calls(
        world,
        operation,
        world.cloud.calls(operation).await? + count + 1,
    )
    .await
}

pub fn message(object: &Value) -> &str {
    condition(object, "Ready")["message"]
        .as_str()
        .unwrap_or_default()
}

/// The launch record, or null.
pub fn record(object: &Value) -> Value {
    let text = object["metadata"]["annotations"][LAUNCH_ANNOTATION].as_str();
    text.map_or(Value::Null, |text| text.parse().unwrap())
}

pub fn control_plane(pair: Pair) -> Pair {
    Pair {
        core: builders::control_plane(pair.core),
        ..pair
    }
}

/// Removes a core object at once, as a person does who strips its finalizers.
pub async fn force_remove(world: &World, object: &Value) -> Result<()> {
    // The pause keeps the stand-in from putting its finalizer back.
    world
        .kube
        .patch(
            object,
            json!({"metadata": {"annotations": {builders::PAUSED_ANNOTATION: ""}}}),
        )
        .await?;
    world.kube.delete(object).await?;
    world
        .kube
        .patch(object, json!({"metadata": {"finalizers": null}}))
        .await
        .ok();
    world.gone(object).await
}

/// The calls from clients that can change something, whether or not they did.
pub async fn cloud_writes(world: &World) -> Result<u64> {
    let counters = world.cloud.api.journal_after(u64::MAX).await?.counters;
    Ok(counters
        .iter()
        .filter(|(operation, _)| operation.is_write())
        .map(|(_, counter)| counter.calls)
        .sum())
}

/// The changes that clients made, in order.
pub async fn cloud_changes(world: &World) -> Result<Vec<Operation>> {
    let entries = world.cloud.api.journal().await?.entries.into_iter();
    Ok(entries
        .filter(|entry| entry.changed && entry.actor == Actor::Client)
        .map(|entry| entry.operation)
        .collect())
}

/// The text of the API server's refusal.
pub fn refusal(result: Result<Value>) -> String {
    format!("{:#}", result.expect_err("the API server must refuse it"))
}

pub async fn metrics(manager: &Manager) -> Result<String> {
    let client = reqwest::Client::builder().no_proxy().build()?;
    Ok(client
        .get(format!(
            "http://127.0.0.1:{}/metrics",
            manager.metrics_port()
        ))
        .send()
        .await?
        .text()
        .await?)
}

/// Waits for a Warning with this reason, and gives the notes of all such, one on each line.
pub async fn warning(world: &World, reason: &str) -> Result<String> {
    wait_for(reason, PATIENCE, || async {
        let events = world.kube.list("v1", "Event", &world.ns).await?;
        let warnings = events
            .iter()
            .filter(|event| event["type"] == "Warning" && event["reason"] == reason);
        let notes: Vec<_> = warnings
            .filter_map(|event| event["message"].as_str())
            .collect();
        ensure!(!notes.is_empty(), "none");
        Ok(notes.join("\n"))
    })
    .await
}

pub async fn until_metric(manager: &Manager, line: &str) -> Result<()> {
    wait_for(line, PATIENCE, || async {
        let text = metrics(manager).await?;
        ensure!(text.contains(line), "{text}");
        Ok(())
    })
    .await
}

/// A scene whose manager reaches the API server through a fault proxy.
pub async fn proxied(cloud_flags: &[&str]) -> Result<(Scene, Proxy, Writes)> {
    let writes = Writes::new();
    let proxy = Proxy::api_server(&rig().await.bed, &writes)?;
    Ok((
        Scene::with(cloud_flags, |options| options.through(&proxy)).await?,
        proxy,
        writes,
    ))
}
