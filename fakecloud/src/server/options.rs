//! The flags of `fakecloud serve`.

use std::time::{Duration, SystemTime};

use anyhow::ensure;
use clap::value_parser;
use humantime::{format_duration, parse_duration};

use crate::guests;
use crate::model::Config;

#[derive(Debug, clap::Args)]
pub struct Options {
    /// The address to serve on. Port 0 takes a free one, and `[::]` is every IPv6 and IPv4 address. The URL is the first line of output
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    pub listen: String,
    /// How long a create takes to answer. It takes effect at once
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = parse_duration)]
    create_delay: Duration,
    /// Answer each client's create with an operation, which takes this long to make anything
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    operation_time: Option<Duration>,
    /// Have an operation that fails leave a terminated resource, with the name and tags of its request
    #[arg(long, requires = "operation_time")]
    dead_on_failure: bool,
    /// Keep a new instance stopped, and marked as never started, until a call starts it. A group starts its own members
    #[arg(long)]
    create_in_steps: bool,
    /// Give a new instance the id of one that is terminated and no longer listed, as hypervisors do
    #[arg(long)]
    reuse_ids: bool,
    /// How long an instance is pending
    #[arg(long, value_name = "TIME", default_value = "2s", value_parser = parse_duration)]
    boot_time: Duration,
    /// How long an instance is terminating
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = parse_duration)]
    terminate_time: Duration,
    /// How long a terminated resource stays listed, and its idempotency key known
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = parse_duration)]
    retention: Duration,
    /// The longest that a read may lag a write, as the cloud states it to clients
    #[arg(long, value_name = "TIME", default_value = "2s", value_parser = parse_duration)]
    consistency_window: Duration,
    /// How far every get and list lags
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = parse_duration)]
    read_lag: Duration,
    /// The most live instances in an account, and the most load balancers, networks and groups
    #[arg(long, value_name = "N", default_value_t = Config::default().quota)]
    quota: u32,
    /// The most calls a second for each account [default: no limit]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    rate_limit: Option<u32>,
    /// How many journal entries to keep for each account
    #[arg(long, value_name = "N", default_value_t = Config::default().journal_size)]
    journal_size: usize,
    /// Decides which calls a fault with a probability hits
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    pub guests: guests::Options,
}

impl Options {
    pub fn config(&self) -> anyhow::Result<Config> {
        ensure!(
            self.read_lag <= self.consistency_window,
            "reads may not lag by more than the consistency window; lower --read-lag, or set --consistency-window {}",
            format_duration(self.read_lag)
        );
        Ok(Config {
            seed: self.seed,
            // Not from the seed: ids must differ even when that is the same.
            run: rand::random(),
            epoch: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
            create_delay: self.create_delay,
            operation_time: self.operation_time,
            boot_time: self.boot_time,
            terminate_time: self.terminate_time,
            retention: self.retention,
            consistency_window: self.consistency_window,
            read_lag: self.read_lag,
            quota: self.quota,
            rate_limit: self.rate_limit,
            journal_size: self.journal_size,
            reuse_ids: self.reuse_ids,
            dead_on_failure: self.dead_on_failure,
            create_in_steps: self.create_in_steps,
            ..Config::default()
        })
    }
}
