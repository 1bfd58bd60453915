//! AcmeMachineTemplate: tells an autoscaler what a Node would offer, so that it can scale from zero.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use crate::account;
use crate::api::{AcmeMachineTemplate, AcmeMachineTemplateStatus};
use crate::capi::{self, NodeInfo};
use crate::controller::*;

impl Reconciler for Stored<AcmeMachineTemplate> {
    fn cache(ctx: &Context) -> &Cache<Self> {
        &ctx.caches.templates
    }

    fn lane(&self, ctx: &Context) -> Option<String> {
        ctx.cluster_secret(self)
    }

    async fn reconcile(self: Arc<Self>, ctx: &Context, _: &mut Memory) -> Next {
        let mut status = self.status.clone().unwrap_or_default();
        let outcome = fill(&self, &mut status, ctx)
            .await
            .unwrap_or_else(Outcome::Report);
        outcome.set_conditions(&*self, status.conditions.get_or_insert_default());
        ctx.finish(&self, status, outcome).await
    }
}

type Template = Stored<AcmeMachineTemplate>;

async fn fill(
    template: &Template,
    status: &mut AcmeMachineTemplateStatus,
    ctx: &Context,
) -> Result<Outcome, Report> {
    if !ctx.selects(template) || template.is_deleting() {
        return Ok(Outcome::Ignored);
    }
    let cluster = ctx
        .find(
            &ctx.caches.core_clusters,
            template.ns(),
            capi::cluster_name(template),
        )
        .await?;
    if capi::is_paused(template, cluster.as_deref().map(|cluster| &cluster.object)) {
        return Ok(Outcome::Paused);
    }
    if let Some(error) = &template.unreadable {
        report!(Unreadable, "{error}. Replace the template.");
    }
    // The spec cannot change, so the cloud is asked once.
    if status.capacity.is_none() {
        let secret = ctx.cluster_secret(template);
        if secret.is_none() && ctx.flags.cloud_token_file.is_none() {
            report!(
                WaitingForCluster,
                "No Cluster with credentials uses this template yet."
            );
        }
        let session = account::connect(ctx, template.ns(), secret.as_deref(), None).await?;
        let capacity = session.capacity(&template.spec.template.spec).await?;
        let resources = [
            ("cpu", capacity.cpus.to_string()),
            ("memory", format!("{}Mi", capacity.memory_mib)),
            ("ephemeral-storage", format!("{}Gi", capacity.disk_gib)),
        ];
        status.capacity = Some(
            resources
                .into_iter()
                .map(|(name, amount)| (name.into(), Quantity(amount)))
                .collect(),
        );
        let (architecture, operating_system) = (Some(capacity.architecture), Some("linux".into()));
        status.node_info = Some(NodeInfo {
            architecture,
            operating_system,
        });
    }
    report!(Ready, "The capacity is known.")
}
