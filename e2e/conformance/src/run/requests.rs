//! What the manager asks of the API server, from the audit log.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{Read, Seek},
    path::Path,
};

use anyhow::Result;
use serde_json::Value;

use super::snapshot::text;

/// A manager may look once whether an optional kind is there. One that needs it goes on asking.
const INSISTENT: usize = 3;

/// Reads a file that grows.
pub struct Tail {
    file: File,
}

impl Tail {
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self {
            file: File::open(path)?,
        })
    }

    /// The whole lines that were added since the last call.
    pub fn lines(&mut self) -> String {
        let mut bytes = Vec::new();
        _ = self.file.read_to_end(&mut bytes);
        let whole = bytes
            .iter()
            .rposition(|byte| *byte == b'\n')
            .map_or(0, |at| at + 1);
        _ = self.file.seek_relative(whole as i64 - bytes.len() as i64);
        String::from_utf8_lossy(&bytes[..whole]).into_owned()
    }
}

pub struct Requests {
    audit: Tail,
    /// As the audit log writes it.
    user: String,
    pub count: usize,
    /// Cluster API's own resources that it asked for at v1beta1, each with its first request.
    pub deprecated: BTreeMap<String, String>,
    /// Lists and watches of resources that do not exist, in this life of the manager.
    not_found: BTreeMap<String, usize>,
}

impl Requests {
    pub fn follow(audit_log: &Path, namespace: &str, account: &str) -> Result<Self> {
        Ok(Self {
            audit: Tail::open(audit_log)?,
            user: format!(r#""username":"system:serviceaccount:{namespace}:{account}""#),
            count: 0,
            deprecated: BTreeMap::new(),
            not_found: BTreeMap::new(),
        })
    }

    pub fn catch_up(&mut self) {
        for line in self.audit.lines().lines() {
            if !line.contains(&self.user) {
                continue;
            }
            self.count += 1;
            if line.contains("/v1beta1") || line.contains(r#""code":404"#) {
                self.note(&serde_json::from_str(line).unwrap_or_default());
            }
        }
    }

    fn note(&mut self, event: &Value) {
        let target = &event["objectRef"];
        let resource = text(&target["resource"]);
        let group = text(&target["apiGroup"]);
        let version = text(&target["apiVersion"]);
        if version == "v1beta1" && is_core(group, resource) {
            let request = format!("{} {}", text(&event["verb"]), text(&event["requestURI"]));
            self.deprecated
                .entry(format!("{resource}.{group}"))
                .or_insert(request);
        }
        let collection = ["list", "watch"].contains(&text(&event["verb"]));
        if collection && event["responseStatus"]["code"] == 404 {
            *self
                .not_found
                .entry(format!("{resource} in {group}/{version}"))
                .or_default() += 1;
        }
    }

    pub fn begin_life(&mut self) {
        self.catch_up();
        self.not_found.clear();
    }

    /// What it keeps asking for in vain.
    pub fn unserved(&self) -> Option<String> {
        let insisted = self
            .not_found
            .iter()
            .find(|(_, times)| **times >= INSISTENT);
        insisted.map(|(what, _)| what.clone())
    }
}

/// Providers share the groups for bootstrap and control planes with kubeadm's kinds.
fn is_core(group: &str, resource: &str) -> bool {
    crate::lint::CORE_GROUPS.contains(&group) || resource.starts_with("kubeadm")
}
