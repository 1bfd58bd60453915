//! The failures, and then a table of every rule: for a CI job's summary, or a provider's README.

use std::cmp::Reverse;

use super::{Report, Verdict};

const MAX_CAUSES: usize = 5;

pub fn render(report: &Report) -> String {
    let mut page = format!(
        "**capi-conformance {} `{}`:** {}.\n\n",
        report.tool_version,
        report.command,
        report.totals()
    );
    page.extend(
        report
            .error
            .iter()
            .map(|error| format!("**There is no verdict:** {}\n\n", escape(error))),
    );
    for outcome in report.results.iter().filter(|outcome| outcome.fails()) {
        page += &format!(
            "**`{}` ({}) fails.** {}\n\n",
            outcome.id, outcome.level, outcome.expected
        );
        for finding in outcome.causes().take(MAX_CAUSES) {
            page += &format!("- Seen: {}\n", escape(&finding.line()));
        }
        page += &format!("- Fix: {}\n\n", outcome.fix);
    }
    for line in report.unchecked().iter().chain(&report.notes) {
        page += &format!("{}\n\n", escape(line));
    }
    page += "| Rule | Level | Verdict | Note |\n|---|---|---|---|\n";
    let mut results = Vec::from_iter(&report.results);
    results.sort_by_key(|outcome| Reverse(outcome.verdict));
    for outcome in results {
        let (verdict, note) = match (outcome.verdict, outcome.waived()) {
            (_, Some(reason)) => ("fail (waived)", reason.to_owned()),
            (Verdict::Fail, _) => ("**fail**", outcome.first_cause()),
            (Verdict::Skip, _) => ("skip", outcome.first_cause()),
            (Verdict::Pass | Verdict::NotApplicable, _) => ("pass", String::new()),
        };
        page += &format!(
            "| `{}` | {} | {verdict} | {} |\n",
            outcome.id,
            outcome.level,
            escape(&note)
        );
    }
    if !report.remaining.is_empty() {
        page += "\n**Left behind:**\n\n";
        page.extend(
            report
                .remaining
                .iter()
                .map(|thing| format!("- {}\n", escape(thing))),
        );
    }
    page
}

/// Keeps text from becoming a cell, a tag, emphasis, a link or a mention.
fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.chars() {
        match c {
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '&' => escaped += "&amp;",
            '\n' => escaped.push(' '),
            '\\' | '|' | '`' | '*' | '_' | '[' | ']' | '~' | '#' | '$' | '@' | '!' => {
                escaped.extend(['\\', c])
            }
            _ => escaped.push(c),
        }
    }
    escaped.replace("://", "\\://").replace("www.", "www\\.")
}
