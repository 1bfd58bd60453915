//! A CRD as core sees it: its part in the contract, and the version and contract that core would use.

use std::{collections::BTreeMap, fmt};

use capi_testbed::manifest::Manifest;
use kube::core::Version;
use serde_json::Value;

use super::schema::Field;

pub const LABEL_PREFIX: &str = "cluster.x-k8s.io/";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Contract {
    V1Beta1,
    V1Beta2,
}

impl Contract {
    /// The path of the flag by which an InfraMachine or InfraCluster says that it is done.
    pub fn provisioned(self) -> &'static str {
        match self {
            Self::V1Beta1 => "status.ready",
            Self::V1Beta2 => "status.initialization.provisioned",
        }
    }
}

impl fmt::Display for Contract {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::V1Beta1 {
            "v1beta1"
        } else {
            "v1beta2"
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Machine,
    Cluster,
    Pool,
}

/// By group and kind.
pub type Index<'a> = BTreeMap<(&'a str, &'a str), Crd<'a>>;

/// The parts that cluster templates and ClusterClasses give to kinds, by group and kind, with no `Template` at the end.
pub type Uses<'a> = BTreeMap<(&'a str, &'a str), Role>;

pub fn uses(manifests: &[Manifest]) -> Uses<'_> {
    let mut uses = Uses::new();
    for object in manifests {
        let spec = &object.value["spec"];
        let is_core = object.text("/apiVersion").starts_with(LABEL_PREFIX);
        let templated = &spec["template"]["spec"]["infrastructureRef"];
        let references = match object.kind() {
            "Cluster" if is_core => vec![(&spec["infrastructureRef"], Role::Cluster)],
            "Machine" if is_core => vec![(&spec["infrastructureRef"], Role::Machine)],
            "MachineDeployment" | "MachineSet" if is_core => vec![(templated, Role::Machine)],
            "MachinePool" if is_core => vec![(templated, Role::Pool)],
            "ClusterClass" if is_core => class_references(spec),
            _ => continue,
        };
        for (reference, role) in references {
            // v1beta1 names a version, and v1beta2 only a group.
            let api = reference["apiGroup"]
                .as_str()
                .or(reference["apiVersion"].as_str());
            if let (Some(group), Some(kind)) = (
                api.and_then(|api| api.split('/').next()),
                reference["kind"].as_str(),
            ) {
                uses.insert((group, kind.trim_end_matches("Template")), role);
            }
        }
    }
    uses
}

fn class_references(spec: &Value) -> Vec<(&Value, Role)> {
    let mut holders = vec![(spec, Role::Cluster)];
    for (list, role) in [
        ("machineDeployments", Role::Machine),
        ("machinePools", Role::Pool),
    ] {
        let classes = spec["workers"][list].as_array().into_iter().flatten();
        holders.extend(classes.map(|class| (class.get("template").unwrap_or(class), role)));
    }
    let references = holders.into_iter().map(|(holder, role)| {
        let infrastructure = &holder["infrastructure"];
        (
            infrastructure
                .get("templateRef")
                .unwrap_or(&infrastructure["ref"]),
            role,
        )
    });
    references.collect()
}

#[derive(Clone, Copy)]
pub struct Crd<'a>(pub &'a Value);

impl<'a> Crd<'a> {
    pub fn of(manifest: &'a Manifest) -> Option<Self> {
        // A CRD with no names is a kustomize patch.
        let defines = manifest.kind() == "CustomResourceDefinition"
            && manifest.value["spec"]["names"].is_object();
        defines.then_some(Self(&manifest.value))
    }

    pub fn index_of(manifests: &'a [Manifest]) -> Index<'a> {
        manifests
            .iter()
            .filter_map(Self::of)
            .map(|crd| ((crd.group(), crd.kind()), crd))
            .collect()
    }

    pub fn text(self, pointer: &str) -> &'a str {
        self.0
            .pointer(pointer)
            .and_then(Value::as_str)
            .unwrap_or_default()
    }

