//! Does one step, and updates the observation with what came of it.

use serde_json::json;

use super::observe::Observation;
use super::plan::Step;
use crate::cloud::{Instance, Launch};
use crate::controller::{Context, Object, Record, Report, report};

pub async fn act(step: Step, seen: &mut Observation, ctx: &Context) -> Result<(), Report> {
    let machine = &*seen.machine.clone();
    match step {
        Step::AddFinalizer => {
            seen.machine = ctx.patch(machine, machine.finalizer_patch(true)).await?
        }
        Step::RemoveFinalizer => {
            seen.machine = ctx.patch(machine, machine.finalizer_patch(false)).await?
        }
        Step::SetProviderId(id) => {
            seen.machine = ctx
                .patch(machine, json!({"spec": {"providerID": id}}))
                .await?
        }
        Step::WriteRecord(account) => {
            let record = Record::new(
                account,
                seen.infra_cluster().and_then(|cluster| cluster.secret()),
            );
            seen.machine = ctx.patch(machine, record.patch(machine)).await?;
            // The write proved our copy current, and a new token has made nothing.
            (seen.fresh, seen.launched) = (Ok(()), Ok(None));
        }
        Step::Launch(record) => {
            let instance = launch(seen, ctx, &record).await?;
            tracing::info!(instance = instance.id, "launched");
            (seen.launched, seen.named) = (Ok(Some(instance.clone())), Ok(Some(instance)));
        }
        Step::Register(balancer, instance) => {
            let changed = seen
                .connect(ctx)
                .await?
                .register(&balancer, &instance)
                .await?;
            seen.balancers
                .iter_mut()
                .flatten()
                .filter(|it| it.id == balancer)
                .for_each(|it| *it = changed.clone());
        }
        Step::Deregister(balancer, instance) => {
            seen.connect(ctx)
                .await?
                .deregister(&balancer, &instance)
                .await?;
            seen.balancers
                .iter_mut()
                .for_each(|balancers| balancers.retain(|it| it.id != balancer));
        }
        Step::Update(old) => {
            seen.named = Ok(Some(
                seen.connect(ctx).await?.update(&old, &machine.spec).await?,
            ))
        }
        Step::Terminate(id) => {
            let state = seen.connect(ctx).await?.terminate(&id).await?;
            tracing::info!(instance = id, "terminated");
            let found = [&mut seen.named, &mut seen.launched]
                .into_iter()
                .flatten()
                .flatten();
            found
                .filter(|it| it.id == id)
                .for_each(|it| it.state = state.clone());
        }
    }
    Ok(())
}

async fn launch(seen: &Observation, ctx: &Context, record: &Record) -> Result<Instance, Report> {
    let (Some(owner), Ok(bootstrap_data)) = (seen.owner(), &seen.bootstrap_data) else {
        report!(
            Stale,
            "the plan launches only with an owner and bootstrap data"
        );
    };
    let launch = Launch {
        mark: record.mark(&*seen.machine, seen.cluster_name().unwrap_or_default()),
        spec: &seen.machine.spec,
        zone: owner
            .spec
            .failure_domain
            .as_deref()
            .filter(|zone| !zone.is_empty()),
        kubernetes_version: owner.spec.version.as_deref(),
        bootstrap_data,
    };
    Ok(seen.connect(ctx).await?.launch(&launch).await?)
}
