//! The floor: the writes that Acme makes for a machine, under its service account, with no provider behind them.

use anyhow::Result;
use capi_testbed::{Objects, Provider};
use cluster_api_provider_acme::api::NAMES;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};

pub struct Floor(Objects);

impl Floor {
    pub async fn new(provider: &Provider) -> Result<Self> {
        let kubeconfig = Kubeconfig::read_from(provider.kubeconfig().await?)?;
        let config =
            kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
        let kube = Objects::new(config.try_into()?);
        // Discovery must not count as a machine's time.
        kube.api(crate::rig::API_VERSION, "AcmeMachine", "").await?;
        Ok(Self(kube))
    }

    pub async fn provision(&self, machine: Value) -> Result<()> {
        let record = json!({"token": machine["metadata"]["uid"], "account": "default", "secret": "credentials"});
        let metadata = json!({"finalizers": [NAMES.finalizer], "annotations": {NAMES.launch_annotation: record.to_string()}});
        self.0
            .patch(&machine, json!({"metadata": metadata}))
            .await?;

        let id = format!("i-{:016x}", rand::random::<u64>());
        self.0
            .patch(
                &machine,
                json!({"spec": {"providerID": format!("acme://default/zone-a/{id}")}}),
            )
            .await?;

        let condition = |kind, status, reason, message: &str| {
            json!({
                "type": kind, "status": status, "reason": reason, "message": message,
                "observedGeneration": 2, "lastTransitionTime": machine["metadata"]["creationTimestamp"],
            })
        };
        let ready = condition(
            "Ready",
            "True",
            "Ready",
            &format!("The instance {id} is running."),
        );
        let status = json!({
            "ready": true, "initialization": {"provisioned": true}, "failureDomain": "zone-a",
            "addresses": [{"type": "InternalIP", "address": "10.0.0.1"}],
            "conditions": [ready, condition("Paused", "False", "NotPaused", "")],
        });
        self.0.patch_status(&machine, status).await.map(drop)
    }

    pub async fn release(&self, machine: &Value) -> Result<()> {
        self.0
            .patch(machine, json!({"metadata": {"finalizers": []}}))
            .await
            .map(drop)
    }
}
