//! From findings to verdicts, and from verdicts to each format.

pub mod files;
mod junit;
mod markdown;
mod scrub;
mod text;

use std::{collections::BTreeMap, time::Duration};

use anyhow::Result;
use serde::Serialize;

use crate::rules::{self, Level, Rule, Selection, Stage};
pub use scrub::Scrubber;

/// Reasons, by the id of the rule whose failure is known.
pub type Waivers = BTreeMap<String, String>;

/// In order of weight: a rule's verdict is the heaviest of its findings, so a part that was skipped is never a pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    NotApplicable,
    Pass,
    Skip,
    Fail,
}

/// What one check saw of one thing.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    #[serde(skip)]
    pub rule: &'static Rule,
    pub verdict: Verdict,
    /// A place in a file, or an object.
    pub subject: String,
    pub seen: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub timeline: Vec<String>,
}

impl Finding {
    pub fn new(
        rule: &'static Rule,
        verdict: Verdict,
        subject: impl Into<String>,
        seen: impl Into<String>,
    ) -> Self {
        Self {
            rule,
            verdict,
            subject: subject.into(),
            seen: seen.into(),
            timeline: Vec::new(),
        }
    }

    pub fn line(&self) -> String {
        if self.subject.is_empty() {
            self.seen.clone()
        } else {
            format!("{}: {}", self.subject, self.seen)
        }
    }
}

/// All that a command found out.
#[derive(Default)]
pub struct Facts {
    pub findings: Vec<Finding>,
    /// What was checked, and on what.
    pub notes: Vec<String>,
    /// Objects and instances that a run could not remove.
    pub remaining: Vec<String>,
    /// Why the command could not finish.
    pub error: Option<String>,
}

/// How to judge facts.
pub struct Terms {
    pub stage: Stage,
    pub selection: Selection,
    pub waivers: Waivers,
    pub strict: bool,
    /// Whether the rules on the end of v1beta1 count.
    pub migration: bool,
}

impl Terms {
    /// Whether this command is one that checks the rule.
    pub fn covers(&self, rule: &Rule) -> bool {
        [Stage::Lint, self.stage].contains(&rule.stage)
            && (self.migration || !rule.is_for_migration())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    Junit,
    Markdown,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    format_version: u32,
    tool_version: &'static str,
    command: Stage,
    pub exit_code: u8,
    seconds: f64,
    summary: Summary,
    notes: Vec<String>,
    results: Vec<Outcome>,
    not_applicable: Vec<Unjudged>,
    skipped_must: Vec<Unjudged>,
    remaining: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip)]
    broke_off: bool,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    passed: usize,
    failed: usize,
    waived: usize,
    skipped: usize,
    not_applicable: usize,
}

#[derive(Serialize)]
struct Outcome {
    id: &'static str,
    level: Level,
    verdict: Verdict,
    /// The reason for a waiver, which is kept on a pass too, to show that it is no longer needed.
    #[serde(skip_serializing_if = "Option::is_none")]
    waiver: Option<String>,
    expected: &'static str,
    fix: &'static str,
    source: String,
    evidence: Vec<Finding>,
}

#[derive(Serialize)]
struct Unjudged {
    id: &'static str,
    reason: String,
}

impl Outcome {
    fn waived(&self) -> Option<&str> {
        self.waiver
            .as_deref()
            .filter(|_| self.verdict == Verdict::Fail)
    }

    fn fails(&self) -> bool {
        self.verdict == Verdict::Fail && self.waiver.is_none()
    }

    /// The findings that decided the verdict.
    fn causes(&self) -> impl Iterator<Item = &Finding> {
        self.evidence
            .iter()
            .filter(|finding| finding.verdict == self.verdict)
    }

    fn first_cause(&self) -> String {
        self.causes().next().map(Finding::line).unwrap_or_default()
    }
}

