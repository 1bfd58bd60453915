//! Clusters whose workers are a machine pool.

use k8s_openapi::ByteString;
use sha2::{Digest, Sha256};

use super::{CONTROL_PLANE, CORE, NEW, ROLLOUT, Site, distinct, is_control_plane, new_rig};
use crate::scene::{Result, Value, condition, instance_id, json};

impl Site<'_> {
    async fn change_pool(&self, spec: Value) -> Result<Value> {
        let pool = self.named(CORE, "MachinePool", "c-mp-0");
        self.kube.patch(&pool, json!({"spec": spec})).await
    }
}

#[tokio::test]
#[ignore = "needs CAPI_PROGRAMS"]
async fn a_pool_survives_a_move_and_then_a_version_upgrade() -> Result<()> {
    let source = Site::up("pool-move", "machine-pool", 1, 2).await?;
    let second = new_rig().await?;
    let (site, _source_manager) = source.move_to(&second).await?;

    let old = site.instance_ids().await?;
    let control_plane = site.named(CONTROL_PLANE, "KubeadmControlPlane", "c-control-plane");
    site.kube
        .patch(&control_plane, json!({"spec": {"version": NEW}}))
        .await?;
    site.change_pool(json!({"template": {"spec": {"version": NEW}}}))
        .await?;
    let nodes = site
        .settled(3, |instance| !old.contains(&instance.id))
        .await?;
    assert_eq!(distinct(&nodes, "/status/nodeInfo/kubeletVersion"), [NEW]);
    site.delete_leaves_nothing().await
}

#[tokio::test]
#[ignore = "needs CAPI_PROGRAMS"]
async fn a_lost_member_and_an_unhealthy_one_are_replaced() -> Result<()> {
    let site = Site::up("pool-health", "machine-pool", 1, 2).await?;
    site.survives_losing(|machine| !is_control_plane(machine))
        .await?;

    // The group keeps a stopped member, so only the health check can have it replaced.
    let stopped = site.cloud.groups().await?[0].members[0].id.clone();
    site.cloud.api.stop_instance(&stopped).await?;
    site.settled(3, |instance| instance.id != stopped).await?;
    site.delete_leaves_nothing().await
}

#[tokio::test]
#[ignore = "needs CAPI_PROGRAMS"]
async fn the_class_makes_a_pool_that_is_healed_and_a_new_instance_type_rolls_it() -> Result<()> {
    let site = Site::up("pool-class", "topology", 1, 0).await?;
    let pools = json!([{"class": "worker", "name": "mp-0", "replicas": 2}]);
    let mut topology = json!({"workers": {"machinePools": pools}});
    let cluster = site.the_cluster();
    site.kube
        .patch(&cluster, json!({"spec": {"topology": topology}}))
        .await?;
    site.settled(3, |_| true).await?;

    let check = site.named(CORE, "MachineHealthCheck", "c-pools");
    let soon = json!([{"type": "Ready", "status": "Unknown", "timeoutSeconds": 5}]);
    site.kube
        .patch(
            &check,
            json!({"spec": {"checks": {"unhealthyNodeConditions": soon}}}),
        )
        .await?;
    let stopped = site.cloud.groups().await?[0].members[0].id.clone();
    site.cloud.api.stop_instance(&stopped).await?;
    site.settled(3, |instance| instance.id != stopped).await?;

    let variables = json!({"overrides": [{"name": "workerInstanceType", "value": "large"}]});
    topology["workers"]["machinePools"][0]["variables"] = variables;
    site.kube
        .patch(&cluster, json!({"spec": {"topology": topology}}))
        .await?;
    site.settled(3, |instance| instance.instance_type != "small")
        .await?;
    site.delete_leaves_nothing().await
}

/// No worker ends before core has finished with its Machine, and nothing is left.
async fn delete_in_foreground(flavor: &str, kind: &str, name: &str) -> Result<()> {
    const HOOK: &str = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/test";
    let site = Site::up(&format!("foreground-{name}"), flavor, 1, 2).await?;
    let mut workers = site.machines().await?;
    workers.retain(|it| !is_control_plane(it));
    let hook = |value: Value| json!({"metadata": {"annotations": {HOOK: value}}});
    for worker in &workers {
        site.kube.patch(worker, hook(json!(""))).await?;
    }

    // The hook comes after the drain, and keeps core from deleting the AcmeMachine itself.
    let object = site.named(CORE, kind, name);
    site.delete_in_foreground(&object).await?;
    for worker in &workers {
        let waits =
            |it: &Value| condition(it, "Deleting")["reason"] == "WaitingForPreTerminateHook";
        let now = site.kube.wait(worker, "the hook", ROLLOUT, waits).await?;
        // Core drains no Node of a Cluster that is being deleted.
        let has_drained = now["status"]["deletion"]["nodeDrainStartTime"].is_string();
        assert_eq!(has_drained, kind != "Cluster", "{now}");
        assert!(site.instance_ids().await?.contains(instance_id(worker)));
        site.kube.patch(worker, hook(Value::Null)).await?;
    }
    site.kube.wait_gone(&object, ROLLOUT).await?;
    assert_eq!(
        site.instance_ids().await?.len(),
        usize::from(kind != "Cluster")
    );
    site.delete_leaves_nothing().await
}

