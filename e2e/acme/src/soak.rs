//! `cargo dev soak`: machines come and go while the cloud fails, the manager is killed and the API server restarts.

mod ledger;

use std::collections::BTreeSet;
use std::num::NonZeroU16;
use std::time::Duration;

use anyhow::{Result, ensure};
use capi_testbed::{Core, Manager, builders, wait_for};
use fakecloud_sdk::{Code, Effect, Fault, Operation};
pub use ledger::{Ledger, Violation};
use rand::rngs::Xoshiro256PlusPlus as Dice;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, sleep_until};

use crate::rig::{API_VERSION, PATIENCE, Pair, Rig, World, condition, instance_id};

/// The manager's `--cloud-timeout`. With the window, it is short enough to fit into one of the manager's short lives.
const CLOUD_TIMEOUT: Duration = Duration::from_secs(2);
/// The cloud's consistency window, and the delay of a write that lands late.
const WINDOW_MS: u64 = 1000;
const CLUSTERS: usize = 4;
/// In this time, as many machines are replaced as there are.
const TURNOVER: Duration = Duration::from_secs(100);

#[derive(clap::Args)]
#[group(id = "soak")]
pub struct Options {
    /// How many machines exist at any time
    #[arg(long, value_name = "N", default_value = "200")]
    pub machines: NonZeroU16,
    /// How long the faults last
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = crate::duration)]
    pub duration: Duration,
    /// Decides the faults, the kills and which machines go. Timing still differs between runs [default: random]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
}

pub async fn run(options: &Options) -> Result<()> {
    let seed = options.seed.unwrap_or_else(|| rand::random::<u32>().into());
    println!(
        "{} machines for {}, with --seed {seed}",
        options.machines,
        humantime::format_duration(options.duration)
    );
    let bed = capi_testbed::Options {
        core: Core::StandIn,
        controller_manager: false,
        ..Default::default()
    };
    let rig = Rig::start(bed).await?;
    let mut soak = Soak::start(&rig, seed).await?;
    let manager = start_manager(&rig, &soak.world).await?;

    let end = Instant::now() + options.duration;
    let (kills, ()) = tokio::try_join!(
        kill_often(&manager, seed, end),
        soak.churn(&rig, options, end)
    )?;
    soak.world.cloud.api.clear_faults().await?;
    soak.ledger.catch_up().await?;
    let Ledger {
        calls,
        failures,
        lagged,
        ..
    } = &soak.ledger;
    let failed: u64 = failures.values().sum();
    println!("Manager killed:        {kills} times; API server restarted once");
    println!(
        "Cloud calls:           {calls}, of which {failed} failed ({:.1}%)",
        100.0 * failed as f64 / *calls as f64
    );
    println!("Failures:              {failures:?}; {lagged} reads lagged");

    let calm = Instant::now();
    // It exits if it starts while the API server is down.
    if manager.exit_status().is_some() {
        manager.restart().await?;
    }
    soak.settle().await?;
    println!(
        "Settled:               {:.1?} after the last fault",
        calm.elapsed()
    );
    soak.delete_all().await?;

    let (cloud, violations) = (&soak.world.cloud, &soak.ledger.violations);
    println!("Machines created:      {}", soak.created);
    println!(
        "Instances launched:    {}",
        cloud.changes(Operation::CreateInstance).await?
    );
    println!(
        "Instances terminated:  {}",
        cloud.changes(Operation::TerminateInstance).await?
    );
    println!("Violations:            {}", violations.len());
    violations
        .iter()
        .take(50)
        .for_each(|violation| println!("  {violation}"));
    ensure!(
        !manager.log().contains("panicked at"),
        "the manager panicked; set TESTBED_KEEP=1 to keep its log"
    );
    ensure!(
        violations.is_empty(),
        "the provider broke its invariants; set TESTBED_KEEP=1 to keep the logs"
    );
    Ok(())
}

async fn start_manager(rig: &Rig, world: &World) -> Result<Manager> {
    // A copy, so that a build during the soak does not change what is restarted.
    let program = rig.bed.folder().join("acme-manager");
    std::fs::copy(rig.program("acme-manager")?, &program)?;
    let options = capi_testbed::ManagerOptions::new(program)
        .flag("--cloud-endpoint", &world.cloud.url)
        .flag("--cloud-token-file", world.cloud.token_file.display())
        .flag("--cloud-timeout", humantime::format_duration(CLOUD_TIMEOUT))
        .flag("--sync-period", "3s");
    rig.provider.start(options).await
}

