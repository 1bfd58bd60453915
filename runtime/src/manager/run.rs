//! Starts what has been registered, and supervises it.
//!
//! Every long-lived task is meant to run for ever. If one ends or panics, the manager exits, since
//! without it the manager would look healthy and be blind.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures::FutureExt;
use k8s_openapi::api::core::v1::Secret;
use kube::Resource;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::{JoinError, JoinSet};
use tokio::time::{sleep, timeout};

use super::leader::Leader;
use super::reviews::Reviews;
use super::{Manager, api_server, conversion, preflight, servers};
use crate::account::{Platform, Poller, SecretKeeper, Users};
use crate::store::ApiServer;

/// How long a stop waits for reconciles. Cutting one short is safe, as a crash is.
const GRACE: Duration = Duration::from_secs(5);
/// How long reconciles wait for the first list of the cloud, which spares each object a call.
const FIRST_LIST: Duration = Duration::from_secs(3);

/// Dropping it ends its tasks.
type Tasks = JoinSet<Result<(), JoinError>>;

impl<P: Platform> Manager<P> {
    /// Runs until SIGTERM or SIGINT, and then lets the reconciles under way finish.
    ///
    /// It fails if a kind is not served, the Lease is lost, or one of its own tasks panics.
    pub async fn run(mut self) -> Result<()> {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let leader = match self.flags.leader_elect {
            true => Some(Leader::new(
                self.another_api_server()?,
                &self.shared.names,
                &self.flags,
            )),
            false => None,
        };
        let working = self.working.clone();

        // It stays alive while we stop, and with it the tasks and the renewal of the Lease.
        let mut work = Box::pin(self.start_and_supervise(leader.as_ref()));
        tokio::select! {
            Err(failed) = &mut work => return Err(failed),
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }

        tracing::info!("stopping");
        let stopped = tokio::select! {
            biased;
            stopped = timeout(GRACE, working.write()) => stopped,
            Err(failed) = &mut work => return Err(failed),
        };
        drop(work);
        // With a reconcile cut short, a call may be on its way: the Lease must run out by itself.
        if let (Ok(_), Some(leader)) = (&stopped, &leader) {
            leader.release().await;
        }
        Ok(())
    }

    /// Watches and reconciles, with no checks, servers, Lease or signals, until a task panics.
    /// Internal: it serves the simulation.
    #[doc(hidden)]
    pub async fn run_simulated(mut self) -> anyhow::Error {
        self.supervise(Tasks::new(), None).await
    }

    async fn start_and_supervise(&mut self, leader: Option<&Leader>) -> Result<Infallible> {
        let flags = &self.flags;
        let mut tasks = Tasks::new();
        if let Some(listener) = servers::bind("--health-addr", &flags.health_addr).await? {
            let routes = servers::health_routes(self.registry.sights.clone());
            tasks.spawn(for_ever(servers::serve(listener, routes, None)));
        }
        // It comes before the caches, which cannot list old objects without it. A standby serves it too.
        if !self.registry.converted.is_empty() {
            let crds = std::mem::take(&mut self.registry.converted);
            tasks.spawn(for_ever(conversion::serve(crds, flags).await?));
        }
        // The probes are served first, or the kubelet would end a manager that is told to wait here.
        preflight::check(
            &self.shared.api,
            &self.connection.url,
            &self.registry.required,
        )
        .await?;

        let diagnostics =
            servers::bind("--diagnostics-address", &flags.diagnostics_address).await?;
        if let Some(listener) = diagnostics {
            let (reviews, tls) = if flags.insecure_diagnostics {
                (None, None)
            } else {
                let reviews = Reviews::new(self.another_api_server()?);
                let tls = servers::self_signed(self.shared.names.manager, flags.tls_min_version)?;
                (Some(Arc::new(reviews)), Some(tls))
            };
            let routes = servers::metrics_routes(self.metrics.clone(), reviews);
            tasks.spawn(for_ever(servers::serve(listener, routes, tls)));
        }
        Err(self.supervise(tasks, leader).await)
    }

    async fn supervise(&mut self, mut tasks: Tasks, leader: Option<&Leader>) -> anyhow::Error {
        for watch in self.registry.watches.drain(..) {
            tasks.spawn(for_ever(watch));
        }
        let work = async {
            // Before this, an object that a cache lacks would pass for absent.
            for sight in self.registry.sights.clone() {
                sight.synced().await;
            }
            match leader {
                Some(leader) => leader.lead(self.reconcile_all()).await,
                None => self.reconcile_all().await,
            }
        };
        tokio::select! {
            biased;
            failed = first_panic(&mut tasks) => failed,
            failed = work => failed,
        }
    }

    async fn reconcile_all(&mut self) -> anyhow::Error {
        tracing::info!(version = self.shared.names.version, "reconciling");
        let users: Arc<[Arc<dyn Users>]> = self.registry.users.clone().into();
        let period = self.flags.sync_period;
        let namespace = self.shared.namespace.clone();
        let poller = Arc::new(Poller::new(
            self.accounts(),
            users.clone(),
            namespace,
            period,
        ));

        let mut tasks = Tasks::new();
        tasks.spawn(poller.clone().round(1).map(Ok));
        if let Ok(Some(Err(panic))) = timeout(FIRST_LIST, tasks.join_next()).await {
            return exit_after(panic);
        }

        for queue in self.registry.queues.drain(..) {
            tasks.spawn(queue.map(Err));
        }
        let keeper = Arc::new(SecretKeeper {
            secrets: self.secrets(),
            users,
        });
        let settings = self.queue_settings(&Secret::kind(&()));
        tasks.spawn(self.secrets.queue().clone().run(keeper, settings).map(Err));

        let mut round = 1;
        loop {
            tokio::select! {
                biased;
                failed = first_panic(&mut tasks) => return failed,
                () = sleep(period) => round += 1,
            }
            tasks.spawn(poller.clone().round(round).map(Ok));
        }
    }

    /// With connections and a Retry-After of its own, for requests that must not wait behind reconciles.
    fn another_api_server(&self) -> Result<Arc<ApiServer>> {
        Ok(Arc::new(api_server(
            &self.connection,
            None,
            &self.shared.jitter,
        )?))
    }
}

async fn for_ever(task: impl Future<Output = Infallible>) -> Result<(), JoinError> {
    match task.await {}
}

/// Waits until one of the tasks, or one of theirs, has panicked.
async fn first_panic(tasks: &mut Tasks) -> anyhow::Error {
    loop {
        match tasks.join_next().await {
            Some(Ok(Ok(()))) => {}
            Some(Ok(Err(panic)) | Err(panic)) => return exit_after(panic),
            None => std::future::pending().await,
        }
    }
}

fn exit_after(panic: JoinError) -> anyhow::Error {
    anyhow!("exiting, since the manager cannot work without this task: {panic}")
}
