//! The plan is pure, so every row of it is a plain case here. They use none of the cloud's own spec
//! fields, so they hold for any adapter.

use std::collections::HashSet;
use std::mem::discriminant;
use std::sync::Arc;

use capi_provider_runtime::capi::{
    CONTROL_PLANE_LABEL, DELETE_FOR_MOVE_ANNOTATION, Object, PAUSED_ANNOTATION,
};
use capi_provider_runtime::launch::{Mark, Operation, Record};
use capi_provider_runtime::reconcile::Reason;
use capi_provider_runtime::store::{Kind, Stored};
use kube::Resource;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::observation::{Need, Observation, Relatives};
use super::plan::{Decision, Plan, Step, plan};
use crate::api::{InfraCluster, InfraClusterSpec, InfraMachine, InfraMachineSpec, NAMES};
use crate::cloud::{Adapter, Balancer, BootstrapData, Conventions, Id, Instance, State};
use crate::test_specs::complete;
use crate::{membership, reasons};

const TOKEN: &str = "00000000-0000-4000-8000-000000000000";
const DELETED_AT: &str = "2026-01-01T00:00:00Z";
/// Ids are digits, which the providerID of any cloud can hold.
const OURS: &str = "1";
const LAUNCHED: &str = "2";
const FOREIGN: &str = "3";

/// An observation in the making. `running()` gives a settled machine, and each case changes a little.
struct Case {
    machine: Value,
    owner: Value,
    cluster: Value,
    infra_cluster: Value,
    seen: Observation,
}

fn record() -> Record {
    let mut record = Record::new("a".into(), None, Some("r".into()));
    record.token = TOKEN.into();
    record
}

fn instance(id: &str, state: State) -> Instance {
    let mark = Mark {
        namespace: "ns".into(),
        name: if id == FOREIGN { "other" } else { "m" }.into(),
        cluster: "c".into(),
        token: TOKEN.into(),
    };
    Instance {
        id: Id::new(id),
        zone: "z".into(),
        state,
        mark: Some(mark),
        settings: Adapter::settings(&Default::default()),
        ..Instance::default()
    }
}

/// An instance with a setting that the spec does not ask for.
fn drifted(id: &str, state: State) -> Instance {
    let mut instance = instance(id, state);
    instance.settings.insert("a".into(), "b".into());
    instance
}

fn provider_id(account: &str, id: &str) -> String {
    Adapter::provider_id(account, Some("r"), &instance(id, State::Running))
}

fn balancer(targets: &[&str]) -> Option<Balancer> {
    Some(Balancer {
        id: Id::new("lb"),
        targets: targets.iter().map(|&id| Id::new(id)).collect(),
        ..Balancer::default()
    })
}

fn register() -> Step {
    Step::Register {
        balancer: Id::new("lb"),
        instance: Id::new(OURS),
    }
}

fn deregister() -> Step {
    Step::Deregister {
        balancer: Id::new("lb"),
        instance: Id::new(OURS),
    }
}

fn terminate() -> Step {
    Step::Terminate(Id::new(OURS))
}

fn begin_record() -> Step {
    Step::BeginRecord {
        account: "a".into(),
    }
}

fn running() -> Case {
    let mut seen = Observation::new(Arc::default(), true);
    seen.confirmed_by_api_server.set(());
    seen.is_wanted.set(true);
    seen.unheld_secret.set(None);
    seen.account.set(Ok("a".into()));
    seen.offered_account.set(Ok("another".into()));
    seen.bootstrap_data.set(Ok(BootstrapData {
        format: "cloud-config".into(),
        bytes: vec![].into(),
    }));
    seen.named.set(Some(instance(OURS, State::Running)));
    seen.launched.set(Some(instance(OURS, State::Running)));
    seen.next_attempt_is_due.set(false);
    seen.absence_is_final.set(false);
    seen.balancer.set(None);
    seen.has_successor.set(false);
    seen.has_cleaned_up = true;
    let metadata = json!({"namespace": "ns", "name": "m", "resourceVersion": "1", "finalizers": [NAMES.finalizer]});
    let case = Case {
        machine: json!({"metadata": metadata, "spec": {"providerID": provider_id("a", OURS)}}),
        owner: json!({"spec": {"bootstrap": {"dataSecretName": "data"}}}),
        cluster: json!({"status": {"initialization": {"infrastructureProvisioned": true}}}),
        infra_cluster: Value::Null,
        seen,
    };
    case.recorded(&record())
}

