//! How marks are kept in tags.

use capi_provider_contract::cloud::{Filter, Mark};
use serde::Deserialize;

use super::query::{List, Request};
use crate::api::NAMES;

const MANAGED_BY: &str = "capi.ec2/managed-by";
const NAMESPACE: &str = "capi.ec2/namespace";
const NAME: &str = "capi.ec2/name";
const CLUSTER: &str = "capi.ec2/cluster";
const TOKEN: &str = "capi.ec2/token";

#[derive(Deserialize)]
pub struct Tag {
    #[serde(alias = "Key")]
    pub key: String,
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
    /// Puts the mark on each type of thing that an EC2 create makes, in the same call.
    pub fn marking(self, types: &[&str], mark: &Mark) -> Self {
        let request = self.with_each("TagSpecification.#.ResourceType", types);
        (1..=types.len()).fold(request, |request, number| {
            request.with_tags(&format!("TagSpecification.{number}.Tag"), mark, None)
        })
    }

    /// `flag` is one more tag, with no value.
    pub fn with_tags(self, list: &str, mark: &Mark, flag: Option<&str>) -> Self {
        let mut tags = vec![
            (MANAGED_BY, NAMES.manager),
            (NAMESPACE, &mark.namespace),
            (NAME, &mark.name),
            (CLUSTER, &mark.cluster),
            (TOKEN, &mark.token),
        ];
        tags.extend(flag.map(|key| (key, "")));
        self.with_each(&format!("{list}.#.Key"), tags.iter().map(|tag| tag.0))
            .with_each(&format!("{list}.#.Value"), tags.iter().map(|tag| tag.1))
    }

    /// Asks for one page of an EC2 list.
    pub fn listing(self, filter: Filter<'_>, page: Option<&str>) -> Self {
        let (key, value) = match filter {
            Filter::All => (MANAGED_BY, NAMES.manager),
            Filter::Namespace(namespace) => (NAMESPACE, namespace),
            Filter::Cluster { cluster, .. } => (CLUSTER, cluster),
            Filter::Token(token) => (TOKEN, token),
        };
        self.filter(&format!("tag:{key}"), [value])
            // The list of route tables takes no more.
            .with("MaxResults", 100)
            .with_some("NextToken", page)
    }
}
