//! The files that are made from the source.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use capi_testbed::manifest;
use cluster_api_provider_acme::api::*;
use kube::CustomResourceExt;
use serde_json::{Value, json};

const NOTICE: &str = "# Written by `cargo dev generate`. Do not edit.\n";

/// A path from the repository's root, and the text that belongs there.
pub type File = (PathBuf, String);

/// `crds/`, and the components file.
pub fn manifests(root: &Path) -> Result<Vec<File>> {
    render(&read(root, "deploy/manager.yaml")?, crds())
}

/// The text of a file of the repository, however it was saved.
pub fn read(root: &Path, path: &str) -> Result<String> {
    let bytes = fs::read(root.join(path)).with_context(|| format!("cannot read {path}"))?;
    Ok(manifest::decode(path, &bytes)?)
}

pub fn render(manager: &str, crds: Vec<Value>) -> Result<Vec<File>> {
    let manager = manager
        .lines()
        .filter(|line| !line.trim_start().starts_with("# EDIT"));
    let manager = manager.skip_while(|line| line.starts_with('#'));
    let mut components = manager.fold(NOTICE.to_owned(), |text, line| text + line + "\n");
    let mut files = Vec::new();
    for mut crd in crds {
        forbid_null(&mut crd);
        let name = crd["metadata"]["name"]
            .as_str()
            .context("a CRD has no name")?;
        let yaml = serde_saphyr::to_string(&crd)?;
        // clusterctl reads `$` as the start of a variable only before `{` or another `$`.
        ensure!(
            !yaml.contains("${") && !yaml.contains("$$"),
            "{name} holds text that clusterctl would replace"
        );
        components += &format!("---\n{yaml}");
        files.push((
            format!("crds/{name}.yaml").into(),
            format!("{NOTICE}{yaml}"),
        ));
    }
    files.push(("deploy/infrastructure-components.yaml".into(), components));
    Ok(files)
}

/// Derived from the types, plus the rules that hold for an object but not for its template.
pub fn crds() -> Vec<Value> {
    let endpoint = rule(
        "!oldSelf.?controlPlaneEndpoint.?host.hasValue() || \
         (has(self.controlPlaneEndpoint) && self.controlPlaneEndpoint == oldSelf.controlPlaneEndpoint)",
        "controlPlaneEndpoint cannot change once it has a host: Cluster API would ignore the change",
    );
    let no_id = rule(
        "!has(self.template.spec.providerID)",
        "a template cannot have a providerID: it names one instance",
    );
    vec![
        crd::<AcmeCluster>(|_| vec![endpoint]),
        crd::<AcmeClusterTemplate>(|_| vec![]),
        crd::<AcmeMachine>(|fields| {
            fields
                .iter()
                .filter_map(|field| machine_rule(field))
                .collect()
        }),
        crd::<AcmeMachineTemplate>(|_| vec![no_id]),
    ]
}

/// Every field is immutable unless it is listed, so that a new field is safe by default.
fn machine_rule(field: &str) -> Option<Value> {
    let kept =
        format!("has(oldSelf.{field}) ? has(self.{field}) && self.{field} == oldSelf.{field}");
    match field {
        "providerID" => Some(rule(
            &format!("{kept} : true"),
            "providerID cannot change once set",
        )),
        _ if MUTABLE_MACHINE_FIELDS.contains(&field) => None,
        _ => Some(rule(
            &format!("{kept} : !has(self.{field})"),
            &format!("{field} cannot change: replace the machine"),
        )),
    }
}

fn rule(rule: &str, message: &str) -> Value {
    json!({"rule": rule, "message": message})
}

/// `rules` gets the names of the spec's fields.
fn crd<K: CustomResourceExt>(rules: impl FnOnce(Vec<String>) -> Vec<Value>) -> Value {
    let mut crd = json!(K::crd());
    // The contract label: Cluster API reads it to learn which fields to read, and at which version.
    crd["metadata"]["labels"] = json!({"cluster.x-k8s.io/provider": "infrastructure-acme", "cluster.x-k8s.io/v1beta2": K::api_resource().version});
    crd["spec"]["names"]["categories"] = json!(["cluster-api"]);

    let root = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    let spec = &mut root["properties"]["spec"];
    let rules = rules(
        spec["properties"]
            .as_object()
            .into_iter()
            .flat_map(|fields| fields.keys().cloned())
            .collect(),
    );
    if !rules.is_empty() {
        spec["x-kubernetes-validations"] = json!(rules);
    }
    // Tools drop empty objects, and an empty spec is a good one.
    if spec.get("required").is_none() {
        spec["default"] = json!({});
    }
    crd
}

/// Every `Option` is derived as nullable. Without that, the API server drops a null instead of storing it.
fn forbid_null(schema: &mut Value) {
    match schema {
        Value::Object(fields) => {
            fields.retain(|key, value| !(key == "nullable" && *value == true));
            fields.values_mut().for_each(forbid_null);
        }
        Value::Array(items) => items.iter_mut().for_each(forbid_null),
        _ => (),
    }
}

/// Writes the files that differ, and removes the CRDs that are no longer made. With `check`, fails instead.
pub fn write(root: &Path, files: &[File], check: bool) -> Result<()> {
    let current = |path: &Path| {
        fs::read_to_string(root.join(path))
            .map(|text| text.replace("\r\n", "\n"))
            .ok()
    };
    let changed: Vec<_> = files
        .iter()
        .filter(|(path, text)| current(path).as_ref() != Some(text))
        .collect();
    let crds = fs::read_dir(root.join("crds"))
        .into_iter()
        .flatten()
        .flatten();
    let crds = crds.map(|entry| Path::new("crds").join(entry.file_name()));
    let is_ours = |path: &PathBuf| current(path).is_some_and(|text| text.starts_with(NOTICE));
    let left_over: Vec<_> = crds
        .filter(|path| is_ours(path) && files.iter().all(|(made, _)| made != path))
        .collect();

    let names = changed
        .iter()
        .map(|(path, _)| path)
        .chain(&left_over)
        .map(|path| path.display().to_string());
    let names = names.collect::<Vec<_>>().join(", ");
    ensure!(
        !check || names.is_empty(),
        "out of date: {names}; run `cargo dev generate`"
    );
    for (path, text) in changed {
        let path = root.join(path);
        fs::create_dir_all(path.parent().unwrap_or(root))?;
        fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
    }
    left_over
        .iter()
        .try_for_each(|path| fs::remove_file(root.join(path)))?;
    if !names.is_empty() {
        println!("updated {names}");
    }
    Ok(())
}
