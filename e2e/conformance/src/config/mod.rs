//! Internal: a provider's config file, and the objects that it describes.

mod credentials;
mod file;
mod keys;
mod values;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use capi_testbed::{
    Scratch, builders,
    manifest::{self, Manifest, Variables},
};
use serde_json::{Value, json};

use crate::{lint, report::Scrubber, rules};
pub use file::{Cloud, Command, File, Helper, Instances, Manager, Timeouts};
pub(crate) use keys::Key;

/// A config with its ports allocated and its small files written. The files go when it is dropped.
pub struct Config {
    pub file: File,
    /// Relative paths start here, and commands run here.
    pub folder: PathBuf,
    /// The port for each name in a helper's `ports` and `proxies`.
    pub ports: BTreeMap<String, u16>,
    pub(crate) scrubber: Scrubber,
    /// That of the cluster on which a run takes place, once there is one.
    pub(crate) kubeconfig: Option<PathBuf>,
    variables: BTreeMap<String, String>,
    source: Manifest,
    files: Scratch,
}

impl Config {
    /// Variables come from `overrides`, else the file, else the environment. Errors name the file and line.
    pub fn load(path: &Path, overrides: &[(String, String)]) -> Result<Self> {
        Self::load_hiding(path, overrides, Scrubber::default())
    }

    pub(crate) fn load_hiding(
        path: &Path,
        overrides: &[(String, String)],
        scrubber: Scrubber,
    ) -> Result<Self> {
        let files = Scratch::new()?;
        let values::Loaded {
            source,
            variables,
            ports,
        } = values::load(path, overrides, &files, &scrubber)?;
        let file = file::parse(&source)?;
        let folder = std::path::absolute(path)?
            .parent()
            .map(Path::to_owned)
            .unwrap_or_default();
        let config = Self {
            file,
            folder,
            ports,
            scrubber,
            kubeconfig: None,
            variables,
            source,
            files,
        };
        config.check()?;
        std::fs::create_dir(config.home())?;
        config.hide_credentials(&[]);
        Ok(config)
    }

    /// `file:line` of a JSON pointer, for errors.
    pub fn place(&self, pointer: &str) -> String {
        format!("{}:{}", self.source.file, self.source.line_of(pointer))
    }

    fn check(&self) -> Result<()> {
        let needs = &self.file.objects;
        let is_list = self.source.value["objects"].is_array();
        let scopes = [
            ("/cluster", &needs.cluster),
            (if is_list { "" } else { "/namespace" }, &needs.namespace),
            ("/run", &needs.run),
        ];
        let objects = scopes.into_iter().flat_map(|(scope, objects)| {
            let numbered = objects.iter().enumerate();
            numbered.map(move |(index, object)| (format!("/objects{scope}/{index}"), object))
        });
        let samples = [
            ("/cluster".to_owned(), &self.file.cluster),
            ("/machine".to_owned(), &self.file.machine),
        ];
        let pool = self.file.machine_pool.as_ref();
        let pool = pool.map(|pool| ("/machinePool".to_owned(), pool));
        for (pointer, object) in objects.chain(samples).chain(pool) {
            let place = self.place(&pointer);
            ensure!(
                object["apiVersion"].is_string() && object["kind"].is_string(),
                "{place}: this object needs an apiVersion and a kind"
            );
            let is_map = |value: &Value| value.is_object() || value.is_null();
            let metadata = &object["metadata"];
            let maps =
                is_map(metadata) && is_map(&metadata["labels"]) && is_map(&metadata["annotations"]);
            ensure!(
                maps,
                "{place}: metadata, its labels and its annotations must be maps"
            );
            ensure!(
                !pointer.starts_with("/objects") || metadata["name"].is_string(),
                "{place}: this object needs a metadata.name"
            );
            self.scrubber.hide_contents(object);
        }
        for (index, object) in needs.cluster.iter().enumerate() {
            let name = &object["metadata"]["name"];
            ensure!(
                values::bind(name, &[("CLUSTER_NAME", "")]) != *name,
                "{}: clusters share a namespace, so this object needs ${{CLUSTER_NAME}} in its name",
                self.place(&format!("/objects/cluster/{index}"))
            );
        }
        let pool_spec = &self.file.machine_pool_spec;
        ensure!(
            pool_spec.is_empty() || self.file.machine_pool.is_some(),
            "{}: machinePoolSpec needs a sample in machinePool",
            self.place("/machinePoolSpec")
        );
        ensure!(
            !pool_spec.contains_key("replicas"),
            "{}: take out replicas; the harness sizes pools itself",
            self.place("/machinePoolSpec/replicas")
        );
        for (index, helper) in self.file.helpers.iter().enumerate() {
            for (name, port) in &helper.proxies {
                ensure!(
                    helper.ports.contains(port) && !helper.ports.contains(name),
                    "{}: a proxy is `NEW_NAME: PORT_NAME`, where only the second is one of this helper's `ports`",
                    self.place(&format!("/helpers/{index}/proxies/{name}"))
                );
            }
        }
        for (id, reason) in &self.file.waive {
            let place = self.place(&format!("/waive/{id}"));
            rules::find(id).context(place.clone())?;
            ensure!(
                !reason.trim().is_empty(),
                "{place}: a waiver needs a reason"
            );
        }
        Ok(())
    }

