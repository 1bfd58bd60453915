//! The plan is pure, so every row of it is a plain case here. Those that it shares are in `lifecycle/tests.rs`.

use std::collections::HashSet;
use std::mem::discriminant;

use capi_provider_runtime::account::Source;
use capi_provider_runtime::capi::{
    CONTROL_PLANE_LABEL, DELETE_FOR_MOVE_ANNOTATION, Object, PAUSED_ANNOTATION,
};
use capi_provider_runtime::launch::{BalancerIs, Failure, Record};
use capi_provider_runtime::reconcile::{Decision, Done, Outcome, Reason};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::observation::{Need, Observation};
use super::plan::plan;
use super::step::{Order, Step};
use crate::cloud::{Balancer, Id, Instance, Operation, State};
use crate::lifecycle::Need::Confirmation;
use crate::lifecycle::{self, Chore, Claimed};
use crate::testing::*;
use crate::{membership, reasons};

tested!(ToyMachine, Step, |case| {
    let (machine, history) = (parse(&case.object).unwrap(), case.history.clone());
    Observation::new(machine, parse(&case.owner), case.home(), ADDRESS, history)
});

fn ours(state: State) -> Instance {
    Instance {
        id: Id::new("1"),
        state,
        mark: mark(),
        ..Instance::default()
    }
}

/// One that has our id, and is not ours.
fn marked(name: &str, token: &str) -> Instance {
    Instance {
        mark: mark_of(name, token),
        ..ours(State::Running)
    }
}

fn unmarked() -> Instance {
    Instance {
        mark: None,
        ..ours(State::Running)
    }
}

/// With a setting that the spec does not ask for.
fn drifted(instance: Instance) -> Instance {
    Instance {
        settings: [("a".into(), "b".into())].into(),
        ..instance
    }
}

fn balancer(targets: &[&str]) -> Balancer {
    Balancer {
        targets: targets.iter().map(|&id| Id::new(id)).collect(),
        ..Balancer::default()
    }
}

fn register() -> Step {
    Step::Register {
        balancer: balancer(&[]),
        instance: Id::new("1"),
    }
}

fn deregister(targets: &[&str]) -> Step {
    Step::Deregister {
        balancer: balancer(targets),
        instance: Id::new("1"),
    }
}

fn launch(unfinished: Option<Instance>) -> Step {
    Step::Launch(order(unfinished))
}

fn chosen(record: &mut Record) {
    record.choice = Some("vm-7".into());
}

fn order(unfinished: Option<Instance>) -> Order {
    let (zone, kubernetes_version) = (None, None);
    let bootstrap_data = bootstrap_data("");
    Order {
        record: record_with(chosen),
        zone,
        kubernetes_version,
        is_control_plane: false,
        bootstrap_data,
        addresses: Vec::new(),
        unfinished,
    }
}

fn clean_up() -> Step {
    Step::CleanUp(mark().unwrap())
}

fn running() -> Case {
    let owner = json!({"spec": {"bootstrap": {"dataSecretName": "data"}}});
    Case::new(json!({"id": "a/1"}), owner)
        .found(ours(State::Running))
        .seen(|it| {
            it.is_wanted.set(true);
            it.bootstrap_data.set(Ok(bootstrap_data("")));
            it.is_id_taken.set(false);
            it.launched.set(Vec::new());
            it.balancer.set(None);
            it.has_successor.set(false);
        })
}

fn unlaunched() -> Case {
    running()
        .with(|it| it.object["spec"] = json!({}))
        .recorded(chosen)
}

fn deleting() -> Case {
    running().deleting().after(clean_up(), Done::Called)
}

/// A member of the pool `it`, which is the name in its instance's mark. Core has made no Machine yet.
fn member() -> Case {
    let case = running().with(|it| {
        let owner = json!({"apiVersion": "example.com/v1", "kind": "ToyMachinePool", "name": "it", "uid": ""});
        it.object["metadata"]["ownerReferences"] = json!([owner]);
        it.object["metadata"]["name"] = json!(membership::machine_name("it", "1"));
        it.owner = Value::Null;
    });
    case.recorded(|it| it.pool_token = Some(TOKEN.into()))
        .seen(|it| {
            it.group.set(Some(Id::new("g")));
            it.launched.forget();
            it.balancer.forget();
        })
}

impl Case {
    fn found(self, named: Instance) -> Self {
        self.seen(move |it| it.named.set(Some(named.clone())))
    }

    fn missing(self) -> Self {
        self.seen(|it| it.named.set(None))
    }

    fn launched(self, instance: Instance) -> Self {
        self.seen(move |it| it.launched.set(vec![instance.clone()]))
    }

