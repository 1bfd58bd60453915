//! What was measured, as the JSON file holds it. Tables, targets and the chart are all derived from this.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fmt, fs};

use anyhow::{Context, Result};
use capi_testbed::manifest;
use fakecloud_sdk::Operation;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Results {
    pub host: Host,
    /// In the order in which they ran.
    pub runs: Vec<Run>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub whole_runs: Vec<WholeRun>,
    /// In pairs: a small shape, and then the one of ten times its size.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pool_runs: Vec<PoolRun>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Host {
    pub cpu: String,
    pub cores: usize,
    pub memory_mib: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Floor,
    Acme,
    Peer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scenario {
    /// All machines at once.
    Fleet,
    /// The fleet, over many clusters.
    Spread,
    /// Ten times the fleet.
    Large,
    /// One machine at a time. The run ends once they are provisioned.
    Idle,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Shape {
    pub scenario: Scenario,
    pub machines: u32,
    pub clusters: u32,
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.scenario, self.clusters) {
            (Scenario::Idle, _) => f.write_str("one machine at a time"),
            (_, 1) => write!(f, "{} machines", self.machines),
            (_, clusters) => write!(f, "{} machines in {clusters} clusters", self.machines),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    pub system: String,
    pub role: Role,
    #[serde(flatten)]
    pub shape: Shape,
    /// From the first create until the last machine is provisioned.
    pub provision_seconds: f64,
    /// From a machine's creation until it is provisioned.
    pub p50_ms: f64,
    pub p99_ms: f64,
    /// From the first delete until the last machine is gone.
    pub delete_seconds: f64,
    /// The manager's peak resident memory, plus that of each helper, such as the cloud.
    pub peak_mib: f64,
    /// The helpers' share of that.
    pub helpers_peak_mib: f64,
    pub phases: Phases,
}

/// A run of whole clusters under real Cluster API.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WholeRun {
    pub system: String,
    pub role: Role,
    pub clusters: u32,
    /// From the first create until the last cluster is Available, with all its machines.
    pub available_seconds: f64,
    /// From the first delete until the last cluster is gone.
    pub delete_seconds: f64,
    pub manager_cpu_seconds: f64,
    pub helpers_cpu_seconds: f64,
    /// Core, and kubeadm's two managers.
    pub cluster_api_cpu_seconds: f64,
    /// kube-apiserver and etcd.
    pub control_plane_cpu_seconds: f64,
    pub manager_peak_mib: f64,
    pub helpers_peak_mib: f64,
}

impl WholeRun {
    pub fn seconds(&self) -> f64 {
        self.available_seconds + self.delete_seconds
    }

    pub fn cpu_seconds(&self) -> f64 {
        self.manager_cpu_seconds + self.helpers_cpu_seconds
    }

    pub fn peak_mib(&self) -> f64 {
        self.manager_peak_mib + self.helpers_peak_mib
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolShape {
    pub pools: u32,
    /// In each pool.
    pub members: u32,
    pub max_surge: u32,
}

impl fmt::Display for PoolShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            pools,
            members,
            max_surge,
        } = self;
        write!(f, "{pools} × {members} members, surge {max_surge}")
    }
}

/// A run of Acme's pools under the stand-in.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolRun {
    #[serde(flatten)]
    pub shape: PoolShape,
    pub scale_up: Timed,
    pub roll: Timed,
    pub scale_to_zero: Timed,
    pub manager_peak_mib: f64,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Timed {
    pub seconds: f64,
    #[serde(flatten)]
    pub phase: Phase,
}

