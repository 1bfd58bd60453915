//! The loop that runs one object's plan, and writes what came of it.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use kube::core::object::HasStatus;
use kube::{Resource, ResourceExt};
use serde::Deserialize;
use serde_json::json;
use tokio::time::Instant;
use tracing::Instrument;

use super::{Class, Decision, Done, History, Memory, Outcome, Reason, Reconciler, Report};
use crate::capi::{Conditions, Object};
use crate::queue::Next;
use crate::store::{self, Stored};

/// A plan may be long, but it gives up its turn after this many steps, and goes on in the next.
const STEPS_IN_A_TURN: usize = 100;

/// Between two steps a fact may be fetched from a cache, and once more past it. A third time is a loop.
const FETCHES_OF_A_FACT: usize = 2;

/// How long conflicts may follow each other before the user hears of them.
const QUIET_CONFLICTS: Duration = Duration::from_secs(30);

/// The reconcile that the calling task is running. Internal: it serves the simulation.
#[derive(Clone)]
pub struct Current {
    /// The object's UID.
    pub uid: String,
    /// When the reconcile began.
    pub began: Instant,
}

tokio::task_local!(static CURRENT: Current);

/// Internal: it serves the simulation.
pub fn current() -> Option<Current> {
    CURRENT.try_with(Current::clone).ok()
}

pub async fn reconcile<R: Reconciler>(
    reconciler: &R,
    object: Arc<Stored<R::Kind>>,
    memory: &mut Memory,
) -> Next {
    if memory.uid != object.meta().uid {
        *memory = Memory::default();
        memory.uid = object.uid();
    }
    let current = Current {
        uid: object.uid().unwrap_or_default(),
        began: Instant::now(),
    };
    memory.reconcile_began = Some(current.began);
    let name = format!("{} {}/{}", R::Kind::kind(&()), object.ns(), object.name());
    let span = tracing::error_span!("reconcile", object = name);
    let guarded = async {
        let attempt = AssertUnwindSafe(converge_and_report(reconciler, object.clone(), memory));
        match attempt.catch_unwind().await {
            Ok(next) => next,
            Err(_panic) => {
                // The panic's own text may hold anything, so it stays out of the status.
                let message = "The provider panicked, which is a bug. See the manager's log.";
                let latest = reconciler.store().cached(object.ns(), object.name());
                let report = Reason::INTERNAL_ERROR.because(message);
                report_alone(reconciler, &latest.unwrap_or(object), report).await
            }
        }
    };
    CURRENT.scope(current, guarded).instrument(span).await
}

async fn converge_and_report<R: Reconciler>(
    reconciler: &R,
    object: Arc<Stored<R::Kind>>,
    memory: &mut Memory,
) -> Next {
    if !reconciler.store().selects(&object) {
        return Next::Rest;
    }
    let mut turn = Turn::<R> {
        object,
        history: History::default(),
        seen: None,
        has_acted: false,
    };
    let ended = turn.converge(reconciler, memory).await;
    memory.pace = turn.seen.as_ref().map_or(Duration::ZERO, R::pace);
    let is_routine = ended.as_ref().is_err_and(|failure| {
        failure.reason == Reason::CONFLICT && !memory.has_waited("conflicts", QUIET_CONFLICTS)
    });
    // A read that failed has told us nothing, so the waits go on.
    if ended.is_ok() || turn.has_acted {
        memory.stop_unasked_timers();
    }
    let (seen, outcome) = match (&turn.seen, ended) {
        _ if is_routine => return Next::Retry,
        (Some(seen), Ok(Some(outcome))) => (seen, outcome),
        (Some(seen), Err(failure)) => (seen, Outcome::Report(failure)),
        (_, Ok(_)) => return Next::Rest,
        // Without an observation, we cannot know that the object is ours to write to.
        (None, Err(failure)) => {
            tracing::warn!("{}", failure.message);
            return Next::Retry;
        }
    };

    let object = &turn.object;
    let status = R::status(seen, &outcome);
    if object.status() != Some(&status) {
        match reconciler.store().patch_status(object, json!(status)).await {
            Ok(()) => announce(reconciler, object, &outcome).await,
            // The API server will never take this status, so the old one would stay for good.
            Err(store::Error::Invalid(cause)) => {
                let message = format!("The API server refuses the status: {cause}");
                let report = Reason::API_SERVER_ERROR.because(message);
                return report_alone(reconciler, object, report).await;
            }
            Err(error) if outcome.reason() == Some(Reason::CONFLICT) => {
                tracing::warn!("every write has failed for {QUIET_CONFLICTS:?}: {error}");
                return Next::Retry;
            }
            Err(error) => {
                tracing::info!("the status was not written: {error}");
                return Next::Retry;
            }
        }
    }
    outcome.reason().map_or(Next::Rest, Reason::next)
}

