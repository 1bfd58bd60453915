//! A table for a provider's README.

use super::{Report, Verdict};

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
            .map(|error| format!("**The run did not finish:** {}\n\n", escape(error))),
    );
    page.extend(
        report
            .notes
            .iter()
            .map(|note| format!("{}\n\n", escape(note))),
    );
    page += "| Rule | Level | Verdict | Note |\n|---|---|---|---|\n";
    for outcome in &report.results {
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