fn unlaunched() -> Case {
    running()
        .with(|it| it.machine["spec"] = json!({}))
        .with(|it| it.seen.launched.set(None))
}

impl Case {
    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn deleting(self) -> Self {
        self.with(|it| it.machine["metadata"]["deletionTimestamp"] = json!(DELETED_AT))
    }

    fn draining(self) -> Self {
        self.with(|it| it.owner["metadata"]["deletionTimestamp"] = json!(DELETED_AT))
    }

    fn annotated(self, key: &str, value: &str) -> Self {
        self.with(|it| it.machine["metadata"]["annotations"][key] = json!(value))
    }

    fn recorded(self, record: &Record) -> Self {
        self.annotated(NAMES.launch_annotation, &json!(record).to_string())
    }

    fn damaged_record(self) -> Self {
        self.annotated(NAMES.launch_annotation, "{")
    }

    fn no_record(self) -> Self {
        self.with(|it| it.machine["metadata"]["annotations"] = json!({}))
    }

    fn no_finalizer(self) -> Self {
        self.with(|it| it.machine["metadata"]["finalizers"] = json!([]))
    }

    fn operation(mut self, operation: Operation) -> Self {
        let mut record = record();
        record.operation = Some("op".into());
        self.seen.operation.set(operation);
        self.recorded(&record)
    }

    fn control_plane(mut self, balancer: Option<Balancer>) -> Self {
        self.owner["metadata"]["labels"] = json!({CONTROL_PLANE_LABEL: ""});
        self.with(|it| it.seen.balancer.set(balancer))
    }

    fn found(self, named: Instance) -> Self {
        self.with(|it| it.seen.named.set(Some(named)))
    }

    fn missing(mut self, is_final: bool) -> Self {
        self.seen.named.set(None);
        self.seen.launched.set(None);
        self.with(|it| it.seen.absence_is_final.set(is_final))
    }

    fn observation(mut self) -> Observation {
        fn parse<K: Kind>(object: &Value) -> Option<Arc<Stored<K>>> {
            (!object.is_null()).then(|| Arc::new(Stored::parse(&object.to_string()).unwrap()))
        }
        complete::<InfraMachineSpec>(&mut self.machine);
        complete::<InfraClusterSpec>(&mut self.infra_cluster);
        self.seen.machine = parse(&self.machine).unwrap();
        self.seen.relatives.set(Relatives {
            owner: parse(&self.owner),
            cluster: parse(&self.cluster),
            infra_cluster: parse(&self.infra_cluster),
        });
        self.seen
    }

    #[track_caller]
    fn plans(self, expected: Plan) {
        assert_eq!(plan(&self.observation()), expected);
    }

    #[track_caller]
    fn takes(self, step: Step) {
        self.plans(Ok(Decision::Act(step)));
    }

    #[track_caller]
    fn reports(self, reason: Reason) {
        match plan(&self.observation()) {
            Ok(Decision::Report(report)) => assert_eq!(report.reason, reason),
            other => panic!("expected {reason}, got {other:?}"),
        }
    }
}

#[test]
fn a_provider_id_reads_back_as_the_instance_that_it_was_made_for() {
    let text = provider_id("a", OURS);
    let fix =
        "`parse_provider_id` must read what `provider_id` writes, or every machine is NotOurs";
    let Some(read) = Adapter::parse_provider_id(&text) else {
        panic!("the adapter writes the providerID {text}, and cannot read it back: {fix}");
    };
    assert_eq!(
        &*read.instance, OURS,
        "the adapter reads another instance's id in {text}: {fix}"
    );
    let is_same_account = read.account.is_none_or(|account| account == "a");
    assert!(
        is_same_account,
        "the adapter reads another account in {text}; give None if it holds none: {fix}"
    );
}

