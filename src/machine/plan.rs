//! The InfraMachine contract, top to bottom. The first clause that matches wins.
//!
//! A name in brackets is the clause's row in `docs/contract.md`. Each `?` asks for a fact that is not yet known.

use super::observe::{Need, Observation};
use crate::api::AcmeCluster;
use crate::capi::{self, Cluster, Machine};
use crate::cloud::{self, Instance, ProviderId, State};
use crate::controller::{Object, Outcome, Reason, Record};

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Finish(Outcome),
    AddFinalizer,
    /// Adds the finalizer too.
    WriteRecord {
        account: String,
    },
    Launch(Record),
    SetProviderId(String),
    Register {
        balancer: String,
        instance: String,
    },
    Update(Instance),
    Deregister {
        balancer: String,
        instance: String,
    },
    Terminate(String),
    RemoveFinalizer,
}

type Plan<'a> = Result<Step, &'a Need>;

pub fn plan(seen: &Observation) -> Plan<'_> {
    let machine = &*seen.machine;
    // [watch-filter]
    if !seen.selected {
        return Ok(Step::Finish(Outcome::Ignored));
    }
    // [pause] Before deletion, because `clusterctl move` deletes what it has copied.
    let relatives = seen.relatives.as_ref()?;
    if capi::is_paused(machine, relatives.cluster.as_deref().map(|cluster| &cluster.object)) {
        return Ok(Step::Finish(Outcome::Paused));
    }
    if machine.is_deleting() {
        return delete(seen);
    }
    if let Some(error) = &machine.unreadable {
        return report(Reason::Unreadable, format!("{error}. Correct it, or delete the machine."));
    }
    // [owner] Cluster API creates this object before its Machine.
    let Some(owner) = &relatives.owner else {
        return report(
            Reason::WaitingForMachine,
            "No Machine owns this yet. One must name it in spec.infrastructureRef.",
        );
    };
    // [cluster]
    let Some(cluster) = &relatives.cluster else {
        let name = seen.cluster_name().unwrap_or_default();
        return report(Reason::WaitingForCluster, format!("The Cluster {name} does not exist. Create it."));
    };
    // [failure]
    if let Some(status) = machine.status.as_ref().filter(|status| status.failure_reason.is_some()) {
        let reason = if machine.spec.provider_id.is_some() { Reason::Gone } else { Reason::InvalidSpec };
        return report(reason, status.failure_message.clone().unwrap_or_default());
    }
    let step = match &machine.spec.provider_id {
        None => launch(seen, owner, cluster)?,
        Some(_) if machine.has_our_finalizer() => follow(seen)?,
        Some(_) => Step::AddFinalizer,
    };
    // [finalizer] It comes before everything else. When nothing is awaited, it rides along with the record.
    Ok(if machine.has_our_finalizer() || matches!(step, Step::WriteRecord { .. }) { step } else { Step::AddFinalizer })
}

/// The machine has no providerID yet.
fn launch<'a>(seen: &'a Observation, owner: &Machine, cluster: &Cluster) -> Plan<'a> {
    let record = match Record::of(&*seen.machine) {
        Ok(record) => record,
        Err(damaged) => return Ok(Step::Finish(Outcome::Report(damaged))),
    };
    // [provider-id] An earlier create may have taken effect without our hearing of it.
    if let Some(record) = &record
        && let Some(Instance { zone, id, .. }) = seen.launched.as_ref()?
    {
        return Ok(Step::SetProviderId(ProviderId { account: &record.account, zone, id }.to_string()));
    }
    // [cluster-infrastructure] Without its AcmeCluster we could not tell whose credentials to use.
    let lacks_infra = cluster.spec.infrastructure_ref.to::<AcmeCluster>().is_some() && seen.infra_cluster().is_none();
    if !cluster.infrastructure_provisioned() || (lacks_infra && record.is_none()) {
        let message = format!("The infrastructure of the Cluster {} is not ready. See its conditions.", cluster.name());
        return report(Reason::WaitingForClusterInfrastructure, message);
    }
    // [bootstrap-data]
    if owner.spec.bootstrap.data_secret_name.as_ref().is_none_or(String::is_empty) {
        let message =
            format!("The Machine {} has no spec.bootstrap.dataSecretName yet. See its conditions.", owner.name());
        return report(Reason::WaitingForBootstrapData, message);
    }
    if let Err(problem) = seen.bootstrap_data.as_ref()? {
        return Ok(Step::Finish(Outcome::Report(problem.clone())));
    }
    // [launch-once] The record is stored first, and a create never follows from a cached read alone.
    let Some(record) = record else {
        return Ok(match seen.account.as_ref()? {
            Ok(account) => Step::WriteRecord { account: account.clone() },
            Err(problem) => Step::Finish(Outcome::Report(problem.clone())),
        });
    };
    seen.fresh.as_ref()?;
    Ok(Step::Launch(record))
}

