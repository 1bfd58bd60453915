//! The fields that core reads, under the contract that each CRD claims.

use super::{
    Findings, Kind, cel,
    crd::{Contract, Role},
    schema::Shape::{self, Boolean, Integer, List, Map, Object},
};
use crate::rules::{Rule, offline::*};

pub const ADDRESS_TYPES: [&str; 5] = [
    "Hostname",
    "ExternalIP",
    "InternalIP",
    "ExternalDNS",
    "InternalDNS",
];

const TEXT: Shape = Shape::String;
const ADDRESSES: Shape = List(&Object(&[("type", TEXT), ("address", TEXT)], &[]));
const CONDITIONS: Shape = List(&Object(
    &[("type", TEXT), ("status", TEXT)],
    &[
        ("reason", TEXT),
        ("message", TEXT),
        ("lastTransitionTime", TEXT),
        ("observedGeneration", Integer),
    ],
));
const DOMAIN_DETAILS: &[(&str, Shape)] = &[("controlPlane", Boolean), ("attributes", Map(&TEXT))];

pub fn check(kind: &Kind, out: &mut Findings) {
    match kind.role {
        Role::Machine => machine(kind, out),
        Role::Cluster => cluster(kind, out),
        Role::Pool => {
            required(FIELD_POOL_READY, kind, "status.ready", Boolean, out);
            required(
                FIELD_POOL_PROVIDER_IDS,
                kind,
                "spec.providerIDList",
                List(&TEXT),
                out,
            );
            required(FIELD_POOL_REPLICAS, kind, "status.replicas", Integer, out);
            if kind.contract == Contract::V1Beta2 {
                required(
                    FIELD_POOL_PROVISIONED,
                    kind,
                    Contract::V1Beta2.provisioned(),
                    Boolean,
                    out,
                );
            }
        }
    }
    cel::check_writes(kind, out);
    let conditions = ["status.conditions", "status.v1beta2.conditions"];
    if kind.role != Role::Pool {
        let has = conditions.iter().any(|path| kind.crd.field(path).kept());
        let seen = if has {
            "it has conditions"
        } else {
            "status.conditions is not in the schema"
        };
        out.check(
            FIELD_CONDITIONS,
            has,
            kind.manifest,
            &kind.crd.field("status").pointer,
            seen,
        );
    }
    for path in conditions {
        optional(FIELD_CONDITIONS_SHAPE, kind, path, CONDITIONS, out);
    }
    for path in ["status.failureReason", "status.failureMessage"] {
        optional(FIELD_FAILURE, kind, path, TEXT, out);
    }
}

fn machine(kind: &Kind, out: &mut Findings) {
    let Kind {
        manifest: at, crd, ..
    } = *kind;
    required(FIELD_PROVIDER_ID, kind, "spec.providerID", TEXT, out);
    let spec = crd.field("spec");
    let forced = spec.required().any(|name| name == "providerID")
        && spec.at("providerID").schema["default"].is_null();
    let seen = format!(
        "spec.providerID is {}",
        if forced { "required" } else { "optional" }
    );
    if !kind.is_pool_machine() {
        out.check(
            FIELD_PROVIDER_ID_OPTIONAL,
            !forced,
            at,
            &format!("{}/required", spec.pointer),
            seen,
        );
    }
    provisioned(FIELD_MACHINE_PROVISIONED, kind, out);

    let addresses = crd.field("status.addresses");
    if addresses.declared() {
        let types = addresses.items().at("type");
        let mut allowed = types.schema["enum"].as_array().into_iter().flatten();
        let unknown = allowed
            .find(|name| !name.is_null() && !ADDRESS_TYPES.iter().any(|known| name == known));
        let known = unknown.map_or(Ok(()), |name| Err(types.mismatch(format!("allows {name}"))));
        out.judge(
            FIELD_ADDRESSES,
            at,
            addresses.check(ADDRESSES).and(known),
            "status.addresses has the standard shape",
        );
    }
    optional(
        FIELD_INTERRUPTIBLE,
        kind,
        "status.interruptible",
        Boolean,
        out,
    );
    optional(
        FIELD_FAILURE_DOMAIN,
        kind,
        "status.failureDomain",
        TEXT,
        out,
    );
    optional(FIELD_FAILURE_DOMAIN, kind, "spec.failureDomain", TEXT, out);
    let is_inferred = crd.claim().is_none() && kind.contract == crd.contract();
    if kind.contract == Contract::V1Beta2 && !is_inferred {
        let field = spec.at("failureDomain");
        let seen = format!(
            "it has {} spec.failureDomain",
            if field.declared() {
                "the deprecated"
            } else {
                "no"
            }
        );
        out.check(
            FIELD_SPEC_FAILURE_DOMAIN,
            !field.declared(),
            at,
            &field.pointer,
            seen,
        );
    }
}

fn cluster(kind: &Kind, out: &mut Findings) {
    provisioned(FIELD_CLUSTER_PROVISIONED, kind, out);
    optional(
        FIELD_ENDPOINT,
        kind,
        "spec.controlPlaneEndpoint",
        Object(&[("host", TEXT), ("port", Integer)], &[]),
        out,
    );
    let (domains, contract) = (kind.crd.field("status.failureDomains"), kind.contract);
    let shape = match contract {
        Contract::V1Beta2 => List(&Object(&[("name", TEXT)], DOMAIN_DETAILS)),
        Contract::V1Beta1 => Map(&Object(&[], DOMAIN_DETAILS)),
    };
    if domains.declared() {
        let result = domains.check(shape).map_err(|mut mismatch| {
            mismatch.seen += &format!(", under contract {contract}");
            mismatch
        });
        out.judge(
            FIELD_FAILURE_DOMAINS,
            kind.manifest,
            result,
            format!("status.failureDomains is {}", shape.name()),
        );
    }
}

fn provisioned(rule: &'static Rule, kind: &Kind, out: &mut Findings) {
    let contract = kind.contract;
    let other = if contract == Contract::V1Beta2 {
        Contract::V1Beta1
    } else {
        Contract::V1Beta2
    }
    .provisioned();
    let result = kind
        .crd
        .field(contract.provisioned())
        .check(Boolean)
        .map_err(|mut mismatch| {
            mismatch.seen += &format!(", under contract {contract}");
            if kind.crd.field(other).declared() {
                mismatch.seen += &format!("; core ignores its {other}");
            }
            mismatch
        });
    out.judge(
        rule,
        kind.manifest,
        result,
        format!("{} is a boolean", contract.provisioned()),
    );
}

pub fn required(rule: &'static Rule, kind: &Kind, path: &str, shape: Shape, out: &mut Findings) {
    out.judge(
        rule,
        kind.manifest,
        kind.crd.field(path).check(shape),
        format!("{path} is {}", shape.name()),
    );
}

pub fn optional(rule: &'static Rule, kind: &Kind, path: &str, shape: Shape, out: &mut Findings) {
    if kind.crd.field(path).declared() {
        required(rule, kind, path, shape, out);
    }
}
