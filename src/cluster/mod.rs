//! AcmeCluster: the same shape as `machine`, with a load balancer in place of the instance.

pub mod act;
pub mod observe;
pub mod plan;
pub mod status;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use self::observe::Observation;
use crate::account::secrets_of;
use crate::api::AcmeCluster;
use crate::controller::*;

impl Reconciler for Stored<AcmeCluster> {
    fn cache(ctx: &Context) -> &Cache<Self> {
        &ctx.caches.clusters
    }

    fn lane(&self, _: &Context) -> Option<String> {
        secrets_of(self, self.secret()).next()
    }

    async fn reconcile(self: Arc<Self>, ctx: &Context, memory: &mut Memory) -> Next {
        let mut seen = Observation::new(ctx.selects(&*self), self);
        let outcome = converge(&mut seen, ctx, memory)
            .await
            .unwrap_or_else(Outcome::Report);
        ctx.finish(&seen.cluster, status::derive(&seen, &outcome), outcome)
            .await
    }
}

async fn converge(
    seen: &mut Observation,
    ctx: &Context,
    memory: &mut Memory,
) -> Result<Outcome, Report> {
    for _ in 0..MAX_STEPS {
        match plan::plan(seen) {
            Err(Halt::Observe(need)) => observe::observe(need, seen, ctx, memory).await?,
            Ok(step) => act::act(step, seen, ctx).await?,
            Err(Halt::Finish(outcome)) => return Ok(outcome),
        }
    }
    report!(
        CloudRefused,
        "The cloud accepts a change to the load balancer, but does not apply it."
    )
}

/// True if we made the cluster a load balancer, and have not found it gone.
pub fn has_balancer(cluster: &Stored<AcmeCluster>) -> bool {
    Record::of(cluster).is_ok_and(|record| record.is_some()) && !is_lost(cluster)
}

fn is_lost(cluster: &AcmeCluster) -> bool {
    let ready = cluster
        .status
        .as_ref()
        .and_then(|status| status.conditions.as_ref()?.get("Ready"));
    ready.is_some_and(|ready| ready.reason == Reason::Gone.to_string())
}
