//! Does one step, and updates the observation with what came of it.

use serde_json::{Value, json};

use super::observe::Observation;
use super::plan::Step;
use crate::cloud::{Instance, Launch};
use crate::controller::{Context, Object, Outcome, Reason, Record, Report};

/// Returns an outcome if the reconcile ends here.
pub async fn act(step: Step, seen: &mut Observation, ctx: &Context) -> Result<Option<Outcome>, Report> {
    let machine = seen.machine.clone();
    match step {
        Step::Finish(outcome) => return Ok(Some(outcome)),
        Step::AddFinalizer => {
            patch(seen, ctx, json!({"metadata": {"finalizers": machine.finalizers_with_ours(true)}})).await?;
        }
        Step::WriteRecord { account } => {
            let record = Record::new(account, seen.infra_cluster().and_then(|cluster| cluster.secret()));
            patch(seen, ctx, record.patch(&*machine)).await?;
            // The write proved our copy current, and a new token has made nothing.
            (seen.fresh, seen.launched) = (Ok(()), Ok(None));
        }
        Step::Launch(record) => {
            let instance = launch(seen, ctx, &record).await?;
            tracing::info!(instance = instance.id, "launched");
            (seen.launched, seen.named) = (Ok(Some(instance.clone())), Ok(Some(instance)));
        }
        Step::SetProviderId(id) => patch(seen, ctx, json!({"spec": {"providerID": id}})).await?,
        Step::Register { balancer, instance } => {
            let changed = seen.connect(ctx).await?.register(&balancer, &instance).await?;
            seen.balancers.iter_mut().flatten().filter(|it| it.id == balancer).for_each(|it| *it = changed.clone());
        }
        Step::Update(instance) => {
            seen.named = Ok(Some(seen.connect(ctx).await?.update(&instance, &machine.spec).await?))
        }
        Step::Deregister { balancer, instance } => {
            seen.connect(ctx).await?.deregister(&balancer, &instance).await?;
            seen.balancers.iter_mut().for_each(|balancers| balancers.retain(|it| it.id != balancer));
        }
        Step::Terminate(id) => {
            let state = seen.connect(ctx).await?.terminate(&id).await?;
            tracing::info!(instance = id, "terminated");
            let found = [&mut seen.named, &mut seen.launched].into_iter().flatten().flatten();
            found.filter(|it| it.id == id).for_each(|it| it.state = state.clone());
        }
        Step::RemoveFinalizer => {
            patch(seen, ctx, json!({"metadata": {"finalizers": machine.finalizers_with_ours(false)}})).await?;
            return Ok(Some(Outcome::Ignored));
        }
    }
    Ok(None)
}

async fn launch(seen: &Observation, ctx: &Context, record: &Record) -> Result<Instance, Report> {
    let (Some(owner), Some(cluster), Ok(Ok(bootstrap_data))) =
        (seen.owner(), seen.cluster_name(), &seen.bootstrap_data)
    else {
        return Err(Reason::Stale.because("the plan launches only with an owner and bootstrap data"));
    };
    let launch = Launch {
        mark: record.mark(&*seen.machine, cluster),
        spec: &seen.machine.spec,
        zone: owner.spec.failure_domain.as_deref().filter(|zone| !zone.is_empty()),
        kubernetes_version: owner.spec.version.as_deref(),
        bootstrap_data,
    };
    Ok(seen.connect(ctx).await?.launch(&launch).await?)
}

async fn patch(seen: &mut Observation, ctx: &Context, patch: Value) -> Result<(), Report> {
    seen.machine = ctx.api.patch(&ctx.caches.machines, &seen.machine, patch).await?;
    Ok(())
}
