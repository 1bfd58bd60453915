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

mod deletion;
mod drift;
mod gates;
mod lifecycle;
mod manager;
mod neighbours;
mod pause;
mod templates;

use futures::future::LocalBoxFuture;

use super::{Step, cloud::Action, describe, lab::Lab};
use crate::rules::Rule;

pub const MANAGED_BY_ANNOTATION: &str = "cluster.x-k8s.io/managed-by";

#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    List,
    Command(Action),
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

/// The plainest come first, since the rest depend on what they show.
pub fn all() -> impl Iterator<Item = &'static Scenario> {
    [
        lifecycle::ALL,
        gates::ALL,
        pause::ALL,
        templates::ALL,
        neighbours::ALL,
        drift::ALL,
        deletion::ALL,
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
