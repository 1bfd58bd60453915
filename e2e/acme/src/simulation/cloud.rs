//! The provider's `Cloud`, over the model and not over HTTP. Tags, keys and conversions are the provider's own.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use capi_provider_runtime::account::{Error, ErrorKind, Identity, Page};
use capi_provider_runtime::launch::{Created, Operation};
use capi_provider_runtime::reconcile;
use cluster_api_provider_acme::api::InfraMachineSpec;
use cluster_api_provider_acme::cloud::convert::{self, classify};
use cluster_api_provider_acme::cloud::{
    Balancer, Capacity, Cloud, Connect, Credentials, Filter, Group, GroupTemplate, Id, Instance,
    Launch, NetworkChange, NewBalancer, Part, State, Zone, groups, tags,
};
use fakecloud::model::{self, Call, Caller, Config, Delivery, Place, Query, Reply, Verdict};
use fakecloud_sdk::{self as sdk, Code};
use k8s_openapi::ByteString;
use tokio::time::sleep;

use super::schedule::{Request, Setup};
use super::world::{Process, World, ms};

/// Each account's token is its name.
pub const ACCOUNT: &str = "ours";
pub const OTHER_ACCOUNT: &str = "other";
/// A second token for our account.
pub const NEW_TOKEN: &str = "ours-too";

type Result<T> = std::result::Result<T, Error>;

pub fn start(setup: Setup, seed: u64, run: u64) -> model::Cloud {
    let (boot_time, terminate_time, read_lag) = (
        ms(setup.boot_ms),
        ms(setup.terminate_ms),
        ms(setup.read_lag_ms),
    );
    model::Cloud::new(
        Config {
            seed,
            run,
            boot_time,
            terminate_time,
            read_lag,
            operation_time: setup.operation_ms.map(ms),
            ..Config::default()
        },
        (),
    )
}

impl World {
    /// An operator's call.
    pub fn operate(&mut self, call: Call) -> Option<Reply> {
        self.call(
            Caller {
                account: ACCOUNT,
                expected_account: None,
                operator: true,
            },
            call,
        )
        .result
        .ok()
    }

    /// The truth about an instance, a load balancer, a group or a network.
    pub fn state(&mut self, id: &str) -> sdk::State {
        if id.starts_with("net-") {
            self.catch_up();
            let network = self
                .cloud
                .networks(ACCOUNT)
                .find(|network| network.id == id);
            return network.map_or(sdk::State::Terminated, |network| network.state);
        }
        let call = match id.split('-').next() {
            Some("lb") => Call::GetLoadBalancer(id.into()),
            Some("grp") => Call::GetGroup(id.into()),
            _ => Call::GetInstance(id.into()),
        };
        match self.operate(call) {
            Some(Reply::Group(group)) => group.state,
            Some(Reply::Instance(instance)) => instance.state,
            Some(Reply::LoadBalancer(balancer)) => balancer.state,
            _ => sdk::State::Terminated,
        }
    }

    /// The cloud has no clock of its own. What fell due since the last call is judged before anything else.
    pub fn catch_up(&mut self) {
        if self.cloud.next_due().is_some_and(|due| due <= self.now()) {
            self.cloud.advance(self.now());
            self.audit();
        }
    }

    fn call(&mut self, caller: Caller<'_>, call: Call) -> Verdict {
        self.catch_up();
        let verdict = self.cloud.call(self.now(), caller, call);
        if verdict.changed || !caller.operator {
            self.audit();
        }
        verdict
    }
}

/// Connects one manager to the model.
pub struct Links(pub Arc<Process>);

impl Connect for Links {
    fn connect(
        &self,
        credentials: &Credentials,
        _: Option<&str>,
        expected: Option<&str>,
    ) -> Box<dyn Cloud> {
        let is = |token: &&str| {
            let data = [("token".into(), ByteString(token.as_bytes().into()))].into();
            Credentials::from_secret(&data).is_ok_and(|theirs| theirs == *credentials)
        };
        Box::new(Link {
            process: self.0.clone(),
            token: [OTHER_ACCOUNT, NEW_TOKEN]
                .into_iter()
                .find(is)
                .unwrap_or(ACCOUNT),
            expected: expected.map(Into::into),
        })
    }
}

struct Link {
    process: Arc<Process>,
    token: &'static str,
    expected: Option<String>,
}

