//! The whole system on a laptop. Each line of the story is checked against the API server and the cloud.
//! All of this is internal: the product is `cargo dev demo`.
#![doc(hidden)]

mod cluster_api;
mod private;

use std::cell::Cell;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::time::Instant;

use acme_rig::{PATIENCE, Pair, Rig, World, instance_id};
use anyhow::{Context, Result, ensure};
use capi_testbed::{Core, Manager, builders, quoted, wait_for};
use fakecloud_guest::sample::SampleCluster;
use fakecloud_sdk::{Effect, Fault, Operation};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::cluster_api::Clusterctl;

/// Run the whole system on this machine, and tell what happens. With CAPI_PROGRAMS, it runs real Cluster API
#[derive(clap::Parser)]
#[command(bin_name = "cargo dev demo")]
pub struct Options {
    /// End after the story, even on a terminal
    #[arg(long)]
    once: bool,
    /// Stay up after the story, even with no terminal
    #[arg(long, conflicts_with = "once")]
    stay: bool,
    /// What workload clusters run: a light simulation, or Kubernetes' own programs
    #[arg(long, value_name = "KIND", default_value = "simulated", value_parser = ["simulated", "real"])]
    kubernetes: String,
    /// How the demo tells itself that it runs in its private network
    #[arg(long, hide = true)]
    sockets: Option<PathBuf>,
}

/// With no terminal, it ends after the story.
pub async fn run(options: &Options) -> Result<()> {
    let core = Core::from_env();
    if let Core::Real { folder, .. } = &core
        && options.sockets.is_none()
    {
        Clusterctl::find(folder)?;
        return private::enter().await;
    }
    // Before the story's clock starts.
    acme_rig::build()?;
    let is_told = Cell::new(false);
    // Whichever way this ends, dropping the demo ends its processes.
    let demo = async {
        let demo = Demo::start(core, &options.kubernetes).await?;
        let tell = async {
            let (workload, clusterctl) = demo.tell().await?;
            is_told.set(true);
            if options.stay || !options.once && std::io::stdout().is_terminal() {
                demo.invite(&workload, clusterctl.as_ref())?;
                std::future::pending::<()>().await;
            }
            Ok(())
        };
        match &options.sockets {
            Some(sockets) => tokio::select! {
                told = tell => told,
                failure = private::publish(sockets, async || demo.ports().await) => failure,
            },
            None => tell.await,
        }
    };
    tokio::select! {
        biased;
        told = demo => return told,
        _ = tokio::signal::ctrl_c() => {}
        _ = private::outer_ends(), if options.sockets.is_some() => {}
    }
    ensure!(is_told.get(), "interrupted");
    Ok(())
}

struct Demo {
    rig: Rig,
    world: World,
    manager: Manager,
    started: Instant,
}

fn say(started: Instant, line: &str) {
    println!("{:5.1}s  {line}", started.elapsed().as_secs_f64());
}

fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object
        .pointer(pointer)
        .and_then(Value::as_str)
        .unwrap_or_default()
}

impl Demo {
    async fn start(core: Core, kubernetes: &str) -> Result<Self> {
        let started = Instant::now();
        let rig = Rig::start(capi_testbed::Options {
            core,
            ..Default::default()
        })
        .await?;
        say(
            started,
            &format!(
                "A real Kubernetes API server is up, with {}.",
                rig.bed.core()
            ),
        );
        let world = rig
            .world(
                "default",
                rig.cloud(&[
                    "--boot-time",
                    "1s",
                    "--terminate-time",
                    "500ms",
                    "--kubernetes",
                    kubernetes,
                ])
                .await?,
            )
            .await?;
        say(
            started,
            &format!(
                "The fake cloud is up, in a process of its own, at {}.",
                world.cloud.url
            ),
        );
        let options = rig
            .manager(&world.cloud)?
            .without("--cloud-token-file")
            .flag("--sync-period", "1s");
        let manager = rig.provider.start(options).await?;
        say(
            started,
            "The provider's manager is up, under its shipped RBAC.",
        );
        world.credentials("credentials", &world.cloud.token).await?;
        Ok(Self {
            rig,
            world,
            manager,
            started,
        })
    }

