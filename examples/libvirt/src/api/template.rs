//! Templates are immutable through an admission policy (`deploy/manager.yaml`), not through a rule in the schema:
//! a rule cannot tell a real change from the dry run that ClusterClass depends on.

use capi_provider_contract::api::{InfraMachineTemplate, TemplateStatus};
use capi_provider_runtime::Names;
use capi_provider_runtime::capi::Template;
use capi_provider_runtime::crd::Crd;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::cluster::LibvirtClusterSpec;
use super::machine::LibvirtMachineSpec;

pub fn machine_template_crd(names: &Names) -> Crd {
    rules(Crd::of::<LibvirtMachineTemplate>(names))
}

/// The rules of a machine template at either version.
pub fn rules(crd: Crd) -> Crd {
    crd.rule(
        "!has(self.template.spec.providerID)",
        "a template cannot have a providerID: it names one instance",
    )
}

pub fn cluster_template_crd(names: &Names) -> Crd {
    Crd::of::<LibvirtClusterTemplate>(names)
}

/// The machines to make. It cannot change: make a new template, and point to that.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "infrastructure.cluster.x-k8s.io",
    version = "v1alpha2",
    kind = "LibvirtMachineTemplate",
    namespaced
)]
#[kube(status = "TemplateStatus", derive = "Default")]
#[kube(doc = "The LibvirtMachines of a MachineDeployment or a control plane.")]
pub struct LibvirtMachineTemplateSpec {
    /// What each LibvirtMachine is made from.
    pub template: Template<LibvirtMachineSpec>,
}

impl InfraMachineTemplate<LibvirtMachineSpec> for LibvirtMachineTemplate {
    fn machine_spec(&self) -> &LibvirtMachineSpec {
        &self.spec.template.spec
    }
}

/// The clusters to make. It cannot change: make a new template, and point to that.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "infrastructure.cluster.x-k8s.io",
    version = "v1alpha2",
    kind = "LibvirtClusterTemplate",
    namespaced
)]
#[kube(doc = "The LibvirtClusters of a ClusterClass.")]
pub struct LibvirtClusterTemplateSpec {
    /// What each LibvirtCluster is made from.
    pub template: Template<LibvirtClusterSpec>,
}