    fn hide_credentials(&self, shipped: &[Value]) {
        for credential in self.credentials(shipped) {
            self.scrubber.hide(&credential.value);
        }
    }

    fn home(&self) -> PathBuf {
        self.files.path().join(".home")
    }

    /// All that the manager, the helpers and the commands start with. A shell's environment and home would lead a
    /// cloud's SDK to the user's real account.
    pub(crate) fn environment(&self, kubeconfig: Option<&Path>) -> BTreeMap<String, String> {
        let text = |path: &Path| path.display().to_string();
        let mut all = BTreeMap::from([("HOME".to_owned(), text(&self.home()))]);
        all.extend(std::env::var("PATH").map(|path| ("PATH".to_owned(), path)));
        all.extend(kubeconfig.map(|path| ("KUBECONFIG".to_owned(), text(path))));
        all.extend(
            self.file
                .env
                .iter()
                .map(|(name, value)| (name.clone(), value.0.clone())),
        );
        all
    }

    /// The provider's components, with variables filled in. Empty if the config names none.
    pub fn components(&self) -> Result<Vec<Manifest>> {
        self.read(
            self.file.components.as_slice(),
            "/components",
            Variables::strict(),
        )
    }

    /// What the manager needs from other projects, such as CRDs.
    pub(crate) fn manifests(&self) -> Result<Vec<Manifest>> {
        self.read(&self.file.manifests, "/manifests", Variables::strict())
    }

    /// The components and the manifests, of which a cluster that has them already may lack some variables.
    pub(crate) fn shipped(&self) -> Result<Vec<Value>> {
        let components = self.read(
            self.file.components.as_slice(),
            "/components",
            Variables::lenient(),
        )?;
        let others = self.read(&self.file.manifests, "/manifests", Variables::lenient())?;
        Ok(components
            .into_iter()
            .chain(others)
            .map(|object| object.value)
            .collect())
    }

    /// The components and the `metadata.yaml` beside them, just as `lint` reads them.
    pub(crate) fn published(&self) -> Result<Option<lint::Sources>> {
        let Some(components) = &self.file.components else {
            return Ok(None);
        };
        let mut sources = lint::Sources::default();
        sources
            .read(&self.path(components))
            .with_context(|| self.place("/components"))?;
        if let Some(path) = self.metadata_path() {
            sources
                .read(&path)
                .with_context(|| self.place("/metadata"))?;
        }
        Ok(Some(sources))
    }

    fn metadata_path(&self) -> Option<PathBuf> {
        if let Some(named) = &self.file.metadata {
            return Some(self.path(named));
        }
        let beside = self
            .path(self.file.components.as_ref()?)
            .with_file_name("metadata.yaml");
        beside.is_file().then_some(beside)
    }

    /// Every path that a run may read or start, as far as the config shows.
    pub(crate) fn inputs(&self) -> Vec<PathBuf> {
        let mut paths = vec![PathBuf::from(&self.source.file)];
        paths.extend(self.file.components.as_ref().map(|path| self.path(path)));
        paths.extend(self.metadata_path());
        paths.extend(self.file.manifests.iter().map(|path| self.path(path)));
        let manager = self.file.manager.iter().map(|manager| &manager.command);
        let helpers = self.file.helpers.iter().map(|helper| &helper.command);
        for command in manager
            .chain(helpers)
            .chain(self.cloud_commands().map(|(_, command)| command))
        {
            paths.extend(self.program(command, "").ok());
            let words = command
                .arguments
                .iter()
                .flat_map(|word| word.rsplit('=').next());
            paths.extend(
                words
                    .map(|word| self.folder.join(word))
                    .filter(|path| path.is_file()),
            );
        }
        paths
    }

    fn read(
        &self,
        paths: &[PathBuf],
        pointer: &str,
        variables: Variables,
    ) -> Result<Vec<Manifest>> {
        let (variables, mut all) = (variables.set_all(&self.variables), Vec::new());
        for path in paths {
            let objects =
                manifest::read(self.path(path), &variables).with_context(|| self.place(pointer))?;
            ensure!(
                !objects.is_empty(),
                "{}: {} is empty; did the command that makes it fail?",
                self.place(pointer),
                path.display()
            );
            all.extend(objects);
        }
        let secrets = all.iter().filter(|object| object.kind() == "Secret");
        let secrets = Vec::from_iter(secrets.map(|secret| secret.value.clone()));
        secrets
            .iter()
            .for_each(|secret| self.scrubber.hide_contents(secret));
        self.hide_credentials(&secrets);
        Ok(all)
    }

    /// As short as the path by which the config was named, since reports show it.
    fn path(&self, path: &Path) -> PathBuf {
        Path::new(&self.source.file)
            .parent()
            .unwrap_or(&self.folder)
            .join(path)
    }

