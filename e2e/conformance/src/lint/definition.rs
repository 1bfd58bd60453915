//! What every CRD of the contract needs: scope, names, labels, and access for core.

use serde_json::Value;

use super::{
    Contracts, Findings, Input, Kind,
    crd::{Contract, Crd, LABEL_PREFIX, Role},
    schema::Shape,
};
use crate::{
    report::Verdict,
    rules::{Rule, offline::*},
};

const LABELS: &str = "/metadata/labels";
const CORE_VERBS: [&str; 7] = [
    "create", "delete", "get", "list", "patch", "update", "watch",
];

/// One of Cluster API's managers, and the label of the ClusterRoles that its own takes in.
struct Manager {
    name: &'static str,
    label: &'static str,
}

const CORE: Manager = Manager {
    name: "core",
    label: "cluster.x-k8s.io/aggregate-to-manager",
};
const CONTROL_PLANE: Manager = Manager {
    name: "KubeadmControlPlane",
    label: "kubeadm.controlplane.cluster.x-k8s.io/aggregate-to-manager",
};

pub fn check(kind: &Kind, input: &Input, out: &mut Findings) {
    let Kind {
        manifest: at, crd, ..
    } = *kind;
    installable(kind, out);

    let scope = crd.text("/spec/scope");
    out.check(
        CRD_SCOPE,
        scope == "Namespaced",
        at,
        "/spec/scope",
        format!("the scope is {scope:?}"),
    );

    let wanted = Crd::computed_name(crd.group(), crd.kind());
    let from_plural = format!("{}.{}", crd.text("/spec/names/plural"), crd.group());
    if at.name() == wanted && from_plural != wanted {
        let seen = format!("its plural and group make {from_plural}; core looks for {wanted}");
        out.check(CRD_NAME, false, at, "/spec/names/plural", seen);
    } else {
        let seen = format!("it is called {}; core looks for {wanted}", at.name());
        out.check(CRD_NAME, at.name() == wanted, at, "/metadata/name", seen);
    }

    let (list, wanted) = (
        crd.text("/spec/names/listKind"),
        format!("{}List", crd.kind()),
    );
    let list = if list.is_empty() { &wanted } else { list };
    out.check(
        CRD_LIST_KIND,
        list == wanted,
        at,
        "/spec/names/listKind",
        format!("the list kind is {list}"),
    );

    const META: [(&str, Shape); 3] = [
        ("apiVersion", Shape::String),
        ("kind", Shape::String),
        ("metadata", Shape::Object(&[], &[])),
    ];
    let standard = META
        .into_iter()
        .try_for_each(|(name, shape)| crd.field(name).check_if_declared(shape));
    out.judge(CRD_OBJECT_META, at, standard, "they are standard");

    if let Some(index) = crd
        .index()
        .filter(|_| !kind.is_template() || crd.field("status.capacity").declared())
    {
        let has = crd.versions()[index]["subresources"]["status"].is_object();
        let seen = format!(
            "{} has {} status subresource",
            crd.version_name(),
            if has { "the" } else { "no" }
        );
        // A template's status can be written with the rest of it, and some providers do so.
        if has || !kind.is_template() {
            out.check(
                CRD_STATUS_SUBRESOURCE,
                has,
                at,
                &format!("/spec/versions/{index}/subresources"),
                seen,
            );
        }
    }
    labels(kind, input, out);
    // Core only reads and owns a cluster's template. It makes and deletes all the rest.
    let is_cluster_template = kind.role == Role::Cluster && kind.is_template();
    let verbs = if is_cluster_template {
        &CORE_VERBS[2..]
    } else {
        &CORE_VERBS
    };
    aggregated_role(CRD_CORE_RBAC, &CORE, verbs, kind, input, out);
    if kind.role == Role::Machine && !kind.is_pool_machine() {
        let verbs = if kind.is_template() {
            &["get", "patch"][..]
        } else {
            &CORE_VERBS
        };
        aggregated_role(
            CRD_CONTROL_PLANE_RBAC,
            &CONTROL_PLANE,
            verbs,
            kind,
            input,
            out,
        );
    }
}

fn installable(
    &Kind {
        manifest: at, crd, ..
    }: &Kind,
    out: &mut Findings,
) {
    let stored = crd
        .versions()
        .iter()
        .filter(|version| version["storage"] == true)
        .count();
    let schemaless = crd
        .versions()
        .iter()
        .position(|version| !version["schema"]["openAPIV3Schema"].is_object());
    let (holds, pointer, seen) = match (crd.text("/apiVersion"), schemaless) {
        ("apiextensions.k8s.io/v1", Some(index)) => (
            false,
            format!("/spec/versions/{index}"),
            format!("version {} has no schema", crd.versions()[index]["name"]),
        ),
        ("apiextensions.k8s.io/v1", None) => (
            stored == 1,
            "/spec/versions".into(),
            format!("storage versions: {stored}"),
        ),
        (other, _) => (
            false,
            "/apiVersion".into(),
            format!("its apiVersion is {other:?}"),
        ),
    };
    out.check(CRD_INSTALLABLE, holds, at, &pointer, seen);
}

