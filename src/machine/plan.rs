//! The InfraMachine contract, top to bottom. The first clause that matches wins.
//!
//! A name in brackets is the clause's row in `docs/contract.md`. Each `?` asks for a fact that is not yet known.

use super::observe::{Need, Observation};
use crate::api::AcmeCluster;
use crate::capi::{self, Cluster, Machine};
use crate::cloud::{self, Instance, ProviderId, State};
use crate::cluster::has_balancer;
use crate::controller::{Halt, Object, Outcome, Record, report};

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    AddFinalizer,
    /// For this account. It adds the finalizer too.
    WriteRecord(String),
    Launch(Record),
    SetProviderId(String),
    /// The ids of the balancer and the instance.
    Register(String, String),
    Deregister(String, String),
    Update(Instance),
    Terminate(String),
    RemoveFinalizer,
}

pub type Plan = Result<Step, Halt<Need>>;

pub fn plan(seen: &Observation) -> Plan {
    let machine = &*seen.machine;
    // [watch-filter]
    if !seen.selected {
        return Err(Halt::Finish(Outcome::Ignored));
    }
    // [pause] Before deletion, because `clusterctl move` deletes what it has copied.
    let relatives = seen.relatives.as_ref()?;
    if capi::is_paused(
        machine,
        relatives.cluster.as_deref().map(|cluster| &cluster.object),
    ) {
        return Err(Halt::Finish(Outcome::Paused));
    }
    if machine.is_deleting() {
        return delete(seen);
    }
    if let Some(error) = &machine.unreadable {
        report!(Unreadable, "{error}. Correct it, or delete the machine.");
    }
    // [owner] Cluster API creates this object before its Machine.
    let Some(owner) = &relatives.owner else {
        report!(
            WaitingForMachine,
            "No Machine owns this yet. One must name it in spec.infrastructureRef."
        );
    };
    // [cluster]
    let Some(cluster) = &relatives.cluster else {
        report!(
            WaitingForCluster,
            "Create the Cluster {}: it does not exist.",
            seen.cluster_name().unwrap_or("")
        );
    };
    // [failure]
    if let Some(status) = machine
        .status
        .as_ref()
        .filter(|status| status.failure_reason.is_some())
    {
        let message = status.failure_message.as_deref().unwrap_or_default();
        if machine.spec.provider_id.is_some() {
            report!(Gone, "{message}")
        } else {
            report!(InvalidSpec, "{message}")
        }
    }
    // [finalizer] It comes before all else. When nothing is awaited, it rides along with the launch record.
    match (machine.has_our_finalizer(), &machine.spec.provider_id) {
        (false, None) => match launch(seen, owner, cluster) {
            first @ (Ok(Step::WriteRecord(_)) | Err(Halt::Observe(_))) => first,
            _ => Ok(Step::AddFinalizer),
        },
        (false, Some(_)) => Ok(Step::AddFinalizer),
        (true, None) => launch(seen, owner, cluster),
        (true, Some(_)) => follow(seen),
    }
}

/// The machine has no providerID yet.
fn launch(seen: &Observation, owner: &Machine, cluster: &Cluster) -> Plan {
    // [provider-id] An earlier create may have taken effect without our hearing of it.
    let record = Record::of(&*seen.machine)?;
    if let Some(record) = &record
        && let Some(Instance { zone, id, .. }) = seen.launched.as_ref()?
    {
        return Ok(Step::SetProviderId(
            ProviderId {
                account: &record.account,
                zone,
                id,
            }
            .to_string(),
        ));
    }
    // [cluster-infrastructure] Without its AcmeCluster we could not tell whose credentials to use.
    let lacks_infra = cluster
        .spec
        .infrastructure_ref
        .to::<AcmeCluster>()
        .is_some()
        && seen.infra_cluster().is_none();
    if !cluster.infrastructure_provisioned() || (lacks_infra && record.is_none()) {
        report!(
            WaitingForClusterInfrastructure,
            "See the Cluster {}: its infrastructure is not ready.",
            cluster.name()
        );
    }
    // [bootstrap-data]
    if owner
        .spec
        .bootstrap
        .data_secret_name
        .as_ref()
        .is_none_or(String::is_empty)
    {
        report!(
            WaitingForBootstrapData,
            "See the Machine {}: it has no bootstrap.dataSecretName yet.",
            owner.name()
        );
    }
    seen.bootstrap_data.as_ref()?;
    // [launch-once] The record is stored first, and a create never follows from a cached read alone.
    let Some(record) = record else {
        return Ok(Step::WriteRecord(seen.account.clone()?));
    };
    seen.fresh.as_ref()?;
    // [no-leak] A delete that is under way ignores a new finalizer. Core marks the Machine before it starts one.
    if !*seen.is_wanted.as_ref()? {
        report!(
            WaitingForMachine,
            "The Machine is being deleted, so nothing is launched."
        );
    }
    Ok(Step::Launch(record))
}

