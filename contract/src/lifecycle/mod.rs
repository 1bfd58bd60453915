//! Making a cloud resource exactly once, and ending it: the part of the plan that every kind shares.
//!
//! An instance, a load balancer, a part of a network and a group all live the same life. `plan.rs`
//! decides about it, from the facts in `life.rs`. `io.rs` fetches those, and takes the steps.
//! `addresses.rs` has the same for the static addresses that an object claims.

mod addresses;
mod io;
mod life;
mod plan;
#[cfg(test)]
mod tests;

#[cfg(test)]
pub use self::addresses::Claimed;
pub use self::addresses::{Claim, Claiming, claim_addresses, release_addresses};
pub use self::io::{act, note_operation, observe, open};
pub use self::life::{Life, Need, Search, Wait};
pub use self::plan::*;