#[test]
fn a_machine_outside_the_filter_or_paused_is_left_alone_even_when_deleted() {
    for case in [running, unlaunched, || running().deleting()] {
        case()
            .with(|it| it.seen.is_selected = false)
            .plans(Ok(Decision::Ignore));
        case()
            .with(|it| it.cluster["spec"]["paused"] = json!(true))
            .plans(Ok(Decision::Paused));
        for key in [PAUSED_ANNOTATION, DELETE_FOR_MOVE_ANNOTATION] {
            case().annotated(key, "").plans(Ok(Decision::Paused));
        }
    }
}

#[test]
fn deletion_deregisters_terminates_waits_and_only_then_removes_the_finalizer() {
    let deleting = || running().deleting();
    unlaunched()
        .deleting()
        .no_record()
        .takes(Step::RemoveFinalizer);
    deleting()
        .with(|it| it.seen.confirmed_by_api_server.forget())
        .plans(Err(Need::Confirmation));
    deleting().control_plane(balancer(&[])).takes(deregister());
    for state in [
        State::Pending,
        State::Running,
        State::Stopped,
        State::Other("new".into()),
    ] {
        deleting().found(instance(OURS, state)).takes(terminate());
    }
    deleting()
        .with(|it| (it.owner, it.cluster) = (Value::Null, Value::Null))
        .takes(terminate());
    deleting()
        .found(instance(OURS, State::Terminating))
        .reports(reasons::DELETING);
    deleting()
        .found(instance(OURS, State::Terminated))
        .takes(Step::RemoveFinalizer);
    deleting().missing(false).reports(reasons::DELETING);
    deleting()
        .missing(true)
        .control_plane(balancer(&[OURS]))
        .takes(deregister());
    deleting().missing(true).takes(Step::RemoveFinalizer);
    deleting().no_finalizer().plans(Ok(Decision::Ignore));
}

#[test]
fn side_resources_go_after_the_instance_however_that_went() {
    let deleting = || {
        running()
            .deleting()
            .with(|it| it.seen.has_cleaned_up = false)
    };
    let clean_up = || Step::CleanUp {
        token: TOKEN.into(),
    };
    deleting().takes(terminate());
    deleting()
        .found(instance(OURS, State::Terminated))
        .takes(clean_up());
    deleting()
        .found(instance(OURS, State::Terminated))
        .no_record()
        .takes(clean_up());
    deleting().missing(true).takes(clean_up());
}

#[test]
fn deletion_looks_by_token_too_and_never_creates() {
    let deleting = || unlaunched().deleting();
    deleting().reports(reasons::DELETING);
    deleting().missing(true).takes(Step::RemoveFinalizer);
    deleting()
        .with(|it| it.seen.launched.set(Some(instance(OURS, State::Pending))))
        .takes(terminate());
    deleting().damaged_record().reports(Reason::UNREADABLE);

    let misled = || {
        let case = running()
            .deleting()
            .found(instance(FOREIGN, State::Running));
        case.with(|it| it.machine["spec"]["providerID"] = json!(provider_id("a", FOREIGN)))
    };
    misled().takes(Step::WarnOfUnmarked(Id::new(FOREIGN)));
    misled()
        .with(|it| it.seen.has_warned = true)
        .takes(terminate());
    misled()
        .with(|it| it.seen.has_warned = true)
        .no_record()
        .takes(Step::RemoveFinalizer);
}

