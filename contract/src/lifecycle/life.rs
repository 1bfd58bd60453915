//! What a plan may know about any object that has something at the cloud. It is plain data.

use std::collections::BTreeMap;
use std::sync::Arc;

use capi_provider_runtime::Names;
use capi_provider_runtime::capi::{Cluster, Object};
use capi_provider_runtime::launch::Record;
use capi_provider_runtime::reconcile::{self, History, Report};
use capi_provider_runtime::store::{Kind, Stored};
use tokio::time::Instant;

use super::addresses::{Claim, Claimed};
use crate::cloud::{Cloud, Mark, Operation, Owned};
use crate::credentials::{self, Choice};
use crate::stores::Home;

type Fact<T> = reconcile::Fact<T, Need>;

/// One for each fact of a `Life`.
#[derive(Clone, Debug, PartialEq)]
pub enum Need {
    Confirmation,
    UnheldSecrets,
    Account,
    OfferedAccount,
    Operation,
    HasOperations,
    Claimed,
    Wait(Wait),
}

/// A time that must pass before the cloud's reads can be believed. See `launch::Lag`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wait {
    /// Until it is final that this resource, which once existed, is not found.
    Absence(String),
    /// Until any create that was sent for this has landed, and shows.
    Create(String),
    /// Until the failed attempt of this number may be followed by another.
    NextAttempt(u32),
}

#[derive(Debug)]
pub struct Life<K> {
    pub object: Arc<Stored<K>>,
    pub cluster_name: Option<String>,
    pub cluster: Option<Arc<Stored<Cluster>>>,
    pub names: Names,
    /// An error if it is damaged.
    pub stored_record: Result<Option<Record>, Report>,
    pub credentials: Choice,
    /// That of the cloud which this manager calls.
    pub address: String,
    /// See `History::since`.
    pub since: Instant,
    /// One for each static address that the object needs.
    pub claims: Vec<Claim>,

    /// Known once the API server itself has shown the object as we have it. Fetching it also reads
    /// the Cluster anew, and from then on no fact comes from a cache or from the periodic list.
    pub read_past_caches: Fact<()>,
    /// The Secrets that the object names, and that could still be deleted or left behind.
    pub unheld_secrets: Fact<Vec<String>>,
    /// The account that the object's credentials are for.
    pub account: Fact<Result<String, Report>>,
    /// The account that the credentials in a changed `identityRef` are for, if there are such.
    pub offered_account: Fact<Option<Result<String, Report>>>,
    /// How the latest operation in the launch record is going, if it names one.
    pub operation: Fact<Option<Operation>>,
    /// True if this cloud may answer a create with an operation.
    pub has_operations: Fact<bool>,
    /// What has become of each of `claims`.
    pub claimed: Fact<Vec<Claimed>>,
    /// Whether each is over.
    pub waits: BTreeMap<Wait, bool>,
}