    fn say(&self, line: impl AsRef<str>) {
        say(self.started, line.as_ref());
    }

    /// Gives the kubeconfig of the cluster that stays up.
    async fn tell(&self) -> Result<(PathBuf, Option<Clusterctl>)> {
        let (workload, clusterctl) = if let Core::Real { folder, .. } = self.rig.bed.core() {
            let clusterctl = Clusterctl::new(folder, self)?;
            (clusterctl.make_cluster(self).await?, Some(clusterctl))
        } else {
            self.story().await?;
            (self.finale().await?, None)
        };
        self.show(self.rig.bed.kubeconfig(), "acmemachines").await?;
        self.show(&workload, "nodes").await?;
        Ok((workload, clusterctl))
    }

    /// Those that the user's tools connect to.
    async fn ports(&self) -> Result<Vec<u16>> {
        let cloud = &self.world.cloud;
        let mut ports: Vec<_> = cloud.balancers().await?.iter().map(|it| it.port).collect();
        ports.extend(self.rig.bed.config()?.cluster_url.port_u16());
        ports.extend(
            cloud
                .url
                .rsplit(':')
                .next()
                .and_then(|port| port.parse::<u16>().ok()),
        );
        Ok(ports)
    }

    async fn story(&self) -> Result<()> {
        let (world, cloud) = (&self.world, &self.world.cloud);
        let cluster = self.new_cluster("story");
        world.kube.create(&cluster.core).await?;
        let machines = self.machines("story").await?;
        self.all_report(&machines, "WaitingForClusterInfrastructure")
            .await?;
        self.say("Three machines are created. They wait for their cluster's infrastructure.");

        world.kube.create(&cluster.infra).await?;
        let endpoint = self.endpoint(&cluster).await?;
        self.say(format!(
            "The AcmeCluster is ready, with a load balancer at {endpoint}."
        ));
        self.all_report(&machines, "WaitingForBootstrapData")
            .await?;
        ensure!(
            cloud.instances().await?.is_empty(),
            "an instance was launched with no bootstrap data"
        );
        self.say("The machines now wait for bootstrap data. The cloud has no instance yet.");

        self.bootstrap("story", &endpoint, &machines).await?;
        self.say("Bootstrap data is there. The instances boot.");
        for machine in &machines {
            let ready = world.ready(machine).await?;
            let [name, id, address] = [
                "/metadata/name",
                "/spec/providerID",
                "/status/addresses/0/address",
            ]
            .map(|at| text(&ready, at));
            ensure!(
                cloud
                    .api
                    .instance(instance_id(&ready))
                    .await?
                    .addresses
                    .iter()
                    .any(|it| it.address == address)
            );
            self.say(format!("{name} is ready at {address}, as {id}."));
        }

        self.stop_and_start(&machines[1]).await?;
        self.crash_in_mid_launch().await?;
        world.delete(&cluster).await?;
        ensure!(
            cloud.instances().await?.is_empty() && cloud.balancers().await?.is_empty(),
            "something is left in the cloud"
        );
        self.say("The Cluster is deleted. The cloud has no instance and no load balancer left.");
        Ok(())
    }

    async fn stop_and_start(&self, machine: &Pair) -> Result<()> {
        let before = self.world.get(&machine.infra).await?;
        let (name, id) = (text(&before, "/metadata/name"), instance_id(&before));
        self.world.cloud.api.stop_instance(id).await?;
        ensure!(self.world.reason(&machine.infra, "Stopped").await?["status"]["ready"] == false);
        self.say(format!(
            "{id} is stopped behind the provider's back. {name} reports not ready: Stopped."
        ));
        self.world.cloud.api.start_instance(id).await?;
        ensure!(
            instance_id(&self.world.ready(machine).await?) == id,
            "{name} has another instance"
        );
        self.say(format!(
            "It is started again. {name} is ready, on the same instance."
        ));
        Ok(())
    }

