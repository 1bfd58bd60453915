//! Checks a provider's files, offline.

mod cel;
pub mod crd;
mod definition;
mod fields;
mod install;
mod migration;
mod objects;
mod release;
mod schema;
mod sources;
mod templates;
mod workload;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use capi_testbed::manifest::Manifest;

use crate::{
    report::{Facts, Finding, Verdict},
    rules::{Rule, offline::CLUSTER_TEMPLATE_VALID},
};
use crd::{Contract, Crd, Index, Role};
pub use fields::ADDRESS_TYPES;
use schema::Mismatch;
pub use sources::{Sources, read, read_text};

/// The groups that hold only Cluster API's own kinds.
pub const CORE_GROUPS: [&str; 3] = [
    "cluster.x-k8s.io",
    "ipam.cluster.x-k8s.io",
    "addons.cluster.x-k8s.io",
];

/// The contracts that core is taken to know.
#[derive(Clone, Copy, PartialEq)]
pub enum Contracts {
    Both,
    OnlyV1Beta2,
}

pub fn lint(sources: &Sources, contracts: Contracts) -> Result<Facts> {
    let input = Input::new(sources, contracts);
    let mut out = Findings::default();
    for kind in &input.kinds {
        definition::check(kind, &input, &mut out);
        // With no schema, which `crd-installable` reports, every field would be missing.
        if kind.crd.field("").declared() {
            if kind.is_template() {
                templates::check(kind, &input, &mut out)
            } else {
                fields::check(kind, &mut out)
            }
        }
        templates::check_exists(kind, &input, &mut out);
    }
    release::check(&input, &mut out);
    for error in &sources.broken {
        let place = format!("{}:{}", error.file, error.line.unwrap_or(1));
        out.0.push(Finding::new(
            CLUSTER_TEMPLATE_VALID,
            Verdict::Fail,
            place,
            &error.cause,
        ));
    }
    if contracts == Contracts::OnlyV1Beta2 {
        migration::check(&input, &mut out);
    }
    if out.0.is_empty() || (input.kinds.is_empty() && sources.needs_crds) {
        bail!(
            "nothing to check: none of the {} objects is the CRD of an InfraMachine, InfraCluster, InfraMachinePool or \
             their templates; give a provider's components file, or its folder of CRDs",
            sources.manifests.len()
        );
    }
    let mut notes = notes(&input);
    notes.extend(
        sources
            .left_out
            .iter()
            .map(|why| format!("Left out: {why}.")),
    );
    match contracts {
        Contracts::Both if migration::is_needed(&input) => notes.push(migration::WARNING.to_owned()),
        Contracts::Both => {}
        Contracts::OnlyV1Beta2 => notes.push(
            "Judged as if v1beta2 were the only contract, as it is to be from Cluster API v1.16, in April 2027.".to_owned(),
        ),
    }
    Ok(Facts {
        findings: out.0,
        notes,
        ..Facts::default()
    })
}

fn notes(input: &Input) -> Vec<String> {
    let describe = |kind: &Kind| match kind.crd.claim() {
        _ if kind.is_template() => kind.crd.kind().to_owned(),
        Some((contract, _)) => format!(
            "{} ({}, contract {contract})",
            kind.crd.kind(),
            kind.crd.version_name()
        ),
        None => format!(
            "{} ({}, taken as contract {})",
            kind.crd.kind(),
            kind.crd.version_name(),
            kind.crd.contract()
        ),
    };
    let others = input
        .index
        .keys()
        .filter(|key| !input.by_name.contains_key(key))
        .map(|(_, kind)| *kind);
    let lists: [(_, BTreeSet<_>); 2] = [
        ("Checked", input.kinds.iter().map(describe).collect()),
        ("Left alone", others.map(str::to_owned).collect()),
    ];
    let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
    lists
        .map(|(title, names)| format!("{title}: {}.", Vec::from_iter(names).join(", ")))
        .collect()
}

