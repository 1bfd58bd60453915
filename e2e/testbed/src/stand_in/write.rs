//! The stand-in's writes. Each carries the resourceVersion that it was decided on, and none is sent in vain.

use anyhow::Result;
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, DynamicObject, Patch, PatchParams, Preconditions},
};
use serde_json::{Value, json};

const FIELD_MANAGER: &str = "capi-testbed-stand-in";

/// An object, kept up to date with our own writes.
pub(super) struct Target {
    pub api: Api<DynamicObject>,
    pub object: DynamicObject,
}

impl Target {
    /// A merge patch of metadata and spec, or of status alone.
    pub async fn patch(&mut self, mut patch: Value) -> Result<()> {
        if !changes(&patch, &serde_json::to_value(&self.object)?) {
            return Ok(());
        }
        patch["metadata"]["resourceVersion"] = json!(self.object.metadata.resource_version);
        let params = PatchParams {
            field_manager: Some(FIELD_MANAGER.into()),
            ..PatchParams::default()
        };
        let name = self.object.name_any();
        self.object = match patch.get("status") {
            Some(_) => {
                self.api
                    .patch_status(&name, &params, &Patch::Merge(&patch))
                    .await?
            }
            None => {
                self.api
                    .patch(&name, &params, &Patch::Merge(&patch))
                    .await?
            }
        };
        Ok(())
    }

    pub async fn set_finalizer(&mut self, finalizer: &str, present: bool) -> Result<()> {
        let mut finalizers = self.object.finalizers().to_vec();
        match (
            present,
            finalizers.iter().position(|name| name == finalizer),
        ) {
            (true, None) => finalizers.push(finalizer.to_owned()),
            (false, Some(at)) => _ = finalizers.remove(at),
            _ => return Ok(()),
        }
        self.patch(json!({"metadata": {"finalizers": finalizers}}))
            .await
    }

    pub async fn delete(&self) -> Result<()> {
        if !super::is_deleting(&self.object) {
            let same = Preconditions {
                uid: self.object.uid(),
                resource_version: None,
            };
            self.api
                .delete(
                    &self.object.name_any(),
                    &DeleteParams::default().preconditions(same),
                )
                .await?;
        }
        Ok(())
    }
}

fn changes(patch: &Value, current: &Value) -> bool {
    match patch {
        Value::Object(fields) => fields
            .iter()
            .any(|(name, field)| changes(field, &current[name])),
        _ => patch != current,
    }
}
