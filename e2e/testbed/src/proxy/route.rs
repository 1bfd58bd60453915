/// What a request to an API server addresses. Parts that it lacks are empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Route {
    pub group: String,
    pub namespace: String,
    /// The plural, such as `machines`.
    pub resource: String,
    pub name: String,
    pub subresource: String,
}

impl Route {
    pub(super) fn parse(path: &str) -> Self {
        let parts: Vec<&str> = path.trim_matches('/').split('/').collect();
        let (group, rest) = match &parts[..] {
            ["api", _, rest @ ..] => ("", rest),
            ["apis", group, _, rest @ ..] => (*group, rest),
            _ => return Self::default(),
        };
        let (namespace, rest) = match rest {
            ["namespaces", _] | ["namespaces", _, "status" | "finalize"] => ("", rest),
            ["namespaces", namespace, rest @ ..] => (*namespace, rest),
            _ => ("", rest),
        };
        let [resource, name, subresource] =
            [0, 1, 2].map(|at| rest.get(at).copied().unwrap_or_default().to_owned());
        Self {
            group: group.to_owned(),
            namespace: namespace.to_owned(),
            resource,
            name,
            subresource,
        }
    }
}
