//! Cluster API's own managers, run like any other provider.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Result, ensure};

use crate::{
    Manager, ManagerOptions, PATIENCE, Programs, Provider,
    control_plane::ControlPlane,
    manifest::{self, Manifest, Variables},
    objects::items,
};

const PARTS: [(&str, &str); 3] = [
    ("core-manager", "core-components.yaml"),
    ("kubeadm-bootstrap-manager", "bootstrap-components.yaml"),
    (
        "kubeadm-control-plane-manager",
        "control-plane-components.yaml",
    ),
];

pub(crate) struct Part {
    program: PathBuf,
    components: Vec<Manifest>,
}

/// Checks the folder before anything is started.
pub(crate) fn read(
    folder: &Path,
    kubeadm: bool,
    variables: &[(String, String)],
    programs: &Programs,
) -> Result<Vec<Part>> {
    let parts = if kubeadm { &PARTS[..] } else { &PARTS[..1] };
    let needed = parts
        .iter()
        .flat_map(|&(program, components)| [program, components]);
    let missing: Vec<_> = needed.filter(|name| !folder.join(name).is_file()).collect();
    ensure!(
        missing.is_empty(),
        "{} lacks Cluster API's {}",
        folder.display(),
        missing.join(", ")
    );
    ensure!(
        programs.controller_manager.is_some(),
        "real Cluster API needs kube-controller-manager, for its aggregated roles"
    );
    let variables = Variables::strict()
        .set("CLUSTER_TOPOLOGY", "true")
        .set_all(variables.iter().cloned());
    let read = |&(program, components): &(&str, &str)| {
        Ok(Part {
            program: folder.join(program),
            components: manifest::read(folder.join(components), &variables)?,
        })
    };
    parts.iter().map(read).collect()
}

pub(crate) async fn start(plane: &Arc<ControlPlane>, parts: Vec<Part>) -> Result<Vec<Manager>> {
    if parts.is_empty() {
        return Ok(Vec::new());
    }
    let mut providers = Vec::new();
    for part in &parts {
        providers.push(Provider::install(plane, &part.components).await?);
    }
    plane.restart_controller_manager()?;
    let objects = plane.objects()?;
    let mut managers = Vec::new();
    for (part, provider) in parts.iter().zip(providers) {
        for role in part
            .components
            .iter()
            .filter(|role| role.value["aggregationRule"].is_object())
        {
            objects
                .wait(&role.value, "its aggregated rules", PATIENCE, |role| {
                    !items(role, "/rules").is_empty()
                })
                .await?;
        }
        managers.push(
            provider
                .spawn(ManagerOptions::new(&part.program).flag("--insecure-diagnostics", "true"))
                .await?,
        );
    }
    for manager in &managers {
        manager.wait_ready().await?;
    }
    Ok(managers)
}
