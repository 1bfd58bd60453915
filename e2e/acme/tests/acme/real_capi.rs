//! Whole clusters, from the shipped templates, under Cluster API's own managers.
//!
//! These take minutes, mostly waiting, and need the programs that `docs/testbed.md` lists.

mod demo;
mod pools;

use std::collections::BTreeSet;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use acme_dev::VERSION;
use anyhow::Context;
use capi_testbed::{Core, Options};
use fakecloud_sdk::{Actor, Instance};
use tokio::process::Command;
use tokio::sync::OnceCell;

use crate::scene::{
    Manager, Result, Rig, Value, World, condition, ensure, instance_id, json, wait_for,
};

/// Cluster API paces itself: a rollout waits some seconds at each step.
const ROLLOUT: Duration = Duration::from_secs(15 * 60);
const CORE: &str = "cluster.x-k8s.io/v1beta2";
const CONTROL_PLANE: &str = "controlplane.cluster.x-k8s.io/v1beta2";
const CONTROL_PLANE_LABEL: &str = "cluster.x-k8s.io/control-plane";
const OLD: &str = "v1.33.4";
const NEW: &str = "v1.34.0";

fn programs() -> PathBuf {
    env::var_os("CAPI_PROGRAMS")
        .expect("set CAPI_PROGRAMS to the folder of Cluster API's programs")
        .into()
}

async fn new_rig() -> Result<Rig> {
    Rig::start(Options {
        core: Core::Real {
            folder: programs(),
            kubeadm: true,
        },
        ..Options::default()
    })
    .await
}

async fn run(command: &mut Command) -> Result<String> {
    let output = tokio::time::timeout(ROLLOUT, command.kill_on_drop(true).output()).await??;
    let program = command.as_std().get_program().display();
    ensure!(
        output.status.success(),
        "{program}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?)
}

/// The cluster `c`, with a namespace, a cloud and a manager of its own.
struct Site<'a> {
    rig: &'a Rig,
    world: World,
    manager: Manager,
    /// clusterctl's home, with the provider's release in it.
    folder: PathBuf,
}

impl Site<'static> {
    /// Generates and applies a cluster on the shared management cluster, and waits until it is available.
    async fn up(
        namespace: &str,
        flavor: &str,
        control_planes: usize,
        workers: usize,
    ) -> Result<Self> {
        let site = Self::empty(namespace).await?;
        site.create(flavor, control_planes, workers).await?;
        Ok(site)
    }

    async fn empty(namespace: &str) -> Result<Self> {
        static RIG: OnceCell<Rig> = OnceCell::const_new();
        let rig = RIG.get_or_try_init(new_rig).await?;
        Site::on(rig, rig.world(namespace, rig.cloud(&[]).await?).await?).await
    }

    async fn create(&self, flavor: &str, control_planes: usize, workers: usize) -> Result<()> {
        let namespace = &self.ns;
        let mut generate = self.clusterctl(&format!(
            "generate cluster c --infrastructure acme:{VERSION} --flavor={flavor} --target-namespace {namespace} \
             --kubernetes-version {OLD} --control-plane-machine-count {control_planes} --worker-machine-count {workers}"
        ));
        generate
            .env("ACME_TOKEN", &self.cloud.token)
            .env("ACME_UNHEALTHY_SECONDS", "5");
        fs::write(self.folder.join("cluster.yaml"), run(&mut generate).await?)?;
        self.kubectl(self.rig.bed.kubeconfig(), "apply -f cluster.yaml")
            .await?;
        self.settled(control_planes + workers, |_| true).await?;
        Ok(())
    }
}

impl<'a> Site<'a> {
    async fn on(rig: &'a Rig, world: World) -> Result<Self> {
        let folder = rig.bed.folder().join(&world.ns);
        capi_provider_tools::dist::repository(&acme_dev::acme(), &folder, None)?;
        let manager = rig
            .provider
            .start(rig.manager(&world.cloud)?.flag("--namespace", &world.ns))
            .await?;
        Ok(Self {
            rig,
            world,
            manager,
            folder,
        })
    }

    fn command(&self, program: &Path, kubeconfig: &Path, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("HOME", &self.folder)
            .env("KUBECONFIG", kubeconfig);
        command
            .current_dir(&self.folder)
            .args(arguments.split_whitespace());
        command
    }