#[test]
fn the_gates_come_in_the_contracts_order() {
    let new = || unlaunched().no_record().no_finalizer();
    let failed = |it: &mut Case| it.machine["status"] = json!({"failureReason": "x"});
    new()
        .with(|it| it.owner = Value::Null)
        .reports(reasons::WAITING_FOR_MACHINE);
    new()
        .with(|it| it.cluster = Value::Null)
        .reports(reasons::WAITING_FOR_CLUSTER);
    new().with(failed).reports(Reason::INVALID_SPEC);
    running().with(failed).reports(reasons::GONE);
    running()
        .with(|it| it.machine["spec"]["providerID"] = json!(7))
        .reports(Reason::UNREADABLE);
    running().no_finalizer().takes(Step::AddFinalizer);
    unlaunched().no_finalizer().takes(Step::AddFinalizer);
    new().takes(begin_record());

    let ours =
        json!({"apiGroup": InfraCluster::group(&()), "kind": InfraCluster::kind(&()), "name": "c"});
    let (no_data, refused) = (
        reasons::BOOTSTRAP_DATA_UNAVAILABLE,
        Reason::CREDENTIALS_REFUSED,
    );
    type Change<'a> = &'a dyn Fn(&mut Case);
    let waits: [(Change, _); 5] = [
        (
            &|it| it.cluster["status"] = json!({}),
            reasons::WAITING_FOR_CLUSTER_INFRASTRUCTURE,
        ),
        (
            &|it| it.cluster["spec"]["infrastructureRef"] = ours.clone(),
            reasons::WAITING_FOR_CLUSTER_INFRASTRUCTURE,
        ),
        (
            &|it| it.owner["spec"] = json!({}),
            reasons::WAITING_FOR_BOOTSTRAP_DATA,
        ),
        (
            &|it| it.seen.bootstrap_data.set(Err(no_data.because(""))),
            no_data,
        ),
        (&|it| it.seen.account.set(Err(refused.because(""))), refused),
    ];
    for (change, reason) in waits {
        new().with(change).takes(Step::AddFinalizer);
        unlaunched().no_record().with(change).reports(reason);
    }
}

#[test]
fn a_launch_needs_the_record_a_search_by_token_and_a_read_past_the_cache() {
    unlaunched().no_record().takes(begin_record());
    unlaunched().damaged_record().reports(Reason::UNREADABLE);
    unlaunched()
        .with(|it| it.seen.launched.forget())
        .plans(Err(Need::Launched));
    unlaunched()
        .with(|it| it.seen.confirmed_by_api_server.forget())
        .plans(Err(Need::Confirmation));
    unlaunched()
        .with(|it| it.seen.is_wanted.set(false))
        .reports(reasons::WAITING_FOR_MACHINE);
    unlaunched().takes(Step::Launch(record()));
    for state in [State::Pending, State::Terminated] {
        let found = unlaunched().with(|it| it.seen.launched.set(Some(instance(OURS, state))));
        found
            .with(|it| it.owner["spec"] = json!({}))
            .takes(Step::SetProviderId(provider_id("a", OURS)));
    }
}

#[test]
fn the_key_changes_only_after_a_definite_failure_that_left_nothing_live() {
    let failed = || unlaunched().operation(Operation::Failed("no".into()));
    let due = |it: &mut Case| it.seen.next_attempt_is_due.set(true);
    let left = |state| |it: &mut Case| it.seen.launched.set(Some(instance(OURS, state)));
    failed().reports(reasons::OPERATION_FAILED);
    failed()
        .with(due)
        .takes(Step::RewriteRecord(record().next_attempt()));
    failed()
        .with(due)
        .with(left(State::Terminated))
        .takes(Step::RewriteRecord(record().next_attempt()));
    failed()
        .with(due)
        .with(left(State::Pending))
        .takes(Step::SetProviderId(provider_id("a", OURS)));

    let mut same_key = record();
    same_key.operation = Some("op".into());
    unlaunched()
        .operation(Operation::Unknown)
        .with(due)
        .takes(Step::Launch(same_key));
    unlaunched()
        .operation(Operation::Pending)
        .reports(Reason::PROVISIONING);
    unlaunched()
        .operation(Operation::Pending)
        .deleting()
        .missing(true)
        .reports(reasons::DELETING);
    failed()
        .deleting()
        .missing(true)
        .takes(Step::RemoveFinalizer);
}

