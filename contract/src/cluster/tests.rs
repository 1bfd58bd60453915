//! Every row of the cluster's plan, but those in `lifecycle/tests.rs`.

use capi_provider_runtime::capi::{Endpoint, MANAGED_BY_ANNOTATION, PAUSED_ANNOTATION};
use capi_provider_runtime::launch::{BalancerIs, Failure, Record};
use capi_provider_runtime::reconcile::{Decision, Done, Reason};
use serde_json::json;

use super::observation::{Need, Observation};
use super::plan::plan;
use crate::cloud::{Balancer, Id, Mark, Operation, Part, State};
use crate::lifecycle::Need::Confirmation;
use crate::lifecycle::{self, Chore, Claimed};
use crate::reasons;
use crate::testing::*;

type Step = super::plan::Step<()>;

tested!(ToyCluster, Step, |case| {
    Observation::new(
        parse(&case.object).unwrap(),
        parse(&case.cluster),
        ADDRESS,
        case.history.clone(),
    )
});

fn endpoint() -> Endpoint {
    Endpoint {
        host: Some("h".into()),
        port: Some(1),
    }
}

fn balancer(state: State) -> Balancer {
    Balancer {
        state,
        endpoint: endpoint(),
        mark: mark(),
        ..Balancer::default()
    }
}

fn part(state: State, mark: Option<Mark>) -> Part {
    Part {
        kind: "network",
        id: Id::new("net-1"),
        state,
        mark,
        ..Part::default()
    }
}

fn absent(mut record: Record) -> Record {
    record.balancer = BalancerIs::Absent;
    record
}

fn settled() -> Case {
    let case = Case::new(json!({"endpoint": endpoint()}), json!(null)).with(|it| {
        let owner = json!({"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Cluster", "name": "c", "uid": "u"});
        it.object["metadata"]["ownerReferences"] = json!([owner]);
        it.cluster["spec"]["infrastructureRef"] = json!({"apiGroup": "example.com", "kind": "ToyCluster", "name": "it"});
    });
    case.found(&[State::Running]).parts(&[]).seen(|it| {
        it.has_members.set(false);
        it.scopes_of_members.set(Vec::new());
        it.zones.set(Vec::new());
        it.named_parts.set(Vec::new());
        it.adoptable.set(None);
    })
}

/// It has its record, and no balancer yet.
fn recorded() -> Case {
    settled()
        .with(|it| it.object["spec"] = json!({}))
        .found(&[])
}

fn new() -> Case {
    recorded().no_record().no_finalizer()
}

/// It has a network, which its status names, and no balancer.
fn hosted() -> Case {
    let case = recorded().owner_at("theirs").with(|it| {
        it.object["spec"] = json!({"network": true, "hosted": true});
        it.object["status"] = json!({"network": [{"kind": "network", "id": "net-1"}]});
    });
    case.recorded(|it| it.balancer = BalancerIs::Absent)
        .parts(&[State::Running])
}

impl Case {
    fn found(self, states: &[State]) -> Self {
        let found: Vec<_> = states.iter().cloned().map(balancer).collect();
        self.seen(move |it| {
            it.balancers.set(found.clone());
            it.has_seen_balancer = !found.is_empty();
        })
    }

    fn parts(self, states: &[State]) -> Self {
        let parts: Vec<_> = states.iter().map(|it| part(it.clone(), mark())).collect();
        self.seen(move |it| it.network.set(parts.clone()))
    }

    /// The token leads to no part, and the id in the status leads to one with this mark.
    fn named_part(self, mark: Option<Mark>) -> Self {
        self.parts(&[])
            .seen(move |it| it.named_parts.set(vec![part(State::Running, mark.clone())]))
    }

    fn owner_at(self, host: &str) -> Self {
        self.with(|it| {
            it.cluster["spec"]["controlPlaneEndpoint"] = json!({"host": host, "port": 1})
        })
    }

    #[track_caller]
    fn fails_as_gone(self) {
        let step = self.step();
        assert!(
            matches!(
                step,
                Step::Chore(Chore::StoreRecord(Record {
                    failure: Some(_),
                    ..
                }))
            ),
            "{step:?}"
        );
    }
}