async fn kill_often(manager: &Manager, seed: u64, end: Instant) -> Result<u32> {
    let (mut dice, mut kills) = (Dice::seed_from_u64(!seed), 0);
    loop {
        let next = Instant::now() + Duration::from_millis(dice.random_range(1000..8000));
        if next > end {
            return Ok(kills);
        }
        sleep_until(next).await;
        manager.process().restart()?;
        kills += 1;
    }
}

/// Together they fail a fifth of the reads, and a fifth of the writes.
fn faults() -> Vec<Fault> {
    let often = |effect, probability| Fault::new(effect).with_probability(probability);
    let reads = Operation::ALL
        .iter()
        .copied()
        .filter(|operation| !operation.is_write());
    vec![
        often(
            Effect::Error {
                code: Code::Internal,
            },
            0.04,
        ),
        reads.fold(
            often(
                Effect::Error {
                    code: Code::Unavailable,
                },
                0.042,
            ),
            Fault::on,
        ),
        often(Effect::LandLate { ms: WINDOW_MS }, 0.042),
        often(Effect::Hang, 0.01),
        often(Effect::Throttle { seconds: 1 }, 0.002),
        often(
            Effect::ErrorAfter {
                code: Code::Internal,
            },
            0.06,
        ),
        often(Effect::LoseReply, 0.055),
        often(Effect::HangAfter, 0.01),
        often(Effect::Lag { ms: WINDOW_MS }, 0.5),
    ]
}

fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

struct Soak {
    world: World,
    ledger: Ledger,
    dice: Dice,
    clusters: Vec<Pair>,
    /// Those that are wanted, oldest first.
    machines: Vec<Pair>,
    created: usize,
}

impl Soak {
    async fn start(rig: &Rig, seed: u64) -> Result<Self> {
        let flags = format!(
            "--seed {seed} --consistency-window {WINDOW_MS}ms --boot-time 1s --terminate-time 500ms \
             --quota 1000000 --journal-size 1000000"
        );
        let world = rig
            .world(
                "soak",
                rig.cloud(&flags.split(' ').collect::<Vec<_>>()).await?,
            )
            .await?;
        for fault in faults() {
            world.cloud.api.add_fault(&fault).await?;
        }
        world.credentials("credentials", &world.cloud.token).await?;
        let mut clusters = Vec::new();
        for index in 0..CLUSTERS {
            let spec = if index % 2 == 0 {
                json!({"identityRef": {"name": "credentials"}})
            } else {
                json!({})
            };
            clusters.push(world.cluster(&format!("c{index}"), spec).await?);
        }
        let (ledger, dice) = (
            Ledger::new(world.cloud.api.clone()),
            Dice::seed_from_u64(seed),
        );
        Ok(Self {
            world,
            ledger,
            dice,
            clusters,
            machines: Vec::new(),
            created: 0,
        })
    }

    async fn churn(&mut self, rig: &Rig, options: &Options, end: Instant) -> Result<()> {
        for _ in 0..options.machines.get() {
            self.create_machine().await?;
        }
        let mut ticks = interval(
            (TURNOVER / u32::from(options.machines.get())).min(Duration::from_millis(500)),
        );
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut restart_at = Some(end - options.duration / 2);
        loop {
            ticks.tick().await;
            if restart_at.take_if(|time| *time <= Instant::now()).is_some() {
                rig.bed.restart_api_server().await?;
            }
            if restart_at.is_none() && Instant::now() >= end {
                return Ok(());
            }
            // Often one of the newest, whose create may still be on its way.
            let count = self.machines.len();
            let oldest = if self.dice.random_bool(0.4) {
                count.saturating_sub(3)
            } else {
                0
            };
            let victim = self.machines.remove(self.dice.random_range(oldest..count));
            self.delete(&victim).await?;
            self.create_machine().await?;
        }
    }

