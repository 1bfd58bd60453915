//! The InfraMachineTemplate: tells an autoscaler what a Node would offer, so that it can scale from
//! zero. It is the smallest reconciler, with its plan, facts and status in one file.

use std::convert::Infallible;
use std::sync::Arc;

use capi_provider_runtime::account::{Access, Source, Usage, User};
use capi_provider_runtime::capi::Object;
use capi_provider_runtime::reconcile::{
    Decision, Done, Fact, History, Memory, Outcome, Reason, Reconciler, Report,
};
use capi_provider_runtime::store::{Store, Stored};
use kube::core::object::HasStatus;
use tokio::time::Instant;

use crate::api::{InfraMachineTemplate, TemplateStatus};
use crate::cloud::{Capacity, Cloud};
use crate::{Session, Stores, credentials, reasons};

pub struct TemplateReconciler<C: Cloud>(pub Arc<Stores<C>>);

pub struct Observation<C: Cloud> {
    template: Arc<Stored<C::MachineTemplate>>,
    cluster_is_paused: bool,
    has_credentials: bool,
    capacity: Fact<Capacity, Need>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Need {
    Capacity,
}

impl<C: Cloud> TemplateReconciler<C> {
    /// A template has the credentials of the Cluster that core has made its owner.
    fn access(&self, template: &Stored<C::MachineTemplate>) -> Access {
        let infra_cluster = self.0.cached_infra_cluster(template);
        credentials::choose::<C>(template, infra_cluster.as_deref(), None).current
    }
}

impl<C: Cloud> Reconciler for TemplateReconciler<C> {
    type Kind = C::MachineTemplate;
    type Observation = Observation<C>;
    type Need = Need;
    /// It changes nothing but its status.
    type Step = Infallible;

    fn store(&self) -> &Store<Self::Kind> {
        &self.0.templates
    }

    async fn begin(
        &self,
        template: Arc<Stored<Self::Kind>>,
        _: History<Infallible>,
    ) -> Result<Observation<C>, Report> {
        let cluster = self
            .0
            .clusters
            .find(template.ns(), template.cluster_name())
            .await?;
        Ok(Observation {
            cluster_is_paused: cluster.is_some_and(|cluster| cluster.spec.paused),
            has_credentials: self.access(&template).source != Source::Manager
                || self.0.accounts.has_own_credentials(),
            template,
            capacity: Fact::unknown(Need::Capacity),
        })
    }

    fn plan(seen: &Observation<C>) -> Result<Decision<Infallible>, Need> {
        let template = &seen.template;
        if template.is_deleting() {
            return Ok(Decision::Ignore);
        }
        if template.is_paused() || seen.cluster_is_paused {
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
            .status()
            .is_none_or(|status| status.capacity.is_none())
        {
            if !seen.has_credentials {
                // A ClusterClass's templates stay so for good, since only their copies are used.
                // Helm, Flux and Argo CD would wait for ever if that read as `Ready=False`.
                let message = "No Cluster with credentials uses this template.";
                return Ok(Decision::report(reasons::NOT_IN_USE, message));
            }
            seen.capacity.need()?;
        }
        Ok(Decision::report(Reason::READY, "The capacity is known."))
    }

    async fn observe(
        &self,
        need: Need,
        seen: &mut Observation<C>,
        _: &mut Memory,
    ) -> Result<(), Report> {
        let Need::Capacity = need;
        let access = self.access(&seen.template);
        let cloud = Session::open(&self.0.accounts, &access, Instant::now()).await?;
        seen.capacity
            .set(cloud.capacity(seen.template.machine_spec()).await?);
        Ok(())
    }

    async fn act(&self, step: &Infallible, _: &Observation<C>) -> Result<Done<Self::Kind>, Report> {
        match *step {}
    }

    fn status(seen: &Observation<C>, outcome: &Outcome) -> TemplateStatus {
        let mut status = seen.template.status().cloned().unwrap_or_default();
        outcome.set_conditions(&*seen.template, status.conditions.get_or_insert_default());
        if let Some(capacity) = seen.capacity.known() {
            (status.capacity, status.node_info) = capacity.in_status();
        }
        status
    }
}

impl<C: Cloud> User for TemplateReconciler<C> {
    /// It has nothing at the cloud, so it keeps no Secret.
    fn usage(&self, template: &Stored<Self::Kind>) -> Usage {
        Usage {
            access: self.access(template),
            secrets: Vec::new(),
            claim: None,
        }
    }
}
