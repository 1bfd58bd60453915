use std::sync::Arc;

use tokio::time::Instant;

use super::Report;
use crate::store::Stored;

/// How a step ended, unless it gave an error. An error ends the reconcile.
pub enum Done<K> {
    /// It has written the object, which is now this.
    Wrote(Arc<Stored<K>>),
    /// It has changed something else.
    Called,
    /// It has not worked, or only in part, and the plan is to say what follows from that.
    Refused(Report),
}

/// The steps of this reconcile so far.
#[derive(Clone, Debug)]
pub struct History<Step> {
    /// Each with its refusal, if it met one. They are shared, since each observation has a copy.
    taken: Vec<Arc<(Step, Option<Report>)>>,
    has_just_written: bool,
    since: Instant,
}

impl<Step> Default for History<Step> {
    fn default() -> Self {
        Self {
            taken: Vec::new(),
            has_just_written: false,
            since: Instant::now(),
        }
    }
}

impl<Step> History<Step> {
    /// True if a step that passes the test has been taken. Some steps leave nothing else to observe.
    pub fn has_taken(&self, test: impl Fn(&Step) -> bool) -> bool {
        self.taken.iter().any(|it| test(&it.0))
    }

    /// The answer to the first step that passes the test, and that ended as [`Done::Refused`].
    pub fn refusal(&self, test: impl Fn(&Step) -> bool) -> Option<&Report> {
        let mut steps = self.taken.iter().filter(|it| test(&it.0));
        steps.find_map(|it| it.1.as_ref())
    }

    /// True if the latest step wrote the object. The write would have failed for an old copy.
    pub fn has_just_written(&self) -> bool {
        self.has_just_written
    }

    /// What the cloud has told us since then is as good as a new read. It is when the reconcile
    /// began, or else the latest step that could have changed the cloud, or have taken long.
    pub fn since(&self) -> Instant {
        self.since
    }

    /// Adds a step that began at this time. The loop calls it, and so may a plan's test.
    pub fn add<K>(&mut self, step: Step, began: Instant, done: &Done<K>) {
        let refusal = match done {
            Done::Refused(report) => Some(report.clone()),
            Done::Wrote(_) | Done::Called => None,
        };
        self.taken.push(Arc::new((step, refusal)));
        self.has_just_written = matches!(done, Done::Wrote(_));
        if !self.has_just_written {
            self.since = began;
        }
    }

    pub(super) fn len(&self) -> usize {
        self.taken.len()
    }
}
