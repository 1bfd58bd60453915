//! Describes an adapter to the runtime.

use std::collections::BTreeMap;
use std::path::Path;

use capi_provider_runtime::account::{self, Platform, Round};
use capi_provider_runtime::reconcile::Report;
use k8s_openapi::ByteString;

use super::groups::Groups;
use crate::cloud::{
    Balancer, Cloud, CloudAddress, Connect, Error, Filter, Group, Identity, Instance, Limits, Part,
    Pools,
};

/// Set only in a provider that has pools.
type AsGroups<C> = Option<fn(&C) -> &dyn Groups>;

/// Every account at the cloud.
pub struct Clouds<C: Cloud> {
    connector: C::Connector,
    as_groups: AsGroups<C>,
}

/// One of them.
pub struct Client<C> {
    pub(super) cloud: C,
    as_groups: AsGroups<C>,
}

impl<C: Cloud> Clouds<C> {
    pub(crate) fn new(connector: C::Connector) -> Self {
        Self {
            connector,
            as_groups: None,
        }
    }

    pub(crate) fn with_groups(self) -> Self
    where
        C: Pools,
    {
        Self {
            as_groups: Some(|cloud| cloud),
            ..self
        }
    }
}

impl<C> Client<C> {
    pub(super) fn groups(&self) -> Option<&dyn Groups> {
        Some(self.as_groups?(&self.cloud))
    }
}

impl<C: Cloud> Platform for Clouds<C> {
    type Credentials = <C::Connector as Connect>::Credentials;
    type Client = Client<C>;

    const LIMITS: Limits = C::LIMITS;
    const RESOURCE_KINDS: &[&str] = &[Instance::KIND, Balancer::KIND];

    fn credentials_from_secret(
        data: &BTreeMap<String, ByteString>,
    ) -> anyhow::Result<Self::Credentials> {
        C::Connector::from_secret(data)
    }

    fn credentials_from_file(path: &Path) -> anyhow::Result<Self::Credentials> {
        C::Connector::from_file(path)
    }

    fn address(&self) -> CloudAddress<Self::Credentials> {
        self.connector.address()
    }

    fn connect(
        &self,
        credentials: &Self::Credentials,
        scope: Option<&str>,
        account: Option<&str>,
    ) -> Client<C> {
        Client {
            cloud: self.connector.connect(credentials, scope, account),
            as_groups: self.as_groups,
        }
    }

    async fn identity(client: &Client<C>) -> Result<Identity, Error> {
        client.cloud.identity().await
    }

    /// The periodic list. At rest, these are the only calls that the manager makes.
    async fn survey(session: &account::Session<Self>, round: &Round<'_>) -> Result<(), Report> {
        let cloud = &session.client().cloud;
        let filter = round.namespace.map_or(Filter::All, Filter::Namespace);
        let page = |page| cloud.instances(filter, page);
        round.keep(session.list("list_instances", page).await?);
        let page = |page| cloud.balancers(filter, page);
        round.keep(session.list("list_balancers", page).await?);
        // Many accounts have no network or group of ours, and are spared these lists in most rounds.
        if round.is_thorough || session.inventory().has::<Part>() {
            let page = |page| cloud.network(filter, page);
            round.keep(session.list("list_network", page).await?);
        }
        if let Some(groups) = session.client().groups()
            && (round.is_thorough || session.inventory().has::<Group>())
        {
            let page = |page| groups.list(filter, page);
            round.keep(session.list("list_groups", page).await?);
        }
        if round.is_thorough {
            round.keep(session.call("zones", cloud.zones()).await?);
        }
        Ok(())
    }
}
