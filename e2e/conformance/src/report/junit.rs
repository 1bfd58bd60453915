//! JUnit XML, with a suite for each level and a case for each rule.

use std::time::Duration;

use anyhow::Result;
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::{Outcome, Report, Verdict, text};
use crate::rules::Level;

pub fn render(report: &Report) -> Result<String> {
    let mut xml = quick_junit::Report::new("capi-conformance");
    xml.set_time(Duration::from_secs_f64(report.seconds));
    for level in [Level::Must, Level::Should, Level::Robust] {
        let mut suite = TestSuite::new(level.to_string());
        suite.add_test_cases(
            report
                .results
                .iter()
                .filter(|outcome| outcome.level == level)
                .map(case),
        );
        if !suite.test_cases.is_empty() {
            xml.add_test_suite(suite);
        }
    }
    let remaining = (!report.remaining.is_empty()).then(|| report.remaining.join("\n"));
    let mut suite = TestSuite::new("harness");
    for (name, trouble) in [
        ("finishes", &report.error),
        ("leaves-nothing-behind", &remaining),
    ] {
        if let Some(trouble) = trouble {
            let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
            status
                .set_message(trouble.lines().next().unwrap_or_default())
                .set_description(trouble.as_str());
            suite.add_test_case(TestCase::new(name, status));
        }
    }
    if !suite.test_cases.is_empty() {
        xml.add_test_suite(suite);
    }
    Ok(xml.to_string()?)
}

fn case(outcome: &Outcome) -> TestCase {
    let mut status = match outcome.verdict {
        Verdict::Pass | Verdict::NotApplicable => TestCaseStatus::success(),
        Verdict::Fail if outcome.fails() => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Verdict::Fail | Verdict::Skip => TestCaseStatus::skipped(),
    };
    status.set_message(outcome.waived().map_or_else(
        || outcome.first_cause(),
        |why| format!("failed, but waived: {why}"),
    ));
    if outcome.verdict == Verdict::Fail {
        status.set_description(text::failure(outcome));
    }
    let mut case = TestCase::new(outcome.id, status);
    case.set_classname(format!("capi-conformance.{}", outcome.level));
    case
}
