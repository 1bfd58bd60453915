//! Fetches the facts of a `Life`, and takes the steps that every kind has.

use capi_provider_runtime::capi::Object;
use capi_provider_runtime::launch::Record;
use capi_provider_runtime::reconcile::{Done, Memory, Report};
use capi_provider_runtime::store::{Kind, Store};

use super::{Chore, Life, Need, Wait, addresses};
use crate::cloud::{Cloud, Created, Instance, Owned};
use crate::{Session, Stores};

type Result<T> = std::result::Result<T, Report>;

/// The object's way to the cloud.
pub async fn open<C: Cloud>(stores: &Stores<C>, life: &Life<impl Kind>) -> Result<Session<C>> {
    Session::open(&stores.accounts, &life.credentials.current, life.since).await
}

/// It changes no object, and nothing at the cloud.
pub async fn observe<C: Cloud, K: Kind>(
    stores: &Stores<C>,
    store: &Store<K>,
    need: Need,
    life: &mut Life<K>,
    memory: &mut Memory,
) -> Result<()> {
    let namespace = life.object.ns();
    match need {
        Need::Confirmation => {
            store.confirm(&life.object).await?;
            let name = life.cluster_name.as_deref();
            life.cluster = stores.clusters.fetch(namespace, name).await?;
            life.read_past_caches.set(());
        }
        Need::UnheldSecrets => {
            let mut unheld = Vec::new();
            for name in life.credentials.secrets() {
                if stores.accounts.is_unheld(namespace, &name).await? {
                    unheld.push(name);
                }
            }
            life.unheld_secrets.set(unheld);
        }
        Need::Account => life.account.set(account(stores, life).await?),
        Need::OfferedAccount => life.offered_account.set(match &life.credentials.offered {
            Some(offered) => Some(stores.accounts.identify(offered).await?),
            None => None,
        }),
        Need::Operation => {
            let record = life.record();
            let operation =
                match record.and_then(|it| it.updating.as_ref().or(it.operation.as_ref())) {
                    Some(id) => Some(open(stores, life).await?.operation(id).await?),
                    None => None,
                };
            life.operation.set(operation);
        }
        Need::HasOperations => {
            let cloud = open(stores, life).await?;
            life.has_operations.set(cloud.has_operations().await?);
        }
        Need::Claimed => life.claimed.set(addresses::observe(stores, life).await?),
        Need::Wait(wait) => {
            let lag = open(stores, life).await?.lag().await?;
            let length = match wait {
                Wait::Absence(_) => lag.of_absence(),
                Wait::Create(_) => lag.of_create(),
                Wait::NextAttempt(attempt) => lag.of_next_attempt(attempt),
            };
            // Creates may be sent right up to a deletion, so a wait that began before it proves nothing.
            let timer = format!("{wait:?}, deleted: {}", life.object.is_deleting());
            life.waits.insert(wait, memory.has_waited(&timer, length));
        }
    }
    Ok(())
}

/// While the periodic list of the recorded account works, there is no need to ask about a Secret that
/// is held. A session that does not open is a reason to ask: the Secret may now be another account's.
async fn account<C: Cloud>(stores: &Stores<C>, life: &Life<impl Kind>) -> Result<Result<String>> {
    let mut access = life.credentials.current.clone();
    if let Some(record) = life.record() {
        if life.unheld_secrets.known().is_some_and(Vec::is_empty)
            && let Ok(cloud) = open(stores, life).await
            && cloud.is_listed::<Instance>()
        {
            return Ok(Ok(record.account.clone()));
        }
        access.account = None;
    }
    stores.accounts.identify(&access).await
}

pub async fn act<C: Cloud, K: Kind>(
    stores: &Stores<C>,
    store: &Store<K>,
    chore: &Chore,
    life: &Life<K>,
) -> Result<Done<K>> {
    let object = &life.object;
    Ok(match chore {
        Chore::AddFinalizer => Done::Wrote(store.add_finalizer(object).await?),
        Chore::StoreRecord(record) => Done::Wrote(record.store(store, object).await?),
        Chore::RemoveFinalizer => Done::Wrote(store.remove_finalizer(object).await?),
        Chore::HoldSecret(name) => {
            stores.accounts.hold(object.ns(), name).await?;
            Done::Called
        }
        Chore::Claim(claim) => {
            addresses::create(stores, life, claim).await?;
            Done::Called
        }
        Chore::Release(claim) => {
            stores.claims.delete(claim).await?;
            Done::Called
        }
        Chore::Warn(warning) => {
            store
                .warn(object, warning.reason.name(), &warning.message)
                .await;
            Done::Called
        }
    })
}

/// Ends a step that has sent a create with this record. If the cloud answered with an operation,
/// the record must name it: nothing else could tell us that it has failed.
pub async fn note_operation<K: Kind>(
    store: &Store<K>,
    life: &Life<K>,
    record: &Record,
    created: Created<impl Owned>,
) -> Result<Done<K>> {
    match created {
        Created::Operation(id) if record.operation.as_ref() != Some(&id) => {
            tracing::info!(operation = id, "the cloud is at work");
            let mut record = record.clone();
            record.operation = Some(id);
            return Ok(Done::Wrote(record.store(store, &life.object).await?));
        }
        Created::Resource(made) => tracing::info!(id = made.id(), "created the {}", made.kind()),
        Created::Operation(_) | Created::Accepted => {}
    }
    Ok(Done::Called)
}
