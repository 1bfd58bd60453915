//! Every row of the cluster's plan. They use none of the cloud's own spec fields, so they hold for
//! any adapter.

use std::sync::Arc;

use capi_provider_runtime::capi::{Endpoint, MANAGED_BY_ANNOTATION, PAUSED_ANNOTATION};
use capi_provider_runtime::launch::{BalancerIs, Operation, Record};
use capi_provider_runtime::reconcile::Reason;
use capi_provider_runtime::store::Stored;
use kube::Resource;
use serde_json::{Value, json};

use super::observation::{Need, Observation};
use super::plan::{Decision, Plan, Step, Warning, plan};
use crate::api::{InfraCluster, InfraClusterSpec, NAMES};
use crate::cloud::{Adapter, Balancer, Conventions, Id, Part, State};
use crate::reasons;
use crate::test_specs::complete;

const DELETED_AT: &str = "2026-01-01T00:00:00Z";

/// An observation in the making. `settled()` gives a ready cluster, and each case changes a little.
struct Case {
    cluster: Value,
    owner: Value,
    seen: Observation,
}

fn record(balancer: BalancerIs) -> Record {
    let mut record = Record::new("a".into(), None, None);
    record.token = "00000000-0000-4000-8000-000000000000".into();
    record.balancer = balancer;
    record
}

fn endpoint() -> Endpoint {
    Endpoint {
        host: Some("h".into()),
        port: Some(1),
    }
}

fn balancer(state: State) -> Option<Balancer> {
    Some(Balancer {
        id: Id::new("lb"),
        state,
        endpoint: endpoint(),
        ..Balancer::default()
    })
}

fn begin(balancer: BalancerIs) -> Step {
    Step::BeginRecord {
        account: "a".into(),
        balancer,
    }
}

fn settled() -> Case {
    let mut seen = Observation::new(Arc::default(), true);
    seen.confirmed_by_api_server.set(());
    seen.has_members.set(false);
    seen.unheld_secret.set(None);
    seen.account.set(Ok("a".into()));
    seen.zones.set(Vec::new());
    seen.network.set(Vec::new());
    seen.balancer.set(balancer(State::Running));
    seen.adoptable.set(None);
    seen.next_attempt_is_due.set(false);
    seen.absence_is_final.set(false);
    let owner = json!({"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Cluster", "name": "c", "uid": "u"});
    let metadata = json!({"name": "c", "resourceVersion": "1", "finalizers": [NAMES.finalizer], "ownerReferences": [owner]});
    let reference =
        json!({"apiGroup": InfraCluster::group(&()), "kind": InfraCluster::kind(&()), "name": "c"});
    let case = Case {
        cluster: json!({"metadata": metadata, "spec": {"controlPlaneEndpoint": endpoint()}}),
        owner: json!({"spec": {"infrastructureRef": reference}}),
        seen,
    };
    case.recorded(&record(BalancerIs::Ours))
}

/// It has its record, and no balancer yet.
fn recorded() -> Case {
    settled()
        .with(|it| it.cluster["spec"] = json!({}))
        .found(None)
}

fn new() -> Case {
    recorded()
        .no_record()
        .with(|it| it.cluster["metadata"]["finalizers"] = json!([]))
}

impl Case {
    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn annotated(self, key: &str, value: &str) -> Self {
        self.with(|it| it.cluster["metadata"]["annotations"][key] = json!(value))
    }

    fn recorded(self, record: &Record) -> Self {
        self.annotated(NAMES.launch_annotation, &json!(record).to_string())
    }

    fn no_record(self) -> Self {
        self.with(|it| it.cluster["metadata"]["annotations"] = json!({}))
    }

    fn deleting(self) -> Self {
        self.with(|it| it.cluster["metadata"]["deletionTimestamp"] = json!(DELETED_AT))
    }

    fn found(self, balancer: Option<Balancer>) -> Self {
        self.with(|it| it.seen.balancer.set(balancer))
    }

    fn after_the_wait(self) -> Self {
        self.with(|it| it.seen.absence_is_final.set(true))
    }

    fn owner_at(self, host: &str) -> Self {
        self.with(|it| it.owner["spec"]["controlPlaneEndpoint"] = json!({"host": host, "port": 1}))
    }

    fn plan(mut self) -> Plan {
        complete::<InfraClusterSpec>(&mut self.cluster);
        self.seen.cluster = Arc::new(Stored::parse(&self.cluster.to_string()).unwrap());
        self.seen.owner.set(Some(Arc::new(
            Stored::parse(&self.owner.to_string()).unwrap(),
        )));
        plan(&self.seen)
    }

