//! Measures from outside: the kernel's accounts, the API server's audit log, and the cloud's counters.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use capi_conformance::launch::Launched;
use capi_testbed::{Manager, Process};
use fakecloud_sdk::{Client, Operation};
use serde::Deserialize;
use tokio::time::sleep;

use super::results::{Cpu, Host, Phase};

/// Longer than the second for which Cluster API's managers hold back an object's next reconcile.
const QUIET: Duration = Duration::from_millis(1500);
const GLANCE: Duration = Duration::from_millis(300);
/// A provider that uses less of a core than this is at rest.
const IDLE_SHARE: f64 = 0.1;
/// The same for the control plane, which goes on digesting new CRDs for seconds.
const PLANE_IDLE_SHARE: f64 = 0.3;

fn proc_field(file: &str, name: &str) -> Result<String> {
    let text = fs::read_to_string(format!("/proc/{file}"))
        .with_context(|| format!("cannot read /proc/{file}"))?;
    let value = text
        .lines()
        .filter_map(|line| line.split_once(':'))
        .find(|(key, _)| key.trim() == name);
    Ok(value
        .with_context(|| format!("/proc/{file} has no {name}"))?
        .1
        .trim()
        .into())
}

fn mib(file: &str, name: &str) -> Result<f64> {
    Ok(round(
        proc_field(file, name)?
            .trim_end_matches(" kB")
            .parse::<f64>()?
            / 1024.0,
    ))
}

pub fn round(value: f64) -> f64 {
    // An empty sum is a negative zero.
    (value * 1000.0).round().abs() / 1000.0
}

pub fn peak_mib(process: &Process) -> Result<f64> {
    mib(&format!("{}/status", process.pid()), "VmHWM")
}

/// User and system time, over all threads.
pub fn cpu_seconds(pid: u32) -> Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))
        .with_context(|| format!("process {pid} has ended"))?;
    // The program's name comes before these, and may hold spaces.
    let times = stat
        .rsplit(')')
        .next()
        .unwrap_or_default()
        .split_whitespace()
        .skip(11)
        .take(2);
    Ok(times.map(str::parse::<f64>).sum::<Result<f64, _>>()?
        / rustix::param::clock_ticks_per_second() as f64)
}

impl Host {
    pub(super) fn this() -> Result<Self> {
        Ok(Self {
            memory_mib: mib("meminfo", "MemTotal").context("the benchmark runs only on Linux")?,
            cpu: proc_field("cpuinfo", "model name")
                .unwrap_or_else(|_| std::env::consts::ARCH.into()),
            cores: std::thread::available_parallelism()?.get(),
        })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    stage: String,
    verb: String,
    #[serde(default)]
    user: Details,
    #[serde(default)]
    object_ref: Details,
    #[serde(default)]
    response_status: Details,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Details {
    username: String,
    resource: Option<String>,
    subresource: Option<String>,
    code: u16,
}

/// It reads nothing while machines are being timed.
pub struct Meter<'a> {
    launched: &'a Launched,
    /// The floor has none.
    manager: Option<&'a Manager>,
    cloud: Option<&'a Client>,
    user: String,
    audit: BufReader<File>,
    line: Vec<u8>,
    phase: Phase,
    /// The totals when the phase began.
    cpu: Cpu,
    calls: BTreeMap<Operation, u64>,
}

impl<'a> Meter<'a> {
    pub fn new(
        launched: &'a Launched,
        manager: Option<&'a Manager>,
        cloud: Option<&'a Client>,
    ) -> Result<Self> {
        let (namespace, account) = launched.provider.service_account()?;
        let user = format!("system:serviceaccount:{namespace}:{account}");
        let audit = BufReader::new(File::open(
            launched
                .bed
                .audit_log()
                .context("the testbed keeps no audit log")?,
        )?);
        let (line, phase, calls) = Default::default();
        // This process has served earlier runs.
        let cpu = Cpu {
            driver: cpu_seconds(std::process::id())?,
            ..Cpu::default()
        };
        Ok(Self {
            launched,
            manager,
            cloud,
            user,
            audit,
            line,
            phase,
            cpu,
            calls,
        })
    }

