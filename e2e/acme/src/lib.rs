//! What puts Acme to the test: the rig, the simulation and the benchmark. All of this is internal.
#![doc(hidden)]

pub mod bench;
pub mod simulation;

use std::time::Duration;

pub use acme_rig::{self as rig, root};

/// Reads a flag's value.
fn duration(text: &str) -> Result<Duration, &'static str> {
    let time = humantime::parse_duration(text)
        .ok()
        .filter(|time| time.as_secs() <= 7 * 24 * 3600);
    time.ok_or("give a time of up to a week, such as 30s or 10m")
}
