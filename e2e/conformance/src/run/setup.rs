//! From a config to a run that is ready for scenarios.

use std::{cell::RefCell, path::Path, rc::Rc};

use anyhow::{Context, Result, ensure};
use capi_testbed::{Objects, builders::API_VERSION};
use tokio::sync::Semaphore;

use super::{
    cloud::Inventory,
    control::Control,
    kinds::InfraKind,
    lab::OpenLabs,
    manager::Own,
    secrets::secrets,
    snapshot::title,
    state::{Run, random_id},
};
use crate::{
    config::{Config, Key},
    launch::create_run_objects,
    rules::Selection,
};

/// Few, in case the cloud bills.
const DEFAULT_MAX_MACHINES: u32 = 8;
pub fn max_machines(config: &Config) -> u32 {
    config
        .file
        .max_machines
        .map_or(DEFAULT_MAX_MACHINES, |cap| cap.get().into())
}

impl Run {
    pub(super) async fn start(
        config: Rc<Config>,
        selection: Selection,
        own: Option<Rc<Own>>,
        kubeconfig: Option<&Path>,
        control: Rc<Control>,
        open_labs: OpenLabs,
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
        let cap = max_machines(&config);
        match own {
            Some(_) => create_run_objects(&config, &objects).await?,
            None => find_run_objects(&config, &objects).await?,
        }
        let claims = move || Vec::from_iter(open_labs.borrow().iter().flat_map(|lab| lab.claims()));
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
            cloud: Inventory::open(&config, Key::List, claims).await?,
            resources: Inventory::open(&config, Key::Resources, Vec::new).await?,
            secrets: secrets(&config, &marker)?,
            budget: Semaphore::new(cap as usize),
            lost: Default::default(),
            accounted: RefCell::default(),
            findings: RefCell::default(),
            overdue: RefCell::default(),
            delays: Default::default(),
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
}

/// On someone's own cluster, the harness writes only in its own namespaces.
async fn find_run_objects(config: &Config, objects: &Objects) -> Result<()> {
    for (index, object) in config.file.objects.run.iter().enumerate() {
        let place = config.place(&format!("/objects/run/{index}"));
        ensure!(
            objects.get(object).await.context(place.clone())?.is_some(),
            "{place}: with --kubeconfig, create {} yourself",
            title(object)
        );
    }
    Ok(())
}

async fn connect(path: &Path, config: &Config) -> Result<Objects> {
    let objects = Objects::from_kubeconfig(path).await?;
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
