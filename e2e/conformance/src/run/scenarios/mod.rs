//! What a user might do, and what the provider must then do. Each acts only through the API server, the config's
//! commands, signals and a proxy, so the provider's language does not matter, nor whether core is real.

/// Declares scenarios: `name machines [needs] function => rules;`.
macro_rules! scenarios {
    ($($name:literal $machines:literal [$($need:expr),*] $play:ident => $($rule:ident),+;)*) => {
        pub(super) const ALL: &[super::Scenario] = &[$(super::Scenario {
            name: $name,
            machines: $machines,
            needs: &[$($need),*],
            rules: &[$($rule),+],
            play: |lab| Box::pin($play(lab)),
        }),*];
    };
}

mod cloud;
mod crash;
mod deletion;
mod drift;
mod external;
mod gates;
mod lifecycle;
mod manager;
mod moving;
mod neighbours;
mod outage;
mod pause;
mod pools;
mod templates;

use futures::future::LocalBoxFuture;

use super::{Step, describe, lab::Lab};
use crate::{
    config::Key,
    rules::{
        Rule, Selection,
        contract::{CONDITIONS_VALID, MANAGER_READS_V1BETA2, MOVE_OWNER_CHAIN, MOVE_UNBLOCKS},
        robust::{
            ENDPOINT_STABLE, NO_LEAKED_INSTANCES, NO_LEAKED_RESOURCES, PROVIDER_ID_STABLE,
            SECRETS_NOT_IN_LOG, SECRETS_NOT_IN_OBJECTS,
        },
    },
};

pub const MANAGED_BY_ANNOTATION: &str = "cluster.x-k8s.io/managed-by";
pub const NOT_OWN: &str = "with --kubeconfig, the manager is out of the harness's reach";

#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Key(Key),
    /// A sample pool, without which its rules do not apply.
    Pool,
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
        let is_shared = |need: &Need| matches!(need, Need::Key(_) | Need::Pool);
        !self.needs.iter().all(is_shared)
    }

    pub fn has_pools(&self) -> bool {
        self.needs.contains(&Need::Pool)
    }

    /// Some rules, such as those on leaks, are judged over a whole run. Selected by themselves, they still get each
    /// scenario in which they can fail, so that their verdict is the same.
    pub fn is_wanted(&self, selection: &Selection) -> bool {
        let endings = [deletion::ALL, crash::ALL, outage::ALL, pools::ALL];
        let may_leak = ["machine", "control-plane", "removal", "move"].contains(&self.name)
            || endings
                .into_iter()
                .flatten()
                .any(|other| other.name == self.name);
        let leaks = [NO_LEAKED_INSTANCES, NO_LEAKED_RESOURCES];
        let others: &[&Rule] = match self.name {
            "stale-cache" => &[PROVIDER_ID_STABLE, ENDPOINT_STABLE],
            "pool" => &[
                CONDITIONS_VALID,
                SECRETS_NOT_IN_OBJECTS,
                SECRETS_NOT_IN_LOG,
                MANAGER_READS_V1BETA2,
            ],
            "pool-move" => &[MOVE_UNBLOCKS, MOVE_OWNER_CHAIN],
            _ => &[],
        };
        let also = leaks.iter().filter(|_| may_leak).chain(others);
        self.rules
            .iter()
            .chain(also)
            .any(|rule| selection.checks(rule))
    }
}

/// The plainest come first, since the rest depend on what they show.
pub fn all() -> impl Iterator<Item = &'static Scenario> {
    [
        lifecycle::ALL,
        pools::ALL,
        cloud::ALL,
        gates::ALL,
        pause::ALL,
        moving::ALL,
        external::ALL,
        templates::ALL,
        neighbours::ALL,
        drift::ALL,
        deletion::ALL,
        outage::ALL,
        crash::ALL,
        manager::ALL,
    ]
    .into_iter()
    .flatten()
}

/// Why the API server refused an object. Trouble of any other kind stays an error.
fn refusal(error: anyhow::Error) -> Step<String> {
    match error.downcast_ref() {
        Some(kube::Error::Api(status)) if [400, 403, 422].contains(&status.code) => {
            Ok(describe(&error))
        }
        _ => Err(error.into()),
    }
}
