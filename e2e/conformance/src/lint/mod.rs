//! Checks a provider's files, offline.

pub mod crd;
mod definition;
mod fields;
mod release;
mod schema;
mod templates;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use anyhow::{Result, bail};
use capi_testbed::manifest::{self, Manifest, Variables};

use crate::{
    report::{Facts, Finding, Verdict},
    rules::Rule,
};
use crd::{Crd, Index, Role};
pub use fields::ADDRESS_TYPES;
use schema::Mismatch;

/// Reads files, folders and `-`. What a file's variables would be set to makes no difference to any rule.
pub fn read(paths: &[PathBuf]) -> Result<Vec<Manifest>> {
    let (variables, mut manifests) = (Variables::lenient(), Vec::new());
    for path in paths {
        manifests.extend(match path.to_str() {
            Some("-") => manifest::read_from("stdin", std::io::stdin().lock(), &variables)?,
            _ => manifest::read(path, &variables)?,
        });
    }
    Ok(manifests)
}

pub fn lint(manifests: &[Manifest]) -> Result<Facts> {
    // A CRD with no names is a kustomize patch.
    let defines = |m: &&Manifest| {
        m.kind() == "CustomResourceDefinition" && m.value["spec"]["names"].is_object()
    };
    let crds = || {
        manifests
            .iter()
            .filter(defines)
            .map(|manifest| (manifest, Crd(&manifest.value)))
    };
    let index: Index = crds()
        .map(|(_, crd)| ((crd.group(), crd.kind()), crd))
        .collect();
    let kinds = crds().filter_map(|(manifest, crd)| {
        Some(Kind {
            manifest,
            crd,
            role: crd.role(&index)?,
        })
    });

    let (input, mut out) = (Input::new(manifests, kinds.collect()), Findings::default());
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
    if out.0.is_empty() {
        bail!(
            "nothing to check: none of the {} objects is the CRD of an InfraMachine, InfraCluster, InfraMachinePool or \
             their templates; give a provider's components file, or its folder of CRDs",
            manifests.len()
        );
    }
    Ok(Facts {
        findings: out.0,
        notes: notes(&input, &index),
        ..Facts::default()
    })
}

fn notes(input: &Input, index: &Index) -> Vec<String> {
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
    let others = index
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
    kinds: Vec<Kind<'a>>,
    /// Places in `kinds`, by group and kind, and then by file.
    by_name: BTreeMap<(&'a str, &'a str), BTreeMap<&'a str, usize>>,
    /// The Deployments and ClusterRoles. With none, only CRDs were given, and what is absent may not be missing.
    release: Vec<&'a Manifest>,
}

impl<'a> Input<'a> {
    fn new(manifests: &'a [Manifest], kinds: Vec<Kind<'a>>) -> Self {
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