impl Report {
    /// Every text that came from outside passes through `scrubber` here, so no format can forget to.
    pub fn new(facts: Facts, terms: &Terms, scrubber: &Scrubber, took: Duration) -> Self {
        let clean = |texts: &[String]| {
            texts
                .iter()
                .map(|text| scrubber.line(text))
                .collect::<Vec<_>>()
        };
        let (mut results, mut not_applicable) = (Vec::new(), Vec::new());
        let in_scope = |rule: &&Rule| terms.selection.reports(rule) && terms.covers(rule);
        for rule in rules::all().filter(in_scope) {
            let mut evidence = evidence_for(rule, &facts, &terms.selection);
            for finding in &mut evidence {
                (finding.subject, finding.seen) = (
                    scrubber.line(&finding.subject),
                    scrubber.line(&finding.seen),
                );
                finding.timeline = clean(&finding.timeline);
            }
            let Rule {
                id,
                level,
                checks: expected,
                fix,
                source,
                ..
            } = *rule;
            match evidence.iter().map(|finding| finding.verdict).max() {
                None | Some(Verdict::NotApplicable) => {
                    let reason = evidence
                        .pop()
                        .map_or("the files hold nothing that it checks".into(), |f| f.seen);
                    not_applicable.push(Unjudged { id, reason });
                }
                Some(verdict) => {
                    evidence.retain(|finding| finding.verdict != Verdict::NotApplicable);
                    let waiver = terms.waivers.get(id).map(|reason| scrubber.line(reason));
                    let source = source.url().unwrap_or_else(|| source.to_string());
                    results.push(Outcome {
                        id,
                        level,
                        verdict,
                        waiver,
                        expected,
                        fix,
                        source,
                        evidence,
                    });
                }
            }
        }
        let count =
            |keep: fn(&Outcome) -> bool| results.iter().filter(|outcome| keep(outcome)).count();
        let failed = results
            .iter()
            .any(|outcome| outcome.fails() && (terms.strict || outcome.level == Level::Must));
        let skipped_must =
            Vec::from_iter(results.iter().filter(|outcome| {
                outcome.verdict == Verdict::Skip && outcome.level == Level::Must
            }));
        // A user who skips or waives a rule by name knows that it is not checked.
        let excused = |outcome: &&Outcome| {
            outcome.waiver.is_some()
                || rules::find(outcome.id).is_ok_and(|rule| !terms.selection.checks(rule))
        };
        let unchecked = skipped_must.iter().filter(|outcome| !excused(outcome));
        let unchecked = Vec::from_iter(unchecked.map(|outcome| outcome.id)).join(",");
        let broke_off = facts.error.is_some();
        let error = facts.error.or_else(|| {
            (!failed && !unchecked.is_empty()).then(|| {
                format!("some MUST rules were not checked; give them what they need, or accept that with --skip {unchecked}")
            })
        });
        let unjudged = |outcome: &Outcome| Unjudged {
            id: outcome.id,
            reason: outcome
                .causes()
                .next()
                .map(|finding| finding.seen.clone())
                .unwrap_or_default(),
        };
        Self {
            skipped_must: skipped_must.into_iter().map(unjudged).collect(),
            format_version: 1,
            tool_version: env!("CARGO_PKG_VERSION"),
            command: terms.stage,
            exit_code: if error.is_some() { 2 } else { u8::from(failed) },
            seconds: took.as_millis() as f64 / 1000.0,
            summary: Summary {
                passed: count(|outcome| outcome.verdict == Verdict::Pass),
                failed: count(Outcome::fails),
                waived: count(|outcome| outcome.waived().is_some()),
                skipped: count(|outcome| outcome.verdict == Verdict::Skip),
                not_applicable: not_applicable.len(),
            },
            notes: clean(&facts.notes),
            results,
            not_applicable,
            remaining: clean(&facts.remaining),
            error: error.map(|error| scrubber.lines(&error)),
            broke_off,
        }
    }

    pub fn render(&self, format: Format, colour: bool) -> Result<String> {
        Ok(match format {
            Format::Text => text::render(self, colour),
            Format::Json => serde_json::to_string_pretty(self)? + "\n",
            Format::Junit => junit::render(self)?,
            Format::Markdown => markdown::render(self),
        })
    }

    /// A sentence for each reason for which MUST rules were skipped. A run that broke off says so in its own way.
    fn unchecked(&self) -> Vec<String> {
        let mut by_reason = BTreeMap::<&str, Vec<&str>>::new();
        for rule in self.skipped_must.iter().filter(|_| !self.broke_off) {
            by_reason.entry(&rule.reason).or_default().push(rule.id);
        }
        let describe = |(reason, ids): (&str, Vec<&str>)| {
            format!("MUST rules not checked: {} ({reason}).", ids.join(", "))
        };
        by_reason.into_iter().map(describe).collect()
    }

    fn totals(&self) -> String {
        let Summary {
            passed,
            failed,
            waived,
            skipped,
            not_applicable,
        } = self.summary;
        let must = self
            .results
            .iter()
            .filter(|outcome| outcome.fails() && outcome.level == Level::Must)
            .count();
        let must = if failed > 0 {
            format!(" ({must} MUST)")
        } else {
            String::new()
        };
        format!(
            "{passed} passed, {failed} failed{must}, {waived} waived, {skipped} skipped, {not_applicable} not applicable"
        )
    }
}

fn evidence_for(rule: &'static Rule, facts: &Facts, selection: &Selection) -> Vec<Finding> {
    let skipped = |reason| vec![Finding::new(rule, Verdict::Skip, "", reason)];
    let found: Vec<_> = facts
        .findings
        .iter()
        .filter(|finding| finding.rule == rule)
        .cloned()
        .collect();
    match rule.stage {
        _ if !selection.checks(rule) => skipped("left out with --skip"),
        Stage::Run if found.is_empty() => skipped("the run ended before this was checked"),
        _ => found,
    }
}
