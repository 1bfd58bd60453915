//! The provider and the fake cloud in a kind cluster, under real Cluster API.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fmt, thread};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use crate::dist::{self, PROVIDER, VERSION};

const CAPI_VERSION: &str = "v1.14.0";
const KUBERNETES_VERSION: &str = "v1.34.0";
const MANAGER_IMAGE: &str = "example.com/acme/acme-manager:dev";
const CLOUD_IMAGE: &str = "example.com/acme/fakecloud:dev";

#[derive(clap::Args)]
pub struct Options {
    /// Remove the kind cluster, its images and its files
    #[arg(long)]
    delete: bool,
    /// Print the steps, and run none
    #[arg(long)]
    dry_run: bool,
}

pub fn run(root: &Path, options: &Options) -> Result<()> {
    let kind = Kind::new(root)?;
    let steps = if options.delete {
        kind.removal()
    } else {
        kind.creation()
    };
    let missing = missing_programs(&steps);
    let advice = format!("cannot find {missing} on PATH; docs/install.md says what to install");
    if options.dry_run {
        let files = if options.delete {
            "Last, it removes"
        } else {
            "First, it writes a token and a release to"
        };
        println!("# In {:?}. {files} {:?}.", root, kind.folder);
        steps.iter().for_each(|step| println!("{step}"));
        if !missing.is_empty() {
            eprintln!("warning: {advice}");
        }
        return Ok(());
    }
    ensure!(missing.is_empty(), advice);

    if options.delete {
        steps.iter().try_for_each(|step| kind.run(step))?;
        return kind.remove_files();
    }
    ensure!(
        !kind.exists()?,
        "the kind cluster {} exists; remove it with `cargo dev kind --delete`",
        kind.name
    );
    kind.write_files()?;
    let done = steps.iter().try_for_each(|step| kind.run(step));
    done.context(
        "stopped, and left all in place to look at; `cargo dev kind --delete` removes it",
    )?;
    println!("\n{}", kind.tour());
    Ok(())
}

struct Kind<'a> {
    root: &'a Path,
    /// Holds the kubeconfig, the token and the clusterctl repository.
    folder: PathBuf,
    /// Made from the folder, so that it is no other checkout's cluster, and none of the user's own.
    name: String,
}

impl<'a> Kind<'a> {
    fn new(root: &'a Path) -> Result<Self> {
        let target = env::var_os("CARGO_TARGET_DIR").filter(|path| !path.is_empty());
        let folder = std::path::absolute(target.map_or(root.join("target"), PathBuf::from))?
            .join("acme-kind");
        let hash = Sha256::digest(folder.as_os_str().as_encoded_bytes());
        Ok(Self {
            root,
            folder,
            name: format!("acme-{hash:.8x}"),
        })
    }

    /// From the root, where the steps run.
    fn file(&self, name: &str) -> String {
        self.folder
            .strip_prefix(self.root)
            .unwrap_or(&self.folder)
            .join(name)
            .display()
            .to_string()
    }

    fn creation(&self) -> Vec<Step> {
        let ours = |words: &str| Step::new(words).flag("--kubeconfig", self.file("kubeconfig"));
        let clusterctl = |words: &str| {
            ours(&format!(
                "clusterctl {words} --infrastructure {PROVIDER}:{VERSION}"
            ))
            .flag("--config", self.file("clusterctl.yaml"))
        };
        let Self { name, .. } = self;
        vec![
            Step::new(&format!("docker build --file deploy/Dockerfile --target manager --tag {MANAGER_IMAGE} .")),
            Step::new(&format!("docker build --file deploy/Dockerfile --target fakecloud --tag {CLOUD_IMAGE} .")),
            ours(&format!("kind create cluster --name {name} --wait 5m")),
            Step::new(&format!("kind load docker-image --name {name} {MANAGER_IMAGE} {CLOUD_IMAGE}")),
            ours("kubectl apply --filename deploy/fakecloud.yaml"),
            ours("kubectl create secret generic fakecloud-tokens --namespace fakecloud")
                .flag("--from-file", self.file("tokens")),
            ours("kubectl rollout status deployment/fakecloud --namespace fakecloud --timeout 5m"),
            clusterctl(&format!(
                "init --core cluster-api:{CAPI_VERSION} --bootstrap kubeadm:{CAPI_VERSION} \
                 --control-plane kubeadm:{CAPI_VERSION} --wait-providers"
            )),
            clusterctl(&format!(
                "generate cluster demo --target-namespace default --kubernetes-version {KUBERNETES_VERSION} \
                 --control-plane-machine-count 1 --worker-machine-count 2"
            ))
            .flag("--write-to", self.file("cluster.yaml")),
            // A webhook can be out of reach for a moment after its Deployment is available.
            Step { attempts: 10, ..ours("kubectl apply").flag("--filename", self.file("cluster.yaml")) },
            ours("kubectl wait cluster/demo --namespace default --for condition=Available --timeout 10m"),
        ]
    }

