//! The cloud, as the plans call it: each call of the adapter goes through the runtime, which adds
//! the rate limit, the deadline and metrics, and what it returns is remembered.
//!
//! What is remembered serves in two ways. An object at rest goes by the *known* resource, which may
//! be a period old. And after a step, the plan sees the *fresh* one that the step itself gave back,
//! though the cloud's reads may not show that yet.

mod clouds;
mod groups;

use capi_provider_runtime::account::{self, Access, Accounts, Inventory, Resource};
use capi_provider_runtime::launch::Lag;
use capi_provider_runtime::reconcile::Report;
use tokio::time::Instant;

pub use self::clouds::Clouds;
use crate::api::NetworkPart;
use crate::cloud::{
    Balancer, Capacity, Cloud, Created, Filter, Id, Instance, Launch, MachineSpec, Mark,
    NetworkChange, NewBalancer, Operation, Owned, Part, State, Zone,
};

type Result<T> = std::result::Result<T, Report>;

/// One object's way to the cloud.
pub struct Session<C: Cloud> {
    account: account::Session<Clouds<C>>,
    /// What the cloud has told us since then is fresh.
    since: Instant,
}

impl<C: Cloud> Session<C> {
    /// `since` is [`History::since`](capi_provider_runtime::reconcile::History::since).
    pub async fn open(
        accounts: &Accounts<Clouds<C>>,
        access: &Access,
        since: Instant,
    ) -> Result<Self> {
        let account = accounts.open(access).await?;
        Ok(Self { account, since })
    }

    /// The adapter. Give each of its calls to [`Session::call`].
    pub fn cloud(&self) -> &C {
        &self.account.client().cloud
    }

    /// Makes one call, within the account's limits. `operation` names it in metrics.
    pub async fn call<T>(
        &self,
        operation: &'static str,
        request: impl Future<Output = crate::cloud::Result<T>>,
    ) -> Result<T> {
        self.account.call(operation, request).await
    }

    fn inventory(&self) -> &Inventory {
        self.account.inventory()
    }

    fn remember<T: Resource + Clone>(&self, created: Created<T>) -> Created<T> {
        if let Created::Resource(resource) = &created {
            self.inventory().learn(resource.clone());
        }
        created
    }

    /// The resource with this id: the fresh one, or else what `read` gives.
    async fn get<T: Owned>(
        &self,
        id: &str,
        read: impl Future<Output = Result<Option<T>>>,
    ) -> Result<Option<T>> {
        if let Some(fresh) = self.inventory().get_since(self.since, id) {
            return Ok(Some(fresh));
        }
        let found = read.await?;
        match &found {
            Some(found) => self.inventory().learn(found.clone()),
            None => self.inventory().forget::<T>(id),
        }
        Ok(found)
    }

    /// The resources that pass the test. A fresh one that is live answers without the list.
    async fn find<T: Owned>(
        &self,
        test: impl Fn(&T) -> bool,
        list: impl Future<Output = Result<Vec<T>>>,
    ) -> Result<Vec<T>> {
        let mut found = self.inventory().filter_since(self.since, &test);
        if !found.iter().any(|it| it.state().is_live()) {
            add_missing(&mut found, list.await?.into_iter().filter(test));
        }
        Ok(found)
    }

    /// Those that we have made or changed so lately that a read may lack them.
    pub(crate) async fn recent<T: Owned>(&self, test: impl Fn(&T) -> bool) -> Result<Vec<T>> {
        let window = self.account.known_identity().await?.consistency_window;
        let since = Instant::now().checked_sub(window).unwrap_or(self.since);
        Ok(self.inventory().filter_since(since, test))
    }

    /// Those that pass the test, as last seen.
    pub(crate) fn known<T: Resource + Clone>(&self, test: impl Fn(&T) -> bool) -> Vec<T> {
        self.inventory().filter(test)
    }

    /// True if the periodic list has shown every resource of this type, and still works as far as we know.
    pub(crate) fn is_listed<T: Resource>(&self) -> bool {
        self.inventory().is_listed::<T>()
    }

    pub(crate) async fn lag(&self) -> Result<Lag> {
        self.account.lag().await
    }

    /// True if the cloud may answer a create with an operation.
    pub(crate) async fn has_operations(&self) -> Result<bool> {
        let identity = self.account.known_identity().await?;
        Ok(!identity.longest_operation.is_zero())
    }

    pub(crate) async fn operation(&self, id: &str) -> Result<Operation> {
        self.call("get_operation", self.cloud().operation(id)).await
    }

    pub(crate) async fn capacity(&self, spec: &MachineSpec<C>) -> Result<Capacity> {
        self.call("capacity", self.cloud().capacity(spec)).await
    }

    pub(crate) async fn zones(&self) -> Result<Vec<Zone>> {
        let zones = self.call("zones", self.cloud().zones()).await?;
        self.inventory().replace(zones.clone(), None);
        Ok(zones)
    }
}

/// Instances.
impl<C: Cloud> Session<C> {
    /// The instance as last seen, unless it was on its way to another state. Otherwise as it is now.
    pub(crate) async fn settled_instance(&self, id: &Id<Instance>) -> Result<Option<Instance>> {
        match self.inventory().get::<Instance>(id) {
            Some(known) if known.state.is_settled() => Ok(Some(known)),
            _ => self.instance(id).await,
        }
    }

