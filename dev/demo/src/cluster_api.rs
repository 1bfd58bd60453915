//! The demo under real Cluster API: a cluster from the shipped template, made as a user would make it.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use capi_testbed::{quoted, wait_for};
use serde_json::json;
use tokio::process::Command;

use crate::{Demo, output};

const VERSION: &str = concat!("v", env!("CARGO_PKG_VERSION"));
/// Cluster API paces itself, so a cluster takes about a minute.
const PATIENCE: Duration = Duration::from_secs(600);

/// Cluster API's own clusterctl, with a config that knows the provider's templates and the cloud's token.
pub struct Clusterctl {
    program: PathBuf,
    config: PathBuf,
}

impl Clusterctl {
    pub fn find(programs: &Path) -> Result<PathBuf> {
        let program = std::path::absolute(programs.join("clusterctl"))?;
        ensure!(
            program.is_file(),
            "the demo needs clusterctl in CAPI_PROGRAMS, which is {}",
            programs.display()
        );
        Ok(program)
    }

    pub fn new(programs: &Path, demo: &Demo) -> Result<Self> {
        let folder = demo.rig.bed.folder();
        let release = folder.join("infrastructure-acme").join(VERSION);
        fs::create_dir_all(&release)?;
        for file in fs::read_dir(acme_rig::root().join("deploy"))? {
            let file = file?;
            std::os::unix::fs::symlink(file.path(), release.join(file.file_name()))?;
        }
        let url = release.join("infrastructure-components.yaml");
        let config = json!({
            "providers": [{"name": "acme", "type": "InfrastructureProvider", "url": url}],
            "ACME_TOKEN": demo.world.cloud.token,
            "CLUSTERCTL_DISABLE_VERSIONCHECK": "true",
        });
        let path = folder.join("clusterctl.yaml");
        fs::write(&path, format!("{config:#}\n"))?;
        Ok(Self {
            program: Self::find(programs)?,
            config: path,
        })
    }

    /// Makes the cluster that stays up, and gives its kubeconfig.
    pub async fn make_cluster(&self, demo: &Demo) -> Result<PathBuf> {
        let bed = &demo.rig.bed;
        let manifest = bed.folder().join("demo.yaml");
        fs::write(&manifest, self.run(demo, &generate("demo", 2)).await?)?;
        demo.kubectl(
            bed.kubeconfig(),
            &["apply", "-f", &manifest.to_string_lossy()],
        )
        .await?;
        demo.say(
            "clusterctl has generated a cluster from the shipped template, and it is applied.",
        );
        for (count, news) in [
            (1, "Its control plane's Machine is Running."),
            (3, "So are its two workers."),
        ] {
            wait_for("Running Machines", PATIENCE, || async {
                let machines = demo
                    .world
                    .kube
                    .list("cluster.x-k8s.io/v1beta2", "Machine", "default")
                    .await?;
                let running = machines
                    .iter()
                    .filter(|machine| machine["status"]["phase"] == "Running");
                ensure!(running.count() >= count, "fewer than {count}");
                Ok(())
            })
            .await?;
            demo.say(news);
        }
        let kubeconfig = bed.folder().join("demo.kubeconfig");
        fs::write(&kubeconfig, self.run(demo, "get kubeconfig demo").await?)?;
        Ok(kubeconfig)
    }

    /// Commands for the user to paste.
    pub fn invite(&self) {
        let clusterctl = format!(
            "{} --config {}",
            quoted(&self.program),
            quoted(&self.config)
        );
        println!("  {clusterctl} describe cluster demo");
        println!(
            "  {clusterctl} {} | kubectl apply -f -",
            generate("second", 1)
        );
        println!("  kubectl scale machinedeployment demo-md-0 --replicas 3");
    }

    async fn run(&self, demo: &Demo, words: &str) -> Result<String> {
        let mut command = Command::new(&self.program);
        command
            .arg("--config")
            .arg(&self.config)
            .args(words.split(' '));
        // The user's own variables, such as ACME_TOKEN, would win over the config.
        command
            .env_clear()
            .env("HOME", demo.rig.bed.folder())
            .env("KUBECONFIG", demo.rig.bed.kubeconfig());
        output(&mut command).await
    }
}

fn generate(name: &str, workers: u8) -> String {
    format!(
        "generate cluster {name} --infrastructure acme:{VERSION} --kubernetes-version v1.34.0 --worker-machine-count {workers}"
    )
}
