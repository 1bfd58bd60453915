//! The life cycle's table. Each row holds for an instance, a balancer, a part of a network and a group.

use capi_provider_runtime::reconcile::{Decision, History};
use serde_json::json;

use super::*;
use crate::cloud::State::{Pending, Running, Stopped, Terminated, Terminating, Unfinished};
use crate::cloud::{Balancer, Group, Id, Instance, Operation, Owned, Part, State};
use crate::stores::Home;
use crate::testing::*;

/// Each word is one thing that is so. `over` is for every wait.
fn life(words: &str) -> Life<ToyMachine> {
    let has = |word: &str| words.split(' ').any(|it| it == word);
    let operations = [
        ("pending", Operation::Pending),
        ("succeeded", Operation::Succeeded),
        ("failed", Operation::Failed("no".into())),
        ("unknown", Operation::Unknown),
    ];
    let operation = operations
        .into_iter()
        .find(|(word, _)| has(word))
        .map(|(_, it)| it);
    let record = record_with(|it| {
        it.attempt = has("retried").into();
        it.operation = operation.as_ref().map(|_| "op".into());
    });
    let object = json!({"metadata": {"annotations": {"launch": json!(record).to_string()}}});
    let home = Home::<Toy> {
        name: None,
        cluster: None,
        infra_cluster: None,
    };
    let address = if has("elsewhere") {
        "http://there"
    } else {
        ADDRESS
    };
    let mut life = Life::new(
        parse(&object).unwrap(),
        &home,
        None,
        address,
        &History::<()>::default(),
    );
    life.has_operations
        .set(has("operations") || operation.is_some());
    life.operation.set(operation);
    if !has("cached") {
        life.read_past_caches.set(());
    }
    let waits = [
        Wait::Absence("it".into()),
        Wait::Create("it".into()),
        Wait::NextAttempt(record.attempt),
    ];
    life.waits = waits.into_iter().map(|wait| (wait, has("over"))).collect();
    life
}

/// What is so, the states of what bears the token, and what follows. A resource's id is its place in that list.
const MAKING: &[(&str, &[State], &str)] = &[
    ("", &[], "create"),
    ("", &[Pending], "made 0"),
    ("", &[Stopped], "made 0"),
    ("", &[Terminated, Running], "made 1"),
    ("", &[Unfinished], "finish 0"),
    // It was made, and someone has ended it. Its bootstrap data may be used up.
    ("", &[Terminated], "made 0"),
    ("pending", &[Running], "Provisioning"),
    ("succeeded", &[], "create"),
    ("unknown over", &[], "create"),
    ("failed", &[], "OperationFailed"),
    ("failed over", &[], "attempt 1"),
    ("failed over retried", &[Terminated], "attempt 2"),
    ("failed over", &[Terminating], "OperationFailed"),
    ("failed over", &[Running], "made 0"),
    ("failed over", &[Stopped], "discard 0"),
    ("failed", &[Unfinished], "discard 0"),
    ("failed cached", &[Stopped], "Confirmation"),
    // The operation's id was lost with the reply, or the record names an earlier create's.
    ("operations", &[Terminated], "create"),
    ("succeeded", &[Terminated], "create"),
    ("succeeded sent", &[Terminated], "made 0"),
    ("succeeded sent retried", &[Terminated], "Provisioning"),
    ("succeeded sent retried over", &[Terminated], "made 0"),
    ("elsewhere over", &[], "OtherCloud"),
    ("elsewhere failed over", &[], "OtherCloud"),
    ("elsewhere", &[Running], "made 0"),
];

