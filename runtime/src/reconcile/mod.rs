//! A reconcile: observe, plan, act, and report in the status.
//!
//! The *plan* is a pure function of an *observation*, which starts out knowing only the object.
//! The plan names the next step, or ends with a report, or asks for a fact that it does not have.
//! So nothing is read that the plan does not need: a paused machine causes no call to the cloud.
//!
//! After each step the loop throws the observation away, and begins a new one. So no fact outlives
//! a step that could have changed it. What is left is the [`History`] of the steps themselves.

mod fact;
mod history;
mod memory;
mod report;
mod worker;

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use kube::core::object::HasStatus;
use serde::Serialize;

pub use self::fact::Fact;
pub use self::history::{Done, History};
pub use self::memory::Memory;
pub use self::report::{Class, Outcome, Reason, Report};
pub(crate) use self::worker::reconcile;
#[doc(hidden)]
pub use self::worker::{Current, current};
use crate::store::{Kind, Store, Stored};

/// What a plan decides, once it has the facts that it needs.
#[derive(Clone, Debug, PartialEq)]
pub enum Decision<Step> {
    /// Take this step, and plan again.
    Act(Step),
    /// Nothing more can be done now. Say why, in the `Ready` condition.
    Report(Report),
    /// Do nothing, and say so in the `Paused` condition.
    Paused,
    /// It is not ours to reconcile, or we are finished with it. Write nothing.
    Ignore,
}

impl<Step> Decision<Step> {
    /// Takes this step.
    pub fn act(step: impl Into<Step>) -> Self {
        Self::Act(step.into())
    }

    /// The same decision, for a plan that has this one's steps among its own.
    pub fn widen<Wider: From<Step>>(self) -> Decision<Wider> {
        match self {
            Self::Act(step) => Decision::act(step),
            Self::Report(report) => Decision::Report(report),
            Self::Paused => Decision::Paused,
            Self::Ignore => Decision::Ignore,
        }
    }

    /// Reports this reason, with a message that says what is wrong and what to do.
    pub fn report(reason: Reason, message: impl Into<String>) -> Self {
        Self::Report(reason.because(message))
    }
}

/// The status of a reconciler's kind.
pub type Status<R> = <<R as Reconciler>::Kind as HasStatus>::Status;

/// Joins one kind's `observe`, `plan`, `act` and `status` to the loop that runs them.
pub trait Reconciler: Send + Sync + 'static {
    /// The kind of object.
    type Kind: Kind + HasStatus<Status: PartialEq + Serialize + Send + Sync>;
    /// The object, and the [`Fact`]s about it.
    type Observation: Send + Sync;
    /// Names a fact that is not known yet.
    type Need: Clone + Debug + PartialEq + Send + Sync;
    /// One change to the object or to the cloud, with the data that it needs.
    ///
    /// A step that equals one already taken is not taken again in the same reconcile: it means that
    /// reads lag, so the loop looks again later.
    type Step: Clone + Debug + PartialEq + Send + Sync;

    /// Where its objects are.
    fn store(&self) -> &Store<Self::Kind>;

    /// An observation that knows the object, the objects around it, and the steps so far.
    fn begin(
        &self,
        object: Arc<Stored<Self::Kind>>,
        history: History<Self::Step>,
    ) -> impl Future<Output = Result<Self::Observation, Report>> + Send;

    /// `Err` means one thing: fetch this fact, and plan again.
    fn plan(seen: &Self::Observation) -> Result<Decision<Self::Step>, Self::Need>;

    /// Fetches one fact into the observation. It changes nothing else, anywhere.
    fn observe(
        &self,
        need: Self::Need,
        seen: &mut Self::Observation,
        memory: &mut Memory,
    ) -> impl Future<Output = Result<(), Report>> + Send;

    /// Takes one step.
    fn act(
        &self,
        step: &Self::Step,
        seen: &Self::Observation,
    ) -> impl Future<Output = Result<Done<Self::Kind>, Report>> + Send;

    /// The status that follows from what was seen. It is written only if it differs.
    fn status(seen: &Self::Observation, outcome: &Outcome) -> Status<Self>;

    /// The least time from the start of this reconcile to the next. An object that many others
    /// wake can so answer their changes together.
    fn pace(_seen: &Self::Observation) -> Duration {
        Duration::ZERO
    }
}