#[test]
fn a_cluster_that_is_paused_or_unowned_gets_nothing() {
    settled()
        .annotated(PAUSED_ANNOTATION, "")
        .decides(Decision::Paused);
    settled()
        .deleting()
        .with(|it| it.cluster["spec"]["paused"] = json!(true))
        .decides(Decision::Paused);
    settled().damaged_record().reports(Reason::UNREADABLE);
    new()
        .with(|it| it.object["metadata"]["ownerReferences"] = json!([]))
        .reports(reasons::WAITING_FOR_CLUSTER);
}

#[test]
fn an_externally_managed_cluster_only_ever_loses_our_finalizer() {
    let theirs = |case: Case| case.annotated(MANAGED_BY_ANNOTATION, "");
    theirs(new()).decides(Decision::Ignore);
    theirs(settled()).decides(Decision::Ignore);
    theirs(settled())
        .deleting()
        .annotated(PAUSED_ANNOTATION, "")
        .decides(Decision::Ignore);
    theirs(settled()).deleting().takes(Chore::RemoveFinalizer);
}

#[test]
fn a_new_cluster_stores_its_record_before_it_makes_a_balancer() {
    let create = |unfinished| Step::CreateBalancer {
        record: record(),
        network: Vec::new(),
        unfinished,
    };
    new()
        .credentials_fail(Reason::CREDENTIALS_REFUSED)
        .takes(Chore::AddFinalizer);
    recorded()
        .no_record()
        .credentials_fail(Reason::CREDENTIALS_REFUSED)
        .reports(Reason::CREDENTIALS_REFUSED);
    new().only_cached().needs(Confirmation);
    new().stores(new_record());
    recorded().no_finalizer().takes(Chore::AddFinalizer);

    recorded().only_cached().needs(Confirmation);
    recorded()
        .with(|it| it.cluster["metadata"]["deletionTimestamp"] = json!(DELETED_AT))
        .reports(reasons::WAITING_FOR_CLUSTER);
    recorded().takes(create(None));
    recorded()
        .found(&[State::Unfinished])
        .takes(create(Some(balancer(State::Unfinished))));
    recorded()
        .found(&[State::Pending])
        .takes(Step::SetEndpoint(endpoint()));

    let failed = || {
        recorded()
            .operation(Operation::Failed("no".into()))
            .after_the_wait()
    };
    failed()
        .found(&[State::Stopped])
        .takes(Step::DeleteBalancer(balancer(State::Stopped)));
    failed()
        .found(&[State::Terminated])
        .stores(record().next_attempt());
}

#[test]
fn a_cluster_that_is_made_again_in_another_region_is_refused_and_can_be_deleted_at_once() {
    let beside = |region: Option<&str>, theirs: Option<&'static str>| {
        new()
            .with(|it| it.object["spec"]["region"] = json!(region))
            .seen(move |it| it.scopes_of_members.set(vec![theirs.map(Into::into)]))
    };
    let message = beside(Some("south"), None).reports(Reason::INVALID_SPEC);
    assert!(
        message.contains("south") && message.contains("north"),
        "{message}"
    );
    beside(None, Some("south")).reports(Reason::INVALID_SPEC);
    beside(None, Some("north")).stores(new_record());
}

#[test]
fn an_endpoint_from_elsewhere_gets_no_balancer() {
    new()
        .with(|it| it.object["spec"]["endpoint"] = json!(endpoint()))
        .stores(absent(new_record()));
    new()
        .with(|it| it.object["spec"]["hosted"] = json!(true))
        .stores(absent(new_record()));
    recorded()
        .no_record()
        .owner_at("theirs")
        .reports(Reason::PROVISIONING);
    new()
        .owner_at("theirs")
        .after_the_wait()
        .stores(absent(new_record()));

    let without = || recorded().recorded(|it| it.balancer = BalancerIs::Absent);
    without().reports(reasons::WAITING_FOR_ENDPOINT);
    without()
        .owner_at("theirs")
        .elsewhere()
        .reports(Reason::READY);
    without().deleting().takes(Chore::RemoveFinalizer);
    without()
        .life(|it| it.account.set(Ok("b".into())))
        .stores(absent(record_with(|it| it.account = "b".into())));

    // The Cluster gets its endpoint after the record is stored.
    recorded().owner_at("theirs").reports(Reason::PROVISIONING);
    recorded()
        .owner_at("theirs")
        .after_the_wait()
        .stores(absent(record()));
    let warn = settled().owner_at("theirs").step();
    assert!(matches!(warn, Step::Chore(Chore::Warn(_))));
    settled()
        .owner_at("theirs")
        .after(warn, Done::Called)
        .reports(Reason::READY);
}

