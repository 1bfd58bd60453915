//! From a request to a call, and from the model's verdict to a response.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use fakecloud_sdk::{
    ACCOUNT_HEADER, Code, OPERATOR_HEADER, Operation, REGION_HEADER, REQUEST_ID_HEADER, ResizeGroup,
};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::header::{
    CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS,
};
use serde::Serialize;
use tokio::time::sleep;

use super::request::{Request, Source};
use super::{Server, control, openapi};
use crate::console;
use crate::model::{Call, Caller, Delivery, Refusal};

type Response = hyper::Response<Full<Bytes>>;
/// A reply's body, or its error.
pub type Answer = Result<Vec<u8>, Refusal>;

/// A hang ends when the client gives up. This bounds it for one that never does.
const LONGEST_HANG: Duration = Duration::from_secs(3600);

/// An error closes the connection with no reply.
pub async fn handle(
    server: Arc<Server>,
    request: hyper::Request<Incoming>,
) -> io::Result<Response> {
    if let Some(page) = console::page(request.method(), request.uri().path()) {
        return page.map_err(io::Error::other);
    }
    let mut request = Request::new(request);
    let (answer, delivery) = route(&server, &mut request)
        .await
        .unwrap_or_else(|refusal| at_once(Err(refusal)));
    request.discard();
    match delivery {
        Delivery::After(delay) if delay.is_zero() => {}
        Delivery::After(delay) => sleep(delay).await,
        Delivery::Hang => {
            sleep(LONGEST_HANG).await;
            return Err(io::ErrorKind::TimedOut.into());
        }
        Delivery::Drop => return Err(io::ErrorKind::ConnectionAborted.into()),
    }
    respond(answer).map_err(io::Error::other)
}

async fn route(server: &Server, request: &mut Request) -> Result<(Answer, Delivery), Refusal> {
    let (method, uri) = (request.head.method.clone(), request.head.uri.clone());
    let path = segments(&uri)?;
    let route = (method.as_str(), &path[..]);
    request.check_site()?;
    if route == ("GET", &["health"]) {
        return Ok(at_once(json(&serde_json::json!({ "status": "ok" }))));
    }
    if route == ("GET", &["openapi.json"]) {
        return Ok(at_once(json(&openapi::document())));
    }
    let token = request
        .token()
        .ok_or_else(|| Refusal::new(Code::Unauthorized, "send `Authorization: Bearer TOKEN`"))?;
    let account = server.tokens.lock().account(token);
    let account = account.ok_or_else(|| {
        Refusal::new(
            Code::Unauthorized,
            "the token is not in the cloud's token file",
        )
    })?;
    if control::serves(&path) {
        Refusal::unless_account(&account, request.header(ACCOUNT_HEADER))?;
        return Ok(at_once(
            control::answer(server, &account, route, request).await,
        ));
    }
    let call = read_call(request).await?;
    let operator = request.header(OPERATOR_HEADER) == Some("true");
    let caller = Caller {
        account: &account,
        expected_account: request.header(ACCOUNT_HEADER),
        operator,
    };
    let verdict = server.with_cloud(|cloud, now| cloud.call(now, caller, call));
    Ok((
        verdict.result.and_then(|reply| json(&reply)),
        verdict.delivery,
    ))
}

/// No id needs escaping, so path segments are taken as they are.
fn segments(uri: &hyper::Uri) -> Result<Vec<&str>, Refusal> {
    let path = uri.path().strip_prefix("/v1/").ok_or_else(unknown_route)?;
    Ok(path.split('/').collect())
}

/// What the request asks of the model.
pub async fn read_call(request: &mut Request<impl Source>) -> Result<Call, Refusal> {
    let (method, uri) = (request.head.method.clone(), request.head.uri.clone());
    let route = (method.as_str(), &segments(&uri)?[..]);
    let mut call = parse(route, request).await.ok_or_else(unknown_route)?;
    // Ignoring it would put a resource outside the network that its caller meant.
    if request.header("network").is_some() {
        let message = "there is no Network header; send `network` in the create's body";
        let refusal = Refusal::new(Code::MalformedRequest, message);
        call = Call::Malformed(call.subject().0, refusal);
    }
    if let Some(region) = request.header(REGION_HEADER) {
        call = call.in_region(region);
    }
    Ok(call)
}

