//! The end of the v1beta1 contract. The other rules find the rest, when they are told that v1beta2 is the only one.

use capi_testbed::manifest::Manifest;

use super::{CORE_GROUPS, Findings, Input, Kind, crd::Contract, release::each};
use crate::rules::migration::*;

pub const WARNING: &str = "Warning: these files depend on v1beta1, which Cluster API plans to drop in v1.16, in April 2027. \
    `capi-conformance lint --contract v1beta2` lists what will break, and the edit for each.";

pub fn check(input: &Input, out: &mut Findings) {
    for kind in input.kinds.iter().filter(|kind| !kind.is_template()) {
        failure_fields(kind, out);
        conditions(kind, out);
    }
    for file in input.manifests.chunk_by(|a, b| a.file == b.file) {
        if let Some(first) = file.iter().find(|object| is_core(object)) {
            let old = file.iter().filter(|object| is_old_core(object));
            let describe = |object: &Manifest| {
                let version = object.text("/apiVersion");
                format!(
                    "it is {version}; write it as {}",
                    version.replace("v1beta1", "v1beta2")
                )
            };
            let passed = (first, "none of core's objects is at v1beta1".to_owned());
            each(V1BETA2_CORE_API, old, "/apiVersion", describe, passed, out);
        }
    }
}

/// Whether anything stops working in v1.16.
pub fn is_needed(input: &Input) -> bool {
    input
        .kinds
        .iter()
        .any(|kind| !kind.is_template() && kind.crd.contract() == Contract::V1Beta1)
        || input.manifests.iter().any(is_old_core)
}

fn is_core(object: &Manifest) -> bool {
    let group = object
        .text("/apiVersion")
        .split('/')
        .next()
        .unwrap_or_default();
    CORE_GROUPS.contains(&group)
        || (group.ends_with(".cluster.x-k8s.io") && object.kind().starts_with("Kubeadm"))
}

fn is_old_core(object: &Manifest) -> bool {
    is_core(object) && object.text("/apiVersion").ends_with("/v1beta1")
}

fn failure_fields(kind: &Kind, out: &mut Findings) {
    let fields = ["status.failureReason", "status.failureMessage"].map(|path| kind.crd.field(path));
    let found = fields.iter().find(|field| field.declared());
    let result = match found {
        Some(field) if kind.crd.contract() == Contract::V1Beta1 => {
            Err(field.mismatch("will be ignored"))
        }
        _ => Ok(()),
    };
    out.judge(
        V1BETA2_FAILURE_FIELDS,
        kind.manifest,
        result,
        "it does not count on them",
    );
}

fn conditions(kind: &Kind, out: &mut Findings) {
    let list = kind.crd.field("status.conditions");
    let severity = list.items().at("severity");
    let interim = kind.crd.field("status.v1beta2.conditions");
    let result = if interim.declared() {
        Err(interim.mismatch("must become status.conditions"))
    } else if severity.declared() {
        Err(severity.mismatch("shows the old condition type"))
    } else if list.declared() {
        Ok(())
    } else {
        return;
    };
    out.judge(
        V1BETA2_CONDITIONS,
        kind.manifest,
        result,
        "its conditions are of the new type",
    );
}
