//! The calls about groups.

use async_trait::async_trait;
use capi_provider_runtime::account::Resource;

use super::{Result, Session};
use crate::cloud::{
    self, Capacity, Cloud, Created, ErrorKind, Filter, Group, GroupTemplate, Id, Instance,
    MachineSpec, Page, Pools, State,
};

/// The two calls of [`Pools`] that a member's plan and the periodic list make. Those are the same
/// code in a provider that has no pools, so they cannot ask for that trait.
#[async_trait]
pub trait Groups: Send + Sync {
    async fn list(&self, filter: Filter<'_>, page: Option<String>) -> cloud::Result<Page<Group>>;

    async fn remove(&self, group: &Id<Group>, member: &Id<Instance>) -> cloud::Result<()>;
}

#[async_trait]
impl<C: Pools> Groups for C {
    async fn list(&self, filter: Filter<'_>, page: Option<String>) -> cloud::Result<Page<Group>> {
        self.groups(filter, page).await
    }

    async fn remove(&self, group: &Id<Group>, member: &Id<Instance>) -> cloud::Result<()> {
        self.remove_member(group, member).await
    }
}

impl<C: Cloud> Session<C> {
    pub(crate) async fn groups(
        &self,
        filter: Filter<'_>,
        test: impl Fn(&Group) -> bool,
    ) -> Result<Vec<Group>> {
        let Some(groups) = self.account.client().groups() else {
            return Ok(Vec::new());
        };
        let list = async {
            let page = |page| groups.list(filter, page);
            let found = self.account.list("find_groups", page).await?;
            for group in found.iter().filter(|it| test(it) && it.state.is_live()) {
                self.inventory().learn(group.clone());
            }
            Ok(found)
        };
        self.find(&test, list).await
    }

    /// The first that passed the test when it was last seen. A group is large, so only its id.
    pub(crate) fn known_group(&self, test: impl Fn(&Group) -> bool) -> Option<Id<Group>> {
        let pick = |group: &Group| test(group).then(|| group.id.clone());
        self.inventory().find_map(pick)
    }

    pub(crate) async fn remove_member(&self, group: &Id<Group>, member: &Instance) -> Result<()> {
        let Some(groups) = self.account.client().groups() else {
            return self.terminate(member).await;
        };
        self.inventory().forget::<Instance>(&member.id);
        self.call("remove_member", groups.remove(group, &member.id))
            .await?;
        self.remember_state(member, State::Terminating);
        Ok(())
    }
}

impl<C: Pools> Session<C> {
    /// As [`Session::settled_instance`].
    pub(crate) async fn settled_group(&self, id: &Id<Group>) -> Result<Option<Group>> {
        match self.inventory().get(id).map(|it| self.with_endings(it)) {
            Some(known) if known.is_settled() && known.state.is_live() => Ok(Some(known)),
            _ => self.group(id).await,
        }
    }

    pub(crate) async fn group(&self, id: &Id<Group>) -> Result<Option<Group>> {
        let read = async { self.call("get_group", self.cloud().group(id)).await };
        Ok(self.get(id, read).await?.map(|it| self.with_endings(it)))
    }

    /// Our copy of a group may be older than what we know of one of its members. An instance that
    /// has ended never comes back, so whichever says that is right.
    fn with_endings(&self, mut group: Group) -> Group {
        for member in &mut group.members {
            let has_ended = |it: &Instance| !it.state.is_live();
            if member.state.is_live() && self.inventory().read(&member.id, has_ended) == Some(true)
            {
                member.state = State::Terminating;
            }
        }
        group
    }

    pub(crate) async fn create_group(
        &self,
        template: &GroupTemplate<'_, C>,
        size: u32,
    ) -> Result<Created<Group>> {
        let create = with_pool_advice(self.cloud().create_group(template, size));
        Ok(self.remember(self.call("create_group", create).await?))
    }

    pub(crate) async fn set_template(
        &self,
        group: &Group,
        template: &GroupTemplate<'_, C>,
    ) -> Result<()> {
        let set = with_pool_advice(self.cloud().set_template(group, template));
        self.call("set_template", set).await?;
        self.inventory().learn(Group {
            stamp: template.stamp.into(),
            ..group.clone()
        });
        Ok(())
    }

    pub(crate) async fn prune_templates(&self, group: &Group) -> Result<()> {
        self.call("prune_templates", self.cloud().prune_templates(group))
            .await
    }

    /// A pool's spec can change, so it asks in each reconcile. The cloud is asked once for each shape.
    pub(crate) async fn capacity_of_member(&self, spec: &MachineSpec<C>) -> Result<Capacity> {
        let shape = C::shape(spec).to_string();
        if let Some(known) = self.inventory().read(&shape, |it: &Offer| it.1.clone()) {
            return Ok(known);
        }
        let capacity = self.capacity(spec).await?;
        self.inventory().learn(Offer(shape, capacity.clone()));
        Ok(capacity)
    }

    pub(crate) async fn resize_group(&self, group: &Group, size: u32) -> Result<()> {
        self.call("resize_group", self.cloud().resize_group(group, size))
            .await?;
        self.inventory().learn(Group {
            size,
            shortfall: None,
            ..group.clone()
        });
        Ok(())
    }

    pub(crate) async fn delete_group(&self, group: &Group) -> Result<()> {
        self.inventory().forget::<Group>(&group.id);
        self.call("delete_group", self.cloud().delete_group(group))
            .await
    }
}

/// A shape of instance, and its capacity.
struct Offer(String, Capacity);

impl Resource for Offer {
    fn kind(&self) -> &'static str {
        "offer"
    }

    fn id(&self) -> &str {
        &self.0
    }
}

/// The usual advice is for a machine, whose fields cannot change. A pool's can.
async fn with_pool_advice<T>(call: impl Future<Output = cloud::Result<T>>) -> cloud::Result<T> {
    call.await.map_err(|mut error| {
        error.advice = match error.kind {
            ErrorKind::InvalidSpec => Some("Correct spec.template, or the MachinePool's version"),
            ErrorKind::UnknownZone => Some("Correct the MachinePool's spec.failureDomains"),
            _ => error.advice,
        };
        error
    })
}
