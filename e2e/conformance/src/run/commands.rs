//! Runs the config's commands, through which the harness sees the cloud.

use std::process::Stdio;

use anyhow::{Context, Result, anyhow, ensure};
use futures::future::try_join_all;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::time::timeout;

use crate::config::{Command, Config, Key};

/// Ends a command, with all that it started, unless it has ended by itself.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            _ = kill_process_group(leader, Signal::KILL);
        }
    }
}

/// Gives the bytes that each of the key's commands printed. `names` are the variables that they may use.
pub async fn bytes(config: &Config, key: Key, names: &[(&str, &str)]) -> Result<Vec<Vec<u8>>> {
    let commands = config.commands(key).with_context(|| key.missing())?;
    let running = commands
        .iter()
        .map(|command| run(config, key, command, names));
    try_join_all(running).await
}

async fn run(
    config: &Config,
    key: Key,
    command: &Command,
    names: &[(&str, &str)],
) -> Result<Vec<u8>> {
    for (name, value) in names {
        ensure!(
            !value.starts_with('-'),
            "{name} is {value}, which would be taken for a flag"
        );
    }
    let place = config.place(&key.pointer());
    // Its own process group keeps Ctrl-C from it.
    let child = tokio::process::Command::new(config.program(command, &key.pointer())?)
        .args(Config::arguments(command, names))
        .env_clear()
        .envs(config.environment(config.kubeconfig.as_deref()))
        .current_dir(&config.folder)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(0)
        .spawn()
        .with_context(|| format!("{place}: {key}"))?;
    let mut group = Group(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)));
    let patience = config.file.timeouts.start;
    let output = timeout(patience, child.wait_with_output())
        .await
        .map_err(|_| {
            anyhow!("{place}: {key}: no answer in {patience:?}; raise timeouts.start")
        })??;
    group.0 = None;
    ensure!(
        output.status.success(),
        "{place}: {key} failed ({}): {}",
        output.status,
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(output.stdout)
}

/// Decodes what one of the key's commands printed.
pub fn text(config: &Config, key: Key, output: &[u8]) -> Result<String> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(output);
    ensure!(
        !malformed && !text.contains('\0'),
        "{}: {key} printed what is not text; make it print UTF-8",
        config.place(&key.pointer())
    );
    Ok(text.into_owned())
}