#[test]
fn only_a_cluster_with_no_balancer_adopts_one() {
    let old = |case: Case| case.seen(|it| it.adoptable.set(Some(balancer(State::Running))));
    let adopt = || Step::Adopt {
        record: record(),
        endpoint: endpoint(),
    };
    old(new()).owner_at("h").takes(adopt());
    old(settled()).no_record().takes(adopt());
    old(recorded())
        .owner_at("h")
        .recorded(|it| it.balancer = BalancerIs::Absent)
        .takes(adopt());
    old(recorded())
        .owner_at("h")
        .no_record()
        .deleting()
        .stores(record());
    old(settled()).owner_at("h").reports(Reason::READY);
    old(recorded()).owner_at("h").reports(Reason::PROVISIONING);
    old(new())
        .owner_at("h")
        .with(|it| it.cluster["spec"]["infrastructureRef"]["name"] = json!("another"))
        .stores(absent(new_record()));
}

#[test]
fn readiness_follows_the_balancer_and_a_lost_one_is_never_replaced() {
    settled().only_cached().reports(Reason::READY);
    settled()
        .found(&[State::Running, State::Terminated])
        .reports(Reason::READY);
    settled()
        .found(&[State::Pending])
        .reports(Reason::PROVISIONING);
    settled()
        .found(&[State::Other("new".into())])
        .reports(reasons::UNKNOWN_STATE);
    settled().found(&[]).reports(reasons::NOT_FOUND);
    settled().found(&[State::Terminated]).fails_as_gone();
    settled().found(&[]).after_the_wait().fails_as_gone();
    settled()
        .with(|it| it.object["spec"]["endpoint"]["port"] = json!(2))
        .after_the_wait()
        .fails_as_gone();
    settled()
        .recorded(|it| it.failure = Some(Failure::Gone("no".into())))
        .reports(reasons::GONE);
}

#[test]
fn a_network_is_made_before_the_balancer_and_a_lost_part_is_never_replaced() {
    let building = || recorded().with(|it| it.object["spec"]["network"] = json!(true));
    let change = |unfinished| Step::ChangeNetwork {
        record: record(),
        change: (),
        unfinished,
    };
    let (unfinished, stopped) = (
        part(State::Unfinished, mark()),
        part(State::Stopped, mark()),
    );
    building().only_cached().needs(Confirmation);
    building().takes(change(None));
    building()
        .parts(&[State::Unfinished])
        .takes(change(Some(unfinished)));
    building()
        .parts(&[State::Pending])
        .reports(Reason::PROVISIONING);
    building()
        .operation(Operation::Failed("no".into()))
        .parts(&[State::Stopped])
        .takes(Step::RemovePart(stopped));
    // A step can take long, and another manager may have gone on to a new attempt meanwhile.
    building()
        .parts(&[State::Running])
        .after(change(None), Done::Called)
        .only_cached()
        .needs(Confirmation);
    let network = vec![part(State::Running, mark())];
    building()
        .parts(&[State::Running])
        .takes(Step::CreateBalancer {
            record: record(),
            network,
            unfinished: None,
        });

    hosted().reports(Reason::READY);
    hosted().parts(&[]).reports(reasons::NOT_FOUND);
    hosted().parts(&[]).after_the_wait().fails_as_gone();
}

#[test]
fn a_network_whose_cluster_has_lost_its_record_is_found_again() {
    let lost = || hosted().no_record();
    lost().named_part(mark()).stores(absent(record()));
    lost().named_part(mark()).deleting().stores(record());
    lost().deleting().stores(new_record());
    let unseen = || lost().parts(&[]).deleting();
    unseen().reports(reasons::DELETING);
    unseen().after_the_wait().takes(Chore::RemoveFinalizer);
    lost()
        .deleting()
        .credentials_fail(Reason::CLOUD_UNAVAILABLE)
        .reports(Reason::CLOUD_UNAVAILABLE);
    lost()
        .deleting()
        .credentials_fail(Reason::CREDENTIALS_REFUSED)
        .takes(Chore::RemoveFinalizer);
    recorded()
        .no_record()
        .deleting()
        .credentials_fail(Reason::CLOUD_UNAVAILABLE)
        .takes(Chore::RemoveFinalizer);
}

