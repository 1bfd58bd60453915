//! From a config to a run that is ready for scenarios.

use std::{cell::RefCell, path::Path, rc::Rc};

use anyhow::{Context, Result};
use capi_testbed::{Objects, builders::API_VERSION};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::{
    Control, DEFAULT_MAX_MACHINES, Run, cloud::Inventory, manager::Own, random_id, snapshot::text,
};
use crate::{
    config::{Config, Key},
    lint::crd::{Contract, Crd},
    report::Scrubber,
    rules::Selection,
};

/// Shorter values turn up in a log by chance.
const MIN_CREDENTIAL_BYTES: usize = 8;

/// One of the provider's kinds, as core would find it.
pub struct InfraKind {
    /// `apiVersion` and `kind`.
    pub types: [String; 2],
    pub contract: Contract,
    pub crd: Value,
    pub template: Option<Value>,
}

impl InfraKind {
    async fn find(objects: &Objects, sample: &Value) -> Result<Self> {
        let (group, kind) = (
            text(&sample["apiVersion"])
                .split('/')
                .next()
                .unwrap_or_default(),
            text(&sample["kind"]),
        );
        let get = async |kind: &str| {
            let name = Crd::computed_name(group, kind);
            objects.get(&json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": name}})).await
        };
        let missing = || {
            format!(
                "there is no CRD {} for the kind {kind}; check the sample's apiVersion and kind",
                Crd::computed_name(group, kind)
            )
        };
        // A kind and its plural give the same name.
        let crd = get(kind).await?.filter(|crd| Crd(crd).kind() == kind);
        let crd = crd.with_context(missing)?;
        let types = [
            format!("{group}/{}", Crd(&crd).version_name()),
            kind.to_owned(),
        ];
        Ok(Self {
            types,
            contract: Crd(&crd).contract(),
            crd,
            template: get(&format!("{kind}Template")).await?,
        })
    }

    /// Without them in its schema, the API server drops the conditions that a provider writes.
    pub fn has_conditions(&self) -> bool {
        ["status.conditions", "status.v1beta2.conditions"]
            .iter()
            .any(|path| Crd(&self.crd).field(path).kept())
    }

    pub fn is(&self, object: &Value) -> bool {
        object["kind"] == self.types[1]
    }
}

impl Run {
    pub(super) async fn start(
        config: Rc<Config>,
        selection: Selection,
        own: Option<Rc<Own>>,
        kubeconfig: Option<&Path>,
        control: Rc<Control>,
    ) -> Result<Self> {
        let objects = match kubeconfig {
            Some(path) => connect(path, &config)
                .await
                .with_context(|| format!("cannot use the cluster in {}", path.display()))?,
            None => own
                .as_ref()
                .context("the testbed was not started")?
                .launched
                .bed
                .objects()?,
        };
        for (key, command) in config.cloud_commands() {
            config.program(command, &key.pointer())?;
        }
        let (id, marker) = (
            random_id(),
            format!("bootstrap-marker-{}{}", random_id(), random_id()),
        );
        let (bootstrap_data, marker) = match config
            .file
            .bootstrap_data
            .clone()
            .unwrap_or("#cloud-config".into())
        {
            data if data.starts_with('#') => (format!("{}\n# {marker}\n", data.trim_end()), marker),
            data => (data.clone(), data),
        };
        [&marker, &bootstrap_data]
            .into_iter()
            .for_each(|secret| config.scrubber.hide(secret));
        let cap = config
            .file
            .max_machines
            .map_or(DEFAULT_MAX_MACHINES, |cap| cap.get().into());
        let mut infra_pool = None;
        if let Some(sample) = &config.file.machine_pool {
            let found = InfraKind::find(&objects, sample).await;
            infra_pool = Some(found.with_context(|| config.place("/machinePool"))?);
        }
        Ok(Self {
            infra_pool,
            infra_cluster: InfraKind::find(&objects, &config.file.cluster)
                .await
                .with_context(|| config.place("/cluster"))?,
            infra_machine: InfraKind::find(&objects, &config.file.machine)
                .await
                .with_context(|| config.place("/machine"))?,
            cloud: Inventory::open(&config, Key::List).await?,
            resources: Inventory::open(&config, Key::Resources).await?,
            secrets: secrets(&config, &marker)?,
            budget: Semaphore::new(cap as usize),
            lost: Default::default(),
            open_labs: RefCell::default(),
            accounted: RefCell::default(),
            findings: RefCell::default(),
            overdue: RefCell::default(),
            sightings: RefCell::default(),
            owners: RefCell::default(),
            bootstrap_marker: marker,
            cap,
            id,
            bootstrap_data,
            config,
            selection,
            objects,
            control,
            own,
        })
    }

    /// Which secret is in the text.
    pub fn secret_in(&self, text: &str) -> Option<&str> {
        self.secrets
            .iter()
            .find(|secret| secret.is_in(text))
            .map(|secret| secret.what.as_str())
    }

    pub fn bootstrap_data_in(&self, text: &str) -> Option<&str> {
        self.secrets
            .first()
            .filter(|secret| secret.is_in(text))
            .map(|secret| secret.what.as_str())
    }
}

pub struct Secret {
    what: String,
    spellings: Vec<String>,
}

impl Secret {
    fn is_in(&self, text: &str) -> bool {
        self.spellings
            .iter()
            .any(|spelling| text.contains(spelling))
    }
}

/// What must not leak, bootstrap data first.
fn secrets(config: &Config, marker: &str) -> Result<Vec<Secret>> {
    let shipped = config.published()?.into_iter().map(|object| object.value);
    let mut values = vec![("the bootstrap data".to_owned(), marker.to_owned())];
    for secret in config.file.objects.iter().cloned().chain(shipped) {
        let credentials = Scrubber::contents(&secret)
            .into_iter()
            .filter(|(key, _)| Scrubber::is_credential(key));
        values.extend(credentials.map(|(key, value)| {
            (
                format!(
                    "`{key}` of the Secret {}",
                    text(&secret["metadata"]["name"])
                ),
                value,
            )
        }));
    }
    let files = config
        .file
        .files
        .iter()
        .filter(|(name, _)| Scrubber::is_credential(name));
    values
        .extend(files.map(|(name, content)| (format!("the content of {name}"), content.0.clone())));
    values.retain(|(_, value)| value.trim().len() >= MIN_CREDENTIAL_BYTES);
    Ok(values
        .into_iter()
        .map(|(what, value)| Secret {
            what,
            spellings: Scrubber::spellings(value.trim()),
        })
        .collect())
}

async fn connect(path: &Path, config: &Config) -> Result<Objects> {
    let kubeconfig = Kubeconfig::read_from(path).map_err(|error| match error {
        kube::config::KubeconfigError::ReadConfig(cause, _) => anyhow::Error::from(cause),
        // The parser's error would quote the file's credentials.
        _ => anyhow::anyhow!("it is not a kubeconfig file"),
    })?;
    let objects = Objects::new(
        kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default())
            .await?
            .try_into()?,
    );
    let patience = config.file.timeouts.start;
    tokio::time::timeout(patience, objects.client().apiserver_version())
        .await
        .context("the API server does not answer")??;
    objects
        .api(API_VERSION, "Machine", "")
        .await
        .context("it needs Cluster API v1.11 or later")?;
    Ok(objects)
}
