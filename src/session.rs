//! The cloud, as the plans call it: each call of the `Cloud` trait goes through the runtime, which
//! adds the rate limit, the deadline and metrics, and what it returns is remembered.

use std::collections::BTreeMap;
use std::path::Path;

use capi_provider_runtime::account::{self, Access, Error, ErrorKind, Identity, Platform, Round};
use capi_provider_runtime::launch::{Created, Lag, Mark, Operation};
use capi_provider_runtime::reconcile::{Failure, Report};
use k8s_openapi::ByteString;

use crate::api::InfraMachineSpec;
use crate::cloud::{
    Balancer, Capacity, Cloud, Connect, Credentials, Filter, Group, GroupTemplate, Id, Instance,
    Launch, NetworkChange, NewBalancer, Part, State, Zone,
};

type Result<T> = std::result::Result<T, Report>;

pub type Accounts = account::Accounts<Clouds>;

/// Describes our cloud to the runtime.
pub struct Clouds(Box<dyn Connect>);

impl Clouds {
    pub fn new(connector: impl Connect + 'static) -> Self {
        Self(Box::new(connector))
    }
}

impl Platform for Clouds {
    type Credentials = Credentials;
    type Client = Box<dyn Cloud>;

    const RESOURCE_KINDS: &[&str] = &[Instance::KIND, Balancer::KIND];

    fn credentials_from_secret(data: &BTreeMap<String, ByteString>) -> anyhow::Result<Credentials> {
        Credentials::from_secret(data)
    }

    fn credentials_from_file(path: &Path) -> anyhow::Result<Credentials> {
        Credentials::from_file(path)
    }

    fn connect(
        &self,
        credentials: &Credentials,
        scope: Option<&str>,
        account: Option<&str>,
    ) -> Box<dyn Cloud> {
        self.0.connect(credentials, scope, account)
    }

    async fn identity(cloud: &Box<dyn Cloud>) -> std::result::Result<Identity, Error> {
        cloud.identity().await
    }

    /// The periodic list. At rest, these are the only calls that the manager makes.
    async fn survey(session: &account::Session<Self>, round: &Round<'_>) -> Result<()> {
        let cloud = session.client();
        let filter = round.namespace.map_or(Filter::All, Filter::Namespace);
        round.keep(
            session
                .list("list_instances", |page| cloud.instances(filter, page))
                .await?,
        );
        round.keep(
            session
                .list("list_balancers", |page| cloud.balancers(filter, page))
                .await?,
        );
        // Many accounts have no network of ours, and are spared this list in most rounds.
        if round.is_thorough || session.inventory().has::<Part>() {
            round.keep(
                session
                    .list("list_network", |page| cloud.network(filter, page))
                    .await?,
            );
        }
        // The same goes for groups.
        if round.is_thorough || session.inventory().has::<Group>() {
            round.keep(
                session
                    .list("list_groups", |page| cloud.groups(filter, page))
                    .await?,
            );
        }
        if round.is_thorough {
            round.keep(session.call("zones", cloud.zones()).await?);
        }
        Ok(())
    }
}

/// One object's way to the cloud.
pub struct Session(account::Session<Clouds>);

impl Session {
    pub async fn open(accounts: &Accounts, access: &Access) -> std::result::Result<Self, Failure> {
        Ok(Self(accounts.open(access).await?))
    }

    /// For a call that has no method here.
    pub fn raw(&self) -> &account::Session<Clouds> {
        &self.0
    }

    fn cloud(&self) -> &dyn Cloud {
        &**self.0.client()
    }

    fn remember<T: account::Resource + Clone>(&self, created: Created<T>) -> Created<T> {
        if let Created::Resource(resource) = &created {
            self.0.inventory().learn(resource.clone());
        }
        created
    }

    pub async fn lag(&self) -> Result<Lag> {
        self.0.lag().await
    }

    pub async fn operation(&self, id: &str) -> Result<Operation> {
        self.0
            .call("get_operation", self.cloud().operation(id))
            .await
    }

    pub async fn capacity(&self, spec: &InfraMachineSpec) -> Result<Capacity> {
        self.0.call("capacity", self.cloud().capacity(spec)).await
    }

    /// True if the periodic list of this account works, as far as we know.
    pub fn is_listed(&self) -> bool {
        self.0.inventory().is_listed::<Instance>()
    }

    pub fn known_zones(&self) -> Option<Vec<Zone>> {
        let inventory = self.0.inventory();
        inventory
            .is_listed::<Zone>()
            .then(|| inventory.filter(|_| true))
    }

