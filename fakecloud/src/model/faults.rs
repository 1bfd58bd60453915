//! One account's faults, and the dice that decide when they fire.

use fakecloud_sdk::{ActiveFault, Code, Effect, Fault, Operation, limits};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::call::{Refusal, excerpt};
use super::{catalogue, tags};

pub struct Faults {
    armed: Vec<Armed>,
    added: u64,
    pub dice: Xoshiro256PlusPlus,
}

struct Armed {
    shown: ActiveFault,
    skipped: u64,
}

impl Armed {
    fn is_spent(&self) -> bool {
        self.shown
            .fault
            .count
            .is_some_and(|count| self.shown.fired >= count)
    }
}

impl Faults {
    pub fn new(seed: u64) -> Self {
        Self {
            armed: Vec::new(),
            added: 0,
            dice: Xoshiro256PlusPlus::seed_from_u64(seed),
        }
    }

    pub fn add(&mut self, fault: Fault) -> Result<ActiveFault, Refusal> {
        check(&fault)?;
        if self.armed.len() >= limits::FAULTS {
            let full = format!("an account may have {} faults; remove one", limits::FAULTS);
            let spent = self
                .armed
                .iter()
                .position(Armed::is_spent)
                .ok_or(Refusal::new(Code::QuotaExceeded, full))?;
            self.armed.remove(spent);
        }
        self.added += 1;
        let shown = ActiveFault {
            id: format!("f-{}", self.added),
            fault,
            fired: 0,
        };
        self.armed.push(Armed {
            shown: shown.clone(),
            skipped: 0,
        });
        Ok(shown)
    }

    pub fn list(&self) -> Vec<ActiveFault> {
        self.armed.iter().map(|armed| armed.shown.clone()).collect()
    }

    pub fn remove(&mut self, id: &str) -> Result<ActiveFault, Refusal> {
        let missing = || {
            Refusal::new(
                Code::NotFound,
                format!("there is no fault \"{}\"", excerpt(id)),
            )
        };
        let position = self
            .armed
            .iter()
            .position(|armed| armed.shown.id == id)
            .ok_or_else(missing)?;
        Ok(self.armed.remove(position).shown)
    }

    pub fn clear(&mut self) {
        self.armed.clear();
    }

    /// Fires the oldest fault that is relevant and due. Each stage of a call asks for its own effects, so a fault
    /// is never spent on a call that it could not touch.
    pub fn draw(
        &mut self,
        operation: Operation,
        relevant: impl Fn(&Effect) -> bool,
    ) -> Option<Effect> {
        for armed in &mut self.armed {
            let Fault {
                effect,
                operations,
                skip,
                probability,
                ..
            } = &armed.shown.fault;
            let chosen = operations.is_empty() || operations.contains(&operation);
            if armed.is_spent() || !chosen || !applies(effect, operation) || !relevant(effect) {
                continue;
            }
            if armed.skipped < *skip {
                armed.skipped += 1;
            } else if probability.is_none_or(|probability| self.dice.random_bool(probability)) {
                armed.shown.fired += 1;
                return Some(effect.clone());
            }
        }
        None
    }
}

fn applies(effect: &Effect, operation: Operation) -> bool {
    use Operation::*;
    match effect {
        Effect::Lag { .. } => matches!(
            operation,
            GetInstance
                | ListInstances
                | GetLoadBalancer
                | ListLoadBalancers
                | ListNetworks
                | GetGroup
                | ListGroups
        ),
        Effect::FailOperation => matches!(
            operation,
            CreateInstance | CreateLoadBalancer | CreateNetwork | CreateGroup
        ),
        Effect::LandLate { .. } => operation.is_write(),
        Effect::NoCapacity { .. } | Effect::FailBoot | Effect::HoldBoot { .. } => {
            operation == CreateInstance
        }
        Effect::UnknownState { .. } if matches!(operation, GetGroup | ListGroups) => true,
        Effect::ShuffleAddresses | Effect::ForeignTags | Effect::UnknownState { .. } => matches!(
            operation,
            CreateInstance
                | GetInstance
                | ListInstances
                | StopInstance
                | StartInstance
                | TerminateInstance
                | UpdateTags
        ),
        _ => true,
    }
}

/// Refuses a fault that could never fire: a test that relied on it would pass for the wrong reason.
fn check(fault: &Fault) -> Result<(), Refusal> {
    let Fault {
        effect,
        operations,
        count,
        probability,
        ..
    } = fault;
    if probability.is_some_and(|probability| !(probability > 0.0 && probability <= 1.0)) {
        return Err(Refusal::invalid(
            "probability",
            "a probability is more than 0 and at most 1, such as 0.2",
        ));
    }
    if *count == Some(0) {
        return Err(Refusal::invalid(
            "count",
            "a count is at least 1; leave it out for no end",
        ));
    }
    if let Some(operation) = operations
        .iter()
        .find(|operation| !applies(effect, **operation))
    {
        let valid = Operation::ALL
            .iter()
            .filter(|operation| applies(effect, **operation));
        let valid = valid
            .map(Operation::to_string)
            .collect::<Vec<_>>()
            .join(", ");
        return Err(Refusal::invalid(
            "operations",
            format!(
                "{} cannot apply to {operation}; valid: {valid}",
                effect.name()
            ),
        ));
    }
    let ms = match effect {
        Effect::Error {
            code: Code::Unknown,
        }
        | Effect::ErrorAfter {
            code: Code::Unknown,
        } => {
            return Err(Refusal::invalid(
                "code",
                "the code must be one of the cloud's, such as Internal or Unavailable",
            ));
        }
        Effect::NoCapacity { zone: Some(zone) } => return catalogue::zone(zone).map(drop),
        Effect::HoldBoot { tags } => return tags::check(tags),
        Effect::Latency { ms } | Effect::Lag { ms } | Effect::LandLate { ms } => *ms,
        Effect::Throttle { seconds } => seconds.saturating_mul(1000),
        _ => 0,
    };
    if ms > limits::FAULT_MS {
        return Err(Refusal::invalid(
            "effect",
            format!("a delay is at most {} s", limits::FAULT_MS / 1000),
        ));
    }
    Ok(())
}
