//! clusterctl's conventions: the components file, `metadata.yaml` and cluster templates.

use std::{collections::BTreeSet, path::Path};

use capi_testbed::manifest::Manifest;
use serde_json::Value;

use super::{Findings, Input};
use crate::{report::Verdict, rules::offline::*};

const METADATA_VERSION: &str = "clusterctl.cluster.x-k8s.io/v1alpha3";
const NAMESPACE: &str = "/metadata/namespace";

pub fn check(input: &Input, out: &mut Findings) {
    for file in input.manifests.chunk_by(|a, b| a.file == b.file) {
        let name = Path::new(&file[0].file)
            .file_name()
            .unwrap_or_default()
            .to_string_lossy();
        let defines = input
            .kinds
            .iter()
            .any(|kind| kind.manifest.file == file[0].file);
        if defines
            && (name.contains("components")
                || file.iter().any(|object| object.kind() == "Deployment"))
        {
            components(file, out);
        } else if name.starts_with("cluster-template") {
            cluster_template(file, out);
        }
        let is_metadata = |object: &&Manifest| {
            object.value.get("releaseSeries").is_some()
                || object.text("/apiVersion").starts_with("clusterctl.")
                    && object.kind() == "Metadata"
        };
        file.iter()
            .filter(|object| name == "metadata.yaml" || is_metadata(object))
            .for_each(|object| metadata(object, input, out));
    }
}

fn components(file: &[Manifest], out: &mut Findings) {
    let namespaces: Vec<_> = file
        .iter()
        .filter(|object| object.kind() == "Namespace")
        .collect();
    let last = namespaces.last().copied().unwrap_or(&file[0]);
    out.check(
        COMPONENTS_ONE_NAMESPACE,
        namespaces.len() <= 1,
        last,
        "",
        format!("Namespaces in the file: {}", namespaces.len()),
    );

    // Generators leave a namespace on cluster-wide objects, where it means nothing.
    let global = |kind: &str| {
        kind.starts_with("Cluster")
            || kind.contains("Admission")
            || kind.ends_with("WebhookConfiguration")
    };
    let placed = file.iter().filter(|o| {
        !o.text(NAMESPACE).is_empty() && !global(o.kind()) && o.kind() != "CustomResourceDefinition"
    });
    let deployment = file.iter().find(|object| object.kind() == "Deployment");
    let target = namespaces
        .first()
        .map(|namespace| namespace.name())
        .or(deployment.map(|d| d.text(NAMESPACE)));
    if let Some(target) = target.filter(|target| !target.is_empty()) {
        let strays = placed.filter(|object| object.text(NAMESPACE) != target);
        let describe =
            |object: &Manifest| format!("it is in {}, not {target}", object.text(NAMESPACE));
        each(
            COMPONENTS_TARGET_NAMESPACE,
            strays,
            NAMESPACE,
            describe,
            (last, format!("all are in {target}")),
            out,
        );
    }

    const CONTAINERS: &str = "/spec/template/spec/containers";
    let containers = |object: &Manifest| -> Vec<String> {
        let list = object
            .value
            .pointer(CONTAINERS)
            .and_then(Value::as_array)
            .into_iter()
            .flatten();
        list.filter_map(|container| container["name"].as_str())
            .map(str::to_owned)
            .collect()
    };
    let manager = file
        .iter()
        .find(|o| o.kind() == "Deployment" && containers(o).iter().any(|name| name == "manager"));
    match manager.or(deployment) {
        Some(at) => {
            let seen = format!("its containers are called {}", containers(at).join(", "));
            out.check(COMPONENTS_MANAGER, manager.is_some(), at, CONTAINERS, seen);
        }
        None => out.check(
            COMPONENTS_MANAGER,
            false,
            &file[0],
            "",
            "the file holds no Deployment",
        ),
    }

    let unlabelled = file.iter().filter(|o| {
        o.text("/metadata/labels/cluster.x-k8s.io~1provider")
            .is_empty()
    });
    let passed = (&file[0], format!("all {} objects have it", file.len()));
    each(
        COMPONENTS_PROVIDER_LABEL,
        unlabelled,
        "/metadata/labels",
        |_| "it has no such label".into(),
        passed,
        out,
    );
}

