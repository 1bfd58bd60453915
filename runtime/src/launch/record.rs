use std::sync::Arc;

use kube::Resource;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::Mark;
use crate::Names;
use crate::account::Source;
use crate::capi::Object;
use crate::reconcile::{Reason, Report};
use crate::store::{self, Kind, Store, Stored};

/// The launch record: what an object stores before anything is made for it.
///
/// It is an annotation, because `clusterctl move` keeps those and loses the status. A field that
/// has its default is left out, so a plain record is `{"token", "account", "secret"}`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Record {
    /// Makes each create idempotent, and finds what it made if the reply is lost.
    pub token: String,
    /// In any other account, "not found" would be a lie.
    pub account: String,
    /// These two store the [`Record::source`].
    #[serde(default, skip_serializing_if = "is_default")]
    secret: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    identity: Option<String>,
    /// The region or project, if the cloud has such.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scope: Option<String>,
    /// The cloud's address. At any other, too, "not found" may be a lie. Older records have none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cloud: Option<String>,
    /// For a member of a pool: the token in its instance's mark, which is the pool's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pool_token: Option<String>,
    /// Set once only deletion is left to do.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failure: Option<Failure>,
    /// How many creates have ended in an operation that failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attempt: u32,
    /// The operation that the latest create returned.
    #[serde(default, skip_serializing_if = "is_default")]
    pub operation: Option<String>,
    /// What the adapter has chosen for this attempt, such as a VM's id or a host.
    #[serde(default, skip_serializing_if = "is_default")]
    pub choice: Option<String>,
    /// The operation that is changing a machine's instance.
    #[serde(default, skip_serializing_if = "is_default")]
    pub updating: Option<String>,
    /// Whose failure, operations and choice those are, so that a copy of the object starts afresh.
    #[serde(default, skip_serializing_if = "is_default")]
    stored_by: Option<String>,
    /// For a cluster: whether it has a load balancer of ours.
    #[serde(default, skip_serializing_if = "is_default")]
    pub balancer: BalancerIs,
    #[serde(default, skip_serializing_if = "is_default")]
    adopted: Option<Adoption>,
}

/// What an object never recovers from, with the words for its user.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Failure {
    /// The cloud has refused a spec that cannot change.
    Refused(String),
    /// What was made for it is gone.
    Gone(String),
}

/// Whether a cluster has a load balancer of ours.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum BalancerIs {
    /// We have made one, or are about to.
    #[default]
    Ours,
    /// The endpoint is someone else's work.
    Absent,
}

/// The object `by` has taken over resources whose marks name the object `from`.
///
/// Both names are stored, so that a copy of the YAML under a third name takes nothing over.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Adoption {
    from: String,
    by: String,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Record {
    /// The token for a new record of this object.
    ///
    /// It follows from the UID, so a record that is lost comes back with the same token. It is
    /// stored all the same, because a move changes the UID.
    pub fn token_for(object: &impl Object) -> String {
        let hash = Sha256::digest(object.meta().uid.as_deref().unwrap_or_default());
        let bytes = std::array::from_fn(|index| hash[index]);
        uuid::Builder::from_custom_bytes(bytes)
            .into_uuid()
            .to_string()
    }

    /// A record for a first attempt.
    pub fn new(token: String, account: String, source: Source, scope: Option<String>) -> Self {
        let mut record = Self {
            token,
            cloud: None,
            pool_token: None,
            failure: None,
            stored_by: None,
            account,
            secret: None,
            identity: None,
            choice: None,
            updating: None,
            scope,
            attempt: 0,
            operation: None,
            balancer: BalancerIs::Ours,
            adopted: None,
        };
        record.set_source(source);
        record
    }

    /// Where the object's credentials come from.
    pub fn source(&self) -> Source {
        match (&self.secret, &self.identity) {
            (Some(name), _) => Source::Secret(name.clone()),
            (None, Some(name)) => Source::Shared(name.clone()),
            (None, None) => Source::Manager,
        }
    }

    /// Has the object use these credentials from now on.
    pub fn set_source(&mut self, source: Source) {
        (self.secret, self.identity) = match source {
            Source::Manager => (None, None),
            Source::Secret(name) => (Some(name), None),
            Source::Shared(name) => (None, Some(name)),
        };
    }

    /// The object's record, if it has one.
    ///
    /// A damaged record is an error, not an absence: a new token could launch a second time.
    pub fn of(names: &Names, object: &impl Object) -> Result<Option<Self>, Report> {
        let annotation = names.launch_annotation;
        let Some(text) = object.annotation(annotation) else {
            return Ok(None);
        };
        match serde_json::from_str::<Self>(text) {
            Ok(mut record) if Uuid::try_parse(&record.token).is_ok() => {
                Ok(Some(match record.stored_by.take() {
                    Some(name) if name != full_name(object) => record.afresh(),
                    _ => record,
                }))
            }
            _ => Err(Reason::UNREADABLE.because(format!(
                "Restore the damaged {annotation}, or remove it if nothing was launched."
            ))),
        }
    }

    /// Stores the record and the finalizer in one write, so that nothing is made without both.
    pub async fn store<K: Kind>(
        &self,
        store: &Store<K>,
        object: &Stored<K>,
    ) -> Result<Arc<Stored<K>>, store::Error> {
        store.patch(object.meta(), self.patch(store, object)).await
    }

    /// The patch that [`Record::store`] sends, for a caller who adds to it.
    pub fn patch<K: Kind>(&self, store: &Store<K>, object: &Stored<K>) -> Value {
        let mut patch = store.finalizer_patch(object, true);
        let annotation = store.names().launch_annotation;
        patch["metadata"]["annotations"] = json!({annotation: self.text_for(object)});
        patch
    }

    fn text_for(&self, object: &impl Object) -> String {
        let stored = Self {
            stored_by: (*self != self.clone().afresh()).then(|| full_name(object)),
            ..self.clone()
        };
        json!(stored).to_string()
    }

    /// Without all that tells how one object has fared.
    fn afresh(self) -> Self {
        Self {
            failure: None,
            operation: None,
            updating: None,
            choice: None,
            ..self
        }
    }

    /// The mark for what is made for this object, of this Cluster.
    pub fn mark(&self, object: &impl Object, cluster: &str) -> Mark {
        Mark {
            namespace: object.ns().into(),
            name: self.marked_name(object).into(),
            cluster: cluster.into(),
            token: self.token.clone(),
        }
    }

    /// The idempotency key for this attempt.
    ///
    /// The names are in it so that copied YAML, with a copied token, gets a resource of its own.
    pub fn key(&self, object: &impl Object) -> String {
        let key = format!(
            "{}/{}/{}",
            object.ns(),
            self.marked_name(object),
            self.token
        );
        match self.attempt {
            0 => key,
            attempt => format!("{key}/{attempt}"),
        }
    }

    /// True if the mark is on something that this record made for this object.
    pub fn made(&self, object: &impl Object, mark: Option<&Mark>) -> bool {
        mark.is_some_and(|mark| {
            mark.token == self.token && mark.names(object.ns(), self.marked_name(object))
        })
    }

    /// The record for another try, after its operation has failed. The key changes; the token never does.
    pub fn next_attempt(mut self) -> Self {
        self.attempt = self.attempt.saturating_add(1);
        self.operation = None;
        self.choice = None;
        self
    }

    /// False if the mark's token is not one that we would have made, and that a record could hold.
    pub fn can_adopt(mark: &Mark) -> bool {
        Uuid::try_parse(&mark.token).is_ok()
    }

    /// The record with which the object takes over whatever bears this mark.
    pub fn adopting(mut self, object: &impl Object, mark: &Mark) -> Self {
        self.token = mark.token.clone();
        self.adopted = (mark.name != object.name()).then(|| Adoption {
            from: mark.name.clone(),
            by: object.name().into(),
        });
        self
    }

    pub(crate) fn marked_name<'a>(&'a self, object: &'a impl Object) -> &'a str {
        match &self.adopted {
            Some(adoption) if adoption.by == object.name() => &adoption.from,
            _ => object.name(),
        }
    }
}

