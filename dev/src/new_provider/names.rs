//! A provider's name in each of its spellings.

use anyhow::{Result, bail, ensure};
use regex::{Captures, Regex};

pub const STANDARD_GROUP: &str = "infrastructure.cluster.x-k8s.io";

pub struct Names {
    name: String,
    group: String,
    ours: Regex,
}

impl Names {
    pub fn new(name: &str, group: &str) -> Result<Self> {
        // The longest kind must stay within 63 characters, and so must the names that are made from it.
        ensure!(
            name.len() <= 30 && Regex::new("^[a-z][a-z0-9]*(-[a-z0-9]+)*$")?.is_match(name),
            "{name:?} cannot name a provider: use up to 30 lower-case letters, digits and single dashes, \
             starting with a letter, such as my-cloud"
        );
        if let Some(reason) = objection(name) {
            bail!("{reason}: choose another name");
        }
        let label = "[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?";
        ensure!(
            group.len() <= 190 && Regex::new(&format!(r"^{label}(\.{label})+$"))?.is_match(group),
            "{group:?} cannot name an API group: use a lower-case domain of up to 190 characters, such as infra.example.com"
        );
        let is_under = |domain: &str| group == domain || group.ends_with(&format!(".{domain}"));
        ensure!(
            group == STANDARD_GROUP
                || !["k8s.io", "kubernetes.io", "cluster.x-k8s.io"]
                    .into_iter()
                    .any(is_under),
            "the group {group} belongs to Kubernetes or Cluster API: use a domain of your own, or leave out --group"
        );
        // The first that matches wins. The image and the Nodes' providerIDs are the fake cloud's, so they stay.
        let ours = r"acme-linux|acme://|infrastructure\.cluster\.x-k8s\.io|_acme|acme_|acme(machine|cluster)|acme|Acme|ACME";
        Ok(Self {
            name: name.into(),
            group: group.into(),
            ours: Regex::new(ours)?,
        })
    }

    /// In one pass, so that a new name which holds the old one is not replaced again.
    pub fn apply(&self, text: &str) -> String {
        let snake = self.name.replace('-', "_");
        let capital = |word: &str| word[..1].to_uppercase() + &word[1..];
        let replace = |found: &Captures| match &found[0] {
            STANDARD_GROUP => self.group.clone(),
            "_acme" | "acme_" => found[0].replace("acme", &snake),
            "acmemachine" | "acmecluster" => self.name.replace('-', "") + &found[1],
            "acme" => self.name.clone(),
            "Acme" => self.name.split('-').map(capital).collect(),
            "ACME" => snake.to_uppercase(),
            kept => kept.to_owned(),
        };
        self.ours.replace_all(text, replace).into_owned()
    }
}

/// Why a name of the right form would still make a provider that cannot be installed.
fn objection(name: &str) -> Option<String> {
    match name {
        "kube" | "capi" | "capi-kubeadm-bootstrap" | "capi-kubeadm-control-plane" => {
            Some(format!("the namespace {name}-system is taken"))
        }
        "cluster-api" => Some("clusterctl keeps cluster-api for its core provider".into()),
        "y" | "n" | "yes" | "no" | "on" | "off" | "true" | "false" | "null" => {
            Some(format!("YAML does not read {name} as text"))
        }
        _ => None,
    }
}
