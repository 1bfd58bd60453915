//! The reasons that the plans give in the `Ready` condition. The reference provider's
//! `docs/failure-modes.md` explains each.
//!
//! The runtime's `Reason` has the others: `READY`, and those for calls that fail.

use capi_provider_runtime::reconcile::{Class, Reason};

pub const NOT_IN_USE: Reason = Reason::new("NotInUse", Class::Healthy);

pub const WAITING_FOR_MACHINE: Reason = Reason::new("WaitingForMachine", Class::Waiting);
pub const WAITING_FOR_MACHINES: Reason = Reason::new("WaitingForMachines", Class::Waiting);
pub const WAITING_FOR_MACHINE_POOL: Reason = Reason::new("WaitingForMachinePool", Class::Waiting);
pub const WAITING_FOR_CLUSTER: Reason = Reason::new("WaitingForCluster", Class::Waiting);
pub const WAITING_FOR_CLUSTER_INFRASTRUCTURE: Reason =
    Reason::new("WaitingForClusterInfrastructure", Class::Waiting);
pub const WAITING_FOR_BOOTSTRAP_DATA: Reason =
    Reason::new("WaitingForBootstrapData", Class::Waiting);
pub const WAITING_FOR_ENDPOINT: Reason = Reason::new("WaitingForEndpoint", Class::Waiting);
pub const POOLS_ARE_OFF: Reason = Reason::new("PoolsAreOff", Class::Waiting);
pub const BOOTSTRAP_DATA_STALE: Reason = Reason::new("BootstrapDataStale", Class::Waiting);
pub const ROLLING: Reason = Reason::new("Rolling", Class::Waiting);
pub const DRAINING: Reason = Reason::new("Draining", Class::Waiting);

pub const DELETING: Reason = Reason::new("Deleting", Class::InProgress);
pub const UPDATING: Reason = Reason::new("Updating", Class::InProgress);
/// Claims are not watched, so that a provider which makes none needs no right to them.
pub const WAITING_FOR_ADDRESS: Reason = Reason::new("WaitingForAddress", Class::InProgress);
pub const NOT_FOUND: Reason = Reason::new("NotFound", Class::InDoubt);

pub const STOPPED: Reason = Reason::new("Stopped", Class::Broken);
pub const UNKNOWN_STATE: Reason = Reason::new("UnknownState", Class::Broken);
pub const NOT_OURS: Reason = Reason::new("NotOurs", Class::Broken);
pub const TOO_FEW_MEMBERS: Reason = Reason::new("TooFewMembers", Class::Broken);
pub const GONE: Reason = Reason::new("Gone", Class::Broken);

pub const OTHER_CLOUD: Reason = Reason::new("OtherCloud", Class::Failed);
pub const BOOTSTRAP_DATA_UNAVAILABLE: Reason =
    Reason::new("BootstrapDataUnavailable", Class::Failed);
pub const BOOTSTRAP_DATA_REFUSED: Reason = Reason::new("BootstrapDataRefused", Class::Failed);
pub const OPERATION_FAILED: Reason = Reason::new("OperationFailed", Class::Failed);
