//! The provider's `Cloud`, over the model and not over HTTP. Tags, keys and conversions are the provider's own.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use cluster_api_provider_acme::api::AcmeMachineSpec;
use cluster_api_provider_acme::cloud::{
    Balancer, Capacity, Cloud, Credentials, Error, ErrorKind, Filter, Identity, Instance, Launch,
    Mark, Result, State, tags,
};
use fakecloud::model::{self, Call, Caller, Config, Delivery, Query, Reply, Verdict};
use fakecloud_sdk::{self as sdk, Code};
use k8s_openapi::ByteString;
use secrecy::ExposeSecret;
use tokio::time::{sleep, timeout};

use super::manager::ACTING;
use super::schedule::{CLOUD_TIMEOUT, Request, Setup};
use super::world::{Process, World, ms};

/// Each account's token is its name.
pub const ACCOUNT: &str = "ours";
pub const OTHER_ACCOUNT: &str = "other";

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

    /// The truth about an instance or a load balancer.
    pub fn state(&mut self, id: &str) -> sdk::State {
        match self.operate(if id.starts_with("lb-") {
            Call::GetLoadBalancer
        } else {
            Call::GetInstance
        }(id.into()))
        {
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

pub struct Link {
    process: Arc<Process>,
    account: &'static str,
    expected: Option<String>,
}

impl Link {
    pub fn new(process: Arc<Process>, credentials: &Credentials, expected: Option<&str>) -> Self {
        static OTHERS: std::sync::LazyLock<Option<Credentials>> = std::sync::LazyLock::new(|| {
            Credentials::from_secret(&[("token".into(), ByteString(OTHER_ACCOUNT.into()))].into())
                .ok()
        });
        let account = if OTHERS.as_ref() == Some(credentials) {
            OTHER_ACCOUNT
        } else {
            ACCOUNT
        };
        Self {
            process,
            account,
            expected: expected.map(Into::into),
        }
    }

    /// The SDK gives each request a deadline.
    async fn call(&self, call: Call) -> std::result::Result<Reply, sdk::Error> {
        timeout(CLOUD_TIMEOUT, self.exchange(call))
            .await
            .unwrap_or_else(|_| Err(lost()))
    }

    async fn exchange(&self, mut call: Call) -> std::result::Result<Reply, sdk::Error> {
        let acting = ACTING.try_with(|acting| *acting).ok();
        let sort = if call.subject().0.is_write() {
            Request::CloudWrite
        } else {
            Request::CloudRead
        };
        let verdict = self.process.send(sort, |world| {
            world.count("cloud calls");
            world.judge_call(acting, &call);
            if let (Call::CreateInstance { key, .. }, true) = (&mut call, world.ignores_keys) {
                *key = None;
            }
            // Whatever launches with the other token rightly stays in the other account. That is no test of anything.
            if self.account == OTHER_ACCOUNT
                && acting.is_some_and(|it| world.ledger.lives[it.life].is_new())
            {
                return None;
            }
            let caller = Caller {
                account: self.account,
                expected_account: self.expected.as_deref(),
                operator: false,
            };
            Some(world.call(caller, call))
        });
        let Verdict {
            result, delivery, ..
        } = verdict.await.flatten().ok_or_else(lost)?;
        match delivery {
            Delivery::After(Duration::ZERO) => {}
            Delivery::After(delay) => sleep(delay).await,
            Delivery::Hang => std::future::pending().await,
            Delivery::Drop => return Err(lost()),
        }
        result.map_err(|refusal| refusal.into_error(String::new()).into())
    }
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

#[async_trait]
impl Cloud for Link {
    async fn identity(&self) -> Result<Identity> {
        let account = ask!(self, Call::GetAccount, Account)?;
        Ok(Identity {
            account: account.id,
            consistency_window: ms(account.consistency_window_ms),
        })
    }

    async fn zones(&self) -> Result<Vec<String>> {
        Ok(ask!(self, Call::GetCatalogue, Catalogue)?.zones)
    }

    async fn capacity(&self, _: &AcmeMachineSpec) -> Result<Capacity> {
        Err(Error::new(
            ErrorKind::Refused,
            "the simulation has no templates",
        ))
    }

    async fn launch(&self, launch: &Launch<'_>) -> Result<Instance> {
        let Launch { mark, spec, .. } = launch;
        let request = sdk::CreateInstance {
            name: mark.name.clone(),
            instance_type: "small".into(),
            image: spec.image.as_deref().unwrap_or("acme-linux").into(),
            disk_gib: spec.disk_gib.unwrap_or_default().unsigned_abs(),
            public_ip: spec.public_ip == Some(true),
            spot: spec.spot == Some(true),
            user_data: sdk::UserData(launch.bootstrap_data.expose_secret().into()),
            tags: tags::of_spec(spec)
                .into_iter()
                .chain(tags::of_mark(mark))
                .collect(),
            ..Default::default()
        };
        Ok(ask!(
            self,
            Call::CreateInstance {
                key: Some(mark.key()),
                request
            },
            Instance
        )?
        .into())
    }

    async fn instance(&self, id: &str) -> Result<Option<Instance>> {
        match ask!(self, Call::GetInstance(id.into()), Instance) {
            Err(error) if error.code() == Some(Code::NotFound) => Ok(None),
            found => Ok(Some(found?.into())),
        }
    }

    async fn instances(&self, filter: Filter<'_>) -> Result<Vec<Instance>> {
        Ok(ask!(self, Call::ListInstances(query(filter)), Instances)?
            .items
            .into_iter()
            .map(Into::into)
            .collect())
    }

    async fn update(&self, instance: &Instance, spec: &AcmeMachineSpec) -> Result<Instance> {
        let set = tags::of_spec(spec);
        let remove = instance
            .settings
            .keys()
            .filter(|key| !set.contains_key(*key))
            .cloned()
            .collect();
        Ok(ask!(
            self,
            Call::UpdateTags(instance.id.clone(), sdk::UpdateTags { set, remove }),
            Instance
        )?
        .into())
    }

    async fn terminate(&self, id: &str) -> Result<State> {
        Ok(ask!(self, Call::TerminateInstance(id.into()), Instance)?
            .state
            .into())
    }

    async fn balancers(&self, filter: Filter<'_>) -> Result<Vec<Balancer>> {
        let page = ask!(self, Call::ListLoadBalancers(query(filter)), LoadBalancers)?;
        Ok(page.items.into_iter().map(Into::into).collect())
    }

    async fn create_balancer(&self, mark: &Mark, port: Option<u16>) -> Result<Balancer> {
        let request = sdk::CreateLoadBalancer {
            name: mark.name.clone(),
            port,
            tags: tags::of_mark(mark),
        };
        Ok(ask!(
            self,
            Call::CreateLoadBalancer {
                key: Some(mark.key()),
                request
            },
            LoadBalancer
        )?
        .into())
    }

    async fn delete_balancer(&self, id: &str) -> Result<Balancer> {
        Ok(ask!(self, Call::DeleteLoadBalancer(id.into()), LoadBalancer)?.into())
    }

    async fn register(&self, balancer: &str, instance: &str) -> Result<Balancer> {
        Ok(ask!(
            self,
            Call::Register {
                balancer: balancer.into(),
                instance: instance.into()
            },
            LoadBalancer
        )?
        .into())
    }

    async fn deregister(&self, balancer: &str, instance: &str) -> Result<Balancer> {
        Ok(ask!(
            self,
            Call::Deregister {
                balancer: balancer.into(),
                instance: instance.into()
            },
            LoadBalancer
        )?
        .into())
    }
}
