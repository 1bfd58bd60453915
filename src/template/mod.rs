//! AcmeMachineTemplate: tells an autoscaler what a Node would offer, so that it can scale from zero.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use crate::account;
use crate::api::{AcmeMachineTemplate, AcmeMachineTemplateStatus};
use crate::capi::{self, NodeInfo};
use crate::controller::{Cache, Context, Memory, Next, Object, Outcome, Reason, Reconciler, Report, Stored};

impl Reconciler for Stored<AcmeMachineTemplate> {
    fn cache(ctx: &Context) -> &Cache<Self> {
        &ctx.caches.templates
    }

    fn lane(&self, ctx: &Context) -> Option<String> {
        ctx.cluster_secret(self)
    }

    async fn reconcile(self: Arc<Self>, ctx: &Context, _: &mut Memory) -> Next {
        let mut status = self.status.clone().unwrap_or_default();
        let outcome = report_capacity(&self, &mut status, ctx).await.unwrap_or_else(Outcome::Report);
        outcome.set_conditions(&*self, status.conditions.get_or_insert_default());
        let conditions = self.status.as_ref().and_then(|status| status.conditions.as_ref());
        ctx.finish(&ctx.caches.templates, &self, conditions, status, &outcome).await
    }
}

async fn report_capacity(
    template: &Stored<AcmeMachineTemplate>,
    status: &mut AcmeMachineTemplateStatus,
    ctx: &Context,
) -> Result<Outcome, Report> {
    if !ctx.selects(template) || template.is_deleting() {
        return Ok(Outcome::Ignored);
    }
    let cluster = ctx.find(&ctx.caches.core_clusters, template.ns(), capi::cluster_name(template)).await?;
    if capi::is_paused(template, cluster.as_deref().map(|cluster| &cluster.object)) {
        return Ok(Outcome::Paused);
    }
    if let Some(error) = &template.unreadable {
        return Err(Reason::Unreadable.because(format!("{error}. Replace the template.")));
    }
    // The spec cannot change, so the cloud is asked once.
    if status.capacity.is_none() {
        let secret = ctx.cluster_secret(template);
        if secret.is_none() && ctx.flags.cloud_token_file.is_none() {
            return Err(Reason::WaitingForCluster.because("No Cluster with credentials uses this template yet."));
        }
        let session = account::connect(ctx, template.ns(), secret.as_deref(), None).await?;
        let capacity = session.capacity(&template.spec.template.spec).await?;
        let resources = [
            ("cpu", capacity.cpus.to_string()),
            ("memory", format!("{}Mi", capacity.memory_mib)),
            ("ephemeral-storage", format!("{}Gi", capacity.disk_gib)),
        ];
        status.capacity = Some(resources.into_iter().map(|(name, amount)| (name.into(), Quantity(amount))).collect());
        status.node_info =
            Some(NodeInfo { architecture: Some(capacity.architecture), operating_system: Some("linux".into()) });
    }
    Ok(Outcome::Report(Reason::Ready.because("The capacity is known.")))
}