fn labels(kind: &Kind, input: &Input, out: &mut Findings) {
    let Kind {
        manifest: at, crd, ..
    } = *kind;
    let Some((contract, value)) = crd.claim() else {
        if is_kustomize_base(kind, input) {
            let why = "controller-gen's output has no contract label until kustomize adds it; lint what `kustomize build` prints";
            for rule in [CRD_CONTRACT_LABEL, CRD_CONTRACT_VERSION] {
                out.add(rule, Verdict::Skip, at, LABELS, why);
            }
        } else {
            let older: Vec<_> = crd
                .contract_labels()
                .map(|(contract, _)| contract)
                .collect();
            let seen = match older.as_slice() {
                [] => "it has no contract label, or an empty one".to_owned(),
                _ => format!("it has labels only for {}", older.join(", ")),
            };
            out.check(CRD_CONTRACT_LABEL, false, at, LABELS, seen);
        }
        return;
    };
    let label = format!("{LABEL_PREFIX}{contract}: {value}");
    if contract == Contract::V1Beta1 && input.contracts == Contracts::OnlyV1Beta2 {
        let seen = format!(
            "it has only {label}; once the fields are right, add {LABEL_PREFIX}v1beta2 with the version that has them"
        );
        return out.check(CRD_CONTRACT_LABEL, false, at, LABELS, seen);
    }
    out.check(CRD_CONTRACT_LABEL, true, at, LABELS, &label);

    let highest = crd.claimed_version().unwrap_or_default();
    let (holds, seen) = match crd.version(highest) {
        None => (
            false,
            format!("{label} makes core ask for {highest}, which is not a version of the CRD"),
        ),
        Some(_) if !crd.serves(highest) => (
            false,
            format!("{label} makes core ask for {highest}, which is not served"),
        ),
        Some(_) => (true, format!("core uses {highest}")),
    };
    out.check(CRD_CONTRACT_VERSION, holds, at, LABELS, seen);
    let last = value.rsplit('_').next() == Some(highest);
    out.check(
        CRD_CONTRACT_ORDER,
        last,
        at,
        LABELS,
        format!("of {value}, core takes {highest}"),
    );

    let named = crd
        .contract_labels()
        .flat_map(|(label, value)| value.split('_').map(move |name| (label, name)));
    let stale = named.filter(|(_, name)| *name != highest && crd.version(name).is_none());
    let stale: Vec<_> = stale
        .map(|(label, name)| format!("{LABEL_PREFIX}{label} names {name:?}"))
        .collect();
    let seen = if stale.is_empty() {
        "none is stale".into()
    } else {
        format!("the CRD has no such version: {}", stale.join("; "))
    };
    out.check(CRD_STALE_LABELS, stale.is_empty(), at, LABELS, seen);
}

/// One of kustomize's sources, or a file as controller-gen wrote it: one CRD, with its annotation and no contract label.
fn is_kustomize_base(kind: &Kind, input: &Input) -> bool {
    let generated = kind.manifest.value["metadata"]["annotations"]
        .get("controller-gen.kubebuilder.io/version")
        .is_some();
    let mut labels = kind.manifest.value["metadata"]["labels"]
        .as_object()
        .into_iter()
        .flatten();
    let alone = input
        .manifests
        .iter()
        .filter(|other| other.file == kind.manifest.file)
        .nth(1)
        .is_none();
    let is_source = input.unbuilt.contains(&kind.manifest.file) || (generated && alone);
    is_source && !labels.any(|(key, _)| key.starts_with(LABEL_PREFIX))
}

fn aggregated_role(
    rule: &'static Rule,
    manager: &Manager,
    verbs: &[&str],
    &Kind {
        manifest: at, crd, ..
    }: &Kind,
    input: &Input,
    out: &mut Findings,
) {
    if crd.group() == "infrastructure.cluster.x-k8s.io" {
        return out.add(
            rule,
            Verdict::Pass,
            at,
            "/spec/group",
            format!("{}'s own role covers the standard group", manager.name),
        );
    }
    if input.release.is_empty() {
        return out.add(
            rule,
            Verdict::Skip,
            at,
            "/spec/group",
            "no RBAC was given; lint the components file",
        );
    }
    let names = |list: &Value, name: &str| {
        list.as_array()
            .is_some_and(|list| list.iter().any(|v| v == name || v == "*"))
    };
    let roles = input.release.iter().filter(|role| {
        role.kind() == "ClusterRole" && role.value["metadata"]["labels"][manager.label] == "true"
    });
    let plural = crd.text("/spec/names/plural");
    let rules: Vec<_> = roles
        .flat_map(|role| role.value["rules"].as_array().into_iter().flatten())
        .filter(|rule| names(&rule["apiGroups"], crd.group()) && names(&rule["resources"], plural))
        .filter(|rule| rule["resourceNames"].as_array().is_none_or(Vec::is_empty))
        .collect();
    let lacking: Vec<_> = verbs
        .iter()
        .copied()
        .filter(|verb| !rules.iter().any(|rule| names(&rule["verbs"], verb)))
        .collect();
    let seen = match lacking.as_slice() {
        [] => format!("an aggregated role gives {} what it needs", manager.name),
        _ => format!(
            "no aggregated role lets {} {} {plural}.{}",
            manager.name,
            lacking.join(", "),
            crd.group()
        ),
    };
    out.check(rule, lacking.is_empty(), at, "/spec/group", seen);
}
