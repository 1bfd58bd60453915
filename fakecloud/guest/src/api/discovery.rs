//! What the server says about itself.

use axum::response::{IntoResponse, Response};
use serde_json::{Map, Value, json};

use crate::cluster::kinds::{self, Kind, POD};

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

pub fn document(path: &[&str]) -> Option<Value> {
    Some(match path {
        [] => {
            json!({"paths": ["/api", "/apis", "/healthz", "/livez", "/openapi/v3", "/readyz", "/version"]})
        }
        ["api"] => {
            json!({"kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": []})
        }
        ["apis"] => {
            let named = groups().filter(|kind| !kind.group.is_empty());
            json!({"apiVersion": "v1", "kind": "APIGroupList", "groups": named.map(group).collect::<Value>()})
        }
        ["apis", name] => group(groups().find(|kind| kind.group == *name)?),
        ["openapi", "v3"] => {
            let link = |kind| {
                (
                    root(kind),
                    json!({"serverRelativeURL": format!("/openapi/v3/{}", root(kind))}),
                )
            };
            json!({"paths": groups().map(link).collect::<Map<_, _>>()})
        }
        ["openapi", "v3", rest @ ..] => {
            let paths: Map<_, _> = kinds_at(rest)?.into_iter().map(patch_operation).collect();
            let info = json!({"title": "Simulated Kubernetes", "version": "v1"});
            json!({"openapi": "3.0.0", "info": info, "paths": paths})
        }
        _ => {
            let kinds = kinds_at(path)?;
            let resources: Value = kinds.iter().flat_map(|kind| resources(kind)).collect();
            let version = kinds.first()?.api_version();
            json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": version, "resources": resources})
        }
    })
}

/// One kind from each group.
fn groups() -> impl Iterator<Item = &'static Kind> {
    kinds::ALL
        .chunk_by(|a, b| a.group == b.group)
        .map(|group| group[0])
}

fn root(kind: &Kind) -> String {
    format!(
        "{}/{}",
        if kind.group.is_empty() { "api" } else { "apis" },
        kind.api_version()
    )
}

fn kinds_at(path: &[&str]) -> Option<Vec<&'static Kind>> {
    let path = (path.len() <= 3).then(|| path.join("/"))?;
    Some(
        kinds::ALL
            .iter()
            .copied()
            .filter(|kind| root(kind) == path)
            .collect::<Vec<_>>(),
    )
    .filter(|all| !all.is_empty())
}

fn group(kind: &Kind) -> Value {
    let version = json!({"groupVersion": kind.api_version(), "version": "v1"});
    let name = kind.group;
    json!({"apiVersion": "v1", "kind": "APIGroup", "name": name, "versions": [version], "preferredVersion": version})
}

fn resources(kind: &Kind) -> Vec<Value> {
    let resource = |suffix: &str, of: &str, verbs: &[&str]| {
        let name = format!("{}{suffix}", kind.plural);
        json!({"name": name, "singularName": "", "namespaced": kind.namespaced, "kind": of, "verbs": verbs})
    };
    let mut main = resource(
        "",
        kind.name,
        &[
            "create", "delete", "get", "list", "patch", "update", "watch",
        ],
    );
    main["singularName"] = kind.name.to_lowercase().into();
    main["shortNames"] = kind.short_names.into();
    if matches!(kind.name, "Pod" | "Service" | "DaemonSet" | "Deployment") {
        main["categories"] = json!(["all"]);
    }
    let mut all = vec![main];
    if kind.has_status {
        all.push(resource("/status", kind.name, &["get", "patch", "update"]));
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

/// There are no schemas. This much tells `kubectl apply` to leave validation to the server, instead of giving up.
fn patch_operation(kind: &Kind) -> (String, Value) {
    let scope = if kind.namespaced {
        "/namespaces/{namespace}"
    } else {
        ""
    };
    let operation = json!({
        "x-kubernetes-group-version-kind": {"group": kind.group, "version": "v1", "kind": kind.name},
        "parameters": [{"name": "fieldValidation", "in": "query", "schema": {"type": "string"}}],
        "requestBody": {"content": {"application/merge-patch+json": {}}},
    });
    (
        format!("/{}{scope}/{}/{{name}}", root(kind), kind.plural),
        json!({"patch": operation}),
    )
}
