//! `--feature-gates`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};

/// Cluster API's gates. Tools give the same list to every manager, so all of them are accepted,
/// though most mean nothing to an infrastructure provider.
const KNOWN: &[&str] = &[
    "AllAlpha",
    "AllBeta",
    "ClusterResourceSet",
    "ClusterTopology",
    "InPlaceUpdates",
    "KubeadmBootstrapFormatIgnition",
    "MachinePool",
    "MachineSetPreflightChecks",
    "MachineTaintPropagation",
    "MachineWaitForVolumeDetachConsiderVolumeAttachments",
    "PriorityQueue",
    "ReconcilerRateLimiting",
    "RuntimeSDK",
];

#[derive(Debug, Default)]
pub struct Gates(BTreeMap<String, bool>);

impl Gates {
    /// The flag may be given more than once, and the last word on a gate counts.
    pub fn parse(values: &[String]) -> Result<Self> {
        let mut gates = Self::default();
        let settings = values
            .iter()
            .flat_map(|value| value.split(','))
            .map(str::trim);
        for setting in settings.filter(|setting| !setting.is_empty()) {
            let (name, value) = setting.split_once('=').with_context(|| {
                format!("--feature-gates gives {setting:?} no value; write {setting}=true")
            })?;
            let name = name.trim();
            ensure!(
                KNOWN.contains(&name),
                "--feature-gates has no gate {name:?}; use one of {}",
                KNOWN.join(", ")
            );
            // The spellings that Go takes.
            let is_on = match value.trim() {
                "1" | "t" | "T" | "true" | "TRUE" | "True" => true,
                "0" | "f" | "F" | "false" | "FALSE" | "False" => false,
                other => bail!("--feature-gates sets {name} to {other:?}; use true or false"),
            };
            gates.0.insert(name.into(), is_on);
        }
        Ok(gates)
    }

    pub fn get(&self, name: &str) -> Option<bool> {
        self.0.get(name).copied()
    }
}