/// The machine has a providerID, so it never launches again.
fn follow(seen: &Observation) -> Plan<'_> {
    // [ownership]
    let not_ours = || {
        report(Reason::NotOurs, "spec.providerID names an instance that is not this machine's. Replace the machine.")
    };
    let Some(ProviderId { id, .. }) = seen.provider_id() else { return not_ours() };
    let instance = match seen.named.as_ref()? {
        Some(instance) if seen.is_ours(instance) => instance,
        Some(_) => return not_ours(),
        // [lost-instance]
        None if *seen.absence_is_final.as_ref()? => {
            return report(Reason::Gone, format!("The instance {id} no longer exists. Replace the machine."));
        }
        None => return report(Reason::NotFound, format!("The cloud does not show the instance {id}. Looking again.")),
    };
    let why = instance.state_reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
    match &instance.state {
        State::Pending => report(Reason::Provisioning, format!("The instance {id} is starting.")),
        State::Running => running(seen, instance),
        State::Stopped => {
            report(Reason::Stopped, format!("The instance {id} is stopped{why}. Start it, or replace the machine."))
        }
        State::Other(state) => {
            report(Reason::UnknownState, format!("The instance {id} is {state}{why}. See the cloud."))
        }
        State::Terminating => report(Reason::Deleting, format!("The instance {id} is being ended at the cloud{why}.")),
        State::Terminated => {
            report(Reason::Gone, format!("The instance {id} was terminated{why}. Replace the machine."))
        }
    }
}

fn running<'a>(seen: &'a Observation, instance: &Instance) -> Plan<'a> {
    // [register]
    if seen.is_control_plane() {
        let balancers = seen.balancers.as_ref()?;
        if let Some(balancer) = balancers.iter().find(|balancer| !balancer.targets.contains(&instance.id)) {
            return Ok(Step::Register { balancer: balancer.id.clone(), instance: instance.id.clone() });
        }
        // A lagging list must not let the machine skip its registration.
        if balancers.is_empty()
            && !seen.was_provisioned()
            && seen.infra_cluster().is_some_and(crate::cluster::has_balancer)
        {
            return report(
                Reason::Provisioning,
                "The cluster's load balancer does not show in this machine's account yet.",
            );
        }
    }
    // [update]
    if cloud::needs_update(instance, &seen.machine.spec) {
        return Ok(Step::Update(instance.clone()));
    }
    // [ready]
    report(Reason::Ready, format!("The instance {} is running.", instance.id))
}

/// Needs no Machine, Cluster, AcmeCluster, bootstrap data or readable spec, and never creates anything.
fn delete(seen: &Observation) -> Plan<'_> {
    let machine = &*seen.machine;
    if !machine.has_our_finalizer() {
        return Ok(Step::Finish(Outcome::Ignored));
    }
    let record = match Record::of(machine) {
        Err(damaged) if seen.provider_id().is_none() => return Ok(Step::Finish(Outcome::Report(damaged))),
        record => record.ok().flatten(),
    };
    // Ours may be found by either name. As a rule, the providerID leads to the token's instance.
    let mut sought = Vec::new();
    if let Some(ProviderId { id, .. }) = seen.provider_id() {
        sought.push((Some(id), seen.named.as_ref()?.as_ref()));
    }
    if let Some(record) = record
        && !sought.iter().any(|(_, found)| found.is_some_and(|found| record.launched(machine, found.mark.as_ref())))
    {
        let found = seen.launched.as_ref()?.as_ref();
        sought.push((found.map(|found| found.id.as_str()), found));
    }
    // [ownership]
    sought.retain(|(_, found)| found.is_none_or(|found| seen.is_ours(found)));
    let found = || sought.iter().filter_map(|(_, found)| *found);

    // [delete-instance]
    if let Some(Instance { id, .. }) = found().find(|found| found.state.is_live()) {
        seen.fresh.as_ref()?;
        return Ok(deregister(seen, id)?.unwrap_or(Step::Terminate(id.clone())));
    }
    if let Some(Instance { id, .. }) = found().find(|found| found.state == State::Terminating) {
        return report(Reason::Deleting, format!("The instance {id} is ending."));
    }
    // [no-leak]
    if sought.iter().any(|(_, found)| found.is_none()) && !*seen.absence_is_final.as_ref()? {
        return report(
            Reason::Deleting,
            "The cloud shows no instance. Waiting out any create that is still on its way.",
        );
    }
    // [remove-finalizer]
    for id in sought.iter().filter_map(|(id, _)| *id) {
        if let Some(step) = deregister(seen, id)? {
            return Ok(step);
        }
    }
    Ok(Step::RemoveFinalizer)
}

/// [deregister] Whatever the balancer's list of targets says, since that may lag.
fn deregister<'a>(seen: &'a Observation, instance: &str) -> Result<Option<Step>, &'a Need> {
    if seen.owner().is_some() && !seen.is_control_plane() {
        return Ok(None);
    }
    let balancer = seen.balancers.as_ref()?.first();
    Ok(balancer.map(|balancer| Step::Deregister { balancer: balancer.id.clone(), instance: instance.into() }))
}

fn report<'a>(reason: Reason, message: impl Into<String>) -> Plan<'a> {
    Ok(Step::Finish(Outcome::Report(reason.because(message))))
}
