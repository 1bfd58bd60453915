//! `init`: a config to start from.

mod example;
mod samples;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use capi_testbed::manifest::{self, Manifest, Variables};
use regex::Regex;
use serde_json::{Value, json};

use crate::lint::{
    self,
    crd::{Crd, Index, Role},
};
use samples::Samples;

const MANAGER: &str = "\
# Build it first, for example with `go build -o bin/manager ./cmd`. It gets its Deployment's arguments and environment.
manager:
  command: [bin/manager]
  # env: {CLOUD_API_URL: \"http://127.0.0.1:${CLOUD_PORT}\"}

# A mock of your cloud, which starts first. Each name in `ports` becomes a variable with a free port.
# To check how the provider bears a failing cloud, add `proxies: {PROXY_PORT: CLOUD_PORT}` and send the manager to that.
# helpers:
# - ports: [CLOUD_PORT]
#   command: [python3, mock.py, \"${CLOUD_PORT}\"]
";

const ENDING: &str = "\
# A valid change to the machine's spec, for the rules on templates.
# machineChange: {size: large}

# How the harness sees the cloud. A rule that lacks its command is skipped, and some MUST rules need `instances.list`.
# instances:
#   list: [my-cloud, list]                           # `ID [STATE [ZONE]]` on each line, or JSON
#   userData: [my-cloud, user-data, \"${INSTANCE_ID}\"] # the user data, or its SHA-256
#   stop: [my-cloud, stop, \"${INSTANCE_ID}\"]
#   start: [my-cloud, start, \"${INSTANCE_ID}\"]
#   remove: [my-cloud, remove, \"${INSTANCE_ID}\"]
# resources:
#   list: [my-cloud, list-others]                    # every other live resource, one id on a line; or a list of such commands
# endpoint:
#   targets: [my-cloud, targets, \"${ENDPOINT_HOST}\", \"${ENDPOINT_PORT}\"]

# These suit a mock. Take both lines out for a real cloud. Keep `react` above your polling period.
timeouts: {start: 1m, provision: 1m, delete: 1m, react: 20s, quiet: 2s}
maxMachines: 32
";

pub fn config(components_path: &Path, template_path: Option<&Path>) -> Result<String> {
    let components = lint::read(&[components_path.to_owned()])?.manifests;
    let template_path = template_path
        .map(Path::to_owned)
        .or_else(|| find(components_path, "cluster-template.yaml"));
    let template = match &template_path {
        Some(path) => manifest::read(path, &Variables::lenient())?,
        None => Vec::new(),
    };
    let index = Crd::index_of(&components);
    let lacks = |what| {
        format!(
            "{} holds no CRD of an {what}; give the provider's components file",
            components_path.display()
        )
    };
    let cluster =
        choose(&index, Role::Cluster, &template).with_context(|| lacks("InfraCluster"))?;
    let machine =
        choose(&index, Role::Machine, &template).with_context(|| lacks("InfraMachine"))?;
    let pool = choose(&index, Role::Pool, &template);
    let samples = Samples::new(cluster, machine, pool, &template);
    let mut variables = samples.variables;
    variables.extend(unset_variables(&lint::read_text(components_path)?)?);

    let path = |path: &Path| Value::from(path.display().to_string().replace('$', "$$"));
    let mut files = section("components", path(components_path))?;
    if let Some(metadata) = find(components_path, "metadata.yaml") {
        files += &section("metadata", path(&metadata))?;
    }
    let mut parts = vec![format!(
        "# A config for `capi-conformance run`. Save it in the folder where you ran `init`: paths start there.\n{files}"
    )];
    if !variables.is_empty() {
        let comment = "# Guesses. Change those that your schema, webhooks or mock care about. The environment overrides them.";
        parts.push(format!(
            "{comment}\n{}",
            section("variables", json!(variables))?
        ));
    }
    parts.push(MANAGER.to_owned());
    let origin = match &template_path {
        Some(path) => format!("{:?}", path.display().to_string()),
        None => "the required fields of the schema".to_owned(),
    };
    let cluster = section("cluster", samples.cluster)?;
    let machine = section("machine", samples.machine)?;
    parts.push(format!(
        "# Samples, from {origin}. Names and namespaces are filled in.\n{cluster}{machine}"
    ));
    if let Some(pool) = samples.pool {
        parts.push(offer_pool(pool)?);
    }
    let objects = match samples.objects.as_slice() {
        [] => "# objects:\n# - {apiVersion: v1, kind: Secret, metadata: {name: credentials}, stringData: {token: example}}\n".to_owned(),
        objects => section("objects", json!(objects))?,
    };
    parts.push(format!(
        "# What each namespace needs, such as credentials.\n{objects}"
    ));
    parts.push(ENDING.to_owned());
    Ok(parts.join("\n"))
}

/// As a comment: pools are often behind a feature gate, and need more of a mock than machines do.
fn offer_pool(sample: Value) -> Result<String> {
    let mut text = "# To run pools too, take the `# ` off this sample. Your manager may need a feature gate for them.\n".to_owned();
    for line in section("machinePool", sample)?.lines() {
        text += &format!("# {line}\n");
    }
    Ok(text)
}

fn section(key: &str, value: Value) -> Result<String> {
    Ok(serde_saphyr::to_string(&json!({key: value}))?)
}

/// Beside the components as in a release, or where a provider's repository has it.
fn find(components: &Path, name: &str) -> Option<PathBuf> {
    let places = [
        components.with_file_name(name),
        name.into(),
        Path::new("templates").join(name),
    ];
    places.into_iter().find(|path| path.is_file())
}

/// Of several kinds, the one that the template uses, or else the plainest name.
fn choose<'a>(index: &Index<'a>, role: Role, template: &[Manifest]) -> Option<Crd<'a>> {
    let is_used = |crd: Crd| {
        template
            .iter()
            .any(|object| object.kind().trim_end_matches("Template") == crd.kind())
    };
    index
        .values()
        .copied()
        .filter(|crd| crd.role(index) == Some(role) && !crd.kind().ends_with("Template"))
        .min_by_key(|crd| (!is_used(*crd), crd.kind().len()))
}

/// The components' variables that have no default.
fn unset_variables(text: &str) -> Result<BTreeMap<String, Value>> {
    let text = text.replace("$$", "");
    // Valid base64, which a Secret's `data` needs, is also valid text.
    let guess = |name: &str| (name.to_owned(), example::BASE64.into());
    let pattern = Regex::new(r"\$\{\s*([A-Za-z0-9_]+)\s*(\^\^|,,)?\}")?;
    Ok(pattern
        .captures_iter(&text)
        .map(|found| guess(&found[1]))
        .collect())
}