    async fn create_machine(&mut self) -> Result<()> {
        let cluster = format!("c{}", self.dice.random_range(0..CLUSTERS));
        let mut pair = self
            .world
            .new_machine(&format!("m{}", self.created), &cluster, json!({}));
        if self.dice.random_bool(0.15) {
            pair.core = builders::control_plane(pair.core);
        }
        // Repeated, since a connection may be from before the API server's restart.
        for object in [&pair.infra, &pair.core] {
            wait_for("a machine to be created", PATIENCE, || {
                self.world.kube.apply(object)
            })
            .await?;
        }
        self.machines.push(pair);
        self.created += 1;
        Ok(())
    }

    async fn delete(&mut self, pair: &Pair) -> Result<()> {
        self.ledger.release(name(&pair.infra)).await?;
        // Both, since no garbage collector runs, and core may not have seen the pair yet.
        for object in [&pair.core, &pair.infra] {
            wait_for("a deletion to be accepted", PATIENCE, || {
                self.world.kube.delete(object)
            })
            .await?;
        }
        Ok(())
    }

    /// Waits until the cloud holds just what is wanted, and the objects say so.
    async fn settle(&mut self) -> Result<()> {
        let deadline = Instant::now() + PATIENCE * 2;
        while let Err(difference) = self.compare().await {
            if Instant::now() > deadline {
                self.ledger
                    .violations
                    .push(Violation::Unsettled(format!("{difference:#}")));
                break;
            }
            sleep(Duration::from_millis(500)).await;
        }
        Ok(())
    }

    async fn compare(&mut self) -> Result<()> {
        self.ledger.catch_up().await?;
        let World { kube, cloud, ns } = &self.world;
        let stored = kube.list(API_VERSION, "AcmeMachine", ns).await?;
        ensure!(
            stored.len() == self.machines.len(),
            "{} machines, for {} wanted",
            stored.len(),
            self.machines.len()
        );
        for machine in &stored {
            let (name, ready) = (name(machine), condition(machine, "Ready"));
            ensure!(ready["status"] == "True", "{name} is not ready: {ready}");
            ensure!(
                self.ledger.resource_of(name) == Some(instance_id(machine)),
                "{name} names another's instance"
            );
        }
        let live = cloud.instances().await?.len();
        ensure!(
            live == stored.len(),
            "{live} instances, for {} machines",
            stored.len()
        );

        let balancers = cloud.balancers().await?;
        ensure!(
            balancers.len() == CLUSTERS,
            "{} load balancers, for {CLUSTERS} clusters",
            balancers.len()
        );
        for balancer in balancers {
            let members = self.machines.iter().filter(|Pair { core, .. }| {
                core["spec"]["clusterName"] == *balancer.name
                    && core["metadata"]["labels"][builders::CONTROL_PLANE_LABEL].is_string()
            });
            let wanted: BTreeSet<_> = members
                .filter_map(|pair| self.ledger.resource_of(name(&pair.infra)))
                .collect();
            let targets: BTreeSet<_> = balancer.targets.iter().map(String::as_str).collect();
            ensure!(
                targets == wanted,
                "{}'s load balancer has {targets:?}, not {wanted:?}",
                balancer.name
            );
        }
        Ok(())
    }

    async fn delete_all(&mut self) -> Result<()> {
        let machines = std::mem::take(&mut self.machines);
        for (kind, pairs) in [
            ("AcmeMachine", machines),
            ("AcmeCluster", self.clusters.clone()),
        ] {
            for pair in &pairs {
                self.delete(pair).await?;
            }
            let what = format!("every {kind} to go");
            let gone = wait_for(&what, PATIENCE * 2, || async {
                let left = self
                    .world
                    .kube
                    .list(API_VERSION, kind, &self.world.ns)
                    .await?;
                ensure!(
                    left.is_empty(),
                    "{} are left, such as {}: {}",
                    left.len(),
                    name(&left[0]),
                    left[0]["status"]
                );
                Ok(())
            });
            self.ledger.violations.extend(
                gone.await
                    .err()
                    .map(|error| Violation::Unsettled(error.to_string())),
            );
        }
        // A create that the provider has overlooked could land this late.
        sleep(CLOUD_TIMEOUT).await;
        self.ledger.close().await
    }
}
