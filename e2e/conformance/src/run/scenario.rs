//! What a scenario is, and what it needs of a run.

use futures::future::LocalBoxFuture;

use super::{lab::Lab, step::Step};
use crate::{config::Key, rules::Rule};

pub const MANAGED_BY_ANNOTATION: &str = "cluster.x-k8s.io/managed-by";
pub const BYPASSES_PROXY: &str =
    "the manager's writes do not come through the harness's proxy; let it use {kubeconfig}";
pub const NOT_OWN: &str = "with --kubeconfig, the manager is out of the harness's reach";

#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Key(Key),
    /// A sample pool, without which its rules do not apply.
    Pool,
    /// A sample machine that names an IPAM pool, without which its rules do not apply.
    Addresses,
    /// The scenario counts what appears at the cloud.
    Alone,
    /// The scenario breaks the cloud, so it runs alone.
    Proxy,
    /// The scenario restarts the manager, so it runs alone.
    Manager,
}

pub struct Scenario {
    /// Part of its namespace's name.
    pub name: &'static str,
    /// The most that it could have alive at once.
    pub machines: u32,
    pub needs: &'static [Need],
    /// It runs if any of these is selected.
    pub rules: &'static [&'static Rule],
    pub play: fn(&Lab) -> LocalBoxFuture<'_, Step>,
}

impl Scenario {
    pub fn runs_alone(&self) -> bool {
        let is_shared = |need: &Need| matches!(need, Need::Key(_) | Need::Pool | Need::Addresses);
        !self.needs.iter().all(is_shared)
    }

    pub fn has_pools(&self) -> bool {
        self.needs.contains(&Need::Pool)
    }
}
