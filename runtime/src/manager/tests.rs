//! Flags, and in virtual time, health and leader election. The Lease is kept as an API server would keep it.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use clap::{Args, Command, FromArgMatches};
use http::{Method, Request, Response};
use kube::client::Body;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use tower::ServiceExt;

use super::Flags;
use super::leader::Leader;
use super::servers::health_routes;
use crate::capi::Cluster;
use crate::jitter::Jitter;
use crate::names::TEST_NAMES;
use crate::store::{ApiServer, Presence, Shared, Store};
use crate::throttle::Throttle;

const SECOND: Duration = Duration::from_secs(1);

fn flags(args: &[&str]) -> Flags {
    let command = Flags::augment_args(Command::new("test").no_binary_name(true));
    Flags::from_arg_matches(&command.get_matches_from(args)).unwrap()
}

fn api_server(client: kube::Client) -> ApiServer {
    ApiServer::new(
        Arc::new(move || Ok(client.clone())),
        Throttle::new(None, Jitter::new(0)),
    )
    .unwrap()
}

#[derive(Default)]
struct Server {
    lease: Option<Value>,
    version: u64,
}

impl Server {
    fn serve(&mut self, method: &Method, body: &[u8]) -> (u16, Value) {
        if method == Method::GET {
            return self
                .lease
                .clone()
                .map_or((404, Value::Null), |lease| (200, lease));
        }
        let mut new: Value = serde_json::from_slice(body).unwrap();
        let stored = self.lease.clone().unwrap_or_default();
        if new["metadata"]["resourceVersion"] != stored["metadata"]["resourceVersion"] {
            return (409, Value::Null);
        }
        self.version += 1;
        new["metadata"]["resourceVersion"] = self.version.to_string().into();
        self.lease = Some(new.clone());
        (200, new)
    }
}

struct Candidate {
    leader: Arc<Leader>,
    /// So many of its next requests are never answered.
    hangs: Arc<Mutex<u32>>,
    leads_since: Arc<Mutex<Option<Instant>>>,
    /// Gives the time at which it gave up.
    task: JoinHandle<Instant>,
}

fn candidate(server: &Arc<Mutex<Server>>) -> Candidate {
    let hangs = Arc::new(Mutex::new(0_u32));
    let (server, left) = (server.clone(), hangs.clone());
    let service = tower::service_fn(move |request: Request<Body>| {
        let (server, left) = (server.clone(), left.clone());
        async move {
            let after = left.lock().checked_sub(1);
            if let Some(after) = after {
                *left.lock() = after;
                pending::<()>().await;
            }
            let (head, body) = request.into_parts();
            let body = body.collect_bytes().await.unwrap();
            let (status, reply) = server.lock().serve(&head.method, &body);
            Response::builder()
                .status(status)
                .body(Body::from(reply.to_string().into_bytes()))
        }
    });
    let api = api_server(kube::Client::new(service, ""));
    let leader = Arc::new(Leader::new(Arc::new(api), &TEST_NAMES, &flags(&[])));
    let leads_since = Arc::new(Mutex::new(None));
    let (it, since) = (leader.clone(), leads_since.clone());
    let task = tokio::spawn(async move {
        let work = async {
            *since.lock() = Some(Instant::now());
            pending().await
        };
        assert!(it.lead(work).await.to_string().contains("lost the Lease"));
        Instant::now()
    });
    Candidate {
        leader,
        hangs,
        leads_since,
        task,
    }
}