    /// A command's program: a path from the config's folder, or a name beside this executable or on `PATH`.
    pub fn program(&self, command: &Command, pointer: &str) -> Result<PathBuf> {
        let name = &command.program;
        let own = std::env::current_exe()
            .ok()
            .and_then(|exe| Some(exe.parent()?.to_owned()));
        let path = std::env::var_os("PATH").unwrap_or_default();
        let folders: Vec<_> = match name.contains('/') {
            true => vec![self.folder.clone()],
            false => own
                .into_iter()
                .chain(std::env::split_paths(&path))
                .collect(),
        };
        match folders
            .iter()
            .map(|folder| folder.join(name))
            .find(|path| path.is_file())
        {
            Some(found) => Ok(std::path::absolute(found)?),
            None if name.contains('/') => {
                bail!(
                    "{}: there is no {}; build it first",
                    self.place(pointer),
                    self.folder.join(name).display()
                )
            }
            None => bail!(
                "{}: {name} is neither beside this program nor on PATH; install it, or give its path",
                self.place(pointer)
            ),
        }
    }

    /// What each namespace needs, such as credentials that its clusters share.
    pub fn namespace_objects(&self, namespace: &str) -> Vec<Value> {
        placed(&self.file.objects.namespace, namespace, "")
    }

    /// What each cluster needs for itself.
    pub fn cluster_objects(&self, namespace: &str, cluster: &str) -> Vec<Value> {
        placed(&self.file.objects.cluster, namespace, cluster)
    }

    /// The sample InfraCluster, and a Cluster on it.
    pub fn cluster(&self, namespace: &str, name: &str) -> Pair {
        let names = [
            ("NAMESPACE", namespace),
            ("CLUSTER_NAME", name),
            ("NAME", name),
        ];
        let infra = sample(&self.file.cluster, &names);
        Pair::new(
            builders::cluster(namespace, name, Some(&infra)),
            infra,
            &json!(self.file.cluster_spec),
            &names,
        )
    }

    /// The sample InfraMachine, and a Machine on it. With no `data_secret`, it waits for bootstrap data.
    pub fn machine(
        &self,
        namespace: &str,
        name: &str,
        cluster: &str,
        data_secret: Option<&str>,
    ) -> Pair {
        let names = [
            ("NAMESPACE", namespace),
            ("CLUSTER_NAME", cluster),
            ("NAME", name),
        ];
        let mut infra = sample(&self.file.machine, &names);
        infra["metadata"]["labels"][builders::CLUSTER_NAME_LABEL] = cluster.into();
        let machine = builders::machine(namespace, name, cluster, &infra, data_secret);
        Pair::new(machine, infra, &json!(self.file.machine_spec), &names)
    }

    /// The sample InfraMachinePool, if there is one, and a MachinePool on it.
    pub fn pool(
        &self,
        namespace: &str,
        name: &str,
        cluster: &str,
        data_secret: &str,
        replicas: u32,
    ) -> Option<Pair> {
        let names = [
            ("NAMESPACE", namespace),
            ("CLUSTER_NAME", cluster),
            ("NAME", name),
        ];
        let mut infra = sample(self.file.machine_pool.as_ref()?, &names);
        infra["metadata"]["labels"][builders::CLUSTER_NAME_LABEL] = cluster.into();
        let pool = builders::machine_pool(
            namespace,
            name,
            cluster,
            &infra,
            Some(data_secret),
            replicas,
        );
        let machines = json!({"template": {"spec": self.file.machine_spec}});
        let Pair { core, infra } = Pair::new(pool, infra, &machines, &names);
        Some(Pair::new(
            core,
            infra,
            &json!(self.file.machine_pool_spec),
            &names,
        ))
    }
}

/// A Cluster, Machine or MachinePool, and the provider's object that it refers to. Create `infra` first, as core does.
#[derive(Clone)]
pub struct Pair {
    pub core: Value,
    pub infra: Value,
}

impl Pair {
    fn new(mut core: Value, infra: Value, extra_spec: &Value, names: &Names) -> Self {
        json_patch::merge(&mut core["spec"], &values::bind(extra_spec, names));
        Self { core, infra }
    }
}

fn placed(objects: &[Value], namespace: &str, cluster: &str) -> Vec<Value> {
    let place = |object| {
        let mut object = values::bind(
            object,
            &[("NAMESPACE", namespace), ("CLUSTER_NAME", cluster)],
        );
        object["metadata"]["namespace"] = namespace.into();
        object
    };
    objects.iter().map(place).collect()
}

type Names<'a> = [(&'a str, &'a str); 3];

/// Keeps only what a user would write, so that a sample may be pasted from `kubectl get`.
fn sample(object: &Value, names @ [(_, namespace), _, (_, name)]: &Names) -> Value {
    let object = values::bind(object, names);
    let map = |value: &Value| {
        if value.is_null() {
            json!({})
        } else {
            value.clone()
        }
    };
    let (labels, annotations) = (
        map(&object["metadata"]["labels"]),
        map(&object["metadata"]["annotations"]),
    );
    json!({
        "apiVersion": object["apiVersion"], "kind": object["kind"], "spec": map(&object["spec"]),
        "metadata": {"namespace": namespace, "name": name, "labels": labels, "annotations": annotations},
    })
}
