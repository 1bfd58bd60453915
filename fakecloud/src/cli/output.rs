//! Tables and JSON, in which users' text cannot drive the terminal.

use std::fmt::Write;

use fakecloud_sdk::{ActiveFault, Instance, Journal, LoadBalancer, NodeReport, Tags};
use serde::Serialize;
use serde_json::Value;

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Format {
    /// How to print the result
    #[arg(
        short,
        long,
        global = true,
        value_name = "FORMAT",
        default_value = "table"
    )]
    output: Output,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Output {
    Table,
    Json,
    /// Only the first column, with no heading
    Id,
}

pub trait Row: Serialize {
    const HEADINGS: &[&str];

    fn cells(&self) -> Vec<String>;
}

impl Format {
    pub fn one<T: Row>(self, item: &T) -> anyhow::Result<String> {
        self.either(item, || self.table(T::HEADINGS, [item.cells()]))
    }

    pub fn many<T: Row>(self, items: &[T]) -> anyhow::Result<String> {
        self.either(&items, || {
            self.table(T::HEADINGS, items.iter().map(T::cells))
        })
    }

    /// One item, and in a table, more tables under it.
    pub fn with_sections<T: Row>(self, item: &T, sections: &[String]) -> anyhow::Result<String> {
        let head = self.one(item)?;
        Ok(match self.output {
            Output::Table => head + "\n" + &sections.join("\n"),
            Output::Json | Output::Id => head,
        })
    }

    /// For a value that is no table.
    pub fn lines<'a>(
        self,
        value: &impl Serialize,
        lines: impl IntoIterator<Item = &'a String>,
    ) -> anyhow::Result<String> {
        self.either(value, || {
            lines
                .into_iter()
                .map(|line| printable(line) + "\n")
                .collect()
        })
    }

    pub fn counters(self, journal: &Journal) -> anyhow::Result<String> {
        let rows = journal.counters.iter().map(|(operation, counter)| {
            vec![
                operation.to_string(),
                counter.calls.to_string(),
                counter.changes.to_string(),
                counter.failures.to_string(),
            ]
        });
        self.either(&journal.counters, || {
            self.table(&["OPERATION", "CALLS", "CHANGES", "FAILURES"], rows)
        })
    }

    fn table(self, headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
        match self.output {
            Output::Id => rows
                .into_iter()
                .map(|row| printable(&row[0]) + "\n")
                .collect(),
            Output::Table | Output::Json => table(headings, rows),
        }
    }

    fn either(
        self,
        value: &impl Serialize,
        text: impl FnOnce() -> String,
    ) -> anyhow::Result<String> {
        let Output::Json = self.output else {
            return Ok(text());
        };
        // JSON itself escapes only the ASCII controls.
        let mut json = String::new();
        for character in serde_json::to_string_pretty(value)?.chars() {
            match character != '\n' && is_control(character) {
                true => write!(json, "\\u{:04x}", u32::from(character))?,
                false => json.push(character),
            }
        }
        Ok(json + "\n")
    }
}

pub fn section<T: Row>(items: &[T]) -> String {
    table(T::HEADINGS, items.iter().map(T::cells))
}

pub fn tag_section(tags: &Tags) -> String {
    let rows = tags
        .iter()
        .map(|(key, value)| vec![key.clone(), value.clone()]);
    table(&["TAG", "VALUE"], rows)
}

/// Also the marks that reverse the direction of text.
fn is_control(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn printable(text: &str) -> String {
    let escape = |character: char| match is_control(character) {
        true => character.escape_default().to_string(),
        false => character.to_string(),
    };
    text.chars().map(escape).collect()
}

fn table(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let cell = |text: &String| {
        if text.is_empty() {
            "-".to_owned()
        } else {
            printable(text)
        }
    };
    let mut lines = vec![
        headings
            .iter()
            .map(|heading| heading.to_string())
            .collect::<Vec<_>>(),
    ];
    lines.extend(rows.into_iter().map(|row| row.iter().map(cell).collect()));
    let width = |column: usize| {
        lines
            .iter()
            .map(|line| line[column].chars().count())
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<_> = (0..headings.len()).map(width).collect();
    let pad = |(cell, width): (&String, &usize)| {
        cell.clone() + &" ".repeat(width + 2 - cell.chars().count())
    };
    lines
        .iter()
        .map(|line| {
            line.iter()
                .zip(&widths)
                .map(pad)
                .collect::<String>()
                .trim_end()
                .to_owned()
                + "\n"
        })
        .collect()
}

fn joined(items: impl IntoIterator<Item = impl ToString>) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(",")
}

/// A value as it is spelled on the wire. For an object, its fields other than `type`.
pub fn spelled(value: &impl Serialize) -> String {
    match serde_json::to_value(value).unwrap_or_default() {
        Value::Null => String::new(),
        Value::String(text) => text,
        Value::Object(fields) => {
            let fields = fields
                .iter()
                .filter(|(name, value)| *name != "type" && !value.is_null());
            joined(fields.map(|(name, value)| format!("{name}={}", spelled(value))))
        }
        other => other.to_string(),
    }
}

impl Row for Instance {
    const HEADINGS: &[&str] = &[
        "ID",
        "NAME",
        "STATE",
        "ZONE",
        "TYPE",
        "ADDRESSES",
        "REGION",
        "NETWORK",
    ];

    fn cells(&self) -> Vec<String> {
        let reason = self
            .state_reason
            .as_deref()
            .or(self.never_started.then_some("never started"))
            .map(|reason| format!(" ({reason})"))
            .unwrap_or_default();
        vec![
            self.id.clone(),
            self.name.clone(),
            format!("{}{reason}", self.state),
            self.zone.clone(),
            format!(
                "{}{}",
                self.instance_type,
                if self.spot { ",spot" } else { "" }
            ),
            joined(self.addresses.iter().map(|address| &address.address)),
            self.region.clone(),
            spelled(&self.network),
        ]
    }
}

impl Row for LoadBalancer {
    const HEADINGS: &[&str] = &[
        "ID", "NAME", "STATE", "HOST", "PORT", "TARGETS", "REGION", "NETWORK",
    ];

    fn cells(&self) -> Vec<String> {
        let Self {
            id,
            name,
            state,
            host,
            port,
            targets,
            ..
        } = self;
        vec![
            id.clone(),
            name.clone(),
            state.to_string(),
            host.clone(),
            port.to_string(),
            joined(targets),
            self.region.clone(),
            spelled(&self.network),
        ]
    }
}

impl Row for NodeReport {
    const HEADINGS: &[&str] = &["NODE", "STATE", "ENDPOINT", "REASON"];

    fn cells(&self) -> Vec<String> {
        vec![
            spelled(&self.name),
            spelled(&self.state),
            spelled(&self.endpoint),
            spelled(&self.reason),
        ]
    }
}

impl Row for ActiveFault {
    const HEADINGS: &[&str] = &[
        "ID",
        "EFFECT",
        "WITH",
        "OPERATIONS",
        "SKIP",
        "COUNT",
        "PROBABILITY",
        "FIRED",
    ];

    fn cells(&self) -> Vec<String> {
        let fault = &self.fault;
        vec![
            self.id.clone(),
            fault.effect.name().into(),
            spelled(&fault.effect),
            if fault.operations.is_empty() {
                "all".into()
            } else {
                joined(&fault.operations)
            },
            fault.skip.to_string(),
            spelled(&fault.count),
            spelled(&fault.probability),
            self.fired.to_string(),
        ]
    }
}
