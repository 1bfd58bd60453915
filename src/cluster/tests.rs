//! Every row of the cluster's plan.

use std::sync::Arc;

use serde_json::{Value, json};

use super::observe::{Need, Observation};
use super::plan::{Plan, Step, plan};
use crate::api::{FINALIZER, LAUNCH_ANNOTATION};
use crate::capi::{Endpoint, MANAGED_BY_ANNOTATION, PAUSED_ANNOTATION};
use crate::cloud::{Balancer, HAS_LOAD_BALANCERS, State};
use crate::controller::{Halt, Outcome, Reason, Record};

fn record() -> Record {
    Record {
        token: "00000000-0000-4000-8000-000000000000".into(),
        account: "a".into(),
        secret: None,
    }
}

fn endpoint() -> Endpoint {
    Endpoint {
        host: Some("h".into()),
        port: Some(1),
    }
}

/// Plans for a settled cluster, after `edits` to the object and a `change` to the facts.
fn planned(
    edits: &[(&str, Value)],
    balancer: Option<State>,
    change: impl FnOnce(&mut Observation),
) -> Plan {
    let owner = json!({"apiVersion": "cluster.x-k8s.io/v1beta2", "kind": "Cluster", "name": "c", "uid": "u"});
    let annotations = json!({LAUNCH_ANNOTATION: json!(record()).to_string()});
    let metadata =
        json!({"finalizers": [FINALIZER], "annotations": annotations, "ownerReferences": [owner]});
    let mut cluster = json!({"metadata": metadata, "spec": {"controlPlaneEndpoint": endpoint()}});
    for (path, value) in edits {
        *path
            .split('.')
            .fold(&mut cluster, |part, key| &mut part[key]) = value.clone();
    }
    let mut seen = Observation::new(true, serde_json::from_value(cluster).unwrap());
    (seen.owner, seen.fresh, seen.account) = (Ok(Some(Arc::default())), Ok(()), Ok("a".into()));
    (seen.has_machines, seen.zones, seen.absence_is_final) = (Ok(false), Ok(vec![]), Ok(false));
    seen.balancer = Ok(balancer.map(|state| Balancer {
        id: "lb".into(),
        state,
        endpoint: endpoint(),
        ..Balancer::default()
    }));
    change(&mut seen);
    plan(&seen)
}

fn reason(plan: Plan) -> Reason {
    let Err(Halt::Finish(Outcome::Report(report))) = plan else {
        panic!("expected a report, got {plan:?}")
    };
    report.reason
}

const NO_RECORD: (&str, Value) = ("metadata.annotations", Value::Null);
const NO_FINALIZER: (&str, Value) = ("metadata.finalizers", Value::Null);
const NO_ENDPOINT: (&str, Value) = ("spec", Value::Null);

#[test]
fn a_cluster_that_is_not_ours_paused_or_unowned_gets_nothing() {
    let annotated =
        |key: &str| planned(&[("metadata.annotations", json!({key: ""}))], None, |_| ());
    assert_eq!(
        planned(&[], None, |seen| seen.selected = false),
        Err(Halt::Finish(Outcome::Ignored))
    );
    assert_eq!(
        annotated(MANAGED_BY_ANNOTATION),
        Err(Halt::Finish(Outcome::Ignored))
    );
    assert_eq!(
        annotated(PAUSED_ANNOTATION),
        Err(Halt::Finish(Outcome::Paused))
    );
    assert_eq!(reason(annotated(LAUNCH_ANNOTATION)), Reason::Unreadable);
    assert_eq!(
        reason(planned(
            &[("metadata.ownerReferences", Value::Null)],
            None,
            |_| ()
        )),
        Reason::WaitingForCluster
    );
}

#[test]
fn a_new_cluster_stores_its_record_before_it_makes_a_balancer() {
    let new = [NO_RECORD, NO_ENDPOINT, NO_FINALIZER];
    let refused =
        |seen: &mut Observation| seen.account = Err(Reason::CredentialsRefused.because("").into());
    assert_eq!(planned(&new, None, refused), Ok(Step::AddFinalizer));
    if HAS_LOAD_BALANCERS {
        assert_eq!(
            reason(planned(&new[..2], None, refused)),
            Reason::CredentialsRefused
        );
        assert_eq!(
            planned(&new, None, |_| ()),
            Ok(Step::WriteRecord("a".into()))
        );
    } else {
        assert_eq!(
            reason(planned(&new[..2], None, |_| ())),
            Reason::WaitingForEndpoint
        );
    }
    assert_eq!(planned(&new[1..], None, |_| ()), Ok(Step::AddFinalizer));
    let cached = |seen: &mut Observation| seen.fresh = Err(Halt::Observe(Need::Fresh));
    assert_eq!(
        planned(&[NO_ENDPOINT], None, cached),
        Err(Halt::Observe(Need::Fresh))
    );
    let deleted =
        serde_json::from_value(json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}))
            .unwrap();
    assert_eq!(
        reason(planned(&[NO_ENDPOINT], None, |seen| seen.owner = Ok(Some(deleted)))),
        Reason::WaitingForCluster
    );
    assert_eq!(
        planned(&[NO_ENDPOINT], None, |_| ()),
        Ok(Step::CreateBalancer(record()))
    );
    assert_eq!(
        planned(&[NO_ENDPOINT], Some(State::Pending), |_| ()),
        Ok(Step::SetEndpoint(endpoint()))
    );
}

#[test]
fn readiness_follows_the_balancer_and_a_lost_one_is_never_replaced() {
    assert_eq!(reason(planned(&[NO_RECORD], None, |_| ())), Reason::Ready);
    for (state, expected) in [
        (Some(State::Running), Reason::Ready),
        (Some(State::Pending), Reason::Provisioning),
        (Some(State::Other("new".into())), Reason::UnknownState),
        (Some(State::Terminated), Reason::Gone),
        (None, Reason::NotFound),
    ] {
        assert_eq!(reason(planned(&[], state, |_| ())), expected);
    }
    assert_eq!(
        reason(planned(&[], None, |seen| seen.absence_is_final = Ok(true))),
        Reason::Gone
    );
    let elsewhere = [("spec.controlPlaneEndpoint.port", json!(2))];
    assert_eq!(
        reason(planned(&elsewhere, Some(State::Running), |_| ())),
        Reason::Gone
    );
}

#[test]
fn deletion_waits_for_machines_and_for_the_balancer_to_be_gone() {
    let edits = [
        ("metadata.deletionTimestamp", json!("2026-01-01T00:00:00Z")),
        NO_RECORD,
    ];
    let deleting = &edits[..1];
    assert_eq!(
        reason(planned(deleting, None, |seen| seen.has_machines = Ok(true))),
        Reason::WaitingForMachines
    );
    assert_eq!(
        planned(&edits, Some(State::Running), |_| ()),
        Ok(Step::RemoveFinalizer)
    );
    assert_eq!(
        planned(deleting, Some(State::Running), |_| ()),
        Ok(Step::DeleteBalancer("lb".into()))
    );
    assert_eq!(
        reason(planned(deleting, Some(State::Terminating), |_| ())),
        Reason::Deleting
    );
    assert_eq!(reason(planned(deleting, None, |_| ())), Reason::Deleting);
    assert_eq!(
        planned(deleting, None, |seen| seen.absence_is_final = Ok(true)),
        Ok(Step::RemoveFinalizer)
    );
    assert_eq!(
        planned(deleting, Some(State::Terminated), |_| ()),
        Ok(Step::RemoveFinalizer)
    );
}