    fn cpu_now(&self) -> Result<Cpu> {
        let Launched { bed, helpers, .. } = self.launched;
        let helpers = helpers.iter().filter(|_| self.manager.is_some());
        Ok(Cpu {
            manager: self
                .manager
                .map_or(Ok(0.0), |manager| cpu_seconds(manager.pid()))?,
            helpers: helpers
                .map(|helper| cpu_seconds(helper.pid()))
                .sum::<Result<_>>()?,
            control_plane: cpu_seconds(bed.api_server().pid())? + cpu_seconds(bed.etcd().pid())?,
            driver: cpu_seconds(std::process::id())?,
        })
    }

    /// Counts the requests that have been logged since the last call.
    fn read_audit_log(&mut self) -> Result<()> {
        // The last line may still be incomplete. It is then kept for the next call.
        while self.audit.read_until(b'\n', &mut self.line)? > 0 && self.line.ends_with(b"\n") {
            let request: Request =
                serde_json::from_slice(&self.line).context("the audit log cannot be read")?;
            self.line.clear();
            // A watch is logged when it starts, and again when it ends.
            if request.user.username != self.user
                || (request.verb == "watch") != (request.stage == "ResponseStarted")
            {
                continue;
            }
            let resource = match (request.object_ref.resource, request.object_ref.subresource) {
                (Some(resource), Some(part)) => format!("{resource}/{part}"),
                (resource, _) => resource.unwrap_or("discovery".into()),
            };
            *self
                .phase
                .requests
                .entry(request.verb)
                .or_default()
                .entry(resource)
                .or_default() += 1;
            self.phase.conflicts += u64::from(request.response_status.code == 409);
        }
        Ok(())
    }

    /// Waits until the provider neither writes nor computes, and gives all that it did since the last phase.
    pub async fn end_phase(&mut self) -> Result<Phase> {
        // Before the audit log is read, which is no part of driving.
        let driver = round(cpu_seconds(std::process::id())? - self.cpu.driver);
        let (mut quiet, mut last) = (Duration::ZERO, None);
        while quiet < QUIET {
            sleep(GLANCE).await;
            self.read_audit_log()?;
            let (writes, cpu) = (self.phase.writes() + self.phase.events(), self.cpu_now()?);
            let is_quiet = last
                .replace((writes, cpu))
                .is_some_and(|(old_writes, old)| {
                    writes == old_writes
                        && cpu.provider() - old.provider() < GLANCE.as_secs_f64() * IDLE_SHARE
                        && cpu.control_plane - old.control_plane
                            < GLANCE.as_secs_f64() * PLANE_IDLE_SHARE
                });
            quiet = if is_quiet {
                quiet + GLANCE
            } else {
                Duration::ZERO
            };
        }

        let mut phase = std::mem::take(&mut self.phase);
        let (old, new) = (self.cpu, self.cpu_now()?);
        self.cpu = new;
        phase.cpu_seconds = Cpu {
            manager: round(new.manager - old.manager),
            helpers: round(new.helpers - old.helpers),
            control_plane: round(new.control_plane - old.control_plane),
            driver,
        };
        if let Some(cloud) = self.cloud {
            for (operation, counter) in cloud.journal_after(u64::MAX).await?.counters {
                let calls =
                    counter.calls - self.calls.insert(operation, counter.calls).unwrap_or(0);
                phase
                    .cloud_calls
                    .extend((calls > 0).then_some((operation, calls)));
            }
        }
        Ok(phase)
    }

    /// A new process starts its account from zero.
    pub fn manager_restarted(&mut self) {
        self.cpu.manager = 0.0;
    }
}

/// Returns only if one of the provider's processes ends.
pub async fn crash<T>(processes: impl Iterator<Item = &Process> + Clone) -> Result<T> {
    loop {
        sleep(Duration::from_secs(1)).await;
        if let Some((process, status)) = processes
            .clone()
            .find_map(|it| Some((it, it.exit_status()?)))
        {
            bail!(
                "{} ended ({status}). The end of its log:\n{}",
                process.name(),
                process.log_tail()
            );
        }
    }
}
