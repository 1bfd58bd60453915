//! A manager: the provider as `main` puts it together, on the runtime's own watches, queues and poller.

use std::sync::Arc;

use capi_provider_runtime::manager::{Flags, Manager};
use cluster_api_provider_acme::api::NAMES;
use cluster_api_provider_acme::cloud::provider;
use rand::RngExt;
use tokio::sync::Notify;
use tokio::time::sleep;

use super::world::{Process, Shared, ms};
use super::{cloud, transport};

/// What every manager starts from.
#[derive(Clone)]
pub struct Kit {
    pub flags: Flags,
    /// It is slow to make, so each manager has a clone with a transport of its own.
    pub client: fakecloud_sdk::Client,
}

/// Runs a manager, and starts it again after each crash. `crash` causes one.
pub async fn supervise(world: Shared, kit: Kit, store: usize, label: char, crash: Arc<Notify>) {
    for life in 1.. {
        let process = Process::new(world.clone(), store, format!("{label}{life}"));
        tokio::select! {
            biased;
            () = process.died.notified() => {}
            () = crash.notified() => process.kill(),
            ended = run(process.clone(), &kit) => {
                world.lock().require(false, "no panic", format_args!("{ended}"));
            }
        }
        let downtime = {
            let mut world = world.lock();
            world.count("crashes");
            world.trace(format_args!("{} crashes", process.name));
            world.dice.random_range(1..1500)
        };
        sleep(ms(downtime)).await;
    }
}

async fn run(process: Arc<Process>, kit: &Kit) -> anyhow::Error {
    let seed = process.world.lock().dice.random();
    let provider = provider(cloud::connector(&kit.client, process.clone()));
    let (flags, kube) = (kit.flags.clone(), transport::client(process));
    let make = |clouds| std::future::ready(Manager::simulated(NAMES, flags, clouds, kube, seed));
    match provider.manager(make).await {
        Ok(manager) => manager.run_simulated().await,
        Err(error) => error,
    }
}
