//! Leader election on a Lease.
//!
//! A Lease does not fence: a leader that is frozen and wakes may still have a call on its way.
//! So creates are idempotent all the same.

use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use tokio::time::{Instant, sleep_until, timeout};

use super::Flags;
use crate::Names;
use crate::store::{ApiServer, Error, requests};

pub struct Leader {
    /// Its own, so that the Lease never waits behind the reconciles' requests.
    api: Arc<ApiServer>,
    namespace: String,
    name: String,
    identity: String,
    lease_duration: Duration,
    renew_deadline: Duration,
    retry_period: Duration,
}

/// Another manager's Lease, and when it runs out if it stays as it is.
///
/// Only our own clock counts, since clocks differ between hosts.
struct Rival {
    spec: LeaseSpec,
    expires: Instant,
}

impl Leader {
    pub fn new(api: Arc<ApiServer>, names: &Names, flags: &Flags) -> Self {
        let mut name = names.manager.to_owned();
        if let Some(namespace) = flags.namespace() {
            name += &format!(".ns-{namespace}");
        }
        // A label's value may hold characters that a name may not, so it goes in as hex.
        if let Some(filter) = flags.watch_filter() {
            name += ".filter-";
            name.extend(filter.bytes().map(|byte| format!("{byte:x}")));
        }
        let host = std::env::var("HOSTNAME").unwrap_or(names.manager.into());
        Self {
            api,
            namespace: flags.own_namespace(names).into(),
            name,
            identity: format!("{host}_{}", uuid::Uuid::new_v4()),
            lease_duration: flags.lease_duration,
            renew_deadline: flags.renew_deadline,
            retry_period: flags.retry_period,
        }
    }

    /// Waits for the Lease, and then does the work for as long as the Lease can be renewed.
    pub async fn lead(&self, work: impl Future<Output = anyhow::Error>) -> anyhow::Error {
        tracing::info!(lease = self.name, "waiting to lead");
        let acquired = self.acquire().await;
        tracing::info!(lease = self.name, identity = self.identity, "leading");
        tokio::select! {
            biased;
            () = self.renew_until_lost(acquired) => {
                anyhow!("lost the Lease {}; exiting, since another manager may lead now", self.name)
            }
            failed = work => failed,
        }
    }

    /// Lets the next manager lead at once. If this fails, the Lease runs out instead.
    pub async fn release(&self) {
        let release = async {
            let mut lease = self.read().await.ok()??;
            let holder = &mut lease.spec.as_mut()?.holder_identity;
            holder.take_if(|holder| *holder == self.identity)?;
            self.write(&lease).await.ok()
        };
        let _released = timeout(self.retry_period, release).await;
    }

    /// Gives the time at which the winning attempt began.
    async fn acquire(&self) -> Instant {
        let mut rival = None;
        loop {
            let began = Instant::now();
            match timeout(self.renew_deadline, self.try_take(&mut rival)).await {
                Ok(Ok(true)) => return began,
                Ok(Ok(false)) => {}
                Ok(Err(error)) => tracing::warn!("cannot take the Lease: {error}"),
                Err(_) => tracing::warn!("cannot take the Lease: no answer in time"),
            }
            let next_try = began + self.retry_period;
            match &rival {
                Some(Rival { expires, .. }) if *expires > began => {
                    sleep_until(next_try.min(*expires)).await;
                }
                _ => sleep_until(next_try).await,
            }
        }
    }

    /// Begins an attempt each retry period, without waiting for the last: that one may hang. They
    /// cannot harm each other, since each write carries the version that its attempt read.
    async fn renew_until_lost(&self, mut renewed: Instant) {
        let mut attempts = FuturesUnordered::new();
        let mut next_try = renewed + self.retry_period;
        loop {
            tokio::select! {
                // The deadline comes first: a process that was frozen wakes up long past it.
                biased;
                () = sleep_until(renewed + self.renew_deadline) => return,
                Some((began, result)) = attempts.next() => match result {
                    // A rival counts from when it saw the write, which was after the attempt began.
                    Ok(true) => renewed = renewed.max(began),
                    Ok(false) => return,
                    Err(error) => tracing::warn!("cannot renew the Lease: {error}"),
                },
                () = sleep_until(next_try) => {
                    let began = Instant::now();
                    next_try = began + self.retry_period;
                    attempts.push(async move { (began, self.try_take(&mut None).await) });
                }
            }
        }
    }

    /// Takes or renews the Lease. False if another manager holds it.
    async fn try_take(&self, rival: &mut Option<Rival>) -> Result<bool, Error> {
        let mut lease = self.read().await?.unwrap_or_else(|| Lease {
            metadata: ObjectMeta {
                name: Some(self.name.clone()),
                ..ObjectMeta::default()
            },
            spec: None,
        });
        let old = lease.spec.take().unwrap_or_default();
        let holder = old.holder_identity.as_deref().unwrap_or_default();
        let is_ours = holder == self.identity;
        if !is_ours && !holder.is_empty() && !has_run_out(&old, rival) {
            return Ok(false);
        }

        let now = MicroTime(Timestamp::now());
        let transitions = match old.lease_transitions {
            None => 0,
            Some(count) if is_ours => count,
            Some(count) => count.saturating_add(1),
        };
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(self.lease_duration.as_secs_f64().ceil() as i32),
            acquire_time: if is_ours {
                old.acquire_time
            } else {
                Some(now.clone())
            },
            renew_time: Some(now),
            lease_transitions: Some(transitions),
            ..LeaseSpec::default()
        });
        self.write(&lease).await?;
        Ok(true)
    }

    async fn read(&self) -> Result<Option<Lease>, Error> {
        let request =
            requests::<Lease>(Some(&self.namespace)).get(&self.name, &Default::default())?;
        match self.api.request(request).await {
            Ok(lease) => Ok(Some(lease)),
            Err(Error::NotFound) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Fails if the Lease has been written since it was read.
    async fn write(&self, lease: &Lease) -> Result<(), Error> {
        let requests = requests::<Lease>(Some(&self.namespace));
        let body = serde_json::to_vec(lease)?;
        let request = match lease.metadata.resource_version {
            Some(_) => requests.replace(&self.name, &Default::default(), body)?,
            None => requests.create(&Default::default(), body)?,
        };
        match self.api.send(request).await {
            Ok(_) => Ok(()),
            Err(Error::NotFound) => Err(Error::Failed(format!(
                "it is gone, or the namespace {} does not exist; check --leader-elect-namespace",
                self.namespace
            ))),
            Err(error) => Err(error),
        }
    }
}

/// True once we have seen the same Lease for its whole duration.
fn has_run_out(spec: &LeaseSpec, rival: &mut Option<Rival>) -> bool {
    rival.take_if(|rival| rival.spec != *spec);
    let seconds = spec.lease_duration_seconds.unwrap_or(0).unsigned_abs();
    let rival = rival.get_or_insert_with(|| Rival {
        spec: spec.clone(),
        expires: Instant::now() + Duration::from_secs(seconds.into()),
    });
    rival.expires <= Instant::now()
}