impl Link {
    async fn call(&self, mut call: Call) -> std::result::Result<Reply, sdk::Error> {
        let current = reconcile::current();
        let account = if self.token == OTHER_ACCOUNT {
            OTHER_ACCOUNT
        } else {
            ACCOUNT
        };
        let sort = if call.subject().0.is_write() {
            Request::CloudWrite
        } else {
            Request::CloudRead
        };
        let verdict = self.process.send(sort, |world| {
            let acting = current.map(|current| world.acting(&current));
            world.count("cloud calls");
            world.judge_call(acting, call.unplaced());
            if let (Call::CreateInstance { key, .. }, true) = (&mut call, world.ignores_keys) {
                *key = None;
            }
            if self.token == ACCOUNT && world.is_revoked {
                return Err(revoked());
            }
            // Whatever launches with the other token rightly stays in the other account. That is no test of anything.
            if account == OTHER_ACCOUNT
                && acting.is_some_and(|it| world.ledger.lives[it.life].is_new())
            {
                return Err(lost());
            }
            let caller = Caller {
                account,
                expected_account: self.expected.as_deref(),
                operator: false,
            };
            Ok(world.call(caller, call))
        });
        let Verdict {
            result, delivery, ..
        } = verdict.await.ok_or_else(lost)??;
        match delivery {
            Delivery::After(Duration::ZERO) => {}
            Delivery::After(delay) => sleep(delay).await,
            Delivery::Hang => std::future::pending().await,
            Delivery::Drop => return Err(lost()),
        }
        result.map_err(|refusal| refusal.into_error(String::new()).into())
    }
}

fn revoked() -> sdk::Error {
    sdk::Error::Api(sdk::ApiError {
        code: Code::Unauthorized,
        message: "revoked".into(),
        field: None,
        request_id: String::new(),
        retry_after: None,
    })
}

fn lost() -> sdk::Error {
    sdk::Error::Transport {
        endpoint: "the model".into(),
        cause: "no reply".into(),
    }
}

/// Makes a call, and takes the one sort of reply that it can have.
macro_rules! ask {
    ($link:expr, $call:expr, $sort:ident) => {
        $link.call($call).await.map(|reply| match reply {
            Reply::$sort(inner) => inner,
            other => unreachable!("the model answered with {other:?}"),
        })
    };
}

/// As `ask`, for a create, which may be answered with an operation.
macro_rules! create {
    ($link:expr, $call:expr, $sort:ident) => {
        $link
            .call($call)
            .await
            .map_err(classify)
            .map(|reply| match reply {
                Reply::$sort(inner) => Created::Resource(inner.into()),
                Reply::Begun { operation } => Created::Operation(operation.id),
                other => unreachable!("the model answered with {other:?}"),
            })
    };
}

/// A schedule never fills a page.
fn query(filter: Filter<'_>) -> Query {
    let tags = tags::of_filter(filter)
        .into_iter()
        .map(|(key, value)| (key.into(), value.into()))
        .collect();
    Query {
        tags,
        ..Query::default()
    }
}

fn place_of(launch: &Launch<'_>) -> Place {
    Place {
        region: None,
        network: launch.network.first().map(|part| part.id.clone()),
    }
}

#[async_trait]
impl Cloud for Link {
    async fn identity(&self) -> Result<Identity> {
        Ok(convert::identity(
            ask!(self, Call::GetAccount, Account).map_err(classify)?,
        ))
    }

    async fn zones(&self) -> Result<Vec<Zone>> {
        let catalogue = ask!(self, Call::GetCatalogue, Catalogue).map_err(classify)?;
        Ok(catalogue.zones.into_iter().map(Zone).collect())
    }

    async fn capacity(&self, _: &InfraMachineSpec) -> Result<Capacity> {
        Err(Error::new(
            ErrorKind::Refused,
            "the simulation has no templates",
        ))
    }

    async fn launch(&self, launch: &Launch<'_>) -> Result<Created<Instance>> {
        let call = Call::CreateInstance {
            key: Some(launch.key.clone()),
            request: convert::instance_request(launch),
        };
        create!(self, call.at(place_of(launch)), Instance)
    }

    async fn operation(&self, id: &str) -> Result<Operation> {
        match ask!(self, Call::GetOperation(id.into()), Operation) {
            Err(error) if error.code() == Some(Code::NotFound) => Ok(Operation::Unknown),
            found => Ok(convert::operation(found.map_err(classify)?)),
        }
    }

    async fn network(&self, filter: Filter<'_>, _: Option<String>) -> Result<Page<Part>> {
        Ok(convert::page(
            ask!(self, Call::ListNetworks(query(filter)), Networks).map_err(classify)?,
        ))
    }

    async fn change_network(&self, change: &NetworkChange<'_>) -> Result<Created<Part>> {
        let (key, request) = convert::network_request(change);
        create!(
            self,
            Call::CreateNetwork {
                key: Some(key),
                request
            },
            Network
        )
    }

