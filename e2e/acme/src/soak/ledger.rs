//! Judges by what the cloud really did. It believes nothing that the provider says.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;

use anyhow::{Context, Result, ensure};
use fakecloud_sdk::{Client, Entry, Operation, Outcome, State};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Violation {
    /// A second instance, or load balancer, was made for one object.
    Doubled { object: String, id: String },
    /// It was ended before anyone asked for its object to go.
    EndedWhileWanted { object: String, id: String },
    /// It outlived its object.
    Leaked { object: String, id: String },
    /// The faults have stopped, and the object still does not match the cloud.
    Unsettled(String),
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Doubled { object, id } => {
                write!(f, "doubled: {id} is not the first made for {object}")
            }
            Self::EndedWhileWanted { object, id } => {
                write!(f, "wrongly deleted: {id}, while {object} was wanted")
            }
            Self::Leaked { object, id } => write!(f, "leaked: {id}, of {object}"),
            Self::Unsettled(what) => write!(f, "unsettled: {what}"),
        }
    }
}

/// Follows the journal as it grows, so that neither its size nor the retention time limits a soak's length.
/// Resources bear the names of their objects, and no name is used twice.
pub struct Ledger {
    cloud: Client,
    sequence: u64,
    released: HashSet<String>,
    /// From a resource's id to its object, and from an object to its first resource.
    objects: HashMap<String, String>,
    firsts: HashMap<String, String>,
    pub violations: Vec<Violation>,
    pub calls: u64,
    /// The calls that a fault made fail, by that fault.
    pub failures: BTreeMap<String, u64>,
    pub lagged: u64,
}

impl Ledger {
    /// `cloud` is an operator's client.
    pub fn new(cloud: Client) -> Self {
        let (sequence, released, objects, firsts, violations, calls, failures, lagged) =
            Default::default();
        Self {
            cloud,
            sequence,
            released,
            objects,
            firsts,
            violations,
            calls,
            failures,
            lagged,
        }
    }

    /// Call this just before deleting an object. The journal's order then tells a wrong deletion, with no clock.
    pub async fn release(&mut self, object: &str) -> Result<()> {
        self.catch_up().await?;
        self.released.insert(object.into());
        Ok(())
    }

    /// The first resource that was made for an object.
    pub fn resource_of(&self, object: &str) -> Option<&str> {
        self.firsts.get(object).map(String::as_str)
    }

    pub async fn catch_up(&mut self) -> Result<()> {
        let journal = self.cloud.journal_after(self.sequence).await?;
        for entry in &journal.entries {
            ensure!(
                entry.sequence == self.sequence + 1,
                "the cloud dropped journal entries before they were judged"
            );
            self.sequence = entry.sequence;
            self.count(entry);
            if entry.changed {
                self.judge(entry).await?;
            }
        }
        Ok(())
    }

    fn count(&mut self, entry: &Entry) {
        self.calls += u64::from(entry.outcome != Outcome::Landed);
        self.lagged += u64::from(entry.faults.iter().any(|fault| fault == "lag"));
        // The last fault to fire decides the reply. A lagging "not found" is no failure.
        if let Some(fault) = entry
            .faults
            .last()
            .filter(|fault| *fault != "lag" && entry.outcome != Outcome::Ok)
        {
            *self.failures.entry(fault.clone()).or_default() += 1;
        }
    }

    async fn judge(&mut self, entry: &Entry) -> Result<()> {
        let id = entry
            .resource
            .clone()
            .context("the journal has a change that names no resource")?;
        let object = match entry.operation {
            Operation::CreateInstance => self.cloud.instance(&id).await?.name,
            Operation::CreateLoadBalancer => self.cloud.load_balancer(&id).await?.name,
            Operation::TerminateInstance | Operation::DeleteLoadBalancer => {
                let object = self
                    .objects
                    .get(&id)
                    .with_context(|| format!("{id} ended, but was never made"))?
                    .clone();
                if !self.released.contains(&object) {
                    self.violations
                        .push(Violation::EndedWhileWanted { object, id });
                }
                return Ok(());
            }
            _ => return Ok(()),
        };
        self.objects.insert(id.clone(), object.clone());
        if *self
            .firsts
            .entry(object.clone())
            .or_insert_with(|| id.clone())
            != id
        {
            self.violations.push(Violation::Doubled { object, id });
        }
        Ok(())
    }

    /// Call this once every object is gone, and no create can still land.
    pub async fn close(&mut self) -> Result<()> {
        self.catch_up().await?;
        let instances = self
            .cloud
            .instances(&[])
            .await?
            .into_iter()
            .map(|it| (it.state, it.name, it.id));
        let balancers = self
            .cloud
            .load_balancers(&[])
            .await?
            .into_iter()
            .map(|it| (it.state, it.name, it.id));
        let live = instances
            .chain(balancers)
            .filter(|(state, ..)| *state != State::Terminated);
        self.violations
            .extend(live.map(|(_, object, id)| Violation::Leaked { object, id }));
        Ok(())
    }
}