    #[track_caller]
    fn takes(self, step: Step) {
        assert_eq!(self.plan(), Ok(Decision::Act(step)));
    }

    #[track_caller]
    fn reports(self, reason: Reason) {
        match self.plan() {
            Ok(Decision::Report(report)) => assert_eq!(report.reason, reason),
            other => panic!("expected {reason}, got {other:?}"),
        }
    }
}

#[test]
fn a_cluster_that_is_not_ours_paused_or_unowned_gets_nothing() {
    assert_eq!(
        settled().with(|it| it.seen.is_selected = false).plan(),
        Ok(Decision::Ignore)
    );
    assert_eq!(
        settled().annotated(PAUSED_ANNOTATION, "").plan(),
        Ok(Decision::Paused)
    );
    settled()
        .annotated(NAMES.launch_annotation, "")
        .reports(Reason::UNREADABLE);
    settled()
        .with(|it| it.cluster["metadata"]["ownerReferences"] = json!([]))
        .reports(reasons::WAITING_FOR_CLUSTER);
}

#[test]
fn an_externally_managed_cluster_only_ever_loses_our_finalizer() {
    let theirs = || settled().annotated(MANAGED_BY_ANNOTATION, "");
    assert_eq!(theirs().plan(), Ok(Decision::Ignore));
    assert_eq!(
        theirs().deleting().annotated(PAUSED_ANNOTATION, "").plan(),
        Ok(Decision::Ignore)
    );
    theirs().deleting().takes(Step::RemoveFinalizer);
}

#[test]
fn a_new_token_is_taken_only_once_the_api_server_has_shown_the_cluster() {
    let unconfirmed = new().with(|it| it.seen.confirmed_by_api_server.forget());
    assert_eq!(unconfirmed.plan(), Err(Need::Confirmation));
}

#[test]
fn a_new_cluster_stores_its_record_before_it_makes_a_balancer() {
    let refused = |it: &mut Case| {
        it.seen
            .account
            .set(Err(Reason::CREDENTIALS_REFUSED.because("")))
    };
    new().with(refused).takes(Step::AddFinalizer);
    recorded()
        .no_record()
        .with(refused)
        .reports(Reason::CREDENTIALS_REFUSED);
    new().takes(begin(if Adapter::HAS_LOAD_BALANCERS {
        BalancerIs::Ours
    } else {
        BalancerIs::Absent
    }));
    new()
        .recorded(&record(BalancerIs::Ours))
        .takes(Step::AddFinalizer);

    assert_eq!(
        recorded()
            .with(|it| it.seen.confirmed_by_api_server.forget())
            .plan(),
        Err(Need::Confirmation)
    );
    recorded()
        .with(|it| it.owner["metadata"]["deletionTimestamp"] = json!(DELETED_AT))
        .reports(reasons::WAITING_FOR_CLUSTER);
    recorded().takes(Step::CreateBalancer(record(BalancerIs::Ours)));
    recorded()
        .found(balancer(State::Pending))
        .takes(Step::SetEndpoint(endpoint()));
}

#[test]
fn an_endpoint_from_elsewhere_gets_no_balancer() {
    new()
        .with(|it| it.cluster["spec"]["controlPlaneEndpoint"] = json!(endpoint()))
        .takes(begin(BalancerIs::Absent));
    new()
        .owner_at("theirs")
        .after_the_wait()
        .takes(begin(BalancerIs::Absent));

    let without = || recorded().recorded(&record(BalancerIs::Absent));
    without().reports(reasons::WAITING_FOR_ENDPOINT);
    without().owner_at("theirs").reports(Reason::READY);
    without().deleting().takes(Step::RemoveFinalizer);

    // The Cluster gets its endpoint after the record is stored.
    recorded().owner_at("theirs").reports(Reason::PROVISIONING);
    recorded()
        .owner_at("theirs")
        .after_the_wait()
        .takes(Step::RewriteRecord(record(BalancerIs::Absent)));
    settled()
        .owner_at("theirs")
        .takes(Step::Warn(Warning::EndpointsDiffer));
    settled()
        .owner_at("theirs")
        .with(|it| it.seen.has_warned = true)
        .reports(Reason::READY);
}

