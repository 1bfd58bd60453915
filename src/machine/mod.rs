//! AcmeMachine: observe, plan, act, and report in the status.

pub mod act;
pub mod observe;
pub mod plan;
pub mod status;

use std::sync::Arc;

use self::observe::Observation;
use crate::api::AcmeMachine;
use crate::controller::{Cache, Context, MAX_STEPS, Memory, Next, Outcome, Reason, Reconciler, Record, Report, Stored};

impl Reconciler for Stored<AcmeMachine> {
    fn cache(ctx: &Context) -> &Cache<Self> {
        &ctx.caches.machines
    }

    fn lane(&self, ctx: &Context) -> Option<String> {
        Record::of(self).ok().flatten().map_or_else(|| ctx.cluster_secret(self), |record| record.secret)
    }

    async fn reconcile(self: Arc<Self>, ctx: &Context, memory: &mut Memory) -> Next {
        let mut seen = Observation::new(ctx.selects(&*self), self);
        let outcome = converge(&mut seen, ctx, memory).await.unwrap_or_else(Outcome::Report);
        let conditions = seen.machine.status.as_ref().and_then(|status| status.conditions.as_ref());
        ctx.finish(&ctx.caches.machines, &seen.machine, conditions, status::derive(&seen, &outcome), &outcome).await
    }
}

/// The plan either names the next step, or asks for a fact that it needs. So nothing is read that it does not
/// need: a paused machine, for one, causes no call to the cloud.
async fn converge(seen: &mut Observation, ctx: &Context, memory: &mut Memory) -> Result<Outcome, Report> {
    for _ in 0..MAX_STEPS {
        match plan::plan(seen).map_err(|need| *need) {
            Err(need) => observe::observe(need, seen, ctx, memory).await?,
            Ok(step) => {
                if let Some(outcome) = act::act(step, seen, ctx).await? {
                    return Ok(outcome);
                }
            }
        }
    }
    Err(Reason::CloudRefused.because("The cloud accepts a change to the instance, but does not apply it."))
}