    fn clusterctl(&self, arguments: &str) -> Command {
        let arguments = format!("--config clusterctl.yaml {arguments}");
        let mut command = self.command(
            &programs().join("clusterctl"),
            self.rig.bed.kubeconfig(),
            &arguments,
        );
        command.env("CLUSTERCTL_DISABLE_VERSIONCHECK", "true");
        command
    }

    async fn kubectl(&self, kubeconfig: &Path, arguments: &str) -> Result<String> {
        let kubectl = self
            .rig
            .bed
            .programs()
            .kubectl
            .as_deref()
            .context("the testbed has no kubectl")?;
        run(&mut self.command(kubectl, kubeconfig, arguments)).await
    }

    fn named(&self, api_version: &str, kind: &str, name: &str) -> Value {
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": self.ns, "name": name}})
    }

    fn the_cluster(&self) -> Value {
        self.named(CORE, "Cluster", "c")
    }

    async fn change_workers(&self, spec: Value) -> Result<Value> {
        self.kube
            .patch(
                &self.named(CORE, "MachineDeployment", "c-md-0"),
                json!({"spec": spec}),
            )
            .await
    }

    async fn machines(&self) -> Result<Vec<Value>> {
        self.kube.list(CORE, "Machine", &self.ns).await
    }

    async fn instance_ids(&self) -> Result<BTreeSet<String>> {
        Ok(self
            .cloud
            .instances()
            .await?
            .into_iter()
            .map(|instance| instance.id)
            .collect())
    }

    /// Waits until the Cluster is available with `count` ready Machines, on as many instances, all of them `wanted`.
    /// Then checks that the workload cluster has just their Nodes, and gives those.
    async fn settled(
        &self,
        count: usize,
        wanted: impl Fn(&Instance) -> bool,
    ) -> Result<Vec<Value>> {
        let check = || async {
            // Polling any faster would take the processor from the managers.
            tokio::time::sleep(Duration::from_secs(1)).await;
            let (machines, instances) = (self.machines().await?, self.cloud.instances().await?);
            let is_up = |m: &Value| {
                m["status"]["phase"] == "Running" && condition(m, "Ready")["status"] == "True"
            };
            let unready: Vec<_> = machines
                .iter()
                .filter(|m| !is_up(m))
                .map(|m| condition(m, "Ready"))
                .collect();
            ensure!(
                unready.is_empty(),
                "Machines are not ready: {}",
                json!(unready)
            );
            let cluster = self.get(&self.the_cluster()).await?;
            ensure!(
                condition(&cluster, "Available")["status"] == "True",
                "{}",
                cluster["status"]["conditions"]
            );
            // A group replaces a lost member before its Machine has heard of the loss, so counts would not do.
            let has_machine = |it: &Instance| machines.iter().any(|m| instance_id(m) == it.id);
            ensure!(
                machines.len() == count
                    && instances.len() == count
                    && instances.iter().all(has_machine),
                "{} Machines on {instances:?}",
                machines.len()
            );
            ensure!(instances.iter().all(&wanted), "{instances:?}");
            Ok(machines)
        };
        let machines = wait_for("the cluster to settle", ROLLOUT, check)
            .await
            .with_context(|| self.manager.log_tail())?;

        let kubeconfig = self.folder.join("workload.kubeconfig");
        fs::write(
            &kubeconfig,
            run(&mut self.clusterctl(&format!("get kubeconfig c -n {}", self.ns))).await?,
        )?;
        let list: Value =
            serde_json::from_str(&self.kubectl(&kubeconfig, "get nodes -o json").await?)?;
        let nodes = list["items"].as_array().context("not a list")?;
        ensure!(
            distinct(nodes, "/spec/providerID") == distinct(&machines, "/spec/providerID"),
            "{list}"
        );
        Ok(nodes.clone())
    }

    /// Terminates a Machine's instance at the cloud, and waits for a replacement and no other change.
    async fn survives_losing(&self, choose: impl Fn(&Value) -> bool) -> Result<()> {
        let (machines, before) = (self.machines().await?, self.instance_ids().await?);
        let lost = instance_id(
            machines
                .iter()
                .find(|machine| choose(machine))
                .context("no such Machine")?,
        );
        self.cloud.api.terminate_instance(lost).await?;
        self.settled(machines.len(), |instance| instance.id != lost)
            .await?;
        assert_eq!(
            Vec::from_iter(before.difference(&self.instance_ids().await?)),
            [lost]
        );
        Ok(())
    }

