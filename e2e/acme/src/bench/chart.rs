//! The results as an SVG bar chart.

use super::results::{Measure, Results, Role, Run, Scenario, Summary, figure};
use super::targets::{MEMORY, TIME};

/// A title, a measure, and whether the floor has one.
const PANELS: [(&str, Measure, bool); 4] = [
    ("Time to provision all (s)", TIME, true),
    (
        "API writes to provision a machine",
        Run::writes_per_machine,
        true,
    ),
    ("Provider's CPU, whole run (s)", Run::cpu_seconds, false),
    ("Provider's peak memory (MiB)", MEMORY, false),
];
const PANEL_WIDTH: usize = 420;
const LABEL_WIDTH: f64 = 130.0;
const BAR_WIDTH: f64 = 220.0;
const ROW_HEIGHT: usize = 24;
const HEADING_HEIGHT: usize = 44;

pub fn chart(results: &Results) -> String {
    let systems = results.systems(Scenario::Fleet);
    let panel_height = (systems.len() + 2) * ROW_HEIGHT;
    let (width, height) = (2 * PANEL_WIDTH, HEADING_HEIGHT + 2 * panel_height);
    let shape = systems
        .first()
        .map(|run| run.shape.to_string())
        .unwrap_or_default();
    let title = format!("{shape}. Bars are medians, lines are ranges; shorter is better.");
    let mut lines = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" role="img" font-family="sans-serif" font-size="13">"#
        ),
        format!(r#"<title>{title}</title><rect width="100%" height="100%" fill="white"/>"#),
        format!(r#"<text x="16" y="26" font-size="15">{title}</text>"#),
    ];
    for (index, (title, measure, has_floor)) in PANELS.into_iter().enumerate() {
        let (x, y) = (
            index % 2 * PANEL_WIDTH,
            HEADING_HEIGHT + index / 2 * panel_height,
        );
        lines.push(format!(
            r#"<g transform="translate({x} {y})"><text x="16" y="16" font-weight="bold">{title}</text>"#
        ));
        let shown = systems
            .iter()
            .filter(|run| has_floor || run.role != Role::Floor);
        let bars: Vec<_> = shown
            .map(|run| (run, results.summary(run, measure)))
            .collect();
        let longest = bars
            .iter()
            .map(|(_, summary)| summary.high)
            .fold(1e-9, f64::max);
        let rows = bars.iter().enumerate();
        lines.extend(rows.map(|(row, (run, summary))| {
            bar(run, summary, BAR_WIDTH / longest, (row + 1) * ROW_HEIGHT)
        }));
        lines.push("</g>".into());
    }
    lines.join("\n") + "\n</svg>\n"
}

fn bar(run: &Run, summary: &Summary, scale: f64, y: usize) -> String {
    let colour = match run.role {
        Role::Floor => "#adb5bd",
        Role::Acme => "#1c7ed6",
        Role::Peer => "#f59f00",
    };
    let name = run
        .system
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace(char::is_control, " ");
    let [median, low, high] =
        [summary.median, summary.low, summary.high].map(|value| value * scale);
    [
        format!(r#"<g transform="translate({LABEL_WIDTH} {y})"><text x="-8" y="16" text-anchor="end">{name}</text>"#),
        format!(r#"<rect y="3" width="{median:.1}" height="18" fill="{colour}"/>"#),
        format!(r#"<path d="M{low:.1} 12H{high:.1}" stroke="black"/>"#),
        format!(r#"<text x="{:.1}" y="16">{}</text></g>"#, high + 6.0, figure(summary.median)),
    ]
    .concat()
}