const ENDING: &[(&str, Sought, &[State], &str)] = &[
    ("", Sought::NamedAndFound, &[Running], "end 0"),
    ("", Sought::NamedAndFound, &[Unfinished], "end 0"),
    ("cached", Sought::NamedAndFound, &[Running], "Confirmation"),
    ("over", Sought::NamedAndFound, &[Terminating], "Deleting"),
    ("", Sought::NamedAndFound, &[Terminated], "over"),
    ("", Sought::NamedAndMissing, &[], "Deleting"),
    ("", Sought::NamedAndMissing, &[Terminated], "Deleting"),
    ("over", Sought::NamedAndMissing, &[], "over"),
    ("", Sought::Unnamed, &[], "Deleting"),
    ("", Sought::Unnamed, &[Terminated, Pending], "end 1"),
    ("", Sought::Unnamed, &[Terminated], "over"),
    ("succeeded", Sought::Unnamed, &[Terminated], "over"),
    // A record that was lost has forgotten the attempts that followed the one which left this.
    ("operations", Sought::Unnamed, &[Terminated], "Deleting"),
    ("retried", Sought::Unnamed, &[Terminated], "Deleting"),
    ("pending over", Sought::Unnamed, &[], "Deleting"),
    ("failed over", Sought::Unnamed, &[], "over"),
    ("elsewhere over", Sought::NamedAndMissing, &[], "OtherCloud"),
    ("elsewhere over", Sought::Unnamed, &[], "OtherCloud"),
    ("elsewhere", Sought::NamedAndFound, &[Running], "end 0"),
];

fn check<R: Owned>(resource: fn(String, State) -> R) {
    let found = |states: &[State]| -> Vec<R> {
        let states = states.iter().enumerate();
        states
            .map(|(id, state)| resource(id.to_string(), state.clone()))
            .collect()
    };
    for (words, states, expected) in MAKING {
        let (life, found) = (life(words), found(states));
        let next = match making(
            &life,
            life.record().unwrap(),
            "it",
            Ok::<_, Need>(&found),
            words.contains("sent"),
        ) {
            Ok(Making::Create(None)) => "create".into(),
            Ok(Making::Create(Some(it))) => format!("finish {}", it.id()),
            Ok(Making::Discard(it)) => format!("discard {}", it.id()),
            Ok(Making::Made(it)) => format!("made {}", it.id()),
            Ok(Making::Meanwhile(Decision::Report(report))) => report.reason.to_string(),
            Ok(Making::Meanwhile(Decision::Act(Chore::StoreRecord(record)))) => {
                assert_eq!((&*record.token, record.operation), (TOKEN, None));
                format!("attempt {}", record.attempt)
            }
            Ok(Making::Meanwhile(other)) => format!("{other:?}"),
            Err(need) => format!("{need:?}"),
        };
        assert_eq!(next, *expected, "making: {words}, {states:?}");
    }
    for (words, sought, states, expected) in ENDING {
        let next = match ending(&life(words), "it", &found(states), *sought) {
            Ok(Ending::End(it)) => format!("end {}", it.id()),
            Ok(Ending::Wait(report)) => report.reason.to_string(),
            Ok(Ending::Over) => "over".into(),
            Err(need) => format!("{need:?}"),
        };
        assert_eq!(next, *expected, "ending: {words}, {sought:?}, {states:?}");
    }
}

#[test]
fn every_resource_is_made_once_and_ended_for_sure() {
    check(|id, state| Instance {
        id: Id::new(id),
        state,
        ..Default::default()
    });
    check(|id, state| Balancer {
        id: Id::new(id),
        state,
        ..Default::default()
    });
    check(|id, state| Part {
        id: Id::new(id),
        state,
        ..Default::default()
    });
    check(|id, state| Group {
        id: Id::new(id),
        state,
        ..Default::default()
    });
}

#[test]
fn a_create_that_may_have_begun_an_operation_is_waited_out_for_longer_than_an_absence() {
    let mut life = life("");
    life.waits.clear();
    let need = |sought| ending::<Instance>(&life, "it", &[], sought).unwrap_err();
    assert_eq!(need(Sought::Unnamed), Need::Wait(Wait::Create("it".into())));
    assert_eq!(
        need(Sought::NamedAndMissing),
        Need::Wait(Wait::Absence("it".into()))
    );
}
