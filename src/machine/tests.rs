//! The plan is pure, so every row of it is a plain case here. They use none of the cloud's own spec fields.

use std::{collections::HashSet, mem::discriminant, sync::Arc};

use kube::Resource;
use rand::prelude::*;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::observe::{Fact, Need, Observation, Relatives};
use super::plan::{Step, plan};
use crate::api::{AcmeCluster, AcmeMachine, FINALIZER, LAUNCH_ANNOTATION};
use crate::capi::{CONTROL_PLANE_LABEL, DELETE_FOR_MOVE_ANNOTATION, PAUSED_ANNOTATION};
use crate::cloud::{self, Balancer, Instance, Mark, ProviderId, State};
use crate::controller::{Halt, Object, Outcome, Reason, Record, Stored};

const TOKEN: &str = "00000000-0000-4000-8000-000000000000";

/// An observation in the making. `running()` gives a settled machine, and each case changes a little of it.
struct Case {
    machine: Value,
    owner: Value,
    cluster: Value,
    infra_cluster: Value,
    seen: Observation,
}

fn record() -> Record {
    Record {
        token: TOKEN.into(),
        account: "a".into(),
        secret: None,
    }
}

fn provider_id(account: &str, id: &str) -> String {
    ProviderId {
        account,
        zone: "z",
        id,
    }
    .to_string()
}

fn instance(id: &str, machine: &str, state: State) -> Fact<Option<Instance>> {
    let mark = Mark {
        namespace: "ns".into(),
        name: machine.into(),
        cluster: "c".into(),
        token: TOKEN.into(),
    };
    Ok(Some(Instance {
        id: id.into(),
        zone: "z".into(),
        state,
        mark: Some(mark),
        ..Instance::default()
    }))
}

fn ours(state: State) -> Fact<Option<Instance>> {
    instance("1", "m", state)
}

fn balancer(targets: &[&str]) -> Fact<Vec<Balancer>> {
    Ok(vec![Balancer {
        id: "lb".into(),
        targets: targets.iter().map(|&id| id.into()).collect(),
        ..Balancer::default()
    }])
}

fn unknown<T>(need: Need) -> Fact<T> {
    Err(Halt::Observe(need))
}

fn failed<T>(reason: Reason) -> Fact<T> {
    Err(reason.because("").into())
}

fn running() -> Case {
    let annotations = json!({LAUNCH_ANNOTATION: json!(record()).to_string()});
    let metadata = json!({"namespace": "ns", "name": "m", "finalizers": [FINALIZER], "annotations": annotations});
    let mut seen = Observation::new(true, Arc::default());
    (seen.fresh, seen.account, seen.bootstrap_data) = (Ok(()), Ok("a".into()), Ok(vec![].into()));
    (seen.named, seen.launched, seen.balancers) =
        (ours(State::Running), ours(State::Running), Ok(vec![]));
    (seen.absence_is_final, seen.is_wanted) = (Ok(false), Ok(true));
    Case {
        machine: json!({"metadata": metadata, "spec": {"providerID": provider_id("a", "1")}}),
        owner: json!({"metadata": {}, "spec": {"bootstrap": {"dataSecretName": "data"}}}),
        cluster: json!({"metadata": {}, "status": {"initialization": {"infrastructureProvisioned": true}}}),
        infra_cluster: Value::Null,
        seen,
    }
}

fn unlaunched() -> Case {
    running().with(|it| (it.machine["spec"], it.seen.launched) = (json!({}), Ok(None)))
}

impl Case {
    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn deleting(self) -> Self {
        self.with(|it| it.machine["metadata"]["deletionTimestamp"] = json!("2026-01-01T00:00:00Z"))
    }

    fn annotated(self, key: &str, value: &str) -> Self {
        self.with(|it| it.machine["metadata"]["annotations"][key] = json!(value))
    }

    fn no_record(self) -> Self {
        self.with(|it| it.machine["metadata"]["annotations"] = json!({}))
    }

    fn no_finalizer(self) -> Self {
        self.with(|it| it.machine["metadata"]["finalizers"] = json!([]))
    }

    fn control_plane(self, balancers: Fact<Vec<Balancer>>) -> Self {
        self.with(|it| {
            (it.owner["metadata"]["labels"], it.seen.balancers) =
                (json!({CONTROL_PLANE_LABEL: ""}), balancers)
        })
    }

    fn found(self, named: Fact<Option<Instance>>) -> Self {
        self.with(|it| it.seen.named = named)
    }

