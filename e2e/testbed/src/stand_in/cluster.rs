use std::sync::Arc;

use anyhow::{Result, bail};
use kube::{
    Api, ResourceExt,
    api::DynamicObject,
    runtime::{controller::Action, reflector::Store},
};
use serde_json::{Value, json};

use super::{
    Context, RETRY,
    conditions::Conditions,
    core_kind,
    infra::{Contract, Infra, adopt},
    is_deleting, is_paused, namespace, of_cluster, pool,
    write::Target,
};
use crate::{builders::CONTROL_PLANE_LABEL, objects::text};

const FINALIZER: &str = "cluster.cluster.x-k8s.io";

pub(super) fn pauses_all(cluster: &DynamicObject) -> bool {
    cluster.data["spec"]["paused"] == true
}

pub(super) fn initializes_control_plane(machine: &DynamicObject) -> bool {
    machine.labels().contains_key(CONTROL_PLANE_LABEL)
        && machine.data["status"]["nodeRef"].is_object()
}

pub(super) async fn reconcile(object: DynamicObject, context: Arc<Context>) -> Result<Action> {
    let api = Api::namespaced_with(
        context.client.clone(),
        namespace(&object),
        &core_kind("Cluster"),
    );
    let mut cluster = Target { api, object };
    if !is_deleting(&cluster.object) {
        cluster.set_finalizer(FINALIZER, true).await?;
    }
    if pauses_all(&cluster.object) || is_paused(&cluster.object) {
        if !is_deleting(&cluster.object) {
            let (mut conditions, mut status) = (Conditions::of(&cluster.object), json!({}));
            conditions.flag("Paused", true);
            conditions.write(&mut status, None);
            cluster.patch(json!({"status": status})).await?;
        }
        return Ok(Action::await_change());
    }
    let name = cluster.object.name_any();
    let mut infra = Infra::of(&context, "Cluster", &cluster.object).await?;
    if let Some(infra) = &mut infra {
        adopt(&mut infra.target, "Cluster", &cluster.object, &name).await?;
    }
    if is_deleting(&cluster.object) {
        return delete(&context, cluster, infra).await;
    }

    let has_infra = cluster.object.data["spec"]["infrastructureRef"].is_object();
    let mut provisioned = !has_infra
        || cluster.object.data["status"]["initialization"]["infrastructureProvisioned"] == true;
    let mut status = json!({});
    if let Some(infra) = infra
        .as_ref()
        .filter(|infra| provisioned || infra.is_provisioned())
    {
        let endpoint = &infra.target.object.data["spec"]["controlPlaneEndpoint"];
        if !has_endpoint(&cluster.object) && has_endpoint(&infra.target.object) {
            cluster
                .patch(json!({"spec": {"controlPlaneEndpoint": endpoint}}))
                .await?;
        }
        status["failureDomains"] = failure_domains(infra)?;
        provisioned = true;
    }
    if provisioned {
        status["initialization"]["infrastructureProvisioned"] = true.into();
    }
    let machines = of_cluster(&context.machines.store, namespace(&cluster.object), &name);
    if machines
        .iter()
        .any(|machine| initializes_control_plane(machine))
    {
        status["initialization"]["controlPlaneInitialized"] = true.into();
    }
    status["phase"] = match () {
        () if provisioned && has_endpoint(&cluster.object) => "Provisioned".into(),
        () if has_infra || cluster.object.data["spec"]["controlPlaneRef"].is_object() => {
            "Provisioning".into()
        }
        () => "Pending".into(),
    };
    describe(&cluster.object, infra.as_ref(), &mut status);
    cluster.patch(json!({"status": status})).await?;
    Ok(Action::await_change())
}

/// Adds the conditions to a new status. Nothing here plays a control plane or a MachineDeployment.
fn describe(cluster: &DynamicObject, infra: Option<&Infra>, status: &mut Value) {
    let is_done = |step: &str| {
        [&*status, &cluster.data["status"]]
            .iter()
            .any(|status| status["initialization"][step] == true)
    };
    let mut conditions = Conditions::of(cluster);
    conditions.flag("Available", false);
    if cluster.data["spec"]["infrastructureRef"].is_object() {
        conditions.mirror(infra, is_done("infrastructureProvisioned"));
    } else {
        conditions.set_deprecated("InfrastructureReady", true, "");
    }
    let initialized = is_done("controlPlaneInitialized");
    conditions.set(
        "ControlPlaneInitialized",
        initialized,
        if initialized {
            "Initialized"
        } else {
            "NotInitialized"
        },
    );
    conditions.set_deprecated("ControlPlaneInitialized", initialized, "MissingNodeRef");
    conditions.set("ControlPlaneAvailable", None, "InternalError");
    for kind in [
        "RollingOut",
        "Remediating",
        "ScalingDown",
        "ScalingUp",
        "Paused",
    ] {
        conditions.flag(kind, false);
    }
    conditions.flag("Deleting", is_deleting(cluster));
    conditions.write(status, infra);
}

