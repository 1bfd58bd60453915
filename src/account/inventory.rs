//! What an account was last seen to hold. It spares settled objects any call of their own.

use std::collections::BTreeMap;

use tokio::time::Instant;

use crate::cloud::{Balancer, Instance};

/// After this many failed lists in a row, what we remember is too old to report.
const FAILURES: u32 = 3;

#[derive(Default)]
pub struct Inventory {
    pub instances: Known<Instance>,
    pub balancers: Known<Balancer>,
    /// True if `balancers` is complete as of the last list.
    pub listed: bool,
    failures: u32,
}

/// By id. The time is that of our last direct call about the item, if we made one.
#[derive(Default)]
pub struct Known<T>(BTreeMap<String, (T, Option<Instant>)>);

impl<T: Clone> Known<T> {
    pub fn get(&self, id: &str) -> Option<&T> {
        self.0.get(id).map(|(item, _)| item)
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.0.values().map(|(item, _)| item)
    }

    pub fn learn(&mut self, id: &str, item: &T) {
        self.0
            .insert(id.into(), (item.clone(), Some(Instant::now())));
    }

    pub fn forget(&mut self, id: &str) {
        self.0.remove(id);
    }

    fn replace(&mut self, list: impl Iterator<Item = (String, T)>, as_of: Option<Instant>) {
        self.0.retain(|_, (_, learned)| *learned > as_of);
        list.for_each(|(id, item)| _ = self.0.entry(id).or_insert((item, None)));
    }
}

impl Inventory {
    /// A list may show the cloud as it was at `as_of`. What we have learned since then is better.
    pub fn replace(
        &mut self,
        instances: Vec<Instance>,
        balancers: Vec<Balancer>,
        as_of: Option<Instant>,
    ) {
        self.instances.replace(
            instances.into_iter().map(|item| (item.id.clone(), item)),
            as_of,
        );
        self.balancers.replace(
            balancers.into_iter().map(|item| (item.id.clone(), item)),
            as_of,
        );
        (self.listed, self.failures) = (true, 0);
    }

    pub fn list_failed(&mut self) {
        self.failures += 1;
        if self.failures >= FAILURES {
            *self = Self {
                failures: FAILURES,
                ..Self::default()
            };
        }
    }
}
