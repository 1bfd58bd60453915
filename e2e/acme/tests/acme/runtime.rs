//! The runtime under an author's own reconciler, on a real API server and on several threads.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use capi_provider_contract::api::MachineStatus;
use capi_provider_contract::cloud::Conventions;
use capi_provider_runtime::account::{
    Access, CloudAddress, Error, Identity, Limits, Platform, Round, Session, Usage, User,
};
use capi_provider_runtime::capi::Object;
use capi_provider_runtime::manager;
use capi_provider_runtime::reconcile::{
    Decision, Done, History, Memory, Outcome, Reason, Reconciler, Report,
};
use capi_provider_runtime::store::{Store, Stored};
use clap::Parser;
use cluster_api_provider_acme::api::{InfraMachine, NAMES};
use k8s_openapi::ByteString;
use kube::CustomResource;
use serde::{Deserialize, Serialize};
use tokio_util::task::AbortOnDropHandle;

use crate::scene::*;

struct NoCloud;

impl Platform for NoCloud {
    type Credentials = ();
    type Client = ();
    const LIMITS: Limits = cluster_api_provider_acme::cloud::Adapter::LIMITS;
    const RESOURCE_KINDS: &[&str] = &[];

    fn credentials_from_secret(_: &BTreeMap<String, ByteString>) -> Result<()> {
        Ok(())
    }

    fn credentials_from_file(_: &Path) -> Result<()> {
        Ok(())
    }

    fn address(&self) -> CloudAddress<()> {
        CloudAddress::Fixed(String::new())
    }

    fn connect(&self, (): &(), _: Option<&str>, _: Option<&str>) {}

    async fn identity((): &()) -> Result<Identity, Error> {
        unreachable!("no object has an account")
    }

    async fn survey(_: &Session<Self>, _: &Round<'_>) -> Result<(), Report> {
        Ok(())
    }
}

/// Takes fifty steps, and is then ready. The label `fault` makes it misbehave.
struct Counter(Store<InfraMachine>);

struct Count {
    machine: Arc<Stored<InfraMachine>>,
    history: History<u32>,
}

impl Reconciler for Counter {
    type Kind = InfraMachine;
    type Observation = Count;
    type Need = ();
    type Step = u32;

    fn store(&self) -> &Store<InfraMachine> {
        &self.0
    }

    async fn begin(
        &self,
        machine: Arc<Stored<InfraMachine>>,
        history: History<u32>,
    ) -> Result<Count, Report> {
        Ok(Count { machine, history })
    }

    fn plan(seen: &Count) -> Result<Decision<u32>, ()> {
        match seen.machine.label("fault") {
            Some("panic") => panic!("a secret"),
            Some("unanswered-need") => Err(()),
            _ => Ok((0..50)
                .find(|step| !seen.history.has_taken(|it| it == step))
                .map_or(Decision::report(Reason::READY, ""), Decision::Act)),
        }
    }

    async fn observe(&self, (): (), _: &mut Count, _: &mut Memory) -> Result<(), Report> {
        Ok(())
    }

    async fn act(&self, _: &u32, _: &Count) -> Result<Done<InfraMachine>, Report> {
        Ok(Done::Called)
    }

    fn status(seen: &Count, outcome: &Outcome) -> MachineStatus {
        let mut status = seen.machine.status.clone().unwrap_or_default();
        outcome.set_conditions(&*seen.machine, status.conditions.get_or_insert_default());
        status.failure_domain =
            (seen.machine.label("fault") == Some("invalid-status")).then(String::new);
        status
    }
}

impl User for Counter {
    fn usage(&self, _: &Stored<InfraMachine>) -> Usage {
        Usage {
            access: Access::default(),
            secrets: Vec::new(),
            claim: None,
        }
    }
}

#[derive(CustomResource, Clone, Debug, Default, Serialize, Deserialize)]
#[kube(
    group = "example.com",
    version = "v1",
    kind = "Unserved",
    namespaced,
    schema = "disabled",
    derive = "Default"
)]
struct UnservedSpec {}

/// Gives the error with which the manager ends.
async fn run_counter(world: &World) -> Result<AbortOnDropHandle<anyhow::Error>> {
    let flags = cluster_api_provider_acme::Flags::try_parse_from([
        "-",
        "--cloud-endpoint=-",
        "--namespace",
        &world.ns,
    ])?;
    let mut manager =
        manager::Manager::simulated(NAMES, flags.manager, NoCloud, world.kube.client(), 0)?;
    let machines = manager.watch();
    // Nothing would be reconciled if the manager waited for this kind.
    manager.watch_optional::<Unserved>();
    manager.reconcile(Counter(machines.clone()));
    manager.on_change(&machines, |change| {
        assert_ne!(change.object().label("fault"), Some("watch-panic"))
    });
    Ok(AbortOnDropHandle::new(tokio::spawn(
        manager.run_simulated(),
    )))
}

fn with_fault(fault: Option<&str>) -> Value {
    json!({"metadata": {"labels": {"fault": fault}}})
}

#[tokio::test(flavor = "multi_thread")]
async fn a_long_plan_runs_to_its_end_and_an_authors_bug_shows_in_the_condition_until_it_is_gone()
-> Result<()> {
    let world = world(&[]).await?;
    let _manager = run_counter(&world).await?;
    let machine = world
        .kube
        .create(&world.object("AcmeMachine", "m", json!({})))
        .await?;
    for (fault, reason) in [
        ("panic", "InternalError"),
        ("unanswered-need", "InternalError"),
        ("invalid-status", "ApiServerError"),
    ] {
        world.reason(&machine, "Ready").await?;
        world.kube.patch(&machine, with_fault(Some(fault))).await?;
        let failed = world.reason(&machine, reason).await?;
        assert!(
            condition(&failed, "Ready")["status"] == "Unknown"
                && !message(&failed).contains("a secret")
        );
        world.kube.patch(&machine, with_fault(None)).await?;
    }
    world.reason(&machine, "Ready").await.map(drop)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_watch_that_panics_ends_the_manager() -> Result<()> {
    let world = world(&[]).await?;
    let manager = run_counter(&world).await?;
    let machine = world
        .kube
        .create(&world.object("AcmeMachine", "m", json!({})))
        .await?;
    world.reason(&machine, "Ready").await?;
    world
        .kube
        .patch(&machine, with_fault(Some("watch-panic")))
        .await?;
    assert!(
        tokio::time::timeout(PATIENCE, manager)
            .await??
            .to_string()
            .contains("panicked")
    );
    Ok(())
}
