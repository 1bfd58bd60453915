//! Makes CRDs from a provider's types, and the components file from the CRDs.

mod versions;

use anyhow::{Context, Result, ensure};
use kube::CustomResourceExt;
use serde_json::{Value, json};

use self::versions::Conversion;
pub use self::versions::{CONVERSION_PATH, Older, convert};
use crate::Names;
use crate::capi::{CONTRACT, GROUP};

/// A CRD that Cluster API can use.
///
/// Rules that are added here hold for the object's own spec. One on the type would hold in the
/// template too, where it would refuse the dry runs that ClusterClass depends on.
#[derive(Clone, Debug)]
pub struct Crd {
    crd: Value,
    /// The fields that an earlier rule has dealt with.
    ruled: Vec<String>,
    conversions: Vec<Conversion>,
    claims_addresses: bool,
}

impl Crd {
    /// The CRD that is derived from `K`, with the labels that Cluster API looks for.
    pub fn of<K: CustomResourceExt>(names: &Names) -> Self {
        let mut crd = json!(K::crd());
        crd["metadata"]["labels"] = json!({
            format!("{GROUP}/provider"): names.provider,
            // The contract label tells Cluster API which fields to read, and at which version.
            format!("{GROUP}/{CONTRACT}"): K::api_resource().version,
        });
        crd["spec"]["names"]["categories"] = json!(["cluster-api"]);
        forbid_null(&mut crd);

        let mut this = Self {
            crd,
            ruled: Vec::new(),
            conversions: Vec::new(),
            claims_addresses: false,
        };
        // Tools drop empty objects, and an empty spec is a good one.
        if this.spec().get("required").is_none() {
            this.spec()["default"] = json!({});
        }
        this
    }

    /// Adds a CEL rule about the spec.
    pub fn rule(mut self, rule: &str, message: &str) -> Self {
        let rule = json!({"rule": rule, "message": message});
        match &mut self.spec()["x-kubernetes-validations"] {
            Value::Array(rules) => rules.push(rule),
            none => *none = json!([rule]),
        }
        self
    }

    /// Lets this field be set, and then never changed.
    pub fn set_once(self, field: &str) -> Self {
        self.mutable(&[field]).rule(
            &format!("{} : true", is_kept(field)),
            &format!("{field} cannot change once set"),
        )
    }

    /// Lets these fields change.
    pub fn mutable(mut self, fields: &[&str]) -> Self {
        self.ruled
            .extend(fields.iter().map(|&field| field.to_owned()));
        self
    }

    /// Refuses a change to every other field, so that a new field is safe by default.
    ///
    /// `fix` tells the user what to do instead.
    pub fn otherwise_immutable(mut self, fix: &str) -> Self {
        let properties = self.spec()["properties"]
            .as_object()
            .cloned()
            .unwrap_or_default();
        for field in properties.keys() {
            if !self.ruled.contains(field) {
                self = self.rule(
                    &format!("{} : !has(self.{field})", is_kept(field)),
                    &format!("{field} cannot change: {fix}"),
                );
            }
        }
        self
    }

    /// Says that its objects name pools of addresses. The components file then has the rights to claim from those.
    pub fn claiming_addresses(mut self) -> Self {
        self.claims_addresses = true;
        self
    }

    /// True after [`Crd::claiming_addresses`].
    pub fn claims_addresses(&self) -> bool {
        self.claims_addresses
    }

    /// The CRD, as the API server takes it.
    pub fn into_json(self) -> Value {
        self.crd
    }

    fn spec(&mut self) -> &mut Value {
        &mut self.crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    }
}

/// The first half of a CEL conditional. The shorter `self.?x == oldSelf.?x` is over the cost budget.
fn is_kept(field: &str) -> String {
    format!("has(oldSelf.{field}) ? has(self.{field}) && self.{field} == oldSelf.{field}")
}

/// Every `Option` is derived as nullable. Without that, the API server drops a null instead of storing it.
fn forbid_null(schema: &mut Value) {
    match schema {
        Value::Object(fields) => {
            fields.retain(|key, value| !(key == "nullable" && *value == true));
            fields.values_mut().for_each(forbid_null);
        }
        Value::Array(items) => items.iter_mut().for_each(forbid_null),
        _ => {}
    }
}

/// One CRD as a document of a components file.
pub fn to_yaml(crd: &Value) -> Result<String> {
    let name = crd["metadata"]["name"]
        .as_str()
        .context("a CRD has no name")?;
    let yaml = serde_saphyr::to_string(crd)?;
    // clusterctl reads `$` as the start of a variable only before `{` or another `$`.
    ensure!(
        !yaml.contains("${") && !yaml.contains("$$"),
        "{name} holds text that clusterctl would replace; reword the comment or rule that has it"
    );
    Ok(yaml)
}
