//! Templates, and whether core can make objects from them.

use super::{
    Findings, Input, Kind, cel,
    crd::{Contract, Role},
    fields::{optional, required},
    schema::{Field, Mismatch, Shape},
};
use crate::{report::Verdict, rules::offline::*};

const STRINGS: Shape = Shape::Map(&Shape::String);

pub fn check_exists(kind: &Kind, input: &Input, out: &mut Findings) {
    let rule = match kind.role {
        _ if kind.is_template() || kind.is_pool_machine() => return,
        Role::Pool if kind.contract == Contract::V1Beta1 => return,
        Role::Pool => TEMPLATE_FOR_POOL,
        Role::Machine => TEMPLATE_FOR_MACHINE,
        Role::Cluster => TEMPLATE_FOR_CLUSTER,
    };
    let name = format!("{}Template", kind.crd.kind());
    let (verdict, seen) = match input.sibling(kind, &name) {
        Some(_) => (Verdict::Pass, format!("there is a {name}")),
        None if input.manifests.len() == 1 => (
            Verdict::Skip,
            "one CRD was given alone; lint all of them".to_owned(),
        ),
        None => (Verdict::Fail, format!("there is no {name}")),
    };
    out.add(rule, verdict, kind.manifest, "/spec/names/kind", seen);
}

pub fn check(kind: &Kind, input: &Input, out: &mut Findings) {
    let Kind {
        manifest: at, crd, ..
    } = *kind;
    required(
        TEMPLATE_SHAPE,
        kind,
        "spec.template.spec",
        Shape::Object(&[], &[]),
        out,
    );
    let metadata = Shape::Object(&[("labels", STRINGS), ("annotations", STRINGS)], &[]);
    optional(
        TEMPLATE_METADATA,
        kind,
        "spec.template.metadata",
        metadata,
        out,
    );

    if kind.role == Role::Machine {
        cel::check_machine_template(kind, out);
        optional(
            TEMPLATE_CAPACITY_FIELD,
            kind,
            "status.capacity",
            Shape::Map(&Shape::Quantity),
            out,
        );
        let node = Shape::Object(
            &[],
            &[
                ("architecture", Shape::String),
                ("operatingSystem", Shape::String),
            ],
        );
        optional(TEMPLATE_CAPACITY_FIELD, kind, "status.nodeInfo", node, out);
    }

    let name = crd.kind().strip_suffix("Template").unwrap_or_default();
    let Some(target) = input.sibling(kind, name) else {
        let (verdict, seen) = match input.manifests.len() {
            1 => (
                Verdict::Skip,
                "one CRD was given alone; lint all of them".to_owned(),
            ),
            _ => (Verdict::Fail, format!("there is no {name}")),
        };
        return out.add(TEMPLATE_VERSION, verdict, at, "/spec/names/kind", seen);
    };
    let (version, served) = (crd.version_name(), target.crd.serves(crd.version_name()));
    let seen = format!(
        "{name} is {} at {version}",
        if served { "served" } else { "not served" }
    );
    out.check(TEMPLATE_VERSION, served, at, "/spec/versions", seen);

    // A target with no schema is for `crd-installable` to report.
    let from = crd.field("spec.template.spec");
    if let Some(index) = target
        .crd
        .versions()
        .iter()
        .position(|v| v["name"] == version && v["schema"].is_object())
        .filter(|_| from.declared())
    {
        let fits = fits(&from, &Field::root(target.crd.0, index).at("spec"), name);
        out.judge(
            TEMPLATE_FIELDS,
            at,
            fits,
            format!("its spec fits that of {name}"),
        );
    }
}

fn fits(from: &Field, to: &Field, target: &str) -> Result<(), Mismatch> {
    if let Some(lost) = from.names().find(|name| !to.child(name).kept()) {
        return Err(from
            .child(lost)
            .mismatch(format!("has no counterpart in {target}")));
    }
    // providerID has a rule of its own.
    let unfilled = |name: &&str| {
        *name != "providerID"
            && !from.child(name).kept()
            && to.child(name).schema["default"].is_null()
    };
    match to.required().find(unfilled) {
        Some(name) => Err(from.mismatch(format!("lacks {name}, which {target} requires"))),
        None => Ok(()),
    }
}
