//! A manager: the provider's own wiring, on the runtime's own watches, queues and poller.

use std::sync::Arc;

use capi_provider_runtime::manager::{Flags, Manager};
use cluster_api_provider_acme::api::NAMES;
use cluster_api_provider_acme::session::Clouds;
use cluster_api_provider_acme::wiring;
use rand::RngExt;
use tokio::sync::Notify;
use tokio::time::sleep;

use super::cloud::Links;
use super::transport;
use super::world::{Process, Shared, ms};

/// Runs a manager, and starts it again after each crash. `crash` causes one.
pub async fn supervise(world: Shared, flags: Flags, store: usize, label: char, crash: Arc<Notify>) {
    for life in 1.. {
        let process = Process::new(world.clone(), store, format!("{label}{life}"));
        tokio::select! {
            biased;
            () = process.died.notified() => {}
            () = crash.notified() => process.kill(),
            ended = run(process.clone(), flags.clone()) => {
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

async fn run(process: Arc<Process>, flags: Flags) -> anyhow::Error {
    let seed = process.world.lock().dice.random();
    let clouds = Clouds::new(Links(process.clone()));
    match Manager::simulated(NAMES, flags, clouds, transport::client(process), seed) {
        Ok(mut manager) => {
            wiring::register(&mut manager);
            manager.run_simulated().await
        }
        Err(error) => error,
    }
}
