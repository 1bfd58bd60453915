//! Does one step, and updates the observation with what came of it.

use serde_json::json;

use super::observe::Observation;
use super::plan::Step;
use crate::capi;
use crate::controller::{Context, Object, Record, Report};

pub async fn act(step: Step, seen: &mut Observation, ctx: &Context) -> Result<(), Report> {
    let cluster = &*seen.cluster.clone();
    match step {
        Step::AddFinalizer => {
            seen.cluster = ctx.patch(cluster, cluster.finalizer_patch(true)).await?
        }
        Step::RemoveFinalizer => {
            seen.cluster = ctx.patch(cluster, cluster.finalizer_patch(false)).await?
        }
        Step::SetEndpoint(endpoint) => {
            seen.cluster = ctx
                .patch(cluster, json!({"spec": {"controlPlaneEndpoint": endpoint}}))
                .await?;
        }
        Step::WriteRecord(account) => {
            seen.cluster = ctx
                .patch(
                    cluster,
                    Record::new(account, cluster.secret()).patch(cluster),
                )
                .await?;
            // A new token has made nothing.
            seen.balancer = Ok(None);
        }
        Step::CreateBalancer(record) => {
            let mark = record.mark(cluster, capi::cluster_name(cluster).unwrap_or_default());
            let port = cluster
                .spec
                .control_plane_endpoint
                .as_ref()
                .and_then(|endpoint| endpoint.port?.try_into().ok());
            let balancer = seen
                .connect(ctx)
                .await?
                .create_balancer(&mark, port)
                .await?;
            tracing::info!(balancer = balancer.id, "created the load balancer");
            seen.balancer = Ok(Some(balancer));
        }
        Step::DeleteBalancer(id) => {
            seen.balancer = Ok(Some(seen.connect(ctx).await?.delete_balancer(&id).await?));
            tracing::info!(balancer = id, "deleted the load balancer");
        }
    }
    Ok(())
}
