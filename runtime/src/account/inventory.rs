//! What an account was last seen to hold. It spares settled objects any call of their own.

use std::any::{Any, TypeId};
use std::collections::BTreeMap;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::launch::Mark;

/// Something at a cloud that an [`Inventory`] can remember.
pub trait Resource: Any + Send {
    /// What it is called in the log and in the gauge of orphans, such as `instance`.
    fn kind(&self) -> &'static str;

    /// Its id, which no other of its type has.
    fn id(&self) -> &str;

    /// Its mark, unless it has none or has ended. Only what has one can be an orphan.
    fn live_mark(&self) -> Option<&Mark> {
        None
    }
}

/// What one account was last seen to hold, by type and id.
#[derive(Default)]
pub struct Inventory {
    shelves: Mutex<BTreeMap<TypeId, Shelf>>,
}

#[derive(Default)]
struct Shelf {
    items: BTreeMap<String, Item>,
    /// True once a whole list has been taken in.
    is_listed: bool,
}

struct Item {
    resource: Box<dyn Resource>,
    /// When a call about this very item last told us of it. `None` if it comes from a list.
    learned: Option<Instant>,
}

impl Item {
    fn get<T: Resource>(&self) -> Option<&T> {
        let resource: &dyn Any = &*self.resource;
        resource.downcast_ref()
    }
}

impl Inventory {
    /// The resource with this id, as last seen.
    pub fn get<T: Resource + Clone>(&self, id: &str) -> Option<T> {
        self.read(id, T::clone)
    }

    /// One part of it, with no copy of the rest.
    pub fn read<T: Resource, R>(&self, id: &str, part: impl FnOnce(&T) -> R) -> Option<R> {
        self.with_shelf::<T, _>(|shelf| shelf.items.get(id)?.get().map(part))
    }

    /// What `pick` gives for the first resource for which it gives anything.
    pub fn find_map<T: Resource, R>(&self, pick: impl Fn(&T) -> Option<R>) -> Option<R> {
        self.with_shelf::<T, _>(|shelf| shelf.items.values().find_map(|it| pick(it.get()?)))
    }

    /// The resources that pass the test, as last seen.
    pub fn filter<T: Resource + Clone>(&self, test: impl Fn(&T) -> bool) -> Vec<T> {
        self.with_shelf::<T, _>(|shelf| {
            let all = shelf.items.values().filter_map(Item::get);
            all.filter(|resource| test(resource)).cloned().collect()
        })
    }

    /// As [`Inventory::get`], if a call has told us of it since this time.
    pub fn get_since<T: Resource + Clone>(&self, since: Instant, id: &str) -> Option<T> {
        self.with_shelf::<T, _>(|shelf| {
            let item = shelf.items.get(id).filter(|it| it.learned >= Some(since))?;
            item.get().cloned()
        })
    }

    /// As [`Inventory::filter`], among those that calls have told us of since this time.
    pub fn filter_since<T: Resource + Clone>(
        &self,
        since: Instant,
        test: impl Fn(&T) -> bool,
    ) -> Vec<T> {
        self.with_shelf::<T, _>(|shelf| {
            let recent = shelf.items.values().filter(|it| it.learned >= Some(since));
            let recent = recent.filter_map(Item::get);
            recent.filter(|resource| test(resource)).cloned().collect()
        })
    }

    /// True if it holds any resource of this type.
    pub fn has<T: Resource>(&self) -> bool {
        self.with_shelf::<T, _>(|shelf| !shelf.items.is_empty())
    }

    /// True if it holds a whole list of this type, so that what it lacks was absent then.
    pub fn is_listed<T: Resource>(&self) -> bool {
        self.with_shelf::<T, _>(|shelf| shelf.is_listed)
    }

    /// Remembers what a call has just told us.
    pub fn learn<T: Resource>(&self, resource: T) {
        let id = resource.id().to_owned();
        let item = Item {
            resource: Box::new(resource),
            learned: Some(Instant::now()),
        };
        self.with_shelf::<T, _>(|shelf| shelf.items.insert(id, item));
    }

    /// Drops a resource, so that whoever needs it asks the cloud.
    pub fn forget<T: Resource>(&self, id: &str) {
        self.with_shelf::<T, _>(|shelf| shelf.items.remove(id));
    }

    /// Takes in a whole list, which may show the cloud as it was at `as_of`. What calls have told
    /// us since then is newer, and stays.
    pub fn replace<T: Resource>(&self, list: Vec<T>, as_of: Option<Instant>) {
        self.with_shelf::<T, _>(|shelf| {
            shelf.items.retain(|_, item| item.learned > as_of);
            for resource in list {
                shelf
                    .items
                    .entry(resource.id().into())
                    .or_insert_with(|| Item {
                        resource: Box::new(resource),
                        learned: None,
                    });
            }
            shelf.is_listed = true;
        });
    }

    pub(super) fn clear(&self) {
        self.shelves.lock().clear();
    }

    pub(super) fn for_each(&self, mut visit: impl FnMut(&dyn Resource)) {
        for shelf in self.shelves.lock().values() {
            for item in shelf.items.values() {
                visit(&*item.resource);
            }
        }
    }

    fn with_shelf<T: Resource, R>(&self, work: impl FnOnce(&mut Shelf) -> R) -> R {
        work(self.shelves.lock().entry(TypeId::of::<T>()).or_default())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::time::advance;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// An id and a state. Each `N` is another type of resource.
    #[derive(Clone, Debug, PartialEq)]
    struct Thing<const N: u8 = 0>(&'static str, &'static str);

    impl<const N: u8> Resource for Thing<N> {
        fn kind(&self) -> &'static str {
            "thing"
        }

        fn id(&self) -> &str {
            self.0
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_list_replaces_what_is_older_than_it_and_spares_what_is_newer() {
        let inventory = Inventory::default();
        inventory.learn::<Thing>(Thing("changed", "old"));
        inventory.learn::<Thing>(Thing("gone", "old"));
        advance(SECOND).await;
        let as_of = Instant::now();
        advance(SECOND).await;
        inventory.learn::<Thing>(Thing("lagging", "new"));
        inventory.learn::<Thing>(Thing("unlisted", "new"));
        assert!(!inventory.is_listed::<Thing>());

        inventory.replace::<Thing>(
            vec![Thing("changed", "new"), Thing("lagging", "old")],
            Some(as_of),
        );
        let ids = ["changed", "lagging", "unlisted"];
        assert_eq!(
            inventory.filter::<Thing>(|_| true),
            ids.map(|id| Thing(id, "new"))
        );
        assert_eq!(inventory.filter_since::<Thing>(as_of, |_| true).len(), 2);
        assert!(inventory.is_listed::<Thing>());
    }

    #[test]
    fn types_are_kept_apart_and_nothing_is_known_after_a_clear() {
        let inventory = Inventory::default();
        inventory.learn(Thing::<1>("a", "one"));
        inventory.replace(vec![Thing::<2>("a", "two")], None);
        inventory.forget::<Thing<2>>("a");
        assert_eq!(inventory.get("a"), Some(Thing::<1>("a", "one")));
        assert_eq!(inventory.get::<Thing<2>>("a"), None);

        inventory.clear();
        assert!(inventory.get::<Thing<1>>("a").is_none() && !inventory.is_listed::<Thing<2>>());
    }
}
