//! The record of writes, and the traps that are set for them.

use std::{fmt, sync::Arc, time::Duration};

use anyhow::{Result, anyhow};
use bytes::Bytes;
use http::Method;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::Route;

/// A request other than GET, HEAD or OPTIONS.
#[derive(Clone)]
pub struct Write {
    /// Its place among the counted writes, from 1.
    pub number: usize,
    pub method: Method,
    /// With no query.
    pub path: String,
    /// `None` for a write through [`Proxy::http`](super::Proxy::http).
    pub api: Option<Route>,
    pub body: Bytes,
    /// What the upstream answered. `None` if it was not asked, or has not answered.
    pub status: Option<u16>,
}

impl Write {
    /// Whether it goes to this resource of the API server, by plural.
    pub fn is_to(&self, resource: &str) -> bool {
        self.api
            .as_ref()
            .is_some_and(|route| route.resource == resource)
    }

    /// Leases, Events and access reviews, which a manager sends whatever its objects need.
    pub fn is_routine(&self) -> bool {
        let routine = [
            "leases",
            "events",
            "tokenreviews",
            "subjectaccessreviews",
            "selfsubjectaccessreviews",
        ];
        routine.into_iter().any(|resource| self.is_to(resource))
    }
}

/// Leaves out the body, which may hold secrets.
impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{} {} {}", self.number, self.method, self.path)?;
        self.status
            .map_or(Ok(()), |status| write!(f, " -> {status}"))
    }
}

impl fmt::Debug for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

type Filter = Box<dyn Fn(&Write) -> bool + Send + Sync>;

/// Which of the counted writes a trap is for.
pub enum When {
    /// The one with this [`Write::number`].
    Nth(usize),
    Next(Filter),
    Every(Filter),
}

impl When {
    /// The next write that matches, and only that.
    pub fn next(matches: impl Fn(&Write) -> bool + Send + Sync + 'static) -> Self {
        Self::Next(Box::new(matches))
    }

    /// Each write that matches, while the trap is kept.
    pub fn every(matches: impl Fn(&Write) -> bool + Send + Sync + 'static) -> Self {
        Self::Every(Box::new(matches))
    }
}

/// Where a write is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    /// The upstream has not seen it.
    Before,
    /// The upstream has answered, and the client has not heard.
    After,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fault {
    Reject(u16),
    LoseReply,
    Hold(Moment),
}

/// What becomes of a write that was held.
#[derive(Clone, Copy)]
pub(super) enum Release {
    Whole,
    WithFault(Fault),
}

/// The proxy's end of a trap.
#[derive(Clone)]
pub(super) struct Spring {
    pub fault: Fault,
    sprung: watch::Sender<Option<Write>>,
    released: watch::Receiver<Option<Release>>,
}

impl Spring {
    pub fn tell(&self, write: &Write) {
        self.sprung
            .send_modify(|first| _ = first.get_or_insert_with(|| write.clone()));
    }

    /// Waits for the test, and gives the fault that it then chose, if any. A trap that was dropped is an error.
    pub async fn hold(&self, write: &Write) -> Result<Option<Fault>> {
        self.tell(write);
        Ok(
            match *self.released.clone().wait_for(Option::is_some).await? {
                Some(Release::WithFault(fault)) => Some(fault),
                Some(Release::Whole) | None => None,
            },
        )
    }
}

/// A fault that is set. Dropping it takes the fault away, and closes the connection of a write that it holds:
/// one held [`Moment::Before`] then never happens, and one held [`Moment::After`] loses its reply.
#[must_use = "dropping a trap takes its fault away"]
pub struct Trap {
    sprung: watch::Receiver<Option<Write>>,
    released: watch::Sender<Option<Release>>,
    writes: Writes,
}

impl Trap {
    /// Waits until the fault has struck, and gives the first write that it struck.
    pub async fn sprung(&self, timeout: Duration) -> Result<Write> {
        _ = tokio::time::timeout(timeout, self.sprung.clone().wait_for(Option::is_some)).await;
        self.caught().ok_or_else(|| {
            let seen = self.writes.recorded();
            anyhow!(
                "waited {timeout:?} for a write to trap; last seen: {:?}",
                &seen[seen.len().saturating_sub(10)..]
            )
        })
    }

