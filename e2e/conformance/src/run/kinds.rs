//! The provider's kinds, as the API server has them.

use anyhow::{Context, Result};
use capi_testbed::Objects;
use serde_json::{Value, json};

use super::snapshot::text;
use crate::lint::crd::{Contract, Crd};

/// One of the provider's kinds, as core would find it.
pub struct InfraKind {
    /// `apiVersion` and `kind`.
    pub types: [String; 2],
    pub contract: Contract,
    pub crd: Value,
    pub template: Option<Value>,
}

impl InfraKind {
    pub async fn find(objects: &Objects, sample: &Value) -> Result<Self> {
        let (group, kind) = (
            text(&sample["apiVersion"])
                .split('/')
                .next()
                .unwrap_or_default(),
            text(&sample["kind"]),
        );
        let get = async |kind: &str| {
            let name = Crd::computed_name(group, kind);
            objects.get(&json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": name}})).await
        };
        let missing = || {
            format!(
                "there is no CRD {} for the kind {kind}; check the sample's apiVersion and kind",
                Crd::computed_name(group, kind)
            )
        };
        // A kind and its plural give the same name.
        let crd = get(kind).await?.filter(|crd| Crd(crd).kind() == kind);
        let crd = crd.with_context(missing)?;
        let types = [
            format!("{group}/{}", Crd(&crd).version_name()),
            kind.to_owned(),
        ];
        Ok(Self {
            types,
            contract: Crd(&crd).contract(),
            crd,
            template: get(&format!("{kind}Template")).await?,
        })
    }

    /// Without them in its schema, the API server drops the conditions that a provider writes.
    pub fn has_conditions(&self) -> bool {
        ["status.conditions", "status.v1beta2.conditions"]
            .iter()
            .any(|path| Crd(&self.crd).field(path).kept())
    }

    pub fn is(&self, object: &Value) -> bool {
        object["kind"] == self.types[1]
    }
}
