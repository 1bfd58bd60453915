//! The manager's log, as entries. One entry may span lines: klog's long values do, and zap's stack traces.

use std::sync::LazyLock;

use regex::Regex;

const QUOTED_ENTRIES: usize = 3;
const QUOTED_LINES: usize = 12;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// klog's header, a date, a JSON object or logfmt.
static HEADER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"^([IWEF][0-9]{4} |\[?[0-9]{4}[-/][0-9]{2}[-/][0-9]{2}|\{"|(time|ts|level)=|panic: )"#,
    )
});
static ERROR: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"^[EF][0-9]{4} |^panic: |[ \t]ERROR[ \t:]|level"?[=:]"?(error|ERROR)"#)
});
/// How controller-runtime says that the API server lacks a kind, or a whole version of a group.
static NO_MATCH: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r#"no matches for kind \\*"(?<kind>[A-Za-z0-9]+)\\*" in (version|group) \\*"(?<version>[a-z0-9./-]+)"#,
        r#"|no matches for (?<group>[a-z0-9./-]+), Resource="#,
        r#"|server APIs: (?<absent>[a-z0-9./-]+): the server could not find"#,
    ))
});

fn entries(log: &str) -> Vec<String> {
    let mut entries: Vec<String> = Vec::new();
    for line in log.lines().filter(|line| !line.trim().is_empty()) {
        let goes_on = |entry: &&mut String| {
            line.starts_with([' ', '\t']) || (HEADER.is_match(entry) && !HEADER.is_match(line))
        };
        match entries.last_mut().filter(goes_on) {
            Some(entry) => entry.extend(["\n", line]),
            None => entries.push(line.to_owned()),
        }
    }
    entries
}

fn is_error(entry: &str) -> bool {
    ERROR.is_match(entry.lines().next().unwrap_or_default())
}

/// The last entries that name an object, errors first. If none does, the manager may never have got to work, so the
/// last of all.
pub fn quote(log: &str, name: &str) -> Vec<String> {
    let wanted = if log.contains(name) { name } else { "" };
    let about = entries(log)
        .into_iter()
        .filter(|entry| entry.contains(wanted));
    let (mut errors, mut others): (Vec<_>, Vec<_>) = about.partition(|entry| is_error(entry));
    // A retry repeats its error, so one place is kept for what else happened.
    errors.drain(..errors.len().saturating_sub(QUOTED_ENTRIES - 1));
    others.drain(..others.len().saturating_sub(QUOTED_ENTRIES - errors.len()));
    let mut lines = Vec::new();
    for entry in errors.iter().chain(&others) {
        for (index, line) in entry.lines().enumerate() {
            match index {
                0 => lines.push(format!("    log  {line}")),
                1..QUOTED_LINES => lines.push(format!("         {line}")),
                QUOTED_LINES => lines.push("         …".to_owned()),
                _ => break,
            }
        }
    }
    lines
}

/// What an error in the log says that the API server does not serve.
pub fn unserved(log: &str) -> Option<String> {
    if !log.contains("no matches for") && !log.contains("server APIs") {
        return None;
    }
    let errors = entries(log).into_iter().filter(|entry| is_error(entry));
    let describe = |entry: String| {
        let found = NO_MATCH.captures(&entry)?;
        Some(match found.name("group").or(found.name("absent")) {
            Some(group) => group.as_str().to_owned(),
            None => format!("{} in {}", &found["kind"], &found["version"]),
        })
    };
    errors.filter_map(describe).next()
}