    fn control_plane(mut self, balancer: Option<Balancer>) -> Self {
        self.owner["metadata"]["labels"] = json!({CONTROL_PLANE_LABEL: ""});
        self.seen(move |it| it.balancer.set(balancer.clone()))
    }

    fn draining(self) -> Self {
        self.with(|it| it.owner["metadata"]["deletionTimestamp"] = json!(DELETED_AT))
    }

    fn provisioned(self) -> Self {
        self.with(|it| it.object["status"] = json!({"initialization": {"provisioned": true}}))
    }

    #[track_caller]
    fn fails_as_gone(self, words: &str) {
        let step = self.step();
        let Step::Chore(Chore::StoreRecord(Record {
            failure: Some(Failure::Gone(message)),
            ..
        })) = &step
        else {
            panic!("{step:?}");
        };
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn a_paused_machine_is_left_alone_even_when_deleted() {
    for case in [running, unlaunched, deleting] {
        case()
            .with(|it| it.cluster["spec"]["paused"] = json!(true))
            .decides(Decision::Paused);
        for key in [PAUSED_ANNOTATION, DELETE_FOR_MOVE_ANNOTATION] {
            case().annotated(key, "").decides(Decision::Paused);
        }
    }
}

#[test]
fn the_gates_come_in_the_contracts_order() {
    let new = || unlaunched().no_record().no_finalizer();
    new()
        .with(|it| it.owner = Value::Null)
        .reports(reasons::WAITING_FOR_MACHINE);
    new()
        .with(|it| it.cluster = Value::Null)
        .reports(reasons::WAITING_FOR_CLUSTER);
    running()
        .with(|it| it.object["spec"]["id"] = json!(7))
        .reports(Reason::UNREADABLE);
    running().no_finalizer().takes(Chore::AddFinalizer);
    unlaunched().no_finalizer().takes(Chore::AddFinalizer);
    new().stores(new_record());

    type Change = fn(Case) -> Case;
    let waits: [(Change, _); 6] = [
        (
            |case| case.with(|it| it.cluster["status"] = json!({})),
            reasons::WAITING_FOR_CLUSTER_INFRASTRUCTURE,
        ),
        (
            |case| {
                case.with(|it| {
                    it.cluster["spec"]["infrastructureRef"] =
                        json!({"apiGroup": "example.com", "kind": "ToyCluster"})
                })
            },
            reasons::WAITING_FOR_CLUSTER_INFRASTRUCTURE,
        ),
        // It was made again, and may yet take a network back.
        (
            |case| case.with(|it| it.infra_cluster = json!({})),
            reasons::WAITING_FOR_CLUSTER_INFRASTRUCTURE,
        ),
        (
            |case| {
                let annotations = json!({"launch": json!(record()).to_string()});
                let ready = json!({"metadata": {"annotations": annotations}, "status": {"initialization": {"provisioned": true}}});
                case.with(|it| it.infra_cluster = ready).elsewhere()
            },
            reasons::WAITING_FOR_CLUSTER_INFRASTRUCTURE,
        ),
        (
            |case| case.with(|it| it.owner["spec"] = json!({})),
            reasons::WAITING_FOR_BOOTSTRAP_DATA,
        ),
        (
            |case| case.credentials_fail(Reason::CREDENTIALS_REFUSED),
            Reason::CREDENTIALS_REFUSED,
        ),
    ];
    for (change, reason) in waits {
        change(new()).takes(Chore::AddFinalizer);
        change(unlaunched().no_record()).reports(reason);
    }
}

#[test]
fn a_launch_needs_the_record_a_search_by_token_and_a_read_past_the_cache() {
    let no_data = reasons::BOOTSTRAP_DATA_UNAVAILABLE;
    unlaunched().no_record().stores(new_record());
    unlaunched().damaged_record().reports(Reason::UNREADABLE);
    unlaunched()
        .seen(|it| it.launched.forget())
        .needs(Need::Launched);
    unlaunched()
        .seen(move |it| it.bootstrap_data.set(Err(no_data.because(""))))
        .reports(no_data);
    unlaunched().only_cached().needs(Confirmation);
    unlaunched()
        .only_cached()
        .after(
            Chore::StoreRecord(record()),
            Done::Wrote(Default::default()),
        )
        .takes(launch(None));
    unlaunched()
        .seen(|it| it.is_wanted.set(false))
        .reports(reasons::WAITING_FOR_MACHINE);
    unlaunched().takes(launch(None));
    unlaunched()
        .launched(ours(State::Unfinished))
        .takes(launch(Some(ours(State::Unfinished))));
    unlaunched()
        .launched(ours(State::Pending))
        .with(|it| it.owner["spec"] = json!({}))
        .takes(Step::SetProviderId("a/1".into()));

    let failed = || {
        unlaunched()
            .operation(Operation::Failed("no".into()))
            .after_the_wait()
    };
    failed()
        .launched(ours(State::Stopped))
        .takes(Step::Terminate(ours(State::Stopped)));
    failed()
        .launched(ours(State::Terminated))
        .stores(record().next_attempt());
}

#[test]
fn a_terminal_failure_is_stored_and_then_is_all_that_the_machine_says() {
    let refused = || {
        record_with(|it| {
            chosen(it);
            it.failure = Some(Failure::Refused("no".into()));
        })
    };
    unlaunched()
        .after(
            launch(None),
            Done::Refused(Reason::INVALID_SPEC.because("no")),
        )
        .stores(refused());
    running()
        .found(ours(State::Terminated))
        .fails_as_gone("was terminated");
    running()
        .missing()
        .after_the_wait()
        .fails_as_gone("is gone");
    running()
        .no_record()
        .missing()
        .after_the_wait()
        .fails_as_gone("is gone");

    for (failure, reason, word) in [
        (
            Failure::Refused("no".into()),
            Reason::INVALID_SPEC,
            "InvalidConfiguration",
        ),
        (Failure::Gone("no".into()), reasons::GONE, "UpdateError"),
    ] {
        let case = running()
            .provisioned()
            .recorded(|it| it.failure = Some(failure));
        let status =
            super::status::derive(&case.observation(), &Outcome::Report(reason.because("no")));
        assert_eq!(case.reports(reason), "no");
        assert_eq!(
            (
                status.failure_reason.as_deref(),
                status.ready,
                status.addresses
            ),
            (Some(word), Some(false), None)
        );
        assert!(status.initialization.is_some());
    }
}

#[test]
fn a_secret_is_held_once_the_cloud_accepts_it_and_followed_only_within_the_account() {
    let unheld = |case: Case| case.life(|it| it.unheld_secrets.set(vec!["new".into()]));
    let offers = |case: Case, account: Result<&'static str, Reason>| {
        let account = account.map(String::from).map_err(|it| it.because(""));
        case.with(|it| it.infra_cluster = json!({"spec": {"secret": "new"}}))
            .life(move |it| it.offered_account.set(Some(account.clone())))
    };
    for case in [running, deleting] {
        let unmoved = case().plan();
        unheld(offers(case(), Ok("a"))).takes(Chore::HoldSecret("new".into()));
        offers(case(), Ok("a")).stores(record_with(|it| {
            it.set_source(Source::Secret("new".into()))
        }));
        assert_eq!(offers(case(), Ok("b")).plan(), unmoved);
        assert_eq!(
            unheld(offers(case(), Err(Reason::CREDENTIALS_REFUSED))).plan(),
            unmoved
        );

        let using = || unheld(case().recorded(|it| it.set_source(Source::Secret("new".into()))));
        using().takes(Chore::HoldSecret("new".into()));
        assert_eq!(
            using().credentials_fail(Reason::CREDENTIALS_REFUSED).plan(),
            unmoved
        );
    }
}

#[test]
fn readiness_follows_the_instance() {
    running().missing().reports(reasons::NOT_FOUND);
    for (state, reason) in [
        (State::Terminating, reasons::DELETING),
        (State::Pending, Reason::PROVISIONING),
        (State::Stopped, reasons::STOPPED),
        (State::Other("new".into()), reasons::UNKNOWN_STATE),
        (State::Running, Reason::READY),
    ] {
        running().found(ours(state)).reports(reason);
    }
}

#[test]
fn an_instance_is_ours_by_its_token_and_by_its_names_only_if_there_is_no_record() {
    for id in ["nonsense", "b/1"] {
        running()
            .with(|it| it.object["spec"]["id"] = json!(id))
            .reports(reasons::NOT_OURS);
    }
    for stranger in [
        marked("other", TOKEN),
        marked("it", OTHER_TOKEN),
        unmarked(),
    ] {
        running()
            .found(drifted(stranger.clone()))
            .reports(reasons::NOT_OURS);
        deleting().found(stranger).reports(reasons::DELETING);
    }
    deleting()
        .found(marked("it", OTHER_TOKEN))
        .after_the_wait()
        .takes(Chore::RemoveFinalizer);
    let Step::Chore(Chore::Warn(warning)) = deleting().found(unmarked()).after_the_wait().step()
    else {
        panic!("expected a warning");
    };
    assert!(warning.message.contains("instance 1 is left running"));
    let warned = deleting()
        .found(unmarked())
        .after_the_wait()
        .after(Chore::Warn(warning), Done::Called);
    warned.takes(Chore::RemoveFinalizer);

    running().no_record().stores(record());
    running().damaged_record().reports(Reason::READY);
    let mut of_another_cluster = ours(State::Running);
    of_another_cluster.mark.as_mut().unwrap().cluster = "d".into();
    running()
        .no_record()
        .found(of_another_cluster)
        .reports(reasons::NOT_OURS);
}

#[test]
fn only_the_cloud_that_made_an_instance_can_say_that_it_is_gone() {
    for case in [running, deleting, member, || member().deleting()] {
        let there = || case().elsewhere().after_the_wait();
        there().missing().reports(reasons::OTHER_CLOUD);
        there()
            .found(marked("other", OTHER_TOKEN))
            .reports(reasons::OTHER_CLOUD);
    }
    unlaunched().elsewhere().reports(reasons::OTHER_CLOUD);
    running()
        .elsewhere()
        .stores(record_with(|it| it.cloud = Some("http://there".into())));
    running().recorded(|it| it.cloud = None).stores(record());
}

#[test]
fn a_running_machine_is_registered_and_updated_after_a_fresh_read_and_before_it_is_ready() {
    running().only_cached().reports(Reason::READY);
    running()
        .control_plane(Some(balancer(&[])))
        .takes(register());
    running()
        .control_plane(Some(balancer(&[])))
        .only_cached()
        .needs(Confirmation);
    running()
        .control_plane(Some(balancer(&["1"])))
        .reports(Reason::READY);
    running().control_plane(None).reports(Reason::READY);
    running()
        .seen(|it| it.balancer.set(Some(balancer(&[]))))
        .reports(Reason::READY);
    running()
        .control_plane(None)
        .with(|it| it.infra_cluster = json!({"metadata": it.object["metadata"]}))
        .reports(Reason::PROVISIONING);

    let instance = drifted(ours(State::Running));
    running()
        .found(instance.clone())
        .only_cached()
        .needs(Confirmation);
    running()
        .found(instance.clone())
        .takes(Step::Update(instance));
}

#[test]
fn a_draining_machine_leaves_the_balancer_only_to_a_successor() {
    let draining = |targets| running().control_plane(Some(balancer(targets))).draining();
    let succeeded = |it: &mut Observation<Toy>| it.has_successor.set(true);
    draining(&["1"]).reports(Reason::READY);
    draining(&[]).takes(register());
    draining(&["1"]).seen(succeeded).takes(deregister(&["1"]));
    draining(&[]).seen(succeeded).reports(Reason::READY);
    let stopped = |targets| draining(targets).provisioned().found(ours(State::Stopped));
    stopped(&["1"]).seen(succeeded).takes(deregister(&["1"]));
    stopped(&[]).reports(reasons::STOPPED);
    let never_ready = draining(&["1"]).found(ours(State::Stopped));
    never_ready.seen(succeeded).reports(reasons::STOPPED);
    running()
        .control_plane(Some(balancer(&["1"])))
        .seen(succeeded)
        .reports(Reason::READY);
}

#[test]
fn deletion_deregisters_terminates_waits_cleans_up_and_only_then_removes_the_finalizer() {
    let terminate = || Step::Terminate(ours(State::Running));
    let in_balancer = || deleting().control_plane(Some(balancer(&[])));
    deleting().no_finalizer().decides(Decision::Ignore);
    deleting().only_cached().needs(Confirmation);
    in_balancer().takes(deregister(&[]));
    in_balancer()
        .after(deregister(&["1"]), Done::Called)
        .takes(terminate());
    deleting()
        .with(|it| (it.owner, it.cluster) = (Value::Null, Value::Null))
        .takes(terminate());
    deleting()
        .found(ours(State::Terminating))
        .reports(reasons::DELETING);
    deleting().missing().reports(reasons::DELETING);
    in_balancer()
        .missing()
        .after_the_wait()
        .takes(Chore::RemoveFinalizer);

    let ways_to_go: [fn(Case) -> Case; 3] = [
        |case| case.found(ours(State::Terminated)),
        |case| case.found(ours(State::Terminated)).no_record(),
        |case| case.missing().after_the_wait(),
    ];
    for gone in ways_to_go {
        gone(running().deleting()).takes(clean_up());
        gone(deleting()).takes(Chore::RemoveFinalizer);
    }
}

#[test]
fn deletion_looks_by_token_too_and_never_creates() {
    let unnamed = || deleting().with(|it| it.object["spec"] = json!({}));
    let pending = || ours(State::Pending);
    unnamed().reports(reasons::DELETING);
    unnamed().after_the_wait().takes(Chore::RemoveFinalizer);
    unnamed()
        .launched(pending())
        .takes(Step::Terminate(pending()));
    unnamed().damaged_record().reports(Reason::UNREADABLE);
    deleting()
        .found(marked("other", TOKEN))
        .launched(pending())
        .takes(Step::Terminate(pending()));

    let unrecorded = || unnamed().no_record();
    unrecorded().reports(reasons::DELETING);
    unrecorded().after_the_wait().takes(Chore::RemoveFinalizer);
    unrecorded().launched(pending()).stores(new_record());
    let refused = || unrecorded().credentials_fail(Reason::CREDENTIALS_REFUSED);
    refused().reports(Reason::CREDENTIALS_REFUSED);
    refused()
        .with(|it| it.cluster["status"] = json!({}))
        .takes(Chore::RemoveFinalizer);
    let outage = || unrecorded().credentials_fail(Reason::CLOUD_UNAVAILABLE);
    outage().reports(Reason::CLOUD_UNAVAILABLE);
    let was_ready = json!({"metadata": {}, "status": {"initialization": {"provisioned": true}}});
    outage()
        .with(|it| (it.cluster, it.infra_cluster) = (Value::Null, was_ready))
        .reports(Reason::CLOUD_UNAVAILABLE);
    outage()
        .with(|it| it.owner["spec"] = json!({}))
        .takes(Chore::RemoveFinalizer);
    outage()
        .with(|it| it.cluster["status"] = json!({}))
        .takes(Chore::RemoveFinalizer);

    // The cluster's record shows that these credentials have worked, and for which account.
    let beside = |account: &str, balancer| {
        let record = record_with(|it| (it.account, it.balancer) = (account.into(), balancer));
        let metadata = json!({"annotations": {"launch": json!(record).to_string()}});
        let case = unrecorded().after_the_wait();
        case.with(|it| it.infra_cluster = json!({"metadata": metadata}))
    };
    let missing = |case: Case| case.credentials_fail(Reason::CREDENTIALS_UNAVAILABLE);
    beside("a", BalancerIs::Ours).takes(Chore::RemoveFinalizer);
    beside("b", BalancerIs::Ours).reports(Reason::WRONG_ACCOUNT);
    beside("b", BalancerIs::Ours)
        .launched(pending())
        .stores(new_record());
    beside("b", BalancerIs::Absent).takes(Chore::RemoveFinalizer);
    missing(beside("a", BalancerIs::Ours)).reports(Reason::CREDENTIALS_UNAVAILABLE);
    missing(beside("a", BalancerIs::Absent)).takes(Chore::RemoveFinalizer);
}

#[test]
fn the_providers_own_steps_come_after_the_finalizer_before_ready_and_last() {
    let own = |case: Case| case.seen(|it| it.has_own_steps = true);
    own(unlaunched()).no_finalizer().takes(Chore::AddFinalizer);
    own(unlaunched()).takes(Step::BeforeLaunch);
    own(unlaunched())
        .after(Step::BeforeLaunch, Done::Called)
        .takes(launch(None));
    own(running()).takes(Step::OnceRunning(ours(State::Running)));
    own(running()).provisioned().reports(Reason::READY);
    own(deleting()).takes(Step::Terminate(ours(State::Running)));
    own(unlaunched())
        .deleting()
        .no_record()
        .after_the_wait()
        .takes(Step::Release);
    let ended = || own(deleting()).found(ours(State::Terminated));
    ended().takes(Step::Release);
    ended()
        .after(Step::Release, Done::Called)
        .takes(Chore::RemoveFinalizer);
}

#[test]
fn a_choice_is_stored_before_the_create_and_made_again_only_if_it_is_taken() {
    let unchosen = || unlaunched().recorded(|_| {});
    assert!(matches!(unchosen().step(), Step::Choose(_)));
    unchosen().only_cached().needs(Confirmation);
    let taken = |case: Case| {
        case.after(
            launch(None),
            Done::Refused(Reason::CHOICE_TAKEN.because("")),
        )
    };
    taken(unlaunched()).stores(record());
    taken(unchosen()).reports(Reason::CHOICE_TAKEN);
    assert_eq!(record_with(chosen).next_attempt().choice, None);
}

#[test]
fn addresses_are_claimed_before_the_launch_and_released_last() {
    let with_pools = |case: Case, claimed: &[Claimed]| {
        case.with(|it| it.object["spec"]["pools"] = json!([pool(), pool()]))
            .claimed(claimed)
    };
    let new = |claimed: &[Claimed]| with_pools(unlaunched(), claimed);
    let (nothing, bound) = (|| Claimed::Nothing, || ours_with(Some(STATIC)));
    new(&[nothing(), nothing()])
        .no_record()
        .stores(new_record());
    new(&[nothing(), nothing()])
        .only_cached()
        .needs(Confirmation);
    new(&[nothing(), nothing()]).takes(claim("it-0"));
    new(&[ours_with(None), nothing()]).takes(claim("it-1"));
    for (claimed, words) in [
        (ours_with(None), "it-1: it has no address yet"),
        (Claimed::Releasing, "it-1: it has no address yet"),
        (Claimed::Foreign, "it-1 was made for another"),
    ] {
        let message = new(&[bound(), claimed]).reports(reasons::WAITING_FOR_ADDRESS);
        assert!(message.contains(words), "{message}");
    }
    new(&[bound(), bound()]).takes(Step::Launch(Order {
        addresses: vec![STATIC; 2],
        ..order(None)
    }));
    // At rest, no claim is read.
    with_pools(running(), &[])
        .life(|it| it.claimed.forget())
        .reports(Reason::READY);

    let release = || Chore::Release(Default::default());
    let both = [bound(), bound()];
    with_pools(deleting(), &both).takes(Step::Terminate(ours(State::Running)));
    with_pools(deleting(), &both)
        .missing()
        .reports(reasons::DELETING);
    let ended =
        |claimed: &[Claimed]| with_pools(deleting(), claimed).found(ours(State::Terminated));
    ended(&both).only_cached().needs(Confirmation);
    ended(&[Claimed::Releasing, bound()]).takes(release());
    ended(&[Claimed::Releasing, nothing()]).reports(reasons::DELETING);
    ended(&[Claimed::Releasing, nothing()])
        .with(|it| it.cluster = Value::Null)
        .takes(Chore::RemoveFinalizer);
    ended(&[Claimed::Foreign, nothing()]).takes(Chore::RemoveFinalizer);
    new(&both)
        .deleting()
        .no_record()
        .after_the_wait()
        .takes(release());
}

#[test]
fn a_change_that_takes_time_is_sent_once() {
    let changing = |operation: Operation, instance: Instance| {
        let case = running().operation(operation).found(instance);
        case.recorded(|it| it.updating = Some("op".into()))
    };
    let old = || drifted(ours(State::Running));
    for instance in [old(), ours(State::Running), ours(State::Stopped)] {
        changing(Operation::Pending, instance)
            .after_the_wait()
            .reports(reasons::UPDATING);
    }
    for ended in [Operation::Succeeded, Operation::Unknown] {
        changing(ended.clone(), old())
            .only_cached()
            .needs(Confirmation);
        changing(ended.clone(), old()).reports(reasons::UPDATING);
        changing(ended.clone(), old())
            .after_the_wait()
            .stores(record());
        changing(ended, ours(State::Running)).stores(record());
    }
    let failed = || changing(Operation::Failed("no room".into()), old());
    assert!(
        failed()
            .reports(reasons::OPERATION_FAILED)
            .contains("no room")
    );
    failed().after_the_wait().stores(record());
    changing(Operation::Pending, old())
        .deleting()
        .takes(Step::Terminate(old()));
}

#[test]
fn a_shared_identity_is_recorded_and_no_secret_is_held_for_it() {
    let shared = |case: Case| {
        let ready = json!({"initialization": {"provisioned": true}});
        case.with(|it| it.infra_cluster = json!({"spec": {"shared": "lab"}, "status": ready}))
    };
    let with_identity = |mut record: Record| {
        record.set_source(Source::Shared("lab".into()));
        record
    };
    shared(unlaunched())
        .no_record()
        .stores(with_identity(new_record()));
    let moved = shared(running()).life(|it| it.offered_account.set(Some(Ok("a".into()))));
    assert!(moved.observation().life.credentials.secrets().is_empty());
    moved.stores(with_identity(record()));
}

#[test]
fn a_member_is_followed_never_launches_and_leaves_through_its_group() {
    let instance = ours(State::Running);
    member().reports(Reason::READY);
    member().found(unmarked()).reports(Reason::READY);
    member()
        .with(|it| it.object["metadata"]["ownerReferences"] = json!([]))
        .reports(Reason::READY);
    member()
        .recorded(|it| (it.token, it.cloud) = (OTHER_TOKEN.into(), None))
        .stores(record_with(|it| {
            (it.token, it.pool_token) = (OTHER_TOKEN.into(), Some(TOKEN.into()))
        }));
    member()
        .with(|it| (it.object["spec"], it.owner) = (json!({}), running().owner))
        .reports(reasons::NOT_OURS);
    member().deleting().takes(Step::RemoveMember {
        group: Id::new("g"),
        instance: instance.clone(),
    });
    member()
        .deleting()
        .seen(|it| it.group.set(None))
        .takes(Step::Terminate(instance));
    member()
        .deleting()
        .found(ours(State::Terminated))
        .takes(Chore::RemoveFinalizer);
}

#[test]
fn an_instance_runs_on_until_core_has_drained_its_node() {
    let at = |case: Case, stage: &str| {
        let reference = json!({"apiGroup": "example.com", "kind": "ToyMachine", "name": case.object["metadata"]["name"]});
        let owner = json!({
            "metadata": {"finalizers": ["machine.cluster.x-k8s.io"]},
            "spec": {"infrastructureRef": reference},
            "status": {"conditions": [{"type": "Deleting", "reason": stage}]},
        });
        case.with(|it| it.owner = owner).deleting()
    };
    let ends = |case: Case| {
        assert!(matches!(
            case.step(),
            Step::Terminate(_) | Step::RemoveMember { .. }
        ))
    };
    for case in [running, member] {
        for stage in ["NotDeleting", "DrainingNode", "WaitingForPreTerminateHook"] {
            at(case(), stage).draining().reports(reasons::DRAINING);
        }
        ends(at(case(), "WaitingForInfrastructureDeletion").draining());
        // Nothing would ever drain these.
        let stuck = || at(case(), "DrainingNode").draining();
        ends(stuck().with(|it| it.cluster = Value::Null));
        ends(stuck().with(|it| it.owner["metadata"]["finalizers"] = json!([])));
    }
    let lagging = running().missing().launched(ours(State::Running));
    at(lagging, "DrainingNode")
        .draining()
        .reports(reasons::DRAINING);
    ends(at(running(), "NotDeleting"));
    assert!(matches!(
        at(member(), "NotDeleting").step(),
        Step::DeleteMachine(_)
    ));
    at(member(), "NotDeleting")
        .only_cached()
        .needs(Confirmation);
    let leaving = at(running(), "DrainingNode").draining().provisioned();
    leaving
        .control_plane(Some(balancer(&["1"])))
        .seen(|it| it.has_successor.set(true))
        .takes(deregister(&["1"]));
}

#[test]
fn an_id_that_has_changed_hands_is_believed_neither_way() {
    let taken = || member().provisioned().found(marked("other", OTHER_TOKEN));
    taken().only_cached().needs(Confirmation);
    taken().reports(reasons::NOT_FOUND);
    let wreck = running()
        .recorded(|it| it.attempt = 1)
        .found(ours(State::Terminated));
    wreck.reports(reasons::NOT_FOUND);

    let gone = || {
        let case = deleting()
            .missing()
            .after_the_wait()
            .with(|it| it.owner = Value::Null);
        case.seen(|it| it.balancer.set(Some(balancer(&["1"]))))
    };
    gone().takes(deregister(&["1"]));
    gone()
        .seen(|it| it.is_id_taken.set(true))
        .takes(Chore::RemoveFinalizer);
}

#[test]
fn a_copy_of_a_member_and_a_member_of_another_pool_own_nothing() {
    let cases: [fn() -> Case; 3] = [
        || member().with(|it| it.object["metadata"]["name"] = json!("copy")),
        || member().found(marked("other", TOKEN)),
        || member().found(marked("it", OTHER_TOKEN)),
    ];
    for case in cases {
        case().reports(reasons::NOT_OURS);
        case()
            .deleting()
            .after_the_wait()
            .takes(Chore::RemoveFinalizer);
    }
}

fn any_instance(rng: &mut StdRng, id: &str) -> Option<Instance> {
    let states = [
        State::Pending,
        State::Unfinished,
        State::Running,
        State::Stopped,
        State::Terminating,
        State::Terminated,
    ];
    let instance = Instance {
        id: Id::new(id),
        ..ours(states.choose(rng).unwrap().clone())
    };
    match rng.random_range(0..4) {
        0 => None,
        1 => Some(drifted(instance)),
        _ => Some(instance),
    }
}

fn any_case(rng: &mut StdRng) -> Case {
    let (mut named, launched) = (any_instance(rng, "1"), any_instance(rng, "2"));
    if let Some(named) = named.as_mut().filter(|_| rng.random_bool(0.3)) {
        named.mark = [None, mark_of("other", TOKEN)].choose(rng).unwrap().clone();
    }
    let has_successor = rng.random();
    let mut case = [running, unlaunched].choose(rng).unwrap()().seen(move |it| {
        it.named.set(named.clone());
        it.launched.set(Vec::from_iter(launched.clone()));
        it.has_successor.set(has_successor);
    });
    case.waits_are_over = rng.random();
    let changes: [fn(Case) -> Case; 17] = [
        |case| case.recorded(|_| {}),
        Case::deleting,
        |case| case.deleting().after(clean_up(), Done::Called),
        Case::no_finalizer,
        |case| case.operation(Operation::Pending),
        |case| case.operation(Operation::Failed(String::new())),
        Case::no_record,
        Case::damaged_record,
        Case::elsewhere,
        Case::only_cached,
        |case| case.annotated(PAUSED_ANNOTATION, ""),
        |case| case.control_plane(Some(balancer(&[]))),
        |case| case.control_plane(Some(balancer(&["1"]))).draining(),
        |case| case.with(|it| it.owner = Value::Null),
        |case| case.with(|it| it.cluster = Value::Null),
        |case| case.seen(|it| it.named.forget()),
        |case| case.seen(|it| it.launched.forget()),
    ];
    for change in changes {
        if rng.random_bool(0.15) {
            case = change(case);
        }
    }
    case
}

/// The invariants, written apart from the plan.
fn is_safe(step: &Step, seen: &Observation<Toy>, waits_are_over: bool) -> bool {
    let (life, machine) = (&seen.life, &seen.life.object);
    let is_new = machine.spec.id.is_none() && !machine.is_deleting();
    let is_confirmed = life.read_past_caches.known().is_some();
    let is_here = life.address == ADDRESS || life.record().is_none();
    let operation = life
        .record()
        .and_then(|it| it.operation.as_ref())
        .and(life.operation.known().unwrap().as_ref());
    let has_failed = matches!(operation, Some(Operation::Failed(_)));
    let named = seen
        .named
        .known()
        .and_then(Option::as_ref)
        .filter(|it| it.mark == mark() && machine.spec.id.is_some());
    let launched = seen.launched.known();
    let all_ended = launched.is_some_and(|it| it.iter().all(|it| it.state == State::Terminated));
    let nothing_is_left = match (named, machine.spec.id.is_some()) {
        (Some(named), _) => named.state == State::Terminated,
        (None, false) if life.record().is_none() => life.stored_record.is_ok(),
        (None, is_named) => {
            let has_shown = launched.is_some_and(|it| !it.is_empty());
            all_ended
                && (has_shown || (waits_are_over && is_here))
                && (is_named || operation != Some(&Operation::Pending))
        }
    };
    match step {
        Step::Chore(Chore::AddFinalizer) => !machine.is_deleting(),
        Step::Chore(Chore::StoreRecord(new)) => {
            life.stored_record.is_ok()
                && life.record().is_none_or(|old| {
                    new.token == old.token
                        && (new.attempt == old.attempt
                            || (is_new && has_failed && all_ended && is_here))
                })
        }
        Step::Choose(order) | Step::Launch(order) => {
            let is_stored = life.has_finalizer()
                && life.record() == Some(&order.record)
                && order.record.choice.is_some() == matches!(step, Step::Launch(_));
            let is_first = launched.is_some_and(Vec::is_empty) && is_here && operation.is_none();
            is_new && is_stored && is_confirmed && (is_first || order.unfinished.is_some())
        }
        Step::SetProviderId(_) => is_new,
        Step::Register { .. } | Step::Update(_) => {
            named.is_some() && is_confirmed && !machine.is_deleting()
        }
        Step::Deregister { .. } => {
            machine.is_deleting()
                || (seen.is_draining() && seen.has_successor.known() == Some(&true))
        }
        Step::Terminate(instance) => {
            instance.mark == mark()
                && is_confirmed
                && (machine.is_deleting() || (is_new && has_failed))
        }
        Step::Chore(Chore::Warn(_)) => named.is_none(),
        Step::CleanUp(_) | Step::Chore(Chore::RemoveFinalizer) => {
            machine.is_deleting() && nothing_is_left
        }
        _ => false,
    }
}

#[test]
fn no_observation_launches_twice_leaks_or_touches_a_foreign_instance() {
    let mut kinds = HashSet::new();
    for seed in 0..20_000 {
        let case = any_case(&mut StdRng::seed_from_u64(seed));
        let seen = case.observation();
        if let Ok(Decision::Act(step)) = seen.plan() {
            let is_safe = is_safe(&step, &seen, case.waits_are_over) && !seen.life.is_paused();
            assert!(
                is_safe,
                "seed {seed}: {step:?} after {:#?}",
                (seen.life, seen.named, seen.launched)
            );
            kinds.insert(discriminant(&step));
        }
    }
    assert_eq!(kinds.len(), 9, "some step was never planned");
}