/// The machine has a providerID, so it never launches again.
fn follow(seen: &Observation) -> Plan {
    // [ownership]
    let Some(ProviderId { id, .. }) = seen.provider_id() else {
        report!(
            NotOurs,
            "spec.providerID is not in this machine's account. Replace the machine."
        );
    };
    let instance = match seen.named.as_ref()? {
        Some(instance) if seen.is_ours(instance) => instance,
        Some(_) => report!(
            NotOurs,
            "The instance {id} is not marked as this machine's. Replace the machine."
        ),
        // [lost-instance]
        None if *seen.absence_is_final.as_ref()? => {
            report!(Gone, "The instance {id} is gone. Replace the machine.")
        }
        None => report!(
            NotFound,
            "The cloud does not show the instance {id}. Looking again."
        ),
    };
    let why = instance
        .state_reason
        .as_ref()
        .map(|reason| format!(" ({reason})"))
        .unwrap_or_default();
    match &instance.state {
        State::Pending => report!(Provisioning, "The instance {id} is starting."),
        State::Running => running(seen, instance),
        State::Stopped => report!(
            Stopped,
            "The instance {id} is stopped{why}. Start it, or replace the machine."
        ),
        State::Other(state) => report!(
            UnknownState,
            "The instance {id} is {state}{why}. See the cloud."
        ),
        State::Terminating => report!(
            Deleting,
            "The instance {id} is being ended at the cloud{why}."
        ),
        State::Terminated => report!(
            Gone,
            "The instance {id} was terminated{why}. Replace the machine."
        ),
    }
}

fn running(seen: &Observation, instance: &Instance) -> Plan {
    // [register]
    if seen.is_control_plane() {
        let balancers = seen.balancers.as_ref()?;
        if let Some(balancer) = balancers
            .iter()
            .find(|balancer| !balancer.targets.contains(&instance.id))
        {
            return Ok(Step::Register(balancer.id.clone(), instance.id.clone()));
        }
        // A lagging list must not let the machine skip its registration.
        if balancers.is_empty()
            && !seen.was_provisioned()
            && seen.infra_cluster().is_some_and(has_balancer)
        {
            report!(
                Provisioning,
                "The cluster's load balancer does not show in this machine's account yet."
            );
        }
    }
    // [update]
    if cloud::needs_update(instance, &seen.machine.spec) {
        return Ok(Step::Update(instance.clone()));
    }
    // [ready]
    report!(Ready, "The instance {} is running.", instance.id)
}

/// Needs no Machine, Cluster, AcmeCluster, bootstrap data or readable spec, and never creates anything.
fn delete(seen: &Observation) -> Plan {
    let machine = &*seen.machine;
    if !machine.has_our_finalizer() {
        return Err(Halt::Finish(Outcome::Ignored));
    }
    // Ours may be found by either name. As a rule, the providerID leads to the token's instance.
    let named = seen.provider_id().map(|named| named.id);
    let record = if named.is_some() {
        seen.record()
    } else {
        Record::of(machine)?
    };
    let mut sought = if named.is_some() {
        vec![(named, seen.named.as_ref()?.as_ref())]
    } else {
        vec![]
    };
    if let Some(record) = record
        && !sought.iter().any(|(_, found)| {
            found.is_some_and(|found| record.launched(machine, found.mark.as_ref()))
        })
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
        return deregister_before(Step::Terminate(id.clone()), seen, id);
    }
    if let Some(Instance { id, .. }) = found().find(|found| found.state == State::Terminating) {
        report!(Deleting, "The instance {id} is ending.");
    }
    // [no-leak]
    if sought.iter().any(|(_, found)| found.is_none()) && !*seen.absence_is_final.as_ref()? {
        report!(
            Deleting,
            "The cloud shows no instance. Waiting out any create that is still on its way."
        );
    }
    // [remove-finalizer]
    let gone = sought.iter().find_map(|(id, _)| *id);
    gone.map_or(Ok(Step::RemoveFinalizer), |id| {
        deregister_before(Step::RemoveFinalizer, seen, id)
    })
}

/// [deregister] Whatever the balancer's list of targets says, since that may lag.
fn deregister_before(next: Step, seen: &Observation, instance: &str) -> Plan {
    let may_be_registered = seen.is_control_plane() || seen.owner().is_none();
    let balancer = if may_be_registered {
        seen.balancers.as_ref()?.first()
    } else {
        None
    };
    Ok(balancer.map_or(next, |balancer| {
        Step::Deregister(balancer.id.clone(), instance.into())
    }))
}