#[test]
fn an_outage_keeps_a_deleted_cluster_that_may_have_a_balancer_to_adopt_and_bad_credentials_do_not()
{
    let is_kept = |reason: Reason| {
        let case = recorded().no_record().deleting().owner_at("h");
        let case = case.with(|it| it.seen.account.set(Err(reason.because(""))));
        case.plan() != Ok(Decision::Act(Step::RemoveFinalizer))
    };
    assert_eq!(
        is_kept(Reason::CLOUD_UNAVAILABLE),
        Adapter::HAS_LOAD_BALANCERS
    );
    assert!(!is_kept(Reason::CREDENTIALS_REFUSED));
}

#[test]
fn only_a_cluster_with_no_balancer_adopts_one() {
    let beside = |case: Case| {
        case.owner_at("h")
            .with(|it| it.seen.adoptable.set(balancer(State::Running)))
    };
    let adopts = |case: Case| {
        beside(case).plan()
            == Ok(Decision::Act(Step::Adopt {
                account: "a".into(),
            }))
    };
    for case in [
        new(),
        recorded().recorded(&record(BalancerIs::Absent)),
        recorded().no_record().deleting(),
    ] {
        assert_eq!(adopts(case), Adapter::HAS_LOAD_BALANCERS);
    }
    assert!(!adopts(settled()) && !adopts(recorded()));
    assert!(!adopts(new().with(
        |it| it.owner["spec"]["infrastructureRef"]["name"] = json!("another")
    )));
}

#[test]
fn an_operation_is_awaited_and_only_its_failure_changes_the_key() {
    let awaiting = |operation| {
        let mut record = record(BalancerIs::Ours);
        record.operation = Some("op".into());
        recorded()
            .recorded(&record)
            .with(|it| it.seen.operation.set(operation))
    };
    let failed = || awaiting(Operation::Failed("no".into()));
    awaiting(Operation::Pending).reports(Reason::PROVISIONING);
    awaiting(Operation::Pending)
        .deleting()
        .after_the_wait()
        .reports(reasons::DELETING);
    awaiting(Operation::Unknown).takes(Step::RewriteRecord(record(BalancerIs::Ours)));
    failed().reports(reasons::OPERATION_FAILED);
    failed()
        .with(|it| it.seen.next_attempt_is_due.set(true))
        .takes(Step::RewriteRecord(record(BalancerIs::Ours).next_attempt()));
}

#[test]
fn readiness_follows_the_balancer_and_a_lost_one_is_never_replaced() {
    for (found, expected) in [
        (balancer(State::Running), Reason::READY),
        (balancer(State::Pending), Reason::PROVISIONING),
        (balancer(State::Other("new".into())), reasons::UNKNOWN_STATE),
        (balancer(State::Terminated), reasons::GONE),
        (None, reasons::NOT_FOUND),
    ] {
        settled().found(found).reports(expected);
    }
    settled()
        .found(None)
        .after_the_wait()
        .reports(reasons::GONE);
    settled()
        .with(|it| it.cluster["spec"]["controlPlaneEndpoint"]["port"] = json!(2))
        .reports(reasons::GONE);
}

#[test]
fn deletion_waits_for_machines_then_for_the_balancer_and_then_removes_the_network() {
    let deleting = || settled().deleting();
    let part = |state| {
        |it: &mut Case| {
            it.seen.network.set(vec![Part {
                id: Id::new("net"),
                state,
                ..Part::default()
            }])
        }
    };
    deleting()
        .with(|it| it.seen.has_members.set(true))
        .reports(reasons::WAITING_FOR_MACHINES);
    deleting().no_record().takes(Step::RemoveFinalizer);
    deleting()
        .with(part(State::Running))
        .takes(Step::DeleteBalancer(Id::new("lb")));
    deleting()
        .found(balancer(State::Terminating))
        .reports(reasons::DELETING);
    deleting().found(None).reports(reasons::DELETING);
    deleting()
        .found(None)
        .after_the_wait()
        .takes(Step::Warn(Warning::BalancerNotFound));
    recorded()
        .deleting()
        .after_the_wait()
        .takes(Step::RemoveFinalizer);

    let after_the_balancer = || deleting().found(balancer(State::Terminated));
    after_the_balancer()
        .with(part(State::Running))
        .takes(Step::RemovePart(Id::new("net")));
    after_the_balancer()
        .with(part(State::Terminating))
        .reports(reasons::DELETING);
    after_the_balancer().takes(Step::RemoveFinalizer);
}
