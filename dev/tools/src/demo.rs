//! `cargo dev demo`: the provider that `conformance.yaml` describes, on a control plane that stays up.

use std::path::Path;

use anyhow::{Result, bail};
use capi_conformance::config::Config;
use capi_conformance::launch::{Launched, create_namespace};
use capi_testbed::{Manager, Objects, Profile, build_binaries, builders, quoted};
use tokio::signal::unix::{SignalKind, signal};

const NAMESPACE: &str = "default";
const CLUSTER: &str = "demo";
const MACHINE: &str = "demo-1";
const BOOTSTRAP_SECRET: &str = "demo-bootstrap";

/// The command's flags.
#[derive(clap::Args)]
pub struct Options {
    /// End once the machine is provisioned, and fail if it is not
    #[arg(long)]
    once: bool,
}

/// Runs until Ctrl-C, and then deletes its clusters. Call it from outside an async runtime.
pub fn run(root: &Path, options: &Options) -> Result<()> {
    build_binaries(root, Profile::Dev)?;
    let config = Config::load(&root.join("conformance.yaml"), &[])?;
    tokio::runtime::Runtime::new()?.block_on(async {
        let launched = Launched::start(&config, Default::default()).await?;
        let manager = launched.provider.start(launched.manager_options()).await?;
        let objects = launched.bed.objects()?;

        // From here on there may be something at the cloud, so a signal must leave time to delete it.
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        invite(&config, &launched, &manager);
        let outcome = tokio::select! {
            outcome = show(&config, &objects, options) => outcome,
            _ = interrupt.recv() => Ok(()),
            _ = terminate.recv() => Ok(()),
        };

        println!("Deleting the clusters. Ctrl-C leaves what they have at the cloud.");
        tokio::select! {
            deleted = delete_clusters(&config, &objects) => outcome.and(deleted),
            _ = interrupt.recv() => bail!("interrupted: look for leftovers at the cloud"),
        }
    })
}

fn invite(config: &Config, launched: &Launched, manager: &Manager) {
    let bed = &launched.bed;
    println!("A real Kubernetes API server is up, with {}.", bed.core());
    println!("Your manager is up, under its shipped RBAC. In another terminal:\n");
    if let Some(kubectl) = &bed.programs().kubectl {
        println!("  alias kubectl=\"{}\"", quoted(kubectl));
    }
    println!("  export KUBECONFIG={}", quoted(bed.kubeconfig()));
    let [cluster, machine] = [&config.file.cluster, &config.file.machine]
        .map(|sample| sample["kind"].as_str().unwrap_or_default().to_lowercase());
    println!("  kubectl get {cluster},{machine},machine");
    println!("  tail -f {}\n", quoted(manager.log_path()));
}

async fn show(config: &Config, objects: &Objects, options: &Options) -> Result<()> {
    let provisioned = provision(config, objects).await;
    if options.once {
        return provisioned;
    }
    // A provider that does not work yet is the one that its author most wants to look at.
    if let Err(error) = provisioned {
        println!("The sample machine did not come up: {error:#}");
    }
    println!("It stays up until Ctrl-C.");
    std::future::pending().await
}

async fn provision(config: &Config, objects: &Objects) -> Result<()> {
    create_namespace(config, objects, NAMESPACE).await?;
    let data = config.file.bootstrap_data.as_deref();
    let data = data.unwrap_or("#cloud-config\n");
    let secret = builders::bootstrap_secret(NAMESPACE, BOOTSTRAP_SECRET, CLUSTER, data);
    objects.create(&secret).await?;
    for object in config.cluster_objects(NAMESPACE, CLUSTER) {
        objects.create(&object).await?;
    }
    let cluster = config.cluster(NAMESPACE, CLUSTER);
    let machine = config.machine(NAMESPACE, MACHINE, CLUSTER, Some(BOOTSTRAP_SECRET));
    for object in [&cluster.infra, &cluster.core, &machine.infra, &machine.core] {
        objects.create(object).await?;
    }
    println!("The cluster {CLUSTER} and its machine {MACHINE} are created.");

    let patience = config.file.timeouts.provision;
    let ready = objects.wait(&machine.infra, "provisioned", patience, |now| {
        now["status"]["initialization"]["provisioned"] == true
    });
    let ready = ready.await?;
    let id = ready["spec"]["providerID"].as_str().unwrap_or_default();
    println!("{MACHINE} is provisioned, as {id}.");
    Ok(())
}

/// All of them, since the user may have made more.
async fn delete_clusters(config: &Config, objects: &Objects) -> Result<()> {
    let clusters = objects.list(builders::API_VERSION, "Cluster", "").await?;
    for cluster in &clusters {
        objects.delete(cluster).await?;
    }
    for cluster in &clusters {
        let patience = config.file.timeouts.delete;
        objects.wait_gone(cluster, patience).await?;
    }
    println!("They are gone.");
    Ok(())
}