    /// Moves the cluster, and checks that the cloud is asked for no change. It gives the source's
    /// manager too, which runs on, so that the journal would show whatever that one did.
    async fn move_to(self, rig: &Rig) -> Result<(Site<'_>, Manager)> {
        let instances = self.instance_ids().await?;
        let sequence = self.cloud.api.journal().await?.last_sequence;
        let mut command = self.clusterctl(&format!("move -n {} --to-kubeconfig", self.ns));
        run(command.arg(rig.bed.kubeconfig())).await?;
        assert_eq!(self.machines().await?.len(), 0);

        let world = rig.world(&self.world.ns, self.world.cloud).await?;
        let target = Site::on(rig, world).await?;
        target
            .settled(instances.len(), |instance| instances.contains(&instance.id))
            .await?;
        let mut writes = target.cloud.api.journal_after(sequence).await?.entries;
        writes.retain(|entry| entry.actor == Actor::Client && entry.operation.is_write());
        assert_eq!(writes, []);
        Ok((target, self.manager))
    }

    async fn delete_leaves_nothing(&self) -> Result<()> {
        self.kube.delete(&self.the_cluster()).await?;
        self.kube.wait_gone(&self.the_cluster(), ROLLOUT).await?;
        assert_eq!(
            (self.cloud.instances().await?, self.cloud.balancers().await?),
            (vec![], vec![])
        );
        assert_eq!(self.cloud.groups().await?, []);
        Ok(())
    }
}

impl Deref for Site<'_> {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

fn distinct<'a>(objects: impl IntoIterator<Item = &'a Value>, pointer: &str) -> Vec<&'a str> {
    let texts = objects.into_iter().map(|object| {
        object
            .pointer(pointer)
            .and_then(Value::as_str)
            .unwrap_or_default()
    });
    texts.collect::<BTreeSet<_>>().into_iter().collect()
}

fn is_control_plane(machine: &Value) -> bool {
    machine["metadata"]["labels"]
        .get(CONTROL_PLANE_LABEL)
        .is_some()
}

#[tokio::test]
#[ignore = "needs CAPI_PROGRAMS"]
async fn six_machines_run_across_zones_and_deleting_the_cluster_empties_the_cloud() -> Result<()> {
    let site = Site::up("six", "", 3, 3).await?;
    let nodes = site.settled(6, |_| true).await?;
    let role = "node-role.kubernetes.io/control-plane";
    let control_plane = nodes
        .iter()
        .filter(|node| node["metadata"]["labels"].get(role).is_some());
    assert_eq!(
        distinct(
            control_plane,
            "/metadata/labels/topology.kubernetes.io~1zone"
        ),
        ["zone-a", "zone-b", "zone-c"]
    );

    // The control plane learns this from each API server's certificate, through a port-forward.
    for machine in site
        .machines()
        .await?
        .iter()
        .filter(|machine| is_control_plane(machine))
    {
        site.wait(machine, "an expiry date", |now| {
            now["status"]["certificatesExpiryDate"].is_string()
        })
        .await?;
    }
    site.delete_leaves_nothing().await
}

#[tokio::test]
#[ignore = "needs CAPI_PROGRAMS"]
async fn a_version_upgrade_rolls_all_six_machines() -> Result<()> {
    let site = Site::up("upgrade", "", 3, 3).await?;
    let old = site.instance_ids().await?;
    let control_plane = site.named(CONTROL_PLANE, "KubeadmControlPlane", "c-control-plane");
    site.kube
        .patch(&control_plane, json!({"spec": {"version": NEW}}))
        .await?;
    site.change_workers(json!({"template": {"spec": {"version": NEW}}}))
        .await?;
    let nodes = site
        .settled(6, |instance| !old.contains(&instance.id))
        .await?;
    assert_eq!(distinct(&nodes, "/status/nodeInfo/kubeletVersion"), [NEW]);
    site.delete_leaves_nothing().await
}

