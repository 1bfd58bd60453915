//! Tells apart the instances that have had the same id. A bare-metal host, or a hypervisor's VM, keeps its id for the
//! next machine, which may be another scenario's.
//!
//! Each *life* of an id has a key of its own in the listings that scenarios see. A new life begins when nothing holds
//! the last one any more, and the id either comes back after it was gone, or is named by another object.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::listing::{Listing, bare, is_named, key_of_life};

/// A providerID that an InfraMachine or a pool has.
pub struct Claim {
    /// The object's title, which a move does not change.
    pub owner: String,
    pub provider_id: String,
    /// False once the object is being deleted.
    pub holds: bool,
    /// A pool may rightly get a new instance under an old id.
    pub is_pool: bool,
}

#[derive(Default)]
struct Life {
    owners: BTreeSet<String>,
    is_listed: bool,
    /// The harness has removed it, whatever its owner still says.
    is_removed: bool,
    /// Since the start of the run.
    first_listed: Duration,
}

/// By id, oldest first.
#[derive(Default)]
pub struct Lives(BTreeMap<String, Vec<Life>>);

impl Lives {
    /// Takes in a listing that began after the claims were read, and gives it with a key for each life.
    pub fn follow(&mut self, listing: Listing, claims: &[Claim], at: Duration) -> Listing {
        for (_, lives) in self.0.iter_mut().filter(|(id, _)| !listing.has(id)) {
            lives.iter_mut().for_each(|life| life.is_listed = false);
        }
        listing.renamed(|id| {
            let lives = self.0.entry(id.to_owned()).or_default();
            let claims = claims
                .iter()
                .filter(|claim| is_named(id, &claim.provider_id));
            let (holding, leaving): (Vec<_>, Vec<_>) = claims.partition(|claim| claim.holds);
            let is_new =
                |claim: &Claim| lives.iter().all(|life| !life.owners.contains(&claim.owner));
            let newcomers = Vec::from_iter(holding.iter().copied().filter(|claim| is_new(claim)));
            let goes_on = lives.last().is_some_and(|life| {
                let is_held = !life.is_removed
                    && holding
                        .iter()
                        .any(|claim| life.owners.contains(&claim.owner));
                is_held || (life.is_listed && (life.owners.is_empty() || newcomers.is_empty()))
            });
            if !goes_on {
                lives.push(Life {
                    first_listed: at,
                    ..Life::default()
                });
            }
            let number = lives.len();
            let life = &mut lives[number - 1];
            life.is_listed = true;
            life.owners
                .extend(newcomers.iter().map(|claim| claim.owner.clone()));
            if life.owners.is_empty() {
                let pools = holding.iter().filter(|claim| claim.is_pool);
                life.owners.extend(pools.map(|claim| claim.owner.clone()));
            }
            leaving
                .into_iter()
                .for_each(|claim| adopt(lives, &claim.owner));
            key_of_life(id, number)
        })
    }

    /// For an object that may have come and gone between two listings.
    pub fn adopt(&mut self, owner: &str, provider_id: &str) {
        for (_, lives) in self
            .0
            .iter_mut()
            .filter(|(id, _)| is_named(id, provider_id))
        {
            adopt(lives, owner);
        }
    }

    pub fn note_removal(&mut self, key: &str) {
        if let Some(life) = self.0.get_mut(bare(key)).and_then(|lives| lives.last_mut()) {
            life.is_removed = true;
        }
    }

    fn all(&self) -> impl DoubleEndedIterator<Item = (String, &Life)> {
        self.0.iter().flat_map(|(id, lives)| {
            let numbered = lives.iter().enumerate();
            numbered.map(move |(index, life)| (key_of_life(id, index + 1), life))
        })
    }

    fn get(&self, key: &str) -> Option<&Life> {
        self.all()
            .find(|(other, _)| other == key)
            .map(|(_, life)| life)
    }

    pub fn keys(&self) -> BTreeSet<String> {
        self.all().map(|(key, _)| key).collect()
    }

    /// The key of the latest life that the owner has had under this providerID.
    pub fn of(&self, owner: &str, provider_id: &str) -> Option<String> {
        let is_its = |(key, life): &(String, &Life)| {
            life.owners.contains(owner) && is_named(key, provider_id)
        };
        self.all().rfind(is_its).map(|(key, _)| key)
    }

    pub fn owners(&self, key: &str) -> BTreeSet<String> {
        self.get(key)
            .map(|life| life.owners.clone())
            .unwrap_or_default()
    }

    /// A line of a timeline.
    pub fn describe(&self, key: &str) -> String {
        let at = self
            .get(key)
            .map(|life| life.first_listed)
            .unwrap_or_default();
        format!("{:6.2}s  {key} is first listed", at.as_secs_f64())
    }
}

/// Gives the oldest life that has no owner to one who has had none.
fn adopt(lives: &mut [Life], owner: &str) {
    if lives.iter().all(|life| !life.owners.contains(owner))
        && let Some(life) = lives.iter_mut().find(|life| life.owners.is_empty())
    {
        life.owners.insert(owner.to_owned());
    }
}