    fn missing(self, is_final: bool) -> Self {
        self.with(|it| {
            (it.seen.named, it.seen.launched, it.seen.absence_is_final) =
                (Ok(None), Ok(None), Ok(is_final))
        })
    }

    fn observation(self) -> Observation {
        fn parse<K: DeserializeOwned>(object: Value) -> Option<Arc<K>> {
            (!object.is_null()).then(|| serde_json::from_value(object).unwrap())
        }
        let relatives = Relatives {
            owner: parse(self.owner),
            cluster: parse(self.cluster),
            infra_cluster: parse(self.infra_cluster),
        };
        Observation {
            machine: parse::<Stored<AcmeMachine>>(self.machine).unwrap(),
            relatives: Ok(relatives),
            ..self.seen
        }
    }

    #[track_caller]
    fn takes(self, step: Step) {
        assert_eq!(plan(&self.observation()), Ok(step));
    }

    #[track_caller]
    fn halts(self, halt: Halt<Need>) {
        assert_eq!(plan(&self.observation()), Err(halt));
    }

    #[track_caller]
    fn reports(self, reason: Reason) {
        let planned = plan(&self.observation());
        assert!(
            matches!(&planned, Err(Halt::Finish(Outcome::Report(report))) if report.reason == reason),
            "{planned:?}"
        );
    }
}

#[test]
fn a_machine_outside_the_filter_or_paused_is_left_alone_even_when_deleted() {
    for case in [running, unlaunched, || running().deleting()] {
        case()
            .with(|it| it.seen.selected = false)
            .halts(Halt::Finish(Outcome::Ignored));
        case()
            .with(|it| it.cluster["spec"]["paused"] = json!(true))
            .halts(Halt::Finish(Outcome::Paused));
        for key in [PAUSED_ANNOTATION, DELETE_FOR_MOVE_ANNOTATION] {
            case()
                .annotated(key, "")
                .halts(Halt::Finish(Outcome::Paused));
        }
    }
}

#[test]
fn deletion_deregisters_terminates_waits_and_only_then_removes_the_finalizer() {
    let deleting = || running().deleting();
    let deregister = || Step::Deregister("lb".into(), "1".into());
    unlaunched()
        .deleting()
        .no_record()
        .takes(Step::RemoveFinalizer);
    deleting()
        .with(|it| it.seen.fresh = unknown(Need::Fresh))
        .halts(Halt::Observe(Need::Fresh));
    deleting().control_plane(balancer(&[])).takes(deregister());
    for state in [
        State::Pending,
        State::Running,
        State::Stopped,
        State::Other("new".into()),
    ] {
        deleting()
            .found(ours(state))
            .takes(Step::Terminate("1".into()));
    }
    deleting()
        .with(|it| (it.owner, it.cluster) = (Value::Null, Value::Null))
        .takes(Step::Terminate("1".into()));
    deleting()
        .found(ours(State::Terminating))
        .reports(Reason::Deleting);
    deleting()
        .found(ours(State::Terminated))
        .takes(Step::RemoveFinalizer);
    deleting().missing(false).reports(Reason::Deleting);
    deleting()
        .missing(true)
        .control_plane(balancer(&["1"]))
        .takes(deregister());
    deleting().missing(true).takes(Step::RemoveFinalizer);
    deleting()
        .no_finalizer()
        .halts(Halt::Finish(Outcome::Ignored));
}

#[test]
fn deletion_looks_by_token_too_and_never_creates() {
    let deleting = || unlaunched().deleting();
    deleting().reports(Reason::Deleting);
    deleting().missing(true).takes(Step::RemoveFinalizer);
    deleting()
        .with(|it| it.seen.launched = ours(State::Pending))
        .takes(Step::Terminate("1".into()));
    deleting()
        .annotated(LAUNCH_ANNOTATION, "{")
        .reports(Reason::Unreadable);
    let misled = || {
        running()
            .deleting()
            .with(|it| it.machine["spec"]["providerID"] = json!(provider_id("a", "2")))
    };
    misled()
        .found(instance("2", "other", State::Running))
        .takes(Step::Terminate("1".into()));
    misled()
        .no_record()
        .found(instance("2", "other", State::Running))
        .takes(Step::RemoveFinalizer);
}

