//! Making something at a cloud exactly once, and finding it again whatever happens in between.
//!
//! Before its first create, an object stores a [`Record`] with a token. The create puts a
//! [`Mark`] with that token on the resource, and is sent with a key made from it. So a create that
//! is repeated makes nothing new, and one whose reply is lost can be found by its token.

mod absence;
mod record;

pub use absence::Lag;
pub use record::{BalancerIs, Failure, Record};

/// Says which object a cloud resource was made for. It holds no UID, because a move changes UIDs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mark {
    /// The object's namespace.
    pub namespace: String,
    /// The object's name.
    pub name: String,
    /// The name of the object's Cluster.
    pub cluster: String,
    /// The token of the object's launch record.
    pub token: String,
}

impl Mark {
    /// True if it was made for the object with this namespace and name.
    pub fn names(&self, namespace: &str, name: &str) -> bool {
        self.namespace == namespace && self.name == name
    }

    /// True if it was made for an object of this Cluster.
    pub fn names_cluster(&self, namespace: &str, cluster: &str) -> bool {
        self.namespace == namespace && self.cluster == cluster
    }
}

/// What a cloud answers to a create.
#[derive(Clone, Debug, PartialEq)]
pub enum Created<T> {
    /// The resource itself, in whatever state.
    Resource(T),
    /// The id of an operation that will make it later, or fail.
    Operation(String),
    /// Only that the call was accepted. Reads will show the resource.
    Accepted,
}

/// How an operation at the cloud is going.
#[derive(Clone, Debug, PartialEq)]
pub enum Operation {
    /// It may still make something.
    Pending,
    /// It has made what it was asked to.
    Succeeded,
    /// It has failed for good, for this cause.
    Failed(String),
    /// The cloud does not know it, or no longer does. That is no failure: it may have succeeded.
    Unknown,
}