#[test]
fn a_part_that_has_lost_its_mark_is_named_and_keeps_its_cluster() {
    for case in [hosted, || hosted().deleting()] {
        assert!(
            case()
                .named_part(None)
                .after_the_wait()
                .reports(reasons::NOT_OURS)
                .contains("net-1")
        );
    }
    let strangers = mark_of("other", OTHER_TOKEN);
    hosted()
        .deleting()
        .named_part(strangers)
        .after_the_wait()
        .takes(Chore::RemoveFinalizer);
}

#[test]
fn only_the_cloud_that_made_a_balancer_or_a_network_can_say_that_it_is_gone() {
    for case in [settled, recorded, hosted] {
        let there = || case().elsewhere().found(&[]).parts(&[]).after_the_wait();
        there().reports(reasons::OTHER_CLOUD);
        there().deleting().reports(reasons::OTHER_CLOUD);
    }
    let moved = || record_with(|it| it.cloud = Some("http://there".into()));
    settled().elsewhere().stores(moved());
    hosted().elsewhere().stores(absent(moved()));
}

#[test]
fn deletion_waits_for_machines_then_for_the_balancer_and_then_removes_the_network() {
    let deleting = || settled().deleting();
    deleting()
        .seen(|it| it.has_members.set(true))
        .reports(reasons::WAITING_FOR_MACHINES);
    deleting()
        .parts(&[State::Running])
        .takes(Step::DeleteBalancer(balancer(State::Running)));
    deleting()
        .found(&[State::Terminating])
        .reports(reasons::DELETING);
    deleting().found(&[]).reports(reasons::DELETING);
    assert!(matches!(
        deleting().found(&[]).after_the_wait().step(),
        Step::Chore(Chore::Warn(_))
    ));
    recorded().deleting().reports(reasons::DELETING);
    recorded()
        .deleting()
        .after_the_wait()
        .takes(Chore::RemoveFinalizer);

    let after_the_balancer = || deleting().found(&[State::Terminated]);
    after_the_balancer()
        .parts(&[State::Running])
        .takes(Step::RemovePart(part(State::Running, mark())));
    after_the_balancer()
        .parts(&[State::Running, State::Terminating])
        .reports(reasons::DELETING);
    after_the_balancer().takes(Chore::RemoveFinalizer);
    hosted().deleting().parts(&[]).reports(reasons::DELETING);
}

#[test]
fn an_endpoint_from_a_pool_takes_the_place_of_a_balancer_and_is_released_last() {
    let pooled = |case: Case| case.with(|it| it.object["spec"]["pool"] = json!(pool()));
    pooled(new()).stores(absent(new_record()));
    let begun = |claimed: Claimed| {
        pooled(recorded())
            .recorded(|it| it.balancer = BalancerIs::Absent)
            .claimed(&[claimed])
    };
    let at = |port| {
        Step::SetEndpoint(Endpoint {
            host: Some("192.0.2.7".into()),
            port: Some(port),
        })
    };
    let bound = || begun(ours_with(Some(STATIC)));
    begun(Claimed::Nothing).takes(claim("it-endpoint"));
    begun(Claimed::Nothing)
        .owner_at("theirs")
        .reports(Reason::READY);
    begun(ours_with(None)).reports(reasons::WAITING_FOR_ADDRESS);
    bound().takes(at(6443));
    bound()
        .with(|it| it.cluster["spec"]["clusterNetwork"] = json!({"apiServerPort": 8443}))
        .takes(at(8443));
    bound()
        .with(|it| it.object["spec"]["endpoint"] = json!({"port": 443}))
        .takes(at(443));

    bound()
        .deleting()
        .seen(|it| it.has_members.set(true))
        .reports(reasons::WAITING_FOR_MACHINES);
    bound().deleting().takes(Chore::Release(Default::default()));
    begun(Claimed::Releasing)
        .deleting()
        .reports(reasons::DELETING);
    begun(Claimed::Nothing)
        .deleting()
        .takes(Chore::RemoveFinalizer);
}
