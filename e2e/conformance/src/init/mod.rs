//! `init`: a config to start from.

mod example;
mod samples;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use capi_testbed::manifest::{self, Manifest, Variables};
use regex::Regex;
use serde_json::{Value, json};

use crate::lint::{
    self,
    crd::{self, Crd, Index, Role},
};
use samples::{Builder, Sample};

const CLOUD: &str = "\
# `run` starts nothing until you say what the manager calls: a `mock` of your cloud, or the `real` one, which may bill you.
# cloud: mock
";

const MANAGER: &str = "\
# Build it first, for example with `go build -o bin/manager ./cmd`. It gets its Deployment's arguments and environment,
# and nothing of your shell's.
manager:
  command: [bin/manager]
  # env: {CLOUD_API_URL: \"http://127.0.0.1:${CLOUD_PORT}\"}

# A mock of your cloud, which starts first. Each name in `ports` becomes a variable with a free port.
# A helper also gets a KUBECONFIG, so it can play a controller that the provider needs.
# To check how the provider bears a failing cloud, add `proxies: {PROXY_PORT: CLOUD_PORT}` and send the manager to that.
# helpers:
# - ports: [CLOUD_PORT]
#   command: [python3, mock.py, \"${CLOUD_PORT}\"]

# Files with other projects' CRDs that the manager needs.
# manifests: [other-crds.yaml]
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
    let namespace = components
        .iter()
        .find(|object| object.kind() == "Deployment");
    let namespace = namespace.map(|deployment| deployment.text("/metadata/namespace"));
    let namespace = namespace
        .filter(|name| !name.is_empty() && !name.contains('$'))
        .unwrap_or("default");
    let mut builder = Builder::new(&template, &index, namespace);
    let cluster = builder.sample("cluster", cluster);
    let machine = builder.sample("machine", machine);
    let pool = pool.map(|pool| builder.sample("machinePool", pool));
    let objects = builder.objects();
    let mut variables = builder.variables;
    for name in unset_variables(&lint::read_text(components_path)?)? {
        let guess = guess(&name, &components, namespace);
        variables.entry(name).or_insert(guess);
    }

    let path = |path: &Path| Value::from(path.display().to_string().replace('$', "$$"));
    let mut files = section("components", path(components_path))?;
    if let Some(metadata) = find(components_path, "metadata.yaml") {
        files += &section("metadata", path(&metadata))?;
    }
    let mut parts = vec![format!(
        "# A config for `capi-conformance run`. Save it in the folder where you ran `init`: paths start there.\n{files}"
    )];
    parts.push(CLOUD.to_owned());
    if !variables.is_empty() {
        let comment = "# Guesses. Change those that your schema, webhooks or mock care about.";
        parts.push(format!(
            "{comment}\n{}",
            section("variables", json!(variables))?
        ));
    }
    parts.push(mark_volumes(&components) + MANAGER);
    let origin = match &template_path {
        Some(path) => format!("{:?}", path.display().to_string()),
        None => "the required fields of the schema".to_owned(),
    };
    let cluster = marked("cluster", cluster)?;
    let machine = marked("machine", machine)?;
    parts.push(format!(
        "# Samples, from {origin}. Names and namespaces are filled in.\n{cluster}{machine}"
    ));
    if let Some(pool) = pool {
        parts.push(offer_pool(pool)?);
    }
    let objects = if objects.is_empty() {
        "# objects:\n#   namespace:\n#   - {apiVersion: v1, kind: Secret, metadata: {name: credentials}, stringData: {token: dummy-token}}\n".to_owned()
    } else {
        section("objects", json!(objects))?
    };
    parts.push(format!("# What the provider needs, such as credentials: for each `cluster`, for each `namespace`, or once for the `run`.\n{objects}"));
    parts.push(ENDING.to_owned());
    Ok(parts.join("\n"))
}

/// The manager runs outside a pod, so it lacks the files that its Deployment mounts from the components.
fn mark_volumes(components: &[Manifest]) -> String {
    let volumes = components
        .iter()
        .filter_map(|object| {
            object
                .value
                .pointer("/spec/template/spec/volumes")?
                .as_array()
        })
        .flatten();
    let marks = volumes.filter_map(|volume| {
        let (kind, name) = match volume["secret"]["secretName"].as_str() {
            Some(name) => ("Secret", name),
            None => ("ConfigMap", volume["configMap"]["name"].as_str()?),
        };
        let is_it = |object: &Manifest| object.kind() == kind && object.name() == name;
        components.iter().any(is_it).then(|| {
            format!("# FILL IN manager: the {kind} {name:?} is not mounted here. Put its content in `files`, and pass the path in a flag.\n")
        })
    });
    marks.collect()
}

/// As a comment: pools are often behind a feature gate, and need more of a mock than machines do.
fn offer_pool(sample: Sample) -> Result<String> {
    let mut text = "# To run pools too, take the `# ` off this sample. Your manager may need a feature gate for them.\n".to_owned();
    for line in marked("machinePool", sample)?.lines() {
        text += &format!("# {line}\n");
    }
    Ok(text)
}

fn marked(key: &str, sample: Sample) -> Result<String> {
    let marks = String::from_iter(
        sample
            .doubts
            .iter()
            .map(|doubt| format!("# FILL IN {doubt}.\n")),
    );
    Ok(marks + &section(key, sample.object)?)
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
    let uses = crd::uses(template);
    let is_used = |crd: Crd| {
        template
            .iter()
            .any(|object| object.kind().trim_end_matches("Template") == crd.kind())
    };
    index
        .values()
        .copied()
        .filter(|crd| crd.role(index, &uses) == Some(role) && !crd.kind().ends_with("Template"))
        .min_by_key(|crd| (!is_used(*crd), crd.kind().len()))
}

/// The components' variables that have no default.
fn unset_variables(text: &str) -> Result<BTreeSet<String>> {
    let text = text.replace("$$", "");
    let pattern = Regex::new(r"\$\{\s*([A-Za-z0-9_]+)\s*(\^\^|,,)?\}")?;
    Ok(pattern
        .captures_iter(&text)
        .map(|found| found[1].to_owned())
        .collect())
}

/// For a variable of the components.
fn guess(name: &str, components: &[Manifest], namespace: &str) -> Value {
    let secrets = components.iter().filter(|object| object.kind() == "Secret");
    let mut encoded = secrets
        .filter_map(|secret| secret.value["data"].as_object())
        .flatten();
    if encoded.any(|(_, value)| *value == format!("${name}")) {
        example::of(name, &json!({"format": "byte"}))
    } else if name.ends_with("NAMESPACE") {
        namespace.into()
    } else {
        example::of(name, &Value::Null)
    }
}
