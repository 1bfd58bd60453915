//! EC2, in the provider's own terms. Nothing outside this folder knows AWS.
//!
//! `seam.rs` says what the plans ask of a cloud, in the types of `types.rs`. Those two are
//! the same for every cloud. `adapter.rs` answers, with the help of the other files.

mod adapter;
pub mod balancers;
mod errors;
pub mod instances;
mod keys;
pub mod network;
pub mod query;
mod seam;
mod tags;
mod types;
mod user_data;

pub use self::adapter::{Adapter, Connector, EXAMPLES, Settings};
pub use self::keys::Credentials;
pub use self::seam::{Cloud, Connect, Conventions};
pub use self::types::{
    Balancer, BootstrapData, Capacity, Filter, Group, GroupTemplate, Id, Instance, Launch, Member,
    NewBalancer, Part, ProviderId, State, Zone,
};

/// One change to a cluster's network, in this cloud's terms.
pub type Change = <Adapter as Conventions>::Change;
/// The request for such a change.
pub type NetworkChange<'a> = types::NetworkChange<'a, Change>;
