//! The manifests that follow from a provider's CRDs, so that its author writes none of them.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use capi_provider_runtime::crd::CONVERSION_PATH;
use capi_testbed::manifest::{self, Variables};
use serde_json::{Value, json};

use crate::Project;

const CERTIFICATES: &str = "/tmp/k8s-webhook-server/serving-certs";

/// The CRDs, as the API server takes them.
pub fn crds(project: &Project) -> Result<Vec<Value>> {
    let (namespace, manager) = (project.names.namespace, project.names.manager);
    let mut names = BTreeSet::new();
    let mut all = Vec::new();
    for crd in &project.crds {
        let mut json = crd.clone().into_json();
        ensure!(
            names.insert(json["metadata"]["name"].to_string()),
            "`crds` in src/api lists {} twice. For a second version of a kind, call `with_older` on the newest one's CRD",
            json["metadata"]["name"]
        );
        if crd.needs_webhook() {
            let name = format!("{manager}-webhook");
            json["metadata"]["annotations"]["cert-manager.io/inject-ca-from"] =
                format!("{namespace}/{name}").into();
            let service = json!({"namespace": namespace, "name": name, "path": CONVERSION_PATH});
            json["spec"]["conversion"] = json!({
                "strategy": "Webhook",
                "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": {"service": service}},
            });
        }
        all.push(json);
    }
    Ok(all)
}

/// `manager` is the text of `deploy/manager.yaml`, and gains what the CRDs call for.
pub fn extend(manager: &mut String, project: &Project) -> Result<()> {
    let mut rules = Vec::new();
    for crd in &project.crds {
        let spec = crd.clone().into_json()["spec"].take();
        let (group, plural) = (
            &spec["group"],
            spec["names"]["plural"].as_str().unwrap_or_default(),
        );
        if spec["scope"] == "Cluster" {
            rules.push(
                json!({"apiGroups": [group], "resources": [plural], "verbs": ["list", "watch"]}),
            );
        }
        // Some clusters ask this of whoever sets `blockOwnerDeletion`.
        if crd.claims_addresses() {
            let resources = [format!("{plural}/finalizers")];
            rules.push(json!({"apiGroups": [group], "resources": resources, "verbs": ["update"]}));
        }
    }
    let mut parts = Vec::new();
    if project.crds.iter().any(|crd| crd.claims_addresses()) {
        for (resource, verbs) in [
            ("ipaddressclaims", &["get", "create", "delete"][..]),
            ("ipaddresses", &["get"]),
        ] {
            rules.push(json!({"apiGroups": ["ipam.cluster.x-k8s.io"], "resources": [resource], "verbs": verbs}));
        }
        parts.push(include_str!("implied/claims-policy.yaml"));
    }
    if !rules.is_empty() {
        parts.push(include_str!("implied/role.yaml"));
    }
    if project.crds.iter().any(|crd| crd.needs_webhook()) {
        *manager = with_webhook(manager, project.names.manager)?;
        parts.push(include_str!("implied/webhook.yaml"));
    }
    let names = &project.names;
    let rules = json!(rules).to_string();
    let words = [
        ("PROVIDER", names.provider),
        ("NAMESPACE", names.namespace),
        ("MANAGER", names.manager),
        ("ANNOTATION", names.launch_annotation),
        ("RULES", &rules),
    ];
    for part in parts {
        let fill = |text: String, (word, value): &(&str, &str)| text.replace(word, value);
        *manager += &words
            .iter()
            .fold(format!("\n---\n{}", part.trim_end()), fill);
    }
    Ok(())
}

/// Gives the manager's Deployment the webhook's port and certificate.
fn with_webhook(text: &str, manager: &str) -> Result<String> {
    let mut objects = manifest::parse("deploy/manager.yaml", text, &Variables::verbatim())?;
    let deployment = objects.iter_mut().find(|it| it.kind() == "Deployment");
    let pod = &mut deployment
        .context("deploy/manager.yaml has no Deployment")?
        .value["spec"]["template"]["spec"];
    let secret = json!({"secretName": format!("{manager}-webhook")});
    push(
        &mut pod["volumes"],
        json!({"name": "webhook", "secret": secret}),
    );
    let container = pod
        .pointer_mut("/containers/0")
        .context("the manager's Deployment has no container")?;
    push(&mut container["args"], "--webhook-host=".into());
    push(
        &mut container["ports"],
        json!({"name": "webhook", "containerPort": 9443}),
    );
    push(
        &mut container["volumeMounts"],
        json!({"name": "webhook", "mountPath": CERTIFICATES, "readOnly": true}),
    );
    let documents = objects.iter().map(|it| serde_saphyr::to_string(&it.value));
    let documents: Vec<String> = documents.collect::<Result<_, _>>()?;
    Ok(documents.join("---\n").trim_end().into())
}

fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        none => *none = json!([item]),
    }
}
