//! What makes clusterctl refuse a components file.

use std::sync::LazyLock;

use capi_testbed::manifest::Manifest;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use regex::Regex;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Findings;
use crate::rules::offline::{COMPONENTS_IMAGES, COMPONENTS_READABLE};

/// An image's name with its registry, and perhaps a tag and a digest.
static IMAGE: LazyLock<Regex> = LazyLock::new(|| {
    let host = r"(?<host>(?:[A-Za-z0-9][A-Za-z0-9.-]*|\[[0-9A-Fa-f:]+\])(?::[0-9]+)?)";
    let part = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*";
    let ending = r"(?::[A-Za-z0-9_][A-Za-z0-9_.-]{0,127})?(?:@[a-z0-9]+:[0-9a-f]{64,128})?";
    Regex::new(&format!("^{host}/(?<path>{part}(?:/{part})*){ending}$"))
        .expect("the pattern is valid")
});

pub fn check(file: &[Manifest], out: &mut Findings) {
    let mut readable = true;
    for object in file {
        if let Some(why) = unreadable(object) {
            out.check(COMPONENTS_READABLE, false, object, "", why);
            readable = false;
        }
        if ["Deployment", "DaemonSet"].contains(&object.kind()) {
            images(object, out);
        }
    }
    if readable {
        out.check(
            COMPONENTS_READABLE,
            true,
            &file[0],
            "",
            format!("all {} objects can be read", file.len()),
        );
    }
}

fn images(workload: &Manifest, out: &mut Findings) {
    for list in ["containers", "initContainers"] {
        let containers = workload.value["spec"]["template"]["spec"][list].as_array();
        for index in 0..containers.map_or(0, Vec::len) {
            let pointer = format!("/spec/template/spec/{list}/{index}/image");
            let image = workload.text(&pointer);
            let holds = image.contains('$') || is_canonical(image);
            let seen = format!(
                "its image is {image:?}{}",
                if holds {
                    ""
                } else {
                    ", which is not a canonical name"
                }
            );
            out.check(COMPONENTS_IMAGES, holds, workload, &pointer, seen);
        }
    }
}

/// Whether a container engine would leave the name as it is.
fn is_canonical(image: &str) -> bool {
    let Some(found) = IMAGE.captures(image) else {
        return false;
    };
    match &found["host"] {
        "index.docker.io" => false,
        "docker.io" => found["path"].contains('/'),
        "localhost" => true,
        host => host.contains(['.', ':']) || host.contains(char::is_uppercase),
    }
}

fn unreadable(object: &Manifest) -> Option<String> {
    let version = object.text("/apiVersion");
    if version.is_empty() || object.kind().is_empty() {
        return Some("it lacks an apiVersion or a kind".to_owned());
    }
    let is_webhook = object.kind().ends_with("WebhookConfiguration");
    if is_webhook && version != "admissionregistration.k8s.io/v1" {
        return Some(format!(
            "its apiVersion is {version}, and only v1 is served"
        ));
    }
    let source = &object.value["metadata"]["annotations"]["cert-manager.io/inject-ca-from"];
    if (is_webhook || object.kind() == "CustomResourceDefinition")
        && source
            .as_str()
            .is_some_and(|source| source.matches('/').count() != 1)
    {
        return Some(format!(
            "its cert-manager.io/inject-ca-from is {source}, not NAMESPACE/NAME"
        ));
    }
    match object.kind() {
        "Deployment" => mistyped::<Deployment>(&object.value),
        "DaemonSet" => mistyped::<DaemonSet>(&object.value),
        _ => None,
    }
}

fn mistyped<T: DeserializeOwned>(object: &Value) -> Option<String> {
    let error = serde_path_to_error::deserialize::<_, T>(object).err()?;
    let path = error.path().to_string();
    // A variable may stand for any type, and Go takes a number for a quantity.
    let excused = error.inner().to_string().contains('$')
        || path.contains("resources")
        || path.ends_with("sizeLimit")
        || path.ends_with("divisor");
    (!excused).then(|| format!("{path} has a value of the wrong type; text that looks like a number or a boolean needs quotes"))
}
