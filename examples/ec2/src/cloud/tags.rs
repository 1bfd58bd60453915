//! How marks are kept in tags.

use capi_provider_runtime::launch::Mark;
use serde::Deserialize;

use super::query::{List, Request};
use super::types::Filter;
use crate::api::NAMES;

const MANAGED_BY: &str = "capi.ec2/managed-by";
const NAMESPACE: &str = "capi.ec2/namespace";
const NAME: &str = "capi.ec2/name";
const CLUSTER: &str = "capi.ec2/cluster";
const TOKEN: &str = "capi.ec2/token";

#[derive(Deserialize)]
pub struct Tag {
    #[serde(alias = "Key")]
    key: String,
    #[serde(default, alias = "Value")]
    value: String,
}

pub fn to_mark(tags: &List<Tag>) -> Option<Mark> {
    let tag = |key| Some(tags.items.iter().find(|tag| tag.key == key)?.value.clone());
    Some(Mark {
        namespace: tag(NAMESPACE)?,
        name: tag(NAME)?,
        cluster: tag(CLUSTER).unwrap_or_default(),
        token: tag(TOKEN).unwrap_or_default(),
    })
}

impl Request {
    /// Puts the mark on what an EC2 create makes, in the same call.
    pub fn marking(self, resource_type: &str, mark: &Mark) -> Self {
        self.with("TagSpecification.1.ResourceType", resource_type)
            .with_tags("TagSpecification.1.Tag", mark)
    }

    pub fn with_tags(self, list: &str, mark: &Mark) -> Self {
        let tags = [
            (MANAGED_BY, NAMES.manager),
            (NAMESPACE, &mark.namespace),
            (NAME, &mark.name),
            (CLUSTER, &mark.cluster),
            (TOKEN, &mark.token),
        ];
        self.with_each(&format!("{list}.#.Key"), tags.map(|(key, _)| key))
            .with_each(&format!("{list}.#.Value"), tags.map(|(_, value)| value))
    }

    /// Asks for one page of an EC2 list.
    pub fn listing(self, filter: Filter<'_>, page: Option<&str>) -> Self {
        let (key, value) = match filter {
            Filter::All => (MANAGED_BY, NAMES.manager),
            Filter::Namespace(namespace) => (NAMESPACE, namespace),
            Filter::Cluster { cluster, .. } => (CLUSTER, cluster),
            Filter::Token(token) => (TOKEN, token),
        };
        self.with("Filter.1.Name", format!("tag:{key}"))
            .with("Filter.1.Value.1", value)
            .with("MaxResults", 500)
            .with_some("NextToken", page)
    }
}