    async fn remove_part(&self, part: &Part) -> Result<()> {
        match self.call(Call::DeleteNetwork(part.id.to_string())).await {
            Err(error) if error.code() != Some(Code::NotFound) => Err(classify(error)),
            _ => Ok(()),
        }
    }

    async fn instance(&self, id: &Id<Instance>) -> Result<Option<Instance>> {
        match ask!(self, Call::GetInstance(id.to_string()), Instance) {
            Err(error) if error.code() == Some(Code::NotFound) => Ok(None),
            found => Ok(Some(found.map_err(classify)?.into())),
        }
    }

    async fn instances(&self, filter: Filter<'_>, _: Option<String>) -> Result<Page<Instance>> {
        Ok(convert::page(
            ask!(self, Call::ListInstances(query(filter)), Instances).map_err(classify)?,
        ))
    }

    async fn update(&self, instance: &Instance, spec: &InfraMachineSpec) -> Result<Instance> {
        let set = tags::of_spec(spec);
        let remove = instance
            .settings
            .keys()
            .filter(|key| !set.contains_key(*key))
            .cloned()
            .collect();
        let call = Call::UpdateTags(instance.id.to_string(), sdk::UpdateTags { set, remove });
        Ok(ask!(self, call, Instance).map_err(classify)?.into())
    }

    async fn terminate(&self, id: &Id<Instance>) -> Result<State> {
        Ok(
            ask!(self, Call::TerminateInstance(id.to_string()), Instance)
                .map_err(classify)?
                .state
                .into(),
        )
    }

    async fn balancers(&self, filter: Filter<'_>, _: Option<String>) -> Result<Page<Balancer>> {
        Ok(convert::page(
            ask!(self, Call::ListLoadBalancers(query(filter)), LoadBalancers).map_err(classify)?,
        ))
    }

    async fn create_balancer(&self, new: &NewBalancer<'_>) -> Result<Created<Balancer>> {
        let request = sdk::CreateLoadBalancer {
            name: new.mark.name.clone(),
            port: new.port,
            tags: tags::of_mark(&new.mark),
        };
        let call = Call::CreateLoadBalancer {
            key: Some(new.key.clone()),
            request,
        };
        let network = new.network.first().map(|part| part.id.to_string());
        create!(
            self,
            call.at(Place {
                region: None,
                network
            }),
            LoadBalancer
        )
    }

    async fn delete_balancer(&self, balancer: &Balancer) -> Result<()> {
        self.call(Call::DeleteLoadBalancer(balancer.id.to_string()))
            .await
            .map_err(classify)?;
        Ok(())
    }

    async fn register(&self, balancer: &Balancer, instance: &Id<Instance>) -> Result<()> {
        let call = Call::Register {
            balancer: balancer.id.to_string(),
            instance: instance.to_string(),
        };
        self.call(call).await.map_err(classify)?;
        Ok(())
    }

    async fn deregister(&self, balancer: &Balancer, instance: &Id<Instance>) -> Result<()> {
        let call = Call::Deregister {
            balancer: balancer.id.to_string(),
            instance: instance.to_string(),
        };
        self.call(call).await.map_err(classify)?;
        Ok(())
    }

    async fn groups(&self, filter: Filter<'_>, _: Option<String>) -> Result<Page<Group>> {
        Ok(convert::page(
            ask!(self, Call::ListGroups(query(filter)), Groups).map_err(classify)?,
        ))
    }

    async fn create_group(
        &self,
        template: &GroupTemplate<'_>,
        size: u32,
    ) -> Result<Created<Group>> {
        let call = Call::CreateGroup {
            key: Some(template.member.key.clone()),
            request: groups::request(template, size),
        };
        create!(self, call.at(place_of(&template.member)), Group)
    }

    async fn set_template(&self, group: &Group, template: &GroupTemplate<'_>) -> Result<()> {
        let call = Call::SetGroupTemplate(group.id.to_string(), groups::launch_template(template));
        self.call(call).await.map_err(groups::classify)?;
        Ok(())
    }

    async fn resize_group(&self, group: &Group, size: u32) -> Result<()> {
        let call = Call::ResizeGroup(group.id.to_string(), size);
        self.call(call).await.map_err(classify)?;
        Ok(())
    }

    async fn remove_member(&self, group: &Id<Group>, member: &Id<Instance>) -> Result<()> {
        let call = Call::RemoveMember {
            group: group.to_string(),
            instance: member.to_string(),
        };
        self.call(call).await.map_err(classify)?;
        Ok(())
    }

    async fn delete_group(&self, group: &Group) -> Result<()> {
        let call = Call::DeleteGroup(group.id.to_string());
        self.call(call).await.map_err(classify)?;
        Ok(())
    }
}
