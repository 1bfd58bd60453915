//! The guide's code, which is copied from the example so that it cannot drift.
//!
//! A line `<!-- excerpt PATH: START | START -->` fills the code block under it with the items of
//! that file whose first lines start so.

use std::path::Path;

use anyhow::{Context, Result};
use capi_provider_tools::generate::{self, File};
use regex::Regex;

const GUIDE: &str = "docs/guide.md";

pub fn guide(root: &Path) -> Result<File> {
    let page = generate::read(root, GUIDE)?;
    let block = Regex::new(r"(?m)^<!-- excerpt (\S+): (.+) -->\n```\w+\n((?s:.*?))^```$")?;
    let mut filled = String::new();
    let mut copied_to = 0;
    for found in block.captures_iter(&page) {
        let (path, old) = (&found[1], found.get(3).context("no block")?);
        let source = generate::read(root, path)?;
        let mut items = Vec::new();
        for start in found[2].split(" | ") {
            let missing = || format!("{GUIDE} quotes `{start}`, and no line of {path} starts so");
            items.push(item(&source, start).with_context(missing)?);
        }
        filled += &page[copied_to..old.start()];
        filled += &items.join("\n");
        copied_to = old.end();
    }
    filled += &page[copied_to..];
    Ok((GUIDE.into(), filled))
}

/// The line that starts so, with the comments above it and all that it encloses, moved to the margin.
fn item(source: &str, start: &str) -> Option<String> {
    let lines: Vec<&str> = source.lines().collect();
    let first = lines
        .iter()
        .position(|line| line.trim_start().starts_with(start))?;
    let indent = |line: &str| line.len() - line.trim_start().len();
    let margin = indent(lines[first]);

    let is_preface = |line: &&&str| line.trim_start().starts_with(['/', '#']);
    let is_inside = |line: &&&str| {
        let continues = line.trim_start().starts_with([')', '}', ']', '-']);
        line.is_empty() || indent(line) > margin || (indent(line) == margin && continues)
    };
    let above = lines[..first].iter().rev().take_while(is_preface).count();
    let below = lines[first + 1..].iter().take_while(is_inside).count();
    let item = &lines[first - above..=first + below];
    let item = item
        .iter()
        .map(|line| line.get(margin..).unwrap_or_default());
    Some(Vec::from_iter(item).join("\n").trim_end().to_owned() + "\n")
}
