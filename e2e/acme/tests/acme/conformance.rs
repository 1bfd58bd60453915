//! Acme against the whole contract, by the command that a user would run.

use std::{path::Path, process::Command};

use capi_testbed::{Profile, build_binaries};
use serde_json::Value;

#[test]
fn acme_passes_every_rule_that_applies_and_skips_none() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"));
    let program = build_binaries(folder, Profile::Dev)
        .unwrap()
        .path("capi-conformance")
        .unwrap();
    let output = Command::new(program)
        .current_dir(folder)
        .args(["run", "--strict", "--output=json"])
        .output()
        .unwrap();
    let progress = String::from_utf8_lossy(&output.stderr);
    let report: Value =
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{progress}"));

    let results = report["results"].as_array().unwrap();
    let not_passed = Value::from_iter(
        results
            .iter()
            .filter(|result| result["verdict"] != "pass")
            .cloned(),
    );
    assert!(
        output.status.success() && not_passed[0].is_null(),
        "{progress}{not_passed:#}"
    );
    assert_eq!(report["remaining"], Value::Array(Vec::new()));
    let not_applicable = report["notApplicable"]
        .as_array()
        .unwrap()
        .iter()
        .map(|rule| rule["id"].as_str().unwrap());
    // `run` is given no cluster templates or ClusterClasses. Acme never asks a move to wait, and its cloud gives addresses.
    let expected = [
        "cluster-template-",
        "cluster-class-",
        "move-unblocks",
        "address-",
    ];
    let not_applicable =
        not_applicable.filter(|id| !expected.iter().any(|start| id.starts_with(start)));
    assert_eq!(Vec::from_iter(not_applicable), [""; 0]);
}
