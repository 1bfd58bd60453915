//! How marks and users' tags are kept in the cloud's tags.

use std::collections::BTreeMap;

use capi_provider_contract::cloud::{Filter, Mark};

use crate::api::{InfraMachineSpec, NAMES};

type Tags = BTreeMap<String, String>;

const PREFIX: &str = "capi.acme/";
const MANAGED_BY: &str = "capi.acme/managed-by";
const NAMESPACE: &str = "capi.acme/namespace";
const NAME: &str = "capi.acme/name";
const CLUSTER: &str = "capi.acme/cluster";
const TOKEN: &str = "capi.acme/token";
/// Lists the keys that came from the spec, so that we can remove those and leave other people's.
const USER_KEYS: &str = "capi.acme/user-keys";

pub fn of_mark(mark: &Mark) -> Tags {
    let Mark {
        namespace,
        name,
        cluster,
        token,
    } = mark;
    let tags = [
        (MANAGED_BY, NAMES.manager),
        (NAMESPACE, namespace),
        (NAME, name),
        (CLUSTER, cluster),
        (TOKEN, token),
    ];
    tags.into_iter()
        .map(|(key, value)| (key.into(), value.into()))
        .collect()
}

pub fn to_mark(tags: &Tags) -> Option<Mark> {
    let tag = |key| tags.get(key).cloned();
    Some(Mark {
        namespace: tag(NAMESPACE)?,
        name: tag(NAME)?,
        cluster: tag(CLUSTER).unwrap_or_default(),
        token: tag(TOKEN).unwrap_or_default(),
    })
}

pub fn of_filter(filter: Filter<'_>) -> Vec<(&str, &str)> {
    match filter {
        Filter::All => vec![(MANAGED_BY, NAMES.manager)],
        Filter::Namespace(namespace) => vec![(NAMESPACE, namespace)],
        Filter::Cluster { namespace, cluster } => vec![(NAMESPACE, namespace), (CLUSTER, cluster)],
        Filter::Token(token) => vec![(TOKEN, token)],
    }
}

/// The spec's tags. The schema refuses our prefix too, but ownership must not rest on a schema.
pub fn wanted(spec: &InfraMachineSpec) -> Tags {
    let tags = spec
        .tags
        .iter()
        .flatten()
        .filter(|(key, _)| !key.starts_with(PREFIX));
    tags.map(|(key, value)| (key.clone(), value.clone()))
        .collect()
}

/// The spec's tags, and the list of their keys.
pub fn of_spec(spec: &InfraMachineSpec) -> Tags {
    let mut tags = wanted(spec);
    tags.insert(
        USER_KEYS.into(),
        tags.keys()
            .map(String::as_str)
            .collect::<Vec<_>>()
            .join(","),
    );
    tags
}

/// Those of an instance's tags that came from its spec.
pub fn from_spec(tags: &Tags) -> Tags {
    let keys = tags
        .get(USER_KEYS)
        .into_iter()
        .flat_map(|keys| keys.split(','))
        .filter(|key| !key.starts_with(PREFIX));
    keys.filter_map(|key| Some((key.to_owned(), tags.get(key)?.clone())))
        .collect()
}
