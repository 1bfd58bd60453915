//! The summary for a terminal.

use super::{Outcome, Report, Verdict};

/// Further findings of a rule are counted, and are all in the JSON report.
const MAX_CAUSES: usize = 10;
const MAX_TIMELINES: usize = 2;

pub fn render(report: &Report, colour: bool) -> String {
    let paint = |code: u8, word: &str| {
        if colour {
            format!("\x1b[1;{code}m{word}\x1b[0m")
        } else {
            word.to_owned()
        }
    };
    let with = |verdict| {
        report
            .results
            .iter()
            .filter(move |outcome| outcome.verdict == verdict)
    };
    let mut blocks = vec![
        report
            .notes
            .iter()
            .map(|note| format!("{note}\n"))
            .collect::<String>(),
    ];
    for outcome in with(Verdict::Fail) {
        let (id, level) = (outcome.id, outcome.level);
        let title = match outcome.waived() {
            Some(reason) => format!("{} {id} ({level}): {reason}", paint(33, "WAIVED")),
            None => format!("{} {id} ({level})", paint(31, "FAIL")),
        };
        blocks.push(format!("{title}\n{}", failure(outcome)));
    }
    // A run that broke off skips many rules for one reason.
    let mut skips: Vec<(&str, Vec<&str>)> = Vec::new();
    for outcome in with(Verdict::Skip) {
        let reason = outcome.causes().next().map_or("", |finding| &finding.seen);
        match skips.iter_mut().find(|(known, _)| *known == reason) {
            Some((_, ids)) => ids.push(outcome.id),
            None => skips.push((reason, vec![outcome.id])),
        }
    }
    let list = |ids: &[&str]| {
        if report.broke_off && ids.len() > MAX_CAUSES {
            format!("{} rules", ids.len())
        } else {
            ids.join(", ")
        }
    };
    blocks.push(
        skips
            .iter()
            .map(|(why, ids)| format!("{} {}\n  {why}\n", paint(33, "SKIP"), list(ids)))
            .collect(),
    );
    let stale = with(Verdict::Pass).filter(|outcome| outcome.waiver.is_some());
    blocks.push(
        stale
            .map(|outcome| format!("{} passes: its waiver can go.\n", outcome.id))
            .collect(),
    );
    if !report.remaining.is_empty() {
        let list: String = report
            .remaining
            .iter()
            .map(|thing| format!("  {thing}\n"))
            .collect();
        blocks.push(format!(
            "{} These remain, and may cost money:\n{list}",
            paint(31, "LEFT BEHIND")
        ));
    }
    let ending = if report.broke_off {
        " The run did not finish."
    } else {
        ""
    };
    let unchecked = String::from_iter(report.unchecked().into_iter().map(|line| line + "\n"));
    blocks.push(format!(
        "{unchecked}{} in {:.1} s.{ending}\n",
        report.totals(),
        report.seconds
    ));
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n")
}

pub(super) fn failure(outcome: &Outcome) -> String {
    let mut text = format!("  Expected: {}\n", outcome.expected);
    for (index, finding) in outcome.causes().take(MAX_CAUSES).enumerate() {
        text += &format!("  Seen:     {}\n", finding.line());
        if index < MAX_TIMELINES {
            text.extend(
                finding
                    .timeline
                    .iter()
                    .map(|line| format!("            {line}\n")),
            );
        }
    }
    if let more @ 1.. = outcome.causes().count().saturating_sub(MAX_CAUSES) {
        text += &format!("            and {more} more; --output json lists all\n");
    }
    text + &format!(
        "  Fix:      {}\n  Source:   {}\n",
        outcome.fix, outcome.source
    )
}
