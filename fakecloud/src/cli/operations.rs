//! `fakecloud operations`, and waiting for a create that ends later.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Context, bail};
use clap::Subcommand;
use fakecloud_sdk::{Client, Created, LongOperation, Progress};
use tokio::time::{Instant, sleep};

use super::output::{Format, Row, printable, spelled};

const POLL: Duration = Duration::from_millis(100);
const REMINDER: Duration = Duration::from_secs(5);

#[derive(Debug, Subcommand)]
pub enum Operations {
    /// List operations, ended ones too
    List,
    /// Show one operation: what it made, or why it failed
    Get { id: String },
    /// Wait until an operation has ended. It is an error if it fails
    Wait { id: String },
}

impl Operations {
    pub async fn run(self, client: &Client, format: Format) -> anyhow::Result<String> {
        match self {
            Self::List => format.many(&client.operations().await?),
            Self::Get { id } => format.one(&client.operation(&id).await?),
            Self::Wait { id } => format.one(&wait(client, client.operation(&id).await?).await?),
        }
    }
}

/// What a create has made, once it has. It looks on as an operator, so that no fault or lag hides how the create went.
pub async fn made<T, E: Into<anyhow::Error>>(
    client: &Client,
    created: Created<T>,
    read: impl AsyncFnOnce(&Client, &str) -> Result<T, E>,
) -> anyhow::Result<T> {
    match created {
        Created::Now(resource) => Ok(resource),
        Created::Later { operation } => {
            let operator = client.as_operator();
            let id = wait(&operator, operation)
                .await?
                .resource
                .unwrap_or_default();
            read(&operator, &id).await.map_err(Into::into)
        }
    }
}

/// Progress goes to standard error, so that a script reads only the result.
async fn wait(client: &Client, mut operation: LongOperation) -> anyhow::Result<LongOperation> {
    let id = printable(&operation.id);
    let started = Instant::now();
    let mut next_reminder = Duration::ZERO;
    while operation.progress == Progress::Pending {
        if started.elapsed() >= next_reminder {
            let seconds = started.elapsed().as_secs();
            _ = writeln!(
                io::stderr(),
                "waiting for the operation {id}: pending after {seconds} s"
            );
            next_reminder += REMINDER;
        }
        sleep(POLL).await;
        let read = client.operation(&operation.id).await;
        operation = read.with_context(|| format!("cannot tell how the operation {id} ended"))?;
    }
    if let Some(cause) = &operation.error {
        bail!("the operation {id} failed: {cause}");
    }
    Ok(operation)
}

impl Row for LongOperation {
    const HEADINGS: &[&str] = &[
        "ID", "CALL", "NAME", "REGION", "PROGRESS", "RESOURCE", "CAUSE",
    ];

    fn cells(&self) -> Vec<String> {
        vec![
            self.id.clone(),
            self.call.clone(),
            self.name.clone(),
            self.region.clone(),
            spelled(&self.progress),
            spelled(&self.resource),
            spelled(&self.error),
        ]
    }
}