    async fn crash_in_mid_launch(&self) -> Result<()> {
        let (world, cloud) = (&self.world, &self.world.cloud);
        let launched = || cloud.changes(Operation::CreateInstance);
        let before = launched().await?;
        // The cloud holds back its answer, so that the kill lands at the worst moment.
        cloud
            .api
            .add_fault(
                &Fault::new(Effect::HangAfter)
                    .on(Operation::CreateInstance)
                    .times(1),
            )
            .await?;
        let mut machine = world.new_machine("story-worker-3", "story", json!({}));
        machine.core["spec"]["bootstrap"]["dataSecretName"] = "story-join".into();
        world.create(&machine).await?;
        wait_for("the launch", PATIENCE, || async {
            ensure!(launched().await? > before);
            Ok(())
        })
        .await?;
        self.manager.kill();
        ensure!(
            instance_id(&world.get(&machine.infra).await?).is_empty(),
            "the manager was killed too late"
        );
        self.say("The manager is killed in mid-launch: a fourth instance exists, and no object names it.");

        self.manager.restart().await?;
        let ready = world.ready(&machine).await?;
        let count = launched().await?;
        ensure!(count == before + 1, "an instance was doubled");
        self.say(format!(
            "A new manager finds {} by its launch token. Four machines, {count} launches.",
            instance_id(&ready)
        ));
        Ok(())
    }

    /// Makes the cluster that stays up, and gives its kubeconfig.
    async fn finale(&self) -> Result<PathBuf> {
        let cluster = self.world.create(&self.new_cluster("demo")).await?;
        let machines = self.machines("demo").await?;
        let kubeconfig = self
            .bootstrap("demo", &self.endpoint(&cluster).await?, &machines)
            .await?;
        for machine in &machines {
            self.world
                .wait(&machine.core, "Running", |now| {
                    now["status"]["phase"] == "Running"
                })
                .await?;
        }
        self.say("A new cluster is up. Its instances have booted Kubernetes, and its Machines are Running.");
        Ok(kubeconfig)
    }

    fn invite(&self, workload: &Path, clusterctl: Option<&Clusterctl>) -> Result<()> {
        let cloud = &self.world.cloud;
        let (kubectl, management) = (
            quoted(self.kubectl_path()?),
            quoted(self.rig.bed.kubeconfig()),
        );
        println!(
            "\nIt stays up until Ctrl-C. Break the cloud from its console, and watch the provider cope:\n"
        );
        println!(
            "  {}/console#token={}\n\nOr paste these into another terminal:\n",
            cloud.url, cloud.token
        );
        println!(
            "  alias kubectl=\"{kubectl}\" fakecloud=\"{}\"",
            quoted(&self.rig.program("fakecloud")?)
        );
        println!("  export KUBECONFIG={management}");
        println!(
            "  export FAKECLOUD_ENDPOINT={} FAKECLOUD_TOKEN_FILE={}\n",
            cloud.url,
            quoted(&cloud.token_file)
        );
        println!("  kubectl get acmeclusters,acmemachines,machines");
        println!(
            "  kubectl --kubeconfig {} get nodes -o wide",
            quoted(workload)
        );
        println!("  fakecloud instances list");
        match clusterctl {
            Some(clusterctl) => clusterctl.invite(),
            None => println!("  kubectl delete machine demo-worker-2"),
        }
        println!("  fakecloud faults add error --probability 0.3");
        println!("  tail {}", quoted(self.manager.log_path()));
        Ok(())
    }

    fn new_cluster(&self, name: &str) -> Pair {
        self.world
            .new_cluster(name, json!({"identityRef": {"name": "credentials"}}))
    }