#[tokio::test]
#[ignore = "needs CAPI_PROGRAMS"]
async fn a_health_check_replaces_a_terminated_worker() -> Result<()> {
    let site = Site::up("worker-lost", "", 1, 3).await?;
    site.survives_losing(|machine| !is_control_plane(machine))
        .await?;
    site.delete_leaves_nothing().await
}

#[tokio::test]
#[ignore = "needs CAPI_PROGRAMS"]
async fn a_health_check_replaces_a_terminated_control_plane_machine() -> Result<()> {
    let site = Site::up("control-plane-lost", "", 3, 0).await?;
    site.survives_losing(is_control_plane).await?;
    site.delete_leaves_nothing().await
}

#[tokio::test]
#[ignore = "needs CAPI_PROGRAMS"]
async fn a_cluster_class_cluster_comes_up_and_a_new_instance_type_rolls_it() -> Result<()> {
    let site = Site::up("class", "topology", 1, 2).await?;
    let mut variables =
        site.get(&site.the_cluster()).await?["spec"]["topology"]["variables"].take();
    for variable in variables.as_array_mut().context("no variables")? {
        if variable["name"]
            .as_str()
            .is_some_and(|name| name.ends_with("InstanceType"))
        {
            variable["value"] = "large".into();
        }
    }
    site.kube
        .patch(
            &site.the_cluster(),
            json!({"spec": {"topology": {"variables": variables}}}),
        )
        .await?;
    site.settled(3, |instance| instance.instance_type == "large")
        .await?;
    site.delete_leaves_nothing().await
}

#[tokio::test]
#[ignore = "needs CAPI_PROGRAMS"]
async fn the_class_applies_over_the_released_one_and_replaces_no_machine() -> Result<()> {
    let site = Site::empty("class-upgrade").await?;
    let apply_class = async |text: &str| {
        fs::write(site.folder.join("class.yaml"), text)?;
        site.kubectl(
            site.rig.bed.kubeconfig(),
            "apply -n class-upgrade -f class.yaml",
        )
        .await
    };
    apply_class(include_str!("packaging/v0.1.0/clusterclass-acme.yaml")).await?;
    site.create("topology", 1, 1).await?;
    let instances = site.instance_ids().await?;
    // Cluster API replaces machines only after a change in one of these.
    let templates = async || {
        let planes = site
            .kube
            .list(CONTROL_PLANE, "KubeadmControlPlane", &site.ns)
            .await?;
        let workers = site.kube.list(CORE, "MachineDeployment", &site.ns).await?;
        anyhow::Ok(json!([planes[0]["spec"], workers[0]["spec"]["template"]]))
    };
    let before = templates().await?;

    apply_class(include_str!("../../../../deploy/clusterclass-acme.yaml")).await?;
    wait_for("the control plane's health check", ROLLOUT, || async {
        let checks = site.kube.list(CORE, "MachineHealthCheck", &site.ns).await?;
        ensure!(checks.len() == 3, "{} health checks", checks.len());
        Ok(())
    })
    .await?;
    site.settled(2, |_| true).await?;
    assert_eq!(templates().await?, before);
    assert_eq!(site.instance_ids().await?, instances);
    site.delete_leaves_nothing().await
}

#[tokio::test]
#[ignore = "needs CAPI_PROGRAMS"]
async fn clusterctl_move_asks_the_cloud_for_no_change_and_the_cluster_scales_afterwards()
-> Result<()> {
    let source = Site::up("move", "", 1, 2).await?;
    let second = new_rig().await?;
    let instances = source.instance_ids().await?;
    let (target, _source_manager) = source.move_to(&second).await?;

    target.change_workers(json!({"replicas": 3})).await?;
    target.settled(4, |_| true).await?;
    assert!(target.instance_ids().await?.is_superset(&instances));
    target.delete_leaves_nothing().await
}

#[tokio::test]
#[ignore = "needs CAPI_PROGRAMS"]
async fn a_deployment_of_three_is_provisioned_scales_both_ways_and_is_deleted() -> Result<()> {
    let site = Site::up("scale", "", 1, 3).await?;
    assert_eq!(
        site.get(&site.the_cluster()).await?["status"]["phase"],
        "Provisioned"
    );
    for workers in [5, 1] {
        site.change_workers(json!({"replicas": workers})).await?;
        site.settled(1 + workers, |_| true).await?;
    }
    site.delete_leaves_nothing().await
}
