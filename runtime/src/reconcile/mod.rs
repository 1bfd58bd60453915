//! A reconcile: observe, plan, act, and report in the status.
//!
//! The *plan* is a pure function of an *observation*, which starts out knowing only the object.
//! The plan names the next step, or ends with a report, or asks for a fact that it does not have.
//! So nothing is read that the plan does not need: a paused machine causes no call to the cloud.

mod fact;
mod memory;
mod report;
mod worker;

use std::fmt::Debug;
use std::sync::Arc;

use kube::core::object::HasStatus;
use serde::Serialize;

pub use self::fact::Fact;
pub use self::memory::Memory;
pub use self::report::{Class, Failure, Outcome, Reason, Report};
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
    type Need: Copy + Debug + PartialEq + Send + Sync;
    /// One change to the object or to the cloud.
    ///
    /// A step that equals one already taken is not taken again in the same reconcile: it means that
    /// reads lag, so the loop looks again later. Keep out of it whatever differs from read to read.
    type Step: Clone + Debug + PartialEq + Send + Sync;

    /// Where its objects are.
    fn store(&self) -> &Store<Self::Kind>;

    /// An observation that knows only the object.
    fn begin(&self, object: Arc<Stored<Self::Kind>>) -> Self::Observation;

    /// The object, as the steps so far have left it.
    fn object(seen: &Self::Observation) -> &Stored<Self::Kind>;

    /// `Err` means one thing: fetch this fact, and plan again.
    fn plan(seen: &Self::Observation) -> Result<Decision<Self::Step>, Self::Need>;

    /// Fetches one fact into the observation. It changes nothing else, anywhere.
    fn observe(
        &self,
        need: Self::Need,
        seen: &mut Self::Observation,
        memory: &mut Memory,
    ) -> impl Future<Output = Result<(), Failure>> + Send;

    /// Takes one step, and updates the observation with what came of it.
    fn act(
        &self,
        step: Self::Step,
        seen: &mut Self::Observation,
        memory: &mut Memory,
    ) -> impl Future<Output = Result<(), Failure>> + Send;

    /// The status that follows from what was seen. It is written only if it differs.
    fn status(seen: &Self::Observation, outcome: &Outcome) -> Status<Self>;
}
