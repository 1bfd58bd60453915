//! `fakecloud account` and `fakecloud catalogue`.

use std::time::Duration;

use fakecloud_sdk::{Account, Catalogue, Client, InstanceType};
use humantime::format_duration;

use super::output::{Format, Row, section};

pub async fn catalogue(client: &Client, format: Format) -> anyhow::Result<String> {
    let catalogue = client.catalogue().await?;
    format.with_sections(&catalogue, &[section(&catalogue.instance_types)])
}

impl Row for Account {
    const HEADINGS: &[&str] = &["ID", "QUOTA", "CONSISTENCY WINDOW", "LONGEST OPERATION"];

    fn cells(&self) -> Vec<String> {
        let time = |ms| format_duration(Duration::from_millis(ms)).to_string();
        vec![
            self.id.clone(),
            self.instance_quota.to_string(),
            time(self.consistency_window_ms),
            time(self.longest_operation_ms),
        ]
    }
}

impl Row for Catalogue {
    const HEADINGS: &[&str] = &["REGIONS", "ZONES", "IMAGES"];

    fn cells(&self) -> Vec<String> {
        [&self.regions, &self.zones, &self.images]
            .map(|names| names.join(","))
            .into()
    }
}

impl Row for InstanceType {
    const HEADINGS: &[&str] = &["TYPE", "CPUS", "MEMORY", "ARCHITECTURE"];

    fn cells(&self) -> Vec<String> {
        vec![
            self.name.clone(),
            self.cpus.to_string(),
            format!("{} MiB", self.memory_mib),
            self.architecture.clone(),
        ]
    }
}