/// MachinePools and Machines first, the InfraCluster last.
async fn delete(context: &Context, mut cluster: Target, infra: Option<Infra>) -> Result<Action> {
    if !cluster
        .object
        .finalizers()
        .iter()
        .any(|name| name == FINALIZER)
    {
        return Ok(Action::await_change());
    }
    let mut status = json!({"phase": "Deleting"});
    describe(&cluster.object, infra.as_ref(), &mut status);
    cluster.patch(json!({"status": status})).await?;
    let mut pools = cached(
        context,
        &cluster.object,
        "MachinePool",
        &context.pools.store,
    );
    let mut machines = cached(context, &cluster.object, "Machine", &context.machines.store);
    // The next step rests on there being none, which is never taken from the cache.
    let awaits_infra = infra
        .as_ref()
        .is_some_and(|infra| is_deleting(&infra.target.object));
    if pools.is_empty() && machines.is_empty() && !awaits_infra {
        if context.serves_pools {
            pools = listed(context, &cluster.object, "MachinePool").await?;
        }
        machines = listed(context, &cluster.object, "Machine").await?;
    }
    // A pool's Machines are for its provider to delete. Those that outlive it go here, in case no garbage collector runs.
    let in_no_pool = |machine: &&Target| {
        let holds = |pool: &Target| pool::has_member(&pool.object, &machine.object);
        !pools.iter().any(holds)
    };
    for child in pools.iter().chain(machines.iter().filter(in_no_pool)) {
        child.delete().await?;
    }
    match infra {
        _ if !machines.is_empty() || !pools.is_empty() => {}
        Some(infra) => infra.target.delete().await?,
        None => cluster.set_finalizer(FINALIZER, false).await?,
    }
    Ok(Action::requeue(RETRY * 4))
}

/// The cluster's objects of one kind.
fn cached(
    context: &Context,
    cluster: &DynamicObject,
    kind: &str,
    cache: &Store<DynamicObject>,
) -> Vec<Target> {
    let api = Api::namespaced_with(context.client.clone(), namespace(cluster), &core_kind(kind));
    let target = |object| Target {
        api: api.clone(),
        object: Arc::unwrap_or_clone(object),
    };
    let found = of_cluster(cache, namespace(cluster), &cluster.name_any());
    found.into_iter().map(target).collect()
}

/// As [`cached`], from the API server.
async fn listed(context: &Context, cluster: &DynamicObject, kind: &str) -> Result<Vec<Target>> {
    let api = Api::<DynamicObject>::namespaced_with(
        context.client.clone(),
        namespace(cluster),
        &core_kind(kind),
    );
    let mut found = api.list(&Default::default()).await?.items;
    found.retain(|child| text(&child.data, "/spec/clusterName") == cluster.name_any());
    let target = |object| Target {
        api: api.clone(),
        object,
    };
    Ok(found.into_iter().map(target).collect())
}

fn has_endpoint(object: &DynamicObject) -> bool {
    let endpoint = &object.data["spec"]["controlPlaneEndpoint"];
    !text(endpoint, "/host").is_empty() && endpoint["port"].as_i64().is_some_and(|port| port != 0)
}

/// A sorted list, or null for none. The other contract's shape is an error, and the Cluster is then not provisioned.
fn failure_domains(infra: &Infra) -> Result<Value> {
    let mut domains: Vec<(&str, &Value)> = match (
        infra.contract,
        &infra.target.object.data["status"]["failureDomains"],
    ) {
        (_, Value::Null) => Vec::new(),
        (Contract::V1Beta2, Value::Array(list)) => list
            .iter()
            .map(|domain| (text(domain, "/name"), domain))
            .collect(),
        (Contract::V1Beta1, Value::Object(map)) => map
            .iter()
            .map(|(name, domain)| (name.as_str(), domain))
            .collect(),
        _ => bail!("the InfraCluster's status.failureDomains has the wrong shape for its contract"),
    };
    domains.sort_by_key(|&(name, _)| name);
    let convert = |&(name, domain): &(&str, &Value)| {
        let mut converted = json!({"name": name, "controlPlane": domain["controlPlane"] == true});
        if domain["attributes"].is_object() {
            converted["attributes"] = domain["attributes"].clone();
        }
        converted
    };
    Ok(if domains.is_empty() {
        Value::Null
    } else {
        domains.iter().map(convert).collect()
    })
}
