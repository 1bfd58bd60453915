//! What the server says about itself.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use axum::response::{IntoResponse, Response};
use http::header::CONTENT_TYPE;
use prost::Message;
use serde_json::{Map, Value, json};

use crate::cluster::definitions::Kinds;
use crate::cluster::kinds::{Kind, POD};

/// The paths that need no certificate.
pub fn public(path: &[&str], version: &str) -> Option<Response> {
    let mut numbers = version.trim_start_matches('v').split('.');
    match path {
        ["healthz" | "livez" | "readyz"] => Some("ok".into_response()),
        ["version"] => {
            let (major, minor) = (numbers.next(), numbers.next());
            let version = json!({"major": major, "minor": minor, "gitVersion": version, "platform": "simulated"});
            Some(axum::Json(version).into_response())
        }
        _ => None,
    }
}

pub fn document(path: &[&str], kinds: &Kinds) -> Option<Response> {
    let document = match path {
        [] => {
            json!({"paths": ["/api", "/apis", "/healthz", "/livez", "/openapi/v2", "/openapi/v3", "/readyz", "/version"]})
        }
        ["api"] => {
            json!({"kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": []})
        }
        ["apis"] => json!({"apiVersion": "v1", "kind": "APIGroupList", "groups": groups(kinds)}),
        ["apis", name] => groups(kinds)
            .into_iter()
            .find(|group| group["name"] == *name)?,
        ["openapi", "v2"] => return Some(empty_swagger()),
        ["openapi", "v3"] => {
            let link = |kind: &Kind| {
                (
                    kind.root(),
                    json!({"serverRelativeURL": format!("/openapi/v3/{}", kind.root())}),
                )
            };
            json!({"paths": kinds.all().map(link).collect::<Map<_, _>>()})
        }
        ["openapi", "v3", rest @ ..] => {
            let paths: Map<_, _> = kinds_at(rest, kinds)?
                .into_iter()
                .map(patch_operation)
                .collect();
            let info = json!({"title": "Simulated Kubernetes", "version": "v1"});
            json!({"openapi": "3.0.0", "info": info, "paths": paths})
        }
        _ => {
            let kinds = kinds_at(path, kinds)?;
            let resources: Value = kinds.iter().flat_map(|kind| resources(kind)).collect();
            let version = kinds.first()?.api_version();
            json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": version, "resources": resources})
        }
    };
    Some(axum::Json(document).into_response())
}

/// kubectl checks a `kind: List` itself, against this document, and gives up without one. With no schemas, all passes.
fn empty_swagger() -> Response {
    #[derive(Message)]
    struct Document {
        #[prost(string, tag = "1")]
        swagger: String,
    }
    let media_type = "application/com.github.proto-openapi.spec.v2.v1.0+protobuf";
    let document = Document {
        swagger: "2.0".into(),
    };
    ([(CONTENT_TYPE, media_type)], document.encode_to_vec()).into_response()
}

/// Built-in groups come first: kubectl takes a name such as `networkpolicies` for the first kind that has it.
fn groups(kinds: &Kinds) -> Vec<Value> {
    let mut versions: BTreeMap<_, BTreeSet<&str>> = BTreeMap::new();
    for kind in kinds.all().filter(|kind| !kind.group.is_empty()) {
        versions
            .entry((kind.is_custom(), &kind.group))
            .or_default()
            .insert(&kind.version);
    }
    versions
        .into_iter()
        .map(|((_, name), versions)| group(name, versions))
        .collect()
}

fn group(name: &str, versions: BTreeSet<&str>) -> Value {
    let mut versions = Vec::from_iter(versions);
    versions.sort_by_key(|version| Reverse(maturity(version)));
    let entry = |version| json!({"groupVersion": format!("{name}/{version}"), "version": version});
    let versions: Value = versions.into_iter().map(entry).collect();
    json!({"apiVersion": "v1", "kind": "APIGroup", "name": name, "versions": versions, "preferredVersion": versions[0]})
}

/// Kubernetes' order of preference: `v2`, `v1`, `v2beta1`, `v1beta2`, `v1alpha1`, and then any other name.
fn maturity(version: &str) -> Option<[u32; 3]> {
    let version = version.strip_prefix('v')?;
    for (stage, word) in [(0, "alpha"), (1, "beta")] {
        if let Some((major, minor)) = version.split_once(word) {
            return Some([stage, major.parse().ok()?, minor.parse().ok()?]);
        }
    }
    Some([2, version.parse().ok()?, 0])
}

fn kinds_at<'a>(path: &[&str], kinds: &'a Kinds) -> Option<Vec<&'a Kind>> {
    let (group, version) = match path {
        ["api", version] => ("", *version),
        ["apis", group, version] => (*group, *version),
        _ => return None,
    };
    let found: Vec<_> = kinds
        .all()
        .filter(|kind| kind.group == group && kind.version == version)
        .collect();
    (!found.is_empty()).then_some(found)
}

fn resources(kind: &Kind) -> Vec<Value> {
    let resource = |suffix: &str, of: &str, verbs: &[&str]| {
        let name = format!("{}{suffix}", kind.plural);
        json!({"name": name, "singularName": "", "namespaced": kind.namespaced, "kind": of, "verbs": verbs})
    };
    let mut main = resource(
        "",
        &kind.name,
        &[
            "create", "delete", "get", "list", "patch", "update", "watch",
        ],
    );
    main["singularName"] = kind.name.to_lowercase().into();
    main["shortNames"] = kind.short_names.split_whitespace().collect();
    main["categories"] = kind.categories.split_whitespace().collect();
    let mut all = vec![main];
    if kind.has_status {
        all.push(resource("/status", &kind.name, &["get", "patch", "update"]));
    }
    if kind.has_scale() {
        let mut scale = resource("/scale", "Scale", &["get", "patch", "update"]);
        json_patch::merge(
            &mut scale,
            &json!({"group": "autoscaling", "version": "v1"}),
        );
        all.push(scale);
    }
    if kind == POD {
        let mut eviction = resource("/eviction", "Eviction", &["create"]);
        json_patch::merge(&mut eviction, &json!({"group": "policy", "version": "v1"}));
        all.extend([
            eviction,
            resource("/portforward", "PodPortForwardOptions", &["create"]),
        ]);
    }
    all
}

/// No schema is published. This much tells `kubectl apply` to leave validation to the server, instead of giving up.
fn patch_operation(kind: &Kind) -> (String, Value) {
    let scope = if kind.namespaced {
        "/namespaces/{namespace}"
    } else {
        ""
    };
    let operation = json!({
        "x-kubernetes-group-version-kind": {"group": kind.group, "version": kind.version, "kind": kind.name},
        "parameters": [{"name": "fieldValidation", "in": "query", "schema": {"type": "string"}}],
        "requestBody": {"content": {"application/merge-patch+json": {}}},
    });
    (
        format!("/{}{scope}/{}/{{name}}", kind.root(), kind.plural),
        json!({"patch": operation}),
    )
}
