//! Templates are immutable through an admission policy (`deploy/manager.yaml`), not through a rule in the schema:
//! a rule cannot tell a real change from the dry run that ClusterClass depends on.

use capi_provider_contract::api::{InfraMachineTemplate, TemplateStatus};
use capi_provider_runtime::Names;
use capi_provider_runtime::capi::Template;
use capi_provider_runtime::crd::Crd;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::cluster::AcmeClusterSpec;
use super::machine::AcmeMachineSpec;

pub fn machine_template_crd(names: &Names) -> Crd {
    Crd::of::<AcmeMachineTemplate>(names).rule(
        "!has(self.template.spec.providerID)",
        "a template cannot have a providerID: it names one instance",
    )
}

pub fn cluster_template_crd(names: &Names) -> Crd {
    Crd::of::<AcmeClusterTemplate>(names)
}

/// The machines to make. It cannot change: make a new template, and point to that.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "infrastructure.cluster.x-k8s.io",
    version = "v1alpha1",
    kind = "AcmeMachineTemplate",
    namespaced
)]
#[kube(status = "TemplateStatus", derive = "Default")]
#[kube(doc = "The AcmeMachines of a MachineDeployment or a control plane.")]
pub struct AcmeMachineTemplateSpec {
    /// What each AcmeMachine is made from.
    pub template: Template<AcmeMachineSpec>,
}

impl InfraMachineTemplate<AcmeMachineSpec> for AcmeMachineTemplate {
    fn machine_spec(&self) -> &AcmeMachineSpec {
        &self.spec.template.spec
    }
}

/// The clusters to make. It cannot change: make a new template, and point to that.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "infrastructure.cluster.x-k8s.io",
    version = "v1alpha1",
    kind = "AcmeClusterTemplate",
    namespaced
)]
#[kube(doc = "The AcmeClusters of a ClusterClass.")]
pub struct AcmeClusterTemplateSpec {
    /// What each AcmeCluster is made from.
    pub template: Template<AcmeClusterSpec>,
}
