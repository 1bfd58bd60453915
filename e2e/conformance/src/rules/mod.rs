//! The catalogue. An id never changes its meaning: people waive and select rules by id.

/// Declares rules as constants, and `ALL` as their list.
macro_rules! rules {
    ($stage:ident: $($name:ident $id:literal $level:ident $source:expr, $checks:literal $fix:literal;)*) => {
        $(pub const $name: &super::Rule = &super::Rule {
            id: $id,
            level: super::Level::$level,
            stage: super::Stage::$stage,
            source: $source,
            checks: $checks,
            fix: $fix,
        };)*
        pub(super) const ALL: &[&super::Rule] = &[$($name),*];
    };
}

pub mod addresses;
pub mod contract;
pub mod docs;
pub mod migration;
pub mod offline;
pub mod pools;
pub mod robust;

use std::fmt;

use anyhow::{Result, bail};
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Level {
    Must,
    Should,
    Robust,
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Must => "MUST",
            Self::Should => "SHOULD",
            Self::Robust => "ROBUST",
        })
    }
}

/// The first command that checks a rule: `run` lints too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    Lint,
    Run,
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Self::Lint { "lint" } else { "run" })
    }
}

/// Where a rule comes from: a heading of one of the contract's pages, core's code, or a kind of fault seen in real providers.
#[derive(Clone, Copy, Debug)]
pub enum Source {
    Machine(&'static str),
    Cluster(&'static str),
    Pool(&'static str),
    Clusterctl(&'static str),
    Ipam(&'static str),
    /// A file of Cluster API v1.14.0, for what its pages do not say.
    Code(&'static str),
    /// The plan for the end of v1beta1.
    Versions,
    Fault(&'static str),
}

impl Source {
    fn page(self) -> Option<(&'static str, &'static str, &'static str)> {
        match self {
            Self::Machine(heading) => Some(("InfraMachine", "infra-machine", heading)),
            Self::Cluster(heading) => Some(("InfraCluster", "infra-cluster", heading)),
            Self::Pool(heading) => Some(("InfraMachinePool", "infra-machinepool", heading)),
            Self::Clusterctl(heading) => Some(("clusterctl", "clusterctl", heading)),
            Self::Ipam(heading) => Some(("IPAM", "ipam", heading)),
            Self::Code(_) | Self::Versions | Self::Fault(_) => None,
        }
    }

    pub fn url(self) -> Option<String> {
        let (_, page, heading) = match self {
            Self::Code(path) => {
                return Some(format!(
                    "https://github.com/kubernetes-sigs/cluster-api/blob/v1.14.0/{path}"
                ));
            }
            Self::Versions => {
                return Some("https://cluster-api.sigs.k8s.io/reference/versions".to_owned());
            }
            _ => self.page()?,
        };
        let anchor = heading
            .to_lowercase()
            .replace([':', ',', '&'], "")
            .replace(' ', "-");
        Some(format!(
            "https://cluster-api.sigs.k8s.io/developer/providers/contracts/{page}#{anchor}"
        ))
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self, self.page()) {
            (_, Some((title, _, heading))) => write!(f, "{title} contract, \"{heading}\""),
            (Self::Fault(kind), _) => write!(f, "Known fault: {kind}"),
            (Self::Code(path), _) => write!(f, "Cluster API's {path}"),
            (Self::Versions, _) => f.write_str("Cluster API's version support"),
            _ => Ok(()),
        }
    }
}

#[derive(Debug)]
pub struct Rule {
    pub id: &'static str,
    pub level: Level,
    pub stage: Stage,
    pub source: Source,
    /// What is expected, as Markdown.
    pub checks: &'static str,
    pub fix: &'static str,
}

impl Rule {
    /// Whether only `lint --contract v1beta2` checks it.
    pub fn is_for_migration(&self) -> bool {
        migration::ALL.contains(&self)
    }

    /// Whether it applies only if the config gives a sample pool.
    pub fn is_for_pools(&self) -> bool {
        pools::ALL.contains(&self)
    }
}

impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

pub fn all() -> impl Iterator<Item = &'static Rule> {
    [
        offline::ALL,
        migration::ALL,
        contract::ALL,
        addresses::ALL,
        robust::ALL,
        pools::ALL,
    ]
    .into_iter()
    .flatten()
    .copied()
}

/// The rule with exactly this id.
pub fn find(id: &str) -> Result<&'static Rule> {
    all()
        .find(|rule| rule.id == id)
        .map_or_else(|| unknown(id), Ok)
}

/// The rules that an id, an id with `*`s, or a level names. Naming none is an error: a typo must not pass.
pub fn matching(pattern: &str) -> Result<Vec<&'static Rule>> {
    let pattern = pattern.trim().to_lowercase();
    let glob = regex::Regex::new(&format!(
        "^{}$",
        regex::escape(&pattern).replace(r"\*", ".*")
    ))?;
    let found: Vec<_> = all()
        .filter(|rule| {
            glob.is_match(rule.id) || rule.level.to_string().eq_ignore_ascii_case(&pattern)
        })
        .collect();
    if found.is_empty() {
        unknown(&pattern)
    } else {
        Ok(found)
    }
}

fn unknown<T>(id: &str) -> Result<T> {
    let nearest = all()
        .map(|rule| (strsim::jaro(rule.id, id), rule.id))
        .max_by(|a, b| a.0.total_cmp(&b.0));
    match nearest.filter(|(likeness, _)| *likeness > 0.8) {
        Some((_, near)) => bail!("no rule is called {id:?}; did you mean {near}?"),
        None => bail!("no rule is called {id:?}; `capi-conformance rules` lists them"),
    }
}

/// What `--only` and `--skip` leave.
#[derive(Clone, Default)]
pub struct Selection {
    only: Vec<&'static Rule>,
    skip: Vec<&'static Rule>,
}

impl Selection {
    pub fn new(only: &[String], skip: &[String]) -> Result<Self> {
        let resolve = |patterns: &[String]| {
            patterns
                .iter()
                .map(|p| matching(p))
                .collect::<Result<Vec<_>>>()
        };
        Ok(Self {
            only: resolve(only)?.concat(),
            skip: resolve(skip)?.concat(),
        })
    }

    /// Whether the rule belongs in the report. One that `--skip` names does, as skipped.
    pub fn reports(&self, rule: &Rule) -> bool {
        self.only.is_empty() || self.only.contains(&rule)
    }

    pub fn checks(&self, rule: &Rule) -> bool {
        self.reports(rule) && !self.skip.contains(&rule)
    }
}
