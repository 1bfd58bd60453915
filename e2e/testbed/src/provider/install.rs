//! Applies a components file to a cluster that has no pods.

use anyhow::{Result, anyhow, ensure};
use futures::future::try_join_all;
use kube::discovery::Scope;
use serde_json::{Value, json};

use crate::{
    Objects, PATIENCE,
    builders::CLUSTERCTL_LABEL,
    control_plane::ControlPlane,
    manifest::Manifest,
    objects::{group, items, text},
    wait_for,
};

const CRD: &str = "CustomResourceDefinition";
/// Kinds for add-ons that the testbed does not have.
const ABSENT_GROUPS: [&str; 2] = ["cert-manager.io", "monitoring.coreos.com"];

pub(super) fn default_namespace(components: &[Manifest]) -> &str {
    components
        .iter()
        .find(|object| object.kind() == "Namespace")
        .map_or("default", Manifest::name)
}

/// Says whether any webhook now points at `webhook_port`.
pub(crate) async fn apply(
    plane: &ControlPlane,
    components: &[Manifest],
    webhook_port: Option<u16>,
) -> Result<bool> {
    let objects = plane.objects()?;
    let mut has_webhooks = false;
    let mut stages: [Vec<_>; 4] = Default::default();
    for source in components
        .iter()
        .filter(|source| !ABSENT_GROUPS.contains(&group(&source.value)))
    {
        ensure!(
            !source.name().is_empty(),
            "{source}: the object has no metadata.name"
        );
        let mut object = source.value.clone();
        prepare(&mut object);
        if let Some(port) = webhook_port {
            has_webhooks |= point_at_loopback(&mut object, port, &plane.access.pki.ca_bundle());
        }
        let stage = match source.kind() {
            "Namespace" | CRD => 0,
            "Deployment" => 2,
            // Last, or they would be asked about the other objects before anything serves them.
            "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => 3,
            _ => 1,
        };
        stages[stage].push((source, object));
    }
    for stage in stages {
        let mut applies = Vec::new();
        for (source, object) in stage {
            applies.push(apply_one(
                &objects,
                source,
                object,
                default_namespace(components),
            ));
        }
        try_join_all(applies).await?;
    }
    Ok(has_webhooks)
}

async fn apply_one(
    objects: &Objects,
    source: &Manifest,
    mut object: Value,
    namespace: &str,
) -> Result<()> {
    let apply = async {
        let (_, scope) = objects
            .discover(source.text("/apiVersion"), source.kind())
            .await?;
        if scope == Scope::Namespaced && source.text("/metadata/namespace").is_empty() {
            object["metadata"]["namespace"] = namespace.into();
        }
        objects.apply(&object).await?;
        if source.kind() == CRD {
            wait_until_served(objects, &object).await?;
        }
        anyhow::Ok(())
    };
    // The causes in between only repeat the last, at length.
    apply
        .await
        .map_err(|error| anyhow!("{source} cannot be installed: {}", error.root_cause()))
}

fn prepare(object: &mut Value) {
    object.as_object_mut().map(|fields| fields.remove("status"));
    // Rules that are aggregated belong to the controller manager.
    if object["aggregationRule"].is_object() {
        object.as_object_mut().map(|fields| fields.remove("rules"));
    }
    let Some(metadata) = object["metadata"].as_object_mut() else {
        return;
    };
    metadata.retain(|field, value| {
        !value.is_null() && !["uid", "resourceVersion", "managedFields"].contains(&&**field)
    });
    if let Some(labels) = metadata
        .entry("labels")
        .or_insert(json!({}))
        .as_object_mut()
    {
        labels.entry(CLUSTERCTL_LABEL).or_insert("".into());
    }
}

fn point_at_loopback(object: &mut Value, port: u16, ca_bundle: &str) -> bool {
    let hooks = (0..items(object, "/webhooks").len())
        .map(|index| format!("/webhooks/{index}/clientConfig"));
    let mut changed = false;
    for pointer in hooks.chain(["/spec/conversion/webhook/clientConfig".to_owned()]) {
        if let Some(config) = object
            .pointer_mut(&pointer)
            .filter(|config| config["service"].is_object())
        {
            let url = format!("https://127.0.0.1:{port}{}", text(config, "/service/path"));
            *config = json!({"url": url, "caBundle": ca_bundle});
            changed = true;
        }
    }
    changed
}

async fn wait_until_served(objects: &Objects, crd: &Value) -> Result<()> {
    let is = |crd: &Value, kind: &str, status: &str| {
        items(crd, "/status/conditions")
            .iter()
            .any(|condition| condition["type"] == kind && condition["status"] == status)
    };
    let settled = |crd: &Value| is(crd, "Established", "True") || is(crd, "NamesAccepted", "False");
    let stored = objects.wait(crd, "Established", PATIENCE, settled).await?;
    let conditions = &stored["status"]["conditions"];
    ensure!(
        is(&stored, "Established", "True"),
        "the CRD's names are not accepted: {conditions}"
    );

    // For 5 s after that, the API server delays each create by 2 s, for the sake of peers that it does not have here.
    let mut conditions = items(&stored, "/status/conditions").to_vec();
    conditions
        .iter_mut()
        .for_each(|condition| condition["lastTransitionTime"] = "2020-01-01T00:00:00Z".into());
    objects
        .patch_status(crd, json!({"conditions": conditions}))
        .await?;

    let kind = text(crd, "/spec/names/kind");
    for version in items(crd, "/spec/versions")
        .iter()
        .filter(|version| version["served"] == true)
    {
        let api_version = format!("{}/{}", text(crd, "/spec/group"), text(version, "/name"));
        wait_for(&format!("{kind} to be served"), PATIENCE, || {
            objects.discover(&api_version, kind)
        })
        .await?;
    }
    Ok(())
}
