//! The provider and the fake cloud in a kind cluster, under real Cluster API.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use anyhow::{Result, anyhow, ensure};
use capi_provider_tools::{dist, generate, images};
use capi_testbed::quoted;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{IMAGES, PROVIDER, VERSION, acme};

const NODE_IMAGE: &str =
    "kindest/node:v1.34.0@sha256:7416a61b42b1662ca6ca89f02028ac133a309a2a30ba309614e8ec94d976dc5a";
/// The Service in `deploy/fakecloud.yaml`.
const CLOUD_ENDPOINT: &str = "http://fakecloud.fakecloud.svc:8080";

#[derive(clap::Args)]
pub struct Options {
    /// Remove the kind cluster, its images and its files
    #[arg(long)]
    delete: bool,
    /// Print the steps, and run none
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    images: images::Options,
    /// The image of kind's node
    #[arg(long, value_name = "IMAGE", default_value = NODE_IMAGE)]
    node_image: String,
    /// A config file for kind, such as one that names a registry mirror
    #[arg(long, value_name = "FILE")]
    kind_config: Option<PathBuf>,
    /// One more of the engine's images to load into the node. It may be repeated
    #[arg(long, value_name = "IMAGE")]
    load: Vec<String>,
    /// The release of Cluster API to install
    #[arg(long, value_name = "VERSION", default_value = "v1.14.0")]
    capi_version: String,
    /// A config file for clusterctl, which says where Cluster API, cert-manager and their images are
    #[arg(long, value_name = "FILE")]
    clusterctl_config: Option<PathBuf>,
    /// The limit for each wait
    #[arg(long, value_name = "SECONDS", default_value_t = 600)]
    timeout: u32,
}

pub fn run(root: &Path, options: &Options) -> Result<()> {
    let target = env::var_os("CARGO_TARGET_DIR").filter(|path| !path.is_empty());
    let target = std::path::absolute(target.map_or(root.join("target"), PathBuf::from))?;
    let folder = target.join("acme-kind");
    let hash = Sha256::digest(folder.as_os_str().as_encoded_bytes());
    let last_engine = fs::read_to_string(folder.join("engine")).ok();
    let engine = options.images.engine.clone().or(last_engine);
    let kind = Kind {
        root,
        options,
        folder,
        name: format!("acme-{hash:.8x}"),
        engine: engine.unwrap_or("docker".into()),
    };
    if options.dry_run {
        // A pasted step must not reach the user's own cluster.
        let (file, engine) = (quoted(&kind.file("kubeconfig")), &kind.engine);
        println!("export KUBECONFIG={file} KIND_EXPERIMENTAL_PROVIDER={engine}");
    }
    if options.delete {
        return kind.delete();
    }
    let exists = !options.dry_run && kind.prepare()?;
    let advice = "To go on from here, run this again. `cargo dev kind --delete` removes it all.";
    kind.create(exists)
        .map_err(|error| anyhow!("{error:#}\n{advice}"))
}

struct Kind<'a> {
    root: &'a Path,
    options: &'a Options,
    /// Holds the kubeconfig, the token and the clusterctl repository.
    folder: PathBuf,
    /// The cluster's name and the images' tag. It is made from the folder, so that it is no other checkout's.
    name: String,
    engine: String,
}

