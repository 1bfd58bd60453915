//! What puts Acme to the test: the rig, the simulation, the soak and the benchmark. All of this is internal.
#![doc(hidden)]

pub mod bench;
pub mod rig;
pub mod simulation;
pub mod soak;

use std::path::Path;
use std::time::Duration;

/// The checkout that this was built from.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .ancestors()
        .nth(2)
        .expect("this package is two folders down")
}

/// Reads a flag's value.
fn duration(text: &str) -> Result<Duration, &'static str> {
    let time = humantime::parse_duration(text)
        .ok()
        .filter(|time| time.as_secs() <= 7 * 24 * 3600);
    time.ok_or("give a time of up to a week, such as 30s or 10m")
}
