//! `fakecloud journal`.

use std::time::{Duration, SystemTime};

use clap::Args;
use fakecloud_sdk::{Client, Entry};

use super::output::{Format, Row, spelled};

#[derive(Debug, Args)]
pub struct Options {
    /// Only entries after this sequence number
    #[arg(long, value_name = "SEQUENCE", default_value_t = 0)]
    after: u64,
    /// Only what happened to this resource or operation, and to what is in it
    #[arg(long, value_name = "ID")]
    resource: Option<String>,
    /// Only failures
    #[arg(long)]
    failed: bool,
    /// Show the totals for each operation, and no entries
    #[arg(long, conflicts_with_all = ["after", "resource", "failed"])]
    counters: bool,
}

impl Options {
    pub async fn run(self, client: &Client, format: Format) -> anyhow::Result<String> {
        if self.counters {
            return format.counters(&client.journal_after(u64::MAX).await?);
        }
        let mut entries = client.journal_after(self.after).await?.entries;
        entries.retain(|entry| {
            (!self.failed || entry.is_failure())
                && self.resource.as_ref().is_none_or(|id| entry.is_about(id))
        });
        format.many(&entries)
    }
}

impl Row for Entry {
    const HEADINGS: &[&str] = &[
        "SEQUENCE",
        "TIME",
        "ACTOR",
        "OPERATION",
        "RESOURCE",
        "OUTCOME",
        "CHANGED",
        "FAULTS",
        "NAME",
        "CAUSE",
    ];

    fn cells(&self) -> Vec<String> {
        let time = SystemTime::UNIX_EPOCH + Duration::from_millis(self.time_ms);
        vec![
            self.sequence.to_string(),
            humantime::format_rfc3339_millis(time).to_string(),
            spelled(&self.actor),
            self.operation.to_string(),
            spelled(&self.resource),
            self.code
                .map_or_else(|| spelled(&self.outcome), |code| spelled(&code)),
            if self.changed { "yes" } else { "no" }.into(),
            self.faults.join(","),
            spelled(&self.name),
            spelled(&self.cause),
        ]
    }
}