/// Each lasts until the provider is quiet, so no work falls between two of them.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Phases {
    /// The manager starts, and provisions the clusters.
    pub start: Phase,
    pub provision: Phase,
    pub rest: Phase,
    pub restart: Phase,
    pub delete: Phase,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Phase {
    pub cpu_seconds: Cpu,
    /// The provider's requests, by verb and then by resource.
    pub requests: BTreeMap<String, BTreeMap<String, u64>>,
    /// Those that were answered 409.
    pub conflicts: u64,
    pub cloud_calls: BTreeMap<Operation, u64>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cpu {
    pub manager: f64,
    pub helpers: f64,
    /// kube-apiserver and etcd.
    pub control_plane: f64,
    pub driver: f64,
}

impl Cpu {
    pub fn provider(&self) -> f64 {
        self.manager + self.helpers
    }
}

impl Phase {
    fn changes(&self, counts: impl Fn(&str) -> bool) -> u64 {
        let verbs = self
            .requests
            .iter()
            .filter(|(verb, _)| !["get", "list", "watch"].contains(&verb.as_str()));
        verbs
            .flat_map(|(_, resources)| resources)
            .filter(|(resource, _)| counts(resource))
            .map(|(_, n)| n)
            .sum()
    }

    /// Events and the Lease aside.
    pub fn writes(&self) -> u64 {
        self.changes(|resource| !["events", "leases"].contains(&resource))
    }

    pub fn events(&self) -> u64 {
        self.changes(|resource| resource == "events")
    }

    pub fn all_requests(&self) -> u64 {
        self.requests.values().flat_map(BTreeMap::values).sum()
    }

    pub fn verb(&self, verb: &str) -> u64 {
        self.requests
            .get(verb)
            .map_or(0, |resources| resources.values().sum())
    }

    pub fn cloud_calls_but_lists(&self) -> u64 {
        let is_list = |call| {
            matches!(
                call,
                Operation::ListInstances
                    | Operation::ListLoadBalancers
                    | Operation::ListNetworks
                    | Operation::ListGroups
                    | Operation::GetCatalogue
            )
        };
        self.cloud_calls
            .iter()
            .filter(|(call, _)| !is_list(**call))
            .map(|(_, count)| count)
            .sum()
    }
}

impl Run {
    /// A sum over all phases.
    pub fn total(&self, part: impl Fn(&Phase) -> f64) -> f64 {
        let Phases {
            start,
            provision,
            rest,
            restart,
            delete,
        } = &self.phases;
        [start, provision, rest, restart, delete]
            .into_iter()
            .map(part)
            .sum()
    }

    pub fn cpu_seconds(&self) -> f64 {
        self.total(|phase| phase.cpu_seconds.provider())
    }

    pub fn per_machine(&self, count: u64) -> f64 {
        count as f64 / f64::from(self.shape.machines)
    }

    pub fn writes_per_machine(&self) -> f64 {
        self.per_machine(self.phases.provision.writes())
    }

    /// At rest and after the restart, Events included.
    pub fn idle_writes(&self) -> f64 {
        [&self.phases.rest, &self.phases.restart]
            .map(|it| it.writes() + it.events())
            .iter()
            .sum::<u64>() as f64
    }

    pub fn conflict_percent(&self) -> f64 {
        100.0 * self.total(|phase| phase.conflicts as f64)
            / self.total(|phase| phase.writes() as f64).max(1.0)
    }
}

pub type Measure = fn(&Run) -> f64;
pub type WholeMeasure = fn(&WholeRun) -> f64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Summary {
    pub median: f64,
    pub low: f64,
    pub high: f64,
}

impl Summary {
    pub fn exactly(value: f64) -> Self {
        Self {
            median: value,
            low: value,
            high: value,
        }
    }

    /// `None` if there are no values.
    pub fn of(values: impl Iterator<Item = f64>) -> Option<Self> {
        let mut values: Vec<_> = values.collect();
        values.sort_by(f64::total_cmp);
        let last = values.len().checked_sub(1)?;
        Some(Self {
            median: values[last / 2].midpoint(values[last.div_ceil(2)]),
            low: values[0],
            high: values[last],
        })
    }
}

impl Results {
    pub fn read(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let bytes = fs::read(path).with_context(|| format!("cannot read {name}"))?;
        let results = serde_json::from_str(&manifest::decode(&name, &bytes)?);
        results.with_context(|| {
            format!(
                "{} is not what `cargo dev bench --output` writes",
                path.display()
            )
        })
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        let text = serde_json::to_string_pretty(self)? + "\n";
        let written = path
            .parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| fs::write(path, text));
        written.with_context(|| format!("cannot write {}", path.display()))
    }

    /// The first run of each system in a scenario.
    pub fn systems(&self, scenario: Scenario) -> Vec<&Run> {
        let mut firsts = Vec::<&Run>::new();
        for run in self
            .runs
            .iter()
            .filter(|run| run.shape.scenario == scenario)
        {
            if firsts.iter().all(|first| first.system != run.system) {
                firsts.push(run);
            }
        }
        firsts
    }

    pub fn first(&self, scenario: Scenario, role: Role) -> Option<&Run> {
        self.runs
            .iter()
            .find(|run| run.shape.scenario == scenario && run.role == role)
    }

    /// One of these runs and all its repeats, round by round.
    pub fn repeats(&self, like: &Run) -> impl Iterator<Item = &Run> {
        self.runs
            .iter()
            .filter(move |it| it.system == like.system && it.shape.scenario == like.shape.scenario)
    }

    pub fn summary(&self, like: &Run, measure: Measure) -> Summary {
        Summary::of(self.repeats(like).map(measure)).unwrap_or(Summary::exactly(measure(like)))
    }

    /// Each system's runs of whole clusters, round by round.
    pub fn whole_systems(&self) -> Vec<Vec<&WholeRun>> {
        let mut systems = Vec::<Vec<&WholeRun>>::new();
        for run in &self.whole_runs {
            match systems.iter_mut().find(|it| it[0].system == run.system) {
                Some(runs) => runs.push(run),
                None => systems.push(vec![run]),
            }
        }
        systems
    }

    /// The peer that is hardest to beat in this measure.
    pub fn best_peer(&self, measure: Measure) -> Option<&Run> {
        let peers = self
            .systems(Scenario::Fleet)
            .into_iter()
            .filter(|run| run.role == Role::Peer);
        peers.min_by(|a, b| {
            self.summary(a, measure)
                .median
                .total_cmp(&self.summary(b, measure).median)
        })
    }
}

/// Three significant digits, or a whole number.
pub fn figure(value: f64) -> String {
    let decimals = match value {
        _ if value.fract() == 0.0 || value >= 100.0 => 0,
        10.0.. => 1,
        1.0.. => 2,
        _ => 3,
    };
    format!("{value:.decimals$}")
}
