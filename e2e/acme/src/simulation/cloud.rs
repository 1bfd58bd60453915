//! The cloud's model, and the way to it from Acme's own adapter, which leads over no network.

use std::sync::Arc;
use std::time::Duration;

use cluster_api_provider_acme::cloud::Connector;
use fakecloud::model::{Call, Caller, Delivery, Refusal, Reply, Verdict};
use fakecloud::wire;
use fakecloud_sdk::{self as sdk, Code};
use tokio::time::sleep;

use super::ledger::Acting;
use super::schedule::Request;
use super::world::{ACCOUNT, OTHER_ACCOUNT, Process, World};

pub const ADDRESS: &str = "http://cloud.test";
const OTHER_ADDRESS: &str = "http://other-cloud.test";

pub const OPERATOR: Caller = Caller {
    account: ACCOUNT,
    expected_account: None,
    operator: true,
};

impl World {
    /// An operator's call.
    pub fn operate(&mut self, call: Call) -> Option<Reply> {
        self.call(OPERATOR, call).result.ok()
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

    /// Judges a manager's call, and makes it. `None` if it gets no answer.
    fn take(&mut self, from: &Sender, mut call: Call) -> Option<Verdict> {
        let account = match from.token {
            OTHER_ACCOUNT => OTHER_ACCOUNT,
            _ => ACCOUNT,
        };
        let caller = Caller {
            account,
            expected_account: from.expected_account,
            operator: false,
        };
        self.count("cloud calls");
        if from.is_astray {
            self.judge_stray_call(&call);
            return Some(self.other_cloud.call(self.now(), caller, call));
        }
        self.judge_call(from.acting, &call);
        if let (Call::CreateInstance { key, .. }, true) = (&mut call, self.ignores_keys) {
            *key = None;
        }
        if from.token == ACCOUNT && self.is_revoked {
            return Some(Verdict {
                result: Err(Refusal::new(Code::Unauthorized, "revoked")),
                delivery: Delivery::After(Duration::ZERO),
                changed: false,
            });
        }
        // Whatever launches with the other token rightly stays in the other account. That is no test of anything.
        let is_new = from
            .acting
            .is_some_and(|it| self.ledger.lives[it.life].is_new());
        (account == ACCOUNT || !is_new).then(|| self.call(caller, call))
    }
}

/// Who makes a call.
struct Sender<'a> {
    acting: Option<Acting>,
    token: &'a str,
    expected_account: Option<&'a str>,
    is_astray: bool,
}

/// The provider's own connector, for one manager.
pub fn connector(client: &sdk::Client, process: Arc<Process>) -> Connector {
    let address = if process.is_astray {
        OTHER_ADDRESS
    } else {
        ADDRESS
    };
    let send = move |request| carry(process.clone(), request);
    Connector::with_client(client.clone().with_transport(send), address)
}

/// The server's own code reads the request, and writes the response.
async fn carry(process: Arc<Process>, request: reqwest::Request) -> Option<reqwest::Response> {
    let mut request = wire::Request::new(http::Request::<reqwest::Body>::try_from(request).ok()?);
    let call = wire::read_call(&mut request).await.ok()?;
    let sort = if call.subject().0.is_write() {
        Request::CloudWrite
    } else {
        Request::CloudRead
    };
    let current = capi_provider_runtime::reconcile::current();
    let (token, expected_account) = (request.token()?, request.header(sdk::ACCOUNT_HEADER));
    let verdict = process.send(sort, |world| {
        let from = Sender {
            acting: current.map(|current| world.acting(&current)),
            token,
            expected_account,
            is_astray: process.is_astray,
        };
        world.take(&from, call)
    });
    let verdict = verdict.await??;
    match verdict.delivery {
        Delivery::After(Duration::ZERO) => {}
        Delivery::After(delay) => sleep(delay).await,
        Delivery::Hang => std::future::pending().await,
        Delivery::Drop => return None,
    }
    let response = wire::respond(verdict.result.and_then(|reply| wire::json(&reply))).ok()?;
    Some(response.map(reqwest::Body::wrap).into())
}
