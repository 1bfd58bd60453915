use std::sync::Arc;

use anyhow::Result;
use kube::{Api, ResourceExt, api::DynamicObject, runtime::controller::Action};
use serde_json::{Value, json};

use super::{
    Context, RETRY, cluster,
    conditions::{self, Conditions},
    core_kind,
    infra::{Infra, adopt},
    is_deleting, is_paused, key, namespace,
    nodes::Nodes,
    write::Target,
};
use crate::{
    builders::{POOL_NAME_LABEL, PRE_TERMINATE_HOOK_PREFIX},
    objects::text,
};

const FINALIZER: &str = "machine.cluster.x-k8s.io";

pub(super) async fn reconcile(object: DynamicObject, context: Arc<Context>) -> Result<Action> {
    let (namespace, cluster_name) = (
        namespace(&object).to_owned(),
        text(&object.data, "/spec/clusterName").to_owned(),
    );
    let api = Api::namespaced_with(context.client.clone(), &namespace, &core_kind("Machine"));
    let mut machine = Target { api, object };
    if !is_deleting(&machine.object) {
        machine.set_finalizer(FINALIZER, true).await?;
    }
    let cluster = context
        .clusters
        .store
        .get(&key("Cluster", &namespace, &cluster_name));
    if is_paused(&machine.object) || cluster.as_deref().is_some_and(cluster::pauses_all) {
        return Ok(Action::await_change());
    }
    let nodes = Nodes::of(&context, &namespace, &cluster_name);
    if is_deleting(&machine.object) {
        return delete(&context, machine, nodes).await;
    }
    let Some(cluster) = cluster else {
        return Ok(Action::await_change());
    };
    let in_pool = machine.object.labels().contains_key(POOL_NAME_LABEL);
    if machine.object.owner_references().is_empty() && !in_pool {
        adopt(&mut machine, "Cluster", &cluster, &cluster_name).await?;
    }

    let mut provisioned =
        machine.object.data["status"]["initialization"]["infrastructureProvisioned"] == true;
    let mut status = json!({});
    if !text(&machine.object.data, "/spec/bootstrap/dataSecretName").is_empty() {
        status["initialization"]["bootstrapDataSecretCreated"] = true.into();
    }
    let mut infra = Infra::of(&context, "Machine", &machine.object).await?;
    if let Some(infra) = &mut infra {
        adopt(&mut infra.target, "Machine", &machine.object, &cluster_name).await?;
        let reported = &infra.target.object.data;
        if (provisioned || infra.is_provisioned()) && !text(reported, "/spec/providerID").is_empty()
        {
            let mut spec = json!({"providerID": reported["spec"]["providerID"]});
            if !text(reported, "/spec/failureDomain").is_empty() {
                spec["failureDomain"] = reported["spec"]["failureDomain"].clone();
            }
            machine.patch(json!({"spec": spec})).await?;
            for field in ["addresses", "failureDomain"] {
                if let Some(value) = reported["status"].get(field).filter(|value| *value != "") {
                    status[field] = value.clone();
                }
            }
            status["initialization"]["infrastructureProvisioned"] = true.into();
            provisioned = true;
        }
    }
    let provider_id = text(&machine.object.data, "/spec/providerID").to_owned();
    let has_node = machine.object.data["status"]["nodeRef"].is_object();
    status["phase"] = match () {
        () if has_node && provisioned => "Running".into(),
        () if !provider_id.is_empty() => "Provisioned".into(),
        () => "Pending".into(),
    };
    report(&mut machine, infra.as_ref(), status).await?;

    if !provisioned || has_node {
        return Ok(Action::await_change());
    }
    let node = match nodes {
        Some(nodes) => nodes.find(&provider_id).await?,
        // A provider's roll waits for each new member's Node, and most tests have no workload cluster.
        None if in_pool => Some(machine.object.name_any()),
        None => return Ok(Action::await_change()),
    };
    let Some(node) = node else {
        return Ok(Action::requeue(RETRY));
    };
    let status = json!({"nodeRef": {"name": node}, "phase": "Running"});
    report(&mut machine, infra.as_ref(), status).await?;
    Ok(Action::await_change())
}

