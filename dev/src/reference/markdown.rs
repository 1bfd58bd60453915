//! Tables and text, in Markdown.

/// Nothing, if there are no rows.
pub fn table<const N: usize>(head: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows: String = rows
        .map(|row| {
            format!(
                "| {} |\n",
                row.map(|cell| cell.replace('|', r"\|")).join(" | ")
            )
        })
        .collect();
    if rows.is_empty() {
        rows
    } else {
        format!("\n| {} |\n{}|\n{rows}", head.join(" | "), "|---".repeat(N))
    }
}

pub fn codes(values: impl Iterator<Item = impl std::fmt::Display>) -> String {
    values
        .map(|value| format!("`{value}`"))
        .collect::<Vec<_>>()
        .join(", ")
}

pub fn sentences(parts: &[String]) -> String {
    let parts = parts.iter().filter(|part| !part.is_empty());
    parts
        .map(|part| format!("{}.", part.trim_end_matches('.')))
        .collect::<Vec<_>>()
        .join(" ")
}

/// On one line, and with no markup but its own code spans.
pub fn prose(text: &str) -> String {
    let (mut escaped, mut in_code) = (String::new(), false);
    for c in text
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
        .chars()
    {
        in_code ^= c == '`';
        if !in_code && r"\<*[~$".contains(c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}
