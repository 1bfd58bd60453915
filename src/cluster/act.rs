//! Does one step, and updates the observation with what came of it.

use serde_json::{Value, json};

use super::observe::Observation;
use super::plan::Step;
use crate::capi;
use crate::controller::{Context, Object, Outcome, Record, Report};

/// Returns an outcome if the reconcile ends here.
pub async fn act(step: Step, seen: &mut Observation, ctx: &Context) -> Result<Option<Outcome>, Report> {
    let cluster = seen.cluster.clone();
    match step {
        Step::Finish(outcome) => return Ok(Some(outcome)),
        Step::AddFinalizer => {
            patch(seen, ctx, json!({"metadata": {"finalizers": cluster.finalizers_with_ours(true)}})).await?;
        }
        Step::WriteRecord { account } => {
            patch(seen, ctx, Record::new(account, cluster.secret()).patch(&*cluster)).await?;
            // The write proved our copy current, and a new token has made nothing.
            (seen.fresh, seen.balancer) = (Ok(()), Ok(None));
        }
        Step::CreateBalancer(record) => {
            let mark = record.mark(&*cluster, capi::cluster_name(&*cluster).unwrap_or_default());
            let port = cluster.spec.control_plane_endpoint.as_ref().and_then(|endpoint| endpoint.port?.try_into().ok());
            let balancer = seen.connect(ctx).await?.create_balancer(&mark, port).await?;
            tracing::info!(balancer = balancer.id, "created the load balancer");
            seen.balancer = Ok(Some(balancer));
        }
        Step::SetEndpoint(endpoint) => patch(seen, ctx, json!({"spec": {"controlPlaneEndpoint": endpoint}})).await?,
        Step::DeleteBalancer(id) => {
            seen.balancer = Ok(Some(seen.connect(ctx).await?.delete_balancer(&id).await?));
            tracing::info!(balancer = id, "deleted the load balancer");
        }
        Step::RemoveFinalizer => {
            patch(seen, ctx, json!({"metadata": {"finalizers": cluster.finalizers_with_ours(false)}})).await?;
            return Ok(Some(Outcome::Ignored));
        }
    }
    Ok(None)
}

async fn patch(seen: &mut Observation, ctx: &Context, patch: Value) -> Result<(), Report> {
    seen.cluster = ctx.api.patch(&ctx.caches.clusters, &seen.cluster, patch).await?;
    Ok(())
}
