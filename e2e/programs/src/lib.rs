//! Finds Kubernetes' own programs, and runs programs that end with their owner.
//!
//! The testbed and the fake cloud share this. It knows no Cluster API, so that the cloud need not.
//! It is internal to this workspace: others use it through `capi-testbed`, whose tests cover it.

mod ports;
mod process;
mod programs;
mod wait;
mod watchdog;

pub use ports::{free_port, is_free};
pub use process::{Process, Program, Signal};
pub use programs::{Archive, Programs, Sources, env_path};
pub use wait::{PATIENCE, wait_for};
pub use watchdog::Scratch;
