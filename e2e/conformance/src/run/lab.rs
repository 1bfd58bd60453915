//! One scenario's namespace, and what a user can do in it.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, anyhow};
use capi_testbed::builders::{self, API_VERSION};
use kube::api::Patch;
use serde_json::{Value, json};

use super::{
    delay::Lapse,
    journal::{History, Journal},
    kubelet::Kubelet,
    listing::Listing,
    manager::Own,
    sightings::Sighting,
    snapshot::{Snapshot, name, text, title, uid},
    state::{Run, random_id},
    step::{Step, Stop},
};
use crate::{
    config::{Pair, Timeouts},
    report::Finding,
    rules::contract::{CLUSTER_PROVISIONS, MACHINE_PROVISIONS},
};

pub const RUN_LABEL: &str = "capi-conformance/run";
/// Keeps an object in sight after its provider has let go of it.
pub const HOLD_FINALIZER: &str = "capi-conformance/hold";
const POKE_ANNOTATION: &str = "capi-conformance/poke";
const CORE_PROVISIONED: &str = "status.initialization.infrastructureProvisioned";

/// Those that have not been torn down.
pub type OpenLabs = Rc<RefCell<Vec<Rc<Lab>>>>;

pub struct Lab {
    pub run: Rc<Run>,
    pub namespace: String,
    pub namespace_uid: String,
    pub timeouts: Timeouts,
    pub journal: Journal,
    /// Ends every name: some providers name things at the cloud after their objects.
    pub id: String,
    /// As they were sent, oldest first.
    pub(super) made: RefCell<Vec<Value>>,
    /// Set by a scenario that removes things out of order, so that they are put back before the clean-up.
    pub broken: Cell<bool>,
    /// Instances that are known to be ours, though no object names them.
    pub unnamed_instances: RefCell<Vec<String>>,
    /// Instances that the clean-up could not remove.
    pub(super) undeleted: Cell<usize>,
    pub kubelet: Kubelet,
    /// The findings of the scenario, and all its labs.
    pub(super) scene: Rc<Scene>,
}

#[derive(Default)]
pub struct Scene {
    /// Those of every scenario.
    pub open_labs: OpenLabs,
    /// Whether its labs watch pools too.
    pub has_pools: bool,
    pub findings: RefCell<Vec<Finding>>,
    pub lapses: RefCell<Vec<Lapse>>,
    /// How many findings there were when a timeout first ran out.
    pub found_in_time: Cell<Option<usize>>,
    pub labs: RefCell<Vec<Rc<Lab>>>,
    pub sightings: RefCell<Vec<Sighting>>,
    /// The instances that were there when it began.
    pub instances_before: RefCell<Listing>,
}

/// Runs both to their end: one that was dropped might be halfway through a request.
pub async fn both<A, B>(
    a: impl Future<Output = Step<A>>,
    b: impl Future<Output = Step<B>>,
) -> Step<(A, B)> {
    let (a, b) = futures::join!(a, b);
    Ok((a?, b?))
}

