//! Several versions of one CRD. The newest is the one that is stored, and that the plans read.

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Crd;
use crate::capi::{CONTRACT, GROUP};

/// Where the manager serves its conversion webhook.
pub const CONVERSION_PATH: &str = "/convert";

/// Holds the newest spec, on an object at an older version that cannot say all of it. Cluster API's own kinds use the same.
const KEPT_ANNOTATION: &str = "cluster.x-k8s.io/conversion-data";

/// The spec of an older version of a kind.
pub trait Older: Default + Serialize + DeserializeOwned {
    /// The spec of the newest version.
    type Newest: Default + PartialEq + Serialize + DeserializeOwned;

    /// As much of it as this version can say.
    fn down(newest: &Self::Newest) -> Self;

    /// `before` is what `down` was given, if that lost anything. A client may have edited this spec
    /// since, so take from it only what this version cannot say.
    fn up(self, before: Option<Self::Newest>) -> Self::Newest;
}

type Convert = fn(&mut Value) -> serde_json::Result<()>;

/// The way between one older version and the newest.
#[derive(Clone, Debug)]
pub struct Conversion {
    api_version: String,
    up: Convert,
    down: Convert,
}

impl Crd {
    /// Also serves the version that `older` defines, whose spec is an `O`. Add the newer of two older versions first.
    pub fn with_older<O: Older>(mut self, older: Crd) -> Self {
        self.conversions.push(Conversion {
            api_version: older.api_version(),
            up: up::<O>,
            down: down::<O>,
        });
        self.serve(older.crd["spec"]["versions"][0].clone())
    }

    /// Also serves the kind, just as it is now, at an older version. So call this after its rules.
    pub fn also_as(self, version: &str) -> Self {
        let mut same = self.crd["spec"]["versions"][0].clone();
        same["name"] = version.into();
        self.serve(same)
    }

    /// True if its versions differ, so that the manager must convert between them.
    pub fn needs_webhook(&self) -> bool {
        !self.conversions.is_empty()
    }

    fn serve(mut self, mut version: Value) -> Self {
        version["storage"] = false.into();
        // The label lists every version that meets the contract, and Cluster API takes the last.
        let label = &mut self.crd["metadata"]["labels"][format!("{GROUP}/{CONTRACT}")];
        *label = format!("{}_{}", text(&version["name"]), text(label)).into();
        if let Value::Array(versions) = &mut self.crd["spec"]["versions"] {
            versions.push(version);
        }
        self
    }

    fn api_version(&self) -> String {
        let spec = &self.crd["spec"];
        let version = text(&spec["versions"][0]["name"]);
        format!("{}/{version}", text(&spec["group"]))
    }
}

/// The object at another version of its CRD, as the webhook answers.
pub fn convert(crds: &[Crd], mut object: Value, api_version: &str) -> Result<Value> {
    let kind = text(&object["kind"]).to_owned();
    let crd = crds
        .iter()
        .find(|it| it.crd["spec"]["names"]["kind"] == kind);
    let crd = crd.with_context(|| format!("this provider has no kind {kind:?}"))?;
    // The newest version, and any that is just like it, needs none.
    let way = |version: &str| crd.conversions.iter().find(|it| it.api_version == version);
    let steps = [
        way(text(&object["apiVersion"])).map(|it| it.up),
        way(api_version).map(|it| it.down),
    ];
    for step in steps.into_iter().flatten() {
        step(&mut object).with_context(|| format!("the spec of a {kind} cannot be read"))?;
    }
    object["apiVersion"] = api_version.into();
    Ok(object)
}

fn up<O: Older>(object: &mut Value) -> serde_json::Result<()> {
    // Anyone can edit an annotation. One that is damaged must not fail every list that holds the object.
    let kept = object["metadata"]["annotations"][KEPT_ANNOTATION].as_str();
    let before = kept.and_then(|text| serde_json::from_str(text).ok());
    let newest = spec_of::<O>(object)?.up(before);
    replace_spec(object, json!(newest), None);
    Ok(())
}

fn down<O: Older>(object: &mut Value) -> serde_json::Result<()> {
    let newest: O::Newest = spec_of(object)?;
    let is_whole = O::down(&newest).up(None) == newest;
    let kept = (!is_whole).then(|| json!(newest).to_string());
    replace_spec(object, json!(O::down(&newest)), kept);
    Ok(())
}

/// Server-side apply also converts objects from which it has taken fields, even required ones.
fn spec_of<Spec: Default + Serialize + DeserializeOwned>(
    object: &Value,
) -> serde_json::Result<Spec> {
    let mut spec = json!(Spec::default());
    if let Some(given) = object.get("spec") {
        json_patch::merge(&mut spec, given);
    }
    serde_json::from_value(spec)
}

/// A merge leaves out each null, and so each `None`.
fn replace_spec(object: &mut Value, spec: Value, kept: Option<String>) {
    json_patch::merge(object, &json!({"spec": null}));
    json_patch::merge(object, &json!({"spec": spec}));
    if kept.is_some() || object["metadata"]["annotations"].is_object() {
        let annotations = json!({KEPT_ANNOTATION: kept});
        json_patch::merge(object, &json!({"metadata": {"annotations": annotations}}));
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