    /// One control-plane machine and two workers, one in each zone, with no bootstrap data yet.
    async fn machines(&self, cluster: &str) -> Result<Vec<Pair>> {
        let mut machines = Vec::new();
        for (role, zone) in [
            ("control", "zone-a"),
            ("worker-1", "zone-b"),
            ("worker-2", "zone-c"),
        ] {
            let name = format!("{cluster}-{role}");
            let infra = self.world.object("AcmeMachine", &name, json!({}));
            let mut core = builders::machine(&self.world.ns, &name, cluster, &infra, None);
            core["spec"]["failureDomain"] = zone.into();
            let core = if role == "control" {
                builders::control_plane(core)
            } else {
                core
            };
            machines.push(self.world.create(&Pair { core, infra }).await?);
        }
        Ok(machines)
    }

    async fn all_report(&self, machines: &[Pair], reason: &str) -> Result<()> {
        let waits = machines
            .iter()
            .map(|machine| self.world.reason(&machine.infra, reason));
        futures::future::try_join_all(waits).await.map(drop)
    }

    async fn endpoint(&self, cluster: &Pair) -> Result<String> {
        let endpoint = &self.world.ready(cluster).await?["spec"]["controlPlaneEndpoint"];
        Ok(format!("{}:{}", text(endpoint, "/host"), endpoint["port"]))
    }

    /// Does the kubeadm bootstrap provider's job, with ready-made data. Gives the new cluster's kubeconfig.
    async fn bootstrap(&self, cluster: &str, endpoint: &str, machines: &[Pair]) -> Result<PathBuf> {
        let sample = SampleCluster::new(cluster, endpoint, "v1.34.0")
            .map_err(|error| anyhow::anyhow!("{error}"))?;
        let (world, [init, join]) = (
            &self.world,
            ["init", "join"].map(|role| format!("{cluster}-{role}")),
        );
        world
            .bootstrap_secret(&init, cluster, &sample.init())
            .await?;
        world
            .bootstrap_secret(&join, cluster, &sample.join_worker())
            .await?;
        world
            .kube
            .create(&builders::kubeconfig_secret(
                &world.ns,
                cluster,
                sample.kubeconfig(),
            ))
            .await?;
        for (index, machine) in machines.iter().enumerate() {
            let bootstrap = json!({"dataSecretName": if index == 0 { &init } else { &join }});
            world
                .kube
                .patch(&machine.core, json!({"spec": {"bootstrap": bootstrap}}))
                .await?;
        }
        let path = self.rig.bed.folder().join(format!("{cluster}.kubeconfig"));
        std::fs::write(&path, sample.kubeconfig())?;
        Ok(path)
    }

    fn kubectl_path(&self) -> Result<&Path> {
        self.rig
            .bed
            .programs()
            .kubectl
            .as_deref()
            .context("the demo needs kubectl; put it in KUBEBUILDER_ASSETS")
    }

    async fn kubectl(&self, kubeconfig: &Path, words: &[&str]) -> Result<String> {
        let mut command = Command::new(self.kubectl_path()?);
        command
            .arg("--kubeconfig")
            .arg(kubeconfig)
            .arg("--cache-dir")
            .arg(self.rig.bed.folder());
        output(command.args(words)).await
    }

    async fn show(&self, kubeconfig: &Path, kind: &str) -> Result<()> {
        let table = self.kubectl(kubeconfig, &["get", kind]).await?;
        ensure!(
            table.lines().count() == 4,
            "kubectl shows no three {kind}: {table}"
        );
        print!("\n$ kubectl get {kind}\n{table}");
        Ok(())
    }
}

async fn output(command: &mut Command) -> Result<String> {
    let program = command.as_std().get_program().display().to_string();
    let output = command
        .kill_on_drop(true)
        .output()
        .await
        .with_context(|| format!("cannot run {program}"))?;
    ensure!(
        output.status.success(),
        "{program} failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?)
}