impl Lab {
    pub async fn open(run: &Rc<Run>, scene: &Rc<Scene>, purpose: &str) -> Step<Rc<Self>> {
        run.go_on()?;
        let id = random_id();
        let namespace = format!("conformance-{purpose}-{id}");
        let mut journal = Journal::new();
        let core = ["Cluster", "Machine"]
            .map(|kind| ([API_VERSION.to_owned(), kind.to_owned()], CORE_PROVISIONED));
        let infra = [&run.infra_cluster, &run.infra_machine]
            .map(|kind| (kind.types.clone(), kind.contract.provisioned()));
        let mut followed = [core, infra].concat();
        if let Some(pools) = run.infra_pool.as_ref().filter(|_| scene.has_pools) {
            followed.push((
                [API_VERSION.to_owned(), "MachinePool".to_owned()],
                CORE_PROVISIONED,
            ));
            // Core reads this under either contract.
            followed.push((pools.types.clone(), "status.ready"));
        }
        let mut watching = Vec::new();
        for (types, provisioned) in followed {
            watching.push(journal.follow(
                run.objects.api(&types[0], &types[1], &namespace).await?,
                types,
                provisioned,
            ));
        }
        let watching = async { Ok(futures::future::try_join_all(watching).await?) };
        run.call(watching)
            .await
            .context("cannot watch Clusters, Machines and the provider's kinds")?;

        // Created, not applied: a namespace that exists is someone else's.
        let labels = json!({RUN_LABEL: run.id});
        let object = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace, "labels": labels}});
        let stored = run.call(run.objects.create(&object)).await?;
        let lab = Rc::new(Self {
            run: run.clone(),
            namespace,
            namespace_uid: uid(&stored).to_owned(),
            timeouts: run.config.file.timeouts,
            journal,
            id,
            made: RefCell::default(),
            broken: Cell::default(),
            unnamed_instances: RefCell::default(),
            undeleted: Cell::default(),
            kubelet: Kubelet::new(&run.config.file.timeouts),
            scene: scene.clone(),
        });
        scene.labs.borrow_mut().push(lab.clone());
        scene.open_labs.borrow_mut().push(lab.clone());
        for object in run.config.namespace_objects(&lab.namespace) {
            lab.send(&object).await?;
        }
        Ok(lab)
    }

    /// A second namespace, which goes with this one.
    pub async fn neighbour(&self) -> Step<Rc<Self>> {
        Self::open(&self.run, &self.scene, "neighbour").await
    }

    pub fn own(&self) -> Step<&Own> {
        Ok(self
            .run
            .own
            .as_deref()
            .context("the harness did not start the manager")?)
    }

    pub fn named(&self, role: &str) -> String {
        format!("{role}-{}", self.id)
    }

    /// The sample cluster, not yet created.
    pub fn cluster(&self, role: &str) -> Pair {
        self.run.config.cluster(&self.namespace, &self.named(role))
    }

    /// The sample machine, not yet created.
    pub fn machine(&self, role: &str, cluster: &Pair) -> Pair {
        let cluster = name(&cluster.core);
        self.run.config.machine(
            &self.namespace,
            &self.named(role),
            cluster,
            Some(&Self::data_secret(cluster)),
        )
    }

    pub fn data_secret(cluster: &str) -> String {
        format!("{cluster}-bootstrap")
    }

    /// Creates any object, and gives it as stored.
    pub async fn send(&self, object: &Value) -> Step<Value> {
        self.run.go_on()?;
        let machine = object.pointer("/spec/template").unwrap_or(object);
        let secret = text(&machine["spec"]["bootstrap"]["dataSecretName"]);
        if object["apiVersion"] == API_VERSION && !secret.is_empty() {
            Box::pin(self.provide_data(secret, text(&object["spec"]["clusterName"]))).await?;
        }
        if self.run.infra_cluster.is(object) {
            Box::pin(self.provide_for(name(object))).await?;
        } else if self.run.has_instances(object) {
            let cluster = &object["metadata"]["labels"][builders::CLUSTER_NAME_LABEL];
            Box::pin(self.provide_for(text(cluster))).await?;
        }
        // Recorded first: a request that fails may still have been carried out.
        self.made.borrow_mut().push(object.clone());
        Ok(self.run.call(self.run.objects.create(object)).await?)
    }

    async fn send_once(&self, object: &Value) -> Step {
        let is_it = |made: &Value| made["kind"] == object["kind"] && name(made) == name(object);
        if !self.made.borrow().iter().any(is_it) {
            self.send(object).await?;
        }
        Ok(())
    }

    async fn provide_data(&self, secret: &str, cluster: &str) -> Step {
        let data = &self.run.bootstrap_data;
        self.send_once(&builders::bootstrap_secret(
            &self.namespace,
            secret,
            cluster,
            data,
        ))
        .await
    }

    /// Creates the config's `objects` for one cluster.
    pub(super) async fn provide_for(&self, cluster: &str) -> Step {
        for object in self.run.config.cluster_objects(&self.namespace, cluster) {
            self.send_once(&object).await?;
        }
        Ok(())
    }

    pub async fn create(&self, pair: &Pair) -> Step<Pair> {
        Ok(Pair {
            infra: self.send(&pair.infra).await?,
            core: self.send(&pair.core).await?,
        })
    }

    /// Sets the owner reference itself, as a move or a restore does, for where core would not.
    pub async fn create_owned(&self, pair: &Pair) -> Step<Pair> {
        let (core, mut infra) = (self.send(&pair.core).await?, pair.infra.clone());
        let controller = (core["kind"] != "Cluster").then_some(true);
        infra["metadata"]["ownerReferences"] = json!([{
            "apiVersion": API_VERSION, "kind": core["kind"], "name": name(&core), "uid": core["metadata"]["uid"],
            "controller": controller, "blockOwnerDeletion": controller,
        }]);
        if controller.is_none() {
            infra["metadata"]["labels"][builders::CLUSTER_NAME_LABEL] = name(&core).into();
        }
        Ok(Pair {
            core,
            infra: self.send(&infra).await?,
        })
    }

    /// Creates a cluster, a machine or a pool, and waits until it is provisioned.
    pub async fn provision(&self, pair: &Pair) -> Step<Pair> {
        let pair = self.create(pair).await?;
        self.provisioned(&pair).await?;
        Ok(pair)
    }

    pub async fn provision_both(&self, first: &Pair, second: &Pair) -> Step<(Pair, Pair)> {
        both(self.provision(first), self.provision(second)).await
    }

    /// The objects that now have these names.
    pub async fn reread(&self, pair: &Pair) -> Step<Pair> {
        let get = async |object| {
            self.run
                .call(self.run.objects.get(object))
                .await?
                .with_context(|| format!("{} vanished", title(object)))
        };
        Ok(Pair {
            core: get(&pair.core).await?,
            infra: get(&pair.infra).await?,
        })
    }

    pub async fn provisioned(&self, pair: &Pair) -> Step {
        let within = self.timeouts.provision;
        if pair.core["kind"] == "MachinePool" {
            return self.pool_provisioned(pair).await;
        }
        if pair.core["kind"] == "Machine" {
            return self
                .require(
                    MACHINE_PROVISIONS,
                    &pair.infra,
                    "provisioned",
                    within,
                    |seen| seen.provisioned,
                )
                .await;
        }
        self.require(
            CLUSTER_PROVISIONS,
            &pair.infra,
            "provisioned",
            within,
            |seen| seen.provisioned,
        )
        .await?;
        self.require(
            CLUSTER_PROVISIONS,
            &pair.core,
            "marked provisioned by core",
            within,
            |seen| seen.provisioned,
        )
        .await
    }

    /// A provisioned cluster with one provisioned machine.
    pub async fn running(&self) -> Step<(Pair, Pair)> {
        let cluster = self.provision(&self.cluster("cluster")).await?;
        let machine = self.provision(&self.machine("machine", &cluster)).await?;
        Ok((cluster, machine))
    }

    /// A test that the machine is as well as it is now. One that never says that it is ready fails only the rule on that.
    pub async fn as_before(&self, infra: &Value) -> Step<impl Fn(&Snapshot) -> bool + use<>> {
        let provider_id = self.provider_id(infra).await?;
        let was_healthy = self
            .wait(infra, self.timeouts.quiet, Snapshot::is_healthy)
            .await?;
        Ok(move |seen: &Snapshot| {
            seen.provisioned
                && seen.provider_id() == provider_id
                && (seen.is_healthy() || !was_healthy)
        })
    }

    pub fn note(&self, note: impl Into<String>) {
        self.journal.note(note.into());
    }

    pub async fn patch(&self, object: &Value, patch: Value) -> Step<Value> {
        Ok(self.run.call(self.run.objects.patch(object, patch)).await?)
    }

    pub async fn annotate(&self, object: &Value, key: &str, value: Option<&str>) -> Step<Value> {
        self.patch(object, json!({"metadata": {"annotations": {key: value}}}))
            .await
    }

    /// Makes the provider reconcile the object.
    pub async fn poke(&self, object: &Value) -> Step<Value> {
        self.annotate(object, POKE_ANNOTATION, Some(&random_id()))
            .await
    }

    /// As [`Self::poke`], for an object of any kind at this path of the API server. It may not exist.
    pub async fn poke_at(&self, path: &str) {
        let (collection, name) = path.rsplit_once('/').unwrap_or_default();
        let patch =
            Patch::Merge(json!({"metadata": {"annotations": {POKE_ANNOTATION: random_id()}}}));
        let poke = async {
            let request =
                kube::core::Request::new(collection).patch(name, &Default::default(), &patch)?;
            Ok(self.run.objects.client().request_text(request).await?)
        };
        _ = self.run.call(poke).await;
    }

    pub async fn set_paused(&self, cluster: &Pair, paused: bool) -> Step {
        self.note(format!(
            "{} Cluster {}",
            if paused { "pause" } else { "unpause" },
            name(&cluster.core)
        ));
        self.patch(&cluster.core, json!({"spec": {"paused": paused}}))
            .await
            .map(drop)
    }

    pub async fn delete(&self, object: &Value) -> Step {
        self.note(format!("delete {} {}", text(&object["kind"]), name(object)));
        Ok(self.run.call(self.run.objects.delete(object)).await?)
    }

    /// Removes a Machine or Cluster as an impatient user does, without core's clean-up.
    pub async fn force_remove(&self, object: &Value) -> Step {
        self.broken.set(true);
        self.note(format!(
            "remove {} {} by force",
            text(&object["kind"]),
            name(object)
        ));
        // Garbage collection may get there first, at any of these steps.
        let paused = self
            .annotate(object, builders::PAUSED_ANNOTATION, Some(""))
            .await;
        self.run.call(self.run.objects.delete(object)).await?;
        let stripped = self
            .patch(object, json!({"metadata": {"finalizers": null}}))
            .await;
        if self.wait_gone(object, self.timeouts.react).await? {
            return Ok(());
        }
        paused.and(stripped)?;
        Err(Stop::Skip(format!(
            "{} could not be removed by force",
            title(object)
        )))
    }

    pub async fn until(&self, within: Duration, holds: impl FnMut(&History) -> bool) -> Step<bool> {
        let held = self
            .run
            .unless_cancelled(self.journal.until(within, holds))
            .await?;
        if !held {
            // A watch on an API server that is gone is silent, which is no fault of the provider's.
            let asked = async { Ok(self.run.objects.client().apiserver_version().await?) };
            self.run
                .call(asked)
                .await
                .context("the API server no longer answers")?;
        }
        Ok(held)
    }

    /// Notes that a wait has run out. One that is shorter than any timeout was only a look.
    pub fn ran_out(&self, began: Instant, within: Duration) {
        let Timeouts {
            start,
            provision,
            delete,
            react,
            ..
        } = self.timeouts;
        if within >= start.min(provision).min(delete).min(react) {
            let scene = &self.scene;
            scene.lapses.borrow_mut().push(Lapse::since(began, within));
            let found = scene.findings.borrow().len();
            scene.found_in_time.update(|first| first.or(Some(found)));
        }
    }

    /// Names a wait in the progress, and ends it on an interrupt.
    pub async fn awaiting<T>(
        &self,
        what: String,
        within: Duration,
        wait: impl Future<Output = T>,
    ) -> Step<T> {
        let _waiting = self.run.control.waiting(what, within);
        let began = Instant::now();
        let outcome = self.run.unless_cancelled(wait).await?;
        if began.elapsed() >= within {
            self.ran_out(began, within);
        }
        Ok(outcome)
    }

    /// Whether the object came to be so in time.
    pub async fn wait(
        &self,
        object: &Value,
        within: Duration,
        holds: impl Fn(&Snapshot) -> bool,
    ) -> Step<bool> {
        let changed = self.until(within, |history| {
            history.now(object).is_some_and(|seen| holds(seen))
        });
        self.awaiting(format!("a change to {}", title(object)), within, changed)
            .await?
    }

    pub async fn wait_gone(&self, object: &Value, within: Duration) -> Step<bool> {
        let _waiting = self
            .run
            .control
            .waiting(format!("{} to be gone", title(object)), within);
        self.until_idle(within, |history| history.is_gone(object))
            .await
    }

    /// The latest version of an object that has been waited for.
    pub fn now(&self, object: &Value) -> Step<Arc<Snapshot>> {
        let latest = self.journal.read(|history| history.now(object).cloned());
        latest.ok_or_else(|| Stop::Error(anyhow!("{} vanished", title(object))))
    }

    pub fn versions(&self, object: &Value) -> Vec<Arc<Snapshot>> {
        self.journal.read(|history| history.versions_of(object))
    }
}
