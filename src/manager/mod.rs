//! The manager's life: check, sync, lead, reconcile, stop.

mod flags;
mod leader;
mod metrics;
mod preflight;
mod servers;
mod watches;

use std::{sync::Arc, time::Duration};

pub use flags::Flags;
use k8s_openapi::api::core::v1::Secret;
pub use metrics::Metrics;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{sleep, timeout};

use self::leader::Leader;
use crate::account::{Accounts, poll};
use crate::api::{AcmeCluster, AcmeMachine, AcmeMachineTemplate};
use crate::cloud::{Connector, Credentials};
use crate::controller::{Context, Queue, Stored};

/// How long a stop waits for reconciles. Cutting one short is safe, as a crash is.
const GRACE: Duration = Duration::from_secs(5);
/// How long reconciles wait for the first list of the cloud, which spares each machine a call of its own.
const FIRST_LIST: Duration = Duration::from_secs(3);

pub async fn run(flags: Flags) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    flags.check()?;
    flags
        .cloud_token_file
        .as_deref()
        .map(Credentials::from_file)
        .transpose()?;
    let connector = Connector::new(&flags.cloud_endpoint, flags.cloud_timeout)?;
    let client = preflight::connect(&flags).await?;

    let connect = Box::new(move |credentials: &_, account: Option<&str>| {
        connector.connect(credentials, account)
    });
    let ctx = Arc::new(Context::new(flags, client.clone(), Accounts::new(connect)));
    servers::start(&ctx, &client).await?;
    tokio::spawn(watches::run(ctx.clone(), client.clone()));

    let leader = ctx
        .flags
        .leader_elect
        .then(|| Leader::new(client, &ctx.flags));
    let work = async {
        // Before this, an object that is missing from a cache would pass for absent.
        watches::synced(&ctx).await;
        match &leader {
            Some(leader) => leader.lead(reconcile(&ctx)).await,
            None => reconcile(&ctx).await,
        }
    };
    tokio::select! {
        failed = work => return failed,
        _ = terminate.recv() => (),
        _ = interrupt.recv() => (),
    }

    tracing::info!("stopping");
    // With a reconcile still running, the Lease must run out by itself.
    if let (Ok(_stopped), Some(leader)) = (timeout(GRACE, ctx.working.write()).await, &leader) {
        leader.release().await;
    }
    Ok(())
}

/// Runs for ever.
async fn reconcile(ctx: &Arc<Context>) -> anyhow::Result<()> {
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "reconciling");
    let poll = || tokio::spawn(poll(ctx.clone()));
    let _ = timeout(FIRST_LIST, poll()).await;
    let polls = async {
        loop {
            sleep(ctx.flags.sync_period).await;
            poll();
        }
    };
    let (clusters, machines) = (
        Queue::run::<Stored<AcmeCluster>>(ctx),
        Queue::run::<Stored<AcmeMachine>>(ctx),
    );
    let (templates, secrets) = (
        Queue::run::<Stored<AcmeMachineTemplate>>(ctx),
        Queue::run::<Secret>(ctx),
    );
    tokio::join!(polls, clusters, machines, templates, secrets).0
}