    fn removal(&self) -> Vec<Step> {
        vec![
            Step::new(&format!("kind delete cluster --name {}", self.name))
                .flag("--kubeconfig", self.file("kubeconfig")),
            Step::new(&format!(
                "docker image rm --force {MANAGER_IMAGE} {CLOUD_IMAGE}"
            )),
        ]
    }

    fn tour(&self) -> String {
        format!(
            "The cluster demo is available. To look at it:
  export KUBECONFIG={}
  clusterctl describe cluster demo
  kubectl get machines,acmemachines
  kubectl scale machinedeployment demo-md-0 --replicas 5
  kubectl exec --namespace fakecloud deployment/fakecloud -- fakecloud instances list
  kubectl logs --namespace acme-system deployment/acme-manager
  kubectl port-forward --namespace fakecloud service/fakecloud 8080
The last one serves http://127.0.0.1:8080/console, whose token is in {}.
`cargo dev kind --delete` removes it all.",
            quoted(&self.folder.join("kubeconfig").to_string_lossy()),
            self.file("tokens"),
        )
    }

    fn exists(&self) -> Result<bool> {
        let step = Step::new("kind get clusters");
        let output = self.command(&step).output().context("cannot run kind")?;
        let said = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.success(),
            "`{step}` failed; is Docker running?\n{}",
            said.trim()
        );
        Ok(String::from_utf8_lossy(&output.stdout)
            .lines()
            .any(|line| line == self.name))
    }

    /// The token travels in files, to stay out of command lines and of what is printed.
    fn write_files(&self) -> Result<()> {
        self.remove_files()?;
        fs::create_dir_all(self.folder.parent().unwrap_or(self.root))?;
        DirBuilder::new().mode(0o700).create(&self.folder)?;
        dist::repository(self.root, &self.folder, Some(MANAGER_IMAGE))?;
        let token = format!("token-{:032x}", rand::random::<u128>());
        fs::write(self.folder.join("tokens"), format!("{token}\n"))?;
        let config = self.folder.join("clusterctl.yaml");
        let variables = format!("ACME_TOKEN: {token}\nCLUSTER_TOPOLOGY: \"true\"\n");
        Ok(fs::write(
            &config,
            fs::read_to_string(&config)? + &variables,
        )?)
    }

    fn remove_files(&self) -> Result<()> {
        if self.folder.exists() {
            fs::remove_dir_all(&self.folder)
                .with_context(|| format!("cannot remove {}", self.folder.display()))?;
        }
        Ok(())
    }

    fn command(&self, step: &Step) -> Command {
        let mut command = Command::new(&step.program);
        command
            .args(&step.arguments)
            .current_dir(self.root)
            .stdin(Stdio::null());
        // The user's own would win over our clusterctl.yaml, and they are meant for another cloud.
        command
            .env_remove("ACME_TOKEN")
            .env_remove("ACME_CLOUD_ENDPOINT");
        command.env("KUBECONFIG", self.folder.join("kubeconfig"));
        command
    }

    fn run(&self, step: &Step) -> Result<()> {
        let mut left = step.attempts;
        loop {
            println!("+ {step}");
            let status = self
                .command(step)
                .status()
                .with_context(|| format!("cannot run {}", step.program))?;
            if status.success() {
                return Ok(());
            }
            left -= 1;
            ensure!(left > 0, "`{step}` failed ({status})");
            thread::sleep(Duration::from_secs(3));
        }
    }
}

struct Step {
    program: String,
    arguments: Vec<String>,
    attempts: u8,
}

impl Step {
    /// For fixed words only. A path may hold spaces, so it goes in by [`Self::flag`].
    fn new(words: &str) -> Self {
        let mut words = words.split_whitespace().map(str::to_owned);
        Self {
            program: words.next().unwrap_or_default(),
            arguments: words.collect(),
            attempts: 1,
        }
    }

    fn flag(mut self, name: &str, value: String) -> Self {
        self.arguments.extend([name.to_owned(), value]);
        self
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.program)?;
        self.arguments
            .iter()
            .try_for_each(|word| write!(f, " {}", quoted(word)))
    }
}

/// As a shell needs it.
fn quoted(word: &str) -> String {
    match word
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-_./:=".contains(c))
    {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}

fn missing_programs(steps: &[Step]) -> String {
    let path = env::var_os("PATH").unwrap_or_default();
    let programs: BTreeSet<_> = steps.iter().map(|step| step.program.as_str()).collect();
    let is_missing =
        |name: &&str| !env::split_paths(&path).any(|folder| folder.join(name).is_file());
    programs
        .into_iter()
        .filter(is_missing)
        .collect::<Vec<_>>()
        .join(", ")
}
