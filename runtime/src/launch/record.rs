use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use super::Mark;
use crate::Names;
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
    /// The Secret that gives the credentials, unless they are the manager's own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret: Option<String>,
    /// The region or project, if the cloud has such.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scope: Option<String>,
    /// How many creates have ended in an operation that failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attempt: u32,
    /// The operation that the latest create returned.
    #[serde(default, skip_serializing_if = "is_default")]
    pub operation: Option<String>,
    /// For a cluster: whether it has a load balancer of ours.
    #[serde(default, skip_serializing_if = "is_default")]
    pub balancer: BalancerIs,
    #[serde(default, skip_serializing_if = "is_default")]
    adopted: Option<Adoption>,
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
    /// A record with a new, random token.
    pub fn new(account: String, secret: Option<String>, scope: Option<String>) -> Self {
        Self {
            token: Uuid::new_v4().to_string(),
            account,
            secret,
            scope,
            attempt: 0,
            operation: None,
            balancer: BalancerIs::Ours,
            adopted: None,
        }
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
            Ok(record) if Uuid::try_parse(&record.token).is_ok() => Ok(Some(record)),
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
        store.patch(object, self.patch(store, object)).await
    }

    /// The patch that [`Record::store`] sends, for a caller who adds to it.
    pub fn patch<K: Kind>(&self, store: &Store<K>, object: &Stored<K>) -> Value {
        let mut patch = store.finalizer_patch(object, true);
        let annotation = store.names().launch_annotation;
        patch["metadata"]["annotations"] = json!({annotation: json!(self).to_string()});
        patch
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
        self
    }

    /// False if the mark's token is not one that we would have made, and that a record could hold.
    pub fn can_adopt(mark: &Mark) -> bool {
        Uuid::try_parse(&mark.token).is_ok()
    }

    /// The record with which the object takes over whatever bears this mark.
    pub fn adopting(mut self, object: &impl Object, mark: &Mark) -> Self {
        self.token = mark.token.clone();
        self.balancer = BalancerIs::Ours;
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

    #[test]
    fn a_damaged_record_is_an_error() {
        for text in ["", "{", r#"{"account":"a","token":""}"#] {
            let report = Record::of(&TEST_NAMES, &object("c", text)).unwrap_err();
            assert_eq!(report.reason, Reason::UNREADABLE);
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
        let record = Record::new("a".into(), None, None).adopting(&object("new", ""), &mark);
        assert!(record.made(&object("new", ""), Some(&mark)));
        assert!(!record.made(&object("copy", ""), Some(&mark)));
    }
}