#[test]
fn a_machine_follows_a_new_secret_only_within_its_account() {
    let mut followed = record();
    followed.secret = Some("new".into());
    for case in [running, || running().deleting()] {
        let moved = || {
            case().with(|it| it.infra_cluster = json!({"spec": {"identityRef": {"name": "new"}}}))
        };
        moved()
            .with(|it| it.seen.unheld_secret.set(Some("new".into())))
            .takes(Step::HoldSecret { name: "new".into() });
        moved()
            .with(|it| it.seen.offered_account.set(Ok("a".into())))
            .takes(Step::RewriteRecord(followed.clone()));
        let unmoved = || plan(&case().observation());
        moved().plans(unmoved());
        moved()
            .with(|it| {
                it.seen
                    .offered_account
                    .set(Err(Reason::CREDENTIALS_REFUSED.because("")))
            })
            .plans(unmoved());
    }
}

#[test]
fn readiness_follows_the_instance() {
    running()
        .found(instance(FOREIGN, State::Running))
        .reports(reasons::NOT_OURS);
    running()
        .with(|it| it.machine["spec"]["providerID"] = json!("nonsense"))
        .reports(reasons::NOT_OURS);
    running().missing(false).reports(reasons::NOT_FOUND);
    running().missing(true).reports(reasons::GONE);
    for (state, reason) in [
        (State::Terminated, reasons::GONE),
        (State::Terminating, reasons::DELETING),
        (State::Pending, Reason::PROVISIONING),
        (State::Stopped, reasons::STOPPED),
        (State::Other("new".into()), reasons::UNKNOWN_STATE),
        (State::Running, Reason::READY),
    ] {
        running().found(instance(OURS, state)).reports(reason);
    }
    running().no_record().reports(Reason::READY);

    // Only a providerID that holds an account can point outside the machine's own.
    let elsewhere = provider_id("b", OURS);
    let expected = if elsewhere == provider_id("a", OURS) {
        Reason::READY
    } else {
        reasons::NOT_OURS
    };
    running()
        .with(|it| it.machine["spec"]["providerID"] = json!(elsewhere))
        .reports(expected);
}

#[test]
fn a_running_machine_is_registered_and_updated_before_it_is_ready() {
    running().control_plane(balancer(&[])).takes(register());
    running()
        .control_plane(balancer(&[OURS]))
        .reports(Reason::READY);
    running().control_plane(None).reports(Reason::READY);
    running()
        .with(|it| it.seen.balancer.set(balancer(&[])))
        .reports(Reason::READY);
    let with_a_record =
        |it: &mut Case| it.infra_cluster = json!({"metadata": it.machine["metadata"]});
    running()
        .control_plane(None)
        .with(with_a_record)
        .reports(Reason::PROVISIONING);

    running()
        .found(drifted(OURS, State::Running))
        .takes(Step::Update);
}

#[test]
fn a_draining_machine_leaves_the_balancer_only_to_a_successor() {
    let draining = |targets| running().control_plane(balancer(targets)).draining();
    let succeeded = |it: &mut Case| it.seen.has_successor.set(true);
    draining(&[OURS]).reports(Reason::READY);
    draining(&[]).takes(register());
    draining(&[OURS]).with(succeeded).takes(deregister());
    draining(&[]).with(succeeded).reports(Reason::READY);
    let stopped = |targets| {
        draining(targets)
            .with(|it| it.machine["status"] = json!({"initialization": {"provisioned": true}}))
            .found(instance(OURS, State::Stopped))
    };
    stopped(&[OURS]).with(succeeded).takes(deregister());
    stopped(&[]).reports(reasons::STOPPED);
    running()
        .control_plane(balancer(&[OURS]))
        .with(succeeded)
        .reports(Reason::READY);
}

