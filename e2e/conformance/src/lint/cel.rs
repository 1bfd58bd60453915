//! CEL rules that compare an object with its old self, and so refuse writes.
//!
//! Rules are read, not run. One that is not understood is taken to allow what the contract needs.

use std::{collections::BTreeSet, sync::LazyLock};

use regex::Regex;

use super::{
    Findings, Kind,
    crd::Role,
    schema::{Field, Mismatch},
};
use crate::rules::{Rule, offline::*};

/// `self.a.b == oldSelf.a.b`, or the same with `has(…)`, once blanks are gone.
static COMPARISON: LazyLock<Regex> = LazyLock::new(|| {
    let side = r"(has\()?(self|oldSelf)((?:\.[A-Za-z0-9_]+)*)\)?";
    Regex::new(&format!(r"^\(?{side}=={side}\)?$")).expect("the pattern is valid")
});
static OLD_FIELD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"oldSelf((?:\.\??[A-Za-z0-9_]+)*)(\()?").expect("the pattern is valid")
});

/// A rule that mentions `oldSelf`, and the field that it is on.
struct Transition<'a> {
    on: Field<'a>,
    text: &'a str,
}

/// What one term of a rule keeps as it is.
struct Frozen {
    path: String,
    /// The term also fails when the field goes from absent to present.
    stays_absent: bool,
    /// The term is only about that.
    value_may_change: bool,
}

fn transitions<'a>(field: &Field<'a>, found: &mut Vec<Transition<'a>>) {
    let rules = field.schema["x-kubernetes-validations"]
        .as_array()
        .into_iter()
        .flatten();
    for text in rules
        .filter_map(|rule| rule["rule"].as_str())
        .filter(|text| text.contains("oldSelf"))
    {
        found.push(Transition {
            on: field.clone(),
            text,
        });
    }
    let children = field.names().map(|name| field.child(name));
    for child in children
        .chain([field.items(), field.values()])
        .filter(Field::declared)
    {
        transitions(&child, found);
    }
}

fn is_within(path: &str, ancestor: &str) -> bool {
    ancestor.is_empty()
        || path
            .strip_prefix(ancestor)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

impl Transition<'_> {
    fn all<'a>(kind: &Kind<'a>) -> Vec<Transition<'a>> {
        let mut found = Vec::new();
        transitions(&kind.crd.field(""), &mut found);
        found
    }

    /// The fields whose old values it reads.
    fn reads(&self) -> impl Iterator<Item = String> {
        OLD_FIELD.captures_iter(self.text).map(|found| {
            let below = found[1].replace('?', "");
            let is_call = found.get(2).is_some();
            let below = below
                .rsplit_once('.')
                .filter(|_| is_call)
                .map_or(&*below, |(field, _)| field);
            self.on.at(below).path
        })
    }

    fn frozen(&self) -> Vec<Frozen> {
        let text: String = self.text.split_whitespace().collect();
        if text.contains("||") || text.contains('?') {
            return Vec::new();
        }
        let read = |term| {
            let found = COMPARISON.captures(term)?;
            let is_presence = found.get(1).is_some();
            let mirrored = found[2] != found[5]
                && found[3] == found[6]
                && is_presence == found.get(4).is_some();
            mirrored.then(|| Frozen {
                path: self.on.at(&found[3]).path,
                // A rule on the field itself is not run while the field is absent. One on its parent is.
                stays_absent: !found[3].is_empty(),
                value_may_change: is_presence,
            })
        };
        text.split("&&").filter_map(read).collect()
    }

    fn mismatch(&self, effect: &str) -> Mismatch {
        let place = if self.on.path.is_empty() {
            "the object"
        } else {
            &self.on.path
        };
        Mismatch {
            pointer: format!("{}/x-kubernetes-validations", self.on.pointer),
            seen: format!("{place} has the rule `{}`, which {effect}", self.text),
        }
    }
}

/// The topology controller tries each change to a machine template in a dry run. It does so for no other template.
pub fn check_machine_template(kind: &Kind, out: &mut Findings) {
    const SPEC: &str = "spec.template.spec";
    let mut fields = BTreeSet::new();
    let mut first = None;
    for rule in Transition::all(kind) {
        // A template shares its type with the machine, but never holds a providerID.
        let matters = |path: &String| {
            (is_within(path, SPEC) || is_within(SPEC, path)) && !path.ends_with(".providerID")
        };
        for path in rule.reads().filter(matters) {
            first.get_or_insert_with(|| format!("{}/x-kubernetes-validations", rule.on.pointer));
            fields.insert(if path.is_empty() {
                "the object".to_owned()
            } else {
                path
            });
        }
    }
    let result = first.map_or(Ok(()), |pointer| {
        let seen = format!(
            "rules with `oldSelf` refuse changes to {}",
            Vec::from_iter(fields).join(", ")
        );
        Err(Mismatch { pointer, seen })
    });
    out.judge(
        TEMPLATE_CEL,
        kind.manifest,
        result,
        "no rule freezes a field of the spec",
    );
}

/// How a field that the contract needs is written.
#[derive(Clone, Copy, PartialEq)]
enum Written {
    Once,
    Often,
}

pub fn check_writes(kind: &Kind, out: &mut Findings) {
    let rules = Transition::all(kind);
    let mut check = |rule: &'static Rule, path: &str, written| {
        if kind.crd.field(path).declared() {
            let result = allows(&rules, &kind.crd.field(path), written);
            out.judge(
                rule,
                kind.manifest,
                result,
                format!("no rule refuses the write of {path}"),
            );
        }
    };
    match kind.role {
        Role::Machine if kind.is_pool_machine() => {}
        Role::Machine => check(FIELD_WRITABLE, "spec.providerID", Written::Once),
        Role::Pool => {
            check(FIELD_WRITABLE, "spec.providerIDList", Written::Often);
            check(FIELD_WRITABLE, "status.replicas", Written::Often);
        }
        // Where it is required, the user brings it.
        Role::Cluster
            if kind
                .crd
                .field("spec")
                .required()
                .any(|name| name == "controlPlaneEndpoint") => {}
        Role::Cluster => check(
            FIELD_ENDPOINT_WRITABLE,
            "spec.controlPlaneEndpoint",
            Written::Once,
        ),
    }
    check(FIELD_WRITABLE, kind.contract.provisioned(), Written::Once);
}

fn allows(rules: &[Transition], field: &Field, written: Written) -> Result<(), Mismatch> {
    // A default makes the first write a change.
    let changes = written == Written::Often || !field.schema["default"].is_null();
    for rule in rules {
        let refuses = |frozen: &Frozen| match frozen.path == field.path {
            true if changes => !frozen.value_may_change,
            true => frozen.stays_absent,
            // `initialization` may well be absent until it is written whole.
            false if frozen.path == "status.initialization" => frozen.stays_absent,
            false => is_within(&field.path, &frozen.path) && !frozen.value_may_change,
        };
        if rule.frozen().iter().any(refuses) {
            return Err(rule.mismatch(&format!("refuses the write of {}", field.path)));
        }
    }
    Ok(())
}
