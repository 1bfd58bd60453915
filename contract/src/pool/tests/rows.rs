//! Every row of the pool's plan, but those in `lifecycle/tests.rs`.

use capi_provider_runtime::capi::{
    DELETE_MACHINE_ANNOTATION, PAUSED_ANNOTATION, REPLICAS_MANAGED_BY_ANNOTATION,
};
use capi_provider_runtime::launch::{Failure, Record};
use capi_provider_runtime::reconcile::{Decision, Done, Reason};
use serde_json::{Value, json};

use crate::cloud::{Capacity, Group, Id, Member, Operation, State};
use crate::lifecycle::Need::Confirmation;
use crate::lifecycle::{self, Chore};
use crate::membership::machine_name;
use crate::pool::members::{Mould, objects_of};
use crate::pool::observation::{Need, Observation};
use crate::pool::plan::plan;
use crate::pool::stamp::Stamp;
use crate::pool::step::{BATCH, Exit, Step};
use crate::reasons;
use crate::testing::*;

tested!(ToyMachinePool, Step, |case| {
    let (pool, history) = (parse(&case.object).unwrap(), case.history.clone());
    Observation::new(pool, parse(&case.owner), case.home(), ADDRESS, history)
});

fn owner(replicas: usize) -> Value {
    let reference = json!({"apiGroup": "example.com", "kind": "ToyMachinePool", "name": "it"});
    let machine = json!({"bootstrap": {"dataSecretName": "data"}, "infrastructureRef": reference});
    json!({"metadata": {"name": "p"}, "spec": {"clusterName": "c", "replicas": replicas, "template": {"spec": machine}}})
}

