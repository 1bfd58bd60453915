//! The only way to the cloud: each call gets the account's rate limit, a deadline and metrics.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, timeout};

use super::Account;
use crate::api::AcmeMachineSpec;
use crate::cloud::*;
use crate::controller::{Context, Memory};

/// Long enough to serve a burst of launches, short enough to notice a revoked token.
const IDENTITY_LIFE: Duration = Duration::from_secs(5);
const LIST_INSTANCES: &str = "list_instances";

pub struct Session<'a> {
    pub(super) cloud: Box<dyn Cloud>,
    pub(super) credentials: Credentials,
    pub(super) account: Arc<Account>,
    pub(super) ctx: &'a Context,
}

impl Session<'_> {
    pub async fn identity(&self) -> Result<Identity> {
        let mut known = self.account.identity.lock().await;
        if let Some((credentials, at, identity)) = &*known
            && *credentials == self.credentials
            && at.elapsed() < IDENTITY_LIFE
        {
            return Ok(identity.clone());
        }
        let identity = self.call("identity", self.cloud.identity()).await?;
        *self.ctx.accounts.consistency_window.lock() = identity.consistency_window;
        *known = Some((self.credentials.clone(), Instant::now(), identity.clone()));
        Ok(identity)
    }

    /// Whether "not found", from a read that began at `read_at`, means gone. It does once a create that was on
    /// its way when we first missed the resource would have landed, and reads would show it.
    pub async fn absence_is_final(&self, memory: &mut Memory, read_at: Instant) -> Result<bool> {
        let since = *memory.absent_since.get_or_insert_with(Instant::now);
        let landed = since + self.ctx.flags.cloud_timeout;
        Ok(read_at >= landed && read_at >= landed + self.identity().await?.consistency_window)
    }

    pub async fn zones(&self) -> Result<Vec<String>> {
        self.call("zones", self.cloud.zones()).await
    }

    pub async fn capacity(&self, spec: &AcmeMachineSpec) -> Result<Capacity> {
        self.call("capacity", self.cloud.capacity(spec)).await
    }

    /// The instance as last seen, unless it was on its way to another state.
    pub fn settled_instance(&self, id: &str) -> Option<Instance> {
        let inventory = self.account.inventory.lock();
        inventory
            .instances
            .get(id)
            .filter(|known| !matches!(known.state, State::Pending | State::Terminating))
            .cloned()
    }

    pub async fn instance(&self, id: &str) -> Result<Option<Instance>> {
        Ok(self
            .call("get_instance", self.cloud.instance(id))
            .await?
            .map(|found| self.learn_instance(found)))
    }

    pub async fn instances(&self, filter: Filter<'_>) -> Result<Vec<Instance>> {
        self.call("find_instances", self.cloud.instances(filter))
            .await
    }

    pub async fn launch(&self, launch: &Launch<'_>) -> Result<Instance> {
        Ok(self.learn_instance(self.call("launch", self.cloud.launch(launch)).await?))
    }

    pub async fn update(&self, instance: &Instance, spec: &AcmeMachineSpec) -> Result<Instance> {
        Ok(self.learn_instance(
            self.call("update", self.cloud.update(instance, spec))
                .await?,
        ))
    }

    pub async fn terminate(&self, id: &str) -> Result<State> {
        self.account.inventory.lock().instances.forget(id);
        self.call("terminate", self.cloud.terminate(id)).await
    }

    /// Those of the account's balancers that pass the test, as last seen. `None` if they have not been listed.
    pub fn known_balancers(&self, test: impl Fn(&Balancer) -> bool) -> Option<Vec<Balancer>> {
        let inventory = self.account.inventory.lock();
        let known: Vec<_> = inventory
            .balancers
            .values()
            .filter(|known| test(known))
            .cloned()
            .collect();
        (inventory.listed || !known.is_empty()).then_some(known)
    }

    pub async fn balancers(&self, filter: Filter<'_>) -> Result<Vec<Balancer>> {
        self.call("find_balancers", self.cloud.balancers(filter))
            .await
    }

    pub async fn create_balancer(&self, mark: &Mark, port: Option<u16>) -> Result<Balancer> {
        Ok(self.learn_balancer(
            self.call("create_balancer", self.cloud.create_balancer(mark, port))
                .await?,
        ))
    }

    pub async fn delete_balancer(&self, id: &str) -> Result<Balancer> {
        Ok(self.learn_balancer(
            self.call("delete_balancer", self.cloud.delete_balancer(id))
                .await?,
        ))
    }

    pub async fn register(&self, balancer: &str, instance: &str) -> Result<Balancer> {
        Ok(self.learn_balancer(
            self.call("register", self.cloud.register(balancer, instance))
                .await?,
        ))
    }

    pub async fn deregister(&self, balancer: &str, instance: &str) -> Result<Balancer> {
        Ok(self.learn_balancer(
            self.call("deregister", self.cloud.deregister(balancer, instance))
                .await?,
        ))
    }

    /// Lists the account, and keeps the result.
    pub(super) async fn refresh(&self, filter: Filter<'_>) -> Result<()> {
        let as_of = Instant::now().checked_sub(*self.ctx.accounts.consistency_window.lock());
        let instances = self
            .call(LIST_INSTANCES, self.cloud.instances(filter))
            .await?;
        let balancers = self
            .call("list_balancers", self.cloud.balancers(filter))
            .await?;
        self.account
            .inventory
            .lock()
            .replace(instances, balancers, as_of);
        Ok(())
    }

    fn learn_instance(&self, instance: Instance) -> Instance {
        self.account
            .inventory
            .lock()
            .instances
            .learn(&instance.id, &instance);
        instance
    }

    fn learn_balancer(&self, balancer: Balancer) -> Balancer {
        self.account
            .inventory
            .lock()
            .balancers
            .learn(&balancer.id, &balancer);
        balancer
    }

    async fn call<T>(
        &self,
        operation: &'static str,
        call: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.account.throttle.admit().await?;
        // The whole fleet takes many pages.
        let deadline =
            self.ctx.flags.cloud_timeout * if operation == LIST_INSTANCES { 10 } else { 1 };
        let (started, late) = (Instant::now(), |_| {
            Err(Error::new(ErrorKind::Unavailable, "no answer in time"))
        });
        let result = timeout(deadline, call).await.unwrap_or_else(late);
        self.ctx.metrics.called(
            operation,
            result.as_ref().err().map(|error| error.kind),
            started.elapsed(),
        );
        if let Err(error) = &result {
            tracing::debug!(
                operation,
                request_id = error.request_id,
                "a call to the cloud failed: {error}"
            );
            let asked = error
                .retry_after
                .or((error.kind == ErrorKind::Throttled).then_some(Duration::from_secs(1)));
            asked
                .into_iter()
                .for_each(|wait| self.account.throttle.hold_back(wait));
        }
        result
    }
}
