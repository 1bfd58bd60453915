//! The InfraMachineTemplate: tells an autoscaler what a Node would offer, so that it can scale from
//! zero. It is the smallest reconciler, with its plan, facts and status in one file.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;

use capi_provider_runtime::account::{Access, Usage, User};
use capi_provider_runtime::capi::{Cluster, NodeInfo, Object};
use capi_provider_runtime::reconcile::{
    Decision, Fact, Failure, Memory, Outcome, Reason, Reconciler,
};
use capi_provider_runtime::store::{Store, Stored};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use crate::api::{InfraCluster, InfraMachineTemplate, InfraMachineTemplateStatus};
use crate::cloud::Capacity;
use crate::credentials::{self, cached_infra_cluster};
use crate::reasons;
use crate::session::{Accounts, Session};

pub struct TemplateReconciler {
    pub templates: Store<InfraMachineTemplate>,
    pub infra_clusters: Store<InfraCluster>,
    pub clusters: Store<Cluster>,
    pub accounts: Accounts,
}

pub struct Observation {
    template: Arc<Stored<InfraMachineTemplate>>,
    is_selected: bool,
    has_credentials: bool,
    cluster_is_paused: Fact<bool, Need>,
    capacity: Fact<Capacity, Need>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Need {
    ClusterIsPaused,
    Capacity,
}

impl TemplateReconciler {
    /// A template has the credentials of the Cluster that core has made its owner.
    fn access(&self, template: &Stored<InfraMachineTemplate>) -> Access {
        let (namespace, cluster) = (template.ns(), template.cluster_name());
        let infra_cluster =
            cached_infra_cluster(&self.clusters, &self.infra_clusters, namespace, cluster);
        credentials::choose(template, None, infra_cluster.as_deref(), None).current
    }
}

impl Reconciler for TemplateReconciler {
    type Kind = InfraMachineTemplate;
    type Observation = Observation;
    type Need = Need;
    /// It changes nothing but its status.
    type Step = Infallible;

    fn store(&self) -> &Store<InfraMachineTemplate> {
        &self.templates
    }

    fn begin(&self, template: Arc<Stored<InfraMachineTemplate>>) -> Observation {
        Observation {
            is_selected: self.templates.selects(&template),
            has_credentials: self.access(&template).secret.is_some()
                || self.accounts.has_own_credentials(),
            template,
            cluster_is_paused: Fact::unknown(Need::ClusterIsPaused),
            capacity: Fact::unknown(Need::Capacity),
        }
    }

    fn object(seen: &Observation) -> &Stored<InfraMachineTemplate> {
        &seen.template
    }

    fn plan(seen: &Observation) -> Result<Decision<Infallible>, Need> {
        let template = &seen.template;
        if !seen.is_selected || template.is_deleting() {
            return Ok(Decision::Ignore);
        }
        if template.is_paused() || *seen.cluster_is_paused.need()? {
            return Ok(Decision::Paused);
        }
        if let Some(error) = template.unreadable() {
            return Ok(Decision::report(
                Reason::UNREADABLE,
                format!("{error}. Replace the template."),
            ));
        }
        // [capacity] The spec cannot change, so the cloud is asked once.
        if template
            .status
            .as_ref()
            .is_none_or(|status| status.capacity.is_none())
        {
            if !seen.has_credentials {
                let message = "No Cluster with credentials uses this template yet.";
                return Ok(Decision::report(reasons::WAITING_FOR_CLUSTER, message));
            }
            seen.capacity.need()?;
        }
        Ok(Decision::report(Reason::READY, "The capacity is known."))
    }

    async fn observe(
        &self,
        need: Need,
        seen: &mut Observation,
        _: &mut Memory,
    ) -> Result<(), Failure> {
        let template = &seen.template;
        match need {
            Need::ClusterIsPaused => {
                let cluster = self
                    .clusters
                    .find(template.ns(), template.cluster_name())
                    .await?;
                seen.cluster_is_paused
                    .set(cluster.is_some_and(|cluster| cluster.spec.paused));
            }
            Need::Capacity => {
                let cloud = Session::open(&self.accounts, &self.access(template)).await?;
                seen.capacity
                    .set(cloud.capacity(&template.spec.template.spec).await?);
            }
        }
        Ok(())
    }

    async fn act(
        &self,
        step: Infallible,
        _: &mut Observation,
        _: &mut Memory,
    ) -> Result<(), Failure> {
        match step {}
    }

    fn status(seen: &Observation, outcome: &Outcome) -> InfraMachineTemplateStatus {
        let mut status = seen.template.status.clone().unwrap_or_default();
        outcome.set_conditions(&*seen.template, status.conditions.get_or_insert_default());
        if let Some(capacity) = seen.capacity.known() {
            status.capacity = Some(BTreeMap::from([
                ("cpu".into(), Quantity(capacity.cpus.to_string())),
                (
                    "memory".into(),
                    Quantity(format!("{}Mi", capacity.memory_mib)),
                ),
                (
                    "ephemeral-storage".into(),
                    Quantity(format!("{}Gi", capacity.disk_gib)),
                ),
            ]));
            status.node_info = Some(NodeInfo {
                architecture: Some(capacity.architecture.clone()),
                operating_system: Some("linux".into()),
            });
        }
        status
    }
}

impl User for TemplateReconciler {
    /// It has nothing at the cloud, so it keeps no Secret.
    fn usage(&self, template: &Stored<InfraMachineTemplate>) -> Usage {
        Usage {
            access: self.access(template),
            secrets: Vec::new(),
            claim: None,
        }
    }
}