/// A leader, and a standby that has waited for a minute.
async fn pair() -> (Candidate, Candidate) {
    let server = Arc::default();
    let leader = candidate(&server);
    sleep(SECOND / 2).await;
    let standby = candidate(&server);
    sleep(60 * SECOND).await;
    assert!(leader.leads_since.lock().is_some() && standby.leads_since.lock().is_none());
    (leader, standby)
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_is_cut_off_gives_up_before_the_standby_leads() {
    let (leader, standby) = pair().await;
    let cut_off = Instant::now();
    *leader.hangs.lock() = u32::MAX;
    let gave_up = leader.task.await.unwrap();
    sleep(20 * SECOND).await;
    let took_over = standby.leads_since.lock().unwrap();
    assert!(gave_up <= cut_off + 10 * SECOND && gave_up + 5 * SECOND <= took_over);
    assert!(took_over <= cut_off + 17 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn requests_that_hang_are_followed_by_others_within_the_deadline() {
    let (leader, standby) = pair().await;
    *leader.hangs.lock() = 3;
    sleep(60 * SECOND).await;
    assert_eq!(*leader.hangs.lock(), 0);
    assert!(!leader.task.is_finished() && standby.leads_since.lock().is_none());
}

#[tokio::test(start_paused = true)]
async fn only_the_holder_can_release_the_lease_and_the_standby_then_leads_at_once() {
    let (leader, standby) = pair().await;
    leader.task.abort();
    standby.leader.release().await;
    sleep(3 * SECOND).await;
    assert!(standby.leads_since.lock().is_none());
    leader.leader.release().await;
    sleep(3 * SECOND).await;
    assert!(standby.leads_since.lock().is_some());
}

#[test]
fn a_flag_that_could_match_nothing_is_refused() {
    for bad in [
        "--namespace=a,b",
        "--namespace=A",
        "--namespace=a/b",
        "--watch-filter=a b",
        "--kube-api-qps=NaN",
    ] {
        let error = flags(&[bad]).check().unwrap_err().to_string();
        assert!(error.starts_with(bad.split('=').next().unwrap()), "{error}");
    }
    flags(&[
        "--namespace=",
        "--watch-filter=Team_a.1",
        "--kube-api-qps=-1",
    ])
    .check()
    .unwrap();
}

#[test]
fn feature_gates_are_read_as_upstream_reads_them() {
    let given = [
        "--feature-gates=MachinePool=true, RuntimeSDK=1,",
        "--feature-gates=MachinePool=False",
    ];
    let gates = flags(&given).gates().unwrap();
    let read = ["MachinePool", "RuntimeSDK", "ClusterTopology"].map(|name| gates.get(name));
    assert_eq!(read, [Some(false), Some(true), None]);
    for bad in ["MachinePool", "Nonsense=true", "MachinePool=perhaps"] {
        assert!(flags(&["--feature-gates", bad]).gates().is_err(), "{bad}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_cache_that_has_not_listed_for_a_minute_fails_both_probes_until_it_does() {
    let works = Arc::new(Mutex::new(true));
    let server = works.clone();
    // Each watch ends at once, so the store lists again and again.
    let service = tower::service_fn(move |request: Request<Body>| {
        let is_watch = request
            .uri()
            .query()
            .is_some_and(|query| query.contains("watch"));
        let body = if is_watch {
            ""
        } else {
            r#"{"metadata": {"resourceVersion": "1"}}"#
        };
        let status = if *server.lock() { 200 } else { 403 };
        std::future::ready(
            Response::builder()
                .status(status)
                .body(Body::from(body.as_bytes().to_vec())),
        )
    });
    let shared = Shared {
        api: api_server(kube::Client::new(service, "")),
        names: TEST_NAMES,
        namespace: None,
        watch_filter: None,
        jitter: Jitter::new(0),
    };
    let store = Store::<Cluster>::new(Arc::new(shared), None);
    let routes = health_routes(vec![store.sight()]);
    let probe = async |path| {
        let request = Request::get(path).body(Body::empty()).unwrap();
        routes
            .clone()
            .oneshot(request)
            .await
            .unwrap()
            .status()
            .as_u16()
    };
    assert_eq!(
        (probe("/healthz").await, probe("/readyz").await),
        (200, 503)
    );

    tokio::spawn(store.keep_current(Presence::Required));
    for (is_working, seconds, expected) in [
        (true, 100, 200),
        (false, 40, 200),
        (false, 21, 503),
        (true, 11, 200),
    ] {
        *works.lock() = is_working;
        sleep(seconds * SECOND).await;
        assert_eq!(
            (probe("/healthz").await, probe("/readyz").await),
            (expected, expected)
        );
    }
}