    pub async fn zones(&self) -> Result<Vec<Zone>> {
        let zones = self.0.call("zones", self.cloud().zones()).await?;
        self.0.inventory().replace(zones.clone(), None);
        Ok(zones)
    }
}

/// Instances.
impl Session {
    /// The instance as last seen, unless it was on its way to another state. Otherwise as it is now.
    pub async fn settled_instance(&self, id: &Id<Instance>) -> Result<Option<Instance>> {
        match self.0.inventory().get::<Instance>(id) {
            Some(known) if known.state.is_settled() => Ok(Some(known)),
            _ => self.instance(id).await,
        }
    }

    pub async fn instance(&self, id: &Id<Instance>) -> Result<Option<Instance>> {
        let found = self
            .0
            .call("get_instance", self.cloud().instance(id))
            .await?;
        if let Some(found) = &found {
            self.0.inventory().learn(found.clone());
        }
        Ok(found)
    }

    pub async fn instances(&self, filter: Filter<'_>) -> Result<Vec<Instance>> {
        self.0
            .list("find_instances", |page| {
                self.cloud().instances(filter, page)
            })
            .await
    }

    pub async fn launch(&self, launch: &Launch<'_>) -> Result<Created<Instance>> {
        Ok(self.remember(self.0.call("launch", self.cloud().launch(launch)).await?))
    }

    pub async fn update(&self, instance: &Instance, spec: &InfraMachineSpec) -> Result<Instance> {
        let updated = self
            .0
            .call("update", self.cloud().update(instance, spec))
            .await?;
        self.0.inventory().learn(updated.clone());
        Ok(updated)
    }

    pub async fn terminate(&self, id: &Id<Instance>) -> Result<State> {
        self.0.inventory().forget::<Instance>(id);
        self.0.call("terminate", self.cloud().terminate(id)).await
    }

    pub async fn clean_up(&self, mark: &Mark) -> Result<()> {
        self.0.call("clean_up", self.cloud().clean_up(mark)).await
    }
}

/// Load balancers.
impl Session {
    /// Those that pass the test, as last seen. `None` if we cannot say without asking.
    pub fn known_balancers(&self, test: impl Fn(&Balancer) -> bool) -> Option<Vec<Balancer>> {
        let inventory = self.0.inventory();
        let known = inventory.filter(test);
        (inventory.is_listed::<Balancer>() || !known.is_empty()).then_some(known)
    }

    /// Those that we have made or changed so lately that a read may lack them.
    pub fn recent_balancers(&self) -> Vec<Balancer> {
        self.0.inventory().recent(self.0.consistency_window())
    }

    pub async fn balancers(&self, filter: Filter<'_>) -> Result<Vec<Balancer>> {
        self.0
            .list("find_balancers", |page| {
                self.cloud().balancers(filter, page)
            })
            .await
    }

    pub async fn create_balancer(&self, new: &NewBalancer<'_>) -> Result<Created<Balancer>> {
        Ok(self.remember(
            self.0
                .call("create_balancer", self.cloud().create_balancer(new))
                .await?,
        ))
    }

    pub async fn delete_balancer(&self, balancer: &Balancer) -> Result<()> {
        self.0.inventory().forget::<Balancer>(&balancer.id);
        self.0
            .call("delete_balancer", self.cloud().delete_balancer(balancer))
            .await
    }

    /// Gives the balancer with its new target, which reads may not show for a while.
    pub async fn register(&self, balancer: &Balancer, instance: &Id<Instance>) -> Result<Balancer> {
        self.0
            .call("register", self.cloud().register(balancer, instance))
            .await?;
        Ok(self.remember_target(balancer, instance, true))
    }

    /// Gives the balancer without that target.
    pub async fn deregister(
        &self,
        balancer: &Balancer,
        instance: &Id<Instance>,
    ) -> Result<Balancer> {
        self.0
            .call("deregister", self.cloud().deregister(balancer, instance))
            .await?;
        Ok(self.remember_target(balancer, instance, false))
    }

    /// It starts from the inventory's copy, which has what other machines have done meanwhile.
    fn remember_target(
        &self,
        balancer: &Balancer,
        instance: &Id<Instance>,
        is_in: bool,
    ) -> Balancer {
        let inventory = self.0.inventory();
        let mut changed = inventory
            .get(&balancer.id)
            .unwrap_or_else(|| balancer.clone());
        changed.targets.retain(|target| target != instance);
        if is_in {
            changed.targets.push(instance.clone());
        }
        inventory.learn(changed.clone());
        changed
    }
}