    /// The first write that it struck, if any yet.
    pub fn caught(&self) -> Option<Write> {
        self.sprung.borrow().clone()
    }

    /// Lets a held write go on, even if its sender has died since.
    pub fn release(self) {
        self.released.send_replace(Some(Release::Whole));
    }

    /// Does to a write that is held [`Moment::Before`] what [`Writes::reject`] does.
    pub fn reject(self, status: u16) {
        let release = Release::WithFault(Fault::Reject(status));
        self.released.send_replace(Some(release));
    }

    /// Does to a write that is held [`Moment::Before`] what [`Writes::lose_reply`] does.
    pub fn lose_reply(self) {
        let release = Release::WithFault(Fault::LoseReply);
        self.released.send_replace(Some(release));
    }
}

/// Counts and records writes, and sets faults in them. Give the same one to several proxies for one count over all.
#[derive(Clone)]
pub struct Writes(Arc<Mutex<Journal>>);

struct Journal {
    counts: Filter,
    recorded: Vec<Write>,
    traps: Vec<(When, Spring)>,
}

impl Default for Writes {
    fn default() -> Self {
        Self::new()
    }
}

impl Writes {
    /// Counts all but [routine](Write::is_routine) writes.
    pub fn new() -> Self {
        Self::counting(|write| !write.is_routine())
    }

    /// Writes that do not match pass unrecorded, and no trap sees them.
    pub fn counting(matches: impl Fn(&Write) -> bool + Send + Sync + 'static) -> Self {
        Self(Arc::new(Mutex::new(Journal {
            counts: Box::new(matches),
            recorded: Vec::new(),
            traps: Vec::new(),
        })))
    }

    /// In order of arrival.
    pub fn recorded(&self) -> Vec<Write> {
        self.0.lock().recorded.clone()
    }

    pub fn count(&self) -> usize {
        self.0.lock().recorded.len()
    }

    /// Answers with an HTTP status, and a Kubernetes `Status` as the body. The upstream never sees the write.
    /// Note that clients retry 429, 503 and 504 by themselves.
    pub fn reject(&self, when: When, status: u16) -> Trap {
        self.set(when, Fault::Reject(status))
    }

    /// Lets the write happen, then closes the connection with no answer.
    pub fn lose_reply(&self, when: When) -> Trap {
        self.set(when, Fault::LoseReply)
    }

    /// Stops the write there until the trap is released or dropped. Other writes go on.
    pub fn hold(&self, when: When, moment: Moment) -> Trap {
        self.set(when, Fault::Hold(moment))
    }

    fn set(&self, when: When, fault: Fault) -> Trap {
        let ((tell, sprung), (released, listen)) = (watch::channel(None), watch::channel(None));
        self.0.lock().traps.push((
            when,
            Spring {
                fault,
                sprung: tell,
                released: listen,
            },
        ));
        Trap {
            sprung,
            released,
            writes: self.clone(),
        }
    }

    /// Numbers a write if it counts, and gives the trap that it falls into.
    pub(super) fn arrive(&self, write: &mut Write) -> Option<Spring> {
        let journal = &mut *self.0.lock();
        if !(journal.counts)(write) {
            return None;
        }
        write.number = journal.recorded.len() + 1;
        journal.recorded.push(write.clone());
        journal
            .traps
            .retain(|(_, spring)| spring.released.has_changed().is_ok());
        let at = journal.traps.iter().position(|(when, _)| match when {
            When::Nth(number) => *number == write.number,
            When::Next(matches) | When::Every(matches) => matches(write),
        })?;
        Some(match &journal.traps[at] {
            (When::Every(_), spring) => spring.clone(),
            _ => journal.traps.remove(at).1,
        })
    }

    pub(super) fn answered(&self, write: &mut Write, status: u16) {
        write.status = Some(status);
        if let Some(at) = write.number.checked_sub(1) {
            self.0.lock().recorded[at].status = write.status;
        }
    }
}
