//! What a user might do, and what the provider must then do. Each acts only through the API server, the config's
//! commands, signals and a proxy, so the provider's language does not matter, nor whether core is real.

/// Declares scenarios: `name machines [needs] function => rules;`.
macro_rules! scenarios {
    ($($name:literal $machines:literal [$($need:expr),*] $play:ident => $($rule:ident),+;)*) => {
        pub(super) const ALL: &[crate::run::scenario::Scenario] = &[$(crate::run::scenario::Scenario {
            name: $name,
            machines: $machines,
            needs: &[$($need),*],
            rules: &[$($rule),+],
            play: |lab| Box::pin($play(lab)),
        }),*];
    };
}

mod addresses;
mod cloud;
mod crash;
mod deletion;
mod drift;
mod external;
mod gates;
mod lifecycle;
mod lost_reply;
mod manager;
mod moving;
mod neighbours;
mod outage;
mod pause;
mod pools;
mod stage;
mod stale_cache;
mod templates;

pub use self::addresses::names_pool;
use super::scenario::Scenario;
use crate::rules::{
    Rule, Selection,
    contract::{CONDITIONS_VALID, MANAGER_READS_V1BETA2, MOVE_OWNER_CHAIN, MOVE_UNBLOCKS},
    robust::{
        ENDPOINT_STABLE, NO_LEAKED_INSTANCES, NO_LEAKED_RESOURCES, PROVIDER_ID_STABLE,
        SECRETS_NOT_IN_LOG, SECRETS_NOT_IN_OBJECTS,
    },
};

impl Scenario {
    /// Some rules, such as those on leaks, are judged over a whole run. Selected by themselves, they still get each
    /// scenario in which they can fail, so that their verdict is the same.
    pub fn is_wanted(&self, selection: &Selection) -> bool {
        let endings = [
            deletion::ALL,
            stale_cache::ALL,
            crash::ALL,
            lost_reply::ALL,
            outage::ALL,
            pools::ALL,
        ];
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
        addresses::ALL,
        external::ALL,
        templates::ALL,
        neighbours::ALL,
        drift::ALL,
        deletion::ALL,
        lost_reply::ALL,
        outage::ALL,
        stale_cache::ALL,
        crash::ALL,
        manager::ALL,
    ]
    .into_iter()
    .flatten()
}