fn owned_by_machine_pool() -> Value {
    json!([{"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "MachinePool", "name": "p", "uid": ""}])
}

fn present_stamp() -> String {
    super::stamps::after(&Stamp::default(), json!({})).to_string()
}

/// A pool with a member for each word: its id, and then what is so about it, such as `1:old,draining`.
fn pool(replicas: usize, words: &str) -> Case {
    let split = |word: &str| {
        let (id, is) = word.split_once(':').unwrap_or((word, ""));
        (id.to_owned(), is.to_owned())
    };
    let all = Vec::from_iter(words.split_whitespace().map(split));
    let ids = all
        .iter()
        .filter(|(_, is)| !is.contains("unlisted"))
        .map(|(id, _)| format!("a/{id}"));
    let case = Case::new(
        json!({"id": "g", "ids": Vec::from_iter(ids)}),
        owner(replicas),
    );
    let case = case.with(|it| it.object["metadata"]["ownerReferences"] = owned_by_machine_pool());
    case.seen(move |seen| {
        let pool = &seen.life.object;
        let (mut members, mut infra_machines, mut machines) = (Vec::new(), Vec::new(), Vec::new());
        for (id, is) in &all {
            let state = if is.contains("stopped") { State::Stopped } else { State::Running };
            let stamp = if is.contains("old") { "old".into() } else { present_stamp() };
            let member = Member { id: Id::new(id), zone: String::new(), state, stamp };
            let mut ours = Mould::<Toy>::of(pool, &parse(&owner(0)).unwrap()).new_object(&record(), &member);
            ours["spec"] = json!({"id": ours["spec"]["providerID"]});
            let reference = json!({"apiGroup": "example.com", "kind": "ToyMachine", "name": machine_name("it", id)});
            let mut machine = json!({
                "metadata": {"name": id, "ownerReferences": owned_by_machine_pool()},
                "spec": {"infrastructureRef": reference},
                "status": {"nodeRef": {}},
            });
            for word in is.split(',') {
                match word {
                    "joining" => machine["status"] = json!({}),
                    "draining" => machine["metadata"]["deletionTimestamp"] = json!(DELETED_AT),
                    "marked" => machine["metadata"]["annotations"] = json!({DELETE_MACHINE_ANNOTATION: ""}),
                    "condemned" => machine["status"]["conditions"] = json!([{"type": "OwnerRemediated", "status": "False"}]),
                    "failed" => ours["status"] = json!({"failureReason": "x"}),
                    "unlabelled" => ours["metadata"]["labels"] = json!({}),
                    "copied" => ours["metadata"]["name"] = json!("copy"),
                    "tagged" => ours["spec"]["tags"] = json!({"old": ""}),
                    "no-machine" => machine = Value::Null,
                    "no-object" => ours = Value::Null,
                    "new" => (ours, machine) = (Value::Null, Value::Null),
                    _ => {}
                }
            }
            members.extend((!is.contains("hidden")).then_some(member));
            infra_machines.extend(parse(&ours));
            machines.extend(parse(&machine));
        }
        seen.objects.set(objects_of::<Toy>(&**pool, infra_machines, machines));
        let size = all.len().min(replicas) as u32;
        seen.named.set(Some(Group { members, size, ..group(State::Running) }));
        seen.made.set(Vec::new());
        seen.recount.set(());
        seen.bootstrap_data.set(Ok((bootstrap_data(""), None)));
        seen.capacity.set(Ok(Capacity { cpus: 2, memory_mib: 1, disk_gib: 1, architecture: "arm64".into() }));
    })
}

fn group(state: State) -> Group {
    Group {
        id: Id::new("g"),
        state,
        stamp: present_stamp(),
        mark: mark(),
        ..Group::default()
    }
}

fn unnamed() -> Case {
    pool(2, "").with(|it| it.object["spec"] = json!({}))
}

impl Case {
    fn group(self, change: impl Fn(&mut Group) + 'static) -> Self {
        self.seen(move |seen| {
            let mut group = seen.named.known().cloned().flatten().unwrap();
            change(&mut group);
            seen.named.set(Some(group));
        })
    }

    fn sized(self, size: u32) -> Self {
        self.group(move |it| it.size = size)
    }

    fn missing(self) -> Self {
        self.seen(|it| it.named.set(None))
    }

    fn made(self, state: State) -> Self {
        self.seen(move |it| it.made.set(vec![group(state.clone())]))
    }

    /// Its next step has been taken, and has ended so. Nothing that it sees has changed.
    fn then(self, done: Done<ToyMachinePool>) -> Self {
        let Ok(Decision::Act(step)) = self.plan() else {
            panic!("no step")
        };
        self.after(step, done)
    }

    fn refused(self, reason: Reason) -> Self {
        self.then(Done::Refused(reason.because("")))
    }

    fn pruned(self) -> Self {
        self.after(Step::PruneTemplates(Group::default()), Done::Called)
    }

    /// The step in a few words. Every one that touches the group or a member waits for a read past the caches.
    #[track_caller]
    fn does(self, expected: &str) {
        let name = |exit: &Exit| match exit {
            Exit::Machine(machine) | Exit::LoneMachine { machine, .. } => {
                machine.name.clone().unwrap()
            }
            Exit::InfraMachine(_) => "an InfraMachine".into(),
            Exit::Instance { member, .. } => format!("the instance {}", member.id),
        };
        let words = match self.plan() {
            Ok(Decision::Act(Step::CreateGroup { size, .. })) => format!("create {size}"),
            Ok(Decision::Act(Step::SetTemplate { .. })) => "set the template".into(),
            Ok(Decision::Act(Step::Resize { size, .. })) => format!("resize to {size}"),
            Ok(Decision::Act(Step::SetReplicas { replicas, .. })) => {
                format!("set replicas to {replicas}")
            }
            Ok(Decision::Act(Step::AddMembers(new))) => {
                format!("add {}", new[0]["spec"]["providerID"])
            }
            Ok(Decision::Act(Step::Mend(patches))) => format!("mend {}", patches[0].1["spec"]),
            Ok(Decision::Act(Step::SetProviderIdList(list))) => format!("list {}", list.join(" ")),
            Ok(Decision::Act(Step::Retire(exits))) => format!(
                "retire {}",
                Vec::from_iter(exits.iter().map(name)).join(" ")
            ),
            Ok(Decision::Act(Step::PruneTemplates(_))) => "prune".into(),
            Ok(Decision::Act(Step::DeleteGroup(_))) => "delete the group".into(),
            other => format!("{other:?}"),
        };
        assert_eq!(words, expected);
        self.only_cached().needs(Confirmation);
    }
}

#[test]
fn a_pool_waits_for_its_owner_its_cluster_and_its_bootstrap_data() {
    let new = || unnamed().no_record();
    let waits: [fn(&mut Case); 3] = [
        |it| it.owner = Value::Null,
        |it| it.owner["metadata"]["deletionTimestamp"] = json!(DELETED_AT),
        |it| it.owner["spec"]["template"]["spec"]["infrastructureRef"]["name"] = json!("another"),
    ];
    for change in waits {
        pool(0, "1")
            .with(change)
            .reports(reasons::WAITING_FOR_MACHINE_POOL);
    }
    pool(0, "1")
        .with(|it| it.owner["spec"]["replicas"] = json!("many"))
        .reports(Reason::UNREADABLE);
    new()
        .with(|it| it.cluster = Value::Null)
        .reports(reasons::WAITING_FOR_CLUSTER);
    new()
        .with(|it| it.cluster["status"] = json!({}))
        .reports(reasons::WAITING_FOR_CLUSTER_INFRASTRUCTURE);
    new()
        .with(|it| it.owner["spec"]["template"]["spec"]["bootstrap"] = json!({}))
        .reports(reasons::WAITING_FOR_BOOTSTRAP_DATA);
    new().no_finalizer().takes(Chore::AddFinalizer);
    new().damaged_record().reports(Reason::UNREADABLE);
    new().stores(new_record());
}

#[test]
fn a_paused_pool_does_nothing_and_one_that_is_turned_off_can_only_go() {
    for case in [unnamed, || pool(0, "1"), || pool(1, "1").deleting()] {
        case()
            .annotated(PAUSED_ANNOTATION, "")
            .decides(Decision::Paused);
        case()
            .with(|it| it.cluster["spec"]["paused"] = json!(true))
            .decides(Decision::Paused);
    }
    unnamed()
        .no_finalizer()
        .seen(|it| it.are_pools_on = false)
        .reports(reasons::POOLS_ARE_OFF);
    pool(1, "1")
        .deleting()
        .seen(|it| it.are_pools_on = false)
        .does("resize to 0");
}

#[test]
fn a_pool_makes_one_group() {
    unnamed().does("create 2");
    unnamed().made(State::Unfinished).does("create 2");
    unnamed()
        .made(State::Pending)
        .takes(Step::SetProviderId("g".into()));
    let failed = || {
        unnamed()
            .operation(Operation::Failed("no".into()))
            .after_the_wait()
    };
    failed().made(State::Stopped).does("delete the group");
    failed()
        .made(State::Terminated)
        .stores(record().next_attempt());
    pool(1, "1").no_record().stores(record());
}

#[test]
fn each_member_has_its_object_and_its_place_in_the_list() {
    pool(2, "1 2").only_cached().reports(Reason::READY);
    pool(2, "1 2:no-object,no-machine").does("add \"a/2\"");
    pool(2, "1 2:copied,no-machine").does("add \"a/2\"");
    pool(2, "1 2:unlabelled").does("mend null");
    pool(2, "1 2:unlisted").does("list a/1 a/2");
    // An id stays while its member drains, and while a read that lags does not show the member.
    pool(1, "1 2:draining").reports(reasons::DRAINING);
    pool(1, "1 2:hidden").reports(Reason::READY);
    pool(1, "1 2:hidden,draining,no-object").does("list a/1");
    pool(1, "1 2:draining,no-object").reports(reasons::DRAINING);
}

#[test]
fn a_member_that_is_lost_or_condemned_goes_and_no_other() {
    pool(2, "1 2:failed,hidden").does("retire 2");
    pool(2, "1 2:no-object,hidden").does("retire 2");
    pool(2, "1 2:condemned").does("retire 2");
    pool(2, "1 2:failed,hidden,no-machine").does("retire an InfraMachine");
    pool(2, "1 2:stopped").reports(reasons::STOPPED);
}

#[test]
fn a_pool_shrinks_by_its_size_first_and_then_through_machines() {
    pool(3, "1 2").does("resize to 3");
    pool(1, "1 2").sized(2).does("resize to 1");
    pool(1, "1 2").does("retire 1");
    pool(1, "1:marked 2").does("retire 1");
    pool(1, "1:draining 2:marked").reports(reasons::DRAINING);
    assert!(
        pool(0, "1:no-machine")
            .reports(reasons::DRAINING)
            .contains("no Machines")
    );
    pool(2, "1").sized(2).reports(Reason::PROVISIONING);
    let short = pool(2, "1")
        .sized(2)
        .group(|it| it.shortfall = Some("quota".into()));
    assert!(short.reports(reasons::TOO_FEW_MEMBERS).contains("quota"));
}

#[test]
fn a_small_pool_is_recounted_before_a_member_goes_and_for_no_other_step() {
    let uncounted = |case: Case| case.seen(|it| it.recount.forget());
    uncounted(pool(1, "1 2")).needs(Need::Recount);
    uncounted(pool(3, "1 2")).does("resize to 3");
    let many = String::from_iter((100..=100 + BATCH).map(|id| format!("{id} ")));
    uncounted(pool(BATCH, &many)).does("retire 109");
}

#[test]
fn a_marked_member_goes_at_once_from_a_group_that_is_short_of_members() {
    let short = |replicas, words| {
        pool(replicas, words)
            .sized(3)
            .group(|it| it.shortfall = Some("quota".into()))
    };
    pool(2, "1 2:marked").reports(Reason::READY);
    short(3, "1 2:marked").does("retire 2");
    short(2, "1 2:marked").does("retire 2");
    // Only the surge has no room.
    short(2, "1:old 2:old,marked").reports(reasons::TOO_FEW_MEMBERS);
}

#[test]
fn a_step_is_one_batch_and_only_a_full_one_is_followed_by_another() {
    let many = |is: &str| String::from_iter((100..150).map(|id| format!("{id}:{is} ")));
    assert!(matches!(pool(50, &many("new")).step(), Step::AddMembers(new) if new.len() == BATCH));
    assert!(
        matches!(pool(50, &many("tagged")).step(), Step::Mend(patches) if patches.len() == BATCH)
    );
    for case in [pool(0, &many("")), pool(0, &many("")).deleting()] {
        assert!(
            matches!(case.then(Done::Called).step(), Step::Retire(exits) if exits.len() == BATCH)
        );
    }
    pool(0, &many(""))
        .refused(Reason::API_SERVER_ERROR)
        .reports(Reason::API_SERVER_ERROR);
    pool(1, "1:new")
        .then(Done::Called)
        .reports(Reason::PROVISIONING);
    pool(0, "1")
        .deleting()
        .then(Done::Called)
        .reports(reasons::WAITING_FOR_MACHINES);
}

#[test]
fn a_step_that_fails_keeps_no_pool_from_shrinking() {
    const NO: Reason = Reason::API_SERVER_ERROR;
    let no_quota = |replicas| pool(replicas, "1 2:new,unlisted").refused(NO);
    pool(1, "1 2:new,unlisted").sized(2).does("resize to 1");
    pool(3, "1 2:condemned").refused(NO).does("retire 2");
    pool(1, "1").deleting().refused(NO).does("retire 1");
    no_quota(2).after_the_wait().reports(NO);
    no_quota(1).reports(NO);
    no_quota(1).after_the_wait().does("retire the instance 2");
    no_quota(0).does("retire 1");
    // Core has heard of this one, so its Node may have work.
    pool(1, "1 2:new").refused(NO).after_the_wait().reports(NO);
    pool(1, "1:marked 2:unlabelled,unlisted").does("retire 1");
    pool(2, "1 2:unlabelled,unlisted")
        .refused(NO)
        .does("list a/1 a/2");
    pool(0, "1")
        .seen(|it| it.capacity.set(Err(NO.because(""))))
        .does("retire 1");
}

#[test]
fn mutable_fields_reach_the_members_in_place() {
    pool(1, "1:tagged").does(r#"mend {"tags":null}"#);
    let spec = json!({"tags": {"new": ""}});
    let stamp = super::stamps::after(&Stamp::default(), json!({"spec": spec})).to_string();
    let changed = pool(1, "1:tagged").with(|it| it.object["spec"]["member"] = spec);
    let Step::Mend(patches) = changed.group(move |it| it.stamp = stamp.clone()).step() else {
        panic!()
    };
    assert_eq!(
        patches[0].1,
        json!({"spec": {"tags": {"new": "", "old": null}}})
    );
}

#[test]
fn an_autoscaled_pool_follows_the_cloud_and_has_no_surge() {
    let scaled = |case: Case| {
        case.with(|it| {
            it.owner["metadata"]["annotations"] = json!({REPLICAS_MANAGED_BY_ANNOTATION: ""})
        })
    };
    scaled(pool(3, "1 2")).does("set replicas to 2");
    scaled(pool(2, "1:old 2:old")).does("retire 1");
    // The size has changed again within the reconcile.
    let shrunk = || scaled(pool(2, "1 2")).sized(1);
    shrunk().then(Done::Called).does("set replicas to 1");
    shrunk().refused(Reason::API_SERVER_ERROR).does("retire 1");
}

#[test]
fn a_new_template_comes_first_and_a_roll_waits_for_each_new_member() {
    let larger = || pool(3, "1 2").with(|it| it.object["spec"]["member"] = json!({"size": 1}));
    larger().does("prune");
    larger().pruned().does("set the template");
    larger()
        .refused(Reason::CLOUD_REFUSED)
        .does("set the template");
    pool(2, "1:old 2:old").does("resize to 3");
    pool(2, "1:old 2:old 3:joining")
        .sized(3)
        .reports(reasons::ROLLING);
    pool(2, "1:old 2:old 3:stopped")
        .sized(3)
        .reports(reasons::ROLLING);
    pool(2, "1:old 2:old 3").sized(3).does("retire 1");
    // Once its Node has joined, a read that lags or a state that is new to us counts for nothing.
    for state in [State::Pending, State::Other("new".into())] {
        let shown = move |it: &mut Group| it.members[1].state = state.clone();
        pool(1, "1:old 2").sized(2).group(shown).does("resize to 1");
    }
    // Members that have only older bootstrap data stay.
    let renewed = |it: &mut Group| it.members[0].stamp = format!("{}.older", &it.stamp[..16]);
    pool(1, "1").group(renewed).reports(Reason::READY);
}

#[test]
fn a_pool_whose_template_is_refused_or_unavailable_scales_and_replaces_nothing_that_runs() {
    type Change = fn(Case) -> Case;
    let troubles: [(Change, _); 2] = [
        (
            |case| {
                let case = case.with(|it| it.object["spec"]["member"] = json!({"size": 1}));
                case.pruned().refused(Reason::INVALID_SPEC)
            },
            Reason::INVALID_SPEC,
        ),
        (
            |case| {
                case.seen(|it| {
                    it.bootstrap_data
                        .set(Err(reasons::BOOTSTRAP_DATA_UNAVAILABLE.because("")))
                })
            },
            reasons::BOOTSTRAP_DATA_UNAVAILABLE,
        ),
    ];
    for (trouble, reason) in troubles {
        trouble(pool(2, "1:old 2:condemned")).reports(reason);
        trouble(pool(2, "1 2:failed,hidden")).does("retire 2");
        trouble(pool(3, "1 2")).does("resize to 3");
    }
}

#[test]
fn a_group_that_is_gone_is_never_replaced_and_its_members_objects_go() {
    let is_lost = |step| {
        matches!(
            step,
            Step::Chore(Chore::StoreRecord(Record {
                failure: Some(_),
                ..
            }))
        )
    };
    pool(1, "1").missing().reports(reasons::NOT_FOUND);
    assert!(is_lost(pool(1, "1").missing().after_the_wait().step()));
    assert!(is_lost(
        pool(1, "1").group(|it| it.state = State::Terminated).step()
    ));
    let lost = |words| pool(1, words).recorded(|it| it.failure = Some(Failure::Gone("no".into())));
    lost("1:failed").does("retire 1");
    lost("").reports(reasons::GONE);
}

#[test]
fn a_group_that_is_not_marked_as_the_pools_is_not_touched() {
    for mark in [mark_of("other", TOKEN), mark_of("it", OTHER_TOKEN)] {
        let foreign = move |it: &mut Group| it.mark = mark.clone();
        pool(2, "")
            .group(foreign.clone())
            .reports(reasons::NOT_OURS);
        pool(2, "")
            .group(foreign)
            .deleting()
            .after_the_wait()
            .takes(Chore::RemoveFinalizer);
    }
    for case in [|| pool(2, "1"), || pool(1, "1").deleting()] {
        let message = case()
            .group(|it| it.mark = None)
            .after_the_wait()
            .reports(reasons::NOT_OURS);
        assert!(message.contains("group g "), "{message}");
        case()
            .elsewhere()
            .missing()
            .after_the_wait()
            .reports(reasons::OTHER_CLOUD);
    }
}

#[test]
fn deletion_empties_the_group_through_machines_and_then_deletes_it() {
    pool(2, "1 2").deleting().does("resize to 0");
    pool(0, "1 2:draining").deleting().does("retire 1");
    pool(0, "1:draining")
        .deleting()
        .reports(reasons::WAITING_FOR_MACHINES);
    pool(0, "").deleting().does("delete the group");
    pool(0, "").deleting().missing().reports(reasons::DELETING);
    pool(0, "")
        .deleting()
        .group(|it| it.state = State::Terminated)
        .takes(Chore::RemoveFinalizer);
    unnamed()
        .deleting()
        .made(State::Running)
        .does("delete the group");
    unnamed()
        .deleting()
        .no_record()
        .made(State::Running)
        .stores(new_record());
    let unrecorded = || unnamed().deleting().no_record();
    unrecorded().reports(reasons::DELETING);
    unrecorded().after_the_wait().takes(Chore::RemoveFinalizer);
    unrecorded()
        .with(|it| it.owner["spec"]["template"]["spec"]["bootstrap"] = json!({}))
        .takes(Chore::RemoveFinalizer);
}
