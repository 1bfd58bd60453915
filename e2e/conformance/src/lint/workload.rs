//! clusterctl's conventions for cluster templates and ClusterClass files.

use std::collections::BTreeSet;

use capi_testbed::manifest::Manifest;

use super::{Findings, Input, objects};
use crate::rules::offline::*;

const NAMESPACE: &str = "/metadata/namespace";

pub fn cluster_template(file: &[Manifest], input: &Input, out: &mut Findings) {
    // A file with no Cluster is a kustomize patch. A ClusterClass may live in a namespace of its own.
    let Some(cluster) = file.iter().find(|object| object.kind() == "Cluster") else {
        return;
    };
    let namespaces = file.iter().map(|object| object.text(NAMESPACE));
    let names =
        BTreeSet::from_iter(namespaces.filter(|name| !name.is_empty() && !name.contains('$')));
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
    objects::check(file, input, out);
}

/// `name` is the file's.
pub fn cluster_class(name: &str, file: &[Manifest], input: &Input, out: &mut Findings) {
    let classes = Vec::from_iter(file.iter().filter(|object| object.kind() == "ClusterClass"));
    let Some(first) = classes.first() else {
        return;
    };
    let wanted = |class: &Manifest| format!("clusterclass-{}.yaml", class.name());
    let holds = classes
        .iter()
        .any(|class| class.name().contains('$') || wanted(class) == name);
    out.check(
        CLUSTER_CLASS_NAME,
        holds,
        first,
        "/metadata/name",
        format!("clusterctl looks for it in {}", wanted(first)),
    );

    match file.iter().find(|object| object.kind() == "Namespace") {
        Some(namespace) => out.check(
            CLUSTER_CLASS_NAMESPACE,
            false,
            namespace,
            "",
            "the file creates it",
        ),
        None => out.check(
            CLUSTER_CLASS_NAMESPACE,
            true,
            first,
            "",
            "the file creates none",
        ),
    }
    if let Some(text) = input.texts.get(&first.file) {
        let has_variable = |line: &str| {
            !line.trim_start().starts_with('#') && line.replace("$$", "").contains("${")
        };
        let line = text.lines().position(has_variable);
        let seen = line.map_or("it has none".to_owned(), |index| {
            format!("line {} has one", index + 1)
        });
        out.check(CLUSTER_CLASS_VARIABLES, line.is_none(), first, "", seen);
    }
    objects::check(file, input, out);
}