impl Kind<'_> {
    /// Checks all that can be checked before the long steps, and writes the files. Gives whether the cluster is there.
    fn prepare(&self) -> Result<bool> {
        let Self { options, name, .. } = self;
        require(&["clusterctl", &self.engine, "kind", "kubectl"])?;
        let needed = options.load.iter().chain(&options.images.base_image);
        images::check(&self.engine, needed)?;
        let theirs = options.clusterctl_config.as_deref().map(dist::read_config);
        let mut config = theirs.transpose()?.unwrap_or_default();
        let clusters = self.ask("kind get clusters")?;
        let is_listed = clusters.lines().any(|line| line == name);
        let token = fs::read_to_string(self.file("tokens"));
        ensure!(
            !is_listed || token.is_ok(),
            "the kind cluster {name} has lost its files; remove it with `cargo dev kind --delete`"
        );

        fs::create_dir_all(self.folder.with_file_name(""))?;
        let mut private = DirBuilder::new();
        private.recursive(true).mode(0o700).create(&self.folder)?;
        // The token travels in files, to stay out of command lines and of what is printed.
        let token = token.unwrap_or_else(|_| format!("token-{:032x}\n", rand::random::<u128>()));
        fs::write(self.file("tokens"), &token)?;
        fs::write(self.file("engine"), &self.engine)?;
        config.insert("ACME_TOKEN".into(), token.trim().into());
        config.insert("ACME_CLOUD_ENDPOINT".into(), CLOUD_ENDPOINT.into());
        config.insert("CLUSTER_TOPOLOGY".into(), "true".into());
        let cert_manager = config.entry("cert-manager").or_insert(json!({}));
        if let Some(settings) = cert_manager.as_object_mut() {
            settings
                .entry("timeout")
                .or_insert(format!("{}s", options.timeout).into());
        }
        dist::write_config(&self.file("clusterctl.yaml"), &config)?;
        let [manager, cloud] = self.image_names()?;
        dist::repository(&acme(), &self.folder, Some(&manager))?;
        let manifest = generate::read(self.root, "deploy/fakecloud.yaml")?;
        let manifest = dist::with_image(&manifest, Some(&cloud), VERSION)?;
        fs::write(self.file("fakecloud.yaml"), manifest)?;
        // kind writes the kubeconfig last, so a cluster without one was interrupted.
        if is_listed && !self.file("kubeconfig").exists() {
            self.run(&format!("kind delete cluster --name {name}"), &[])?;
            return Ok(false);
        }
        Ok(is_listed)
    }

    /// Each step can be taken again.
    fn create(&self, exists: bool) -> Result<()> {
        let Self { options, name, .. } = self;
        if !exists {
            println!("# 1 of 5: make the kind cluster");
            let mut values = vec![Path::new(&options.node_image)];
            if let Some(config) = &options.kind_config {
                values.extend([Path::new("--config"), config]);
            }
            let create = format!("kind create cluster --name {name} --image");
            self.run(&create, &values)?;
        }

        println!("# 2 of 5: build the images, as `cargo dev images --tag {name}` does");
        if !options.dry_run {
            images::build(self.root, &IMAGES, &self.engine, &options.images, name)?;
        }
        // `kind load docker-image` works only with Docker.
        let (archive, save) = (self.file("image.tar"), format!("{} save", self.engine));
        for image in self.image_names()?.iter().chain(&options.load) {
            self.run(&save, &["--output".as_ref(), &archive, image.as_ref()])?;
            let load = format!("kind load image-archive --name {name}");
            let loaded = self.run(&load, &[&archive]);
            // Podman does not write over an archive.
            _ = fs::remove_file(&archive);
            loaded?;
        }

        self.install(exists).inspect_err(|_| self.explain())?;
        if !options.dry_run {
            println!("\n{}", self.tour());
        }
        Ok(())
    }

    fn install(&self, again: bool) -> Result<()> {
        let (capi, timeout) = (&self.options.capi_version, self.options.timeout);
        let wait = |what: &str| {
            let wait = format!("kubectl wait {what} --for condition=Available");
            self.run(&format!("{wait} --timeout {timeout}s"), &[])
        };
        let config = self.file("clusterctl.yaml");
        let provider = format!("--infrastructure {PROVIDER}:{VERSION} --config");

        println!("# 3 of 5: start the cloud");
        self.run("kubectl apply --filename", &[&self.file("fakecloud.yaml")])?;
        let secret = "secret fakecloud-tokens --namespace fakecloud";
        self.run(&format!("kubectl delete {secret} --ignore-not-found"), &[])?;
        let create = "kubectl create secret generic fakecloud-tokens --namespace fakecloud";
        self.run(&format!("{create} --from-file"), &[&self.file("tokens")])?;
        wait("deployment/fakecloud --namespace fakecloud")?;

        println!("# 4 of 5: install cert-manager, Cluster API and the provider");
        let installed = "kubectl get providers infrastructure-acme --namespace acme-system";
        if again && self.ask(installed).is_ok() {
            // `init` would leave it as it is, with its old image and rights. Its objects stay.
            let delete = format!("clusterctl delete --infrastructure {PROVIDER} --config");
            self.run(&delete, &[&config])?;
        }
        let core =
            format!("cluster-api:{capi} --bootstrap kubeadm:{capi} --control-plane kubeadm:{capi}");
        self.run(
            &format!("clusterctl init --core {core} {provider}"),
            &[&config],
        )?;
        wait("deployments --all-namespaces --selector cluster.x-k8s.io/provider")?;

        println!("# 5 of 5: make a cluster of three machines");
        let (shape, cluster) = (
            "--kubernetes-version v1.34.0 --control-plane-machine-count 1 --worker-machine-count 2",
            self.file("cluster.yaml"),
        );
        self.run(
            &format!(
                "clusterctl generate cluster demo --target-namespace default {shape} {provider}"
            ),
            &[&config, "--write-to".as_ref(), &cluster],
        )?;
        // A webhook can be out of reach for a moment after its Deployment is available.
        let apply = || self.run("kubectl apply --filename", &[&cluster]);
        (0..9).fold(apply(), |applied, _| {
            applied.or_else(|_| {
                thread::sleep(Duration::from_secs(3));
                apply()
            })
        })?;
        wait("cluster/demo --namespace default")
    }

    /// Shows why the first Pods that are not ready are not. If all are, it shows the cluster and the manager's log.
    fn explain(&self) {
        let show = |words: &str| _ = self.run(words, &[]);
        show("kubectl get pods --all-namespaces");
        let Ok(pods) = self.ask("kubectl get pods --all-namespaces --output json") else {
            return;
        };
        let pods: Value = serde_json::from_str(&pods).unwrap_or_default();
        let is_unready = |pod: &&Value| pod["status"]["containerStatuses"][0]["ready"] != true;
        let pods = pods["items"].as_array().into_iter().flatten();
        let unready = Vec::from_iter(pods.filter(is_unready).take(3));
        for pod in &unready {
            let [namespace, name] =
                ["namespace", "name"].map(|key| pod["metadata"][key].as_str().unwrap_or_default());
            let pod = format!("pod/{name} --namespace {namespace}");
            show(&format!("kubectl events --types Warning --for {pod}"));
            show(&format!("kubectl logs --tail 30 {pod}"));
        }
        if unready.is_empty()
            && self
                .ask("kubectl get cluster demo --namespace default")
                .is_ok()
        {
            show("clusterctl describe cluster demo --namespace default");
            show("kubectl logs --tail 30 deployment/acme-manager --namespace acme-system");
        }
    }

    fn delete(&self) -> Result<()> {
        let Self { engine, name, .. } = self;
        if !self.options.dry_run {
            require(&[engine, "kind"])?;
        }
        self.run(&format!("kind delete cluster --name {name}"), &[])?;
        let images = self.image_names()?.join(" ");
        self.run(&format!("{engine} image rm --force {images}"), &[])?;
        println!("# Remove {:?}", self.folder);
        if !self.options.dry_run && self.folder.exists() {
            fs::remove_dir_all(&self.folder)?;
        }
        Ok(())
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
            quoted(&self.file("kubeconfig")),
            self.file("tokens").display(),
        )
    }

    fn file(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    fn image_names(&self) -> Result<[String; 2]> {
        let [manager, cloud] = IMAGES.map(|image| image.name(self.root, &self.name));
        Ok([manager?, cloud?])
    }

    /// A path may hold spaces, so it is never among the `words`.
    fn command(&self, words: &str) -> Command {
        let mut words = words.split(' ');
        let mut command = Command::new(words.next().unwrap_or_default());
        command.args(words).stdin(Stdio::null());
        // The user's own would win over our clusterctl.yaml, and they are meant for another cloud.
        command.env_remove("ACME_TOKEN");
        command.env_remove("ACME_CLOUD_ENDPOINT");
        command.env("KUBECONFIG", self.file("kubeconfig"));
        command.env("KIND_EXPERIMENTAL_PROVIDER", &self.engine);
        command.env("CLUSTERCTL_DISABLE_VERSIONCHECK", "true");
        command
    }

    /// Prints the step as a shell would take it, and takes it.
    fn run(&self, words: &str, values: &[&Path]) -> Result<()> {
        let step = values
            .iter()
            .fold(words.to_owned(), |step, value| step + " " + &quoted(value));
        if self.options.dry_run {
            println!("{step}");
            return Ok(());
        }
        println!("+ {step}");
        let status = self.command(words).args(values).status()?;
        ensure!(status.success(), "`{step}` failed ({status})");
        Ok(())
    }

    fn ask(&self, words: &str) -> Result<String> {
        let output = self.command(words).output()?;
        let said = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "`{words}` failed\n{said}");
        Ok(String::from_utf8_lossy(&output.stdout).into())
    }
}

fn require(programs: &[&str]) -> Result<()> {
    let path = env::var_os("PATH").unwrap_or_default();
    let is_missing = |name: &&str| !env::split_paths(&path).any(|it| it.join(name).is_file());
    let missing = Vec::from_iter(programs.iter().copied().filter(is_missing)).join(", ");
    ensure!(
        missing.is_empty(),
        "cannot find {missing} on PATH; docs/install.md says what to install"
    );
    Ok(())
}