/// One reconcile, as far as it has come.
struct Turn<R: Reconciler> {
    object: Arc<Stored<R::Kind>>,
    history: History<R::Step>,
    /// What has been seen since the latest step.
    seen: Option<R::Observation>,
    /// True too if the step failed, since it may still have taken effect.
    has_acted: bool,
}

impl<R: Reconciler> Turn<R> {
    /// Runs the plan to its end. `None` means that the object is to be ignored.
    async fn converge(
        &mut self,
        reconciler: &R,
        memory: &mut Memory,
    ) -> Result<Option<Outcome>, Report> {
        loop {
            self.seen = None;
            let begun = reconciler.begin(self.object.clone(), self.history.clone());
            let seen = self.seen.insert(begun.await?);
            let step = match decide(reconciler, seen, memory).await? {
                Decision::Act(step) => step,
                Decision::Report(report) if report.reason == Reason::CONFLICT => {
                    return Err(report);
                }
                Decision::Report(report) => return Ok(Some(Outcome::Report(report))),
                Decision::Paused => return Ok(Some(Outcome::Paused)),
                Decision::Ignore => return Ok(None),
            };
            if self.history.has_taken(|it| *it == step) || self.history.len() == STEPS_IN_A_TURN {
                let message = "The cloud has accepted a change, and does not show it yet.";
                let report = Reason::WAITING_FOR_CLOUD.because(message);
                return Ok(Some(Outcome::Report(report)));
            }
            self.has_acted = true;
            let began = Instant::now();
            let done = reconciler.act(&step, seen).await?;
            self.history.add(step, began, &done);
            if let Done::Wrote(object) = done {
                self.object = object;
            }
        }
    }
}

/// Fetches facts until the plan has all that it needs.
async fn decide<R: Reconciler>(
    reconciler: &R,
    seen: &mut R::Observation,
    memory: &mut Memory,
) -> Result<Decision<R::Step>, Report> {
    let mut fetched = Vec::new();
    loop {
        let need = match R::plan(seen) {
            Ok(decision) => return Ok(decision),
            Err(need) => need,
        };
        if fetched.iter().filter(|it| **it == need).count() == FETCHES_OF_A_FACT {
            let message = format!("The provider has a bug: observing did not find {need:?}.");
            return Err(Reason::INTERNAL_ERROR.because(message));
        }
        fetched.push(need.clone());
        reconciler.observe(need, seen, memory).await?;
    }
}

/// Puts a failure in the conditions, and leaves the rest of the status as it is.
async fn report_alone<R: Reconciler>(
    reconciler: &R,
    object: &Stored<R::Kind>,
    report: Report,
) -> Next {
    let outcome = Outcome::Report(report);
    let old = conditions_of::<R>(object);
    let mut new = old.clone();
    outcome.set_conditions(object, &mut new);
    if new != old {
        let status = json!({"conditions": new});
        match reconciler.store().patch_status(object, status).await {
            Ok(()) => announce(reconciler, object, &outcome).await,
            Err(error) => tracing::warn!("the status was not written: {error}"),
        }
    }
    Next::Retry
}

/// Logs a change of the `Ready` condition's reason, and makes an Event of it unless it is a wait.
async fn announce<R: Reconciler>(reconciler: &R, before: &Stored<R::Kind>, outcome: &Outcome) {
    let Outcome::Report(Report { reason, message }) = outcome else {
        return;
    };
    if conditions_of::<R>(before).ready_reason() == Some(reason.name()) {
        return;
    }
    let store = reconciler.store();
    match reason.class() {
        Class::Broken | Class::Failed => store.warn(before, reason.name(), message).await,
        Class::Waiting | Class::InProgress | Class::InDoubt => tracing::info!(%reason, "{message}"),
        Class::Healthy => {
            tracing::info!(%reason, "{message}");
            store.event(before, "Normal", reason.name(), message).await;
        }
    }
}

/// The contract fixes where they are, whatever type the status has.
fn conditions_of<R: Reconciler>(object: &Stored<R::Kind>) -> Conditions {
    Conditions::deserialize(&json!(object.status())["conditions"]).unwrap_or_default()
}