/// A CRD that plays a part in the contract.
struct Kind<'a> {
    manifest: &'a Manifest,
    crd: Crd<'a>,
    role: Role,
    /// The one that it is judged under.
    contract: Contract,
}

impl Kind<'_> {
    fn is_template(&self) -> bool {
        self.crd.kind().ends_with("Template")
    }

    /// A pool makes these itself, for instances that exist, and from no template.
    fn is_pool_machine(&self) -> bool {
        self.crd.kind().ends_with("PoolMachine")
    }
}

struct Input<'a> {
    manifests: &'a [Manifest],
    texts: &'a BTreeMap<String, String>,
    unbuilt: &'a BTreeSet<String>,
    contracts: Contracts,
    /// Every CRD.
    index: Index<'a>,
    kinds: Vec<Kind<'a>>,
    /// Places in `kinds`, by group and kind, and then by file.
    by_name: BTreeMap<(&'a str, &'a str), BTreeMap<&'a str, usize>>,
    /// The Deployments and ClusterRoles. With none, only CRDs were given, and what is absent may not be missing.
    release: Vec<&'a Manifest>,
}

impl<'a> Input<'a> {
    fn new(sources: &'a Sources, contracts: Contracts) -> Self {
        let manifests = &sources.manifests;
        let index = Crd::index_of(manifests);
        let uses = crd::uses(manifests);
        let kind = |manifest: &'a Manifest| {
            let crd = Crd::of(manifest)?;
            let contract = match contracts {
                Contracts::Both => crd.contract(),
                Contracts::OnlyV1Beta2 => Contract::V1Beta2,
            };
            Some(Kind {
                manifest,
                crd,
                role: crd.role(&index, &uses)?,
                contract,
            })
        };
        let kinds = Vec::from_iter(manifests.iter().filter_map(kind));
        let mut by_name = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (place, Kind { manifest, crd, .. }) in kinds.iter().enumerate() {
            by_name
                .entry((crd.group(), crd.kind()))
                .or_default()
                .insert(manifest.file.as_str(), place);
        }
        let release = manifests
            .iter()
            .filter(|manifest| ["Deployment", "ClusterRole"].contains(&manifest.kind()))
            .collect();
        Self {
            manifests,
            texts: &sources.texts,
            unbuilt: &sources.unbuilt,
            contracts,
            index,
            kinds,
            by_name,
            release,
        }
    }

    /// The kind called `name` in the group of `of`; from the same file, if several files have one.
    fn sibling(&self, of: &Kind, name: &str) -> Option<&Kind<'a>> {
        let files = self.by_name.get(&(of.crd.group(), name))?;
        files
            .get(of.manifest.file.as_str())
            .or(files.values().next())
            .map(|place| &self.kinds[*place])
    }
}

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    fn add(
        &mut self,
        rule: &'static Rule,
        verdict: Verdict,
        at: &Manifest,
        pointer: &str,
        seen: impl Into<String>,
    ) {
        let name = match at.kind() {
            "CustomResourceDefinition" => at.text("/spec/names/kind").to_owned(),
            kind => format!("{kind} {}", at.name()),
        };
        let subject = format!("{}:{} {}", at.file, at.line_of(pointer), name.trim());
        self.0
            .push(Finding::new(rule, verdict, subject.trim(), seen));
    }

    /// `seen` states a fact, so it serves for a pass and for a failure.
    fn check(
        &mut self,
        rule: &'static Rule,
        holds: bool,
        at: &Manifest,
        pointer: &str,
        seen: impl Into<String>,
    ) {
        self.add(
            rule,
            if holds { Verdict::Pass } else { Verdict::Fail },
            at,
            pointer,
            seen,
        );
    }

    fn judge(
        &mut self,
        rule: &'static Rule,
        at: &Manifest,
        result: Result<(), Mismatch>,
        passed: impl Into<String>,
    ) {
        match result {
            Ok(()) => self.add(rule, Verdict::Pass, at, "", passed),
            Err(Mismatch { pointer, seen }) => self.add(rule, Verdict::Fail, at, &pointer, seen),
        }
    }
}