#[test]
fn the_gates_come_in_the_contracts_order() {
    let new = || unlaunched().no_record().no_finalizer();
    new()
        .with(|it| it.owner = Value::Null)
        .reports(Reason::WaitingForMachine);
    new()
        .with(|it| it.cluster = Value::Null)
        .reports(Reason::WaitingForCluster);
    new()
        .with(|it| it.machine["status"] = json!({"failureReason": "x"}))
        .reports(Reason::InvalidSpec);
    running()
        .with(|it| it.machine["status"] = json!({"failureReason": "x"}))
        .reports(Reason::Gone);
    running()
        .with(|it| it.machine["spec"]["providerID"] = json!(7))
        .reports(Reason::Unreadable);
    running().no_finalizer().takes(Step::AddFinalizer);
    unlaunched().no_finalizer().takes(Step::AddFinalizer);
    new().takes(Step::WriteRecord("a".into()));

    let ours =
        json!({"apiGroup": AcmeCluster::group(&()), "kind": AcmeCluster::kind(&()), "name": "c"});
    type Change<'a> = &'a dyn Fn(&mut Case);
    let waits: [(Change, _); 5] = [
        (
            &|it| it.cluster["status"] = json!({}),
            Reason::WaitingForClusterInfrastructure,
        ),
        (
            &|it| it.cluster["spec"]["infrastructureRef"] = ours.clone(),
            Reason::WaitingForClusterInfrastructure,
        ),
        (
            &|it| it.owner["spec"] = json!({}),
            Reason::WaitingForBootstrapData,
        ),
        (
            &|it| it.seen.bootstrap_data = failed(Reason::BootstrapDataUnavailable),
            Reason::BootstrapDataUnavailable,
        ),
        (
            &|it| it.seen.account = failed(Reason::CredentialsRefused),
            Reason::CredentialsRefused,
        ),
    ];
    for (change, reason) in waits {
        new().with(change).takes(Step::AddFinalizer);
        unlaunched().no_record().with(change).reports(reason);
    }
}

#[test]
fn a_launch_needs_the_record_a_search_by_token_and_a_fresh_read() {
    unlaunched()
        .no_record()
        .takes(Step::WriteRecord("a".into()));
    unlaunched()
        .annotated(LAUNCH_ANNOTATION, "{")
        .reports(Reason::Unreadable);
    unlaunched()
        .with(|it| it.seen.launched = unknown(Need::Launched))
        .halts(Halt::Observe(Need::Launched));
    unlaunched()
        .with(|it| it.seen.fresh = unknown(Need::Fresh))
        .halts(Halt::Observe(Need::Fresh));
    unlaunched()
        .with(|it| it.seen.is_wanted = Ok(false))
        .reports(Reason::WaitingForMachine);
    unlaunched().takes(Step::Launch(record()));
    for state in [State::Pending, State::Terminated] {
        let found =
            unlaunched().with(|it| (it.seen.launched, it.owner["spec"]) = (ours(state), json!({})));
        found.takes(Step::SetProviderId(provider_id("a", "1")));
    }
}

#[test]
fn readiness_follows_the_instance() {
    running()
        .found(instance("1", "other", State::Running))
        .reports(Reason::NotOurs);
    running()
        .with(|it| it.machine["spec"]["providerID"] = json!(provider_id("b", "1")))
        .reports(Reason::NotOurs);
    running().missing(false).reports(Reason::NotFound);
    running().missing(true).reports(Reason::Gone);
    running()
        .found(ours(State::Terminated))
        .reports(Reason::Gone);
    running()
        .found(ours(State::Terminating))
        .reports(Reason::Deleting);
    running()
        .found(ours(State::Pending))
        .reports(Reason::Provisioning);
    running()
        .found(ours(State::Stopped))
        .reports(Reason::Stopped);
    running()
        .found(ours(State::Other("new".into())))
        .reports(Reason::UnknownState);
    running().reports(Reason::Ready);
    running().no_record().reports(Reason::Ready);
}

#[test]
fn a_running_machine_is_registered_and_updated_before_it_is_ready() {
    running()
        .control_plane(balancer(&[]))
        .takes(Step::Register("lb".into(), "1".into()));
    running()
        .control_plane(balancer(&["1"]))
        .reports(Reason::Ready);
    running().control_plane(Ok(vec![])).reports(Reason::Ready);
    running()
        .with(|it| it.seen.balancers = balancer(&[]))
        .reports(Reason::Ready);
    running()
        .control_plane(Ok(vec![]))
        .with(|it| it.infra_cluster = it.machine.clone())
        .reports(Reason::Provisioning);

    let drifted = Instance {
        settings: [("a".into(), "b".into())].into(),
        ..ours(State::Running).unwrap().unwrap()
    };
    let case = running().found(Ok(Some(drifted.clone())));
    // A cloud with no mutable fields never needs one.
    if cloud::needs_update(&drifted, &Default::default()) {
        case.takes(Step::Update(drifted))
    } else {
        case.reports(Reason::Ready)
    }
}