#[test]
fn nothing_is_launched_beside_an_infra_cluster_that_was_made_again_until_it_is_provisioned() {
    let beside = |infra_cluster| unlaunched().with(|it| it.infra_cluster = infra_cluster);
    beside(json!({})).reports(reasons::WAITING_FOR_CLUSTER_INFRASTRUCTURE);
    beside(json!({"status": {"initialization": {"provisioned": true}}}))
        .takes(Step::Launch(record()));
}

/// A member of the pool `m`, which is the name in its instance's mark. Core has made no Machine yet.
fn member() -> Case {
    running().with(|it| {
        let owner = json!({"apiVersion": InfraMachine::api_version(&()), "kind": "AnyMachinePool", "name": "m", "uid": ""});
        it.machine["metadata"]["ownerReferences"] = json!([owner]);
        it.machine["metadata"]["name"] = json!(membership::machine_name("m", OURS));
        it.owner = Value::Null;
        it.seen.group.set(Some(Id::new("g")));
        it.seen.launched.forget();
        it.seen.balancer.forget();
        it.seen.has_cleaned_up = false;
    })
}

#[test]
fn a_member_is_followed_never_launches_and_leaves_through_its_group() {
    member().reports(Reason::READY);
    member()
        .with(|it| it.machine["spec"] = json!({}))
        .with(|it| it.owner = running().owner)
        .reports(reasons::NOT_OURS);
    member().deleting().takes(Step::RemoveMember {
        group: Id::new("g"),
        instance: Id::new(OURS),
    });
    member()
        .deleting()
        .with(|it| it.seen.group.set(None))
        .takes(terminate());
    member()
        .deleting()
        .found(instance(OURS, State::Terminated))
        .takes(Step::RemoveFinalizer);
}

#[test]
fn a_copy_of_a_member_and_a_member_of_another_pool_own_nothing() {
    let copy = || member().with(|it| it.machine["metadata"]["name"] = json!("copy"));
    let other = || {
        member().with(|it| it.machine["metadata"]["ownerReferences"][0]["name"] = json!("other"))
    };
    for case in [copy, other] {
        case().reports(reasons::NOT_OURS);
        case().deleting().takes(Step::WarnOfUnmarked(Id::new(OURS)));
    }
}

fn any_sighting(rng: &mut StdRng, id: &str) -> Option<Instance> {
    let states = [
        State::Pending,
        State::Running,
        State::Stopped,
        State::Terminating,
        State::Terminated,
    ];
    let state = states.choose(rng).unwrap().clone();
    match rng.random_range(0..6) {
        0 | 1 => None,
        2 => Some(instance(FOREIGN, state)),
        3 => Some(drifted(id, state)),
        _ => Some(instance(id, state)),
    }
}

fn any_case(rng: &mut StdRng) -> Case {
    let mut case = running();
    let named = any_sighting(rng, OURS);
    let id = named.as_ref().map_or(OURS, |named| &named.id);
    case.machine["spec"]["providerID"] = json!(rng.random_bool(0.5).then(|| provider_id("a", id)));
    case.seen.named.set(named);
    case.seen.launched.set(any_sighting(rng, LAUNCHED));
    case.seen.absence_is_final.set(rng.random());
    case.seen.next_attempt_is_due.set(rng.random());
    case.seen.has_successor.set(rng.random());
    case.seen.has_warned = rng.random();
    case.seen.has_cleaned_up = rng.random();
    let changes: [fn(Case) -> Case; 17] = [
        Case::deleting,
        Case::no_finalizer,
        |case| case.operation(Operation::Pending),
        |case| case.operation(Operation::Failed(String::new())),
        Case::no_record,
        Case::damaged_record,
        |case| case.annotated(PAUSED_ANNOTATION, ""),
        |case| case.control_plane(balancer(&[])),
        |case| case.control_plane(balancer(&[OURS])).draining(),
        |case| case.with(|it| it.owner = Value::Null),
        |case| case.with(|it| it.cluster = Value::Null),
        |case| case.with(|it| it.seen.unheld_secret.set(Some("s".into()))),
        |case| case.with(|it| it.seen.named.forget()),
        |case| case.with(|it| it.seen.launched.forget()),
        |case| case.with(|it| it.seen.confirmed_by_api_server.forget()),
        |case| {
            case.with(|it| {
                it.seen
                    .account
                    .set(Err(Reason::CLOUD_UNAVAILABLE.because("")))
            })
        },
        |case| case.with(|it| it.seen.balancer.forget()),
    ];
    for change in changes {
        if rng.random_bool(0.15) {
            case = change(case);
        }
    }
    case
}