    pub fn kind(self) -> &'a str {
        self.text("/spec/names/kind")
    }

    pub fn group(self) -> &'a str {
        self.text("/spec/group")
    }

    pub fn versions(self) -> &'a [Value] {
        self.0["spec"]["versions"]
            .as_array()
            .map_or(&[], Vec::as_slice)
    }

    pub fn version(self, name: &str) -> Option<&'a Value> {
        self.versions()
            .iter()
            .find(|version| version["name"] == name)
    }

    pub fn serves(self, name: &str) -> bool {
        self.version(name)
            .is_some_and(|version| version["served"] == true)
    }

    /// Each label of the form `cluster.x-k8s.io/<contract>`, as the contract and the label's value.
    pub fn contract_labels(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.0["metadata"]["labels"]
            .as_object()
            .into_iter()
            .flatten()
            .filter_map(|(key, value)| {
                let contract = key
                    .strip_prefix(LABEL_PREFIX)
                    .filter(|contract| contract.starts_with("v1"))?;
                Some((contract, value.as_str().filter(|value| !value.is_empty())?))
            })
    }

    /// The label that core reads: v1beta2's wins.
    pub fn claim(self) -> Option<(Contract, &'a str)> {
        [Contract::V1Beta2, Contract::V1Beta1]
            .into_iter()
            .find_map(|contract| {
                self.contract_labels()
                    .find(|(name, _)| *name == contract.to_string())
                    .map(|(_, value)| (contract, value))
            })
    }

    /// The version that core asks for: the highest in the label, wherever it stands.
    pub fn claimed_version(self) -> Option<&'a str> {
        self.claim()?
            .1
            .split('_')
            .max_by_key(|name| Version::parse(name).priority())
    }

    /// The index of the version whose schema counts. Without a usable label, that is the stored one.
    pub fn index(self) -> Option<usize> {
        let versions = self.versions();
        let claimed = self
            .claimed_version()
            .and_then(|name| versions.iter().position(|version| version["name"] == name));
        claimed.or_else(|| {
            versions
                .iter()
                .position(|version| version["storage"] == true)
        })
    }

    pub fn version_name(self) -> &'a str {
        self.index()
            .and_then(|index| self.versions()[index]["name"].as_str())
            .unwrap_or_default()
    }

    /// The field at a dotted path of the version that counts.
    pub fn field(self, path: &str) -> Field<'a> {
        Field::root(self.0, self.index().unwrap_or_default()).at(path)
    }

    /// The contract that it claims or, with no label, the one that its fields suggest.
    pub fn contract(self) -> Contract {
        // Providers add `initialization` well before they move to v1beta2.
        let old = !self.field("status.initialization").declared()
            || self.field("status.failureDomains").schema["type"] == "object";
        match self.claim() {
            Some((contract, _)) => contract,
            None if old && self.field("status.ready").declared() => Contract::V1Beta1,
            None => Contract::V1Beta2,
        }
    }

    /// The name under which core looks the CRD up.
    pub fn computed_name(group: &str, kind: &str) -> String {
        let kind = kind.to_lowercase();
        let plural = match kind.strip_suffix('y') {
            Some(stem) if !stem.ends_with(['a', 'e', 'o', 'u']) => format!("{stem}ies"),
            _ if ["ss", "x", "ch", "sh"]
                .iter()
                .any(|end| kind.ends_with(end)) =>
            {
                kind + "es"
            }
            _ if kind.ends_with('s') => kind,
            _ => kind + "s",
        };
        format!("{plural}.{group}")
    }

    /// The part that this kind, or the kind that this template makes, plays among `all`.
    ///
    /// Nothing in a CRD states it, and providers put the contract label on all of theirs. So it goes by what refers
    /// to it, then by its fields, and last by its name, which needs a second sign wherever it could mislead:
    /// `VirtualMachine` is no InfraMachine.
    pub fn role(self, all: &Index<'a>, uses: &Uses) -> Option<Role> {
        let group = self.group();
        if let Some(role) = uses.get(&(group, self.kind().trim_end_matches("Template"))) {
            return Some(*role);
        }
        let infrastructure = group.split('.').any(|part| part.starts_with("infra"));
        if !infrastructure && (group == "cluster.x-k8s.io" || group.ends_with(".cluster.x-k8s.io"))
        {
            return None;
        }
        let sibling = |kind: &str| all.get(&(group, kind)).copied();
        let made = self.kind().strip_suffix("Template");
        if let Some(target) = made
            .filter(|kind| !kind.ends_with("Template"))
            .and_then(sibling)
        {
            return target.role(all, uses);
        }
        let has = |path| self.field(path).declared();
        let templated = sibling(&format!("{}Template", self.kind())).is_some();
        let labelled = self.contract_labels().next().is_some();
        let lists_members = has("spec.providerIDList") || has("spec.template.spec.providerIDList");
        if lists_members && (infrastructure || labelled) {
            return Some(Role::Pool);
        }
        let named = [
            ("Machine", Role::Machine),
            ("Cluster", Role::Cluster),
            ("MachinePool", Role::Pool),
        ];
        let Some((suffix, role)) = named
            .into_iter()
            .find(|(suffix, _)| made.unwrap_or(self.kind()).ends_with(suffix))
        else {
            // A control plane has an endpoint and a template too, and differs by the version that it must have.
            let role = if has("spec.providerID") {
                Role::Machine
            } else if has("spec.controlPlaneEndpoint")
                && !has("spec.version")
                && !self.kind().ends_with("ControlPlane")
            {
                Role::Cluster
            } else {
                return None;
            };
            return (infrastructure && templated).then_some(role);
        };
        let telling = [
            "spec.providerID",
            "spec.providerIDList",
            "spec.controlPlaneEndpoint",
            "status.initialization",
        ];
        let telling = telling.into_iter().any(has) || has("spec.template.spec.providerID");
        let reports = has("status.ready") || has("status.initialization");
        let plays = match infrastructure {
            true => {
                let mut others = all
                    .range((group, "")..)
                    .map(|(key, _)| key)
                    .take_while(|(other, _)| *other == group);
                telling
                    || templated
                    || made.is_some()
                    || !others.any(|(_, kind)| *kind != self.kind() && kind.ends_with(suffix))
            }
            false if labelled => telling || templated || has("spec.template.spec"),
            false => telling && reports,
        };
        plays.then_some(role)
    }
}