fn full_name(object: &impl Object) -> String {
    format!("{}/{}", object.ns(), object.name())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::capi::Cluster;
    use crate::names::TEST_NAMES;

    const TOKEN: &str = "00000000-0000-4000-8000-000000000000";

    fn object(name: &str, record: &str) -> Stored<Cluster> {
        let annotations = json!({TEST_NAMES.launch_annotation: record});
        let metadata = json!({"namespace": "ns", "name": name, "annotations": annotations});
        Stored::parse(&json!({"metadata": metadata}).to_string()).unwrap()
    }

    #[test]
    fn a_plain_record_keeps_its_text_and_its_key_and_means_that_we_made_the_balancer() {
        let text = format!(r#"{{"account":"a","secret":"s","token":"{TOKEN}"}}"#);
        let object = object("c", &text);
        let record = Record::of(&TEST_NAMES, &object).unwrap().unwrap();
        assert_eq!(json!(record), text.parse::<Value>().unwrap());
        assert_eq!(record.balancer, BalancerIs::Ours);
        assert_eq!(record.key(&object), format!("ns/c/{TOKEN}"));
        assert_eq!(
            record.next_attempt().key(&object),
            format!("ns/c/{TOKEN}/1")
        );
    }

    /// A record that was lost under one release is rebuilt by the next.
    #[test]
    fn the_token_of_a_uid_never_changes() {
        let object = Stored::<Cluster>::parse(r#"{"metadata": {"uid": "abc"}}"#).unwrap();
        assert_eq!(
            Record::token_for(&object),
            "ba7816bf-8f01-8fea-8141-40de5dae2223"
        );
    }

    #[test]
    fn a_damaged_record_is_an_error() {
        for text in ["", "{", r#"{"account":"a","token":""}"#] {
            let report = Record::of(&TEST_NAMES, &object("c", text)).unwrap_err();
            assert_eq!(report.reason, Reason::UNREADABLE);
        }
    }

    #[test]
    fn a_copy_of_an_object_has_none_of_its_failure_operations_or_choice() {
        let plain = Record::new(TOKEN.into(), "a".into(), Source::Manager, None);
        let changes: [fn(&mut Record); 4] = [
            |it| it.failure = Some(Failure::Gone("no".into())),
            |it| it.operation = Some("op".into()),
            |it| it.updating = Some("op".into()),
            |it| it.choice = Some("host".into()),
        ];
        for change in changes {
            let mut record = plain.clone();
            change(&mut record);
            let text = record.text_for(&object("first", ""));
            let read_by = |name| Record::of(&TEST_NAMES, &object(name, &text)).unwrap();
            assert_eq!(read_by("first"), Some(record));
            assert_eq!(read_by("copy"), Some(plain.clone()));
        }
    }

    #[test]
    fn what_one_object_has_adopted_does_not_belong_to_a_copy_of_it() {
        let mark = Mark {
            namespace: "ns".into(),
            name: "old".into(),
            cluster: "c".into(),
            token: TOKEN.into(),
        };
        let record = Record::new(String::new(), "a".into(), Source::Manager, None)
            .adopting(&object("new", ""), &mark);
        assert!(record.made(&object("new", ""), Some(&mark)));
        assert!(!record.made(&object("copy", ""), Some(&mark)));
    }
}
