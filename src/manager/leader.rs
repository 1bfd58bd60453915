//! Leader election on a Lease. A Lease does not fence, so creates are idempotent all the same.

use std::time::Duration;

use anyhow::bail;
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use kube::{Api, Client};
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use super::Flags;
use crate::api::MANAGER;

pub struct Leader<'a> {
    api: Api<Lease>,
    name: String,
    identity: String,
    flags: &'a Flags,
}

/// Another's Lease, and when it runs out if it stays so. Only our own clock counts: clocks differ between hosts.
type Watched = Option<(LeaseSpec, Instant)>;

impl<'a> Leader<'a> {
    pub fn new(client: Client, flags: &'a Flags) -> Self {
        // Each shard has its own leader. A label's value may hold characters that a name may not, so it goes in hex.
        let mut name = MANAGER.to_owned();
        name.extend(
            flags
                .namespace()
                .map(|namespace| format!(".ns-{namespace}")),
        );
        let hex = |text: &str| {
            text.bytes()
                .map(|byte| format!("{byte:x}"))
                .collect::<String>()
        };
        name.extend(
            flags
                .watch_filter()
                .map(|filter| format!(".filter-{}", hex(filter))),
        );
        let identity = format!(
            "{}_{}",
            std::env::var("HOSTNAME").unwrap_or(MANAGER.into()),
            uuid::Uuid::new_v4()
        );
        Self {
            api: Api::namespaced(client, &flags.leader_elect_namespace),
            name,
            identity,
            flags,
        }
    }

    /// Waits for the Lease, then does the work for as long as it can be renewed.
    pub async fn lead(&self, work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
        tracing::info!(lease = self.name, "waiting to lead");
        let acquired = self.acquire().await;
        tracing::info!(lease = self.name, identity = self.identity, "leading");
        tokio::select! {
            biased;
            lost = self.renew(acquired) => lost,
            done = work => done,
        }
    }

    async fn acquire(&self) -> Instant {
        let mut watched = None;
        loop {
            let started = Instant::now();
            match timeout(self.flags.renew_deadline, self.try_take(&mut watched)).await {
                Ok(Ok(true)) => return started,
                Ok(Err(error)) => tracing::warn!("cannot take the Lease: {error}"),
                _ => (),
            }
            let expiry = watched
                .as_ref()
                .map(|(_, expiry)| *expiry)
                .filter(|expiry| *expiry > started);
            sleep_until(
                expiry
                    .into_iter()
                    .fold(started + self.flags.retry_period, Instant::min),
            )
            .await;
        }
    }

    async fn renew(&self, mut renewed: Instant) -> anyhow::Result<()> {
        loop {
            let deadline = renewed + self.flags.renew_deadline;
            let attempt = async {
                sleep(self.flags.retry_period).await;
                let started = Instant::now();
                // A process that was frozen wakes up here, long past its deadline.
                (
                    started,
                    if started < deadline {
                        self.try_take(&mut None).await
                    } else {
                        Ok(false)
                    },
                )
            };
            match timeout_at(deadline, attempt).await {
                Ok((started, Ok(true))) => renewed = started,
                Ok((_, Err(error))) => tracing::warn!("cannot renew the Lease: {error}"),
                _ => bail!(
                    "lost the Lease {}; exiting, since another manager may lead now",
                    self.name
                ),
            }
        }
    }

    /// Takes or renews the Lease. False if another holds it. The write carries the resourceVersion that was read.
    async fn try_take(&self, watched: &mut Watched) -> kube::Result<bool> {
        let lease = self.api.get_opt(&self.name).await?;
        let old = lease
            .as_ref()
            .and_then(|lease| lease.spec.clone())
            .unwrap_or_default();
        let is_ours = old.holder_identity.as_ref() == Some(&self.identity);
        if !is_ours
            && old
                .holder_identity
                .as_ref()
                .is_some_and(|holder| !holder.is_empty())
        {
            let duration = Duration::from_secs(
                old.lease_duration_seconds
                    .unwrap_or(0)
                    .unsigned_abs()
                    .into(),
            );
            watched.take_if(|(seen, _)| *seen != old);
            if watched
                .get_or_insert((old.clone(), Instant::now() + duration))
                .1
                > Instant::now()
            {
                return Ok(false);
            }
        }
        let now = Some(MicroTime(Timestamp::now()));
        let spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(self.flags.lease_duration.as_secs_f64().ceil() as i32),
            acquire_time: if is_ours {
                old.acquire_time
            } else {
                now.clone()
            },
            renew_time: now,
            lease_transitions: Some(
                old.lease_transitions
                    .map_or(0, |count| count.saturating_add((!is_ours).into())),
            ),
            ..LeaseSpec::default()
        });
        let metadata = ObjectMeta {
            name: Some(self.name.clone()),
            ..ObjectMeta::default()
        };
        match lease {
            Some(lease) => {
                self.api
                    .replace(&self.name, &Default::default(), &Lease { spec, ..lease })
                    .await?
            }
            None => {
                self.api
                    .create(&Default::default(), &Lease { spec, metadata })
                    .await?
            }
        };
        Ok(true)
    }

    /// Lets the next manager lead at once. If this fails, the Lease runs out instead.
    pub async fn release(&self) {
        let release = async {
            let mut lease = self.api.get(&self.name).await.ok()?;
            lease
                .spec
                .as_mut()?
                .holder_identity
                .take_if(|holder| *holder == self.identity)?;
            self.api
                .replace(&self.name, &Default::default(), &lease)
                .await
                .ok()
        };
        let _ = timeout(self.flags.retry_period, release).await;
    }
}