/// Writes a new status, with its conditions. Any Node counts as healthy.
async fn report(machine: &mut Target, infra: Option<&Infra>, mut status: Value) -> Result<()> {
    let data = &machine.object.data;
    let has = |pointer: &str| {
        [&status, &data["status"]]
            .iter()
            .any(|status| status.pointer(pointer).is_some())
    };
    let (has_node, deleting) = (has("/nodeRef"), is_deleting(&machine.object));
    let mut conditions = Conditions::of(&machine.object);
    let bootstrap = &data["spec"]["bootstrap"];
    let has_data = bootstrap["dataSecretName"].is_string();
    conditions.set(
        "BootstrapConfigReady",
        has_data,
        if has_data {
            "DataSecretProvided"
        } else {
            "DoesNotExist"
        },
    );
    let is_sound = conditions.mirror(infra, has("/initialization/infrastructureProvisioned"))
        && has_data
        && !deleting;
    for kind in ["NodeHealthy", "NodeReady"] {
        conditions.set(
            kind,
            has_node.then_some(true),
            if has_node { kind } else { "InspectionFailed" },
        );
    }
    conditions.set_deprecated("NodeHealthy", has_node, "WaitingForNodeRef");
    let is_held = has_hook(&machine.object);
    if deleting {
        conditions.set_deprecated(
            "PreTerminateDeleteHookSucceeded",
            !is_held,
            "WaitingExternalHook",
        );
    }
    match (is_sound, has_node) {
        (true, false) => conditions.set("Ready", None, "ReadyUnknown"),
        _ => conditions.flag("Ready", is_sound),
    }
    let is_available = is_sound && has_node;
    conditions.set(
        "Available",
        is_available,
        if is_available {
            "Available"
        } else {
            "NotReady"
        },
    );
    conditions.flag("Updating", false);
    conditions.flag("Paused", false);
    let stage = match (deleting, is_held) {
        (false, _) => "NotDeleting",
        (true, true) => "WaitingForPreTerminateHook",
        (true, false) => "WaitingForInfrastructureDeletion",
    };
    conditions.set("Deleting", deleting, stage);
    conditions.write(&mut status, infra);
    if status["phase"] != data["status"]["phase"] {
        status["lastUpdated"] = conditions::now().into();
    }
    machine.patch(json!({"status": status})).await
}

fn has_hook(machine: &DynamicObject) -> bool {
    let mut keys = machine.annotations().keys();
    keys.any(|key| key.starts_with(PRE_TERMINATE_HOOK_PREFIX))
}

/// Any hooks, then the InfraMachine, then the Node, then the finalizer. Unlike real core, it drains nothing and needs no Cluster.
async fn delete(context: &Context, mut machine: Target, nodes: Option<Nodes>) -> Result<Action> {
    if !machine
        .object
        .finalizers()
        .iter()
        .any(|name| name == FINALIZER)
    {
        return Ok(Action::await_change());
    }
    if let Some(infra) = Infra::of(context, "Machine", &machine.object).await? {
        report(&mut machine, Some(&infra), json!({"phase": "Deleting"})).await?;
        if has_hook(&machine.object) {
            return Ok(Action::await_change());
        }
        infra.target.delete().await?;
        return Ok(Action::requeue(RETRY * 4));
    }
    if let (Some(nodes), Some(node)) = (
        nodes,
        machine.object.data["status"]["nodeRef"]["name"].as_str(),
    ) {
        // The workload cluster may have gone with this machine.
        _ = nodes.delete(node).await;
    }
    machine.set_finalizer(FINALIZER, false).await?;
    Ok(Action::await_change())
}