    pub(crate) async fn instance(&self, id: &Id<Instance>) -> Result<Option<Instance>> {
        let read = async { self.call("get_instance", self.cloud().instance(id)).await };
        self.get(id, read).await
    }

    pub(crate) async fn instances(
        &self,
        filter: Filter<'_>,
        test: impl Fn(&Instance) -> bool,
    ) -> Result<Vec<Instance>> {
        let page = |page| self.cloud().instances(filter, page);
        self.find(test, self.account.list("find_instances", page))
            .await
    }

    pub(crate) async fn choose(&self, launch: &Launch<'_, C>) -> Result<String> {
        self.call("choose", self.cloud().choose(launch)).await
    }

    pub(crate) async fn launch(&self, launch: &Launch<'_, C>) -> Result<Created<Instance>> {
        // Whatever the call does, our copy is out of date.
        if let Some(unfinished) = launch.unfinished {
            self.inventory().forget::<Instance>(&unfinished.id);
        }
        Ok(self.remember(self.call("launch", self.cloud().launch(launch)).await?))
    }

    pub(crate) async fn update(
        &self,
        instance: &Instance,
        spec: &MachineSpec<C>,
    ) -> Result<Created<Instance>> {
        self.inventory().forget::<Instance>(&instance.id);
        Ok(self.remember(
            self.call("update", self.cloud().update(instance, spec))
                .await?,
        ))
    }

    pub(crate) async fn terminate(&self, instance: &Instance) -> Result<()> {
        self.inventory().forget::<Instance>(&instance.id);
        let state = self
            .call("terminate", self.cloud().terminate(&instance.id))
            .await?;
        self.remember_state(instance, state);
        Ok(())
    }

    fn remember_state(&self, instance: &Instance, state: State) {
        self.inventory().learn(Instance {
            state,
            ..instance.clone()
        });
    }

    pub(crate) async fn clean_up(&self, mark: &Mark) -> Result<()> {
        self.call("clean_up", self.cloud().clean_up(mark)).await
    }
}

/// Load balancers.
impl<C: Cloud> Session<C> {
    pub(crate) async fn balancers(
        &self,
        filter: Filter<'_>,
        test: impl Fn(&Balancer) -> bool,
    ) -> Result<Vec<Balancer>> {
        let page = |page| self.cloud().balancers(filter, page);
        self.find(test, self.account.list("find_balancers", page))
            .await
    }

    pub(crate) async fn create_balancer(&self, new: &NewBalancer<'_>) -> Result<Created<Balancer>> {
        let create = self.cloud().create_balancer(new);
        Ok(self.remember(self.call("create_balancer", create).await?))
    }

    pub(crate) async fn delete_balancer(&self, balancer: &Balancer) -> Result<()> {
        self.inventory().forget::<Balancer>(&balancer.id);
        self.call("delete_balancer", self.cloud().delete_balancer(balancer))
            .await
    }

    pub(crate) async fn register(
        &self,
        balancer: &Balancer,
        instance: &Id<Instance>,
    ) -> Result<()> {
        self.call("register", self.cloud().register(balancer, instance))
            .await?;
        self.remember_target(balancer, instance, true);
        Ok(())
    }

    pub(crate) async fn deregister(
        &self,
        balancer: &Balancer,
        instance: &Id<Instance>,
    ) -> Result<()> {
        self.call("deregister", self.cloud().deregister(balancer, instance))
            .await?;
        self.remember_target(balancer, instance, false);
        Ok(())
    }

    /// It starts from the inventory's copy, which has what other machines have done meanwhile.
    fn remember_target(&self, balancer: &Balancer, instance: &Id<Instance>, is_in: bool) {
        let known = self.inventory().get(&balancer.id);
        let mut changed = known.unwrap_or_else(|| balancer.clone());
        changed.targets.retain(|target| target != instance);
        if is_in {
            changed.targets.push(instance.clone());
        }
        self.inventory().learn(changed);
    }
}

/// Networks.
impl<C: Cloud> Session<C> {
    /// The parts that pass the test, with those that we have made so lately that a read may lack them.
    pub(crate) async fn network(
        &self,
        filter: Filter<'_>,
        test: impl Fn(&Part) -> bool,
    ) -> Result<Vec<Part>> {
        let page = |page| self.cloud().network(filter, page);
        let mut parts = self.account.list("find_network", page).await?;
        parts.retain(&test);
        let recent = self.recent(test).await?;
        for part in &parts {
            self.inventory().learn(part.clone());
        }
        add_missing(&mut parts, recent);
        Ok(parts)
    }

    pub(crate) async fn part(&self, named: &NetworkPart) -> Result<Option<Part>> {
        self.call("get_part", self.cloud().part(named)).await
    }

    pub(crate) async fn change_network(
        &self,
        change: &NetworkChange<'_, C::Change>,
    ) -> Result<Created<Part>> {
        let create = self.cloud().change_network(change);
        Ok(self.remember(self.call("change_network", create).await?))
    }

    pub(crate) async fn remove_part(&self, part: &Part) -> Result<()> {
        self.inventory().forget::<Part>(&part.id);
        self.call("remove_part", self.cloud().remove_part(part))
            .await
    }
}

fn add_missing<T: Resource>(found: &mut Vec<T>, more: impl IntoIterator<Item = T>) {
    for resource in more {
        if !found.iter().any(|it| it.id() == resource.id()) {
            found.push(resource);
        }
    }
}