fn any_case(rng: &mut StdRng) -> Case {
    let states = [
        State::Pending,
        State::Running,
        State::Stopped,
        State::Terminating,
        State::Terminated,
    ];
    let sighting = |rng: &mut StdRng, need, id: &str| match rng.random_range(0..6) {
        0 => unknown(need),
        1 | 2 => Ok(None),
        3 => instance("foreign", "other", states.choose(rng).unwrap().clone()),
        _ => instance(id, "m", states.choose(rng).unwrap().clone()),
    };
    let mut case = running();
    (case.seen.named, case.seen.launched) = (
        sighting(rng, Need::Named, "1"),
        sighting(rng, Need::Launched, "2"),
    );
    let named = if matches!(&case.seen.named, Ok(Some(found)) if found.id == "foreign") {
        "foreign"
    } else {
        "1"
    };
    case.machine["spec"]["providerID"] =
        json!(rng.random_bool(0.5).then(|| provider_id("a", named)));
    case.seen.absence_is_final = Ok(rng.random());
    let changes: [fn(Case) -> Case; 11] = [
        Case::deleting,
        Case::no_record,
        Case::no_finalizer,
        |case| case.annotated(LAUNCH_ANNOTATION, "{"),
        |case| case.annotated(PAUSED_ANNOTATION, ""),
        |case| case.control_plane(balancer(&[])),
        |case| case.with(|it| it.owner = Value::Null),
        |case| case.with(|it| it.cluster = Value::Null),
        |case| case.with(|it| it.seen.fresh = unknown(Need::Fresh)),
        |case| case.with(|it| it.seen.account = failed(Reason::CloudUnavailable)),
        |case| case.with(|it| it.seen.balancers = unknown(Need::Balancers)),
    ];
    changes
        .into_iter()
        .filter(|_| rng.random_bool(0.2))
        .fold(case, |case, change| change(case))
}

#[test]
fn no_observation_launches_twice_leaks_or_touches_a_foreign_instance() {
    let mut kinds = HashSet::new();
    for seed in 0..20_000 {
        let seen = any_case(&mut StdRng::seed_from_u64(seed)).observation();
        let Ok(step) = plan(&seen) else { continue };
        let machine = &*seen.machine;
        let annotated = |key: &str| {
            machine
                .meta()
                .annotations
                .as_ref()
                .is_some_and(|all| all.contains_key(key))
        };
        let is_new = machine.spec.provider_id.is_none() && !machine.is_deleting();
        let is_over = |fact: &Fact<Option<Instance>>| match fact {
            Ok(Some(found)) => found.id == "foreign" || found.state == State::Terminated,
            Ok(None) => seen.absence_is_final == Ok(true),
            Err(_) => false,
        };
        let is_safe = match &step {
            Step::Launch(record) => {
                let is_stored = machine.has_our_finalizer()
                    && seen.record().as_ref() == Some(record)
                    && seen.fresh.is_ok();
                is_new && is_stored && seen.launched == Ok(None)
            }
            Step::WriteRecord(_) => is_new && !annotated(LAUNCH_ANNOTATION),
            Step::SetProviderId(_) => is_new,
            Step::AddFinalizer => !machine.is_deleting(),
            Step::Register(_, id) | Step::Update(Instance { id, .. }) => {
                id != "foreign" && !machine.is_deleting()
            }
            Step::Deregister(_, id) => id != "foreign" && machine.is_deleting(),
            Step::Terminate(id) => id != "foreign" && machine.is_deleting() && seen.fresh.is_ok(),
            Step::RemoveFinalizer if machine.spec.provider_id.is_some() => {
                machine.is_deleting() && is_over(&seen.named)
            }
            Step::RemoveFinalizer => {
                machine.is_deleting() && (!annotated(LAUNCH_ANNOTATION) || is_over(&seen.launched))
            }
        };
        assert!(
            is_safe && !annotated(PAUSED_ANNOTATION),
            "seed {seed}: {step:?} after {seen:#?}"
        );
        kinds.insert(discriminant(&step));
    }
    assert_eq!(kinds.len(), 8, "every step but Update was planned");
}
