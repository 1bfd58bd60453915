//! AcmeMachine: observe, plan, act, and report in the status.

pub mod act;
pub mod observe;
pub mod plan;
pub mod status;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use self::observe::Observation;
use crate::api::AcmeMachine;
use crate::controller::*;

impl Reconciler for Stored<AcmeMachine> {
    fn cache(ctx: &Context) -> &Cache<Self> {
        &ctx.caches.machines
    }

    fn lane(&self, ctx: &Context) -> Option<String> {
        Record::of(self)
            .ok()
            .flatten()
            .map_or_else(|| ctx.cluster_secret(self), |record| record.secret)
    }

    async fn reconcile(self: Arc<Self>, ctx: &Context, memory: &mut Memory) -> Next {
        let mut seen = Observation::new(ctx.selects(&*self), self);
        let outcome = converge(&mut seen, ctx, memory)
            .await
            .unwrap_or_else(Outcome::Report);
        ctx.finish(&seen.machine, status::derive(&seen, &outcome), outcome)
            .await
    }
}

/// The plan names the next step, or asks for a fact that it needs. So nothing is read that it does not need:
/// a paused machine, for one, causes no call to the cloud.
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
        "The cloud accepts a change to the instance, but does not apply it."
    )
}
