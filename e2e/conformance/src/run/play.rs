//! From one play of a scenario to the report. A timeout is the provider's failure only if it ran out with no other
//! scenario at work, on a host that kept up.

use std::{cell::RefCell, collections::BTreeSet, rc::Rc};

use anyhow::anyhow;

use super::{
    delay::Lapse,
    lab::OpenLabs,
    scenario::Scenario,
    sightings::Sighting,
    state::Run,
    step::{Step, Stop, describe},
};
use crate::{
    report::{Finding, Verdict},
    rules::Rule,
};

pub struct Play {
    pub scenario: &'static Scenario,
    /// False if it was turned away at the start.
    pub began: bool,
    /// What no timeout had a part in.
    pub sure: Vec<Finding>,
    /// What was found once a timeout had run out.
    pub late: Vec<Finding>,
    pub lapses: Vec<Lapse>,
    pub sightings: Vec<Sighting>,
    pub outcome: Step,
}

/// The plays of one run, until each is judged.
pub struct Schedule {
    pub run: Rc<Run>,
    pub open_labs: OpenLabs,
    /// Those that have not been judged yet.
    sightings: RefCell<Vec<(&'static Scenario, Sighting)>>,
    /// Plays that timed out beside others, and wait to be judged alone.
    pub doubts: RefCell<Vec<Play>>,
    /// The scenarios that then did not time out.
    pub slow: RefCell<Vec<&'static str>>,
}

pub fn is_failure(finding: &Finding) -> bool {
    finding.verdict == Verdict::Fail
}

impl Schedule {
    pub fn new(run: Run, open_labs: OpenLabs) -> Self {
        Self {
            run: Rc::new(run),
            open_labs,
            sightings: RefCell::default(),
            doubts: RefCell::default(),
            slow: RefCell::default(),
        }
    }

    /// Whether the play went wrong in a way that may be only slowness, and that no other has shown to be more.
    pub(super) fn is_in_doubt(&self, play: &Play) -> bool {
        let findings = self.run.findings.borrow();
        let is_news = |rule: &Rule| {
            !findings
                .iter()
                .any(|found| found.rule == rule && is_failure(found))
        };
        // A scenario may be played only for the rules on the whole run, which see less of one that is cut short.
        let is_asked = play
            .scenario
            .rules
            .iter()
            .any(|rule| self.run.selection.checks(rule));
        let ended_badly = match play.outcome {
            Err(Stop::Skip(_)) if !is_asked => false,
            // It may have been turned away for another play's timeout.
            Err(Stop::Failed(rule)) if !play.began => return is_news(rule),
            Err(Stop::Failed(rule)) => is_news(rule),
            Err(Stop::Skip(_) | Stop::Error(_)) => true,
            Ok(()) | Err(Stop::NotApplicable(_) | Stop::Cancelled) => false,
        };
        let counts = |found: &Finding| {
            is_failure(found) && self.run.selection.checks(found.rule) && is_news(found.rule)
        };
        !play.lapses.is_empty() && (ended_badly || play.late.iter().any(counts))
    }

    /// Gives a verdict to each rule that the scenario did not reach, and says how it went.
    pub(super) fn conclude(&self, mut play: Play) {
        let overload = play
            .lapses
            .iter()
            .find_map(|lapse| self.run.delays.overload(lapse));
        if let Some(error) = overload.filter(|_| self.is_in_doubt(&play)) {
            play.late.retain(|found| !is_failure(found));
            play.outcome = Err(Stop::Error(error));
            // The exit code is settled, and each further play would only wait out its timeouts.
            self.run.control.cancel.cancel();
        }
        let Play {
            scenario,
            sure,
            late,
            sightings,
            outcome,
            ..
        } = play;
        let mut found = [sure, late].concat();
        // These get their verdicts later.
        let pending = Vec::from_iter(sightings.iter().map(Sighting::rule));
        let sightings = sightings.into_iter().map(|sighting| (scenario, sighting));
        self.sightings.borrow_mut().extend(sightings);
        let missed =
            |rule: &&Rule| !pending.contains(rule) && found.iter().all(|found| found.rule != *rule);
        let missed = Vec::from_iter(scenario.rules.iter().copied().filter(missed));
        let unreached = outcome.err().map(|stop| match stop {
            Stop::Skip(reason) => (Verdict::Skip, reason),
            Stop::NotApplicable(reason) => (Verdict::NotApplicable, reason),
            Stop::Cancelled => (
                Verdict::Skip,
                "the run ended before this was checked".to_owned(),
            ),
            Stop::Failed(rule) => {
                let failure = found
                    .iter()
                    .find(|found| found.rule == rule && found.verdict == Verdict::Fail);
                let unchecked = missed.iter().any(|rule| self.run.selection.checks(rule));
                // Nothing in the report would explain why so little was checked.
                if let Some(failure) =
                    failure.filter(|_| unchecked && !self.run.selection.checks(rule))
                {
                    self.run.control.fail(anyhow!(
                        "the selected rules depend on {}, which fails: {}",
                        rule.id,
                        failure.line()
                    ));
                }
                (
                    Verdict::Skip,
                    format!("it depends on {}, which failed", rule.id),
                )
            }
            Stop::Error(error) => {
                let reason = describe(&error);
                self.run
                    .control
                    .fail(error.context(format!("in the scenario {}", scenario.name)));
                (Verdict::Skip, reason)
            }
        });
        let ids = BTreeSet::from_iter(
            found
                .iter()
                .filter(|f| f.verdict == Verdict::Fail && self.run.selection.checks(f.rule))
                .map(|f| f.rule.id),
        );
        self.run.control.say(&match &unreached {
            _ if !ids.is_empty() => format!(
                "FAIL  {}: {}",
                scenario.name,
                Vec::from_iter(ids).join(", ")
            ),
            Some((Verdict::Skip, reason)) => format!("skip  {}: {reason}", scenario.name),
            Some((_, reason)) => format!("n/a   {}: {reason}", scenario.name),
            None => format!("ok    {}", scenario.name),
        });
        if let Some((verdict, reason)) = unreached {
            found.extend(
                missed
                    .into_iter()
                    .map(|rule| Finding::new(rule, verdict, "", &reason)),
            );
        }
        // One pass is evidence enough.
        let mut all = self.run.findings.borrow_mut();
        for finding in found {
            if finding.verdict == Verdict::Fail
                || !all
                    .iter()
                    .any(|old| old.rule == finding.rule && old.verdict == finding.verdict)
            {
                all.push(finding);
            }
        }
    }

    /// Judges all that has been sighted, and gives the scenarios that must run again alone.
    pub(super) fn judge_sightings(&self, alone: bool) -> Vec<&'static Scenario> {
        let mut again = Vec::new();
        let Some(cloud) = &self.run.cloud else {
            return again;
        };
        for (scenario, sighting) in self.sightings.take() {
            match sighting.judge(&cloud.lives.borrow(), alone) {
                None => again.push(scenario),
                Some(finding) => {
                    if finding.verdict == Verdict::Fail {
                        self.run
                            .control
                            .say(&format!("FAIL  {}: {}", scenario.name, finding.rule.id));
                    }
                    self.run.findings.borrow_mut().push(finding);
                }
            }
        }
        again
    }
}