#[tokio::test]
#[ignore = "needs CAPI_PROGRAMS"]
async fn a_foreground_deletion_of_a_pool_drains_its_members_first() -> Result<()> {
    delete_in_foreground("machine-pool", "MachinePool", "c-mp-0").await
}

#[tokio::test]
#[ignore = "needs CAPI_PROGRAMS"]
async fn a_foreground_deletion_of_a_deployment_drains_its_machines_first() -> Result<()> {
    delete_in_foreground("", "MachineDeployment", "c-md-0").await
}

#[tokio::test]
#[ignore = "needs CAPI_PROGRAMS"]
async fn a_foreground_deletion_of_a_cluster_waits_for_hooks_and_leaves_nothing() -> Result<()> {
    delete_in_foreground("machine-pool", "Cluster", "c").await
}

#[tokio::test]
#[ignore = "needs CAPI_PROGRAMS"]
async fn a_new_config_template_in_the_class_is_stale_until_the_next_token_and_then_rolls()
-> Result<()> {
    const BOOTSTRAP: &str = "bootstrap.cluster.x-k8s.io/v1beta2";
    let site = Site::up("pool-config", "topology", 1, 0).await?;
    let pools = json!([{"class": "worker", "name": "mp-0", "replicas": 1}]);
    let spec = json!({"topology": {"workers": {"machinePools": pools}}});
    site.kube
        .patch(&site.the_cluster(), json!({"spec": spec}))
        .await?;
    site.settled(2, |_| true).await?;
    let group = site.cloud.groups().await?.remove(0);
    let name =
        site.kube.list(CORE, "MachinePool", &site.ns).await?[0]["spec"]["template"]["spec"].take();
    let named = |reference: &Value| reference["name"].as_str().unwrap_or_default().to_owned();
    let pool = site.object(
        "AcmeMachinePool",
        &named(&name["infrastructureRef"]),
        json!({}),
    );
    let config = site.named(
        BOOTSTRAP,
        "KubeadmConfig",
        &named(&name["bootstrap"]["configRef"]),
    );

    let class = site
        .kube
        .list(CORE, "ClusterClass", &site.ns)
        .await?
        .remove(0);
    let mut classes = class["spec"]["workers"]["machinePools"].clone();
    let reference = &mut classes[0]["bootstrap"]["templateRef"];
    let mut template = site.named(BOOTSTRAP, "KubeadmConfigTemplate", "new");
    let old = site.named(BOOTSTRAP, "KubeadmConfigTemplate", &named(reference));
    template["spec"] = site.get(&old).await?["spec"].take();
    template["spec"]["template"]["spec"]["files"] = json!([{"path": "/etc/new", "content": "new"}]);
    site.kube.create(&template).await?;
    reference["name"] = json!("new");
    site.kube
        .patch(
            &class,
            json!({"spec": {"workers": {"machinePools": classes}}}),
        )
        .await?;
    let is_stale = |it: &Value| condition(it, "Ready")["reason"] == "BootstrapDataStale";
    site.kube.wait(&pool, "the news", ROLLOUT, is_stale).await?;
    assert_eq!(site.cloud.groups().await?[0].members, group.members);

    // This is the manual's way not to wait for the token's time.
    let discovery = site.get(&config).await?["spec"]["joinConfiguration"]["discovery"].take();
    let id = &discovery["bootstrapToken"]["token"]
        .as_str()
        .unwrap_or_default()[..6];
    let workload = site.folder.join("workload.kubeconfig");
    site.kubectl(
        &workload,
        &format!("-n kube-system delete secret bootstrap-token-{id}"),
    )
    .await?;
    site.kube
        .patch(
            &config,
            json!({"metadata": {"annotations": {"renew": "1"}}}),
        )
        .await?;
    site.settled(2, |it| it.id != group.members[0].id).await?;

    let mut secret = config.clone();
    (secret["apiVersion"], secret["kind"]) = (json!("v1"), json!("Secret"));
    let data: ByteString =
        serde_json::from_value(site.get(&secret).await?["data"]["value"].take())?;
    assert!(String::from_utf8_lossy(&data.0).contains("/etc/new"));
    let member = site.cloud.groups().await?[0].members[0].id.clone();
    let booted = site.cloud.api.user_data_digest(&member).await?.sha256;
    assert_eq!(booted, format!("{:x}", Sha256::digest(&data.0)));
    site.reason(&pool, "Ready").await?;
    site.delete_leaves_nothing().await
}