async fn parse(route: (&str, &[&str]), request: &mut Request<impl Source>) -> Option<Call> {
    let or_malformed = |operation, call: Result<Call, Refusal>| {
        call.unwrap_or_else(|why| Call::Malformed(operation, why))
    };
    Some(match route {
        ("GET", ["account"]) => Call::GetAccount,
        ("GET", ["catalogue"]) => Call::GetCatalogue,
        ("POST", ["instances"]) => {
            let body = request.json().await;
            let call = request.key().and_then(|key| {
                Ok(Call::CreateInstance {
                    key,
                    request: body?,
                })
            });
            or_malformed(Operation::CreateInstance, call)
        }
        ("GET", ["instances"]) => or_malformed(
            Operation::ListInstances,
            request.list_query().map(Call::ListInstances),
        ),
        ("GET", &["instances", id]) => Call::GetInstance(id.into()),
        ("DELETE", &["instances", id]) => Call::TerminateInstance(id.into()),
        ("POST", &["instances", id, "stop"]) => Call::StopInstance(id.into()),
        ("POST", &["instances", id, "start"]) => Call::StartInstance(id.into()),
        ("PATCH", &["instances", id, "tags"]) => or_malformed(
            Operation::UpdateTags,
            request
                .json()
                .await
                .map(|change| Call::UpdateTags(id.into(), change)),
        ),
        ("GET", &["instances", id, "logs"]) => Call::GetLogs(id.into()),
        ("POST", ["load-balancers"]) => {
            let body = request.json().await;
            let call = request.key().and_then(|key| {
                Ok(Call::CreateLoadBalancer {
                    key,
                    request: body?,
                })
            });
            or_malformed(Operation::CreateLoadBalancer, call)
        }
        ("GET", ["load-balancers"]) => or_malformed(
            Operation::ListLoadBalancers,
            request.list_query().map(Call::ListLoadBalancers),
        ),
        ("GET", &["load-balancers", id]) => Call::GetLoadBalancer(id.into()),
        ("DELETE", &["load-balancers", id]) => Call::DeleteLoadBalancer(id.into()),
        ("PUT", &["load-balancers", id, "targets", target]) => Call::Register {
            balancer: id.into(),
            instance: target.into(),
        },
        ("DELETE", &["load-balancers", id, "targets", target]) => Call::Deregister {
            balancer: id.into(),
            instance: target.into(),
        },
        ("POST", ["networks"]) => {
            let body = request.json().await;
            let call = request.key().and_then(|key| {
                Ok(Call::CreateNetwork {
                    key,
                    request: body?,
                })
            });
            or_malformed(Operation::CreateNetwork, call)
        }
        ("GET", ["networks"]) => or_malformed(
            Operation::ListNetworks,
            request.list_query().map(Call::ListNetworks),
        ),
        ("DELETE", &["networks", id]) => Call::DeleteNetwork(id.into()),
        ("POST", ["groups"]) => {
            let body = request.json().await;
            let call = request.key().and_then(|key| {
                Ok(Call::CreateGroup {
                    key,
                    request: body?,
                })
            });
            or_malformed(Operation::CreateGroup, call)
        }
        ("GET", ["groups"]) => or_malformed(
            Operation::ListGroups,
            request.list_query().map(Call::ListGroups),
        ),
        ("GET", &["groups", id]) => Call::GetGroup(id.into()),
        ("DELETE", &["groups", id]) => Call::DeleteGroup(id.into()),
        ("PUT", &["groups", id, "size"]) => {
            let call = |body: ResizeGroup| Call::ResizeGroup(id.into(), body.desired_size);
            or_malformed(Operation::ResizeGroup, request.json().await.map(call))
        }
        ("PUT", &["groups", id, "template"]) => {
            let call = |template| Call::SetGroupTemplate(id.into(), template);
            or_malformed(Operation::SetGroupTemplate, request.json().await.map(call))
        }
        ("DELETE", &["groups", id, "unused-versions"]) => Call::PruneGroupVersions(id.into()),
        ("PATCH", &["groups", id, "tags"]) => {
            let call = |change| Call::UpdateGroupTags(id.into(), change);
            or_malformed(Operation::UpdateTags, request.json().await.map(call))
        }
        ("DELETE", &["groups", id, "members", member]) => Call::RemoveMember {
            group: id.into(),
            instance: member.into(),
        },
        ("GET", &["operations", id]) => Call::GetOperation(id.into()),
        _ => return None,
    })
}

pub fn respond(answer: Answer) -> hyper::http::Result<Response> {
    let request_id = format!("req-{:016x}", rand::random::<u64>());
    let mut response = hyper::Response::builder()
        .header(CONTENT_TYPE, "application/json")
        .header(X_CONTENT_TYPE_OPTIONS, "nosniff")
        .header(CACHE_CONTROL, "no-store")
        .header(REQUEST_ID_HEADER, &request_id);
    let refusal = match answer {
        Ok(body) => return response.body(body.into()),
        Err(refusal) => refusal,
    };
    if let Some(wait) = refusal.retry_after {
        response = response.header(RETRY_AFTER, wait.as_secs());
    }
    if refusal.code == Code::Unauthorized {
        response = response.header(WWW_AUTHENTICATE, "Bearer");
    }
    response.status(refusal.code.status()).body(
        json(&refusal.into_error(request_id))
            .unwrap_or_default()
            .into(),
    )
}

fn at_once(answer: Answer) -> (Answer, Delivery) {
    (answer, Delivery::After(Duration::ZERO))
}

pub fn json(value: &impl Serialize) -> Answer {
    serde_json::to_vec(value).map_err(|error| Refusal::new(Code::Internal, error.to_string()))
}

pub fn unknown_route() -> Refusal {
    Refusal::new(
        Code::UnknownRoute,
        "the cloud has no such path and method; /v1/openapi.json lists them",
    )
}