/// A failure for each culprit, or else one pass.
fn each<'a>(
    rule: &'static crate::rules::Rule,
    culprits: impl Iterator<Item = &'a Manifest>,
    pointer: &str,
    describe: impl Fn(&Manifest) -> String,
    (at, passed): (&Manifest, String),
    out: &mut Findings,
) {
    let before = out.0.len();
    culprits.for_each(|culprit| out.check(rule, false, culprit, pointer, describe(culprit)));
    if out.0.len() == before {
        out.check(rule, true, at, "", passed);
    }
}

fn cluster_template(file: &[Manifest], out: &mut Findings) {
    // A file with no Cluster is a kustomize patch. A ClusterClass may live in a namespace of its own.
    let Some(cluster) = file.iter().find(|object| object.kind() == "Cluster") else {
        return;
    };
    let fixed = |object: &&Manifest| {
        !object.text(NAMESPACE).is_empty() && !object.text(NAMESPACE).contains('$')
    };
    let names: BTreeSet<_> = file
        .iter()
        .filter(fixed)
        .map(|object| object.text(NAMESPACE))
        .collect();
    let (holds, at, seen) = match file.iter().find(|object| object.kind() == "Namespace") {
        Some(namespace) => (false, namespace, "the template creates it".to_owned()),
        None if names.len() > 1 => (
            false,
            cluster,
            format!("its objects are in {}", Vec::from_iter(names).join(", ")),
        ),
        None => (true, cluster, "its objects share a namespace".to_owned()),
    };
    out.check(CLUSTER_TEMPLATE_NAMESPACE, holds, at, "", seen);
}

fn metadata(at: &Manifest, input: &Input, out: &mut Findings) {
    let series = at.value["releaseSeries"]
        .as_array()
        .map_or(&[][..], Vec::as_slice);
    let number = |entry: &Value| Some((entry["major"].as_u64()?, entry["minor"].as_u64()?));
    let broken = series
        .iter()
        .position(|entry| number(entry).is_none() || !entry["contract"].is_string());
    let (holds, pointer, seen) = match broken {
        _ if at.text("/apiVersion") != METADATA_VERSION => (
            false,
            "/apiVersion".into(),
            format!("its apiVersion is {:?}", at.text("/apiVersion")),
        ),
        _ if at.kind() != "Metadata" => (
            false,
            "/kind".into(),
            format!("its kind is {:?}", at.kind()),
        ),
        Some(index) => (
            false,
            format!("/releaseSeries/{index}"),
            "this series lacks a whole major, minor or a contract".into(),
        ),
        None => (
            !series.is_empty(),
            "/releaseSeries".into(),
            format!("it has {} release series", series.len()),
        ),
    };
    out.check(METADATA_FORMAT, holds, at, &pointer, seen);

    let numbered = series
        .iter()
        .enumerate()
        .filter_map(|(index, entry)| Some((number(entry)?, index, entry["contract"].as_str()?)));
    let Some(((major, minor), index, contract)) = numbered.max() else {
        return;
    };
    let mut labelled = input
        .kinds
        .iter()
        .filter(|kind| kind.crd.claim().is_some())
        .peekable();
    let claims = format!("series {major}.{minor} names contract {contract}");
    let (verdict, seen) = if !["v1beta1", "v1beta2"].contains(&contract) {
        (
            Verdict::Fail,
            format!("{claims}, which clusterctl does not install"),
        )
    } else if labelled.peek().is_none() {
        (
            Verdict::Skip,
            "no CRD with a contract label was given; lint the components file too".to_owned(),
        )
    } else if let Some(kind) =
        labelled.find(|kind| kind.crd.contract_labels().all(|(name, _)| name != contract))
    {
        (
            Verdict::Fail,
            format!(
                "{claims}, but {} claims {}",
                kind.crd.kind(),
                kind.crd.contract()
            ),
        )
    } else {
        (Verdict::Pass, claims)
    };
    out.add(
        METADATA_CONTRACT,
        verdict,
        at,
        &format!("/releaseSeries/{index}"),
        seen,
    );
}
