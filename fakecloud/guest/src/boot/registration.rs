//! Reads `nodeRegistration`, with the kubelet's arguments that shape its Node.

use serde_json::{Map, Value, json};

use super::{arguments, items};
use crate::Instance;
use crate::cluster::CONTROL_PLANE_ROLE;

const DEFAULT_MAX_PODS: u32 = 110;

/// How the kubelet registers its Node.
pub struct Registration {
    pub name: String,
    pub provider_id: String,
    pub labels: Map<String, Value>,
    pub taints: Vec<Value>,
    pub max_pods: u32,
    /// The names of the kubelet's other arguments.
    pub ignored: Vec<String>,
}

impl Registration {
    pub fn read(node: &Value, instance: &Instance, control_plane: bool) -> Result<Self, String> {
        let mut this = Self {
            name: name(node["name"].as_str(), instance)?,
            provider_id: instance.provider_id.clone(),
            labels: Map::new(),
            taints: match &node["taints"] {
                Value::Null if control_plane => {
                    vec![json!({"key": CONTROL_PLANE_ROLE, "effect": "NoSchedule"})]
                }
                taints => items(taints).map(listed_taint).collect::<Result<_, _>>()?,
            },
            max_pods: DEFAULT_MAX_PODS,
            ignored: Vec::new(),
        };
        let mut flag_taints = Vec::new();
        for (flag, value) in arguments(&node["kubeletExtraArgs"]) {
            let parts = value
                .split(',')
                .map(str::trim)
                .filter(|part| !part.is_empty());
            match flag {
                "node-labels" => this
                    .labels
                    .extend(parts.map(label).collect::<Result<Vec<_>, _>>()?),
                "register-with-taints" => flag_taints.extend(parts.map(written_taint)),
                "max-pods" => {
                    this.max_pods = value
                        .parse()
                        .or(Err("the kubelet's max-pods is not a whole number"))?;
                }
                // Not one that a command or an unknown Jinja variable would have filled in.
                "provider-id" if !value.is_empty() && !value.contains(['{', '$']) => {
                    this.provider_id = value.into()
                }
                // Nodes have what a cloud controller manager would give them.
                "cloud-provider" => {}
                other => this.ignored.push(other.into()),
            }
        }
        // kubeadm gives a worker its taints through this same flag, and patches a control-plane Node afterwards.
        if !flag_taints.is_empty() && !control_plane {
            this.taints.clear();
        }
        for taint in flag_taints {
            let taint = taint?;
            this.taints
                .retain(|other| other["key"] != taint["key"] || other["effect"] != taint["effect"]);
            this.taints.push(taint);
        }
        Ok(this)
    }
}

fn name(given: Option<&str>, instance: &Instance) -> Result<String, String> {
    let name = given
        .filter(|name| !name.is_empty())
        .unwrap_or(&instance.hostname);
    let valid = |part: &str| {
        let ends = part.starts_with(|c| c != '-') && part.ends_with(|c| c != '-');
        ends && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    if name.len() > 253 || !name.split('.').all(valid) {
        return Err(format!(
            "the Node's name, from nodeRegistration.name or the host name, is not a DNS name: {name}"
        ));
    }
    Ok(name.to_ascii_lowercase())
}

/// `KEY=VALUE`. A kubelet does not start with a label that would let its Node claim a role.
fn label(text: &str) -> Result<(String, Value), String> {
    const ALLOWED: [&str; 4] = [
        "node.kubernetes.io",
        "kubelet.kubernetes.io",
        "beta.kubernetes.io",
        "topology.kubernetes.io",
    ];
    let (key, value) = text
        .split_once('=')
        .ok_or("the kubelet's node-labels must be KEY=VALUE pairs")?;
    let key = key.trim();
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    let is_within = |parent: &&str| domain == *parent || domain.ends_with(&format!(".{parent}"));
    let is_standard = matches!(
        key,
        "kubernetes.io/hostname" | "kubernetes.io/arch" | "kubernetes.io/os"
    );
    if ["kubernetes.io", "k8s.io"].iter().any(is_within)
        && !ALLOWED.iter().any(is_within)
        && !is_standard
    {
        return Err(format!(
            "the kubelet may not give its own Node the label {key}; take it out of node-labels"
        ));
    }
    Ok((key.into(), value.trim().into()))
}

fn listed_taint(given: &Value) -> Result<Value, String> {
    let [key, effect] = ["key", "effect"].map(|field| given[field].as_str().unwrap_or_default());
    taint(key, given["value"].as_str(), effect)
}

/// `KEY=VALUE:EFFECT` or `KEY:EFFECT`.
fn written_taint(text: &str) -> Result<Value, String> {
    let (pair, effect) = text.split_once(':').unwrap_or((text, ""));
    match pair.split_once('=') {
        Some((key, value)) => taint(key, Some(value), effect),
        None => taint(pair, None, effect),
    }
}

fn taint(key: &str, value: Option<&str>, effect: &str) -> Result<Value, String> {
    if key.is_empty() || !matches!(effect, "NoSchedule" | "PreferNoSchedule" | "NoExecute") {
        return Err(
            "a taint needs a key and an effect, which is NoSchedule, PreferNoSchedule or NoExecute"
                .into(),
        );
    }
    let mut taint = json!({"key": key, "effect": effect});
    if let Some(value) = value.filter(|value| !value.is_empty()) {
        taint["value"] = value.into();
    }
    Ok(taint)
}