/// The invariants, written apart from the plan.
fn is_safe(step: &Step, seen: &Observation) -> bool {
    let machine = &seen.machine;
    let has_record = machine.annotation(NAMES.launch_annotation).is_some();
    let is_new = machine.spec.provider_id.is_none() && !machine.is_deleting();
    let is_confirmed = seen.confirmed_by_api_server.known().is_some();
    let operation = seen
        .record()
        .and_then(|record| record.operation)
        .and(seen.operation.known());
    let named_is_ours = matches!(seen.named.known(), Some(Some(named)) if *named.id == *OURS);
    let is_over = |found: Option<&Option<Instance>>| match found {
        Some(Some(found)) => *found.id == *FOREIGN || found.state == State::Terminated,
        Some(None) => seen.absence_is_final.known() == Some(&true),
        None => false,
    };
    let nothing_is_left = match machine.spec.provider_id {
        Some(_) => is_over(seen.named.known()),
        None => {
            !has_record
                || (is_over(seen.launched.known()) && operation != Some(&Operation::Pending))
        }
    };
    match step {
        Step::HoldSecret { .. } => true,
        Step::AddFinalizer => !machine.is_deleting(),
        Step::BeginRecord { .. } => is_new && !has_record,
        Step::RewriteRecord(record) => {
            let nothing_lives = seen
                .launched
                .known()
                .is_some_and(|it| !it.iter().any(|it| it.state.is_live()));
            is_new
                && record.token == TOKEN
                && matches!(operation, Some(Operation::Failed(_)))
                && nothing_lives
        }
        Step::Launch(record) => {
            let is_stored =
                machine.is_kept_by(NAMES.finalizer) && seen.record().as_ref() == Some(record);
            is_new
                && is_stored
                && is_confirmed
                && seen.launched.known() == Some(&None)
                && operation.is_none()
        }
        Step::SetProviderId(_) => is_new,
        Step::Register { .. } | Step::Update => named_is_ours && !machine.is_deleting(),
        Step::Deregister { instance, .. } => {
            let may_leave = seen.owner().is_some_and(Object::is_deleting)
                && seen.has_successor.known() == Some(&true);
            **instance != *FOREIGN && (machine.is_deleting() || may_leave)
        }
        Step::Terminate(id) => **id != *FOREIGN && machine.is_deleting() && is_confirmed,
        Step::RemoveMember { .. } => seen.pool().is_some(),
        Step::WarnOfUnmarked(id) => **id == *FOREIGN,
        Step::CleanUp { .. } | Step::RemoveFinalizer => machine.is_deleting() && nothing_is_left,
    }
}

#[test]
fn no_observation_launches_twice_leaks_or_touches_a_foreign_instance() {
    let mut kinds = HashSet::new();
    for seed in 0..20_000 {
        let seen = any_case(&mut StdRng::seed_from_u64(seed)).observation();
        if let Ok(Decision::Act(step)) = plan(&seen) {
            let is_paused = seen.machine.annotation(PAUSED_ANNOTATION).is_some();
            assert!(
                is_safe(&step, &seen) && !is_paused,
                "seed {seed}: {step:?} after {seen:#?}"
            );
            kinds.insert(discriminant(&step));
        }
    }
    assert_eq!(kinds.len(), 13, "some step was never planned");
}
