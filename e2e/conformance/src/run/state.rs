//! What all scenarios of a run share.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
    rc::Rc,
    time::Duration,
};

use anyhow::{Context, Result};
use capi_testbed::Objects;
use serde_json::Value;
use tokio::sync::Semaphore;

use super::{
    cloud::Inventory,
    control::Control,
    delay::Delays,
    kinds::InfraKind,
    manager::Own,
    secrets::{MIN_CREDENTIAL_BYTES, Secret},
    step::{Step, Stop},
};
use crate::{
    config::{Config, Key},
    report::Finding,
    rules::Selection,
};

const REPAIRS: usize = 3;
/// For one request to the API server.
const CALL_TIMEOUT: Duration = Duration::from_secs(90);

pub struct Run {
    pub config: Rc<Config>,
    pub selection: Selection,
    pub control: Rc<Control>,
    pub id: String,
    pub objects: Objects,
    pub infra_cluster: InfraKind,
    pub infra_machine: InfraKind,
    pub infra_pool: Option<InfraKind>,
    /// The instances.
    pub cloud: Option<Inventory>,
    pub resources: Option<Inventory>,
    pub bootstrap_data: String,
    /// The part of the bootstrap data that nothing else holds.
    pub bootstrap_marker: String,
    pub secrets: Vec<Secret>,
    /// A permit for each machine that may be alive.
    pub budget: Semaphore,
    pub cap: u32,
    /// Permits that will never come back.
    pub lost: Cell<u32>,
    /// Instances that a clean-up has already judged.
    pub accounted: RefCell<BTreeSet<String>>,
    /// Instances that have outlived their machine by a whole `timeouts.delete`, so that no one waits for them again.
    pub overdue: RefCell<BTreeSet<String>>,
    pub findings: RefCell<Vec<Finding>>,
    pub delays: Delays,
    /// Absent with `--kubeconfig`.
    pub own: Option<Rc<Own>>,
}

impl Run {
    pub fn go_on(&self) -> Step {
        if self.control.cancel.is_cancelled() {
            Err(Stop::Cancelled)
        } else {
            Ok(())
        }
    }

    /// Skips the rest of a scenario if the config lacks a command.
    pub fn need(&self, key: Key) -> Step {
        match self.config.commands(key) {
            Some(_) => Ok(()),
            None => Err(Stop::Skip(key.missing())),
        }
    }

    pub async fn unless_cancelled<T>(&self, wait: impl Future<Output = T>) -> Step<T> {
        self.control
            .cancel
            .run_until_cancelled(wait)
            .await
            .ok_or(Stop::Cancelled)
    }

    pub async fn call<T>(&self, request: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::time::timeout(CALL_TIMEOUT, request)
            .await
            .context("the API server does not answer")?
    }

    pub async fn measure_delay(&self) {
        let version = async || Ok(self.objects.client().apiserver_version().await?);
        // Whoever needs the API server reports that it is gone.
        let trip = async || drop(self.call(version()).await);
        self.delays.measure(trip).await;
    }

    pub fn is_infra(&self, object: &Value) -> bool {
        self.has_instances(object) || self.infra_cluster.is(object)
    }

    /// Whether it is an InfraMachine or an InfraMachinePool.
    pub fn has_instances(&self, object: &Value) -> bool {
        self.infra_machine.is(object) || self.is_pool(object)
    }

    /// The kind of one of the provider's objects.
    pub fn kind_of(&self, infra: &Value) -> &InfraKind {
        match &self.infra_pool {
            Some(pools) if pools.is(infra) => pools,
            _ if self.infra_machine.is(infra) => &self.infra_machine,
            _ => &self.infra_cluster,
        }
    }

    /// Which secret is in the text.
    pub fn secret_in(&self, text: &str) -> Option<&str> {
        self.secrets
            .iter()
            .find(|secret| secret.is_telling && secret.is_in(text))
            .map(|secret| secret.what.as_str())
    }

    /// Why the text cannot be cleared: it holds a credential that is so short that it may be there by chance.
    pub fn doubt_about(&self, text: &str) -> Option<String> {
        let secret = self.secrets.iter().find(|secret| secret.is_in(text))?;
        Some(format!(
            "it holds {}, perhaps by chance; give that at least {MIN_CREDENTIAL_BYTES} characters",
            secret.what
        ))
    }

    pub fn bootstrap_data_in(&self, text: &str) -> Option<&str> {
        self.secrets
            .first()
            .filter(|secret| secret.is_telling && secret.is_in(text))
            .map(|secret| secret.what.as_str())
    }

    /// Ends the run when a process ends by itself, and starts that process again so that the clean-up can work.
    /// Returns only when that is hopeless.
    pub async fn heed_crashes(&self) {
        let Some(own) = &self.own else {
            return std::future::pending().await;
        };
        for _ in 0..REPAIRS + own.launched.helpers.len() {
            let trouble = own.trouble(self.go_on().is_ok()).await;
            self.control.fail(trouble.error);
            self.control.cancel.cancel();
            if own.repair(&trouble.part, &self.config).await.is_err() {
                break;
            }
        }
    }
}

pub fn random_id() -> String {
    const LETTERS: &[u8] = b"bcdfghjklmnpqrstvwxz";
    (0..5)
        .map(|_| char::from(LETTERS[rand::random_range(..LETTERS.len())]))
        .collect()
}
