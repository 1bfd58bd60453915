//! Clusters whose workers are a machine pool.

use super::{CONTROL_PLANE, CORE, NEW, Site, distinct, is_control_plane, new_rig};
use crate::scene::{Result, Value, json};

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
async fn the_class_makes_a_pool_and_a_new_instance_type_rolls_it() -> Result<()> {
    let site = Site::up("pool-class", "topology", 1, 0).await?;
    let pools = json!([{"class": "worker", "name": "mp-0", "replicas": 2}]);
    let mut topology = json!({"workers": {"machinePools": pools}});
    let cluster = site.the_cluster();
    site.kube
        .patch(&cluster, json!({"spec": {"topology": topology}}))
        .await?;
    site.settled(3, |_| true).await?;

    let variables = json!({"overrides": [{"name": "workerInstanceType", "value": "large"}]});
    topology["workers"]["machinePools"][0]["variables"] = variables;
    site.kube
        .patch(&cluster, json!({"spec": {"topology": topology}}))
        .await?;
    site.settled(3, |instance| instance.instance_type != "small")
        .await?;
    site.delete_leaves_nothing().await
}