/// What came of looking for the resource that an object names by its id.
#[derive(Debug)]
pub enum Search<'a, R> {
    Ours(&'a R),
    /// It may be ours with its tags removed, or a stranger's that has been given the id since.
    Unmarked(&'a R),
    /// Its mark is another object's.
    Foreign,
    Missing,
}

impl<'a, R: Owned> Search<'a, R> {
    pub fn of(found: Option<&'a R>, is_ours: impl Fn(&Mark) -> bool) -> Self {
        let Some(found) = found else {
            return Self::Missing;
        };
        match found.mark() {
            Some(mark) if is_ours(mark) => Self::Ours(found),
            Some(mark) if !mark.token.is_empty() => Self::Foreign,
            _ => Self::Unmarked(found),
        }
    }
}

impl<K: Kind> Life<K> {
    /// `named_account` is the one in the object's providerID, if that holds one.
    pub fn new<C: Cloud, Step>(
        object: Arc<Stored<K>>,
        home: &Home<C>,
        named_account: Option<String>,
        address: &str,
        history: &History<Step>,
    ) -> Self {
        let infra_cluster = home.infra_cluster.as_deref();
        Self {
            cluster_name: home.name.clone(),
            cluster: home.cluster.clone(),
            names: C::NAMES,
            stored_record: Record::of(&C::NAMES, &*object),
            credentials: credentials::choose::<C>(&object, infra_cluster, named_account),
            address: address.into(),
            since: history.since(),
            claims: Vec::new(),
            object,
            read_past_caches: Fact::unknown(Need::Confirmation),
            unheld_secrets: Fact::unknown(Need::UnheldSecrets),
            account: Fact::unknown(Need::Account),
            offered_account: Fact::unknown(Need::OfferedAccount),
            operation: Fact::unknown(Need::Operation),
            has_operations: Fact::unknown(Need::HasOperations),
            claimed: Fact::unknown(Need::Claimed),
            waits: BTreeMap::new(),
        }
    }

    /// As `Fact::need`.
    pub fn is_over(&self, wait: Wait) -> Result<bool, Need> {
        self.waits.get(&wait).copied().ok_or(Need::Wait(wait))
    }

    /// True if the record's operation is known to have succeeded. A cluster's may be that of any of its creates.
    pub fn has_succeeded(&self) -> bool {
        self.operation.known() == Some(&Some(Operation::Succeeded))
    }

    pub fn is_paused(&self) -> bool {
        self.object.is_paused() || self.cluster.as_ref().is_some_and(|it| it.spec.paused)
    }

    pub fn has_finalizer(&self) -> bool {
        self.object.is_kept_by(self.names.finalizer)
    }

    /// True if facts may come from the periodic list. An ending cannot be undone, so a deletion never goes by that.
    pub fn is_at_rest(&self) -> bool {
        self.read_past_caches.known().is_none() && !self.object.is_deleting()
    }

    /// The launch record, unless it is missing or damaged.
    pub fn record(&self) -> Option<&Record> {
        self.stored_record.as_ref().ok()?.as_ref()
    }

    /// A launch record for the current credentials, which have turned out to be for this account.
    pub fn new_record(&self, account: &str) -> Record {
        let access = self.credentials.current.clone();
        let token = Record::token_for(&*self.object);
        let mut record = Record::new(token, account.into(), access.source, access.scope);
        record.cloud = Some(self.address.clone());
        record
    }

    /// The token in the record, or else the one that a new record would have.
    pub fn token(&self) -> String {
        match self.record() {
            Some(record) => record.token.clone(),
            None => Record::token_for(&*self.object),
        }
    }

    /// The mark that this record puts on what it makes.
    pub fn mark(&self, record: &Record) -> Mark {
        record.mark(
            &*self.object,
            self.cluster_name.as_deref().unwrap_or_default(),
        )
    }

    /// True if the resource was made for this object, with `token`.
    pub fn made(&self, resource: &impl Owned) -> bool {
        resource.mark().is_some_and(|mark| match self.record() {
            Some(record) => record.made(&*self.object, Some(mark)),
            None => mark.names(self.object.ns(), self.object.name()) && mark.token == self.token(),
        })
    }

    /// [ownership] For the mark on a resource that the object names by its id. Anyone who may edit
    /// the object can write an id there, and a cloud may give an old id to a new resource.
    ///
    /// Names decide only if there is no token to compare: another management cluster may use the same.
    pub fn owns(&self, mark: &Mark) -> bool {
        match self.record() {
            Some(record) => record.made(&*self.object, Some(mark)),
            None => self.is_named_in(mark, self.object.name()),
        }
    }

    /// True if the mark names the object of this name, in this object's namespace and Cluster.
    pub fn is_named_in(&self, mark: &Mark, name: &str) -> bool {
        mark.names(self.object.ns(), name)
            && self
                .cluster_name
                .as_ref()
                .is_none_or(|it| *it == mark.cluster)
    }
}