/// Networks.
impl Session {
    pub fn known_network(&self, token: &str) -> Vec<Part> {
        self.0.inventory().filter(|part: &Part| part.bears(token))
    }

    /// The parts with this token, with those that we have made so lately that a read may lack them.
    pub async fn network(&self, token: &str) -> Result<Vec<Part>> {
        let filter = Filter::Token(token);
        let mut parts = self
            .0
            .list("find_network", |page| self.cloud().network(filter, page))
            .await?;
        let inventory = self.0.inventory();
        let recent = inventory.recent::<Part>(self.0.consistency_window());
        for part in &parts {
            inventory.learn(part.clone());
        }
        for part in recent {
            if !parts.iter().any(|listed| listed.id == part.id) {
                parts.push(part);
            }
        }
        parts.retain(|part| part.bears(token));
        Ok(parts)
    }

    pub async fn change_network(&self, change: &NetworkChange<'_>) -> Result<Created<Part>> {
        Ok(self.remember(
            self.0
                .call("change_network", self.cloud().change_network(change))
                .await?,
        ))
    }

    pub async fn remove_part(&self, part: &Part) -> Result<()> {
        self.0.inventory().forget::<Part>(&part.id);
        self.0
            .call("remove_part", self.cloud().remove_part(part))
            .await
    }
}

/// Groups.
impl Session {
    /// Those that pass the test, as last seen.
    pub fn known_groups(&self, test: impl Fn(&Group) -> bool) -> Vec<Group> {
        let known = self.0.inventory().filter(test);
        known.into_iter().map(|it| self.with_endings(it)).collect()
    }

    pub async fn groups(&self, filter: Filter<'_>) -> Result<Vec<Group>> {
        let found = self
            .0
            .list("find_groups", |page| self.cloud().groups(filter, page))
            .await?;
        for group in &found {
            self.0.inventory().learn(group.clone());
        }
        Ok(found.into_iter().map(|it| self.with_endings(it)).collect())
    }

    /// Our copy of a group may be older than what we know of one of its members. An instance that
    /// has ended never comes back, so whichever says that is right.
    fn with_endings(&self, mut group: Group) -> Group {
        for member in &mut group.members {
            let known = self.0.inventory().get::<Instance>(&member.id);
            if member.state.is_live() && known.is_some_and(|it| !it.state.is_live()) {
                member.state = State::Terminating;
            }
        }
        group
    }

    pub async fn create_group(
        &self,
        template: &GroupTemplate<'_>,
        size: u32,
    ) -> Result<Created<Group>> {
        let create = self.cloud().create_group(template, size);
        Ok(self.remember(
            self.0
                .call("create_group", with_pool_advice(create))
                .await?,
        ))
    }

    /// Gives the group with its new template, which reads may not show for a while.
    pub async fn set_template(&self, group: &Group, template: &GroupTemplate<'_>) -> Result<Group> {
        let set = self.cloud().set_template(group, template);
        self.0.call("set_template", with_pool_advice(set)).await?;
        let changed = Group {
            stamp: template.stamp.into(),
            ..group.clone()
        };
        self.0.inventory().learn(changed.clone());
        Ok(changed)
    }

    /// Gives the group with its new size.
    pub async fn resize_group(&self, group: &Group, size: u32) -> Result<Group> {
        self.0
            .call("resize_group", self.cloud().resize_group(group, size))
            .await?;
        let changed = Group {
            size,
            shortfall: None,
            ..group.clone()
        };
        self.0.inventory().learn(changed.clone());
        Ok(changed)
    }

    pub async fn remove_member(&self, group: &Id<Group>, member: &Id<Instance>) -> Result<()> {
        self.0.inventory().forget::<Instance>(member);
        self.0
            .call("remove_member", self.cloud().remove_member(group, member))
            .await
    }

    pub async fn delete_group(&self, group: &Group) -> Result<()> {
        self.0.inventory().forget::<Group>(&group.id);
        self.0
            .call("delete_group", self.cloud().delete_group(group))
            .await
    }
}

/// The usual advice is for a machine, whose fields cannot change. A pool's can.
async fn with_pool_advice<T>(
    call: impl Future<Output = std::result::Result<T, Error>>,
) -> std::result::Result<T, Error> {
    call.await.map_err(|mut error| {
        match error.kind {
            ErrorKind::InvalidSpec => {
                error.advice = Some("Correct spec.template, or the MachinePool's version")
            }
            ErrorKind::UnknownZone => {
                error.advice = Some("Correct the MachinePool's spec.failureDomains")
            }
            _ => {}
        }
        error
    })
}
