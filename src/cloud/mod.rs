//! The cloud, in the provider's own terms. Nothing outside this folder knows the cloud's SDK.
//!
//! `seam.rs` says what the plans ask of a cloud, in the types of `types.rs`. Those two are
//! the same for every cloud. `adapter.rs` answers, with the help of the other files.

mod adapter;
pub mod convert;
// pools: begin
pub mod groups;
// pools: end
mod network;
mod seam;
pub mod tags;
mod types;

pub use self::adapter::{Adapter, Connector, Credentials, EXAMPLES, Settings};
pub use self::seam::{Cloud, Connect, Conventions};
pub use self::types::{
    Balancer, BootstrapData, Capacity, Filter, Group, GroupTemplate, Id, Instance, Launch, Member,
    NewBalancer, Part, ProviderId, State, Zone,
};

/// One change to a cluster's network, in this cloud's terms.
pub type Change = <Adapter as Conventions>::Change;
/// The request for such a change.
pub type NetworkChange<'a> = types::NetworkChange<'a, Change>;
