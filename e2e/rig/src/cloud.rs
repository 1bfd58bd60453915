//! A fake-cloud process, and an operator's view of it.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use capi_testbed::{Process, Program, Testbed, free_port};
use fakecloud_sdk::{Client, Group, Instance, LoadBalancer, Network, Operation, State};

use super::PATIENCE;

pub struct Cloud {
    pub process: Process,
    pub url: String,
    /// The account `default`'s token, and a file that holds only that.
    pub token: String,
    pub token_file: PathBuf,
    /// The account `default` as it really is: no fault applies, and nothing is counted.
    pub api: Client,
    /// The server's own token file.
    accounts_file: PathBuf,
}

impl Cloud {
    pub(super) async fn start(bed: &Testbed, program: PathBuf, flags: &[&str]) -> Result<Self> {
        let port = free_port()?;
        let token = format!("token-{:016x}", rand::random::<u64>());
        let [token_file, accounts_file] =
            ["token", "accounts"].map(|name| bed.folder().join(format!("{name}-{port}")));
        fs::write(&token_file, format!("{token}\n"))?;
        fs::copy(&token_file, &accounts_file)?;

        let serve = Program::new(program).args([
            "serve",
            "--listen",
            &format!("127.0.0.1:{port}"),
            "--token-file",
        ]);
        let process = bed.spawn("fakecloud", serve.arg(&accounts_file).args(flags))?;
        process.wait_for_port(port, PATIENCE).await?;
        let url = format!("http://127.0.0.1:{port}");
        let api = Client::new(&url)?
            .with_token(token.as_str().into())
            .as_operator();
        Ok(Self {
            process,
            url,
            token,
            token_file,
            api,
            accounts_file,
        })
    }

    /// Makes these the only other tokens, each with its account.
    pub fn set_tokens(&self, tokens: &[(&str, &str)]) -> Result<()> {
        let lines = tokens
            .iter()
            .map(|(token, account)| format!("{token} {account}\n"));
        let next = self.accounts_file.with_extension("next");
        fs::write(
            &next,
            format!("{}\n{}", self.token, lines.collect::<String>()),
        )?;
        Ok(fs::rename(next, &self.accounts_file)?)
    }

    /// As [`Self::api`], for another token's account.
    pub fn api_for(&self, token: &str) -> Client {
        self.api.clone().with_token(token.into())
    }

    /// Kills it and starts it again, with no memory.
    pub async fn restart(&self) -> Result<()> {
        self.process.restart()?;
        self.process
            .wait_until("the cloud", PATIENCE, || async {
                Ok(self.api.health().await?)
            })
            .await
    }

    /// The instances that are not terminated.
    pub async fn instances(&self) -> Result<Vec<Instance>> {
        Ok(self
            .api
            .instances(&[])
            .await?
            .into_iter()
            .filter(|it| it.state != State::Terminated)
            .collect())
    }

    /// The load balancers that are not terminated.
    pub async fn balancers(&self) -> Result<Vec<LoadBalancer>> {
        Ok(self
            .api
            .load_balancers(&[])
            .await?
            .into_iter()
            .filter(|it| it.state != State::Terminated)
            .collect())
    }

    /// The networks and subnets that are not terminated.
    pub async fn networks(&self) -> Result<Vec<Network>> {
        Ok(self
            .api
            .networks(&[])
            .await?
            .into_iter()
            .filter(|it| it.state != State::Terminated)
            .collect())
    }

    /// The groups that are not terminated.
    pub async fn groups(&self) -> Result<Vec<Group>> {
        let mut groups = self.api.groups(&[]).await?;
        groups.retain(|it| it.state != State::Terminated);
        Ok(groups)
    }

    pub async fn calls(&self, operation: Operation) -> Result<u64> {
        Ok(self
            .api
            .journal_after(u64::MAX)
            .await?
            .counter(operation)
            .calls)
    }

    /// How many calls of this kind changed something. For `CreateInstance`, the instances ever launched.
    pub async fn changes(&self, operation: Operation) -> Result<u64> {
        Ok(self
            .api
            .journal_after(u64::MAX)
            .await?
            .counter(operation)
            .changes)
    }
}
