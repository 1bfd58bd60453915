//! clusterctl's conventions: the components file, `metadata.yaml` and cluster templates.

use capi_testbed::manifest::{self, Manifest};
use serde_json::Value;

use super::{Contracts, Findings, Input, install, sources::file_name, workload};
use crate::{
    report::{Finding, Verdict},
    rules::offline::*,
};

const METADATA_VERSION: &str = "clusterctl.cluster.x-k8s.io/v1alpha3";
const NAMESPACE: &str = "/metadata/namespace";

pub fn check(input: &Input, out: &mut Findings) {
    for file in input.manifests.chunk_by(|a, b| a.file == b.file) {
        let name = file_name(&file[0].file);
        let defines = input
            .kinds
            .iter()
            .any(|kind| kind.manifest.file == file[0].file);
        if defines
            && !input.unbuilt.contains(&file[0].file)
            && (name.contains("components")
                || file.iter().any(|object| object.kind() == "Deployment"))
        {
            components(file, out);
            install::check(file, out);
            variables(&file[0], input, out);
        } else if name.starts_with("cluster-template") {
            workload::cluster_template(file, input, out);
            variables(&file[0], input, out);
        } else if name.starts_with("clusterclass-") {
            workload::cluster_class(&name, file, input, out);
            variables(&file[0], input, out);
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

    let seen = namespaces
        .first()
        .map_or("the file holds none".to_owned(), |namespace| {
            format!("it is {}", namespace.name())
        });
    out.check(
        COMPONENTS_HAS_NAMESPACE,
        !namespaces.is_empty(),
        last,
        "",
        seen,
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
pub(super) fn each<'a>(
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

fn variables(first: &Manifest, input: &Input, out: &mut Findings) {
    if let Some(text) = input.texts.get(&first.file) {
        let (verdict, subject, seen) = match manifest::check_variables(&first.file, text) {
            Ok(()) => (
                Verdict::Pass,
                first.file.clone(),
                "clusterctl can fill them in".to_owned(),
            ),
            Err(error) => (
                Verdict::Fail,
                format!("{}:{}", error.file, error.line.unwrap_or(1)),
                error.cause,
            ),
        };
        out.0
            .push(Finding::new(VARIABLES_VALID, verdict, subject, seen));
    }
}

/// In clusterctl's local repositories, a release's folder is named after its version.
fn release_of(file: &str) -> Option<(u64, u64)> {
    let folder = std::path::Path::new(file).parent()?.file_name()?.to_str()?;
    let [major, minor, _] = folder.strip_prefix('v')?.splitn(3, '.').collect::<Vec<_>>()[..] else {
        return None;
    };
    Some((major.parse().ok()?, minor.parse().ok()?))
}

fn metadata(at: &Manifest, input: &Input, out: &mut Findings) {
    let series = at.value["releaseSeries"]
        .as_array()
        .map_or(&[][..], Vec::as_slice);
    // To clusterctl, a number that is left out is 0.
    let whole = |value: &Value| value.as_u64().or(value.is_null().then_some(0));
    let number = |entry: &Value| Some((whole(&entry["major"])?, whole(&entry["minor"])?));
    let broken = series.iter().position(|entry| {
        number(entry).is_none() || !(entry["contract"].is_string() || entry["contract"].is_null())
    });
    let (holds, pointer, seen) = match broken {
        _ if at.text("/apiVersion") != METADATA_VERSION => (
            false,
            "/apiVersion".into(),
            format!("its apiVersion is {:?}", at.text("/apiVersion")),
        ),
        _ if !["Metadata", ""].contains(&at.kind()) => (
            false,
            "/kind".into(),
            format!("its kind is {:?}", at.kind()),
        ),
        Some(index) => (
            false,
            format!("/releaseSeries/{index}"),
            "this series' major or minor is no whole number, or its contract is no text".into(),
        ),
        None => (
            !series.is_empty(),
            "/releaseSeries".into(),
            format!("it has {} release series", series.len()),
        ),
    };
    out.check(METADATA_FORMAT, holds, at, &pointer, seen);

    let numbered = series.iter().enumerate().filter_map(|(index, entry)| {
        Some((
            number(entry)?,
            index,
            entry["contract"].as_str().unwrap_or("none"),
        ))
    });
    let release = release_of(&at.file);
    let Some(((major, minor), index, contract)) = numbered
        .filter(|(number, ..)| release.is_none_or(|release| release == *number))
        .max()
    else {
        if let Some((major, minor)) = release {
            let seen = format!("its folder is for a release of {major}.{minor}, and no series is");
            out.check(METADATA_CONTRACT, false, at, "/releaseSeries", seen);
        }
        return;
    };
    let pointer = format!("/releaseSeries/{index}");
    let claims = format!("series {major}.{minor} names contract {contract}");
    let installs =
        contract == "v1beta2" || (contract == "v1beta1" && input.contracts == Contracts::Both);
    if !installs {
        let seen = format!(
            "{claims}, which clusterctl does not install; add a series with `contract: v1beta2`"
        );
        return out.check(METADATA_CONTRACT, false, at, &pointer, seen);
    }
    out.check(METADATA_CONTRACT, true, at, &pointer, &claims);

    let labelled = Vec::from_iter(input.kinds.iter().filter(|kind| kind.crd.claim().is_some()));
    let other = labelled
        .iter()
        .find(|kind| kind.crd.contract_labels().all(|(name, _)| name != contract));
    let (verdict, seen) = match other {
        Some(kind) => (
            Verdict::Fail,
            format!(
                "{claims}, but {} claims {}",
                kind.crd.kind(),
                kind.crd.contract()
            ),
        ),
        None if labelled.is_empty() => (
            Verdict::Skip,
            "no CRD with a contract label was given; lint the components file too".to_owned(),
        ),
        None => (Verdict::Pass, claims),
    };
    out.add(METADATA_MATCHES_CRDS, verdict, at, &pointer, seen);
}
